//! Grids of latitudes and longitudes: regular or Gaussian, and perhaps rotated or stretched.

use super::{Arrangement, Shape};
use crate::grid::axis::{Axis, gaussian_row, gaussian_spacing};
use crate::grid::earth::{CIRCLE, Place, wrap};
use crate::grid::geometry::{Geometry, Harmonics, Raster};
use crate::grid::projection::{Projection, Rotation, Stretch};
use crate::grid::{MAX_ROWS, check_points, check_rows};
use crate::{Error, Result};

/// GRIB1's precision in degrees, which GRIB2 files converted from it keep.
pub(super) const MILLIDEGREE: f64 = 1e-3;

/// The first and last coordinates on one side, and the increment if it is given, in units of `1 / divisor`°.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub first: f64,
    pub last: f64,
    pub increment: Option<f64>,
    pub divisor: f64,
}

/// The extent of a grid.
#[derive(Clone, Copy)]
pub(super) struct Corners {
    pub longitudes: Side,
    pub latitudes: Side,
    /// The number of parallels from a pole to the equator, if they are Gaussian.
    pub gaussian: Option<u64>,
}

/// The sphere on which a grid's latitudes and longitudes are measured.
#[derive(Default)]
pub(super) struct Sphere {
    rotation: Option<Rotation>,
    stretch: Option<Stretch>,
}

impl Sphere {
    pub(super) fn rotate(&mut self, south_pole: Place, angle: f64) {
        self.rotation = Some(Rotation::new(south_pole, if angle.is_finite() { angle } else { 0.0 }));
    }

    /// Stretches towards `pole`, which by the standard is in the coordinates of any rotation so far.
    ///
    /// ARPEGE and the IFS leave at 0°, 0° a pole that they do not use. With the southern pole left so, the pole
    /// of stretching is a place on the earth. With that left so, it is the north pole.
    pub(super) fn stretch(&mut self, pole: Place, factor: f64) -> Result<()> {
        if !(1e-3..=1e3).contains(&factor) {
            return Err(Error::damaged(format!("the grid states a stretching factor of {factor}")));
        }
        let unset = Place::new(0.0, 0.0);
        let antipode = Place::new(-pole.latitude, pole.longitude + 180.0);
        self.rotation = match self.rotation.take() {
            rotation if pole.latitude == 90.0 => rotation,
            None if pole == unset => None,
            // ARPEGE's prime meridian leaves its pole northward, as that of any rotated grid does.
            Some(outer) if outer == Rotation::new(unset, 0.0) => Some(Rotation::new(antipode, 0.0)),
            // The standard does not say. Southward is what makes a small move of the pole a small change.
            outer => {
                let inner = Rotation::new(antipode, 180.0);
                Some(outer.map_or(inner.clone(), |outer| outer.after(&inner)))
            }
        };
        self.stretch = (factor != 1.0).then_some(Stretch(factor));
        Ok(())
    }

    pub(super) fn projection(&self) -> Projection {
        self.rotation.clone().map_or(Projection::Geographic, Projection::Rotated)
    }

    /// Stretching goes into the axis, which leaves a sphere that CF and WKT can describe.
    pub(super) fn true_latitudes(&self, axis: Axis) -> Result<Axis> {
        let Some(stretch) = self.stretch else { return Ok(axis) };
        check_rows(axis.len() as u64, "stretched rows")?;
        Ok(Axis::Listed(axis.values().map(|latitude| stretch.true_latitude(latitude)).collect()))
    }

    pub(super) fn harmonics(&self, [j, k, m]: [u64; 3]) -> Result<Harmonics> {
        let checked = |number| check_rows(number, "waves");
        Ok(Harmonics {
            j: checked(j)?,
            k: checked(k)?,
            m: checked(m)?,
            projection: self.projection(),
            stretch: self.stretch,
            normalisation: 1.0,
        })
    }
}

/// A field that states `points` coefficients.
pub(super) fn spectral(mut harmonics: Harmonics, points: u64) -> Result<Arrangement> {
    let values = harmonics.values();
    if values == 2 * points {
        // Only NCEP counts a real and an imaginary part as one. Its Legendre functions are its own too: their
        // squares integrate to 1 from pole to pole, where WMO's integrate to 2.
        harmonics.normalisation = std::f64::consts::FRAC_1_SQRT_2;
    } else if values != points {
        return Err(Error::damaged(format!(
            "the truncation has {values} coefficients, which contradicts the stated {points}"
        )));
    }
    Ok(Arrangement::list(Geometry::Harmonics(harmonics), check_points(values)?))
}

