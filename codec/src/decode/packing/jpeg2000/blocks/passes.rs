//! The three coding passes (D.3), on a batch of code-blocks in lockstep.

use fearless_simd::prelude::*;

use super::contexts::{
    CLOSED, Choice, Column, Contexts, NEGATIVE, POSITIVE, STRIPE, UNREFINED, VISITED, Weights, aged,
    refinable, sign_flags,
};
use super::lanes::{only, reload};
use super::mq::{Decoder, Supply};
use super::states::UNIFORM;

/// A stripe column with all that lies around it.
pub(super) struct Window<'a, S: Simd> {
    /// Three columns of each of three stripes.
    pub(super) above: &'a mut [Column<S>; 3],
    pub(super) here: &'a mut [Column<S>; 3],
    pub(super) below: &'a mut [Column<S>; 3],
    /// The byte of each coefficient that holds this bit-plane.
    pub(super) digits: &'a mut [S::u8s; STRIPE],
}

/// One pass over a batch.
pub(super) struct Scan<'a, S: Simd> {
    pub(super) simd: S,
    pub(super) decoder: Decoder<S>,
    pub(super) contexts: &'a mut Contexts<S>,
    pub(super) supply: &'a mut Supply<S>,
    pub(super) weights: Weights<S>,
    /// The lanes whose code-blocks have this pass.
    pub(super) live: S::mask8s,
    /// The bit of this bit-plane in its byte.
    pub(super) bit: S::u8s,
    /// The lanes in which signs are coded against their neighbours: none in a raw pass.
    pub(super) predicts_signs: S::mask8s,
    pub(super) causal: bool,
}

/// Repeats a statement for each row of a stripe, so that the row is a constant.
macro_rules! each_row {
    ($row:ident => $body:expr) => {
        each_row!($row, $body, 0, 1, 2, 3)
    };
    ($row:ident, $body:expr, $($number:literal),*) => {$({
        let $row: usize = $number;
        $body;
    })*};
}

