//! A build in progress, and the steps that every image is made from.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use tch_xpu_abi::gpu::Math;
use tch_xpu_abi::headers::{self, flagged_dirs};
use tch_xpu_abi::library::ImageKind;

use super::flags::Flags;
use crate::cache::{Artifact, Cache, Runner, Step};
use crate::env::{Env, Host};
use crate::error::{Error, OnFile, Result};
use crate::files;
use crate::jobs::Jobs;
use crate::kernels::{Grf, Kernels};
use crate::targets::{self, Targets};
use crate::toolchain::{Compiler, Ocloc, msvc};

/// The headers for a kernel's author.
static HEADERS: Dir = include_dir!("$CARGO_MANIFEST_DIR/include");

#[derive(Clone)]
pub(crate) struct Build<'a> {
    pub kernels: &'a Kernels,
    pub compiler: Compiler,
    pub ocloc: Option<Ocloc>,
    pub targets: Targets,
    /// Whether the cpu image is there by default alone, so that the build can do without it.
    pub cpu_is_optional: bool,
    pub grf: Option<Grf>,
    pub flags: Flags,
    /// The digests of the files that those name, which no depfile need list.
    flagged_files: Vec<String>,
    /// Relative where they lie under the working folder, so that a checkout's place is in no key.
    pub sources: Vec<PathBuf>,
    pub include_dirs: Vec<PathBuf>,
    /// Where the author's and the executor's headers are unpacked.
    pub headers: PathBuf,
    pub runner: Runner,
}

impl<'a> Build<'a> {
    pub fn new(
        kernels: &'a Kernels,
        mut env: Env,
        cache: Cache,
        compiler: Compiler,
    ) -> Result<Self> {
        let grf = kernels.grf.as_deref().map(str::parse).transpose()?;
        let names = kernels.targets.as_deref().map(targets::split).transpose()?;
        let needs = targets::features(&kernels.needs)?;
        let sources = sources(kernels, &env)?;
        let include_dirs: Vec<_> = kernels
            .includes
            .iter()
            .map(|dir| relative(&env, dir))
            .collect();
        compiler.check_headers(&env, &include_dirs)?;

        let cpu_only = names
            .as_ref()
            .is_some_and(|names| names.iter().all(|name| name == targets::CPU));
        let cpu_named = names.iter().flatten().any(|name| name == targets::CPU);
        let ocloc = match Ocloc::find_in(&env, Some(&cache), Some(&compiler)) {
            Err(_) if cpu_only => None,
            other => other?,
        };
        let mut warnings = Vec::new();
        let mut targets = Targets::resolve(names, needs, &env, ocloc.as_ref(), |text| {
            warnings.push(text)
        })?;
        let by_default = kernels.cpu_by_default && env.host.has_executor();
        targets.cpu = kernels
            .cpu
            .unwrap_or(targets.cpu || by_default || kernels.debug);
        if kernels.syclbin.is_some() {
            // The CPU device compiles SPIR-V, and a SYCLBIN has no place for the executor's code.
            targets.spirv |= std::mem::take(&mut targets.cpu);
        }
        if env.host == Host::Windows {
            msvc::prepare(&mut env, &compiler)?;
        }
        if let Some(ocloc) = &ocloc {
            env.prepend("PATH", &ocloc.dir_for_path(&cache)?);
        }
        let headers = cache.unpack(&headers())?;
        let jobs = Jobs::new(&env, kernels.jobs);
        let runner = Runner::new(env, cache, &compiler.identity, jobs, kernels.progress);
        let flags = Flags::new(&kernels.flags, &runner.env.cwd, &targets)?;
        (warnings.iter().chain(&flags.warnings)).for_each(|warning| runner.warn(warning.clone()));
        let named = flags.gpu.iter().filter_map(|flag| flag.rsplit('=').next());
        let named = named.map(|name| runner.env.cwd.join(name));
        let named = Vec::from_iter(named.filter(|path| path.is_file()));
        let flagged_files = named.iter().flat_map(|path| files::digest(path)).collect();
        (runner.log().read).extend(named.into_iter().chain(flags.files.clone()));
        Ok(Self {
            kernels,
            compiler,
            ocloc,
            targets,
            cpu_is_optional: !cpu_named && !kernels.debug && kernels.cpu.is_none(),
            grf,
            flags,
            flagged_files,
            sources,
            include_dirs,
            headers,
            runner,
        })
    }

