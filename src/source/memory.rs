//! Files and folders in memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::{Folder, Lock, Medium, Source, check_range, gone, span, version_of};
use crate::{Error, Result};

/// A [`Source`] over bytes in memory.
pub(crate) fn in_memory(name: &str, bytes: Bytes) -> Arc<dyn Source> {
    Arc::new(MemoryFile { name: name.to_owned(), bytes, validator: String::new(), flaw: None })
}

/// A [`Folder`] in memory.
pub(crate) fn folder_in_memory() -> Arc<dyn Folder> {
    Arc::new(MemoryFolder::default())
}

pub(super) struct MemoryFile {
    pub(super) name: String,
    pub(super) bytes: Bytes,
    pub(super) validator: String,
    pub(super) flaw: Option<Error>,
}

impl MemoryFile {
    fn checked(&self, range: &Range<u64>) -> Result<Range<usize>> {
        check_range(self, range).map(|()| range.start as usize..range.end as usize)
    }
}

impl Source for MemoryFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn validator(&self) -> &str {
        &self.validator
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().map(|range| Ok(self.bytes.slice(self.checked(range)?))).collect()
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.bytes[self.checked(&span(offset, buffer.len()))?]);
        Ok(())
    }

    fn medium(&self) -> Medium {
        Medium::Memory
    }

    fn flaw(&self) -> Option<&Error> {
        self.flaw.as_ref()
    }
}

#[derive(Default)]
struct MemoryFolder(Lock<BTreeMap<String, (Bytes, SystemTime)>>);

impl MemoryFolder {
    fn bytes(&self, name: &str) -> Option<Bytes> {
        self.0.with(|files| files.get(name).map(|(bytes, _)| bytes.clone()))
    }
}

impl Folder for MemoryFolder {
    fn medium(&self) -> Medium {
        Medium::Memory
    }

    fn get(&self, name: &str) -> Result<Option<(Bytes, String)>> {
        Ok(self.bytes(name).map(|bytes| (bytes.clone(), version_of(&bytes))))
    }

    fn open(&self, name: &str, _size: u64) -> Result<Arc<dyn Source>> {
        self.bytes(name).map(|bytes| in_memory(name, bytes)).ok_or_else(|| gone(name))
    }

    fn put(&self, new: &[(String, Bytes)]) -> Result<()> {
        let now = SystemTime::now();
        self.0
            .with(|files| files.extend(new.iter().map(|(name, bytes)| (name.clone(), (bytes.clone(), now)))));
        Ok(())
    }

    fn replace(&self, name: &str, bytes: Bytes, expected: Option<&str>) -> Result<bool> {
        Ok(self.0.with(|files| {
            let as_expected = files.get(name).map(|(old, _)| version_of(old)).as_deref() == expected;
            if as_expected {
                files.insert(name.to_owned(), (bytes, SystemTime::now()));
            }
            as_expected
        }))
    }

    fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        Ok(self.0.with(|files| files.iter().map(|(name, (_, written))| (name.clone(), *written)).collect()))
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.0.with(|files| files.remove(name));
        Ok(())
    }
}
