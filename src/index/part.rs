//! A part: the files of one batch and their fields, as two tables that load on demand.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::damaged;
use super::file::{self, FileRecord};
use super::row::{self, Row, SLOT_COLUMN, TIME_COLUMN};
use super::store::{FileKind, Writes, open_file};
use super::table::{OpenTable, TableRef};
use crate::Result;
use crate::source::{Cache, Folder, Lock, Medium, Source};

/// About 45 MB of decoded rows.
const CACHED_GROUPS: u64 = 24;
/// Each holds a mapped file, a footer and up to a few megabytes of paths.
const CACHED_PARTS: u64 = 32;

/// A part's files and what can be known of it without them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartInfo {
    fields_table: TableRef,
    files_table: TableRef,
    /// The number of its fields.
    pub fields: u64,
    /// The number of its files.
    pub files: u64,
    /// How many of those hold no GRIB.
    pub passed_over: u64,
    /// The number of its files' problems.
    pub problems: u64,
    /// How many of its files have not been read for seek points.
    pub(crate) unsought: u64,
    slots: (u32, u32),
    times: (i64, i64),
    pub(crate) paths: (String, String),
    seek_files: BTreeSet<String>,
}

impl PartInfo {
    /// The names of the index's files that it needs.
    pub(crate) fn needs(&self) -> impl Iterator<Item = &String> {
        self.fields_table.file().into_iter().chain(self.files_table.file()).chain(&self.seek_files)
    }

    /// Whether its rows are in the snapshot itself.
    pub(crate) fn is_inline(&self) -> bool {
        self.fields_table.file().is_none()
    }

    /// Equal only for parts with equal files.
    pub(crate) fn files_id(&self) -> &str {
        self.files_table.id()
    }

    pub(super) fn may_hold(&self, slot: u32, times: &RangeInclusive<i64>) -> bool {
        (self.slots.0..=self.slots.1).contains(&slot) && overlap(&(self.times.0..=self.times.1), times)
    }
}

fn overlap(a: &RangeInclusive<i64>, b: &RangeInclusive<i64>) -> bool {
    a.start() <= b.end() && b.start() <= a.end()
}

/// Files and their fields, in memory. Each row's `file` is a position in `files`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RowBatch {
    /// In the order in which they were listed.
    pub files: Vec<FileRecord>,
    /// Their fields.
    pub rows: Vec<Row>,
}

impl RowBatch {
    pub(crate) fn append(&mut self, other: Self) {
        let shift = self.files.len() as u32;
        self.files.extend(other.files);
        self.rows.extend(other.rows.into_iter().map(|row| Row { file: row.file + shift, ..row }));
    }

    /// Moves out the files that `leaves` picks, with their rows.
    pub(crate) fn take(&mut self, mut leaves: impl FnMut(usize, &FileRecord) -> bool) -> Self {
        let mut sides = [Self::default(), Self::default()];
        let mut places = Vec::new();
        for (at, file) in self.files.drain(..).enumerate() {
            let side = usize::from(leaves(at, &file));
            places.push((side, sides[side].files.len() as u32));
            sides[side].files.push(file);
        }
        for row in self.rows.drain(..) {
            let (side, file) = places[row.file as usize];
            sides[side].rows.push(Row { file, ..row });
        }
        let [kept, taken] = sides;
        *self = kept;
        taken
    }

    /// The stored order. Rows of one key stay in file order.
    pub(crate) fn sort_by_key(&mut self) {
        let order = |row: &Row| (row.key(), row.file, row.extent.own.start);
        if !self.rows.is_sorted_by_key(order) {
            // Sorting by slot alone is quick, and leaves most archives in order.
            self.rows.sort_by_cached_key(|row| row.slot);
            self.rows.chunk_by_mut(|a, b| a.slot == b.slot).for_each(|run| run.sort_by_key(order));
        }
    }

    /// Puts rows in the order of their files and offsets.
    pub(crate) fn sort_by_file(&mut self) {
        self.rows.sort_by_cached_key(|row| (row.file, row.extent.own.start));
    }

