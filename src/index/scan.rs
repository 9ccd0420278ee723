//! Scanning files into rows, in tasks that any thread or machine can run.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::row::{fingerprint, is_plausible};
use super::{Batch, FileRecord, Identity, Problem, ProblemKind, Row, workers_for};
use crate::decode::Field;
use crate::grid::{Grid, GridDefinition, PointOrder, winds_follow_grid};
use crate::inventory::{Filter, Filters};
use crate::message::Headers;
use crate::parallel::{self, Monitor, Stop};
use crate::scan::{self, Found};
use crate::source::{Entry, Storage};
use crate::tables::{Meaning, Tables};
use crate::{Error, ErrorKind, Result, product};

/// As many seconds as 64 bits hold in nanoseconds.
const LONGEST_LIKELY_STEP: i64 = i64::MAX / 1_000_000_000;

/// Some files to scan, and how.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanTask {
    pub(super) entries: Vec<Entry>,
    pub(super) filters: Filters,
    pub(super) tables: Vec<(String, String)>,
}

/// What a [`ScanTask`] found. Rows and identities use the task's own numbers, and paths are absolute.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Scanned {
    pub(super) grids: Vec<GridDefinition>,
    pub(super) identities: Vec<Identity>,
    pub(super) batch: Batch,
}

/// Runs scan tasks, here or elsewhere.
pub trait Scanner {
    /// The result of each task, in order.
    fn scan(&self, tasks: &[ScanTask], storage: &Storage, monitor: &dyn Monitor) -> Result<Vec<Scanned>>;
}

/// Scans on this process's threads.
#[derive(Clone, Copy, Debug)]
pub struct LocalScanner;

impl Scanner for LocalScanner {
    fn scan(&self, tasks: &[ScanTask], storage: &Storage, monitor: &dyn Monitor) -> Result<Vec<Scanned>> {
        let workers = workers_for(tasks.iter().flat_map(|task| &task.entries).map(|entry| &*entry.location));
        parallel::map(tasks, workers, (monitor, "Scanning"), |task, stop| task.run(storage, stop))
    }
}

pub(super) fn user_tables(tables: &[(String, String)]) -> Result<Tables> {
    let tables: Vec<_> =
        tables.iter().map(|(name, text)| (name.clone(), text.clone().into_bytes())).collect();
    Tables::with_user_tables(&tables)
}

impl ScanTask {
    /// Reads the headers of the task's files.
    pub fn run(&self, storage: &Storage, stop: &Stop) -> Result<Scanned> {
        let is_filtered = self.filters != Filters::default();
        let sieve =
            is_filtered.then(|| Ok((Filter::new(&self.filters)?, user_tables(&self.tables)?))).transpose()?;
        let mut collector = Collector {
            sieve: sieve.as_ref(),
            has_user_tables: !self.tables.is_empty(),
            ..Collector::default()
        };
        for entry in &self.entries {
            collector.file(storage, entry, stop).map_err(|error| error.in_file(&entry.location))?;
        }
        Ok(collector.scanned)
    }
}

struct KnownGrid {
    order: PointOrder,
    doubt: Option<String>,
}

#[derive(Default)]
struct Collector<'a> {
    sieve: Option<&'a (Filter, Tables)>,
    has_user_tables: bool,
    scanned: Scanned,
    file: FileRecord,
    grids: Vec<KnownGrid>,
    last_grid: usize,
    grid_numbers: HashMap<GridDefinition, usize>,
    identity_numbers: HashMap<Identity, u32>,
    /// By identity, if there is a filter to need them.
    meanings: Vec<Meaning>,
}

impl Collector<'_> {
    fn file(&mut self, storage: &Storage, entry: &Entry, stop: &Stop) -> Result<()> {
        stop.check()?;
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
        let (series, timing) = product::parse(headers)?;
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
            let (identity, meaning) =
                (&self.scanned.identities[row.series as usize], &self.meanings[row.series as usize]);
            if !filter.accepts(&row.listing(&identity.series, &meaning.quantity, &meaning.labels)) {
                return Ok(());
            }
        }
        let doubt = match Field::new(headers, self.grids[grid].order.clone()) {
            Ok(_) => self.grids[grid].doubt.clone(),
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
                });
                self.scanned.grids.push(definition.clone());
            }
            self.last_grid = self.grid_numbers[&definition];
        }
        Ok(self.last_grid)
    }

    fn identity(&mut self, identity: Identity) -> u32 {
        *self.identity_numbers.entry(identity).or_insert_with_key(|identity| {
            self.meanings.extend(self.sieve.map(|(_, tables)| tables.meaning(&identity.series)));
            self.scanned.identities.push(identity.clone());
            self.scanned.identities.len() as u32 - 1
        })
    }
}
