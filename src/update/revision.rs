//! The next version of an index, as it is built. Nothing shows until the root is replaced.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::clashes::Clashes;
use super::repeats::{self, Digests, Superseded};
use super::{Scanned, seek};
use crate::fetch::{FileState, examine};
use crate::index::catalogue::Interner;
use crate::index::root::Root;
use crate::index::store::Writes;
use crate::index::{
    FileRecord, Index, Names, PartInfo, Problem, ProblemKind, RowBatch, Settings, Snapshot, Summary,
    user_tables,
};
use crate::parallel::{self, Monitor};
use crate::source;
use crate::{Error, ErrorKind, Result};

/// A part is built in memory, and its table of files is loaded whole.
const PART_FIELDS: u64 = 1 << 19;
const PART_FILES: u64 = 1 << 15;
/// An update keeps a part up to this size in the snapshot, and writes no Parquet for it.
const INLINE_FIELDS: usize = 256;
const INLINE_FILES: usize = 16;
const NO_TIMES: RangeInclusive<i64> = RangeInclusive::new(i64::MAX, i64::MIN);

fn fits_inline(batch: &RowBatch) -> bool {
    batch.rows.len() <= INLINE_FIELDS && batch.files.len() <= INLINE_FILES
}

/// An index on its way to a new version.
#[expect(clippy::struct_excessive_bools, reason = "the four are independent")]
pub(super) struct Revision {
    /// Its parts are all written, but its root may not be. Its name is that of the last version published.
    pub(super) index: Index,
    /// The tag of the root that this version is to replace.
    pub(super) root_tag: Option<String>,
    /// The locations of the files that changed under the scan, and so are left for the next update.
    pub(super) deferred: Vec<String>,
    /// What has been read of repeats since the last publication, in case that has to be tried again.
    pub(super) digests: Digests,
    /// Whether clashes are numbered by path, as they are until a first run of indexing has finished.
    pub(super) numbers_clashes_by_path: bool,
    interner: Interner,
    /// Scanned, and not yet in a part.
    pending: RowBatch,
    /// Whether rows have gone or lost their rivals, so that clashes and the summary are out of date.
    needs_review: bool,
    /// The reference times at which the rounding of times has yet to be checked.
    unchecked_times: RangeInclusive<i64>,
    has_flushed: bool,
    is_modified: bool,
}

impl Revision {
    pub(super) fn new(index: Index, root_tag: Option<String>) -> Result<Self> {
        let tables = user_tables(&index.snapshot.settings.tables)?;
        Ok(Self {
            interner: Interner::new(&index.snapshot, index.identities()?.to_vec(), tables)?,
            numbers_clashes_by_path: root_tag.is_none(),
            index,
            root_tag,
            deferred: Vec::new(),
            digests: Digests::default(),
            pending: RowBatch::default(),
            needs_review: false,
            unchecked_times: NO_TIMES,
            has_flushed: false,
            is_modified: false,
        })
    }

    /// Whether it started from nothing, and has not been published.
    pub(super) fn is_new(&self) -> bool {
        self.index.name.is_empty()
    }

    /// Whether any field has been found, now or earlier.
    pub(super) fn has_fields(&self) -> bool {
        !self.pending.rows.is_empty() || self.index.snapshot.fields() > 0
    }

    /// The files that have been scanned since the last flush.
    pub(super) fn pending_files(&self) -> &[FileRecord] {
        &self.pending.files
    }

    /// The terms of its filters that no field has matched so far.
    pub(super) fn unmatched_terms(&self) -> Result<Vec<String>> {
        let snapshot = &self.index.snapshot;
        crate::index::names::unmatched_terms(snapshot, &self.interner.identities, &snapshot.settings.filters)
    }

