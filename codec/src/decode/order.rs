//! Where each stored point goes in the output.

use std::ops::Range;

use crate::grid::PointOrder;
use crate::{Error, Result};

/// Consecutive stored points that are evenly spaced in the output.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub(crate) stored: Range<usize>,
    /// The lowest output position.
    pub(crate) base: usize,
    /// The spacing in the output.
    pub(crate) step: usize,
    /// Whether the last stored point is the one at `base`.
    pub(crate) reversed: bool,
}

impl Line {
    /// The lowest output position of part of the line.
    pub(crate) fn position(&self, part: &Range<usize>) -> usize {
        let before = if self.reversed { self.stored.end - part.end } else { part.start - self.stored.start };
        self.base + before * self.step
    }
}

/// A checked [`PointOrder`], as lines. Positions are those before any roll.
#[derive(Clone, Debug)]
pub struct Lines {
    pub order: PointOrder,
    pub points: usize,
    /// Where each line ends, if their lengths differ and that matters.
    ends: Vec<usize>,
}

impl Lines {
    pub(crate) fn new(order: PointOrder) -> Result<Self> {
        let points = order.rows.checked_mul(order.columns).filter(|&points| u32::try_from(points).is_ok());
        let points = points.ok_or_else(|| Error::limit("the grid has more points than GRIB can count"))?;
        if order.roll > 0 && order.roll >= order.columns {
            return Err(Error::usage("the columns are rolled by more than their number"));
        }
        let mut ends = Vec::new();
        if let Some(lengths) = order.line_lengths.as_ref().filter(|_| order.alternating) {
            for &length in lengths.iter() {
                ends.push(ends.last().unwrap_or(&0) + length as usize);
            }
            if ends.last() != Some(&points) {
                return Err(Error::damaged(format!("the rows of the grid do not add up to {points} points")));
            }
        }
        Ok(Self { order, points, ends })
    }

    /// Whether lines differ in length.
    pub fn is_ragged(&self) -> bool {
        !self.ends.is_empty()
    }

    /// Whether points are stored in output order.
    pub fn is_identity(&self) -> bool {
        let order = &self.order;
        !(self.is_ragged()
            || order.column_major
            || order.alternating
            || order.flip_rows
            || order.flip_columns)
    }

    /// The line that holds a stored point.
    pub(crate) fn of_stored(&self, point: usize) -> Line {
        if self.is_identity() {
            Line { stored: 0..self.points, base: 0, step: 1, reversed: false }
        } else if self.is_ragged() {
            self.line(self.ends.partition_point(|&end| end <= point))
        } else {
            self.line(point / if self.order.column_major { self.order.rows } else { self.order.columns })
        }
    }

    /// The line that fills an output row, or a column if those are what is stored. Not for reduced grids.
    pub(crate) fn of_output(&self, index: usize) -> Line {
        self.line(self.across(index))
    }

    /// The stored point that goes to a row-major output position.
    pub(crate) fn stored(&self, position: usize) -> usize {
        let PointOrder { columns, column_major, flip_columns, .. } = self.order;
        let line = if self.is_ragged() {
            self.of_stored(mirror(position, self.points, flip_columns))
        } else {
            self.of_output(if column_major { position % columns } else { position / columns })
        };
        let along = (position - line.base) / line.step;
        line.stored.start + mirror(along, line.stored.len(), line.reversed)
    }

    /// A stored line's row or column in the output, and the reverse.
    fn across(&self, index: usize) -> usize {
        let PointOrder { rows, columns, column_major, flip_rows, flip_columns, .. } = self.order;
        if column_major { mirror(index, columns, flip_columns) } else { mirror(index, rows, flip_rows) }
    }

    fn line(&self, index: usize) -> Line {
        let PointOrder { rows, columns, column_major, alternating, flip_rows, flip_columns, .. } = self.order;
        let backwards = alternating && index % 2 == 1;
        if self.is_ragged() {
            let stored = index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index];
            let base = if flip_columns { self.points - stored.end } else { stored.start };
            Line { stored, base, step: 1, reversed: backwards != flip_columns }
        } else if column_major {
            let stored = index * rows..(index + 1) * rows;
            Line { stored, base: self.across(index), step: columns, reversed: backwards != flip_rows }
        } else {
            let stored = index * columns..(index + 1) * columns;
            Line { stored, base: self.across(index) * columns, step: 1, reversed: backwards != flip_columns }
        }
    }
}

/// `index` among `length`, counted from the other end if `flip`.
pub(crate) fn mirror(index: usize, length: usize, flip: bool) -> usize {
    if flip { length - 1 - index } else { index }
}
