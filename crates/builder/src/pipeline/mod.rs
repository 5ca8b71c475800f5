//! From sources to a library.
//!
//! `gpu` and `cpu` each turn the sources into host objects, all at the same time, with the
//! steps that [`Build`] offers. `link` then makes a shared library of each set, and `images` nests
//! the others in the first. `syclbin` takes the place of all these for a SYCLBIN file.

mod assembly;
mod compile_commands;
mod context;
mod cpu;
pub(crate) mod flags;
mod gpu;
mod images;
pub(crate) mod link;
mod lockstep;
mod machine_code;
#[cfg(unix)]
pub(crate) mod object;
mod passes;
mod preamble;
mod prototypes;
mod registers;
mod syclbin;
mod twins;

use std::fs;
use std::path::{Path, PathBuf};

use tch_xpu_abi::gpu::Limits;
use tch_xpu_abi::library::{Image, ImageKind, LibraryFile};
use tch_xpu_abi::manifest::Manifest;
use tch_xpu_abi::symbol::short_name;

pub(crate) use context::Build;
#[cfg(unix)]
pub(crate) use context::headers;
#[cfg(unix)]
pub(crate) use cpu::VERSION;
pub(crate) use link::Objects;

use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::inspect::{Kernel, Report};
use crate::kernels::{Built, Kernels};
use crate::toolchain::{Compiler, Libtorch, RuntimeFile, SyclRuntime};
use crate::{files, targets};

/// Where the library will be loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// With this machine's libtorch and SYCL runtime, so a mismatch with them is an error.
    Here,
    /// Perhaps on another machine, so such a mismatch is a warning.
    Anywhere,
}

impl Kernels {
    /// Builds exactly the targets named into the file `path`, and prints nothing. The file is
    /// replaced all at once, or not at all: see [`write_file`](crate::write_file).
    pub fn build_to(&self, path: impl AsRef<Path>) -> Result<Built> {
        if let Some(file) = &self.prebuilt {
            return Err(Error::Invalid(format!(
                "`prebuilt` is for `compile`; {} is built already",
                file.display()
            )));
        }
        build(self, self.environment(), path.as_ref(), Use::Anywhere)
    }
}

pub(crate) fn build(kernels: &Kernels, env: Env, path: &Path, usage: Use) -> Result<Built> {
    let path = env.cwd.join(path);
    if path.is_dir() {
        return Err(Error::Invalid(format!(
            "the output {} is a folder",
            path.display()
        )));
    }
    if let Some(state) = kernels.syclbin {
        syclbin::check(kernels, state)?;
    }
    let cache = Cache::open(&env)?;
    // A program links one runtime, and a SYCLBIN has room for one build.
    let compilers = match usage == Use::Here || kernels.syclbin.is_some() {
        true => vec![Compiler::find_in(&env, Some(&cache))?],
        false => Compiler::all_in(&env, Some(&cache))?,
    };
    let start = |compiler| Build::new(kernels, env.clone(), cache.clone(), compiler);
    let builds: Vec<_> = compilers.into_iter().map(start).collect::<Result<_>>()?;
    let (build, runner) = (&builds[0], &builds[0].runner);
    let mismatch = |error: Error| match usage {
        Use::Here => Err(error),
        Use::Anywhere => {
            runner.warn(error.to_string());
            Ok(())
        }
    };
    let runtimes = runtimes(&builds).or_else(|error| mismatch(error).map(|()| Vec::new()))?;
    // Editors need it most when the source does not compile, so it is written first.
    if let Some(Err(error)) = kernels
        .compile_commands
        .as_ref()
        .map(|to| compile_commands::update(build, to))
    {
        runner.warn(error.to_string());
    }
    let others = builds[1..].iter().map(|other| product(other, &[]));
    let library = product(build, &others.collect::<Result<Vec<_>>>()?)?;

    review_machine_code(build, &library)?;
    let mut targets = build.targets.of_gpu_image();
    if kernels.syclbin.is_none() {
        let file = LibraryFile::parse(&library)?;
        refuse_empty(&file.images[0])?;
        for image in &file.images {
            Manifest::of(image).map_err(|error| Error::Invalid(error.to_string()))?;
        }
        let mut runtimes = runtimes.iter();
        (runtimes.try_for_each(|runtime| runtime.check_library(file.clone()))).or_else(mismatch)?;
        let has_cpu = file.images.iter().any(|image| image.kind == ImageKind::Cpu);
        targets.extend(has_cpu.then(|| targets::CPU.to_owned()));
    }

    let real = fs::canonicalize(&path).ok();
    let is_output = |input: &PathBuf| real.is_some() && fs::canonicalize(input).ok() == real;
    if runner.log().read.iter().any(is_output) {
        return Err(Error::Invalid(format!(
            "the output {} is also a source",
            path.display()
        )));
    }
    files::replace(&path, &library)?;
    cache.prune();
    Ok(summary(&builds, path, targets))
}

