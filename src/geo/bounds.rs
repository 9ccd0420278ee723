//! The points that lie in a box of latitudes and longitudes.

use std::ops::Range;

use super::points::{Axes, Kind, Points, check_latitude};
use super::sampler::{hull, indices};
use crate::grid::Place;
use crate::grid::earth::{CIRCLE, wrap_from};
use crate::grid::geometry::Geometry;
use crate::grid::projection::Projection;
use crate::{Error, Result};

/// Degrees by which arithmetic may put a point on an edge outside it.
const SLACK: f64 = 1e-9;

/// A box, edges included.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    west: f64,
    /// Degrees eastward, up to a circle.
    width: f64,
    south: f64,
    north: f64,
}

/// The part of some [`Points`] that covers a box.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Window {
    /// The least rows and columns that hold every point in the box.
    Table {
        /// The rows.
        rows: Vec<usize>,
        /// The columns.
        columns: Vec<usize>,
    },
    /// The indices along each dimension: those of the points in the box if there is one dimension, and otherwise
    /// the least ranges that hold them.
    List(Vec<Vec<usize>>),
}

impl Bounds {
    /// The box that runs eastward from `west` to `east`, which may be in either convention.
    pub(crate) fn new([west, south, east, north]: [f64; 4]) -> Result<Self> {
        check_latitude(south)?;
        check_latitude(north)?;
        if !(south <= north && (east - west).is_finite()) {
            return Err(Error::usage(format!(
                "a box is west, south, east, north, with south not above north; got {west}, {south}, {east}, {north}"
            )));
        }
        // From -115 to 262 is a narrow box whose edges are in different conventions.
        let is_mixed = west > -CIRCLE / 2.0 && east < CIRCLE && east - west > CIRCLE;
        let width = if east - west >= CIRCLE && !is_mixed { CIRCLE } else { wrap_from(east - west, 0.0) };
        // A box from 350 to 10 is labelled from -10 to 10, which maps know, and not from 350 to 370.
        let west = if east < west && west >= CIRCLE / 2.0 { west - CIRCLE } else { west };
        Ok(Self { west, width, south, north })
    }

    /// A longitude in the convention of the box: within half a circle of its middle.
    pub(crate) fn label(&self, longitude: f64) -> f64 {
        let label = wrap_from(longitude, self.west + (self.width - CIRCLE) / 2.0 - SLACK);
        // Rounding keeps 359.9 - 360 equal to -0.1, so that it can be selected.
        if label == longitude { label } else { (label * 1e10).round() / 1e10 }
    }

    /// What to keep of `points`, whose array has this shape.
    pub(super) fn window(&self, points: &Points, shape: &[usize]) -> Result<Window> {
        match &points.0 {
            Kind::Whole(Geometry::Harmonics(_), _) => {
                Err(Error::usage("spherical harmonics have no points to crop; regrid them onto the box"))
            }
            Kind::Axes(axes) if axes.projection == Projection::Geographic && axes.shifts.is_empty() => {
                Ok(self.on_latitudes_longitudes(axes))
            }
            Kind::Axes(axes) => {
                let mut found = None;
                self.widen(axes, &[0..axes.y.len(), 0..axes.x.len()], &mut found);
                let [rows, columns] = found.unwrap_or_default().map(Iterator::collect);
                Ok(Window::Table { rows, columns })
            }
            _ => {
                let mut inside = vec![false; points.count()];
                super::fill(&mut inside, |position| self.holds(points.place(position)))?;
                let kept = || (0..).zip(&inside).filter_map(|(position, &inside)| inside.then_some(position));
                let side = |axis| match shape.len() {
                    1 => indices(kept(), shape, axis).collect(),
                    _ => hull(indices(kept(), shape, axis)).collect(),
                };
                Ok(Window::List((0..shape.len()).map(side).collect()))
            }
        }
    }

    /// The longitude in the circle that starts at the western edge, if it is in the box.
    fn longitude(&self, longitude: f64) -> Option<f64> {
        Some(wrap_from(longitude, self.west - SLACK))
            .filter(|&wrapped| wrapped <= self.west + self.width + SLACK)
    }

