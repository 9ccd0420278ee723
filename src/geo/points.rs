//! Where the values of an array are, which may be any part of a grid.

use super::locate::{Method, stencils};
use super::sampler::positions;
use crate::grid::axis::Axis;
use crate::grid::geometry::{Geometry, Raster};
use crate::grid::projection::Projection;
use crate::grid::{Grid, MAX_POINTS, Place};
use crate::{Error, Result};

/// Degrees by which coordinates may be out after a spell in single precision.
pub(super) const ROUNDING: f64 = 1e-4;

/// The places of an array's values, in row-major order.
#[derive(Clone, Debug)]
pub(crate) struct Points(pub(super) Kind);

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Axes(Axes),
    /// All of a grid, and its number of points. The coefficients of a spectral one are nowhere.
    Whole(Geometry, usize),
    /// Places that may be among those of a placed grid.
    List(Vec<Place>, Option<Box<Points>>),
}

/// Rows and columns, in any order.
#[derive(Clone, Debug)]
pub(super) struct Axes {
    pub projection: Projection,
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    /// What each row adds to x; empty if rows are not staggered.
    pub shifts: Vec<f64>,
    /// The grid's own steps in x and y, for a side that has only one point left.
    pub cell: (f64, f64),
}

impl Axes {
    pub(super) fn of(raster: &Raster, x: Vec<f64>, y: Vec<f64>) -> Self {
        let (first, step) = (raster.y.at(0), raster.y.step());
        let shift = |y: &f64| raster.stagger[((y - first) / step).round() as usize % 2];
        let shifts = if raster.stagger == [0.0; 2] { Vec::new() } else { y.iter().map(shift).collect() };
        Self {
            projection: raster.projection.clone(),
            x,
            y,
            shifts,
            cell: (raster.x.step().abs(), step.abs()),
        }
    }

    pub(super) fn shift(&self, row: usize) -> f64 {
        self.shifts.get(row).copied().unwrap_or(0.0)
    }

    pub(super) fn place(&self, row: usize, column: usize) -> Place {
        self.projection.unproject(self.x[column] + self.shift(row), self.y[row])
    }
}

impl Points {
    /// All the points of a grid; `None` if it is neither placed nor spectral.
    pub(crate) fn whole(grid: &Grid) -> Option<Self> {
        let geometry = grid.geometry();
        (geometry.is_placed() || grid.is_spectral())
            .then(|| Self(Kind::Whole(geometry.resolved(), grid.points())))
    }

    /// Rows at `y` and columns at `x`, in the coordinates of a grid that has rows and columns.
    pub(crate) fn on_axes(grid: &Grid, y: Vec<f64>, x: Vec<f64>) -> Result<Self> {
        let raster = grid.raster().ok_or_else(|| Error::usage("the grid has no rows and columns"))?;
        Self::checked(Axes::of(raster, x, y))
    }

    /// Each of these latitudes at each of these longitudes, which may have been cut from `grid`.
    pub(crate) fn on_latitudes_longitudes(grid: Option<&Grid>, y: Vec<f64>, x: Vec<f64>) -> Result<Self> {
        y.iter().try_for_each(|&latitude| check_latitude(latitude))?;
        let point = || Axis::stepping(0.0, 2.0 * ROUNDING, 1);
        let plain = Raster::new(Projection::Geographic, point(), point());
        let raster = grid.and_then(Grid::raster).filter(|raster| raster.is_latitude_longitude());
        Self::checked(Axes::of(raster.unwrap_or(&plain), x, y))
    }

    /// Any places, which may have been picked from `grid`. NaN stands for nowhere.
    pub(crate) fn listed(grid: Option<&Grid>, places: Vec<Place>) -> Result<Self> {
        check_count(places.len() as u64)?;
        places.iter().try_for_each(|place| check_latitude(place.latitude))?;
        Ok(Self(Kind::List(
            places,
            grid.filter(|grid| !grid.is_spectral()).and_then(Self::whole).map(Box::new),
        )))
    }

    fn checked(axes: Axes) -> Result<Self> {
        check_count((axes.x.len() as u64).saturating_mul(axes.y.len() as u64))?;
        if !axes.x.iter().chain(&axes.y).all(|value| value.is_finite()) {
            return Err(Error::usage("the axes of a grid must hold finite numbers"));
        }
        Ok(Self(Kind::Axes(axes)))
    }

    /// The number of points.
    pub(crate) fn count(&self) -> usize {
        match &self.0 {
            Kind::Axes(axes) => axes.x.len() * axes.y.len(),
            Kind::Whole(_, count) => *count,
            Kind::List(places, _) => places.len(),
        }
    }

    /// Whether the point at `position` is at `place`, to within single precision, or both are nowhere.
    pub(crate) fn has(&self, position: usize, place: Place) -> bool {
        self.get(position).is_some_and(|own| {
            own.distance(place) <= ROUNDING || (own.latitude.is_nan() && place.latitude.is_nan())
        })
    }

    /// Whether a few points show these to be the rows and columns of `grid` or, if a `part` will do, some of them.
    pub(crate) fn are_axes_of(&self, grid: &Grid, part: bool) -> bool {
        let (Kind::Axes(axes), Some(whole)) = (&self.0, Self::whole(grid)) else {
            return false;
        };
        let shape = [axes.y.len(), axes.x.len()];
        let few = shape.map(|length| (0..length).step_by((length.saturating_sub(1) / 2).max(1)).collect());
        let few = positions(&few, &shape);
        let has_own_shape = grid.dimensions().into_iter().map(|(_, length)| length).eq(shape);
        if has_own_shape && few.iter().all(|&at| whole.has(at, self.place(at))) {
            return true;
        }
        let are_on_grid = || {
            let places = Self(Kind::List(few.iter().map(|&at| self.place(at)).collect(), None));
            let nearest = stencils(&whole, &places, Method::Nearest).unwrap_or_default();
            (0..).zip(nearest).all(|(at, stencil)| whole.has(stencil.corners[0] as usize, places.place(at)))
        };
        part && are_on_grid()
    }

    /// The place at a position, if there is one.
    pub(crate) fn get(&self, position: usize) -> Option<Place> {
        (position < self.count()).then(|| self.place(position))
    }

    pub(super) fn place(&self, position: usize) -> Place {
        match &self.0 {
            Kind::Axes(axes) => axes.place(position / axes.x.len(), position % axes.x.len()),
            Kind::Whole(geometry, _) => geometry.place(position),
            Kind::List(places, _) => places[position],
        }
    }
}

pub(super) fn check_latitude(latitude: f64) -> Result<()> {
    if latitude.abs() > 90.0 + ROUNDING {
        return Err(Error::usage(format!(
            "{latitude} is not a latitude from -90 to 90; check the order of latitudes and longitudes"
        )));
    }
    Ok(())
}

fn check_count(count: u64) -> Result<()> {
    if count > MAX_POINTS {
        return Err(Error::limit(format!("{count} points were asked for; the limit is {MAX_POINTS}")));
    }
    Ok(())
}