    /// The same build, for steps whose failure stops no others.
    pub fn aside(&self) -> Self {
        Self {
            runner: self.runner.aside(),
            ..self.clone()
        }
    }

    /// Runs a step, or takes its result from the cache, and returns its first output.
    /// [`Runner::run`] returns all of them.
    pub fn run(&self, step: Step) -> Result<Artifact> {
        let first = self.runner.run(&step)?.into_iter().next();
        Ok(first.expect("a step declares its output"))
    }

    /// A file with these contents, as the input of a step.
    pub fn file(&self, name: &str, contents: &[u8]) -> Result<Artifact> {
        Artifact::of(self.runner.cache.unpack(&[(name, contents)])?.join(name))
    }

    /// The compiler driver, taking GNU-style arguments on every host.
    pub fn driver(&self, label: String) -> Step {
        let is_icpx = files::name(&self.compiler.path).starts_with("icpx");
        let windows = self.runner.env.host == Host::Windows;
        Step::new(label, &self.compiler.path)
            .args((!is_icpx).then_some("--driver-mode=g++"))
            .arg(if windows {
                "-fms-runtime-lib=dll"
            } else {
                "-fPIC"
            })
    }

    /// Compiles one of [`Self::sources`] with the user's options, and tracks every header. The
    /// caller adds what to produce: `-fsycl`, `-c` and an output, for example.
    pub fn compile(&self, source: &Path, kind: ImageKind) -> Result<Step> {
        self.compile_with(source, kind, |step| step)
    }

    /// The same, with what `first` adds ahead of the user's flags.
    pub fn compile_with(
        &self,
        source: &Path,
        kind: ImageKind,
        first: impl FnOnce(Step) -> Step,
    ) -> Result<Step> {
        let contents = files::digest(&self.runner.env.cwd.join(source))?;
        let (own, users) = match kind {
            ImageKind::Gpu => (self.sycl_flags(), &self.flags.gpu),
            _ => (
                vec![tch_xpu_executor::flags::OPTIMISATION],
                &self.flags.executor,
            ),
        };
        let step = first(self.front_end(source, kind.into(), &own)?).args(users);
        // Or the driver takes a header that it cannot read for a crash, and dumps its sources.
        let step = step.arg("-fno-crash-diagnostics");
        // Some of the user's flags are for the device link.
        let step = step.args((!users.is_empty()).then_some("-Qunused-arguments"));
        let step = step.key(contents).depfile();
        Ok(step.args(["-x", "c++"]).path("", source))
    }

