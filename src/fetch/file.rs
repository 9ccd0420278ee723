//! Whether a file is the one that was indexed, and what to tell the user if it is not.

use std::sync::Arc;

use crate::index::{FileRecord, Index};
use crate::source::{Entry, Source};
use crate::{Error, ErrorKind, Result};

/// How a file compares with its record in the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileState {
    /// It has the same size, and the same modification time or entity tag.
    Unchanged,
    /// Only its size is known to be the same. It may be a copy, which its fields' headers will show.
    Touched,
    /// It has another size.
    Resized,
}

impl FileState {
    /// The state of an indexed file that now has this size and validator.
    pub(crate) fn of(file: &FileRecord, size: u64, validator: &str) -> Self {
        if size != file.size {
            Self::Resized
        } else if validator == file.validator && !validator.is_empty() {
            Self::Unchanged
        } else {
            Self::Touched
        }
    }
}

/// Looks at an indexed file as it is now, without opening it. `None` if it has gone.
pub(crate) fn examine(index: &Index, file: &FileRecord) -> Result<Option<(Entry, FileState)>> {
    for entry in index.entries_of(file) {
        if let Some(now) = index.storage().stat(&entry.location, index.base())? {
            let state = FileState::of(file, now.size, &now.validator);
            return Ok(Some((now, state)));
        }
    }
    Ok(None)
}

/// The error for an indexed file that is no longer at `location`.
pub(crate) fn gone(location: &str) -> Error {
    let cause = "the file has gone since it was indexed; restore it, or index again with --prune";
    Error::new(ErrorKind::SourceChanged, cause).in_file(location)
}

/// The error for an indexed file that now has another size.
pub(crate) fn resized(file: &FileRecord, location: &str, size: u64) -> Error {
    changed(&format!("it had {} bytes and has {size}", file.size), "index it again").in_file(location)
}

fn changed(evidence: &str, remedy: &str) -> Error {
    let cause = format!("the file has changed since it was indexed ({evidence}); {remedy}");
    Error::new(ErrorKind::SourceChanged, cause)
}

/// An indexed file that is open for reading.
pub(super) struct OpenFile {
    pub(super) record: Arc<FileRecord>,
    /// Its bytes, after any decompression.
    pub(super) source: Arc<dyn Source>,
    pub(super) state: FileState,
}

impl OpenFile {
    /// Refuses a file that has shrunk. One that has grown may still hold every field that was indexed.
    pub(super) fn open(index: &Index, record: &Arc<FileRecord>) -> Result<Self> {
        let entry = choose_entry(index, record);
        let source = index.storage().open(&entry, index.base()).map_err(|error| match error.kind() {
            ErrorKind::SourceChanged => gone(&entry.location),
            _ => error,
        })?;
        if source.size() < record.size {
            return Err(resized(record, source.name(), source.size()));
        }
        let state = FileState::of(record, source.size(), source.validator());
        Ok(Self { record: Arc::clone(record), source: record.compression.inflate(source)?, state })
    }

    /// The error for headers that are not those that were indexed.
    pub(super) fn wrong_field(&self, index: &Index) -> Error {
        // An ordinary update passes over a file that looks unchanged.
        let remedy = if self.state == FileState::Unchanged && index.base().is_some() {
            "its size and time are as before, so index it again with --rescan"
        } else {
            "index it again"
        };
        changed("another field, or none, is at this offset", remedy)
    }
}

/// Where to open a file: beside the index, or else where it was before the index moved.
fn choose_entry(index: &Index, file: &FileRecord) -> Entry {
    let (storage, base) = (index.storage(), index.base());
    let exists = |entry: &Entry| matches!(storage.stat(&entry.location, base), Ok(Some(_)));
    match index.places_of(file) {
        // Looking may cost a round trip, so it is done only where there is a choice.
        (here, Some(former))
            if storage.permits(&former.location, base) && !exists(&here) && exists(&former) =>
        {
            former
        }
        (here, _) => here,
    }
}

/// Explains that a file seems to have gone only because its moved index may not look where it was.
pub(super) fn explain(index: &Index, file: &FileRecord, error: Error) -> Error {
    let stat = |entry: &Entry| index.storage().stat(&entry.location, index.base());
    if error.kind() == ErrorKind::SourceChanged
        && let (here, Some(former)) = index.places_of(file)
        && matches!(stat(&here), Ok(None))
        && let Err(refusal) = stat(&former)
    {
        let cause = format!("{} does not exist, and {}", here.location, refusal.cause());
        return Error::new(refusal.kind(), cause).in_file(&former.location).caused_by(refusal);
    }
    error
}
