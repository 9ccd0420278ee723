//! Sorts code-blocks into batches, keeps what they decode to, and dequantizes it on demand (E.1).

use std::ops::Range;

use fearless_simd::prelude::*;

use super::batch::{self, Shape};
use super::{Block, Chunk, Pass};
use crate::decode::packing::jpeg2000::geometry::Rect;
use crate::decode::packing::jpeg2000::wavelet::Coefficient;
use crate::decode::simd::{self, LANES, Vector, dispatch};
use crate::{Result, threads};

/// The most coefficients in a code-block, and so in each lane of a batch.
const MAX_AREA: usize = 4096;

/// Where a code-block's coefficients lie in the store.
#[derive(Clone, Copy, Default)]
struct Place {
    start: usize,
    /// 0 for a code-block that was not decoded, and reads as zeros.
    row_stride: u16,
    digit_stride: u16,
}

struct Batch {
    /// Its share of the sorted code-blocks.
    members: Range<usize>,
    shape: Shape,
}

/// Decoded code-blocks. A coefficient takes only the bytes that its sign and bit-planes need.
#[derive(Default)]
pub(in super::super) struct Store {
    places: Vec<Place>,
    bytes: Vec<u8>,
}

impl Store {
    /// The bytes that it holds on to.
    pub(in super::super) fn capacity(&self) -> usize {
        self.bytes.capacity() + self.places.capacity() * size_of::<Place>()
    }

