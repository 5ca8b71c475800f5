//! The unchecked layer: cxx bridges to the shim in `cpp/`, the system's library loader, and the
//! drivers and the compiler that bundles call.

#[cfg(feature = "tch")]
pub mod autograd;
pub mod bundle;
pub mod call;
pub mod checked;
pub mod cpu_driver;
pub mod driver;
pub mod dylib;
#[cfg(target_os = "linux")]
pub mod jit;
pub mod level_zero;
#[cfg(target_os = "linux")]
mod moved_driver;
pub mod opencl;
pub mod sycl;
#[cfg(feature = "tch")]
pub mod torch;
