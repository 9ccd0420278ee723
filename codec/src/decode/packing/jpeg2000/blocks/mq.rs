//! The MQ arithmetic decoder (Annex C), one to a lane.

use fearless_simd::prelude::*;

use super::lanes::{Words, join, lookup, multiply_high, narrow, only, reload, top_bit};
use super::segments::Segments;
use super::states::State;

const POWERS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
/// The bits that wait behind the code register.
const RESERVE: u8 = 16;
/// Where the count of bits taken starts, so that its top bit shows when the reserve was too short.
const NONE_TAKEN: u8 = 127 - RESERVE;
/// Added to the longest shift that has a byte for its factor, when the interval needs more.
const UNFINISHED: u8 = 32;
/// The leading zeros of a byte are the lesser of these, by its high and its low four bits.
const ZEROS_BY_HIGH: [u8; 16] = [127, 3, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0];
const ZEROS_BY_LOW: [u8; 16] = [7 + UNFINISHED, 7, 6, 6, 5, 5, 5, 5, 4, 4, 4, 4, 4, 4, 4, 4];

/// The bits that have yet to reach the code register. No decision waits for them, so they stay in memory.
pub(super) struct Supply<S: Simd> {
    pub(super) segments: Segments,
    reserve: Words<S>,
    /// The bits that have left the reserve since it was filled.
    taken: S::u8s,
}

impl<S: Simd> Supply<S> {
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        let (reserve, taken) = ([S::u16s::splat(simd, 0); 2], S::u8s::splat(simd, 0));
        Self { segments: Segments::new(simd), reserve, taken }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Decoder<S: Simd> {
    simd: S,
    /// `A` in the standard.
    interval: Words<S>,
    /// `Chigh` in the standard.
    code: Words<S>,
    /// The latest decisions, in the top bits.
    ones: S::u8s,
    /// The shifts that they call for.
    shifts: S::u8s,
}

impl<S: Simd> Decoder<S> {
    /// Starts on fresh segments, raw or not.
    #[inline(always)]
    pub(super) fn new(simd: S, supply: &mut Supply<S>) -> Self {
        let (zeros, ones) = ([S::u16s::splat(simd, 0); 2], S::u8s::splat(simd, 0));
        let mut decoder =
            Self { simd, interval: [S::u16s::splat(simd, 0x8000); 2], code: zeros, ones, shifts: ones };
        // The code starts with 15 bits, which is more than one refill can give it.
        supply.reserve = zeros;
        supply.taken = S::u8s::splat(simd, NONE_TAKEN + RESERVE);
        decoder = decoder.replenished(supply);
        decoder.code = [supply.reserve[0] >> 1, supply.reserve[1] >> 1];
        supply.reserve = [supply.reserve[0] << 15, supply.reserve[1] << 15];
        supply.taken += 15;
        decoder
    }

    /// Decodes a decision in each active lane, and gives what to add to its context; 0 in idle lanes.
    ///
    /// [`Self::renormalize`] must follow.
    #[inline(always)]
    pub(super) fn decide(&mut self, context: S::u8s, active: S::mask8s) -> S::u8s {
        let simd = self.simd;
        let active: S::u8s = active.to_vector().bitcast();
        let state = State::of(simd, context);
        let [low, high] = state.estimate();
        // An estimate of zero leaves a lane as it is.
        let estimate = join(simd, low & active, high & active);
        let (first, second) = (self.divide(0, estimate[0]), self.divide(1, estimate[1]));
        let upper_is_larger = only(simd, narrow(simd, first.1, second.1).simd_eq(0), u8::MAX);
        let less_probable = narrow(simd, first.0, second.0) ^ upper_is_larger;
        self.ones = (less_probable ^ context) & active;

        let top = self.top_of_interval();
        self.shifts = lookup(simd, &ZEROS_BY_HIGH, top >> 4).min(lookup(simd, &ZEROS_BY_LOW, top));
        let change =
            top_bit::<S>(less_probable).select(state.after_less_probable(), state.after_more_probable());
        only(simd, !top_bit::<S>(top), change)
    }

    /// The lanes whose latest decision is 1.
    #[inline(always)]
    pub(super) fn ones(&self) -> S::mask8s {
        top_bit::<S>(self.ones)
    }

    /// Keeps the subinterval that holds the code, in half of the lanes. Gives two things of the upper
    /// one: whether it does, and by how much it is the smaller.
    #[inline(always)]
    fn divide(&mut self, half: usize, estimate: S::u16s) -> (S::u16s, S::u16s) {
        let (remainder, offset) = (self.interval[half] - estimate, self.code[half] - estimate);
        self.code[half] = self.code[half].min(offset);
        let in_upper = self.code[half].simd_eq(offset);
        self.interval[half] = in_upper.select(remainder, estimate);
        (in_upper.to_vector().bitcast(), estimate.saturating_sub(remainder))
    }

    #[inline(always)]
    fn top_of_interval(&self) -> S::u8s {
        let (first, second) = (self.interval[0].cast_signed() >> 8, self.interval[1].cast_signed() >> 8);
        narrow(self.simd, first.bitcast(), second.bitcast())
    }

    #[inline(always)]
    pub(super) fn renormalize(&mut self, supply: &mut Supply<S>) {
        if self.shift(supply, self.shifts) {
            *self = self.replenished(supply);
        }
    }

    /// Returns whether a shift was unfinished or outran the reserve.
    ///
    /// It multiplies, since x86 shifts words by separate counts only from AVX-512 on.
    #[inline(always)]
    fn shift(&mut self, supply: &mut Supply<S>, counts: S::u8s) -> bool {
        reload::<S>();
        let (simd, taken) = (self.simd, supply.taken + counts);
        supply.taken = taken;
        let factors = join(simd, lookup(simd, &POWERS, counts), S::u8s::splat(simd, 0));
        for (half, factor) in factors.into_iter().enumerate() {
            let incoming = multiply_high(simd, supply.reserve[half], factor);
            self.interval[half] *= factor;
            self.code[half] = (self.code[half] * factor) | incoming;
            supply.reserve[half] *= factor;
        }
        top_bit::<S>(taken).any_true()
    }

    /// Fills the reserve, gives the code the bits for which it has had zeros, and finishes every shift.
    #[cold]
    #[inline(never)]
    fn replenished(mut self, supply: &mut Supply<S>) -> Self {
        let simd = self.simd;
        simd.vectorize(
            #[inline(always)]
            move || {
                let mut unfinished = !top_bit::<S>(self.top_of_interval());
                let taken = supply.taken - NONE_TAKEN - only(simd, unfinished, UNFINISHED);
                let [low, high] = supply.segments.take(simd, join(simd, taken, S::u8s::splat(simd, 0)));
                self.code = [self.code[0] | high[0], self.code[1] | high[1]];
                supply.reserve = [supply.reserve[0] | low[0], supply.reserve[1] | low[1]];
                supply.taken = S::u8s::splat(simd, NONE_TAKEN);
                reload::<S>();
                supply.segments.read_ahead(S::u8s::LEN);
                while unfinished.any_true() {
                    self.shift(supply, only(simd, unfinished, 1));
                    unfinished = !top_bit::<S>(self.top_of_interval());
                }
                self
            },
        )
    }
}
