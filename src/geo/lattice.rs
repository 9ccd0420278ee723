//! Stencils on grids that are lines of points, found in the grid's own projection.

use super::locate::Method;
use super::points::{Axes, ROUNDING};
use super::ruler::{Bracket, Ruler, bracket_in_row, is_closed};
use super::stencil::{ABSENT, Stencil};
use crate::grid::Place;
use crate::grid::healpix::Healpix;
use crate::grid::projection::Projection;
use crate::grid::rows::Rows;

/// Lines of points, and the coordinate that runs across them.
pub(super) struct Lattice {
    across: Ruler,
    lines: Lines,
}

enum Lines {
    /// Each has the columns of this ruler.
    Even(Axes, Ruler),
    /// Each has its own, and is perhaps a ring of these pixels.
    Ragged(Rows, Option<Healpix>),
}

impl Lattice {
    /// `axes` must have a point.
    pub(super) fn of_axes(axes: Axes) -> Self {
        let along = Ruler::new(&axes.x, axes.projection.period(), axes.cell.0);
        let mut across = Ruler::new(&axes.y, None, axes.cell.1);
        if along.is_closed && axes.projection.is_angular() {
            across.reach_poles();
        }
        Self { across, lines: Lines::Even(axes, along) }
    }

    pub(super) fn of_rows(rows: Rows, pixels: Option<Healpix>) -> Self {
        let (values, period) = (rows.across.values().collect::<Vec<_>>(), rows.projection.period());
        let mut across = Ruler::new(&values, period.filter(|_| rows.transposed), 2.0 * ROUNDING);
        let is_global = period.is_some_and(|period| rows.lines.iter().any(|row| is_closed(row, period)));
        if is_global && rows.projection.is_angular() && !rows.transposed {
            across.reach_poles();
        }
        Self { across, lines: Lines::Ragged(rows, pixels) }
    }

    pub(super) fn stencil(&self, place: Place, method: Method) -> Option<Stencil> {
        // How many steps past the edge a place may be: half a cell, or for bilinear just a rounding error.
        let reach = if method == Method::Nearest { 0.5 } else { 0.01 };
        let (x, y) = self.lines.projection().project(place);
        let (along, across) = self.lines.oriented(x, y);
        let lines = self.across.bracket(across, reach)?;
        if let Lines::Even(axes, ruler) = &self.lines
            && axes.shifts.is_empty()
        {
            let columns = ruler.bracket(along, reach)?;
            return Some(match method {
                Method::Nearest => Stencil::on(self.lines.position(lines.nearer(), columns.nearer())),
                Method::Bilinear => self.blend(lines, [Some(columns); 2]),
            });
        }
        let pairs = lines.ends.map(|line| self.lines.bracket(line, along, reach));
        let blend = self.blend(lines, pairs).if_mostly_present();
        if method == Method::Bilinear || blend == Stencil::NOWHERE {
            return Some(blend);
        }
        // Where points are further apart than lines, the nearest may be one line further off.
        let [low, high] = [lines.ends[0].min(lines.ends[1]), lines.ends[0].max(lines.ends[1])];
        let near = [low.saturating_sub(1), low, high, (high + 1).min(self.lines.count() - 1)];
        let distances = near.into_iter().filter_map(|line| {
            let index = self.lines.bracket(line, along, reach)?.nearer();
            Some((self.lines.distance(line, index, (x, y)), line, index))
        });
        let (_, line, index) = distances.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Stencil::on(self.lines.position(line, index)))
    }

    fn blend(&self, lines: Bracket, pairs: [Option<Bracket>; 2]) -> Stencil {
        let [([a, b], first), ([c, d], second)] = [0, 1].map(|side| match pairs[side] {
            Some(pair) => {
                (pair.ends.map(|index| self.lines.position(lines.ends[side], index)), pair.fraction)
            }
            None => ([ABSENT; 2], 0.0),
        });
        Stencil::new([a, b, c, d], [first, second, lines.fraction])
    }
}

impl Lines {
    fn projection(&self) -> &Projection {
        match self {
            Self::Even(Axes { projection, .. }, _) | Self::Ragged(Rows { projection, .. }, _) => projection,
        }
    }

    fn count(&self) -> usize {
        match self {
            Self::Even(axes, _) => axes.y.len(),
            Self::Ragged(rows, _) => rows.lines.len(),
        }
    }

    /// x and y as the coordinates along and across the lines, or the reverse.
    fn oriented(&self, x: f64, y: f64) -> (f64, f64) {
        if matches!(self, Self::Ragged(rows, _) if rows.transposed) { (y, x) } else { (x, y) }
    }

    fn bracket(&self, line: usize, along: f64, reach: f64) -> Option<Bracket> {
        match self {
            Self::Even(axes, ruler) => ruler.bracket(along - axes.shift(line), reach),
            Self::Ragged(rows, _) => {
                let period = rows.projection.period().filter(|_| !rows.transposed);
                bracket_in_row(&rows.lines[line], period, along, reach)
            }
        }
    }

    fn position(&self, line: usize, index: usize) -> u32 {
        (match self {
            Self::Even(axes, _) => line * axes.x.len() + index,
            Self::Ragged(rows, None) => rows.lines[line].start + index,
            Self::Ragged(rows, Some(pixels)) => pixels.position(rows.lines[line].start + index),
        }) as u32
    }

    /// From a point to x and y: over the sphere if they are angles, and otherwise on the map.
    fn distance(&self, line: usize, index: usize, (x, y): (f64, f64)) -> f64 {
        let own = match self {
            Self::Even(axes, _) => (axes.x[index] + axes.shift(line), axes.y[line]),
            Self::Ragged(rows, _) => self.oriented(rows.lines[line].at(index), rows.across.at(line)),
        };
        if self.projection().is_angular() {
            Place::new(own.1, own.0).distance(Place::new(y, x))
        } else {
            (own.0 - x).hypot(own.1 - y)
        }
    }
}
