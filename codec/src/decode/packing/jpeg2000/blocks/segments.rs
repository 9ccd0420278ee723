//! Each lane's current codeword segment, as plain bits with the stuffing taken out (C.3.4, D.6).

use fearless_simd::prelude::*;

use super::lanes::{MAX_LANES, Words, join};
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
    /// Each lane's place among [`Words`], which is the order of the arrays below.
    places: [u8; MAX_LANES],
    /// The next bit of each lane, and the start of the ones that follow its segment.
    positions: [u32; MAX_LANES],
    ends: [u32; MAX_LANES],
    /// The four bytes at each position, read ahead so that nothing waits for them.
    ahead: [[u8; 4]; MAX_LANES],
}

impl Segments {
    #[inline(always)]
    pub(super) fn new<S: Simd>(simd: S) -> Self {
        let [first, second] = join(simd, S::u8s::from_fn(simd, |lane| lane as u8), S::u8s::splat(simd, 0));
        let mut places = [0; MAX_LANES];
        for (place, &lane) in first.as_slice().iter().chain(second.as_slice()).enumerate() {
            places[usize::from(lane)] = place as u8;
        }
        let (positions, ends, ahead) = ([0; MAX_LANES], [0; MAX_LANES], [[0; 4]; MAX_LANES]);
        Self { next_chunks: [None; MAX_LANES], joined: vec![], plain: vec![], places, positions, ends, ahead }
    }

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
            let place = usize::from(self.places[lane]);
            self.positions[place] = 8 * start as u32;
            self.ends[place] = (8 * start + unstuff(&self.joined, &mut self.plain[start..])) as u32;
        }
        self.read_ahead(MAX_LANES);
    }

    /// Takes up to 25 bits from each lane, as the low and the high word of a number.
    ///
    /// [`Self::read_ahead`] must follow.
    #[inline(always)]
    pub(super) fn take<S: Simd>(&mut self, simd: S, counts: Words<S>) -> [Words<S>; 2] {
        let (mut low, mut high) = (counts, counts);
        for (half, counts) in counts.into_iter().enumerate() {
            let (first, second) = counts.widen();
            let (first, second) =
                (self.take_part(simd, 2 * half, first), self.take_part(simd, 2 * half + 1, second));
            (low[half], high[half]) = (first.narrow(second), (first >> 16).narrow(second >> 16));
        }
        [low, high]
    }

    #[inline(always)]
    fn take_part<S: Simd>(&mut self, simd: S, part: usize, counts: S::u32s) -> S::u32s {
        let places = part * S::u32s::LEN..(part + 1) * S::u32s::LEN;
        let positions = S::u32s::from_slice(simd, &self.positions[places.clone()]);
        let ends = S::u32s::from_slice(simd, &self.ends[places.clone()]);
        let bytes = S::u8s::from_slice(simd, self.ahead[places.clone()].as_flattened());
        (positions + counts).min(ends).store_slice(&mut self.positions[places]);
        (bytes.bitcast::<S::u32s>().swap_bytes() << (positions & 7)) >> 1 >> (counts ^ 31)
    }

    #[inline(always)]
    pub(super) fn read_ahead(&mut self, lanes: usize) {
        let plain = &self.plain[..];
        for (ahead, &position) in self.ahead[..lanes].iter_mut().zip(&self.positions) {
            let start = position as usize / 8;
            ahead.copy_from_slice(&plain[start..start + 4]);
        }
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
