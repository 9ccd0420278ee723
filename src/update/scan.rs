//! Scanning files into rows, in tasks that any thread or machine can run.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::decode::Field;
use crate::fetch::FileState;
use crate::grid::{Grid, GridDefinition, PointOrder, winds_follow_grid};
use crate::index::row::{fingerprint, is_plausible};
use crate::index::{FileRecord, Identity, Problem, ProblemKind, Row, RowBatch, user_tables, workers_for};
use crate::inventory::{Filter, Filters};
use crate::message::Headers;
use crate::parallel::{self, Monitor, Stop};
use crate::product::{Reading, Timing};
use crate::scan::{self, Found};
use crate::source::{self, Entry, HEAD_BYTES, Medium, Source, Storage, Wrapper};
use crate::tables::{Meaning, Quantity, Tables};
use crate::{Error, ErrorKind, Result, product};

/// As many seconds as 64 bits hold in nanoseconds.
const LONGEST_LIKELY_STEP: i64 = i64::MAX / 1_000_000_000;
/// About how many scanned fields wait in memory to be written: those of one wave of tasks.
pub(super) const WAVE_FIELDS: usize = 1 << 18;

/// Some files to scan, and how.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ScanTask {
    pub(super) entries: Vec<Entry>,
    pub(super) filters: Filters,
    pub(super) tables: Vec<(String, String)>,
    pub(super) reading: Reading,
    /// Whether a filter that names one component of a vector keeps both, since they choose their run together.
    pub(super) keeps_vectors_whole: bool,
    /// Whether a later update can take a file that is being written. If not, its whole messages count now.
    pub(super) defers_growing_files: bool,
}

/// What a [`ScanTask`] found. Rows and identities use the task's own numbers, and paths are absolute.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Scanned {
    pub(super) grids: Vec<GridDefinition>,
    pub(super) identities: Vec<Identity>,
    pub(super) batch: RowBatch,
    /// The identities and steps of the fields that the filters refused, which still compete for names.
    pub(super) left_out: BTreeSet<(u32, Timing)>,
    /// How many of the task's entries it dealt with, from the first.
    pub(super) entries: usize,
    /// The files among those that vanished or changed meanwhile, and are not in the batch.
    pub(super) deferred: Vec<String>,
}

/// Runs scan tasks, here or elsewhere.
pub(crate) trait Scanner {
    /// The result of each task, in order.
    fn scan(&self, tasks: &[ScanTask], storage: &Storage, monitor: &dyn Monitor) -> Result<Vec<Scanned>>;
}

/// Scans on this process's threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LocalScanner;

impl Scanner for LocalScanner {
    fn scan(&self, tasks: &[ScanTask], storage: &Storage, monitor: &dyn Monitor) -> Result<Vec<Scanned>> {
        let workers = workers_for(tasks.iter().flat_map(|task| &task.entries).map(|entry| &*entry.location));
        // A wave is sized by the files before it. If its own hold far more, its tasks stop early.
        let fields = AtomicUsize::new(0);
        parallel::map(tasks, workers, (monitor, "Scanning"), |task, stop| {
            let has_room = |gained| fields.fetch_add(gained, Relaxed) + gained < 2 * WAVE_FIELDS;
            if has_room(0) || std::ptr::eq(task, tasks.as_ptr()) {
                task.run_while(storage, stop, &has_room)
            } else {
                Ok(Scanned::default())
            }
        })
    }
}

impl ScanTask {
    /// Reads the headers of the task's files.
    pub(crate) fn run(&self, storage: &Storage, stop: &Stop) -> Result<Scanned> {
        self.run_while(storage, stop, &|_| true)
    }

    /// After each file, `goes_on` hears how many fields it had, and says whether to start another.
    fn run_while(&self, storage: &Storage, stop: &Stop, goes_on: &dyn Fn(usize) -> bool) -> Result<Scanned> {
        let is_filtered = self.filters != Filters::default();
        let sieve =
            is_filtered.then(|| Ok((Filter::new(&self.filters)?, user_tables(&self.tables)?))).transpose()?;
        let mut collector = Collector {
            sieve: sieve.as_ref(),
            has_user_tables: !self.tables.is_empty(),
            reading: self.reading,
            is_updated_later: self.defers_growing_files,
            keeps_vectors_whole: self.keeps_vectors_whole,
            ..Collector::default()
        };
        for entry in &self.entries {
            let (files, rows) = (collector.scanned.batch.files.len(), collector.scanned.batch.rows.len());
            let outcome = collector.file(storage, entry, stop);
            let scanned = &mut collector.scanned;
            if self.must_defer(storage, entry, outcome.as_ref().map(|()| &scanned.batch.files[files..])) {
                scanned.batch.files.truncate(files);
                scanned.batch.rows.truncate(rows);
                scanned.deferred.push(entry.location.clone());
            } else {
                outcome.map_err(|error| error.in_file(&entry.location))?;
            }
            scanned.entries += 1;
            if !goes_on(scanned.batch.rows.len() - rows) {
                break;
            }
        }
        Ok(collector.scanned)
    }

