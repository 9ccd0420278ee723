//! Positioned reads. A mapped file that shrinks would kill the process; a read only fails.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use super::is_absent;
use super::path::to_path;
use crate::source::{Entry, Source, changed, check_range, gone, read_by_copying, span};
use crate::{Error, Result};

struct LocalFile {
    file: File,
    entry: Entry,
}

pub(super) fn entry(location: String, size: u64, modified: io::Result<SystemTime>) -> Entry {
    let modified = modified.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let validator = modified.map(|time| time.as_nanos().to_string()).unwrap_or_default();
    Entry { location, size, validator }
}

pub(in crate::source) fn stat(location: &str) -> Result<Option<Entry>> {
    match fs::metadata(to_path(location)) {
        Ok(metadata) => {
            Ok(metadata.is_file().then(|| entry(location.to_owned(), metadata.len(), metadata.modified())))
        }
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(Error::io("examine the file", error).in_file(location)),
    }
}

pub(in crate::source) fn open(location: &str) -> Result<Arc<dyn Source>> {
    open_if_present(location)?.ok_or_else(|| gone(location))
}

pub(super) fn open_if_present(location: &str) -> Result<Option<Arc<dyn Source>>> {
    let mut options = File::options();
    // Opening a pipe would otherwise wait for a writer.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK | libc::O_NOCTTY);
    match options.read(true).open(to_path(location)).and_then(|file| Ok((file.metadata()?, file))) {
        Ok((metadata, file)) if metadata.is_file() => Ok(Some(Arc::new(LocalFile {
            file,
            entry: entry(location.to_owned(), metadata.len(), metadata.modified()),
        }))),
        Err(error) if !is_absent(&error) => Err(Error::io("open the file", error).in_file(location)),
        _ => Ok(None),
    }
}

#[cfg(unix)]
pub(in crate::source) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
pub(in crate::source) fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut filled = 0;
    while filled < buffer.len() {
        match std::os::windows::fs::FileExt::seek_read(file, &mut buffer[filled..], offset + filled as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => filled += length,
        }
    }
    Ok(())
}

impl Source for LocalFile {
    fn name(&self) -> &str {
        &self.entry.location
    }

    fn size(&self) -> u64 {
        self.entry.size
    }

    fn validator(&self) -> &str {
        &self.entry.validator
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        read_by_copying(self, ranges)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        check_range(self, &span(offset, buffer.len()))?;
        read_exact_at(&self.file, buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => changed(self.name(), "it was cut short while open").at(offset),
            _ => Error::io("read the file", error).in_file(self.name()).at(offset),
        })
    }
}
