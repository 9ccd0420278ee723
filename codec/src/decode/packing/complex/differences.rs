//! Undoes spatial differencing with running sums. They wrap, which is exact for results of 32 bits.

use fearless_simd::prelude::*;

use crate::decode::lane::Lane;
use crate::decode::simd::{LANES, Vector, dispatch, lane_numbers};
use crate::decode::sink::MISSING;

/// The values that slices of differences must reach to a multiple of: the lanes of any register.
const WHOLE: usize = u16::LANES;
/// Narrow sums of less than this magnitude are true ones: no step of 16 bits wraps round to another.
const NARROW_REACH: u32 = 1 << 14;

/// How values were turned into differences.
#[derive(Clone, Copy, Debug, Default)]
pub struct Differencing {
    /// 0 to 3.
    pub order: usize,
    /// The first `order` values that are not missing. They replace what the groups hold there.
    pub(crate) first: [u32; 3],
    /// Added to every difference.
    pub bias: i32,
}

impl Differencing {
    /// The differences that give the first values if all before them are zero.
    pub fn seeds(&self) -> [u32; 3] {
        let difference = |[a, b, c]: [u32; 3]| [a, b.wrapping_sub(a), c.wrapping_sub(b)];
        (0..self.order).fold(self.first, |values, _| difference(values))
    }
}

/// What the values so far pass on to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct State {
    /// The last value, and its first and second differences, as far as the order needs them.
    pub(super) sums: [u32; 3],
    /// The number of values that were not missing. Once past the first values, only skipping counts.
    pub(super) present: usize,
}

impl State {
    /// Puts the first values, as differences, in their places.
    pub(super) fn seed(&self, differencing: &Differencing, has_missing: bool, values: &mut [u32]) {
        if self.present < differencing.order {
            let places = values.iter_mut().filter(|value| !has_missing || **value != MISSING as u32);
            for (place, seed) in places.zip(&differencing.seeds()[self.present..differencing.order]) {
                *place = *seed;
            }
        }
    }

    /// The value that repeats while the differences are `difference`, if one does.
    pub(super) fn steady(&self, order: usize, difference: u32) -> Option<u32> {
        if order == 0 {
            return Some(difference);
        }
        (difference == 0 && self.present >= order && self.sums[1..] == [0, 0]).then_some(self.sums[0])
    }

    /// This state after a stretch that took a state of zeros to `other`. For orders up to 2.
    pub(super) fn then(self, other: Self) -> Self {
        let [value, slope, _] = self.sums;
        let value = value.wrapping_add(slope.wrapping_mul(other.present as u32)).wrapping_add(other.sums[0]);
        Self { sums: [value, slope.wrapping_add(other.sums[1]), 0], present: self.present + other.present }
    }

    /// Turns the first `count` differences into values.
    pub(super) fn integrate(&mut self, order: usize, has_missing: bool, values: &mut [u32], count: usize) {
        if self.present < order {
            self.present += count_present(has_missing, &values[..count]);
        }
        for sum in self.sums[..order].iter_mut().rev() {
            (*sum, _) = running_sums(has_missing, *sum, None, values, count);
        }
    }

    /// [`Self::integrate`] in 16 bits, to distances from the base that it returns.
    ///
    /// `None`, and no change, if the values stray too far or are not past the first ones.
    pub(super) fn integrate_narrow(
        &mut self,
        order: usize,
        has_missing: bool,
        differences: &[u16],
        out: &mut [u16],
        count: usize,
    ) -> Option<i32> {
        let (mut sums, base, mut source) = (self.sums, self.sums[0], Some(differences));
        sums[0] = 0;
        if self.present < order || sums.iter().any(|&sum| (sum as i32).unsigned_abs() >= NARROW_REACH) {
            return None;
        }
        for sum in sums[..order].iter_mut().rev() {
            let (last, is_near) = running_sums(has_missing, *sum as u16, source.take(), out, count);
            *sum = is_near.then_some(last as i16 as u32)?;
        }
        sums[0] = sums[0].wrapping_add(base);
        self.sums = sums;
        Some(base as i32)
    }

    /// Counts differences that nobody wants, and passes over them if it can without working out their
    /// values. Returns whether it did. Zeros must follow the first `count`.
    pub(super) fn skip<L: Lane>(
        &mut self,
        order: usize,
        has_missing: bool,
        differences: &[L],
        count: usize,
    ) -> bool {
        let present = count_present(has_missing, &differences[..count]);
        if order > 2 || present < count {
            self.present += present;
            return false;
        }
        let differences = &differences[..count.next_multiple_of(WHOLE)];
        let [sum, sum_of_sums] = dispatch!(simd => totals(simd, differences));
        let sum_of_sums = sum_of_sums.wrapping_sub(sum.wrapping_mul((differences.len() - count) as u32));
        let sums = if order == 1 { [sum, 0, 0] } else { [sum_of_sums, sum, 0] };
        *self = self.then(Self { sums, present });
        true
    }
}

fn count_present<L: Lane>(has_missing: bool, values: &[L]) -> usize {
    if !has_missing {
        return values.len();
    }
    // A block has too few values to overflow the count.
    let missing = dispatch!(simd => {
        values.iter().fold(0u16, |count, &value| count.wrapping_add(u16::from(value == L::SIGN)))
    });
    values.len() - usize::from(missing)
}

