//! Ready-made kernels for `tch` tensors. Each function runs on the device of its inputs.
#![allow(unused_imports, unused_macros, dead_code)]

#[cfg(feature = "aten")]
mod aten;
mod autograd;
mod family;
mod general;
mod transformer;

#[cfg(feature = "aten")]
pub use aten::*;
pub use general::*;
pub use transformer::*;
