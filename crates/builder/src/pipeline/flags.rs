//! Sends each of the user's flags to the steps that it is for.
//!
//! They are written for one `icpx -fsycl` that compiles and links, as in CMake. A build has many
//! steps, and those of the executor run without `-fsycl`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, OnFile, Result};
use crate::targets::Targets;

const MAX_FILE_DEPTH: usize = 32;

/// Options whose value is the next argument. So is that of each which starts with `-X`.
const WITH_VALUE: &str = "-D -U -I -L -l -u -z -include -imacros -isystem -iquote -idirafter -mllvm -o -x -MF -MT -MQ \
     -B -T -e -isysroot --sysroot -target --param -include-pch";
/// The build sees to these itself. A library's symbols are private to it in any case, and hiding them
/// would lose its plain dispatchers.
const IMPLIED: &str = "-fsycl -c -shared -fvisibility=hidden -fvisibility=internal";
/// How the flags begin that are for the linker alone,
pub(crate) const LINKER: &str = "-l -L -Wl, -Xlinker -z -fuse-ld= -static-lib -rdynamic";
/// for the linker too,
const EVERY_STEP: &str = "-pthread -qmkl -fopenmp -fiopenmp -qopenmp";
/// and for the GPU image alone.
pub(crate) const GPU: &str = "-fsycl- -fno-sycl- -Xs -ftarget- -foffload- -fno-offload- --offload- \
                   --no-offload- -flink-huge-device-code -flto -ipo";

#[derive(Clone, Debug, Default)]
pub(crate) struct Flags {
    /// For compiling the GPU image, and generating its device code.
    pub gpu: Vec<String>,
    /// For both of the executor's passes.
    pub executor: Vec<String>,
    /// For one pass, after its own flags: a forced header must follow the executor's.
    pub kernel_pass: Vec<String>,
    pub dispatcher_pass: Vec<String>,
    pub linker: Vec<String>,
    /// The `@files` that were read.
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Flags {
    pub fn new(given: &[String], cwd: &Path, targets: &Targets) -> Result<Self> {
        let mut flags = Self::default();
        for (flag, value) in flags.split(given, cwd)? {
            flags.add(flag, value, targets);
        }
        Ok(flags)
    }

    /// Each argument, with the next one if that is its value.
    pub fn split(&mut self, given: &[String], cwd: &Path) -> Result<Vec<(String, Option<String>)>> {
        let (mut words, mut all) = (self.expand(given, cwd, 0)?.into_iter(), Vec::new());
        while let Some(flag) = words.next() {
            let is_joined = flag.starts_with("-Xs")
                && !["-Xsycl-", "-Xspirv-"]
                    .iter()
                    .any(|it| flag.starts_with(it));
            let has_value = is_among(&flag, WITH_VALUE)
                || flag == "-Xs"
                || (flag.starts_with("-X") && !is_joined);
            let lacks = || Error::Invalid(format!("the flag {flag} needs a value after it"));
            let value = has_value
                .then(|| words.next().ok_or_else(lacks))
                .transpose()?;
            all.push((flag, value));
        }
        Ok(all)
    }

    fn add(&mut self, flag: String, value: Option<String>, targets: &Targets) {
        let starts = |heads| starts(&flag, heads);
        let is_file = [".a", ".o", ".so", ".lib", ".obj"]
            .iter()
            .any(|end| flag.ends_with(end));
        let is_file = !flag.starts_with('-') && (is_file || flag.contains(".so."));
        let whole = || [flag.clone()].into_iter().chain(value.clone());
        let forced = flag
            .strip_prefix("-include")
            .or(flag.strip_prefix("--include="));
        if is_among(&flag, IMPLIED) {
        } else if starts(LINKER) || is_file || flag == "-u" {
            self.linker.extend(whole());
        } else if let Some(list) = flag.strip_prefix("-fsycl-targets=") {
            let names = list
                .split(',')
                .filter_map(|name| name.strip_prefix("intel_gpu_"));
            self.expect_gpus(&flag, names, targets);
        } else if starts("-Xs") && value.as_ref().unwrap_or(&flag).contains("-device ") {
            self.add_backend(value.as_deref().unwrap_or(&flag[3..]), targets);
        } else if starts(GPU) && !starts("-fsycl-default-sub-group-size") {
            self.gpu.extend(whole());
        } else if let Some(joined) = forced.filter(|rest| !rest.starts_with('-')) {
            let file = value.as_deref().unwrap_or(joined);
            let words = ["-Xclang", "-include", "-Xclang", file].map(String::from);
            self.kernel_pass.extend(words.clone());
            self.dispatcher_pass.extend(words);
            self.gpu.extend(whole());
        } else {
            match &*flag {
                "-Xarch_device" => self.kernel_pass.extend(value.clone()),
                "-Xarch_host" => self.dispatcher_pass.extend(value.clone()),
                _ => self.executor.extend(whole()),
            }
            self.gpu.extend(whole());
            self.linker.extend(starts(EVERY_STEP).then(|| flag.clone()));
        }
    }

    /// Options for ocloc that name GPUs. Beside SPIR-V they would reach the driver, which refuses them.
    fn add_backend(&mut self, options: &str, targets: &Targets) {
        let (before, rest) = options.split_once("-device ").unwrap_or_default();
        let (list, after) = (rest.trim_start().split_once(' ')).unwrap_or((rest.trim(), ""));
        self.expect_gpus(
            &format!("-device {list}"),
            list.trim_matches(['"', '\'']).split(','),
            targets,
        );
        let others = format!("{before}{after}");
        if !targets.gpus.is_empty() && !others.trim().is_empty() {
            (self.gpu).extend(["-Xsycl-target-backend=spir64_gen".to_owned(), others]);
        }
    }

    fn expect_gpus<'a>(
        &mut self,
        flag: &str,
        names: impl Iterator<Item = &'a str>,
        targets: &Targets,
    ) {
        let names = names.map(|name| name.replace('_', "-"));
        let absent = Vec::from_iter(names.filter(|name| !targets.gpus.contains(name)));
        if !absent.is_empty() {
            self.warnings.push(format!(
                "`{flag}` has no effect, since the build's targets choose the GPUs; add {} to those",
                absent.join(", ")
            ));
        }
    }

    /// With the words of each `@file` in its place.
    fn expand(&mut self, words: &[String], cwd: &Path, depth: usize) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for word in words {
            let Some(name) = word.strip_prefix('@') else {
                all.push(word.clone());
                continue;
            };
            let invalid = |why| Error::Invalid(format!("the file of flags {name} {why}"));
            if depth == MAX_FILE_DEPTH {
                return Err(invalid("names itself, or is nested too deeply"));
            }
            let text = fs::read_to_string(cwd.join(name)).on("read", Path::new(name))?;
            let inner = shlex::split(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
            self.files.push(cwd.join(name));
            all.extend(self.expand(
                &inner.ok_or_else(|| invalid("has an open quote"))?,
                cwd,
                depth + 1,
            )?);
        }
        Ok(all)
    }
}

pub(crate) fn starts(flag: &str, heads: &str) -> bool {
    heads.split_whitespace().any(|head| flag.starts_with(head))
}

pub(crate) fn is_among(flag: &str, list: &str) -> bool {
    list.split_whitespace().any(|one| one == flag)
}
