//! Byte ranges from local files, memory and object stores. Nothing else does I/O on GRIB.

mod cache;
mod compression;
mod container;
mod lent;
mod local;
mod location;
mod memory;
mod pattern;
mod pieces;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod selection;
mod slice;
mod storage;
mod stream;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
pub(crate) use cache::Cache;
pub(crate) use compression::{CompressedFile, Compression, Method};
pub(crate) use compression::{Encoding, INNER_STRIDE, MAX_INFLATED_BYTES};
pub(crate) use container::{Container, HEAD_BYTES, InnerFile, ReadAhead, Wrapper};
pub(crate) use gribzarr_codec::fork_safe::{Lock, PerProcess};
pub(crate) use lent::{Loan, is_lent};
pub(crate) use local::path::to_path;
pub(crate) use local::path::typed_text;
pub(crate) use location::{enclosing, is_web};
pub(crate) use location::{is_remote, relative_to, resolve};
pub(crate) use memory::{folder_in_memory, in_memory};
pub(crate) use pattern::Pattern;
pub(crate) use pieces::Pieces;
pub(crate) use selection::{FoundFiles, is_unfinished};
use serde::{Deserialize, Serialize};
pub(crate) use slice::Slice;
use storage::Access;
pub(crate) use storage::Storage;

use crate::{Error, ErrorKind, Result};

/// The file that marks a folder as an index.
pub(crate) const INDEX_ROOT: &str = "gribzarr.json";
/// A file with no message this near its start, and none at its end, is not GRIB.
pub(crate) const MAX_PREAMBLE_BYTES: u64 = 1 << 20;
/// Over a network, a scan reads through anything shorter than this, which is cheaper than another request.
pub(crate) const SHORT_ON_NETWORK: u64 = 24 << 10;

/// One version of one file. A read past its end, or after it changed, is an error that names it.
pub(crate) trait Source: Send + Sync {
    /// The path or URL, without credentials.
    fn name(&self) -> &str;
    /// The size in bytes.
    fn size(&self) -> u64;
    /// What changes when the file does: a modification time or an entity tag. May be empty.
    fn validator(&self) -> &str;
    /// The bytes of each range. Remote sources merge nearby ranges and fetch the rest at once.
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;
    /// Fills `buffer` from `offset`.
    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;
    /// Where the bytes are, which decides how best to read them.
    fn medium(&self) -> Medium {
        Medium::Disk
    }
    /// How long a request over a network waits for its first byte.
    fn latency(&self) -> Duration {
        Duration::ZERO
    }
    /// Why the bytes stop early, for a compressed file that is cut short or corrupt.
    fn flaw(&self) -> Option<&Error> {
        None
    }
}

/// Where a [`Source`] keeps its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Medium {
    /// A read costs a system call and a copy.
    Disk,
    /// [`Source::read`] shares the bytes without copying.
    Memory,
    /// A read costs a round trip.
    Network,
}

/// Whether a byte is one of those that fill out records and end bulletins.
pub(crate) fn is_padding(byte: u8) -> bool {
    matches!(byte, 0 | 3 | b'\r' | b'\n' | b' ')
}

/// Whether a path ends with one of GRIB's usual extensions, in any case.
pub(crate) fn is_named_as_grib(path: &str) -> bool {
    const EXTENSIONS: [&str; 7] = ["grib", "grib1", "grib2", "grb", "grb1", "grb2", "gb2"];
    let extension = path.rsplit_once('.').unwrap_or_default().1;
    EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
}

/// The first `length` bytes of `source`, or as many as it has.
pub(crate) fn head(source: &dyn Source, length: u64) -> Result<Vec<u8>> {
    let mut head = vec![0; source.size().min(length) as usize];
    if !head.is_empty() {
        source.read_into(0, &mut head)?;
    }
    Ok(head)
}

/// Fails unless `range` lies within `source`.
fn check_range(source: &dyn Source, range: &Range<u64>) -> Result<()> {
    if range.start <= range.end && range.end <= source.size() {
        return Ok(());
    }
    let what = format!("it has {} bytes, but {} are needed", source.size(), range.end);
    Err(changed(source.name(), &what).at(range.start))
}

/// [`Source::read`] for a source that can only fill buffers.
pub(crate) fn read_by_copying(source: &dyn Source, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let read = |range: &Range<u64>| {
        check_range(source, range)?;
        let mut buffer = zeroed(source, range)?;
        source.read_into(range.start, &mut buffer).map(|()| buffer.into())
    };
    ranges.iter().map(read).collect()
}

/// Room for `range`, whose length may come from a damaged file or index.
fn zeroed(source: &dyn Source, range: &Range<u64>) -> Result<Vec<u8>> {
    let length = usize::try_from(range.end - range.start).unwrap_or(usize::MAX);
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(length).map_err(|_| too_large(source, range))?;
    buffer.resize(length, 0);
    Ok(buffer)
}

fn too_large(source: &dyn Source, range: &Range<u64>) -> Error {
    Error::limit(format!("{} bytes do not fit in memory", range.end - range.start))
        .in_file(source.name())
        .at(range.start)
}

/// The range of `length` bytes from `offset`.
fn span(offset: u64, length: usize) -> Range<u64> {
    offset..offset.saturating_add(length as u64)
}

fn changed(name: &str, how: &str) -> Error {
    let cause = format!("the file has changed since it was indexed ({how}); index it again");
    Error::new(ErrorKind::SourceChanged, cause).in_file(name)
}

fn gone(name: &str) -> Error {
    let cause = "the file has gone since it was indexed; restore it, or remove it from the index";
    Error::new(ErrorKind::SourceChanged, cause).in_file(name)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file that a listing found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// An absolute path or a URL, without credentials.
    pub location: String,
    /// The size as stored, compressed or not.
    pub size: u64,
    /// As [`Source::validator`].
    pub validator: String,
}

/// A folder of small files written whole: where an index lives. Names may hold slashes.
pub(crate) trait Folder: Send + Sync {
    /// A file's bytes and version, or `None` if it or the folder is absent, or the folder is a file.
    fn get(&self, name: &str) -> Result<Option<(Bytes, String)>>;
    /// Opens a file that never changes, for ranged reads.
    fn open(&self, name: &str, size: u64) -> Result<Arc<dyn Source>>;
    /// Writes files that never change: each is whole or absent, and all are durable on return.
    fn put(&self, files: &[(String, Bytes)]) -> Result<()>;
    /// Replaces a file atomically if its version is `expected` (`None`: absent). Says whether it did.
    fn replace(&self, name: &str, bytes: Bytes, expected: Option<&str>) -> Result<bool>;
    /// Every file's name and time of writing, abandoned temporary files included.
    fn list(&self) -> Result<Vec<(String, SystemTime)>>;
    /// Deletes a file if it is there.
    fn delete(&self, name: &str) -> Result<()>;
    /// Keeps other writers from replacing files until the result is dropped, where that can be done.
    fn lock(&self) -> Result<Box<dyn std::any::Any>> {
        Ok(Box::new(()))
    }
    /// Where the folder is.
    fn medium(&self) -> Medium;
}

/// A [`Folder`]'s name for one content of a file.
fn version_of(bytes: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes))
}

/// Fails unless `name`, which an index may have given, stays inside its folder.
fn check_name(name: &str) -> Result<()> {
    if name.contains(['\\', ':', '%', '?', '#'])
        || name.split('/').any(|part| matches!(part, "" | "." | ".."))
    {
        return Err(Error::new(ErrorKind::Index, format!("{name:?} is not the name of a file in an index")));
    }
    Ok(())
}
