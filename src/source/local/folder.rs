//! An index's folder on disk: each file is written aside, synced and renamed into place.

mod lock;
mod mapped;

use std::any::Any;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use lock::WriterLock;

use super::path::{to_location, to_path};
use super::{file, is_absent};
use crate::output::{self, Draft};
use crate::source::location::join;
use crate::source::{Folder, Medium, Source, check_name, version_of};
use crate::{Error, Result};

/// The empty file that writers lock.
const LOCK: &str = ".lock";
/// How many files are open at once in a write.
const BATCH: usize = 32;

pub(in crate::source) struct LocalFolder {
    pub(in crate::source) location: String,
}

impl LocalFolder {
    fn locate(&self, name: &str) -> Result<String> {
        check_name(name).map(|()| join(&self.location, name))
    }

    fn failure(&self, action: &'static str) -> impl Fn(io::Error) -> Error {
        move |error| Error::io(action, error).in_file(&self.location)
    }
}

/// Gives a file the present time if it holds `bytes` already, and says whether it did.
///
/// Writing it again would do the same, but Windows cannot replace a file that a reader has mapped.
fn renew(path: &Path, bytes: &[u8]) -> bool {
    let is_equal = fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() == bytes.len() as u64)
        && fs::read(path).is_ok_and(|there| there == bytes);
    is_equal
        && File::options()
            .write(true)
            .open(path)
            .and_then(|file| file.set_modified(SystemTime::now()))
            .is_ok()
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

    fn open(&self, name: &str, size: u64) -> Result<Arc<dyn Source>> {
        mapped::open(&self.locate(name)?, size)
    }

    fn put(&self, files: &[(String, Bytes)]) -> Result<()> {
        for batch in files.chunks(BATCH) {
            let mut drafts = Vec::new();
            for (name, bytes) in batch {
                let path = to_path(&self.locate(name)?);
                if !renew(&path, bytes) {
                    drafts.push(Draft::with_bytes(&path, bytes).map_err(self.failure("write the index"))?);
                }
            }
            output::publish_all(drafts).map_err(self.failure("write the index"))?;
        }
        Ok(())
    }

    fn replace(&self, name: &str, bytes: Bytes, expected: Option<&str>) -> Result<bool> {
        let failure = self.failure("write the index");
        let mut draft = Draft::with_bytes(&to_path(&self.locate(name)?), &bytes).map_err(&failure)?;
        draft.sync().map_err(&failure)?;
        let _lock = self.lock()?;
        let is_as_expected = self.get(name)?.map(|(_, version)| version).as_deref() == expected;
        if is_as_expected {
            draft.publish().map_err(failure)?;
        }
        Ok(is_as_expected)
    }

    fn lock(&self) -> Result<Box<dyn Any>> {
        Ok(Box::new(WriterLock::take(&to_path(&join(&self.location, LOCK)))?))
    }

    /// A subfolder is listed by its name and a slash, and is not entered.
    fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        let items = match fs::read_dir(to_path(&self.location)) {
            Err(error) if is_absent(&error) => return Ok(Vec::new()),
            items => items.map_err(self.failure("list the index"))?,
        };
        let mut files = Vec::new();
        for item in items {
            match item.and_then(|item| Ok((item.file_name(), item.metadata()?))) {
                Ok((name, metadata)) if name == LOCK && metadata.is_file() && metadata.len() == 0 => {}
                Ok((name, metadata)) => {
                    let name = to_location(name.as_ref()) + if metadata.is_dir() { "/" } else { "" };
                    files.push((name, metadata.modified().map_err(self.failure("list the index"))?));
                }
                Err(error) if is_absent(&error) => {}
                Err(error) => return Err(self.failure("list the index")(error)),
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
