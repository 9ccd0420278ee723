//! The order in which a field stores its points.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::earth::CIRCLE;

/// How an array lays a grid out: the directions of its rows and columns, and where it cuts a global one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Direction {
    /// Columns run towards -x.
    pub westward: bool,
    /// Rows run towards +y.
    pub northward: bool,
    /// The western column of a grid that goes round the earth. With `None`, each field keeps its own.
    #[serde(skip)]
    pub west: Option<Meridian>,
}

/// A longitude, as whole microdegrees from 0° up to 360°. Its serialised form is degrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Meridian(u32);

impl Meridian {
    const PER_DEGREE: f64 = 1e6;

    /// How many of a circle's `columns` lie from `other` eastward to this.
    pub(super) fn columns_east_of(self, other: Self, columns: usize) -> usize {
        let degrees = (f64::from(self) - f64::from(other)).rem_euclid(CIRCLE);
        (degrees / CIRCLE * columns as f64).round() as usize % columns
    }
}

impl From<f64> for Meridian {
    fn from(degrees: f64) -> Self {
        Self((degrees * Self::PER_DEGREE).round().rem_euclid(CIRCLE * Self::PER_DEGREE) as u32)
    }
}

impl From<Meridian> for f64 {
    fn from(meridian: Meridian) -> Self {
        Self::from(meridian.0) / Meridian::PER_DEGREE
    }
}

/// How the stored sequence of points becomes a row-major output of `rows` by `columns`.
///
/// First odd lines are reversed, then the array is transposed, then it is flipped, and last it is rolled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[allow(clippy::struct_excessive_bools, reason = "the four are independent")]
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
    /// Each column moves this far along its row, and those that pass the end come round to the start.
    pub roll: usize,
    /// The stored lines of a reduced grid, which sum to `columns`.
    pub line_lengths: Option<Arc<[u32]>>,
}

impl PointOrder {
    /// The order of a plain list.
    pub(super) fn list(points: usize) -> Self {
        Self { rows: 1, columns: points, ..Self::default() }
    }

    /// Where an output column, or any row-major position, was before the roll.
    pub fn unrolled(&self, position: usize) -> usize {
        let came_round = self.roll > 0 && position % self.columns < self.roll;
        if came_round { position + self.columns - self.roll } else { position - self.roll }
    }

    /// The row-major output position of a stored point, before any flips.
    pub(super) fn position_of_stored(&self, stored: usize) -> usize {
        if let Some(lengths) = &self.line_lengths {
            return if self.alternating { undo_alternation(lengths, stored) } else { stored };
        }
        let length = if self.column_major { self.rows } else { self.columns };
        let (line, along) = (stored / length, stored % length);
        let along = if self.alternating && line % 2 == 1 { length - 1 - along } else { along };
        if self.column_major { along * self.columns + line } else { line * self.columns + along }
    }
}

fn undo_alternation(lengths: &[u32], stored: usize) -> usize {
    let mut start = 0;
    for (line, &length) in lengths.iter().enumerate() {
        let end = start + length as usize;
        if stored < end && line % 2 == 1 {
            return start + (end - 1 - stored);
        } else if stored < end {
            break;
        }
        start = end;
    }
    stored
}

/// The scanning mode: GRIB2's flag table 3.4, of which GRIB1 has the first three bits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scan(pub u8);

impl Scan {
    pub(super) const NORTHWARD: Self = Self(0x40);

    pub(super) fn grib1(flags: u8) -> Self {
        Self(flags & 0xe0)
    }

    pub(super) fn direction(self) -> Direction {
        Direction { westward: self.0 & 0x80 != 0, northward: self.0 & 0x40 != 0, west: None }
    }

    /// The signs of the steps in x and y.
    pub(super) fn signs(self) -> (f64, f64) {
        let Direction { westward, northward, .. } = self.direction();
        (if westward { -1.0 } else { 1.0 }, if northward { 1.0 } else { -1.0 })
    }

    pub(super) fn column_major(self) -> bool {
        self.0 & 0x20 != 0
    }

    pub(super) fn alternating(self) -> bool {
        self.0 & 0x10 != 0
    }

    /// Whether the first and the second of each pair of rows are offset by half a step in x.
    pub(super) fn offset_rows(self) -> [bool; 2] {
        [self.0 & 0x08 != 0, self.0 & 0x04 != 0]
    }

    /// The same mode, with the second of each pair of rows offset unless some rows already are.
    pub(super) fn staggered(self) -> Self {
        if self.offset_rows() == [false; 2] { Self(self.0 | 0x04) } else { self }
    }

    pub(super) fn offset_in_y(self) -> bool {
        self.0 & 0x02 != 0
    }

    /// Whether lines that are offset lose their last point.
    pub(super) fn shortened(self) -> bool {
        self.0 & 0x01 != 0
    }
}
