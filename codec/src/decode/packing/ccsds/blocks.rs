//! The entropy code: the blocks of one reference interval to their samples.
//!
//! Where a block ends is known only from its codes, so a first pass goes through them in turn. It
//! leaves the common kind, whose samples are split into a unary and a binary part, to a second pass
//! with no branches.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32};

use super::Ccsds;
use super::unary::{self, ENDS_ROOM, Finder, MAX_CODES};
use crate::decode::bits::{self, WINDOW};
use crate::decode::lane::Lane;
use crate::decode::simd::{Aligned, dispatch};
use crate::decode::sink::cut_short;
use crate::{Error, Result};

/// Runs of zero blocks end with a segment of this many blocks.
const SEGMENT: usize = 64;
/// The length of a run that stands for the rest of the segment.
const REST_OF_SEGMENT: usize = 5;
/// The most samples in a block, whose size is one octet.
const MAX_BLOCK: usize = 255;
/// The most splits that wait for the second pass.
const MAX_WAITING: usize = 64;
/// The bytes from the ends of one split's codes to those of the next: a cache line, which few stores cross.
const SLOT: usize = 64;

/// Up to [`MAX_CODES`] samples of a split block, waiting for the second pass.
#[derive(Clone, Copy, Default)]
struct Split {
    /// The first sample in the interval.
    first: u32,
    /// The width of the binary parts, and where they start.
    width: u32,
    bit: usize,
}

/// What passes from the first pass to the second.
pub(super) struct Waiting {
    splits: [Split; MAX_WAITING],
    /// For each split, where its codes start and end.
    ends: Aligned<[u8; MAX_WAITING * SLOT + ENDS_ROOM]>,
}

impl Waiting {
    pub(super) fn new() -> Self {
        Self { splits: [Split::default(); _], ends: Aligned([0; _]) }
    }

    #[inline(always)]
    fn ends(&mut self, split: usize) -> &mut [u8; ENDS_ROOM] {
        self.ends.0[split % MAX_WAITING * SLOT..].first_chunk_mut().expect("there is room after the last")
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
pub(super) fn read<L: Lane>(
    code: &Ccsds,
    bytes: &[u8],
    bit: usize,
    count: usize,
    waiting: &mut Waiting,
    out: &mut [L],
) -> Result<Interval> {
    let (mut reader, mut splits) = (Reader::new(code, bytes, bit, count), 0);
    while reader.block < reader.blocks {
        if splits + 2 > MAX_WAITING {
            reader.finish_splits(waiting, std::mem::take(&mut splits), out)?;
        } else {
            reader.any_block(Some(out))?;
        }
        splits = reader.usual_blocks(Some(waiting), splits, out);
    }
    reader.finish_splits(waiting, splits, out)?;
    Ok(Interval { end: reader.end()?, is_flat: reader.is_flat })
}

/// Passes over the blocks that hold `count` samples. Returns the bit at which the next interval starts.
pub(super) fn skip(code: &Ccsds, bytes: &[u8], bit: usize, count: usize) -> Result<usize> {
    let mut reader = Reader::new(code, bytes, bit, count);
    while reader.block < reader.blocks {
        reader.any_block::<u16>(None)?;
        reader.usual_blocks::<u16>(None, 0, &mut []);
    }
    reader.end()
}

struct Reader<'a> {
    code: &'a Ccsds,
    bytes: &'a [u8],
    bit: usize,
    block: usize,
    blocks: usize,
    is_flat: bool,
    /// Whether the samples from here on are zero already, as they are after the first run of zeros.
    is_cleared: bool,
}

impl<'a> Reader<'a> {
    fn new(code: &'a Ccsds, bytes: &'a [u8], bit: usize, count: usize) -> Self {
        Self {
            code,
            bytes,
            bit,
            block: 0,
            blocks: count.div_ceil(code.block_size),
            is_flat: true,
            is_cleared: false,
        }
    }

    fn end(&self) -> Result<usize> {
        if self.bit > 8 * self.bytes.len() {
            return Err(cut_short());
        }
        Ok(if self.code.padded { self.bit.next_multiple_of(8) } else { self.bit })
    }

