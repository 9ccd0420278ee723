//! Undoes the preprocessor: mapped differences to values.
//!
//! Near either end of the range, what a difference means depends on the value before it, so an
//! interval is no running sum. But intervals are independent, and so each takes one lane.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u32x4;

use super::Ccsds;
use super::blocks::{self, Waiting, too_large};
use crate::Result;
use crate::decode::bits;
use crate::decode::simd::{LANES, Vector, dispatch, transpose_blocks};
use crate::decode::sink::Sink;

/// The fewest intervals for which vectors beat one interval at a time.
const MIN_GANG: usize = 3;

/// Intervals whose samples have been read, a row each, and wait to become values together.
pub(super) struct Gang<'a> {
    code: &'a Ccsds,
    samples: &'a mut [u32],
    /// The samples from one row to the next.
    stride: usize,
    rows: usize,
    /// The values of each interval, in order, and their one integer if they take no row.
    members: Vec<(Range<usize>, Option<u32>)>,
    waiting: Waiting,
}

impl<'a> Gang<'a> {
    /// For `capacity` intervals at a time, of up to `values` each.
    pub(super) fn new(code: &'a Ccsds, capacity: usize, values: usize, scratch: &'a mut Vec<u32>) -> Self {
        // An odd number of cache lines keeps the rows in different sets of the cache.
        let lines = values.next_multiple_of(code.block_size).div_ceil(LANES) | 1;
        let length = capacity * lines * LANES;
        scratch.resize(scratch.len().max(length + LANES), 0);
        let aligned = scratch.as_ptr().align_offset(size_of::<[u32; LANES]>()).min(LANES);
        let samples = &mut scratch[aligned..][..length];
        Self { code, samples, stride: lines * LANES, rows: 0, members: Vec::new(), waiting: Waiting::new() }
    }

    /// Reads the interval at `bit` as far as `values` go. Returns where that ends.
    pub(super) fn add(&mut self, bytes: &[u8], bit: usize, values: Range<usize>, sink: &mut dyn Sink) -> Result<usize> {
        let row = &mut self.samples[self.rows * self.stride..][..self.stride];
        let interval = blocks::read(self.code, bytes, bit, values.len(), &mut self.waiting, row)?;
        self.members.push((values, interval.is_flat.then_some(row[0])));
        self.rows += usize::from(!interval.is_flat);
        if self.rows * self.stride == self.samples.len() || self.members.len() == LANES * LANES {
            self.flush(sink)?;
        }
        Ok(interval.end)
    }

    /// Gives the sink the values of all the intervals that wait.
    pub(super) fn flush(&mut self, sink: &mut dyn Sink) -> Result<()> {
        let Ccsds { width, preprocessed, signed, scale, .. } = *self.code;
        let lengths = || self.members.iter().filter(|(_, flat)| flat.is_none()).map(|(values, _)| values.len());
        // Flipping the sign bit maps two's complement to unsigned numbers in the same order.
        let flip = if signed && preprocessed { 1 << (width - 1) } else { 0 };
        let longest = lengths().max().unwrap_or(0);
        let ganged = self.rows >= MIN_GANG && width < u32::BITS;
        let mut seen = 0;
        for (row, length) in self.samples.chunks_exact_mut(self.stride).zip(lengths()) {
            if !preprocessed {
                seen |= row[..length].iter().fold(0, |seen, sample| seen | sample);
            } else if ganged {
                row[0] ^= flip;
                row[length..longest.next_multiple_of(4)].fill(0);
            } else {
                row[0] ^= flip;
                seen |= predict_one(bits::ones(width), &mut row[..length]);
            }
        }
        if preprocessed && ganged {
            // Idle lanes repeat the last row, which does no harm since all lanes load before any stores.
            let starts = std::array::from_fn(|lane| lane.min(self.rows - 1) * self.stride / 4);
            let blocks = self.samples.as_chunks_mut().0;
            seen = dispatch!(simd => predict_gang(simd, bits::ones(width), blocks, starts, longest.div_ceil(4)));
        }
        if seen > bits::ones(width) {
            return Err(too_large());
        }
        let mut rows = self.samples.chunks_exact_mut(self.stride);
        for (values, flat) in self.members.drain(..) {
            if let Some(integer) = flat {
                sink.run(values.start, values.len(), scale.apply(f64::from(integer)));
            } else if let Some(row) = rows.next().map(|row| &mut row[..values.len()]) {
                if flip != 0 {
                    row.iter_mut().for_each(|value| *value ^= flip);
                }
                sink.integers(values.start, row);
            }
        }
        self.rows = 0;
        Ok(())
    }
}

/// Turns a reference and the differences after it into values of up to `max`. Returns the bits that
/// any difference has set.
///
/// Differences 0, -1, 1, -2 and so on are mapped to 0, 1, 2, 3, for as long as both signs are possible.
/// Beyond that, the number is the value's distance from the nearer end of the range.
fn predict_one(max: u32, samples: &mut [u32]) -> u32 {
    use std::hint::select_unpredictable as select;
    let Some((&mut mut value, differences)) = samples.split_first_mut() else { return 0 };
    let mut seen = 0;
    for sample in differences {
        let (mapped, odd) = (*sample, *sample & 1);
        let size = (mapped >> 1) + odd;
        let moved = value.wrapping_add((mapped >> 1) ^ odd.wrapping_neg());
        value = select(value < size, mapped, select(value > max ^ size, max ^ mapped, moved));
        (*sample, seen) = (value, seen | mapped);
    }
    seen
}

/// [`predict_one`] on the rows that begin at `starts`, in blocks of four, for up to 31 bits.
#[inline(always)]
fn predict_gang<S: Simd>(simd: S, max: u32, blocks: &mut [[u32; 4]], starts: [usize; LANES], count: usize) -> u32 {
    let max = Vector::splat(simd, max);
    let (mut value, mut seen) = (Vector::splat(simd, 0), Vector::splat(simd, 0));
    for block in 0..count {
        let mut steps = [value; 4];
        for (row, step) in steps.iter_mut().enumerate() {
            let [a, b, c, d] = [row, row + 4, row + 8, row + 12];
            let (a, b) = (blocks[starts[a] + block], blocks[starts[b] + block]);
            let (c, d) = (blocks[starts[c] + block], blocks[starts[d] + block]);
            let low = u32x4::load_array(simd, a).combine(u32x4::load_array(simd, b));
            *step = low.combine(u32x4::load_array(simd, c).combine(u32x4::load_array(simd, d)));
        }
        steps = transpose_blocks(steps);
        // From a value of zero a number stands for itself, so the reference needs no case of its own.
        for step in &mut steps {
            let (mapped, half) = (*step, *step >> 1);
            let size = mapped - half;
            let moved = value + (half ^ (half - size));
            let near_top = value.cast_signed().simd_gt((max ^ size).cast_signed());
            let near_bottom = value.cast_signed().simd_lt(size.cast_signed());
            value = near_bottom.select(mapped, near_top.select(max ^ mapped, moved));
            (*step, seen) = (value, seen | mapped);
        }
        for (row, step) in transpose_blocks(steps).into_iter().enumerate() {
            let (low, high) = step.split();
            let ((a, b), (c, d)) = (low.split(), high.split());
            for (lane, part) in [a, b, c, d].into_iter().enumerate() {
                part.store_array(&mut blocks[starts[row + 4 * lane] + block]);
            }
        }
    }
    seen.reduce_max()
}
