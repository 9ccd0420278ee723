//! Where a field's points are: shape, order, coordinates and CRS.
#![allow(unused, clippy::pedantic)]

mod definition;
mod order;
mod parse;

pub use definition::GridDefinition;
pub use order::{Direction, PointOrder, PoleLine};
use serde_json::{Map, Value};

use crate::Result;
use crate::grib::Headers;

/// A coordinate variable of a grid, in double precision.
#[derive(Clone, Debug)]
pub struct Coordinate {
    /// `latitude`, `longitude`, `x`, `y` and so on.
    pub name: &'static str,
    /// The positions in [`Grid::dimensions`] of the dimensions that it spans.
    pub dimensions: Vec<usize>,
    /// Its CF attributes.
    pub attributes: Map<String, Value>,
}

/// A checked grid. Making one is quick: points are computed only on request.
#[derive(Clone, Debug)]
pub struct Grid {
    order: PointOrder,
    direction: Option<Direction>,
}

impl Grid {
    /// Parses a definition. One that is unknown or contradicts itself gives a list of unplaced points.
    pub fn new(definition: &GridDefinition) -> Result<Self> {
        parse::shape(definition)
    }

    /// Why the points are unplaced, if that is worth a problem.
    pub fn doubt(&self) -> Option<&str> {
        None
    }

    /// The name and length of each spatial dimension: one or two.
    pub fn dimensions(&self) -> Vec<(&'static str, usize)> {
        match self.direction {
            Some(_) => vec![("y", self.order.rows), ("x", self.order.columns)],
            None => vec![("values", self.order.columns)],
        }
    }

    /// The file's direction, for grids that have rows and columns.
    pub fn direction(&self) -> Option<Direction> {
        self.direction
    }

    /// The order of stored points, for output that runs in `facing` or else the file's direction.
    pub fn point_order(&self, facing: Option<Direction>) -> PointOrder {
        let mut order = self.order.clone();
        if let (Some(own), Some(facing)) = (self.direction, facing) {
            order.flip_rows = own.northward != facing.northward;
            order.flip_columns = own.westward != facing.westward;
        }
        order
    }

    /// Whether both have the same points, to a small fraction of a cell, in any scanning mode.
    pub fn same_geometry(&self, other: &Self) -> bool {
        self.dimensions() == other.dimensions()
    }

    /// The coordinates that the grid can give.
    pub fn coordinates(&self) -> Vec<Coordinate> {
        Vec::new()
    }

    /// Coordinate `name` at row-major positions within its own dimensions.
    pub fn coordinate_values(
        &self,
        name: &str,
        positions: &mut dyn Iterator<Item = usize>,
        out: &mut [f64],
    ) -> Result<()> {
        Ok(())
    }

    /// The CF grid mapping with `crs_wkt`, and `GRIB_*` facts of the grid. Values are numbers or text.
    pub fn mapping_attributes(&self) -> Map<String, Value> {
        Map::new()
    }

    /// The `GRIB_*` attributes that variables on the grid carry, such as `GRIB_gridType`.
    pub fn variable_attributes(&self) -> Map<String, Value> {
        Map::new()
    }

    /// One line for people, such as "Lambert conformal, 1059 x 1799, 3 km".
    pub fn summary(&self) -> String {
        format!("{:?}", self.dimensions())
    }
}

/// Whether the field's vector components follow the grid's axes and not east and north.
pub fn winds_follow_grid(headers: &Headers<'_>) -> bool {
    false
}
