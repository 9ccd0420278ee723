//! Undoes spatial differencing with running sums. They wrap, which is exact for results of 32 bits.

use fearless_simd::prelude::*;

use crate::decode::simd::{LANES, Vector, dispatch, lane_numbers};
use crate::decode::sink::MISSING;

/// How values were turned into differences.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Differencing {
    /// 0 to 3.
    pub(crate) order: usize,
    /// The first `order` values that are not missing. They replace what the groups hold there.
    pub(crate) first: [u32; 3],
    /// Added to every difference.
    pub(crate) bias: i32,
}

impl Differencing {
    /// The differences that give the first values if all before them are zero.
    pub(crate) fn seeds(&self) -> [u32; 3] {
        let difference = |[a, b, c]: [u32; 3]| [a, b.wrapping_sub(a), c.wrapping_sub(b)];
        (0..self.order).fold(self.first, |values, _| difference(values))
    }
}

/// What the values so far pass on to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct State {
    /// The last value, and its first and second differences, as far as the order needs them.
    pub(super) sums: [u32; 3],
    /// The number of values that were not missing.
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

    /// Turns the first `count` differences into values. `values` must reach to a whole vector.
    pub(super) fn integrate(&mut self, order: usize, has_missing: bool, values: &mut [u32], count: usize) {
        let values = &mut values[..count.next_multiple_of(LANES)];
        let [value, slope, curve] = &mut self.sums;
        if order == 0 || count == 0 {
            return;
        }
        self.present += if has_missing { count_present(&values[..count]) } else { count };
        if order == 3 {
            [*curve, _] = running_sums(false, has_missing, [*curve, 0], values, count);
        }
        [*value, *slope] = running_sums(order > 1, has_missing, [*value, *slope], values, count);
    }

    /// [`Self::integrate`] for values that nobody wants, which it need not work out.
    pub(super) fn skip(&mut self, order: usize, has_missing: bool, values: &mut [u32], count: usize) {
        if !(1..=2).contains(&order) || has_missing || !count.is_multiple_of(LANES) {
            return self.integrate(order, has_missing, values, count);
        }
        let [sum, sum_of_sums] = dispatch!(simd => totals(simd, &values[..count]));
        let sums = if order == 1 { [sum, 0, 0] } else { [sum_of_sums, sum, 0] };
        *self = self.then(Self { sums, present: count });
    }
}

fn count_present(values: &[u32]) -> usize {
    let count = dispatch!(simd => {
        values.iter().fold(0u32, |count, &value| count.wrapping_add(u32::from(value != MISSING as u32)))
    });
    count as usize
}

/// The sum of whole vectors of values, and the sum of their running sums.
#[inline(always)]
fn totals<S: Simd>(simd: S, values: &[u32]) -> [u32; 2] {
    let (mut sums, mut weighted) = (Vector::splat(simd, 0), Vector::splat(simd, 0));
    for vector in values.as_chunks::<LANES>().0 {
        sums += Vector::load_array_ref(simd, vector);
        weighted += sums;
    }
    [sums.reduce_sum(), (weighted * LANES as u32 - sums * lane_numbers(simd)).reduce_sum()]
}

/// Sums once or twice over, from the last value and slope to the new ones.
fn running_sums(twice: bool, has_missing: bool, from: [u32; 2], values: &mut [u32], count: usize) -> [u32; 2] {
    dispatch!(simd => match (twice, has_missing) {
        (false, false) => sum_vectors::<_, false, false>(simd, from, values, count),
        (false, true) => sum_vectors::<_, false, true>(simd, from, values, count),
        (true, false) => sum_vectors::<_, true, false>(simd, from, values, count),
        (true, true) => sum_vectors::<_, true, true>(simd, from, values, count),
    })
}

/// A missing value adds nothing to either sum, which passes over it as the standard asks.
#[inline(always)]
fn sum_vectors<S: Simd, const TWICE: bool, const GAPS: bool>(
    simd: S,
    [value, slope]: [u32; 2],
    values: &mut [u32],
    count: usize,
) -> [u32; 2] {
    let lanes = S::u32s::LEN;
    let (zero, mark) = (S::u32s::splat(simd, 0), S::u32s::splat(simd, MISSING as u32));
    let (mut value_sum, mut slope_sum) = (RunningSum::new(simd, value), RunningSum::new(simd, slope));
    for place in values[..count.next_multiple_of(lanes)].chunks_exact_mut(lanes) {
        let mut vector = S::u32s::from_slice(simd, place);
        let missing = vector.simd_eq(mark);
        if TWICE {
            vector = slope_sum.push(if GAPS { missing.select(zero, vector) } else { vector });
        }
        vector = value_sum.push(if GAPS { missing.select(zero, vector) } else { vector });
        (if GAPS { missing.select(mark, vector) } else { vector }).store_slice(place);
    }
    let last = (count - 1) % lanes;
    let (values, slopes) = (value_sum.total, slope_sum.total);
    [values[last], slopes[last]]
}

/// Each sum is the one a register earlier plus the sum of the window between, and windows double in
/// length step by step. So only one addition waits for the previous register.
struct RunningSum<S: Simd> {
    /// The previous register's sums over windows of 1, 2, 4 and 8 values.
    windows: [S::u32s; 4],
    total: S::u32s,
}

impl<S: Simd> RunningSum<S> {
    #[inline(always)]
    fn new(simd: S, start: u32) -> Self {
        Self { windows: [S::u32s::splat(simd, 0); 4], total: S::u32s::splat(simd, start) }
    }

    #[inline(always)]
    fn push(&mut self, mut sums: S::u32s) -> S::u32s {
        match S::u32s::LEN {
            16 => {
                sums = self.double::<0, 15>(sums);
                sums = self.double::<1, 14>(sums);
                sums = self.double::<2, 12>(sums);
                sums = self.double::<3, 8>(sums);
            }
            8 => {
                sums = self.double::<0, 7>(sums);
                sums = self.double::<1, 6>(sums);
                sums = self.double::<2, 4>(sums);
            }
            _ => {
                sums = self.double::<0, 3>(sums);
                sums = self.double::<1, 2>(sums);
            }
        }
        self.total += sums;
        self.total
    }

    /// `SLIDE` is the number of lanes less the length of the window.
    #[inline(always)]
    fn double<const STEP: usize, const SLIDE: usize>(&mut self, sums: S::u32s) -> S::u32s {
        let earlier = std::mem::replace(&mut self.windows[STEP], sums);
        sums + earlier.slide::<SLIDE>(sums)
    }
}
