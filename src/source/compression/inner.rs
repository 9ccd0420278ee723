//! Reading a container whose compressed inner files are inflated as their offsets are asked for.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Encoding, MAX_INFLATED_BYTES};
use crate::Result;
use crate::source::{Lock, Medium, Slice, Source, changed, span};

/// The offsets that each compressed inner file is given. A round number keeps them legible.
pub(crate) const INNER_STRIDE: u64 = 10_000_000_000;
const _: () = assert!(INNER_STRIDE > MAX_INFLATED_BYTES);

/// A compressed file inside a container.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CompressedFile {
    /// Its path in the container, through any containers between.
    pub(crate) name: String,
    /// The offset that its first plain byte is given.
    pub(crate) offset: u64,
    /// Its compressed bytes: in the stored file, or among the offsets of an earlier compressed file.
    pub(crate) stored: Range<u64>,
    #[serde(flatten)]
    pub(crate) encoding: Encoding,
    /// Whether those bytes have a signature, and hold one field and nothing else.
    pub(crate) is_chunk: bool,
}

impl CompressedFile {
    /// How errors and the cache name the inner file `name` of the stored file `outer`.
    pub(crate) fn full_name(outer: &str, name: &str) -> String {
        if name.is_empty() { outer.to_owned() } else { format!("{outer}/{name}") }
    }
}

/// The position in `files` of the one that `offset` is in; `None` if it is in the stored file.
pub(super) fn find(files: &[CompressedFile], offset: u64) -> Option<usize> {
    files.partition_point(|file| file.offset <= offset).checked_sub(1)
}

pub(super) struct Inflating {
    stored: Arc<dyn Source>,
    files: Arc<[CompressedFile]>,
    /// The last file that was read, after those that it is inside. They stay whatever the cache drops.
    open: Lock<Vec<OpenFile>>,
}

#[derive(Clone)]
struct OpenFile {
    offset: u64,
    plain: Arc<dyn Source>,
}

impl OpenFile {
    fn within(&self, range: &Range<u64>) -> Range<u64> {
        range.start.saturating_sub(self.offset)..range.end.saturating_sub(self.offset)
    }
}

impl Inflating {
    pub(super) fn new(stored: Arc<dyn Source>, files: Arc<[CompressedFile]>) -> Self {
        Self { stored, files, open: Lock::default() }
    }

    /// The stored or inflated file that `offset` is in.
    fn file_at(&self, offset: u64) -> Result<OpenFile> {
        // From the innermost file outwards. Each must lie in an earlier one, so that a damaged index cannot loop.
        let mut route = Vec::new();
        let (mut candidates, mut offset) = (&self.files[..], offset);
        while let Some(at) = find(candidates, offset) {
            route.push(&candidates[at]);
            offset = candidates[at].stored.start;
            candidates = &candidates[..at];
        }
        let mut current = OpenFile { offset: 0, plain: Arc::clone(&self.stored) };
        if route.is_empty() {
            return Ok(current);
        }
        let mut open = self.open.with(std::mem::take);
        for (depth, file) in route.into_iter().rev().enumerate() {
            if open.get(depth).is_none_or(|known| known.offset != file.offset) {
                open.truncate(depth);
                let stored = Slice::new(
                    &current.plain,
                    &current.within(&file.stored),
                    CompressedFile::full_name(self.name(), &file.name),
                );
                let plain = file.encoding.inflate(&stored, file.stored.start)?;
                open.push(OpenFile { offset: file.offset, plain });
            }
            current = open[depth].clone();
        }
        self.open.with(|slot| std::mem::swap(slot, &mut open));
        Ok(current)
    }

    /// The file that holds `range`, and the range within it.
    fn locate(&self, range: &Range<u64>) -> Result<(Arc<dyn Source>, Range<u64>)> {
        let file = self.file_at(range.start)?;
        let within = file.within(range);
        let plain = file.plain;
        match plain.flaw().filter(|_| within.end > plain.size()) {
            Some(flaw) => Err(changed(plain.name(), flaw.cause())),
            None => Ok((plain, within)),
        }
    }
}

impl Source for Inflating {
    fn name(&self) -> &str {
        self.stored.name()
    }

    fn size(&self) -> u64 {
        self.files.last().map_or(self.stored.size(), |last| last.offset.saturating_add(INNER_STRIDE))
    }

    fn validator(&self) -> &str {
        self.stored.validator()
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut pieces = Vec::with_capacity(ranges.len());
        let file_of = |range: &Range<u64>| find(&self.files, range.start);
        for ranges in ranges.chunk_by(|a, b| file_of(a).is_none() && file_of(b).is_none()) {
            // Ranges of the stored file go together, so that a server gets them all at once.
            if file_of(&ranges[0]).is_none() {
                pieces.append(&mut self.stored.read(ranges)?);
            } else {
                let (file, within) = self.locate(&ranges[0])?;
                pieces.append(&mut file.read(&[within])?);
            }
        }
        Ok(pieces)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let (file, within) = self.locate(&span(offset, buffer.len()))?;
        file.read_into(within.start, buffer)
    }

    fn medium(&self) -> Medium {
        self.stored.medium()
    }

    fn latency(&self) -> Duration {
        self.stored.latency()
    }
}
