//! A device's clock, for criterion.

use std::time::Duration;

use criterion::measurement::{Measurement, ValueFormatter, WallTime};
use criterion::{Bencher, Criterion};
use tch::{Kind, Tensor};

use super::describe::describe;
use super::{Event, XpuTensor};
use crate::device::Xpu;
use crate::error::Result;
use crate::launch::{FLUSH_BYTE, On, flush_bytes};

/// A criterion [`Measurement`] of the device's time for the work on the thread's current stream.
/// Before it starts, it pushes all else out of the device's cache.
///
/// ```no_run
/// # use tch_xpu::{DeviceTime, Xpu, tch::Kind};
/// let xpu = Xpu::auto()?;
/// let x = xpu.ones([1 << 20], Kind::Float)?;
/// let mut criterion = DeviceTime::criterion(&xpu)?;
/// criterion.bench_function("double", |bencher| DeviceTime::cold(bencher, || &x * 2));
/// # Ok::<(), tch_xpu::Error>(())
/// ```
///
/// # Panics
/// If the device fails during a measurement, since criterion takes no errors.
#[derive(Debug)]
pub struct DeviceTime {
    xpu: Xpu,
    flush: Tensor,
}

impl DeviceTime {
    /// The clock of `xpu`.
    pub fn new(xpu: &Xpu) -> Result<Self> {
        let flush = xpu.empty([flush_bytes(xpu.info()) as i64], Kind::Uint8)?;
        let xpu = xpu.clone();
        Ok(Self { xpu, flush })
    }

    /// A [`Criterion`] with this clock, and with the options of the command line.
    pub fn criterion(xpu: &Xpu) -> Result<Criterion<Self>> {
        let criterion = Criterion::default().with_measurement(Self::new(xpu)?);
        Ok(criterion.configure_from_args())
    }

    /// Measures each run of `routine` alone, so that each finds the cache flushed. With
    /// [`Bencher::iter`], only the first of a batch does.
    pub fn cold<T>(bencher: &mut Bencher<'_, Self>, mut routine: impl FnMut() -> T) {
        bencher.iter_batched(|| (), |()| routine(), criterion::BatchSize::PerIteration);
    }

    fn begin(&self) -> Result<Event> {
        let stream = self.xpu.current_stream()?;
        let on = match self.xpu.index() {
            Some(_) => On::Queue(stream.queue_ptr()? as usize),
            None => On::Executor { presses: 0 },
        };
        self.flush.record_stream(&stream)?;
        // SAFETY: these are the tensor's bytes, which the allocator keeps for the stream.
        unsafe { on.fill(&describe(&self.flush, true).addresses(), FLUSH_BYTE) }?;
        stream.record_timed()
    }
}

impl Measurement for DeviceTime {
    type Intermediate = Event;
    type Value = Duration;

    fn start(&self) -> Event {
        self.begin().unwrap_or_else(|error| panic!("{error}"))
    }

    fn end(&self, start: Event) -> Duration {
        let end = self
            .xpu
            .current_stream()
            .and_then(|stream| stream.record_timed());
        let elapsed = end.and_then(|end| start.elapsed_until(&end));
        elapsed.unwrap_or_else(|error| panic!("{error}"))
    }

    fn add(&self, a: &Duration, b: &Duration) -> Duration {
        *a + *b
    }

    fn zero(&self) -> Duration {
        Duration::ZERO
    }

    fn to_f64(&self, value: &Duration) -> f64 {
        WallTime.to_f64(value)
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        WallTime.formatter()
    }
}
