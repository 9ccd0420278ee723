//! The MQ arithmetic decoder (Annex C), one to a lane.

use fearless_simd::prelude::*;

use super::lanes::{MAX_LANES, Shift, Words, join, lookup16, lookup48, narrow, word_of};
use super::segments::Segments;

/// Table C.2: the probability estimate, and the next state after a more and a less probable symbol.
#[rustfmt::skip]
const STATES: [(u16, u8, u8); 47] = [
    (0x5601, 1, 1), (0x3401, 2, 6), (0x1801, 3, 9), (0x0ac1, 4, 12), (0x0521, 5, 29), (0x0221, 38, 33),
    (0x5601, 7, 6), (0x5401, 8, 14), (0x4801, 9, 14), (0x3801, 10, 14), (0x3001, 11, 17), (0x2401, 12, 18),
    (0x1c01, 13, 20), (0x1601, 29, 21), (0x5601, 15, 14), (0x5401, 16, 14), (0x5101, 17, 15),
    (0x4801, 18, 16), (0x3801, 19, 17), (0x3401, 20, 18), (0x3001, 21, 19), (0x2801, 22, 19),
    (0x2401, 23, 20), (0x2201, 24, 21), (0x1c01, 25, 22), (0x1801, 26, 23), (0x1601, 27, 24),
    (0x1401, 28, 25), (0x1201, 29, 26), (0x1101, 30, 27), (0x0ac1, 31, 28), (0x09c1, 32, 29),
    (0x08a1, 33, 30), (0x0521, 34, 31), (0x0441, 35, 32), (0x02a1, 36, 33), (0x0221, 37, 34),
    (0x0141, 38, 35), (0x0111, 39, 36), (0x0085, 40, 37), (0x0049, 41, 38), (0x0025, 42, 39),
    (0x0015, 43, 40), (0x0009, 44, 41), (0x0005, 45, 42), (0x0001, 45, 43), (0x5601, 46, 46),
];
/// The states in which a less probable symbol becomes the more probable one.
const SWITCHING_STATES: [usize; 3] = [0, 6, 14];
/// The bit of a context that holds its more probable symbol. The low bits hold its state.
const MORE_PROBABLE: u8 = 0x80;

/// [`STATES`] by columns. A change is what to add to a context.
struct Tables {
    estimate_low: [u8; MAX_LANES],
    estimate_high: [u8; MAX_LANES],
    estimate_shift: [u8; MAX_LANES],
    more_probable_change: [u8; MAX_LANES],
    less_probable_change: [u8; MAX_LANES],
}

const TABLES: Tables = {
    let zeros = [0; MAX_LANES];
    let mut tables = Tables {
        estimate_low: zeros,
        estimate_high: zeros,
        estimate_shift: zeros,
        more_probable_change: zeros,
        less_probable_change: zeros,
    };
    let mut state = 0;
    while state < STATES.len() {
        let (estimate, more, less) = STATES[state];
        [tables.estimate_low[state], tables.estimate_high[state]] = estimate.to_le_bytes();
        tables.estimate_shift[state] = estimate.leading_zeros() as u8;
        tables.more_probable_change[state] = more.wrapping_sub(state as u8);
        tables.less_probable_change[state] = less.wrapping_sub(state as u8);
        state += 1;
    }
    let mut index = 0;
    while index < SWITCHING_STATES.len() {
        tables.less_probable_change[SWITCHING_STATES[index]] ^= MORE_PROBABLE;
        index += 1;
    }
    tables
};

/// The shift that renormalizes the interval less an estimate, by its top four bits.
const REMAINDER_SHIFT: [u8; 16] = [0, 0, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0];
/// The words of bits that wait behind the code register.
const RESERVE: usize = 3;
/// The most bits that one decision takes, and the number that start the code register.
const MAX_SHIFT: u8 = 15;

/// The registers of half of the lanes.
#[derive(Clone, Copy)]
struct Registers<S: Simd> {
    /// `A` in the standard.
    interval: S::u16s,
    /// `Chigh` in the standard.
    code: S::u16s,
    reserve: [S::u16s; RESERVE],
}

impl<S: Simd> Registers<S> {
    /// Keeps the subinterval that holds the code. Gives three things of the upper one: by how much
    /// the code and its size fall short of the estimate, and the top four bits of its size.
    #[inline(always)]
    fn divide(&mut self, estimate: S::u16s) -> [S::u16s; 3] {
        let remainder = self.interval - estimate;
        let shortfall = estimate.saturating_sub(self.code);
        self.interval = shortfall.simd_eq(0).select(remainder, estimate);
        self.code = self.code.min(self.code - estimate);
        [shortfall, estimate.saturating_sub(remainder), remainder >> 12]
    }

