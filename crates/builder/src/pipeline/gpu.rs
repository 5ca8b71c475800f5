//! How sources become the objects of the GPU image.

use tch_xpu_abi::library::ImageKind;
use tch_xpu_abi::symbol::demangle;

use super::{Build, Objects, machine_code, prototypes, registers};
use crate::env::Host;
use crate::error::{Error, Result};
use crate::jobs::parallel;
use crate::kernels::Grf;
use crate::targets::Targets;

/// The objects depend on whether there is machine code at all, but not on the GPUs or the register
/// mode. Changing those repeats only the second step.
pub(super) fn objects(build: &Build) -> Result<Objects> {
    let targets = &build.targets;
    let triples = triples(targets);
    let mut files = parallel(&build.sources, |source| {
        let step = build
            .compile(source, ImageKind::Gpu)?
            .args(["-fsycl", &triples, "-c"]);
        let has_dwarf = build.runner.env.host == Host::Linux && !build.kernels.emulated;
        let step = step.args(
            has_dwarf
                .then_some(["-Xarch_host", "-g"])
                .into_iter()
                .flatten(),
        );
        build.run(step.output("-o", "kernel.o"))
    })?;
    let prototypes = prototypes::read(&files)?;

    let stand_in = registers::ocloc_folder(build)?;
    let registers = build.grf.map(Grf::driver_options);
    let device_code = machine_code::generate(build, &files, |gpus| {
        let mut step = build.device_link(ImageKind::Gpu).arg(&triples);
        step = stand_in
            .iter()
            .fold(step, |step, folder| step.path("-B", folder));
        if let Some(gpus) = gpus {
            let options = registers
                .map(|option| format!(" -options \"{option}\""))
                .unwrap_or_default();
            let backend = format!("-device {gpus}{options}");
            step = step.args(["-Xsycl-target-backend=spir64_gen", &backend]);
        }
        if let Some(option) = registers.filter(|_| targets.spirv) {
            step = step.args(["-Xsycl-target-backend=spir64", option]);
        }
        step.inputs(&files).output("-o", "device.o")
    })?;
    refuse_undefined(build)?;
    files.push(device_code);
    Ok(Objects {
        files,
        link_flags: Vec::new(),
        prototypes,
        kernels: Vec::new(),
    })
}

/// The device link only warns of a function that it lacks, and the kernel then fails on a GPU.
fn refuse_undefined(build: &Build) -> Result<()> {
    let log = build.runner.log();
    let first = log.warnings.iter().find_map(|text| {
        let (_, rest) = text.split_once("warning: Undefined function ")?;
        rest.split(' ').next()
    });
    first.map_or(Ok(()), |symbol| {
        Err(Error::toolchain(
            format!(
                "a kernel calls `{}`, which no source defines for the device",
                demangle(symbol)
            ),
            "define it with SYCL_EXTERNAL in one of the library's sources, or in a header",
        ))
    })
}

pub(super) fn triples(targets: &Targets) -> String {
    let triples = [
        (!targets.gpus.is_empty()).then_some("spir64_gen"),
        targets.spirv.then_some("spir64"),
    ];
    let triples: Vec<_> = triples.into_iter().flatten().collect();
    format!("-fsycl-targets={}", triples.join(","))
}
