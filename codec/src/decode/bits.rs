//! Big-endian integers of any width, from any bit. Bits past the end of a slice read as zero, so
//! callers check lengths once, beforehand.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x64, u32x8};

use super::simd::{LANES, Vector, dispatch, lane_numbers, register_bytes};

/// The widest value that four bytes hold whichever bit it starts at.
pub(crate) const MAX_VECTOR_WIDTH: u32 = 25;
/// The bytes that [`Pattern::unpack`] may touch.
pub(crate) const WINDOW: usize = 64;

/// The `N` bytes from `at`.
#[inline(always)]
pub(crate) fn window<'a, const N: usize>(bytes: &'a [u8], at: usize, spare: &'a mut [u8; N]) -> &'a [u8; N] {
    match bytes.get(at..at.wrapping_add(N)).and_then(<[u8]>::first_chunk) {
        Some(whole) => whole,
        None => pad(bytes, at, spare),
    }
}

#[cold]
#[inline(never)]
fn pad<'a, const N: usize>(bytes: &[u8], at: usize, spare: &'a mut [u8; N]) -> &'a [u8; N] {
    let rest = bytes.get(at..).unwrap_or_default();
    *spare = [0; N];
    spare[..rest.len()].copy_from_slice(rest);
    spare
}

/// The bits from `bit` on, the first of them highest. At least 57 are valid; the others are zero.
#[inline(always)]
pub(crate) fn peek(bytes: &[u8], bit: usize) -> u64 {
    let at = bit / 8;
    let word = match bytes.get(at..at + 8).and_then(<[u8]>::first_chunk) {
        Some(whole) => *whole,
        None => *pad(bytes, at, &mut [0; 8]),
    };
    u64::from_be_bytes(word) << (bit % 8)
}

/// One value of up to 32 bits.
#[inline(always)]
pub(crate) fn read(bytes: &[u8], bit: usize, width: u32) -> u32 {
    (peek(bytes, bit) >> 32 >> (32 - width)) as u32
}

/// One value of up to 64 bits.
#[inline]
pub(crate) fn read_wide(bytes: &[u8], bit: usize, width: u32) -> u64 {
    let (high, low) = (width / 2, width - width / 2);
    u64::from(read(bytes, bit, high)) << low | u64::from(read(bytes, bit + high as usize, low))
}

/// The lowest `width` bits set, for widths up to 32.
#[inline(always)]
pub(crate) fn ones(width: u32) -> u32 {
    ((1u64 << width) - 1) as u32
}

/// Fills `out` with consecutive values of up to 32 bits.
pub(crate) fn unpack(bytes: &[u8], bit: usize, width: u32, out: &mut [u32]) {
    unpack_scaled(bytes, bit, width, (0, 1), out);
}

/// [`unpack`], giving `base + increment * value`, which wraps.
pub(crate) fn unpack_scaled(
    bytes: &[u8],
    bit: usize,
    width: u32,
    (base, increment): (u32, u32),
    out: &mut [u32],
) {
    dispatch!(simd => {
        unpack_with(simd, bytes, bit, width, out);
        if (base, increment) != (0, 1) {
            for value in out {
                *value = value.wrapping_mul(increment).wrapping_add(base);
            }
        }
    });
}

/// [`unpack`], inside a kernel.
#[inline(always)]
pub(crate) fn unpack_with<S: Simd>(simd: S, bytes: &[u8], bit: usize, width: u32, out: &mut [u32]) {
    if width > MAX_VECTOR_WIDTH {
        return unpack_wide(simd, bytes, bit, width, out);
    }
    let (pattern, mut at, mut spare) = (Pattern::new(simd, bit, width), bit / 8, [0; WINDOW]);
    let (vectors, rest) = out.as_chunks_mut::<LANES>();
    for vector in vectors {
        pattern.unpack(window(bytes, at, &mut spare)).store_array(vector);
        at += pattern.stride();
    }
    if !rest.is_empty() {
        rest.copy_from_slice(&pattern.unpack(window(bytes, at, &mut spare)).as_slice()[..rest.len()]);
    }
}

