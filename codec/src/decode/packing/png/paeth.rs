//! Paeth's predictor, which is the neighbour nearest to `left + above - corner`.
//!
//! That is `left` unless `left` lies in a range that the row above alone decides. There it is
//! `above` or `corner`, one for each end. So the ranges are worked out a vector at a time, and only
//! two comparisons wait for the pixel before.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::filter::{Edge, LANES, is_zero, padded, pixel, shifted};

/// The pixels that are tested at once for repeating a neighbour, as most of a radar image does.
const BLOCK: usize = 16;
/// The bytes that are planned at once: whole blocks at every depth.
const PLANNED: usize = 384;
/// Added to unsigned bytes, it lets a signed comparison order them.
const BIAS: u8 = 0x80;

/// A number for each planned byte, and room to load a vector from the last.
type Column = [u8; PLANNED + LANES];

/// What each byte becomes, by the byte to its left.
struct Choices {
    residuals: Column,
    /// Where the range starts. Like the two lengths, it has the bias.
    starts: Column,
    lengths: Column,
    lower_lengths: Column,
    /// The byte if `left` is in the lower part of the range, and if it is in the rest.
    lower: Column,
    upper: Column,
}

impl Choices {
    /// Plans a block of pixels, from byte `at` on.
    #[inline(always)]
    fn add<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        at: usize,
        residuals: &[u8],
        above: &[u8],
        corner: [u8; N],
    ) {
        for first in (0..BLOCK * N).step_by(LANES) {
            let corner = match first {
                0 => shifted(load(simd, above), N) | in_first_lanes(simd, corner),
                _ => load(simd, &above[first - N..]),
            };
            let (residual, above) = (load(simd, &residuals[first..]), load(simd, &above[first..]));
            let (lower, upper) = (above.min(corner), above.max(corner));
            let (rises, step) = (above.simd_eq(upper), upper - lower);
            let room = rises.select(above, !above);
            let length = step
                .saturating_add(step)
                .saturating_add(step.saturating_sub(u8x16::splat(simd, 1)))
                .min(room);
            let near_above = step.saturating_add(step >> 1).min(room);
            for (column, vector) in [
                (&mut self.residuals, residual),
                (&mut self.starts, rises.select(above - length, above + 1) ^ BIAS),
                (&mut self.lengths, length ^ BIAS),
                (&mut self.lower_lengths, rises.select(length - near_above, near_above) ^ BIAS),
                (&mut self.lower, lower + residual),
                (&mut self.upper, upper + residual),
            ] {
                vector.store_slice(&mut column[at + first..][..LANES]);
            }
        }
    }

    /// Writes the planned pixels, and gives the last.
    #[inline(always)]
    fn run<S: Simd, const N: usize>(&self, simd: S, left: [u8; N], row: &mut [u8]) -> [u8; N] {
        let mut left = in_first_lanes(simd, left);
        for (at, out) in (0..PLANNED).step_by(N).zip(row.as_chunks_mut::<N>().0) {
            let place = (left - load(simd, &self.starts[at..])).cast_signed();
            let is_lower = place.simd_lt(load(simd, &self.lower_lengths[at..]).cast_signed());
            let inside = is_lower.select(load(simd, &self.lower[at..]), load(simd, &self.upper[at..]));
            let outside = left + load(simd, &self.residuals[at..]);
            left = place.simd_lt(load(simd, &self.lengths[at..]).cast_signed()).select(inside, outside);
            *out = pixel(left.as_slice());
        }
        pixel(left.as_slice())
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, bytes: &[u8]) -> u8x16<S> {
    u8x16::from_slice(simd, &bytes[..LANES])
}

#[inline(always)]
fn in_first_lanes<S: Simd, const N: usize>(simd: S, pixel: [u8; N]) -> u8x16<S> {
    load(simd, &padded::<LANES>(&pixel))
}

/// Turns `row` from the stretch above into this one.
#[inline(always)]
pub(super) fn undo<S: Simd, const N: usize>(simd: S, residuals: &[u8], row: &mut [u8], mut edge: Edge<N>) {
    let zeros = [0; _];
    let mut plan = Choices {
        residuals: zeros,
        starts: zeros,
        lengths: zeros,
        lower_lengths: zeros,
        lower: zeros,
        upper: zeros,
    };
    let (size, mut first, mut planned) = (BLOCK * N, 0, 0);
    let mut blocks = residuals.chunks_exact(size);
    for residuals in &mut blocks {
        let is_quiet = is_zero(residuals);
        if planned > 0 && (is_quiet || planned == PLANNED) {
            edge.left = plan.run(simd, edge.left, &mut row[first..first + planned]);
            (first, planned) = (first + planned, 0);
        }
        let above = &mut row[first + planned..][..size];
        let corner = std::mem::replace(&mut edge.corner, pixel(&above[size - N..]));
        if is_quiet && edge.left == corner {
            edge.left = edge.corner;
            first += size;
        } else if is_quiet && corner == edge.corner && above[N..] == above[..size - N] {
            above.as_chunks_mut().0.fill(edge.left);
            first += size;
        } else {
            plan.add(simd, planned, residuals, above, corner);
            planned += size;
        }
    }
    let (blocks_row, rest) = row[first..].split_at_mut(planned);
    edge.left = plan.run(simd, edge.left, blocks_row);
    if !rest.is_empty() {
        let [residuals, above] = [blocks.remainder(), rest].map(padded::<{ BLOCK * size_of::<u32>() }>);
        plan.add(simd, 0, &residuals, &above, edge.corner);
        plan.run(simd, edge.left, rest);
    }
}
