//! An open collection.

use std::fmt;
use std::sync::Arc;

use super::{Variable, owned};
use crate::index::Problem;
use crate::parallel::Unmonitored;
use crate::read::Reader;
use crate::{Options, Result, collection};

/// GRIB files as one dataset of named arrays. Clones share it, and any thread may read from it.
///
/// ```
/// use gribzarr::{Collection, Options};
///
/// let collection = Collection::open(&["tests/released/format-1/grib/a.grib"], &Options::default())?;
/// let temperature = collection.variable("t")?;
/// assert_eq!(temperature.dimensions(), ["time", "step", "isobaricInhPa", "latitude", "longitude"]);
/// assert!(collection.variables().any(|variable| variable.name() == "t2m"));
/// assert!(collection.coordinates().any(|coordinate| coordinate.name() == "valid_time"));
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone)]
pub struct Collection(pub(crate) Arc<Reader>);

impl Collection {
    /// Opens a stored index, or else indexes GRIB files, folders, globs and URLs in memory.
    pub fn open(sources: &[impl AsRef<str>], options: &Options) -> Result<Self> {
        Ok(Self(collection::open(&owned(sources), options, &Unmonitored)?.into()))
    }

    /// The data variable or coordinate of this name.
    pub fn variable(&self, name: &str) -> Result<Variable<'_>> {
        Ok(Variable { reader: &self.0, array: self.0.array(name)? })
    }

    /// The arrays whose values are GRIB fields.
    pub fn variables(&self) -> impl Iterator<Item = Variable<'_>> {
        self.arrays().filter(|it| it.array.variable().is_some())
    }

    /// The arrays that label the variables: times, steps, levels, latitudes and so on.
    pub fn coordinates(&self) -> impl Iterator<Item = Variable<'_>> {
        self.arrays().filter(|it| it.array.variable().is_none())
    }

    /// The messages that were skipped or are in doubt, in file order.
    pub fn problems(&self) -> Result<Vec<Problem>> {
        self.0.index().problems()
    }

    fn arrays(&self) -> impl Iterator<Item = Variable<'_>> {
        self.0.dataset().arrays().iter().map(|array| Variable { reader: &self.0, array })
    }
}

impl fmt::Debug for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.variables()).finish()
    }
}
