//! Packed integers to values.

use fearless_simd::prelude::*;

use super::Sample;
use super::bits::{self, MAX_VECTOR_WIDTH, Pattern, WINDOW};
use super::simd::{LANES, dispatch, register_bytes};
use super::sink::{MISSING, Packed};
use crate::grib::Headers;
use crate::{Error, Result};

/// `(R + X * 2^E) * 10^-D`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    pub(crate) reference: f64,
    /// A power of two, so that its products are exact and fusing them changes nothing.
    pub(crate) binary: f64,
    pub(crate) decimal: f64,
}

impl Scale {
    /// Leaves numbers as they are.
    pub(crate) const IDENTITY: Self = Self { reference: 0.0, binary: 1.0, decimal: 1.0 };

    /// R, E and D from their usual octets in either edition.
    pub(crate) fn parse(headers: &Headers<'_>) -> Result<Self> {
        let (reference, binary, decimal) = Self::octets(headers)?;
        let scale = Self { reference, binary: power(2.0, binary), decimal: power(10.0, -decimal) };
        if reference.is_finite() && scale.binary.is_normal() && scale.decimal.is_normal() {
            return Ok(scale);
        }
        Err(Error::damaged(format!(
            "the reference value {reference}, binary scale {binary} and decimal scale {decimal} give no numbers"
        )))
    }

    /// The scale of a field that has no bits for its values, under which every integer is its value.
    ///
    /// That is R in GRIB2, as writers store it and other readers take it, and `R * 10^-D` in GRIB1.
    pub(crate) fn constant(headers: &Headers<'_>) -> Result<Self> {
        let (reference, _, decimal) = Self::octets(headers)?;
        let decimal = if headers.edition == 1 { power(10.0, -decimal) } else { 1.0 };
        Ok(Self { reference, binary: 0.0, decimal })
    }

    fn octets(headers: &Headers<'_>) -> Result<(f64, i64, i64)> {
        let section = &headers.representation;
        if headers.edition == 1 {
            Ok((section.ibm(7)?, section.signed(5, 2)?, headers.product.signed(27, 2)?))
        } else {
            Ok((section.ieee(12)?, section.signed(16, 2)?, section.signed(18, 2)?))
        }
    }

    /// The value of one packed integer.
    #[inline(always)]
    pub(crate) fn apply(&self, integer: f64) -> f64 {
        (integer * self.binary + self.reference) * self.decimal
    }
}

/// `base^exponent` one step at a time, which gives the last bit that ecCodes does.
pub(crate) fn power(base: f64, exponent: i64) -> f64 {
    /// Enough steps to reach zero or infinity.
    const MAX_STEPS: u64 = 1100;
    let steps = 0..exponent.unsigned_abs().min(MAX_STEPS);
    steps.fold(1.0, |product, _| if exponent < 0 { product / base } else { product * base })
}

/// Integers below this many bits are exact in `f32`.
const SINGLE_BITS: u32 = f32::MANTISSA_DIGITS;

/// A [`Scale`] ready for blocks of integers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scaler {
    scale: Scale,
    /// Whether single precision gives the same bits for integers of up to [`SINGLE_BITS`].
    single: bool,
}

impl Scaler {
    pub(super) fn new<T: Sample>(scale: Scale) -> Self {
        // With no decimal scale, both terms are exact in `f32`. If their sum is exact in `f64`, it
        // is rounded once either way. It is when R's 24 bits lie within 28 places of X's.
        let Scale { reference, binary, decimal } = scale;
        let places = (reference / binary).abs();
        let single = size_of::<T>() == size_of::<f32>()
            && decimal == 1.0
            && (1e-30..1e30).contains(&binary)
            && f64::from(reference as f32) == reference
            && (reference == 0.0 || (0.125..1e15).contains(&places));
        Self { scale, single }
    }

    /// One value.
    #[inline(always)]
    pub(super) fn one<T: Sample>(&self, integer: f64) -> T {
        T::from_f64(self.scale.apply(integer))
    }