    fn holds_latitude(&self, latitude: f64) -> bool {
        (self.south - SLACK..=self.north + SLACK).contains(&latitude)
    }

    fn holds(&self, place: Place) -> bool {
        self.holds_latitude(place.latitude) && self.longitude(place.longitude).is_some()
    }

    fn on_latitudes_longitudes(&self, axes: &Axes) -> Window {
        let rows = (0..axes.y.len()).filter(|&row| self.holds_latitude(axes.y[row])).collect();
        let mut kept: Vec<_> =
            (0..).zip(&axes.x).filter_map(|(at, &x)| Some((self.longitude(x)?, at))).collect();
        kept.sort_by(|a, b| a.0.total_cmp(&b.0));
        kept.dedup_by(|later, earlier| later.0 - earlier.0 < SLACK);
        if matches!(*axes.x, [first, second, ..] if wrap_from(second - first, 0.0) > CIRCLE / 2.0) {
            kept.reverse();
        }
        Window::Table { rows, columns: kept.iter().map(|&(_, column)| column).collect() }
    }

    /// Widens `found` to hold each point of `block` that is in the box, halving blocks that may have one.
    fn widen(&self, axes: &Axes, block: &[Range<usize>; 2], found: &mut Option<[Range<usize>; 2]>) {
        const SMALL: usize = 64;
        let [rows, columns] = block.clone();
        let covers =
            |outer: &Range<usize>, inner: &Range<usize>| outer.start <= inner.start && inner.end <= outer.end;
        if found
            .as_ref()
            .is_some_and(|[own_rows, own_columns]| covers(own_rows, &rows) && covers(own_columns, &columns))
        {
            return;
        }
        if rows.len() * columns.len() <= SMALL {
            for point in rows.flat_map(|row| columns.clone().map(move |column| [row, column])) {
                if self.holds(axes.place(point[0], point[1])) {
                    let ranges = found.get_or_insert(point.map(|at| at..at));
                    for (range, at) in ranges.iter_mut().zip(point) {
                        *range = range.start.min(at)..range.end.max(at + 1);
                    }
                }
            }
        } else if !self.misses(axes, block) {
            let side = usize::from(columns.len() > rows.len());
            let Range { start, end } = block[side];
            for half in [start..start.midpoint(end), start.midpoint(end)..end] {
                let mut part = block.clone();
                part[side] = half;
                self.widen(axes, &part, found);
            }
        }
    }

    /// Whether the block surely has no point in the box, judged by a circle of twice its radius.
    ///
    /// That cannot be known for a large block, or one that is partly off the earth.
    fn misses(&self, axes: &Axes, [rows, columns]: &[Range<usize>; 2]) -> bool {
        const MARGIN: f64 = 2.0;
        const LARGE: f64 = 20.0;
        let spread = |values: &[f64]| {
            let (low, high) =
                values.iter().fold((f64::MAX, f64::MIN), |(low, high), &at| (low.min(at), high.max(at)));
            [low, low + (high - low) * 0.4, high]
        };
        let (xs, ys) = (spread(&axes.x[columns.clone()]), spread(&axes.y[rows.clone()]));
        let centre = axes.projection.unproject(xs[1], ys[1]);
        let mut radius = 0.0_f64;
        for (x, y) in xs.into_iter().flat_map(|x| ys.map(|y| (x, y))) {
            let distance = axes.projection.unproject(x + axes.shift(rows.start), y).distance(centre);
            if distance.is_nan() || distance > LARGE {
                return false;
            }
            radius = radius.max(MARGIN * distance);
        }
        if centre.latitude + radius < self.south || centre.latitude - radius > self.north {
            return true;
        }
        // NaN, which compares false, if the circle holds a pole.
        let reach = (radius.to_radians().sin() / centre.latitude.to_radians().cos()).asin().to_degrees();
        let past_east = wrap_from(centre.longitude - self.west, 0.0) - self.width;
        past_east > reach && CIRCLE - self.width - past_east > reach
    }
}
