//! Globs, for local folders and object stores alike.

use globset::{GlobBuilder, GlobMatcher};

use super::{enclosing, is_remote, to_path};
use crate::{Error, Result};

pub(super) const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Whether `text` has any of a glob's special characters.
pub(super) fn has_wildcard(text: &str) -> bool {
    text.contains(WILDCARDS)
}

/// A glob over paths below some folder. As in a shell, a folder that matches brings all its files.
pub(crate) struct Pattern {
    whole: GlobMatcher,
    /// One matcher for each level above the first `**`.
    levels: Vec<GlobMatcher>,
}

fn matcher(glob: &str) -> Result<GlobMatcher, globset::Error> {
    let built = GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build();
    built.map(|glob| glob.compile_matcher())
}

impl Pattern {
    pub(super) fn new(glob: &str) -> Result<Self> {
        let refuse =
            |error: globset::Error| Error::usage(format!("no such file, and not a glob: {}", error.kind()));
        // Braces that hold a slash do not compile level by level, and end the list too.
        let levels =
            glob.split('/').take_while(|level| *level != "**").map_while(|level| matcher(level).ok());
        Ok(Self { whole: matcher(glob).map_err(refuse)?, levels: levels.collect() })
    }

    /// A glob over whole locations. Local folders that exist are taken by their names, such as `run[1]`.
    pub(super) fn of_location(location: &str) -> Result<Self> {
        let exists = |folder: &&str| !is_remote(location) && to_path(folder).is_dir();
        let folder = enclosing(location).find(exists).unwrap_or_default();
        Self::new(&(globset::escape(folder) + &location[folder.len()..]))
    }

    /// [`Self::of_location`], or `None` if the location has no wildcard or is no glob.
    pub(crate) fn if_glob(location: &str) -> Option<Self> {
        has_wildcard(location).then(|| Self::of_location(location).ok()).flatten()
    }

    /// How many levels can be matched one at a time.
    #[cfg(feature = "remote")]
    pub(super) fn depth(&self) -> usize {
        self.levels.len()
    }

    /// Whether the file at `path` is named.
    pub(crate) fn matches(&self, path: &str) -> bool {
        self.whole.is_match(path) || path.match_indices('/').any(|(at, _)| self.whole.is_match(&path[..at]))
    }

    /// False if nothing at or below `path` can match.
    pub(super) fn may_lead_to_match(&self, path: &str) -> bool {
        self.levels.iter().zip(path.split('/')).all(|(level, name)| level.is_match(name))
    }
}