    /// Makes a part, with its tables in the snapshot if `is_inline`, and otherwise in files.
    pub(crate) fn write(&mut self, is_inline: bool, writes: &mut Writes) -> Result<PartInfo> {
        self.sort_by_key();
        let (files, rows) = (&self.files, &self.rows);
        let count = |test: fn(&&FileRecord) -> bool| files.iter().filter(test).count() as u64;
        let paths = || files.iter().map(|file| &file.path);
        let seek_files = files.iter().map(|file| &file.seek_file).filter(|name| !name.is_empty());
        let [fields_table, files_table] = if is_inline {
            [row::to_columns(rows).inline()?, file::to_columns(files).inline()?]
        } else {
            [
                row::SCHEMA.write(FileKind::Fields, rows, row::to_columns, writes)?,
                file::SCHEMA.write(FileKind::Files, files, file::to_columns, writes)?,
            ]
        };
        Ok(PartInfo {
            fields_table,
            files_table,
            fields: rows.len() as u64,
            files: files.len() as u64,
            passed_over: count(|file| file.is_passed_over()),
            unsought: count(|file| file.seek_size.is_none()),
            problems: files.iter().map(|file| file.problems.len() as u64).sum(),
            slots: (rows.first().map_or(1, |row| row.slot), rows.last().map_or(0, |row| row.slot)),
            times: (
                rows.iter().map(Row::time).min().unwrap_or(1),
                rows.iter().map(Row::time).max().unwrap_or(0),
            ),
            paths: (paths().min().cloned().unwrap_or_default(), paths().max().cloned().unwrap_or_default()),
            seek_files: seek_files.cloned().collect(),
        })
    }
}

/// The value in `cell`, which `load` gives the first time that it succeeds.
pub(super) fn load_once<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = load()?;
    // A fork waits for this step, and so never copies a cell that is half filled.
    Ok(Lock::new(()).with(|()| cell.get_or_init(|| value)))
}

/// Reads parts from a folder, through bounded caches.
pub(crate) struct PartReader {
    pub(crate) folder: Arc<dyn Folder>,
    tables: Cache<String, Arc<OpenTable>>,
    files: Cache<String, Arc<Vec<Arc<FileRecord>>>>,
    groups: Cache<(String, usize), Arc<Vec<Row>>>,
    seek_files: Cache<String, Arc<dyn Source>>,
}

impl PartReader {
    pub(crate) fn new(folder: Arc<dyn Folder>) -> Self {
        Self {
            folder,
            tables: Cache::new(CACHED_PARTS),
            files: Cache::new(CACHED_PARTS),
            groups: Cache::new(CACHED_GROUPS),
            seek_files: Cache::new(CACHED_PARTS),
        }
    }

    /// A file of seek points, mapped if it is local.
    pub(crate) fn seek_file(&self, name: &str, size: u64) -> Result<Arc<dyn Source>> {
        self.seek_files.get_or_load(&name.to_owned(), || Ok((open_file(&*self.folder, name, size)?, 1)))
    }

    /// Lets go of all that has been loaded or mapped.
    pub(crate) fn clear(&self) {
        self.tables.clear();
        self.files.clear();
        self.groups.clear();
        self.seek_files.clear();
    }

    fn read_files(&self, part: &PartInfo) -> Result<Vec<FileRecord>> {
        let table = OpenTable::open(&*self.folder, &part.files_table)?;
        let mut files = Vec::new();
        for group in 0..table.groups() {
            files.append(&mut file::from_columns(&table.read(group)?)?);
        }
        if files.len() as u64 == part.files {
            Ok(files)
        } else {
            Err(damaged("a part's files are not those counted"))
        }
    }

    pub(crate) fn files(&self, part: &PartInfo) -> Result<Arc<Vec<Arc<FileRecord>>>> {
        let load = || Ok((Arc::new(self.read_files(part)?.into_iter().map(Arc::new).collect()), 1));
        self.files.get_or_load(part.files_table.id(), load)
    }

    /// Fails if the part's fields are missing or cut short. On a disk that costs next to nothing to know.
    pub(crate) fn check(&self, part: &PartInfo) -> Result<()> {
        if self.folder.medium() == Medium::Disk { self.fields_table(part).map(drop) } else { Ok(()) }
    }

