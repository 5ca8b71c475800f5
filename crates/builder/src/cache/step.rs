//! One command of a build, described so that an equal command can be recognised anywhere.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::error::{OnFile, Result};
use crate::files;

pub(super) const DEPFILE: &str = "deps.d";
pub(super) const HEADER_LIST: &str = "headers.txt";

/// A file that a step made or may read. Steps know it by its name and contents, not by its place.
#[derive(Clone, Debug)]
pub(crate) struct Artifact {
    pub path: PathBuf,
    pub digest: String,
}

impl Artifact {
    pub fn of(path: PathBuf) -> Result<Self> {
        Ok(Self {
            digest: files::digest(&path)?,
            path,
        })
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        std::fs::read(&self.path).on("read", &self.path)
    }
}

/// What follows an argument's prefix.
#[derive(Clone, Debug)]
enum Value {
    None,
    Path(PathBuf),
    Input(Artifact),
    Output(String),
}

/// A command with declared inputs and outputs. It runs in the build's working folder.
///
/// Each `prefix` is joined to its path in one argument, and may be empty.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(super) label: String,
    pub(super) program: PathBuf,
    args: Vec<(OsString, Value)>,
    pub(super) outputs: Vec<String>,
    pub(super) depfile: bool,
    /// Where the compiler looks for headers, besides its own and the system's folders.
    pub(super) header_dirs: Vec<PathBuf>,
    /// Folders whose place makes no difference to the result.
    movable: Vec<PathBuf>,
    extra_key: Vec<String>,
    pub(super) always_run: bool,
    /// The step that precompiles its first headers, and what its source is known by.
    pub(super) precompiled: Option<Box<(Step, String)>>,
}

impl Step {
    /// `label` says what it does, as in `linking the cpu image`.
    pub fn new(label: impl Into<String>, program: impl Into<PathBuf>) -> Self {
        Self {
            label: label.into(),
            program: program.into(),
            args: Vec::new(),
            outputs: Vec::new(),
            depfile: false,
            header_dirs: Vec::new(),
            movable: Vec::new(),
            extra_key: Vec::new(),
            always_run: false,
            precompiled: None,
        }
    }

    fn push(mut self, prefix: impl AsRef<OsStr>, value: Value) -> Self {
        self.args.push((prefix.as_ref().to_owned(), value));
        self
    }

    pub fn labelled(self, label: String) -> Self {
        Self { label, ..self }
    }

    pub fn arg(self, text: impl AsRef<OsStr>) -> Self {
        self.push(text, Value::None)
    }

    pub fn args(self, texts: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        texts.into_iter().fold(self, Self::arg)
    }

    /// A source or header. Its contents count only through [`Self::depfile`].
    pub fn path(self, prefix: &str, path: &Path) -> Self {
        self.push(prefix, Value::Path(path.to_owned()))
    }

    /// A file whose contents are part of the key.
    pub fn input(self, prefix: &str, artifact: &Artifact) -> Self {
        self.push(prefix, Value::Input(artifact.clone()))
    }

    pub fn inputs(self, artifacts: &[Artifact]) -> Self {
        artifacts
            .iter()
            .fold(self, |step, artifact| step.input("", artifact))
    }

    /// A file that the command writes, by its bare name.
    pub fn output(mut self, prefix: &str, name: &str) -> Self {
        self.outputs.push(name.to_owned());
        self.push(prefix, Value::Output(name.to_owned()))
    }

    /// Has the compiler list the files it reads; a change to any of them runs the step again.
    pub fn depfile(mut self) -> Self {
        self.depfile = true;
        // With -fsycl, the host pass overwrites the device passes' depfile, and so loses the headers
        // that only device code includes. Every pass appends to the second list.
        self.args(["-MD", "-MF"])
            .push("", Value::Output(DEPFILE.to_owned()))
            .args(["-Xclang", "-header-include-file", "-Xclang"])
            .push("", Value::Output(HEADER_LIST.to_owned()))
    }

