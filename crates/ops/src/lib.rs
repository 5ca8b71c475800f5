//! Ready-made kernels for `tch` tensors. Each function runs on the device of its inputs.
#![allow(unused_imports, unused_macros, dead_code)]

mod autograd;
mod family;
mod general;
mod transformer;

pub use general::*;
pub use transformer::*;
