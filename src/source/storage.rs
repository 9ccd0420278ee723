//! The way to every file, local or remote.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::local::{self, LocalFolder};
use super::pattern::has_wildcard;
use super::{Entry, Folder, Source, is_remote};
use crate::{Error, ErrorKind, Result};

/// The user's credentials and permissions, and the way to every file.
pub struct Storage {}

impl Storage {
    /// `options` are `object_store`'s keys or their fsspec spellings. `allow` lists the path and URL
    /// prefixes that a remote index may refer to besides its own store.
    pub fn new(_options: &BTreeMap<String, String>, _allow: &[String]) -> Result<Self> {
        Ok(Self {})
    }

    /// The absolute form of what a user typed, without credentials, which this `Storage` remembers.
    pub fn locate(&self, typed: &str) -> Result<String> {
        if is_remote(typed) {
            return Err(Error::unsupported("this build cannot read URLs"));
        }
        local::locate(typed)
    }

    /// The files that files, folders, globs and prefixes name: each once, each pattern's sorted.
    ///
    /// A pattern that matches nothing is an error. Index folders inside a folder are passed over.
    pub fn list(&self, patterns: &[String]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for pattern in patterns {
            let location = self.locate(pattern)?;
            let mut found = local::list(&location).map_err(|error| error.in_file(&location))?;
            if found.is_empty() {
                let cause = if has_wildcard(&location) {
                    "no file matches"
                } else {
                    "no such file, nor any file below it"
                };
                return Err(Error::new(ErrorKind::NotFound, cause).in_file(location));
            }
            found.sort_by(|a, b| a.location.cmp(&b.location));
            entries.append(&mut found);
        }
        if patterns.len() > 1 {
            let mut seen = HashSet::new();
            entries.retain(|entry| seen.insert(entry.location.clone()));
        }
        Ok(entries)
    }

    /// Opens a file that was listed, by the user or by the index at `named_by`.
    ///
    /// A local file reports its present size and validator. A remote one costs no request: it takes
    /// `entry`'s, and checks them on each read; with an empty validator it pins the first it sees.
    /// A file that has gone is [`crate::ErrorKind::SourceChanged`].
    pub fn open(&self, entry: &Entry, _named_by: Option<&str>) -> Result<Arc<dyn Source>> {
        local::open(&entry.location)
    }

    /// The present size and validator of a file, or `None` if it has gone.
    pub fn stat(&self, location: &str, _named_by: Option<&str>) -> Result<Option<Entry>> {
        local::stat(location)
    }

    /// The folder at `location`, which need not exist: the first write makes it.
    pub fn folder(&self, location: &str) -> Result<Arc<dyn Folder>> {
        Ok(Arc::new(LocalFolder { location: self.locate(location)? }))
    }
}
