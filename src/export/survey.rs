//! One pass over an index, which finds for each field one range of bytes that the codec can decode.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::paths::Rewriter;
use super::spool::{Entry, SPOOLED, Span, Spool};
use crate::dataset::{Member, Rank, ScanningMode, Variable};
use crate::index::{Fetcher, FieldRef, FileRecord, Index, Row};
use crate::message::Extent;
use crate::parallel::{self, Monitor};
use crate::read::Reader;
use crate::source::Compression;
use crate::{Error, ErrorKind, Result};

/// A range is short if it has at most this many times the bytes that its field needs.
const MAX_OVERREAD: u64 = 4;

/// What the pass leaves for the writers.
#[derive(Default)]
pub(super) struct Survey {
    /// The path of each file, by [`Span::file`].
    pub(super) paths: Vec<String>,
    /// For each variable, its runs of entries in the spool.
    pub(super) runs: Vec<Vec<Range<u64>>>,
    /// By [`Entry::rank`].
    pub(super) ranks: Vec<Rank>,
    /// By quantity and grid, the order of the first sub-field that relies on the codec's configuration.
    modes: HashMap<(u32, u32), ScanningMode>,
    /// The number of fields in the spool.
    pub(super) stored: u64,
    /// Their size.
    pub(super) stored_bytes: u64,
}

/// A file, its fields, and what has been learnt of them.
struct Visit<'a> {
    file: Arc<FileRecord>,
    rows: &'a [Row],
    location: String,
    /// For each row; `None` until it is known, and so for those that must be stored.
    spans: &'a mut [Option<Span>],
    /// The rows that can do without their grid's section, with the order of their points.
    modes: Vec<(usize, ScanningMode)>,
}

/// The means of a pass.
pub(super) struct Surveyor<'a> {
    pub(super) reader: &'a Reader,
    pub(super) spool: &'a Spool,
    pub(super) monitor: &'a dyn Monitor,
    /// Whether to check that each file is as it was indexed.
    pub(super) check: bool,
}

impl Surveyor<'_> {
    pub(super) fn run(&self, mut rewriter: Rewriter) -> Result<Survey> {
        let (index, mut survey) = (self.reader.index(), Survey::default());
        let mut placer = Placer::new(self.reader);
        survey.runs.resize(placer.entries.len(), Vec::new());
        let parts = index.snapshot().parts.len();
        for part in 0..parts {
            self.monitor.tick("Reading the index", part as u64, parts as u64)?;
            let mut batch = index.load_part(part)?;
            batch.sort_by_file();
            let files: Vec<_> = batch.files.into_iter().map(Arc::new).collect();
            let mut spans = vec![None; batch.rows.len()];
            for location in self.find_spans(&files, &batch.rows, &mut spans, &mut survey)? {
                survey.paths.push(rewriter.apply(location)?);
            }
            for (row, span) in batch.rows.iter().zip(spans.into_iter().flatten()) {
                if span.file == SPOOLED {
                    survey.stored += 1;
                    survey.stored_bytes += span.length;
                }
                placer.place(row, span, &mut survey.ranks);
            }
            for (entries, runs) in placer.entries.iter_mut().zip(&mut survey.runs) {
                if !entries.is_empty() {
                    runs.push(self.spool.append_run(&mut std::mem::take(entries))?);
                }
            }
        }
        rewriter.finish(survey.paths.first().map_or("", String::as_str))?;
        Ok(survey)
    }

    /// Gives every row its span, and returns the locations of the files that have rows.
    fn find_spans(
        &self,
        files: &[Arc<FileRecord>],
        rows: &[Row],
        mut spans: &mut [Option<Span>],
        survey: &mut Survey,
    ) -> Result<Vec<String>> {
        let index = self.reader.index();
        let workers = index.workers(files.iter().map(|file| &**file));
        let mut visits = Vec::new();
        for rows in rows.chunk_by(|a, b| a.file == b.file) {
            let (file, spans) =
                (&files[rows[0].file as usize], spans.split_off_mut(..rows.len()).unwrap_or_default());
            visits.push(Visit {
                file: Arc::clone(file),
                rows,
                location: String::new(),
                spans,
                modes: Vec::new(),
            });
        }
        parallel::for_each(
            visits.iter_mut(),
            workers,
            (self.monitor, "Checking files"),
            |visit, fetcher, stop| {
                let is_original = visit.locate(index, self.check)?;
                (0..visit.rows.len()).try_for_each(|at| {
                    stop.check().and_then(|()| visit.inspect(at, is_original, index, fetcher))
                })
            },
        )?;
        let first_file = survey.paths.len() as u64;
        for (visit, file) in visits.iter_mut().zip(first_file..) {
            visit.refer(file, index, survey);
        }
        let unserved: Vec<_> =
            visits.iter_mut().filter(|visit| visit.spans.iter().any(Option::is_none)).collect();
        parallel::for_each(
            unserved.into_iter(),
            workers,
            (self.monitor, "Storing fields"),
            |visit, fetcher: &mut Fetcher, stop| {
                for (row, span) in visit.rows.iter().zip(&mut *visit.spans).filter(|(_, span)| span.is_none())
                {
                    stop.check()?;
                    let field = FieldRef { file: Arc::clone(&visit.file), row: row.clone() };
                    let Range { start, end } = self.spool.append(&fetcher.message(index, &field)?)?;
                    *span = Some(Span { file: SPOOLED, offset: start, length: end - start });
                }
                Ok(())
            },
        )?;
        Ok(visits.into_iter().map(|visit| visit.location).collect())
    }
}

