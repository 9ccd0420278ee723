//! The index's immutable files, each named by a hash of its content, and paged lists made of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::damaged;
use crate::source::{Folder, Source};
use crate::{Error, ErrorKind, Result};

/// Far above any page that gribzarr writes; it stops a forged one from filling memory.
const MAX_DOCUMENT_BYTES: u64 = 1 << 28;
const HASH_DIGITS: usize = 32;

fn digest(bytes: &[u8]) -> String {
    format!("{:0HASH_DIGITS$x}", xxh3_128(bytes))
}

/// The hash in a name such as `fields-HASH.parquet`. Names from an index must have that form, so
/// that none can lead out of its folder.
pub(super) fn hash_in(name: &str) -> Option<&str> {
    let (kind, rest) = name.split_once('-')?;
    let (hash, extension) = rest.split_once('.')?;
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
    (hash.len() == HASH_DIGITS && [kind, hash, extension].into_iter().all(is_plain)).then_some(hash)
}

fn checked(name: &str) -> Result<&str> {
    hash_in(name).ok_or_else(|| damaged(format!("{name:?} is not a name that gribzarr gives")))
}

fn gone(name: &str) -> Error {
    let cause =
        format!("the index has lost its file {name}; open it again, or else delete it and index again");
    Error::new(ErrorKind::Index, cause)
}

pub(super) fn open_file(folder: &dyn Folder, name: &str, size: u64) -> Result<Arc<dyn Source>> {
    checked(name)?;
    folder.open(name, size).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::SourceChanged => gone(name),
        _ => error,
    })
}

pub(super) fn read_document<T: DeserializeOwned>(folder: &dyn Folder, name: &str) -> Result<T> {
    let hash = checked(name)?;
    let (bytes, _) = folder.get(name)?.ok_or_else(|| gone(name))?;
    if digest(&bytes) != hash {
        return Err(damaged(format!("{name} does not match its hash")));
    }
    let size = zstd::zstd_safe::get_frame_content_size(&bytes).ok().flatten();
    let size = size
        .filter(|&size| size <= MAX_DOCUMENT_BYTES)
        .ok_or_else(|| damaged(format!("{name} is too large")))?;
    serde_json::from_slice(&zstd::bulk::decompress(&bytes, size as usize).map_err(damaged)?).map_err(damaged)
}

/// Files that wait to be written together.
#[derive(Default)]
pub(super) struct Writes(Vec<(String, Bytes)>);

impl Writes {
    /// Queues a file and gives its name.
    pub(super) fn add(&mut self, kind: &str, extension: &str, bytes: Vec<u8>) -> String {
        let name = format!("{kind}-{}.{extension}", digest(&bytes));
        self.0.push((name.clone(), bytes.into()));
        name
    }

    pub(super) fn add_document(&mut self, kind: &str, value: &(impl Serialize + ?Sized)) -> Result<String> {
        let json = serde_json::to_vec(value).map_err(|error| Error::io("encode the index", error))?;
        let bytes = zstd::bulk::compress(&json, 1).map_err(|error| Error::io("encode the index", error))?;
        Ok(self.add(kind, "json.zst", bytes))
    }

    /// Writes those that are not among `present`.
    pub(super) fn put(mut self, folder: &dyn Folder, present: &BTreeSet<String>) -> Result<()> {
        self.0.retain(|(name, _)| !present.contains(name));
        folder.put(&self.0)
    }
}

/// A list whose full pages are files of their own, so that appending rewrites only its tail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Paged<T> {
    pub(super) pages: Vec<String>,
    tail: Vec<T>,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), tail: Vec::new() }
    }
}

impl<T: Clone + Serialize + DeserializeOwned> Paged<T> {
    pub(super) fn write(items: &[T], page_items: usize, writes: &mut Writes) -> Result<Self> {
        let pages = items.chunks_exact(page_items);
        let tail = pages.remainder().to_vec();
        Ok(Self { pages: pages.map(|page| writes.add_document("page", page)).collect::<Result<_>>()?, tail })
    }

    pub(super) fn read(&self, folder: &dyn Folder) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for page in &self.pages {
            items.append(&mut read_document(folder, page)?);
            if items.len() > super::MAX_AXIS_LENGTH {
                return Err(super::axis_too_long("a list in the index"));
            }
        }
        items.extend_from_slice(&self.tail);
        Ok(items)
    }
}