impl<S: Simd> Scan<'_, S> {
    #[inline(always)]
    pub(super) fn significance(&mut self, window: &mut Window<'_, S>) {
        let [a, b, c, d] = window.here[1].tallies;
        let most = a.cast_signed().max(b.cast_signed()).max(c.cast_signed().max(d.cast_signed()));
        if (most.simd_gt(0) & self.live).any_true() {
            each_row!(row => self.significance_at(window, row));
        }
    }

    #[inline(always)]
    fn significance_at(&mut self, window: &mut Window<'_, S>, row: usize) {
        let tally = window.here[1].tallies[row];
        let active = tally.cast_signed().simd_gt(0) & self.live;
        if !active.any_true() {
            return;
        }
        let choice = Choice::significance(self.simd, tally);
        let change = self.decoder.decide(choice.get(&self.contexts.significance), active);
        choice.add(&mut self.contexts.significance, change);
        window.here[1].flags[row] |= only(self.simd, active, VISITED);
        self.decoder.renormalize(self.supply);
        self.make_significant(window, row, self.decoder.ones(), VISITED);
    }

    #[inline(always)]
    pub(super) fn refinement(&mut self, window: &mut Window<'_, S>) {
        let [a, b, c, d] = window.here[1].flags;
        if (((a | b | c | d) & (POSITIVE | NEGATIVE)).simd_ne(0) & self.live).any_true() {
            each_row!(row => self.refinement_at(window, row));
        }
    }

    #[inline(always)]
    fn refinement_at(&mut self, window: &mut Window<'_, S>, row: usize) {
        let column = &mut window.here[1];
        let (active, again) = refinable::<S>(column.flags[row]);
        let active = active & self.live;
        column.flags[row] = aged(self.simd, column.flags[row]);
        if !active.any_true() {
            return;
        }
        let alone = column.tallies[row].simd_eq(CLOSED);
        let [first_alone, first, later] = self.contexts.refinement;
        let unrefined = alone.select(first_alone, first);
        let change = self.decoder.decide(again.select(later, unrefined), active);
        let early = only(self.simd, !again, change);
        let lone = only(self.simd, alone, early);
        reload::<S>();
        let [first_alone, first, later] = &mut self.contexts.refinement;
        *first_alone += lone;
        *first += early - lone;
        *later += change - early;
        window.digits[row] |= only(self.simd, self.decoder.ones(), self.bit);
        self.decoder.renormalize(self.supply);
    }

    #[inline(always)]
    pub(super) fn cleanup(&mut self, window: &mut Window<'_, S>) {
        let Column { flags: [a, b, c, d], tallies } = window.here[1];
        let pending = a.min(b).min(c.min(d)).simd_eq(0) & self.live;
        if !pending.any_true() {
            return;
        }
        // The row that ends each lane's run on a significant coefficient; the rows after it are coded.
        let mut end = S::i8s::splat(self.simd, -1);
        let in_run = (tallies[0] | tallies[1] | tallies[2] | tallies[3]).simd_eq(0) & self.live;
        if in_run.any_true() {
            let change = self.decoder.decide(self.contexts.run, in_run);
            self.contexts.run += change;
            self.decoder.renormalize(self.supply);
            let broken = self.decoder.ones();
            end = in_run.select(S::i8s::splat(self.simd, STRIPE as i8), end);
            if broken.any_true() {
                end = broken.select(self.uniform_bits(2, broken).cast_signed(), end);
            } else if !(pending ^ in_run).any_true() {
                return;
            }
        }
        each_row!(row => self.cleanup_at(window, row, end));
    }

    #[inline(always)]
    fn cleanup_at(&mut self, window: &mut Window<'_, S>, row: usize, end_of_run: S::i8s) {
        let mut significant = end_of_run.simd_eq(row as i8);
        let active = window.here[1].flags[row].simd_eq(0) & end_of_run.simd_lt(row as i8) & self.live;
        if active.any_true() {
            let choice = Choice::significance(self.simd, window.here[1].tallies[row]);
            let Contexts { significance, isolated, .. } = self.contexts;
            let change =
                self.decoder.decide(choice.is_none().select(*isolated, choice.get(significance)), active);
            choice.add(significance, change);
            *isolated += only(self.simd, choice.is_none(), change);
            self.decoder.renormalize(self.supply);
            significant |= self.decoder.ones();
        }
        self.make_significant(window, row, significant, UNREFINED);
    }

    /// Reads the four decisions that end a cleanup pass (D.5), and gives the lanes where they are wrong.
    #[inline(always)]
    pub(super) fn wrong_segmentation_symbols(&mut self) -> S::mask8s {
        self.uniform_bits(4, self.live).simd_ne(0b1010) & self.live
    }

    #[inline(always)]
    fn uniform_bits(&mut self, count: usize, active: S::mask8s) -> S::u8s {
        let mut number = S::u8s::splat(self.simd, 0);
        for _ in 0..count {
            self.decoder.decide(S::u8s::splat(self.simd, UNIFORM), active);
            self.decoder.renormalize(self.supply);
            number = number + number + only(self.simd, self.decoder.ones(), 1);
        }
        number
    }

    /// Decodes the signs of the coefficients that have just become significant, and records them.
    #[inline(always)]
    fn make_significant(&mut self, window: &mut Window<'_, S>, row: usize, lanes: S::mask8s, stage: u8) {
        if !lanes.any_true() {
            return;
        }
        let (simd, Window { above, here, below, digits }) = (self.simd, &mut *window);
        let up = if row == 0 { above[1].flags[STRIPE - 1] } else { here[1].flags[row - 1] };
        let down = match here[1].flags.get(row + 1) {
            Some(&flags) => flags,
            None if self.causal => S::u8s::splat(simd, 0),
            None => below[1].flags[0],
        };
        let (choice, opposite) = Choice::sign(simd, here[0].flags[row] + here[2].flags[row], up + down);
        let change = self.decoder.decide(choice.get(&self.contexts.sign), lanes);
        choice.add(&mut self.contexts.sign, change);
        let sign = sign_flags(simd, self.decoder.ones() ^ (opposite & self.predicts_signs));
        here[1].flags[row] |= only(simd, lanes, sign | stage);
        digits[row] |= only(simd, lanes, self.bit);
        self.tell_neighbours(window, row, lanes);
        self.decoder.renormalize(self.supply);
    }

    #[inline(always)]
    fn tell_neighbours(&self, window: &mut Window<'_, S>, row: usize, lanes: S::mask8s) {
        let (simd, Weights { horizontal, vertical, diagonal }) = (self.simd, self.weights);
        let (vertical, diagonal) = (only(simd, lanes, vertical), only(simd, lanes, diagonal));
        if row + 1 < STRIPE {
            add(window.here, row + 1, vertical, diagonal);
        } else {
            add(window.below, 0, vertical, diagonal);
        }
        add(window.here, row, only(simd, lanes, CLOSED), only(simd, lanes, horizontal));
        if row > 0 {
            add(window.here, row - 1, vertical, diagonal);
        } else if !self.causal {
            add(window.above, STRIPE - 1, vertical, diagonal);
        }
    }
}

/// Adds to three tallies in a row.
#[inline(always)]
fn add<S: Simd>(columns: &mut [Column<S>; 3], row: usize, middle: S::u8s, sides: S::u8s) {
    columns[0].tallies[row] += sides;
    columns[1].tallies[row] += middle;
    columns[2].tallies[row] += sides;
}
