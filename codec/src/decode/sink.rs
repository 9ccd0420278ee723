//! Where a packing puts its numbers: scaling, bitmap, order and selection happen behind it.

use std::ops::Range;

use super::bits;
pub(crate) use super::scale::Scale;
use crate::{Error, Result};

/// The values in a block that stays in the first-level cache from one step to the next.
pub(crate) const BLOCK: usize = 2048;

/// What [`Sink::signed_or_missing`] reads as a missing value.
pub(crate) const MISSING: i32 = i32::MIN;

/// Consecutive big-endian integers of one width, up to 32 bits.
#[derive(Clone, Copy, Debug)]
pub struct Packed<'a> {
    pub(crate) bytes: &'a [u8],
    /// Where in `bytes` the first one starts.
    pub(crate) bit: usize,
    pub(crate) width: u32,
}

impl Packed<'_> {
    /// The integers after the first `count`.
    pub(crate) fn skip(self, count: usize) -> Self {
        Self { bit: self.bit + count * self.width as usize, ..self }
    }
}

/// Signed integers as their distances from one base.
#[derive(Clone, Copy, Debug)]
pub struct Offsets<'a> {
    pub(crate) base: i32,
    pub(crate) values: &'a [i16],
    /// Whether `i16::MIN` is missing.
    pub(crate) has_missing: bool,
}

impl Offsets<'_> {
    /// The integer that `offset` stands for, or [`MISSING`].
    #[inline(always)]
    pub(crate) fn integer(&self, offset: i16) -> i32 {
        if self.has_missing && offset == i16::MIN { MISSING } else { self.base.wrapping_add(offset.into()) }
    }
}

/// Takes coded values (those that the bitmap keeps) in rising order, a cache-sized block at a time.
///
/// `first` counts coded values. Blocks must cover all that is wanted, and may cover more.
pub trait Sink {
    /// Packed integers, to be scaled.
    fn integers(&mut self, first: usize, values: &[u32]);
    /// Signed integers, to be scaled.
    fn signed(&mut self, first: usize, values: &[i32]);
    /// Finished values; NaN is missing.
    fn reals(&mut self, first: usize, values: &[f64]);
    /// One finished value, `count` times.
    fn run(&mut self, first: usize, count: usize, value: f64);

    /// [`Self::signed`], where [`MISSING`] is missing.
    fn signed_or_missing(&mut self, mut first: usize, values: &[i32]) {
        for run in values.chunk_by(|a, b| (*a == MISSING) == (*b == MISSING)) {
            if run[0] == MISSING {
                self.run(first, run.len(), f64::NAN);
            } else {
                self.signed(first, run);
            }
            first += run.len();
        }
    }

    /// [`Self::signed_or_missing`] in half the room.
    fn offsets(&mut self, first: usize, offsets: Offsets<'_>) {
        let mut block = [0; BLOCK];
        for (start, values) in (first..).step_by(BLOCK).zip(offsets.values.chunks(BLOCK)) {
            block.iter_mut().zip(values).for_each(|(integer, &offset)| *integer = offsets.integer(offset));
            self.signed_or_missing(start, &block[..values.len()]);
        }
    }

    /// [`Self::integers`] that are still packed, in any number.
    fn packed(&mut self, first: usize, count: usize, values: Packed<'_>) {
        let mut block = [0; BLOCK];
        for start in (0..count).step_by(BLOCK) {
            let block = &mut block[..BLOCK.min(count - start)];
            bits::unpack(values.bytes, values.skip(start).bit, values.width, block);
            self.integers(first + start, block);
        }
    }
}

/// What a packing is asked to unpack.
#[derive(Clone)]
pub struct Job<'a> {
    /// The file's held bytes.
    pub(crate) held: &'a dyn crate::message::FetchedBytes,
    /// As `Headers::data`.
    pub(crate) data: Range<u64>,
    /// The number of coded values in the field.
    pub count: usize,
    /// The coded values that are wanted: sorted, disjoint and never empty.
    pub(crate) wanted: &'a [Range<usize>],
    /// The bitmap, if there is one and all of it is held, as it is when there are no seek points.
    pub bitmap: Option<&'a [u8]>,
    /// This packing's table of the seek points; may be empty.
    pub(crate) seek_points: &'a [u8],
    /// Whether the work may be split across the pool.
    pub(crate) split: bool,
}

