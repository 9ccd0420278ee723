//! Telling what an export may replace: nothing, or what an earlier export wrote.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::Error;

/// The key that marks an export as gribzarr's own, and so as safe to replace.
pub(super) const MARK: &str = "gribzarr_export";

/// Whether `path` is absent or empty, so that writing there loses nothing.
pub(super) fn is_vacant(path: &Path) -> bool {
    match fs::symlink_metadata(path) {
        Err(error) => matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        Ok(found) if found.is_file() => found.len() == 0,
        Ok(_) => fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()),
    }
}

/// How the JSON of every export starts.
pub(super) fn opening() -> String {
    format!(r#"{{"{MARK}":"#)
}

/// Whether `path` is a file that starts with [`opening`].
pub(super) fn is_marked(path: &Path) -> bool {
    let mut start = vec![0; opening().len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == opening().as_bytes()
}

pub(super) fn taken() -> Error {
    Error::usage(
        "this exists and is not just an export of the same format; remove it or choose another output",
    )
}