    /// Replaces its contents with the code-blocks that are `needed`, on the pool if `split`.
    pub(in super::super) fn decode(
        &mut self,
        (blocks, chunks): (&[Block], &[Chunk<'_>]),
        needed: &[bool],
        split: bool,
    ) -> Result<()> {
        let order = sort(blocks, needed);
        let batches = self.plan(blocks, &order, dispatch!(simd => lanes(simd)));
        let mut rest = &mut self.bytes[..];
        let outputs = batches.iter().map(|batch| {
            rest.split_off_mut(..batch.members.len() * batch.shape.block_stride()).unwrap_or_default()
        });
        let work = |(batch, out): (&Batch, &mut [u8])| {
            let members: Vec<_> = order[batch.members.clone()].iter().map(|&index| blocks[index]).collect();
            decode_batch(&members, chunks, batch.shape, out)
        };
        if split && batches.len() > 1 && threads::threads()? > 1 {
            threads::for_each(batches.iter().zip(outputs), work)
        } else {
            batches.iter().zip(outputs).try_for_each(work)
        }
    }

    /// Cuts the sorted code-blocks into batches, and makes room for them.
    fn plan(&mut self, blocks: &[Block], order: &[usize], lanes: usize) -> Vec<Batch> {
        self.places.clear();
        self.places.resize(blocks.len(), Place::default());
        let (mut batches, mut first, mut start) = (Vec::new(), 0, 0);
        while first < order.len() {
            let (mut shape, mut end) = (Shape::default(), first);
            for block in order[first..].iter().take(lanes).map(|&index| &blocks[index]) {
                let grown = shape.including(block);
                if block.style != blocks[order[first]].style || grown.width * grown.height > MAX_AREA {
                    break;
                }
                (shape, end) = (grown, end + 1);
            }
            let (row_stride, digit_stride) = (shape.width as u16, shape.digit_stride() as u16);
            for &index in &order[first..end] {
                self.places[index] = Place { start, row_stride, digit_stride };
                start += shape.block_stride();
            }
            batches.push(Batch { members: first..end, shape });
            first = end;
        }
        if self.bytes.len() < start {
            self.bytes = vec![0; start];
        }
        batches
    }

    /// Writes `part` of the `index`th code-block to rows that are `stride` apart.
    ///
    /// Each row is rounded up to a whole number of [`LANES`], with values that mean nothing.
    #[inline(always)]
    pub(in super::super) fn read<S: Simd, T: Coefficient>(
        &self,
        simd: S,
        (index, block): (usize, &Block),
        part: Rect,
        (step, region_shift): (f32, u8),
        (out, stride): (&mut [T], usize),
    ) {
        let (place, length, block) = (self.places[index], part.x.len().next_multiple_of(LANES), *block);
        let exact = T::REVERSIBLE && region_shift == 0 && block.is_complete();
        for (row, y) in part.y.range().enumerate() {
            let out = &mut out[row * stride..][..length];
            let bytes = &self.bytes[place.start + y * usize::from(place.row_stride)..];
            if place.row_stride == 0 {
                out.fill(T::zeroed());
                continue;
            }
            let digits = (&bytes[part.x.start..], usize::from(place.digit_stride));
            match block.digits() {
                // Constant counts of digits let the usual cases be unrolled.
                1 if exact => read_exact(simd, digits, 1, block.planes, out),
                2 if exact => read_exact(simd, digits, 2, block.planes, out),
                count @ (3 | 4) if exact => read_exact(simd, digits, count, block.planes, out),
                _ => read_any(digits, &block, (step, region_shift), out),
            }
        }
    }
}

fn decode_batch(blocks: &[Block], chunks: &[Chunk<'_>], shape: Shape, out: &mut [u8]) -> Result<()> {
    // SSE2 has no table lookup, which makes it ten times slower than the next level with as many lanes.
    #[cfg(target_arch = "x86_64")]
    if let (simd::Level::Baseline(_), Some(simd)) = (simd::level(), fearless_simd::Level::new().as_sse4_2()) {
        return simd.vectorize(
            #[inline(always)]
            || batch::decode(simd, blocks, chunks, shape, out),
        );
    }
    // Lanes that stay idle only add to the latency of each decision.
    let level = simd::level().narrowed_to(blocks.len());
    dispatch!(@at level, simd => batch::decode(simd, blocks, chunks, shape, out))
}

fn lanes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

/// The needed code-blocks, with those that take like work side by side and the most work first.
fn sort(blocks: &[Block], needed: &[bool]) -> Vec<usize> {
    let indices = (0..blocks.len()).filter(|&index| needed[index] && blocks[index].passes > 0);
    let mut keys: Vec<_> = indices
        .map(|index| {
            let Block { style, height, passes, .. } = blocks[index];
            // The first passes find little that is significant.
            let work = u32::from(height) * u32::from(passes.saturating_sub(5));
            (u32::from(style.0) << 26 | work << 7 | u32::from(passes), index as u32)
        })
        .collect();
    keys.sort_by_key(|&(work, _)| std::cmp::Reverse(work));
    keys.into_iter().map(|(_, index)| index as usize).collect()
}

/// The usual case: integers with all their bit-planes.
#[inline(always)]
fn read_exact<S: Simd, T: Coefficient>(
    simd: S,
    (bytes, stride): (&[u8], usize),
    digits: usize,
    planes: u8,
    out: &mut [T],
) {
    for (index, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let mut words = Vector::splat(simd, 0);
        for digit in 0..digits {
            let start = digit * stride + index * LANES;
            let mut wide = [0; LANES];
            for (wide, &byte) in wide.iter_mut().zip(&bytes[start..start + LANES]) {
                *wide = u32::from(byte);
            }
            words |= Vector::load_array(simd, wide) << (24 - 8 * digit as u32);
        }
        let magnitudes = (words << 1 >> (32 - u32::from(planes))).cast_signed();
        let values = words.cast_signed().simd_lt(0).select(-magnitudes, magnitudes);
        for (out, value) in out.iter_mut().zip(values.to_array()) {
            *out = T::from_integer(value);
        }
    }
}

/// Puts each coefficient in the middle of the range that its missing bit-planes leave open.
fn read_any<T: Coefficient>(
    (bytes, stride): (&[u8], usize),
    block: &Block,
    (step, region_shift): (f32, u8),
    out: &mut [T],
) {
    let (digits, coded) = (block.digits(), block.coded_planes());
    // If so, the coefficients that were already significant lack the last bit-plane.
    let unrefined = Pass::kind(block.passes - 1) == Pass::Significance;
    for (index, out) in out.iter_mut().enumerate() {
        let word = (0..digits)
            .fold(0, |word, digit| word | i64::from(bytes[digit * stride + index]) << (56 - 8 * digit));
        let magnitude = (word & i64::MAX) >> (63 - coded);
        let middle = magnitude.min(if unrefined { 2 } else { 1 });
        let mut halves = (2 * magnitude + middle) << (block.planes - coded);
        // What reaches above the background belongs to the region of interest (H.1).
        let scaled = halves.unbounded_shr(region_shift.into());
        if scaled > 1 {
            halves = scaled;
        }
        *out = T::from_halves(if word < 0 { -halves } else { halves }, step);
    }
}