impl Survey {
    /// The order of the points of the variable's chunks that have no grid section.
    pub(super) fn mode_of(&self, index: &Index, variable: &Variable) -> Option<ScanningMode> {
        self.modes.get(&kind_of(index, variable.members.first()?.slot)).copied()
    }
}

/// What the slots of one variable have in common.
fn kind_of(index: &Index, slot: u32) -> (u32, u32) {
    let slot = &index.snapshot().catalogue.slots[slot as usize];
    (slot.quantity, slot.grid)
}

impl Visit<'_> {
    /// Finds the file, and says whether its fields can be taken on trust.
    fn locate(&mut self, index: &Index, check: bool) -> Result<bool> {
        self.location = index.location_of(&self.file);
        if !check {
            return Ok(true);
        }
        for entry in index.entries_of(&self.file) {
            if let Some(found) = index.storage().stat(&entry.location, index.base())? {
                self.location = entry.location;
                if self.file.compression != Compression::None && found.size != self.file.size {
                    let cause = "the file has changed since it was indexed; index it again";
                    return Err(Error::new(ErrorKind::SourceChanged, cause).in_file(&self.location));
                }
                return Ok(found.size == self.file.size && found.validator == self.file.validator);
            }
        }
        let cause = "the file has gone since it was indexed; restore it, or remove it from the index";
        Err(Error::new(ErrorKind::SourceChanged, cause).in_file(&self.location))
    }

    /// Reads a field's headers if they are in doubt, or hold what the index does not: its scanning mode.
    fn inspect(&mut self, at: usize, is_original: bool, index: &Index, fetcher: &mut Fetcher) -> Result<()> {
        let row = &self.rows[at];
        let lacks_grid = self.file.compression == Compression::None
            && row.extent.shared.as_ref().is_some_and(|shared| !shared.grid.is_empty());
        if lacks_grid || !is_original {
            let field = FieldRef { file: Arc::clone(&self.file), row: row.clone() };
            let mode =
                fetcher.with_headers(index, &field, false, |headers, _| Ok(ScanningMode::of(headers)))?;
            self.modes.extend(mode.filter(|_| lacks_grid).map(|mode| (at, mode)));
        }
        Ok(())
    }

    /// Gives a span to each row that a range of the file can serve.
    fn refer(&mut self, file: u64, index: &Index, survey: &mut Survey) {
        let span = |range: Range<u64>| Span { file, offset: range.start, length: range.end - range.start };
        if self.file.compression != Compression::None {
            if self.file.found == 1 && self.file.problems.is_empty() {
                self.spans[0] = Some(span(0..self.file.size));
            }
            return;
        }
        let mut modes = self.modes.iter().peekable();
        for (at, row) in self.rows.iter().enumerate() {
            let is_configured = modes.next_if(|(known, _)| *known == at).is_some_and(|(_, mode)| {
                survey.modes.entry(kind_of(index, row.slot)).or_insert(*mode) == mode
            });
            self.spans[at] = short_range(&row.extent, is_configured).map(span);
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

/// Gives rows their places in variables.
struct Placer<'a> {
    /// For each slot, the variables that take it, with their numbers.
    takers: Vec<Vec<(usize, &'a Variable, &'a Member)>>,
    /// For each variable.
    entries: Vec<Vec<Entry>>,
    rank_numbers: std::collections::BTreeMap<Rank, u64>,
}

impl<'a> Placer<'a> {
    fn new(reader: &'a Reader) -> Self {
        let mut takers = vec![Vec::new(); reader.index().snapshot().catalogue.slots.len()];
        let mut entries = Vec::new();
        for (_, variable) in reader.dataset().variables() {
            for member in &variable.members {
                takers[member.slot as usize].push((entries.len(), variable, member));
            }
            entries.push(Vec::new());
        }
        Self { takers, entries, rank_numbers: std::collections::BTreeMap::new() }
    }

    fn place(&mut self, row: &Row, span: Span, ranks: &mut Vec<Rank>) {
        for &(number, variable, member) in &self.takers[row.slot as usize] {
            let Some(([time, step], rank)) = variable.place(member, row) else { continue };
            let steps = variable.time.steps.as_ref().map_or(1, |steps| steps.len());
            let labels: usize = variable.label_lengths.iter().product();
            let position = ((time * steps + step) * labels + member.labels) as u64;
            let rank = *self.rank_numbers.entry(rank).or_insert_with(|| {
                ranks.push(rank);
                ranks.len() as u64 - 1
            });
            self.entries[number].push(Entry { position, rank, span });
        }
    }
}
