//! Applying stencils to fields.

use std::ops::{Add, Mul, Sub};

use super::stencil::{ABSENT, Stencil};
use super::{count_fields, for_batches};
use crate::decode::Sample;
use crate::{Error, Result};

/// How many targets ahead their corners are prefetched. A row of targets crosses the source's rows, in a pattern
/// that the processor cannot predict.
const AHEAD: usize = 64;

/// A [`Sample`] with arithmetic.
pub(crate) trait Real:
    Sample + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + From<f32> + Into<f64>
{
}

impl Real for f32 {}
impl Real for f64 {}

/// Interpolates each field of `points` values, by stencils whose parts are in two lists.
///
/// Corners that are missing or absent give their weight to the others. If the values are angles, `circle` is
/// a full turn, and they are blended the short way round it.
pub(super) fn interpolate<T: Real>(
    values: &[T],
    points: usize,
    (corners, fractions): (&[[u32; 4]], &[[f32; 3]]),
    circle: Option<f64>,
    out: &mut [T],
) -> Result<()> {
    count_fields(values.len(), points, out.len(), corners.len())?;
    if corners.len() != fractions.len() {
        return Err(Error::usage("each stencil needs both corners and fractions"));
    }
    for_batches(out, corners.len(), |field, first, batch| {
        let field = &values[field * points..][..points];
        let (corners, fractions) = (&corners[first..], &fractions[first..]);
        if let Some(circle) = circle {
            for ((slot, &corners), &fractions) in batch.iter_mut().zip(corners).zip(fractions) {
                *slot = blend_angles(field, &Stencil { corners, fractions }, circle);
            }
            return;
        }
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
pub(super) fn pick<T: Real>(values: &[T], points: usize, positions: &[u32], out: &mut [T]) -> Result<()> {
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

/// Angles that are within half a turn of each other blend as any numbers do.
///
/// Others are first moved by whole turns to within half a turn of the nearest corner's. The result is then
/// signed if any of them was, and otherwise counts from 0.
fn blend_angles<T: Real>(field: &[T], stencil: &Stencil, circle: f64) -> T {
    let angles =
        stencil.corners.map(|corner| field.get(corner as usize).map_or(f64::NAN, |&angle| angle.into()));
    let [least, most] = [f64::min, f64::max].map(|extreme| angles.into_iter().fold(f64::NAN, extreme));
    let nearest = || {
        let present = angles.into_iter().zip(stencil.weights()).filter(|(angle, _)| !angle.is_nan());
        present.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(angle, _)| angle)
    };
    let Some(nearest) = (most - least > circle / 2.0).then(nearest).flatten() else {
        return blend(field, &stencil.corners, &stencil.fractions);
    };
    let moved = angles.map(|angle| angle - circle * ((angle - nearest) / circle).round());
    let start = if least < 0.0 { -circle / 2.0 } else { 0.0 };
    let angle =
        T::from_f64(start + (blend(&moved, &[0, 1, 2, 3], &stencil.fractions) - start).rem_euclid(circle));
    // Rounding can put an angle just short of the start at the end.
    if angle.into() >= start + circle { T::from_f64(start) } else { angle }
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
