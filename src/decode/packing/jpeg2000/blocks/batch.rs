//! Takes one batch of code-blocks from their bytes to their coefficients.

use std::any::Any;
use std::cell::Cell;

use fearless_simd::prelude::*;

use super::contexts::{CLOSED, Column, Contexts, NEGATIVE, STRIPE, VISITED, Weights};
use super::lanes::{MAX_LANES, only};
use super::mq::{Decoder, Supply};
use super::passes::{Scan, Window};
use super::{Block, Chunk, Pass, Style};
use crate::Result;
use crate::decode::packing::jpeg2000::damaged;

/// The bit of a coefficient's first byte that holds its sign.
const SIGN: u8 = 0x80;

thread_local! {
    /// The [`Scratch`] of the level that was last used. It stays under 2 MB and one batch's bytes.
    static SCRATCH: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

struct Scratch<S: Simd> {
    supply: Supply<S>,
    columns: Vec<Column<S>>,
    digits: Vec<[S::u8s; STRIPE]>,
}

/// What covers every code-block of a batch.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    pub(super) width: usize,
    pub(super) height: usize,
    digits: usize,
}

impl Shape {
    pub(super) fn including(self, block: &Block) -> Self {
        Self {
            width: self.width.max(block.width.into()),
            height: self.height.max(block.height.into()),
            digits: self.digits.max(block.digits()),
        }
    }

    fn stripes(self) -> usize {
        self.height.div_ceil(STRIPE)
    }

    /// The bytes from one digit of a coefficient to its next, in the output.
    pub(super) fn digit_stride(self) -> usize {
        self.width * self.height
    }

    /// The bytes of output for each code-block, with room to write and read whole vectors.
    pub(super) fn block_stride(self) -> usize {
        self.digits * self.digit_stride() + MAX_LANES
    }
}