/// A grid with the same longitudes in each row.
pub(super) fn regular(corners: Corners, shape: Shape, sphere: &Sphere) -> Result<Arrangement> {
    let longitudes = corners.longitudes.unwrapped(shape.scan.direction().westward, shape.columns);
    let (x, y) = (corners.longitude_axis(shape), corners.latitude_axis(shape.rows)?);
    if shape.columns > 1 && x.step() == 0.0 || shape.rows > 1 && y.step() == 0.0 {
        return Err(Error::damaged("the grid's first and last rows or columns coincide"));
    }
    let doubt = longitudes.doubt(shape.columns).or_else(|| corners.latitudes.doubt(shape.rows));
    let raster = Raster::new(sphere.projection(), x, sphere.true_latitudes(y)?);
    Ok(Arrangement::raster(raster, shape.scan)?.doubting(doubt))
}

/// Listed longitudes, made to run one way and to stay below 360°.
pub(super) fn monotonic(mut longitudes: Vec<f64>, shape: Shape) -> Axis {
    let sign = shape.scan.signs().0;
    for index in 1..longitudes.len() {
        let backwards = sign * (longitudes[index - 1] - longitudes[index]);
        longitudes[index] += sign * CIRCLE * (backwards / CIRCLE).ceil().max(0.0);
    }
    let excess = if longitudes.iter().any(|&longitude| longitude > CIRCLE) { CIRCLE } else { 0.0 };
    Axis::Listed(longitudes.iter().map(|longitude| longitude - excess).collect())
}

/// A grid whose latitudes are listed.
pub(super) fn listed(x: Axis, latitudes: Vec<f64>, shape: Shape, sphere: &Sphere) -> Result<Arrangement> {
    for &latitude in &latitudes {
        super::checked_latitude(latitude)?;
    }
    let y = sphere.true_latitudes(Axis::Listed(latitudes.into()))?;
    Arrangement::raster(Raster::new(sphere.projection(), x, y), shape.scan)
}

/// NCEP's Arakawa grids, whose corners are true places. With no last point, the centre is half way.
///
/// The increments are not used: producers disagree on their unit.
pub(super) fn arakawa(first: Place, centre: Place, last: Option<Place>, shape: Shape) -> Result<Arrangement> {
    let rotation = Rotation::new(Place::new(centre.latitude - 90.0, centre.longitude), 0.0);
    let first = rotation.rotate(first);
    let last = last.map_or(Place::new(-first.latitude, -first.longitude), |last| rotation.rotate(last));
    let x = Axis::between(wrap(first.longitude), wrap(last.longitude), 1.0, shape.columns);
    let y = Axis::between(first.latitude, last.latitude, 1.0, shape.rows);
    Arrangement::raster(Raster::new(Projection::Rotated(rotation), x, y), shape.scan)
}

impl Corners {
    pub(super) fn longitude_axis(&self, shape: Shape) -> Axis {
        self.longitudes
            .unwrapped(shape.scan.direction().westward, shape.columns)
            .longitude_axis(shape.columns)
    }

    pub(super) fn latitude_axis(&self, rows: usize) -> Result<Axis> {
        let (first, last) = self.latitudes.degrees();
        if let Some(n) = self.gaussian {
            // Some encoders state the wrong N for a whole globe.
            return gaussian_axis(n, first, last, rows)
                .or_else(|error| gaussian_axis(rows as u64 / 2, first, last, rows).map_err(|_| error));
        }
        super::checked_latitude(first.abs().max(last.abs()))?;
        Ok(self.latitudes.cut_at_pole(rows).unwrap_or_else(|| self.latitudes.axis(rows)))
    }
}

