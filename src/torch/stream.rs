//! PyTorch's streams.

use std::cell::Cell;
use std::ffi::c_void;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::atomic::{AtomicI64, Ordering};

use super::Event;
use super::graph::refuse_in_capture;
use crate::device::Xpu;
use crate::error::{During, Error, Result};
use crate::sys::{sycl, torch};

thread_local! {
    static CPU_STREAM: Cell<i64> = const { Cell::new(0) };
}

/// An ordered sequence of work on a device: one of PyTorch's `c10::xpu` streams.
///
/// Each thread has a current stream for each device, which both tch's operators and kernel launches
/// use. The CPU executor finishes each launch before it returns, so its streams only have names.
///
/// ```
/// # use tch_xpu::{Xpu, XpuTensor, tch::Kind};
/// let xpu = Xpu::auto()?;
/// let (main, side) = (xpu.current_stream()?, xpu.new_stream()?);
/// let x = xpu.ones([1024], Kind::Float)?;
///
/// side.wait_stream(&main)?; // x was filled on the main stream
/// x.record_stream(&side)?; // and its memory would go back there as soon as it is dropped
/// let y = side.scope(|| Ok(&x * 2))?; // a launch in here would go to the side stream too
/// drop(x);
///
/// main.wait_stream(&side)?;
/// y.record_stream(&main)?;
/// assert_eq!(y.double_value(&[0]), 2.0);
/// # Ok::<(), tch_xpu::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    xpu: Xpu,
    id: i64,
}

impl Xpu {
    /// Waits until every stream of the device has done its work.
    pub fn synchronize(&self) -> Result<()> {
        refuse_in_capture("synchronize")?;
        self.index()
            .map_or(Ok(()), torch::synchronize_device)
            .during("synchronize the device")
    }

    /// The stream that this thread's work on the device goes to.
    pub fn current_stream(&self) -> Result<Stream> {
        let id = self
            .index()
            .map_or(Ok(CPU_STREAM.get()), torch::current_stream);
        Ok(Stream {
            xpu: self.clone(),
            id: id.during("get the current stream")?,
        })
    }

    /// A stream from PyTorch's pool, which hands out its 32 streams in turn.
    pub fn new_stream(&self) -> Result<Stream> {
        static NEXT: AtomicI64 = AtomicI64::new(1);
        let id = match self.index() {
            Some(device) => torch::new_stream(device).during("get a stream")?,
            None => NEXT.fetch_add(1, Ordering::Relaxed),
        };
        Ok(Stream {
            xpu: self.clone(),
            id,
        })
    }
}

impl Stream {
    /// Its device.
    pub fn xpu(&self) -> &Xpu {
        &self.xpu
    }

    /// PyTorch's id for it.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// Calls `work` with this as the thread's current stream, and its device as the current one.
    /// Scopes nest. No `.await` can stand in one: for that, see [`Self::attach`].
    pub fn scope<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: it ends with this call.
        let _guard = unsafe { self.guard() }?;
        work()
    }

    /// Has all of `task` run on this stream, whichever thread polls it and whatever other tasks do
    /// between its polls. A task that it spawns is another task.
    ///
    /// ```
    /// # use tch_xpu::{Xpu, tch::Kind};
    /// # futures_lite::future::block_on(async {
    /// let xpu = Xpu::auto()?;
    /// let stream = xpu.new_stream()?;
    /// let task = stream.attach(async {
    ///     let y = xpu.ones([1024], Kind::Float)? * 2;
    ///     stream.record()?.await?; // other tasks run meanwhile
    ///     Ok::<_, tch_xpu::Error>(y.double_value(&[0]))
    /// });
    /// assert_eq!(task.await?, 2.0);
    /// # Ok::<(), tch_xpu::Error>(()) }).unwrap();
    /// ```
    pub fn attach<T, E: From<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        task: F,
    ) -> impl Future<Output = Result<T, E>> + use<T, E, F> {
        let stream = self.clone();
        async move {
            let mut task = pin!(task);
            poll_fn(|context| stream.scope(|| Ok(task.as_mut().poll(context)))?).await
        }
    }

    /// Like [`Self::scope`], until the guard is dropped.
    ///
    /// # Safety
    /// A thread's guards and scopes must end in the reverse order of their making, and no guard may
    /// live across an `.await`. Else other work lands on this stream, where it races with its own.
    pub unsafe fn guard(&self) -> Result<StreamGuard> {
        let (id, device) = match self.xpu.index() {
            Some(device) => {
                let previous = torch::exchange_device(device).during("set the device")?;
                (
                    torch::exchange_stream(device, self.id).during("set the stream")?,
                    previous,
                )
            }
            None => (CPU_STREAM.replace(self.id), 0),
        };
        Ok(StreamGuard {
            stream: Self {
                xpu: self.xpu.clone(),
                id,
            },
            device,
            thread: PhantomData,
        })
    }

    /// Waits until the work submitted so far is done.
    pub fn synchronize(&self) -> Result<()> {
        refuse_in_capture("synchronize")?;
        let done = self
            .xpu
            .index()
            .map(|device| torch::synchronize_stream(device, self.id));
        done.unwrap_or(Ok(())).during("synchronize the stream")
    }

    /// Whether the work submitted so far is done.
    pub fn is_done(&self) -> Result<bool> {
        refuse_in_capture("is_done")?;
        let done = self
            .xpu
            .index()
            .map(|device| torch::query_stream(device, self.id));
        done.unwrap_or(Ok(true)).during("query the stream")
    }

    /// Marks the end of the work submitted so far.
    pub fn record(&self) -> Result<Event> {
        Event::record(self, false)
    }

    /// Like [`Self::record`], and notes the time for [`Event::elapsed_until`].
    pub fn record_timed(&self) -> Result<Event> {
        Event::record(self, true)
    }

    /// Has later work on this stream wait for the event. The calling thread does not wait.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        refuse_in_capture("wait_event")?;
        event.hold_back(self)
    }

    /// Has later work on this stream wait for what `other` has been given so far.
    pub fn wait_stream(&self, other: &Stream) -> Result<()> {
        self.wait_event(&other.record()?)
    }

    /// Its `sycl::queue*`, for C++ code of your own. It stays valid until the process ends.
    pub fn queue_ptr(&self) -> Result<*mut c_void> {
        refuse_in_capture("queue_ptr")?;
        self.scope(|| {
            let queue = self
                .xpu
                .index()
                .map_or_else(sycl::cpu_queue, torch::current_queue);
            Ok(queue.during("get the stream's queue")? as *mut c_void)
        })
    }
}

/// Restores the thread's earlier stream and device when dropped. See [`Stream::guard`].
#[derive(Debug)]
#[must_use = "the stream is current only while the guard lives"]
pub struct StreamGuard {
    stream: Stream,
    device: i32,
    /// The current stream is the thread's own, so the guard is not `Send`.
    thread: PhantomData<*const ()>,
}

impl Drop for StreamGuard {
    fn drop(&mut self) {
        match self.stream.xpu.index() {
            // Neither can fail: PyTorch itself reported this stream and device.
            Some(device) => {
                let _ = torch::exchange_stream(device, self.stream.id);
                let _ = torch::exchange_device(self.device);
            }
            None => CPU_STREAM.set(self.stream.id),
        }
    }
}
