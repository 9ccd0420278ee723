//! Takes one batch of code-blocks from their bytes to their coefficients.

use std::any::Any;
use std::cell::Cell;

use fearless_simd::prelude::*;

use super::contexts::{Contexts, STRIPE, Weights};
use super::lanes::MAX_LANES;
use super::mq::{Decoder, Supply};
use super::passes::Scan;
use super::sheet::{Sheet, place_of};
use super::{Block, Chunk, Pass, Style};
use crate::Result;
use crate::decode::packing::jpeg2000::damaged;

thread_local! {
    /// The [`Scratch`] of a narrow level and of the widest. Each stays under 4 MB and one batch's bytes.
    static SCRATCH: [Cell<Option<Box<dyn Any>>>; 2] = const { [Cell::new(None), Cell::new(None)] };
}

struct Scratch<S: Simd> {
    supply: Supply<S>,
    sheet: Sheet<S>,
}

/// What covers every code-block of a batch.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) digits: usize,
}

impl Shape {
    pub(super) fn including(self, block: &Block) -> Self {
        Self {
            width: self.width.max(block.width.into()),
            height: self.height.max(block.height.into()),
            digits: self.digits.max(block.digits()),
        }
    }

    pub(super) fn stripes(self) -> usize {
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
    let place = usize::from(S::u8s::LEN == MAX_LANES);
    let kept =
        SCRATCH.with(|kept| kept[place].take()).and_then(|scratch| scratch.downcast::<Scratch<S>>().ok());
    let mut scratch =
        kept.unwrap_or_else(|| Box::new(Scratch { supply: Supply::new(simd), sheet: Sheet::new(simd) }));
    scratch.sheet.prepare(blocks, shape);
    scratch.run_passes(simd, blocks, chunks, shape)?;
    scratch.sheet.export(out);
    SCRATCH.with(|kept| kept[place].set(Some(scratch)));
    Ok(())
}

/// Gives a kind of pass a function of its own, so that it has all the registers to itself.
macro_rules! sweep {
    ($simd:ident, $sheet:ident, $extent:ident, $digit:ident, $scan:ident.$pass:ident) => {
        apart(
            $simd,
            #[inline(always)]
            move || {
                let mut scan = $scan;
                $sheet.sweep(
                    $extent,
                    $digit,
                    #[inline(always)]
                    |window| scan.$pass(window),
                );
                scan
            },
        )
    };
}

#[inline(never)]
fn apart<S: Simd, T>(simd: S, work: impl FnOnce() -> T) -> T {
    simd.vectorize(work)
}

impl<S: Simd> Scratch<S> {
    #[inline(always)]
    fn run_passes(&mut self, simd: S, blocks: &[Block], chunks: &[Chunk<'_>], shape: Shape) -> Result<()> {
        let (style, weights) = (blocks[0].style, Weights::new(simd, blocks));
        let passes = S::u8s::from_fn(simd, |lane| blocks.get(lane).map_or(0, |block| block.passes));
        let (mut contexts, mut raw_contexts) = (Contexts::new(simd), Contexts::raw(simd));
        let (supply, mut extent) = (&mut self.supply, shape);
        supply.segments.assign(blocks);
        supply.segments.start(chunks, 0);
        let mut decoder = Decoder::new(simd, supply);
        for pass in 0..passes.reduce_max() {
            if pass > 0 && style.segment(pass).start == pass {
                supply.segments.start(chunks, pass);
                decoder = Decoder::new(simd, supply);
            }
            if style.has(Style::RESET_CONTEXTS) {
                contexts = Contexts::new(simd);
            }
            if pass > 0 && shape.height > 1 && passes.simd_eq(pass).any_true() {
                let live = blocks.iter().filter(|block| block.passes > pass);
                extent = live.fold(Shape::default(), Shape::including);
            }
            let ((digit, bit), raw, sheet) =
                (place_of(Pass::plane(pass)), style.is_raw(pass), &mut self.sheet);
            let scan = Scan {
                simd,
                decoder,
                contexts: if raw { &mut raw_contexts } else { &mut contexts },
                supply,
                weights,
                live: passes.simd_gt(pass),
                bit: S::u8s::splat(simd, bit),
                predicts_signs: S::mask8s::splat(simd, !raw),
                causal: style.has(Style::VERTICALLY_CAUSAL),
            };
            let mut scan = match Pass::kind(pass) {
                Pass::Significance => sweep!(simd, sheet, extent, digit, scan.significance),
                Pass::Refinement => sweep!(simd, sheet, extent, digit, scan.refinement),
                Pass::Cleanup => sweep!(simd, sheet, extent, digit, scan.cleanup),
            };
            if style.has(Style::SEGMENTATION_SYMBOLS) && Pass::kind(pass) == Pass::Cleanup {
                // OpenJPEG sometimes cuts a lossy code-block within its last symbol.
                let wrong = scan.wrong_segmentation_symbols();
                if blocks.iter().enumerate().any(|(lane, block)| wrong.test(lane) && block.is_complete()) {
                    return Err(damaged("has a code-block that fails its own check"));
                }
            }
            decoder = scan.decoder;
        }
        Ok(())
    }
}
