//! The few lane operations that depend on the instruction set.
//!
//! A code-block has one byte lane. Its 16-bit registers lie in a pair of vectors, in whatever order
//! [`join`] and [`narrow`] find quickest.

use std::sync::atomic::{Ordering, compiler_fence};

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

/// The lanes of the widest vector.
pub(super) const MAX_LANES: usize = 64;

/// A word for each byte lane.
pub(super) type Words<S> = [<S as Simd>::u16s; 2];

/// Returns what an `x86` kernel makes of two vectors, if the level has one.
macro_rules! prefer {
    ($simd:ident, $kernel:ident($a:expr, $b:expr)) => {
        // This keeps `$simd` in use on targets that have no such kernels.
        let _ = $simd;
        #[cfg(target_arch = "x86_64")]
        if let Some(token) = $simd.level().as_avx512() {
            return x86::back(
                $simd,
                x86::avx512::$kernel(token, x86::native(token, $a), x86::native(token, $b)),
            );
        } else if let Some(token) = $simd.level().as_avx2() {
            return x86::back(
                $simd,
                x86::avx2::$kernel(token, x86::native(token, $a), x86::native(token, $b)),
            );
        }
    };
}

/// The entries that the low four bits of `index` name, or zero where its top bit is set.
#[inline(always)]
pub(super) fn lookup<S: Simd>(simd: S, table: &[u8; 16], index: S::u8s) -> S::u8s {
    let table = S::u8s::block_splat(u8x16::from_slice(simd, table));
    prefer!(simd, shuffle(table, index));
    top_bit::<S>(index).select(S::u8s::splat(simd, 0), table.swizzle_dyn_within_blocks(index & 15))
}

#[inline(always)]
pub(super) fn top_bit<S: Simd>(bytes: S::u8s) -> S::mask8s {
    bytes.cast_signed().simd_lt(0)
}

/// Has the compiler read memory afresh after this.
///
/// Where registers are few, it would otherwise copy what it has read to the stack, and the next
/// decision would wait for the copy.
#[inline(always)]
pub(super) fn reload<S: Simd>() {
    if S::u8s::LEN < MAX_LANES {
        compiler_fence(Ordering::SeqCst);
    }
}

/// `value` in the given lanes, and zero in the others.
#[inline(always)]
pub(super) fn only<S: Simd>(simd: S, lanes: S::mask8s, value: impl SimdInto<S::u8s, S>) -> S::u8s {
    lanes.select(value.simd_into(simd), S::u8s::splat(simd, 0))
}

/// Joins two bytes of each lane into a word.
#[inline(always)]
pub(super) fn join<S: Simd>(simd: S, low: S::u8s, high: S::u8s) -> Words<S> {
    [join_first(simd, low, high).bitcast(), join_second(simd, low, high).bitcast()]
}

#[inline(always)]
fn join_first<S: Simd>(simd: S, low: S::u8s, high: S::u8s) -> S::u8s {
    prefer!(simd, unpack_low(low, high));
    low.zip_low(high)
}

#[inline(always)]
fn join_second<S: Simd>(simd: S, low: S::u8s, high: S::u8s) -> S::u8s {
    prefer!(simd, unpack_high(low, high));
    low.zip_high(high)
}

/// Each lane's word as a byte, saturated as a signed number.
#[inline(always)]
pub(super) fn narrow<S: Simd>(simd: S, first: S::u16s, second: S::u16s) -> S::u8s {
    prefer!(simd, pack(first, second));
    first.cast_signed().saturating_narrow(second.cast_signed()).bitcast()
}

/// The high words of the products.
#[inline(always)]
pub(super) fn multiply_high<S: Simd>(simd: S, a: S::u16s, b: S::u16s) -> S::u16s {
    prefer!(simd, multiply_high(a, b));
    S::u16s::from_fn(simd, |word| ((u32::from(a[word]) * u32::from(b[word])) >> 16) as u16)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use fearless_simd::prelude::*;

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
        ($module:ident, $level:ident: $($name:ident = $intrinsic:ident),*) => {
            pub(super) mod $module {
                use fearless_simd::prelude::*;

                type Bytes = <fearless_simd::$level as Simd>::u8s;

                $(fearless_simd::kernel!(
                    #[inline(always)]
                    pub(in super::super) fn $name(token: $level, a: Bytes, b: Bytes) -> Bytes {
                        std::arch::x86_64::$intrinsic(a.into(), b.into()).simd_into(token)
                    }
                );)*
            }
        };
    }

    kernels!(avx2, Avx2:
        shuffle = _mm256_shuffle_epi8,
        unpack_low = _mm256_unpacklo_epi8,
        unpack_high = _mm256_unpackhi_epi8,
        pack = _mm256_packs_epi16,
        multiply_high = _mm256_mulhi_epu16
    );
    kernels!(avx512, Avx512:
        shuffle = _mm512_shuffle_epi8,
        unpack_low = _mm512_unpacklo_epi8,
        unpack_high = _mm512_unpackhi_epi8,
        pack = _mm512_packs_epi16,
        multiply_high = _mm512_mulhi_epu16
    );
}
