//! Values that are built on first use, and that a forked child never finds half built.

use std::ops::Deref;
use std::sync::OnceLock;

use super::lock::without_fork;

/// As `std::sync::OnceLock`. A fork waits for the value, so building it must not do I/O or wait.
#[derive(Debug)]
pub struct Once<T>(pub(super) OnceLock<T>);

impl<T> Once<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The value, which `build` gives the first time.
    #[inline]
    pub fn get_or_init(&self, build: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| without_fork(|| self.0.get_or_init(build)))
    }
}

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// As `std::sync::LazyLock`, on a [`Once`].
pub struct Lazy<T> {
    value: Once<T>,
    build: fn() -> T,
}

impl<T> Lazy<T> {
    /// A value that `build` gives when it is first needed.
    pub const fn new(build: fn() -> T) -> Self {
        Self { value: Once::new(), build }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.get_or_init(self.build)
    }
}