    /// The options that decide how `source` is read, but for the user's flags, which are to follow.
    pub fn front_end(&self, source: &Path, purpose: &str, own: &[&str]) -> Result<Step> {
        let env = &self.runner.env;
        let folder = source.parent().unwrap_or(source);
        let mut step = self.driver(format!("compiling {} ({purpose})", source.display()));
        step = step.args(["-std=c++20", "-O3", self.kernels.math.model_flag()]);
        step = step.args(own).arg(format!(
            "-DTCH_XPU_COMPILER_VERSION={}",
            self.compiler.version_number()
        ));
        // No assertion or line table is to name the builder's folders. A later map goes first.
        // Another build system's program may find its files by `__FILE__`.
        let is_renamed = |dir: &Path| dir.parent().is_some() && !self.kernels.emulated;
        let home = env.path("HOME").filter(|home| is_renamed(home));
        // Headers are generated there.
        let cache = &self.runner.cache.root;
        if is_renamed(cache) && !home.as_ref().is_some_and(|home| cache.starts_with(home)) {
            step = step.arg(format!("-ffile-prefix-map={}=cache", cache.display()));
        }
        step = step.args(home.map(|home| format!("-ffile-prefix-map={}=~", home.display())));
        step = step
            .arg("-ffile-compilation-dir=.")
            .movable(&self.compiler.root, "oneapi");
        for (name, value) in &self.kernels.defines {
            if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
                return Err(Error::Invalid(format!(
                    "`{name}` is not the name of a macro"
                )));
            }
            step = step.arg(
                value
                    .as_ref()
                    .map_or(format!("-D{name}"), |value| format!("-D{name}={value}")),
            );
        }
        step = step.movable(&self.headers, "tch-xpu").searches(folder);
        if folder.is_absolute() && is_renamed(folder) {
            step = step.movable(folder, ".");
        }
        for dir in self.include_dirs.iter().chain([&self.headers]) {
            step = step.path("-I", dir).searches(dir);
        }
        if env.host == Host::Windows {
            // Ahead of INCLUDE, where conda puts a ur_api.h of another release.
            step = step.arg("-isystem").arg(self.compiler.root.join("include"));
        }
        let searched = self.flagged_dirs();
        if !searched.is_empty() {
            // Some may count as the system's, whose headers a device pass lists only if it is asked.
            step = step.args(["-Xclang", "-sys-header-deps"]);
        }
        let step = searched.iter().fold(step, |step, dir| step.searches(dir));
        Ok(self.flagged_files.iter().fold(step, Step::key))
    }

    /// The folders of headers that flags and variables name.
    pub fn flagged_dirs(&self) -> Vec<PathBuf> {
        let listed = headers::VARIABLES.iter();
        let listed = listed.flat_map(|name| self.runner.env.paths(name));
        flagged_dirs(&self.flags.gpu).chain(listed).collect()
    }

    /// Links the device code of objects compiled with `-fsycl -c` into one more host object. The
    /// caller adds those objects and an output.
    pub fn device_link(&self, kind: ImageKind) -> Step {
        let label = format!("generating device code ({kind})");
        self.device_step(label, &["-fsycl", "-fsycl-link"])
    }

    /// Generates device code from objects, in the way that `mode` says.
    pub fn device_step(&self, label: String, mode: &[&str]) -> Step {
        let step = self.driver(label).args(mode);
        // Flags for the front end are unused here.
        let step = step.args(["-O3", self.kernels.math.model_flag(), "-Qunused-arguments"]);
        let step = step.args(self.sycl_flags());
        // Or the driver takes ocloc's refusal of a kernel for a crash, and asks for a bug report.
        let step = step.arg("-fno-crash-diagnostics").args(&self.flags.gpu);
        self.flagged_files.iter().fold(step, Step::key)
    }

    /// A raw flag can turn fast-math on or off too.
    pub fn math(&self) -> Math {
        self.kernels.math.after(&self.flags.gpu)
    }

    /// The flags for rounding only add an option for the GPU's compiler, and the driver that writes
    /// a SYCLBIN garbles two of those. So that pipeline passes the option itself.
    fn sycl_flags(&self) -> Vec<&'static str> {
        let mut flags = self.math().sycl_flags().to_vec();
        flags.retain(|flag| self.kernels.syclbin.is_none() || !flag.starts_with("-foffload-fp32-"));
        flags
    }
}

pub(crate) fn headers() -> Vec<(&'static Path, &'static [u8])> {
    let folders = [&HEADERS, &tch_xpu_executor::HEADERS].into_iter();
    let entries = folders.flat_map(|dir| dir.find("**/*").expect("the pattern is valid"));
    let files = entries.filter_map(|entry| entry.as_file());
    files.map(|file| (file.path(), file.contents())).collect()
}

fn sources(kernels: &Kernels, env: &Env) -> Result<Vec<PathBuf>> {
    let (mut sources, mut seen) = (Vec::new(), Vec::new());
    for file in &kernels.files {
        let real = env.cwd.join(file).canonicalize().on("read", file)?;
        if !real.is_file() {
            return Err(Error::Invalid(format!(
                "the source {} is not a file",
                file.display()
            )));
        }
        let text = std::fs::read(&real).on("read", file)?;
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, ..] = text[..] {
            return Err(Error::Invalid(format!(
                "the source {} is UTF-16 or no text at all; save it as UTF-8",
                file.display()
            )));
        }
        if !seen.contains(&real) {
            seen.push(real);
            sources.push(relative(env, file));
        }
    }
    if sources.is_empty() {
        return Err(Error::Invalid(format!(
            "the library `{}` has no source file",
            kernels.name
        )));
    }
    Ok(sources)
}

fn relative(env: &Env, path: &Path) -> PathBuf {
    let path = path.strip_prefix(&env.cwd).unwrap_or(path);
    // The compiler would take these for an option or a file of options.
    let ambiguous = path.as_os_str().is_empty() || path.to_string_lossy().starts_with(['-', '@']);
    if ambiguous {
        Path::new(".").join(path)
    } else {
        path.to_owned()
    }
}
