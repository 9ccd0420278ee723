//! Finding and opening files, local or remote, and the rules for which of them an index may refer to.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::local::{self, LocalFolder};
use super::location::{enclosing, split_root};
use super::pattern::has_wildcard;
use super::remote::{self, Remote};
use super::selection::{Exclusions, remove_unfinished};
use super::{Entry, Folder, FoundFiles, Loan, Lock, Source, folder_in_memory, is_lent, is_remote, to_path};
use crate::{Error, ErrorKind, Result};

/// Finds and opens files, with the user's credentials and permissions.
pub(crate) struct Storage {
    remote: Arc<Remote>,
    /// The path and URL prefixes that the user lets a remote index refer to.
    allowed: HashSet<String>,
    /// The files that the user gave as sources, which a remote index may therefore refer to.
    given: Lock<HashSet<String>>,
    /// The lent files that have been located, which this keeps alive.
    loans: Lock<BTreeMap<String, Arc<Loan>>>,
}

/// Who asked for a file: the user, or an index that a stranger may have written.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "remote"), allow(dead_code))]
pub(super) struct Access<'a> {
    /// The index that names it, if the user did not.
    pub(super) named_by: Option<&'a str>,
    /// Whether the user's credentials may be used for it.
    pub(super) trusted: bool,
}

impl Access<'_> {
    pub(super) const USER: Self = Self { named_by: None, trusted: true };
}

impl Storage {
    /// `options` are `object_store`'s keys or their fsspec spellings. `allow` lists the path and URL
    /// prefixes that a remote index may refer to besides its own store.
    pub(crate) fn new(options: &BTreeMap<String, String>, allow: &[String]) -> Result<Self> {
        let mut storage = Self {
            remote: Remote::new(options)?,
            allowed: HashSet::new(),
            given: Lock::default(),
            loans: Lock::default(),
        };
        for prefix in allow {
            let whole_scheme = is_remote(prefix) && prefix.ends_with("://");
            storage.allowed.insert(if whole_scheme { prefix.clone() } else { storage.locate(prefix)? });
        }
        Ok(storage)
    }

    /// Lets a remote index refer to files that the user has given as its sources.
    pub(crate) fn allow_files(&self, entries: &[Entry]) {
        self.given.with(|given| given.extend(entries.iter().map(|entry| entry.location.clone())));
    }

    /// The client for object stores and web servers.
    pub(crate) fn remote(&self) -> &Arc<Remote> {
        &self.remote
    }

    /// Whether the URL that the user typed had a query that may select the file, and that `location` omits
    /// because it may be a credential.
    pub(crate) fn hides_choice(&self, location: &str) -> bool {
        self.remote.hides_choice(location)
    }

    /// The absolute form of what a user typed, without credentials, which this `Storage` remembers.
    pub(crate) fn locate(&self, typed: &str) -> Result<String> {
        if is_lent(typed) && self.loan(typed).is_none() {
            let loan = Loan::find(typed)?;
            self.loans.with(|loans| loans.insert(typed.into(), loan));
        }
        match typed {
            _ if is_lent(typed) => Ok(typed.into()),
            _ if is_remote(typed) => self.remote.locate(typed),
            _ => local::locate(typed),
        }
    }

    /// The lent files that this has located.
    pub(crate) fn loans(&self) -> Vec<Arc<Loan>> {
        self.loans.with(|loans| loans.values().cloned().collect())
    }

    fn loan(&self, location: &str) -> Option<Arc<Loan>> {
        is_lent(location).then(|| self.loans.with(|loans| loans.get(location).cloned())).flatten()
    }

    /// [`Self::find`] with nothing excluded, and with an error for a source that gives no file.
    pub(crate) fn list(&self, sources: &[String]) -> Result<Vec<Entry>> {
        let found = self.find(sources, &[])?;
        found.empty.into_iter().next().map_or(Ok(found.entries), Err)
    }

