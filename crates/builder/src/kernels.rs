//! The description of a kernel library, as its author gives it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use tch_xpu_abi::gpu::Math;
use tch_xpu_abi::syclbin::State;

use crate::env::Env;
use crate::error::{Error, Result};

/// How many registers each GPU thread has. More registers leave room for fewer threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Grf {
    /// 128 registers.
    #[strum(to_string = "128")]
    Small,
    /// 256 registers, as `-doubleGRF` gives.
    #[strum(to_string = "256")]
    Large,
    /// The GPU compiler chooses for each kernel.
    #[strum(to_string = "auto")]
    Auto,
}

impl Grf {
    /// What the GPU compiler is told.
    pub(crate) fn driver_options(self) -> &'static str {
        tch_xpu_abi::gpu::register_options(match self {
            Self::Small => 128,
            Self::Large => 256,
            Self::Auto => 0,
        })
    }
}

impl FromStr for Grf {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut modes = [Self::Small, Self::Large, Self::Auto].into_iter();
        modes
            .find(|mode| mode.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| {
                Error::Invalid(format!(
                    "the register mode is 128, 256 or auto, not `{text}`"
                ))
            })
    }
}

/// A finished build.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Built {
    /// The library or SYCLBIN.
    pub path: PathBuf,
    /// The targets it has code for.
    pub targets: Vec<String>,
    /// What the compilers and tch-xpu had to say, also when the result came from the cache.
    pub warnings: Vec<String>,
    /// The steps that were not in the cache, such as `compiling a.cpp (gpu)`.
    pub steps_run: Vec<String>,
    /// The tools, sources and headers it was made from, other than the compiler's and tch-xpu's headers.
    pub inputs: Vec<PathBuf>,
    /// Every file that a compiler read, the folders in which it looked, and the build cache.
    pub(crate) read: Vec<PathBuf>,
    pub(crate) searched: Vec<PathBuf>,
    pub(crate) cache: PathBuf,
}

impl Built {
    /// A file that no compiler was run for.
    pub(crate) fn of_nothing(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            targets: Vec::new(),
            warnings: Vec::new(),
            steps_run: Vec::new(),
            inputs: Vec::new(),
            read: Vec::new(),
            searched: Vec::new(),
            cache: PathBuf::new(),
        }
    }
}

/// Builds SYCL and ESIMD sources into one kernel library.
///
/// A build script ends with [`compile`](Self::compile), any other program with
/// [`build_to`](Self::build_to). Those report any invalid option. Relative paths start at the
/// working folder, which for a build script is the package's.
#[derive(Clone, Debug, Default)]
pub struct Kernels {
    pub(crate) name: String,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) targets: Option<Vec<String>>,
    pub(crate) needs: Vec<String>,
    pub(crate) grf: Option<String>,
    pub(crate) defines: Vec<(String, Option<String>)>,
    pub(crate) includes: Vec<PathBuf>,
    pub(crate) flags: Vec<String>,
    pub(crate) cpu: Option<bool>,
    pub(crate) cpu_by_default: bool,
    pub(crate) check: bool,
    pub(crate) debug: bool,
    pub(crate) portable: bool,
    /// Whether the one source is of another build system, under `tch-xpu emulate`.
    pub(crate) emulated: bool,
    /// Under `tch-xpu profile`, that source's kernels for the GPU.
    pub(crate) machine_code: Option<Vec<u8>>,
    pub(crate) math: Math,
    pub(crate) syclbin: Option<State>,
    pub(crate) prebuilt: Option<PathBuf>,
    pub(crate) jobs: Option<usize>,
    pub(crate) compile_commands: Option<PathBuf>,
    pub(crate) progress: Option<fn(&str)>,
    vars: Vec<(OsString, OsString)>,
}

