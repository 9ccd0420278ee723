//! Finding, for each field that has a place, one range of bytes that the codec can decode.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::paths::Rewriter;
use super::spool::{PlacedSpan, SPOOLED, Span, Spool};
use crate::Result;
use crate::dataset::{Array, ScanningMode, Variable};
use crate::fetch::{self, Fetcher, FileState};
use crate::grid::Grid;
use crate::index::{FieldRef, FileRecord, Index, Row};
use crate::message::Extent;
use crate::parallel::{self, Monitor};
use crate::read::Reader;
use crate::source::{Compression, is_lent};

/// A range is short if it has at most this many times the bytes that its field needs.
const MAX_OVERREAD: u64 = 4;
/// This many entries are sorted in memory at a time.
const ENTRIES_A_RUN: usize = 1 << 16;

/// Where each chunk's bytes are.
#[derive(Default)]
pub(super) struct ChunkTable {
    /// For each variable, its runs of entries in the spool. An entry gives its field's own bytes.
    pub(super) runs: Vec<Vec<Range<u64>>>,
    /// The path that the export gives each file that it uses, by [`Span::file`].
    pub(super) paths: HashMap<u64, String>,
    /// The chunks that are not just their field's own bytes, by the file and offset of those.
    substitutes: HashMap<(u64, u64), Span>,
    /// A field cut from a message of several has no grid section, so its variable's codec must state the order
    /// of its points. By quantity and grid, this is the order of the first such field.
    modes: HashMap<(u32, u32), ScanningMode>,
    /// The number of fields in the spool.
    pub(super) stored: u64,
    /// Their size.
    pub(super) stored_bytes: u64,
}

impl ChunkTable {
    /// The bytes of an entry's chunk.
    pub(super) fn span_of(&self, entry: &PlacedSpan) -> Span {
        self.substitutes.get(&(entry.span.file, entry.span.offset)).copied().unwrap_or(entry.span)
    }

    /// The order of the points of the variable's chunks that have no grid section.
    pub(super) fn mode_of(&self, index: &Index, variable: &Variable) -> Option<ScanningMode> {
        self.modes.get(&kind_of(index, variable.slots.first()?.slot)).copied()
    }
}

/// A file's number in a [`Span`].
fn file_number(part: usize, file: u32) -> u64 {
    (part as u64) << 32 | u64::from(file)
}

/// The numbers of the files that have a placed field, and whether any such field shares sections with another.
type UsedFiles = HashMap<u64, bool>;

/// One file, and what has been learnt of its fields.
struct FileJob<'a> {
    number: u64,
    file: Arc<FileRecord>,
    location: String,
    /// Whether its fields are known to be those that were indexed.
    is_trusted: bool,
    /// Its rows, unless each is known to be a plain message.
    rows: &'a [Row],
    /// By offset, the fields that can do without their grid's section, with the order of their points.
    modes: HashMap<u64, ScanningMode>,
    /// The rows that no short range of the file serves, each with its place in the spool once it is there.
    to_store: Vec<(&'a Row, Range<u64>)>,
}

/// Makes a [`ChunkTable`].
pub(super) struct TableBuilder<'a> {
    pub(super) reader: &'a Reader,
    pub(super) spool: &'a Spool,
    pub(super) monitor: &'a dyn Monitor,
    /// Whether to check that each file is as it was indexed.
    pub(super) check: bool,
}

