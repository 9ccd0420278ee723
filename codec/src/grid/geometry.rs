//! The ways in which points can lie on the earth, and when two grids are the same.

use std::mem::discriminant;
use std::sync::Arc;

use super::axis::Axis;
use super::earth::{CIRCLE, Place};
use super::healpix::Healpix;
use super::order::PointOrder;
use super::projection::{Projection, Stretch};
use super::rows::Rows;

const METRES_PER_DEGREE: f64 = 111_195.0;

/// Where the points of a field are, by their positions in the output.
#[derive(Clone, Debug)]
pub enum Geometry {
    Raster(Raster),
    Rows(Rows),
    Healpix(Healpix),
    Listed(Arc<[Place]>),
    /// The field is the coefficients of spherical harmonics.
    Harmonics(Harmonics),
    /// The message does not say, or is not believed.
    Unplaced,
}

/// Rows and columns.
#[derive(Clone, Debug)]
pub struct Raster {
    pub projection: Projection,
    pub x: Axis,
    pub y: Axis,
    /// What the first and the second of each pair of rows add to x.
    pub stagger: [f64; 2],
}

/// A pentagonal truncation, on a sphere that may be rotated and stretched.
#[derive(Clone, Debug, PartialEq)]
pub struct Harmonics {
    /// The greatest degree less order.
    pub j: usize,
    /// The greatest degree.
    pub k: usize,
    /// The greatest order.
    pub m: usize,
    pub projection: Projection,
    pub stretch: Option<Stretch>,
    /// What takes the coefficients to WMO's normalisation, in which the first is the field's mean.
    pub normalisation: f64,
}

impl Harmonics {
    /// How many degrees, from `order` up, have a coefficient.
    pub fn degrees(&self, order: usize) -> usize {
        ((self.j + order).min(self.k) + 1).saturating_sub(order)
    }

    /// The number of real and imaginary parts.
    pub fn values(&self) -> u64 {
        (0..=self.m).map(|order| 2 * self.degrees(order) as u64).sum()
    }
}

impl Raster {
    pub fn new(projection: Projection, x: Axis, y: Axis) -> Self {
        Self { projection, x, y, stagger: [0.0; 2] }
    }

    /// Whether latitude and longitude are the axes themselves.
    pub fn is_latitude_longitude(&self) -> bool {
        self.projection == Projection::Geographic && self.stagger == [0.0; 2]
    }

    pub(crate) fn place(&self, row: usize, column: usize) -> Place {
        self.projection.unproject(self.x.at(column) + self.stagger[row % 2], self.y.at(row))
    }

    /// The shorter side of a cell in degrees; a degree if there is one point.
    fn cell(&self) -> f64 {
        let unit = if self.projection.is_angular() { 1.0 } else { METRES_PER_DEGREE };
        let steps = [self.x.step(), self.y.step()].into_iter().filter(|step| *step != 0.0);
        steps.map(|step| step.abs() / unit).reduce(f64::min).unwrap_or(1.0)
    }

    /// The western longitude, if the columns are meridians that go evenly round the earth, with none repeated.
    pub(super) fn global_west(&self) -> Option<f64> {
        let Axis::Regular { len, .. } = self.x else { return None };
        let step = self.x.step().abs();
        let is_global = len > 1 && (step * len as f64 - CIRCLE).abs() <= tolerance(step);
        (is_global && self.is_latitude_longitude()).then(|| self.x.at(0).min(self.x.at(len - 1)))
    }

    /// Whether these points, flipped and rolled as in `order`, are those of `other`.
    fn matches(&self, other: &Self, order: &PointOrder) -> bool {
        let flipped =
            |flip: bool, axis: &Axis, index: usize| if flip { axis.len() - 1 - index } else { index };
        let tolerance = tolerance(self.cell());
        let agree = |row: usize, column: usize| {
            let their_column = (flipped(order.flip_columns, &other.x, column) + order.roll) % other.x.len();
            let theirs = other.place(flipped(order.flip_rows, &other.y, row), their_column);
            coincide(self.place(row, column), theirs, tolerance)
        };
        let (middle_row, middle_column) = (self.y.len() / 2, self.x.len() / 2);
        let is_listed = |axis: &Axis| matches!(axis, Axis::Listed(_));
        discriminant(&self.projection) == discriminant(&other.projection)
            && self.is_latitude_longitude() == other.is_latitude_longitude()
            && matches!(self.y, Axis::Gaussian { .. }) == matches!(other.y, Axis::Gaussian { .. })
            && samples(self.y.len()).all(|row| samples(self.x.len()).all(|column| agree(row, column)))
            && (!is_listed(&self.y) && !is_listed(&other.y)
                || (0..self.y.len()).all(|row| agree(row, middle_column)))
            && (!is_listed(&self.x) && !is_listed(&other.x)
                || (0..self.x.len()).all(|column| agree(middle_row, column)))
    }
}

