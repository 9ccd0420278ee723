//! The few lane operations that depend on the instruction set.
//!
//! A code-block has one byte lane. Its 16-bit registers lie in a pair of vectors, in the order that
//! x86 unpacks and packs without crossing 128-bit blocks: see [`word_of`].

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

/// The lanes of the widest vector.
pub(super) const MAX_LANES: usize = 64;

/// A word for each byte lane.
pub(super) type Words<S> = [<S as Simd>::u16s; 2];

/// The index of a lane's word among the `lanes` that [`Words`] hold.
#[inline(always)]
pub(super) fn word_of(lane: usize, lanes: usize) -> usize {
    lane / 8 % 2 * (lanes / 2) + lane / 16 * 8 + lane % 8
}

/// Returns what the `x86` kernel makes of two vectors, if the level has one.
macro_rules! prefer {
    ($simd:ident.$level:ident(), $kernel:ident($a:expr, $b:expr)) => {
        #[cfg(target_arch = "x86_64")]
        if let Some(token) = $simd.level().$level() {
            return x86::back($simd, x86::$kernel(token, x86::native(token, $a), x86::native(token, $b)));
        }
    };
}

/// The entries of a table, for indices below 16.
#[inline(always)]
pub(super) fn lookup16<S: Simd>(simd: S, table: &[u8], index: S::u8s) -> S::u8s {
    S::u8s::block_splat(u8x16::from_slice(simd, table)).swizzle_dyn_within_blocks(index)
}

/// The entries of a table, for indices below 48. The top two bits of an index are ignored.
#[inline(always)]
pub(super) fn lookup48<S: Simd>(simd: S, table: &[u8; MAX_LANES], index: S::u8s) -> S::u8s {
    if S::u8s::LEN == MAX_LANES {
        return S::u8s::from_slice(simd, table).swizzle_dyn(index & 63);
    }
    let (low, index) = (index & 15, (index & 63).cast_signed());
    let first = lookup16(simd, &table[..16], low);
    let second = index.simd_gt(15).select(lookup16(simd, &table[16..32], low), first);
    index.simd_gt(31).select(lookup16(simd, &table[32..48], low), second)
}

/// Joins two bytes of each lane into a word.
#[inline(always)]
pub(super) fn join<S: Simd>(simd: S, low: S::u8s, high: S::u8s) -> Words<S> {
    [join_first(simd, low, high).bitcast(), join_second(simd, low, high).bitcast()]
}

#[inline(always)]
fn join_first<S: Simd>(simd: S, low: S::u8s, high: S::u8s) -> S::u8s {
    prefer!(simd.as_avx512(), unpack_low_512(low, high));
    prefer!(simd.as_avx2(), unpack_low_256(low, high));
    low.zip_low(high)
}

#[inline(always)]
fn join_second<S: Simd>(simd: S, low: S::u8s, high: S::u8s) -> S::u8s {
    prefer!(simd.as_avx512(), unpack_high_512(low, high));
    prefer!(simd.as_avx2(), unpack_high_256(low, high));
    low.zip_high(high)
}

/// Each lane's word, which must be below `0x8000`, saturated to a byte.
#[inline(always)]
pub(super) fn narrow<S: Simd>(simd: S, [first, second]: Words<S>) -> S::u8s {
    prefer!(simd.as_avx512(), pack_512(first, second));
    prefer!(simd.as_avx2(), pack_256(first, second));
    first.saturating_narrow(second)
}

/// A left shift of each word by its own count, below 16.
#[derive(Clone, Copy)]
pub(super) struct Shift<S: Simd>(S::u16s);

impl<S: Simd> Shift<S> {
    /// x86 shifts words by separate counts only from AVX-512 on; before it, they are multiplied.
    const MULTIPLIES: bool = cfg!(target_arch = "x86_64") && S::u8s::LEN < MAX_LANES;

    #[inline(always)]
    pub(super) fn new(simd: S, counts: S::u8s) -> [Self; 2] {
        const POWERS: [u8; 24] =
            [0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
        let [first, second] = if Self::MULTIPLIES {
            join(simd, lookup16(simd, &POWERS[8..], counts), lookup16(simd, &POWERS[..16], counts))
        } else {
            join(simd, counts, S::u8s::splat(simd, 0))
        };
        [Self(first), Self(second)]
    }

    /// Shifts in zeros.
    #[inline(always)]
    pub(super) fn apply(self, words: S::u16s) -> S::u16s {
        if Self::MULTIPLIES { words * self.0 } else { words << self.0 }
    }

    /// Shifts in the top bits of `next`.
    #[inline(always)]
    pub(super) fn funnel(self, simd: S, words: S::u16s, next: S::u16s) -> S::u16s {
        #[cfg(target_arch = "x86_64")]
        if let Some(token) = simd.level().as_avx512() {
            let (words, next) = (x86::native(token, words), x86::native(token, next));
            return x86::back(simd, x86::funnel_512(token, words, next, x86::native(token, self.0)));
        }
        self.apply(words) | self.overflow(simd, next)
    }

    /// The bits that leave each word.
    #[inline(always)]
    fn overflow(self, simd: S, words: S::u16s) -> S::u16s {
        prefer!(simd.as_avx2(), multiply_high_256(words, self.0));
        if Self::MULTIPLIES {
            S::u16s::from_fn(simd, |word| ((u32::from(words[word]) * u32::from(self.0[word])) >> 16) as u16)
        } else {
            (words >> 1) >> (self.0 ^ 15)
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        _mm256_mulhi_epu16, _mm256_packus_epi16, _mm256_unpackhi_epi8, _mm256_unpacklo_epi8,
        _mm512_packus_epi16, _mm512_shldv_epi16, _mm512_unpackhi_epi8, _mm512_unpacklo_epi8,
    };

    use fearless_simd::prelude::*;
    use fearless_simd::{Avx2, Avx512, kernel};

    /// A generic vector as the bytes of the level that it is known to have.
    #[inline(always)]
    pub(super) fn native<T: Simd, S: Simd>(token: T, vector: impl SimdBase<S>) -> T::u8s {
        T::u8s::from_slice(token, vector.to_bytes().as_slice())
    }

    /// The inverse of [`native`].
    #[inline(always)]
    pub(super) fn back<T: Simd, S: Simd, V: SimdBase<S>>(
        simd: S,
        bytes: impl SimdBase<T, Element = u8>,
    ) -> V {
        V::from_bytes(V::ByteVector::from_slice(simd, bytes.as_slice()))
    }

    macro_rules! kernels {
        ($($level:ident $name:ident($($argument:ident),*) = $intrinsic:ident;)*) => {$(
            kernel!(
                #[inline(always)]
                pub(super) fn $name(token: $level $(, $argument: <$level as Simd>::u8s)*) -> <$level as Simd>::u8s {
                    $intrinsic($($argument.into()),*).simd_into(token)
                }
            );
        )*};
    }

    kernels! {
        Avx2 unpack_low_256(a, b) = _mm256_unpacklo_epi8;
        Avx2 unpack_high_256(a, b) = _mm256_unpackhi_epi8;
        Avx2 pack_256(a, b) = _mm256_packus_epi16;
        Avx2 multiply_high_256(a, b) = _mm256_mulhi_epu16;
        Avx512 unpack_low_512(a, b) = _mm512_unpacklo_epi8;
        Avx512 unpack_high_512(a, b) = _mm512_unpackhi_epi8;
        Avx512 pack_512(a, b) = _mm512_packus_epi16;
        Avx512 funnel_512(a, b, counts) = _mm512_shldv_epi16;
    }
}
