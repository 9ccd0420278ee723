//! Indexing and opening a collection: the entry points that every front end shares.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::dataset::Dataset;
use crate::index::{Changes, Index, LocalScanner, Problem, Scanner, Settings, Update};
use crate::inventory::{Filter, Filters};
use crate::parallel::{self, Monitor};
use crate::read::{Reader, check_rounding};
use crate::source::{self, Entry, INDEX_ROOT, Pattern, Storage};
use crate::{Error, ErrorKind, Options, Result, scan};

/// How often an update starts again because another writer published first.
const ATTEMPTS: usize = 16;
const FIRST_WAVE_FILES: usize = 256;
const MAX_WAVE_FILES: usize = 1 << 14;
/// The results of one wave of tasks are in memory together.
const WAVE_FIELDS: usize = 1 << 18;
const MAX_TASK_FILES: usize = 64;
/// A long run publishes as it goes, so that it can resume: soon at first, then seldom.
const CHECKPOINT_INTERVAL: [Duration; 2] = [Duration::from_secs(1), Duration::from_mins(2)];
const MAX_TABLE_BYTES: u64 = 16 << 20;

/// One run of indexing.
pub struct Indexing<'a> {
    /// Files, folders, globs and URLs to add or refresh.
    pub sources: &'a [String],
    /// Files, folders and globs to take out.
    pub remove: &'a [String],
    /// Where the index lives; `None` keeps it in memory.
    pub output: Option<&'a str>,
    /// What the user asked for.
    pub options: &'a Options,
    /// Who reads the headers.
    pub scanner: &'a dyn Scanner,
    /// Who hears of progress.
    pub monitor: &'a dyn Monitor,
}