    fn fields_table(&self, part: &PartInfo) -> Result<Arc<OpenTable>> {
        let load = || Ok((Arc::new(OpenTable::open(&*self.folder, &part.fields_table)?), 1));
        self.tables.get_or_load(part.fields_table.id(), load)
    }

    /// The whole part, with rows in their stored order.
    pub(crate) fn load(&self, part: &PartInfo, slots: usize) -> Result<RowBatch> {
        let (table, mut rows) = (self.fields_table(part)?, Vec::new());
        for group in 0..table.groups() {
            rows.append(&mut row::from_columns(&table.read(group)?)?);
        }
        let files = self.read_files(part)?;
        let is_sound = |row: &Row| (row.file as usize) < files.len() && (row.slot as usize) < slots;
        if !rows.iter().all(is_sound) || !rows.is_sorted_by_key(|row| row.slot) {
            return Err(damaged("a part's rows contradict its catalogue"));
        }
        Ok(RowBatch { files, rows })
    }

    /// Visits the part's rows of one slot in a range of reference times.
    pub(crate) fn visit(
        &self,
        part: &PartInfo,
        slot: u32,
        times: &RangeInclusive<i64>,
        visit: &mut dyn FnMut(&Row),
    ) -> Result<()> {
        let table = self.fields_table(part)?;
        for group in 0..table.groups() {
            if table.bounds(group, SLOT_COLUMN).contains(&slot.into())
                && overlap(&table.bounds(group, TIME_COLUMN), times)
            {
                let key = (part.fields_table.id().clone(), group);
                let rows = self
                    .groups
                    .get_or_load(&key, || Ok((Arc::new(row::from_columns(&table.read(group)?)?), 1)))?;
                let first = rows.partition_point(|row| (row.slot, row.time()) < (slot, *times.start()));
                let wanted =
                    rows[first..].iter().take_while(|row| row.slot == slot && row.time() <= *times.end());
                wanted.for_each(&mut *visit);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::table::GROUP_ROWS;
    use crate::product::Timing;
    use crate::source::folder_in_memory;

    /// Two files, with one field at each time for each of three slots.
    fn batch(times: i64) -> RowBatch {
        let file = |path: &str| FileRecord { path: path.into(), found: 1, ..FileRecord::default() };
        let row = |time: i64, slot| {
            let timing = Timing { reference: Some(time), ..Timing::default() };
            Row { slot, timing, file: (time % 2) as u32, ..Row::default() }
        };
        let rows = (0..times).rev().flat_map(|time| [2, 0, 1].map(|slot| row(time, slot)));
        RowBatch { files: vec![file("b"), file("a")], rows: rows.collect() }
    }

    #[test]
    fn a_part_reads_back_from_parquet_and_from_a_snapshot() -> Result<()> {
        for (is_inline, times) in [(true, 20), (false, GROUP_ROWS as i64 / 2)] {
            let (folder, mut writes, mut batch) = (folder_in_memory(), Writes::default(), batch(times));
            let written = batch.write(is_inline, &mut writes)?;
            writes.put(&*folder, &BTreeSet::new())?;
            assert_eq!(folder.list()?.len(), if is_inline { 0 } else { 2 });
            let part: PartInfo = serde_json::from_value(serde_json::to_value(written).unwrap()).unwrap();
            let reader = PartReader::new(folder);
            let loaded = reader.load(&part, 3)?;
            assert!(loaded.files == batch.files && loaded.rows == batch.rows);
            let mut found = Vec::new();
            reader.visit(&part, 2, &(5..=7), &mut |row| found.push((row.slot, row.time())))?;
            assert_eq!(found, [(2, 5), (2, 6), (2, 7)]);
        }
        Ok(())
    }

    #[test]
    fn rows_follow_their_files_out_of_a_batch_and_into_another() {
        let mut kept = batch(4);
        let mut taken = kept.take(|_, file| file.path == "a");
        taken.append(kept);
        let paths = taken.rows.iter().map(|row| (row.time() % 2, &*taken.files[row.file as usize].path));
        assert_eq!(paths.collect::<Vec<_>>(), [[(1, "a"); 6], [(0, "b"); 6]].concat());
    }
}
