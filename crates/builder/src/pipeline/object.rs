//! One source as an object that any linker takes: its host code, its kernels, and a copy of the
//! executor's runtime. The copy's symbols are weak, so a program or library keeps one.

use tch_xpu_abi::library::ImageKind;

use super::link::{Nested, link};
use super::{Build, cpu, gpu};
use crate::cache::{Artifact, Step};
use crate::error::Result;

pub(crate) fn of(build: &Build) -> Result<Artifact> {
    let kind = match build.kernels.check {
        true => ImageKind::Checked,
        false => ImageKind::Cpu,
    };
    let (objects, shared) = cpu::objects(build, kind)?;
    let tool = |label: &str, name| Step::new(label, build.compiler.tools_dir.join(name));
    let step = tool("joining the passes", "ld.lld")
        .arg("-r")
        .inputs(&objects.files);
    let joined = build.run(step.output("-o", "joined.o"))?;

    let symbols = cpu::symbols_of(&objects.files[objects.files.len() - shared..])?;
    // That of the process stays unique in it.
    let names = symbols
        .defined()
        .filter(|it| !it.starts_with("tch_xpu_process_"));
    let names = String::from_iter(names.flat_map(|name| [name, "\n"]));
    // As the linker's --wrap would.
    let wrapped = objects.link_flags.iter();
    let wrapped = wrapped.filter_map(|flag| flag.strip_prefix("-Wl,--wrap="));
    let renames =
        String::from_iter(wrapped.map(|it| format!("{it} __wrap_{it}\n__real_{it} {it}\n")));
    let step = tool("weakening the runtime", "llvm-objcopy")
        .input(
            "--weaken-symbols=",
            &build.file("weak.txt", names.as_bytes())?,
        )
        .input(
            "--redefine-syms=",
            &build.file("wraps.txt", renames.as_bytes())?,
        )
        .input("", &joined);
    build.run(step.output("", "object.o"))
}

/// A library of the source's GPU code alone, for its figures. Its host code may need other sources.
pub(crate) fn machine_code(build: &Build) -> Result<Vec<u8>> {
    let mut objects = gpu::objects(build)?;
    objects.files = objects.files.split_off(build.sources.len());
    link(build, ImageKind::Gpu, &objects, &Nested::default())
}