    pub(super) fn unsigned<T: Sample>(&self, integers: &[u32], out: &mut [T]) {
        if self.signed(bytemuck::cast_slice(integers), out) < 0 {
            out.iter_mut().zip(integers).for_each(|(out, &integer)| *out = self.one(f64::from(integer)));
        }
    }

    /// Returns the bits that any integer has set.
    pub(super) fn signed<T: Sample>(&self, integers: &[i32], out: &mut [T]) -> i32 {
        dispatch!(simd => self.block::<_, T, false>(simd, integers, out))
    }

    pub(super) fn signed_or_missing<T: Sample>(&self, integers: &[i32], out: &mut [T]) {
        dispatch!(simd => self.block::<_, T, true>(simd, integers, out));
    }

    #[inline(always)]
    fn block<S: Simd, T: Sample, const GAPS: bool>(self, simd: S, integers: &[i32], out: &mut [T]) -> i32 {
        if size_of::<T>() == size_of::<f32>() && self.single {
            let seen = self.convert::<S, T, GAPS, true>(simd, integers, out);
            if seen >> SINGLE_BITS == 0 {
                return seen;
            }
        }
        self.convert::<S, T, GAPS, false>(simd, integers, out)
    }

    /// A plain loop, since the compiler vectorises the conversions better than portable vectors can.
    #[inline(always)]
    fn convert<S: Simd, T: Sample, const GAPS: bool, const SINGLE: bool>(
        self,
        _: S,
        integers: &[i32],
        out: &mut [T],
    ) -> i32 {
        let Scale { reference, binary, decimal } = self.scale;
        let mut seen = 0;
        for (out, &integer) in out.iter_mut().zip(integers) {
            let value = if SINGLE {
                T::from_f64(f64::from(integer as f32 * binary as f32 + reference as f32))
            } else if register_bytes::<S>() > 16 {
                T::from_f64(f64::from(integer).mul_add(binary, reference) * decimal)
            } else {
                self.one(f64::from(integer))
            };
            let missing = GAPS && integer == MISSING;
            seen |= if missing { 0 } else { integer };
            *out = if missing { T::NAN } else { value };
        }
        seen
    }

    /// Unpacks and scales in one pass, so that the arithmetic overlaps the stores.
    pub(super) fn packed<T: Sample>(&self, packed: Packed<'_>, out: &mut [T]) {
        let vectorised = if packed.width > MAX_VECTOR_WIDTH { 0 } else { out.len() / LANES * LANES };
        let (vectors, rest) = out.split_at_mut(vectorised);
        if !vectors.is_empty() {
            dispatch!(simd => {
                if size_of::<T>() == size_of::<f32>() && self.single && packed.width <= SINGLE_BITS {
                    self.packed_vectors::<_, T, true>(simd, packed, vectors);
                } else {
                    self.packed_vectors::<_, T, false>(simd, packed, vectors);
                }
            });
        }
        for (index, out) in (vectorised..).zip(rest) {
            *out = self.one(f64::from(bits::read(packed.bytes, packed.skip(index).bit, packed.width)));
        }
    }

    #[inline(always)]
    fn packed_vectors<S: Simd, T: Sample, const SINGLE: bool>(
        self,
        simd: S,
        packed: Packed<'_>,
        out: &mut [T],
    ) {
        let pattern = Pattern::new(simd, packed.bit, packed.width);
        let (mut at, mut spare) = (packed.bit / 8, [0; WINDOW]);
        for out in out.as_chunks_mut::<LANES>().0 {
            let integers = pattern.unpack(bits::window(packed.bytes, at, &mut spare)).cast_signed();
            self.convert::<S, T, false, SINGLE>(simd, integers.as_slice(), out);
            at += pattern.stride();
        }
    }
}

/// Makes NaN of each value that equals a sentinel in single precision, whatever its own.
pub(super) fn mask_sentinels<T: Sample>(sentinels: &[f64], values: &mut [T]) {
    for pair in sentinels.chunks(2) {
        let (first, second) = (pair[0] as f32, pair[pair.len() - 1] as f32);
        dispatch!(simd => for value in values.iter_mut() {
            *value = if (value.to_f32() == first) | (value.to_f32() == second) { T::NAN } else { *value };
        });
    }
}
