//! Making the next version of an index. Nothing shows until the root is replaced.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::catalogue::Interner;
use super::scan::user_tables;
use super::snapshot::{is_index_file, read_root, write_root};
use super::store::Writes;
use super::{Batch, FileRecord, Index, Names, Row, ScanTask, Scanned, Settings, Summary, repeats, seek};
use crate::inventory::{Filter, Filters};
use crate::parallel::Monitor;
use crate::source::{self, Entry, Folder, Storage};
use crate::{Error, ErrorKind, Result};

/// A part is built in memory, and its table of files is loaded whole.
const PART_FIELDS: u64 = 1 << 19;
const PART_FILES: u64 = 1 << 15;
const NO_TIMES: RangeInclusive<i64> = RangeInclusive::new(i64::MAX, i64::MIN);

/// What an update did to the files of an index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Changes {
    /// Files scanned for the first time.
    pub added: u64,
    /// Files scanned again, because their size or validator had changed.
    pub changed: u64,
    /// Files that needed no scan.
    pub unchanged: u64,
    /// Files taken out.
    pub removed: u64,
}

/// An index on its way to a new version.
pub struct Update {
    /// Its parts are all written, but its root may not be.
    index: Index,
    /// The root that this version is to replace.
    root_version: Option<String>,
    interner: Interner,
    /// Scanned, and not yet in a part.
    pending: Batch,
    /// The paths of changed files whose old rows are still in a part.
    stale: HashSet<String>,
    /// Whether rows have gone, so that versions and the summary must be worked out again.
    has_lost_rows: bool,
    /// The reference times at which the rounding of times has yet to be checked.
    unchecked_times: RangeInclusive<i64>,
    has_written_part: bool,
    is_modified: bool,
    changes: Changes,
}

impl Update {
    /// Starts from the index at an absolute location, or from nothing if the place is free.
    pub fn begin(location: &str, storage: &Arc<Storage>) -> Result<Self> {
        let folder = storage.folder(location)?;
        let Some((name, version)) = read_root(&*folder).map_err(|error| error.in_file(location))? else {
            let is_file = matches!(storage.stat(location, None), Ok(Some(file)) if file.size > 0 || !source::is_remote(location));
            if is_file || !folder.list()?.iter().all(|(name, _)| is_index_file(name)) {
                let cause = "it exists and is not a gribzarr index; choose another output, or remove it";
                return Err(Error::new(ErrorKind::Index, cause).in_file(location));
            }
            return Self::of(Index::empty(folder, Some(location), storage), None);
        };
        Self::of(Index::open_version(folder, &name, Some(location), storage)?, Some(version))
    }

    /// Starts an index in memory.
    pub fn in_memory(storage: &Arc<Storage>) -> Result<Self> {
        Self::of(Index::empty(source::folder_in_memory(), None, storage), None)
    }

    /// Starts an index in memory with the fields of `whole` that pass a filter.
    pub fn filtered(whole: &Index, filters: &Filters, monitor: &dyn Monitor) -> Result<Self> {
        let filter = Filter::new(filters)?;
        let mut index = Index::empty(source::folder_in_memory(), whole.base(), &whole.storage);
        index.origin = whole.origin().map(|mut origin| {
            origin.filters.push(filters.clone());
            origin
        });
        index.snapshot.settings = Settings { seek_points: false, ..whole.snapshot.settings.clone() };
        index.snapshot.names.clone_from(&whole.snapshot.names);
        index.snapshot.catalogue.clone_from(&whole.snapshot.catalogue);
        index.identities = whole.identities()?.to_vec().into();
        let mut update = Self::of(index, None)?;
        for part in 0..whole.snapshot.parts.len() {
            let Batch { mut files, rows } = whole.load_part(part)?;
            let mut kept = Vec::new();
            for row in rows {
                if filter.accepts(&whole.listing(&row)?) {
                    kept.push(Row { seek: 0..0, ..row });
                }
            }
            for file in &mut files {
                (file.seek_file, file.seek_size) = (String::new(), None);
            }
            let mut batch = Batch { files, rows: kept };
            update.index.snapshot.summary.add(&batch.rows)?;
            update.write_part(&mut batch, None)?;
            monitor.tick("Filtering", part as u64, whole.snapshot.parts.len() as u64)?;
        }
        Ok(update)
    }

    fn of(index: Index, root_version: Option<String>) -> Result<Self> {
        let tables = user_tables(&index.snapshot.settings.tables)?;
        Ok(Self {
            interner: Interner::new(&index.snapshot.catalogue, index.identities()?.to_vec(), tables)?,
            index,
            root_version,
            pending: Batch::default(),
            stale: HashSet::default(),
            has_lost_rows: false,
            unchecked_times: NO_TIMES,
            has_written_part: false,
            is_modified: false,
            changes: Changes::default(),
        })
    }

