//! Plain kernels whose work-items wait for each other. Intel's compiler for CPUs makes one function
//! of a whole work-group, which the executor's runtime calls on its own threads.

mod code;
mod module;

pub use code::Code;
pub use module::choose;

/// Each set of instructions as `opencl-aot` takes it, and whether that is AVX-512.
pub const INSTRUCTIONS: [(&str, bool); 2] = [("--march=avx2", false), ("--march=avx512", true)];

/// The compiler's device libraries that plain kernels call, each before those that it calls.
pub const LIBRARIES: [&str; 5] = [
    "libsycl-cmath.bc",
    "libsycl-cmath-fp64.bc",
    "libsycl-fallback-cmath.bc",
    "libsycl-fallback-cmath-fp64.bc",
    "libsycl-fallback-bfloat16.bc",
];

/// A kernel that is to run so.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) id: u64,
    pub(crate) symbol: String,
    /// 0 if it makes no difference.
    pub(crate) sub_group_size: u32,
    /// That of its own variables, without its accessors'.
    pub(crate) slm_bytes: u64,
}
