//! State that a forked child does not share with its parent.

use super::Once;

/// One `T` for each process. A child never locks or drops its parent's, whose threads it lacks.
///
/// A fork waits for `T::default`, which must therefore be quick.
pub struct PerProcess<T>(Once<Box<Owned<T>>>);

struct Owned<T> {
    process: u32,
    value: T,
    descendants: PerProcess<T>,
}

impl<T: Default> PerProcess<T> {
    /// Builds nothing until it is first used.
    pub const fn new() -> Self {
        Self(Once::new())
    }

    /// This process's value.
    pub fn get(&self) -> &T {
        let process = std::process::id();
        let build = || Box::new(Owned { process, value: T::default(), descendants: Self::new() });
        let owned = self.0.get_or_init(build);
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
        if let Some(owned) = self.0.0.take()
            && owned.process != std::process::id()
        {
            std::mem::forget(owned.value);
        }
    }
}
