//! `bytes` and seekable file objects as sources.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use pyo3::exceptions::{PyEOFError, PyException};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyType};
use xxhash_rust::xxh3::xxh3_128;

use super::errors::Raises;
use crate::source::{self, Loan, PerProcess, Source, Storage};
use crate::{Error, ErrorKind, Result};

/// A seek and its read must not be parted, even by another dataset that was opened from the same object.
/// So an object's address chooses its lock.
static POSITION_LOCKS: PerProcess<[Mutex<()>; 31]> = PerProcess::new();

/// Bytes or a file object, which can be given as a path for as long as this lives.
#[pyclass(frozen, module = "gribzarr._core")]
pub(super) struct Lent(Arc<Loan>);

#[pymethods]
impl Lent {
    /// A copy in another process keeps the `location` of its original.
    #[new]
    #[pyo3(signature = (file, location = None))]
    fn new(file: Bound<'_, PyAny>, location: Option<String>) -> Raises<Self> {
        let source: Arc<dyn Source> = if file.is_instance_of::<PyBytes>() {
            let bytes = Bytes::from_owner(file.extract::<PyBackedBytes>().map_err(PyErr::from)?);
            let by_content = || file.py().detach(|| Loan::location_for("bytes", xxh3_128(&bytes)));
            source::in_memory(&location.unwrap_or_else(by_content), bytes)
        } else {
            Arc::new(FileObject::new(&file, location)?)
        };
        Ok(Self(Loan::new(source, Box::new(file.unbind()))))
    }

    fn __fspath__(&self) -> &str {
        self.0.location()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Option<&Py<PyAny>>, &str)) {
        (py.get_type::<Self>(), (self.0.original.downcast_ref(), self.0.location()))
    }

    /// xarray copies datasets deeply, and many file objects cannot be copied.
    fn __deepcopy__(this: Py<Self>, _memo: Bound<'_, PyAny>) -> Py<Self> {
        this
    }
}

impl Lent {
    /// What a pickle must carry, so that a reader with this storage works where it is unpickled.
    pub(super) fn all_in(storage: &Storage) -> Vec<Self> {
        storage.loans().into_iter().map(Self).collect()
    }
}

/// An object with `seek`, `tell` and `read`. It is read from its start, and its position is kept.
struct FileObject {
    file: Py<PyAny>,
    location: String,
    size: u64,
    process: u32,
}

impl FileObject {
    fn new(file: &Bound<'_, PyAny>, location: Option<String>) -> PyResult<Self> {
        const FROM_END: u8 = 2;
        let size = keeping_position(file, || {
            file.call_method1("seek", (0, FROM_END))?;
            file.call_method0("tell")?.extract()
        })?;
        // Nothing tells whether two objects hold the same bytes, so each loan is unique.
        let process = std::process::id();
        let unique = u128::from(process) << 64 | u128::from(RandomState::new().hash_one(process));
        let location = location.unwrap_or_else(|| Loan::location_for("file", unique));
        Ok(Self { file: file.clone().unbind(), location, size, process })
    }
}

fn keeping_position<T>(file: &Bound<'_, PyAny>, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    let locks = POSITION_LOCKS.get();
    // The thread that has the lock needs the interpreter, so this one lets go of that while it waits.
    let turn = locks[file.as_ptr().addr() % locks.len()].lock_py_attached(file.py());
    let _turn = turn.unwrap_or_else(PoisonError::into_inner);
    let position = file.call_method0("tell")?;
    let outcome = work();
    let restored = file.call_method1("seek", (position,));
    outcome.and_then(|value| restored.map(|_| value))
}

fn fill(file: &Bound<'_, PyAny>, offset: u64, mut unfilled: &mut [u8]) -> PyResult<()> {
    file.call_method1("seek", (offset,))?;
    // A raw file may give less than it is asked for.
    while !unfilled.is_empty() {
        let piece: PyBackedBytes = file.call_method1("read", (unfilled.len(),))?.extract()?;
        match unfilled.split_off_mut(..piece.len()).filter(|place| !place.is_empty()) {
            Some(place) => place.copy_from_slice(&piece),
            None => return Err(PyEOFError::new_err("it is not as long as it was")),
        }
    }
    Ok(())
}

impl Source for FileObject {
    fn name(&self) -> &str {
        &self.location
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn validator(&self) -> &'static str {
        ""
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        source::read_by_copying(self, ranges)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if std::process::id() != self.process {
            let cause = "a forked process shares a file object's position with its parent, so it cannot read it; give a path, a URL or bytes";
            return Err(Error::usage(cause).in_file(self.name()));
        }
        Python::attach(|py| {
            let file = self.file.bind(py);
            keeping_position(file, || fill(file, offset, buffer)).map_err(|exception| {
                if !exception.is_instance_of::<PyException>(py) {
                    return Error::new(ErrorKind::Interrupted, "interrupted");
                }
                let action =
                    "read the file object, which must stay open and unchanged until the values are loaded";
                Error::io(action, exception.to_string()).in_file(self.name()).at(offset)
            })
        })
    }
}