/// [`unpack_with`] for values that may lie in five bytes: the last comes from a second shuffle.
#[inline(always)]
fn unpack_wide<S: Simd>(simd: S, bytes: &[u8], bit: usize, width: u32, out: &mut [u32]) {
    let bit_of = |lane: usize| bit % 8 + lane * width as usize;
    let [a, b, c, d] = [0, 4, 8, 12].map(|lane| (bit_of(lane) / 8).min(WINDOW - 16));
    let bits = Vector::from_fn(simd, |lane| (bit_of(lane) - bit_of(lane / 4 * 4) / 8 * 8) as u32);
    let (shuffle, shifts) = (((bits >> 3) * EACH_BYTE + BIG_ENDIAN).to_bytes(), bits & 7);
    let (vectors, rest) = out.as_chunks_mut::<LANES>();
    let (mut at, mut spare) = (bit / 8, [0; WINDOW]);
    for vector in vectors {
        let mut top = Vector::splat(simd, 0);
        for byte in 0..2 {
            let window = window(bytes, at + byte, &mut spare);
            let low = block(simd, window, a).combine(block(simd, window, b));
            let blocks = low.combine(block(simd, window, c).combine(block(simd, window, d)));
            top |=
                Vector::from_bytes(blocks.swizzle_dyn_within_blocks(shuffle)) << shifts >> (8 * byte as u32);
        }
        (top >> (u32::BITS - width)).store_array(vector);
        at += 2 * width as usize;
    }
    unpack_singly(bytes, 8 * at + bit % 8, width, rest);
}

/// [`unpack`] with no vectors, for wide or few values.
#[inline(never)]
pub(crate) fn unpack_singly(bytes: &[u8], bit: usize, width: u32, out: &mut [u32]) {
    for (index, value) in out.iter_mut().enumerate() {
        *value = read(bytes, bit + index * width as usize, width);
    }
}

/// How to unpack sixteen values at once: a byte shuffle gives each lane the four bytes that its
/// value starts in, and a shift and a mask isolate it.
///
/// Sixteen values fill whole bytes, so one pattern serves a whole run of one width.
#[derive(Clone, Copy)]
pub(crate) struct Pattern<S: Simd> {
    shuffle: u8x64<S>,
    shifts: Vector<S>,
    mask: Vector<S>,
    width: usize,
    phase: usize,
    /// The byte that the fifth value starts in.
    fifth: usize,
}

/// The shuffle and the shifts of eight lanes, for shuffles that stay within 16 bytes.
#[repr(align(64))]
struct NarrowPattern([[u32; 8]; 2]);

/// Added to the number of a byte in each byte of a lane, it selects a big-endian word.
const BIG_ENDIAN: u32 = 0x0001_0203;
const EACH_BYTE: u32 = 0x0101_0101;

/// By `8 * width + bit % 8`.
static NARROW_PATTERNS: [NarrowPattern; 256] = {
    let mut patterns = [const { NarrowPattern([[0; 8]; 2]) }; 256];
    let mut entry = 0;
    while entry < 8 * 8 * (MAX_VECTOR_WIDTH + 1) {
        let (width, phase, lane) = (entry / 64, entry / 8 % 8, entry % 8);
        let bit = (phase + lane / 4 * 4 * width) % 8 + lane % 4 * width;
        let [shuffle, shifts] = &mut patterns[entry as usize / 8].0;
        shuffle[lane as usize] = bit / 8 * EACH_BYTE + BIG_ENDIAN;
        shifts[lane as usize] = 32 - width - bit % 8;
        entry += 1;
    }
    patterns
};

