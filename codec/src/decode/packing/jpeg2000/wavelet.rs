//! The inverse 5/3 and 9/7 wavelet transforms, by lifting (F.3).
//!
//! The ends of a signal are mirrored. Where a signal is only a part of a longer one, each lifting
//! step spoils one more sample at its ends, so callers add a margin of [`Coefficient::STEPS`].

use bytemuck::Pod;

/// A number type, and the filter that goes with it. Integers wrap, since damage can make them any size.
pub(super) trait Coefficient: Pod {
    const REVERSIBLE: bool;
    /// The number of lifting steps. They change the even and the odd samples in turn.
    const STEPS: usize;

    fn from_integer(value: i32) -> Self;
    /// From twice a quantization index.
    fn from_halves(halves: i64, step: f32) -> Self;
    /// Undoes the gain of the low-pass or high-pass filter.
    fn scaled(self, high: bool) -> Self;
    fn lifted(self, step: usize, before: Self, after: Self) -> Self;
    fn halved(self) -> Self;
    /// The nearest integer from `-limit - 1` to `limit`.
    fn rounded(self, limit: i32) -> i32;
}

macro_rules! reversible {
    ($($integer:ty),*) => {$(
        impl Coefficient for $integer {
            const REVERSIBLE: bool = true;
            const STEPS: usize = 2;

            #[inline(always)]
            fn from_integer(value: i32) -> Self {
                value.into()
            }

            #[inline(always)]
            fn from_halves(halves: i64, _: f32) -> Self {
                (halves / 2) as Self
            }

            #[inline(always)]
            fn scaled(self, _: bool) -> Self {
                self
            }

            #[inline(always)]
            fn lifted(self, step: usize, before: Self, after: Self) -> Self {
                let sum = before.wrapping_add(after);
                if step == 0 { self.wrapping_sub(sum.wrapping_add(2) >> 2) } else { self.wrapping_add(sum >> 1) }
            }

            #[inline(always)]
            fn halved(self) -> Self {
                self / 2
            }

            #[inline(always)]
            fn rounded(self, limit: i32) -> i32 {
                self.max((!limit).into()).min(limit.into()) as i32
            }
        }
    )*};
}

reversible!(i32, i64);

/// Table F.4: delta, gamma, beta and alpha, then K.
const WEIGHTS: [f32; 4] = [0.443_506_87, 0.882_911_1, -0.052_980_117, -1.586_134_3];
const GAIN: f32 = 1.230_174_1;

impl Coefficient for f32 {
    const REVERSIBLE: bool = false;
    const STEPS: usize = 4;

    #[inline(always)]
    fn from_integer(value: i32) -> Self {
        value as Self
    }

    #[inline(always)]
    fn from_halves(halves: i64, step: f32) -> Self {
        halves as Self * (0.5 * step)
    }

    #[inline(always)]
    fn scaled(self, high: bool) -> Self {
        self * if high { 1.0 / GAIN } else { GAIN }
    }

    #[inline(always)]
    fn lifted(self, step: usize, before: Self, after: Self) -> Self {
        self - WEIGHTS[step] * (before + after)
    }

    #[inline(always)]
    fn halved(self) -> Self {
        self * 0.5
    }

    #[inline(always)]
    fn rounded(self, limit: i32) -> i32 {
        (self.round_ties_even() as i32).rounded(limit)
    }
}

/// Joins the two halves of a row into `out`, which starts at an odd position if `odd`.
///
/// Each half has a spare element at both ends.
#[inline(always)]
pub(super) fn synthesize_row<T: Coefficient>(low: &mut [T], high: &mut [T], odd: bool, out: &mut [T]) {
    if let [only] = out {
        *only = if odd { high[1].halved() } else { low[1] };
        return;
    }
    scale(low, false);
    scale(high, true);
    for pair in 0..T::STEPS / 2 {
        lift_half(2 * pair, low, high, !odd);
        lift_half(2 * pair + 1, high, low, odd);
    }
    let (first, second) = if odd { (high, low) } else { (low, high) };
    let (pairs, last) = out.as_chunks_mut();
    if let [last] = last {
        *last = first[pairs.len() + 1];
    }
    for ((pair, &a), &b) in pairs.iter_mut().zip(&first[1..]).zip(&second[1..]) {
        *pair = [a, b];
    }
}

/// One lifting step on half of a row; `leads` if the row starts with that half.
#[inline(always)]
fn lift_half<T: Coefficient>(step: usize, half: &mut [T], other: &mut [T], leads: bool) {
    let last = other.len() - 1;
    (other[0], other[last]) = (other[1], other[last - 1]);
    let (before, end) = (&other[usize::from(!leads)..], half.len() - 1);
    lift(step, &mut half[1..end], before, &before[1..]);
}

/// Transforms the columns of interleaved rows in place. The first row is an odd one if `odd`.
#[inline(always)]
pub(super) fn synthesize_columns<T: Coefficient>(rows: &mut [T], width: usize, odd: bool) {
    let height = rows.len() / width;
    if height == 1 {
        if odd {
            for value in rows {
                *value = value.halved();
            }
        }
        return;
    }
    for (y, row) in rows.chunks_exact_mut(width).enumerate() {
        scale(row, (y % 2 == 1) != odd);
    }
    for step in 0..T::STEPS {
        for y in ((step + usize::from(odd)) % 2..height).step_by(2) {
            let (above, rest) = rows.split_at_mut(y * width);
            let (row, below) = rest.split_at_mut(width);
            let before = if y == 0 { &*below } else { &above[(y - 1) * width..] };
            lift(step, row, before, if below.is_empty() { before } else { below });
        }
    }
}

#[inline(always)]
fn scale<T: Coefficient>(values: &mut [T], high: bool) {
    for value in values {
        *value = value.scaled(high);
    }
}

#[inline(always)]
fn lift<T: Coefficient>(step: usize, values: &mut [T], before: &[T], after: &[T]) {
    const CHUNK: usize = 8;
    // Whole chunks are copied, which lets the compiler use vectors without proving that nothing overlaps.
    let (chunks, rest) = values.as_chunks_mut::<CHUNK>();
    let sides = before.as_chunks::<CHUNK>().0.iter().zip(after.as_chunks::<CHUNK>().0);
    for (chunk, (&before, &after)) in chunks.iter_mut().zip(sides) {
        let mut values = *chunk;
        lift_each(step, &mut values, &before, &after);
        *chunk = values;
    }
    lift_each(step, rest, &before[CHUNK * chunks.len()..], &after[CHUNK * chunks.len()..]);
}

#[inline(always)]
fn lift_each<T: Coefficient>(step: usize, values: &mut [T], before: &[T], after: &[T]) {
    for ((value, &before), &after) in values.iter_mut().zip(before).zip(after) {
        *value = value.lifted(step, before, after);
    }
}