    /// Goes through blocks until one is unusual or no more splits can wait. Returns how many do.
    ///
    /// With no `waiting`, it only passes over them.
    fn usual_blocks<L: Lane>(
        &mut self,
        waiting: Option<&mut Waiting>,
        splits: usize,
        out: &mut [L],
    ) -> usize {
        let finder = Finder::new(self.bytes);
        // Copies with constant arguments serve the files that ecCodes writes.
        match (self.code.block_size, waiting, finder.deposits) {
            (32, None, true) => {
                dispatch!(simd => self.scan(simd, Finder { deposits: true, ..finder }, 32, None, 0, out))
            }
            (32, Some(waiting), true) => {
                dispatch!(simd => self.scan(simd, Finder { deposits: true, ..finder }, 32, Some(waiting), splits, out))
            }
            (size @ (8 | 16 | 32 | 64), waiting, _) => {
                dispatch!(simd => self.scan(simd, finder, size, waiting, splits, out))
            }
            _ => splits,
        }
    }

    #[inline(always)]
    fn scan<S: Simd, L: Lane>(
        &mut self,
        simd: S,
        finder: Finder<'_>,
        block_size: usize,
        mut waiting: Option<&mut Waiting>,
        mut splits: usize,
        out: &mut [L],
    ) -> usize {
        let Self { code, mut bit, mut block, blocks, .. } = *self;
        let (option_width, at_once) = (code.option_width, block_size.min(MAX_CODES));
        let widths = code.width.min(bits::ones(option_width).saturating_sub(1)).min(u32::MAX_WIDTH + 1);
        let (first_block, mut zero_blocks) = (block, 0);
        while block < blocks && splits <= MAX_WAITING - 2 {
            let Some(head) = finder.bytes.get(bit / 8..bit / 8 + 8).and_then(<[u8]>::first_chunk) else {
                break;
            };
            let head = u64::from_be_bytes(*head) << (bit % 8);
            let width = ((head >> (64 - option_width)) as u32).wrapping_sub(1);
            let (start, first) = (bit + option_width as usize, block * block_size);
            if width < widths {
                let ends = waiting.as_mut().map(|waiting| waiting.ends(splits));
                let Some(mut end) = finder.end(simd, start, at_once, ends) else { break };
                if block_size > MAX_CODES {
                    let ends = waiting.as_mut().map(|waiting| waiting.ends(splits + 1));
                    let Some(second) = finder.end(simd, end, at_once, ends) else { break };
                    end = second;
                }
                if let Some(waiting) = &mut waiting {
                    for sample in (0..block_size).step_by(MAX_CODES) {
                        let bit = end + sample * width as usize;
                        waiting.splits[splits % MAX_WAITING] =
                            Split { first: (first + sample) as u32, width, bit };
                        splits += 1;
                    }
                }
                (bit, block) = (end + block_size * width as usize, block + 1);
                continue;
            }
            // Keeps the registers for split blocks.
            std::hint::cold_path();
            if width != u32::MAX {
                break;
            } else if head << option_width >> 63 == 0 {
                let zeros = (head << option_width).leading_zeros() as usize;
                let run = code
                    .zero_run(block, zeros)
                    .filter(|_| zeros < 64 && (self.is_cleared || waiting.is_none()));
                let Some(run) = run else { break };
                (bit, block, zero_blocks) = (start + zeros + 1, block + run, zero_blocks + run);
            } else {
                let ends = waiting.as_mut().map(|waiting| waiting.ends(splits));
                let Some(end) = finder.end(simd, start + 1, block_size / 2, ends) else { break };
                if let Some(waiting) = &mut waiting {
                    let samples = small_pairs(simd, waiting.ends(splits), block_size / 2);
                    let Some(samples) = samples.filter(|_| code.width > 2 && block_size <= MAX_CODES) else {
                        break;
                    };
                    for part in (0..at_once).step_by(L::LANES) {
                        store(L::widen(samples, part).as_slice(), at_once, &mut out[first + part..]);
                    }
                }
                (bit, block) = (end, block + 1);
            }
        }
        self.is_flat &= block == first_block + zero_blocks;
        (self.bit, self.block) = (bit, block.min(blocks));
        splits
    }

