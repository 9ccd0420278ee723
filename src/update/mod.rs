//! Making a new version of an index, from its sources to its publication. [`Update::run`] holds the order of the steps.

mod clashes;
mod difference;
mod filtered;
mod refusals;
mod repeats;
mod rescan;
mod revision;
mod scan;
mod seek;
mod transfer;
mod waves;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use difference::Difference;
use foldhash::HashSet;
use refusals::pending_problem;
pub(crate) use refusals::{index_as_source, refuse_problems};
use rescan::Replaced;
pub(crate) use scan::{LocalScanner, ScanTask, Scanned, Scanner};
use serde::Serialize;
use waves::Waves;

use crate::index::root::{Root, not_an_index};
use crate::index::{Index, Names, Settings, Snapshot};
use crate::inventory::Filters;
use crate::parallel::Monitor;
use crate::source::{self, Entry, Storage};
use crate::{Error, ErrorKind, Options, Result};
use repeats::NO_VERSION;
use revision::Revision;

/// How often a publication is tried. On a disk the second try holds the lock, and so cannot fail.
const ATTEMPTS: usize = 100;
/// A long run publishes as it goes, so that it can resume: soon at first, then seldom.
const SHORTEST_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_CHECKPOINT_INTERVAL: Duration = Duration::from_mins(2);
const MAX_TABLE_BYTES: u64 = 16 << 20;

/// One run of indexing.
#[derive(Clone, Copy)]
pub(crate) struct Indexing<'a> {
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

/// What an update did to the files of an index.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let index = folder.path().join("index").display().to_string();
/// let builder = gribzarr::IndexBuilder::new(index).sources(&["tests/released/format-1/grib/a.grib"]);
/// assert_eq!(builder.build()?.1.added, 1);
/// assert_eq!(builder.build()?.1.unchanged, 1);
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// Files scanned for the first time.
    pub added: u64,
    /// Files scanned again, because their size or validator had changed, or for a rescan.
    pub changed: u64,
    /// Files that needed no scan.
    pub unchanged: u64,
    /// Files taken out.
    pub removed: u64,
    /// Files passed over because their names mark a download in progress.
    pub in_progress: u64,
    /// The indexed files that have gone. They stay in the index unless it was pruned.
    pub gone: Vec<String>,
    /// The files that vanished or changed during the scan, and are left for the next update.
    pub deferred: Vec<String>,
    /// What else the user should know, such as that a source was an empty folder.
    pub warnings: Vec<String>,
}

/// What the layers above make of a snapshot. They have a say before it is published.
pub(crate) trait Presentation: Sized {
    /// Refuses an index whose fields at these reference times cannot be laid out.
    fn check(index: &Index, times: &RangeInclusive<i64>) -> Result<()>;
    fn of(snapshot: &Snapshot) -> Result<Self>;
    /// The names that it has given, for the index to keep.
    fn names(&self) -> &Names;
}

/// A run of indexing in progress.
pub(crate) struct Update<'a> {
    job: Indexing<'a>,
    revision: Revision,
    /// Only for a rescan, whose revision starts from nothing.
    replaced: Option<Replaced>,
}

impl<'a> Update<'a> {
    /// Scans what is new or changed, and publishes the result.
    pub(crate) fn run<P: Presentation>(
        job: Indexing<'a>,
        storage: &Arc<Storage>,
    ) -> Result<(Index, P, Changes)> {
        let mut update = Self::begin(job, storage)?;
        let difference = update.prepare()?;
        update.scan::<P>(&difference)?;
        if let Some(replaced) = &update.replaced {
            replaced.keep_unread(&difference, &mut update.revision, job.monitor)?;
        }
        let check_found = |update: &Self| {
            let is_empty = update.revision.is_new() && !update.revision.has_fields();
            if is_empty { Err(update.nothing_found(&difference.outdated)) } else { Ok(()) }
        };
        check_found(&update)?;
        let presentation = update.publish::<P, _>(|update| {
            // Settling may have deferred the only files.
            check_found(update)?;
            let presentation = P::of(&update.revision.index.snapshot)?;
            update.revision.rename(presentation.names());
            Ok(presentation)
        })?;
        let mut changes = update.changes(difference);
        // An index in memory says so in its own warning.
        if job.output.is_some() && job.options.filters != Filters::default() {
            changes.warnings.extend(update.revision.unmatched_terms()?);
        }
        let index = update.revision.index;
        // The new version stands whether or not this works, and a later update tries again.
        index.snapshot.sweep(&*index.parts.folder).ok();
        Ok((index, presentation, changes))
    }

