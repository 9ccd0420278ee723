//! Grids with a list of the points in each row.
//!
//! The list counts either the points between the corners or those round the whole parallel, and encoders
//! differ on which of the latter a sub-area holds. The number of points in the field decides.

use std::ops::RangeInclusive;

use super::Arrangement;
use super::angular::{Corners, MILLIDEGREE, Sphere};
use crate::grid::axis::Axis;
use crate::grid::earth::CIRCLE;
use crate::grid::order::Scan;
use crate::grid::rows::{Row, Rows};
use crate::{Error, Result};

/// A way to turn a number in the list into a row.
#[derive(Clone, Copy)]
enum Rule {
    /// All of the parallel, from the first longitude.
    Circle,
    /// All of the parallel, whose points are whole steps from Greenwich.
    MeshCircle,
    /// That many points from the first longitude to the last.
    Spread,
    /// The parallel's points that are between the corners, or outside by no more than this.
    Within(f64),
    /// The count of ECMWF's software before 2018, which can run one point past the last longitude.
    Truncated,
}

/// The western and eastern limits of the rows, in degrees.
#[derive(Clone, Copy)]
struct Span {
    west: f64,
    east: f64,
}

/// What a field's data say of its number of points.
pub(super) enum Count {
    Within(RangeInclusive<u64>),
    /// The packing does not tell.
    Unknown,
    /// The field is constant, so only the corners speak.
    Free,
}

impl Count {
    fn check(&self, total: u64) -> Result<()> {
        match self {
            Self::Within(points) if !points.contains(&total) => Err(Error::damaged(format!(
                "the grid's rows hold {total} points, which contradicts its total of {} points",
                points.end()
            ))),
            _ => Ok(()),
        }
    }
}

/// The lists of points of a reduced grid.
pub(super) struct RowList<'a> {
    pub bytes: &'a [u8],
    /// The octets in each number: 1 to 4.
    pub width: usize,
    /// The numbers are for columns.
    pub by_column: bool,
}

impl RowList<'_> {
    pub(super) fn numbers(&self) -> impl ExactSizeIterator<Item = usize> {
        self.bytes
            .chunks_exact(self.width)
            .map(|number| number.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    }
}

pub(super) fn arrangement(
    corners: Corners,
    list: &RowList<'_>,
    scanning: Scan,
    sphere: &Sphere,
    points: &Count,
) -> Result<Arrangement> {
    let count = list.numbers().len();
    if count == 0 {
        return Err(Error::damaged("the reduced grid has no list of rows"));
    }
    let westward = scanning.direction().westward;
    let longitudes = corners.longitudes.unwrapped(westward, if list.by_column { count } else { 2 });
    let ends = longitudes.degrees();
    if list.by_column {
        return columns(corners, list, ends, scanning, sphere, points);
    }
    let latitudes = sphere.true_latitudes(corners.latitude_axis(count)?)?;
    let span = Span { west: ends.0.min(ends.1), east: ends.0.max(ends.1) };
    let rules = rules(span, list, corners.gaussian, points);
    let total = |rule: Rule| list.numbers().map(|number| rule.row(number, span).len as u64).sum::<u64>();
    let rule = rules.iter().copied().find(|&rule| points.check(total(rule)).is_ok()).unwrap_or(rules[0]);
    points.check(total(rule))?;
    let rows = list.numbers().map(|number| {
        let row = rule.row(number, span);
        if westward { Row::new(row.len, row.at(row.len.saturating_sub(1)), -row.step) } else { row }
    });
    Arrangement::rows(Rows::new(sphere.projection(), latitudes, rows), scanning)
}

fn columns(
    corners: Corners,
    list: &RowList<'_>,
    longitudes: (f64, f64),
    scanning: Scan,
    sphere: &Sphere,
    points: &Count,
) -> Result<Arrangement> {
    let (start, end) = corners.latitudes.degrees();
    let across = Axis::between(longitudes.0, longitudes.1, 1.0, list.numbers().len());
    let rows = Rows::new(sphere.projection(), across, list.numbers().map(|len| spread(len, start, end)));
    points.check(rows.points() as u64)?;
    Arrangement::rows(Rows { transposed: true, ..rows }, scanning)
}

/// The rules to try, likeliest first.
fn rules(span: Span, list: &RowList<'_>, gaussian: Option<u64>, points: &Count) -> &'static [Rule] {
    const EXACT: Rule = Rule::Within(0.0);
    const ROUNDED: Rule = Rule::Within(MILLIDEGREE);
    const GLOBAL: &[Rule] = &[Rule::MeshCircle, EXACT, ROUNDED];
    let gap = CIRCLE - (span.east - span.west);
    let longest = list.numbers().max().unwrap_or(0);
    let step = CIRCLE / longest as f64;
    let last_step = CIRCLE / list.numbers().last().unwrap_or(0) as f64;
    let sum = list.numbers().map(|number| number as u64).sum();
    let has_every_point = matches!(points, Count::Within(points) if points.contains(&sum));
    let is_within = |step: f64| gap <= step + 2.0 * MILLIDEGREE;
    match gaussian {
        Some(_) if is_within(step) => GLOBAL,
        // The data have every point of every parallel, so the last longitude does not matter. The equator has
        // about 4N: a list with under half of that counts the points of a narrow area, from pole to pole.
        Some(n) if has_every_point && list.numbers().len() as u64 == 2 * n && longest as u64 >= 2 * n => {
            GLOBAL
        }
        // ARPEGE states the longitude of its very last point, not the easternmost of all rows.
        Some(_) if (gap - last_step).abs() <= 2.0 * MILLIDEGREE => {
            &[Rule::MeshCircle, EXACT, ROUNDED, Rule::Truncated]
        }
        // Octahedral grids have been written with the last longitude of a classic one.
        Some(n) if is_within(90.0 / n as f64) && !matches!(points, Count::Free) => GLOBAL,
        Some(_) => &[EXACT, ROUNDED, Rule::Truncated, Rule::Spread],
        None if gap < 2.0 * step => &[Rule::Circle, EXACT],
        None => &[Rule::Spread, EXACT, ROUNDED],
    }
}

fn spread(len: usize, first: f64, last: f64) -> Row {
    Row::new(len, first, (last - first) / len.saturating_sub(1).max(1) as f64)
}

impl Rule {
    fn row(self, number: usize, span: Span) -> Row {
        /// Absorbs the error of arithmetic, in steps.
        const EPSILON: f64 = 1e-9;
        if number == 0 {
            return Row::new(0, span.west, 0.0);
        }
        let step = CIRCLE / number as f64;
        let (west, east) = (span.west / step, span.east / step);
        let on_mesh = |first: f64, len: f64| Row::new((len as usize).min(number), first * step, step);
        let within = |slack: f64| {
            let slack = slack / step + EPSILON;
            let first = (west - slack).ceil();
            on_mesh(first + 0.0, (east + slack).floor() - first + 1.0)
        };
        match self {
            Self::Circle => Row::new(number, span.west, step),
            Self::MeshCircle => Row { len: number, ..within(0.0) },
            Self::Spread => spread(number, span.west, span.east),
            Self::Within(slack) => within(slack),
            Self::Truncated => {
                let steps = (east - west + EPSILON).trunc();
                let exact = within(0.0);
                if east.trunc() - west.trunc() == steps {
                    Row { len: steps as usize + 1, ..exact }
                } else {
                    exact
                }
            }
        }
    }
}