/// The sum of whole vectors of signed values, and the sum of their running sums.
#[inline(always)]
fn totals<S: Simd, L: Lane>(simd: S, values: &[L]) -> [u32; 2] {
    let (mut sums, mut weighted) = (Vector::splat(simd, 0), Vector::splat(simd, 0));
    let mut numbers = lane_numbers(simd);
    let words = bytemuck::cast_slice::<L, u32>(values).as_chunks::<LANES>().0;
    if L::LANES == LANES {
        for vector in words {
            sums += Vector::load_array_ref(simd, vector);
            weighted += sums;
        }
        return [sums.reduce_sum(), (weighted * LANES as u32 - sums * numbers).reduce_sum()];
    }
    // Each word is two values, and the second is in one running sum fewer.
    let mut seconds = sums;
    for vector in words {
        let pairs = Vector::load_array_ref(simd, vector).cast_signed();
        let second = (pairs >> 16).cast_unsigned();
        seconds += second;
        sums += second + (pairs << 16 >> 16).cast_unsigned();
        weighted += sums;
    }
    numbers += numbers;
    [sums.reduce_sum(), (weighted * L::LANES as u32 - sums * numbers - seconds).reduce_sum()]
}

/// Writes the running sums from `start` of `count` values, which are in `source` or else in `out`.
///
/// Returns the last sum, and whether all are within [`NARROW_REACH`] of zero.
fn running_sums<L: Lane>(
    has_missing: bool,
    start: L,
    source: Option<&[L]>,
    out: &mut [L],
    count: usize,
) -> (L, bool) {
    if has_missing {
        dispatch!(simd => RunningSum::<_, L, true>::new(simd, start).over(source, out, count))
    } else {
        dispatch!(simd => RunningSum::<_, L, false>::new(simd, start).over(source, out, count))
    }
}

/// Sums within each block of 16 bytes, where shuffles are cheap, and then adds what came before it.
///
/// The total at a block is the one a vector earlier plus the four blocks between, so only one addition
/// waits for the previous vector. With `GAPS`, a missing value adds nothing, so the sum passes over it.
struct RunningSum<S: Simd, L: Lane, const GAPS: bool> {
    /// The previous vector's sums over windows of one and of two blocks.
    windows: [L::Vector<S>; 2],
    /// The sum at the end of each block.
    totals: L::Vector<S>,
    last: L::Vector<S>,
    /// The shuffle that spreads the last lane of each block.
    last_lane: L::Vector<S>,
    /// Has the sign bit of a lane set if a sum has left the reach.
    strayed: L::Vector<S>,
}

impl<S: Simd, L: Lane, const GAPS: bool> RunningSum<S, L, GAPS> {
    #[inline(always)]
    fn new(simd: S, start: L) -> Self {
        let zero = L::Vector::splat(simd, L::default());
        // In plain sight, the compiler makes two shuffles of it.
        let last_lane = zero + std::hint::black_box(L::truncate(0x0f0e_0d0c >> (32 - L::BITS)));
        Self { windows: [zero; 2], totals: zero + start, last: zero, last_lane, strayed: zero }
    }

    #[inline(always)]
    fn over(mut self, source: Option<&[L]>, out: &mut [L], count: usize) -> (L, bool) {
        let simd = self.last.token();
        let places = out[..count.next_multiple_of(L::LANES)].chunks_exact_mut(L::LANES);
        if let Some(source) = source {
            for (place, values) in places.zip(source.chunks_exact(L::LANES)) {
                self.push(L::Vector::from_slice(simd, values)).store_slice(place);
            }
        } else {
            for place in places {
                self.push(L::Vector::from_slice(simd, place)).store_slice(place);
            }
        }
        // An index would keep the vector in memory throughout the loop.
        let is_last = L::Vector::from_fn(simd, |lane| L::truncate(lane as u32))
            .simd_eq(L::truncate(((count - 1) % L::LANES) as u32));
        let last = is_last.select(self.last, L::Vector::splat(simd, L::default()));
        (last.reduce_max(), self.strayed.reduce_max() < L::SIGN)
    }

    #[inline(always)]
    fn push(&mut self, values: L::Vector<S>) -> L::Vector<S> {
        let simd = values.token();
        let missing = values.simd_eq(L::SIGN);
        let mut sums =
            if GAPS { missing.select(L::Vector::splat(simd, L::default()), values) } else { values };
        if size_of::<L>() == size_of::<u16>() {
            sums += Self::moved_up::<14>(sums);
        }
        sums += Self::moved_up::<12>(sums);
        sums += Self::moved_up::<8>(sums);
        let blocks = sums.swizzle_dyn_within_blocks(self.last_lane.to_bytes());
        let pairs = self.double::<0, 48>(blocks);
        self.totals = self.double::<1, 32>(pairs) + self.totals;
        self.last = sums - blocks + self.totals;
        if size_of::<L>() == size_of::<u16>() {
            self.strayed |= self.last + L::truncate(NARROW_REACH);
        }
        if GAPS { missing.select(values, self.last) } else { self.last }
    }

    /// The first `KEPT` bytes of each block, moved to its end.
    #[inline(always)]
    fn moved_up<const KEPT: usize>(vector: L::Vector<S>) -> L::Vector<S> {
        let zero = L::Vector::splat(vector.token(), L::default()).to_bytes();
        Bytes::from_bytes(zero.slide_within_blocks::<KEPT>(vector.to_bytes()))
    }

    /// `SLIDE` is the bytes of a vector less those of the window.
    #[inline(always)]
    fn double<const STEP: usize, const SLIDE: usize>(&mut self, sums: L::Vector<S>) -> L::Vector<S> {
        let earlier = std::mem::replace(&mut self.windows[STEP], sums);
        sums + L::Vector::from_bytes(earlier.to_bytes().slide::<SLIDE>(sums.to_bytes()))
    }
}
