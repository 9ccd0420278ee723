//! The coefficients of a batch while it is decoded: a vector for each place, a lane for each code-block.

use fearless_simd::prelude::*;

use super::Block;
use super::batch::Shape;
use super::contexts::{CLOSED, Column, NEGATIVE, STRIPE, VISITED};
use super::lanes::{MAX_LANES, only};
use super::passes::Window;

/// The bit of a coefficient's first byte that holds its sign.
const SIGN: u8 = 0x80;

pub(super) struct Sheet<S: Simd> {
    simd: S,
    shape: Shape,
    /// Stripe by stripe, inside a border that is never significant.
    columns: Vec<Column<S>>,
    /// The first byte of every coefficient, stripe by stripe, then the second, and so on.
    digits: Vec<[S::u8s; STRIPE]>,
}

/// Which byte of a coefficient holds a bit-plane, and the plane's bit in it.
pub(super) fn place_of(plane: u8) -> (usize, u8) {
    (usize::from((plane + 1) / 8), SIGN >> ((plane + 1) % 8))
}

impl<S: Simd> Sheet<S> {
    pub(super) fn new(simd: S) -> Self {
        Self { simd, shape: Shape::default(), columns: Vec::new(), digits: Vec::new() }
    }

    /// Makes every coefficient zero, and closes the places that lie outside each lane's code-block.
    #[inline(always)]
    pub(super) fn prepare(&mut self, blocks: &[Block], shape: Shape) {
        let zero = S::u8s::splat(self.simd, 0);
        let blank = Column { tallies: [zero; STRIPE], flags: [zero; STRIPE] };
        let (stride, stripes) = (shape.width + 2, shape.stripes());
        self.shape = shape;
        self.digits.clear();
        self.digits.resize(shape.digits * stripes * shape.width, [zero; STRIPE]);
        self.columns.resize(self.columns.len().max((stripes + 2) * stride), blank);
        let (top, rest) = self.columns.split_at_mut(stride);
        let (middle, bottom) = rest.split_at_mut(stripes * stride);
        top.fill(blank);
        bottom[..stride].fill(blank);

        // No pass reads the tallies of the border, so they can mark where each code-block ends across.
        let mut ends_down = vec![[zero; STRIPE]; stripes + 1];
        for (lane, block) in blocks.iter().enumerate() {
            top[usize::from(block.width) + 1].tallies[0][lane] = u8::MAX;
            ends_down.as_flattened_mut()[usize::from(block.height)][lane] = u8::MAX;
        }
        let mut below = zero;
        for (stripe, mut rows) in middle.chunks_exact_mut(stride).zip(ends_down) {
            for row in &mut rows {
                below |= *row;
                *row = below;
            }
            let mut beside = zero;
            for (column, top) in stripe.iter_mut().zip(&*top) {
                beside |= top.tallies[0];
                for (row, &below) in rows.iter().enumerate() {
                    column.tallies[row] = (below | beside) & CLOSED;
                    column.flags[row] = (below | beside) & VISITED;
                }
            }
        }
    }

    /// Visits the stripe columns within `extent` in the order of a pass, with one byte of each coefficient.
    #[inline(always)]
    pub(super) fn sweep(&mut self, extent: Shape, digit: usize, mut visit: impl FnMut(&mut Window<'_, S>)) {
        let (width, stride, length) = (self.shape.width, self.shape.width + 2, extent.width + 2);
        for stripe in 0..extent.stripes() {
            let (above, rest) = self.columns[stripe * stride..].split_at_mut(stride);
            let (here, below) = rest.split_at_mut(stride);
            let (above, here, below) = (&mut above[..length], &mut here[..length], &mut below[..length]);
            let digits = &mut self.digits[(digit * self.shape.stripes() + stripe) * width..][..extent.width];
            for (x, digits) in digits.iter_mut().enumerate() {
                if let (Some(above), Some(here), Some(below)) =
                    (three(above, x), three(here, x), three(below, x))
                {
                    visit(&mut Window { above, here, below, digits });
                }
            }
        }
    }

    /// Adds the signs, and turns vectors of lanes into runs of one code-block.
    #[inline(always)]
    pub(super) fn export(&self, out: &mut [u8]) {
        let (simd, shape, lanes) = (self.simd, self.shape, S::u8s::LEN);
        let (mut square, mut start) = ([S::u8s::splat(simd, 0); MAX_LANES], 0);
        for (digit, digits) in self.digits.chunks_exact(shape.stripes() * shape.width).enumerate() {
            let signs = if digit == 0 { NEGATIVE } else { 0 };
            for y in 0..shape.height {
                let digits = &digits[y / STRIPE * shape.width..][..shape.width];
                let columns = &self.columns[(y / STRIPE + 1) * (shape.width + 2) + 1..];
                for (digits, columns) in digits.chunks(lanes).zip(columns.chunks(lanes)) {
                    for ((row, digits), column) in square.iter_mut().zip(digits).zip(columns) {
                        let negative = (column.flags[y % STRIPE] & signs).simd_eq(NEGATIVE);
                        *row = digits[y % STRIPE] | only(simd, negative, SIGN);
                    }
                    transpose::<S>(&mut square);
                    // The next run overwrites what lies past a short one.
                    for (run, out) in square[..lanes].iter().zip(out.chunks_exact_mut(shape.block_stride())) {
                        run.store_slice(&mut out[start..start + lanes]);
                    }
                    start += digits.len();
                }
            }
        }
    }
}

#[inline(always)]
fn three<T>(columns: &mut [T], first: usize) -> Option<&mut [T; 3]> {
    columns.get_mut(first..first + 3)?.as_mut_array()
}

/// Transposes as many vectors as each has lanes.
///
/// Interleaving two vectors moves one bit of the row number into the column number, and the top bit
/// of the column number into its place.
#[inline(always)]
fn transpose<S: Simd>(square: &mut [S::u8s]) {
    for bit in (0..S::u8s::LEN.ilog2()).rev() {
        for rows in square[..S::u8s::LEN].chunks_exact_mut(2 << bit) {
            let (upper, lower) = rows.split_at_mut(1 << bit);
            for (a, b) in upper.iter_mut().zip(lower) {
                (*a, *b) = a.interleave(*b);
            }
        }
    }
}
