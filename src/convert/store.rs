//! The output folder: what an earlier run left in it, and the moment at which it becomes a store.
//!
//! While work is under way the folder has no Zarr metadata, and has a journal. That starts with a header of
//! two hashes: of the conversion's plan, and of the state of its sources. Then comes an entry for each file
//! that is done: its size plus one, and the version of the sources that it was made from. Each array's stamp
//! keeps the header afterwards, followed by the number of bytes in its chunks.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::contents::{
    Contents, DIGITS, JOURNAL, STAMP, chunk_bytes, failed, header_of, read_header, remove,
};
use super::sources::Sources;
use crate::dataset::METADATA;
use crate::output::Draft;
use crate::{Error, ErrorKind, Result};

/// A conversion's claim on an output folder.
pub(super) struct Claim<'a> {
    pub(super) root: &'a Path,
    /// A hash of the settings, the metadata, and the place and headers of each field.
    pub(super) plan: u128,
    pub(super) sources: &'a Sources,
    pub(super) arrays: Vec<&'a str>,
    pub(super) overwrite: bool,
}

/// One file of the output.
pub(super) struct OutputFile {
    /// Its number in the journal.
    pub(super) number: usize,
    pub(super) key: String,
    /// The version of the sources that it is made from; `None` if a change to them might not show.
    pub(super) version: Option<u64>,
}

/// A file's size plus one and its version, both little-endian.
type JournalEntry = [[u8; 8]; 2];

/// What there is to do, given what the folder holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Course {
    /// It holds all of this conversion, and no source has been touched since.
    Nothing,
    /// It holds this conversion, but sources have been touched, renamed or rewritten, or chunks have been
    /// lost. Only the values can show whether it is still right.
    Compare,
    Resume,
    Start,
}

/// An output folder that is being filled, or compared with what it should hold.
pub(super) struct OutputStore {
    root: PathBuf,
    header: String,
    arrays: Vec<String>,
    /// Locked by this process. `None` when comparing.
    journal: Option<Mutex<File>>,
    is_resumed: bool,
}

impl Claim<'_> {
    /// Starts, resumes or checks the conversion. `None` if the folder is known to hold all of it.
    pub(super) fn open(self) -> Result<Option<OutputStore>> {
        if self.root.exists() && !self.root.is_dir() {
            return Err(self.refusal("the output is a file; name a new folder last, such as out.zarr"));
        }
        fs::create_dir_all(self.root).map_err(failed("create the folder", self.root))?;
        let mut store = OutputStore {
            root: self.root.into(),
            header: self.header(),
            arrays: self.arrays.iter().map(|&name| name.to_owned()).collect(),
            journal: None,
            is_resumed: false,
        };
        let path = self.root.join(JOURNAL);
        let had_journal = fs::symlink_metadata(&path).is_ok_and(|journal| journal.is_file());
        // A journal is made only in a folder that may be written to and has work to do.
        if !had_journal {
            match self.choose(&Contents::of(self.root, None)?)? {
                Course::Nothing => return Ok(None),
                Course::Compare => return Ok(Some(store)),
                Course::Resume | Course::Start => {}
            }
        }

        // Another conversion may write to the folder until this one has the lock, so the choice is made again.
        let mut journal = self.lock(&path)?;
        let contents = Contents::of(self.root, header_of(&journal))?;
        let course = self.choose(&contents).inspect_err(|_| {
            if !had_journal && contents.journal.as_deref() == Some("") {
                remove(&path).ok();
            }
        })?;
        store.is_resumed = course == Course::Resume;
        if store.is_resumed {
            contents.remove_drafts()?;
        } else {
            journal.set_len(0).and_then(|()| journal.rewind()).map_err(failed("write", &path))?;
            contents.clear(self.root)?;
            journal.write_all(store.header.as_bytes()).map_err(failed("write", &path))?;
            for folder in self.arrays.iter().map(|name| self.root.join(name)) {
                // This fails where the file system takes two names that differ only in case for one.
                fs::create_dir(&folder).map_err(failed("create the folder", &folder))?;
            }
        }
        store.journal = Some(Mutex::new(journal));
        store.stamp(|_| Ok(store.header.clone()))?;
        Ok(Some(store))
    }

    fn header(&self) -> String {
        format!("{:0DIGITS$x}{:0DIGITS$x}", self.plan, self.sources.version().unwrap_or(0))
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::usage(cause).in_file(self.root.display())
    }

    fn choose(&self, contents: &Contents) -> Result<Course> {
        let header = self.header();
        let has_plan =
            |found: &Option<String>| found.as_ref().is_some_and(|it| it.starts_with(&header[..DIGITS]));
        let is_current = |name: &&str| {
            let array = self.root.join(name);
            let found = fs::read_to_string(array.join(STAMP));
            final_stamp(&header, &array).is_ok_and(|stamp| found.is_ok_and(|found| found == stamp))
        };
        let stamps: Vec<_> =
            self.arrays.iter().map(|name| read_header(&self.root.join(name).join(STAMP))).collect();
        if !self.overwrite {
            if contents.has_metadata && contents.journal.is_none() && stamps.iter().all(has_plan) {
                // What a file has gained since it was indexed is in neither the index nor the copy.
                self.sources.gone.clone().or(self.sources.resized.clone()).map_or(Ok(()), Err)?;
                let is_untouched = self.sources.version().is_some() && self.arrays.iter().all(is_current);
                return Ok(if is_untouched { Course::Nothing } else { Course::Compare });
            }
            // A log or note that someone has left beside an unfinished conversion is no reason to lose it.
            let is_in_the_way =
                |path: &PathBuf| [METADATA].iter().chain(&self.arrays).any(|name| path.ends_with(name));
            if has_plan(&contents.journal) && !contents.foreign.iter().any(is_in_the_way) {
                return Ok(Course::Resume);
            }
        }
        if let Some(foreign) = contents.first_foreign()? {
            let name = foreign.strip_prefix(self.root).unwrap_or(&foreign).display();
            let cause =
                format!("the folder holds {name}, which no conversion wrote; choose a new or empty folder");
            return Err(self.refusal(&cause));
        }
        if contents.arrays.is_empty() {
            return Ok(Course::Start);
        }
        if self.overwrite {
            // The old copy may be all that is left of a source that has gone.
            return self.sources.gone.clone().map_or(Ok(Course::Start), Err);
        }
        Err(self.refusal(
            "the folder holds a conversion of other data or with other settings; --overwrite replaces it",
        ))
    }

    fn lock(&self, path: &Path) -> Result<File> {
        let journal = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let journal = journal.map_err(failed("write", path))?;
        // Some cluster file systems have no locks, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = journal.try_lock() {
            return Err(self.refusal("another conversion is writing to the folder"));
        }
        Ok(journal)
    }
}

