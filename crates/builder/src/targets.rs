//! Turns the targets that a user names into what the compilers are asked for.

use std::collections::BTreeSet;

use tch_xpu_abi::gpu::{self, Feature, Gmdid, KNOWN_GPUS, LIMITS, Limits};

use crate::env::Env;
use crate::error::{Error, Result};
use crate::toolchain::Ocloc;

pub(crate) const CPU: &str = "cpu";
const SPIRV: &str = "spirv";
const NATIVE: &str = "native";
const DEFAULT_GPUS: [&str; 2] = ["bmg", "ptl-h"];
const ARCH_LIST: &str = "TORCH_XPU_ARCH_LIST";

/// What a build produces.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Targets {
    /// Names for ocloc, kept as names: a driver finds compatible code in a library by name.
    pub gpus: Vec<String>,
    pub gmdids: Vec<Gmdid>,
    /// Those that were named and get SPIR-V alone, for want of ocloc.
    without_code: Vec<Gmdid>,
    pub spirv: bool,
    pub cpu: bool,
    /// What a GPU must have.
    pub needs: Vec<Feature>,
    /// For each target that was left out for lack of that, the reason.
    pub unfit: Vec<String>,
}

fn words(lists: &[String]) -> impl Iterator<Item = &str> {
    let separator = |c: char| c == ',' || c == ';' || c.is_whitespace();
    let words = lists.iter().flat_map(move |list| list.split(separator));
    words.filter(|word| !word.is_empty())
}

/// Reads lists such as `dpas16, Block2d`.
pub(crate) fn features(lists: &[String]) -> Result<Vec<Feature>> {
    let features: Result<BTreeSet<Feature>, _> = words(lists).map(str::parse).collect();
    (features.map(Vec::from_iter)).map_err(|error| Error::Invalid(error.to_string()))
}

/// Splits lists such as ` BMG, ptl-h ` into lower-case names. At least one is required.
pub(crate) fn split(lists: &[String]) -> Result<Vec<String>> {
    let names: Vec<_> = words(lists).map(str::to_lowercase).collect();
    if names.is_empty() {
        return Err(Error::Invalid(
            "the list of targets is empty; name at least one, such as bmg, ptl-h, spirv or cpu"
                .into(),
        ));
    }
    Ok(names)
}

impl Targets {
    /// Resolves `names`, or chooses targets if there are none. Warnings go to `warn`.
    pub fn resolve(
        names: Option<Vec<String>>,
        needs: Vec<Feature>,
        env: &Env,
        ocloc: Option<&Ocloc>,
        mut warn: impl FnMut(String),
    ) -> Result<Self> {
        let names = match names {
            Some(names) => names,
            None => unnamed(env, ocloc, &mut warn)?,
        };
        let mut targets = Self {
            needs,
            ..Self::default()
        };
        for name in names {
            match name.as_str() {
                CPU => targets.cpu = true,
                SPIRV | "spir-v" => targets.spirv = true,
                NATIVE => native(env)?
                    .iter()
                    .try_for_each(|name| targets.add_gpu(name, ocloc))?,
                _ => targets.add_gpu(&name, ocloc)?,
            }
        }
        for reason in &targets.unfit {
            warn(format!("{reason}, and is left out"));
        }
        if ocloc.is_none() && !targets.gpus.is_empty() {
            let known = |name: &String| Some(KNOWN_GPUS.iter().find(|it| it.target == name)?.gmdid);
            let ids = targets
                .gpus
                .iter()
                .filter_map(|name| name.parse().ok().or_else(|| known(name)));
            targets.without_code = ids
                .filter(|id| id.lacks(&targets.needs).is_empty())
                .collect();
            warn(format!(
                "ocloc was not found, so there is no machine code for {}: the library has SPIR-V, \
                 which the GPU driver compiles at first use. To change that, {}",
                std::mem::take(&mut targets.gpus).join(", "),
                Ocloc::INSTALL,
            ));
            targets.spirv = true;
        }
        Ok(targets)
    }

    fn add_gpu(&mut self, name: &str, ocloc: Option<&Ocloc>) -> Result<()> {
        // The name goes into a string that icpx splits again, so it must be one plain word.
        let plain = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
        if !plain || name.starts_with('-') || model(name).is_some() {
            return Err(unknown(name, None));
        }
        // `ocloc ids` cannot answer for ranges and PCI ids, which `ocloc compile` takes.
        if let Some(ocloc) = ocloc.filter(|_| !name.contains(':') && !name.starts_with("0x")) {
            let ids = ocloc.ids(name);
            if ids.is_empty() {
                return Err(unknown(name, Some(ocloc)));
            }
            let is_fit = |id: &Gmdid| id.lacks(&self.needs).is_empty();
            let (fit, unfit): (Vec<_>, Vec<_>) = ids.iter().copied().partition(is_fit);
            if let Some(id) = unfit.first() {
                let lacked = Feature::describe(&id.lacks(&self.needs));
                let part = if fit.is_empty() { "" } else { "part of " };
                (self.unfit).push(format!("{part}the target {name} lacks {lacked}"));
                // The rest of a family is named one by one.
                return (fit.iter()).try_for_each(|id| self.add_gpu(&id.target(), Some(ocloc)));
            }
            self.gmdids.extend(ids);
        }
        if !self.gpus.iter().any(|earlier| earlier == name) {
            self.gpus.push(name.to_owned());
        }
        Ok(())
    }