impl TableBuilder<'_> {
    pub(super) fn run(&self, mut rewriter: Rewriter) -> Result<ChunkTable> {
        let mut table = ChunkTable::default();
        let mut used = UsedFiles::default();
        let variables: Vec<_> = self.reader.dataset().variables().collect();
        for (done, (array, variable)) in variables.iter().enumerate() {
            let tick = || self.monitor.tick("Reading the index", done as u64, variables.len() as u64);
            table.runs.push(self.place(array, variable, &mut used, &tick)?);
        }
        let mut example = None;
        for part in 0..self.reader.index().snapshot().parts.len() {
            for (number, location) in self.serve_part(part, &used, &mut table)? {
                if !is_lent(&location) {
                    example.get_or_insert_with(|| location.clone());
                    table.paths.insert(number, rewriter.apply(location)?);
                }
            }
        }
        rewriter.finish(&example.unwrap_or_default())?;
        Ok(table)
    }

    /// Notes in the spool the field that reading takes at each position of a variable.
    fn place(
        &self,
        array: &Array,
        variable: &Variable,
        used: &mut UsedFiles,
        tick: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Range<u64>>> {
        let (mut runs, mut entries) = (Vec::new(), Vec::new());
        tick()?;
        self.reader.visit_placed(variable, &mut |position, copies| {
            let Some((part, row)) = copies.first() else { return Ok(()) };
            let position = position.iter().zip(&array.shape).fold(0, |flat, (at, length)| flat * length + at);
            let span = Span::new(file_number(*part, row.file), row.extent.own.clone());
            *used.entry(span.file).or_default() |= row.extent.shared.is_some();
            entries.push(PlacedSpan { position: position as u64, span });
            if entries.len() == ENTRIES_A_RUN {
                runs.push(self.spool.append_run(&mut entries)?);
                entries.clear();
                tick()?;
            }
            Ok(())
        })?;
        runs.push(self.spool.append_run(&mut entries)?);
        Ok(runs)
    }

    /// Checks the used files of one part, and finds or stores their fields' chunks. Gives where each file is.
    fn serve_part(
        &self,
        part: usize,
        used: &UsedFiles,
        table: &mut ChunkTable,
    ) -> Result<Vec<(u64, String)>> {
        let index = self.reader.index();
        let files = index.files(part)?;
        let numbered = (0..).zip(files.iter()).map(|(at, file)| (file_number(part, at), file));
        let files: Vec<_> = numbered.filter(|(number, _)| used.contains_key(number)).collect();
        let workers = index.workers(files.iter().map(|(_, file)| &***file));
        let progress = (self.monitor, "Checking files");
        let mut jobs =
            parallel::map(&files, workers, progress, |(number, file), _| self.find(*number, file))?;

        index.storage().remote().check_storable(jobs.iter().map(|job| &*job.location))?;

        let needs_rows = |job: &FileJob<'_>| {
            let is_plain = job.file.compression == Compression::None && !is_lent(&job.location);
            used[&job.number] || !job.is_trusted || !is_plain
        };
        let mut rows = Vec::new();
        if jobs.iter().any(needs_rows) {
            let mut batch = index.load_part(part)?;
            batch.sort_by_file();
            rows = batch.rows;
        }
        for job in jobs.iter_mut().filter(|job| needs_rows(job)) {
            let rows_before = |number| rows.partition_point(|row| file_number(part, row.file) < number);
            job.rows = &rows[rows_before(job.number)..rows_before(job.number + 1)];
        }
        parallel::for_each(jobs.iter_mut(), workers, progress, |job, fetcher, _| {
            job.inspect(self.reader, fetcher)
        })?;
        for job in &mut jobs {
            job.refer(index, table);
        }

        let progress = (self.monitor, "Storing fields");
        parallel::for_each(jobs.iter_mut(), workers, progress, |job, fetcher: &mut Fetcher, stop| {
            job.to_store.iter_mut().try_for_each(|(row, place)| {
                stop.check()?;
                let field = FieldRef { file: Arc::clone(&job.file), row: row.clone() };
                *place = self.spool.append(&fetcher.message(index, &field)?)?;
                Ok(())
            })
        })?;
        for job in &jobs {
            for (row, place) in &job.to_store {
                table.stored += 1;
                table.stored_bytes += place.end - place.start;
                table
                    .substitutes
                    .insert((job.number, row.extent.own.start), Span::new(SPOOLED, place.clone()));
            }
        }
        Ok(jobs.into_iter().map(|job| (job.number, job.location)).collect())
    }

    /// Finds a file, and learns whether its fields can be taken on trust.
    fn find<'r>(&self, number: u64, file: &Arc<FileRecord>) -> Result<FileJob<'r>> {
        let index = self.reader.index();
        let mut job = FileJob {
            number,
            file: Arc::clone(file),
            location: index.location_of(file),
            is_trusted: true,
            rows: &[],
            modes: HashMap::default(),
            to_store: Vec::new(),
        };
        if self.check {
            let (now, state) = fetch::examine(index, file)?.ok_or_else(|| fetch::gone(&job.location))?;
            // A compressed file is referred to whole, so it must still end where it did.
            if state == FileState::Resized && file.compression != Compression::None {
                return Err(fetch::resized(file, &now.location, now.size));
            }
            job.location = now.location;
            job.is_trusted = state == FileState::Unchanged;
        }
        Ok(job)
    }
}

