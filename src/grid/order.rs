//! The order in which a field stores its points.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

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
    /// A stored line that is a pole and has one value, which stands for the whole line.
    pub single_pole: Option<PoleLine>,
}

/// Which stored line of one of GRIB1's predefined grids is the pole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoleLine {
    /// The first value fills the first line.
    First,
    /// The last value fills the last line.
    Last,
}
