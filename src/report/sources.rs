//! Whether an index's files are still there, still the same, and decode.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use crate::index::{Fetcher, FieldRef, FileRecord, Index, Want};
use crate::parallel::{self, Monitor};
use crate::read::Reader;
use crate::{Error, ErrorKind, Result};

/// What is wrong with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FaultKind {
    /// It has gone.
    Missing,
    /// It is not what was indexed.
    Changed,
    /// It, or one of its fields, cannot be read.
    Unreadable,
}

/// A file or field that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Fault {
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

/// What a file's size and validator say of it.
enum Look {
    Same,
    /// It may be a copy: its headers will tell.
    Touched,
    Faulty(Fault),
}

fn look(index: &Index, file: &FileRecord) -> Look {
    let fault = |kind, cause: String| {
        Look::Faulty(Fault { file: index.location_of(file), offset: None, kind, cause })
    };
    let mut found = index.entries_of(file).map(|entry| index.storage().stat(&entry.location, index.base()));
    match found.find_map(Result::transpose) {
        _ if file.is_passed_over() => Look::Same,
        None => {
            fault(FaultKind::Missing, "the file is missing; restore it, or remove it from the index".into())
        }
        Some(Err(error)) => Look::Faulty(Fault::of(index, file, &error)),
        Some(Ok(now)) if now.size != file.size => {
            let sizes = format!("it had {} bytes and has {}", file.size, now.size);
            fault(
                FaultKind::Changed,
                format!("the file has changed since it was indexed ({sizes}); index it again"),
            )
        }
        Some(Ok(now)) if now.validator == file.validator && !now.validator.is_empty() => Look::Same,
        Some(Ok(_)) => Look::Touched,
    }
}

/// Checks every file of an index and, if `deep`, decodes every field.
pub fn check_sources(reader: &Reader, deep: bool, monitor: &dyn Monitor) -> Result<Vec<Fault>> {
    let (index, faults) = (reader.index(), Mutex::new(Vec::new()));
    let note = |fault| faults.lock().unwrap_or_else(PoisonError::into_inner).push(fault);
    for part in 0..index.snapshot().parts.len() {
        let files = index.files(part)?;
        let workers = index.workers(files.iter().map(|file| &**file));
        let looks =
            parallel::map(&files, workers, (monitor, "Checking files"), |file, _| Ok(look(index, file)))?;
        let needs_reading = |look: &Look| matches!((look, deep), (Look::Touched, _) | (Look::Same, true));
        if looks.iter().any(needs_reading) {
            let mut batch = index.load_part(part)?;
            batch.rows.retain(|row| looks.get(row.file as usize).is_some_and(needs_reading));
            batch.sort_by_file();
            let progress = (monitor, "Checking fields");
            parallel::for_each(batch.rows.into_iter(), workers, progress, |row, scratch, _| {
                let field = FieldRef { file: Arc::clone(&files[row.file as usize]), row };
                if let Err(error) = check_field(reader, &field, deep, scratch) {
                    note(Fault::of(index, &field.file, &error));
                }
                Ok(())
            })?;
        }
        for look in looks {
            if let Look::Faulty(fault) = look {
                note(fault);
            }
        }
    }
    let mut faults = faults.into_inner().unwrap_or_else(PoisonError::into_inner);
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
    fetcher.decode(index, field, &Want::default(), values)
}
