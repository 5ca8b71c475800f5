//! The `icpx` of `tch-xpu emulate`: it builds `-fsycl` sources for the executor.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use tch_xpu_abi::gpu::asks_for_large_registers;
use tch_xpu_executor::tables::LARGE_REGISTERS;

use super::command_line::{CommandLine, Linked, escaped};
use super::{MODE, Settings, prefix};
use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Error, OnFile, Result};
use crate::kernels::Kernels;
use crate::pipeline::{Build, object};
use crate::toolchain::Compiler;

/// Ahead of the user's flags. Another linker knows nothing of Intel's own libraries, and icpx has
/// miscompiled host code that other compilers take as it is meant.
const FLAGS: [&str; 6] = [
    "-std=c++17",
    "-no-intel-lib",
    "-fno-strict-aliasing",
    "-Wno-unknown-warning-option",
    "-Xarch_host",
    "-fvisibility-inlines-hidden",
];

/// Does what the driver called `name` would. `note` is told of each flag for GPUs, which is left out.
pub fn compile(
    settings: &Settings,
    name: &str,
    arguments: &[OsString],
    mut note: impl FnMut(&str),
) -> Result<ExitStatus> {
    let env = Env::current();
    let cache = Cache::open(&env)?;
    let compiler = Compiler::find_in(&env, Some(&cache))?;
    let driver = compiler.path.with_file_name(name);
    let run = |arguments: &[OsString]| {
        Command::new(&driver)
            .args(arguments)
            .status()
            .on("run", &driver)
    };
    let words = Vec::from_iter(arguments.iter().map(|it| it.to_string_lossy().into_owned()));
    let Some(line) = CommandLine::read(&words, &env.cwd)? else {
        return run(arguments);
    };
    line.for_gpus.iter().for_each(|flag| note(flag));
    let is_large = asks_for_large_registers(&line.for_gpus.join(" "));
    let work = cache.work_dir()?;
    let mut objects = Vec::new();
    for source in &line.sources {
        let beside = || Path::new(source.file_name().unwrap_or_default()).with_extension("o");
        let output = line.output.clone().unwrap_or_else(beside);
        let path = match line.only_compiles {
            true => output.clone(),
            false => work.path().join(format!("{}.o", objects.len())),
        };
        let mut kernels = Kernels::new(source.to_string_lossy());
        kernels
            .file(source)
            .targets(["cpu"])
            .check(settings.checks.is_some());
        kernels.emulated = true;
        let gpu = line.architecture(settings.gpus[0].architecture);
        let gpu = gpu.map(|it| format!("-D__SYCL_TARGET_INTEL_GPU_{}__=1", it.to_uppercase()));
        kernels.flags = [&FLAGS.map(String::from), gpu.as_slice(), &line.flags].concat();
        if !line.has_large_ranges {
            kernels.flag("-D__SYCL_ID_QUERIES_FIT_IN_INT__=1");
        }
        if settings.profiles {
            let mut for_gpu = kernels.clone();
            (for_gpu.targets, for_gpu.check) = (Some(vec![settings.gpus[0].target.into()]), false);
            for_gpu.grf = is_large.then(|| "256".into());
            // As is the real compiler's way.
            for_gpu.fast_math(true);
            let build = Build::new(&for_gpu, env.clone(), cache.clone(), compiler.clone());
            let made =
                build.and_then(|it| object::machine_code(&it).map_err(|e| it.runner.cause(e)));
            let warn = |error: &Error| {
                let source = source.display();
                eprintln!("warning: the profile of {source} will lack machine code: {error}");
            };
            kernels.machine_code = made.inspect_err(warn).ok();
        }
        let build = Build::new(&kernels, env.clone(), cache.clone(), compiler.clone())?;
        let built = object::of(&build).map_err(|error| build.runner.cause(error))?;
        (build.runner.log().warnings.iter()).for_each(|warning| eprintln!("{warning}"));
        // A build system goes by the date, so even the same bytes are written again.
        fs::write(&path, built.read()?).on("write", &path)?;
        if line.depfile.is_wanted {
            write_depfile(&line, &build, &output)?;
        }
        objects.push(path);
    }
    if line.only_compiles {
        return Ok(ExitStatus::default());
    }
    // The objects have their kernels already, so all that the link adds is the register mode.
    let mode = work.path().join("registers.cpp");
    fs::write(&mode, if is_large { LARGE_REGISTERS } else { "" }).on("write", &mode)?;
    if line.links_device_code {
        let lacks = || Error::Invalid("-fsycl-link needs -o".into());
        let output = line.output.ok_or_else(lacks)?.into();
        return run(&[
            "-fPIC".into(),
            "-c".into(),
            mode.into(),
            "-o".into(),
            output,
        ]);
    }
    let mut arguments = link_arguments(line, &objects, &compiler.root.join("lib"));
    arguments.extend(is_large.then(|| mode.into()));
    run(&arguments)
}

fn link_arguments(line: CommandLine, objects: &[PathBuf], lib: &Path) -> Vec<OsString> {
    let word = |linked| match linked {
        Linked::Source(index) => objects[index].clone().into(),
        Linked::Word(word) => OsString::from(word),
    };
    let mut all = Vec::from_iter(line.link.into_iter().map(word));
    all.extend(
        line.output
            .into_iter()
            .flat_map(|path| ["-o".into(), path.into()]),
    );
    for before in [&["-L"][..], &["-Xlinker", "-rpath", "-Xlinker"]] {
        all.extend(before.iter().map(OsString::from).chain([lib.into()]));
    }
    let own = "-Qunused-arguments -pthread -lsycl -lsycl-devicelib-host -lstdc++";
    all.extend(own.split(' ').map(OsString::from));
    all
}

/// It also lists the file of the mode, so that an object is built again for `--check`.
fn write_depfile(line: &CommandLine, build: &Build, output: &Path) -> Result<()> {
    let (wanted, cache) = (&line.depfile, &build.runner.cache);
    let system = [&build.compiler.root, Path::new("/usr")];
    let is_system = |path: &Path| system.iter().any(|dir| path.starts_with(dir));
    let source = build.runner.env.cwd.join(&build.sources[0]);
    let mut read = Vec::from_iter(build.runner.log().read.clone());
    read.retain(|path| *path != source && !path.starts_with(&cache.root));
    read.retain(|path| wanted.has_system_headers || !is_system(path));
    read.push(prefix(cache, &build.compiler)?.join(MODE));
    let word = |path: &Path| escaped(&path.to_string_lossy());
    let targets = Some(wanted.targets.join(" ")).filter(|it| !it.is_empty());
    let mut text = format!("{}: {}", targets.unwrap_or(word(output)), word(&source));
    text.extend(read.iter().map(|path| format!(" \\\n  {}", word(path))));
    let phony = read.iter().filter(|_| wanted.has_phony_targets);
    text.extend(phony.map(|path| format!("\n{}:", word(path))));
    let path = wanted.path.clone().unwrap_or(output.with_extension("d"));
    fs::write(&path, text + "\n").on("write", &path)
}
