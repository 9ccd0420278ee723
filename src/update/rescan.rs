//! Building an index again from its files, while its old version stays in use.

use foldhash::{HashMap, HashSet};

use super::difference::Difference;
use super::revision::Revision;
use super::transfer::{as_scanned, replay};
use crate::index::{Index, RowBatch};
use crate::parallel::Monitor;
use crate::source::Entry;
use crate::{ErrorKind, Result};

/// The version that a rescan replaces.
pub(super) struct Replaced {
    pub(super) index: Index,
    /// The clashes' versions above 0, by location and offset.
    versions: HashMap<String, HashMap<u64, u32>>,
    /// The parts whose fields cannot be read.
    damaged_parts: HashSet<usize>,
    /// Whether damage hides some of its files or its settings.
    pub(super) is_incomplete: bool,
}

/// `None` in place of the error that a damaged index gives, if that is to be passed over.
fn despite_damage<T>(outcome: Result<T>, is_passed_over: bool) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Index && is_passed_over => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Replaced {
    /// Keeps what can be read of a version. Damage to its lists of files is an error unless the
    /// user has named sources, which then stand in for them.
    pub(super) fn salvage(
        opened: Result<Index>,
        empty: Index,
        has_sources: bool,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let opened = despite_damage(opened, has_sources)?;
        let mut is_incomplete = opened.is_none();
        let mut index = opened.unwrap_or(empty);
        for part in (0..index.snapshot.parts.len()).rev() {
            if despite_damage(index.files(part), has_sources)?.is_none() {
                index.snapshot.parts.remove(part);
                is_incomplete = true;
            }
        }
        let (mut versions, mut damaged_parts) = (HashMap::<_, HashMap<_, _>>::default(), HashSet::default());
        let parts = index.snapshot.parts.len();
        for part in 0..parts {
            monitor.tick("Reading the index", part as u64, parts as u64)?;
            let Some(RowBatch { files, rows }) = despite_damage(index.load_part(part), true)? else {
                damaged_parts.insert(part);
                continue;
            };
            for row in rows.iter().filter(|row| row.version > 0) {
                let location = index.location_of(&files[row.file as usize]);
                versions.entry(location).or_default().insert(row.extent.own.start, row.version);
            }
        }
        // Windows could not replace a damaged part while it is mapped.
        index.close();
        Ok(Self { index, versions, damaged_parts, is_incomplete })
    }

    /// Gives the rows of known files the versions that they had, so that no clash changes sides.
    pub(super) fn restore_versions(&self, batch: &mut RowBatch, known: &HashSet<String>) {
        for rows in batch.rows.chunk_by_mut(|a, b| a.file == b.file) {
            let location = &batch.files[rows[0].file as usize].path;
            if known.contains(location) {
                let later = self.versions.get(location);
                for row in rows {
                    row.version =
                        later.and_then(|later| later.get(&row.extent.own.start)).copied().unwrap_or(0);
                }
            }
        }
    }

    /// Keeps the old fields of the files that could not be read again, as any update would.
    pub(super) fn keep_unread(
        &self,
        difference: &Difference,
        revision: &mut Revision,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        revision.flush(monitor)?;
        let mut unread: HashSet<_> = difference.gone.iter().chain(&revision.deferred).cloned().collect();
        difference.removed.iter().for_each(|location| _ = unread.remove(location));
        for part in (0..self.index.snapshot.parts.len()).filter(|part| !self.damaged_parts.contains(part)) {
            let kept = as_scanned(&self.index, part, &|location| unread.contains(location));
            let Some(mut kept) = despite_damage(kept, true)?.flatten() else { continue };
            for file in &mut kept.batch.files {
                // With no validator, the file is scanned as soon as an update finds it.
                file.validator.clear();
                file.seek_size = file.seek_size.or(revision.index.snapshot.settings.seek_points.then_some(0));
            }
            revision.add(kept, monitor)?;
        }
        Ok(())
    }

    /// Takes into `revision` what other writers have done since the rescan began, as [`replay`] does.
    pub(super) fn catch_up(
        &mut self,
        current: Index,
        revision: &mut Revision,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Entry>> {
        let to_scan = replay(&self.index, &current, revision, monitor)?;
        revision.index.snapshot.succeed(&current.snapshot);
        self.index = current;
        Ok(to_scan)
    }
}
