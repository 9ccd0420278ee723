//! The states of a context: their probability estimates and transitions (Table C.2).
//!
//! A context is a byte: a state in the low bits, and its more probable symbol in the top one.

use fearless_simd::prelude::*;

use super::lanes::{lookup, only};

/// The estimate, and the next state after a more and a less probable symbol, as the standard has them.
#[rustfmt::skip]
const STANDARD: [(u16, u8, u8); 48] = [
    (0x5601, 1, 1), (0x3401, 2, 6), (0x1801, 3, 9), (0x0ac1, 4, 12), (0x0521, 5, 29), (0x0221, 38, 33),
    (0x5601, 7, 6), (0x5401, 8, 14), (0x4801, 9, 14), (0x3801, 10, 14), (0x3001, 11, 17), (0x2401, 12, 18),
    (0x1c01, 13, 20), (0x1601, 29, 21), (0x5601, 15, 14), (0x5401, 16, 14), (0x5101, 17, 15),
    (0x4801, 18, 16), (0x3801, 19, 17), (0x3401, 20, 18), (0x3001, 21, 19), (0x2801, 22, 19),
    (0x2401, 23, 20), (0x2201, 24, 21), (0x1c01, 25, 22), (0x1801, 26, 23), (0x1601, 27, 24),
    (0x1401, 28, 25), (0x1201, 29, 26), (0x1101, 30, 27), (0x0ac1, 31, 28), (0x09c1, 32, 29),
    (0x08a1, 33, 30), (0x0521, 34, 31), (0x0441, 35, 32), (0x02a1, 36, 33), (0x0221, 37, 34),
    (0x0141, 38, 35), (0x0111, 39, 36), (0x0085, 40, 37), (0x0049, 41, 38), (0x0025, 42, 39),
    (0x0015, 43, 40), (0x0009, 44, 41), (0x0005, 45, 42), (0x0001, 45, 43), (0x5601, 46, 46),
    // An addition, which halves the first interval exactly and so reads plain bits.
    (0x4000, 47, 47),
];
/// The states in which a less probable symbol becomes the more probable one.
const SWITCHING: [usize; 3] = [0, 6, 14];
const MORE_PROBABLE: u8 = 0x80;
const LAST: u8 = 47;

/// Our number for one of the standard's states. It puts all irregular transitions first.
pub(super) const fn state(standard: u8) -> u8 {
    (standard + 2) % (LAST + 1)
}

/// The context that never adapts.
pub(super) const UNIFORM: u8 = state(46);
/// The context whose decisions are the bits of a raw segment (D.6).
pub(super) const RAW: u8 = state(47) | MORE_PROBABLE;

/// A byte for each state, in three rows. A state's entry is the sum of its column from its row down.
type Table = [[u8; 16]; 3];

const fn table(entries: [u8; 48]) -> Table {
    let (mut table, mut index) = ([[0; 16]; 3], 0);
    while index < 48 {
        let later = if index < 32 { entries[index + 16] } else { 0 };
        table[index / 16][index % 16] = entries[index].wrapping_sub(later);
        index += 1;
    }
    table
}

/// The estimate's low and high byte, and how the two transitions differ from the usual ones.
const TABLES: [Table; 4] = {
    let [mut low, mut high, mut after_more, mut after_less] = [[0; 48]; 4];
    let mut standard = 0;
    while standard < STANDARD.len() {
        let ((estimate, more, less), own) = (STANDARD[standard], state(standard as u8));
        let index = own as usize;
        [low[index], high[index]] = estimate.to_le_bytes();
        after_more[index] = state(more).wrapping_sub(own + (own != LAST) as u8);
        after_less[index] = (state(less) + 2).wrapping_sub(own);
        if standard == SWITCHING[0] || standard == SWITCHING[1] || standard == SWITCHING[2] {
            after_less[index] ^= MORE_PROBABLE;
        }
        assert!((index < 16 || after_more[index] == 0) && (index < 32 || after_less[index] == 0));
        standard += 1;
    }
    [table(low), table(high), table(after_more), table(after_less)]
};

/// Each lane's state, as its index into each row of a [`Table`].
#[derive(Clone, Copy)]
pub(super) struct State<S: Simd> {
    simd: S,
    rows: [S::u8s; 3],
}

impl<S: Simd> State<S> {
    #[inline(always)]
    pub(super) fn of(simd: S, context: S::u8s) -> Self {
        let state = context & !MORE_PROBABLE;
        Self { simd, rows: [state + (128 - 16), state + (128 - 32), state] }
    }

    #[inline(always)]
    fn row(self, table: &Table, row: usize) -> S::u8s {
        lookup(self.simd, &table[row], self.rows[row])
    }

    #[inline(always)]
    fn read(self, table: &Table) -> S::u8s {
        self.row(table, 2) + self.row(table, 1) + self.row(table, 0)
    }

    /// The low and high bytes of `Qe`.
    #[inline(always)]
    pub(super) fn estimate(self) -> [S::u8s; 2] {
        [self.read(&TABLES[0]), self.read(&TABLES[1])]
    }

    /// What to add to the context when a more probable symbol renormalizes: most often 1.
    #[inline(always)]
    pub(super) fn after_more_probable(self) -> S::u8s {
        self.row(&TABLES[2], 0) + only(self.simd, self.rows[2].cast_signed().simd_lt(LAST as i8), 1)
    }

    /// What to add to the context after a less probable symbol: most often -2.
    #[inline(always)]
    pub(super) fn after_less_probable(self) -> S::u8s {
        self.row(&TABLES[3], 1) + self.row(&TABLES[3], 0) - 2
    }
}
