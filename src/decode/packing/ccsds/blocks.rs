//! The entropy code: the blocks of one reference interval to their samples.
//!
//! Where a block ends is known only from its codes, so a first pass goes through them in turn. It
//! leaves the common kind, whose samples are split into a unary and a binary part, to a second pass
//! with no branches.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::Ccsds;
use super::unary::{self, Codes, ENDS_ROOM, MAX_CODES};
use crate::decode::bits::{self, MAX_VECTOR_WIDTH, Pattern, WINDOW};
use crate::decode::simd::{LANES, dispatch};
use crate::decode::sink::{BLOCK, cut_short};
use crate::{Error, Result};

/// Runs of zero blocks end with a segment of this many blocks.
const SEGMENT: usize = 64;
/// The length of a run that stands for the rest of the segment.
const REST_OF_SEGMENT: usize = 5;
/// The most split blocks that wait for the second pass.
const MAX_WAITING: usize = 64;

/// A split block that waits for the second pass.
#[derive(Clone, Copy, Default)]
struct Split {
    /// Its first sample in the interval.
    first: u32,
    /// The width of the binary parts, and where they start.
    width: u32,
    bit: usize,
}

/// What passes from the first pass to the second.
pub(super) struct Waiting {
    splits: [Split; MAX_WAITING],
    /// After one entry for the start, where each unary code ends in a series of them all, modulo 256.
    ends: [u8; 1 + BLOCK + 256 + ENDS_ROOM],
}

impl Waiting {
    pub(super) fn new() -> Self {
        Self { splits: [Split::default(); _], ends: [0; _] }
    }
}

/// What an interval holds.
pub(super) struct Interval {
    /// The bit at which the next one starts.
    pub(super) end: usize,
    /// Whether it is all runs of zeros, after any reference.
    pub(super) is_flat: bool,
}

/// Reads the blocks that hold `count` samples into `out`, which has room for whole blocks.
pub(super) fn read(code: &Ccsds, bytes: &[u8], bit: usize, count: usize, waiting: &mut Waiting, out: &mut [u32]) -> Result<Interval> {
    let mut reader = Reader::new(code, bytes, bit, count);
    dispatch!(simd => reader.read(simd, waiting, out))?;
    Ok(Interval { end: reader.end()?, is_flat: reader.is_flat })
}

/// Passes over the blocks that hold `count` samples. Returns the bit at which the next interval starts.
pub(super) fn skip(code: &Ccsds, bytes: &[u8], bit: usize, count: usize) -> Result<usize> {
    let mut reader = Reader::new(code, bytes, bit, count);
    dispatch!(simd => reader.skip(simd))?;
    reader.end()
}

struct Reader<'a> {
    code: &'a Ccsds,
    bytes: &'a [u8],
    bit: usize,
    block: usize,
    blocks: usize,
    is_flat: bool,
}

impl<'a> Reader<'a> {
    fn new(code: &'a Ccsds, bytes: &'a [u8], bit: usize, count: usize) -> Self {
        Self { code, bytes, bit, block: 0, blocks: count.div_ceil(code.block_size), is_flat: true }
    }

    fn end(&self) -> Result<usize> {
        if self.bit > 8 * self.bytes.len() {
            return Err(cut_short());
        }
        Ok(if self.code.padded { self.bit.next_multiple_of(8) } else { self.bit })
    }

