//! A reader behind the storage traits of zarrs.

use std::sync::Arc;

use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator, InvalidByteRangeError};
use zarrs::storage::{
    Bytes, ListableStorageTraits, MaybeBytes, MaybeBytesIterator, ReadableStorageTraits, StorageError,
    StoreKey, StoreKeys, StoreKeysPrefixes, StorePrefix,
};

use crate::dataset::METADATA;
use crate::read::Reader;
use crate::{Collection, Error, Options, Result};

/// A GRIB collection as a read-only, listable Zarr v3 store.
///
/// An absent field has no key, and so reads as NaN. A field whose file cannot be read is an error: a
/// [`StorageError::IOError`] that wraps the [`Error`].
///
/// ```
/// use gribzarr::zarr::Store;
/// use gribzarr::zarr::zarrs::storage::{ReadableStorageTraits, StoreKey};
///
/// let store = Store::open(&["tests/released/format-1/grib/a.grib"], &gribzarr::Options::default())?;
/// let chunk = store.get(&StoreKey::new("t/c/0/0/0/0/0")?)?;
/// assert!(chunk.is_some_and(|message| message.starts_with(b"GRIB")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store(Arc<Reader>);

impl Store {
    /// Opens a stored index, or else indexes GRIB files, folders, globs and URLs in memory.
    pub fn open(sources: &[impl AsRef<str>], options: &Options) -> Result<Self> {
        Collection::open(sources, options).map(Self::from)
    }

    /// The collection, whose own reads fetch only the bytes that a selection needs.
    pub fn collection(&self) -> Collection {
        Collection(Arc::clone(&self.0))
    }
}

impl From<Collection> for Store {
    fn from(collection: Collection) -> Self {
        Self(collection.0)
    }
}

fn storage_error(error: Error) -> StorageError {
    StorageError::IOError(Arc::new(std::io::Error::other(error)))
}

fn slice(value: &Bytes, range: ByteRange) -> Result<Bytes, StorageError> {
    let size = value.len() as u64;
    let bounds = match range {
        ByteRange::FromStart(start, None) => Some((start, size)),
        ByteRange::FromStart(start, Some(length)) => start.checked_add(length).map(|end| (start, end)),
        ByteRange::Suffix(length) => size.checked_sub(length).map(|start| (start, size)),
    };
    match bounds {
        Some((start, end)) if start <= end && end <= size => Ok(value.slice(start as usize..end as usize)),
        _ => Err(InvalidByteRangeError::new(range, size).into()),
    }
}

impl ReadableStorageTraits for Store {
    fn get(&self, key: &StoreKey) -> Result<MaybeBytes, StorageError> {
        Ok(self.0.get(key.as_str()).map_err(storage_error)?.map(Bytes::from))
    }

    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        byte_ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        let Some(value) = self.get(key)? else { return Ok(None) };
        Ok(Some(Box::new(byte_ranges.map(move |range| slice(&value, range)))))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(self.get(key)?.map(|value| value.len() as u64))
    }

    fn supports_get_partial(&self) -> bool {
        false
    }
}

impl ListableStorageTraits for Store {
    fn list(&self) -> Result<StoreKeys, StorageError> {
        self.list_prefix(&StorePrefix::root())
    }

    fn list_prefix(&self, prefix: &StorePrefix) -> Result<StoreKeys, StorageError> {
        let (prefix, mut keys) = (prefix.as_str(), vec![METADATA.to_owned()]);
        let name = prefix.split_once('/').map(|(name, _)| name);
        for array in self.0.dataset().arrays() {
            if name.is_none_or(|name| name == array.name) {
                keys.extend(self.0.keys(array).map_err(storage_error)?);
            }
        }
        keys.retain(|key| key.starts_with(prefix));
        keys.sort_unstable();
        keys.into_iter().map(|key| Ok(StoreKey::new(key)?)).collect()
    }

    fn list_dir(&self, prefix: &StorePrefix) -> Result<StoreKeysPrefixes, StorageError> {
        let (mut keys, mut folders) = (Vec::new(), Vec::new());
        if prefix.as_str().is_empty() {
            keys.push(StoreKey::new(METADATA)?);
            folders.extend(self.0.dataset().arrays().iter().map(|array| format!("{}/", array.name)));
            folders.sort_unstable();
        } else {
            for key in self.list_prefix(prefix)? {
                match key.as_str()[prefix.as_str().len()..].split_once('/') {
                    Some((child, _)) => folders.push(format!("{}{child}/", prefix.as_str())),
                    None => keys.push(key),
                }
            }
            folders.dedup();
        }
        Ok(StoreKeysPrefixes::new(keys, folders.into_iter().map(StorePrefix::new).collect::<Result<_, _>>()?))
    }

    fn size_prefix(&self, prefix: &StorePrefix) -> Result<u64, StorageError> {
        self.list_prefix(prefix)?.iter().map(|key| Ok(self.size_key(key)?.unwrap_or(0))).sum()
    }
}