    /// The index with every row up to the last [`Self::flush`].
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// What has been done so far.
    pub fn changes(&self) -> Changes {
        self.changes
    }

    /// Whether no version has been published yet.
    pub fn is_new(&self) -> bool {
        self.root_version.is_none()
    }

    /// Replaces the stored choices.
    pub fn configure(&mut self, settings: Settings) -> Result<()> {
        let tables = user_tables(&settings.tables)?;
        if settings.tables != self.index.snapshot.settings.tables {
            self.interner.check_agreement(&tables)?;
        }
        self.interner.tables = tables;
        if settings.view.round_time != self.index.snapshot.settings.view.round_time {
            self.unchecked_times = i64::MIN..=i64::MAX;
        }
        self.is_modified |= settings != self.index.snapshot.settings;
        self.index.snapshot.settings = settings;
        Ok(())
    }

    /// The reference times that have gained fields or a new rounding since the last call.
    pub fn take_unchecked_times(&mut self) -> RangeInclusive<i64> {
        std::mem::replace(&mut self.unchecked_times, NO_TIMES)
    }

    /// Replaces the given names.
    pub fn rename(&mut self, names: Names) {
        self.is_modified |= names != self.index.snapshot.names;
        self.index.snapshot.names = names;
    }

    fn stored_path(&self, location: &str) -> String {
        self.index.base().map_or_else(|| location.to_owned(), |base| source::relative_to(base, location))
    }

    /// If the index has moved, stores the paths afresh from where it is now.
    pub fn follow_move(&mut self) -> Result<()> {
        let base = self.index.base.clone().filter(|base| !source::is_remote(base));
        if base.is_none() || base == self.index.snapshot.settings.home {
            return Ok(());
        }
        let mut has_found_all = true;
        for part in 0..self.index.snapshot.parts.len() {
            let files = self.index.files(part)?;
            has_found_all &= !files.iter().any(|file| self.index.has_lost(file));
            let paths: Vec<_> =
                files.iter().map(|file| self.stored_path(&self.index.location_of(file))).collect();
            if !files.iter().map(|file| &file.path).eq(&paths) {
                let mut batch = self.index.load_part(part)?;
                batch.files.iter_mut().zip(paths).for_each(|(file, path)| file.path = path);
                self.write_part(&mut batch, Some(part))?;
            }
        }
        if !has_found_all {
            // Those may come back in either place.
            return Ok(());
        }
        self.configure(Settings { home: base, ..self.index.snapshot.settings.clone() })
    }

    /// The parts whose range of paths takes in any of the sorted `paths`.
    fn parts_near(&self, paths: &[&str]) -> Vec<usize> {
        let is_near = |part: &super::PartInfo| {
            let first = paths.partition_point(|&path| path < part.paths.0.as_str());
            paths.get(first).is_some_and(|&path| path <= part.paths.1.as_str())
        };
        (0..self.index.snapshot.parts.len()).filter(|&at| is_near(&self.index.snapshot.parts[at])).collect()
    }

    /// Those of `entries` that are new or have changed.
    pub fn outdated(&mut self, entries: Vec<Entry>) -> Result<Vec<Entry>> {
        let paths: Vec<_> = entries.iter().map(|entry| self.stored_path(&entry.location)).collect();
        let mut sorted: Vec<_> = paths.iter().map(String::as_str).collect();
        let positions: HashMap<_, _> = sorted.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let mut is_current = vec![false; entries.len()];
        for part in self.parts_near(&sorted) {
            for file in self.index.files(part)?.iter() {
                let Some(&at) = positions.get(file.path.as_str()) else { continue };
                let entry: &Entry = &entries[at];
                is_current[at] = entry.size == file.size
                    && entry.validator == file.validator
                    && !file.validator.is_empty();
                if is_current[at] {
                    self.changes.unchanged += 1;
                } else {
                    self.stale.insert(file.path.clone());
                }
            }
        }
        Ok(entries
            .into_iter()
            .zip(is_current)
            .filter(|(_, is_current)| !is_current)
            .map(|(entry, _)| entry)
            .collect())
    }

    /// A task that scans `entries` with this index's filters and tables.
    pub fn task(&self, entries: &[Entry]) -> ScanTask {
        let settings = &self.index.snapshot.settings;
        ScanTask {
            entries: entries.to_vec(),
            filters: settings.filters.clone(),
            tables: settings.tables.clone(),
        }
    }