/// The stamp of a finished array. It changes if chunks are deleted or cut short, which readers may not notice.
fn final_stamp(header: &str, array: &Path) -> io::Result<String> {
    Ok(format!("{header} {:020}", chunk_bytes(array)?))
}

impl OutputStore {
    /// Whether the folder holds a finished conversion, which is only compared with what it should hold.
    pub(super) fn is_comparing(&self) -> bool {
        self.journal.is_none()
    }

    fn write(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let path = self.root.join(key);
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder).and_then(|()| fs::write(&path, bytes)).map_err(failed("write", &path))
    }

    /// Writes into each array's folder the `text` for that.
    fn stamp(&self, text: impl Fn(&Path) -> io::Result<String>) -> Result<()> {
        self.arrays.iter().try_for_each(|name| {
            let path = self.root.join(name).join(STAMP);
            // It is not truncated first, so that a stamp that was whole stays whole if this is interrupted.
            let write = || {
                fs::create_dir_all(self.root.join(name))?;
                File::options()
                    .write(true)
                    .create(true)
                    .truncate(false)
                    .open(&path)?
                    .write_all(text(&self.root.join(name))?.as_bytes())
            };
            write().map_err(failed("write", &path))
        })
    }

    /// Runs `work` on the journal, positioned at the entry of the file with this number.
    fn at_entry<T>(&self, number: usize, work: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let journal = self.journal.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut journal = journal.lock().unwrap_or_else(PoisonError::into_inner);
        journal
            .seek(SeekFrom::Start(self.header.len() as u64 + (size_of::<JournalEntry>() * number) as u64))?;
        work(&mut journal)
    }

    /// The size of a file that an earlier run finished, unless its sources have changed or a crash cut it short.
    pub(super) fn finished_size(&self, file: &OutputFile) -> Option<u64> {
        let version = file.version.filter(|_| self.is_resumed)?;
        let mut entry = JournalEntry::default();
        self.at_entry(file.number, |journal| journal.read_exact(entry.as_flattened_mut())).ok()?;
        let size = fs::metadata(self.root.join(&file.key)).map_or(0, |file| file.len());
        (entry.map(u64::from_le_bytes) == [size + 1, version]).then_some(size)
    }

    /// Writes a file, and notes it in the journal. A chunk that is all NaN has no bytes and no file.
    pub(super) fn put(&self, file: &OutputFile, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.write(&file.key, bytes)?;
        } else if self.is_resumed {
            remove(&self.root.join(&file.key))?;
        }
        let entry: JournalEntry = [bytes.len() as u64 + 1, file.version.unwrap_or(0)].map(u64::to_le_bytes);
        self.at_entry(file.number, |journal| journal.write_all(entry.as_flattened()))
            .map_err(failed("write the journal", &self.root))
    }

    /// Fails unless `is_same` accepts the bytes of a file, which are none if it is absent.
    pub(super) fn compare(&self, key: &str, is_same: impl FnOnce(&[u8]) -> bool) -> Result<()> {
        let path = self.root.join(key);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(failed("read", &path))?,
        };
        if is_same(&bytes) {
            return Ok(());
        }
        let fault = if bytes.is_empty() {
            format!("the sources have values for {key}, which is missing")
        } else {
            format!("the sources no longer give the values that {key} holds")
        };
        let cause = format!("{fault}; --overwrite converts them again");
        Err(Error::new(ErrorKind::SourceChanged, cause).in_file(self.root.display()))
    }

    /// Writes each array's metadata and then the root's, in which `group` has it consolidated.
    pub(super) fn finish(self, group: &Value) -> Result<()> {
        let stamped = self.stamp(|array| final_stamp(&self.header, array));
        if self.is_comparing() {
            // New stamps only spare the next run the comparison, so a read-only store is no failure.
            return Ok(());
        }
        stamped?;
        for (name, metadata) in group["consolidated_metadata"]["metadata"].as_object().into_iter().flatten() {
            self.write(&format!("{name}/{METADATA}"), format!("{metadata:#}").as_bytes())?;
        }
        let path = self.root.join(METADATA);
        let draft = Draft::with_bytes(&path, group.to_string().as_bytes());
        draft.and_then(Draft::publish).map_err(failed("write", &path))?;
        remove(&self.root.join(JOURNAL))
    }
}
