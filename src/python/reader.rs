//! An open collection, and the ways to get one: by indexing, by opening, and from a pickle.

use std::ffi::OsString;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use serde::{Deserialize, Serialize};

use super::arrays::{empty, picks, with_elements};
use super::cuda::{Job, On};
use super::errors::Watch;
use super::executor::ExecutorScanner;
use super::fields::Columns;
use super::lent::Lent;
use super::options::{Keywords, texts};
use crate::collection::{self, Indexing};
use crate::dataset::{Array, DataType, Node};
use crate::index::{Index, Origin};
use crate::inventory::Filter;
use crate::options::View;
use crate::python::errors::Raises;
use crate::read::{self, Pick, Picks};
use crate::report::Overview;
use crate::source::{self, Storage};
use crate::update::{LocalScanner, Scanner};
use crate::{Error, Options, Result};

/// What another process needs to reach the same files. It holds secrets, so it goes only to workers.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Credentials {
    storage_options: Vec<(String, String)>,
    allow: Vec<String>,
    /// The typed URLs that carry a login or a signature, and the locations of lent files.
    urls: Vec<String>,
}

impl Credentials {
    fn new<'a>(options: &Options, typed: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let urls = typed.into_iter().filter(|typed| {
            source::is_lent(typed) || (source::is_remote(typed) && typed.contains(['@', '?']))
        });
        // A worker may start in another folder.
        let storage = options.storage()?;
        let absolute = |prefix: &String| {
            if source::is_remote(prefix) { Ok(prefix.clone()) } else { storage.locate(prefix) }
        };
        let allow = options.allow.iter().map(absolute).collect::<Result<_>>()?;
        Ok(Self { storage_options: options.storage_options.clone(), allow, urls: urls.cloned().collect() })
    }

    pub(super) fn storage(&self) -> Result<Storage> {
        let storage = Storage::new(&self.storage_options.iter().cloned().collect(), &self.allow)?;
        self.urls.iter().try_for_each(|url| storage.locate(url).map(drop))?;
        Ok(storage)
    }
}

/// One version of one index in one layout: all that a pickle holds, but for an index in memory.
#[derive(Serialize, Deserialize)]
struct Handle {
    base: Option<String>,
    origin: Origin,
    view: View,
    credentials: Credentials,
}

/// An index and its layout.
#[pyclass(frozen, weakref, module = "gribzarr._core")]
pub(super) struct Reader {
    pub(super) inner: Arc<read::Reader>,
    credentials: Credentials,
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::io("encode JSON", error))
}

impl Reader {
    fn read_picks<'py>(
        &self,
        py: Python<'py>,
        array: &Array,
        picks: &Picks,
        shape: &[usize],
        on: On,
    ) -> Raises<Bound<'py, PyAny>> {
        if let Some(out) =
            Job::Variable(&self.inner, array, picks).fill_new(py, shape, array.data_type, on)?
        {
            return Ok(out);
        }
        let out = empty(py, shape, array.data_type)?;
        let read =
            |bytes: &mut [u8]| Watch::run(py, false, |watch| self.inner.read(array, picks, bytes, watch));
        match array.data_type {
            DataType::Float32 => with_elements(&out, |out: &mut [f32]| read(bytemuck::cast_slice_mut(out))),
            DataType::Float64 => with_elements(&out, |out: &mut [f64]| read(bytemuck::cast_slice_mut(out))),
            DataType::Int64 => with_elements(&out, |out: &mut [i64]| read(bytemuck::cast_slice_mut(out))),
        }?;
        Ok(out)
    }
}

#[pymethods]
impl Reader {
    /// Opens a stored index, or else indexes GRIB sources in memory.
    #[staticmethod]
    fn open(py: Python<'_>, sources: Vec<OsString>, options: Keywords) -> Raises<Self> {
        let (sources, options) = (texts(sources), options.0);
        let inner = Watch::run(py, true, |watch| collection::open(&sources, &options, watch))?;
        Ok(Self { inner: inner.into(), credentials: Credentials::new(&options, &sources)? })
    }

