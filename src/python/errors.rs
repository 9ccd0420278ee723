//! Rust errors as Python exceptions, and Python's signals as Rust errors.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::cli::Progress;
use crate::parallel::{self, Monitor};
use crate::{Error, ErrorKind, Result};

/// Listening for Ctrl-C takes the interpreter's lock, so a loop that asks more often is answered without it.
const LISTENING_INTERVAL: Duration = Duration::from_millis(20);

/// A Python exception. Unlike `PyErr`, it can be made from the codec crate's [`Error`] with `?`.
pub(super) struct Exception(PyErr);

/// The result of a call from Python.
pub(super) type Raises<T> = Result<T, Exception>;

impl From<Exception> for PyErr {
    fn from(exception: Exception) -> Self {
        exception.0
    }
}

macro_rules! from_python_errors {
    ($($source:ty),*) => {$(
        impl From<$source> for Exception {
            fn from(error: $source) -> Self {
                Self(error.into())
            }
        }
    )*};
}
from_python_errors!(PyErr, pyo3::CastError<'_, '_>, numpy::AsSliceError, std::convert::Infallible);

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Usage => "UsageError",
            ErrorKind::NotFound => "NotFoundError",
            ErrorKind::Io => "StorageError",
            ErrorKind::Damaged => "DamagedError",
            ErrorKind::Unsupported => "UnsupportedError",
            ErrorKind::Limit => "LimitError",
            ErrorKind::SourceChanged => "SourceChangedError",
            ErrorKind::Index => "BadIndexError",
            ErrorKind::Denied => "DeniedError",
            ErrorKind::Device => "DeviceError",
            ErrorKind::Interrupted => return PyKeyboardInterrupt::new_err(()).into(),
            _ => "GribzarrError",
        };
        let raised = Python::attach(|py| {
            let exception = py.import("gribzarr.errors")?.call_method1(class, (error.to_string(),))?;
            exception.setattr("file", error.file())?;
            exception.setattr("offset", error.offset())?;
            Ok(PyErr::from_value(exception))
        });
        Self(raised.unwrap_or_else(|failure| failure))
    }
}

/// Watches work that runs without the interpreter: it hears Ctrl-C, and carries exceptions across Rust.
pub(super) struct Watch {
    progress: Option<Progress>,
    raised: Mutex<Option<PyErr>>,
}

impl Watch {
    /// Runs `work` with the interpreter released, and with a bar on a terminal if `shows_progress`.
    pub(super) fn run<T: Send>(
        py: Python<'_>,
        shows_progress: bool,
        work: impl FnOnce(&Self) -> Result<T> + Send,
    ) -> Raises<T> {
        let watch = Arc::new(Self { progress: shows_progress.then(Progress::new), raised: Mutex::new(None) });
        let own = Arc::clone(&watch);
        let next = Cell::new(Instant::now() + LISTENING_INTERVAL);
        let listen = move || {
            if Instant::now() >= next.get() {
                own.listen()?;
                next.set(Instant::now() + LISTENING_INTERVAL);
            }
            Ok(())
        };
        let outcome = py.detach(|| parallel::stoppable(Rc::new(listen), || work(&watch)));
        let raised = watch.raised().take();
        raised.map_or_else(|| Ok(outcome?), |raised| Err(raised.into()))
    }

    fn raised(&self) -> MutexGuard<'_, Option<PyErr>> {
        self.raised.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails from the first signal on, since Python tells of each only once.
    fn listen(&self) -> Result<()> {
        let has_raised = self.raised().is_some();
        self.call(|py| {
            if has_raised { Err(PyKeyboardInterrupt::new_err(()).into()) } else { Ok(py.check_signals()?) }
        })
    }

    /// Calls into Python. An exception stops the work, and [`Self::run`] raises it.
    pub(super) fn call<T>(&self, call: impl FnOnce(Python<'_>) -> Raises<T>) -> Result<T> {
        Python::attach(call).map_err(|exception| {
            self.raised().get_or_insert(exception.into());
            Error::new(ErrorKind::Interrupted, "interrupted")
        })
    }
}

impl Monitor for Watch {
    fn tick(&self, stage: &str, done: u64, total: u64) -> Result<()> {
        self.progress.iter().try_for_each(|progress| progress.tick(stage, done, total))?;
        self.listen()
    }
}
