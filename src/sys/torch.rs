//! PyTorch's XPU back end.
//!
//! A `device` is -1 for the CPU where a comment allows it, and otherwise an index below
//! `xpu_count()`, after `init_xpu()`. c10 ends the process on some calls with a bad device or
//! stream, so those come only from an `Xpu` or a `Stream`.

pub use ffi::*;

#[cxx::bridge(namespace = "tch_xpu")]
#[allow(
    clippy::missing_safety_doc,
    reason = "cxx hides the comments from clippy"
)]
mod ffi {
    /// What `describe` found. Fields after a flag that ends the description are zero.
    struct TensorFacts {
        address: usize,
        /// Valid while the tensor lives and keeps its shape.
        sizes: *const i64,
        strides: *const i64,
        rank: usize,
        /// A `c10::ScalarType`.
        scalar_type: i8,
        /// A `c10::DeviceType`.
        device_type: i8,
        device_index: i8,
        /// The bits of `TensorFlags`.
        flags: u32,
    }

    struct MemoryFacts {
        allocated: u64,
        peak_allocated: u64,
        reserved: u64,
        peak_reserved: u64,
    }

    /// A tensor that a graph keeps.
    struct Kept {
        tensor: *const Tensor,
        writes: bool,
    }

    unsafe extern "C++" {
        include!("tch-xpu/cpp/torch.h");
        include!("tch-xpu/src/sys/call.rs.h");

        #[namespace = "at"]
        type Tensor;
        type Graph;
        type Call = crate::sys::call::Call;

        /// Why libtorch_xpu is there but did not load; else empty.
        fn xpu_load_error() -> String;
        fn has_xpu() -> bool;
        fn xpu_count() -> Result<i32>;
        fn init_xpu() -> Result<()>;
        /// The address of the `sycl::queue` of this thread's current stream.
        fn current_queue(device: i32) -> Result<usize>;

        /// Whether it requires grad is found out only if the kernel `writes` it.
        fn describe(tensor: &Tensor, writes: bool) -> TensorFacts;
        /// The caller owns the result. `device` may be -1.
        fn to_device(tensor: &Tensor, device: i32) -> Result<*mut Tensor>;
        /// The caller owns the result. `device` may be -1.
        fn empty_like_on(prototype: &Tensor, device: i32) -> Result<*mut Tensor>;
        /// Likewise.
        fn empty_on(sizes: &[i64], scalar_type: i8, device: i32) -> Result<*mut Tensor>;
        /// Likewise: a copy that does not wait.
        fn upload(tensor: &Tensor, device: i32) -> Result<*mut Tensor>;
        /// The caller owns the result. There must be an XPU device.
        fn pinned_like(prototype: &Tensor) -> Result<*mut Tensor>;
        fn bump_version(tensor: &Tensor) -> Result<()>;
        /// Records this thread's current stream.
        fn record_stream(tensor: &Tensor, device: i32) -> Result<()>;

        /// Has this thread's launches recorded. It must have no other capture, and `queue` must be
        /// a live one of `device`, which may be -1. The caller owns the result, and must end or
        /// destroy it on this thread.
        unsafe fn begin_capture(device: i32, queue: usize) -> Result<*mut Graph>;
        /// This thread's capture, or null.
        fn capturing() -> *mut Graph;
        /// Keeps the live tensors of a launch, and gives the queue that it must be submitted to.
        unsafe fn add_launch(graph: *mut Graph, device: i32, tensors: &[Kept]) -> Result<usize>;
        /// Has the capture end in an error.
        unsafe fn spoil(graph: *mut Graph, reason: &str);
        /// Gives the tensors that each replay uses. They live as long as the graph.
        unsafe fn end_capture(graph: *mut Graph) -> Result<Vec<Kept>>;
        /// The call that submits it. Its capture must have ended well.
        unsafe fn replay(graph: *mut Graph) -> Result<Call>;
        unsafe fn destroy_graph(graph: *mut Graph);
        /// Whether this thread has a capture, or else, unless `device` is -1, a recording stream.
        fn is_capturing(device: i32) -> Result<bool>;

        fn memory(device: i32) -> Result<MemoryFacts>;
        fn reset_peaks(device: i32) -> Result<()>;
        /// There must be an XPU device.
        fn empty_cache() -> Result<()>;

        fn exchange_device(device: i32) -> Result<i32>;
        fn synchronize_device(device: i32) -> Result<()>;
        fn current_stream(device: i32) -> Result<i64>;
        fn new_stream(device: i32) -> Result<i64>;
        fn exchange_stream(device: i32, stream: i64) -> Result<i64>;
        fn query_stream(device: i32, stream: i64) -> Result<bool>;
        fn synchronize_stream(device: i32, stream: i64) -> Result<()>;

        /// A new event. The functions below take only such events, until they are destroyed.
        fn record_event(device: i32, stream: i64, timed: bool) -> Result<usize>;
        unsafe fn wait_event(device: i32, stream: i64, event: usize) -> Result<()>;
        unsafe fn query_event(event: usize) -> Result<bool>;
        unsafe fn synchronize_event(event: usize) -> Result<()>;
        unsafe fn elapsed_ms(device: i32, start: usize, end: usize) -> Result<f64>;
        unsafe fn destroy_event(device: i32, event: usize) -> Result<()>;
    }
}
