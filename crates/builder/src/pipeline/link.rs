//! Links an image: its objects, its record, and the images nested in it.

use object::write::Object as NewObject;
use object::{Architecture, BinaryFormat, Endianness, FileFlags, SectionFlags, SectionKind, elf};
use tch_xpu_abi::library::{
    self, BUILDS_SECTION, CHECKSUM_SECTION, ImageKind, RECORD_SECTION, Record,
};
use tch_xpu_abi::prototype::Prototype;

use super::Build;
use crate::cache::Artifact;
use crate::env::Host;
use crate::error::{Error, Result};
use crate::portable;
use crate::targets::CPU;

/// What an image is linked from.
pub(crate) struct Objects {
    /// Host objects. Any device code has been linked into one of them.
    pub files: Vec<Artifact>,
    /// More arguments for the driver. The SYCL runtime is linked in any case.
    pub link_flags: Vec<String>,
    /// The C types of the sources' functions.
    pub prototypes: Vec<Prototype>,
    /// The names of the kernels, for an image of the executor.
    pub kernels: Vec<String>,
}

/// What the outer image holds.
#[derive(Default)]
pub(crate) struct Nested<'a> {
    pub images: &'a [(ImageKind, Vec<u8>)],
    /// The whole library, as built for other SYCL runtimes.
    pub builds: &'a [Vec<u8>],
}

pub(crate) fn link(
    build: &Build,
    kind: ImageKind,
    objects: &Objects,
    nested: &Nested,
) -> Result<Vec<u8>> {
    let host = build.runner.env.host;
    let mut step = build
        .driver(format!("linking the {kind} image"))
        .arg("-shared");
    step = step
        .inputs(&objects.files)
        .input("", &record_object(build, kind, objects, nested)?)
        // Ahead of LIBRARY_PATH or LIB, which may name another release.
        .path("-L", &build.compiler.root.join("lib"));
    step = match host {
        // -Bsymbolic keeps two libraries with equal names from calling into each other, and with
        // -z defs a missing function is an error now rather than at load.
        Host::Linux => step.args(["-static-intel", "-Wl,-Bsymbolic,-z,defs,--exclude-libs,ALL"]),
        Host::Windows => {
            let exports = c_functions(&objects.files)?
                .into_iter()
                .map(|name| format!("-Wl,/EXPORT:{name}"));
            // The objects ask for the shared C runtime, and the driver would add the static one.
            step.args(["-nostartfiles", "-Wl,/INCREMENTAL:NO"])
                .args(exports)
        }
    };
    // Host code has debug information for its prototypes' sake, and checked kernels for their faults.
    let is_asked_for = build.flags.gpu.iter().any(|flag| flag.starts_with("-g"))
        || (build.kernels.debug && kind != ImageKind::Gpu);
    if host == Host::Linux && kind != ImageKind::Checked && !is_asked_for {
        step = step.arg("-Wl,--strip-debug");
    }
    if host == Host::Linux && build.kernels.portable {
        let source = build.file("portable.cpp", portable::source().as_bytes())?;
        let compile = build
            .driver("compiling what older systems lack".into())
            .args(["-O2", "-c"]);
        let object = build.run(compile.input("", &source).output("-o", "portable.o"))?;
        step = step.input("", &object).args(portable::link_flags());
    }
    let flags = &build.flags.linker;
    // Which files the user's libraries are is the linker's secret, and linking is quick.
    step = step
        .always_run(!flags.is_empty())
        .args(flags)
        .args(&objects.link_flags);
    // On Windows too: every runtime has sycl.lib, and those of 2026 have no sycl9.lib.
    let step = step.args(["-lsycl", "-lsycl-devicelib-host"]);
    let mut image = build
        .run(step.output("-o", &host.library("image")))?
        .read()?;
    if kind == ImageKind::Checked {
        blank_commands(&mut image);
    }
    library::seal(&mut image)?;
    Ok(image)
}