    /// Joins the unary and binary parts of the first `count` splits that wait.
    fn finish_splits<L: Lane>(&self, waiting: &mut Waiting, count: usize, out: &mut [L]) -> Result<()> {
        let fits = match self.code.block_size {
            _ if count == 0 => true,
            MAX_CODES.. => dispatch!(simd => self.join(simd, MAX_CODES, waiting, count, out)),
            size => dispatch!(simd => self.join(simd, size, waiting, count, out)),
        };
        if fits { Ok(()) } else { Err(too_large()) }
    }

    /// Returns whether every sample fits its width.
    #[inline(always)]
    fn join<S: Simd, L: Lane>(
        &self,
        simd: S,
        size: usize,
        waiting: &mut Waiting,
        count: usize,
        out: &mut [L],
    ) -> bool {
        let (bytes, mut spare) = (self.bytes, [0; WINDOW]);
        let used = u8x32::from_fn(simd, |lane| lane as u8).simd_lt(size as u8).to_vector().cast_unsigned();
        let (mut excess, max) = (u8x32::splat(simd, 0), bits::ones(self.code.width));
        for index in 0..count.min(MAX_WAITING) {
            let (Split { first, width, bit }, ends) = (waiting.splits[index], waiting.ends(index));
            let unary =
                (u8x32::from_slice(simd, &ends[1..33]) - u8x32::from_slice(simd, &ends[..32]) - 1) & used;
            // The greatest unary part that fits is all ones, so its low byte serves.
            excess |= unary & !(max >> width) as u8;
            let pattern = L::pattern(simd, bit, width);
            for part in (0..MAX_CODES).step_by(L::LANES).filter(|&part| part == 0 || part < size) {
                let window = bits::window(bytes, (bit + part * width as usize) / 8, &mut spare);
                let samples = L::widen(unary, part) << width | L::unpack::<_, false>(&pattern, window);
                store(samples.as_slice(), size, &mut out[first as usize + part..]);
            }
        }
        excess.reduce_max() == 0
    }

    /// Reads one block of any kind, or one run of zero blocks.
    fn any_block<L: Lane>(&mut self, out: Option<&mut [L]>) -> Result<()> {
        let Ccsds { block_size, option_width, width, preprocessed, .. } = *self.code;
        let option = self.take(option_width);
        let is_pairs = option == 0 && self.take(1) == 1;
        let mut out = out.map(|out| &mut out[self.block * block_size..self.blocks * block_size]);
        let references = usize::from(preprocessed && self.block == 0);
        if references > 0 {
            let reference = self.take(width);
            out = out.map(|out| {
                out[0] = L::truncate(reference);
                &mut out[1..]
            });
        }
        if option == 0 && !is_pairs {
            let run = self.code.zero_run(self.block, unary::read(self.bytes, &mut self.bit)? + 1);
            let run =
                run.ok_or_else(|| Error::damaged("a run of zeros passes the end of its reference interval"))?;
            if let Some(out) = out.filter(|_| !self.is_cleared) {
                out.fill(L::default());
            }
            (self.block, self.is_cleared) = (self.blocks.min(self.block + run), true);
            return Ok(());
        }
        let count = block_size - references;
        let (codes, binary_width) = match option {
            0 => (block_size / 2, 0),
            _ if option == bits::ones(option_width) => (0, width),
            _ => (count, option - 1),
        };
        if let Some(out) = out {
            let samples = &mut [0; MAX_BLOCK][..count];
            if is_pairs {
                self.pairs(samples)?;
            } else {
                self.split(codes, binary_width, samples)?;
            }
            if samples.iter().fold(0, |seen, sample| seen | sample) > bits::ones(width) {
                return Err(too_large());
            }
            out.iter_mut().zip(samples).for_each(|(out, sample)| *out = L::truncate(*sample));
        } else {
            self.codes(codes, None)?;
        }
        (self.bit, self.block, self.is_flat) =
            (self.bit + count * binary_width as usize, self.block + 1, false);
        Ok(())
    }

    fn take(&mut self, width: u32) -> u32 {
        let number = bits::read(self.bytes, self.bit, width);
        self.bit += width as usize;
        number
    }

