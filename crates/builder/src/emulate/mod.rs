//! What `tch-xpu emulate` gives a command: a compiler, a GPU and a PyTorch device.
//!
//! The C++ and Python of the last two are in the crate's folder `emulator`. They are compiled on the
//! user's machine, against its own SYCL runtime and PyTorch.

mod command_line;
mod compiler;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use itertools::Itertools;
use tch_xpu_abi::fault::{Options, RawChoice, RawOptions};
use tch_xpu_abi::gpu::{Feature, Limits};

pub use compiler::compile;

use crate::cache::{Artifact, Cache, Runner, Step};
use crate::env::Env;
use crate::error::{Error, OnFile, Result};
use crate::files;
use crate::jobs::{Jobs, parallel};
use crate::pipeline::{VERSION, headers};
use crate::toolchain::Compiler;

static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/emulator");

/// The file in the prefix that changes when objects have to be built again.
const MODE: &str = "mode";
const GPUS: &str = "TCH_XPU_EMULATE_GPUS";
/// The options of checked mode: as numbers for the adapter, and as a list.
const CHECKS: &str = "TCH_XPU_EMULATE_CHECKS";
const OPTIONS: &str = "TCH_XPU_EMULATE_OPTIONS";

/// What to emulate.
pub struct Settings {
    /// At least one.
    pub gpus: Vec<&'static Limits>,
    /// The options of checked mode, if it is on.
    pub checks: Option<Options>,
    /// Whether it is for `tch-xpu profile`, so that sources are compiled for the first GPU as well.
    pub profiles: bool,
}

impl Settings {
    /// Those that this process runs under, with the first GPU alone.
    pub fn inherited() -> Option<Self> {
        let env = Env::current();
        let first = Limits::of(env.text(GPUS)?.split(' ').next()?)?;
        let options = env.text(OPTIONS);
        let options = options.as_deref();
        Some(Self {
            gpus: vec![first],
            checks: options.and_then(|list| Options::default().with_list(list).ok()),
            profiles: env.get(tch_xpu_abi::profile::VARIABLE).is_some(),
        })
    }

    /// Builds what is missing, and gives the variables under which a command is emulated.
    pub fn variables(&self, progress: fn(&str)) -> Result<Vec<(&'static str, OsString)>> {
        let env = Env::current();
        let tools = Tools::new(&env, progress)?;
        let prefix = prefix(&tools.runner.cache, &tools.compiler)?;
        let mode = (
            &*VERSION,
            self.checks.is_some(),
            self.profiles,
            self.gpus[0].target,
        );
        let mode = format!("{mode:?}").into_bytes();
        files::replace(&prefix.join(MODE), &mode)?;
        // A compiler's cache knows only the command line, which is the same in each mode.
        let own_mode = tools.runner.cache.unpack(&[(MODE, &*mode)])?.join(MODE);
        let adapter = tools.library("adapter", "the emulated GPU", &[], &[])?;
        // The executor's own queue is on the CPU.
        let opencl = tools.compiler.root.join("lib/libur_adapter_opencl.so.0");
        let adapters = [&adapter, &opencl].into_iter().filter(|path| path.exists());
        let adapters = adapters
            .map(|path| format!("\"{}\"", path.display()))
            .join(",");
        let checks = self.checks.map(|it| {
            let (
                RawOptions { allowed, poison },
                RawChoice {
                    seed,
                    sample,
                    tolerated,
                },
            ) = it.raw("");
            format!("{allowed} {poison} {seed} {sample} {tolerated}")
        });
        let options = self.checks.map(|it| it.to_string());
        let mut all = vec![
            (GPUS, self.gpus.iter().map(describe).join("\n").into()),
            (CHECKS, checks.unwrap_or_default().into()),
            (OPTIONS, options.unwrap_or_default().into()),
            ("UR_ADAPTERS_FORCE_LOAD", adapters.into()),
            ("TCH_XPU_EMULATOR", adapter.into()),
            (
                "TCH_XPU_EMULATE_COMPILER",
                tools.compiler.version_number().to_string().into(),
            ),
            ("TCH_XPU_ICPX", tools.compiler.path.clone().into()),
            // An extension is built for the PyTorch that is installed, and is no wheel to keep.
            ("PIP_NO_BUILD_ISOLATION", "0".into()),
            ("UV_NO_BUILD_ISOLATION", "1".into()),
            ("PIP_NO_CACHE_DIR", "1".into()),
            ("UV_NO_CACHE", "1".into()),
        ];
        for (name, dir) in [
            ("PATH", prefix.join("bin")),
            ("PYTHONPATH", tools.sources.join("python")),
            ("CPATH", prefix.join("torch/include")),
            ("LIBRARY_PATH", prefix.join("torch/lib")),
            ("CCACHE_EXTRAFILES", own_mode.clone()),
            ("SCCACHE_EXTRAFILES", own_mode),
        ] {
            let old = env
                .get(name)
                .map(|old| [":".as_ref(), old].into_iter().collect::<OsString>());
            if dir.to_string_lossy().contains([':', '"']) {
                return Err(Error::toolchain(
                    format!("{name} cannot list {}, for its `:` or `\"`", dir.display()),
                    "set TCH_XPU_CACHE to another folder",
                ));
            }
            all.push((
                name,
                [dir.into(), old.unwrap_or_default()].into_iter().collect(),
            ));
        }
        // A build system that is told the compiler by its path would pass ours by.
        for name in ["CC", "CXX"] {
            let own = env
                .path(name)
                .map(|it| prefix.join("bin").join(files::name(&it)));
            all.extend(own.filter(|it| it.exists()).map(|it| (name, it.into())));
        }
        Ok(all)
    }
}

