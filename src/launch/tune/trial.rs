//! Runs variants on a call's own arguments. What they change in place is a copy.

use std::io::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use tch_xpu_abi::signature::Access;

use crate::device::{DeviceInfo, process};
use crate::error::{During, Error, Result};
use crate::launch::submit::{On, Submission, enter};
use crate::launch::{Described, Host, Kernel, Value, general};
use crate::sys::sycl;

/// A copy lies in its page as the tensor does, for any alignment that matters to speed.
const PAGE: usize = 4096;
/// Each variant runs once untimed, and then at most so often, or until it has taken `ENOUGH`.
const RUNS: usize = 9;
const ENOUGH: Duration = Duration::from_millis(100);

/// What a flush writes. Any will do.
pub(crate) const FLUSH_BYTE: u8 = 0x5a;

/// So many bytes, once written, have pushed all else out of the device's cache. For a CPU, SYCL
/// reports the small cache of one core.
pub(crate) fn flush_bytes(info: &DeviceInfo) -> usize {
    (2 * info.cache_size).max(64 << 20) as usize
}

/// Runs each variant once, in checked mode.
pub(super) fn check<'a, H: Host<'a>>(
    host: &H,
    kernel: &Kernel,
    variants: &[&[i64]],
    described: &Described<'a, H::Tensor>,
) -> Result<(), H::Error> {
    with_trials(host, kernel, described, 0, |trials| {
        variants
            .iter()
            .try_for_each(|variant| match trials.run(variant)? {
                Ok(_) | Err(Error::Sampled { .. }) => Ok(()),
                Err(error) => Err(blame(error, kernel, variant).into()),
            })
    })
}

/// The place of the variant whose median time is least. One that its dispatcher or the device
/// refuses is out, unless all are.
pub(super) fn fastest<'a, H: Host<'a>>(
    host: &H,
    kernel: &Kernel,
    variants: &[&[i64]],
    described: &Described<'a, H::Tensor>,
) -> Result<usize, H::Error> {
    let mut times = Vec::from_iter(
        variants
            .iter()
            .map(|_| Ok::<Vec<Duration>, Error>(Vec::new())),
    );
    with_trials(
        host,
        kernel,
        described,
        flush_bytes(kernel.xpu.info()),
        |trials| {
            // In turns, so that a clock that is still rising favours none.
            for round in 0..=RUNS {
                for (variant, so_far) in variants.iter().zip(&mut times) {
                    let Ok(runs) = so_far else { continue };
                    if runs.len() >= 3 && runs.iter().sum::<Duration>() > ENOUGH {
                        continue;
                    }
                    match trials.run(variant)? {
                        Ok(time) => runs.extend((round > 0).then_some(time)),
                        Err(error) if is_refusal(&error) => {
                            *so_far = Err(blame(error, kernel, variant))
                        }
                        Err(error) => return Err(error.into()),
                    }
                }
            }
            Ok(())
        },
    )?;
    let median = |mut runs: Vec<Duration>| {
        runs.sort_unstable();
        runs[runs.len() / 2]
    };
    let medians = Vec::from_iter(times.into_iter().map(|runs| runs.map(median)));
    let timed = medians
        .iter()
        .enumerate()
        .filter_map(|(at, it)| Some((it.as_ref().ok()?, at)));
    let best = timed.min().map(|it| it.1);
    let is_logged = std::env::var_os("TCH_XPU_TUNE_LOG").is_some_and(|value| value == "1");
    for (at, (variant, median)) in variants.iter().zip(&medians).enumerate() {
        let line = match median {
            Ok(time) if is_logged => {
                let (name, values) = (kernel.signature.name(), spelt(kernel, variant));
                let mark = if best == Some(at) { ", chosen" } else { "" };
                format!(
                    "tch-xpu: `{name}` on {} with {values}: {time:.1?}{mark}",
                    kernel.xpu
                )
            }
            Err(error) if best.is_some() => {
                format!("warning: tch-xpu passes over a variant: {error}")
            }
            _ => continue,
        };
        // A closed stderr is no reason to fail.
        let _ = writeln!(std::io::stderr(), "{line}");
    }
    let first_refusal = || {
        medians
            .into_iter()
            .find_map(Result::err)
            .expect("none has a time")
    };
    Ok(best.ok_or_else(first_refusal)?)
}

/// Whether it tells of the variant. Ctrl-C also makes a dispatcher fail, with these words.
fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Kernel { message, .. } if !message.contains("the launch was interrupted"))
}

/// `rows = 8, group = 16`
fn spelt(kernel: &Kernel, variant: &[i64]) -> String {
    let pairs = kernel.signature.tuned().zip(variant);
    Vec::from_iter(pairs.map(|((param, _), value)| format!("{} = {value}", param.name))).join(", ")
}

fn blame(mut error: Error, kernel: &Kernel, variant: &[i64]) -> Error {
    let text = match &mut error {
        Error::Kernel { message, .. } => message,
        Error::Fault(fault) => &mut fault.detail,
        _ => return error,
    };
    *text += &format!(" (with {})", spelt(kernel, variant));
    error
}

struct Trials<'t, 'a, H: Host<'a>> {
    host: &'t H,
    kernel: &'t Kernel,
    /// The call's, with the addresses of the copies.
    arguments: Described<'a, H::Tensor>,
    bench: Bench,
}