    /// The files that files, folders, globs and prefixes name, but for those that match a glob in `exclude`.
    ///
    /// Index folders and downloads in progress inside a folder are passed over.
    pub(crate) fn find(&self, sources: &[String], exclude: &[String]) -> Result<FoundFiles> {
        let exclusions = Exclusions::new(exclude, |typed| self.locate(typed))?;
        let urls: Vec<&str> = sources.iter().map(String::as_str).filter(|typed| is_remote(typed)).collect();
        let mut remote = if urls.is_empty() { Vec::new() } else { self.remote.list(&urls)? }.into_iter();
        let mut found = FoundFiles::default();
        for typed in sources {
            let source = self.locate(typed)?;
            let has_excluded = Cell::new(false);
            let is_excluded = |location: &str| {
                let is_covered = exclusions.covers(&source, location);
                has_excluded.set(has_excluded.get() || is_covered);
                is_covered
            };
            let mut entries = if is_remote(typed) {
                remote.next().unwrap_or_default()
            } else if let Some(loan) = self.loan(&source) {
                vec![loan.entry()]
            } else {
                local::list(&source, &is_excluded).map_err(|error| error.in_file(&source))?
            };
            let unfinished = remove_unfinished(&source, &mut entries);
            entries.retain(|entry| !is_excluded(&entry.location));
            if entries.is_empty() {
                found.empty.push(why_empty(&source, unfinished, has_excluded.get()));
            }
            entries.sort_by(|a, b| a.location.cmp(&b.location));
            found.entries.append(&mut entries);
            found.unfinished += unfinished;
        }
        if sources.len() > 1 {
            let mut seen = HashSet::new();
            found.entries.retain(|entry| seen.insert(entry.location.clone()));
        }
        Ok(found)
    }

    /// Opens a file that was listed, by the user or by the index at `named_by`.
    ///
    /// A local file reports its present size and validator. A remote one costs no request: it takes
    /// `entry`'s, and checks them on each read; with an empty validator it pins the first it sees.
    /// A file that has gone is [`crate::ErrorKind::SourceChanged`].
    pub(crate) fn open(&self, entry: &Entry, named_by: Option<&str>) -> Result<Arc<dyn Source>> {
        let access = self.access(&entry.location, named_by)?;
        if is_remote(&entry.location) {
            self.remote.open(entry, access)
        } else if let Some(loan) = self.loan(&entry.location) {
            Ok(Arc::clone(&loan.source))
        } else {
            local::open(&entry.location)
        }
    }

    /// Whether the index at `named_by` may refer to `location` at all.
    pub(crate) fn permits(&self, location: &str, named_by: Option<&str>) -> bool {
        self.access(location, named_by).is_ok()
    }

    /// The present size and validator of a file, or `None` if it has gone.
    pub(crate) fn stat(&self, location: &str, named_by: Option<&str>) -> Result<Option<Entry>> {
        let access = self.access(location, named_by)?;
        match self.loan(location) {
            Some(loan) => Ok(Some(loan.entry())),
            None if is_remote(location) => self.remote.stat(location, access),
            None => local::stat(location),
        }
    }

    /// The folder at `location`, which need not exist: the first write makes it.
    pub(crate) fn folder(&self, location: &str) -> Result<Arc<dyn Folder>> {
        let location = self.locate(location)?;
        if is_remote(&location) {
            self.remote.folder(&location)
        } else if is_lent(&location) {
            // Like any file, it holds no index.
            Ok(folder_in_memory())
        } else {
            Ok(Arc::new(LocalFolder { location }))
        }
    }

    /// A remote index may use the user's credentials for files in its own store, and where the user allows.
    /// Other remote files are fetched without credentials, and other local files are refused.
    fn access<'a>(&self, location: &str, named_by: Option<&'a str>) -> Result<Access<'a>> {
        let Some(index) =
            named_by.filter(|index| is_remote(index) && !self.given.with(|given| given.contains(location)))
        else {
            return Ok(Access { named_by, ..Access::USER });
        };
        if is_remote(location) {
            let (location, index) = (remote::normalise(location)?, remote::normalise(index)?);
            let trusted = split_root(&location).0 == split_root(&index).0 || self.allows(&location);
            return Ok(Access { named_by, trusted });
        }
        // Resolving a path touches the file system, so that is done only if some local prefix is allowed.
        let has_local_prefix = self.allowed.iter().any(|prefix| !is_remote(prefix));
        let climbs = location.split(['/', '\\']).any(|part| part == "..");
        if has_local_prefix && !climbs && local::locate(location).is_ok_and(|real| self.allows(&real)) {
            return Ok(Access { named_by, trusted: true });
        }
        let cause = "a remote index refers to this local file; if you trust the index, name the file's folder in `allow`";
        Err(Error::new(ErrorKind::Denied, cause).in_file(location))
    }

    fn allows(&self, location: &str) -> bool {
        enclosing(location).any(|prefix| self.allowed.contains(prefix))
    }
}

fn why_empty(source: &str, unfinished: u64, has_excluded: bool) -> Error {
    let cause = if unfinished > 0 {
        format!(
            "it has only downloads in progress ({unfinished}); try again when one has finished, or name the file"
        )
    } else if has_excluded {
        "all of its files are excluded".into()
    } else if !is_remote(source) && to_path(source).is_dir() {
        "the folder is empty".into()
    } else if has_wildcard(source) {
        "no file matches".into()
    } else {
        "no such file, nor any file below it".into()
    };
    Error::new(ErrorKind::NotFound, cause).in_file(source)
}
