//! Putting an export in its place all at once.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::{MARK, write_failed};
use crate::source::{Storage, is_remote};
use crate::{Error, Result};

/// The absolute form of the output's path.
pub(super) fn locate(storage: &Storage, typed: &str) -> Result<String> {
    if is_remote(typed) {
        return Err(Error::usage("an export is written to a local path; upload it afterwards"));
    }
    storage.locate(typed)
}

/// Whether nothing would be lost by writing at `path`.
pub(super) fn is_vacant(path: &Path) -> bool {
    match fs::symlink_metadata(path) {
        Err(_) => true,
        Ok(found) if found.is_file() => found.len() == 0,
        Ok(_) => fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()),
    }
}

/// How the JSON of every export starts.
pub(super) fn opening() -> String {
    format!(r#"{{"{MARK}":"#)
}

/// Whether `path` is a file that starts with [`opening`].
pub(super) fn is_marked(path: &Path) -> bool {
    let mut start = vec![0; opening().len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == opening().as_bytes()
}

pub(super) fn taken() -> Error {
    Error::usage(
        "this exists and is not just an export of the same format; remove it or choose another output",
    )
}

/// A folder beside the output, which is deleted with whatever it holds when dropped.
pub(super) struct Staging(TempDir);

impl Staging {
    pub(super) fn beside(output: &Path) -> Result<Self> {
        let parent = output.parent().ok_or_else(taken)?;
        fs::create_dir_all(parent).map_err(write_failed)?;
        let prefix = format!("{}.partial-", output.file_name().unwrap_or_default().display());
        tempfile::Builder::new().prefix(&prefix).tempdir_in(parent).map(Self).map_err(write_failed)
    }

    pub(super) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Where the export is written first.
    pub(super) fn path(&self) -> PathBuf {
        self.folder().join("new")
    }

    /// Makes the export durable, and moves it over whatever is at `output`.
    pub(super) fn publish(&self, output: &Path) -> Result<()> {
        let new = self.path();
        for entry in WalkDir::new(&new) {
            let entry = entry.map_err(write_failed)?;
            if entry.file_type().is_file() {
                let file = File::options().append(true).open(entry.path());
                file.and_then(|file| file.sync_data()).map_err(write_failed)?;
            }
        }
        let is_blocked = output.exists() && (output.is_dir() || new.is_dir());
        let moved = if is_blocked { self.replace(output) } else { fs::rename(new, output) };
        moved.map_err(write_failed)
    }

    /// A rename cannot replace a folder, and only some file systems can swap two.
    fn replace(&self, output: &Path) -> io::Result<()> {
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            if renameat_with(CWD, self.path(), CWD, output, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
        }
        let old = self.folder().join("old");
        fs::rename(output, &old)?;
        fs::rename(self.path(), output).inspect_err(|_| drop(fs::rename(&old, output)))
    }
}
