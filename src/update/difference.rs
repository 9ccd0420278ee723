//! How the files of an update's sources differ from those that the index has.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Indexing, index_as_source};
use crate::fetch::{FileState, examine};
use crate::index::{FileRecord, Index};
use crate::source::{self, Entry, FoundFiles, INDEX_ROOT, Pattern, Storage};
use crate::{Result, parallel};

/// What an update has to do with each file. Files are given by their locations.
#[derive(Default)]
pub(super) struct Difference {
    /// The files to scan.
    pub(super) outdated: Vec<Entry>,
    /// Those of `outdated` that the index has.
    pub(super) changed: HashSet<String>,
    pub(super) unchanged: u64,
    /// The files that the user takes out, by name or by pruning.
    pub(super) removed: Vec<String>,
    /// Files that have gone and held no field, such as a downloader's own. Nobody needs to hear of them.
    pub(super) forgotten: Vec<String>,
    /// Files that have gone, pruned or not.
    pub(super) gone: Vec<String>,
    /// The downloads in progress that the listing passed over.
    pub(super) in_progress: u64,
    /// What the user should know, though it is no error.
    pub(super) warnings: Vec<String>,
}

/// Files, folders and globs, each with whether it has matched a file yet.
struct Scope {
    places: BTreeMap<String, Cell<bool>>,
    globs: Vec<(String, Pattern)>,
}

impl Scope {
    /// A name among `files` is taken as it stands, even if it looks like a glob.
    fn new(places: impl IntoIterator<Item = String>, is_file: &dyn Fn(&str) -> bool) -> Self {
        let places: BTreeMap<_, _> = places.into_iter().map(|place| (place, Cell::new(false))).collect();
        let globs = places.keys().filter(|place| !is_file(place));
        let globs = globs.filter_map(|place| Some((place.clone(), Pattern::if_glob(place)?))).collect();
        Self { places, globs }
    }

    fn contains(&self, location: &str) -> bool {
        if self.places.is_empty() {
            return false;
        }
        let globs = self.globs.iter().filter(|(_, glob)| glob.matches(location)).map(|(place, _)| &**place);
        let matches = source::enclosing(location).chain(globs).filter_map(|place| self.places.get(place));
        matches.map(|has_matched| has_matched.set(true)).count() > 0
    }

    fn unmatched(&self) -> impl Iterator<Item = &String> {
        self.places.iter().filter(|(_, has_matched)| !has_matched.get()).map(|(place, _)| place)
    }

    /// The parts that may have files within it.
    fn parts(&self, index: &Index) -> BTreeSet<usize> {
        let prefix = |place: &String| {
            let folder =
                source::enclosing(place).find(|it| Pattern::if_glob(it).is_none()).unwrap_or_default();
            // The paths below a folder that holds the index itself have no start in common.
            let holds_index = index.base().is_some_and(|base| base.starts_with(folder));
            if holds_index { String::new() } else { index.stored_path(folder.trim_end_matches('/')) }
        };
        let prefixes: Vec<_> = self.places.keys().map(prefix).collect();
        let is_near = |&part: &usize| {
            let (first, last) = &index.snapshot.parts[part].paths;
            prefixes.iter().any(|prefix| prefix <= last && (first <= prefix || first.starts_with(prefix)))
        };
        (0..index.snapshot.parts.len()).filter(is_near).collect()
    }
}

/// The files of the sources.
fn list(job: &Indexing<'_>, index: &Index, storage: &Storage) -> Result<FoundFiles> {
    let mut found = storage.find(job.sources, &job.options.exclude)?;
    if index.name.is_empty() && !found.empty.is_empty() {
        // Only for an index that exists can a source with no file be as it should.
        return Err(found.empty.remove(0));
    }
    let entries = &mut found.entries;
    // A shell's glob may take in the files of the output.
    entries.retain(|entry| entry.location.rsplit_once('/').map(|(folder, _)| folder) != index.base());
    if index.base().is_some_and(source::is_remote) {
        storage.allow_files(entries);
    }
    if job.output.is_some() {
        storage.remote().check_storable(entries.iter().map(|entry| &*entry.location))?;
    }
    match entries.iter().find_map(|entry| entry.location.strip_suffix(INDEX_ROOT)?.strip_suffix('/')) {
        Some(other) => Err(index_as_source(other)),
        None => Ok(found),
    }
}

