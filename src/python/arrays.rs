//! `NumPy`'s arrays and indices, and Python's buffers, as Rust's.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use numpy::{PyArray1, PyArrayDescr, PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyInt, PySlice, PyTuple};

use crate::Error;
use crate::dataset::DataType;
use crate::python::errors::Raises;
use crate::read::{Pick, Picks};

/// Finishes the numpy crate's set-up, which it would otherwise do at its first use.
///
/// That set-up runs Python code and panics if the code raises, as it does on Ctrl-C. Python handles signals
/// only on its main thread, so another thread does the work.
#[pyfunction]
pub(super) fn load_numpy(py: Python<'_>) -> Raises<()> {
    static LOADED: AtomicBool = AtomicBool::new(false);
    if !LOADED.load(Relaxed) {
        py.import("numpy")?;
        let set_up = || Python::attach(|py| drop(PyArray1::<u8>::zeros(py, 1, false).readonly()));
        let thread =
            std::thread::Builder::new().spawn(set_up).map_err(|it| Error::io("start a thread", it))?;
        py.detach(|| thread.join()).map_err(|_| Error::usage("this version of NumPy is not supported"))?;
        LOADED.store(true, Relaxed);
    }
    Ok(())
}

fn dtype(py: Python<'_>, data_type: DataType) -> Bound<'_, PyArrayDescr> {
    match data_type {
        DataType::Float32 => numpy::dtype::<f32>(py),
        DataType::Float64 => numpy::dtype::<f64>(py),
        DataType::Int64 => numpy::dtype::<i64>(py),
    }
}

/// A new array whose elements are not yet set.
pub(super) fn empty<'py>(py: Python<'py>, shape: &[usize], data_type: DataType) -> Raises<Bound<'py, PyAny>> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    load_numpy(py)?;
    Ok(EMPTY.import(py, "numpy", "empty")?.call1((PyTuple::new(py, shape)?, dtype(py, data_type)))?)
}

/// A new array of zeros, whose memory the system provides only when it is touched.
pub(super) fn zeros<'py>(py: Python<'py>, shape: &[usize], data_type: DataType) -> Raises<Bound<'py, PyAny>> {
    static ZEROS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    load_numpy(py)?;
    Ok(ZEROS.import(py, "numpy", "zeros")?.call1((PyTuple::new(py, shape)?, dtype(py, data_type)))?)
}

/// Lends out an array's elements, which must be of type `T` and in row-major order.
pub(super) fn with_elements<T: numpy::Element, R>(
    array: &Bound<'_, PyAny>,
    work: impl FnOnce(&mut [T]) -> Raises<R>,
) -> Raises<R> {
    load_numpy(array.py())?;
    let unfit = || Error::usage("out must be a writable, C-contiguous NumPy array of float32 or float64");
    let array =
        array.cast::<PyArrayDyn<T>>().ok().filter(|array| array.is_c_contiguous()).ok_or_else(unfit)?;
    work(array.try_readwrite().map_err(|_| unfit())?.as_slice_mut().map_err(|_| unfit())?)
}

/// Lends out the bytes of any object that has a buffer, without copying them.
pub(super) fn with_bytes<R>(object: &Bound<'_, PyAny>, work: impl FnOnce(&[u8]) -> Raises<R>) -> Raises<R> {
    static FROM_BUFFER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return work(bytes.as_bytes());
    }
    load_numpy(object.py())?;
    let array = FROM_BUFFER.import(object.py(), "numpy", "frombuffer")?.call1((object, "uint8"))?;
    work(array.extract::<PyReadonlyArray1<'_, u8>>()?.as_slice()?)
}

/// What an integer, slice or list of integers for each dimension picks, and the shape of the result.
///
/// An integer drops its dimension. If `paired`, the last two are lists that name points.
pub(super) fn picks(key: &[Bound<'_, PyAny>], paired: bool, shape: &[usize]) -> Raises<(Picks, Vec<usize>)> {
    let (mut axes, mut result) = (Vec::with_capacity(key.len()), Vec::with_capacity(key.len()));
    for (item, &length) in key.iter().zip(shape) {
        // What is still out of range is refused with the whole selection.
        let from_start = |index: i64| (if index < 0 { index + length as i64 } else { index }) as usize;
        let pick = if let Ok(slice) = item.cast::<PySlice>() {
            let slice = slice.indices(length as isize)?;
            match usize::try_from(slice.step) {
                Ok(step) => Pick::Stride { start: slice.start as usize, step, count: slice.slicelength },
                Err(_) => Pick::List(
                    (0..slice.slicelength as isize)
                        .map(|at| (slice.start + at * slice.step) as usize)
                        .collect(),
                ),
            }
        } else if item.is_instance_of::<PyInt>() {
            axes.push(Pick::Stride { start: from_start(item.extract()?), step: 1, count: 1 });
            continue;
        } else {
            load_numpy(item.py())?;
            Pick::List(
                item.extract::<PyReadonlyArray1<'_, i64>>()?
                    .as_array()
                    .iter()
                    .copied()
                    .map(from_start)
                    .collect(),
            )
        };
        result.push(pick.count());
        axes.push(pick);
    }
    result.truncate(result.len().saturating_sub(usize::from(paired)));
    let picks = Picks { axes, paired };
    picks.check(shape, result.iter().copied().fold(1, usize::saturating_mul))?;
    Ok((picks, result))
}
