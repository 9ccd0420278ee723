//! Undoes the preprocessor: mapped differences to values.
//!
//! Near either end of the range, what a difference means depends on the value before it, so an
//! interval is no running sum. But intervals are independent, and so each takes one lane.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::Ccsds;
use super::blocks::{self, Waiting};
use crate::Result;
use crate::decode::bits;
use crate::decode::lane::Lane;
use crate::decode::simd::dispatch;
use crate::decode::sink::{Offsets, Sink};

/// The fewest intervals for which vectors beat one interval at a time.
pub(super) const MIN_GANG: usize = 2;
/// The most intervals that wait, of which those that are flat take no row.
const MAX_MEMBERS: usize = 256;
const CACHE_LINE: usize = 64;
/// The most samples in a block of 16 bytes.
const MAX_STEPS: usize = 8;

/// Intervals whose samples have been read, a row each, and wait to become values together.
pub(super) struct Gang<'a, L> {
    code: &'a Ccsds,
    samples: &'a mut [L],
    /// The samples from one row to the next.
    stride: usize,
    rows: usize,
    /// The values of each interval, in order, and their one integer if they take no row.
    members: Vec<(Range<usize>, Option<u32>)>,
    waiting: Waiting,
}

impl<'a, L: Lane> Gang<'a, L> {
    /// For intervals of up to `values` each: one for each lane at a time if `ganged`, or else one.
    pub(super) fn new(code: &'a Ccsds, ganged: bool, values: usize, scratch: &'a mut Vec<u32>) -> Self {
        // An odd number of cache lines keeps the rows in different sets of the cache.
        let stride = (values.next_multiple_of(code.block_size).div_ceil(L::LANES) | 1) * L::LANES;
        let length = if ganged { L::LANES / 2 * stride } else { stride };
        scratch.resize(scratch.len().max((length * size_of::<L>() + CACHE_LINE) / size_of::<u32>()), 0);
        let scratch: &mut [L] = bytemuck::cast_slice_mut(scratch);
        let aligned = scratch.as_ptr().align_offset(CACHE_LINE).min(L::LANES);
        let samples = &mut scratch[aligned..][..length];
        Self { code, samples, stride, rows: 0, members: Vec::new(), waiting: Waiting::new() }
    }

    /// Reads the interval at `bit` as far as `values` go. Returns where that ends.
    pub(super) fn add(
        &mut self,
        bytes: &[u8],
        bit: usize,
        values: Range<usize>,
        sink: &mut dyn Sink,
    ) -> Result<usize> {
        let row = &mut self.samples[self.rows * self.stride..][..self.stride];
        let interval = blocks::read(self.code, bytes, bit, values.len(), &mut self.waiting, row)?;
        self.members.push((values, interval.is_flat.then_some(row[0].into())));
        self.rows += usize::from(!interval.is_flat);
        if self.rows * self.stride == self.samples.len() || self.members.len() == MAX_MEMBERS {
            self.flush(sink);
        }
        Ok(interval.end)
    }

    /// Gives the sink the values of all the intervals that wait.
    pub(super) fn flush(&mut self, sink: &mut dyn Sink) {
        let Ccsds { width, preprocessed, signed, scale, .. } = *self.code;
        let (is_narrow, max) = (size_of::<L>() == size_of::<u16>(), bits::ones(width));
        // Flipping the sign bit maps two's complement to unsigned numbers in the same order.
        let flip = if signed && preprocessed { 1 << (width - 1) } else { 0 };
        // Narrow values go to the sink as distances from the middle of their range.
        let base = if is_narrow { L::SIGN.into() } else { 0 };
        let (lengths, mut longest) = (self.members.iter().filter(|(_, flat)| flat.is_none()), 0);
        for (row, (values, _)) in self.samples.chunks_exact_mut(self.stride).zip(lengths) {
            let row = &mut row[..values.len()];
            row[0] ^= L::truncate(flip);
            longest = longest.max(row.len());
            if !preprocessed {
                dispatch!(simd => row.iter_mut().for_each(|sample| *sample ^= L::truncate(base)));
            } else if self.rows < MIN_GANG {
                predict_one(max, flip ^ base, row);
            }
        }
        if preprocessed && self.rows >= MIN_GANG {
            // What idle lanes and the ends of short rows make of stale samples is never read.
            dispatch!(simd => predict_gang(simd, max, flip ^ base, self.samples, self.stride, longest));
        }
        let mut rows = self.samples.chunks_exact(self.stride);
        for (values, flat) in self.members.drain(..) {
            if let Some(integer) = flat {
                sink.run(values.start, values.len(), scale.apply(f64::from(integer)));
            } else if let Some(row) = rows.next().map(|row| &row[..values.len()]) {
                if is_narrow {
                    let offsets =
                        Offsets { base: base as i32, values: bytemuck::cast_slice(row), has_missing: false };
                    sink.offsets(values.start, offsets);
                } else {
                    sink.integers(values.start, bytemuck::cast_slice(row));
                }
            }
        }
        self.rows = 0;
    }
}

