//! Every step between a launch's checks and its queue. A graph's replay takes the same ones.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Checker, Host, Kernel, Operand, Value};
use crate::device::{Xpu, process};
use crate::error::{During, Error, Result};
use crate::sys::call::{Call, invoke, run_on_cpu};
use crate::sys::sycl::{fill, is_recording, wait};

/// A call that is ready but for its queue.
pub(crate) struct Submission<'a> {
    pub xpu: &'a Xpu,
    /// What errors call it.
    pub name: &'a str,
    pub call: Call,
    /// The addresses of its `Zeroed` outputs.
    pub zeroed: &'a [Range<usize>],
    /// A bit for each XPU device on which its code has run.
    pub launched_on: &'a AtomicU64,
    pub watched: Option<Watched<'a>>,
}

/// In checked mode, what watches a launch, and the arguments that it was checked with.
pub(crate) struct Watched<'a> {
    pub checker: &'a Checker,
    pub kernel: &'a Kernel,
    pub values: &'a [Value<'a>],
    pub scratch: &'a [Range<usize>],
}

/// Where a dispatcher submits.
#[derive(Clone, Copy)]
pub(crate) enum On {
    Queue(usize),
    /// The CPU executor's queue, which is waited for. See [`Host::presses_to_stop`].
    Executor {
        presses: u8,
    },
}

/// Submits as PyTorch's own operators do: on the current stream, and known to its allocator and to
/// autograd.
///
/// # Safety
/// The call must be valid for its dispatcher, and point only into `operands`.
#[inline]
pub(crate) unsafe fn submit<'a, H: Host<'a>>(
    host: &H,
    submission: &Submission<'_>,
    operands: &[Operand<H::Tensor>],
) -> Result<(), H::Error> {
    process::refuse_fork()?;
    // SAFETY: the caller's condition. The host's queues are live, and of this device.
    let run = |on| unsafe { submission.run(on) };
    let record = |queue| {
        submission
            .allow_capture()
            .and_then(|()| run(On::Queue(queue)))
    };
    if let Some(captured) = host.capture(submission.xpu, operands, record) {
        return captured;
    }
    // The bookkeeping comes first: a dispatcher may submit work and then throw.
    for output in operands.iter().filter(|operand| operand.writes) {
        host.bump_version(&output.tensor)?;
    }
    let Some(device) = submission.xpu.index() else {
        let presses = host.presses_to_stop()?;
        return Ok(host.unlocked(|| run(On::Executor { presses }))?);
    };

    let _guard = enter(host, device)?;
    let queue = host.current_queue(device)?;
    // SAFETY: the host's queues are live.
    if unsafe { is_recording(queue) }.during("query the queue")? {
        // Under PyTorch's capture the graph's pool keeps the memory. A recorded stream would have
        // the allocator put an event into the graph, and then wait for it.
        return Ok(host.unlocked(|| record(queue))?);
    }
    // Else the allocator would hand out a dropped tensor's memory while the kernel still uses it.
    for operand in operands {
        host.record_stream(&operand.tensor, device, queue)?;
    }
    let result = host.unlocked(|| run(On::Queue(queue)));
    let (launched_on, bit) = (submission.launched_on, 1 << device.min(63));
    let is_first = launched_on.load(Ordering::Relaxed) & bit == 0;
    // SAFETY: the host's queues live until exit.
    unsafe { process::wait_at_exit(queue, is_first) };
    if is_first {
        launched_on.fetch_or(bit, Ordering::Relaxed);
    }
    Ok(result?)
}

/// Makes `device` the current one until the result is dropped.
#[inline]
pub(super) fn enter<'a, H: Host<'a>>(host: &H, device: i32) -> Result<impl Drop, H::Error> {
    let previous = host.exchange_device(device)?;
    Ok(scopeguard::guard((), move |()| {
        if previous != device {
            // It cannot fail, since PyTorch itself named that device.
            let _ = host.exchange_device(previous);
        }
    }))
}

impl On {
    /// Sets each of these bytes, in order with the launches.
    ///
    /// # Safety
    /// They must be the device's memory, and a queue must be a live one.
    #[inline]
    pub unsafe fn fill(self, bytes: &Range<usize>, value: u8) -> Result<()> {
        // SAFETY: the caller's condition. The CPU executor's tensors are host memory.
        unsafe {
            match self {
                Self::Queue(queue) => {
                    fill(queue, bytes.start, bytes.len(), value).during("fill memory")?
                }
                Self::Executor { .. } => (bytes.start as *mut u8).write_bytes(value, bytes.len()),
            }
        }
        Ok(())
    }

    /// Waits for what has been submitted.
    ///
    /// # Safety
    /// A queue must be a live one.
    pub unsafe fn idle(self) -> Result<()> {
        match self {
            // SAFETY: the caller's condition.
            Self::Queue(queue) => unsafe { wait(queue) }.during("wait for the queue"),
            Self::Executor { .. } => Ok(()),
        }
    }
}

impl Submission<'_> {
    fn allow_capture(&self) -> Result<()> {
        const WAITS: &str = "checked mode waits for each launch. Check the same calls outside a \
                             capture, and capture them with checked mode off";
        match self.watched {
            Some(_) => Err(Error::capture(self.name, WAITS)),
            None => Ok(()),
        }
    }

    /// Calls the dispatcher with that queue.
    ///
    /// # Safety
    /// As for [`submit`], and the queue must be a live one of the device.
    #[inline]
    pub(super) unsafe fn run(&self, on: On) -> Result<()> {
        for output in self.zeroed.iter().filter(|output| !output.is_empty()) {
            // SAFETY: the caller's condition.
            unsafe { on.fill(output, 0) }?;
        }
        let call = |call: &Call| {
            // SAFETY: the caller's condition.
            let called = unsafe {
                match on {
                    On::Queue(queue) => invoke(call, queue),
                    On::Executor { presses } => run_on_cpu(call, presses),
                }
            };
            called.map_err(|error| Error::Kernel {
                kernel: self.name.to_owned(),
                message: error.what().to_owned(),
            })
        };
        let Some(watched) = &self.watched else {
            return call(&self.call);
        };
        // SAFETY: the caller's condition.
        let idle = || unsafe { on.idle() };
        idle()?;
        // SAFETY: the queue is idle now, and again when the closure returns.
        unsafe { watched.watch(&self.call, |moved| call(moved).and(idle())) }
    }
}
