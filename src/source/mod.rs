//! Byte ranges from local files, memory and object stores. Nothing else does I/O on GRIB.
#![allow(unused, clippy::pedantic)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Result;

/// One version of one file. A read past its end, or after it changed, is an error that names it.
pub trait Source: Send + Sync {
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
}

/// The parts of a file that are in memory, by their offsets in the file.
pub trait Held: Sync {
    /// The longest run of held bytes that starts at `offset`; empty if that byte is not held.
    fn tail(&self, offset: u64) -> &[u8];

    /// The bytes of `range`, if one run holds them all.
    fn range(&self, range: Range<u64>) -> Option<&[u8]> {
        self.tail(range.start).get(..usize::try_from(range.end.checked_sub(range.start)?).ok()?)
    }
}

impl Held for &[u8] {
    fn tail(&self, offset: u64) -> &[u8] {
        usize::try_from(offset).ok().and_then(|start| self.get(start..)).unwrap_or_default()
    }
}

/// A [`Held`] that fetches, and reuses its memory from one field to the next.
#[derive(Default)]
pub struct Pieces {}

impl Pieces {
    /// Forgets what is held.
    pub fn clear(&mut self) {}

    /// Makes each range one held run. Ranges less than `gap` apart are read as one.
    pub fn fetch(&mut self, source: &dyn Source, ranges: &[Range<u64>], gap: u64) -> Result<()> {
        todo!()
    }
}

impl Held for Pieces {
    fn tail(&self, offset: u64) -> &[u8] {
        todo!()
    }
}

/// A file that a listing found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// An absolute path or a URL, without credentials.
    pub location: String,
    /// The size as stored, compressed or not.
    pub size: u64,
    /// As [`Source::validator`].
    pub validator: String,
}

/// How a whole file is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Plain bytes.
    #[default]
    None,
    /// gzip, of one member or several.
    Gzip,
    /// bzip2, of one stream or several.
    Bzip2,
}

impl Compression {
    /// Tells the compression from the file's first bytes.
    pub fn detect(source: &dyn Source) -> Result<Self> {
        todo!()
    }

    /// The plain bytes of `source`, inflated in memory. `None` gives `source` itself.
    ///
    /// A small, bounded cache keeps a file from being inflated again for each of its fields.
    pub fn inflate(self, source: Arc<dyn Source>) -> Result<Arc<dyn Source>> {
        todo!()
    }
}

/// A [`Source`] over bytes in memory.
pub fn in_memory(name: &str, bytes: Bytes) -> Arc<dyn Source> {
    todo!()
}

/// Whether `location` is a URL of a server or object store.
pub fn is_remote(location: &str) -> bool {
    todo!()
}

/// `location` relative to the folder `base`, where both can move together; else unchanged.
pub fn relative_to(base: &str, location: &str) -> String {
    todo!()
}

/// Undoes [`relative_to`].
pub fn resolve(base: &str, stored: &str) -> String {
    todo!()
}

/// The user's credentials and permissions, and the way to every file.
pub struct Storage {}

impl Storage {
    /// `options` are `object_store`'s keys or their fsspec spellings. `allow` lists the path and URL
    /// prefixes that a remote index may refer to besides its own store.
    pub fn new(options: &BTreeMap<String, String>, allow: &[String]) -> Result<Self> {
        todo!()
    }

    /// The absolute form of what a user typed, without credentials, which this `Storage` remembers.
    pub fn locate(&self, typed: &str) -> Result<String> {
        todo!()
    }

    /// The files that files, folders, globs and prefixes name: each once, each pattern's sorted.
    ///
    /// A pattern that matches nothing is an error. Index folders inside a folder are passed over.
    pub fn list(&self, patterns: &[String]) -> Result<Vec<Entry>> {
        todo!()
    }

    /// Opens a file that was listed, by the user or by the index at `named_by`.
    ///
    /// A local file reports its present size and validator. A remote one costs no request: it takes
    /// `entry`'s, and checks them on each read; with an empty validator it pins the first it sees.
    /// A file that has gone is [`crate::ErrorKind::SourceChanged`].
    pub fn open(&self, entry: &Entry, named_by: Option<&str>) -> Result<Arc<dyn Source>> {
        todo!()
    }

    /// The present size and validator of a file, or `None` if it has gone.
    pub fn stat(&self, location: &str, named_by: Option<&str>) -> Result<Option<Entry>> {
        todo!()
    }

    /// The folder at `location`, which need not exist: the first write makes it.
    pub fn folder(&self, location: &str) -> Result<Arc<dyn Folder>> {
        todo!()
    }
}

/// A folder of small files written whole: where an index lives. Names may hold slashes.
pub trait Folder: Send + Sync {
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
}

/// A [`Folder`] in memory.
pub fn folder_in_memory() -> Arc<dyn Folder> {
    todo!()
}
