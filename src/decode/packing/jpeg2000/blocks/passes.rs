//! The three coding passes (D.3), on a batch of code-blocks in lockstep.

use fearless_simd::prelude::*;

use super::contexts::{
    Bands, Contexts, NEGATIVE, Neighbours, OUTSIDE, REFINED, SIGNIFICANT, UNIFORM, VISITED, count,
};
use super::mq::Decoder;
use super::segments::Segments;

const STRIPE: usize = 4;
/// The flags of a coefficient that the cleanup pass leaves alone.
const SETTLED: u8 = SIGNIFICANT | VISITED | OUTSIDE;

/// What carries over from pass to pass, besides the cells.
#[derive(Clone, Copy)]
pub(super) struct Coder<S: Simd> {
    pub(super) decoder: Decoder<S>,
    pub(super) contexts: Contexts<S>,
}

/// One pass over a batch.
pub(super) struct Scan<'a, S: Simd> {
    pub(super) simd: S,
    pub(super) coder: Coder<S>,
    pub(super) segments: &'a mut Segments,
    pub(super) bands: Bands<S>,
    /// The lanes whose code-blocks have this pass, and the width and height that cover them.
    pub(super) live: S::mask8s,
    pub(super) extent: (usize, usize),
    /// The flags of every coefficient, row by row, inside a border that is never significant.
    pub(super) cells: &'a mut [S::u8s],
    /// The byte of every coefficient that holds this bit-plane, row by row, and the plane's bit.
    pub(super) digits: &'a mut [S::u8s],
    pub(super) bit: u8,
    /// The length of a row of `digits`; `cells` has two more.
    pub(super) width: usize,
    pub(super) raw: bool,
    pub(super) causal: bool,
}

/// A cell and the sum of the two beside it.
#[derive(Clone, Copy)]
struct Row<S: Simd> {
    cell: S::u8s,
    sides: S::u8s,
}

/// The three by three cells around a coefficient, on their way down a stripe column.
#[derive(Clone, Copy)]
struct Window<S: Simd> {
    above: Row<S>,
    here: Row<S>,
    below: Row<S>,
}

impl<S: Simd> Window<S> {
    #[inline(always)]
    fn neighbours(self) -> Neighbours<S> {
        Neighbours {
            horizontal: self.here.sides,
            vertical: self.above.cell + self.below.cell,
            diagonal: count::<S>(self.above.sides) + count::<S>(self.below.sides),
        }
    }
}

