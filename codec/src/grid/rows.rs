//! Grids whose rows differ in length.

use std::sync::Arc;

use super::axis::Axis;
use super::earth::Place;
use super::geometry::samples;
use super::projection::Projection;

/// The evenly spaced points of one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// The position in the field of its first point.
    pub start: usize,
    pub len: usize,
    pub first: f64,
    pub step: f64,
}

impl Row {
    /// A row that [`Rows::new`] has yet to give its start.
    pub(crate) fn new(len: usize, first: f64, step: f64) -> Self {
        Self { start: 0, len, first, step }
    }

    pub fn at(&self, index: usize) -> f64 {
        self.first + index as f64 * self.step
    }
}

/// A reduced grid.
#[derive(Clone, Debug)]
pub struct Rows {
    pub projection: Projection,
    /// The y of each row.
    pub across: Axis,
    pub lines: Arc<[Row]>,
    /// The rows are columns: x and y change places.
    pub transposed: bool,
}

impl Rows {
    pub(crate) fn new(projection: Projection, across: Axis, rows: impl Iterator<Item = Row>) -> Self {
        let mut end = 0_usize;
        let rows = rows.map(|row| {
            let start = end;
            end = end.saturating_add(row.len);
            Row { start, ..row }
        });
        Self { projection, across, lines: rows.collect(), transposed: false }
    }

    pub(crate) fn resolved(&self) -> Self {
        Self { across: self.across.resolved(), ..self.clone() }
    }

    pub(crate) fn points(&self) -> usize {
        self.lines.last().map_or(0, |row| row.start.saturating_add(row.len))
    }

    pub(crate) fn lengths(&self) -> impl Iterator<Item = u32> {
        self.lines.iter().map(|row| row.len as u32)
    }

    /// The first, middle and last positions of a few rows that span the grid.
    pub(super) fn ends(&self) -> impl Iterator<Item = usize> {
        let rows = samples(self.lines.len()).filter_map(|index| self.lines.get(index));
        rows.filter(|row| row.len > 0)
            .flat_map(|row| [0, row.len / 2, row.len - 1].map(|index| row.start + index))
    }

    pub(crate) fn place(&self, position: usize) -> Place {
        let index = self.lines.partition_point(|row| row.start <= position) - 1;
        let row = &self.lines[index];
        let (along, across) = (row.at(position - row.start), self.across.at(index));
        let (x, y) = if self.transposed { (across, along) } else { (along, across) };
        self.projection.unproject(x, y)
    }
}