    /// Scans sources into an index, and gives it with the counts of changes as JSON.
    #[staticmethod]
    fn index(
        py: Python<'_>,
        sources: Vec<OsString>,
        output: Option<OsString>,
        remove: Vec<OsString>,
        options: Keywords,
        executor: Option<Py<PyAny>>,
    ) -> Raises<(Self, String)> {
        let (sources, output, remove) = (texts(sources), output.map(source::typed_text), texts(remove));
        let options = options.0;
        let credentials = Credentials::new(&options, sources.iter().chain(&output))?;
        let (inner, changes) = Watch::run(py, true, |watch| {
            let elsewhere = executor.as_ref().map(|executor| ExecutorScanner {
                executor,
                credentials: &credentials,
                watch,
            });
            let scanner = elsewhere.as_ref().map_or(&LocalScanner as &dyn Scanner, |scanner| scanner);
            let (sources, remove, output) = (&sources, &remove, output.as_deref());
            Indexing { sources, remove, output, options: &options, scanner, monitor: watch }.run()
        })?;
        Ok((Self { inner: inner.into(), credentials }, json(&changes)?))
    }

    /// Opens what [`Self::handle`] names.
    #[staticmethod]
    fn reopen(py: Python<'_>, handle: &str, contents: Option<Vec<(String, Vec<u8>)>>) -> Raises<Self> {
        Watch::run(py, false, |watch| {
            let Handle { base, origin, view, credentials } = serde_json::from_str(handle).map_err(|_| {
                Error::usage("this pickle is from another version of gribzarr; open the index again")
            })?;
            let storage = Arc::new(credentials.storage()?);
            let folder = if let Some(contents) = contents {
                let folder = source::folder_in_memory();
                folder.put(
                    &contents.into_iter().map(|(name, bytes)| (name, bytes.into())).collect::<Vec<_>>(),
                )?;
                folder
            } else {
                storage.folder(base.as_deref().unwrap_or_default())?
            };
            let mut index = Index::open_version(folder, &origin.version, base.as_deref(), &storage)?;
            for filters in &origin.filters {
                index = index.filtered(filters, watch)?;
            }
            Ok(Self { inner: read::Reader::new(index, &view)?.into(), credentials })
        })
    }

    /// The same index with another layout or fewer fields.
    fn with_options(&self, py: Python<'_>, options: Keywords) -> Raises<Self> {
        let mut options = options.0;
        options.view = options.view.or(self.inner.dataset().view());
        if !options.storage_options.is_empty() || !options.allow.is_empty() {
            return Err(Error::usage(
                "an open index keeps its storage_options and allow; open its location instead",
            )
            .into());
        }
        let inner =
            Watch::run(py, true, |watch| collection::lay_out(self.inner.index().again()?, &options, watch))?;
        Ok(Self { inner: inner.into(), credentials: self.credentials.clone() })
    }

    /// Names this version and layout. It may hold credentials.
    fn handle(&self) -> Raises<String> {
        let (index, view) = (self.inner.index(), self.inner.dataset().view().clone());
        let origin =
            index.origin().unwrap_or_else(|| Origin { version: index.version().into(), filters: Vec::new() });
        Ok(json(&Handle {
            base: index.base().map(str::to_owned),
            origin,
            view,
            credentials: self.credentials.clone(),
        })?)
    }

