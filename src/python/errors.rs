//! Rust errors as Python exceptions, and Python's signals as Rust errors.

use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::cli::Progress;
use crate::parallel::{self, Monitor};
use crate::{Error, ErrorKind, Result};

impl From<Error> for PyErr {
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
            ErrorKind::Interrupted => return PyKeyboardInterrupt::new_err(()),
        };
        Python::attach(|py| {
            let exception = py.import("gribzarr.errors")?.call_method1(class, (error.to_string(),))?;
            exception.setattr("file", error.file())?;
            exception.setattr("offset", error.offset())?;
            Ok(Self::from_value(exception))
        })
        .unwrap_or_else(|failure| failure)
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
    ) -> PyResult<T> {
        let watch = Arc::new(Self { progress: shows_progress.then(Progress::new), raised: Mutex::new(None) });
        let own = Arc::clone(&watch);
        let outcome = py.detach(|| parallel::stoppable(Rc::new(move || own.listen()), || work(&watch)));
        let raised = watch.raised().take();
        raised.map_or_else(|| Ok(outcome?), Err)
    }

    fn raised(&self) -> MutexGuard<'_, Option<PyErr>> {
        self.raised.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails from the first signal on, since Python tells of each only once.
    fn listen(&self) -> Result<()> {
        let has_raised = self.raised().is_some();
        self.call(|py| if has_raised { Err(PyKeyboardInterrupt::new_err(())) } else { py.check_signals() })
    }

    /// Calls into Python. An exception stops the work, and [`Self::run`] raises it.
    pub(super) fn call<T>(&self, call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        Python::attach(call).map_err(|exception| {
            self.raised().get_or_insert(exception);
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
