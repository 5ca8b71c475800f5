//! Calling a dispatcher.

pub use ffi::{Call, invoke, run_on_cpu};

// SAFETY: nothing is written through `words`.
unsafe impl Sync for Call {}

#[cxx::bridge(namespace = "tch_xpu")]
#[allow(
    clippy::missing_safety_doc,
    reason = "cxx hides the comments from clippy"
)]
mod ffi {
    /// One call of a dispatcher, but for its queue. It holds no slice, since C++ reads cxx's slices
    /// through a call into Rust.
    struct Call {
        /// The dispatcher's address.
        function: usize,
        /// Unless 0, the dispatcher's parameters are this, `words` and the queue.
        context: usize,
        /// The bits of each parameter. At most `MAX_PARAMS` of them go to the stack.
        words: *const u64,
        count: usize,
        /// Bit `i` is set if parameter `i` is a `float` or a `double`.
        float_mask: u64,
        /// The parameter that takes the queue.
        queue_index: usize,
        /// Whether the dispatcher is a described one.
        returns_message: bool,
        /// Whether it returns an `int`, of which any but 0 is a failure.
        returns_code: bool,
        /// Unless 0, the address of its image's `tch_xpu_call_v1`.
        executor: usize,
    }

    unsafe extern "C++" {
        include!("tch-xpu/cpp/call.h");

        /// Calls with the live `sycl::queue` at this address. The call must fit the dispatcher, and
        /// its pointers must be valid for what the dispatcher does.
        unsafe fn invoke(call: &Call, queue: usize) -> Result<()>;
        /// The same on the CPU executor's queue, and then waits. On the main thread, so many
        /// presses of Ctrl-C stop it, unless that is 0.
        unsafe fn run_on_cpu(call: &Call, presses: u8) -> Result<()>;
    }
}
