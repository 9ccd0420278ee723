//! The present state of the files that a conversion reads, by which a later run tells that none has changed.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::Xxh3;

use crate::fetch::{self, FileState};
use crate::index::Index;
use crate::parallel::{self, Monitor};
use crate::source::{Entry, is_remote, to_path};
use crate::{Error, Result};

/// Each file's part in the index, and its number in that.
pub(super) type FileNumbers = BTreeSet<(usize, u32)>;

pub(super) struct Sources {
    /// Changes whenever a file does. `None` if some file has nothing that would show a change.
    pub(super) digest: Option<u128>,
    /// The error for the first file that is not of the size that was indexed.
    pub(super) resized: Option<Error>,
}

impl Sources {
    /// Looks at each file. Fails if one has gone.
    pub(super) fn examine(index: &Index, numbers: &FileNumbers, monitor: &dyn Monitor) -> Result<Self> {
        let numbers: Vec<_> = numbers.iter().collect();
        let (mut hasher, mut is_known, mut resized) = (Xxh3::new(), true, None);
        for in_part in numbers.chunk_by(|a, b| a.0 == b.0) {
            let all = index.files(in_part[0].0)?;
            let files: Vec<_> = in_part.iter().filter_map(|(_, file)| all.get(*file as usize)).collect();
            let workers = index.workers(files.iter().map(|&file| &**file));
            let found = parallel::map(&files, workers, (monitor, "Checking files"), |file, _| {
                let found = fetch::examine(index, file)?;
                let (now, state) = found.ok_or_else(|| fetch::gone(&index.location_of(file)))?;
                Ok((version(&now), now, state))
            })?;
            for (file, (version, now, state)) in files.iter().zip(found) {
                if state == FileState::Resized && resized.is_none() {
                    resized = Some(fetch::resized(file, &now.location, now.size));
                }
                is_known &= version.is_some();
                hasher.update(format!("{:?}", (now.location, now.size, version)).as_bytes());
            }
        }
        Ok(Self { digest: is_known.then(|| hasher.digest128()), resized })
    }
}

/// What differs after any change to a file.
///
/// Tools such as `cp -p` set a modification time back. They cannot do that to the time of a change of
/// status, which Unix also keeps.
fn version(file: &Entry) -> Option<String> {
    if is_remote(&file.location) {
        return Some(file.validator.clone()).filter(|validator| !validator.is_empty());
    }
    let metadata = std::fs::metadata(to_path(&file.location)).ok()?;
    #[cfg(unix)]
    let status = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(not(unix))]
    let status = metadata.created().ok();
    Some(format!("{} {status:?}", file.validator))
}
