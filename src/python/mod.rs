//! The extension module `gribzarr._core`. Blocking calls release the interpreter.
#![expect(clippy::needless_pass_by_value, reason = "pyo3 hands over owned arguments")]

mod arrays;
mod cuda;
mod decode;
mod errors;
mod executor;
mod export;
mod fields;
mod geo;
mod keys;
mod lent;
mod options;
mod reader;

use std::ffi::OsString;

use pyo3::prelude::*;

use crate::python::errors::Raises;
use crate::{cli, parallel};

/// Sets the number of threads that decode and scan. The default is `GRIBZARR_THREADS`, or else all cores.
#[pyfunction]
fn set_threads(threads: i64) -> Raises<()> {
    Ok(parallel::set_threads(threads.try_into().unwrap_or(0))?)
}

/// The number of threads that decode and scan.
#[pyfunction]
fn threads() -> Raises<usize> {
    Ok(parallel::threads()?)
}

/// The SIMD instruction set that the decoders use.
#[pyfunction]
fn instruction_set() -> Raises<&'static str> {
    Ok(crate::decode::instruction_set()?)
}

/// Runs the command, and gives its exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cli::run(arguments))
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(threads, module)?)?;
    module.add_function(wrap_pyfunction!(instruction_set, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(arrays::load_numpy, module)?)?;
    module.add_class::<lent::Lent>()?;
    cuda::register(module)?;
    decode::register(module)?;
    executor::register(module)?;
    export::register(module)?;
    geo::register(module)?;
    keys::register(module)?;
    options::register(module)?;
    reader::register(module)
}