    #[inline(always)]
    fn shift(&mut self, simd: S, shift: Shift<S>) {
        self.interval = shift.apply(self.interval);
        self.code = shift.funnel(simd, self.code, self.reserve[0]);
        for word in 1..RESERVE {
            self.reserve[word - 1] = shift.funnel(simd, self.reserve[word - 1], self.reserve[word]);
        }
        self.reserve[RESERVE - 1] = shift.apply(self.reserve[RESERVE - 1]);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Decoder<S: Simd> {
    simd: S,
    halves: [Registers<S>; 2],
    /// The bits that have left the reserve since it was filled.
    taken: S::u8s,
}

impl<S: Simd> Decoder<S> {
    /// Starts on fresh segments, raw or not.
    #[inline(always)]
    pub(super) fn new(simd: S, segments: &mut Segments) -> Self {
        let zero = S::u16s::splat(simd, 0);
        let halves = [Registers { interval: zero, code: zero, reserve: [zero; RESERVE] }; 2];
        let mut decoder = Self { simd, halves, taken: S::u8s::splat(simd, 0) };
        decoder.refill(segments);
        decoder.shift(segments, S::u8s::splat(simd, MAX_SHIFT));
        for half in &mut decoder.halves {
            half.interval = S::u16s::splat(simd, 0x8000);
        }
        decoder
    }

    /// Decodes a decision in each active lane, with the context that the lane chooses.
    #[inline(always)]
    pub(super) fn decide<const N: usize>(
        &mut self,
        segments: &mut Segments,
        contexts: &mut [S::u8s; N],
        choice: S::u8s,
        active: S::mask8s,
    ) -> S::mask8s {
        let mut context = contexts[0];
        for (index, &candidate) in contexts.iter().enumerate().skip(1) {
            context = choice.simd_eq(index as u8).select(candidate, context);
        }
        let (decision, change) = self.decide_in(segments, context, active);
        for (index, context) in contexts.iter_mut().enumerate() {
            *context += choice.simd_eq(index as u8).select(change, S::u8s::splat(self.simd, 0));
        }
        decision
    }

    /// Gives the decisions, which are false in idle lanes, and the changes to the contexts.
    #[inline(always)]
    pub(super) fn decide_in(
        &mut self,
        segments: &mut Segments,
        context: S::u8s,
        active: S::mask8s,
    ) -> (S::mask8s, S::u8s) {
        let simd = self.simd;
        let zero = S::u8s::splat(simd, 0);
        // An estimate of zero leaves a lane as it is.
        let low = active.select(lookup48(simd, &TABLES.estimate_low, context), zero);
        let high = active.select(lookup48(simd, &TABLES.estimate_high, context), zero);
        let estimates = join(simd, low, high);
        let (first, second) = (self.halves[0].divide(estimates[0]), self.halves[1].divide(estimates[1]));
        let in_upper = narrow(simd, [first[0], second[0]]).simd_eq(0);
        let upper_is_larger = narrow(simd, [first[1], second[1]]).simd_eq(0);
        let less_probable = in_upper ^ upper_is_larger;

        let upper_shift = lookup16(simd, &REMAINDER_SHIFT, narrow(simd, [first[2], second[2]]));
        let shift = in_upper.select(upper_shift, lookup48(simd, &TABLES.estimate_shift, context));
        let change = shift.simd_eq(0).select(zero, lookup48(simd, &TABLES.more_probable_change, context));
        let change = less_probable.select(lookup48(simd, &TABLES.less_probable_change, context), change);
        self.shift(segments, shift);
        (less_probable ^ (context.cast_signed().simd_lt(0) & active), change)
    }

    /// Takes one bit of a raw segment in each active lane.
    #[inline(always)]
    pub(super) fn raw_bit(&mut self, segments: &mut Segments, active: S::mask8s) -> S::mask8s {
        let next: Words<S> = [self.halves[0].code & 0x4000, self.halves[1].code & 0x4000];
        self.shift(segments, active.select(S::u8s::splat(self.simd, 1), S::u8s::splat(self.simd, 0)));
        narrow(self.simd, next).simd_ne(0) & active
    }

    #[inline(always)]
    fn shift(&mut self, segments: &mut Segments, counts: S::u8s) {
        let [first, second] = Shift::new(self.simd, counts);
        self.halves[0].shift(self.simd, first);
        self.halves[1].shift(self.simd, second);
        self.taken += counts;
        if self.taken.cast_signed().simd_gt(16 * RESERVE as i8 - MAX_SHIFT as i8).any_true() {
            std::hint::cold_path();
            self.refill(segments);
        }
    }

    /// Fills the reserve of every lane.
    #[inline(always)]
    fn refill(&mut self, segments: &mut Segments) {
        let (simd, lanes) = (self.simd, S::u8s::LEN);
        let mut bits = [0_u64; MAX_LANES];
        for (lane, &taken) in self.taken.as_slice().iter().enumerate() {
            bits[word_of(lane, lanes)] = segments.advance(lane, taken);
        }
        self.taken = S::u8s::splat(simd, 0);
        for (half, words) in self.halves.iter_mut().zip(bytemuck::cast_slice(&bits).chunks_exact(2 * lanes)) {
            let mut vectors = [S::u16s::splat(simd, 0); 4];
            for (vector, words) in vectors.iter_mut().zip(words.chunks_exact(lanes / 2)) {
                *vector = S::u16s::from_slice(simd, words);
            }
            let ((even0, odd0), (even1, odd1)) =
                (vectors[0].deinterleave(vectors[1]), vectors[2].deinterleave(vectors[3]));
            half.reserve = [odd0.unzip_high(odd1), even0.unzip_high(even1), odd0.unzip_low(odd1)];
        }
    }
}
