use std::io;
use std::path::{Path, PathBuf};

use tch_xpu_abi::library::LibraryError;
use tch_xpu_abi::syclbin::SyclbinError;

/// The result of a build or of a search for a tool.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a build failed. The message is complete, and is meant to be shown as it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// No GPU has this name.
    #[error("unknown target `{name}`; {advice}")]
    UnknownTarget {
        /// The name, in lower case.
        name: String,
        /// What may have been meant.
        advice: String,
    },
    /// A tool or library is missing, or does not go with the others.
    #[error("{problem}\n  fix: {fix}")]
    Toolchain {
        /// What is wrong.
        problem: String,
        /// What to do about it.
        fix: String,
    },
    /// A compiler or linker refused its input.
    #[error("{output}\n{step} failed ({status})")]
    Command {
        /// What was being done, such as `compiling a.cpp (gpu)`.
        step: String,
        /// The command line, which is too long for the message.
        command: String,
        /// How the command ended.
        status: String,
        /// Everything it printed.
        output: String,
    },
    /// ocloc made no machine code for a target.
    #[error("{output}\nocloc failed on the target {target}\n  likely cause: {cause}\n  fix: {fix}")]
    MachineCode {
        /// The target; or all of them, if none fails alone.
        target: String,
        /// The likely cause.
        cause: String,
        /// What to do about it.
        fix: String,
        /// Everything that the step printed.
        output: String,
    },
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// A verb, such as `read`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// A library could not be understood.
    #[error(transparent)]
    Library(#[from] LibraryError),
    /// A SYCLBIN file could not be understood.
    #[error(transparent)]
    Syclbin(#[from] SyclbinError),
}

impl Error {
    /// The message, without which step failed.
    pub(crate) fn into_cause(self) -> String {
        match self {
            Self::Command { output, .. } => output,
            other => other.to_string(),
        }
    }

    pub(crate) fn toolchain(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Toolchain {
            problem: problem.into(),
            fix: fix.into(),
        }
    }
}

/// Names the file in an I/O error.
pub(crate) trait OnFile<T> {
    fn on(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> OnFile<T> for io::Result<T> {
    fn on(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action,
            path: path.to_owned(),
            cause,
        })
    }
}