impl Difference {
    /// `former_home` is where the index was before any move, since the user may name files as they were then.
    pub(super) fn find(job: &Indexing<'_>, index: &Index, former_home: Option<&str>) -> Result<Self> {
        let (storage, options) = (&*index.storage, job.options);
        let FoundFiles { entries, unfinished: in_progress, empty: empty_sources } =
            list(job, index, storage)?;
        if index.snapshot.parts.is_empty() && job.remove.is_empty() && empty_sources.is_empty() {
            return Ok(Self { outdated: entries, in_progress, ..Self::default() });
        }
        let locate =
            |typed: &[String]| typed.iter().map(|typed| storage.locate(typed)).collect::<Result<Vec<_>>>();
        let positions: HashMap<_, _> = entries.iter().map(|entry| &*entry.location).zip(0..).collect();
        let (named, folders): (Vec<_>, Vec<_>) =
            locate(job.sources)?.into_iter().partition(|source| positions.contains_key(&**source));
        let named: Vec<_> = named.iter().map(|location| index.stored_path(location)).collect();
        let named: HashSet<_> = named.iter().map(String::as_str).collect();
        let folders = Scope::new(folders, &|_| false);
        let removal = removal(locate(job.remove)?, index)?;
        // Otherwise only what lies within the sources is looked at, so that cost follows the job.
        let checks_all = options.prune || options.rescan || (job.sources.is_empty() && job.remove.is_empty());
        let whole_parts = if checks_all || !job.remove.is_empty() {
            (0..index.snapshot.parts.len()).collect()
        } else {
            folders.parts(index)
        };
        let parts: BTreeSet<_> = index
            .parts_near(named.iter().copied().collect())
            .into_iter()
            .chain(whole_parts.iter().copied())
            .collect();

        let mut difference = Self { in_progress, ..Self::default() };
        let mut is_settled = vec![false; entries.len()];
        let mut unlisted = Vec::new();
        for part in parts {
            parallel::check_stop()?;
            if !options.rescan {
                // Its files are not to be called unchanged if their fields are lost.
                index.parts.check(&index.snapshot.parts[part]).map_err(|error| index.blame(error))?;
            }
            let is_whole = whole_parts.contains(&part);
            for file in index.files(part)?.iter().filter(|file| is_whole || named.contains(&*file.path)) {
                let location = index.location_of(file);
                let was_named = |home| removal.contains(&source::resolve(home, &file.path));
                if removal.contains(&location)
                    || (!job.remove.is_empty() && former_home.is_some_and(was_named))
                {
                    difference.removed.push(location);
                } else if let Some(&at) = positions.get(&*location) {
                    let now: &Entry = &entries[at];
                    // Another query may give another file of the same size and date.
                    is_settled[at] = !options.rescan
                        && !storage.hides_choice(&location)
                        && FileState::of(file, now.size, &now.validator) == FileState::Unchanged;
                    difference.unchanged += u64::from(is_settled[at]);
                    difference.changed.extend((!is_settled[at]).then_some(location));
                } else if folders.contains(&location) || checks_all {
                    unlisted.push(Arc::clone(file));
                }
            }
        }
        difference.warnings.extend(
            removal.unmatched().map(|place| format!("{place}: the index has no such file to remove")),
        );
        let unmatched: HashSet<_> = folders.unmatched().collect();
        for error in empty_sources {
            // A downloader may have emptied a folder, or deleted one of the files that a shell listed.
            let place = error.file().unwrap_or_default().to_owned();
            let is_folder = !source::is_remote(&place) && source::to_path(&place).is_dir();
            let is_expected = !unmatched.contains(&place) && (checks_all || !entries.is_empty());
            // A shell's glob may also have listed a download that has since got its final name.
            let is_downloading = source::is_unfinished(place.rsplit('/').next().unwrap_or_default())
                || (in_progress > 0 && job.sources.len() == 1);
            if !is_folder && !is_expected && !is_downloading {
                return Err(error);
            }
            difference.warnings.push(error.to_string());
        }
        difference.look_for(job, index, &unlisted)?;
        let outdated = entries.into_iter().zip(is_settled).filter(|(_, is_settled)| !is_settled);
        difference.outdated.extend(outdated.map(|(entry, _)| entry));
        if options.rescan {
            // Known files go first, so that new ones cannot take their versions of clashes.
            difference.outdated.sort_by_key(|entry| !difference.changed.contains(&entry.location));
        }
        Ok(difference)
    }

    /// Finds out which indexed files have gone, among those that the listing did not give.
    fn look_for(&mut self, job: &Indexing<'_>, index: &Index, files: &[Arc<FileRecord>]) -> Result<()> {
        let (prunes, rescans) = (job.options.prune, job.options.rescan);
        let workers = index.workers(files.iter().map(|file| &**file));
        let found = parallel::map(files, workers, (job.monitor, "Checking files"), |file, _| {
            Ok(examine(index, file))
        })?;
        for (file, found) in files.iter().zip(found) {
            match found {
                Ok(Some((entry, _))) if rescans => {
                    self.changed.insert(entry.location.clone());
                    self.outdated.push(entry);
                }
                Ok(None) if file.found == 0 => self.forgotten.push(index.location_of(file)),
                Ok(None) => self.gone.push(index.location_of(file)),
                Err(error) if prunes || rescans => return Err(error),
                // A file that cannot be reached is not known to have gone.
                Ok(Some(_)) | Err(_) => {}
            }
        }
        self.gone.sort();
        if prunes {
            self.removed.extend_from_slice(&self.gone);
        }
        Ok(())
    }
}

/// What to take out. The name of an indexed file or folder is never taken as a glob.
fn removal(places: Vec<String>, index: &Index) -> Result<Scope> {
    let literal =
        Scope::new(places.iter().filter(|place| Pattern::if_glob(place).is_some()).cloned(), &|_| true);
    for part in (0..index.snapshot.parts.len()).filter(|_| !literal.places.is_empty()) {
        index.files(part)?.iter().for_each(|file| _ = literal.contains(&index.location_of(file)));
    }
    Ok(Scope::new(places, &|place| literal.places.get(place).is_none_or(Cell::get)))
}
