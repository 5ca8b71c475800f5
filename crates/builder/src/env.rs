//! The one place that reads the process's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::tether::Tether;

/// The operating system whose conventions apply. It is a value so that tests can choose it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Host {
    Linux,
    Windows,
}

impl Host {
    /// Whether the CPU executor works here, so that builds include it unasked.
    pub fn has_executor(self) -> bool {
        self == Self::Linux
    }

    /// The file name of a program.
    pub fn program(self, name: &str) -> String {
        match self {
            Self::Linux => name.to_owned(),
            Self::Windows => format!("{name}.exe"),
        }
    }

    /// The file name of a shared library.
    pub fn library(self, name: &str) -> String {
        match self {
            Self::Linux => format!("lib{name}.so"),
            Self::Windows => format!("{name}.dll"),
        }
    }
}

/// The variables and working folder of a build, and of every command it runs.
#[derive(Clone, Debug)]
pub(crate) struct Env {
    pub host: Host,
    pub cwd: PathBuf,
    /// Where `/opt` and `/usr` are.
    pub system_root: PathBuf,
    vars: BTreeMap<OsString, OsString>,
}

impl Env {
    pub fn current() -> Self {
        let host = if cfg!(windows) {
            Host::Windows
        } else {
            Host::Linux
        };
        let mut env = Self::empty(host, std::env::current_dir().unwrap_or_default());
        std::env::vars_os().for_each(|(name, value)| env.set(name, value));
        env
    }

    pub fn empty(host: Host, cwd: PathBuf) -> Self {
        Self {
            host,
            cwd,
            system_root: "/".into(),
            vars: BTreeMap::new(),
        }
    }

    fn key(&self, name: impl AsRef<OsStr>) -> OsString {
        match self.host {
            Host::Linux => name.as_ref().to_owned(),
            Host::Windows => name.as_ref().to_ascii_uppercase(),
        }
    }

    pub fn set(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        self.vars.insert(self.key(name), value.as_ref().to_owned());
    }

    pub fn remove(&mut self, name: &str) {
        self.vars.remove(&self.key(name));
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.vars
            .get(&self.key(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    /// Whether it is there, even if empty.
    pub fn has(&self, name: &str) -> bool {
        self.vars.contains_key(&self.key(name))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name)
            .map(|value| value.to_string_lossy().into_owned())
    }

    pub fn vars(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.vars.iter()
    }

    /// A variable that names one file or folder, made absolute.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|value| self.cwd.join(value))
    }

    /// A variable that lists folders, each made absolute.
    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        let dirs = std::env::split_paths(self.get(name).unwrap_or_default());
        dirs.filter(|dir| !dir.as_os_str().is_empty())
            .map(|dir| self.cwd.join(dir))
            .collect()
    }

    /// Puts a folder first in such a list.
    pub fn prepend(&mut self, name: &str, dir: &Path) {
        let dirs = std::iter::once(dir.to_owned()).chain(self.paths(name));
        if let Ok(joined) = std::env::join_paths(dirs) {
            self.set(name, joined);
        }
    }

    /// The first of `dirs` that has the program.
    pub fn find_program(
        &self,
        name: &str,
        dirs: impl IntoIterator<Item = PathBuf>,
    ) -> Option<PathBuf> {
        let name = self.host.program(name);
        dirs.into_iter()
            .map(|dir| dir.join(&name))
            .find(|path| path.is_file())
    }

    /// A command that runs in this environment and can never wait for input.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.vars)
            .current_dir(&self.cwd)
            .stdin(Stdio::null());
        command
    }

    /// What a short command prints, or why it failed.
    pub fn query(&self, program: &Path, args: &[&str]) -> Result<String, String> {
        let mut command = self.command(program);
        let output = Tether::new(&mut command).and_then(|_tether| command.args(args).output());
        let output = output.map_err(|e| e.to_string())?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            return Ok(text(&output.stdout));
        }
        let said = format!("{} {}", text(&output.stdout), text(&output.stderr));
        Err(format!("{}: {}", output.status, said.trim()))
    }
}
