//! Which of the files that a folder or glob holds are wanted.

use std::collections::HashSet;

use super::pattern::Pattern;
use super::{Entry, is_remote};
use crate::{Error, Result};

/// In lower case only: `TMP` is temperature.
const TEMPORARY: &str = ".tmp";
/// What downloaders add to a name until the file is whole.
const UNFINISHED_ENDINGS: [&str; 14] = [
    ".part",             // Firefox, and many scripts
    ".partial",          // rclone, Edge
    ".crdownload",       // Chrome
    ".opdownload",       // Opera
    ".download",         // ECMWF's clients
    ".filepart",         // WinSCP
    ".gstmp",            // gsutil and gcloud
    ".aria2",            // aria2's record of a file that has its final name already
    ".lftp-pget-status", // lftp's record of the same
    "._COPYING_",        // Hadoop
    ".incomplete",
    ".inprogress",
    ".in_progress",
    TEMPORARY,
];
/// The downloads of `azcopy`, files that NFS has deleted while open, and the staging of Rust programs.
const UNFINISHED_STARTS: [&str; 4] = [".azDownload-", ".nfs", ".tmp", ".gribzarr-"];
/// Where rsync keeps files until they are whole. Others use a folder whose name ends in `.tmp`.
const UNFINISHED_FOLDERS: [&str; 2] = [".rsync-partial", ".~tmp~"];

/// What [`super::Storage::find`] found.
#[derive(Debug, Default)]
pub(crate) struct FoundFiles {
    /// Each file once: in the order of the sources, and sorted within each.
    pub entries: Vec<Entry>,
    /// How many files were passed over because their names mark a download in progress.
    pub unfinished: u64,
    /// For each source that gave no file, a [`crate::ErrorKind::NotFound`] error that says why.
    pub empty: Vec<Error>,
}

/// The user's globs for files and folders to leave out.
pub(super) struct Exclusions(Vec<Exclusion>);

struct Exclusion {
    text: String,
    /// Matches names at any depth below a source.
    below_source: Pattern,
    /// Matches whole locations, if the glob has a folder.
    whole: Option<Pattern>,
}

impl Exclusions {
    /// `locate` makes a typed path absolute.
    pub(super) fn new(globs: &[String], locate: impl Fn(&str) -> Result<String>) -> Result<Self> {
        let exclusion = |glob: &String| {
            let text = if cfg!(windows) && !is_remote(glob) { glob.replace('\\', "/") } else { glob.clone() };
            let text = text.trim_end_matches('/').to_owned();
            let whole = text.contains('/').then(|| Pattern::of_location(&locate(glob)?)).transpose()?;
            Ok(Exclusion { below_source: Pattern::new(&format!("**/{text}"))?, whole, text })
        };
        let named = |glob| exclusion(glob).map_err(|error: Error| error.in_file("exclude"));
        globs.iter().map(named).collect::<Result<_>>().map(Self)
    }

    /// Whether to leave out the file or folder at `location`, which `source` led to.
    pub(super) fn covers(&self, source: &str, location: &str) -> bool {
        self.0.iter().any(|exclusion| {
            let path = below(source, location);
            exclusion.below_source.matches(path)
                || path.split('/').any(|name| name == exclusion.text)
                || exclusion.whole.as_ref().is_some_and(|whole| whole.matches(location))
        })
    }
}

/// The part of `location` that `source` does not spell out, or else its last name.
fn below<'a>(source: &str, location: &'a str) -> &'a str {
    let mut path = location;
    for folder in source.split('/') {
        match path.split_once('/') {
            Some((first, rest)) if first == folder => path = rest,
            _ => break,
        }
    }
    path
}

/// Takes out the downloads in progress from what `source` led to, and counts them.
///
/// A file that is named exactly stays, as do those that a glob such as `*.tmp` asks for.
pub(super) fn remove_unfinished(source: &str, entries: &mut Vec<Entry>) -> u64 {
    let is_asked_for =
        UNFINISHED_ENDINGS.iter().any(|ending| source.ends_with(ending) && source.contains('*'));
    if is_asked_for || matches!(&entries[..], [only] if only.location == source) {
        return 0;
    }
    let marked_by = |endings: &[&str]| -> HashSet<String> {
        let marked = |entry: &Entry| {
            endings.iter().find_map(|ending| entry.location.strip_suffix(ending).map(Into::into))
        };
        entries.iter().filter_map(marked).collect()
    };
    // These fill a file out of order, so it may have its full size and yet have holes.
    let being_filled = marked_by(&[".aria2", ".lftp-pget-status"]);
    // Firefox holds the final name with an empty file.
    let reserved = marked_by(&[".part"]);
    let before = entries.len();
    entries.retain(|entry| {
        !(is_unfinished(below(source, &entry.location))
            || being_filled.contains(&entry.location)
            || (entry.size == 0 && reserved.contains(&entry.location)))
    });
    (before - entries.len()) as u64
}

/// Whether a path below a source marks a download in progress.
pub(crate) fn is_unfinished(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
    let is_rsync =
        stem.starts_with('.') && extension.len() == 6 && extension.chars().all(char::is_alphanumeric);
    let is_safari = folders.strip_suffix(".download").is_some_and(|folder| folder.ends_with(name));
    UNFINISHED_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || UNFINISHED_STARTS.iter().any(|start| name.starts_with(start))
        || folders
            .split('/')
            .any(|folder| UNFINISHED_FOLDERS.contains(&folder) || folder.ends_with(TEMPORARY))
        || is_rsync
        || is_safari
        || is_aws(stem, extension)
}

/// `aws s3 cp` and boto3 add eight random hexadecimal digits of either case.
///
/// Dates (`gfs.20240101`), steps (`.f0001200`) and checksums in one case must not be mistaken for them.
fn is_aws(stem: &str, extension: &str) -> bool {
    let count = |test: fn(&u8) -> bool| extension.bytes().filter(test).count();
    let (upper, lower) = (count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    let is_hexadecimal = extension.len() == 8 && count(u8::is_ascii_hexdigit) == 8;
    is_hexadecimal && (upper.min(lower) > 0 || (upper + lower > 1 && super::is_named_as_grib(stem)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_downloads_in_progress() {
        for path in [
            "a.grib2.part",
            "run/Unconfirmed 1234.crdownload",
            "a.grib2_.gstmp",
            "gfs.t00z.f006.5aB3c0De",
            "a.grib2.deadbeef",
            ".a.grib2.Xy3ZqP",
            ".rsync-partial/a.grib2",
            "a.grib2.download/a.grib2",
        ] {
            assert!(is_unfinished(path), "{path}");
        }
        for path in [
            "gfs.20240101",
            "a.grib2.20240101",
            "a.grib2.f0001200",
            "hrrr.TMP",
            "a.3fa9c2d1",
            "x.part/a",
            ".a.grib2",
        ] {
            assert!(!is_unfinished(path), "{path}");
        }
    }

    #[test]
    fn exclusions_apply_below_the_source() {
        let covers = |glob: &str, location| {
            let exclusions = Exclusions::new(&[glob.into()], |typed| Ok(typed.into())).unwrap();
            exclusions.covers("s3://old/data", location)
        };
        for glob in
            ["*.grib", "old", "old/", "2020/old/*", "a[1].grib", "s3://old/data/2020", "s3://old/*/20??"]
        {
            assert!(covers(glob, "s3://old/data/2020/old/a[1].grib"), "{glob}");
            assert!(!covers(glob, "s3://old/data/new/a.grib2"), "{glob}");
        }
    }
}