    /// Equal for readers of one dataset, and free of credentials.
    fn token(&self) -> Raises<String> {
        let index = self.inner.index();
        let choices = index.storage().remote().hash_of_hidden_choices();
        let identity = json(&(index.base(), index.version(), self.inner.dataset().view(), choices))?;
        Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(identity.as_bytes())))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Raises<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let (py, reader) = (this.py(), this.get());
        let index = reader.inner.index();
        let contents = index.origin().is_none().then(|| index.contents()).transpose()?;
        let contents = contents
            .as_ref()
            .map(|files| files.iter().map(|(name, bytes)| (name, &bytes[..])).collect::<Vec<_>>());
        let lent = Lent::all_in(index.storage());
        Ok((
            py.import("gribzarr._open")?.getattr("reopen")?,
            (reader.handle()?, contents, lent).into_pyobject(py)?,
        ))
    }

    /// Lets go of its open files and connections. A later read opens them again.
    fn close(&self, py: Python<'_>) {
        py.detach(|| self.inner.close());
    }

    /// The stored index's path or URL.
    #[getter]
    fn location(&self) -> Option<&str> {
        self.inner.index().base().filter(|_| !self.inner.index().is_in_memory())
    }

    /// The stored index, or else the first of its files, without credentials.
    #[getter]
    fn source(&self) -> Raises<String> {
        let index = self.inner.index();
        if let Some(base) = index.base() {
            return Ok(base.into());
        }
        let files =
            (!index.snapshot().parts.is_empty()).then(|| index.files(0)).transpose()?.unwrap_or_default();
        Ok(files.first().map(|file| index.location_of(file)).unwrap_or_default())
    }

    /// Whether reading its fields may cross a network.
    #[getter]
    fn is_remote(&self) -> bool {
        self.inner.index().is_remote()
    }

    /// The value of a key of the Zarr store.
    fn get(&self, py: Python<'_>, key: &str) -> Raises<Option<Vec<u8>>> {
        Ok(py.detach(|| self.inner.get(key))?)
    }

    fn contains(&self, py: Python<'_>, key: &str) -> Raises<bool> {
        Ok(py.detach(|| self.inner.contains(key))?)
    }

    /// Whether the key's value takes less time to read than a thread takes to wake.
    ///
    /// With `selection`, only that part of a chunk is to be read.
    #[pyo3(signature = (key, selection = None))]
    fn is_quick(&self, key: &str, selection: Option<Vec<Bound<'_, PyAny>>>) -> bool {
        let array = key.split_once('/').and_then(|(name, _)| self.inner.dataset().array(name));
        let picks =
            selection.zip(array).and_then(|(selection, array)| picks(&selection, false, &array.chunks).ok());
        self.inner.is_quick(key, picks.as_ref().map(|(picks, _)| picks))
    }

    /// The names of the arrays.
    fn names(&self) -> Vec<&str> {
        self.inner.dataset().arrays().iter().map(|array| array.name.as_str()).collect()
    }

    /// The keys of one array.
    fn keys(&self, py: Python<'_>, name: &str) -> Raises<Vec<String>> {
        Watch::run(py, false, |_| self.inner.keys(self.inner.array(name)?))
    }

    /// The names directly in a folder of the store.
    fn children(&self, py: Python<'_>, folder: &str) -> Raises<Vec<String>> {
        Ok(py.detach(|| self.inner.children(folder))?)
    }

    /// How many of an array's last dimensions are a grid's.
    fn grid_rank(&self, name: &str) -> Raises<usize> {
        let array = self.inner.array(name)?;
        Ok(array.shape.len() - array.variable().map_or(0, crate::dataset::Variable::leading_rank))
    }

    /// Reads what an integer, slice or list for each dimension picks.
    #[pyo3(signature = (name, key, paired, on = On::default()))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        key: Vec<Bound<'py, PyAny>>,
        paired: bool,
        on: On,
    ) -> Raises<Bound<'py, PyAny>> {
        let array = self.inner.array(name)?;
        let (picks, shape) = picks(&key, paired, &array.shape)?;
        self.read_picks(py, array, &picks, &shape, on)
    }

    /// As [`Self::read`], within the field that has this key of the store.
    #[pyo3(signature = (chunk, key, paired, on = On::default()))]
    fn read_chunk<'py>(
        &self,
        py: Python<'py>,
        chunk: &str,
        key: Vec<Bound<'py, PyAny>>,
        paired: bool,
        on: On,
    ) -> Raises<Bound<'py, PyAny>> {
        let Some(Node::Chunk(array, chunk)) = self.inner.dataset().node(chunk) else {
            return Err(Error::usage(format!("{chunk} is not the key of a chunk")).into());
        };
        let (mut picks, shape) = picks(&key, paired, &array.chunks)?;
        let leading = array.variable().map_or(0, crate::dataset::Variable::leading_rank);
        for (pick, &start) in picks.axes[..leading].iter_mut().zip(&chunk) {
            *pick = Pick::Stride { start, step: 0, count: pick.count() };
        }
        self.read_picks(py, array, &picks, &shape, on)
    }

    /// The columns of the table of fields that pass the filters in `options`.
    fn fields<'py>(&self, py: Python<'py>, options: Keywords) -> Raises<Bound<'py, PyDict>> {
        let filter = Filter::new(&options.0.filters)?;
        Watch::run(py, false, |_| Columns::of(&self.inner, &filter))?.into_dict(py)
    }

    /// What was skipped or is in doubt, as JSON.
    fn problems(&self, py: Python<'_>) -> Raises<String> {
        Watch::run(py, false, |_| json(&self.inner.index().problems()?))
    }

    /// The problems in one sentence.
    fn warning(&self, py: Python<'_>) -> Raises<Option<String>> {
        Ok(py.detach(|| self.inner.index().warning())?)
    }

    /// A sentence for each term of the filters in `options` that no field matches.
    fn unmatched_terms(&self, py: Python<'_>, options: Keywords) -> Raises<Vec<String>> {
        Watch::run(py, false, |_| self.inner.index().unmatched_terms(&options.0.filters))
    }

    /// What `gribzarr info` prints.
    fn overview(&self, py: Python<'_>) -> Raises<String> {
        Ok(Watch::run(py, false, |_| Overview::of(&self.inner))?.to_string())
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Reader>()
}
