use std::fs;
use std::path::{Path, PathBuf};

use tch_xpu_abi::library::{LibraryFile, Runtime, RuntimeVersion};

use super::{Compiler, Libtorch};
use crate::cache::Cache;
use crate::env::{Env, Host};
use crate::error::{Error, OnFile, Result};
use crate::files;

/// One `libsycl.so.N` or `syclN.dll`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuntimeFile {
    /// The file.
    pub path: PathBuf,
    /// Which runtime it is.
    pub version: RuntimeVersion,
}

impl RuntimeFile {
    /// The runtimes in the folders that the system searches first: those of `LD_LIBRARY_PATH`,
    /// or of `PATH` on Windows. They are in search order.
    pub fn on_library_path() -> Vec<Self> {
        Self::on_library_path_in(&Env::current())
    }

    pub(crate) fn on_library_path_in(env: &Env) -> Vec<Self> {
        let variable = if env.host == Host::Windows {
            "PATH"
        } else {
            "LD_LIBRARY_PATH"
        };
        env.paths(variable)
            .iter()
            .flat_map(|dir| Self::in_dir(dir))
            .collect()
    }

    /// The runtimes in `dir` under the names that programs ask for, newest first.
    fn in_dir(dir: &Path) -> Vec<Self> {
        let read = |path: PathBuf| {
            let name = files::name(&path);
            let major = RuntimeVersion::of(&name, &[])?.major;
            if name != format!("libsycl.so.{major}") && name != format!("sycl{major}.dll") {
                return None;
            }
            let version = RuntimeVersion::of(&name, &fs::read(&path).ok()?)?;
            Some(Self { path, version })
        };
        let mut found: Vec<_> = files::list(dir).into_iter().filter_map(read).collect();
        found.sort_by_key(|file| std::cmp::Reverse(file.version.major));
        found
    }

    /// Checks that it has the major version that `compiler` builds for.
    pub fn check(&self, compiler: &Compiler) -> Result<()> {
        if self.version.major == compiler.runtime.major {
            return Ok(());
        }
        Err(Error::toolchain(
            format!(
                "{} builds for {}, but the SYCL runtime {} is {}",
                compiler.path.display(),
                compiler.runtime,
                self.path.display(),
                self.version,
            ),
            "set TCH_XPU_ICPX to the compiler of that runtime's release, or use another runtime",
        ))
    }

    /// Checks that it has each symbol that the library's build for it imports.
    pub(crate) fn check_library(&self, library: LibraryFile<'_>) -> Result<()> {
        let contents = fs::read(&self.path).on("read", &self.path)?;
        let runtime =
            &Runtime::of(&files::name(&self.path), &contents).expect("its name was vetted");
        let check = |build: LibraryFile<'_>| {
            let mut images = build.images.iter();
            images.try_for_each(|image| image.check_runtime(runtime))
        };
        (library.for_runtime(runtime).and_then(check))
            .map_err(|why| Error::Invalid(format!("{}: {why}", self.path.display())))
    }
}

/// The SYCL runtime that a program is compiled against and linked to. A process can have only
/// one, so it is PyTorch's wherever PyTorch has one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SyclRuntime {
    /// The folders for `<sycl/sycl.hpp>` and what it includes. They go before any others.
    pub include_dirs: Vec<PathBuf>,
    /// The folder to link `sycl` from.
    pub lib_dir: PathBuf,
    /// The shared library.
    pub file: RuntimeFile,
}

impl SyclRuntime {
    /// The variables that decide what [`Self::find`] returns, for `cargo:rerun-if-env-changed`.
    pub const VARIABLES: &[&str] = &[
        "TCH_XPU_SYCL",
        "TCH_XPU_ICPX",
        "LIBTORCH",
        "LIBTORCH_LIB",
        "LIBTORCH_USE_PYTORCH",
        "CMPLR_ROOT",
        "ONEAPI_ROOT",
        "CONDA_PREFIX",
        "VIRTUAL_ENV",
    ];

    /// Takes the prefix `TCH_XPU_SYCL`; or else the first with a runtime among libtorch's
    /// environment, the compiler's installation, and the active conda or Python environment.
    pub fn find() -> Result<Self> {
        Self::find_for(&Env::current())
    }

    pub(crate) fn find_for(env: &Env) -> Result<Self> {
        let compiler = Compiler::find_in(env, Cache::open(env).ok().as_ref()).ok();
        Self::find_in(env, Libtorch::find_in(env).ok().as_ref(), compiler.as_ref())
    }

    pub(crate) fn find_in(
        env: &Env,
        libtorch: Option<&Libtorch>,
        compiler: Option<&Compiler>,
    ) -> Result<Self> {
        if let Some(prefix) = env.path("TCH_XPU_SYCL") {
            return Self::in_prefix(env, &prefix, compiler).ok_or_else(|| {
                Error::toolchain(
                    format!(
                        "TCH_XPU_SYCL is {}, which has no libsycl with headers",
                        prefix.display()
                    ),
                    "set it to the folder above include/sycl and lib, or unset it",
                )
            });
        }
        // Our own libtorch has no say against the user's compiler, unless it was asked for.
        let libtorch = libtorch.filter(|libtorch| !libtorch.is_fallback);
        let mut prefixes = (libtorch.into_iter().flat_map(Libtorch::prefixes))
            .chain(compiler.map(|compiler| compiler.root.clone()))
            .chain(super::prefixes(env, "compiler"));
        prefixes.find_map(|prefix| Self::in_prefix(env, &prefix, compiler)).ok_or_else(|| {
            Error::toolchain(
                "no SYCL runtime with headers is beside libtorch or icpx, or in the active environment",
                "install PyTorch's XPU wheel, the package intel-sycl-rt or the oneAPI DPC++ \
                 compiler, or set TCH_XPU_SYCL to the folder above its include and lib",
            )
        })
    }

    fn in_prefix(env: &Env, prefix: &Path, compiler: Option<&Compiler>) -> Option<Self> {
        let shared = prefix.join(if env.host == Host::Windows {
            "bin"
        } else {
            "lib"
        });
        let file = RuntimeFile::in_dir(&shared).into_iter().next()?;
        // Some runtime packages have no headers. Those of a compiler that suits them will do.
        let suitable = compiler.filter(|compiler| file.check(compiler).is_ok());
        let roots = std::iter::once(prefix).chain(suitable.map(|compiler| &*compiler.root));
        let include = roots
            .map(|root| root.join("include"))
            .find(|dir| dir.join("sycl/sycl.hpp").is_file())?;
        // Older releases keep CL/ and ur_api.h a level down. `include` has the right ur_api.h
        // wherever both have one, so it comes first.
        let nested = Some(include.join("sycl"))
            .filter(|dir| dir.join("CL").is_dir() || dir.join("ur_api.h").is_file());
        // pip's 2025 runtimes for Windows put those two beside `Library`, in the environment's own
        // `include`. They go first, since conda may have put another release's into `Library`.
        let beside = (include.ends_with("Library/include"))
            .then(|| Some(include.ancestors().nth(2)?.join("include")))
            .flatten()
            .filter(|dir| dir.join("ur_api.h").is_file());
        let include_dirs = beside.into_iter().chain([include]).chain(nested).collect();
        Some(Self {
            include_dirs,
            lib_dir: prefix.join("lib"),
            file,
        })
    }
}
