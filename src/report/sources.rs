//! Whether an index's files are still there, still the same, and decode.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use serde::Serialize;

use crate::fetch::{Fetcher, FieldQuery, FileState, examine, gone, resized};
use crate::index::{FieldRef, FileRecord, Index, Row};
use crate::parallel::{self, Monitor};
use crate::read::Reader;
use crate::{Error, ErrorKind, Result};

/// What is wrong with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FaultKind {
    /// It has gone.
    Missing,
    /// It is not what was indexed.
    Changed,
    /// It, or one of its fields, cannot be read.
    Unreadable,
    /// It has a new modification time, but the headers that were indexed. It still reads.
    Modified,
    /// It has gone, but other files have all its fields, and they are read from there.
    Renamed,
}

/// A file or field that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Fault {
    /// The file's path or URL.
    pub file: String,
    /// The message's offset, if the fault is one field's.
    pub offset: Option<u64>,
    /// The class of fault.
    pub kind: FaultKind,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.offset.iter().try_for_each(|offset| write!(f, ", offset {offset}"))?;
        write!(f, ": {}", self.cause)
    }
}

impl Fault {
    fn of(index: &Index, file: &FileRecord, error: &Error) -> Self {
        let kind =
            if error.kind() == ErrorKind::SourceChanged { FaultKind::Changed } else { FaultKind::Unreadable };
        Self { file: index.location_of(file), offset: error.offset(), kind, cause: error.cause().into() }
    }
}

/// What a file's size and validator show to be wrong with it.
fn inspect(index: &Index, file: &FileRecord) -> Option<Fault> {
    let location = index.location_of(file);
    let (kind, cause) = match examine(index, file) {
        _ if file.is_passed_over() => return None,
        Ok(Some((_, FileState::Unchanged))) => return None,
        Err(error) => return Some(Fault::of(index, file, &error)),
        Ok(None) => (FaultKind::Missing, gone(&location).cause().into()),
        Ok(Some((now, FileState::Resized))) => {
            (FaultKind::Changed, resized(file, &location, now.size).cause().into())
        }
        Ok(Some((_, FileState::Touched))) => (
            FaultKind::Modified,
            "its headers are the same, but its values may not be; index it again".into(),
        ),
    };
    Some(Fault { file: location, offset: None, kind, cause })
}

/// Whether every field of a missing file is read from another file.
fn is_renamed(index: &Index, file: &Arc<FileRecord>, rows: &[Row]) -> Result<bool> {
    for row in rows {
        if !index.is_superseded(&FieldRef { file: Arc::clone(file), row: row.clone() })? {
            return Ok(false);
        }
    }
    parallel::check_stop().map(|()| true)
}

/// Checks every file of an index and, if `deep`, decodes every field.
pub(crate) fn check_sources(reader: &Reader, deep: bool, monitor: &dyn Monitor) -> Result<Vec<Fault>> {
    let (index, mut faults) = (reader.index(), Vec::new());
    for part in 0..index.snapshot().parts.len() {
        let files = index.files(part)?;
        let workers = index.workers(files.iter().map(|file| &**file));
        let mut of_files =
            parallel::map(&files, workers, (monitor, "Checking files"), |file, _| Ok(inspect(index, file)))?;
        if !deep && of_files.iter().all(Option::is_none) {
            continue;
        }
        let mut batch = index.load_part(part)?;
        batch.sort_by_file();
        let mut to_read = Vec::new();
        for rows in batch.rows.chunk_by(|a, b| a.file == b.file) {
            match &mut of_files[rows[0].file as usize] {
                Some(fault)
                    if fault.kind == FaultKind::Missing
                        && is_renamed(index, &files[rows[0].file as usize], rows)? =>
                {
                    fault.kind = FaultKind::Renamed;
                    fault.cause = "it has gone, and its fields are read from other files; index again with --prune to forget it".into();
                }
                // It may be a copy of the indexed file, and its headers will tell.
                Some(fault) if fault.kind == FaultKind::Modified => to_read.extend(rows),
                None if deep => to_read.extend(rows),
                _ => {}
            }
        }
        let of_fields = Mutex::new(Vec::new());
        parallel::for_each(
            to_read.into_iter(),
            workers,
            (monitor, "Checking fields"),
            |row: &Row, scratch, _| {
                let field = FieldRef { file: Arc::clone(&files[row.file as usize]), row: row.clone() };
                match check_field(reader, &field, deep, scratch) {
                    Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Index) => {
                        return Err(error);
                    }
                    Err(error) => of_fields.lock().unwrap_or_else(PoisonError::into_inner).push(Fault::of(
                        index,
                        &field.file,
                        &error,
                    )),
                    Ok(()) => {}
                }
                Ok(())
            },
        )?;
        faults.extend(of_fields.into_inner().unwrap_or_else(PoisonError::into_inner));
        faults.extend(of_files.into_iter().flatten());
    }
    let changed = faults.iter().filter(|fault| fault.kind == FaultKind::Changed);
    let changed: HashSet<_> = changed.map(|fault| fault.file.clone()).collect();
    faults.retain(|fault| fault.kind != FaultKind::Modified || !changed.contains(&fault.file));
    faults.sort();
    faults.dedup_by(|later, first| {
        later.file == first.file && [later.kind, first.kind] == [FaultKind::Changed; 2]
    });
    Ok(faults)
}

fn check_field(
    reader: &Reader,
    field: &FieldRef,
    deep: bool,
    (fetcher, values): &mut (Fetcher, Vec<f32>),
) -> Result<()> {
    let index = reader.index();
    if !deep {
        return fetcher.with_headers(index, field, false, |_, _| Ok(()));
    }
    let grid = index.snapshot().catalogue.slots[field.row.slot as usize].grid;
    crate::decode::make_room(
        values,
        reader.dataset().grids().get(&grid).map_or(0, crate::grid::Grid::values),
    )?;
    fetcher.decode(index, field, &FieldQuery::default(), values)
}
