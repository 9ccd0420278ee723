//! What users can ask for. The command's flags and Python's keywords have the same names.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::inventory::{Filters, parse_duration};
use crate::source::Storage;
use crate::{Error, Result};

/// Everything that steers indexing and opening.
///
/// ```
/// let mut options = gribzarr::Options::default();
/// options.filters.steps = vec!["0..48".into()];
/// options.storage_options = vec![("region".into(), "us-east-1".into())];
/// # let sources = ["tests/released/format-1/grib/a.grib"];
/// let collection = gribzarr::Collection::open(&sources, &options)?;
/// # assert!(collection.variables().count() > 0);
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
#[non_exhaustive]
pub struct Options {
    /// How fields are laid out.
    pub view: View,
    /// Which fields are kept.
    pub filters: Filters,
    /// Fail at the first damaged or doubtful message.
    pub strict: bool,
    /// Read the data once and store restart points, for fast cutouts.
    pub seek_points: bool,
    /// Read every file again, and take this release's names and meanings.
    pub rescan: bool,
    /// Take files that have gone out of the index.
    pub prune: bool,
    /// Globs of files and folders to pass over.
    pub exclude: Vec<String>,
    /// CSV files of your own names and units.
    pub tables: Vec<String>,
    /// Settings for remote storage, each a key and a value.
    pub storage_options: Vec<(String, String)>,
    /// Paths and URL prefixes that a remote index may refer to.
    pub allow: Vec<String>,
}

impl std::fmt::Debug for Options {
    /// Leaves out what may hold a credential.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options")
            .field("view", &self.view)
            .field("filters", &self.filters)
            .finish_non_exhaustive()
    }
}

impl Options {
    /// The way to files, with these credentials and permissions.
    pub(crate) fn storage(&self) -> Result<Storage> {
        Storage::new(&self.storage_options.iter().cloned().collect(), &self.allow)
    }
}

/// How fields are laid out. An index keeps these choices; `None` takes the index's, or else the default.
///
/// ```
/// let mut options = gribzarr::Options::default();
/// options.view.round_time = Some("2min".into());
/// # let sources = ["tests/released/format-1/grib/a.grib"];
/// let collection = gribzarr::Collection::open(&sources, &options)?;
/// # assert!(collection.variable("time")?.read_all::<i64>()?.iter().all(|time| time % 120 == 0));
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct View {
    /// The time dimensions.
    pub time_axis: Option<TimeAxis>,
    /// Round reference times to the nearest multiple of this, such as `2min`.
    pub round_time: Option<String>,
    /// Never shorten the names of variables.
    pub full_names: Option<bool>,
    /// The type of values.
    pub dtype: Option<FloatType>,
    /// Read a producer's no-data codes as NaN. The default is true.
    pub mask_sentinels: Option<bool>,
}

impl View {
    /// These choices, and `stored` for the rest.
    pub(crate) fn or(&self, stored: &Self) -> Self {
        Self {
            time_axis: self.time_axis.or(stored.time_axis),
            round_time: self.round_time.clone().or_else(|| stored.round_time.clone()),
            full_names: self.full_names.or(stored.full_names),
            dtype: self.dtype.or(stored.dtype),
            mask_sentinels: self.mask_sentinels.or(stored.mask_sentinels),
        }
    }

    /// The seconds to which reference times are rounded; 1 leaves them alone.
    pub(crate) fn rounding(&self) -> Result<i64> {
        match self.round_time.as_deref().map(parse_duration).transpose()? {
            None | Some(0) => Ok(1),
            Some(seconds @ 1..=0xffff_ffff) => Ok(seconds),
            Some(_) => Err(Error::usage("round_time must be a positive duration, such as 2min")),
        }
    }
}

/// The time dimensions of a dataset.
///
/// ```
/// let mut options = gribzarr::Options::default();
/// options.view.time_axis = Some(gribzarr::TimeAxis::Valid);
/// # let sources = ["tests/released/format-1/grib/a.grib"];
/// let collection = gribzarr::Collection::open(&sources, &options)?;
/// assert_eq!(collection.variable("valid_time")?.dimensions(), ["valid_time"]);
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TimeAxis {
    /// `time` by `step`: every field has a place.
    #[default]
    Reference,
    /// `valid_time`: the shortest step at each time.
    Valid,
}

impl FromStr for TimeAxis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "reference" => Ok(Self::Reference),
            "valid" => Ok(Self::Valid),
            _ => Err(Error::usage(format!("time_axis must be reference or valid, not {text:?}"))),
        }
    }
}

/// The type of decoded values.
///
/// ```
/// let mut options = gribzarr::Options::default();
/// options.view.dtype = Some(gribzarr::FloatType::Float64);
/// # let sources = ["tests/released/format-1/grib/a.grib"];
/// let collection = gribzarr::Collection::open(&sources, &options)?;
/// assert!(collection.variables().all(|variable| variable.data_type() == "float64"));
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FloatType {
    /// Rounded once from double precision.
    #[default]
    Float32,
    /// As computed.
    Float64,
}

impl FromStr for FloatType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "float32" => Ok(Self::Float32),
            "float64" => Ok(Self::Float64),
            _ => Err(Error::usage(format!("dtype must be float32 or float64, not {text}"))),
        }
    }
}