impl<S: Simd> Scan<'_, S> {
    #[inline(always)]
    pub(super) fn significance(&mut self) {
        for top in (0..self.extent.1).step_by(STRIPE) {
            for x in 0..self.extent.0 {
                let mut window = self.open(x, top);
                for y in top..self.extent.1.min(top + STRIPE) {
                    self.slide(&mut window, x, y);
                    let cell = window.here.cell & !VISITED;
                    let neighbours = window.neighbours();
                    let active = self.lacks(cell, SIGNIFICANT | OUTSIDE) & !neighbours.none_significant();
                    window.here.cell = cell | self.flag(active, VISITED);
                    if active.any_true() {
                        let significant = self.decide_significance(neighbours, active);
                        self.make_significant(&mut window, x, y, significant);
                    }
                    *self.cell(x, y) = window.here.cell;
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn refinement(&mut self) {
        for top in (0..self.extent.1).step_by(STRIPE) {
            for x in 0..self.extent.0 {
                let mut window = self.open(x, top);
                for y in top..self.extent.1.min(top + STRIPE) {
                    self.slide(&mut window, x, y);
                    let cell = window.here.cell;
                    let active = (cell & (SIGNIFICANT | VISITED)).simd_eq(SIGNIFICANT) & self.live;
                    if active.any_true() {
                        let Coder { decoder, contexts } = &mut self.coder;
                        let ones = if self.raw {
                            decoder.raw_bit(self.segments, active)
                        } else {
                            let choice = window.neighbours().refinement_context(self.simd, cell);
                            decoder.decide(self.segments, &mut contexts.refinement, choice, active)
                        };
                        self.set_bits(x, y, ones);
                        *self.cell(x, y) = cell | self.flag(active, REFINED);
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn cleanup(&mut self) {
        for top in (0..self.extent.1).step_by(STRIPE) {
            let rows = STRIPE.min(self.extent.1 - top);
            for x in 0..self.extent.0 {
                // How many coefficients of each lane a run has coded. It ends on a significant one.
                let mut run = S::u8s::splat(self.simd, 0);
                if rows == STRIPE {
                    let Some(lengths) = self.decode_run(x, top) else { continue };
                    run = lengths;
                }
                let mut window = self.open(x, top);
                for y in top..top + rows {
                    self.slide(&mut window, x, y);
                    let mut significant = run.simd_eq(1);
                    let active = self.lacks(window.here.cell | self.flag(run.simd_ne(0), VISITED), SETTLED);
                    run = run.saturating_sub(1);
                    if active.any_true() {
                        significant |= self.decide_significance(window.neighbours(), active);
                    }
                    self.make_significant(&mut window, x, y, significant);
                    *self.cell(x, y) = window.here.cell;
                }
            }
        }
    }

    /// Whether the four symbols that end a cleanup pass are as they must be (D.5).
    #[inline(always)]
    pub(super) fn segmentation_symbol_is_right(&mut self) -> bool {
        self.uniform_bits(4, self.live).simd_eq(self.flag(self.live, 0b1010)).all_true()
    }

    /// Run-length coding of a whole stripe column (D.3.4). Gives the length of each lane's run with
    /// the significant coefficient that ends it, or nothing if that settles the column in every lane.
    #[inline(always)]
    fn decode_run(&mut self, x: usize, top: usize) -> Option<S::u8s> {
        let zero = S::u8s::splat(self.simd, 0);
        let (mut any, mut least) = (zero, S::u8s::splat(self.simd, SETTLED));
        for y in top..top + STRIPE {
            let flags = *self.cell(x, y) & SETTLED;
            (any, least) = (any | flags, least.min(flags));
        }
        let unsettled = self.lacks(least, SETTLED);
        if !unsettled.any_true() {
            return None;
        }
        let mut window = self.open(x, top);
        let mut around = window.here.cell | window.here.sides | window.below.sides;
        for y in top..top + STRIPE {
            self.slide(&mut window, x, y);
            around |= window.below.sides;
        }
        let in_run = self.lacks(any | count::<S>(around | window.below.cell), u8::MAX);
        if !in_run.any_true() {
            return Some(zero);
        }
        let (broken, change) = self.coder.decoder.decide_in(self.segments, self.coder.contexts.run, in_run);
        self.coder.contexts.run += change;
        let unbroken = self.flag(in_run, STRIPE as u8 + 1);
        if broken.any_true() {
            return Some(broken.select(self.uniform_bits(2, broken) + 1, unbroken));
        }
        (unsettled ^ in_run).any_true().then_some(unbroken)
    }

    #[inline(always)]
    fn uniform_bits(&mut self, count: usize, active: S::mask8s) -> S::u8s {
        let mut number = S::u8s::splat(self.simd, 0);
        for _ in 0..count {
            let (ones, _) =
                self.coder.decoder.decide_in(self.segments, S::u8s::splat(self.simd, UNIFORM), active);
            number = number + number + self.flag(ones, 1);
        }
        number
    }

    #[inline(always)]
    fn decide_significance(&mut self, neighbours: Neighbours<S>, active: S::mask8s) -> S::mask8s {
        let Coder { decoder, contexts } = &mut self.coder;
        if self.raw {
            return decoder.raw_bit(self.segments, active);
        }
        let choice = neighbours.significance_context(self.simd, self.bands);
        decoder.decide(self.segments, &mut contexts.significance, choice, active)
    }

    /// Decodes the signs of the coefficients that have just become significant, and records them.
    #[inline(always)]
    fn make_significant(&mut self, window: &mut Window<S>, x: usize, y: usize, lanes: S::mask8s) {
        if !lanes.any_true() {
            return;
        }
        let Coder { decoder, contexts } = &mut self.coder;
        let negative = if self.raw {
            decoder.raw_bit(self.segments, lanes)
        } else {
            let (choice, opposite) = window.neighbours().sign_context(self.simd);
            decoder.decide(self.segments, &mut contexts.sign, choice, lanes) ^ (opposite & lanes)
        };
        window.here.cell |= self.flag(lanes, SIGNIFICANT) | self.flag(negative, NEGATIVE);
        self.set_bits(x, y, lanes);
    }

    /// A window that is one [`Self::slide`] short of the top of a stripe column.
    #[inline(always)]
    fn open(&self, x: usize, top: usize) -> Window<S> {
        let above = self.row(x, top);
        Window { above, here: above, below: self.row(x, top + 1) }
    }

    /// Moves the window down to row `y`.
    #[inline(always)]
    fn slide(&self, window: &mut Window<S>, x: usize, y: usize) {
        // The top border stands in for the next stripe where that is hidden.
        let below = if self.causal && y % STRIPE == STRIPE - 1 { 0 } else { y + 2 };
        *window = Window { above: window.here, here: window.below, below: self.row(x, below) };
    }

    /// Reads at column `x` of the coefficients and a `row` of the cells, whose first is the border.
    #[inline(always)]
    fn row(&self, x: usize, row: usize) -> Row<S> {
        let start = row * (self.width + 2) + x;
        let cells = &self.cells[start..start + 3];
        Row { cell: cells[1], sides: cells[0] + cells[2] }
    }

    #[inline(always)]
    fn cell(&mut self, x: usize, y: usize) -> &mut S::u8s {
        &mut self.cells[(y + 1) * (self.width + 2) + x + 1]
    }

    #[inline(always)]
    fn set_bits(&mut self, x: usize, y: usize, lanes: S::mask8s) {
        let bits = self.flag(lanes, self.bit);
        self.digits[y * self.width + x] |= bits;
    }

    /// The live lanes in which `cell` has none of the `flags`.
    #[inline(always)]
    fn lacks(&self, cell: S::u8s, flags: u8) -> S::mask8s {
        (cell & flags).simd_eq(0) & self.live
    }

    /// `value` in the given lanes, and zero in the others.
    #[inline(always)]
    fn flag(&self, lanes: S::mask8s, value: u8) -> S::u8s {
        lanes.select(S::u8s::splat(self.simd, value), S::u8s::splat(self.simd, 0))
    }
}