/// All of a trial that needs no host.
struct Bench {
    on: On,
    /// The bytes of each tensor that is changed in place, and the address of their copy.
    copies: Vec<(Range<usize>, usize)>,
    flush: Range<usize>,
}

/// The arguments must have passed the checks.
fn with_trials<'a, H: Host<'a>>(
    host: &H,
    kernel: &Kernel,
    described: &Described<'a, H::Tensor>,
    flush: usize,
    work: impl FnOnce(&mut Trials<'_, 'a, H>) -> Result<(), H::Error>,
) -> Result<(), H::Error> {
    process::refuse_fork()?;
    let refusal = || {
        let reason =
            "its variants must be timed first. Launch it once with such tensors before the capture";
        Error::capture(kernel.signature.name(), reason)
    };
    if let Some(refused) = host.capture(&kernel.xpu, &[], |_| Err(refusal())) {
        return refused;
    }
    let _guard = kernel
        .xpu
        .index()
        .map(|device| enter(host, device))
        .transpose()?;
    let on = match kernel.xpu.index() {
        Some(device) => On::Queue(host.current_queue(device)?),
        None => On::Executor {
            presses: host.presses_to_stop()?,
        },
    };
    if let On::Queue(queue) = on
        // SAFETY: the host's queues are live.
        && unsafe { sycl::is_recording(queue) }.during("query the queue")?
    {
        return Err(refusal().into());
    }
    for output in described.operands.iter().filter(|operand| operand.writes) {
        host.bump_version(&output.tensor)?;
    }

    let tensors = kernel
        .signature
        .passed()
        .zip(&described.values)
        .filter_map(|(param, value)| match value {
            Value::Tensor(info) => Some((param.tensor()?, info)),
            _ => None,
        });
    // A tensor that is written overlaps no other, unless it is that very input.
    let is_passed_twice =
        |address| tensors.clone().filter(|it| it.1.address == address).count() > 1;
    let changed = tensors.clone().filter(|(ty, info)| {
        ty.access == Access::InOut || ty.may_be.is_some() && is_passed_twice(info.address)
    });
    let spans = changed.filter_map(|(ty, info)| {
        Some((
            info.address..info.address + info.span(ty)?,
            ty.alignment.max(PAGE),
        ))
    });
    let spans = Vec::from_iter(spans.filter(|it| !it.0.is_empty()));
    let bytes = flush
        + spans
            .iter()
            .map(|(span, period)| span.len() + period)
            .sum::<usize>();

    host.with_scratch(&kernel.xpu, bytes, |start, _| {
        let mut free = start + flush;
        let place = |(span, period): (Range<usize>, usize)| {
            let copy = free + span.start.wrapping_sub(free) % period;
            free = copy + span.len();
            (span, copy)
        };
        let copies = Vec::from_iter(spans.into_iter().map(place));
        let mut arguments = Described::new();
        (arguments.values, arguments.zeroed) = (described.values.clone(), described.zeroed.clone());
        for value in &mut arguments.values {
            if let Value::Tensor(info) = value
                && let Some(&(_, copy)) = copies.iter().find(|it| it.0.start == info.address)
            {
                info.address = copy;
            }
        }
        let flush = start..start + flush;
        let bench = Bench { on, copies, flush };
        work(&mut Trials {
            host,
            kernel,
            arguments,
            bench,
        })
    })
}

impl<'a, H: Host<'a>> Trials<'_, 'a, H> {
    /// The outer error is the host's, and the inner one that of the run.
    fn run(&mut self, variant: &[i64]) -> Result<Result<Duration>, H::Error> {
        let (host, bench, mut outcome) = (self.host, &self.bench, Ok(Duration::ZERO));
        self.arguments.operands.clear();
        general::prepare(
            host,
            self.kernel,
            variant,
            &mut self.arguments,
            |submission, _| {
                Ok(host.unlocked(|| {
                    // SAFETY: the arguments were checked, and the copies are as large as their tensors.
                    // No work outlasts this, so the allocator need not hear of the stream.
                    unsafe {
                        outcome = bench.time(submission);
                        bench.on.idle()
                    }
                })?)
            },
        )?;
        Ok(outcome)
    }
}

impl Bench {
    /// # Safety
    /// As for [`Submission::run`].
    unsafe fn time(&self, submission: &Submission<'_>) -> Result<Duration> {
        // SAFETY: the caller's condition. The CPU executor's tensors are host memory.
        unsafe {
            for (span, copy) in &self.copies {
                match self.on {
                    On::Queue(queue) => {
                        sycl::copy(queue, *copy, span.start, span.len()).during("copy a tensor")?
                    }
                    On::Executor { .. } => {
                        (*copy as *mut u8).copy_from(span.start as *const u8, span.len())
                    }
                }
            }
            // A GPU is also busy with this while the launch is submitted, which is thus not timed.
            if !self.flush.is_empty() {
                self.on.fill(&self.flush, FLUSH_BYTE)?;
            }
            let On::Queue(queue) = self.on else {
                let start = Instant::now();
                return submission.run(self.on).map(|()| start.elapsed());
            };
            let start = sycl::mark(queue).during("note the time")?;
            submission.run(self.on)?;
            let end = sycl::mark(queue).during("note the time")?;
            self.on.idle()?;
            sycl::nanoseconds(&start, &end)
                .map(Duration::from_nanos)
                .during("read the time")
        }
    }
}
