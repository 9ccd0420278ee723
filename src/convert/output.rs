//! The output folder: whose it is, what has been written, and the moment it becomes a store.
//!
//! While work is under way the folder has no Zarr metadata, and has a journal: a header with the
//! conversion's fingerprint, then eight bytes for each file that hold its size plus one once it is done.
//! A stamp in each array's folder shows afterwards who wrote it. One at the root would make Zarr
//! libraries warn, and an attribute would travel into users' own copies.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use crate::dataset::METADATA;
use crate::{Error, Result};

const JOURNAL: &str = "gribzarr-unfinished";
const STAMP: &str = ".gribzarr";
const CHUNKS: &str = "c";
/// The root's metadata until it is whole.
const DRAFT: &str = "gribzarr-unfinished.json";

/// An output folder that this process has locked.
pub(super) struct Output {
    root: PathBuf,
    fingerprint: String,
    journal: Mutex<File>,
    is_resumed: bool,
}

/// What a folder holds.
#[derive(Default)]
struct Survey {
    has_journal: bool,
    has_metadata: bool,
    /// The folders of arrays that a conversion wrote.
    arrays: Vec<PathBuf>,
    /// The first thing that none did.
    foreign: Option<PathBuf>,
}

fn failed<'a>(action: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |error| Error::io(action, error).in_file(path.display())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>();
    list().map_err(failed("list the folder", folder))
}

fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed("remove it", path)(error)),
        _ => Ok(()),
    }
}

fn starts_with(path: &Path, fingerprint: &str) -> bool {
    let mut start = vec![0; fingerprint.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == fingerprint.as_bytes()
}

impl Survey {
    fn of(root: &Path) -> Result<Self> {
        let mut survey = Self { has_journal: root.join(JOURNAL).is_file(), ..Self::default() };
        for path in entries(root)? {
            let inside = if path.is_dir() && !path.is_symlink() { Some(entries(&path)?) } else { None };
            match inside {
                // A run that was killed may have made a folder but not yet its stamp.
                Some(inside) if path.join(STAMP).is_file() || (inside.is_empty() && survey.has_journal) => {
                    let is_own =
                        |path: &PathBuf| [STAMP, CHUNKS, METADATA].iter().any(|own| path.ends_with(own));
                    survey.foreign = survey.foreign.or(inside.into_iter().find(|path| !is_own(path)));
                    survey.arrays.push(path);
                }
                None if path.ends_with(METADATA) => survey.has_metadata = true,
                None if path.ends_with(JOURNAL) || path.ends_with(DRAFT) => {}
                _ => survey.foreign = survey.foreign.or(Some(path)),
            }
        }
        if survey.has_metadata && !survey.has_journal && survey.arrays.is_empty() {
            survey.foreign.get_or_insert_with(|| root.join(METADATA));
        }
        Ok(survey)
    }

    /// Deletes metadata first and stamps last, so that what remains at any moment is ours and no store.
    fn clear(&self, root: &Path) -> Result<()> {
        remove(&root.join(METADATA))?;
        for array in &self.arrays {
            [METADATA, CHUNKS, STAMP].iter().try_for_each(|name| remove(&array.join(name)))?;
            fs::remove_dir(array).map_err(failed("remove it", array))?;
        }
        Ok(())
    }
}

impl Output {
    /// Starts or resumes the conversion that has this fingerprint. `None` if the folder holds all of it.
    pub(super) fn claim(
        root: &Path,
        fingerprint: String,
        arrays: &[&str],
        overwrite: bool,
    ) -> Result<Option<Self>> {
        let refuse = |cause: &str| Err(Error::usage(cause).in_file(root.display()));
        if root.exists() && !root.is_dir() {
            return refuse("the output is a file; name a new folder last, such as out.zarr");
        }
        fs::create_dir_all(root).map_err(failed("create the folder", root))?;
        let (survey, path) = (Survey::of(root)?, root.join(JOURNAL));
        let is_stamped = |name: &&str| starts_with(&root.join(name).join(STAMP), &fingerprint);
        if !overwrite && survey.has_metadata && !survey.has_journal && arrays.iter().all(is_stamped) {
            return Ok(None);
        }
        let is_resumed = !overwrite && starts_with(&path, &fingerprint);
        if let (Some(foreign), false) = (&survey.foreign, is_resumed) {
            let name = foreign.strip_prefix(root).unwrap_or(foreign).display();
            return refuse(&format!(
                "the folder holds {name}, which no conversion wrote; choose a new or empty folder"
            ));
        }
        if !is_resumed && !overwrite && !survey.arrays.is_empty() {
            return refuse(
                "the folder holds a conversion of other data or with other settings; --overwrite replaces it",
            );
        }

        let journal = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let mut journal = journal.map_err(failed("write", &path))?;
        // Some cluster file systems have no locks, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = journal.try_lock() {
            return refuse("another conversion is writing to the folder");
        }
        if !is_resumed {
            journal.set_len(0).map_err(failed("write", &path))?;
            survey.clear(root)?;
            journal.write_all(fingerprint.as_bytes()).map_err(failed("write", &path))?;
        }
        let output = Self { root: root.into(), fingerprint, journal: Mutex::new(journal), is_resumed };
        for name in arrays {
            output.write(&format!("{name}/{STAMP}"), output.fingerprint.as_bytes())?;
        }
        Ok(Some(output))
    }

    fn write(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let path = self.root.join(key);
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder).and_then(|()| fs::write(&path, bytes)).map_err(failed("write", &path))
    }

    fn at_entry<T>(&self, number: usize, work: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut journal = self.journal.lock().unwrap_or_else(PoisonError::into_inner);
        journal.seek(SeekFrom::Start(self.fingerprint.len() as u64 + 8 * number as u64))?;
        work(&mut journal)
    }

    /// The size of a file that an earlier run finished, if it still has it: a crash can cut files short.
    pub(super) fn finished_size(&self, number: usize, key: &str) -> Option<u64> {
        let mut entry = [0; 8];
        self.is_resumed.then(|| self.at_entry(number, |journal| journal.read_exact(&mut entry)))?.ok()?;
        let size = u64::from_le_bytes(entry).checked_sub(1)?;
        (fs::metadata(self.root.join(key)).map_or(0, |file| file.len()) == size).then_some(size)
    }

    /// Writes the file with this number in the journal. No bytes stand for a chunk that is all NaN.
    pub(super) fn store(&self, number: usize, key: &str, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.write(key, bytes)?;
        }
        let entry = (bytes.len() as u64 + 1).to_le_bytes();
        self.at_entry(number, |journal| journal.write_all(&entry))
            .map_err(failed("write the journal", &self.root))
    }

    /// Writes each array's metadata and then the root's, in which `group` has it consolidated.
    pub(super) fn finish(self, group: &Value) -> Result<()> {
        for (name, metadata) in group["consolidated_metadata"]["metadata"].as_object().into_iter().flatten() {
            self.write(&format!("{name}/{METADATA}"), format!("{metadata:#}").as_bytes())?;
        }
        self.write(DRAFT, group.to_string().as_bytes())?;
        let path = self.root.join(METADATA);
        fs::rename(self.root.join(DRAFT), &path).map_err(failed("write", &path))?;
        remove(&self.root.join(JOURNAL))
    }
}
