//! Scanning on a `concurrent.futures` executor or a Dask cluster.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use super::errors::Watch;
use super::reader::Credentials;
use crate::parallel::{Monitor, Stop};
use crate::python::errors::Raises;
use crate::source::Storage;
use crate::update::{ScanTask, Scanned, Scanner};
use crate::{Error, Result};

/// Hands each task to a Python executor.
pub(super) struct ExecutorScanner<'a> {
    pub(super) executor: &'a Py<PyAny>,
    pub(super) credentials: &'a Credentials,
    pub(super) watch: &'a Watch,
}

fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::io("encode a scan", error))
}

fn parse<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|_| other_version())
}

fn other_version() -> Error {
    Error::usage("the workers have another version of gribzarr; install the same on all")
}

impl Scanner for ExecutorScanner<'_> {
    fn scan(&self, tasks: &[ScanTask], _: &Storage, monitor: &dyn Monitor) -> Result<Vec<Scanned>> {
        let mut futures = Vec::new();
        let mut run = || {
            for task in tasks {
                let task = encode(&(env!("CARGO_PKG_VERSION"), self.credentials, task))?;
                futures.push(self.watch.call(|py| {
                    let scan = py.import("gribzarr._index")?.getattr("scan")?;
                    Ok(self.executor.call_method1(py, "submit", (scan, PyBytes::new(py, &task)))?)
                })?);
            }
            let result = |(done, future): (u64, &Py<PyAny>)| {
                monitor.tick("Scanning", done, tasks.len() as u64)?;
                parse(
                    &self
                        .watch
                        .call(|py| Ok(future.call_method0(py, "result")?.extract::<PyBackedBytes>(py)?))?,
                )
            };
            (0..).zip(&futures).map(result).collect()
        };
        let results: Result<_> = run();
        Python::attach(|py| {
            for future in futures.into_iter().filter(|_| results.is_err()) {
                future.call_method0(py, "cancel").ok();
            }
        });
        results
    }
}

/// Runs one task, on a worker.
#[pyfunction]
fn scan(py: Python<'_>, task: &[u8]) -> Raises<Vec<u8>> {
    Ok(py.detach(|| {
        let (version, credentials, task): (String, Credentials, ScanTask) = parse(task)?;
        if version != env!("CARGO_PKG_VERSION") {
            return Err(other_version());
        }
        encode(&task.run(&credentials.storage()?, &Stop::default())?)
    })?)
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(scan, module)?)
}
