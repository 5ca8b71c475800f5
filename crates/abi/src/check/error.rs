//! How a refused argument is reported.

use std::fmt;

use crate::signature::{Param, Signature};

/// Why a call was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArgumentError {
    /// The kernel's name.
    pub kernel: String,
    /// The parameter's name; `None` if the fault is no single argument's.
    pub argument: Option<String>,
    /// What the signature asks for.
    pub wanted: String,
    /// What the call had.
    pub found: String,
}

impl ArgumentError {
    /// A refusal of the argument for `param`.
    #[cold]
    pub fn new(signature: &Signature, param: &Param, wanted: &str, found: &str) -> Box<Self> {
        Mismatch::new(wanted, found).of(signature, param)
    }
}

impl fmt::Display for ArgumentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel `{}`", self.kernel)?;
        if let Some(argument) = &self.argument {
            write!(f, ", argument `{argument}`")?;
        }
        write!(f, ": wanted {}, found {}", self.wanted, self.found)
    }
}

impl std::error::Error for ArgumentError {}

/// An [`ArgumentError`] that does not yet know its kernel and argument.
pub(super) struct Mismatch(Box<ArgumentError>);

impl Mismatch {
    #[cold]
    pub fn new(wanted: impl fmt::Display, found: impl fmt::Display) -> Self {
        Self(Box::new(ArgumentError {
            kernel: String::new(),
            argument: None,
            wanted: wanted.to_string(),
            found: found.to_string(),
        }))
    }

    #[cold]
    pub fn of(mut self, signature: &Signature, param: &Param) -> Box<ArgumentError> {
        self.0.argument = Some(param.name.clone());
        self.of_call(signature)
    }

    #[cold]
    pub fn of_call(mut self, signature: &Signature) -> Box<ArgumentError> {
        self.0.kernel = signature.name().to_owned();
        self.0
    }
}
