//! Writing and updating a stored index.

use super::{Collection, owned};
use crate::parallel::Unmonitored;
use crate::update::{Changes, Indexing, LocalScanner};
use crate::{Options, Result};

/// Writes an index, or brings one up to date. Only new and changed files are read.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let index = folder.path().join("forecast.gribzarr").display().to_string();
/// let builder = gribzarr::IndexBuilder::new(&index).sources(&["tests/released/format-1/grib"]);
/// let (collection, changes) = builder.build()?;
/// assert_eq!(changes.added, 3);
/// assert!(collection.variable("t").is_ok());
///
/// let removal = gribzarr::IndexBuilder::new(&index).remove(&["tests/released/format-1/grib/b.grib"]);
/// let (_, changes) = removal.build()?;
/// assert_eq!(changes.removed, 1);
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct IndexBuilder {
    location: String,
    sources: Vec<String>,
    remove: Vec<String>,
    options: Options,
}

impl IndexBuilder {
    /// Starts on the index in this folder or at this URL, which need not exist yet.
    pub fn new(location: impl Into<String>) -> Self {
        Self {
            location: location.into(),
            sources: Vec::new(),
            remove: Vec::new(),
            options: Options::default(),
        }
    }

    /// Sets the files, folders, globs and URLs to add or refresh.
    pub fn sources(self, sources: &[impl AsRef<str>]) -> Self {
        Self { sources: owned(sources), ..self }
    }

    /// Sets the files, folders and globs to take out.
    pub fn remove(self, sources: &[impl AsRef<str>]) -> Self {
        Self { remove: owned(sources), ..self }
    }

    /// Sets the filters, the layout and the other options.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Scans and publishes. It gives the new version of the index, and what changed in it.
    pub fn build(&self) -> Result<(Collection, Changes)> {
        let indexing = Indexing {
            sources: &self.sources,
            remove: &self.remove,
            output: Some(&self.location),
            options: &self.options,
            scanner: &LocalScanner,
            monitor: &Unmonitored,
        };
        let (reader, changes) = indexing.run()?;
        Ok((Collection(reader.into()), changes))
    }
}
