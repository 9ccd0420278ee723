//! The scanner's view of a file: it fetches what a walk needs, and a little more.

use std::ops::Range;

use crate::message::FetchedBytes;
use crate::message::sections::{Halt, INDICATOR_1, find_start, find_starts};
use crate::source::{Medium, Pieces, Source};
use crate::{Error, Result};

/// Covers an end marker, a bulletin header and the next message's usual headers.
const SHORT_READ: u64 = 512;
const LONGEST_READ: u64 = 4 << 20;
const LONGEST_DISK_READ: u64 = 64 << 10;
/// Messages shorter than these are cheaper to read through than to skip.
const SHORT_ON_DISK: u64 = 2 << 10;
pub(super) const SHORT_ON_NETWORK: u64 = crate::source::SHORT_ON_NETWORK;

/// A local file up to this size is searched whole, since the system reads about this much anyway.
const SMALL_FILE: u64 = 128 << 10;
/// How much of the end of a long message is searched for another: enough for a constant field.
const SEARCHED_END: u64 = 384;
/// Among shorter messages on a disk, a scan reads as little as it can, since each byte is a larger share.
const MEDIUM_LENGTH: u64 = 32 << 10;
/// How much of the end of such a message is searched: enough for a constant field with the usual headers.
const SEARCHED_END_OF_MEDIUM: u64 = 256;
/// Room for a bulletin header, and for headers that are a little longer than any so far.
const HEADER_MARGIN: u64 = 64;
const _: () = assert!(SEARCHED_END < SHORT_READ && SEARCHED_END < SHORT_ON_DISK);

/// How far past a header to read. It is further among longer messages, where that costs a smaller share.
pub(super) fn look_ahead(mean_length: u64) -> u64 {
    (mean_length / 400).clamp(SHORT_READ, 4 * SHORT_READ)
}

pub(super) struct Window<'a> {
    pub(super) source: &'a dyn Source,
    pub(super) size: u64,
    pub(super) pieces: Pieces,
    /// What was fetched beforehand, where a sidecar pointed.
    pub(super) hints: Pieces,
    /// How far past what is needed a read goes.
    ahead: u64,
    /// The part of the current message that is to be searched, which is fetched along with its end marker.
    searched: Range<u64>,
    /// The most that has come before the bitmap or data in any message so far.
    pub(super) longest_headers: u64,
    /// How many bytes have been fetched.
    pub(super) fetched: u64,
}

impl<'a> Window<'a> {
    pub(super) fn new(source: &'a dyn Source) -> Self {
        Self {
            source,
            size: source.size(),
            pieces: Pieces::default(),
            hints: Pieces::default(),
            ahead: SHORT_READ,
            searched: 0..0,
            longest_headers: 0,
            fetched: 0,
        }
    }

    /// Suits the reads to a file whose first `messages` messages take `bytes`.
    pub(super) fn adapt(&mut self, bytes: u64, messages: u64) {
        let (longest, growth) = match self.source.medium() {
            Medium::Network => (LONGEST_READ, 4),
            Medium::Disk | Medium::Memory => (LONGEST_DISK_READ, 1),
        };
        // Reading ahead in proportion to how far the scan has come bounds the waste if long messages follow.
        self.ahead = if bytes < self.short() * messages {
            (bytes * growth).clamp(SHORT_READ, longest)
        } else if self.source.medium() == Medium::Disk && bytes < MEDIUM_LENGTH * messages {
            (self.longest_headers + HEADER_MARGIN).clamp(SHORT_READ / 2, SHORT_READ)
        } else {
            // The same read also takes in the end of the message before.
            (look_ahead(bytes / messages.max(1)) - SEARCHED_END).max(SHORT_READ)
        };
    }

    fn short(&self) -> u64 {
        if self.source.medium() == Medium::Network { SHORT_ON_NETWORK } else { SHORT_ON_DISK }
    }

