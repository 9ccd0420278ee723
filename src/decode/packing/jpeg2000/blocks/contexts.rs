//! The state of a coefficient, and the contexts that its neighbours select (D.3).

use fearless_simd::prelude::*;

use super::Block;
use super::lanes::lookup16;
use crate::decode::packing::jpeg2000::geometry::Orientation;

// A cell is one coefficient's flags. They are spaced so that the sum of two cells counts the
// significant ones in its low two bits and the negative ones in the next two.
pub(super) const SIGNIFICANT: u8 = 1;
pub(super) const NEGATIVE: u8 = 4;
/// Coded by the latest significance pass.
pub(super) const VISITED: u8 = 16;
pub(super) const REFINED: u8 = 32;
/// Beyond the edge of this lane's code-block.
pub(super) const OUTSIDE: u8 = 64;
const COUNT: u8 = 3;
const COUNT_AND_SIGNS: u8 = 15;

/// The state that never adapts.
pub(super) const UNIFORM: u8 = 46;

/// Every lane's adaptive contexts.
#[derive(Clone, Copy)]
pub(super) struct Contexts<S: Simd> {
    pub(super) significance: [S::u8s; 9],
    pub(super) sign: [S::u8s; 5],
    pub(super) refinement: [S::u8s; 3],
    pub(super) run: S::u8s,
}

impl<S: Simd> Contexts<S> {
    /// Table D.7.
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        let zero = S::u8s::splat(simd, 0);
        let mut significance = [zero; 9];
        significance[0] = S::u8s::splat(simd, 4);
        Self { significance, sign: [zero; 5], refinement: [zero; 3], run: S::u8s::splat(simd, 3) }
    }
}

/// Sums of the cells around a coefficient.
#[derive(Clone, Copy)]
pub(super) struct Neighbours<S: Simd> {
    pub(super) horizontal: S::u8s,
    pub(super) vertical: S::u8s,
    /// The number of significant diagonal neighbours.
    pub(super) diagonal: S::u8s,
}

/// The number of significant cells in a sum of two.
#[inline(always)]
pub(super) fn count<S: Simd>(sum: S::u8s) -> S::u8s {
    sum & COUNT
}

impl<S: Simd> Neighbours<S> {
    #[inline(always)]
    pub(super) fn none_significant(self) -> S::mask8s {
        (count::<S>(self.horizontal | self.vertical) | self.diagonal).simd_eq(0)
    }

    /// Table D.1, as a base context for each case and a bounded addition to it.
    ///
    /// Cases 0 to 8 are three times the neighbours along the low-pass direction plus those across
    /// it, and the diagonal ones add. In HH, cases 9 to 13 count the diagonal ones, and the rest add.
    #[inline(always)]
    pub(super) fn significance_context(self, simd: S, bands: Bands<S>) -> S::u8s {
        const CASE_BY_HORIZONTAL: [u8; 16] = [0, 3, 6, 0, 0, 1, 2, 0, 0, 3, 6, 0, 9, 9, 9, 0];
        const CASE_BY_VERTICAL: [u8; 16] = [0, 1, 2, 0, 0, 3, 6, 0, 0, 1, 2, 0, 0, 0, 0, 0];
        const BASE: [u8; 16] = [0, 3, 4, 5, 7, 7, 8, 8, 8, 0, 3, 6, 8, 8, 0, 0];
        const MOST_ADDED: [u8; 16] = [2, 0, 0, 1, 0, 0, 0, 0, 0, 2, 2, 1, 0, 0, 0, 0];
        let (horizontal, vertical) = (count::<S>(self.horizontal), count::<S>(self.vertical));
        let case = lookup16(simd, &CASE_BY_HORIZONTAL, horizontal | bands.row)
            + bands.high_high.select(self.diagonal, lookup16(simd, &CASE_BY_VERTICAL, vertical | bands.row));
        let added = bands.high_high.select(horizontal + vertical, self.diagonal);
        lookup16(simd, &BASE, case) + added.min(lookup16(simd, &MOST_ADDED, case))
    }

    /// Tables D.2 and D.3: the context, and whether the decision is the opposite of the sign.
    #[inline(always)]
    pub(super) fn sign_context(self, simd: S) -> (S::u8s, S::mask8s) {
        const fn contributions(weight: i8) -> [u8; 16] {
            let (plus, minus) = (weight as u8, -weight as u8);
            [0, plus, plus, 0, 0, minus, 0, 0, 0, 0, minus, 0, 0, 0, 0, 0]
        }
        let horizontal = lookup16(simd, &const { contributions(3) }, self.horizontal & COUNT_AND_SIGNS);
        let vertical = lookup16(simd, &const { contributions(1) }, self.vertical & COUNT_AND_SIGNS);
        let total = (horizontal + vertical).cast_signed();
        (total.unsigned_abs(), total.simd_lt(0))
    }

    /// Table D.4.
    #[inline(always)]
    pub(super) fn refinement_context(self, simd: S, cell: S::u8s) -> S::u8s {
        let first = self.none_significant().select(S::u8s::splat(simd, 0), S::u8s::splat(simd, 1));
        (cell & REFINED).simd_eq(0).select(first, S::u8s::splat(simd, 2))
    }
}

/// The orientation of each lane's subband.
#[derive(Clone, Copy)]
pub(super) struct Bands<S: Simd> {
    /// Where its four entries start in a table of cases.
    row: S::u8s,
    high_high: S::mask8s,
}

impl<S: Simd> Bands<S> {
    #[inline(always)]
    pub(super) fn new(simd: S, blocks: &[Block]) -> Self {
        let row =
            S::u8s::from_fn(simd, |lane| blocks.get(lane).map_or(0, |block| 4 * block.orientation as u8));
        Self { row, high_high: row.simd_eq(4 * Orientation::HighHigh as u8) }
    }
}
