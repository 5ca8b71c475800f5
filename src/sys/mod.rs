//! The unchecked layer: cxx bridges to the shim in `cpp/`, and the system's library loader.

pub mod call;
pub mod checked;
pub mod dylib;
pub mod raw;
pub mod sycl;
#[cfg(feature = "tch")]
pub mod tensor;
#[cfg(feature = "tch")]
pub mod torch;
