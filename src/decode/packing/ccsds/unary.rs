//! Unary codes, in which a number is that many zeros and then a one, read many at a time.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64};

use crate::decode::bits::{self, WINDOW};
use crate::decode::simd::register_bytes;
use crate::decode::sink::cut_short;
use crate::Result;

/// The most codes that one [`Codes`] is asked for: a good coder spends under four bits on each.
pub(super) const MAX_CODES: usize = 32;
/// The bytes that [`Codes::store_ends`] may write.
pub(super) const ENDS_ROOM: usize = 128;

/// Reads one code, and moves `bit` past it.
#[inline(always)]
pub(super) fn read(bytes: &[u8], bit: &mut usize) -> Result<usize> {
    const VALID_BITS: usize = 56;
    let start = *bit;
    loop {
        let word = bits::peek(bytes, *bit);
        if word != 0 {
            *bit += word.leading_zeros() as usize + 1;
            return Ok(*bit - start - 1);
        }
        *bit += VALID_BITS;
        if *bit >= 8 * bytes.len() {
            return Err(cut_short());
        }
    }
}

/// Sixteen bytes in which each set bit ends a code.
#[derive(Clone, Copy)]
pub(super) struct Codes {
    high: u64,
    low: u64,
}

impl Codes {
    /// The codes that follow the first `skip` bits, which are fewer than 64.
    #[inline(always)]
    pub(super) fn new(window: &[u8; 16], skip: usize) -> Self {
        let bits = u128::from_be_bytes(*window);
        Self { high: (bits >> 64) as u64 & u64::MAX >> skip, low: bits as u64 }
    }

    /// The bit after the first `count` codes, if there are that many. `count` is not zero.
    #[inline(always)]
    pub(super) fn end<S: Simd>(self, simd: S, count: usize) -> Option<usize> {
        let (in_high, count) = (self.high.count_ones(), count as u32);
        let spare = (in_high + self.low.count_ones()).checked_sub(count)?;
        let (word, later, end) =
            std::hint::select_unpredictable(in_high >= count, (self.high, in_high.wrapping_sub(count), 64), (self.low, spare, 128));
        Some(end - select(simd, word, later) as usize)
    }

    /// Writes the bit after each code, plus `offset`, modulo 256.
    #[inline(always)]
    pub(super) fn store_ends<S: Simd>(self, simd: S, offset: u8, out: &mut [u8; ENDS_ROOM]) {
        if register_bytes::<S>() == WINDOW {
            let ends = u8x64::from_fn(simd, |bit| bit as u8 + 1) + offset;
            let set = |word: u64| word.reverse_bits();
            ends.compress(mask8x64::from_bitmask(simd, set(self.high))).store_slice(&mut out[..64]);
            let rest = &mut out[self.high.count_ones() as usize..][..64];
            (ends + 64).compress(mask8x64::from_bitmask(simd, set(self.low))).store_slice(rest);
            return;
        }
        let (mut count, mut offset) = (0, fearless_simd::u8x16::splat(simd, offset));
        for word in [self.high, self.low] {
            for byte in word.to_be_bytes() {
                let ends = fearless_simd::u8x16::load_array_ref(simd, &ENDS[usize::from(byte)]) + offset;
                out[count..count + 8].copy_from_slice(&ends.as_slice()[..8]);
                count += byte.count_ones() as usize;
                offset += 8;
            }
        }
    }
}

/// For each byte, the bit after each of its set bits, from the highest.
static ENDS: [[u8; 16]; 256] = {
    let mut table = [[0; 16]; 256];
    let mut entry = 0;
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        if byte & 0x80 >> bit != 0 {
            table[byte][(byte >> (8 - bit)).count_ones() as usize] = bit as u8 + 1;
        }
        entry += 1;
    }
    table
};

/// The place of the set bit of `word` that has `rank` set bits below it.
#[inline(always)]
fn select<S: Simd>(simd: S, word: u64, rank: u32) -> u32 {
    // Some processors with AVX2 take hundreds of cycles to deposit bits, but none with AVX-512 does.
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        fearless_simd::kernel!(
            #[inline(always)]
            fn deposit(avx512: Avx512, bits: u64, mask: u64) -> u64 {
                std::arch::x86_64::_pdep_u64(bits, mask)
            }
        );
        return deposit(avx512, 1 << rank, word).trailing_zeros();
    }
    let _ = simd;
    let (mut place, mut rank) = (0, rank);
    for half in [32, 16, 8] {
        let below = (word >> place & ((1 << half) - 1)).count_ones();
        (place, rank) = std::hint::select_unpredictable(rank >= below, (place + half, rank.wrapping_sub(below)), (place, rank));
    }
    let byte = (word >> place) as u8;
    place + 8 - u32::from(ENDS[usize::from(byte)][(byte.count_ones() - 1 - rank) as usize % 8])
}
