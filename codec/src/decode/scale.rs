//! Packed integers to values.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x16, i32x16, mask32x16};

use super::Sample;
use super::bits::{self, MAX_VECTOR_WIDTH, Pattern, WINDOW};
use super::simd::{LANES, dispatch, register_bytes};
use super::sink::{BLOCK, MISSING, Offsets, Packed};
use crate::message::Headers;
use crate::{Error, Result};

/// `(R + X * 2^E) * 10^-D`.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub reference: f64,
    /// A power of two, so that its products are exact and fusing them changes nothing.
    pub binary: f64,
    pub decimal: f64,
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

// The ways to work out a value, which give equal bits where each is allowed.
const DOUBLE: u8 = 0;
const SINGLE: u8 = 1;
const SINGLE_WITH_DECIMAL: u8 = 2;

/// Runs `body` with `WAY` as the quickest way that is exact for integers of up to `magnitude`.
macro_rules! by_quickest_way {
    ($scaler:ident, $magnitude:expr, $simd:ident, $way:ident => $body:expr) => {
        dispatch!($simd => match $scaler.way::<_, T>($simd, $magnitude) {
            SINGLE => { const $way: u8 = SINGLE; $body }
            SINGLE_WITH_DECIMAL => { const $way: u8 = SINGLE_WITH_DECIMAL; $body }
            _ => { const $way: u8 = DOUBLE; $body }
        })
    };
}

/// A [`Scale`] ready for blocks of integers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scaler {
    scale: Scale,
    /// Single precision gives the same bits as double for integers of less than this magnitude.
    single_limit: u32,
    /// The binary factor, the reference, and two numbers that add up to the decimal factor.
    singles: [f32; 4],
}

impl Scaler {
    pub(super) fn new(scale: Scale) -> Self {
        let Scale { reference, binary, decimal } = scale;
        let singles =
            [binary, reference, decimal, decimal - f64::from(decimal as f32)].map(|number| number as f32);
        Self { scale, single_limit: single_limit(scale), singles }
    }

    /// One value.
    #[inline(always)]
    fn one<T: Sample>(&self, integer: f64) -> T {
        T::from_f64(self.scale.apply(integer))
    }

    /// One value, which may be [`MISSING`] if `gaps`.
    #[inline(always)]
    fn one_signed<T: Sample>(&self, integer: i32, gaps: bool) -> T {
        if gaps && integer == MISSING { T::NAN } else { self.one(f64::from(integer)) }
    }

    pub(super) fn unsigned<T: Sample>(&self, integers: &[u32], out: &mut [T]) {
        let integers = &integers[..out.len()];
        let seen = dispatch!(simd => integers.iter().fold(0, |seen, integer| seen | integer));
        if i32::try_from(seen).is_ok() {
            return self.signed_within::<T, false>(seen, bytemuck::cast_slice(integers), out);
        }
        dispatch!(simd => {
            let scaler = *self;
            out.iter_mut().zip(integers).for_each(|(out, &integer)| *out = scaler.one(f64::from(integer)));
        });
    }

    /// With `GAPS`, [`MISSING`] is missing.
    pub(super) fn signed<T: Sample, const GAPS: bool>(&self, integers: &[i32], out: &mut [T]) {
        let integers = &integers[..out.len()];
        let magnitude = |integer: i32| if GAPS && integer == MISSING { 0 } else { integer.unsigned_abs() };
        let seen = dispatch!(simd => integers.iter().fold(0, |seen, &integer| seen | magnitude(integer)));
        self.signed_within::<T, GAPS>(seen, integers, out);
    }

