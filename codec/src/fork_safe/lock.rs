//! A lock that is never held across a fork, because a fork waits until all such locks are free.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

/// A mutex for short steps. A fork waits for the step, so it must not do I/O, wait or call Python.
#[derive(Debug, Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    /// A free lock around `value`.
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Runs `step` with the lock held. It may take other locks.
    pub fn with<R>(&self, step: impl FnOnce(&mut T) -> R) -> R {
        without_fork(|| step(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

/// The number of threads inside a step, plus `ONE_FORK` for each fork that is under way.
static ACTIVITY: AtomicU64 = AtomicU64::new(0);
const ONE_FORK: u64 = 1 << 32;

thread_local!(static IS_IN_STEP: Cell<bool> = const { Cell::new(false) });

/// Ends a step, even if it panics.
struct StepEnd;

impl Drop for StepEnd {
    fn drop(&mut self) {
        IS_IN_STEP.set(false);
        ACTIVITY.fetch_sub(1, SeqCst);
    }
}

/// Runs `step` while no thread forks.
pub(super) fn without_fork<R>(step: impl FnOnce() -> R) -> R {
    // A nested step must not wait for a fork, which is waiting for the outer step.
    if IS_IN_STEP.get() {
        return step();
    }
    #[cfg(unix)]
    fork::watch();
    while ACTIVITY.fetch_add(1, SeqCst) >= ONE_FORK {
        ACTIVITY.fetch_sub(1, SeqCst);
        while ACTIVITY.load(SeqCst) >= ONE_FORK {
            std::thread::yield_now();
        }
    }
    IS_IN_STEP.set(true);
    let _end = StepEnd;
    step()
}

#[cfg(unix)]
mod fork {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::{ACTIVITY, ONE_FORK};

    /// Threads that arrive together may each install the handlers, which does no harm.
    #[expect(unsafe_code)]
    pub(super) fn watch() {
        static IS_WATCHED: AtomicBool = AtomicBool::new(false);
        if !IS_WATCHED.load(SeqCst) {
            // SAFETY: the handlers take no arguments, do not unwind and use only an atomic, which is
            // allowed in a forked child. Python never unloads an extension, so their code stays mapped.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
            IS_WATCHED.store(true, SeqCst);
        }
    }

    extern "C" fn before() {
        ACTIVITY.fetch_add(ONE_FORK, SeqCst);
        while !ACTIVITY.load(SeqCst).is_multiple_of(ONE_FORK) {
            std::thread::yield_now();
        }
    }

    extern "C" fn in_parent() {
        ACTIVITY.fetch_sub(ONE_FORK, SeqCst);
    }

    extern "C" fn in_child() {
        ACTIVITY.store(0, SeqCst);
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::sync::atomic::AtomicBool;
    use std::time::Duration;

    use super::*;

    #[test]
    #[expect(unsafe_code)]
    fn a_child_never_inherits_a_held_lock() {
        static BUSY: Lock<()> = Lock::new(());
        static INNER: Lock<()> = Lock::new(());
        let is_done = AtomicBool::new(false);
        let children = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    BUSY.with(|()| {
                        std::thread::sleep(Duration::from_millis(1));
                        INNER.with(|()| ());
                    });
                }
            });
            let mut command = std::process::Command::new("true");
            let is_free = || BUSY.0.try_lock().map(drop).map_err(|_| std::io::ErrorKind::WouldBlock.into());
            // SAFETY: between fork and exec, the closure only tries a mutex, and does not allocate.
            unsafe { command.pre_exec(is_free) };
            let children = (0..20).filter(|_| command.status().is_ok()).count();
            is_done.store(true, SeqCst);
            children
        });
        assert_eq!(children, 20);
    }
}
