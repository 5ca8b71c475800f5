//! The SYCL runtime over the life of a process: it does not survive a fork, and exit must wait for
//! its work.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Result};
use crate::sys::sycl;

unsafe extern "C" {
    pub(crate) safe fn atexit(handler: extern "C" fn()) -> c_int;
}

static FORKED: AtomicBool = AtomicBool::new(false);
/// The queues that may have work in flight, and the one that was noted last.
static QUEUES: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
static LAST_QUEUE: AtomicUsize = AtomicUsize::new(0);

/// Says that this process is a fork of one that had started the SYCL runtime. This copy of the crate
/// notices its own starts; a host calls it for those of another copy.
pub extern "C" fn note_fork() {
    FORKED.store(true, Ordering::Relaxed);
}

/// Comes before whatever may start the runtime.
pub(crate) fn claim_runtime() -> Result<()> {
    #[cfg(unix)]
    {
        static WATCHING: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only sets a flag, and the crate is never unloaded.
        WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(note_fork)) });
    }
    sycl::require_runtime().map_err(Error::Device)?;
    refuse_fork()
}

/// A fork has the runtime's state without its threads, and would wait for them for ever.
#[inline]
pub(crate) fn refuse_fork() -> Result<()> {
    const REFUSAL: &str = "cannot launch in a process that was forked after a launch\n  fix: start \
                           workers by \"spawn\" or \"forkserver\", or before a device is opened";
    match FORKED.load(Ordering::Relaxed) {
        true => Err(Error::Device(REFUSAL.to_owned())),
        false => Ok(()),
    }
}

/// Has exit wait for `queue`. A kernel's first launch creates statics in the runtime and its
/// compiler, and `exit` runs handlers in reverse order: so the wait is registered again after each.
///
/// # Safety
/// `queue` must be the address of a `sycl::queue` that lives until the wait.
#[inline]
pub(crate) unsafe fn wait_at_exit(queue: usize, is_first_launch: bool) {
    if LAST_QUEUE.load(Ordering::Relaxed) != queue {
        let mut queues = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
        queues.insert(queue);
        LAST_QUEUE.store(queue, Ordering::Relaxed);
    }
    if is_first_launch {
        atexit(wait_for_launches);
        spare_forks_the_teardown();
    }
}

/// Comes after the runtime has registered its own handlers for exit. Those wait for its threads, so
/// a fork must end before them. Handlers that are registered later still run.
pub(crate) fn spare_forks_the_teardown() {
    #[cfg(unix)]
    {
        unsafe extern "C" {
            safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
        }
        extern "C" fn end_fork(status: c_int, _: usize) {
            if FORKED.load(Ordering::Relaxed) {
                // SAFETY: these are the last steps of `exit`, which is running.
                unsafe {
                    libc::fflush(std::ptr::null_mut());
                    libc::_exit(status)
                }
            }
        }
        on_exit(end_fork, 0);
    }
}

/// Waits for every queue that was launched on. `exit` calls it, and so does a host that frees
/// memory before `exit`, as Python does.
pub extern "C" fn wait_for_launches() {
    if FORKED.load(Ordering::Relaxed) {
        return;
    }
    let queues = {
        let mut queues = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
        LAST_QUEUE.store(0, Ordering::Relaxed);
        std::mem::take(&mut *queues)
    };
    for queue in queues {
        // SAFETY: the condition of `wait_at_exit`. Nobody is left to tell of a failure.
        let _ = unsafe { sycl::wait(queue) };
    }
}