impl Kernels {
    /// Starts a library. `name` is how `kernels!` finds it: letters, digits, `_` and `-`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Adds a C++ source.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.files([path])
    }

    /// Adds C++ sources.
    pub fn files(&mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> &mut Self {
        self.files
            .extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self
    }

    /// Adds targets: any device name, family or GMDID that ocloc takes; `native` for the GPUs
    /// present; `spirv`, which runs on every other GPU; and `cpu`. An item may be a list with commas.
    ///
    /// With none, the targets are those of `TORCH_XPU_ARCH_LIST`, or else the GPUs present, or
    /// else `bmg` and `ptl-h`; each time with `spirv` and `cpu`.
    pub fn targets(&mut self, names: impl IntoIterator<Item: AsRef<str>>) -> &mut Self {
        let names = names.into_iter().map(|name| name.as_ref().to_owned());
        self.targets.get_or_insert_default().extend(names);
        self
    }

    /// States what a GPU must have to run these kernels: `lsc`, `block2d`, `dpas8`, `dpas16` or
    /// `fp64`. Targets that lack one are left out, and the library refuses to load for such a GPU.
    pub fn needs(&mut self, features: impl IntoIterator<Item: AsRef<str>>) -> &mut Self {
        let names = features.into_iter().map(|name| name.as_ref().to_owned());
        self.needs.extend(names);
        self
    }

    /// Sets the register mode of each kernel that has no `grf_size` property: `128`, `256`, `"auto"` or a [`Grf`].
    pub fn grf(&mut self, mode: impl ToString) -> &mut Self {
        self.grf = Some(mode.to_string());
        self
    }

    /// Defines a macro, as in `define("TILE", "32")` or `define("TRACE", None)`.
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.defines
            .push((name.to_owned(), value.into().map(str::to_owned)));
        self
    }

    /// Adds a folder to the include path.
    pub fn include(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.includes.push(dir.as_ref().to_owned());
        self
    }

    /// Passes one argument to icpx, after tch-xpu's own. Write them as for one
    /// `icpx -fsycl` that compiles and links: each goes to the steps that it is for.
    pub fn flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.flags.push(flag.as_ref().to_owned());
        self
    }

    /// Adds or leaves out the build for the CPU executor, whatever the targets say.
    pub fn cpu(&mut self, enabled: bool) -> &mut Self {
        self.cpu = Some(enabled);
        self
    }

    /// Adds the build for the CPU executor where it can be had, as [`compile`](Self::compile) does.
    /// Windows has no executor; and if it cannot take the sources or the compiler, the build is left
    /// out with a warning.
    pub fn cpu_if_possible(&mut self) -> &mut Self {
        self.cpu_by_default = true;
        self
    }

    /// Adds a build for the CPU executor that checks memory accesses and races.
    pub fn check(&mut self, enabled: bool) -> &mut Self {
        self.check = enabled;
        self
    }

    /// Builds for the CPU executor so that a debugger can stop on a kernel's line and show its
    /// variables. That build is not optimised, and names this machine's folders.
    pub fn debug(&mut self, enabled: bool) -> &mut Self {
        self.debug = enabled;
        self
    }

    /// On Linux, links so that the library loads wherever PyTorch's wheels do: `manylinux_2_28`.
    pub fn portable(&mut self, enabled: bool) -> &mut Self {
        self.portable = enabled;
        self
    }

    /// Lets the compiler reorder arithmetic, approximate division and square root, and assume that
    /// no value is infinite or NaN.
    pub fn fast_math(&mut self, enabled: bool) -> &mut Self {
        self.math = if enabled { Math::Fast } else { Math::Exact };
        self
    }

    /// Writes a SYCLBIN file in this state instead of a library: device code alone, for
    /// `tch_xpu::bundle` to load. The state implies the flags that linking needs, and the target
    /// `cpu` means SPIR-V. [`compile`](Self::compile) puts the file's path into the variable
    /// `TCH_XPU_SYCLBIN_<NAME>`, for `include_bytes!(env!(..))`.
    pub fn syclbin(&mut self, state: State) -> &mut Self {
        self.syclbin = Some(state);
        self
    }

    /// Has [`compile`](Self::compile) embed this file, which was built before, so that the crate
    /// needs no compiler for kernels. The sources and their options are then not used.
    pub fn prebuilt(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.prebuilt = Some(path.as_ref().to_owned());
        self
    }

    /// Limits the commands that run at once. The default is cargo's limit, or the number of cores.
    pub fn jobs(&mut self, limit: usize) -> &mut Self {
        self.jobs = Some(limit);
        self
    }

    /// Adds the sources to this compilation database for editors. In a build script the default
    /// is `compile_commands.json` in cargo's target folder, or in the package's own `target` if
    /// its `.clangd` looks there.
    pub fn compile_commands(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.compile_commands = Some(path.as_ref().to_owned());
        self
    }

    /// Has `report` told of each step that is not in the cache, as it starts.
    pub fn progress(&mut self, report: fn(&str)) -> &mut Self {
        self.progress = Some(report);
        self
    }

    /// Sets an environment variable for this build and its commands only.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.vars
            .push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    pub(crate) fn environment(&self) -> Env {
        let mut env = Env::current();
        self.vars
            .iter()
            .for_each(|(name, value)| env.set(name, value));
        env
    }
}
