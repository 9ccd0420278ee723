//! Exports, and what the codecs of other projects' stores need.

use std::collections::HashMap;
use std::path::Path;

use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::{PyImportError, PyKeyboardInterrupt};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::arrays::with_bytes;
use super::decode::decode_whole;
use super::errors::Watch;
use super::reader::Reader;
use crate::dataset::{Array, CodecConfig};
use crate::export::{self, Chunk, ExportOptions, Icechunk, References};
use crate::python::errors::Raises;
use crate::read::Message;
use crate::{Error, ErrorKind, Result};

/// References go to Python this many at a time.
const BATCH: usize = 1 << 16;

/// Writes an export, and gives its report as JSON.
#[pyfunction]
#[pyo3(signature = (reader, output, *, format, rewrite_prefix, zarr_format, check))]
fn write_export(
    reader: &Bound<'_, Reader>,
    output: &str,
    format: Option<&str>,
    rewrite_prefix: Vec<(String, String)>,
    zarr_format: Option<u8>,
    check: bool,
) -> Raises<String> {
    let format = format.map(str::parse).transpose()?;
    let options = ExportOptions { format, rewrite_prefix, zarr_format, no_check: !check };
    let inner = &reader.get().inner;
    let report = Watch::run(reader.py(), true, |watch| export::write(inner, output, &options, watch))?;
    Ok(serde_json::json!(report).to_string())
}

/// Hands the arrays and chunks of one file to a `gribzarr._export.Sink`, and gives the group's attributes as JSON.
#[pyfunction]
fn feed_file(reader: &Reader, file: &str, sink: Bound<'_, PyAny>) -> Raises<String> {
    let (py, sink) = (sink.py(), sink.unbind());
    Watch::run(py, false, |watch| {
        let options = ExportOptions { no_check: true, ..ExportOptions::default() };
        let references = References::new(&reader.inner, &options, &std::env::temp_dir(), watch)?;
        let location = reader.inner.index().storage().locate(file)?;
        if references.paths() != [&location] {
            return Err(
                Error::usage("the parser takes one GRIB file; export a collection instead").in_file(location)
            );
        }
        feed(&references, &|call| watch.call(|py| call(sink.bind(py))))?;
        Ok(serde_json::json!(references.dataset().attributes()).to_string())
    })
}

/// Runs a function on a sink, with the interpreter attached.
type WithSink<'a> = dyn Fn(&dyn Fn(&Bound<'_, PyAny>) -> Raises<()>) -> Result<()> + 'a;

fn feed(references: &References<'_>, with_sink: &WithSink<'_>) -> Result<()> {
    for array in references.dataset().arrays() {
        let metadata = references.metadata(array).to_string();
        with_sink(&|sink| Ok(sink.call_method1("begin", (&array.name, &metadata)).map(drop)?))?;
        feed_array(references, array, with_sink)?;
    }
    Ok(())
}

fn feed_array(references: &References<'_>, array: &Array, with_sink: &WithSink<'_>) -> Result<()> {
    let mut batch = Vec::new();
    let flush = |batch: &mut Vec<(usize, String, u64, u64)>| {
        let batch = std::mem::take(batch);
        with_sink(&|sink| Ok(sink.call_method1("refer", (&batch,)).map(drop)?))
    };
    references.visit(array, |position, chunk| match chunk {
        Chunk::Stored(bytes) => with_sink(&|sink| {
            Ok(sink.call_method1("store", (position, PyBytes::new(sink.py(), bytes))).map(drop)?)
        }),
        Chunk::Reference { path, offset, length } => {
            batch.push((position, path.to_owned(), offset, length));
            if batch.len() == BATCH { flush(&mut batch) } else { Ok(()) }
        }
    })?;
    if batch.is_empty() { Ok(()) } else { flush(&mut batch) }
}

/// Icechunk, through `gribzarr._export_icechunk`.
struct IcechunkPackage;

/// The command has no Python caller to raise an exception in, so each becomes an error.
fn with_icechunk<T>(call: impl FnOnce(Bound<'_, PyModule>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| {
        py.import("gribzarr._export_icechunk").and_then(call).map_err(|exception| {
            let cause = exception.value(py).to_string();
            if exception.is_instance_of::<PyKeyboardInterrupt>(py) {
                Error::new(ErrorKind::Interrupted, "interrupted")
            } else if exception.is_instance_of::<PyImportError>(py) {
                Error::unsupported(format!(
                    "{cause}; run `pip install 'gribzarr[icechunk]'` with Python 3.12 or later"
                ))
            } else {
                Error::io("write to Icechunk", cause).caused_by(exception)
            }
        })
    })
}

