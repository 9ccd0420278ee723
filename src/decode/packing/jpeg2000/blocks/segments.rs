//! Each lane's current codeword segment, as plain bits with the stuffing taken out (C.3.4, D.6).

use fearless_simd::prelude::*;

use super::lanes::MAX_LANES;
use super::{Block, Chunk, ChunkId};

/// After `0xff`, a byte above this is a marker, and ends the segment.
const MAX_AFTER_STUFFING: u8 = 0x8f;
/// What a decoder reads past the end of a segment.
const PADDING: [u8; 16] = [0xff; 16];
/// More than the passes of any code-block can read.
const MAX_BYTES: usize = 1 << 20;

pub(super) struct Segments {
    next_chunks: [Option<ChunkId>; MAX_LANES],
    /// One segment's chunks, end to end.
    joined: Vec<u8>,
    /// Every lane's bits.
    plain: Vec<u8>,
    /// The bit that is a byte before each lane's next one, and the start of the ones after its segment.
    positions: [u32; MAX_LANES],
    ends: [u32; MAX_LANES],
}

impl Default for Segments {
    fn default() -> Self {
        let (positions, ends) = ([0; MAX_LANES], [0; MAX_LANES]);
        Self { next_chunks: [None; MAX_LANES], joined: Vec::new(), plain: Vec::new(), positions, ends }
    }
}

impl Segments {
    /// Gives each code-block a lane.
    pub(super) fn assign(&mut self, blocks: &[Block]) {
        self.next_chunks = std::array::from_fn(|lane| blocks.get(lane)?.first_chunk);
    }

    /// Moves every lane on to the segment that starts with `pass`.
    pub(super) fn start(&mut self, chunks: &[Chunk<'_>], pass: u8) {
        self.plain.clear();
        self.plain.extend(PADDING);
        (self.positions, self.ends) = ([0; MAX_LANES], [0; MAX_LANES]);
        for (lane, next) in self.next_chunks.iter_mut().enumerate().filter(|(_, next)| next.is_some()) {
            self.joined.clear();
            while let Some(chunk) = next.map(|id| &chunks[id.index()]).filter(|chunk| chunk.segment == pass) {
                self.joined.extend(&chunk.bytes[..chunk.bytes.len().min(MAX_BYTES - self.joined.len())]);
                *next = chunk.next;
            }
            self.joined.extend(PADDING);
            let start = self.plain.len();
            self.plain.resize(start + self.joined.len(), 0);
            self.positions[lane] = 8 * (start as u32 - 1);
            self.ends[lane] = (8 * start + unstuff(&self.joined, &mut self.plain[start..])) as u32;
        }
    }

    /// Skips `counts` bits, and gives each lane's last eight bits before that place and sixteen after.
    #[inline(always)]
    pub(super) fn advance<S: Simd>(&mut self, simd: S, counts: S::u8s) -> [S::u8s; 3] {
        let lanes = S::u8s::LEN;
        for ((position, &end), &count) in self.positions.iter_mut().zip(&self.ends).zip(counts.as_slice()) {
            *position = end.min(*position + u32::from(count));
        }
        let mut words = [0; MAX_LANES];
        for (word, &position) in words.iter_mut().zip(&self.positions[..lanes]) {
            let start = position as usize / 8;
            *word = self.plain[start..start + 4].try_into().map_or(0, u32::from_ne_bytes);
        }
        for (word, &position) in words.iter_mut().zip(&self.positions[..lanes]) {
            *word = (u32::from_be(*word) << (position % 8)).to_be();
        }
        let mut vectors = [S::u8s::splat(simd, 0); 4];
        for (vector, bytes) in vectors.iter_mut().zip(bytemuck::cast_slice(&words).chunks_exact(lanes)) {
            *vector = S::u8s::from_slice(simd, bytes);
        }
        let ((even, odd), (later_even, later_odd)) =
            (vectors[0].deinterleave(vectors[1]), vectors[2].deinterleave(vectors[3]));
        let (first, third) = even.deinterleave(later_even);
        [first, odd.unzip_low(later_odd), third]
    }
}

#[inline(always)]
fn word_at(bytes: &[u8], index: usize) -> u64 {
    bytes[index..index + 8].try_into().map_or(0, u64::from_be_bytes)
}

/// Writes the bits of a segment that ends in [`PADDING`], then ones; gives the number before the ones.
fn unstuff(mut segment: &[u8], plain: &mut [u8]) -> usize {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    const ONES: u64 = 0x0101_0101_0101_0101;
    let mut writer = BitWriter { bytes: plain, length: 0, pending: 0 };
    loop {
        let word = word_at(segment, 0);
        let full_bytes = ((word & LOW_BITS) + ONES) & word & !LOW_BITS;
        if full_bytes >> 8 == 0 {
            writer.push(word >> 8, 56);
            segment = &segment[7..];
            continue;
        }
        let count = full_bytes.leading_zeros() as usize / 8 + 1;
        writer.push(word >> (64 - 8 * count), 8 * count);
        let stuffed = segment[count];
        if stuffed > MAX_AFTER_STUFFING {
            let end = writer.length - 8;
            writer.push(u64::MAX >> 8, 56);
            return end;
        }
        if stuffed >= 0x80 {
            writer.carry();
        }
        writer.push(u64::from(stuffed & 0x7f), 7);
        segment = &segment[count + 1..];
    }
}

struct BitWriter<'a> {
    bytes: &'a mut [u8],
    /// In bits.
    length: usize,
    /// Its low bits are those of the unfinished byte.
    pending: u64,
}

impl BitWriter<'_> {
    /// Adds 1 to 56 bits.
    #[inline(always)]
    fn push(&mut self, bits: u64, count: usize) {
        self.pending = self.pending << count | bits;
        let word = self.pending << (64 - count - self.length % 8);
        self.bytes[self.length / 8..][..8].copy_from_slice(&word.to_be_bytes());
        self.length += count;
    }

    /// Adds one to the number that the bits so far make, which end in eight ones.
    fn carry(&mut self) {
        self.pending = 0;
        for byte in self.bytes[..self.length / 8].iter_mut().rev() {
            *byte = byte.wrapping_add(1);
            if *byte != 0 {
                break;
            }
        }
    }
}
