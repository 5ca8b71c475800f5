//! The toolchain that `tch-xpu setup` and a checkout's `./x` keep in the cache.
//!
//! Both go by the files that `setup/` links to, name each folder after the file that describes it,
//! and fill it as `once` of `scripts/common.sh` does. So each finds, and waits for, the other's work.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use tch_xpu_abi::cache;

use crate::env::{Env, Host};
use crate::error::{Error, OnFile, Result};
use crate::files;
use crate::tether::Tether;

const ENVIRONMENT: &str = include_str!("../../setup/environment.yml");
const UNPACK_OCLOC: &str = include_str!("../../setup/unpack-ocloc.sh");
const DEBIAN: &str = include_str!("../../setup/debian.sh");
/// The file that is written last.
const COMPLETE: &str = ".complete";

/// One part of that toolchain, which may not be there yet.
#[derive(Clone, Debug)]
pub struct Installation {
    /// Its folder in the cache.
    pub dir: PathBuf,
    part: Part,
    env: Env,
}

/// What an [`Installation`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// An environment from conda-forge, with icpx, the SYCL runtime and a CPU build of PyTorch.
    Environment,
    /// Debian's ocloc, which conda-forge lacks.
    Ocloc,
}

impl Part {
    /// Its folder, if it is installed.
    pub(crate) fn installed(self, env: &Env) -> Option<PathBuf> {
        let installation = Installation::of_in(self, env).ok()?;
        installation.is_complete().then_some(installation.dir)
    }
}

impl Installation {
    /// The place of `part` on this machine.
    pub fn of(part: Part) -> Result<Self> {
        Self::of_in(part, &Env::current())
    }

    pub(crate) fn of_in(part: Part, env: &Env) -> Result<Self> {
        if env.host != Host::Linux || !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(Error::toolchain(
                "the toolchain that tch-xpu installs is for x86-64 Linux only",
                "install the oneAPI DPC++ compiler and PyTorch yourself, and run `tch-xpu doctor`",
            ));
        }
        let root = cache::root(false, |name| env.path(name)).ok_or_else(|| {
            Error::toolchain(
                "there is no home folder to keep the toolchain in",
                "set TCH_XPU_CACHE to a folder you can write to",
            )
        })?;
        let (stem, recipe) = match part {
            Part::Environment => ("env", ENVIRONMENT),
            Part::Ocloc => ("ocloc", UNPACK_OCLOC),
        };
        let digest = format!("{:x}", Sha256::digest(recipe));
        Ok(Self {
            dir: root.join(format!("{stem}-{}", &digest[..12])),
            part,
            env: env.clone(),
        })
    }

    /// Whether an installation has run to its end.
    pub fn is_complete(&self) -> bool {
        self.dir.join(COMPLETE).exists()
    }

    /// Installs it, unless it is complete. The installer shows its progress on stderr.
    /// `waiting` is called if another process is at it.
    pub fn install(&self, waiting: impl FnOnce()) -> Result<()> {
        if self.is_complete() {
            return Ok(());
        }
        let root = self.dir.with_file_name("");
        fs::create_dir_all(&root).on("create", &root)?;
        let _lock = files::lock_or_else(&self.dir.with_extension("lock"), waiting)?;
        if self.is_complete() {
            return Ok(());
        }
        let scripts = tempfile::tempdir().on("write to", &std::env::temp_dir())?;
        let mut installer = match self.part {
            Part::Environment => self.conda()?,
            Part::Ocloc => self.unpacker(scripts.path())?,
        };
        // An environment cannot be moved, so it is made in place, over what an interruption left.
        if self.dir.exists() {
            fs::remove_dir_all(&self.dir).on("delete", &self.dir)?;
        }
        installer.env_remove("LD_LIBRARY_PATH").stdout(io::stderr());
        let program = PathBuf::from(installer.get_program());
        let status = Tether::new(&mut installer).and_then(|_tether| installer.status());
        let status = status.on("run", &program)?;
        if !status.success() {
            return Err(Error::toolchain(
                format!("{} was not installed ({status})", self.dir.display()),
                "see the installer's messages above, and run `tch-xpu setup` again",
            ));
        }
        fs::write(self.dir.join(COMPLETE), "").on("write to", &self.dir)
    }

    fn conda(&self) -> Result<Command> {
        let find = |name| self.env.find_program(name, self.env.paths("PATH"));
        let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(find);
        let conda = conda.ok_or_else(|| {
            Error::toolchain(
                "none of micromamba, mamba and conda is on PATH",
                "install one of them: it brings icpx and libtorch from conda-forge",
            )
        })?;
        let lines = ENVIRONMENT.lines();
        let packages = lines
            .skip_while(|line| *line != "dependencies:")
            .filter_map(|line| line.strip_prefix("  - "));
        let mut command = self.env.command(&conda);
        command
            .args(["create", "--yes", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(&self.dir)
            .args(packages);
        Ok(command)
    }

    fn unpacker(&self, scripts: &Path) -> Result<Command> {
        let script = scripts.join("unpack-ocloc.sh");
        files::replace(&script, UNPACK_OCLOC.as_bytes())?;
        files::replace(&scripts.join("debian.sh"), DEBIAN.as_bytes())?;
        let mut command = self.env.command(Path::new("bash"));
        command.arg(script).arg(&self.dir);
        Ok(command)
    }
}
