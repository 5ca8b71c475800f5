//! All that differs between tch and Python.

use tch_xpu_abi::signature::Param;

use super::Value;
use crate::device::Xpu;
use crate::error::{Error, Result};

/// A tensor of a launch.
pub struct Operand<T> {
    /// As its host knows it.
    pub tensor: T,
    /// Whether the kernel may write it.
    pub writes: bool,
}

/// The way to a PyTorch, for one launch whose arguments live for `'a`. Each method is a single call
/// of PyTorch's; [`launch`](super::launch) decides which to make, and when. A `device` is an XPU
/// index that PyTorch has initialised.
///
/// # Safety
/// Descriptions must be true, and hold until the launch returns. A queue must be the in-order
/// `sycl::queue` of the thread's current stream on that device, and must live until exit.
pub unsafe trait Host<'a> {
    /// What a caller passes.
    type Argument;
    /// What the launch keeps of a tensor among them.
    type Tensor;
    /// How the caller is told of a failure.
    type Error: From<Error>;

    /// The argument for `param` as the checks take it, with the tensor if it is one.
    fn describe(
        &self,
        param: &Param,
        argument: Self::Argument,
        writes: bool,
    ) -> Result<(Value<'a>, Option<Self::Tensor>), Self::Error>;

    /// Makes `device` the thread's current one, and gives the one that was.
    fn exchange_device(&self, device: i32) -> Result<i32, Self::Error>;

    /// The address of the queue of the thread's current stream on `device`.
    fn current_queue(&self, device: i32) -> Result<usize, Self::Error>;

    /// Tells autograd that the tensor is written.
    fn bump_version(&self, tensor: &Self::Tensor) -> Result<(), Self::Error>;

    /// Tells the allocator that the current stream on `device`, which has `queue`, uses the tensor.
    fn record_stream(
        &self,
        tensor: &Self::Tensor,
        device: i32,
        queue: usize,
    ) -> Result<(), Self::Error>;

    /// Has PyTorch allocate `bytes` on the thread's current stream, for as long as `launch` runs.
    /// That is given their address, and their tensor if [`Self::capture`] must keep it.
    fn with_scratch(
        &self,
        _xpu: &Xpu,
        _bytes: usize,
        _launch: impl FnOnce(usize, Option<Self::Tensor>) -> Result<(), Self::Error>,
    ) -> Result<(), Self::Error> {
        Err(Error::Device("this host cannot allocate scratch".into()).into())
    }

    /// Runs `work`, which may block, while the host's other threads go on.
    #[inline]
    fn unlocked(&self, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        work()
    }

    /// How many presses of Ctrl-C stop the main thread's launch on the CPU executor, or 0 if none
    /// do. It counts only in a process that handles SIGINT.
    #[inline]
    fn presses_to_stop(&self) -> Result<u8, Self::Error> {
        Ok(0)
    }

    /// For a host with graphs of its own. If this thread is capturing one, it calls `submit` with
    /// the graph's queue and keeps the operands for the replays. Else it gives `None`.
    #[inline]
    fn capture(
        &self,
        _xpu: &Xpu,
        _operands: &[Operand<Self::Tensor>],
        _submit: impl FnOnce(usize) -> Result<()>,
    ) -> Option<Result<(), Self::Error>> {
        None
    }
}
