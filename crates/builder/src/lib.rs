//! Compiles SYCL and ESIMD kernels for tch-xpu, with no CMake and no `setvars`.
//!
//! In a `build.rs`:
//!
//! ```no_run
//! tch_xpu_build::Kernels::new("norms")
//!     .file("kernels/norms.cpp")
//!     .targets(["bmg", "ptl-h"])
//!     .compile();
//! ```
//!
//! The result is one shared library that holds the GPU code and a build for the CPU executor.
//! `tch_xpu::kernels!` embeds it in the program. With [`Kernels::syclbin`] it is a SYCLBIN file.
//!
//! | Layer | Job |
//! |---|---|
//! | [`Kernels`] | what to build; `cargo` adds what a build script prints |
//! | `pipeline` | which commands make each image |
//! | `prebuilt`, `outline` | what stands in for them where there is no compiler |
//! | `emulate` | the compiler and the device of `tch-xpu emulate` |
//! | `cache` | runs a command unless its result is stored |
//! | [`toolchain`] | installs, finds and checks icpx, ocloc, libsycl and libtorch |
//! | [`inspect`] | reads a finished library: exports, registers, spills, instructions |

mod cache;
mod cargo;
#[cfg(unix)]
#[doc(hidden)]
pub mod emulate;
mod env;
mod error;
mod files;
pub mod inspect;
mod jobs;
mod kernels;
mod outline;
mod pipeline;
#[doc(hidden)]
pub mod portable;
mod prebuilt;
mod targets;
#[cfg(all(test, unix))]
mod tests;
mod tether;
pub mod toolchain;
mod watch;

#[doc(hidden)]
pub use cache::keep;
pub use cargo::run_path;
pub use error::{Error, Result};
pub use files::replace as write_file;
pub use kernels::{Built, Grf, Kernels};
pub use tch_xpu_abi::syclbin::State;
pub use tether::Tether;
pub use toolchain::SyclRuntime;
