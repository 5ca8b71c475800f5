//! Has Intel's compiler for CPUs make machine code of a source's plain kernels that wait.

use tch_xpu_executor::lockstep::{self, Code, Kernel};

use super::passes::Source;
use crate::cache::{Artifact, Step};
use crate::error::{Error, Result};
use crate::jobs::parallel;

pub(super) struct Lockstep {
    /// It has the attributes of all kernels.
    pub module: Artifact,
    pub kernels: Vec<Kernel>,
    /// With whether it is for AVX-512.
    pub code: Vec<(Code, bool)>,
}

/// The kernels also run on the executor's own loop, so a failure here is only a warning.
pub(super) fn compile(
    source: &Source,
    plain: &[String],
    uses_sub_groups: bool,
) -> Option<Lockstep> {
    let warn = |error: Error| {
        let cause = error.into_cause();
        source.build.runner.warn(format!(
            "the barriers of {} will be slow on the CPU executor, since Intel's OpenCL compiler \
             for CPUs could not take it: {cause}",
            source.build.sources[source.index].display()
        ));
    };
    attempt(source, plain, uses_sub_groups).map_err(warn).ok()
}

fn attempt(source: &Source, plain: &[String], uses_sub_groups: bool) -> Result<Lockstep> {
    let build = source.build;
    let module = build.runner.attempt(&source.spirv_pass(plain)?)?.remove(0);
    let (kernels, chosen) = lockstep::choose(&module.read()?, uses_sub_groups)?;
    let chosen = build.file("lockstep.spv", &chosen)?;
    let generate = |&(instructions, is_avx512): &(&str, bool)| {
        let program = build.compiler.root.join("bin/opencl-aot");
        let step = Step::new("generating code for whole work-groups (cpu)", program)
            .args(["--device=cpu", instructions])
            .input("--spv=", &chosen)
            .output("-o=", "lockstep.bin");
        let code = Code::read(&build.runner.attempt(&step)?[0].read()?);
        let unknown = |why| Error::Invalid(format!("its output cannot be used, as {why}"));
        Ok((code.map_err(unknown)?, is_avx512))
    };
    let wanted = lockstep::INSTRUCTIONS
        .iter()
        .filter(|_| !kernels.is_empty());
    Ok(Lockstep {
        code: parallel(&Vec::from_iter(wanted.copied()), generate)?,
        module,
        kernels,
    })
}