impl Indexing<'_> {
    /// Scans what is new or changed, and writes or updates the index. With no output, a source that is
    /// itself an index is opened.
    pub fn run(&self) -> Result<(Reader, Changes)> {
        if self.sources.is_empty() && self.output.is_none() {
            return Err(Error::usage("give at least one GRIB file, folder, glob or URL"));
        }
        Filter::new(&self.options.filters)?;
        self.options.view.rounding()?;
        let storage = Arc::new(self.options.storage()?);
        if let [only] = self.sources
            && let Some(index) = Index::open(&storage.locate(only)?, &storage)?
        {
            if self.output.is_some() {
                return Err(index_as_source(&storage.locate(only)?));
            }
            return Ok((lay_out(index, self.options, self.monitor)?, Changes::default()));
        }
        let output = self.output.map(|output| storage.locate(output)).transpose()?;
        for _ in 0..ATTEMPTS {
            let update = output
                .as_deref()
                .map_or_else(|| Update::in_memory(&storage), |at| Update::begin(at, &storage))?;
            if let Some(done) = self.attempt(update, &storage)? {
                return Ok(done);
            }
        }
        let cause = "other writers keep updating the index; run this again when they have finished";
        Err(Error::new(ErrorKind::Index, cause).in_file(output.unwrap_or_default()))
    }

    /// `None` if another writer published first.
    fn attempt(&self, mut update: Update, storage: &Storage) -> Result<Option<(Reader, Changes)>> {
        update.configure(self.settings(&update, storage)?)?;
        self.take_out(&mut update, storage)?;
        update.follow_move()?;
        let entries = self.list(update.index().base(), storage)?;
        let entries = update.outdated(entries)?;
        if !self.scan(&mut update, &entries, storage)? {
            return Ok(None);
        }
        if update.is_new() && !update.has_fields() {
            return Err(self.nothing_found(&update, &entries, storage));
        }
        self.settle(&mut update)?;
        let snapshot = update.index().snapshot();
        let dataset = Dataset::new(snapshot, &snapshot.settings.view)?;
        update.rename(dataset.names().clone());
        if !update.publish()? {
            return Ok(None);
        }
        let changes = update.changes();
        Ok(Some((Reader::of(update.finish(), dataset), changes)))
    }

    /// Removes files in one pass, and then those of each glob.
    fn take_out(&self, update: &mut Update, storage: &Storage) -> Result<()> {
        let named = self.remove.iter().map(|typed| storage.locate(typed)).collect::<Result<BTreeSet<_>>>()?;
        let unmatched = RefCell::new(named.clone());
        if !named.is_empty() {
            update.remove(&|location| {
                let matches = source::enclosing(location).filter(|&place| named.contains(place));
                matches.inspect(|&place| _ = unmatched.borrow_mut().remove(place)).count() > 0
            })?;
        }
        for name in unmatched.into_inner() {
            let before = update.changes().removed;
            if let Some(glob) = Pattern::if_glob(&name) {
                update.remove(&|location| glob.matches(location))?;
            }
            if update.changes().removed == before {
                return Err(Error::new(ErrorKind::NotFound, "the index has no such file").in_file(name));
            }
        }
        Ok(())
    }

    /// The files of the sources, but for those of the output, which a shell's glob may take in.
    fn list(&self, output: Option<&str>, storage: &Storage) -> Result<Vec<Entry>> {
        let mut entries = if self.sources.is_empty() { Vec::new() } else { storage.list(self.sources)? };
        entries.retain(|entry| entry.location.rsplit_once('/').map(|(folder, _)| folder) != output);
        if output.is_some_and(source::is_remote) {
            storage.allow_files(&entries);
        }
        let other =
            entries.iter().find_map(|entry| entry.location.strip_suffix(INDEX_ROOT)?.strip_suffix('/'));
        match other {
            Some(index) => Err(index_as_source(index)),
            None => Ok(entries),
        }
    }

    fn settings(&self, update: &Update, storage: &Storage) -> Result<Settings> {
        let (mut settings, options) = (update.index().snapshot().settings.clone(), self.options);
        settings.view = options.view.or(&settings.view);
        settings.seek_points |= options.seek_points;
        if update.is_new() {
            settings.filters = options.filters.clone();
            settings.home = update.index().base().map(str::to_owned);
        } else if options.filters != Filters::default() && options.filters != settings.filters {
            let cause =
                "the index was made with other filters; leave them out to keep those, or choose a new output";
            return Err(Error::usage(cause).in_file(update.index().base().unwrap_or_default()));
        }
        if !options.tables.is_empty() {
            let given = storage.list(&options.tables)?;
            settings.tables.retain(|(name, _)| given.iter().all(|entry| entry.location != *name));
            for entry in &given {
                settings.tables.push(read_table(storage, entry)?);
            }
        }
        Ok(settings)
    }

    /// Scans in waves of bounded size. False if another writer published first.
    fn scan(&self, update: &mut Update, entries: &[Entry], storage: &Storage) -> Result<bool> {
        let (start, mut last_checkpoint) = (Instant::now(), Instant::now());
        let (mut done, mut wave_files) = (0, FIRST_WAVE_FILES);
        while done < entries.len() {
            let wave = &entries[done..entries.len().min(done + wave_files)];
            let task_files = if wave.iter().any(|entry| source::is_remote(&entry.location)) {
                1
            } else {
                (wave.len() / (8 * parallel::threads()?)).clamp(1, MAX_TASK_FILES)
            };
            let tasks: Vec<_> = wave.chunks(task_files).map(|entries| update.task(entries)).collect();
            let progress =
                WaveProgress { monitor: self.monitor, before: done, wave: wave.len(), all: entries.len() };
            let (wave_start, mut fields) = (Instant::now(), 0);
            for scanned in self.scanner.scan(&tasks, storage, &progress)? {
                fields += update.add(scanned, self.monitor)?;
            }
            done += wave.len();
            progress.tick("Scanning", 1, 1)?;
            if fields < WAVE_FIELDS / 2 && wave_start.elapsed() < CHECKPOINT_INTERVAL[0] {
                wave_files = (wave_files * 2).min(MAX_WAVE_FILES);
            }
            let interval = (start.elapsed() / 2).clamp(CHECKPOINT_INTERVAL[0], CHECKPOINT_INTERVAL[1]);
            if self.output.is_some()
                && done < entries.len()
                && last_checkpoint.elapsed() > interval
                && update.has_fields()
            {
                self.settle(update)?;
                if !update.publish()? {
                    return Ok(false);
                }
                last_checkpoint = Instant::now();
            }
        }
        Ok(true)
    }

    /// Settles the update, and refuses it if it is not what the user would accept.
    fn settle(&self, update: &mut Update) -> Result<()> {
        if self.options.strict {
            // Damage is known before anything is written; clashes are known only after.
            refuse_problems(pending_problem(update))?;
        }
        update.settle(self.monitor)?;
        if self.options.strict {
            refuse_problems(update.index().problems()?.into_iter().next())?;
        }
        let times = update.take_unchecked_times();
        check_rounding(update.index(), update.index().snapshot().settings.view.rounding()?, &times)
    }

    fn nothing_found(&self, update: &Update, entries: &[Entry], storage: &Storage) -> Error {
        let not_found = |cause: String| Error::new(ErrorKind::NotFound, cause);
        let other_file = match entries {
            [only] => why_not_grib(only, storage).ok(),
            _ => None,
        };
        if let Some(problem) = pending_problem(update).filter(|it| Some(&it.cause) != other_file.as_ref()) {
            return Error::damaged(format!("no field is intact: {}", problem.cause))
                .in_file(problem.file)
                .at(problem.offset);
        }
        let is_filtered = self.options.filters != Filters::default();
        let has_grib =
            update.pending_files().iter().any(|file| file.found > 0 || source::is_remote(&file.path));
        match entries {
            [] => not_found("there is no index to update; give GRIB files, folders, globs or URLs".into()),
            _ if is_filtered && has_grib => {
                not_found("no field passes the filters; `gribzarr ls` shows what there is".into())
            }
            [only] => not_found(other_file.unwrap_or_else(|| "the file holds no GRIB".into()))
                .in_file(&only.location),
            [first, ..] => not_found(format!(
                "none of the {} files is GRIB, {} among them",
                entries.len(),
                first.location
            )),
        }
    }
}