    /// Whether a file vanished or changed between its listing and the end of its scan.
    fn must_defer(&self, storage: &Storage, entry: &Entry, scanned: Result<&[FileRecord], &Error>) -> bool {
        // Each read of a remote file checks its version, so only a local one can change unnoticed.
        let is_local = !source::is_remote(&entry.location);
        let has_changed =
            || is_local && storage.stat(&entry.location, None).is_ok_and(|now| now.as_ref() != Some(entry));
        match scanned {
            Err(error) if error.kind() == ErrorKind::Interrupted => false,
            Err(error) => error.kind() == ErrorKind::SourceChanged || has_changed(),
            // A sound scan of the file as it was listed stands: the next update sees any later change.
            Ok(files) => {
                let is_suspect = |file: &FileRecord| {
                    !file.problems.is_empty()
                        || FileState::of(file, entry.size, &entry.validator) != FileState::Unchanged
                };
                self.defers_growing_files && files.iter().any(is_suspect) && has_changed()
            }
        }
    }
}

/// Whether a local file looks as if a downloader has set aside its whole size, and is writing it now.
///
/// Such a file can gain fields with no change of size. Its time may not change either, if the write falls in
/// the same tick of the file system's clock as the one before.
fn is_being_filled(file: &dyn Source, fields_end: u64) -> Result<bool> {
    // Some file systems' clocks tick once in two seconds.
    const RECENT: Duration = Duration::from_secs(5);
    // More than the padding of a file's last block.
    const UNWRITTEN_BYTES: u64 = 16 << 10;
    let size = file.size();
    if file.medium() != Medium::Disk || size < fields_end.saturating_add(UNWRITTEN_BYTES) {
        return Ok(false);
    }
    let modified = UNIX_EPOCH + Duration::from_nanos(file.validator().parse().unwrap_or(0));
    if modified.elapsed().unwrap_or_else(|ahead| ahead.duration()) > RECENT
        || Wrapper::of(&source::head(file, HEAD_BYTES)?).is_some()
    {
        return Ok(false);
    }
    let mut end = [0; HEAD_BYTES as usize];
    file.read_into(size - HEAD_BYTES, &mut end)?;
    Ok(end.iter().all(|&byte| byte == 0))
}

struct KnownGrid {
    order: PointOrder,
    doubt: Option<String>,
    /// Whether the present file has the doubt as a problem. It gets one, however many fields share the grid.
    is_reported: bool,
}

#[derive(Default)]
struct Collector<'a> {
    sieve: Option<&'a (Filter, Tables)>,
    has_user_tables: bool,
    is_updated_later: bool,
    reading: Reading,
    keeps_vectors_whole: bool,
    scanned: Scanned,
    file: FileRecord,
    /// Where the last field of `file` ends.
    fields_end: u64,
    grids: Vec<KnownGrid>,
    last_grid: usize,
    grid_numbers: HashMap<GridDefinition, usize>,
    identity_numbers: HashMap<Identity, u32>,
    /// By identity, if there is a filter to need them: its meaning, and its vector's other component.
    meanings: Vec<(Meaning, Option<Quantity>)>,
}