    /// Starts from the index at the output, or from nothing if that place is free.
    fn begin(job: Indexing<'a>, storage: &Arc<Storage>) -> Result<Self> {
        let Some(location) = job.output.map(|output| storage.locate(output)).transpose()? else {
            let revision = Revision::new(Index::empty(source::folder_in_memory(), None, storage), None)?;
            return Ok(Self { job, revision, replaced: None });
        };
        let folder = storage.folder(&location)?;
        let empty = || Index::empty(Arc::clone(&folder), Some(&location), storage);
        let Some(root) = Root::claim(&*folder).map_err(|error| error.in_file(&location))? else {
            // In a bucket, an empty object may only mark a folder.
            if matches!(storage.stat(&location, None), Ok(Some(file)) if file.size > 0 || !source::is_remote(&location))
            {
                return Err(not_an_index("it is a file").in_file(location));
            }
            return Ok(Self { job, revision: Revision::new(empty(), None)?, replaced: None });
        };
        let current = empty().at_root(&root);
        if !job.options.rescan {
            return Ok(Self { job, revision: Revision::new(current?, Some(root.tag))?, replaced: None });
        }
        let replaced = Replaced::salvage(current, empty(), !job.sources.is_empty(), job.monitor)?;
        let mut index = empty();
        index.snapshot.settings.clone_from(&replaced.index.snapshot.settings);
        // Damage that hides the old names must not stop a rescan.
        if let Ok(filters) = replaced.index.filters_for_todays_tables() {
            index.snapshot.settings.filters = filters;
        }
        index.snapshot.succeed(&replaced.index.snapshot);
        Ok(Self { job, revision: Revision::new(index, Some(root.tag))?, replaced: Some(replaced) })
    }

    /// Applies the options and removals, and finds out what to scan.
    fn prepare(&mut self) -> Result<Difference> {
        let former_home = self.revision.index.snapshot.settings.home.clone();
        self.revision.configure(self.settings(&self.revision)?)?;
        self.revision.follow_move()?;
        let known = self.replaced.as_ref().map_or(&self.revision.index, |replaced| &replaced.index);
        let difference = Difference::find(&self.job, known, former_home.as_deref())?;
        self.revision.remove(&[&difference.removed[..], &difference.forgotten].concat())?;
        Ok(difference)
    }

    /// The stored settings of `revision`, with what the user asks for now.
    fn settings(&self, revision: &Revision) -> Result<Settings> {
        let (mut settings, options) = (revision.index.snapshot.settings.clone(), self.job.options);
        settings.view = options.view.or(&settings.view);
        settings.seek_points |= options.seek_points;
        if revision.is_new() {
            settings.home.clone_from(&revision.index.base);
        }
        if options.filters != Filters::default() && options.filters != settings.filters {
            if !revision.is_new() {
                let cause = "the index was made with other filters; leave them out to keep those, or add --rescan to change them";
                return Err(revision.index.blame(Error::usage(cause)));
            }
            settings.filters = options.filters.clone();
        }
        let given = read_tables(&options.tables, &revision.index.storage)?;
        settings.tables.retain(|(name, _)| given.iter().all(|(other, _)| other != name));
        settings.tables.extend(given);
        Ok(settings)
    }

    fn scan<P: Presentation>(&mut self, difference: &Difference) -> Result<()> {
        let (start, mut last_checkpoint) = (Instant::now(), Instant::now());
        // A rescan shows nothing until it is complete.
        let has_checkpoints = self.job.output.is_some() && self.replaced.is_none();
        let mut waves = Waves::new(&difference.outdated);
        while !waves.is_finished() {
            self.scan_wave(&mut waves, &difference.changed)?;
            let interval =
                (start.elapsed() / 2).clamp(SHORTEST_CHECKPOINT_INTERVAL, LONGEST_CHECKPOINT_INTERVAL);
            if has_checkpoints
                && !waves.is_finished()
                && last_checkpoint.elapsed() > interval
                && self.revision.has_fields()
            {
                self.publish::<P, _>(|_| Ok(()))?;
                last_checkpoint = Instant::now();
            }
        }
        Ok(())
    }

    /// `known` are the files that the index had before the update.
    fn scan_wave(&mut self, waves: &mut Waves<'_>, known: &HashSet<String>) -> Result<()> {
        for mut scanned in waves.scan(&self.job, &self.revision.index)? {
            scanned.batch.rows.iter_mut().for_each(|row| row.version = NO_VERSION);
            if let Some(replaced) = &self.replaced {
                replaced.restore_versions(&mut scanned.batch, known);
            }
            self.revision.add(scanned, self.job.monitor)?;
        }
        Ok(())
    }

