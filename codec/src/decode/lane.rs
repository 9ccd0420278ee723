//! The two integers that kernels are generic in. Most fields fit the narrow one, which halves the work.

use fearless_simd::prelude::*;
use fearless_simd::{SimdIntElement, u8x16, u8x32, u8x64, u16x8, u16x16, u16x32, u32x8, u32x16};

use super::bits::{MAX_VECTOR_WIDTH, Pattern, WINDOW};

/// `u16` or `u32`. Arithmetic on its vectors wraps.
pub(super) trait Lane: SimdIntElement<Unsigned = Self> + bytemuck::Pod + Into<u32> {
    /// 64 bytes of lanes.
    type Vector<S: Simd>: SimdInt<S, Element = Self, Unsigned = Self::Vector<S>>;
    /// 32 bytes of lanes.
    type Pair<S: Simd>: SimdInt<S, Element = Self, ByteVector = u8x32<S>>;
    /// How to unpack one [`Self::Vector`].
    type Pattern<S: Simd>: Copy;

    /// The lanes in a [`Self::Vector`].
    const LANES: usize = WINDOW / size_of::<Self>();
    /// The widest value that a pattern unpacks.
    const MAX_WIDTH: u32;
    /// The highest bit, which alone marks a missing value.
    const SIGN: Self;

    fn truncate(number: u32) -> Self;

    /// For values of at most [`Self::MAX_WIDTH`] bits, the first of them at `bit`.
    fn pattern<S: Simd>(simd: S, bit: usize, width: u32) -> Self::Pattern<S>;

    /// The values that start in the window's first byte. `SHORT` promises at most [`SHORT_WIDTH`] bits.
    fn unpack<S: Simd, const SHORT: bool>(
        pattern: &Self::Pattern<S>,
        window: &[u8; WINDOW],
    ) -> Self::Vector<S>;

    /// The vector that has the bytes from `first` on, a lane each.
    fn widen<S: Simd>(bytes: u8x32<S>, first: usize) -> Self::Vector<S>;

    /// Interleaves the low halves, and the high halves, of each block of 16 bytes.
    fn interleave<S: Simd>(a: Self::Pair<S>, b: Self::Pair<S>) -> [Self::Pair<S>; 2];
}

/// The widest value that two bytes hold whichever bit it starts at.
pub(super) const SHORT_WIDTH: u32 = 9;

/// Portable vectors interleave across blocks, which on x86 takes twice the work.
macro_rules! interleave {
    ($a:ident, $b:ident, $low:ident, $high:ident) => {{
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = $a.simd.level().as_avx2() {
            use std::arch::x86_64::{__m256i, $high, $low};
            fearless_simd::kernel!(
                #[inline(always)]
                fn unpack(avx2: Avx2, a: __m256i, b: __m256i) -> [__m256i; 2] {
                    [$low(a, b), $high(a, b)]
                }
            );
            let [low, high] = unpack(avx2, $a.into(), $b.into());
            return [low.simd_into($a.simd), high.simd_into($a.simd)];
        }
        let ((a0, a1), (b0, b1)) = ($a.split(), $b.split());
        let ((low0, high0), (low1, high1)) = (a0.interleave(b0), a1.interleave(b1));
        [low0.combine(low1), high0.combine(high1)]
    }};
}

impl Lane for u32 {
    type Vector<S: Simd> = u32x16<S>;
    type Pair<S: Simd> = u32x8<S>;
    type Pattern<S: Simd> = Pattern<S>;

    const MAX_WIDTH: u32 = MAX_VECTOR_WIDTH;
    const SIGN: Self = 1 << 31;

    #[inline(always)]
    fn truncate(number: u32) -> Self {
        number
    }

    #[inline(always)]
    fn pattern<S: Simd>(simd: S, bit: usize, width: u32) -> Pattern<S> {
        Pattern::new(simd, bit, width)
    }

    #[inline(always)]
    fn unpack<S: Simd, const SHORT: bool>(pattern: &Pattern<S>, window: &[u8; WINDOW]) -> u32x16<S> {
        pattern.unpack(window)
    }

    #[inline(always)]
    fn widen<S: Simd>(bytes: u8x32<S>, first: usize) -> u32x16<S> {
        let (low, high) = bytes.widen();
        let (low, high) = if first == 0 { low } else { high }.widen();
        low.combine(high)
    }