/// Decodes at most a vector's worth of code-blocks of one style.
///
/// Each gets [`Shape::block_stride`] bytes of `out`: the first digit of every coefficient, row by
/// row, then the second, and so on.
#[inline(always)]
pub(super) fn decode<S: Simd>(
    simd: S,
    blocks: &[Block],
    chunks: &[Chunk<'_>],
    shape: Shape,
    out: &mut [u8],
) -> Result<()> {
    let kept = SCRATCH.take().and_then(|scratch| scratch.downcast::<Scratch<S>>().ok());
    let mut scratch = kept
        .unwrap_or_else(|| Box::new(Scratch { supply: Supply::new(simd), columns: vec![], digits: vec![] }));
    scratch.prepare(simd, blocks, shape);
    scratch.run_passes(simd, blocks, chunks, shape)?;
    scratch.export(simd, shape, out);
    SCRATCH.set(Some(scratch));
    Ok(())
}

impl<S: Simd> Scratch<S> {
    #[inline(always)]
    fn prepare(&mut self, simd: S, blocks: &[Block], shape: Shape) {
        let zero = S::u8s::splat(simd, 0);
        let blank = Column { tallies: [zero; STRIPE], flags: [zero; STRIPE] };
        self.supply.segments.assign(blocks);
        self.digits.clear();
        self.digits.resize(shape.digits * shape.stripes() * shape.width, [zero; STRIPE]);

        // The top border first holds the lanes whose code-blocks end at each column.
        let (stride, stripes) = (shape.width + 2, shape.stripes());
        self.columns.resize(self.columns.len().max((stripes + 2) * stride), blank);
        let (top, rest) = self.columns.split_at_mut(stride);
        let (middle, bottom) = rest.split_at_mut(stripes * stride);
        top.fill(blank);
        bottom[..stride].fill(blank);
        let mut first_rows_outside = vec![[zero; STRIPE]; stripes + 1];
        for (lane, block) in blocks.iter().enumerate() {
            top[usize::from(block.width) + 1].tallies[0][lane] = u8::MAX;
            first_rows_outside.as_flattened_mut()[usize::from(block.height)][lane] = u8::MAX;
        }
        let mut below = zero;
        for (stripe, mut rows) in middle.chunks_exact_mut(stride).zip(first_rows_outside) {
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

    #[inline(always)]
    fn run_passes(&mut self, simd: S, blocks: &[Block], chunks: &[Chunk<'_>], shape: Shape) -> Result<()> {
        let style = blocks[0].style;
        let passes = S::u8s::from_fn(simd, |lane| blocks.get(lane).map_or(0, |block| block.passes));
        let weights = Weights::new(simd, blocks);
        let (mut contexts, mut raw_contexts) = (Contexts::new(simd), Contexts::raw(simd));
        let mut extent = shape;
        self.supply.segments.start(chunks, 0);
        let mut decoder = Decoder::new(simd, &mut self.supply);
        for pass in 0..passes.reduce_max() {
            if pass > 0 && style.segment(pass).start == pass {
                self.supply.segments.start(chunks, pass);
                decoder = Decoder::new(simd, &mut self.supply);
            }
            if style.has(Style::RESET_CONTEXTS) {
                contexts = Contexts::new(simd);
            }
            if pass > 0 && shape.height > 1 && passes.simd_eq(pass).any_true() {
                let live = blocks.iter().filter(|block| block.passes > pass);
                extent = live.fold(Shape::default(), Shape::including);
            }
            let (bit, raw) = (usize::from(Pass::plane(pass)) + 1, style.is_raw(pass));
            let scan = Scan {
                simd,
                decoder,
                contexts: if raw { &mut raw_contexts } else { &mut contexts },
                supply: &mut self.supply,
                weights,
                live: passes.simd_gt(pass),
                bit: S::u8s::splat(simd, SIGN >> (bit % 8)),
                predicts_signs: S::mask8s::splat(simd, !raw),
                causal: style.has(Style::VERTICALLY_CAUSAL),
            };
            let digits = &mut self.digits[bit / 8 * shape.stripes() * shape.width..];
            let sheet = Sheet { columns: &mut self.columns, digits, width: shape.width, extent };
            decoder = match Pass::kind(pass) {
                Pass::Significance => sheet.run::<{ Pass::Significance as u8 }>(scan, style),
                Pass::Refinement => sheet.run::<{ Pass::Refinement as u8 }>(scan, style),
                Pass::Cleanup => sheet.run::<{ Pass::Cleanup as u8 }>(scan, style),
            }?;
        }
        Ok(())
    }

    /// Adds the signs, and turns vectors of lanes into runs of one code-block.
    #[inline(always)]
    fn export(&mut self, simd: S, shape: Shape, out: &mut [u8]) {
        let (lanes, mut square) = (S::u8s::LEN, [S::u8s::splat(simd, 0); MAX_LANES]);
        let (mut start, stride) = (0, shape.block_stride());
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
                    for (run, out) in square[..lanes].iter().zip(out.chunks_exact_mut(stride)) {
                        run.store_slice(&mut out[start..start + lanes]);
                    }
                    start += digits.len();
                }
            }
        }
    }
}

/// The coefficients of a batch, stripe by stripe.
struct Sheet<'a, S: Simd> {
    /// With a border that is never significant.
    columns: &'a mut [Column<S>],
    digits: &'a mut [[S::u8s; STRIPE]],
    width: usize,
    /// What covers the code-blocks that have this pass.
    extent: Shape,
}

impl<S: Simd> Sheet<'_, S> {
    /// Each kind of pass is a function of its own, so that it has all the registers to itself.
    #[inline(never)]
    fn run<const KIND: u8>(self, scan: Scan<'_, S>, style: Style) -> Result<Decoder<S>> {
        scan.simd.vectorize(
            #[inline(always)]
            move || {
                let (mut scan, stride, length) = (scan, self.width + 2, self.extent.width + 2);
                for stripe in 0..self.extent.stripes() {
                    let (above, rest) = self.columns[stripe * stride..].split_at_mut(stride);
                    let (here, below) = rest.split_at_mut(stride);
                    let (above, here, below) =
                        (&mut above[..length], &mut here[..length], &mut below[..length]);
                    let digits = &mut self.digits[stripe * self.width..];
                    for (x, digits) in digits.iter_mut().enumerate() {
                        let (Some(above), Some(here), Some(below)) =
                            (three(above, x), three(here, x), three(below, x))
                        else {
                            break;
                        };
                        let window = &mut Window { above, here, below, digits };
                        if KIND == Pass::Significance as u8 {
                            scan.significance(window);
                        } else if KIND == Pass::Refinement as u8 {
                            scan.refinement(window);
                        } else {
                            scan.cleanup(window);
                        }
                    }
                }
                let checked = KIND == Pass::Cleanup as u8 && style.has(Style::SEGMENTATION_SYMBOLS);
                if checked && !scan.segmentation_symbol_is_right() {
                    return Err(damaged("has a code-block that fails its own check"));
                }
                Ok(scan.decoder)
            },
        )
    }
}

#[inline(always)]
fn three<T>(columns: &mut [T], first: usize) -> Option<&mut [T; 3]> {
    columns.get_mut(first..)?.first_chunk_mut()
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
