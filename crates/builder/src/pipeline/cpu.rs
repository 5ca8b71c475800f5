//! How sources become the objects of the cpu and checked images. [`tch_xpu_executor`] explains the
//! passes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tch_xpu_abi::gpu::asks_for_large_registers;
use tch_xpu_abi::library::ImageKind;
use tch_xpu_abi::profile;
use tch_xpu_executor::symbols::Symbols;
use tch_xpu_executor::tables::Tables;
use tch_xpu_executor::{HEADERS, flags, header, overlay};

use super::passes::Source;
use super::{Build, Objects, lockstep, prototypes};
use crate::cache::{Artifact, Step};
use crate::env::Host;
use crate::error::{Error, Result};
use crate::files;
use crate::jobs::{both, parallel};
use crate::kernels::Grf;

const GPU_ONLY: &str = "build for GPU targets alone, with `.cpu(false)`";

/// Images share their threads if they agree on this: see `process.hpp`.
pub(crate) static VERSION: LazyLock<String> = LazyLock::new(|| {
    let entries = HEADERS.find("**/*").expect("the pattern is valid");
    let contents = entries.filter_map(|entry| Some(entry.as_file()?.contents()));
    files::digest_bytes(&Vec::from_iter(contents).concat())
});

/// Whether the library gets a checked image: if asked for, or beside its cpu image under
/// `TCH_XPU_CHECK=1`.
pub(super) fn is_checked(build: &Build) -> bool {
    let switch = build.runner.env.get("TCH_XPU_CHECK");
    build.kernels.check || (build.targets.cpu && switch.is_some_and(|value| value == "1"))
}

/// Compiles the sources, and the runtime, for the image of this kind. The runtime's objects and the
/// table are the last of the files; the number says how many they are.
pub(super) fn objects(build: &Build, kind: ImageKind) -> Result<(Objects, usize)> {
    if build.runner.env.host != Host::Linux {
        let fix = format!("{GPU_ONLY}, or build under WSL");
        return Err(Error::toolchain("the CPU executor runs only on Linux", fix));
    }
    let compiler = &build.compiler;
    let overlays = overlay::edited(&compiler.root, compiler.version, compiler.runtime.major)
        .map_err(refusal("use a DPC++ from 2025.3 to 2026.2"))?;
    let [for_dispatchers, for_kernels] = overlays.map(|files| build.runner.cache.unpack(&files));
    let overlays = (&*for_dispatchers?, &*for_kernels?);
    let folder = build.headers.join("tch_xpu/executor/runtime");
    let steps = [
        runtime(build, kind, "runtime").path("", &folder.join("runtime.cpp")),
        runtime(build, ImageKind::Cpu, "matrix products")
            .arg(flags::INSTRUCTIONS)
            .path("", &folder.join("dpas.cpp")),
    ];
    let ((mut objects, uses_registers), mut shared) = both(
        || library_objects(build, kind, overlays),
        || parallel(&steps, |step| build.run(step.clone())),
    )?;
    if uses_registers {
        let step = runtime(build, kind, "inline assembly").arg(flags::INSTRUCTIONS);
        shared.push(build.run(step.path("", &folder.join("visa/visa.cpp")))?);
    }
    let count = shared.len() + 1;
    objects.files.extend(shared);
    Ok((objects, count))
}

fn refusal(fix: &str) -> impl FnOnce(String) -> Error {
    move |problem| Error::toolchain(problem, format!("{fix}, or {GPU_ONLY}"))
}

/// All that comes from the library's own sources, and whether it needs `runtime/visa`.
fn library_objects(
    build: &Build,
    kind: ImageKind,
    overlays: (&Path, &Path),
) -> Result<(Objects, bool)> {
    let is_emulated = build.kernels.emulated;
    // Objects that are built one by one differ in their source or their flags.
    let identity = (&build.runner.env.cwd, &build.sources, &build.kernels.flags);
    let identity = files::digest_bytes(format!("{identity:?}").as_bytes());
    let first = u64::from_str_radix(&identity[..15], 16).ok();
    let source = |index| Source {
        build,
        overlays,
        index,
        number: first.filter(|_| is_emulated).unwrap_or(index as u64),
        kind,
    };
    let sources: Vec<_> = (0..build.sources.len()).map(source).collect();
    let compiled = parallel(&sources, |source| {
        // The images differ only in their kernels, so the second finds the rest in the cache.
        let listing = || match is_emulated {
            true => source.listing_pass(),
            false => source.kernel_pass().map(|[_, listing]| listing),
        };
        let [kernels, listing] = match kind {
            ImageKind::Checked => both(|| source.checked_kernel_pass(), listing)?.into(),
            _ => source.kernel_pass()?,
        };
        let text = String::from_utf8_lossy(&listing.read()?).into_owned();
        let (dispatchers, further) = both(
            || source.dispatcher_pass(&text),
            || further_passes(source, &kernels, &text),
        )?;
        let names = Vec::from_iter(header::kernels(&text));
        Ok((kernels, dispatchers, names, further))
    })?;
    let (kernels, mut files, names, tables): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        compiled.into_iter().collect();
    let prototypes = prototypes::read(if is_emulated { &[] } else { &files })?;
    let (symbols, of_host) = (symbols_of(&kernels)?, symbols_of(&files)?);
    symbols
        .check(&of_host, &build.sources)
        .map_err(refusal("do without it"))?;

    let mut tables = Tables::merged(tables);
    tables.prints = symbols.prints();
    tables.emulated_source = is_emulated.then(|| build.sources[0].display().to_string());
    tables.wrap(of_host.needed(), kind == ImageKind::Checked);
    if kind == ImageKind::Checked {
        tables.targets = build.targets.for_checks();
        tables.has_large_registers =
            build.grf == Some(Grf::Large) || asks_for_large_registers(&build.flags.gpu.join(" "));
        tables.sources = keep_sources(build)?;
    }

    let renames = symbols.renames(|name| is_emulated && is_of_another_source(name));
    let renames = build.file("renames.txt", renames.as_bytes())?;
    files.extend(parallel(&kernels, |object| {
        let objcopy = build.compiler.tools_dir.join("llvm-objcopy");
        let step = Step::new(format!("setting kernel code apart ({kind})"), objcopy)
            .args(flags::KERNEL_SECTIONS)
            .input("--redefine-syms=", &renames);
        build.run(step.input("", object).output("", "kernels.o"))
    })?);
    let source = build.file("tables.cpp", tables.source().as_bytes())?;
    files.push(build.run(runtime(build, kind, "tables").input("", &source))?);
    let objects = Objects {
        files,
        link_flags: tables.link_flags().collect(),
        prototypes,
        kernels: names.concat(),
    };
    Ok((objects, symbols.uses_registers()))
}

