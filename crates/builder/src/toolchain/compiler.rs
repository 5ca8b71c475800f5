use std::fs;
use std::path::{Path, PathBuf};

use tch_xpu_abi::library::{RuntimeVersion, ToolVersion};

use super::{Libtorch, SyclRuntime};
use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Error, OnFile, Result};
use crate::files;

const INSTALL: &str = "install Intel's oneAPI DPC++ compiler, which `tch-xpu setup` does on Linux, \
                       or set TCH_XPU_ICPX to its icpx";
const VARIABLE: &str = "TCH_XPU_ICPX";
const VERSION_HEADER: &str = "sycl/version.hpp";

/// Intel's DPC++ compiler.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiler {
    /// The driver, `icpx` or `icx`.
    pub path: PathBuf,
    /// The installation, with `bin`, `include` and `lib`.
    pub root: PathBuf,
    /// Its release.
    pub version: ToolVersion,
    /// The SYCL runtime that its output needs.
    pub runtime: RuntimeVersion,
    /// The folder of clang, llvm-link and the other programs behind the driver.
    pub tools_dir: PathBuf,
    /// The date of its build, which its headers repeat.
    build_date: Option<u32>,
    /// Changes whenever its output might.
    pub(crate) identity: String,
}

impl Compiler {
    /// Finds the compiler that a build would use, and checks it against its headers.
    pub fn find() -> Result<Self> {
        let env = Env::current();
        let compiler = Self::find_in(&env, Cache::open(&env).ok().as_ref())?;
        compiler.check_headers(&env, &[])?;
        Ok(compiler)
    }

    /// Of several, the one for this machine's SYCL runtime, or else the first.
    pub(crate) fn find_in(env: &Env, cache: Option<&Cache>) -> Result<Self> {
        let mut all = Self::all_in(env, cache)?;
        let fitting = || {
            let libtorch = Libtorch::find_in(env).ok();
            let runtime = SyclRuntime::find_in(env, libtorch.as_ref(), all.first()).ok()?;
            all.iter().position(|one| runtime.file.check(one).is_ok())
        };
        let index = (all.len() > 1).then(fitting).flatten();
        Ok(all.swap_remove(index.unwrap_or(0)))
    }

    /// Those that `TCH_XPU_ICPX` lists, each for another runtime, or else the one that is installed.
    pub(crate) fn all_in(env: &Env, cache: Option<&Cache>) -> Result<Vec<Self>> {
        let listed = std::env::split_paths(env.get(VARIABLE).unwrap_or_default());
        let mut all: Vec<Self> = Vec::new();
        for name in listed.filter(|name| !name.as_os_str().is_empty()) {
            let next = Self::at(super::program(env, VARIABLE, &name)?, env, cache)?;
            let major = next.runtime.major;
            if let Some(same) = all.iter().find(|one| one.runtime.major == major) {
                return Err(Error::toolchain(
                    format!(
                        "{VARIABLE} lists two compilers for libsycl {major}: {} and {}",
                        same.path.display(),
                        next.path.display()
                    ),
                    "keep the older one, whose output runs on more releases",
                ));
            }
            all.push(next);
        }
        if all.is_empty() {
            let problem =
                "icpx is not on PATH, under ONEAPI_ROOT, in conda or in its default place";
            let path = search(env).ok_or_else(|| Error::toolchain(problem, INSTALL))?;
            all.push(Self::at(path, env, cache)?);
        }
        Ok(all)
    }