impl<S: Simd> Pattern<S> {
    /// For values of at most [`MAX_VECTOR_WIDTH`] bits, the first of them at `bit`.
    #[inline(always)]
    pub(crate) fn new(simd: S, bit: usize, width: u32) -> Self {
        let phase = (bit % 8) as u32;
        let (shuffle, shifts) = if register_bytes::<S>() == WINDOW {
            let bits = lane_numbers(simd) * width + phase;
            let lowest_byte = (lane_numbers(simd) & 3) * (4 * EACH_BYTE);
            let bytes: Vector<S> = (bits >> 3).swizzle_dyn_within_blocks(lowest_byte.to_bytes());
            (bytes + BIG_ENDIAN, Vector::splat(simd, 32 - width) - (bits & 7))
        } else {
            let [shuffle, shifts] = &NARROW_PATTERNS[(8 * width + phase) as usize % 256].0;
            let (shuffle, shifts) =
                (u32x8::load_array_ref(simd, shuffle), u32x8::load_array_ref(simd, shifts));
            (shuffle.combine(shuffle), shifts.combine(shifts))
        };
        Self {
            shuffle: shuffle.to_bytes(),
            shifts,
            mask: Vector::splat(simd, ones(width)),
            phase: bit % 8,
            // The remainders change nothing, but show the compiler that loads stay in the window.
            width: width as usize % 32,
            fifth: (phase + 4 * width) as usize / 8 % 16,
        }
    }

    /// The bytes from one vector of values to the next.
    #[inline(always)]
    pub(crate) fn stride(&self) -> usize {
        2 * self.width
    }

    /// The sixteen values that start in the window's first byte.
    #[inline(always)]
    pub(crate) fn unpack(&self, window: &[u8; WINDOW]) -> Vector<S> {
        let simd = self.shuffle.simd;
        if register_bytes::<S>() == 16 && !cfg!(target_arch = "aarch64") {
            return self.unpack_without_shuffles(window);
        }
        let words = if register_bytes::<S>() == WINDOW {
            u8x64::load_array_ref(simd, window).swizzle_dyn(self.shuffle)
        } else {
            let low = block(simd, window, 0).combine(block(simd, window, self.fifth));
            let high = block(simd, window, self.width).combine(block(simd, window, self.width + self.fifth));
            low.combine(high).swizzle_dyn_within_blocks(self.shuffle)
        };
        (Vector::from_bytes(words) >> self.shifts) & self.mask
    }

    #[inline(always)]
    fn unpack_without_shuffles(&self, window: &[u8; WINDOW]) -> Vector<S> {
        let mut values = [0; LANES];
        unpack_singly(window, self.phase, self.width as u32, &mut values);
        Vector::load_array(self.shuffle.simd, values)
    }
}

#[inline(always)]
fn block<S: Simd>(simd: S, window: &[u8; WINDOW], at: usize) -> u8x16<S> {
    u8x16::from_slice(simd, &window[at..at + 16])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::simd::at_every_level;

    fn bit_by_bit(bytes: &[u8], bit: usize, width: u32) -> u64 {
        let bit_at = |at: usize| bytes.get(at / 8).map_or(0, |byte| byte >> (7 - at % 8) & 1);
        (bit..bit + width as usize).fold(0, |value, at| value << 1 | u64::from(bit_at(at)))
    }

    #[test]
    fn every_width_unpacks_from_every_bit_and_past_the_end() {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<u8> = (0..150).map(|_| random.u8(..)).collect();
        for (width, bit) in (0..=32).flat_map(|width| (0..9).map(move |bit| (width, bit))) {
            let expected: Vec<u32> =
                (0..77).map(|index| bit_by_bit(&bytes, bit + index * width as usize, width) as u32).collect();
            at_every_level(|| {
                let mut out = vec![u32::MAX; expected.len()];
                unpack(&bytes, bit, width, &mut out);
                assert_eq!(out, expected, "width {width} from bit {bit}");
            });
            assert_eq!(read_wide(&bytes, bit, 2 * width), bit_by_bit(&bytes, bit, 2 * width));
        }
    }
}