impl Icechunk for IcechunkPackage {
    fn is_export(&self, output: &Path) -> Result<bool> {
        with_icechunk(|module| module.call_method1("is_export", (output,))?.extract())
    }

    fn write(
        &self,
        references: &References<'_>,
        repository: &Path,
        options: &ExportOptions,
    ) -> Result<Vec<String>> {
        // A file that is still to be copied to its new prefix will be newer than the export.
        let is_guarded = options.rewrite_prefix.is_empty();
        let root = references.dataset().metadata().to_string();
        let (paths, mut sites) = (references.paths(), HashMap::new());
        for path in &paths {
            let bucket = path.strip_prefix("s3://").and_then(|rest| rest.split('/').next());
            if let Some(bucket) = bucket.filter(|bucket| !sites.contains_key(bucket)) {
                let is_rewritten = options.rewrite_prefix.iter().any(|(_, new)| path.starts_with(new));
                sites.insert(bucket, references.storage().remote().s3_site(path, !is_rewritten)?);
            }
        }
        let arguments = (repository, root, &paths, sites, is_guarded);
        let writer = with_icechunk(|module| Ok(module.call_method1("Writer", arguments)?.unbind()))?;
        let fed = feed(references, &|call| with_icechunk(|module| Ok(call(writer.bind(module.py()))?)));
        let finish = |()| with_icechunk(|module| writer.bind(module.py()).call_method0("finish")?.extract());
        let outcome = fed.and_then(finish);
        let closed = with_icechunk(|module| writer.bind(module.py()).call_method0("close").map(drop));
        outcome.and_then(|containers| closed.map(|()| containers))
    }
}

/// The first field of a message, with a row for each stored line.
#[pyfunction]
fn decode_as_stored<'py>(chunk: &Bound<'py, PyAny>, is_double: bool) -> Raises<Bound<'py, PyAny>> {
    with_bytes(chunk, |bytes| {
        let config = CodecConfig::default();
        let (message, _) = Message::parse_as_stored(bytes, &config)?;
        decode_whole(chunk.py(), &message, is_double)
    })
}

/// The layout of the grid of a message's first field.
#[pyfunction]
fn grid_layout<'py>(chunk: &Bound<'py, PyAny>) -> Raises<Bound<'py, PyDict>> {
    let grid = with_bytes(chunk, |bytes| Ok(Message::parse_as_stored(bytes, &CodecConfig::default())?.1))?;
    let (order, layout) = (grid.point_order(None), PyDict::new(chunk.py()));
    layout.set_item("shape", (order.rows, order.columns))?;
    layout.set_item("column_major", order.column_major)?;
    layout.set_item("northward", grid.direction().is_some_and(|direction| direction.northward))?;
    layout.set_item("has_axes", grid.dimensions()[0].0 == "latitude")?;
    layout.set_item(
        "is_rotated",
        grid.variable_attributes()["GRIB_gridType"].to_string().contains("rotated"),
    )?;
    Ok(layout)
}

/// The latitudes or longitudes of that grid: its axis if it has one, or else one for each point.
#[pyfunction]
fn grid_coordinate<'py>(chunk: &Bound<'py, PyAny>, name: &str) -> Raises<Bound<'py, PyArray1<f64>>> {
    let grid = with_bytes(chunk, |bytes| Ok(Message::parse_as_stored(bytes, &CodecConfig::default())?.1))?;
    let axis = grid.dimensions().into_iter().find(|(dimension, _)| *dimension == name);
    let length = axis.map_or(grid.points(), |(_, length)| length);
    let mut values = crate::decode::zeroed(length)?;
    chunk.py().detach(|| grid.coordinate_values(name, &mut (0..length), &mut values))?;
    Ok(values.into_pyarray(chunk.py()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    export::ICECHUNK.get_or_init(|| &IcechunkPackage);
    module.add_function(wrap_pyfunction!(write_export, module)?)?;
    module.add_function(wrap_pyfunction!(feed_file, module)?)?;
    module.add_function(wrap_pyfunction!(decode_as_stored, module)?)?;
    module.add_function(wrap_pyfunction!(grid_layout, module)?)?;
    module.add_function(wrap_pyfunction!(grid_coordinate, module)?)
}
