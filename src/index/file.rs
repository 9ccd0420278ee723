//! One source file's record in the index, with its problems, and its columns in Parquet.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::damaged;
use super::table::{Schema, TableColumns};
use crate::Result;
use crate::source::Compression;

/// One file that was scanned, GRIB or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileRecord {
    /// Relative to the index where it can be. [`super::Index::location_of`] resolves it.
    pub path: String,
    /// The size as stored.
    pub size: u64,
    /// The modification time or entity tag at the scan.
    pub validator: String,
    /// What must be inflated to reach its fields.
    pub compression: Compression,
    /// The GRIB fields that were found, filtered out or not.
    pub found: u64,
    /// What was skipped or is in doubt.
    pub problems: Vec<Problem>,
    /// The name of the index's file that holds its fields' seek points; empty if none does.
    pub seek_file: String,
    /// The size of that file; `None` until its fields have been read for seek points.
    pub seek_size: Option<u64>,
}

impl FileRecord {
    /// Whether it holds no GRIB, whole or damaged.
    pub(crate) fn is_passed_over(&self) -> bool {
        self.found == 0 && self.problems.is_empty()
    }
}

/// Something that was skipped or is in doubt.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let cut = folder.path().join("cut.grib").display().to_string();
/// # std::fs::write(&cut, &std::fs::read("tests/released/format-1/grib/a.grib")?[..300])?;
/// let problems = gribzarr::Collection::open(&[cut], &Default::default())?.problems()?;
/// assert_eq!(problems[0].offset, 188);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// The file's path or URL. It is empty within a [`FileRecord`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub file: String,
    /// The message's offset.
    pub offset: u64,
    /// What became of the message.
    pub kind: ProblemKind,
    /// What is wrong.
    pub cause: String,
}

/// What became of a message with a [`Problem`].
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let cut = folder.path().join("cut.grib").display().to_string();
/// # std::fs::write(&cut, &std::fs::read("tests/released/format-1/grib/a.grib")?[..300])?;
/// let problems = gribzarr::Collection::open(&[cut], &Default::default())?.problems()?;
/// assert_eq!(problems[0].kind, gribzarr::ProblemKind::Skipped);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ProblemKind {
    /// It is damaged or past a limit, and was left out.
    Skipped,
    /// It has a place, but its points or values cannot be given.
    Doubt,
    /// Another field has its key and other values. Both have a place.
    Clash,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, offset {}: {}", self.file, self.offset, self.cause)
    }
}

pub(super) const SCHEMA: Schema<4, 5> = Schema {
    integers: ["size", "compression", "found", "seek_size"],
    texts: ["path", "validator", "problems", "seek_file", "inner_files"],
};

pub(super) fn to_columns(files: &[FileRecord]) -> TableColumns<4, 5> {
    let mut columns = TableColumns::with_capacity(files.len());
    for file in files {
        let (compression, inner_files) = file.compression.to_stored();
        let problems = serde_json::to_string(&file.problems).unwrap_or_default();
        columns.push(
            [file.size as i64, compression, file.found as i64, file.seek_size.map_or(-1, |size| size as i64)],
            [&file.path, &file.validator, &problems, &file.seek_file, &inner_files],
        );
    }
    columns
}

pub(super) fn from_columns(columns: &TableColumns<4, 5>) -> Result<Vec<FileRecord>> {
    let record = |at| {
        let [size, compression, found, seek_size] = columns.integers(at);
        let [path, validator, problems, seek_file, inner_files] = columns.texts(at);
        Some(FileRecord {
            path: path?.to_owned(),
            size: size.try_into().ok()?,
            validator: validator?.to_owned(),
            compression: Compression::from_stored(compression, inner_files?)?,
            found: found.try_into().ok()?,
            problems: serde_json::from_str(problems?).ok()?,
            seek_file: seek_file?.to_owned(),
            seek_size: seek_size.try_into().ok(),
        })
    };
    (0..columns.len())
        .map(|at| record(at).ok_or_else(|| damaged("a file's record is out of range")))
        .collect()
}