/// Blanks the command lines in debug information. They name the builder's folders, and icpx has no
/// option that leaves them out.
fn blank_commands(image: &mut [u8]) {
    use object::{Object, ObjectSection};
    let file = object::File::parse(&*image).ok();
    let range = file.and_then(|file| file.section_by_name(".debug_str")?.file_range());
    let (start, size) = range.unwrap_or_default();
    let strings = image[start as usize..][..size as usize].split_mut(|&byte| byte == 0);
    for command in strings.filter(|text| memchr::memmem::find(text, b"--driver-mode=").is_some()) {
        command.fill(b' ');
    }
}

/// The record and the nested images, in read-only sections that are loaded and retained: `strip`
/// and `--gc-sections` keep those.
fn record_object(
    build: &Build,
    kind: ImageKind,
    objects: &Objects,
    nested: &Nested,
) -> Result<Artifact> {
    let format = match build.runner.env.host {
        Host::Linux => BinaryFormat::Elf,
        Host::Windows => BinaryFormat::Coff,
    };
    let mut object = NewObject::new(format, Architecture::X86_64, Endianness::Little);
    if format == BinaryFormat::Elf {
        // Without it the linker would give the library an executable stack.
        object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
        // GNU's linker obeys the flag that retains a section only in such a file.
        object.flags = FileFlags::Elf {
            os_abi: elf::ELFOSABI_GNU,
            abi_version: 0,
            e_flags: 0,
        };
    }
    let mut add = |name: &str, data: Vec<u8>| {
        let section = object.add_section(Vec::new(), name.into(), SectionKind::ReadOnlyData);
        object.set_section_data(section, data, 16);
        if format == BinaryFormat::Elf {
            let sh_flags = (elf::SHF_ALLOC | elf::SHF_GNU_RETAIN).into();
            object.section_mut(section).flags = SectionFlags::Elf { sh_flags };
        }
    };
    let gpu = kind == ImageKind::Gpu;
    let mut record = Record {
        kind,
        targets: if gpu {
            build.targets.of_gpu_image()
        } else {
            vec![CPU.to_owned()]
        },
        gmdids: if gpu {
            build.targets.gmdids.clone()
        } else {
            Vec::new()
        },
        needs: build.targets.needs.clone(),
        grf: build.grf.filter(|_| gpu).map(|grf| grf.to_string()),
        compiler: Some(build.compiler.version),
        nested: Vec::new(),
        builds: nested.builds.iter().map(Vec::len).collect(),
        prototypes: objects.prototypes.clone(),
    };
    for (kind, bytes) in nested.images {
        record.nested.push((*kind, bytes.len()));
        add(
            kind.section().expect("the GPU image is never nested"),
            bytes.clone(),
        );
    }
    if !nested.builds.is_empty() {
        add(BUILDS_SECTION, nested.builds.concat());
    }
    add(RECORD_SECTION, record.to_bytes());
    add(CHECKSUM_SECTION, vec![0; 4]);
    let bytes = object
        .write()
        .map_err(|error| Error::Invalid(format!("the library is too large: {error}")))?;
    build.file("record.o", &bytes)
}

/// The `extern "C"` functions that COFF objects define. Linux exports them all, so a source
/// without `dllexport` is given the same on Windows.
fn c_functions(objects: &[Artifact]) -> Result<Vec<String>> {
    use object::{Object, ObjectComdat, ObjectSymbol, SymbolKind};
    let mut names = Vec::new();
    for artifact in objects {
        let bytes = artifact.read()?;
        // With link-time optimisation an object is bitcode, and its source has to export.
        let Ok(file) = object::File::parse(&*bytes) else {
            continue;
        };
        let inline: Vec<_> = file.comdats().map(|comdat| comdat.symbol()).collect();
        let functions = file.symbols().filter(|symbol| {
            symbol.kind() == SymbolKind::Text && symbol.is_global() && symbol.is_definition()
        });
        let functions = functions.filter(|symbol| !inline.contains(&symbol.index()));
        let plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        names.extend(
            functions.filter_map(|symbol| symbol.name().ok().filter(plain).map(str::to_owned)),
        );
    }
    Ok(names)
}
