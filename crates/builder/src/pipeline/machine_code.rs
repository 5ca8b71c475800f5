//! Runs the step in which ocloc makes machine code, and says why it failed.

use std::collections::BTreeSet;

use memchr::memmem;
use tch_xpu_abi::gpu::{Feature, Gmdid};

use super::Build;
use crate::cache::{Artifact, Step};
use crate::error::{Error, Result};
use crate::toolchain::Ocloc;

/// Runs the step that generates the device code of `objects`. `step_for` makes it for a list of
/// GPUs with commas between, or for none.
pub(super) fn generate(
    build: &Build,
    objects: &[Artifact],
    step_for: impl Fn(Option<&str>) -> Step,
) -> Result<Artifact> {
    let gpus = &build.targets.gpus;
    let Some(ocloc) = build.ocloc.as_ref().filter(|_| !gpus.is_empty()) else {
        return build.run(step_for(None));
    };
    let attempt = |gpus: &str| (build.runner).attempt(&step_for(Some(gpus)).key(&ocloc.identity));
    let used = features_used(objects)?;
    let lacked = |gpu: &str| lacked(ocloc, gpu, &used);
    let all = gpus.join(",");
    let error = match attempt(&all) {
        Ok(mut outputs) => {
            for gpu in gpus.iter().filter(|gpu| !lacked(gpu).is_empty()) {
                let (cause, fix) = missing_features(gpu, &lacked(gpu));
                let cause = format!("{cause}, so they cannot run there");
                if !(lacked(gpu).iter()).all(|it| may_choose(*it, &used, &build.targets.gmdids)) {
                    return Err(build.runner.fail(Error::toolchain(cause, fix)));
                }
                build.runner.warn(format!("{cause}; {fix}"));
            }
            return Ok(outputs.remove(0));
        }
        Err(error) => error,
    };
    let Some(output) = failure_of_ocloc(&error) else {
        return Err(build.runner.fail(error));
    };

    // An ocloc that crashes has printed nothing, so the targets are tried one at a time.
    let mut suspects: Vec<_> = gpus.iter().filter(|_| gpus.len() > 1).collect();
    suspects.sort_by_key(|gpu| lacked(gpu).is_empty());
    let alone = |gpu: &String| Some((gpu.clone(), failure_of_ocloc(&attempt(gpu).err()?)?));
    let (target, output) = (suspects.into_iter().find_map(alone)).unwrap_or((all, output));
    let (cause, fix) = likely_cause(ocloc, &target, &used, &output);
    Err(build.runner.fail(Error::MachineCode {
        target,
        cause,
        fix,
        output,
    }))
}

/// Whether the dispatchers may launch the kernels with this feature on just the GPUs that have it.
/// For `dpas` that takes kernels of the other width too.
fn may_choose(feature: Feature, used: &[Feature], gpus: &[Gmdid]) -> bool {
    let widths = [Feature::Dpas8, Feature::Dpas16];
    gpus.iter().any(|gpu| gpu.has(feature))
        && (!widths.contains(&feature) || widths.iter().all(|it| used.contains(it)))
}

/// What the step printed, if it is ocloc that failed and not one of the tools before it.
fn failure_of_ocloc(error: &Error) -> Option<String> {
    // The words of the old offload driver, and of the new one.
    let signs = ["gen compiler command failed", "'ocloc' failed"];
    match error {
        Error::Command { output, .. } if signs.iter().any(|sign| output.contains(sign)) => {
            Some(output.clone())
        }
        _ => None,
    }
}

/// The cause, and its fix.
fn likely_cause(ocloc: &Ocloc, target: &str, used: &[Feature], output: &str) -> (String, String) {
    let says = |texts: &[&str]| texts.iter().any(|text| output.contains(text));
    let doubles = says(&["'double' data type", "Double type"]);
    let used = [used, doubles.then_some(Feature::Fp64).as_slice()].concat();
    let lacked = lacked(ocloc, target, &used);
    let (cause, fix) = if !lacked.is_empty() {
        return missing_features(target, &lacked);
    } else if says(&["is not supported by"]) {
        let cause = "a kernel uses an instruction that this GPU lacks";
        (
            cause,
            "leave the target out, or avoid what ocloc names above",
        )
    } else if says(&["Killed"]) {
        let cause = "it was killed, as happens when memory runs out";
        (cause, "run fewer jobs, or split the source")
    } else if output.lines().any(|line| line.starts_with("error: ")) {
        let cause = "it cannot compile one of the kernels for this GPU";
        (
            cause,
            "change what ocloc names above, or leave the target out",
        )
    } else {
        let cause = format!("a fault in ocloc {}, which gave no reason", ocloc.version);
        return (cause, Ocloc::INSTALL.into());
    };
    (cause.into(), fix.into())
}

fn missing_features(target: &str, lacked: &[Feature]) -> (String, String) {
    let names: Vec<_> = lacked.iter().map(Feature::to_string).collect();
    let (features, list) = (Feature::describe(lacked), names.join(","));
    (
        format!("kernels use {features}, which {target} lacks"),
        format!("`.needs({names:?})` or `--needs {list}` leaves such GPUs out"),
    )
}

/// Those of `used` that some GPU of the target lacks.
fn lacked(ocloc: &Ocloc, target: &str, used: &[Feature]) -> Vec<Feature> {
    let ids = ocloc.ids(target);
    let is_lacked = |feature: &Feature| ids.iter().any(|id| !id.has(*feature));
    used.iter().copied().filter(is_lacked).collect()
}

/// The features whose ESIMD intrinsics the objects name. Their bitcode has its symbols as text.
fn features_used(objects: &[Artifact]) -> Result<Vec<Feature>> {
    const PREFIX: &str = "__esimd_";
    // Enough for a name and its template arguments.
    const LENGTH: usize = 160;
    let mut used = BTreeSet::new();
    for object in objects {
        let bytes = object.read()?;
        used.extend(memmem::find_iter(&bytes, PREFIX).filter_map(|start| {
            let name = &bytes[start + PREFIX.len()..];
            feature_of(&String::from_utf8_lossy(&name[..name.len().min(LENGTH)]))
        }));
    }
    Ok(Vec::from_iter(used))
}

/// What an intrinsic needs, given its mangled name from after `__esimd_`.
fn feature_of(mangled: &str) -> Option<Feature> {
    let (name, arguments) = mangled.split_once('I')?;
    let ints = arguments.split("Li").skip(1);
    let ints = Vec::from_iter(ints.filter_map(|rest| rest.split_once('E')?.0.parse::<u32>().ok()));
    // Among the `int` arguments of a dpas are its rows, and then the size of its result.
    let width = |rows: u32, size: usize| match ints.get(size)?.checked_div(rows)? {
        8 => Some(Feature::Dpas8),
        16 => Some(Feature::Dpas16),
        _ => None,
    };
    match name {
        "dpas2" => width(*ints.get(1)?, 2),
        "dpas_nosrc0" => width(ints.first()? >> 24, 1),
        "dpasw" | "dpasw_nosrc0" => Some(Feature::Dpasw),
        _ if !name.starts_with("lsc_") => None,
        _ if name.contains("2d") => Some(Feature::Block2d),
        _ => Some(Feature::Lsc),
    }
}
