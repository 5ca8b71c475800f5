use std::fs;
use std::path::{Path, PathBuf};

use tch_xpu_abi::library::LibraryFile;

use super::{Part, Tch};
use crate::env::{Env, Host};
use crate::error::{Error, OnFile, Result};

/// Prints torch's folder without importing it, which would take seconds and could crash.
const LOCATE_TORCH: &str = "import importlib.util as u, sys; \
    sys.stdout.buffer.write(u.find_spec('torch').submodule_search_locations[0].encode())";

/// The libtorch that tch links. It is only read, never loaded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Libtorch {
    /// The folder of its shared libraries.
    pub lib_dir: PathBuf,
    /// Its version, such as `2.10.0`, if its headers or its Python package say.
    pub version: Option<String>,
    /// Whether it is an XPU build, which alone can put tensors on an Intel GPU.
    pub has_xpu: bool,
    /// Whether it is the one that `tch-xpu setup` installs.
    pub is_installed: bool,
    /// Whether it is that one only because no variable names any. The build of tch does not look there.
    pub is_fallback: bool,
    /// The version that the build of tch reads and compares with its own, if it finds one.
    checked: Option<String>,
    host: Host,
}

impl Libtorch {
    /// Finds it by the variables that tch reads: `LIBTORCH_USE_PYTORCH`, `LIBTORCH_LIB`, `LIBTORCH`.
    /// With none of them, it is the system's, or else the one that `tch-xpu setup` installed.
    pub fn find() -> Result<Self> {
        Self::find_in(&Env::current())
    }

    /// The one that `LIBTORCH_USE_PYTORCH=1` would give, whatever the variables say.
    pub fn of_python() -> Result<Self> {
        let mut env = Env::current();
        env.set("LIBTORCH_USE_PYTORCH", "1");
        Self::find_in(&env)
    }

    pub(crate) fn find_in(env: &Env) -> Result<Self> {
        let missing = |problem: String| {
            Error::toolchain(
                problem,
                "install PyTorch and set LIBTORCH_USE_PYTORCH=1, or set LIBTORCH to the folder \
                 that has libtorch's include and lib; on Linux, `tch-xpu setup` installs a CPU build",
            )
        };
        let has = |dir: &Path, name| dir.join(env.host.library(name)).is_file();
        let named = if env.get("LIBTORCH_USE_PYTORCH").is_some() {
            let torch = python_torch(env);
            Some(torch.ok_or_else(|| {
                missing("LIBTORCH_USE_PYTORCH is set, but Python has no torch".into())
            })?)
        } else {
            env.path("LIBTORCH_LIB").or_else(|| env.path("LIBTORCH"))
        };
        let installed = Part::Environment.installed(env).map(|dir| dir.join("lib"));
        let is_named = named.is_some();
        let lib_dir = match named {
            // On Windows, conda keeps DLLs in `bin`.
            Some(root) => (["lib", "bin"].iter().map(|name| root.join(name)))
                .find(|dir| has(dir, "torch_cpu"))
                .ok_or_else(|| {
                    missing(format!("{} has no libtorch", root.join("lib").display()))
                })?,
            None => (env
                .paths("DEP_TCH_XPU_RPATH")
                .into_iter()
                .chain([env.system_root.join("usr/lib")])
                .chain(installed.clone()))
            .find(|dir| has(dir, "torch_cpu"))
            .ok_or_else(|| missing("neither LIBTORCH nor LIBTORCH_USE_PYTORCH is set".into()))?,
        };
        let root = lib_dir.with_file_name("");
        let of_wheel = wheel_version(&root);
        let checked = match env.get("LIBTORCH_USE_PYTORCH") {
            Some(_) => of_wheel.clone(),
            None => (env.path("LIBTORCH"))
                .and_then(|dir| fs::read_to_string(dir.join("build-version")).ok()),
        };
        let numbers = |text: String| {
            let numbers = text.split(|c: char| !c.is_ascii_digit()).take(3);
            numbers.collect::<Vec<_>>().join(".")
        };
        let is_installed = installed.as_ref() == Some(&lib_dir);
        Ok(Self {
            version: (of_wheel.map(numbers)).or_else(|| header_version(&root.join("include"))),
            checked: checked.and_then(|text| Some(text.trim().split('+').next()?.to_owned())),
            has_xpu: has(&lib_dir, "torch_xpu"),
            is_installed,
            is_fallback: is_installed && !is_named,
            lib_dir,
            host: env.host,
        })
    }