    /// Replaces the stored choices.
    pub(super) fn configure(&mut self, settings: Settings) -> Result<()> {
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
    pub(super) fn take_unchecked_times(&mut self) -> RangeInclusive<i64> {
        std::mem::replace(&mut self.unchecked_times, NO_TIMES)
    }

    /// Replaces the given names.
    pub(super) fn rename(&mut self, names: &Names) {
        self.is_modified |= *names != self.index.snapshot.names;
        self.index.snapshot.names.clone_from(names);
    }

    /// If the index has moved, stores the paths afresh from where it is now.
    pub(super) fn follow_move(&mut self) -> Result<()> {
        let base = self.index.base.clone().filter(|base| !source::is_remote(base));
        if base.is_none() || base == self.index.snapshot.settings.home {
            return Ok(());
        }
        let mut has_found_all = true;
        for part in 0..self.index.snapshot.parts.len() {
            parallel::check_stop()?;
            let files = self.index.files(part)?;
            has_found_all &= !files.iter().any(|file| self.index.has_lost(file));
            let paths: Vec<_> =
                files.iter().map(|file| self.index.stored_path(&self.index.location_of(file))).collect();
            if !files.iter().map(|file| &file.path).eq(&paths) {
                let mut batch = self.index.load_part(part)?;
                batch.files.iter_mut().zip(paths).for_each(|(file, path)| file.path = path);
                self.write_part(&mut batch, Some(part))?;
            }
        }
        if !has_found_all {
            // A missing file may come back in the old place or the new, so both are still needed.
            return Ok(());
        }
        self.configure(Settings { home: base, ..self.index.snapshot.settings.clone() })
    }

    /// Takes in files and their fields, in place of any earlier records of those files.
    ///
    /// Each row's version is the one that it would like to keep, or [`repeats::NO_VERSION`].
    pub(super) fn add(&mut self, scanned: Scanned, monitor: &dyn Monitor) -> Result<()> {
        let Scanned { grids, identities, mut batch, left_out, deferred, .. } = scanned;
        let Snapshot { catalogue, names, .. } = &mut self.index.snapshot;
        let mut numbers = vec![None; identities.len()];
        let mut intern = |catalogue: &mut _, series: u32| {
            let known = &mut numbers[series as usize];
            if known.is_none() {
                let mut identity = identities[series as usize].clone();
                identity.grid =
                    self.interner.grid(catalogue, identity.series.centre, &grids[identity.grid as usize])?;
                *known = Some(self.interner.identity(catalogue, identity));
            }
            Ok::<_, Error>(known.unwrap_or_default())
        };
        for row in &mut batch.rows {
            (row.series, row.slot) = intern(catalogue, row.series)?;
        }
        for (series, timing) in &left_out {
            let (_, slot) = intern(catalogue, *series)?;
            names.leave_out(catalogue, slot, timing);
        }
        for file in &mut batch.files {
            file.path = self.index.stored_path(&file.path);
        }
        self.pending.append(batch);
        for location in deferred {
            self.defer(location);
        }
        if self.pending.rows.len() as u64 >= PART_FIELDS || self.pending.files.len() as u64 >= PART_FILES {
            self.flush(monitor)?;
        }
        Ok(())
    }

    /// Leaves a file for the next update. An index in memory gets none, so there it is a problem.
    fn defer(&mut self, location: String) {
        if self.index.is_in_memory() {
            let cause = "the file vanished or was rewritten during the scan; open the sources again".into();
            let problem = Problem { file: String::new(), offset: 0, kind: ProblemKind::Skipped, cause };
            let record =
                FileRecord { path: location.clone(), problems: vec![problem], ..FileRecord::default() };
            self.pending.files.push(record);
        }
        self.deferred.push(location);
    }

    /// Writes a part, at the end or in place of another. An empty batch writes none.
    pub(super) fn write_part(&mut self, batch: &mut RowBatch, replacing: Option<usize>) -> Result<()> {
        let is_inline = !self.is_new() && fits_inline(batch);
        let (snapshot, mut writes) = (&mut self.index.snapshot, Writes::default());
        let part = if batch.files.is_empty() { None } else { Some(batch.write(is_inline, &mut writes)?) };
        writes.put(&*self.index.parts.folder, &snapshot.needs)?;
        let end = snapshot.parts.len();
        snapshot.parts.splice(replacing.map_or(end..end, |at| at..at + 1), part);
        self.is_modified = true;
        Ok(())
    }

    /// Where the index has each of these stored paths.
    fn find<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<Superseded> {
        let mut found = Superseded::default();
        if self.index.snapshot.parts.is_empty() {
            return Ok(found);
        }
        let positions: HashMap<_, _> = paths.zip(0..).collect();
        for part in self.index.parts_near(positions.keys().copied().collect()) {
            let files = self.index.files(part)?;
            found.extend(
                files
                    .iter()
                    .zip(0..)
                    .filter_map(|(file, at)| Some(((part, at), *positions.get(&*file.path)?))),
            );
        }
        Ok(found)
    }

    /// Rewrites parts without the files that were found in them, and hands those to `taken`.
    fn take_out(&mut self, found: &Superseded, taken: &mut dyn FnMut(RowBatch)) -> Result<()> {
        let parts: std::collections::BTreeSet<_> = found.keys().map(|&(part, _)| part).collect();
        // Last first, since a part that is left empty goes.
        for part in parts.into_iter().rev() {
            let mut batch = self.index.load_part(part)?;
            taken(batch.take(|at, _| found.contains_key(&(part, at as u32))));
            self.write_part(&mut batch, Some(part))?;
        }
        Ok(())
    }

    /// Takes out the files at these locations.
    pub(super) fn remove(&mut self, locations: &[String]) -> Result<()> {
        let paths: Vec<_> = locations.iter().map(|location| self.index.stored_path(location)).collect();
        let mut has_lost_rows = false;
        self.take_out(&self.find(paths.iter().map(String::as_str))?, &mut |gone| {
            has_lost_rows |= !gone.rows.is_empty();
        })?;
        if has_lost_rows {
            self.needs_review = true;
            // A file may come back with other values, and with its size and time unchanged.
            self.index.snapshot.digests.clear();
        }
        Ok(())
    }

    /// Refuses to lose the fields of a URL whose new content may be that of another query.
    fn check_replaceable(&self, file: &FileRecord) -> Result<()> {
        let location = self.index.location_of(file);
        if !self.index.storage.hides_choice(&location) {
            return Ok(());
        }
        let cause = "the index has other fields under this URL, since it never stores the parts of a query that may be credentials; name those that are no secret in the storage option public_parameters, or remove the URL to replace its fields";
        Err(Error::usage(cause).in_file(location))
    }

    /// The steps of a flush that read the fields' data. Gives the records that the batch replaces.
    fn read_data(&mut self, batch: &mut RowBatch, monitor: &dyn Monitor) -> Result<Superseded> {
        if self.index.snapshot.settings.seek_points {
            seek::add(&self.index, batch, monitor)?;
        }
        let superseded = self.find(batch.files.iter().map(|file| &*file.path))?;
        self.needs_review |=
            repeats::resolve(&mut self.index, batch, &superseded, &mut self.digests, monitor)?;
        Ok(superseded)
    }

    /// For each file, whether it is no longer as it was scanned.
    fn find_changed(&self, files: &[FileRecord], monitor: &dyn Monitor) -> Result<Vec<bool>> {
        parallel::map(files, self.index.workers(files.iter()), (monitor, "Checking files"), |file, _| {
            Ok(!file.validator.is_empty()
                && !matches!(examine(&self.index, file)?, Some((_, FileState::Unchanged))))
        })
    }

    /// Defers the files of the batch that have changed since their scan, and says if there were any.
    fn defer_changed(&mut self, batch: &mut RowBatch, monitor: &dyn Monitor) -> Result<bool> {
        let has_changed = self.find_changed(&batch.files, monitor)?;
        for file in batch.take(|at, _| has_changed[at]).files {
            self.defer(self.index.location_of(&file));
        }
        batch.append(std::mem::take(&mut self.pending));
        Ok(has_changed.contains(&true))
    }

    /// Turns what has been scanned into a part.
    pub(super) fn flush(&mut self, monitor: &dyn Monitor) -> Result<()> {
        let mut batch = std::mem::take(&mut self.pending);
        let superseded = loop {
            if batch.files.is_empty() {
                return Ok(());
            }
            match self.read_data(&mut batch, monitor) {
                Err(error)
                    if error.kind() == ErrorKind::SourceChanged
                        && self.defer_changed(&mut batch, monitor)? => {}
                outcome => break outcome?,
            }
        };
        let mut old = RowBatch::default();
        self.take_out(&superseded, &mut |gone| old.append(gone))?;
        if !old.rows.is_empty() {
            // A file that has only grown takes nothing from the summary.
            let new: HashSet<_> = batch.rows.iter().map(|row| (row.slot, row.timing, row.version)).collect();
            let lost = old.rows.iter().filter(|row| !new.contains(&(row.slot, row.timing, row.version)));
            for file in lost.map(|row| row.file as usize).collect::<HashSet<_>>() {
                self.check_replaceable(&old.files[file])?;
                self.needs_review = true;
            }
        }
        parallel::check_stop()?;
        self.index.snapshot.summary.add(&batch.rows)?;
        let times = batch.rows.iter().filter_map(|row| row.timing.reference);
        let (first, last) = self.unchecked_times.clone().into_inner();
        self.unchecked_times = times.clone().fold(first, i64::min)..=times.fold(last, i64::max);
        if std::mem::replace(&mut self.has_flushed, true) {
            // Within one batch, paths have already decided the order of clashes.
            self.needs_review |= self.numbers_clashes_by_path && batch.rows.iter().any(|row| row.version > 0);
        } else {
            // The later parts of one long run are not merged, since the files that they replaced
            // would stay for the grace period.
            batch = self.absorb_small_parts(batch)?;
        }
        self.write_part(&mut batch, None)
    }

    /// Merges with the last part while that is not much larger, so that parts stay few and no row is
    /// rewritten often.
    fn absorb_small_parts(&mut self, mut batch: RowBatch) -> Result<RowBatch> {
        while let Some(last) = self.index.snapshot.parts.last() {
            let (fields, files) = (batch.rows.len() as u64, batch.files.len() as u64);
            let fits = last.fields.saturating_add(fields) <= PART_FIELDS
                && last.files.saturating_add(files) <= PART_FILES;
            // A file is not worth rewriting for rows that the snapshot can hold.
            let is_worthwhile = !fits_inline(&batch) && last.fields + last.files <= 2 * (fields + files);
            if !fits || !(last.is_inline() || is_worthwhile) {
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
    pub(super) fn settle(&mut self, monitor: &dyn Monitor) -> Result<()> {
        self.flush(monitor)?;
        if std::mem::take(&mut self.needs_review) {
            self.review(monitor)?;
        }
        for part in 0..self.index.snapshot.parts.len() {
            if self.index.snapshot.settings.seek_points && self.index.snapshot.parts[part].unsought > 0 {
                self.add_seek_points(part, monitor)?;
            }
        }
        Ok(())
    }

    /// Reads a part that was indexed without seek points. A file that has gone or changed gets none,
    /// until it is scanned again.
    fn add_seek_points(&mut self, part: usize, monitor: &dyn Monitor) -> Result<()> {
        let mut batch = self.index.load_part(part)?;
        while let Err(error) = seek::add(&self.index, &mut batch, monitor) {
            let mut can_go_on = false;
            if error.kind() == ErrorKind::SourceChanged {
                for (has_changed, file) in
                    self.find_changed(&batch.files, monitor)?.into_iter().zip(&mut batch.files)
                {
                    if has_changed && file.seek_size.is_none() {
                        file.seek_size = Some(0);
                        can_go_on = true;
                    }
                }
            }
            if !can_go_on {
                return Err(error);
            }
        }
        self.write_part(&mut batch, Some(part))
    }

    /// Works out the summary afresh, and the versions and problems of any clashes.
    fn review(&mut self, monitor: &dyn Monitor) -> Result<()> {
        let parts = self.index.snapshot.parts.len();
        let load = |index: &Index, part: usize| {
            monitor.tick("Recounting", part as u64, parts as u64).and_then(|()| index.load_part(part))
        };
        let (mut summary, mut clashes) = (Summary::default(), Clashes::default());
        for part in 0..parts {
            let batch = load(&self.index, part)?;
            summary.add(&batch.rows)?;
            clashes.find(&batch);
        }
        if !clashes.is_empty() {
            for part in 0..parts {
                clashes.gather(load(&self.index, part)?);
            }
            clashes.renumber(self.numbers_clashes_by_path);
            summary = Summary::default();
            for part in 0..parts {
                let mut batch = load(&self.index, part)?;
                if clashes.restate(&self.index, &mut batch) {
                    self.write_part(&mut batch, Some(part))?;
                }
                summary.add(&batch.rows)?;
            }
        }
        self.index.snapshot.summary = summary;
        Ok(())
    }

    /// Makes the settled index the current version. False means that another writer got there first.
    pub(super) fn publish(&mut self) -> Result<bool> {
        if !self.is_modified {
            return Ok(true);
        }
        let folder = Arc::clone(&self.index.parts.folder);
        self.index.identities = self.interner.identities.clone().into();
        let name = self.index.snapshot.write(&*folder, &self.interner.identities)?;
        if !Root::write(&*folder, &name, self.root_tag.as_deref())? {
            return Ok(false);
        }
        // If another writer has followed at once, the old tag stays, and the next publication fails as it should.
        if let Some(root) = Root::read(&*folder)?.filter(|root| root.snapshot().is_ok_and(|it| it == name)) {
            self.root_tag = Some(root.tag);
        }
        self.index.name = name;
        self.is_modified = false;
        self.digests.clear();
        Ok(true)
    }
}

impl Index {
    /// A location as the index stores it.
    pub(super) fn stored_path(&self, location: &str) -> String {
        self.base().map_or_else(|| location.to_owned(), |base| source::relative_to(base, location))
    }

    /// The parts whose range of paths takes in any of these stored paths.
    pub(super) fn parts_near(&self, mut paths: Vec<&str>) -> Vec<usize> {
        paths.sort_unstable();
        let is_near = |part: &PartInfo| {
            let first = paths.partition_point(|&path| path < part.paths.0.as_str());
            paths.get(first).is_some_and(|&path| path <= part.paths.1.as_str())
        };
        (0..self.snapshot.parts.len()).filter(|&at| is_near(&self.snapshot.parts[at])).collect()
    }
}
