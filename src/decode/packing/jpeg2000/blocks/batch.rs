//! Takes one batch of code-blocks from their bytes to their coefficients.

use std::any::Any;
use std::cell::Cell;

use fearless_simd::prelude::*;

use super::contexts::{Bands, Contexts, NEGATIVE, OUTSIDE};
use super::lanes::MAX_LANES;
use super::mq::Decoder;
use super::passes::{Coder, Scan};
use super::segments::Segments;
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
    segments: Segments,
    cells: Vec<S::u8s>,
    digits: Vec<S::u8s>,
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

    /// The bytes from one digit of a coefficient to its next, in the output.
    pub(super) fn digit_stride(self) -> usize {
        (self.width * self.height).next_multiple_of(MAX_LANES)
    }

    /// The bytes of output for each code-block.
    pub(super) fn block_stride(self) -> usize {
        self.digits * self.digit_stride()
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
    let mut scratch = kept.unwrap_or_else(|| {
        Box::new(Scratch { segments: Segments::default(), cells: vec![], digits: vec![] })
    });
    scratch.prepare(simd, blocks, shape);
    scratch.run_passes(simd, blocks, chunks, shape)?;
    scratch.export(simd, blocks, shape, out);
    SCRATCH.set(Some(scratch));
    Ok(())
}

impl<S: Simd> Scratch<S> {
    #[inline(always)]
    fn prepare(&mut self, simd: S, blocks: &[Block], shape: Shape) {
        let zero = S::u8s::splat(simd, 0);
        self.segments.assign(blocks);
        self.digits.clear();
        self.digits.resize(shape.block_stride(), zero);

        // The borders first hold what lies outside each lane's code-block, by column and by row.
        let stride = shape.width + 2;
        self.cells.clear();
        self.cells.resize(stride * (shape.height + 2), zero);
        for (lane, block) in blocks.iter().enumerate() {
            self.cells[usize::from(block.width) + 1][lane] = OUTSIDE;
            self.cells[(usize::from(block.height) + 1) * stride][lane] = OUTSIDE;
        }
        let (columns, rows) = self.cells.split_at_mut(stride);
        let mut outside = zero;
        for column in &mut *columns {
            outside |= *column;
            *column = outside;
        }
        outside = zero;
        for row in rows.chunks_exact_mut(stride).take(shape.height) {
            outside |= row[0];
            for (cell, &column) in row.iter_mut().zip(&*columns) {
                *cell = column | outside;
            }
        }
    }

    #[inline(always)]
    fn run_passes(&mut self, simd: S, blocks: &[Block], chunks: &[Chunk<'_>], shape: Shape) -> Result<()> {
        let style = blocks[0].style;
        let passes = S::u8s::from_fn(simd, |lane| blocks.get(lane).map_or(0, |block| block.passes));
        let bands = Bands::new(simd, blocks);
        let mut extent = (shape.width, shape.height);
        self.segments.start(chunks, 0);
        let mut coder =
            Coder { decoder: Decoder::new(simd, &mut self.segments), contexts: Contexts::new(simd) };
        for pass in 0..passes.reduce_max() {
            if pass > 0 && style.segment(pass).start == pass {
                self.segments.start(chunks, pass);
                coder.decoder = Decoder::new(simd, &mut self.segments);
            }
            if style.has(Style::RESET_CONTEXTS) {
                coder.contexts = Contexts::new(simd);
            }
            if pass > 0 && passes.simd_eq(pass).any_true() {
                let live = blocks
                    .iter()
                    .filter(|block| block.passes > pass)
                    .fold(Shape::default(), Shape::including);
                extent = (live.width, live.height);
            }
            let bit = usize::from(Pass::plane(pass)) + 1;
            let scan = Scan {
                simd,
                coder,
                segments: &mut self.segments,
                bands,
                live: passes.simd_gt(pass),
                extent,
                cells: &mut self.cells,
                digits: &mut self.digits[bit / 8 * shape.digit_stride()..],
                bit: SIGN >> (bit % 8),
                width: shape.width,
                raw: style.is_raw(pass),
                causal: style.has(Style::VERTICALLY_CAUSAL),
            };
            coder = run_pass(scan, Pass::kind(pass), style)?;
        }
        Ok(())
    }

    /// Adds the signs, and turns vectors of lanes into runs of one code-block.
    #[inline(always)]
    fn export(&mut self, simd: S, blocks: &[Block], shape: Shape, out: &mut [u8]) {
        let (lanes, zero) = (S::u8s::LEN, S::u8s::splat(simd, 0));
        let rows = self.cells.chunks_exact(shape.width + 2).skip(1).take(shape.height);
        for (digits, cells) in self.digits.chunks_exact_mut(shape.width).zip(rows) {
            for (digit, &cell) in digits.iter_mut().zip(&cells[1..]) {
                *digit |= (cell & NEGATIVE).simd_eq(0).select(zero, S::u8s::splat(simd, SIGN));
            }
        }
        for (index, square) in self.digits.chunks_exact_mut(lanes).enumerate() {
            transpose::<S>(square);
            for (lane, run) in square[..blocks.len()].iter().enumerate() {
                run.store_slice(&mut out[lane * shape.block_stride() + index * lanes..][..lanes]);
            }
        }
    }
}

/// Each kind of pass is a function of its own, so that it has all the registers to itself.
#[inline(always)]
fn run_pass<S: Simd>(scan: Scan<'_, S>, kind: Pass, style: Style) -> Result<Coder<S>> {
    let simd = scan.simd;
    match kind {
        Pass::Significance => simd.vectorize(
            #[inline(always)]
            move || {
                let mut scan = scan;
                scan.significance();
                Ok(scan.coder)
            },
        ),
        Pass::Refinement => simd.vectorize(
            #[inline(always)]
            move || {
                let mut scan = scan;
                scan.refinement();
                Ok(scan.coder)
            },
        ),
        Pass::Cleanup => simd.vectorize(
            #[inline(always)]
            move || {
                let mut scan = Scan { raw: false, ..scan };
                scan.cleanup();
                if style.has(Style::SEGMENTATION_SYMBOLS) && !scan.segmentation_symbol_is_right() {
                    return Err(damaged("has a code-block that fails its own check"));
                }
                Ok(scan.coder)
            },
        ),
    }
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