    /// [`Self::signed`] for integers of up to `magnitude`.
    fn signed_within<T: Sample, const GAPS: bool>(&self, magnitude: u32, integers: &[i32], out: &mut [T]) {
        if out.len() < LANES {
            out.iter_mut().zip(integers).for_each(|(out, &integer)| *out = self.one_signed(integer, GAPS));
            return;
        }
        by_quickest_way!(self, magnitude, simd, WAY => {
            let scaler = *self;
            for_each_vector(integers, out, #[inline(always)] |integers, out| {
                let integers = i32x16::load_array_ref(simd, integers);
                scaler.vector::<_, T, WAY>(integers, GAPS.then_some(integers.simd_eq(MISSING)), out);
            });
        });
    }

    pub(super) fn offsets<T: Sample>(&self, offsets: Offsets<'_>, out: &mut [T]) {
        let values = &offsets.values[..out.len()];
        if out.len() < LANES {
            for (out, &offset) in out.iter_mut().zip(values) {
                *out = self.one_signed(offsets.integer(offset), offsets.has_missing);
            }
        } else if offsets.has_missing {
            self.offset_vectors::<T, true>(offsets.base, values, out);
        } else {
            self.offset_vectors::<T, false>(offsets.base, values, out);
        }
    }

    fn offset_vectors<T: Sample, const GAPS: bool>(&self, base: i32, offsets: &[i16], out: &mut [T]) {
        by_quickest_way!(self, base.unsigned_abs() + (1 << 15), simd, WAY => {
            let (scaler, base) = (*self, i32x16::splat(simd, base));
            for_each_vector(offsets, out, #[inline(always)] |offsets, out| {
                let (low, high) = i16x16::load_array_ref(simd, offsets).split();
                let ((a, b), (c, d)) = (low.widen(), high.widen());
                let offsets = a.combine(b).combine(c.combine(d));
                scaler.vector::<_, T, WAY>(offsets + base, GAPS.then_some(offsets.simd_eq(i32::from(i16::MIN))), out);
            });
        });
    }

    /// Unpacks and scales in one pass, so that the arithmetic overlaps the stores.
    pub(super) fn packed<T: Sample>(&self, packed: Packed<'_>, out: &mut [T]) {
        if packed.width > MAX_VECTOR_WIDTH {
            let mut block = [0; BLOCK];
            for (start, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
                bits::unpack(packed.bytes, packed.skip(start).bit, packed.width, &mut block[..out.len()]);
                self.unsigned(&block, out);
            }
            return;
        }
        let vectorised = out.len() / LANES * LANES;
        let (vectors, rest) = out.split_at_mut(vectorised);
        if !vectors.is_empty() {
            by_quickest_way!(self, bits::ones(packed.width), simd, WAY => {
                let (scaler, bytes, pattern) = (*self, packed.bytes, Pattern::new(simd, packed.bit, packed.width));
                let (mut at, mut spare) = (packed.bit / 8, [0; WINDOW]);
                for out in vectors.as_chunks_mut::<LANES>().0 {
                    scaler.vector::<_, T, WAY>(pattern.unpack(bits::window(bytes, at, &mut spare)).cast_signed(), None, out);
                    at += pattern.stride();
                }
            });
        }
        for (index, out) in (vectorised..).zip(rest) {
            *out = self.one(f64::from(bits::read(packed.bytes, packed.skip(index).bit, packed.width)));
        }
    }

    #[inline(always)]
    fn way<S: Simd, T: Sample>(&self, _: S, magnitude: u32) -> u8 {
        match size_of::<T>() == size_of::<f32>() && magnitude < self.single_limit {
            true if self.scale.decimal == 1.0 => SINGLE,
            true if fuses::<S>() => SINGLE_WITH_DECIMAL,
            _ => DOUBLE,
        }
    }

    #[inline(always)]
    fn vector<S: Simd, T: Sample, const WAY: u8>(
        &self,
        integers: i32x16<S>,
        missing: Option<mask32x16<S>>,
        out: &mut [T; LANES],
    ) {
        let simd = integers.simd;
        let mut values = if WAY == DOUBLE {
            let Scale { reference, binary, decimal } = self.scale;
            // A plain loop, since the compiler vectorises these conversions better than portable vectors can.
            let mut values = [T::NAN; LANES];
            for (value, &integer) in values.iter_mut().zip(integers.as_slice()) {
                let integer = f64::from(integer);
                *value = if fuses::<S>() {
                    T::from_f64(integer.mul_add(binary, reference) * decimal)
                } else {
                    self.one(integer)
                };
            }
            if size_of::<T>() != size_of::<f32>() {
                let missing = missing.unwrap_or(mask32x16::splat(simd, false)).to_vector().to_array();
                for ((out, value), missing) in out.iter_mut().zip(values).zip(missing) {
                    *out = if missing == 0 { value } else { T::NAN };
                }
                return;
            }
            f32x16::from_slice(simd, bytemuck::cast_slice(&values))
        } else {
            // The product is exact, so it does not matter whether the level fuses it.
            integers.to_float::<f32x16<S>>().mul_add(self.singles[0], self.singles[1])
        };
        if WAY == SINGLE_WITH_DECIMAL {
            values = values.mul_add(self.singles[2], values * self.singles[3]);
        }
        if let Some(missing) = missing {
            values = missing.select(f32x16::splat(simd, f32::NAN), values);
        }
        values.store_slice(bytemuck::cast_slice_mut(out));
    }
}

/// Pairs up whole vectors of two slices of equal length. The last may overlap the one before it.
#[inline(always)]
fn for_each_vector<I, T>(input: &[I], out: &mut [T], mut convert: impl FnMut(&[I; LANES], &mut [T; LANES])) {
    for (input, out) in input.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
        convert(input, out);
        // Without this the compiler vectorises across rounds, with AVX-512's slow gathers and scatters.
        std::hint::black_box(());
    }
    if let Some((input, out)) = input.last_chunk().zip(out.last_chunk_mut()) {
        convert(input, out);
    }
}

/// Whether the level has a fused multiply-add.
#[inline(always)]
const fn fuses<S: Simd>() -> bool {
    register_bytes::<S>() > 16 || cfg!(target_arch = "aarch64")
}

/// As [`Scaler::single_limit`].
///
/// With no decimal scale, both terms are exact in `f32`, and rounding their sum to 53 bits first
/// never changes its rounding to 24. With one, the sum must be exact in `f32` too. Its product with
/// two `f32` that add up to the factor is then good to 46 bits, while no quotient by at most 10^8 lies
/// within 44 bits of a tie, and a product with such a power is exact.
fn single_limit(Scale { reference, binary, decimal }: Scale) -> u32 {
    const EXACT: f64 = (1u32 << f32::MANTISSA_DIGITS) as f64;
    const MAX_DECIMAL_SCALE: i64 = 8;
    // Far from overflow and underflow.
    let moderate = |number: f64| (1e-18..1e18).contains(&number.abs());
    if !moderate(binary)
        || f64::from(reference as f32) != reference
        || !(reference == 0.0 || moderate(reference))
    {
        return 0;
    }
    if decimal == 1.0 {
        return EXACT as u32;
    }
    let exponent = decimal.log10().round() as i64;
    if exponent.abs() > MAX_DECIMAL_SCALE || power(10.0, exponent) != decimal {
        return 0;
    }
    // The sum is a multiple of this, and exact while it is at most 2^24 times as much.
    let significand = reference.to_bits() | 1 << 52;
    let odd_part = (significand << 11 >> 11 >> significand.trailing_zeros()) as f64;
    let unit = if reference == 0.0 { binary } else { binary.min(reference.abs() / odd_part) };
    ((EXACT * unit - reference.abs()) / binary) as u32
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