    #[inline(always)]
    fn skip<S: Simd>(&mut self, simd: S) -> Result<()> {
        while self.block < self.blocks {
            if self.block > 0 {
                self.scan_splits::<S, false>(simd, None);
            }
            if self.block < self.blocks {
                self.any_block(simd, None)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read<S: Simd>(&mut self, simd: S, waiting: &mut Waiting, out: &mut [u32]) -> Result<()> {
        let mut count = 0;
        let room = MAX_WAITING.min(BLOCK / self.code.block_size);
        while self.block < self.blocks {
            if self.block > 0 {
                count = self.scan_splits::<S, true>(simd, Some((waiting, count, room)));
            }
            if count == room {
                self.finish_splits(simd, waiting, std::mem::take(&mut count), out);
            } else if self.block < self.blocks {
                self.any_block(simd, Some(out))?;
            }
        }
        self.finish_splits(simd, waiting, count, out);
        Ok(())
    }

    /// Goes through split blocks until one is of another kind or unusual, or `waiting` has no room.
    ///
    /// Takes and returns the number of blocks that wait.
    #[inline(always)]
    fn scan_splits<S: Simd, const KEEP: bool>(&mut self, simd: S, mut keep: Option<(&mut Waiting, usize, usize)>) -> usize {
        let Ccsds { block_size, option_width, width: sample_width, .. } = *self.code;
        let (first_waiting, room) = keep.as_ref().map_or((0, usize::MAX), |&(_, count, room)| (count, room));
        if !matches!(block_size, 8 | 16 | 32 | 64) {
            return first_waiting;
        }
        // Codes of fewer than 128 bits cannot overflow a sample of 32 bits with this many more.
        let max_width = MAX_VECTOR_WIDTH.min(sample_width).min(bits::ones(option_width).saturating_sub(1));
        let (codes_at_once, limit) = (block_size.min(MAX_CODES), (self.blocks - self.block).min(room - first_waiting));
        let mut total = keep.as_ref().map_or(0, |(waiting, ..)| waiting.ends[first_waiting * block_size]);
        let (mut bit, mut done, mut spare) = (self.bit, 0, [0; 16]);
        'blocks: while done < limit {
            let window = bits::window(self.bytes, bit / 8, &mut spare);
            let width = bits::read(window, bit % 8, option_width).wrapping_sub(1);
            if width >= max_width {
                break;
            }
            let (mut byte, mut start) = (bit / 8, bit % 8 + option_width as usize);
            let (mut codes, mut sample) = (Codes::new(window, start), 0);
            loop {
                let Some(end) = codes.end(simd, codes_at_once) else { break 'blocks };
                if let Some((waiting, ..)) = keep.as_mut().filter(|_| KEEP) {
                    let ends = &mut waiting.ends[1 + (first_waiting + done) * block_size + sample..];
                    total = total.wrapping_sub(start as u8);
                    codes.store_ends(simd, total, ends.first_chunk_mut().expect("there is room for a block more"));
                    total = total.wrapping_add(end as u8);
                }
                (start, sample) = (8 * byte + end, sample + codes_at_once);
                if sample == block_size {
                    break;
                }
                (byte, start) = (start / 8, start % 8);
                codes = Codes::new(bits::window(self.bytes, byte, &mut spare), start);
            }
            if let Some((waiting, ..)) = keep.as_mut().filter(|_| KEEP) {
                let first = ((self.block + done) * block_size) as u32;
                waiting.splits[(first_waiting + done) % MAX_WAITING] = Split { first, width, bit: start };
            }
            (bit, done) = (start + block_size * width as usize, done + 1);
        }
        (self.bit, self.block, self.is_flat) = (bit, self.block + done, self.is_flat && done == 0);
        first_waiting + done
    }

    /// Joins the unary and binary parts of the first `count` blocks that wait.
    #[inline(always)]
    fn finish_splits<S: Simd>(&self, simd: S, waiting: &Waiting, count: usize, out: &mut [u32]) {
        let (block_size, mut spare, mut sample) = (self.code.block_size, [0; WINDOW], 0);
        for split in &waiting.splits[..count] {
            let pattern = Pattern::new(simd, split.bit, split.width);
            let mut at = split.bit / 8;
            for out in out[split.first as usize..][..block_size].chunks_mut(LANES) {
                let ends = &waiting.ends[sample..=sample + LANES];
                let unary = u8x16::from_slice(simd, &ends[1..]) - u8x16::from_slice(simd, &ends[..LANES]) - 1;
                let binary = pattern.unpack(bits::window(self.bytes, at, &mut spare));
                let samples = crate::decode::simd::widen(unary) << split.width | binary;
                match out.first_chunk_mut() {
                    Some(whole) => samples.store_array(whole),
                    None => samples.split().0.store_slice(&mut out[..LANES / 2]),
                }
                (at, sample) = (at + pattern.stride(), sample + out.len());
            }
        }
    }

    /// Reads one block of any kind, or one run of zero blocks.
    #[inline(always)]
    fn any_block<S: Simd>(&mut self, simd: S, out: Option<&mut [u32]>) -> Result<()> {
        let Ccsds { block_size, option_width, width, preprocessed, .. } = *self.code;
        let option = self.take(option_width);
        let is_pairs = option == 0 && self.take(1) == 1;
        let mut out = out.map(|out| &mut out[self.block * block_size..self.blocks * block_size]);
        let references = usize::from(preprocessed && self.block == 0);
        if references > 0 {
            let reference = self.take(width);
            out = out.map(|out| {
                out[0] = reference;
                &mut out[1..]
            });
        }
        if option == 0 && !is_pairs {
            let blocks = self.zero_run()?;
            if let Some(out) = out {
                out[..blocks * block_size - references].fill(0);
            }
            self.block += blocks;
            return Ok(());
        }
        let count = block_size - references;
        let (codes, binary_width) = match option {
            0 => (block_size / 2, 0),
            _ if option == bits::ones(option_width) => (0, width),
            _ => (count, option - 1),
        };
        match out.map(|out| &mut out[..count]) {
            None => self.skip_codes(simd, codes)?,
            Some(out) if is_pairs => self.pairs(out)?,
            Some(out) => self.split(codes, binary_width, out)?,
        }
        (self.bit, self.block, self.is_flat) = (self.bit + count * binary_width as usize, self.block + 1, false);
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, width: u32) -> u32 {
        let number = bits::read(self.bytes, self.bit, width);
        self.bit += width as usize;
        number
    }

    /// The number of wanted blocks in a run of zero blocks.
    #[inline(always)]
    fn zero_run(&mut self) -> Result<usize> {
        let left = self.code.interval_blocks - self.block;
        let blocks = match unary::read(self.bytes, &mut self.bit)? + 1 {
            REST_OF_SEGMENT => left.min(SEGMENT - self.block % SEGMENT),
            blocks => blocks - usize::from(blocks > REST_OF_SEGMENT),
        };
        if blocks > left {
            return Err(Error::damaged("a run of zeros passes the end of its reference interval"));
        }
        Ok(blocks.min(self.blocks - self.block))
    }

    #[inline(always)]
    fn skip_codes<S: Simd>(&mut self, simd: S, mut count: usize) -> Result<()> {
        while count > 0 {
            let codes = Codes::new(bits::window(self.bytes, self.bit / 8, &mut [0; 16]), self.bit % 8);
            if let Some(end) = codes.end(simd, count.min(MAX_CODES)) {
                (self.bit, count) = (self.bit / 8 * 8 + end, count.saturating_sub(MAX_CODES));
            } else {
                unary::read(self.bytes, &mut self.bit)?;
                count -= 1;
            }
        }
        Ok(())
    }

    /// Reads `codes` unary parts, which is all or none, and joins on the binary parts that follow.
    #[inline(always)]
    fn split(&mut self, codes: usize, width: u32, out: &mut [u32]) -> Result<()> {
        out[codes..].fill(0);
        for sample in &mut out[..codes] {
            let high = (unary::read(self.bytes, &mut self.bit)? as u64).saturating_mul(1 << width);
            *sample = u32::try_from(high).map_err(|_| too_large())?;
        }
        for (index, sample) in out.iter_mut().enumerate() {
            *sample |= bits::read(self.bytes, self.bit + index * width as usize, width);
        }
        Ok(())
    }

    /// Reads the second extension, in which one code stands for two small samples. A reference takes
    /// the place of the first.
    #[inline(always)]
    fn pairs(&mut self, out: &mut [u32]) -> Result<()> {
        let (single, pairs) = out.as_rchunks_mut::<2>();
        if let Some(single) = single.first_mut() {
            *single = pair(unary::read(self.bytes, &mut self.bit)?)?[1];
        }
        for out in pairs {
            *out = pair(unary::read(self.bytes, &mut self.bit)?)?;
        }
        Ok(())
    }
}

/// The samples `a` and `b` for which `code` is `(a + b) * (a + b + 1) / 2 + b`.
#[inline(always)]
fn pair(code: usize) -> Result<[u32; 2]> {
    /// As many as libaec reads: a coder does better with a split long before.
    static PAIRS: [[u32; 2]; 91] = {
        let (mut pairs, mut code) = ([[0; 2]; 91], 1);
        while code < pairs.len() {
            let [a, b] = pairs[code - 1];
            pairs[code] = if a == 0 { [b + 1, 0] } else { [a - 1, b + 1] };
            code += 1;
        }
        pairs
    };
    PAIRS.get(code).copied().ok_or_else(too_large)
}

pub(super) fn too_large() -> Error {
    Error::damaged("the data codes a value that is too large for its width")
}
