//! Long work on many threads, with progress and cancellation.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use gribzarr_codec::threads::pool;
pub(crate) use gribzarr_codec::threads::{install, set_threads, threads};

use crate::{Error, ErrorKind, Result};

const TICK: Duration = Duration::from_millis(50);

/// Hears of long work about twenty times a second, on the thread that started it.
pub(crate) trait Monitor: Sync {
    /// Reports progress. An error stops the work and is returned from it.
    fn tick(&self, stage: &str, done: u64, total: u64) -> Result<()>;
}

/// A [`Monitor`] that shows nothing and never stops the work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unmonitored;

impl Monitor for Unmonitored {
    fn tick(&self, _: &str, _: u64, _: u64) -> Result<()> {
        Ok(())
    }
}

/// Where the items of [`for_each`] run.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Workers {
    /// On the pool: for work that keeps a core busy.
    Pool,
    /// On this many threads of their own: for work that waits on a network.
    Waiting(usize),
}

/// Lets an item of [`for_each`] that takes long learn that it should give up.
#[derive(Debug, Default)]
pub(crate) struct Stop(AtomicBool);

impl Stop {
    /// Fails once the work has been stopped.
    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
    }
}

/// Fails once the work that it watches over should end.
pub(crate) type StopCheck = Rc<dyn Fn() -> Result<()>>;

thread_local!(static STOP_CHECK: RefCell<Option<StopCheck>> = const { RefCell::new(None) });

thread_local! {
    /// Whether this thread is running an item of [`for_each`].
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on this thread, so that its long waits give up once `check` fails.
pub(crate) fn stoppable<T>(check: StopCheck, work: impl FnOnce() -> T) -> T {
    let outer = STOP_CHECK.replace(Some(check));
    let result = work();
    STOP_CHECK.set(outer);
    result
}

/// Fails if this thread's work has been stopped. A long wait calls it now and then.
pub(crate) fn check_stop() -> Result<()> {
    STOP_CHECK.with_borrow(Clone::clone).map_or(Ok(()), |check| check())
}

/// Runs `work` on each item, started in order, and stops at the first error.
///
/// Each worker has one `S` of scratch state.
pub(crate) fn for_each<I, S: Default>(
    items: impl ExactSizeIterator<Item = I> + Send,
    workers: Workers,
    (monitor, stage): (&dyn Monitor, &str),
    work: impl Fn(I, &mut S, &Stop) -> Result<()> + Sync,
) -> Result<()> {
    let total = items.len();
    let (queue, stop, done, failure) =
        (Mutex::new(items), Arc::new(Stop::default()), AtomicU64::new(0), Mutex::new(None));
    let fail = |error: Error| {
        failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        stop.0.store(true, Relaxed);
    };
    let worker = || {
        let (mut scratch, own) = (S::default(), Arc::clone(&stop));
        let outer = IS_WORKER.replace(true);
        stoppable(Rc::new(move || own.check()), || {
            while stop.check().is_ok() {
                let Some(item) = queue.lock().unwrap_or_else(PoisonError::into_inner).next() else { break };
                work(item, &mut scratch, &stop).unwrap_or_else(&fail);
                done.fetch_add(1, Relaxed);
            }
        });
        IS_WORKER.set(outer);
    };
    let report = || monitor.tick(stage, done.load(Relaxed), total as u64).unwrap_or_else(&fail);
    run_workers(workers, total, &worker, &report)?;
    failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
}

/// Runs copies of `worker` until all return, and calls `report` meanwhile.
fn run_workers(workers: Workers, items: usize, worker: &(dyn Fn() + Sync), report: &dyn Fn()) -> Result<()> {
    // Nothing is sent: the channel closes when the last worker drops its end.
    let (running, finished) = mpsc::channel::<()>();
    let copies = |count: usize| {
        vec![running; count.min(items)].into_iter().map(move |running| {
            move || {
                worker();
                drop(running);
            }
        })
    };
    let wait = || {
        while finished.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
            report();
        }
    };
    match workers {
        // The outer loop keeps the other threads busy already.
        Workers::Pool if rayon::current_thread_index().is_some() && IS_WORKER.get() => worker(),
        // The caller is a thread of a pool, perhaps the user's own. It works too, since waiting for its
        // own pool could deadlock.
        Workers::Pool if rayon::current_thread_index().is_some() => rayon::in_place_scope(|scope| {
            copies(rayon::current_num_threads()).skip(1).for_each(|copy| scope.spawn(|_| copy()));
            worker();
        }),
        Workers::Pool => pool()?.in_place_scope(|scope| {
            copies(threads().unwrap_or(1)).for_each(|copy| scope.spawn(|_| copy()));
            wait();
        }),
        Workers::Waiting(count) => std::thread::scope(|scope| {
            for copy in copies(count.max(1)) {
                std::thread::Builder::new()
                    .spawn_scoped(scope, copy)
                    .map_err(|error| Error::io("start threads", error))?;
            }
            wait();
            Ok::<(), Error>(())
        })?,
    }
    Ok(())
}

/// [`for_each`], keeping each item's result in order.
pub(crate) fn map<I: Sync, T: Send>(
    items: &[I],
    workers: Workers,
    progress: (&dyn Monitor, &str),
    work: impl Fn(&I, &Stop) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
    for_each(items.iter().zip(&mut results), workers, progress, |(item, result), (), stop| {
        *result = Some(work(item, stop)?);
        Ok(())
    })?;
    Ok(results.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Condvar;

    use super::*;

    #[test]
    fn work_from_the_callers_own_pool_runs_on_all_its_threads() {
        let (arrived, all_here) = (Mutex::new(0), Condvar::new());
        let meet = |_: &u8, _: &Stop| {
            let mut count = arrived.lock().unwrap();
            *count += 1;
            all_here.notify_all();
            let (_count, wait) =
                all_here.wait_timeout_while(count, Duration::from_secs(20), |it| *it < 3).unwrap();
            Ok(!wait.timed_out())
        };
        let own = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let in_time = own.install(|| map(&[0; 3], Workers::Pool, (&Unmonitored, ""), meet)).unwrap();
        assert_eq!(in_time, [true; 3]);
    }
}
