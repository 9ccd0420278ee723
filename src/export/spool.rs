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

/// A field at a place in a variable.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// The chunk's row-major position.
    pub(super) position: u64,
    /// The number of its rank among fields that fit the position.
    pub(super) rank: u64,
    pub(super) span: Span,
}

type Words = [u64; 5];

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
    pub(super) fn append_run(&self, entries: &mut [Entry]) -> Result<Range<u64>> {
        entries.sort_by_key(|entry| entry.position);
        let words =
            |&Entry { position, rank, span }: &Entry| [position, rank, span.file, span.offset, span.length];
        self.append(bytemuck::cast_slice(&entries.iter().map(words).collect::<Vec<Words>>()))
    }

    /// Visits each position of some runs in order, with its entries in the order in which they came.
    pub(super) fn merge(
        &self,
        runs: &[Range<u64>],
        mut visit: impl FnMut(&[Entry]) -> Result<()>,
    ) -> Result<()> {
        let mut cursors: Vec<_> =
            runs.iter().map(|run| Cursor { unread: run.clone(), ahead: Vec::new() }).collect();
        let mut queue = BinaryHeap::new();
        for (run, cursor) in cursors.iter_mut().enumerate() {
            queue.extend(cursor.next_position(self)?.map(|position| Reverse((position, run))));
        }
        let mut rivals = Vec::new();
        while let Some(Reverse((position, run))) = queue.pop() {
            let cursor = &mut cursors[run];
            let entry = |[position, rank, file, offset, length]: Words| Entry {
                position,
                rank,
                span: Span { file, offset, length },
            };
            rivals.extend(cursor.ahead.pop().map(entry));
            queue.extend(cursor.next_position(self)?.map(|position| Reverse((position, run))));
            if queue.peek().is_none_or(|Reverse((next, _))| *next != position) {
                visit(&rivals)?;
                rivals.clear();
            }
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
