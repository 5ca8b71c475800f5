//! What can go wrong.

mod argument;
mod bundle;

use tch_xpu_abi::library::LibraryError;
use tch_xpu_abi::manifest::ManifestError;
use tch_xpu_abi::signature::SignatureError;

pub use argument::ArgumentError;
pub use bundle::BundleError;
pub use tch_xpu_abi::fault::{Fault, FaultKind, SourceLine};

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure of this crate. The process can go on after each of them.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A launch was refused, and nothing ran.
    #[error(transparent)]
    Argument(#[from] Box<ArgumentError>),
    /// A function that wraps kernels refused its arguments: see [`Error::invalid`].
    #[error("{operation}: {message}")]
    #[non_exhaustive]
    Invalid {
        /// The function's name.
        operation: String,
        /// What it wanted, and what it found.
        message: String,
    },
    /// An operation was refused during a graph capture, and nothing of it was recorded.
    #[error("`{operation}` cannot be captured in a graph: {reason}")]
    #[non_exhaustive]
    Capture {
        /// The name of the kernel or function.
        operation: String,
        /// Why a replay would not repeat it.
        reason: String,
    },
    /// A dispatcher threw or returned a failure. Its outputs may be partly written.
    #[error("kernel `{kernel}` failed: {message}")]
    #[non_exhaustive]
    Kernel {
        /// The kernel's name.
        kernel: String,
        /// What it reported.
        message: String,
    },
    /// Checked mode found a fault in a kernel. Its outputs may be partly written.
    #[error(transparent)]
    Fault(Box<Fault>),
    /// Checked mode found no fault in a [sample](crate::checked::Checks::sample) of the groups.
    #[error(
        "kernel `{kernel}` has no fault in a sample of {groups_run} of its {groups} groups. Its \
         outputs are not valid"
    )]
    #[non_exhaustive]
    Sampled {
        /// The kernel's name.
        kernel: String,
        /// The work-groups of all that its dispatcher launched, or the work-items of a plain range.
        groups: u64,
        /// How many of them ran.
        groups_run: u64,
    },
    /// A library, or a kernel in it, could not be loaded.
    #[error("kernel library {library}: {reason}")]
    #[non_exhaustive]
    Load {
        /// The library's path or name.
        library: String,
        /// Why not.
        reason: LoadError,
    },
    /// A bundle could not be read, compiled or linked, or gave no kernel.
    #[error(transparent)]
    Bundle(Box<BundleError>),
    /// A signature's text is invalid.
    #[error(transparent)]
    Signature(#[from] SignatureError),
    /// A device is missing, or PyTorch or SYCL refused an operation on one.
    #[error("{0}")]
    Device(String),
    /// A tch call failed.
    #[cfg(feature = "tch")]
    #[error(transparent)]
    Torch(#[from] tch::TchError),
}

impl Error {
    /// The error for a wrapper of kernels to return when `operation` cannot take its arguments.
    pub fn invalid(operation: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Invalid {
            operation: operation.into(),
            message: message.into(),
        }
    }

    pub(crate) fn capture(operation: &str, reason: &str) -> Self {
        Self::Capture {
            operation: operation.to_owned(),
            reason: reason.to_owned(),
        }
    }

    /// The error for a library that cannot be loaded, under its path or name.
    pub fn load(library: impl ToString, reason: impl Into<LoadError>) -> Self {
        Self::Load {
            library: library.to_string(),
            reason: reason.into(),
        }
    }
}

impl From<BundleError> for Error {
    fn from(error: BundleError) -> Self {
        Self::Bundle(Box::new(error))
    }
}

/// Why a library, or a kernel in it, could not be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is no kernel library, or none for this device or this SYCL runtime.
    #[error(transparent)]
    Library(#[from] LibraryError),
    /// Its manifest is invalid, or disagrees with the caller's signature.
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    /// It exports no such function.
    #[error(
        "wanted an exported function `{name}`, found {}",
        listed(exports, "none (is it `extern \"C\"`?)")
    )]
    MissingSymbol {
        /// The name asked for.
        name: String,
        /// The C functions that it does export.
        exports: Vec<String>,
    },
    /// It has a SYCL kernel of the same name as one in a library that is already loaded.
    #[error(
        "its SYCL kernel `{kernel}` has the same name as one in {other}, which is loaded. The SYCL \
         runtime knows kernels by name alone and could run the wrong one: rename one of them, or \
         put it in a namespace"
    )]
    KernelClash {
        /// The mangled name.
        kernel: String,
        /// The other library's path or name.
        other: String,
    },
    /// Checked mode was asked for on this GPU, which has none.
    #[error("wanted the CPU executor for checked mode, found {0}")]
    Unchecked(String),
    /// The system's loader refused it.
    #[error("{0}")]
    Loader(String),
}

fn listed(names: &[String], none: &str) -> String {
    const MOST: usize = 20;
    match names.len() {
        0 => none.to_owned(),
        1..=MOST => names.join(", "),
        count => format!("{} and {} more", names[..MOST].join(", "), count - MOST),
    }
}

/// Names the operation in which the shim caught an exception.
pub(crate) trait During<T> {
    fn during(self, operation: &str) -> Result<T>;
}

impl<T> During<T> for Result<T, cxx::Exception> {
    fn during(self, operation: &str) -> Result<T> {
        self.map_err(|error| Error::Device(format!("cannot {operation}: {}", error.what())))
    }
}