impl Collector<'_> {
    fn file(&mut self, storage: &Storage, entry: &Entry, stop: &Stop) -> Result<()> {
        stop.check()?;
        self.grids.iter_mut().for_each(|grid| grid.is_reported = false);
        self.fields_end = 0;
        let stored = storage.open(entry, None)?;
        self.file = FileRecord {
            path: entry.location.clone(),
            size: stored.size(),
            validator: stored.validator().to_owned(),
            ..FileRecord::default()
        };
        // Sidecars know nothing of the names in a user's tables.
        let filter = self.sieve.filter(|_| !self.has_user_tables).map(|(filter, _)| filter);
        let may_want = |line: &str| filter.is_none_or(|filter| filter.may_accept(line));
        let sieve = self.sieve;
        let may_describe = |line: &str, headers: &Headers<'_>| {
            sieve.zip(product::parse(headers).ok()).is_some_and(|((_, tables), (series, timing))| {
                let Meaning { quantity, labels, .. } = &tables.meaning(&series);
                Row { timing, ..Row::default() }.listing(&series, quantity, labels).may_be(line)
            })
        };
        let scan_plain = |visit: &mut scan::Visit<'_>| {
            scan::scan_with_sidecar(storage, &*stored, &may_want, &may_describe, visit)
        };
        self.file.compression = scan::scan_file(&stored, scan_plain, &mut |found, prefix| {
            let known = self.file.problems.len();
            self.found(found);
            self.file.problems[known..].iter_mut().for_each(|problem| problem.cause.insert_str(0, prefix));
            stop.check()
        })?;
        if self.is_updated_later && is_being_filled(&*stored, self.fields_end)? {
            // With no validator, the next update scans the file again.
            self.file.validator.clear();
        }
        self.scanned.batch.files.push(std::mem::take(&mut self.file));
        Ok(())
    }

    fn found(&mut self, found: Found<'_>) {
        match found {
            Found::Damage(error) => {
                self.problem(ProblemKind::Skipped, error.offset().unwrap_or(0), error.cause());
            }
            Found::Field { headers, extent, message, part } => {
                self.file.found += 1;
                self.fields_end = extent.own.end;
                let (file, offset) = (self.scanned.batch.files.len() as u32, extent.message_offset());
                let row = Row { file, message, subfield: part, extent, ..Row::default() };
                if let Err(error) = self.field(headers, row) {
                    self.problem(ProblemKind::Skipped, offset, error.cause());
                }
            }
        }
    }

    fn problem(&mut self, kind: ProblemKind, offset: u64, cause: &str) {
        // The fields of one message are one problem.
        if self.file.problems.last().is_none_or(|last| (last.offset, last.kind) != (offset, kind)) {
            self.file.problems.push(Problem { file: String::new(), offset, kind, cause: cause.into() });
        }
    }

    fn field(&mut self, headers: &Headers<'_>, mut row: Row) -> Result<()> {
        let grid = self.grid(headers)?;
        let (series, timing) = product::parse_as(headers, self.reading)?;
        if !is_plausible(&timing) {
            return Err(Error::damaged("its time or step is billions of years away"));
        }
        row.timing = timing;
        row.series = self.identity(Identity {
            series,
            grid: grid as u32,
            winds_follow_grid: winds_follow_grid(headers),
        });
        if let Some((filter, _)) = self.sieve {
            let (identity, (meaning, other)) =
                (&self.scanned.identities[row.series as usize], &self.meanings[row.series as usize]);
            if !filter
                .needs(&row.listing(&identity.series, &meaning.quantity, &meaning.labels), other.as_ref())
            {
                self.scanned
                    .left_out
                    .insert((row.series, Timing { reference: timing.reference.and(Some(0)), ..timing }));
                return Ok(());
            }
        }
        let doubt = match Field::new(headers, self.grids[grid].order.clone()) {
            Ok(_) => {
                let known = &mut self.grids[grid];
                known.doubt.as_ref().filter(|_| !std::mem::replace(&mut known.is_reported, true)).cloned()
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => Some(error.cause().to_owned()),
            Err(error) => return Err(error),
        };
        let far_off = || "its step is over 292 years, which xarray cannot show; it may be damaged".to_owned();
        if let Some(doubt) = doubt.or_else(|| (timing.step.abs() > LONGEST_LIKELY_STEP).then(far_off)) {
            self.problem(ProblemKind::Doubt, row.extent.message_offset(), &doubt);
        }
        row.fingerprint = fingerprint(headers);
        self.scanned.batch.rows.push(row);
        Ok(())
    }

    fn grid(&mut self, headers: &Headers<'_>) -> Result<usize> {
        if !self.scanned.grids.get(self.last_grid).is_some_and(|last| last.matches(headers)) {
            let definition = GridDefinition::of(headers)?;
            if !self.grid_numbers.contains_key(&definition) {
                let grid = Grid::new(&definition)?;
                self.grid_numbers.insert(definition.clone(), self.grids.len());
                self.grids.push(KnownGrid {
                    order: grid.point_order(None),
                    doubt: grid.doubt().map(str::to_owned),
                    is_reported: false,
                });
                self.scanned.grids.push(definition.clone());
            }
            self.last_grid = self.grid_numbers[&definition];
        }
        Ok(self.last_grid)
    }

    fn identity(&mut self, identity: Identity) -> u32 {
        *self.identity_numbers.entry(identity).or_insert_with_key(|identity| {
            if let Some((_, tables)) = self.sieve {
                let other = self.keeps_vectors_whole.then(|| tables.other_component(&identity.series));
                self.meanings.push((tables.meaning(&identity.series), other.flatten()));
            }
            self.scanned.identities.push(identity.clone());
            self.scanned.identities.len() as u32 - 1
        })
    }
}
