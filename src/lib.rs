//! Runs Intel SYCL and ESIMD kernels on [`tch`] tensors, on PyTorch's own XPU queue. Where there is
//! no Intel GPU, the same kernels run on the CPU executor.
//!
//! A build script compiles the kernels with `tch-xpu-build`, and [`kernels!`] declares them:
//!
//! ```no_run
//! use tch_xpu::tch::{Device, Kind, Tensor};
//! use tch_xpu::{Xpu, XpuTensor};
//!
//! tch_xpu::kernels! {
//!     unsafe library Norms {
//!         fn rms_norm(x: In<f16, [rows, cols]>, w: In<f16, [cols]>, y: Out<f16, [rows, cols]>,
//!                     rows: i32, cols: i32, eps: f32, queue);
//!     }
//! }
//!
//! let xpu = Xpu::auto()?;
//! // With a build script this is `Norms::load(&xpu)?`, which is safe.
//! let norms = unsafe { Norms::open(&xpu, "libnorms.so") }?;
//! let x = Tensor::randn([8, 4096], (Kind::Half, Device::Cpu)).to_xpu(&xpu)?;
//! let w = xpu.ones([4096], Kind::Half)?;
//! let mut y = x.empty_like();
//! norms.rms_norm(&x, &w, &mut y, 1e-6)?;
//! # Ok::<(), tch_xpu::Error>(())
//! ```
//!
//! # Layers
//!
//! | Layer | Holds | Validates |
//! |---|---|---|
//! | [`kernels!`] | a typed method for each kernel | the signature and Rust types, at compile time |
//! | [`Library`], [`Kernel`] | loading and launching | device code, runtime and manifest, at load |
//! | [`bundle`] | run-time compilation, SYCLBIN files, linking | files, symbols and parameters, before a driver sees them |
//! | [`host`] | the one launch, over tch or Python | every argument, at each launch |
//! | [`Xpu`], [`Stream`], [`Event`], [`XpuTensor`], [`Pinned`] | PyTorch's XPU device, which tch lacks | indices |
//! | [`Graph`] | capturing launches, and replaying them | that a replay repeats all of it, on live memory |
//! | `sys` (private), `cpp/` | the shim over libtorch and libsycl | nothing; it catches exceptions |
//!
//! # Features
//!
//! `tch` (default) brings tensors, XPU devices and streams. Without it the crate links no libtorch,
//! and serves a binding to a PyTorch that is already in the process: see [`host`].
//!
//! `icpx` (default) lets a [`bundle`] run that compiler, which ESIMD source needs on the CPU.
//!
//! `criterion` brings `DeviceTime`, with which that crate's benchmarks read the device's clock.

pub mod bundle;
mod device;
mod error;
mod launch;
mod library;
mod store;
mod sys;
#[cfg(feature = "tch")]
mod torch;

pub use half::{bf16, f16};
#[cfg(feature = "tch")]
pub use tch;
pub use tch_xpu_abi::signature::Signature;
#[cfg(feature = "tch")]
pub use tch_xpu_macros::{kernels, structs};

pub use device::{DeviceInfo, Placement, Xpu, XpuKind};
pub use error::{ArgumentError, Error, LoadError, Result};
pub use launch::{Kernel, each_variant};
pub use library::Library;
#[cfg(feature = "criterion")]
pub use torch::DeviceTime;
#[cfg(feature = "tch")]
pub use torch::{
    Arg, Event, Graph, Memory, Pinned, Stream, StreamGuard, Struct, StructRef, XpuTensor,
    XpuVarStore,
};
#[cfg(feature = "tch")]
#[doc(hidden)]
pub use {tch_xpu_abi::layout::digest_with, torch::Field, torch::PerDevice, torch::device_of};

/// Checked mode: a launch on the CPU executor fails if its kernels misuse memory.
///
/// Set `TCH_XPU_CHECK=1` for both the build and the run, or build with `Kernels::check` and load on
/// [`Xpu::checked`]. A fault is an [`Error::Fault`].
pub mod checked {
    pub use crate::device::Checks;
    pub use crate::error::{Fault, FaultKind, SourceLine};
}

/// For a binding to a PyTorch that is in the process, as the Python package is. It implements
/// [`Host`](host::Host), opens devices with [`Xpu::from_queue`], and calls [`launch`](host::launch).
pub mod host {
    pub use crate::device::process::{note_fork, wait_for_launches};
    pub use crate::launch::{Host, Operand, TensorFlags, TensorInfo, Value, launch};
    pub use crate::library::{exclusive_kernels, runtime};
    #[cfg(feature = "tch")]
    pub use crate::torch::flags_of;
}

/// A [`kernels!`] library that a build script compiled into the executable. The macro implements
/// it where it finds one.
///
/// # Safety
/// The declared signatures must be true of this library, since the safe `load` runs it.
#[diagnostic::on_unimplemented(
    message = "no build script compiled the kernel library of `{Self}`",
    note = "in build.rs, call `tch_xpu_build::Kernels::new(name)` with the snake case of `{Self}` \
            or the name in `#[library = \"name\"]`, and then `.compile()`",
    note = "or load a library file with `{Self}::open`"
)]
pub unsafe trait Embedded {
    /// The contents of the library file.
    fn bytes() -> &'static [u8];
}
