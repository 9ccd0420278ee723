//! Writing a file or folder so that it appears whole or not at all.
//!
//! Every output is written as a [`Draft`] beside its place, flushed to disk, and then renamed. Whether
//! something that is already in that place may be replaced is for the writer of each format to prove.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

use crate::{Error, Result, parallel};

/// A draft's name has random letters and digits between these. Indexing passes over that ending.
const DRAFT_PREFIX: &str = "gribzarr-draft-";
const DRAFT_SUFFIX: &str = ".tmp";
const RANDOM_LENGTH: usize = 8;
/// A file of at least this many bytes may take long to flush.
const LARGE_FILE: u64 = 8 << 20;
const STOP_INTERVAL: Duration = Duration::from_millis(50);
/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// An output that is not yet in its place. Dropping it deletes what has been written.
pub(crate) struct Draft {
    content: Content,
    target: PathBuf,
    /// The folders whose entries change: the target's own, and the parent of each folder made for it.
    changed_folders: Vec<PathBuf>,
    is_synced: bool,
}

enum Content {
    File(NamedTempFile),
    Folder(TempDir),
}

/// Whether a file or folder has the name of a draft, as one that a killed process left behind does.
pub(crate) fn is_draft(name: &str) -> bool {
    let random = name.strip_prefix(DRAFT_PREFIX).and_then(|rest| rest.strip_suffix(DRAFT_SUFFIX));
    random.is_some_and(|it| it.len() == RANDOM_LENGTH && it.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

fn draft_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX).suffix(DRAFT_SUFFIX).rand_bytes(RANDOM_LENGTH);
    builder
}