/// The library or SYCLBIN of one compiler.
fn product(build: &Build, others: &[Vec<u8>]) -> Result<Vec<u8>> {
    let made = match build.kernels.syclbin {
        Some(_) if build.targets.of_gpu_image().is_empty() => Err(images::nothing_to_build(build)),
        Some(state) => syclbin::file(build, state),
        None => images::library(build, others),
    };
    made.map_err(|error| build.runner.cause(error))
}

fn refuse_empty(image: &Image) -> Result<()> {
    if image.dispatchers().next().is_some() {
        return Ok(());
    }
    Err(Error::toolchain(
        "the library exports no `extern \"C\"` function, so nothing in it could be launched",
        "define a dispatcher with TCH_XPU_KERNEL, or as `extern \"C\"` and not `static`",
    ))
}

fn summary(builds: &[Build], path: PathBuf, targets: Vec<String>) -> Built {
    let (mut warnings, mut steps_run, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
    let (mut read, mut searched) = (Vec::new(), Vec::new());
    for build in builds {
        let mut log = std::mem::take(&mut *build.runner.log());
        log.warnings.retain(|warning| !warnings.contains(warning));
        warnings.extend(log.warnings);
        steps_run.extend(log.ran);
        let supplied = [
            &build.compiler.root.join("include"),
            &build.compiler.tools_dir,
            &build.runner.cache.root,
        ];
        let is_users = |path: &&PathBuf| !supplied.iter().any(|dir| path.starts_with(dir));
        inputs.extend(log.read.iter().filter(is_users).cloned());
        searched.extend(log.searched.iter().filter(is_users).cloned());
        read.extend(log.read);
        inputs.push(build.compiler.path.clone());
        inputs.extend(build.ocloc.iter().map(|ocloc| ocloc.path.clone()));
    }
    Built {
        path,
        targets,
        warnings,
        steps_run,
        inputs,
        read,
        searched,
        cache: builds[0].runner.cache.root.clone(),
    }
}

/// The runtimes that would load the library on this machine, if one of the builds is for them.
/// Having no libtorch or runtime is fine: building needs neither.
fn runtimes(builds: &[Build]) -> Result<Vec<RuntimeFile>> {
    let (env, compiler) = (&builds[0].runner.env, &builds[0].compiler);
    let libtorch = Libtorch::find_in(env).ok();
    libtorch.iter().try_for_each(Libtorch::check_abi)?;
    let found = SyclRuntime::find_in(env, libtorch.as_ref(), Some(compiler)).ok();
    let found = found.map(|runtime| runtime.file);
    if let Some(file) = &found
        && builds[1..].iter().all(|b| file.check(&b.compiler).is_err())
    {
        file.check(compiler)?;
    }
    // The library path goes before a program's run path.
    let major = (found.as_ref()).map_or(compiler.runtime.major, |file| file.version.major);
    let mut on_path = RuntimeFile::on_library_path_in(env).into_iter();
    let first = on_path.find(|file| file.version.major == major);
    Ok(found.into_iter().chain(first).collect())
}

/// Reading the library back also makes sure that a loader will understand it.
fn review_machine_code(build: &Build, library: &[u8]) -> Result<()> {
    let report = Report::of_bytes(library, None)?;
    for kernel in report.kernels() {
        let id = kernel.gmdid.as_ref().and_then(|id| id.parse().ok());
        let most = id.map_or(u64::MAX, |id| u64::from(Limits::like(id).slm_kib) << 10);
        if kernel.slm_bytes > most {
            let (name, target, bytes) =
                (short_name(&kernel.name), &kernel.target, kernel.slm_bytes);
            return Err(Error::toolchain(
                format!(
                    "the kernel {name} has {bytes} bytes of SLM, and {target} gives a work-group at most {most}"
                ),
                "use less, or leave that target out",
            ));
        }
    }
    let spills = |kernel: &&Kernel| kernel.spill_bytes > 0 && !kernel.stack_calls;
    for kernel in report.kernels().filter(spills) {
        let more = if kernel.registers < 256 {
            ", or set the register mode to 256"
        } else {
            ""
        };
        build.runner.warn(format!(
            "the kernel {} spills {} bytes on {}, where it has {} registers; keep less data live{more}",
            short_name(&kernel.name), kernel.spill_bytes, kernel.target, kernel.registers,
        ));
    }
    report
        .notes
        .into_iter()
        .for_each(|note| build.runner.warn(note));
    Ok(())
}
