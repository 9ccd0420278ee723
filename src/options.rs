//! What users can ask for: the command's flags, which are also Python's keyword arguments.

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::inventory::{Filters, parse_duration};
use crate::source::Storage;
use crate::{Error, Result};

/// Everything that steers indexing and opening.
#[derive(Clone, Debug, Default, Serialize, Deserialize, Args)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct Options {
    /// How fields are laid out.
    #[command(flatten, next_help_heading = "Layout")]
    #[serde(flatten)]
    pub view: View,
    /// Which fields are kept.
    #[command(flatten, next_help_heading = "Filters")]
    #[serde(flatten)]
    pub filters: Filters,
    /// Fail at the first damaged or doubtful message
    #[arg(long, help_heading = "Scanning")]
    pub strict: bool,
    /// Read the data once and store restart points, for fast cutouts
    #[arg(long, help_heading = "Scanning")]
    pub seek_points: bool,
    /// Read every file again, and take this release's names and meanings
    #[arg(long, help_heading = "Scanning")]
    pub rescan: bool,
    /// Take files that have gone out of the index
    #[arg(long, help_heading = "Scanning")]
    pub prune: bool,
    /// Pass over files and folders that match this glob, such as '*.idx' or old/
    #[arg(long, value_name = "GLOB", help_heading = "Scanning")]
    pub exclude: Vec<String>,
    /// A CSV table of your own names and units
    #[arg(long = "table", alias = "tables", value_name = "FILE", help_heading = "Scanning")]
    pub tables: Vec<String>,
    /// A setting for remote storage, such as region=us-east-1
    #[arg(long = "storage-option", value_name = "KEY=VALUE", value_parser = key_and_value, help_heading = "Remote")]
    pub storage_options: Vec<(String, String)>,
    /// A path or URL prefix that a remote index may refer to
    #[arg(long, value_name = "PREFIX", help_heading = "Remote")]
    pub allow: Vec<String>,
}

#[expect(clippy::unnecessary_wraps, reason = "clap takes a fallible parser")]
fn key_and_value(text: &str) -> Result<(String, String), std::convert::Infallible> {
    // Never an error, which would print a value that may be a secret. A bare key is a switch.
    let (key, value) = text.split_once('=').unwrap_or((text, "true"));
    Ok((key.trim().to_owned(), value.to_owned()))
}

impl Options {
    /// Reads a JSON object of options, and refuses names that are not options.
    pub fn from_json(json: &str) -> Result<Self> {
        let given: Map<String, Value> =
            serde_json::from_str(json).map_err(|_| Error::usage("options must be a JSON object"))?;
        let names = if given.is_empty() { Vec::new() } else { Self::names() };
        for (name, value) in &given {
            if !names.contains(name) {
                return Err(Error::usage(format!(
                    "there is no option {name:?}; the options are {}",
                    names.join(", ")
                )));
            }
            // One at a time, so that the error can name the option.
            Self::deserialize(json!({name: value}))
                .map_err(|error| Error::usage(format!("{name}: {error}")))?;
        }
        Self::deserialize(given).map_err(|error| Error::usage(error.to_string()))
    }

    /// The keys that [`Self::from_json`] takes.
    pub fn names() -> Vec<String> {
        let all = serde_json::to_value(Self::default()).unwrap_or_default();
        all.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect()
    }

    /// The way to files, with these credentials and permissions.
    pub fn storage(&self) -> Result<Storage> {
        Storage::new(&self.storage_options.iter().cloned().collect(), &self.allow)
    }
}

/// How fields are laid out. An index keeps these; `None` takes its choice, or else the default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
pub struct View {
    /// Lay out by reference time and step (the default), or by valid time alone
    #[arg(long, value_enum, ignore_case = true)]
    pub time_axis: Option<TimeAxis>,
    /// Round reference times to the nearest multiple of this, such as 2min
    #[arg(long, value_name = "DURATION")]
    pub round_time: Option<String>,
    /// Never shorten variables' names
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub full_names: Option<bool>,
    /// The type of values (the default is float32)
    #[arg(long, value_enum, ignore_case = true)]
    pub dtype: Option<FloatType>,
    /// Read a producer's no-data codes as NaN (the default is true)
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub mask_sentinels: Option<bool>,
}

impl View {
    /// These choices, and `stored` for the rest.
    pub fn or(&self, stored: &Self) -> Self {
        Self {
            time_axis: self.time_axis.or(stored.time_axis),
            round_time: self.round_time.clone().or_else(|| stored.round_time.clone()),
            full_names: self.full_names.or(stored.full_names),
            dtype: self.dtype.or(stored.dtype),
            mask_sentinels: self.mask_sentinels.or(stored.mask_sentinels),
        }
    }

    /// The seconds to which reference times are rounded; 1 leaves them alone.
    pub fn rounding(&self) -> Result<i64> {
        match self.round_time.as_deref().map(parse_duration).transpose()? {
            None | Some(0) => Ok(1),
            Some(seconds @ 1..=0xffff_ffff) => Ok(seconds),
            Some(_) => Err(Error::usage("round_time must be a positive duration, such as 2min")),
        }
    }
}

/// The time dimensions of a dataset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum TimeAxis {
    /// `time` by `step`: every field has a place.
    #[default]
    Reference,
    /// `valid_time`: the shortest step at each time.
    Valid,
}

/// The type of decoded values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum FloatType {
    /// Rounded once from double precision.
    #[default]
    Float32,
    /// As computed.
    Float64,
}
