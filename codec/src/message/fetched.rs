//! Access to the parts of a file that the caller has fetched.

use std::ops::Range;

/// The parts of a file that are in memory, by their offsets in the file.
pub trait FetchedBytes: Sync {
    /// The longest run of held bytes that starts at `offset`; empty if that byte is not held.
    fn tail(&self, offset: u64) -> &[u8];

    /// The bytes of `range`, if one run holds them all.
    fn range(&self, range: Range<u64>) -> Option<&[u8]> {
        self.tail(range.start).get(..usize::try_from(range.end.checked_sub(range.start)?).ok()?)
    }
}

impl FetchedBytes for &[u8] {
    fn tail(&self, offset: u64) -> &[u8] {
        usize::try_from(offset).ok().and_then(|start| self.get(start..)).unwrap_or_default()
    }
}
