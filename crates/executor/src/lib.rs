//! The CPU executor, which runs SYCL and ESIMD kernels as x86-64 code, and its checker.
//!
//! Each source is compiled twice, as for any SYCL target. The *kernel pass* is DPC++'s device
//! compilation aimed at x86-64, with the executor's headers defining the built-ins, so kernels
//! become native code. The *dispatcher pass* compiles the host code, in which each kernel launch has
//! become a call of the runtime. The executor's runtime joins the two. `tch-xpu-build` runs the compiler.

mod edit;
pub mod flags;
pub mod header;
pub mod lockstep;
pub mod overlay;
pub mod symbols;
pub mod tables;
pub mod visa;

/// The executor's headers and the sources of its runtime, by the names that include them.
pub static HEADERS: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/include");
