//! State that a forked child does not share with its parent.

use std::sync::OnceLock;

use super::lock::without_fork;

/// One `T` for each process. A child never locks or drops its parent's, whose threads it lacks.
///
/// A fork waits for `T::default`, which must therefore be quick.
pub(crate) struct PerProcess<T>(OnceLock<Box<Owned<T>>>);

struct Owned<T> {
    process: u32,
    value: T,
    descendants: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get(&self) -> &T {
        let process = std::process::id();
        let build = || Box::new(Owned { process, value: T::default(), descendants: Self::new() });
        let owned = self.0.get().unwrap_or_else(|| without_fork(|| self.0.get_or_init(build)));
        if owned.process == process { &owned.value } else { owned.descendants.get() }
    }
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if let Some(owned) = self.0.take()
            && owned.process != std::process::id()
        {
            std::mem::forget(owned.value);
        }
    }
}