fn parent_of(target: &Path) -> &Path {
    target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Draft {
    /// Starts the file `target`, to be filled through [`Write`]. Missing folders above it are made.
    pub(crate) fn file(target: &Path) -> io::Result<Self> {
        // `tempfile` would let only the owner read the file. Opened here, it follows the user's umask.
        Self::start(target, |parent| {
            draft_names().make_in(parent, |path| File::create_new(path)).map(Content::File)
        })
    }

    /// As [`Self::file`], with its whole content.
    pub(crate) fn with_bytes(target: &Path, bytes: &[u8]) -> io::Result<Self> {
        let mut draft = Self::file(target)?;
        draft.write_all(bytes)?;
        Ok(draft)
    }

    /// Starts the folder `target`, to be filled at [`Self::path`].
    pub(crate) fn folder(target: &Path) -> io::Result<Self> {
        Self::start(target, |parent| draft_names().tempdir_in(parent).map(Content::Folder))
    }

    fn start(target: &Path, create: impl FnOnce(&Path) -> io::Result<Content>) -> io::Result<Self> {
        let parent = parent_of(target);
        let missing = parent.ancestors().take_while(|folder| !folder.exists());
        let changed_folders = missing.map(parent_of).chain([parent]).map(Path::to_owned).collect();
        fs::create_dir_all(parent)?;
        Ok(Self { content: create(parent)?, target: target.to_owned(), changed_folders, is_synced: false })
    }

    /// Where the draft is.
    pub(crate) fn path(&self) -> &Path {
        match &self.content {
            Content::File(file) => file.path(),
            Content::Folder(folder) => folder.path(),
        }
    }

    /// Flushes the finished draft to disk. Publishing does that too; this lets a caller get the slow part
    /// done before a last check of the target.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        match &self.content {
            _ if self.is_synced => {}
            Content::File(file) => sync_file(file.as_file())?,
            Content::Folder(folder) => {
                for entry in WalkDir::new(folder) {
                    let entry = entry?;
                    parallel::check_stop().map_err(io::Error::other)?;
                    if entry.file_type().is_file() {
                        // Windows flushes only a file that is open for writing.
                        sync_file(&File::options().write(true).open(entry.path())?)?;
                    }
                }
            }
        }
        self.is_synced = true;
        Ok(())
    }

    /// Moves the draft to its target, and deletes whatever was there.
    pub(crate) fn publish(self) -> io::Result<()> {
        publish_all(vec![self])
    }

    /// Moves the draft to its target, unless something is there: that is [`io::ErrorKind::AlreadyExists`].
    pub(crate) fn publish_new(mut self) -> io::Result<()> {
        self.sync()?;
        match self.content {
            Content::File(file) => drop(file.persist_noclobber(&self.target)?),
            Content::Folder(_) if self.target.exists() => return Err(io::ErrorKind::AlreadyExists.into()),
            Content::Folder(folder) => fs::rename(folder.path(), &self.target)?,
        }
        sync_folders(&self.changed_folders);
        Ok(())
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.content {
            Content::File(file) => file.as_file_mut().write(bytes),
            Content::Folder(_) => Err(io::ErrorKind::IsADirectory.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Publishes drafts in order. None is moved until all are on disk, and each folder is flushed only once.
pub(crate) fn publish_all(mut drafts: Vec<Draft>) -> io::Result<()> {
    drafts.iter_mut().try_for_each(Draft::sync)?;
    let mut changed_folders = BTreeSet::new();
    for draft in drafts {
        match draft.content {
            Content::File(mut file) => {
                // Unlike `persist`, this replaces a file that a reader has open on Windows too.
                fs::rename(file.path(), &draft.target)?;
                file.disable_cleanup(true);
            }
            Content::Folder(folder) => replace_folder(folder.path(), &draft.target)?,
        }
        changed_folders.extend(draft.changed_folders);
    }
    sync_folders(&changed_folders);
    Ok(())
}

/// A rename cannot replace a folder. So the two are swapped, which leaves the old one to be deleted as the
/// draft; where the file system cannot swap, the old one is first moved aside.
fn replace_folder(draft: &Path, target: &Path) -> io::Result<()> {
    if !target.exists() {
        return fs::rename(draft, target);
    }
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if target.is_dir() && renameat_with(CWD, draft, CWD, target, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    let aside = draft_names().tempdir_in(parent_of(target))?;
    let old = aside.path().join("old");
    fs::rename(target, &old)?;
    fs::rename(draft, target).inspect_err(|_| drop(fs::rename(&old, target)))
}

/// Flushes a file to disk. Nothing can interrupt that, so for a large file another thread does it, and is left
/// to finish alone if the user stops the work.
fn sync_file(file: &File) -> io::Result<()> {
    if file.metadata()?.len() < LARGE_FILE {
        return file.sync_data();
    }
    let file = file.try_clone()?;
    let (sender, outcome) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(file.sync_data()))?;
    loop {
        match outcome.recv_timeout(STOP_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => parallel::check_stop().map_err(io::Error::other)?,
            other => return other.map_err(io::Error::other)?,
        }
    }
}

/// Makes renames durable, on the systems that can flush a folder.
fn sync_folders<'a>(folders: impl IntoIterator<Item = &'a PathBuf>) {
    for folder in folders {
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
    }
}

/// Refuses an array's name that cannot be that of one plain folder inside an output.
pub(crate) fn check_folder_name(name: &str) -> Result<()> {
    if name.is_empty() || name.starts_with('.') || name.contains(['/', '\\', ':']) {
        return Err(Error::usage(format!("the variable {name:?} cannot be the name of a folder")));
    }
    Ok(())
}

/// The absolute form of a path, past any links. The path, or its link's target, need not exist yet.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    Ok(past_links(&std::path::absolute(path)?, MAX_LINKS))
}

fn past_links(path: &Path, links_left: usize) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    if let (Ok(target), Some(links_left)) = (path.read_link(), links_left.checked_sub(1)) {
        return past_links(&path.with_file_name(target), links_left);
    }
    let Some(parent) = path.parent() else { return path.into() };
    let mut real = past_links(parent, links_left);
    if let Some(name) = path.file_name() {
        real.push(name);
    } else {
        real.pop();
    }
    real
}