    /// Takes in a task's result, and gives the number of its fields.
    pub fn add(&mut self, scanned: Scanned, monitor: &dyn Monitor) -> Result<usize> {
        let Scanned { grids, identities, mut batch } = scanned;
        let catalogue = &mut self.index.snapshot.catalogue;
        // Only what a row uses enters the catalogue, so that filters keep it small.
        let mut numbers = vec![None; identities.len()];
        for row in &mut batch.rows {
            let known = &mut numbers[row.series as usize];
            if known.is_none() {
                let mut identity = identities[row.series as usize].clone();
                identity.grid =
                    self.interner.grid(catalogue, identity.series.centre, &grids[identity.grid as usize])?;
                *known = Some(self.interner.identity(catalogue, identity));
            }
            (row.series, row.slot) = known.unwrap_or_default();
        }
        for file in &mut batch.files {
            file.path = self.stored_path(&file.path);
            *(if self.stale.contains(&file.path) {
                &mut self.changes.changed
            } else {
                &mut self.changes.added
            }) += 1;
        }
        let fields = batch.rows.len();
        self.pending.append(batch);
        if self.pending.rows.len() as u64 >= PART_FIELDS || self.pending.files.len() as u64 >= PART_FILES {
            self.flush(monitor)?;
        }
        Ok(fields)
    }

    /// Whether any field has been found, now or earlier.
    pub fn has_fields(&self) -> bool {
        !self.pending.rows.is_empty() || self.index.snapshot.fields() > 0
    }

    /// The files that have been scanned since the last flush.
    pub fn pending_files(&self) -> &[FileRecord] {
        &self.pending.files
    }

    /// Writes a part, at the end or in place of another. An empty batch writes none.
    fn write_part(&mut self, batch: &mut Batch, replacing: Option<usize>) -> Result<()> {
        let (snapshot, mut writes) = (&mut self.index.snapshot, Writes::default());
        let part = if batch.files.is_empty() { None } else { Some(batch.write(&mut writes)?) };
        writes.put(&*self.index.parts.folder, &snapshot.needs)?;
        let end = snapshot.parts.len();
        snapshot.parts.splice(replacing.map_or(end..end, |at| at..at + 1), part);
        self.is_modified = true;
        Ok(())
    }

    /// Rewrites `parts` without the files that `leaves` picks, and hands those to `taken`.
    fn take_out(
        &mut self,
        parts: &[usize],
        leaves: &dyn Fn(&FileRecord) -> bool,
        taken: &mut dyn FnMut(Batch),
    ) -> Result<()> {
        // Last first, since a part that is left empty goes.
        for &part in parts.iter().rev() {
            if self.index.files(part)?.iter().any(|file| leaves(file)) {
                let mut batch = self.index.load_part(part)?;
                taken(batch.take(|_, file| leaves(file)));
                self.write_part(&mut batch, Some(part))?;
            }
        }
        Ok(())
    }

    /// Takes out the files whose absolute locations `leaves` picks, here or where the index was before a move.
    pub fn remove(&mut self, leaves: &dyn Fn(&str) -> bool) -> Result<()> {
        let bases =
            [&self.index.base, &self.index.snapshot.settings.home].map(|it| it.clone().unwrap_or_default());
        let leaves = |file: &FileRecord| bases.iter().any(|base| leaves(&source::resolve(base, &file.path)));
        let (parts, mut removed): (Vec<_>, _) = ((0..self.index.snapshot.parts.len()).collect(), 0);
        self.take_out(&parts, &leaves, &mut |gone| {
            removed += gone.files.len();
        })?;
        self.changes.removed += removed as u64;
        self.has_lost_rows |= removed > 0;
        Ok(())
    }

    /// Takes out and gives the old records of the files in `batch` that were scanned again.
    fn supersede(&mut self, batch: &Batch) -> Result<Batch> {
        let mut paths: Vec<_> =
            batch.files.iter().map(|file| &*file.path).filter(|&path| self.stale.remove(path)).collect();
        paths.sort_unstable();
        let mut old = Batch::default();
        let leaves = |file: &FileRecord| paths.binary_search(&&*file.path).is_ok();
        self.take_out(&self.parts_near(&paths), &leaves, &mut |gone| old.append(gone))?;
        Ok(old)
    }

    /// Refuses to lose the fields of a URL whose new content may be that of another query.
    fn check_replaceable(&self, file: &FileRecord) -> Result<()> {
        let location = self.index.location_of(file);
        if !self.index.storage.hides_choice(&location) {
            return Ok(());
        }
        let cause = "the index has other fields under this URL, since it never stores the parts of a query that may be credentials; download the files first, or remove the URL to replace its fields";
        Err(Error::usage(cause).in_file(location))
    }

