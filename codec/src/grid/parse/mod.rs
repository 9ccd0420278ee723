//! Grid definitions to checked grids.
//!
//! `grib1`, `grib2` and `catalogue` know where each number is. `angular`, `reduced` and `projected` know
//! what the numbers mean, whatever the edition.

mod angular;
mod catalogue;
mod grib1;
mod grib2;
mod projected;
mod reduced;

pub(super) use catalogue::is_catalogued;
pub(super) use grib1::is_grib1_template;

use super::axis::Axis;
use super::earth::{Earth, Place};
use super::geometry::{Geometry, Raster};
use super::order::{Direction, PointOrder, Scan};
use super::rows::{Row, Rows};
use super::{Grid, GridDefinition, check_points, check_rows};
use crate::message::Headers;
use crate::{Error, ErrorKind, Result};

/// The kind of NCEP's grids whose latitudes and longitudes are fields of their own.
pub(super) const CURVILINEAR: &str = "curvilinear_orthogonal";

/// Whether the field's vector components follow the grid's axes and not east and north.
pub fn winds_follow_grid(headers: &Headers<'_>) -> bool {
    const FOLLOW_GRID: u8 = 0x08;
    let flags = match headers.edition {
        1 if headers.grid.bytes.is_empty() => catalogue::component_flags(&headers.product),
        1 => grib1::component_flags(&headers.grid),
        _ => grib2::component_flags(&headers.grid),
    };
    flags.is_some_and(|flags| flags & FOLLOW_GRID != 0)
}

/// What an edition's reader makes of a definition.
struct Reading {
    kind: &'static str,
    earth: Earth,
    /// The number of points, for use if they cannot be arranged.
    points: u64,
    arrangement: Result<Arrangement>,
}

/// Points and their order.
struct Arrangement {
    geometry: Geometry,
    order: PointOrder,
    direction: Option<Direction>,
    doubt: Option<String>,
}

pub(super) fn grid(definition: &GridDefinition) -> Result<Grid> {
    let Reading { kind, earth, points, arrangement } = match (definition.edition, definition.catalogued) {
        (1, Some((centre, number))) => catalogue::read(definition, centre, number),
        (1, None) => grib1::read(definition)?,
        _ => grib2::read(definition)?,
    };
    let Arrangement { geometry, order, direction, doubt } = match arrangement {
        Err(error) if error.kind() != ErrorKind::Limit => {
            let doubt = format!("{}, so its values have no latitudes or longitudes", error.cause());
            Arrangement::list(Geometry::Unplaced, check_points(points)?).doubting(Some(doubt))
        }
        other => other?,
    };
    if order.rows == 0 || order.columns == 0 {
        return Err(Error::damaged("the grid has no points"));
    }

    Ok(Grid { definition: definition.clone(), kind, earth, geometry, order, direction, doubt })
}

/// The columns and rows that a header states.
#[derive(Clone, Copy)]
struct Shape {
    columns: usize,
    rows: usize,
    scan: Scan,
}

impl Shape {
    /// Checks the sides against the limit, and against the number of points where there is one.
    fn new(columns: u64, rows: u64, scan: Scan, points: Option<u64>) -> Result<Self> {
        let [odd, even] = scan.offset_rows().map(|offset| u64::from(offset && scan.shortened()));
        let kept_rows = rows.saturating_sub(u64::from(scan.offset_in_y() && scan.shortened()));
        let stated =
            (columns * kept_rows).saturating_sub(odd * kept_rows.div_ceil(2) + even * (kept_rows / 2));
        if let Some(points) = points.filter(|&points| points != stated) {
            return Err(Error::damaged(format!(
                "the grid has {rows} rows of {columns} points, which contradicts its total of {points} points"
            )));
        }
        if check_points(stated)? == 0 {
            return Err(Error::damaged("the grid has no rows or no columns"));
        }
        Ok(Self { columns: columns as usize, rows: rows as usize, scan })
    }
}

impl Arrangement {
    fn list(geometry: Geometry, points: usize) -> Self {
        Self { geometry, order: PointOrder::list(points), direction: None, doubt: None }
    }

    fn table(geometry: Geometry, Shape { columns, rows, scan }: Shape) -> Self {
        let (column_major, alternating) = (scan.column_major(), scan.alternating());
        let order = PointOrder { rows, columns, column_major, alternating, ..PointOrder::default() };
        Self { geometry, order, direction: Some(scan.direction()), doubt: None }
    }

    /// Applies the scanning mode's offsets. The direction is the axes' own, where they have one.
    fn raster(mut raster: Raster, scan: Scan) -> Result<Self> {
        if scan.offset_in_y() {
            raster.y = raster.y.staggered(scan.shortened());
        }
        match scan.offset_rows() {
            [false, false] => {}
            [true, true] => raster.x = raster.x.staggered(scan.shortened()),
            _ if scan.shortened() => return Self::shortened_rows(raster, scan),
            offsets => raster.stagger = offsets.map(|offset| f64::from(offset) * raster.x.step() / 2.0),
        }
        let stated = scan.direction();
        let ascends = |axis: &Axis, stated: bool| if axis.len() > 1 { axis.step() > 0.0 } else { stated };
        let direction = Direction {
            westward: !ascends(&raster.x, !stated.westward),
            northward: ascends(&raster.y, stated.northward),
            west: None,
        };
        let shape = Shape { columns: raster.x.len(), rows: raster.y.len(), scan };
        let doubt = (direction != stated).then(|| {
            "the grid's scanning mode contradicts its coordinates; the points follow the coordinates"
                .to_owned()
        });
        let direction = Direction { west: raster.global_west().map(Into::into), ..direction };
        Ok(Self { direction: Some(direction), doubt, ..Self::table(Geometry::Raster(raster), shape) })
    }

    fn shortened_rows(raster: Raster, scan: Scan) -> Result<Self> {
        if scan.column_major() {
            return Err(Error::unsupported("the grid's rows differ in length, but it is stored by columns"));
        }
        let (first, step, len) = (raster.x.at(0), raster.x.step(), raster.x.len());
        let pair = scan.offset_rows().map(|offset| {
            if offset { Row::new(len - 1, first + step / 2.0, step) } else { Row::new(len, first, step) }
        });
        let rows = (0..check_rows(raster.y.len() as u64, "staggered rows")?).map(|row| pair[row % 2]);
        Self::rows(Rows::new(raster.projection, raster.y, rows), scan)
    }

    fn rows(rows: Rows, scan: Scan) -> Result<Self> {
        let points = check_points(rows.points() as u64)?;
        let line_lengths = Some(rows.lengths().collect());
        let order = PointOrder { alternating: scan.alternating(), line_lengths, ..PointOrder::list(points) };
        Ok(Self { order, ..Self::list(Geometry::Rows(rows), points) })
    }

    /// Adds a doubt, unless there is one already.
    fn doubting(self, doubt: Option<String>) -> Self {
        Self { doubt: self.doubt.or(doubt), ..self }
    }
}

/// A place whose latitude is checked.
fn place(latitude: f64, longitude: f64) -> Result<Place> {
    Ok(Place::new(checked_latitude(latitude)?, longitude))
}

fn checked_latitude(latitude: f64) -> Result<f64> {
    /// Encoders that work in radians or single precision overshoot a pole by a little.
    const POLE: f64 = 90.01;
    if latitude.abs() <= POLE {
        return Ok(latitude.clamp(-90.0, 90.0));
    }
    Err(Error::damaged(format!("the grid states a latitude of {latitude}°")))
}
