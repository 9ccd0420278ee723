//! Where a field's points are: shape, order, coordinates and CRS.
#![allow(unused, clippy::pedantic)]

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Result;
use crate::grib::Headers;

/// The directions in which output rows and columns run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Direction {
    /// Columns run towards -x.
    pub westward: bool,
    /// Rows run towards +y.
    pub northward: bool,
}

/// How the stored sequence of points becomes a row-major output of `rows` by `columns`.
///
/// First odd lines are reversed, then the array is transposed, then it is flipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PointOrder {
    /// Output rows; 1 for grids that are a list of points.
    pub rows: usize,
    /// Output columns.
    pub columns: usize,
    /// Stored lines are columns.
    pub column_major: bool,
    /// Every second stored line runs backwards.
    pub alternating: bool,
    /// The last row comes first.
    pub flip_rows: bool,
    /// The last column comes first.
    pub flip_columns: bool,
    /// The stored lines of a reduced grid, which sum to `columns`.
    pub line_lengths: Option<Arc<[u32]>>,
}

/// The header bytes that define a grid: what an index stores. Its serialised form is a file format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GridDefinition {}

impl GridDefinition {
    /// Copies the definition out of a field's headers.
    pub fn of(headers: &Headers<'_>) -> Result<Self> {
        todo!()
    }

    /// Whether [`Self::of`] would give this definition. Quick, and allocates nothing.
    pub fn matches(&self, headers: &Headers<'_>) -> bool {
        todo!()
    }
}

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
pub struct Grid {}

impl Grid {
    /// Parses a definition. One that is unknown or contradicts itself gives a list of unplaced points.
    pub fn new(definition: &GridDefinition) -> Result<Self> {
        todo!()
    }

    /// Why the points are unplaced, if that is worth a problem.
    pub fn doubt(&self) -> Option<&str> {
        todo!()
    }

    /// The name and length of each spatial dimension: one or two.
    pub fn dimensions(&self) -> Vec<(&'static str, usize)> {
        todo!()
    }

    /// The file's direction, for grids that have rows and columns.
    pub fn direction(&self) -> Option<Direction> {
        todo!()
    }

    /// The order of stored points, for output that runs in `facing` or else the file's direction.
    pub fn point_order(&self, facing: Option<Direction>) -> PointOrder {
        todo!()
    }

    /// Whether both have the same points, to a small fraction of a cell, in any scanning mode.
    pub fn same_geometry(&self, other: &Self) -> bool {
        todo!()
    }

    /// The coordinates that the grid can give.
    pub fn coordinates(&self) -> Vec<Coordinate> {
        todo!()
    }

    /// Coordinate `name` at row-major positions within its own dimensions.
    pub fn coordinate_values(
        &self,
        name: &str,
        positions: &mut dyn Iterator<Item = usize>,
        out: &mut [f64],
    ) -> Result<()> {
        todo!()
    }

    /// The CF grid mapping with `crs_wkt`, and `GRIB_*` facts of the grid. Values are numbers or text.
    pub fn mapping_attributes(&self) -> Map<String, Value> {
        todo!()
    }

    /// The `GRIB_*` attributes that variables on the grid carry, such as `GRIB_gridType`.
    pub fn variable_attributes(&self) -> Map<String, Value> {
        todo!()
    }

    /// One line for people, such as "Lambert conformal, 1059 x 1799, 3 km".
    pub fn summary(&self) -> String {
        todo!()
    }
}

/// Whether the field's vector components follow the grid's axes and not east and north.
pub fn winds_follow_grid(headers: &Headers<'_>) -> bool {
    todo!()
}
