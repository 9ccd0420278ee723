//! The parts of a file that have been fetched.

use std::cmp::Reverse;
use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{Medium, Source, check_range, span, too_large};
use crate::Result;
use crate::message::FetchedBytes;

/// A list of ranges. Most reads have few, which then need no allocation.
pub(super) type Ranges = SmallVec<[Range<u64>; 4]>;

/// Sorts `ranges`, and joins those that touch or are less than `gap` apart.
pub(super) fn coalesce(ranges: &mut Ranges, gap: u64) {
    let count = crate::message::merge_ranges(ranges, gap).len();
    ranges.truncate(count);
}

/// The parts of a file that have been fetched. It reuses its memory from one field to the next.
#[derive(Default)]
pub(crate) struct Pieces {
    /// In file order. Runs may overlap, but none contains another, so their ends are in order too.
    runs: Vec<Run>,
    arena: Vec<u8>,
    /// How much of the arena is taken.
    used: usize,
}

struct Run {
    range: Range<u64>,
    place: Place,
}

enum Place {
    Arena(Range<usize>),
    Shared(Bytes),
}

impl Pieces {
    /// Forgets what is held.
    pub(crate) fn clear(&mut self) {
        self.runs.clear();
        self.used = 0;
    }

    /// Makes each range one held run. Ranges less than `gap` apart are read as one.
    pub(crate) fn fetch(&mut self, source: &dyn Source, ranges: &[Range<u64>], gap: u64) -> Result<()> {
        let absent = |range: &&Range<u64>| !range.is_empty() && self.range((*range).clone()).is_none();
        let mut wanted: Ranges = ranges.iter().filter(absent).cloned().collect();
        coalesce(&mut wanted, gap);
        if source.medium() == Medium::Disk {
            return wanted.into_iter().try_for_each(|range| self.fetch_one(source, range));
        }
        let fetched = source.read(&wanted)?.into_iter().zip(wanted);
        self.runs.extend(fetched.map(|(bytes, range)| Run { range, place: Place::Shared(bytes) }));
        self.runs.sort_by_key(|run| (run.range.start, Reverse(run.range.end)));
        self.runs.dedup_by(|later, earlier| later.range.end <= earlier.range.end);
        Ok(())
    }

    /// Keeps a copy of bytes that no run holds.
    pub(crate) fn hold(&mut self, offset: u64, bytes: &[u8]) {
        self.insert(span(offset, bytes.len()), Place::Shared(Bytes::copy_from_slice(bytes)));
    }

    /// Reads a range that no run holds.
    pub(crate) fn fetch_one(&mut self, source: &dyn Source, range: Range<u64>) -> Result<()> {
        check_range(source, &range)?;
        let length = usize::try_from(range.end - range.start).unwrap_or(usize::MAX);
        let place = self.used..self.used.saturating_add(length);
        if let Some(more @ 1..) = place.end.checked_sub(self.arena.len()) {
            self.arena.try_reserve(more).map_err(|_| too_large(source, &range))?;
            self.arena.resize(place.end, 0);
        }
        source.read_into(range.start, &mut self.arena[place.clone()])?;
        self.used = place.end;
        self.insert(range, Place::Arena(place));
        Ok(())
    }

    fn insert(&mut self, range: Range<u64>, place: Place) {
        if self.runs.last().is_none_or(|last| last.range.start < range.start) {
            return self.runs.push(Run { range, place });
        }
        let first = self.runs.partition_point(|run| run.range.start < range.start);
        let contained = self.runs[first..].partition_point(|run| run.range.end <= range.end);
        self.runs.splice(first..first + contained, [Run { range, place }]);
    }

    /// Frees what lies before `offset`, so that a pass through a file needs little memory.
    pub(crate) fn forget_before(&mut self, offset: u64) {
        self.runs.retain(|run| run.range.end > offset);
        match &mut self.runs[..] {
            [] => self.used = 0,
            // A run is moved only if that frees at least its own length, so the copying stays linear in all.
            [Run { place: Place::Arena(place), .. }] if place.len() <= place.start => {
                self.arena.copy_within(place.clone(), 0);
                *place = 0..place.len();
                self.used = place.end;
            }
            _ => {}
        }
    }
}

impl FetchedBytes for Pieces {
    #[inline]
    fn tail(&self, offset: u64) -> &[u8] {
        let after = self.runs.partition_point(|run| run.range.start <= offset);
        let Some(run) = self.runs[..after].last().filter(|run| offset < run.range.end) else { return &[] };
        let bytes = match &run.place {
            Place::Arena(place) => &self.arena[place.clone()],
            Place::Shared(bytes) => &bytes[..],
        };
        bytes.get((offset - run.range.start) as usize..).unwrap_or_default()
    }
}