fn gaussian_axis(n: u64, first: f64, last: f64, len: usize) -> Result<Axis> {
    let n = check_rows(n.saturating_mul(2), "Gaussian latitudes")? / 2;
    // The rows of a whole globe are known, so its corners need only be near.
    let slack = if len == 2 * n { 1.0 } else { 0.25 + MILLIDEGREE / gaussian_spacing(n) };
    let row = |latitude: f64| {
        let row = gaussian_row(n, latitude);
        let nearest = row.round().min(2.0 * n as f64 - 1.0).max(0.0);
        ((row - nearest).abs() <= slack).then_some(nearest as usize)
    };
    match (row(first), row(last)) {
        (Some(first), Some(last)) if n > 0 && first.abs_diff(last) + 1 == len => {
            Ok(Axis::Gaussian { n, first, northward: last < first, len })
        }
        _ => Err(Error::damaged(format!(
            "the grid has {len} rows from {first}° to {last}°, which contradicts its Gaussian number {n}"
        ))),
    }
}

impl Side {
    pub(super) fn degrees(&self) -> (f64, f64) {
        (self.first / self.divisor, self.last / self.divisor)
    }

    /// Longitudes that run one way from first to last, below 360° where they can.
    pub(super) fn unwrapped(self, westward: bool, len: usize) -> Self {
        let circle = CIRCLE * self.divisor;
        let (mut west, mut east) = if westward { (self.last, self.first) } else { (self.first, self.last) };
        if len > 1 {
            if east <= west && west >= circle / 2.0 {
                west -= circle;
            }
            if east <= west {
                east += circle;
            }
            // A grid that overlaps itself, such as 0° to 361°, may state its end as 1°.
            let stated = self.increment.map_or(0.0, |increment| increment * (len - 1) as f64);
            if (east + circle - west - stated).abs() < self.increment.unwrap_or(0.0) / 2.0 {
                east += circle;
            }
        }
        let (first, last) = if westward { (east, west) } else { (west, east) };
        Self { first, last, ..self }
    }

    /// As [`Self::axis`], but exact for a whole circle whose last longitude was rounded.
    fn longitude_axis(&self, len: usize) -> Axis {
        let (count, span) = (len as f64, self.last - self.first);
        let circle = (CIRCLE * self.divisor).copysign(span);
        let rounding = (MILLIDEGREE * self.divisor).min(circle.abs() / count / 10.0);
        if len > 1 && (span - circle + circle / count).abs() <= rounding {
            return Axis::Regular {
                first: self.first * count,
                step: circle,
                divisor: self.divisor * count,
                len,
            };
        }
        self.axis(len)
    }

    /// The corners decide, since a rounded increment drifts; but a round one that fits them is exact.
    fn axis(&self, len: usize) -> Axis {
        let Self { first, last, divisor, .. } = *self;
        match self.increment {
            Some(step) if len == 1 || step % 10.0 == 0.0 && self.misfit(step, len) <= step / 1000.0 => {
                Axis::Regular { first, step: step.copysign(last - first), divisor, len }
            }
            _ => Axis::between(first, if len == 1 { first } else { last }, divisor, len),
        }
    }

    /// ECMWF's archive fits an increment that does not divide 180° by moving the last row back to the pole.
    fn cut_at_pole(&self, len: usize) -> Option<Axis> {
        let step = self.increment.filter(|_| self.degrees().1.abs() == 90.0 && len as u64 <= MAX_ROWS)?;
        let overshoot = step * (len - 1) as f64 - (self.last - self.first).abs();
        (overshoot > self.rounding(len) && overshoot < step).then(|| {
            let latitude = |row| (self.first + step.copysign(self.last) * row as f64) / self.divisor;
            Axis::Listed((0..len).map(|row| latitude(row).clamp(-90.0, 90.0)).collect())
        })
    }

    /// How far a rounded increment can drift.
    fn rounding(&self, len: usize) -> f64 {
        MILLIDEGREE * self.divisor * len as f64
    }

    /// How far from the last point this increment ends.
    fn misfit(&self, increment: f64, len: usize) -> f64 {
        ((self.last - self.first).abs() - increment * (len - 1) as f64).abs()
    }

    fn doubt(&self, len: usize) -> Option<String> {
        let increment = self.increment.filter(|_| len > 1)?;
        (self.misfit(increment, len) > increment.max(self.rounding(len)) * 1.01).then(|| {
            let ((first, last), increment) = (self.degrees(), increment / self.divisor);
            format!(
                "the grid's increment of {increment}° contradicts its {len} points from {first}° to {last}°; \
                 the points follow the corners"
            )
        })
    }
}
