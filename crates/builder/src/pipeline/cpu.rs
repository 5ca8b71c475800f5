//! How sources become the objects of the cpu and checked images. [`tch_xpu_executor`] explains the
//! passes.

use std::path::Path;
use std::sync::LazyLock;

use tch_xpu_abi::library::ImageKind;
use tch_xpu_executor::symbols::{self, Symbols};
use tch_xpu_executor::tables::Tables;
use tch_xpu_executor::{HEADERS, flags, overlay};

use super::{Build, Objects, prototypes};
use crate::cache::{Artifact, Step};
use crate::env::Host;
use crate::error::{Error, Result};
use crate::files;
use crate::jobs::{both, parallel};

const GPU_ONLY: &str = "build for GPU targets alone, with `.cpu(false)`";

/// Images share their threads if they agree on this: see `process.hpp`.
static VERSION: LazyLock<String> = LazyLock::new(|| {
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

/// Compiles the sources, and the runtime, for the image of this kind.
pub(super) fn objects(build: &Build, kind: ImageKind) -> Result<Objects> {
    if build.runner.env.host != Host::Linux {
        let fix = format!("{GPU_ONLY}, or build under WSL");
        return Err(Error::toolchain("the CPU executor runs only on Linux", fix));
    }
    let folder = build.headers.join("tch_xpu/executor/runtime");
    let runtime = [
        runtime(build, kind, "runtime").path("", &folder.join("runtime.cpp")),
        runtime(build, ImageKind::Cpu, "matrix products")
            .arg(flags::INSTRUCTIONS)
            .path("", &folder.join("dpas.cpp")),
    ];
    let (mut objects, runtime) = both(
        || library_objects(build, kind),
        || parallel(&runtime, |step| build.run(step.clone())),
    )?;
    objects.files.extend(runtime);
    objects.link_flags.extend(flags::LINK.map(String::from));
    Ok(objects)
}

/// All that comes from the library's own sources.
fn library_objects(build: &Build, kind: ImageKind) -> Result<Objects> {
    let refusal = |fix| move |problem| Error::toolchain(problem, format!("{fix}, or {GPU_ONLY}"));
    let compiler = &build.compiler;
    let overlays = overlay::edited(&compiler.root, compiler.version, compiler.runtime.major)
        .map_err(refusal("use a DPC++ from 2025.3 to 2026.2"))?;
    let [for_dispatchers, for_kernels] = overlays.map(|files| build.runner.cache.unpack(&files));
    let overlays = (&*for_dispatchers?, &*for_kernels?);
    let source = |index| Source {
        build,
        overlays,
        index,
        kind,
    };
    let sources: Vec<_> = (0..build.sources.len()).map(source).collect();
    let compiled = parallel(&sources, |source| {
        // The images differ only in their kernels, so the second finds the rest in the cache.
        let checked = (kind == ImageKind::Checked).then(|| source.checked_kernel_pass());
        let checked = checked.transpose()?;
        let [kernels, header] = source.kernel_pass()?;
        let names = Vec::from_iter(symbols::kernels(&String::from_utf8_lossy(&header.read()?)));
        Ok((
            checked.unwrap_or(kernels),
            source.dispatcher_pass(&header)?,
            names,
        ))
    })?;
    let (kernels, mut files, names): (Vec<_>, Vec<_>, Vec<_>) = compiled.into_iter().collect();
    let prototypes = prototypes::read(&files)?;
    let (symbols, of_host) = (symbols_of(&kernels)?, symbols_of(&files)?);
    symbols
        .check(&of_host, &build.sources)
        .map_err(refusal("do without it"))?;

    let mut tables = Tables::default();
    let with_sub_groups: Vec<_> = sources
        .iter()
        .filter(|source| symbols.uses_sub_groups(source.index))
        .collect();
    for module in parallel(&with_sub_groups, |source| source.attributes())? {
        tables.add_attributes(&module.read()?)?;
    }
    if kind == ImageKind::Checked {
        tables.wrap_allocators(of_host.needed());
    }

    let renames = build.file("renames.txt", symbols.renames().as_bytes())?;
    files.extend(parallel(&kernels, |object| {
        let objcopy = compiler.tools_dir.join("llvm-objcopy");
        let step = Step::new(format!("setting kernel code apart ({kind})"), objcopy)
            .args(flags::KERNEL_SECTIONS)
            .input("--redefine-syms=", &renames);
        build.run(step.input("", object).output("", "kernels.o"))
    })?);
    let source = build.file("tables.cpp", tables.source().as_bytes())?;
    files.push(build.run(runtime(build, kind, "tables").input("", &source))?);
    let link_flags = tables.link_flags().collect();
    Ok(Objects {
        files,
        link_flags,
        prototypes,
        kernels: names.concat(),
    })
}

fn symbols_of(objects: &[Artifact]) -> Result<Symbols> {
    let contents: Vec<_> = objects.iter().map(Artifact::read).collect::<Result<_>>()?;
    Symbols::read(&contents).map_err(Error::Invalid)
}

/// One of the library's sources, on its way into one image.
struct Source<'a> {
    build: &'a Build<'a>,
    /// The folders of edited headers: for dispatchers, and for kernels.
    overlays: (&'a Path, &'a Path),
    index: usize,
    kind: ImageKind,
}

impl Source<'_> {
    /// What all passes share.
    fn front_end(&self, overlay: &Path) -> Result<Step> {
        let Self {
            build, index, kind, ..
        } = *self;
        let include = build.compiler.root.join("include");
        let step = build
            .compile(&build.sources[index], kind)?
            .args(flags::front_end(index))
            .movable(overlay, "dpcpp")
            .movable(&include, "dpcpp")
            .searches(overlay)
            .path("-isystem", overlay)
            .path("-isystem", &include.join("sycl/stl_wrappers"))
            .path("-isystem", &include)
            .arg("-c");
        if !build.kernels.debug {
            return Ok(step);
        }
        let cwd = &build.runner.env.cwd;
        let source = cwd.join(&build.sources[index]);
        let step = step
            .args(flags::DEBUG)
            .path("-fdebug-compilation-dir=", cwd);
        Ok(step.key(format!("{source:?} {:?}", build.headers)))
    }

    fn kernel_code(&self) -> Result<Step> {
        let step = self.front_end(self.overlays.1)?.args(flags::kernel_pass());
        Ok(step.args(&self.build.flags.kernel_pass))
    }

    fn checked_kernel_pass(&self) -> Result<Artifact> {
        let step = self.kernel_code()?.args(flags::checked_kernel_pass());
        let step = step.args(
            self.build
                .kernels
                .debug
                .then_some(flags::DEBUG)
                .into_iter()
                .flatten(),
        );
        self.build.run(step.output("-o", "kernels.o"))
    }

    /// Returns the kernels' object, and the integration header that lists their captures.
    fn kernel_pass(&self) -> Result<[Artifact; 2]> {
        let step = self
            .kernel_code()?
            .output("-o", "kernels.o")
            .arg("-Xclang")
            .output("-fsycl-int-header=", "kernels.h");
        let outputs = self.build.runner.run(&step)?;
        Ok(outputs.try_into().expect("the step has two outputs"))
    }

    fn dispatcher_pass(&self, header: &Artifact) -> Result<Artifact> {
        let step = self
            .front_end(self.overlays.0)?
            .args(flags::dispatcher_pass())
            .args(["-Xclang", "-include", "-Xclang"])
            .input("", header)
            .args(&self.build.flags.dispatcher_pass);
        self.build.run(step.output("-o", "dispatchers.o"))
    }

    /// The kernels without their bodies, as SPIR-V. Nothing else shows their attributes.
    fn attributes(&self) -> Result<Artifact> {
        let step = self
            .front_end(self.overlays.0)?
            .args(["-fsycl", "-fsycl-device-only", "-fsycl-device-obj=spirv"])
            .args(&self.build.flags.kernel_pass)
            .args(["-g0", "-w"]);
        self.build.run(step.output("-o", "attributes.spv"))
    }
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