    /// Turns what has been scanned into a part.
    pub fn flush(&mut self, monitor: &dyn Monitor) -> Result<()> {
        let mut batch = std::mem::take(&mut self.pending);
        if batch.files.is_empty() {
            return Ok(());
        }
        let old = self.supersede(&batch)?;
        repeats::resolve(&self.index, &mut batch, monitor)?;
        if !old.rows.is_empty() {
            // A file that has only grown takes nothing from the summary.
            let new: HashSet<_> = batch.rows.iter().map(|row| (row.slot, row.timing, row.version)).collect();
            let lost = old.rows.iter().filter(|row| !new.contains(&(row.slot, row.timing, row.version)));
            for file in lost.map(|row| row.file as usize).collect::<HashSet<_>>() {
                self.check_replaceable(&old.files[file])?;
                self.has_lost_rows = true;
            }
        }
        self.index.snapshot.summary.add(&batch.rows)?;
        let times = batch.rows.iter().filter_map(|row| row.timing.reference);
        let (first, last) = self.unchecked_times.clone().into_inner();
        self.unchecked_times = times.clone().fold(first, i64::min)..=times.fold(last, i64::max);
        if self.index.snapshot.settings.seek_points {
            seek::add(&self.index, &mut batch, monitor)?;
        }
        // The parts of one long run are not merged: their files would linger for the grace period.
        if !std::mem::replace(&mut self.has_written_part, true) {
            batch = self.absorb_small_parts(batch)?;
        }
        self.write_part(&mut batch, None)
    }

    /// Merges with the last part while that is not much larger, so that parts stay few and no row is
    /// rewritten often.
    fn absorb_small_parts(&mut self, mut batch: Batch) -> Result<Batch> {
        while let Some(last) = self.index.snapshot.parts.last() {
            let (fields, files) = (batch.rows.len() as u64, batch.files.len() as u64);
            let fits = last.fields.saturating_add(fields) <= PART_FIELDS
                && last.files.saturating_add(files) <= PART_FILES;
            if !fits || last.fields + last.files > 2 * (fields + files) {
                break;
            }
            let mut merged = self.index.load_part(self.index.snapshot.parts.len() - 1)?;
            merged.append(batch);
            batch = merged;
            self.index.snapshot.parts.pop();
        }
        Ok(batch)
    }

    /// Flushes, and brings the whole index in line with what has been removed and asked for.
    pub fn settle(&mut self, monitor: &dyn Monitor) -> Result<()> {
        self.flush(monitor)?;
        if std::mem::take(&mut self.has_lost_rows) {
            self.recount(monitor)?;
        }
        for part in 0..self.index.snapshot.parts.len() {
            if self.index.snapshot.settings.seek_points && self.index.snapshot.parts[part].unsought > 0 {
                let mut batch = self.index.load_part(part)?;
                seek::add(&self.index, &mut batch, monitor)?;
                self.write_part(&mut batch, Some(part))?;
            }
        }
        Ok(())
    }

    /// Works out the summary afresh, and judges again the files whose rivals may have gone.
    fn recount(&mut self, monitor: &dyn Monitor) -> Result<()> {
        self.index.snapshot.summary = Summary::default();
        let (parts, mut contested) = (self.index.snapshot.parts.len(), Vec::new());
        for part in (0..parts).rev() {
            monitor.tick("Recounting", (parts - part) as u64, parts as u64)?;
            let mut batch = self.index.load_part(part)?;
            let clashing: HashSet<_> =
                batch.rows.iter().filter(|row| row.version > 0).map(|row| row.file as usize).collect();
            let has_clash = |file: &FileRecord| {
                file.problems.iter().any(|problem| problem.kind == super::ProblemKind::Clash)
            };
            let taken = batch.take(|at, file| clashing.contains(&at) || has_clash(file));
            self.index.snapshot.summary.add(&batch.rows)?;
            if !taken.files.is_empty() {
                self.write_part(&mut batch, Some(part))?;
                contested.push(taken);
            }
        }
        for batch in contested.into_iter().rev() {
            self.pending = batch;
            self.flush(monitor)?;
        }
        Ok(())
    }

    /// Makes the settled index the current version. False means that another writer got there first.
    pub fn publish(&mut self) -> Result<bool> {
        if !std::mem::take(&mut self.is_modified) {
            return Ok(true);
        }
        let folder: &dyn Folder = &*self.index.parts.folder;
        let name = self.index.snapshot.write(folder, &self.interner.identities)?;
        if !write_root(folder, &name, self.root_version.as_deref())? {
            return Ok(false);
        }
        // If yet another writer has followed at once, the next publication must fail.
        self.root_version =
            Some(read_root(folder)?.filter(|root| root.0 == name).map(|root| root.1).unwrap_or_default());
        self.index.name = name;
        self.index.identities = self.interner.identities.clone().into();
        Ok(true)
    }

    /// The published index. Files past their grace period are deleted on the way.
    pub fn finish(self) -> Index {
        // The new version stands whether or not this works, and the next update tries again.
        self.index.snapshot.clean_up(&*self.index.parts.folder).ok();
        self.index
    }
}
