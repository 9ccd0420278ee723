//! State that a forked child does not share with its parent.

use std::sync::OnceLock;

/// One `T` for each process. A child never locks or drops its parent's, whose threads it lacks.
pub(super) struct PerProcess<T>(OnceLock<Box<(u32, T, Self)>>);

impl<T: Default> PerProcess<T> {
    pub(super) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(super) fn get(&self) -> &T {
        let process = std::process::id();
        let (owner, value, descendants) =
            &**self.0.get_or_init(|| Box::new((process, T::default(), Self::new())));
        if *owner == process { value } else { descendants.get() }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if let Some((owner, value, _)) = self.0.take().map(|link| *link)
            && owner != std::process::id()
        {
            std::mem::forget(value);
        }
    }
}