    /// Reads `count` unary codes, into `out` if they are wanted.
    fn codes(&mut self, count: usize, mut out: Option<&mut [u32]>) -> Result<()> {
        let (finder, mut ends) = (Finder::new(self.bytes), [0; ENDS_ROOM]);
        for first in (0..count).step_by(MAX_CODES) {
            let (start, at_once) = (self.bit, MAX_CODES.min(count - first));
            let out = out.as_mut().map_or(&mut [][..], |out| &mut out[first..first + at_once]);
            let kept = (!out.is_empty()).then_some(&mut ends);
            if let Some(end) = dispatch!(simd => finder.end(simd, start, at_once, kept)) {
                self.bit = end;
                for ((code, start), end) in out.iter_mut().zip(&ends).zip(&ends[1..]) {
                    *code = end.wrapping_sub(*start).wrapping_sub(1).into();
                }
                continue;
            }
            for index in 0..at_once {
                let code = u32::try_from(unary::read(self.bytes, &mut self.bit)?).map_err(|_| too_large())?;
                out.get_mut(index).into_iter().for_each(|place| *place = code);
            }
        }
        Ok(())
    }

    /// Reads `codes` unary parts, which is all or none, and joins on the binary parts that follow.
    fn split(&mut self, codes: usize, width: u32, out: &mut [u32]) -> Result<()> {
        let high = &mut [0; MAX_BLOCK][..codes];
        self.codes(codes, Some(high))?;
        bits::unpack(self.bytes, self.bit, width, out);
        if u64::from(high.iter().fold(0, |seen, high| seen | high)) << width > u32::MAX.into() {
            return Err(too_large());
        }
        out.iter_mut().zip(high).for_each(|(sample, high)| *sample |= *high << width);
        Ok(())
    }

    /// Reads the second extension, in which one code stands for two small samples. A reference takes
    /// the place of the first.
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

impl Ccsds {
    /// The blocks in a run of zeros from `block` whose code has `length` bits, unless they are too many.
    #[inline(always)]
    fn zero_run(&self, block: usize, length: usize) -> Option<usize> {
        let left = self.interval_blocks - block;
        let rest = left.min(SEGMENT - block % SEGMENT);
        let counted = length - usize::from(length > REST_OF_SEGMENT);
        Some(std::hint::select_unpredictable(length == REST_OF_SEGMENT, rest, counted))
            .filter(|&run| run <= left)
    }
}

/// Copies the first `size` of `lanes`, or all if they are fewer. Each standard size is one store.
#[inline(always)]
fn store<L: Lane>(lanes: &[L], size: usize, out: &mut [L]) {
    match size {
        _ if size >= lanes.len() => out[..lanes.len()].copy_from_slice(lanes),
        16 => out[..16].copy_from_slice(&lanes[..16]),
        _ => out[..8].copy_from_slice(&lanes[..8]),
    }
}

/// For each code `(a + b) * (a + b + 1) / 2 + b`, `a` and then `b`. It has as many as libaec reads: a
/// coder does better with a split long before.
static PAIRS: [[u8; 91]; 2] = {
    let ([mut first, mut second], mut code) = ([[0; _]; 2], 1);
    while code < first.len() {
        let (a, b) = (first[code - 1], second[code - 1]);
        (first[code], second[code]) = if a == 0 { (b + 1, 0) } else { (a - 1, b + 1) };
        code += 1;
    }
    [first, second]
};

fn pair(code: usize) -> Result<[u32; 2]> {
    let [first, second] = &PAIRS;
    first.get(code).map(|&first| [first.into(), second[code].into()]).ok_or_else(too_large)
}

/// The samples of the `count` codes that have these ends, if all are small enough for one shuffle.
#[inline(always)]
fn small_pairs<S: Simd>(simd: S, ends: &[u8; ENDS_ROOM], count: usize) -> Option<u8x32<S>> {
    let used = u8x16::from_fn(simd, |lane| lane as u8).simd_lt(count as u8);
    let codes = u8x16::from_slice(simd, &ends[1..17]) - u8x16::from_slice(simd, &ends[..16]) - 1;
    if (codes.simd_ge(16) & used).any_true() {
        return None;
    }
    let first = u8x16::from_slice(simd, &PAIRS[0][..16]).swizzle_dyn_within_blocks(codes & 15);
    let second = u8x16::from_slice(simd, &PAIRS[1][..16]).swizzle_dyn_within_blocks(codes & 15);
    let (low, high) = first.interleave(second);
    Some(low.combine(high))
}

pub(super) fn too_large() -> Error {
    Error::damaged("the data codes a value that is too large for its width")
}