    #[inline(always)]
    fn interleave<S: Simd>(a: u32x8<S>, b: u32x8<S>) -> [u32x8<S>; 2] {
        interleave!(a, b, _mm256_unpacklo_epi32, _mm256_unpackhi_epi32)
    }
}

/// Eight values fill whole bytes, so each block of lanes has the same pattern: a shuffle fetches the
/// bytes that a value lies in, a product moves it to the top of its lane, and a shift brings it down.
#[derive(Clone, Copy)]
pub(super) struct NarrowPattern<S: Simd> {
    first_bytes: u8x64<S>,
    third_byte: u8x64<S>,
    factors: u16x32<S>,
    width: u32,
}

/// The two shuffles and the factors of one block.
#[repr(align(64))]
struct BlockPattern([[u16; 8]; 3]);

/// By `8 * width + bit % 8`. The factors of width 0 are zero.
static BLOCK_PATTERNS: [BlockPattern; 128] = {
    let mut patterns = [const { BlockPattern([[0; 8]; 3]) }; 128];
    let mut entry = 64;
    while entry < 8 * patterns.len() {
        let (width, phase, lane) = (entry / 64, entry / 8 % 8, entry % 8);
        let bit = (phase + lane * width) as u16;
        let [first_bytes, third_byte, factors] = &mut patterns[entry / 8].0;
        first_bytes[lane] = u16::from_le_bytes([bit as u8 / 8 + 1, bit as u8 / 8]);
        // The one value whose third byte is past the block starts a byte, and so takes nothing from it.
        third_byte[lane] = u16::from_le_bytes([(bit as u8 / 8 + 2) % 16, bit as u8 / 8 + 1]);
        factors[lane] = 1 << (bit % 8);
        entry += 1;
    }
    patterns
};

impl Lane for u16 {
    type Vector<S: Simd> = u16x32<S>;
    type Pair<S: Simd> = u16x16<S>;
    type Pattern<S: Simd> = NarrowPattern<S>;

    const MAX_WIDTH: u32 = 15;
    const SIGN: Self = 1 << 15;

    #[inline(always)]
    fn truncate(number: u32) -> Self {
        number as u16
    }

    #[inline(always)]
    fn pattern<S: Simd>(simd: S, bit: usize, width: u32) -> NarrowPattern<S> {
        // The remainder changes nothing, but shows the compiler that loads stay in the window.
        let width = width % 16;
        let [first_bytes, third_byte, factors] = &BLOCK_PATTERNS[8 * width as usize + bit % 8].0;
        NarrowPattern {
            first_bytes: u16x32::block_splat(u16x8::load_array_ref(simd, first_bytes)).to_bytes(),
            third_byte: u16x32::block_splat(u16x8::load_array_ref(simd, third_byte)).to_bytes(),
            factors: u16x32::block_splat(u16x8::load_array_ref(simd, factors)),
            width,
        }
    }

    #[inline(always)]
    fn unpack<S: Simd, const SHORT: bool>(pattern: &NarrowPattern<S>, window: &[u8; WINDOW]) -> u16x32<S> {
        let &NarrowPattern { first_bytes, third_byte, factors, width } = pattern;
        let (simd, step) = (factors.simd, width as usize);
        let bytes = two_blocks(simd, window, step).combine(two_blocks(simd, &window[2 * step..], step));
        let mut top = u16x32::from_bytes(bytes.swizzle_dyn_within_blocks(first_bytes)) * factors;
        if !SHORT {
            top |= (u16x32::from_bytes(bytes.swizzle_dyn_within_blocks(third_byte)) * factors) >> 8;
        }
        top >> (width.wrapping_neg() % 16)
    }

    #[inline(always)]
    fn widen<S: Simd>(bytes: u8x32<S>, _: usize) -> u16x32<S> {
        let (low, high) = bytes.widen();
        low.combine(high)
    }

    #[inline(always)]
    fn interleave<S: Simd>(a: u16x16<S>, b: u16x16<S>) -> [u16x16<S>; 2] {
        interleave!(a, b, _mm256_unpacklo_epi16, _mm256_unpackhi_epi16)
    }
}

#[inline(always)]
fn two_blocks<S: Simd>(simd: S, bytes: &[u8], second: usize) -> u8x32<S> {
    u8x16::from_slice(simd, &bytes[..16]).combine(u8x16::from_slice(simd, &bytes[second..second + 16]))
}
