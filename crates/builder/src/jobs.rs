//! Limits how many commands run at once. Under cargo, the limit is shared with the whole build.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{iter, thread};

use itertools::Itertools;
use jobserver::{Acquired, Client, HelperThread};

use crate::env::Env;
use crate::error::Result;

pub(crate) struct Jobs {
    shared: Arc<Shared>,
    /// Fetches tokens from cargo.
    helper: Option<HelperThread>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// Slots that need no token. A build script has one: the token it was started with.
    free: usize,
    waiting: usize,
    tokens: Vec<Acquired>,
}

/// The right to run one command.
pub(crate) struct Slot<'a> {
    shared: &'a Shared,
    token: Option<Acquired>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Jobs {
    pub fn new(env: &Env, limit: Option<usize>) -> Self {
        let cargo = env.get("CARGO_MAKEFLAGS").filter(|_| limit.is_none());
        let limit = limit.or_else(|| env.text("NUM_JOBS")?.parse().ok());
        Self::with(
            cargo.and_then(|_| cargo_client()),
            limit.unwrap_or_else(cores),
        )
    }

    fn with(client: Option<Client>, limit: usize) -> Self {
        let state = State {
            free: limit.max(1),
            waiting: 0,
            tokens: Vec::new(),
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            changed: Condvar::new(),
        });
        let receiver = Arc::clone(&shared);
        let helper = client.and_then(|client| {
            let deliver = move |token: std::io::Result<Acquired>| {
                let mut state = receiver.lock();
                // A token that nobody waits for any more goes straight back.
                if state.tokens.len() < state.waiting {
                    state.tokens.extend(token);
                    receiver.changed.notify_all();
                }
            };
            client.into_helper_thread(deliver).ok()
        });
        if helper.is_some() {
            shared.lock().free = 1;
        }
        Self { shared, helper }
    }

    /// Waits until another command may run.
    pub fn acquire(&self) -> Slot<'_> {
        let shared = &*self.shared;
        let mut state = shared.lock();
        // Only who asks for a token may take one: those in store were fetched for others.
        if state.free > 0 {
            state.free -= 1;
            return Slot {
                shared,
                token: None,
            };
        }
        if let Some(helper) = &self.helper {
            helper.request_token();
        }
        state.waiting += 1;
        let busy = |state: &mut State| state.free == 0 && state.tokens.is_empty();
        let mut state = shared
            .changed
            .wait_while(state, busy)
            .unwrap_or_else(PoisonError::into_inner);
        state.waiting -= 1;
        let token = state.tokens.pop();
        state.free -= usize::from(token.is_none());
        Slot { shared, token }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if self.token.is_none() {
            self.shared.lock().free += 1;
            self.shared.changed.notify_all();
        }
    }
}

fn cargo_client() -> Option<Client> {
    static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
    // SAFETY: cargo set CARGO_MAKEFLAGS, so the descriptors it names were inherited for this
    // purpose. They are checked to be pipes, and claimed only once.
    CLIENT
        .get_or_init(|| unsafe { Client::from_env_ext(true) }.client.ok())
        .clone()
}

/// Maps `items` on a thread each, in order. [`Jobs`] limits the commands those threads start.
pub(crate) fn parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items
            .iter()
            .map(|item| scope.spawn(|| work(item)))
            .collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Maps any number of `items`, in order, on as many threads as there are cores.
pub(crate) fn on_each_core<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let left = Mutex::new(items.iter().enumerate());
    let next = || left.lock().unwrap_or_else(PoisonError::into_inner).next();
    let share = |&(): &()| {
        Ok(Vec::from_iter(
            iter::from_fn(next).map(|(at, item)| (at, work(item))),
        ))
    };
    let shares = parallel(&vec![(); cores().min(items.len())], share).unwrap_or_default();
    let results = shares.into_iter().kmerge_by(|a, b| a.0 < b.0);
    results.map(|(_, result)| result).collect()
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Does two things at the same time.
pub(crate) fn both<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        let first = first();
        let second = (second.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((first?, second?))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::time::Duration;

    use super::*;

    /// A round ends only when `limit` slots are held together; the counter sees any more.
    fn reaches_exactly(jobs: &Jobs, limit: usize) {
        let (arrivals, arrived) = (Mutex::new(0), Condvar::new());
        let running = AtomicUsize::new(0);
        let seen = parallel(&vec![(); limit * 8], |()| {
            let _slot = jobs.acquire();
            let now = running.fetch_add(1, SeqCst) + 1;
            let mut count = arrivals.lock().unwrap();
            *count += 1;
            let round = usize::next_multiple_of(*count, limit);
            arrived.notify_all();
            let patience = Duration::from_secs(30);
            let waited = arrived.wait_timeout_while(count, patience, |count| *count < round);
            assert!(!waited.unwrap().1.timed_out(), "a slot was left unused");
            running.fetch_sub(1, SeqCst);
            Ok(now)
        });
        assert_eq!(seen.unwrap().into_iter().max(), Some(limit));
    }

    #[test]
    fn a_local_limit_holds() {
        reaches_exactly(&Jobs::with(None, 3), 3);
    }

    #[test]
    fn cargos_tokens_are_used_and_returned() {
        let client = Client::new(2).unwrap();
        reaches_exactly(&Jobs::with(Some(client.clone()), 64), 3);
        assert_eq!(client.available().unwrap(), 2);
    }

    #[test]
    fn a_newcomer_leaves_the_token_that_came_for_a_waiter() {
        let client = Client::new(1).unwrap();
        let jobs = Jobs::with(Some(client.clone()), 64);
        // The moment between a token's arrival and its waiter's waking.
        jobs.shared.lock().waiting = 1;
        jobs.shared.lock().tokens.push(client.acquire().unwrap());
        let _slot = jobs.acquire();
        let state = jobs.shared.lock();
        let left = (state.free, state.tokens.len());
        drop(state);
        assert_eq!(left, (0, 1));
    }
}