/// A line that `adapter/device.hpp` reads.
fn describe(gpu: &&Limits) -> String {
    let id = gpu.gmdid();
    let has = |feature| u32::from(id.has(feature));
    let numbers = [
        gpu.pci_id,
        id.ip_version(),
        gpu.cores,
        gpu.engines,
        gpu.threads,
        gpu.memory_gib,
        has(Feature::Fp64),
        has(Feature::Block2d),
    ];
    let numbers = numbers.into_iter().chain(Limits::for_checks(id)).join(" ");
    format!("{} {numbers} {}", gpu.target, gpu.name)
}

/// Builds the library that gives `xpu` to the PyTorch in this folder, and returns its path.
pub fn torch_library(torch: &Path, progress: fn(&str)) -> Result<PathBuf> {
    let tools = Tools::new(&Env::current(), progress)?;
    let (include, lib) = (torch.join("include"), torch.join("lib"));
    let compile = ["-isystem".into(), include.into()];
    let link = [
        "-L".into(),
        lib.into(),
        "-ltorch_cpu".into(),
        "-lc10".into(),
        "-lsycl".into(),
    ];
    tools.library("torch", "the emulated device of PyTorch", &compile, &link)
}

/// A folder that looks like the compiler's installation. Build systems remember it, so its place
/// depends on nothing else.
fn prefix(cache: &Cache, compiler: &Compiler) -> Result<PathBuf> {
    let dir = cache.claim("files", &format!("emulate {:?}", compiler.root))?;
    let script = "#!/bin/sh\nexec \"${TCH_XPU_EMULATE_COMMAND:?this compiler runs only under tch-xpu \
                  emulate}\" emulated compile \"${0##*/}\" -- \"$@\"\n";
    for name in ["icpx", "icx"] {
        let path = dir.join("bin").join(name);
        files::replace(&path, script.as_bytes())?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).on("write", &path)?;
    }
    for name in ["include", "lib"] {
        let (link, target) = (dir.join(name), compiler.root.join(name));
        symlink(target, &link)
            .or_else(|error| link.read_link().map(drop).map_err(|_| error))
            .on("create", &link)?;
    }
    // What an XPU build of PyTorch has besides. The symbols come from the library that Python loads.
    for (name, text) in [
        (
            "include/c10/xpu/impl/xpu_cmake_macros.h",
            "#define C10_XPU_BUILD_SHARED_LIBS\n",
        ),
        (
            "lib/libc10_xpu.so",
            "/* An empty script for the linker. */\n",
        ),
        (
            "lib/libtorch_xpu.so",
            "/* An empty script for the linker. */\n",
        ),
    ] {
        files::replace(&dir.join("torch").join(name), text.as_bytes())?;
    }
    Ok(dir)
}

struct Tools {
    compiler: Compiler,
    runner: Runner,
    /// Where the folder `emulator` is unpacked, and the executor's headers.
    sources: PathBuf,
    headers: PathBuf,
}

impl Tools {
    fn new(env: &Env, progress: fn(&str)) -> Result<Self> {
        let cache = Cache::open(env)?;
        let compiler = Compiler::find_in(env, Some(&cache))?;
        let entries = SOURCES.find("**/*").expect("the pattern is valid");
        let sources = entries.filter_map(|entry| entry.as_file());
        let sources = Vec::from_iter(sources.map(|file| (file.path(), file.contents())));
        let (sources, headers) = (cache.unpack(&sources)?, cache.unpack(&headers())?);
        let mut env = env.clone();
        // Or each command's own would build it all again.
        ["CPATH", "LIBRARY_PATH"]
            .iter()
            .for_each(|name| env.remove(name));
        let jobs = Jobs::new(&env, None);
        Ok(Self {
            runner: Runner::new(env, cache, &compiler.identity, jobs, Some(progress)),
            compiler,
            sources,
            headers,
        })
    }

    /// The shared library of the sources in `folder`.
    fn library(
        &self,
        folder: &str,
        what: &str,
        compile: &[OsString],
        link: &[OsString],
    ) -> Result<PathBuf> {
        let (root, runner) = (&self.compiler.root, &self.runner);
        let macros = prefix(&runner.cache, &self.compiler)?.join("torch/include");
        let driver = |label| {
            let step = Step::new(label, &self.compiler.path);
            step.args(["--driver-mode=g++", "-fPIC", "-no-intel-lib"])
        };
        let mut sources = files::list(&self.sources.join(folder));
        sources.retain(|path| path.extension().is_some_and(|it| it == "cpp"));
        let object = |source: &PathBuf| -> Result<Artifact> {
            let step = driver(format!("compiling {what} ({})", files::name(source)))
                .args(["-std=c++20", "-O1", "-fp-model=precise", "-w", "-c"])
                .arg(format!(
                    "-DSYCL_COMPILER_VERSION={}",
                    self.compiler.version_number()
                ))
                .movable(&self.sources, "emulator")
                .movable(&self.headers, "tch-xpu")
                .path("-I", &self.headers)
                .path("-I", &macros)
                .args(compile)
                .path("-isystem", &root.join("include"))
                .path("", source);
            Ok(runner
                .run(&step.depfile().output("-o", "part.o"))?
                .remove(0))
        };
        let objects = parallel(&sources, object).map_err(|error| runner.cause(error))?;
        let step = driver(format!("linking {what}"))
            .args(["-shared", "-Wl,-z,nodelete"])
            .inputs(&objects)
            .args(link)
            .path("-L", &root.join("lib"))
            .args(["-Xlinker", "-rpath", "-Xlinker"])
            .path("", &root.join("lib"));
        let name = format!("lib{folder}_xpu.so");
        Ok(runner.attempt(&step.output("-o", &name))?.remove(0).path)
    }
}