impl<'a> Job<'a> {
    /// All of the data, for packings that keep the default [`Packing::missing_ranges`].
    pub fn whole(&self) -> Result<&'a [u8]> {
        self.held.range(self.data.clone()).ok_or_else(cut_short)
    }

    /// The bytes of `part`, counted from the start of the data, and any that are held after them.
    pub(crate) fn bytes(&self, part: Range<usize>) -> Result<&'a [u8]> {
        let rest = self.length().saturating_sub(part.start);
        let tail = self.held.tail(self.data.start + part.start as u64);
        let tail = &tail[..tail.len().min(rest)];
        if tail.len() < part.len() { Err(cut_short()) } else { Ok(tail) }
    }

    /// The ranges of the file to fetch so that [`Self::bytes`] has each of `parts`.
    pub(crate) fn lacking(&self, parts: impl IntoIterator<Item = Range<usize>>) -> Result<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        for part in parts {
            if part.end > self.length() {
                return Err(cut_short());
            }
            let range = self.data.start + part.start as u64..self.data.start + part.end as u64;
            if !part.is_empty() && self.held.range(range.clone()).is_none() {
                ranges.push(range);
            }
        }
        Ok(merged(ranges))
    }

    /// The number of bytes of data.
    pub(crate) fn length(&self) -> usize {
        self.data.end.saturating_sub(self.data.start) as usize
    }
}

/// The error for data that ends before its last value.
pub(crate) fn cut_short() -> Error {
    Error::damaged("the data section is cut short")
}

/// Sorts ranges, and joins those that touch.
pub(crate) fn merged<T: Copy + Default + Ord + std::ops::Sub<Output = T>>(
    mut ranges: Vec<Range<T>>,
) -> Vec<Range<T>> {
    let count = crate::message::merge_ranges(&mut ranges, T::default()).len();
    ranges.truncate(count);
    ranges
}

/// The parameters of the packings that a GPU kernel reads.
#[cfg(feature = "cuda")]
pub enum Coding<'a> {
    Simple(&'a super::packing::simple::Simple),
    Complex(&'a super::packing::complex::Complex),
    Ccsds(&'a super::packing::ccsds::Ccsds),
}

/// One way of packing values, with its parameters checked.
pub trait Packing: Send + Sync {
    /// How the sink scales integers.
    fn scale(&self) -> Scale;

    /// The parameters, if a GPU kernel reads this packing.
    #[cfg(feature = "cuda")]
    fn coding(&self) -> Option<Coding<'_>> {
        None
    }

    /// The one value of a field that the headers show to be constant.
    fn constant(&self) -> Option<f64> {
        None
    }

    /// Whether every second line is stored backwards, on top of what the grid says.
    fn reverses_odd_lines(&self) -> bool {
        false
    }

    /// Whether the packing fetches and applies the bitmap itself, and gives a value for every point.
    fn applies_bitmap(&self) -> bool {
        false
    }

    /// Fails if `length` bytes of data cannot hold `count` values, as far as the headers show.
    fn check(&self, _count: usize, _length: u64) -> Result<()> {
        Ok(())
    }

    /// This packing's table of the seek points, in at most `budget` bytes, from the whole field.
    ///
    /// `None` if it always reads all of its data and may use [`Job::bitmap`]. A packing that jumps
    /// unaided gives an empty table, and so gets seek points for its bitmap.
    fn seek_points(&self, _job: &Job<'_>, _budget: usize) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Whether threads that each unpack a band of the field, from [`Self::split_points`], beat one.
    fn splits(&self) -> bool {
        false
    }

    /// Seek points at or shortly before `starts`, the rising first values of the bands. Runs on the pool.
    fn split_points(&self, job: &Job<'_>, _starts: &[usize]) -> Result<Vec<u8>> {
        Ok(job.seek_points.to_vec())
    }

    /// The ranges of the file to hold next; none once [`Self::unpack`] can run.
    fn missing_ranges(&self, job: &Job<'_>) -> Result<Vec<Range<u64>>> {
        Ok(if job.whole().is_ok() { Vec::new() } else { vec![job.data.clone()] })
    }

    /// Gives the sink every wanted value, or fails.
    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()>;
}
