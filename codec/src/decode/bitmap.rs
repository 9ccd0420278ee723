//! Bitmaps: which stored points have a coded value.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, mask64x8, u32x16, u64x8};

use super::Sample;
use super::bits::peek;
use super::simd::{LANES, dispatch};

/// The points that one step takes: whole vectors that [`peek`] always covers.
const STEP: usize = 48;
/// How far past the values that it uses [`Bitmap::expand`] may read.
pub(super) const OVERREAD: usize = STEP;

/// Part of a bitmap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bitmap<'a> {
    pub(super) bytes: &'a [u8],
    /// The point of the first byte's highest bit.
    pub(super) origin: usize,
}

impl Bitmap<'_> {
    /// The bits of `count` points, 1 to [`STEP`], the first of them highest.
    #[inline(always)]
    fn bits(&self, point: usize, count: usize) -> u64 {
        peek(self.bytes, point - self.origin) & !(u64::MAX >> count)
    }

    /// How many of `points` have a value.
    pub(super) fn count(&self, points: Range<usize>) -> usize {
        dispatch!(simd => {
            let (start, end) = (points.start - self.origin, points.end - self.origin);
            let whole = self.bytes.get(start / 8..end / 8).unwrap_or_default();
            let (words, rest) = whole.as_chunks::<8>();
            let mut count = 0usize;
            for word in words {
                count = count.wrapping_add(u64::from_ne_bytes(*word).count_ones() as usize);
            }
            count += rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>();
            (count + self.earlier_in_byte(end)).saturating_sub(self.earlier_in_byte(start))
        })
    }

    /// The set bits that come before `bit` in its byte.
    #[inline(always)]
    fn earlier_in_byte(&self, bit: usize) -> usize {
        self.bytes.get(bit / 8).map_or(0, |&byte| (u32::from(byte) >> (8 - bit % 8)).count_ones() as usize)
    }

    /// The first of `points` that has a value and `count` values before it, or else their end.
    pub(super) fn skip(&self, points: Range<usize>, mut count: usize) -> usize {
        dispatch!(simd => {
            for point in points.clone().step_by(STEP) {
                let mut bits = self.bits(point, STEP);
                if let Some(rest) = count.checked_sub(bits.count_ones() as usize) {
                    count = rest;
                    continue;
                }
                bits = bits.reverse_bits();
                (0..count).for_each(|_| bits &= bits - 1);
                return points.end.min(point + bits.trailing_zeros() as usize);
            }
            points.end
        })
    }

    /// Spreads `values` over the points from `first`, with NaN between. Returns how many it used.
    pub(super) fn expand<T: Sample>(&self, first: usize, values: &[T], out: &mut [T]) -> usize {
        dispatch!(simd => {
            let (steps, rest) = out.as_chunks_mut::<STEP>();
            let (mut point, mut used) = (first, 0);
            for out in steps {
                let bits = self.bits(point, STEP);
                expand_step(simd, bits, &values[used..used + STEP], out);
                (point, used) = (point + STEP, used + bits.count_ones() as usize);
            }
            if !rest.is_empty() {
                let (bits, mut last) = (self.bits(point, rest.len()), [T::NAN; STEP]);
                expand_step(simd, bits, &values[used..used + STEP], &mut last);
                rest.copy_from_slice(&last[..rest.len()]);
                used += bits.count_ones() as usize;
            }
            used
        })
    }
}

#[inline(always)]
fn expand_step<S: Simd, T: Sample>(simd: S, bits: u64, values: &[T], out: &mut [T; STEP]) {
    match bits.count_ones() as usize {
        0 => return out.fill(T::NAN),
        STEP => return out.copy_from_slice(values),
        _ => {}
    }
    let lanes = LANES * size_of::<f32>() / size_of::<T>();
    let (mut bits, mut used) = (bits.reverse_bits(), 0);
    for out in out.chunks_exact_mut(lanes) {
        let (mask, values) = (bits & ((1 << lanes) - 1), &values[used..used + lanes]);
        if lanes == LANES {
            u32x16::from_slice(simd, bytemuck::cast_slice(values))
                .expand_merge(mask32x16::from_bitmask(simd, mask), f32::NAN.to_bits())
                .store_slice(bytemuck::cast_slice_mut(out));
        } else {
            u64x8::from_slice(simd, bytemuck::cast_slice(values))
                .expand_merge(mask64x8::from_bitmask(simd, mask), f64::NAN.to_bits())
                .store_slice(bytemuck::cast_slice_mut(out));
        }
        (bits, used) = (bits >> lanes, used + mask.count_ones() as usize);
    }
}
