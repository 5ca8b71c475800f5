//! A refusal on its way to becoming an [`ArgumentError`].

use std::fmt;

use tch_xpu_abi::signature::{Param, Signature};

use crate::error::ArgumentError;

/// An [`ArgumentError`] that does not yet know its kernel and argument.
pub(crate) struct Mismatch(Box<ArgumentError>);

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
