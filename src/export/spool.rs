//! A temporary file of stored fields and of sorted runs of references, which keeps memory bounded.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use tempfile::SpooledTempFile;

use super::write_failed;
use crate::Result;

/// A spool stays in memory up to this size.
const IN_MEMORY: usize = 16 << 20;
const ENTRIES_A_READ: u64 = 512;
/// The `file` of bytes that are in the spool.
pub(super) const SPOOLED: u64 = u64::MAX;

/// Where a chunk's bytes are.
#[derive(Clone, Copy)]
pub(super) struct Span {
    /// A file's number, or [`SPOOLED`].
    pub(super) file: u64,
    pub(super) offset: u64,
    pub(super) length: u64,
}

impl Span {
    pub(super) fn new(file: u64, bytes: Range<u64>) -> Self {
        Self { file, offset: bytes.start, length: bytes.end - bytes.start }
    }
}

/// A field at a place in a variable.
#[derive(Clone, Copy)]
pub(super) struct PlacedSpan {
    /// The chunk's row-major position.
    pub(super) position: u64,
    pub(super) span: Span,
}

/// An entry as it lies in the spool.
type Words = [u64; 4];

pub(super) struct Spool(Mutex<SpooledTempFile>);

impl Spool {
    pub(super) fn new(folder: &Path) -> Self {
        Self(Mutex::new(SpooledTempFile::new_in(IN_MEMORY, folder)))
    }

    pub(super) fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let start = file.seek(SeekFrom::End(0)).map_err(write_failed)?;
        file.write_all(bytes).map_err(write_failed)?;
        Ok(start..start + bytes.len() as u64)
    }

    pub(super) fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer)).map_err(write_failed)
    }

    /// Appends entries as a run for [`Self::merge`].
    pub(super) fn append_run(&self, entries: &mut [PlacedSpan]) -> Result<Range<u64>> {
        entries.sort_by_key(|entry| entry.position);
        let words =
            |&PlacedSpan { position, span }: &PlacedSpan| [position, span.file, span.offset, span.length];
        self.append(bytemuck::cast_slice(&entries.iter().map(words).collect::<Vec<Words>>()))
    }

    /// Visits the entries of some runs in the order of their positions.
    pub(super) fn merge(
        &self,
        runs: &[Range<u64>],
        mut visit: impl FnMut(&PlacedSpan) -> Result<()>,
    ) -> Result<()> {
        let mut cursors: Vec<_> =
            runs.iter().map(|run| Cursor { unread: run.clone(), ahead: Vec::new() }).collect();
        let mut queue = BinaryHeap::new();
        for (run, cursor) in cursors.iter_mut().enumerate() {
            queue.extend(cursor.next_position(self)?.map(|position| Reverse((position, run))));
        }
        while let Some(Reverse((_, run))) = queue.pop() {
            let cursor = &mut cursors[run];
            if let Some([position, file, offset, length]) = cursor.ahead.pop() {
                visit(&PlacedSpan { position, span: Span { file, offset, length } })?;
            }
            queue.extend(cursor.next_position(self)?.map(|position| Reverse((position, run))));
        }
        Ok(())
    }
}

struct Cursor {
    unread: Range<u64>,
    /// The next entry is last.
    ahead: Vec<Words>,
}

impl Cursor {
    fn next_position(&mut self, spool: &Spool) -> Result<Option<u64>> {
        if self.ahead.is_empty() && !self.unread.is_empty() {
            let size = size_of::<Words>() as u64;
            let count = ((self.unread.end - self.unread.start) / size).min(ENTRIES_A_READ);
            self.ahead.resize(count as usize, Words::default());
            spool.read_into(self.unread.start, bytemuck::cast_slice_mut(&mut self.ahead))?;
            self.ahead.reverse();
            self.unread.start += count * size;
        }
        Ok(self.ahead.last().map(|words| words[0]))
    }
}