/// Turns a reference and the differences after it into values of up to `max`, with the bits of `flip`
/// inverted.
///
/// Differences 0, -1, 1, -2 and so on are mapped to 0, 1, 2, 3, for as long as both signs are possible.
/// Beyond that, the number is the value's distance from the nearer end of the range. So from a value of
/// zero a number stands for itself, and the reference needs no case of its own.
fn predict_one<L: Lane>(max: u32, flip: u32, samples: &mut [L]) {
    use std::hint::select_unpredictable as select;
    let mut value = 0u32;
    for sample in samples {
        let mapped: u32 = (*sample).into();
        let (half, size) = (mapped >> 1, mapped - (mapped >> 1));
        let moved = value.wrapping_add(half ^ half.wrapping_sub(size));
        value = select(value < size, mapped, select(value > max ^ size, max ^ mapped, moved));
        *sample = L::truncate(value ^ flip);
    }
}

/// [`predict_one`] on the first `count` samples of every row, 16 bytes of each at a time.
#[inline(always)]
fn predict_gang<S: Simd, L: Lane>(
    simd: S,
    max: u32,
    flip: u32,
    samples: &mut [L],
    stride: usize,
    count: usize,
) {
    let steps = L::LANES / 4;
    let blocks = count.div_ceil(steps);
    let mut chunks = samples.chunks_exact_mut(stride);
    let mut rows: [&mut [[u8; 16]]; 2 * MAX_STEPS] = Default::default();
    for row in &mut rows[..2 * steps] {
        let chunk = chunks.next().expect("a gang has a row for each lane");
        *row = &mut bytemuck::cast_slice_mut(chunk)[..blocks];
    }
    // Values have their sign bit flipped, since x86 compares only signed numbers.
    let sign = L::Pair::splat(simd, L::SIGN);
    let (top, flip, mut value) = (sign ^ L::truncate(max), sign ^ L::truncate(flip), sign);
    #[allow(clippy::needless_range_loop, reason = "it indexes every row")]
    for block in 0..blocks {
        let mut vectors = [sign; MAX_STEPS];
        for (row, vector) in vectors[..steps].iter_mut().enumerate() {
            let low = u8x16::load_array_ref(simd, &rows[row][block]);
            *vector = Bytes::from_bytes(low.combine(u8x16::load_array_ref(simd, &rows[steps + row][block])));
        }
        vectors = transpose::<S, L>(vectors);
        for vector in &mut vectors[..steps] {
            let (mapped, half) = (*vector, *vector >> 1);
            let size = mapped - half;
            let moved = value + (half ^ (half - size));
            let near_top = value.cast_signed().simd_gt((top ^ size).cast_signed());
            let near_bottom = (sign ^ size).cast_signed().simd_gt(value.cast_signed());
            value = near_bottom.select(sign ^ mapped, near_top.select(top ^ mapped, moved));
            *vector = value ^ flip;
        }
        for (row, vector) in transpose::<S, L>(vectors)[..steps].iter().enumerate() {
            let (low, high) = vector.to_bytes().split();
            low.store_array(&mut rows[row][block]);
            high.store_array(&mut rows[steps + row][block]);
        }
    }
}

/// Transposes the two squares that the blocks of as many vectors as a block has lanes make.
#[inline(always)]
fn transpose<S: Simd, L: Lane>(mut vectors: [L::Pair<S>; MAX_STEPS]) -> [L::Pair<S>; MAX_STEPS] {
    let half = L::LANES / 8;
    for _ in 0..=half.ilog2() {
        let before = vectors;
        for index in 0..half {
            [vectors[2 * index], vectors[2 * index + 1]] = L::interleave(before[index], before[half + index]);
        }
    }
    vectors
}
