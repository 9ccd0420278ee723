//! The MQ arithmetic decoder (Annex C), one to a lane.

use fearless_simd::prelude::*;

use super::lanes::{Words, join, lookup, multiply_high, narrow, only, top_bit};
use super::segments::Segments;
use super::states::{State, UNFINISHED};

/// The shift that renormalizes the interval less an estimate, by its top four bits.
const REMAINDER_SHIFT: [u8; 16] = [0, 0, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0];
const POWERS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
/// The bits that wait behind the code register.
const RESERVE: u8 = 16;
/// Where the count of bits taken starts, so that its top bit shows when the reserve was too short.
const NONE_TAKEN: u8 = 127 - RESERVE;

#[derive(Clone, Copy)]
pub(super) struct Decoder<S: Simd> {
    simd: S,
    /// `A` in the standard.
    interval: Words<S>,
    /// `Chigh` in the standard.
    code: Words<S>,
    reserve: Words<S>,
    /// The bits that have left the reserve since it was filled.
    taken: S::u8s,
}

impl<S: Simd> Decoder<S> {
    /// Starts on fresh segments, raw or not.
    #[inline(always)]
    pub(super) fn new(simd: S, segments: &mut Segments) -> Self {
        let (zeros, ones) = ([S::u16s::splat(simd, 0); 2], [S::u16s::splat(simd, 1); 2]);
        let taken = S::u8s::splat(simd, NONE_TAKEN + UNFINISHED);
        Self { simd, interval: ones, code: zeros, reserve: zeros, taken }.replenished(segments)
    }

    /// Decodes a decision in each active lane, and gives it with the lane's next context.
    ///
    /// Idle lanes keep their context, and their decision means nothing. [`Self::settle`] must follow.
    #[inline(always)]
    pub(super) fn decide(&mut self, context: S::u8s, active: S::mask8s) -> (S::mask8s, S::u8s) {
        let simd = self.simd;
        let state = State::of(simd, context);
        let [low, high] = state.estimate();
        // An estimate of zero leaves a lane as it is.
        let estimate = join(simd, only(simd, active, low), only(simd, active, high));
        let (first, second) = (self.divide(0, estimate[0]), self.divide(1, estimate[1]));
        let in_upper = top_bit::<S>(narrow(simd, first[0], second[0]));
        let upper_shift = lookup(simd, &REMAINDER_SHIFT, narrow(simd, first[1], second[1]));
        self.shift(in_upper.select(upper_shift, state.shift()));

        let less_probable = in_upper ^ narrow(simd, first[2], second[2]).simd_eq(0);
        let unchanged = in_upper & upper_shift.simd_eq(0);
        let change = less_probable.select(state.after_less_probable(), state.after_more_probable());
        (less_probable ^ top_bit::<S>(context), context + only(simd, !unchanged, change))
    }

    /// Keeps the subinterval that holds the code, in half of the lanes. Gives three things of the
    /// upper one: whether it does, the top four bits of its size, and by how much it is the smaller.
    #[inline(always)]
    fn divide(&mut self, half: usize, estimate: S::u16s) -> [S::u16s; 3] {
        let (remainder, offset) = (self.interval[half] - estimate, self.code[half] - estimate);
        self.code[half] = self.code[half].min(offset);
        let in_upper = self.code[half].simd_eq(offset);
        self.interval[half] = in_upper.select(remainder, estimate);
        [in_upper.to_vector().bitcast(), remainder >> 12, estimate.saturating_sub(remainder)]
    }

    /// Multiplies, since x86 shifts words by separate counts only from AVX-512 on.
    #[inline(always)]
    fn shift(&mut self, counts: S::u8s) {
        let simd = self.simd;
        let factors = join(simd, lookup(simd, &POWERS, counts), S::u8s::splat(simd, 0));
        for (half, factor) in factors.into_iter().enumerate() {
            self.interval[half] *= factor;
            self.code[half] = (self.code[half] * factor) | multiply_high(simd, self.reserve[half], factor);
            self.reserve[half] *= factor;
        }
        self.taken += counts;
    }

    /// Makes up for a shift that outran the reserve, or was unfinished.
    #[inline(always)]
    pub(super) fn settle(&mut self, segments: &mut Segments) {
        if top_bit::<S>(self.taken).any_true() {
            *self = self.replenished(segments);
        }
    }

    #[cold]
    #[inline(never)]
    fn replenished(mut self, segments: &mut Segments) -> Self {
        self.simd.vectorize(
            #[inline(always)]
            || {
                let unfinished = self.unnormalized();
                self.taken -= only(self.simd, unfinished, UNFINISHED);
                self.refill(segments);
                while self.unnormalized().any_true() {
                    self.shift(only(self.simd, self.unnormalized(), 1));
                }
            },
        );
        self
    }

    #[inline(always)]
    fn unnormalized(&self) -> S::mask8s {
        !top_bit::<S>(narrow(self.simd, self.interval[0], self.interval[1]))
    }

    /// Fills the reserve, and gives the code register the bits for which it has had zeros.
    #[inline(always)]
    fn refill(&mut self, segments: &mut Segments) {
        let (simd, taken) = (self.simd, self.taken - NONE_TAKEN);
        let [latest, high, low] = segments.advance(simd, taken);
        let lacking = lookup(simd, &POWERS, taken.saturating_sub(RESERVE)) - 1;
        let [first, second] = join(simd, latest & lacking, S::u8s::splat(simd, 0));
        self.code = [self.code[0] | first, self.code[1] | second];
        self.reserve = join(simd, low, high);
        self.taken = S::u8s::splat(simd, NONE_TAKEN);
    }
}
