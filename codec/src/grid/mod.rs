//! Where a field's points are: shape, order, coordinates and CRS.
//!
//! A [`GridDefinition`] is header bytes. `parse` checks them and gives a [`Grid`], whose `geometry` puts
//! each point on the earth through a `projection`.

#[doc(hidden)]
pub mod axis;
mod coordinates;
mod crs;
mod definition;
mod describe;
#[doc(hidden)]
pub mod earth;
#[doc(hidden)]
pub mod geometry;
#[doc(hidden)]
pub mod healpix;
mod order;
mod parse;
#[doc(hidden)]
pub mod projection;
#[doc(hidden)]
pub mod rows;
#[cfg(test)]
mod samples;
#[cfg(test)]
mod tests;

pub use coordinates::Coordinate;
pub use definition::{GridDefinition, matrix_flag_octet, values_per_point};
pub use describe::{COMPONENT_NAMES, DEFINITION_ATTRIBUTE};
pub use earth::Place;
pub use order::{Direction, Meridian, PointOrder};
pub use parse::winds_follow_grid;

use std::cell::Cell;
use std::rc::Rc;

use crate::message::Headers;
use crate::{Error, Result};
use earth::Earth;
use geometry::Geometry;

/// The most values in one field. The largest in use have about a third as many.
pub const MAX_POINTS: u64 = 1 << 30;
/// The most rows of a Gaussian, stretched or staggered grid, and the greatest wave number of a spectral one.
pub const MAX_ROWS: u64 = 1 << 17;

/// A checked grid. Making one is quick: points are computed only on request.
#[derive(Clone, Debug)]
pub struct Grid {
    definition: GridDefinition,
    /// The `gridType` of ecCodes.
    kind: &'static str,
    earth: Earth,
    geometry: Geometry,
    /// The order of the points, in the file's direction.
    order: PointOrder,
    direction: Option<Direction>,
    doubt: Option<String>,
}

impl Grid {
    /// Parses a definition. One that is unknown or contradicts itself gives a list of unplaced points.
    pub fn new(definition: &GridDefinition) -> Result<Self> {
        let grid = parse::grid(definition)?;
        check_points(
            (grid.points() as u64).saturating_mul(grid.definition.matrix_cells().unwrap_or(1) as u64),
        )?;
        Ok(grid)
    }

    /// The grid of a field. Each thread keeps its last, since fields come in runs on one grid.
    pub fn of(headers: &Headers<'_>) -> Result<Rc<Self>> {
        thread_local!(static LAST: Cell<Option<(GridDefinition, Rc<Grid>)>> = const { Cell::new(None) });
        let mut last = LAST.take().filter(|(definition, _)| definition.matches(headers));
        let grid = if let Some((_, grid)) = &last {
            Rc::clone(grid)
        } else {
            let definition = GridDefinition::of(headers)?;
            let grid = Rc::new(Self::new(&definition)?);
            last = Some((definition, Rc::clone(&grid)));
            grid
        };
        LAST.set(last);
        Ok(grid)
    }

    /// Why the points are unplaced, or which of two contradictory headers placed them.
    pub fn doubt(&self) -> Option<&str> {
        self.doubt.as_deref()
    }

    /// The name and length of each spatial dimension: one or two.
    pub fn dimensions(&self) -> Vec<(&'static str, usize)> {
        let PointOrder { rows, columns, .. } = self.order;
        if let Some(cells) = self.definition.matrix_cells() {
            vec![("values", self.points()), ("matrix", cells)]
        } else if self.raster().is_some_and(geometry::Raster::is_latitude_longitude) {
            vec![("latitude", rows), ("longitude", columns)]
        } else if self.direction.is_some() {
            vec![("y", rows), ("x", columns)]
        } else {
            vec![("values", columns)]
        }
    }

    /// The file's direction, for grids that have rows and columns.
    pub fn direction(&self) -> Option<Direction> {
        self.direction.filter(|_| self.definition.matrix.is_none())
    }

    /// The order of stored points, for output that runs in `facing` or else the file's direction.
    pub fn point_order(&self, facing: Option<Direction>) -> PointOrder {
        if let Some(columns) = self.definition.matrix_cells() {
            return PointOrder { rows: self.points(), columns, ..PointOrder::default() };
        }
        let mut order = self.order.clone();
        if let (Some(own), Some(facing)) = (self.direction, facing) {
            order.flip_rows = own.northward != facing.northward;
            order.flip_columns = own.westward != facing.westward;
            order.roll = own.west.zip(facing.west).map_or(0, |(own, wanted)| {
                let (start, end) = if facing.westward { (own, wanted) } else { (wanted, own) };
                end.columns_east_of(start, order.columns)
            });
        }
        order
    }

    /// Whether both have the same points, to a small fraction of a cell, in any scanning mode and, if they go
    /// round the earth, from any meridian.
    pub fn same_geometry(&self, other: &Self) -> bool {
        let shape = |grid: &Self| (grid.order.rows, grid.order.columns, grid.definition.matrix);
        if shape(self) != shape(other) {
            return false;
        }
        // Points with matrices stay in stored order, so that order is part of their geometry.
        if self.definition.matrix.is_some()
            && (self.direction, &self.order) != (other.direction, &other.order)
        {
            return false;
        }
        if let (Geometry::Unplaced, Geometry::Unplaced) = (&self.geometry, &other.geometry) {
            let file = self.grid_file();
            return self.definition == other.definition || file.is_some() && file == other.grid_file();
        }
        self.geometry.matches(&other.geometry, &self.point_order(other.direction))
    }

    /// Whether the fields of `other`, which has the same geometry, fill this grid's arrays as they would their own.
    pub fn runs_like(&self, other: &Self) -> bool {
        other.point_order(self.direction) == other.point_order(None)
    }

    /// Whether an array that holds fields of both grids, which have the same geometry, takes its labels from
    /// this one. The choice does not depend on which came first: longitudes that start at 0°, or soonest
    /// east of it, win.
    pub fn labels_outrank(&self, other: &Self) -> bool {
        let rank = |grid: &Self| {
            let x = &grid.raster().filter(|raster| raster.is_latitude_longitude())?.x;
            let west = x.at(0).min(x.at(x.len() - 1));
            Some((Meridian::from(west), west < 0.0))
        };
        rank(self) < rank(other)
    }

    /// Whether its values are the coefficients of spherical harmonics.
    pub fn is_spectral(&self) -> bool {
        matches!(self.geometry, Geometry::Harmonics(_))
    }

    /// Where its points are.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// The number of values in a field: one for each point, or for each cell of its matrix.
    pub fn values(&self) -> usize {
        self.points() * self.definition.matrix_cells().unwrap_or(1)
    }

    /// The number of its points.
    pub fn points(&self) -> usize {
        self.order.rows * self.order.columns
    }
}

fn check_points(points: u64) -> Result<usize> {
    if points > MAX_POINTS {
        return Err(Error::limit(format!("the field claims {points} points; the limit is {MAX_POINTS}")));
    }
    Ok(points as usize)
}

fn check_rows(rows: u64, what: &str) -> Result<usize> {
    if rows > MAX_ROWS {
        return Err(Error::limit(format!("the grid claims {rows} {what}; the limit is {MAX_ROWS}")));
    }
    Ok(rows as usize)
}
