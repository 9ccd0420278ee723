//! The one thread pool.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::fork_safe::PerProcess;
use crate::{Error, Result};

const MAX_THREADS: usize = 1024;

/// The size that was asked for; 0 until it is first needed.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: PerProcess<RwLock<Option<Arc<ThreadPool>>>> = PerProcess::new();

/// Sets the size of the pool. Work already running finishes on the old one.
///
/// ```
/// gribzarr_codec::threads::set_threads(3)?;
/// assert_eq!(gribzarr_codec::threads::threads()?, 3);
/// # Ok::<(), gribzarr_codec::Error>(())
/// ```
pub fn set_threads(threads: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&threads) {
        return Err(Error::usage(format!("the number of threads must be 1 to {MAX_THREADS}, not {threads}")));
    }
    THREADS.store(threads, Relaxed);
    Ok(())
}

/// The size of the pool: as set, else `GRIBZARR_THREADS`, else the usable cores.
pub fn threads() -> Result<usize> {
    if THREADS.load(Relaxed) == 0 {
        set_threads(match std::env::var("GRIBZARR_THREADS") {
            Ok(text) if !text.trim().is_empty() => text.trim().parse().map_err(|_| {
                Error::usage(format!("GRIBZARR_THREADS must be a whole number, not {text:?}"))
            })?,
            _ => std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS),
        })?;
    }
    Ok(THREADS.load(Relaxed))
}

/// This process's pool, which is started when it is first needed.
pub fn pool() -> Result<Arc<ThreadPool>> {
    let (current, threads) = (POOL.get(), threads()?);
    let usable =
        |pool: &Option<Arc<ThreadPool>>| pool.clone().filter(|pool| pool.current_num_threads() == threads);
    if let Some(pool) = usable(&current.read().unwrap_or_else(PoisonError::into_inner)) {
        return Ok(pool);
    }
    let mut current = current.write().unwrap_or_else(PoisonError::into_inner);
    if let Some(pool) = usable(&current) {
        return Ok(pool);
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|n| format!("gribzarr-{n}"));
    let pool = Arc::new(builder.build().map_err(|error| Error::io("start threads", error))?);
    *current = Some(Arc::clone(&pool));
    Ok(pool)
}

/// Runs `work` on the pool, so that rayon calls inside it use that pool.
pub fn install<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if rayon::current_thread_index().is_some() { work() } else { pool()?.install(work) }
}

/// Runs `work` on all items, each started in its turn by the next thread that is free.
pub(crate) fn for_each<I: Send>(
    items: impl Iterator<Item = I> + Send,
    work: impl Fn(I) -> Result<()> + Sync + Send,
) -> Result<()> {
    install(|| items.par_bridge().try_for_each(work))
}

/// Runs `work` on all items at once, and gives its results in order.
pub(crate) fn map<I: Send, T: Send>(
    items: impl Iterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    let items: Vec<_> = items.collect();
    install(|| items.into_par_iter().map(work).collect())
}
