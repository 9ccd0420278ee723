//! Applying stencils to fields.

use std::ops::{Add, Mul, Sub};

use super::stencil::{ABSENT, Stencil};
use super::{count_fields, for_batches};
use crate::decode::Sample;
use crate::{Error, Result};

/// A row of targets crosses the source's rows, which the processor cannot foresee. It is told this many ahead.
const AHEAD: usize = 64;

/// A [`Sample`] with arithmetic.
pub trait Real:
    Sample + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + From<f32> + Into<f64>
{
}

impl Real for f32 {}
impl Real for f64 {}

/// Interpolates each field of `points` values, by stencils whose parts are in two lists.
///
/// Corners that are missing or absent give their weight to the others.
pub fn interpolate<T: Real>(
    values: &[T],
    points: usize,
    (corners, fractions): (&[[u32; 4]], &[[f32; 3]]),
    out: &mut [T],
) -> Result<()> {
    count_fields(values.len(), points, out.len(), corners.len())?;
    if corners.len() != fractions.len() {
        return Err(Error::usage("each stencil needs both corners and fractions"));
    }
    for_batches(out, corners.len(), |field, first, batch| {
        let field = &values[field * points..][..points];
        let (corners, fractions) = (&corners[first..], &fractions[first..]);
        for (index, ((slot, own), fractions)) in batch.iter_mut().zip(corners).zip(fractions).enumerate() {
            if let Some(&[low, _, high, _]) = corners.get(index + AHEAD) {
                prefetch(field, low);
                prefetch(field, high);
            }
            *slot = blend(field, own, fractions);
        }
    })
}

/// Takes these positions of each field of `points` values; NaN for one that is absent.
pub fn pick<T: Real>(values: &[T], points: usize, positions: &[u32], out: &mut [T]) -> Result<()> {
    count_fields(values.len(), points, out.len(), positions.len())?;
    for_batches(out, positions.len(), |field, first, batch| {
        let field = &values[field * points..][..points];
        let positions = &positions[first..];
        for (index, (slot, &position)) in batch.iter_mut().zip(positions).enumerate() {
            if let Some(&later) = positions.get(index + AHEAD) {
                prefetch(field, later);
            }
            *slot = field.get(position as usize).copied().unwrap_or(T::NAN);
        }
    })
}

#[inline(always)]
fn prefetch<T>(field: &[T], position: u32) {
    let address = field.as_ptr().wrapping_add(position as usize);
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "there is no safe hint")]
    // SAFETY: every x86-64 has SSE, and a prefetch neither reads nor faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[inline(always)]
fn blend<T: Real>(field: &[T], corners: &[u32; 4], fractions: &[f32; 3]) -> T {
    let corner = |index: usize| field.get(corners[index] as usize);
    if let (Some(&a), Some(&b), Some(&c), Some(&d)) = (corner(0), corner(1), corner(2), corner(3)) {
        let (low, high) = (a + (b - a) * T::from(fractions[0]), c + (d - c) * T::from(fractions[1]));
        let value = low + (high - low) * T::from(fractions[2]);
        if !value.into().is_nan() || [a, b, c, d].iter().all(|&corner| corner.into().is_nan()) {
            return value;
        }
    } else if *corners == [ABSENT; 4] {
        return T::NAN;
    }
    blend_present(field, &Stencil { corners: *corners, fractions: *fractions })
}

#[cold]
fn blend_present<T: Real>(field: &[T], stencil: &Stencil) -> T {
    /// With less weight than this left, the place is on a missing point but for rounding.
    const LEAST_WEIGHT: f64 = 1e-3;
    let (mut sum, mut total) = (0.0, 0.0);
    for (corner, weight) in stencil.corners.into_iter().zip(stencil.weights()) {
        let value = field.get(corner as usize).map_or(f64::NAN, |&value| value.into());
        if weight > 0.0 && !value.is_nan() {
            sum += weight * value;
            total += weight;
        }
    }
    if total < LEAST_WEIGHT { T::NAN } else { T::from_f64(sum / total) }
}
