//! The SYCL runtime.

use std::path::PathBuf;

pub use ffi::{
    DeviceFacts, copy, cpu_queue, describe_device, fill, is_recording, known_kernels,
    loaded_runtimes, mark, nanoseconds, wait,
};

/// Comes before any function of this module but [`loaded_runtimes`], and those of `bundle`.
pub fn require_runtime() -> Result<(), String> {
    match ffi::runtime_load_error() {
        error if error.is_empty() => Ok(()),
        error => Err(format!(
            "wanted the SYCL runtime that this program was built for, found none that loads: {error}\n  \
             fix: install intel-sycl-rt and put its folder on LD_LIBRARY_PATH, or ship the program \
             with `tch-xpu dist`"
        )),
    }
}

/// The file of the runtime that the shim calls.
pub fn runtime_path() -> Option<PathBuf> {
    loaded_runtimes().first().map(PathBuf::from)
}

#[cxx::bridge(namespace = "tch_xpu")]
#[allow(
    clippy::missing_safety_doc,
    reason = "cxx hides the comments from clippy"
)]
mod ffi {
    struct DeviceFacts {
        name: String,
        driver: String,
        is_gpu: bool,
        /// 0 if the device has none.
        pci_id: u32,
        compute_units: u32,
        memory: u64,
        has_fp64: bool,
        cache_size: u64,
        max_allocation: u64,
        local_memory: u64,
        max_work_group_size: u64,
        sub_group_sizes: Vec<u32>,
    }

    unsafe extern "C++" {
        include!("tch-xpu/cpp/sycl.h");

        /// A point in a queue, with its time.
        type Mark;

        /// Why the runtime did not load; else empty.
        fn runtime_load_error() -> String;
        /// The address of the CPU executor's `sycl::queue`, which lives for ever.
        fn cpu_queue() -> Result<usize>;
        /// `queue` must be the address of a live `sycl::queue`.
        unsafe fn describe_device(queue: usize) -> Result<DeviceFacts>;
        /// `queue` as above.
        unsafe fn wait(queue: usize) -> Result<()>;
        /// Whether it is recording to a graph. `queue` as above.
        unsafe fn is_recording(queue: usize) -> Result<bool>;
        /// Submits a fill of that memory. `queue` as above.
        unsafe fn fill(queue: usize, address: usize, bytes: usize, value: u8) -> Result<()>;
        /// Submits a copy. `queue` as above.
        unsafe fn copy(queue: usize, to: usize, from: usize, bytes: usize) -> Result<()>;
        /// Marks the end of the work submitted so far. `queue` as above.
        unsafe fn mark(queue: usize) -> Result<UniquePtr<Mark>>;
        /// Waits for two marks of one queue, and gives the time between them.
        fn nanoseconds(start: &Mark, end: &Mark) -> Result<u64>;
        /// The names of the kernels that any library has registered with the runtime.
        fn known_kernels() -> Result<Vec<String>>;
        /// The path of every libsycl in this process, in load order.
        fn loaded_runtimes() -> Vec<String>;
    }
}