/// For the reports of checked mode, which quote the author's lines. Gives each file's name and digest.
fn keep_sources(build: &Build) -> Result<BTreeSet<(String, String)>> {
    let (cache, read) = (&build.runner.cache, build.runner.log().read.clone());
    let supplied = [&build.compiler.root, &cache.root, Path::new("/usr/include")];
    let own = read
        .iter()
        .filter(|path| !supplied.iter().any(|dir| path.starts_with(dir)));
    let sources = build
        .sources
        .iter()
        .map(|path| build.runner.env.cwd.join(path));
    let read = |path: PathBuf| Some((files::name(&path).to_string(), std::fs::read(path).ok()?));
    let texts = sources.chain(own.cloned()).filter_map(read);
    let machine_code = build.kernels.machine_code.clone();
    texts
        .chain(machine_code.map(|it| (profile::MACHINE_CODE.to_owned(), it)))
        .map(|(name, text)| Ok((name, cache.keep_source(&text)?)))
        .collect()
}

/// Whether a function that kernel code lacks is `SYCL_EXTERNAL`, and not the C library's or the
/// compiler's.
fn is_of_another_source(symbol: &str) -> bool {
    symbol.starts_with("_Z") || !(symbol.starts_with('_') || is_in_c_library(symbol))
}

#[cfg(unix)]
fn is_in_c_library(symbol: &str) -> bool {
    let name = std::ffi::CString::new(symbol).unwrap_or_default();
    // SAFETY: both strings end in a zero, and nothing that is found is called.
    let found = unsafe {
        libc::dlsym(
            libc::dlopen(c"libm.so.6".as_ptr(), libc::RTLD_LAZY),
            name.as_ptr(),
        )
    };
    !found.is_null()
}

#[cfg(not(unix))]
fn is_in_c_library(_: &str) -> bool {
    true
}

/// What the runtime must know of a source, whose kernel pass gave `kernels` and the header `listing`.
fn further_passes(source: &Source, kernels: &Artifact, listing: &str) -> Result<Tables> {
    let symbols = symbols_of(std::slice::from_ref(kernels))?;
    let (plain, uses_sub_groups) = (header::plain_kernels(listing), symbols.uses_sub_groups());
    // Other projects have hundreds of kernels in a source, which that compiler would take long over.
    let options = source.build.kernels;
    let is_fast = source.kind == ImageKind::Cpu && !options.debug && !options.emulated;
    let gains = is_fast && symbols.has_barriers() && !symbols.uses_registers() && !plain.is_empty();
    let mut tables = Tables::default();
    let lockstep = gains.then(|| lockstep::compile(source, &plain, uses_sub_groups));
    if let Some(lockstep) = lockstep.flatten() {
        tables.sub_group_sizes = header::sub_group_sizes(&lockstep.module.read()?)?;
        for (code, is_avx512) in &lockstep.code {
            tables.add_lockstep(&lockstep.kernels, code, *is_avx512);
        }
    } else if uses_sub_groups && !plain.is_empty() {
        let module = source.build.run(source.spirv_pass(&[])?)?;
        tables.sub_group_sizes = header::sub_group_sizes(&module.read()?)?;
    }
    Ok(tables)
}

pub(super) fn symbols_of(objects: &[Artifact]) -> Result<Symbols> {
    let contents: Vec<_> = objects.iter().map(Artifact::read).collect::<Result<_>>()?;
    Symbols::read(&contents).map_err(Error::Invalid)
}

/// Compiles a source of the runtime, which the caller adds. It takes none of the user's options, so
/// one compilation serves every library.
fn runtime(build: &Build, kind: ImageKind, part: &str) -> Step {
    build
        .driver(format!("compiling the executor's {part} ({kind})"))
        .args(flags::runtime(kind == ImageKind::Checked))
        .arg(format!("-DTCH_XPU_PROCESS=tch_xpu_process_{}", *VERSION))
        .movable(&build.headers, "tch-xpu")
        .path("-I", &build.headers)
        .depfile()
        .output("-o", "runtime.o")
}
