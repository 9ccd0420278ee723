//! An index's immutable files, mapped into memory. A mapped file holds no descriptor.

use std::fs::{self, File};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::super::is_absent;
use super::super::path::to_path;
use crate::source::{Source, changed, in_memory};
use crate::{Error, ErrorKind, Result};

struct MappedFile(Arc<dyn Source>);

/// Maps a file that was written with `size` bytes.
pub(super) fn open(location: &str, size: u64) -> Result<Arc<dyn Source>> {
    let failure = |error: std::io::Error| {
        let absent = || Error::new(ErrorKind::NotFound, "there is no such file");
        if is_absent(&error) { absent() } else { Error::io("open the index", error) }.in_file(location)
    };
    // Checked before opening, which would wait for ever on a pipe.
    let metadata = fs::metadata(to_path(location)).map_err(failure)?;
    if !metadata.is_file() || metadata.len() != size {
        return Err(changed(location, "it has another size"));
    }
    let file = File::open(to_path(location)).map_err(failure)?;
    // SAFETY: gribzarr never writes to such a file once it has its name, but only renames over it or
    // deletes it, and a map outlives both. Damage by others is caught: each read first checks the
    // length, since touching a page past the end is SIGBUS, and then copies what it needs.
    #[expect(unsafe_code, reason = "mapping a file is unsafe in any library")]
    let map = unsafe { memmap2::Mmap::map(&file) }.map_err(failure)?;
    Ok(Arc::new(MappedFile(in_memory(location, Bytes::from_owner(map)))))
}

impl MappedFile {
    fn check_length(&self) -> Result<()> {
        match fs::metadata(to_path(self.name())) {
            Ok(metadata) if metadata.len() < self.size() => Err(changed(self.name(), "it was cut short")),
            _ => Ok(()),
        }
    }
}

impl Source for MappedFile {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn size(&self) -> u64 {
        self.0.size()
    }

    fn validator(&self) -> &str {
        self.0.validator()
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.check_length()?;
        Ok(self.0.read(ranges)?.iter().map(|mapped| Bytes::copy_from_slice(mapped)).collect())
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.check_length().and_then(|()| self.0.read_into(offset, buffer))
    }
}