/// What the slots of one variable have in common.
fn kind_of(index: &Index, slot: u32) -> (u32, u32) {
    let slot = &index.snapshot().catalogue.slots[slot as usize];
    (slot.quantity, slot.grid)
}

impl FileJob<'_> {
    /// Reads the headers that are in doubt, or that hold what the index does not: a field's scanning mode.
    fn inspect(&mut self, reader: &Reader, fetcher: &mut Fetcher) -> Result<()> {
        let index = reader.index();
        for row in self.rows {
            let lacks_grid = self.file.compression.is_plain_at(row.extent.own.start)
                && row.extent.shared.as_ref().is_some_and(|shared| !shared.grid.is_empty());
            if lacks_grid || !self.is_trusted {
                parallel::check_stop()?;
                let field = FieldRef { file: Arc::clone(&self.file), row: row.clone() };
                let (_, grid) = kind_of(index, row.slot);
                let facing = reader.dataset().grids().get(&grid).and_then(Grid::direction);
                let mode = fetcher.with_headers(index, &field, false, |headers, _| {
                    Ok(ScanningMode::within(headers, facing))
                })?;
                self.modes.extend(mode.filter(|_| lacks_grid).map(|mode| (row.extent.own.start, mode)));
            }
        }
        Ok(())
    }

    /// Notes the range of the file that serves each row, or else that the row must be stored.
    fn refer(&mut self, index: &Index, table: &mut ChunkTable) {
        for row in self.rows {
            let own = &row.extent.own;
            let range = if is_lent(&self.location) {
                None
            } else if self.file.compression.is_plain_at(own.start) {
                let is_configured = self
                    .modes
                    .get(&own.start)
                    .is_some_and(|mode| table.modes.entry(kind_of(index, row.slot)).or_insert(*mode) == mode);
                short_range(&row.extent, is_configured)
            } else if matches!(self.file.compression, Compression::Whole(_)) {
                (self.file.found == 1 && self.file.problems.is_empty()).then_some(0..self.file.size)
            } else {
                self.file.compression.inner_chunk_at(own.start)
            };
            match range {
                None => self.to_store.push((row, 0..0)),
                Some(range) if range == *own => {}
                Some(range) => {
                    table.substitutes.insert((self.number, own.start), Span::new(self.number, range));
                }
            }
        }
    }
}

/// The field's own bytes, reaching back to the sections that it needs if those are near.
fn short_range(extent: &Extent, grid_is_configured: bool) -> Option<Range<u64>> {
    let Some(shared) = &extent.shared else { return Some(extent.own.clone()) };
    let needed = [Some(&extent.own), Some(&shared.bitmap), (!grid_is_configured).then_some(&shared.grid)];
    let needed = needed.into_iter().flatten().filter(|range| !range.is_empty());
    let start = needed.clone().map(|range| range.start).min()?;
    let bytes: u64 = needed.map(|range| range.end - range.start).sum();
    let is_in_message = !shared.head.is_empty() && start >= shared.head.end;
    (is_in_message && extent.own.end - start <= bytes.saturating_mul(MAX_OVERREAD))
        .then_some(start..extent.own.end)
}
