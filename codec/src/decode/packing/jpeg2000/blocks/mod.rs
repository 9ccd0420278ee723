//! Code-blocks, and their decoding (Annexes C and D), one code-block to a SIMD lane.
//!
//! Arithmetic decoding is serial within a code-block, but code-blocks are independent. A batch of
//! them goes through the same pass at the same position in lockstep, and each decision is masked to
//! the lanes that code something there. No branch depends on any one decision.

mod batch;
mod contexts;
mod lanes;
mod mq;
mod passes;
mod segments;
mod sheet;
mod states;
mod store;

use std::num::NonZeroU32;
use std::ops::Range;

pub(super) use store::Store;

use super::geometry::{Orientation, Rect};
use crate::{Error, Result};

/// The most bit-planes in a code-block; without a region of interest there are at most 37.
pub(super) const MAX_PLANES: u16 = 39;
/// The first pass that bypasses the arithmetic coder, in that style.
const FIRST_RAW_PASS: u8 = 10;

/// The kinds of coding pass.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Significance,
    Refinement,
    Cleanup,
}

impl Pass {
    /// The kind of a code-block's `number`th pass, from 0.
    fn kind(number: u8) -> Self {
        [Self::Cleanup, Self::Significance, Self::Refinement][usize::from(number % 3)]
    }

    /// The bit-plane of the `number`th pass, from 0 for the most significant.
    fn plane(number: u8) -> u8 {
        number.div_ceil(3)
    }
}

/// The options of the coding passes (Table A.19).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Style(u8);

impl Style {
    const BYPASS: u8 = 1;
    const RESET_CONTEXTS: u8 = 2;
    const TERMINATE_PASSES: u8 = 4;
    const VERTICALLY_CAUSAL: u8 = 8;
    const SEGMENTATION_SYMBOLS: u8 = 32;

    /// `None` if it has options from beyond Part 1.
    pub(super) fn new(options: u8) -> Option<Self> {
        (options < 64).then_some(Self(options))
    }

    fn has(self, option: u8) -> bool {
        self.0 & option != 0
    }

    fn is_raw(self, pass: u8) -> bool {
        self.has(Self::BYPASS) && pass >= FIRST_RAW_PASS && Pass::kind(pass) != Pass::Cleanup
    }

    /// The passes that share a codeword segment with `pass` (Tables D.8 and D.9).
    pub(super) fn segment(self, pass: u8) -> Range<u8> {
        match Pass::kind(pass) {
            _ if self.has(Self::TERMINATE_PASSES) => pass..pass + 1,
            _ if !self.has(Self::BYPASS) => 0..u8::MAX,
            _ if pass < FIRST_RAW_PASS => 0..FIRST_RAW_PASS,
            Pass::Significance => pass..pass + 2,
            Pass::Refinement => pass - 1..pass + 1,
            Pass::Cleanup => pass..pass + 1,
        }
    }
}

/// What the packet headers say of a code-block.
#[derive(Clone, Copy)]
pub(super) struct Block {
    width: u16,
    height: u16,
    orientation: Orientation,
    pub(super) style: Style,
    /// The bit-planes from the first that is not all zero.
    pub(super) planes: u8,
    /// The passes that the codestream holds.
    pub(super) passes: u8,
    /// `Lblock` in the standard.
    pub(super) length_bits: u8,
    first_chunk: Option<ChunkId>,
    last_chunk: Option<ChunkId>,
}

impl Block {
    pub(super) fn new(area: Rect, orientation: Orientation, style: Style) -> Self {
        let (width, height) = (area.x.len() as u16, area.y.len() as u16);
        Self {
            width,
            height,
            orientation,
            style,
            planes: 0,
            passes: 0,
            length_bits: 3,
            first_chunk: None,
            last_chunk: None,
        }
    }

    /// The passes that code every bit-plane.
    pub(super) fn all_passes(&self) -> usize {
        (3 * usize::from(self.planes)).saturating_sub(2)
    }

    fn is_complete(&self) -> bool {
        usize::from(self.passes) == self.all_passes()
    }

    /// The bit-planes that its passes reach.
    fn coded_planes(&self) -> u8 {
        Pass::plane(self.passes.saturating_sub(1)) + 1
    }

    /// The bytes that hold a decoded coefficient: its sign, then its coded bit-planes.
    fn digits(&self) -> usize {
        usize::from(self.coded_planes() / 8 + 1)
    }
}

/// One more than an index into the list of chunks.
#[derive(Clone, Copy)]
struct ChunkId(NonZeroU32);

impl ChunkId {
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The bytes that one packet adds to one codeword segment.
pub(super) struct Chunk<'a> {
    pub(super) bytes: &'a [u8],
    /// The first pass of the segment.
    segment: u8,
    /// The code-block's next chunk.
    next: Option<ChunkId>,
}

impl Chunk<'_> {
    /// Gives `block` one more chunk, as yet without bytes, at the end of `chunks`.
    pub(super) fn append(chunks: &mut Vec<Self>, block: &mut Block, segment: u8) -> Result<()> {
        chunks.push(Self { bytes: &[], segment, next: None });
        let id = u32::try_from(chunks.len()).ok().and_then(NonZeroU32::new);
        let id = ChunkId(
            id.ok_or_else(|| Error::limit("the JPEG2000 data has over 4 billion codeword segments"))?,
        );
        match block.last_chunk.replace(id) {
            Some(last) => chunks[last.index()].next = Some(id),
            None => block.first_chunk = Some(id),
        }
        Ok(())
    }
}
