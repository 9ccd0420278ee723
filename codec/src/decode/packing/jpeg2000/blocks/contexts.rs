//! What is known of each coefficient, and the contexts that its neighbours select (D.3).

use fearless_simd::prelude::*;

use super::Block;
use super::lanes::{lookup, only, reload, top_bit};
use super::states::{RAW, state};
use crate::decode::packing::jpeg2000::geometry::Orientation;

/// The rows in a stripe.
pub(super) const STRIPE: usize = 4;

/// One column of a stripe, from the top.
#[derive(Clone, Copy)]
pub(super) struct Column<S: Simd> {
    /// The sum of the [`Weights`] of each coefficient's significant neighbours, and [`CLOSED`].
    pub(super) tallies: [S::u8s; STRIPE],
    /// Each coefficient's stage and, once it is significant, its sign. Zero is for the cleanup pass.
    pub(super) flags: [S::u8s; STRIPE],
}

/// In the tally of a coefficient that is significant already, or outside its lane's code-block.
pub(super) const CLOSED: u8 = 0x80;

// The sum of two coefficients' flags counts the positive and the negative ones in its low four bits.
pub(super) const POSITIVE: u8 = 1;
pub(super) const NEGATIVE: u8 = 4;
/// The stage of a coefficient that a significance pass has coded, or that lies outside.
pub(super) const VISITED: u8 = 0x10;
/// The stage of a coefficient that the next refinement pass will be the first to refine.
pub(super) const UNREFINED: u8 = 0x20;
const REFINED: u8 = 0x30;

/// What a significant coefficient adds to the tallies of its neighbours, by each lane's subband.
///
/// The low four bits of a tally are a case of Table D.1, and the next three count the neighbours
/// that matter least: the diagonal ones, or in HH the others.
#[derive(Clone, Copy)]
pub(super) struct Weights<S: Simd> {
    pub(super) horizontal: S::u8s,
    pub(super) vertical: S::u8s,
    pub(super) diagonal: S::u8s,
}

impl<S: Simd> Weights<S> {
    #[inline(always)]
    pub(super) fn new(simd: S, blocks: &[Block]) -> Self {
        let mut weights = [S::u8s::splat(simd, 0); 3];
        for (lane, block) in blocks.iter().enumerate() {
            [weights[0][lane], weights[1][lane], weights[2][lane]] = match block.orientation {
                Orientation::LowLow | Orientation::LowHigh => [6, 1, 16],
                Orientation::HighLow => [1, 6, 16],
                Orientation::HighHigh => [16, 16, 3],
            };
        }
        Self { horizontal: weights[0], vertical: weights[1], diagonal: weights[2] }
    }
}

/// Every lane's adaptive contexts.
#[derive(Clone, Copy)]
pub(super) struct Contexts<S: Simd> {
    /// For a coefficient with a significant neighbour.
    pub(super) significance: [S::u8s; 8],
    /// For one with none.
    pub(super) isolated: S::u8s,
    pub(super) sign: [S::u8s; 5],
    pub(super) refinement: [S::u8s; 3],
    pub(super) run: S::u8s,
}

impl<S: Simd> Contexts<S> {
    /// Table D.7.
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        let (isolated, run) = (S::u8s::splat(simd, state(4)), S::u8s::splat(simd, state(3)));
        Self { isolated, run, ..Self::all(simd, state(0)) }
    }

    /// For a pass that bypasses the arithmetic coder.
    #[inline(always)]
    pub(super) fn raw(simd: S) -> Self {
        Self::all(simd, RAW)
    }

    #[inline(always)]
    fn all(simd: S, context: u8) -> Self {
        let all = S::u8s::splat(simd, context);
        Self { significance: [all; 8], isolated: all, sign: [all; 5], refinement: [all; 3], run: all }
    }
}

/// Each lane's choice among up to eight contexts, as sixteen times its index; negative for none.
#[derive(Clone, Copy)]
pub(super) struct Choice<S: Simd>(S::u8s);

impl<S: Simd> Choice<S> {
    /// Table D.1, as a first context for each case and a bounded addition to it.
    #[inline(always)]
    pub(super) fn significance(simd: S, tally: S::u8s) -> Self {
        const FIRST: [i8; 16] = [-1, 2, 3, 2, 0, 0, 5, 4, 4, 7, 0, 0, 7, 7, 7, 0];
        const MOST_ADDED: [u8; 16] = [2, 0, 0, 2, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        // The case stays in the low bits through the bound, and the offset takes it out.
        const TABLES: [[u8; 16]; 2] = {
            let ([mut bounds, mut offsets], mut case) = ([[0; 16]; 2], 0);
            while case < 16 {
                bounds[case] = 16 * MOST_ADDED[case] + case as u8;
                offsets[case] = (16 * FIRST[case] - case as i8) as u8;
                case += 1;
            }
            [bounds, offsets]
        };
        Self(tally.min(lookup(simd, &TABLES[0], tally)) + lookup(simd, &TABLES[1], tally))
    }

    /// Tables D.2 and D.3, from sums of flags; also whether the decision is the opposite of the sign.
    #[inline(always)]
    pub(super) fn sign(simd: S, horizontal: S::u8s, vertical: S::u8s) -> (Self, S::mask8s) {
        const fn contributions(weight: i8) -> [u8; 16] {
            let (plus, minus) = (weight as u8, -weight as u8);
            [0, plus, plus, 0, minus, 0, 0, 0, minus, 0, 0, 0, 0, 0, 0, 0]
        }
        let total = lookup(simd, &const { contributions(48) }, horizontal)
            + lookup(simd, &const { contributions(16) }, vertical);
        (Self(total.cast_signed().unsigned_abs()), top_bit::<S>(total))
    }

    #[inline(always)]
    pub(super) fn is_none(self) -> S::mask8s {
        top_bit::<S>(self.0)
    }

    #[inline(always)]
    pub(super) fn get<const N: usize>(self, contexts: &[S::u8s; N]) -> S::u8s {
        let mut rest = *contexts;
        for bit in 0..3 {
            let set = top_bit::<S>(self.0 << (3 - bit));
            for index in (0..N - (1 << bit)).step_by(2 << bit) {
                rest[index] = set.select(rest[index + (1 << bit)], rest[index]);
            }
        }
        rest[0]
    }

    #[inline(always)]
    pub(super) fn add<const N: usize>(self, contexts: &mut [S::u8s; N], change: S::u8s) {
        for (index, context) in contexts.iter_mut().enumerate() {
            reload::<S>();
            *context += self.0.simd_eq(16 * index as u8).to_vector().bitcast::<S::u8s>() & change;
        }
    }
}

/// The lanes that a refinement pass codes, and those among them that it has coded before (Table D.4).
#[inline(always)]
pub(super) fn refinable<S: Simd>(flags: S::u8s) -> (S::mask8s, S::mask8s) {
    (flags.cast_signed().simd_gt(UNREFINED as i8), flags.cast_signed().simd_gt(REFINED as i8))
}

/// The flags after a refinement pass, which takes each significant coefficient one stage further.
#[inline(always)]
pub(super) fn aged<S: Simd>(simd: S, flags: S::u8s) -> S::u8s {
    const STEP: [u8; 16] = [0, VISITED, 0, 0, VISITED, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    (flags + lookup(simd, &STEP, flags)).min(flags | REFINED)
}

/// The flags of a sign.
#[inline(always)]
pub(super) fn sign_flags<S: Simd>(simd: S, negative: S::mask8s) -> S::u8s {
    only(simd, negative, NEGATIVE - POSITIVE) + POSITIVE
}
