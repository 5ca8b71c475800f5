//! Points in a stream.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use super::graph::refuse_in_capture;
use super::{Stream, watcher};
use crate::device::{Xpu, process};
use crate::error::{During, Error, Result};
use crate::sys::torch;

/// A point in a [`Stream`], from [`Stream::record`] or [`Stream::record_timed`].
///
/// It is also a [`Future`] of any runtime, which is ready once the stream has reached it.
///
/// ```
/// # use tch_xpu::{Xpu, tch::Kind};
/// let xpu = Xpu::auto()?;
/// let stream = xpu.current_stream()?;
/// let start = stream.record_timed()?;
/// let _x = xpu.zeros([1 << 20], Kind::Float)?;
/// let end = stream.record_timed()?;
/// println!("{:?}", start.elapsed_until(&end)?);
/// # Ok::<(), tch_xpu::Error>(())
/// ```
#[derive(Debug)]
pub struct Event {
    xpu: Xpu,
    timed: bool,
    /// Whether the watcher may have it.
    is_watched: bool,
    mark: Mark,
}

#[derive(Debug)]
enum Mark {
    /// The CPU executor has no pending work, so its events have happened when they are made.
    Host(Instant),
    /// A c10 event, which this value owns and never records again.
    Device { device: i32, event: usize },
}

impl Event {
    pub(crate) fn record(stream: &Stream, timed: bool) -> Result<Self> {
        refuse_in_capture("record")?;
        let mark = match stream.xpu().index() {
            Some(device) => {
                let event = torch::record_event(device, stream.id(), timed);
                Mark::Device {
                    device,
                    event: event.during("record an event")?,
                }
            }
            None => Mark::Host(Instant::now()),
        };
        Ok(Self {
            xpu: stream.xpu().clone(),
            timed,
            is_watched: false,
            mark,
        })
    }

    pub(crate) fn hold_back(&self, stream: &Stream) -> Result<()> {
        match (&self.mark, stream.xpu().index()) {
            (Mark::Device { event, .. }, Some(device)) => {
                // SAFETY: `self` owns the event.
                unsafe { torch::wait_event(device, stream.id(), *event) }
                    .during("wait for an event")
            }
            // The CPU executor works in the calling thread, so only that can wait for it.
            _ => self.synchronize(),
        }
    }

    /// Whether the stream has reached it.
    pub fn is_done(&self) -> Result<bool> {
        let Mark::Device { event, .. } = self.mark else {
            return Ok(true);
        };
        // SAFETY: `self` owns the event.
        unsafe { torch::query_event(event) }.during("query an event")
    }

    /// Waits until the stream has reached it.
    pub fn synchronize(&self) -> Result<()> {
        let Mark::Device { event, .. } = self.mark else {
            return Ok(());
        };
        // SAFETY: `self` owns the event.
        unsafe { torch::synchronize_event(event) }.during("synchronize an event")
    }

    /// Waits for both events, and gives the device's time from this one to `end`. Both must come
    /// from [`Stream::record_timed`] on one device, and `end` must not be the earlier.
    pub fn elapsed_until(&self, end: &Event) -> Result<Duration> {
        let refusal = |why: &str| Error::Device(format!("cannot time between events: {why}"));
        if !(self.timed && end.timed) {
            return Err(refusal("one is not from `record_timed`"));
        }
        self.synchronize()?;
        end.synchronize()?;
        let elapsed = match (&self.mark, &end.mark) {
            (Mark::Host(start), Mark::Host(end)) => end.checked_duration_since(*start),
            (
                &Mark::Device {
                    device,
                    event: start,
                },
                &Mark::Device { event, .. },
            ) if self.xpu == end.xpu => {
                // SAFETY: `self` and `end` own the events.
                let ms = unsafe { torch::elapsed_ms(device, start, event) };
                Duration::try_from_secs_f64(ms.during("time between events")? / 1e3).ok()
            }
            _ => {
                return Err(refusal(&format!(
                    "one is on {}, the other on {}",
                    self.xpu, end.xpu
                )));
            }
        };
        elapsed.ok_or_else(|| refusal("the end came before the start"))
    }
}

impl Future for Event {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if let Mark::Device { event, .. } = self.mark
            && process::refuse_fork()
                .and_then(|()| self.is_done())
                .map(|is_done| !is_done)?
        {
            self.is_watched = true;
            // SAFETY: `drop` has it forgotten.
            unsafe { watcher::watch(event, context.waker()) }?;
            return Poll::Pending;
        }
        // It no longer waits, but reports what failed.
        Poll::Ready(self.synchronize())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Mark::Device { device, event } = self.mark {
            if self.is_watched {
                watcher::forget(event);
            }
            // SAFETY: `self` owns the event, and nothing uses it after this.
            let _ = unsafe { torch::destroy_event(device, event) };
        }
    }
}