    /// Settles the revision, lets `finish` complete it, and makes it the current version. If another
    /// writer got there first, it does so again with the work of both.
    fn publish<P: Presentation, T>(&mut self, finish: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let mut turn = None;
        for _ in 0..ATTEMPTS {
            self.settle::<P>()?;
            let finished = finish(self)?;
            if self.revision.publish()? {
                return Ok(finished);
            }
            if turn.is_none() {
                turn = Some(self.revision.index.parts.folder.lock()?);
            }
            let to_scan = self.catch_up()?;
            let mut waves = Waves::new(&to_scan);
            while !waves.is_finished() {
                self.scan_wave(&mut waves, &HashSet::default())?;
            }
        }
        let cause =
            "other writers keep updating the index; run this again, and it goes on from where it stopped";
        Err(self.revision.index.blame(Error::new(ErrorKind::Index, cause)))
    }

    /// Settles the revision, and refuses it if it is not what the user would accept.
    fn settle<P: Presentation>(&mut self) -> Result<()> {
        if self.job.options.strict {
            // Damage is known before anything is written; clashes are known only after.
            refuse_problems(pending_problem(&self.revision))?;
        }
        self.revision.settle(self.job.monitor)?;
        if self.job.options.strict {
            refuse_problems(self.revision.index.problems()?.into_iter().next())?;
        }
        let times = self.revision.take_unchecked_times();
        P::check(&self.revision.index, &times)
    }

    /// Joins this writer's unpublished work with the version that is current now, and gives the
    /// files whose rows could not be carried over.
    fn catch_up(&mut self) -> Result<Vec<Entry>> {
        let ours = &self.revision.index;
        let deleted =
            || ours.blame(Error::new(ErrorKind::Index, "the index was deleted meanwhile; run this again"));
        let root = Root::read(&*ours.parts.folder)?.ok_or_else(deleted)?;
        let current = ours.at_root(&root)?;
        if let Some(replaced) = &mut self.replaced {
            self.revision.root_tag = Some(root.tag);
            return replaced.catch_up(current, &mut self.revision, self.job.monitor);
        }
        let mut revision = Revision::new(current, Some(root.tag))?;
        revision.configure(self.settings(&revision)?)?;
        revision.follow_move()?;
        revision.deferred = std::mem::take(&mut self.revision.deferred);
        revision.digests = std::mem::take(&mut self.revision.digests);
        let ours = &self.revision.index;
        let published = if self.revision.is_new() {
            Index::empty(Arc::clone(&ours.parts.folder), ours.base(), &ours.storage)
        } else {
            ours.again()?
        };
        let to_scan = transfer::replay(&published, ours, &mut revision, self.job.monitor)?;
        self.revision = revision;
        Ok(to_scan)
    }

    fn changes(&mut self, difference: Difference) -> Changes {
        let Difference { outdated, changed, unchanged, removed, gone, in_progress, mut warnings, .. } =
            difference;
        let deferred = std::mem::take(&mut self.revision.deferred);
        let left: HashSet<_> = deferred.iter().collect();
        let scanned = || outdated.iter().filter(|entry| !left.contains(&entry.location));
        let changed = scanned().filter(|entry| changed.contains(&entry.location)).count() as u64;
        let added = scanned().count() as u64 - changed;
        if self.replaced.as_ref().is_some_and(|replaced| replaced.is_incomplete) {
            warnings.push(
                "damage hid some of the old index's files or options; name again any that it now lacks"
                    .into(),
            );
        }
        Changes {
            added,
            changed,
            unchanged,
            removed: removed.len() as u64,
            in_progress,
            gone,
            deferred,
            warnings,
        }
    }
}

/// The location and text of each of the user's tables.
pub(crate) fn read_tables(typed: &[String], storage: &Storage) -> Result<Vec<(String, String)>> {
    let read = |entry: Entry| {
        if entry.size > MAX_TABLE_BYTES {
            let cause = format!("a table may have {MAX_TABLE_BYTES} bytes at most");
            return Err(Error::limit(cause).in_file(entry.location));
        }
        let mut bytes = vec![0; entry.size as usize];
        storage.open(&entry, None)?.read_into(0, &mut bytes)?;
        let text = String::from_utf8(bytes)
            .map_err(|_| Error::usage("save the table as UTF-8").in_file(&entry.location))?;
        Ok((entry.location, text))
    };
    storage.list(typed)?.into_iter().map(read).collect()
}
