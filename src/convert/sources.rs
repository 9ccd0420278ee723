//! The present state of the files that a conversion reads, by which a later run tells that none has changed.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::Xxh3;

use crate::fetch::{self, FileState};
use crate::index::Index;
use crate::parallel::{self, Monitor};
use crate::source::Entry;
use crate::{Error, Result};

/// A file's part in the index, and its number in that.
pub(super) type FileNumber = (u32, u32);

pub(super) struct Sources {
    /// A hash for each file that changes whenever it does; `None` if it has gone or nothing would show a change.
    versions: BTreeMap<FileNumber, Option<u64>>,
    /// The error for the first file that has gone.
    pub(super) gone: Option<Error>,
    /// The error for the first file that is not of the size that was indexed.
    pub(super) resized: Option<Error>,
}

impl Sources {
    pub(super) fn examine(
        index: &Index,
        numbers: &BTreeSet<FileNumber>,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let mut sources = Self { versions: BTreeMap::new(), gone: None, resized: None };
        let numbers: Vec<_> = numbers.iter().copied().collect();
        for in_part in numbers.chunk_by(|a, b| a.0 == b.0) {
            let all = index.files(in_part[0].0 as usize)?;
            let files: Vec<_> =
                in_part.iter().filter_map(|&number| Some((number, &**all.get(number.1 as usize)?))).collect();
            let workers = index.workers(files.iter().map(|(_, file)| *file));
            let found = parallel::map(&files, workers, (monitor, "Checking files"), |(_, file), _| {
                Ok(fetch::examine(index, file)?.map(|(now, state)| (version(&now), now, state)))
            })?;
            for ((number, file), found) in files.into_iter().zip(found) {
                match &found {
                    None if sources.gone.is_none() => {
                        sources.gone = Some(fetch::gone(&index.location_of(file)));
                    }
                    Some((_, now, FileState::Resized)) if sources.resized.is_none() => {
                        sources.resized = Some(fetch::resized(file, &now.location, now.size));
                    }
                    _ => {}
                }
                sources.versions.insert(number, found.and_then(|(version, ..)| version));
            }
        }
        Ok(sources)
    }

    /// A hash that changes whenever one of these files does; `None` if a change might not show.
    pub(super) fn version_of<'a>(&self, files: impl IntoIterator<Item = &'a FileNumber>) -> Option<u64> {
        let mut hasher = Xxh3::new();
        for file in files {
            hasher.update(&(*self.versions.get(file)?)?.to_le_bytes());
        }
        Some(hasher.digest())
    }

    /// [`Self::version_of`] all the files.
    pub(super) fn version(&self) -> Option<u64> {
        self.version_of(self.versions.keys())
    }
}

/// A hash that differs after any change to a file.
///
/// Tools such as `cp -p` set a modification time back. They cannot do that to the time of the last change of
/// status, which Unix also keeps.
fn version(file: &Entry) -> Option<u64> {
    let mut hasher = Xxh3::new();
    hasher.update(format!("{} {} {}", file.location, file.size, file.validator).as_bytes());
    #[cfg(unix)]
    if !crate::source::is_remote(&file.location) {
        use std::os::unix::fs::MetadataExt;
        let status = std::fs::metadata(crate::source::to_path(&file.location)).ok()?;
        hasher.update(bytemuck::cast_slice(&[status.ctime(), status.ctime_nsec()]));
    }
    (!file.validator.is_empty()).then(|| hasher.digest())
}
