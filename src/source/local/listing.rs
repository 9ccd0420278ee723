//! The files that a path names: itself, a folder's, or a glob's.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use walkdir::WalkDir;

use super::file::entry;
use super::is_absent;
use super::path::{to_location, to_path};
use crate::source::pattern::{Pattern, has_wildcard};
use crate::source::{Entry, INDEX_ROOT};
use crate::{Error, Result, parallel};

/// Folders that `is_excluded` picks are not entered.
pub(in crate::source) fn list(location: &str, is_excluded: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
    let path = to_path(location);
    // Whatever exists is taken by its name, even if that looks like a glob.
    match fs::metadata(&path) {
        Ok(metadata) if metadata.is_file() => {
            Ok(vec![entry(location.to_owned(), metadata.len(), metadata.modified())])
        }
        Ok(metadata) if metadata.is_dir() => walk(&path, None, is_excluded),
        Ok(_) => Err(Error::usage("this is a pipe or a device; save its bytes to a file and name that")),
        Err(_) if has_wildcard(location) => {
            let Some(base) = path.ancestors().find(|folder| folder.is_dir()) else { return Ok(Vec::new()) };
            walk(base, Some(&Pattern::new(&below(base, &path))?), is_excluded)
        }
        Err(error) if is_absent(&error) => Ok(Vec::new()),
        Err(error) => Err(Error::io("examine the path", error)),
    }
}

fn below(base: &Path, path: &Path) -> String {
    to_location(path.strip_prefix(base).unwrap_or(path))
}

fn walk(base: &Path, pattern: Option<&Pattern>, is_excluded: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
    let may_match = |path: &Path| pattern.is_none_or(|pattern| pattern.may_lead_to_match(&below(base, path)));
    let mut linked = HashSet::new();
    let mut enters = |folder: &walkdir::DirEntry| {
        let path = folder.path();
        if is_excluded(&to_location(path)) {
            return false;
        }
        // Links can reach one folder by exponentially many routes, so each target is entered once.
        let is_new = !folder.path_is_symlink() || path.canonicalize().is_ok_and(|real| linked.insert(real));
        is_new && folder.file_name() != "lost+found" && !path.join(INDEX_ROOT).exists()
    };
    let items =
        WalkDir::new(base).min_depth(1).follow_links(true).sort_by(|a, b| a.file_name().cmp(b.file_name()));
    let items = items
        .into_iter()
        .filter_entry(|item| may_match(item.path()) && (!item.file_type().is_dir() || enters(item)));
    let mut entries = Vec::new();
    for item in items {
        parallel::check_stop()?;
        let file = item.and_then(|item| {
            let wanted = item.file_type().is_file()
                && pattern.is_none_or(|glob| glob.matches(&below(base, item.path())));
            wanted
                .then(|| item.metadata().map(|it| entry(to_location(item.path()), it.len(), it.modified())))
                .transpose()
        });
        match file {
            Ok(file) => entries.extend(file),
            Err(error) => {
                let path = error.path().unwrap_or(base).to_owned();
                let is_wanted = (path == base || may_match(&path)) && !is_excluded(&to_location(&path));
                // Loops, dead links and whatever was deleted meanwhile hide nothing.
                let hides_files = |error: &io::Error| !has_vanished(error, &path);
                if let Some(error) = error.into_io_error().filter(|error| is_wanted && hides_files(error)) {
                    return Err(
                        Error::io("list it (mend that, or exclude it)", error).in_file(to_location(&path))
                    );
                }
            }
        }
    }
    Ok(entries)
}

/// Network file systems call a deleted file stale, and Windows denies access to one until it is closed.
fn has_vanished(error: &io::Error, path: &Path) -> bool {
    is_absent(error)
        || error.kind() == io::ErrorKind::StaleNetworkFileHandle
        || (path.is_symlink() && !path.exists())
        || (cfg!(windows) && !path.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_vanishes_during_a_listing_is_left_out() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        for name in ["a", "c", "d"] {
            fs::create_dir(path(name))?;
        }
        for name in ["a/1", "b", "c/1", "d/1", "e"] {
            fs::write(path(name), "")?;
        }
        // The listing asks about the first folder when it has read the names, and has examined none of the rest.
        let delete_others = |_: &str| {
            fs::remove_file(path("b")).ok();
            fs::remove_dir_all(path("c")).ok();
            fs::remove_dir_all(path("d")).and_then(|()| fs::write(path("d"), "")).ok();
            false
        };
        let listed = list(&to_location(folder.path()), &delete_others).unwrap();
        let listed: Vec<_> = listed.into_iter().map(|entry| entry.location).collect();
        assert_eq!(listed, ["a/1", "e"].map(|name| to_location(&path(name))));
        Ok(())
    }
}
