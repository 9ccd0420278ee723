//! What an output folder holds, and the proof that a conversion wrote it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::dataset::METADATA;
use crate::output::is_draft;
use crate::{Error, Result, parallel};

pub(super) const JOURNAL: &str = "gribzarr-unfinished";
/// A file in each array's folder. One at the root would make Zarr libraries warn, and an attribute would
/// travel into users' own copies.
pub(super) const STAMP: &str = ".gribzarr";
const CHUNKS: &str = "c";
/// The length of one hash, in hexadecimal digits. A stamp or journal starts with two.
pub(super) const DIGITS: usize = 32;

/// The things directly in an output folder.
#[derive(Default)]
pub(super) struct Contents {
    /// The header of its journal, if it has one.
    pub(super) journal: Option<String>,
    /// Whether it has a conversion's `zarr.json`.
    pub(super) has_metadata: bool,
    /// The folders of arrays that a conversion wrote.
    pub(super) arrays: Vec<PathBuf>,
    /// What a killed run left of a `zarr.json`.
    drafts: Vec<PathBuf>,
    /// What no conversion wrote.
    pub(super) foreign: Vec<PathBuf>,
}

pub(super) fn failed<'a>(action: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |error| Error::io(action, error).in_file(path.display())
}

/// The hashes at the start of a stamp or journal; `None` if `path` is not one.
///
/// They are empty if a run was killed between making the file and writing to it.
pub(super) fn read_header(path: &Path) -> Option<String> {
    fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
    header_of(&File::open(path).ok()?)
}

/// [`read_header`] of a file that is open and positioned at its start.
pub(super) fn header_of(file: &File) -> Option<String> {
    let mut start = Vec::new();
    file.take(2 * DIGITS as u64).read_to_end(&mut start).ok()?;
    // The first release wrote one hash only.
    let digits = start.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    (start.is_empty() || digits >= DIGITS).then(|| String::from_utf8_lossy(&start[..digits]).into_owned())
}

/// The size of all the chunk files in an array's folder.
pub(super) fn chunk_bytes(array: &Path) -> io::Result<u64> {
    let mut total = 0;
    for entry in WalkDir::new(array).min_depth(1) {
        let entry = entry?;
        parallel::check_stop().map_err(io::Error::other)?;
        if entry.file_type().is_file() && (entry.depth() > 1 || entry.file_name() == CHUNKS) {
            total += entry.metadata()?.len();
        }
    }
    Ok(total)
}

pub(super) fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed("remove it", path)(error)),
        _ => Ok(()),
    }
}

impl Contents {
    /// `journal` is read by whoever has locked it, since on Windows nobody else can.
    pub(super) fn of(root: &Path, journal: Option<String>) -> Result<Self> {
        let has_journal = journal.is_some();
        let mut contents = Self { journal, ..Self::default() };
        let entries = fs::read_dir(root).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for entry in entries.map_err(failed("list the folder", root))? {
            let (path, name) = (entry.path(), entry.file_name());
            let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if name == JOURNAL && has_journal {
                continue;
            }
            if is_file && name == METADATA && is_own_metadata(root) {
                contents.has_metadata = true;
            } else if is_file && has_journal && name.to_str().is_some_and(is_draft) {
                contents.drafts.push(path);
            } else if is_folder && is_own_array(&path, has_journal) {
                contents.arrays.push(path);
            } else {
                contents.foreign.push(path);
            }
        }
        contents.foreign.sort();
        Ok(contents)
    }

    /// The first thing anywhere in the folder that no conversion wrote. It looks at every file.
    pub(super) fn first_foreign(&self) -> Result<Option<PathBuf>> {
        if let Some(path) = self.foreign.first() {
            return Ok(Some(path.clone()));
        }
        for entry in self.arrays.iter().flat_map(|array| WalkDir::new(array).min_depth(1)) {
            let entry = entry.map_err(|error| Error::io("list the output", error))?;
            if !belongs_in_array(&entry) {
                return Ok(Some(entry.into_path()));
            }
        }
        Ok(None)
    }

    /// Deletes what conversions wrote. Metadata goes first and stamps go last, so that if this is
    /// interrupted, what remains is no store and can still be shown to be a conversion's.
    pub(super) fn clear(&self, root: &Path) -> Result<()> {
        if self.has_metadata {
            remove(&root.join(METADATA))?;
        }
        for array in &self.arrays {
            [METADATA, CHUNKS, STAMP].iter().try_for_each(|name| remove(&array.join(name)))?;
            fs::remove_dir(array).map_err(failed("remove it", array))?;
        }
        self.remove_drafts()
    }

    pub(super) fn remove_drafts(&self) -> Result<()> {
        self.drafts.iter().try_for_each(|draft| remove(draft))
    }
}

/// Whether the root's metadata lists arrays of which some are here, and all that are here have stamps.
fn is_own_metadata(root: &Path) -> bool {
    let read = || serde_json::from_slice::<Value>(&fs::read(root.join(METADATA)).ok()?).ok();
    let group = read().unwrap_or_default();
    let listed = group["consolidated_metadata"]["metadata"].as_object().into_iter().flatten();
    let present: Vec<_> = listed.map(|(name, _)| root.join(name)).filter(|array| array.exists()).collect();
    !present.is_empty() && present.iter().all(|array| is_own_array(array, false))
}

fn is_own_array(folder: &Path, has_journal: bool) -> bool {
    match read_header(&folder.join(STAMP)) {
        Some(header) => has_journal || !header.is_empty(),
        // A run that was killed may have made the folder but not yet its stamp.
        None => has_journal && fs::read_dir(folder).is_ok_and(|mut inside| inside.next().is_none()),
    }
}

fn belongs_in_array(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    match entry.depth() {
        _ if entry.path_is_symlink() => false,
        1 => name == CHUNKS || (entry.file_type().is_file() && (name == STAMP || name == METADATA)),
        _ => name.bytes().all(|byte| byte.is_ascii_digit()),
    }
}
