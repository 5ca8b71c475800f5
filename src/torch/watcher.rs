//! Wakes the tasks that await events.
//!
//! SYCL's only callback is a host task, which would hold up its stream. So one thread asks after
//! all awaited events, for as long as there are any.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use crate::device::process;
use crate::error::{Error, Result};
use crate::sys::torch;

/// The pause between two rounds starts at the first, and grows to the second while none is new.
const PAUSES: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(1)];
/// The thread ends after so long with nothing to watch.
const LINGER: Duration = Duration::from_secs(1);

struct State {
    wakers: BTreeMap<usize, Waker>,
    pause: Duration,
    is_running: bool,
    is_exiting: bool,
}

static STATE: Mutex<State> = Mutex::new(State {
    wakers: BTreeMap::new(),
    pause: PAUSES[0],
    is_running: false,
    is_exiting: false,
});
static ARRIVED: Condvar = Condvar::new();

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wakes `waker` once the event is done, in place of any earlier one.
///
/// # Safety
/// The event must live until it is given to [`forget`].
pub(super) unsafe fn watch(event: usize, waker: &Waker) -> Result<()> {
    static AT_EXIT: std::sync::Once = std::sync::Once::new();
    AT_EXIT.call_once(|| _ = process::atexit(stop));
    let waker = waker.clone();
    let mut state = state();
    if !state.is_running {
        let started = std::thread::Builder::new()
            .name("tch-xpu events".into())
            .spawn(run);
        started.map_err(|why| {
            Error::Device(format!("cannot start a thread to await an event: {why}"))
        })?;
    }
    (state.is_running, state.pause) = (true, PAUSES[0]);
    let earlier = state.wakers.insert(event, waker);
    ARRIVED.notify_one();
    // To drop a waker may drop a task, and with it an event.
    drop((state, earlier));
    Ok(())
}

pub(super) fn forget(event: usize) {
    // In a fork, the lock may be that of a thread which is not there.
    if process::refuse_fork().is_ok() {
        let waker = state().wakers.remove(&event);
        drop(waker);
    }
}

/// The runtime is about to be torn down.
extern "C" fn stop() {
    if process::refuse_fork().is_ok() {
        state().is_exiting = true;
    }
}

fn run() {
    let mut locked = state();
    while !locked.is_exiting {
        // SAFETY: an event is forgotten under this lock. If it fails, its task finds that out again.
        let is_done = |event: &usize| unsafe { torch::query_event(*event) }.unwrap_or(true);
        let done = Vec::from_iter(locked.wakers.keys().copied().filter(is_done));
        let wakers = Vec::from_iter(done.iter().filter_map(|event| locked.wakers.remove(event)));
        if !wakers.is_empty() {
            drop(locked);
            wakers.into_iter().for_each(Waker::wake);
            locked = state();
            continue;
        }
        let is_idle = locked.wakers.is_empty();
        let pause = if is_idle { LINGER } else { locked.pause };
        locked.pause = (locked.pause * 5 / 4).min(PAUSES[1]);
        let waited;
        (locked, waited) = ARRIVED
            .wait_timeout(locked, pause)
            .unwrap_or_else(PoisonError::into_inner);
        if is_idle && waited.timed_out() && locked.wakers.is_empty() {
            locked.is_running = false;
            return;
        }
    }
}