    /// Notes a folder in which a new header could take the place of one that was read.
    pub fn searches(mut self, dir: &Path) -> Self {
        self.header_dirs.push(dir.to_owned());
        self
    }

    /// Lets the result be reused when `dir` lies elsewhere. The compiler calls it `alias` in
    /// `__FILE__` and in debug information.
    pub fn movable(mut self, dir: &Path, alias: &str) -> Self {
        self.movable.push(dir.to_owned());
        let mut mapping = OsString::from(dir);
        mapping.extend(["=", alias].map(OsStr::new));
        self.push("-ffile-prefix-map=", Value::Path(mapping.into()))
    }

    /// Something else that the result depends on, such as the version of a tool it starts.
    pub fn key(mut self, text: impl Into<String>) -> Self {
        self.extra_key.push(text.into());
        self
    }

    /// For a command that reads files which cannot be listed.
    pub fn always_run(mut self, always: bool) -> Self {
        self.always_run = always;
        self
    }

    /// Lets it take the headers that `headers` precompiles, which must not change its result. That
    /// costs two compilations, so it is done only once the source called `name` is compiled again.
    pub fn precompiled(mut self, headers: Option<Step>, name: String) -> Self {
        self.precompiled = headers.map(|headers| Box::new((headers, name)));
        self
    }

    /// The arguments, for outputs written to `out`.
    pub fn arguments(&self, out: &Path) -> Vec<OsString> {
        let argument = |(prefix, value): &(OsString, Value)| {
            let mut argument = prefix.clone();
            match value {
                Value::None => {}
                Value::Path(path) | Value::Input(Artifact { path, .. }) => argument.push(path),
                Value::Output(name) => argument.push(out.join(name)),
            }
            argument
        };
        self.args.iter().map(argument).collect()
    }

    /// Everything known before the command runs that decides its result.
    pub(super) fn identity(&self) -> String {
        let argument = |(prefix, value): &(OsString, Value)| match value {
            Value::None => format!("{prefix:?}"),
            Value::Path(path) => {
                format!("{prefix:?} at {:?}", self.portable(&path.to_string_lossy()))
            }
            Value::Input(file) => {
                format!("{prefix:?} {:?} {}", files::name(&file.path), file.digest)
            }
            Value::Output(name) => format!("{prefix:?} to {name:?}"),
        };
        let arguments: Vec<_> = self.args.iter().map(argument).collect();
        format!(
            "{:?}",
            (files::stamp(&self.program), arguments, &self.extra_key)
        )
    }

    /// `path` with its movable folder replaced by a mark that no path can contain.
    pub(super) fn portable(&self, path: &str) -> String {
        let relative = self.movable.iter().enumerate().find_map(|(index, dir)| {
            let rest = path.strip_prefix(dir.to_str()?)?;
            let whole = rest.is_empty() || rest.starts_with(['/', '\\', '=']);
            whole.then(|| format!("{}{rest}", mark(index)))
        });
        relative.unwrap_or_else(|| path.to_owned())
    }

    /// The same for every path in a compiler's messages.
    pub(super) fn portable_text(&self, text: &str) -> String {
        let replace = |text: String, (index, dir): (usize, &PathBuf)| {
            text.replace(&format!("{}/", dir.display()), &format!("{}/", mark(index)))
        };
        self.movable
            .iter()
            .enumerate()
            .fold(text.to_owned(), replace)
    }

    /// The reverse of both, with the folders where they are now.
    pub(super) fn local(&self, text: &str) -> String {
        let restore = |text: String, (index, dir): (usize, &PathBuf)| {
            text.replace(&mark(index), &dir.to_string_lossy())
        };
        self.movable
            .iter()
            .enumerate()
            .fold(text.to_owned(), restore)
    }
}

fn mark(index: usize) -> String {
    format!("\0{index}\0")
}
