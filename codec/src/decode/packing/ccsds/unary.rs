//! Unary codes, in which a number is that many zeros and then a one, read many at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use crate::Result;
use crate::decode::bits;
use crate::decode::simd::Aligned;
use crate::decode::sink::cut_short;
use crate::fork_safe::Lazy;

/// The most codes that [`Finder::end`] is asked for: a good coder spends at most three bits on each.
pub(super) const MAX_CODES: usize = 32;
/// The bytes that [`Finder::end`] may write.
pub(super) const ENDS_ROOM: usize = 144;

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

/// Finds where many codes end at once.
#[derive(Clone, Copy)]
pub(super) struct Finder<'a> {
    pub(super) bytes: &'a [u8],
    /// Whether the machine deposits bits quickly.
    pub(super) deposits: bool,
}

impl<'a> Finder<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, deposits: *DEPOSITS_QUICKLY }
    }

    /// The bit after `count` codes from `start`, if that is within 16 bytes and they are all there.
    ///
    /// `ends` gets the start and then the bit after each code, counted from the first byte.
    #[inline(always)]
    pub(super) fn end<S: Simd>(
        self,
        simd: S,
        start: usize,
        count: usize,
        ends: Option<&mut [u8; ENDS_ROOM]>,
    ) -> Option<usize> {
        let codes =
            Codes { bytes: self.bytes.get(start / 8..start / 8 + 16)?.first_chunk()?, skip: start % 8 };
        let end = codes.end(simd, self.deposits, count)?;
        if let Some(ends) = ends {
            codes.store_ends(simd, count, end, ends);
        }
        Some(start / 8 * 8 + end)
    }
}

/// Sixteen bytes in which each set bit ends a code.
#[derive(Clone, Copy)]
struct Codes<'a> {
    bytes: &'a [u8; 16],
    /// The bits of the first byte that come before the codes.
    skip: usize,
}

impl Codes<'_> {
    /// The bit after the first `count` codes, if there are that many. `count` is not zero.
    #[inline(always)]
    fn end<S: Simd>(self, simd: S, deposits: bool, count: usize) -> Option<usize> {
        let bits = u128::from_be_bytes(*self.bytes);
        let (high, low) = ((bits >> 64) as u64 & u64::MAX >> self.skip, bits as u64);
        let in_high = high.count_ones().wrapping_sub(count as u32);
        let in_both = in_high.wrapping_add(low.count_ones());
        if (in_both as i32) < 0 {
            return None;
        }
        let (word, later, end) =
            std::hint::select_unpredictable(in_high as i32 >= 0, (high, in_high, 64), (low, in_both, 128));
        Some(end - select(simd, deposits, word, later) as usize)
    }

    /// Writes the bit that the codes start at, and then the bit after each code up to `end` at least.
    ///
    /// `count` codes end there. It takes as many bytes as a good coder could need for them, since a
    /// loop that ended with the codes would be mispredicted.
    #[inline(always)]
    fn store_ends<S: Simd>(self, simd: S, count: usize, end: usize, out: &mut [u8; ENDS_ROOM]) {
        out[0] = self.skip as u8;
        let filled = self.store_bytes(simd, 0..7, 1, out);
        if count > 16 || end > 8 * 7 {
            let filled = self.store_bytes(simd, 7..13, filled, out);
            if end > 8 * 13 {
                std::hint::cold_path();
                self.store_bytes(simd, 13..16, filled, out);
            }
        }
    }

    #[inline(always)]
    fn store_bytes<S: Simd>(
        self,
        simd: S,
        places: Range<usize>,
        mut filled: usize,
        out: &mut [u8; ENDS_ROOM],
    ) -> usize {
        for place in places {
            let byte = usize::from(self.bytes[place]) & if place == 0 { 0xff >> self.skip } else { 0xff };
            let ends = u8x16::load_array_ref(simd, &ENDS.0[byte]) + 8 * place as u8;
            out[filled..filled + 8].copy_from_slice(&ends.as_slice()[..8]);
            filled += byte.count_ones() as usize;
        }
        filled
    }
}

/// For each byte, the bit after each of its set bits, from the highest.
static ENDS: Aligned<[[u8; 16]; 256]> = {
    let mut table = [[0; _]; _];
    let mut entry = 0usize;
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        if byte & 0x80 >> bit != 0 {
            table[byte][(byte >> (8 - bit)).count_ones() as usize] = bit as u8 + 1;
        }
        entry += 1;
    }
    Aligned(table)
};

/// AMD's cores before Zen 3, which is family 25, take up to hundreds of cycles to deposit bits.
static DEPOSITS_QUICKLY: Lazy<bool> = Lazy::new(|| {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::__cpuid;
        let signature = __cpuid(1).eax;
        __cpuid(0).ebx.to_le_bytes() == *b"Genu" || (signature >> 8 & 0xf) + (signature >> 20 & 0xff) >= 25
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
});

/// The place of the set bit of `word` that has `rank` set bits below it.
#[inline(always)]
fn select<S: Simd>(simd: S, deposits: bool, word: u64, rank: u32) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2().filter(|_| deposits) {
        fearless_simd::kernel!(
            #[inline(always)]
            fn deposit(avx2: Avx2, bits: u64, mask: u64) -> u64 {
                std::arch::x86_64::_pdep_u64(bits, mask)
            }
        );
        return deposit(avx2, 1 << rank, word).trailing_zeros();
    }
    let _ = (simd, deposits);
    select_by_sums(word, rank)
}

/// [`select`] from the running counts of set bits in each byte.
#[inline(always)]
fn select_by_sums(word: u64, rank: u32) -> u32 {
    const EACH: u64 = u64::MAX / 0xff;
    let pairs = word - (word >> 1 & (0x55 * EACH));
    let nibbles = (pairs & (0x33 * EACH)) + (pairs >> 2 & (0x33 * EACH));
    let counts = ((nibbles + (nibbles >> 4)) & (0x0f * EACH)).wrapping_mul(EACH);
    // The first byte whose count is above the rank keeps its highest bit.
    let surplus = (counts | (0x80 * EACH)) - u64::from(rank + 1) * EACH;
    let place = (surplus & (0x80 * EACH)).trailing_zeros() / 8 % 8 * 8;
    let (byte, above) = ((word >> place) as u8, (surplus >> place) as usize % 8);
    place + 8 - u32::from(ENDS.0[usize::from(byte)][above])
}
