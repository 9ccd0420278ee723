//! An index's folder on disk: each file is written aside, synced and renamed into place.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::path::{to_location, to_path};
use super::{file, is_absent};
use crate::source::location::join;
use crate::source::{Folder, Medium, Source, check_name, version_of};
use crate::{Error, Result};

/// Writers take turns by a lock on this file, which the system releases however they end.
const LOCK: &str = ".lock";
/// How many files are open at once in a write.
const BATCH: usize = 32;

pub(in crate::source) struct LocalFolder {
    pub(in crate::source) location: String,
}

/// The folders whose entries have changed.
type Touched = BTreeSet<PathBuf>;

impl LocalFolder {
    fn locate(&self, name: &str) -> Result<String> {
        check_name(name).map(|()| join(&self.location, name))
    }

    fn failure(&self, action: &'static str) -> impl Fn(io::Error) -> Error {
        move |error| Error::io(action, error).in_file(&self.location)
    }

    /// Writes `bytes` beside the place of `name`. Dropping the result deletes it.
    fn stage(&self, name: &str, bytes: &[u8], touched: &mut Touched) -> Result<(NamedTempFile, PathBuf)> {
        let path = to_path(&self.locate(name)?);
        let mut write = || {
            let parent = path.parent().unwrap_or(&path);
            if touched.insert(parent.to_owned()) {
                let absent = parent.ancestors().take_while(|folder| !folder.exists());
                touched.extend(absent.filter_map(Path::parent).map(Path::to_owned));
            }
            fs::create_dir_all(parent)?;
            // Opened here so that the user's umask applies, as it does to any file.
            let mut file = tempfile::Builder::new().make_in(parent, |path| File::create_new(path))?;
            file.as_file_mut().write_all(bytes).map(|()| file)
        };
        Ok((write().map_err(self.failure("write the index"))?, path))
    }

    fn commit(&self, staged: Vec<(NamedTempFile, PathBuf)>) -> Result<()> {
        let synced = staged.iter().try_for_each(|(file, _)| file.as_file().sync_data());
        let renamed = synced.and_then(|()| {
            staged.into_iter().try_for_each(|(file, path)| Ok(file.persist(path).map(drop)?))
        });
        renamed.map_err(self.failure("write the index"))
    }

    fn lock(&self) -> io::Result<Turn> {
        let file = File::options().append(true).create(true).open(to_path(&join(&self.location, LOCK)))?;
        match file.lock() {
            // Some cluster file systems are mounted without locks.
            Err(error) if error.kind() != io::ErrorKind::Unsupported => Err(error),
            _ => Ok(Turn(file)),
        }
    }
}

/// A held lock.
struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing alone would leave the lock with any child forked meanwhile.
        self.0.unlock().ok();
    }
}

/// Makes renames durable, on the systems that can sync a folder.
fn sync_folders(touched: &Touched) {
    for folder in touched {
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
    }
}

impl Folder for LocalFolder {
    fn medium(&self) -> Medium {
        Medium::Disk
    }

    fn get(&self, name: &str) -> Result<Option<(Bytes, String)>> {
        let Some(file) = file::open_if_present(&self.locate(name)?)? else { return Ok(None) };
        let bytes = file.read(std::slice::from_ref(&(0..file.size())))?.pop().unwrap_or_default();
        let version = version_of(&bytes);
        Ok(Some((bytes, version)))
    }

    fn open(&self, name: &str, _size: u64) -> Result<Arc<dyn Source>> {
        file::open(&self.locate(name)?)
    }

    fn put(&self, files: &[(String, Bytes)]) -> Result<()> {
        let mut touched = Touched::new();
        for batch in files.chunks(BATCH) {
            let staged = batch.iter().map(|(name, bytes)| self.stage(name, bytes, &mut touched));
            self.commit(staged.collect::<Result<_>>()?)?;
        }
        sync_folders(&touched);
        Ok(())
    }

    fn replace(&self, name: &str, bytes: Bytes, expected: Option<&str>) -> Result<bool> {
        let mut touched = Touched::new();
        let staged = self.stage(name, &bytes, &mut touched)?;
        let _turn = self.lock().map_err(self.failure("lock the index"))?;
        if self.get(name)?.map(|(_, version)| version).as_deref() != expected {
            return Ok(false);
        }
        self.commit(vec![staged])?;
        sync_folders(&touched);
        Ok(true)
    }

    fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        let (root, mut files) = (to_path(&self.location), Vec::new());
        for item in WalkDir::new(&root).min_depth(1) {
            let described =
                item.map_err(io::Error::from).and_then(|item| Ok((item.metadata()?.modified()?, item)));
            match described {
                Ok((written, item)) if !item.file_type().is_dir() && item.file_name() != LOCK => {
                    files.push((to_location(item.path().strip_prefix(&root).unwrap_or(&root)), written));
                }
                Err(error) if !is_absent(&error) => return Err(self.failure("list the index")(error)),
                _ => {}
            }
        }
        files.sort();
        Ok(files)
    }

    fn delete(&self, name: &str) -> Result<()> {
        match fs::remove_file(to_path(&self.locate(name)?)) {
            Err(error) if !is_absent(&error) => Err(self.failure("delete from the index")(error)),
            _ => Ok(()),
        }
    }
}
