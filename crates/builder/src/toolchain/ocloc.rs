use std::path::{Path, PathBuf};

use tch_xpu_abi::gpu::Gmdid;

use super::{Compiler, Part};
use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files;

/// Intel's offline compiler, which turns SPIR-V into GPU machine code.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ocloc {
    /// The program.
    pub path: PathBuf,
    /// Its version, such as `26.27.039122`.
    pub version: String,
    /// Changes whenever its output might.
    pub(crate) identity: String,
    env: Env,
    cache: Option<Cache>,
}

impl Ocloc {
    /// How to get one.
    pub const INSTALL: &str = "install a current intel-ocloc with Intel's GPU driver packages or, \
                               on Debian, with `tch-xpu setup`; or set TCH_XPU_OCLOC to the program";

    /// Finds the ocloc that a build would use. Having none is no error; a broken one is.
    pub fn find() -> Result<Option<Self>> {
        let env = Env::current();
        let cache = Cache::open(&env).ok();
        Self::find_in(
            &env,
            cache.as_ref(),
            Compiler::find_in(&env, cache.as_ref()).ok().as_ref(),
        )
    }

    pub(crate) fn find_in(
        env: &Env,
        cache: Option<&Cache>,
        compiler: Option<&Compiler>,
    ) -> Result<Option<Self>> {
        // The compiler's root is oneAPI/compiler/VERSION, and ocloc is a component beside it.
        let root = compiler.map(|compiler| compiler.root.clone());
        let oneapi = root.iter().filter_map(|root| root.ancestors().nth(2));
        let beside = oneapi.flat_map(|oneapi| super::versions(oneapi.to_owned(), "ocloc"));
        let beside =
            beside.filter(|dir| dir.parent().is_some_and(|parent| parent.ends_with("ocloc")));
        let prefixes = root
            .clone()
            .into_iter()
            .chain(beside)
            .chain(super::prefixes(env, "ocloc"));
        let dirs = env
            .paths("PATH")
            .into_iter()
            .chain(prefixes.map(|prefix| prefix.join("bin")));
        let at = |path| Self::at(path, env, cache);
        if let Some(path) = super::overridden(env, "TCH_XPU_OCLOC")? {
            return at(path).map(Some);
        }
        let found = env.find_program("ocloc", dirs).map(at);
        let is_current = matches!(&found, Some(Ok(ocloc)) if ocloc.is_current());
        let own = Part::Ocloc.installed(env).filter(|_| !is_current);
        (own.map(|dir| at(dir.join("bin/ocloc"))).or(found)).transpose()
    }

    fn at(path: PathBuf, env: &Env, cache: Option<&Cache>) -> Result<Self> {
        let mut ocloc = Self {
            identity: identity(env, &path),
            path,
            version: String::new(),
            env: env.clone(),
            cache: cache.cloned(),
        };
        // Old releases have no --version.
        let version = ocloc
            .ask(&["--version"])
            .or_else(|_| ocloc.ask(&["--help"]).map(|_| "old".into()));
        ocloc.version = version.map_err(|why| {
            Error::toolchain(
                format!("{} does not run ({why})", ocloc.path.display()),
                Self::INSTALL,
            )
        })?;
        Ok(ocloc)
    }

    /// Whether it knows Panther Lake, as a distribution's own may not.
    pub fn is_current(&self) -> bool {
        !self.ids("ptl-h").is_empty()
    }

    /// The ids that a device name, family or GMDID stands for; none if this ocloc does not know it.
    pub fn ids(&self, target: &str) -> Vec<Gmdid> {
        let answer = self.ask(&["ids", target]).unwrap_or_default();
        answer
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect()
    }

    /// What it prints when run with `dir` as its working folder.
    pub(crate) fn run_in(&self, dir: &Path, args: &[&str]) -> Result<String, String> {
        let mut env = self.env.clone();
        env.cwd = dir.to_owned();
        env.query(&self.path, args)
    }

    fn ask(&self, args: &[&str]) -> Result<String, String> {
        let ask = || self.env.query(&self.path, args);
        let question = format!("{args:?} {}", self.identity);
        self.cache
            .as_ref()
            .map_or_else(ask, |cache| cache.fact(&question, ask))
    }

    /// A folder in which it is called `ocloc`, the only name by which icpx looks for it on PATH.
    pub(crate) fn dir_for_path(&self, cache: &Cache) -> Result<PathBuf> {
        use crate::error::OnFile;
        let name = self.env.host.program("ocloc");
        if files::name(&self.path).eq_ignore_ascii_case(&name) {
            return Ok(self.path.with_file_name(""));
        }
        let dir = cache.claim("files", &self.identity)?;
        #[cfg(unix)]
        let linked = std::os::unix::fs::symlink(&self.path, dir.join(&name));
        #[cfg(windows)]
        let linked = std::os::windows::fs::symlink_file(&self.path, dir.join(&name));
        if !dir.join(&name).exists() {
            linked.on("link to", &self.path)?;
        }
        Ok(dir)
    }
}

/// The program is a stub. The work is done by libraries that are packaged and updated apart.
fn identity(env: &Env, path: &Path) -> String {
    let system = [
        "/usr/local/lib",
        "/usr/lib/x86_64-linux-gnu",
        "/usr/lib64",
        "/usr/lib",
    ];
    let near = [path.with_file_name(""), path.with_file_name("../lib")];
    let dirs = near
        .into_iter()
        .chain(env.paths("LD_LIBRARY_PATH"))
        .chain(system.map(PathBuf::from));
    let names = [
        "libocloc.so",
        "libigc.so.1",
        "libigc.so.2",
        "ocloc64.dll",
        "igc64.dll",
    ];
    let libraries = dirs
        .flat_map(|dir| names.map(|name| dir.join(name)))
        .filter(|file| file.exists());
    let stamps = libraries
        .chain([path.to_owned()])
        .map(|file| files::stamp(&file));
    format!("{:?}", stamps.collect::<std::collections::BTreeSet<_>>())
}
