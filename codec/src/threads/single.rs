//! What stands in for the pool in a build without rayon.

use crate::Result;

/// The number of threads that one field can be split across.
pub fn threads() -> Result<usize> {
    Ok(1)
}

/// Runs `work` on this thread.
pub fn install<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    work()
}

/// Runs `work` on each item in turn.
pub(crate) fn for_each<I>(mut items: impl Iterator<Item = I>, work: impl Fn(I) -> Result<()>) -> Result<()> {
    items.try_for_each(work)
}

/// Runs `work` on each item in turn, and gives its results.
pub(crate) fn map<I, T>(items: impl Iterator<Item = I>, work: impl Fn(I) -> Result<T>) -> Result<Vec<T>> {
    items.map(work).collect()
}