fn index_as_source(index: &str) -> Error {
    let cause = "this is an index; open it alone, or name GRIB files as sources and the index as the output";
    Error::usage(cause).in_file(index)
}

fn why_not_grib(entry: &Entry, storage: &Storage) -> Result<String> {
    scan::why_no_fields(&storage.open(entry, None)?)
}

fn pending_problem(update: &Update) -> Option<Problem> {
    let file = update.pending_files().iter().find(|file| !file.problems.is_empty())?;
    Some(Problem { file: update.index().location_of(file), ..file.problems[0].clone() })
}

fn refuse_problems(first: Option<Problem>) -> Result<()> {
    let refusal = |it: Problem| {
        Error::damaged(format!("{} (an error because of strict)", it.cause)).in_file(it.file).at(it.offset)
    };
    first.map(refusal).map_or(Ok(()), Err)
}

fn read_table(storage: &Storage, entry: &Entry) -> Result<(String, String)> {
    if entry.size > MAX_TABLE_BYTES {
        return Err(Error::limit(format!("a table may have {MAX_TABLE_BYTES} bytes at most"))
            .in_file(&entry.location));
    }
    let mut bytes = vec![0; entry.size as usize];
    storage.open(entry, None)?.read_into(0, &mut bytes)?;
    let text = String::from_utf8(bytes)
        .map_err(|_| Error::usage("save the table as UTF-8").in_file(&entry.location))?;
    Ok((entry.location.clone(), text))
}

/// Shows the tasks of one wave as files of the whole run.
struct WaveProgress<'a> {
    monitor: &'a dyn Monitor,
    before: usize,
    wave: usize,
    all: usize,
}

impl Monitor for WaveProgress<'_> {
    fn tick(&self, stage: &str, done: u64, total: u64) -> Result<()> {
        self.monitor.tick(stage, self.before as u64 + self.wave as u64 * done / total.max(1), self.all as u64)
    }
}

/// Opens a stored index, or else indexes GRIB sources in memory.
pub fn open(sources: &[String], options: &Options, monitor: &dyn Monitor) -> Result<Reader> {
    Ok(Indexing { sources, remove: &[], output: None, options, scanner: &LocalScanner, monitor }.run()?.0)
}

/// Applies to a finished index those options that need no scan.
pub fn lay_out(mut index: Index, options: &Options, monitor: &dyn Monitor) -> Result<Reader> {
    let settings = index.snapshot().settings.clone();
    if (!options.tables.is_empty() && settings.tables.is_empty())
        || (options.seek_points && !settings.seek_points)
    {
        let cause = "tables and seek points are added when indexing, not when opening; index again with them";
        return Err(Error::usage(cause).in_file(index.base().unwrap_or_default()));
    }
    if options.filters != Filters::default() && options.filters != settings.filters {
        index = filter(&index, &options.filters, monitor)?;
    }
    if options.strict {
        refuse_problems(index.problems()?.into_iter().next())?;
    }
    Reader::new(index, &options.view)
}

/// An index in memory of those fields of `whole` that pass the filters.
pub fn filter(whole: &Index, filters: &Filters, monitor: &dyn Monitor) -> Result<Index> {
    let mut update = Update::filtered(whole, filters, monitor)?;
    if !update.has_fields() {
        let error = Error::new(ErrorKind::NotFound, "no field passes the filters");
        return Err(error.in_file(whole.base().unwrap_or_default()));
    }
    update.publish()?;
    Ok(update.finish())
}