impl Geometry {
    /// The same geometry, in a form whose points are quick to take.
    pub fn resolved(&self) -> Self {
        match self {
            Self::Raster(raster) => Self::Raster(Raster { y: raster.y.resolved(), ..raster.clone() }),
            Self::Rows(rows) => Self::Rows(rows.resolved()),
            other => other.clone(),
        }
    }

    pub fn is_placed(&self) -> bool {
        !matches!(self, Self::Harmonics(_) | Self::Unplaced)
    }

    pub fn projection(&self) -> &Projection {
        match self {
            Self::Raster(Raster { projection, .. })
            | Self::Rows(Rows { projection, .. })
            | Self::Harmonics(Harmonics { projection, .. }) => projection,
            _ => &Projection::Geographic,
        }
    }

    /// The point at a row-major position, which must be on the grid.
    pub fn place(&self, position: usize) -> Place {
        match self {
            Self::Raster(raster) => raster.place(position / raster.x.len(), position % raster.x.len()),
            Self::Rows(rows) => rows.place(position),
            Self::Healpix(healpix) => healpix.place(position),
            Self::Listed(places) => places[position],
            Self::Harmonics(_) | Self::Unplaced => Place::NOWHERE,
        }
    }

    /// Where the circle of longitudes starts: at 0°, unless that would cut a regional grid in two.
    ///
    /// `None` leaves longitudes as the file has them.
    pub(crate) fn western_limit(&self) -> Option<f64> {
        /// A grid with samples in all but this many degrees of the circle is taken to go round it.
        const GAP: f64 = 120.0;
        if *self.projection() == Projection::Geographic {
            return None;
        }
        let longitudes: Vec<f64> = match self {
            Self::Raster(raster) => samples(raster.y.len())
                .flat_map(|row| {
                    samples(raster.x.len()).map(move |column| raster.place(row, column).longitude)
                })
                .collect(),
            Self::Rows(rows) => rows.ends().map(|position| rows.place(position).longitude).collect(),
            _ => Vec::new(),
        };
        let spread = |west: f64| {
            let wrapped = longitudes.iter().map(|&longitude| super::earth::wrap_from(longitude, west));
            wrapped.clone().fold(f64::MIN, f64::max) - wrapped.fold(f64::MAX, f64::min)
        };
        let west = -CIRCLE / 2.0;
        Some(if spread(west) < (CIRCLE - GAP).min(spread(0.0) - 1.0) { west } else { 0.0 })
    }

    /// Whether these points, put in `order`, are those of `other`, which has the same shape.
    pub(super) fn matches(&self, other: &Self, order: &PointOrder) -> bool {
        let agree = |position, tolerance| coincide(self.place(position), other.place(position), tolerance);
        match (self, other) {
            (Self::Raster(a), Self::Raster(b)) => a.matches(b, order),
            (Self::Rows(a), Self::Rows(b)) => {
                let tolerance = tolerance(a.across.step().abs());
                a.lengths().eq(b.lengths()) && a.ends().all(|position| agree(position, tolerance))
            }
            (Self::Healpix(a), Self::Healpix(b)) => a == b,
            (Self::Listed(a), Self::Listed(_)) => (0..a.len()).all(|position| agree(position, 1e-5)),
            (Self::Harmonics(a), Self::Harmonics(b)) => a == b,
            _ => false,
        }
    }
}

/// A few indices that span an axis, among them a pair of neighbours.
pub(super) fn samples(len: usize) -> impl Iterator<Item = usize> {
    const PARTS: usize = 6;
    let last = len.saturating_sub(1);
    (0..=PARTS).map(move |part| (last as u64 * part as u64 / PARTS as u64) as usize).chain([last.min(1)])
}

/// A hundredth of a cell, or up to a tenth if GRIB1's millidegrees can be out by that much.
fn tolerance(cell: f64) -> f64 {
    const GRIB1_ROUNDING: f64 = 0.0015;
    (cell / 100.0).max(GRIB1_ROUNDING.min(cell / 10.0))
}

fn coincide(a: Place, b: Place, tolerance: f64) -> bool {
    a.distance(b) <= tolerance || a.latitude.is_nan() && b.latitude.is_nan()
}
