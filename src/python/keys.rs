//! Header keys and extraction.

use pyo3::prelude::*;

use super::arrays::with_bytes;
use super::errors::Watch;
use super::options::Keywords;
use super::reader::Reader;
use crate::extract::{Destination, Inspection};
use crate::inventory::{Filter, header_keys};
use crate::message;
use crate::python::errors::Raises;
use crate::read::Listed;

/// The keys of each field of a message, as JSON.
#[pyfunction]
fn message_keys(message: &Bound<'_, PyAny>) -> Raises<Vec<String>> {
    with_bytes(message, |bytes| {
        let fields = message::fields_of_message(bytes)?;
        fields.iter().map(|headers| Ok(serde_json::Value::from(header_keys(headers)?).to_string())).collect()
    })
}

/// The named keys, or all, of each field that passes the filters in `options`, as JSON.
#[pyfunction]
fn field_keys(py: Python<'_>, reader: &Reader, names: Vec<String>, options: Keywords) -> Raises<String> {
    let filter = Filter::new(&options.0.filters)?;
    Watch::run(py, true, |watch| {
        let mut rows = Vec::new();
        let inspection = Inspection { keys: Some(&names), statistics: false };
        inspection.run(
            &reader.inner,
            &filter,
            watch,
            |_: &Listed<'_>| (),
            |(), found| {
                rows.push(serde_json::Value::from(found.keys).to_string());
                Ok(())
            },
        )?;
        Ok(format!("[{}]", rows.join(",")))
    })
}

/// Writes every field, and gives their number.
#[pyfunction]
fn extract(py: Python<'_>, reader: &Reader, path: &str, overwrite: bool) -> Raises<u64> {
    Watch::run(py, true, |watch| {
        Ok(crate::extract::extract(&reader.inner, Destination::File { path, overwrite }, watch)?.fields)
    })
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(message_keys, module)?)?;
    module.add_function(wrap_pyfunction!(field_keys, module)?)?;
    module.add_function(wrap_pyfunction!(extract, module)?)
}