    /// The GPUs that checked mode judges by. With none named, it is the first that has the needs.
    pub fn for_checks(&self) -> Vec<Gmdid> {
        let named = [&self.gmdids[..], &self.without_code].concat();
        let fit = LIMITS
            .iter()
            .find(|it| it.gmdid().lacks(&self.needs).is_empty());
        match named.is_empty() {
            true => vec![fit.unwrap_or(Limits::DEFAULT).gmdid()],
            false => named,
        }
    }

    /// The targets of the GPU image; none if there is no such image.
    pub fn of_gpu_image(&self) -> Vec<String> {
        self.gpus
            .iter()
            .cloned()
            .chain(self.spirv.then(|| SPIRV.to_owned()))
            .collect()
    }
}

/// PyTorch's list, or else the GPUs present, or else the current ones; with SPIR-V and the CPU.
fn unnamed(env: &Env, ocloc: Option<&Ocloc>, warn: &mut impl FnMut(String)) -> Result<Vec<String>> {
    let listed = env
        .has(ARCH_LIST)
        .then(|| env.text(ARCH_LIST).unwrap_or_default());
    let mut names = match listed {
        // PyTorch takes `none`, or an empty list, to mean no ahead-of-time code.
        Some(list) if list.trim().eq_ignore_ascii_case("none") => Vec::new(),
        Some(list) => words(&[list]).map(str::to_lowercase).collect(),
        None => {
            let mut names = match native(env) {
                Err(_) if env.get(gpu::FORCE_GMDID).is_none() => {
                    DEFAULT_GPUS.map(String::from).to_vec()
                }
                other => other?,
            };
            // Nobody asked for these, so an ocloc that is too old for one is no reason to fail.
            names.retain(|name| {
                let old = ocloc.filter(|ocloc| ocloc.ids(name).is_empty());
                old.inspect(|ocloc| {
                    warn(format!(
                        "ocloc {} does not know {name}, which will run from SPIR-V",
                        ocloc.version
                    ))
                })
                .is_none()
            });
            names
        }
    };
    names.push(SPIRV.to_owned());
    names.extend(env.host.has_executor().then(|| CPU.to_owned()));
    Ok(names)
}

fn native(env: &Env) -> Result<Vec<String>> {
    let found = gpu::detect_with(env.text(gpu::FORCE_GMDID).as_deref());
    if found.gpus.is_empty() {
        let reason = found.reason.unwrap_or_default();
        return Err(Error::Invalid(format!(
            "the target `native` needs an Intel GPU, but {reason}"
        )));
    }
    Ok(found.gpus.iter().map(|gpu| gpu.gmdid.target()).collect())
}

/// The GPU that a model number or code name, such as `arc-b580` or `battlemage`, means.
fn model(name: &str) -> Option<&'static gpu::KnownGpu> {
    let squeeze = |text: &str| text.to_lowercase().replace(['-', '_', ' '], "");
    let name = squeeze(name);
    let name = ["intel", "arc", "pro"]
        .iter()
        .fold(&*name, |name, brand| name.trim_start_matches(brand));
    let means = |gpu: &&gpu::KnownGpu| gpu.models.contains(&name) || squeeze(gpu.name) == name;
    KNOWN_GPUS
        .iter()
        .find(means)
        .filter(|gpu| gpu.target != name)
}

fn unknown(name: &str, ocloc: Option<&Ocloc>) -> Error {
    let real = name.parse::<Gmdid>().is_ok() || KNOWN_GPUS.iter().any(|gpu| gpu.target == name);
    if let Some(ocloc) = ocloc.filter(|_| real) {
        let problem = format!(
            "{} ({}) does not know the target `{name}`",
            ocloc.path.display(),
            ocloc.version
        );
        return Error::toolchain(problem, Ocloc::INSTALL);
    }
    let all = KNOWN_GPUS
        .iter()
        .map(|gpu| gpu.target)
        .chain([CPU, SPIRV, NATIVE]);
    let distances = all.map(|target| (strsim::damerau_levenshtein(name, target), target));
    let close = distances
        .min()
        .filter(|&(distance, _)| distance <= name.len().div_ceil(3));
    let advice = match (model(name), close) {
        (Some(gpu), _) => format!("did you mean `{}` ({})?", gpu.target, gpu.name),
        (None, Some((_, target))) => format!("did you mean `{target}`?"),
        (None, None) => "a target is cpu, spirv, native, or a name, family or GMDID that ocloc \
                         knows, such as bmg, ptl-h, pvc, xe2-hpg or 20.1.0"
            .to_owned(),
    };
    let name = name.to_owned();
    Error::UnknownTarget { name, advice }
}