    fn at(path: PathBuf, env: &Env, cache: Option<&Cache>) -> Result<Self> {
        let fault = |what: &str| Error::toolchain(format!("{} {what}", path.display()), INSTALL);
        let banner = |state: &str| {
            let ask = || env.query(&path, &["--version"]);
            cache
                .map_or_else(ask, |cache| cache.fact(&format!("--version {state}"), ask))
                .map_err(|why| fault(&format!("does not run ({why})")))
        };
        // The driver may be a wrapper script that outlives the compiler behind it. So its first
        // answer serves only to find that compiler, whose state then decides whether to ask again.
        // Links to one wrapper may lead to different compilers.
        let driver = format!("{} {}", path.display(), files::stamp(&path));
        let clang = tools_dir(&banner(&driver)?, &path).join(env.host.program("clang"));
        let state = format!("{driver} {}", files::stamp(&clang));
        let banner = banner(&state)?;

        let version = ToolVersion::find(banner.as_bytes())
            .ok_or_else(|| fault("is not Intel's oneAPI DPC++/C++ Compiler"))?;
        let tools_dir = tools_dir(&banner, &path);
        let has_headers = |dir: &&Path| dir.join("include").join(VERSION_HEADER).is_file();
        let root = (tools_dir.ancestors().take(3).find(has_headers))
            .ok_or_else(|| fault(&format!("has no include/{VERSION_HEADER}")))?
            .to_owned();
        let major = header_number(&root.join("include"), "__LIBSYCL_MAJOR_VERSION")?;
        let options = ["icpx.cfg", "icx.cfg"].map(|name| Some(root.join("bin").join(name)));
        let options = options.into_iter().chain([env.path("ICPXCFG")]).flatten();
        let options: Vec<_> = options.map(|file| files::digest(&file).ok()).collect();
        let mut numbers = banner
            .lines()
            .next()
            .unwrap_or_default()
            .split(|c: char| !c.is_ascii_digit());
        Ok(Self {
            build_date: numbers
                .find(|number| number.len() == 8)
                .and_then(|date| date.parse().ok()),
            identity: format!("{state} {banner} {options:?}"),
            runtime: RuntimeVersion {
                major,
                release: Some(version),
            },
            path,
            root,
            version,
            tools_dir,
        })
    }

    /// The value of `TCH_XPU_COMPILER_VERSION` in kernels: 20250302 for 2025.3.2.
    pub fn version_number(&self) -> u32 {
        self.version.year * 10_000 + self.version.update * 100 + self.version.patch
    }

    /// Checks that `<sycl/...>` will be the compiler's own release, given these `-I` folders.
    pub(crate) fn check_headers(&self, env: &Env, include_dirs: &[PathBuf]) -> Result<()> {
        let own = self.root.join("include");
        let given = include_dirs.iter().map(|dir| env.cwd.join(dir));
        let mut dirs = given
            .chain(env.paths("CPATH"))
            .chain(env.paths("CPLUS_INCLUDE_PATH"));
        let first = dirs
            .find(|dir| dir.join(VERSION_HEADER).is_file())
            .unwrap_or(own.clone());
        let date = header_number(&first, "__SYCL_COMPILER_VERSION")?;
        let Some(build) = self.build_date.filter(|&build| build != date) else {
            return Ok(());
        };
        Err(Error::toolchain(
            format!(
                "{} is build {build} of {}, but the SYCL headers in {} are from build {date}",
                self.path.display(),
                self.version,
                first.display(),
            ),
            if first == own {
                "reinstall the compiler: another package, such as intel-sycl-rt, replaced its headers"
            } else {
                "take that folder out of CPATH, CPLUS_INCLUDE_PATH and the include folders"
            },
        ))
    }
}

fn search(env: &Env) -> Option<PathBuf> {
    let installed = super::prefixes(env, "compiler")
        .into_iter()
        .map(|prefix| prefix.join("bin"));
    let dirs = env.paths("PATH").into_iter().chain(installed);
    dirs.into_iter().find_map(|dir| {
        ["icpx", "icx"]
            .iter()
            .find_map(|name| env.find_program(name, [dir.clone()]))
    })
}

fn tools_dir(banner: &str, driver: &Path) -> PathBuf {
    let stated = banner
        .lines()
        .find_map(|line| line.strip_prefix("InstalledDir: "));
    stated.map_or_else(
        || driver.with_file_name("compiler"),
        |dir| dir.trim().into(),
    )
}

fn header_number(include_dir: &Path, name: &str) -> Result<u32> {
    let path = include_dir.join(VERSION_HEADER);
    let text = fs::read_to_string(&path).on("read", &path)?;
    let value = text
        .split_whitespace()
        .skip_while(|&word| word != name)
        .nth(1);
    value.and_then(|value| value.parse().ok()).ok_or_else(|| {
        Error::toolchain(
            format!("{} does not define {name}", path.display()),
            INSTALL,
        )
    })
}