    /// Chooses as much of `message` as can be searched with no further read, and little more copying.
    pub(super) fn plan_search(&mut self, message: &Range<u64>) {
        let is_small_file = self.source.medium() != Medium::Network && self.size <= SMALL_FILE;
        let length = message.end - message.start;
        let searched = match length {
            _ if is_small_file || length < self.short() => length,
            ..MEDIUM_LENGTH => SEARCHED_END_OF_MEDIUM,
            _ => SEARCHED_END,
        };
        self.searched = message.end - searched..message.end;
    }

    /// The offsets inside `message` where another may start: in the planned part, or in all if `is_suspect`.
    pub(super) fn starts_within(&mut self, message: &Range<u64>, is_suspect: bool) -> Result<Vec<u64>> {
        let starts = |bytes: &[u8]| {
            let first = message.end - bytes.len() as u64;
            find_starts(bytes).map(|at| first + at as u64).filter(|&start| start > message.start).collect()
        };
        let searched = std::mem::take(&mut self.searched);
        Ok(match self.source.medium() {
            Medium::Memory => {
                // Nothing is copied, but a damaged message is charged for the search.
                self.fetched += message.end - message.start;
                starts(&self.source.read(std::slice::from_ref(message))?.pop().unwrap_or_default())
            }
            _ if is_suspect => starts(self.bytes(message.clone())?),
            Medium::Disk => starts(self.bytes(searched)?),
            // What a sidecar's guidance has not brought is not worth a request.
            Medium::Network => starts(self.pieces.range(searched).unwrap_or_default()),
        })
    }

    fn fetch(&mut self, mut needed: Range<u64>) -> Result<()> {
        if needed.end == self.searched.end {
            let widened = self.searched.start.min(needed.start)..needed.end;
            if self.hints.range(widened.clone()).is_some() || self.hints.range(needed.clone()).is_none() {
                needed = widened;
            }
        }
        let end = needed.end.saturating_add(self.ahead).min(self.size).max(needed.end);
        self.fetched += end - needed.start;
        if self.hints.range(needed.clone()).is_some() {
            let hint = self.hints.tail(needed.start);
            self.pieces.hold(needed.start, &hint[..hint.len().min((end - needed.start) as usize)]);
            return Ok(());
        }
        self.pieces.fetch_one(self.source, needed.start..end)
    }

    /// Repeats `attempt`, fetching what it needs. The outer error is a failed read; the inner, damage.
    #[inline]
    pub(super) fn satisfy<T>(
        &mut self,
        mut attempt: impl FnMut(&Pieces) -> Result<T, Halt>,
    ) -> Result<Result<T, Error>> {
        loop {
            match attempt(&self.pieces) {
                Ok(value) => return Ok(Ok(value)),
                Err(Halt::Needs(range)) if range.end <= self.size => self.fetch(range)?,
                Err(halt) => return Ok(Err(halt.into_error())),
            }
        }
    }

    /// The bytes of `range`, as far as the file has them.
    #[inline]
    pub(super) fn bytes(&mut self, range: Range<u64>) -> Result<&[u8]> {
        let range = range.start..range.end.min(self.size);
        if !range.is_empty() && self.pieces.range(range.clone()).is_none() {
            self.fetch(range.clone())?;
        }
        Ok(self.pieces.range(range).unwrap_or_default())
    }

    /// The first offset where a message may start, searching from `from` to about `limit`.
    pub(super) fn find(&mut self, mut from: u64, limit: u64) -> Result<Option<u64>> {
        let mut stride = INDICATOR_1;
        while from < limit && from + INDICATOR_1 <= self.size {
            self.pieces.forget_before(from);
            self.bytes(from..from + stride)?;
            let held = self.pieces.tail(from);
            if let Some(at) = find_start(held) {
                return Ok(Some(from + at as u64));
            }
            from += held.len() as u64 - (INDICATOR_1 - 1);
            stride = (stride * 32).min(limit.saturating_sub(from) + INDICATOR_1).min(LONGEST_READ);
        }
        Ok(None)
    }
}