    /// The tch that builds against it, if one does that tch-xpu works with.
    pub fn tch(&self) -> Option<Tch> {
        Tch::of(self.version.as_ref()?, self.checked.as_deref(), self.host)
    }

    /// The release of [`Self::tch`], such as `0.23`.
    pub fn tch_version(&self) -> Option<&'static str> {
        self.tch().map(|tch| tch.version)
    }

    /// Checks that it has libstdc++'s C++11 ABI, the only one that the SYCL runtime comes in.
    pub fn check_abi(&self) -> Result<()> {
        if self.host == Host::Windows {
            return Ok(());
        }
        let path = self.lib_dir.join("libc10.so");
        let bytes = fs::read(&path).on("read", &path)?;
        // c10::Error's constructors take a std::string, whose mangled name gives the ABI away.
        let new_string =
            |name: &String| name.starts_with("_ZN3c105ErrorC") && name.contains("__cxx11");
        if LibraryFile::parse(&bytes)?
            .images
            .iter()
            .flat_map(|image| &image.exports)
            .any(new_string)
        {
            return Ok(());
        }
        Err(Error::toolchain(
            format!(
                "{} was built without the C++11 ABI, which SYCL needs",
                path.display()
            ),
            "use PyTorch 2.7 or later, or a libtorch whose name has cxx11-abi",
        ))
    }

    /// The environments it may have been installed into, nearest first.
    pub(super) fn prefixes(&self) -> impl Iterator<Item = PathBuf> {
        let wheel =
            self.lib_dir.ancestors().nth(2).is_some_and(|dir| {
                dir.ends_with("site-packages") || dir.ends_with("dist-packages")
            });
        // A wheel's is PREFIX/lib/pythonX.Y/site-packages/torch/lib, or PREFIX/Lib/site-packages/...
        let environment = match self.host {
            Host::Linux => self.lib_dir.ancestors().nth(5).map(Path::to_owned),
            Host::Windows => self
                .lib_dir
                .ancestors()
                .nth(4)
                .map(|prefix| prefix.join("Library")),
        };
        self.lib_dir
            .parent()
            .map(Path::to_owned)
            .into_iter()
            .chain(environment.filter(|_| wheel))
    }
}

fn python_torch(env: &Env) -> Option<PathBuf> {
    // The same choice of interpreter as torch-sys makes.
    let plain = env.host == Host::Windows || env.get("VIRTUAL_ENV").is_some();
    let python = env.find_program(if plain { "python" } else { "python3" }, env.paths("PATH"))?;
    env.query(&python, &["-c", LOCATE_TORCH])
        .ok()
        .map(PathBuf::from)
}

/// The 2.10.0+xpu of `__version__ = '2.10.0+xpu'`.
fn wheel_version(root: &Path) -> Option<String> {
    let text = fs::read_to_string(root.join("version.py")).ok()?;
    let quoted = text
        .lines()
        .find_map(|line| line.strip_prefix("__version__ = "))?;
    Some(quoted.trim().trim_matches(['\'', '"']).to_owned())
}

fn header_version(include: &Path) -> Option<String> {
    let headers = [
        "torch/headeronly/version.h",
        "torch/csrc/api/include/torch/version.h",
    ];
    headers.iter().find_map(|header| {
        let text = fs::read_to_string(include.join(header)).ok()?;
        let number = |part| {
            let prefix = format!("#define TORCH_VERSION_{part} ");
            text.lines()
                .find_map(|line| line.strip_prefix(&prefix)?.trim().parse::<u32>().ok())
        };
        Some(format!(
            "{}.{}.{}",
            number("MAJOR")?,
            number("MINOR")?,
            number("PATCH")?
        ))
    })
}
