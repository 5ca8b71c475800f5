//! Between a driver's kernels and the SYCL runtime.

pub use ffi::{Argument, Submission, adopt_kernel, keep_queue, native_handles, submit_kernel};

#[cxx::bridge(namespace = "tch_xpu")]
#[allow(
    clippy::missing_safety_doc,
    reason = "cxx hides the comments from clippy"
)]
mod ffi {
    /// A queue's context and device, as its driver knows them.
    struct Handles {
        /// Else it is OpenCL.
        is_level_zero: bool,
        context: usize,
        device: usize,
    }

    struct Argument {
        bits: u64,
        /// The size of a scalar; 0 for a pointer.
        bytes: u8,
    }

    struct Submission {
        /// From `adopt_kernel`.
        kernel: usize,
        arguments: *const Argument,
        count: usize,
        global: [usize; 3],
        /// All 0 if the device is to choose.
        local: [usize; 3],
    }

    unsafe extern "C++" {
        include!("tch-xpu/cpp/bundle.h");

        /// Another handle to the queue, which lives for ever. `queue` must be the address of a live
        /// `sycl::queue`, here and below.
        unsafe fn keep_queue(queue: usize) -> Result<usize>;
        unsafe fn native_handles(queue: usize) -> Result<Handles>;
        /// A `sycl::kernel`, which lives for ever, for a kernel of the queue's driver and context.
        unsafe fn adopt_kernel(queue: usize, program: usize, kernel: usize) -> Result<usize>;
        /// The arguments and the range must be valid for what the kernel does.
        unsafe fn submit_kernel(queue: usize, submission: &Submission) -> Result<()>;
    }
}
