//! Grids on a map projection.

use super::{Arrangement, Shape, checked_latitude};
use crate::grid::axis::Axis;
use crate::grid::earth::{CIRCLE, Earth, Place, wrap, wrap_from};
use crate::grid::geometry::Raster;
use crate::grid::projection::{Albers, Conic, Geostationary, Mercator, Projection, TransverseMercator};
use crate::{Error, Result};

/// The flag for a projection centred on the south pole.
const SOUTH_POLE: u8 = 0x80;
const BIPOLAR: u8 = 0x40;

/// A grid that starts at a place and steps in metres.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub earth: Earth,
    pub shape: Shape,
    pub first: Place,
    /// The lengths of a cell in x and y.
    pub cell: (f64, f64),
}

/// The parameters of Lambert's and Albers' projections.
#[derive(Clone, Copy)]
pub(super) struct Cone {
    pub parallels: [f64; 2],
    pub origin: Place,
    pub centre_flags: u8,
}

impl Plane {
    pub(super) fn on(self, projection: Projection) -> Result<Arrangement> {
        let origin = projection.project(self.first);
        self.stepping_from(projection, origin, self.shape.scan.signs())
    }

    fn stepping_from(
        self,
        projection: Projection,
        (x, y): (f64, f64),
        signs: (f64, f64),
    ) -> Result<Arrangement> {
        let Shape { columns, rows, scan } = self.shape;
        if !(x.is_finite() && y.is_finite()) {
            return Err(Error::damaged("the grid's first point is not on its projection"));
        }
        if columns > 1 && self.cell.0 == 0.0 || rows > 1 && self.cell.1 == 0.0 {
            return Err(Error::damaged("the grid's cells have no length"));
        }
        let x = Axis::stepping(x, self.cell.0.copysign(signs.0), columns);
        let y = Axis::stepping(y, self.cell.1.copysign(signs.1), rows);
        Arrangement::raster(Raster::new(projection, x, y), scan)
    }

    pub(super) fn polar_stereographic(
        self,
        true_latitude: f64,
        meridian: f64,
        centre_flags: u8,
    ) -> Result<Arrangement> {
        let southern = centre_flags & SOUTH_POLE != 0 || true_latitude < 0.0;
        let true_latitude = checked_latitude(true_latitude)?.copysign(if southern { -1.0 } else { 1.0 });
        self.on(Projection::PolarStereographic(Conic::polar(self.earth, true_latitude, meridian)))
    }

    pub(super) fn lambert(self, cone: Cone) -> Result<Arrangement> {
        /// How near to the middle of a grid its origin must be to count as its centre.
        const CENTRED: f64 = 0.02;
        let Cone { parallels, origin, .. } = cone.checked()?;
        let projection = Projection::Lambert(Conic::lambert(self.earth, parallels, origin));
        let ((x, y), mut signs) = (projection.project(self.first), self.shape.scan.signs());
        // ALADIN centres its grids on their origin and stores them northward, but has written the flag for
        // southward, which would put the whole grid south of its own standard parallel.
        let size =
            (self.cell.0 * (self.shape.columns - 1) as f64, self.cell.1 * (self.shape.rows - 1) as f64);
        if (x / size.0 + 0.5).abs() < CENTRED && (y / size.1 + 0.5).abs() < CENTRED {
            signs.1 = 1.0;
        }
        self.stepping_from(projection, (x, y), signs)
    }

    pub(super) fn albers(self, cone: Cone) -> Result<Arrangement> {
        let Cone { parallels, origin, .. } = cone.checked()?;
        self.on(Projection::Albers(Albers::new(self.earth, parallels, origin)))
    }

    /// The central meridian is the grid's own, so that x never passes the edge of the map.
    pub(super) fn mercator(
        mut self,
        true_latitude: f64,
        last: Place,
        orientation: f64,
    ) -> Result<Arrangement> {
        let (Shape { columns, rows, scan }, first) = (self.shape, self.first);
        if checked_latitude(true_latitude)?.abs() == 90.0 {
            return Err(Error::damaged("the Mercator grid is true at a pole"));
        }
        let map = Mercator::new(self.earth, true_latitude, 0.0);
        let mut signs = scan.signs();
        let (metres_per_degree, y) = (map.circumference() / CIRCLE, map.project(first).1);
        let eastward = CIRCLE - wrap_from(signs.0 * (first.longitude - last.longitude), 0.0);
        let by_corners = (
            eastward * metres_per_degree / (columns - 1).max(1) as f64,
            (map.project(last).1 - y).abs() / (rows - 1).max(1) as f64,
        );
        if self.cell.0 == 0.0 || self.cell.1 == 0.0 {
            self.cell = by_corners;
        }
        // NCEP writes a longitude where the orientation belongs, on grids that are upright.
        if orientation != 0.0 && (by_corners.1 / self.cell.1 - 1.0).abs() > 0.01 {
            return Err(Error::unsupported(format!("the Mercator grid is turned by {orientation}°")));
        }
        let is_stated = last != Place::new(0.0, 0.0);
        let rows_fit = steps_agree(self.cell.1, by_corners.1, rows);
        if is_stated && rows_fit && rows > 1 {
            signs.1 = (last.latitude - first.latitude).signum();
        }
        // A grid may overlap itself, so its width is known only up to whole circles.
        let excess = wrap((self.cell.0 - by_corners.0) * (columns - 1) as f64 / metres_per_degree);
        let reached = by_corners.0 + excess * metres_per_degree / (columns - 1).max(1) as f64;
        let doubt = (is_stated && !(rows_fit && steps_agree(reached, by_corners.0, columns))).then(|| {
            format!(
                "the grid's cells of {} by {} m contradict its last point at {}°, {}°; the points follow the cells",
                self.cell.0, self.cell.1, last.latitude, last.longitude
            )
        });
        let half_width = signs.0 * self.cell.0 * (columns - 1) as f64 / 2.0;
        let map = Mercator::new(self.earth, true_latitude, first.longitude + half_width / metres_per_degree);
        Ok(self.stepping_from(Projection::Mercator(map), (-half_width, y), signs)?.doubting(doubt))
    }
}

impl Cone {
    fn checked(self) -> Result<Self> {
        let [first, second] = self.parallels;
        if self.centre_flags & BIPOLAR != 0 {
            return Err(Error::unsupported("the grid's projection is bipolar"));
        }
        if checked_latitude(first)? + checked_latitude(second)? == 0.0 {
            return Err(Error::damaged(format!(
                "the standard parallels {first}° and {second}° make no cone"
            )));
        }
        // CF's readers put the origin of a tangent cone on its parallel, whatever they are told.
        let latitude =
            if first == second || self.origin.latitude.abs() >= 90.0 { first } else { self.origin.latitude };
        Ok(Self { origin: Place::new(latitude, self.origin.longitude), ..self })
    }
}

/// Whether `len` points at either step end in about the same place.
///
/// NDFD's Mercator grids end up to three cells, and a hundredth of a side, from their stated corners.
fn steps_agree(one: f64, other: f64, len: usize) -> bool {
    let steps = (len - 1) as f64;
    (one - other).abs() * steps <= one.min(other).abs() * (0.02 * steps).max(1.0)
}

/// A grid between two corners that are in metres. A side of `cell` is 0 if it is not stated.
pub(super) fn transverse_mercator(
    map: TransverseMercator,
    first: (f64, f64),
    last: (f64, f64),
    cell: (f64, f64),
    shape: Shape,
) -> Result<Arrangement> {
    if !(0.1..10.0).contains(&map.scale) {
        return Err(Error::damaged(format!("the grid states a scale factor of {}", map.scale)));
    }
    let x = Axis::between(first.0, last.0, 1.0, shape.columns);
    let y = Axis::between(first.1, last.1, 1.0, shape.rows);
    let fits = |axis: &Axis, step: f64| step == 0.0 || steps_agree(step, axis.step().abs(), axis.len());
    let doubt = (!fits(&x, cell.0) || !fits(&y, cell.1)).then(|| {
        format!(
            "the grid's cells of {} by {} m contradict its corners; the points follow the corners",
            cell.0, cell.1
        )
    });
    Ok(Arrangement::raster(Raster::new(Projection::TransverseMercator(map), x, y), shape.scan)?
        .doubting(doubt))
}

/// A satellite's image. Pairs are x and y, in cells, counted in the direction of scanning.
pub(super) struct SpaceView {
    pub earth: Earth,
    pub shape: Shape,
    pub below: Place,
    /// The earth's apparent diameter.
    pub diameter: (f64, f64),
    /// Where `below` is in the whole image.
    pub centre: (f64, f64),
    /// Where the first point is in the whole image.
    pub sector: (f64, f64),
    pub orientation: f64,
    /// From the earth's centre in equatorial radii; `None` for a view from infinity.
    pub distance: Option<f64>,
}

impl SpaceView {
    pub(super) fn arrangement(self) -> Result<Arrangement> {
        let Self { earth, shape, below, diameter, centre, sector, orientation, .. } = self;
        // ECMWF states 180° for images that have north at the top.
        let is_upright = below.latitude == 0.0 && orientation % 180.0 == 0.0;
        let Some(distance) = self.distance.filter(|_| is_upright) else {
            return Err(Error::unsupported("the view is not an upright one from a height above the equator"));
        };
        if distance <= 1.0 || diameter.0 == 0.0 || diameter.1 == 0.0 {
            return Err(Error::damaged(
                "the satellite's distance or the earth's apparent size is impossible",
            ));
        }
        let map = Geostationary::new(earth, below.longitude, distance);
        let width = 2.0 * distance.recip().asin() * map.height();
        let (cell, signs) =
            ((width / diameter.0, width * earth.minor / earth.major / diameter.1), shape.scan.signs());
        let first = (signs.0 * cell.0 * (sector.0 - centre.0), signs.1 * cell.1 * (sector.1 - centre.1));
        Plane { earth, shape, first: below, cell }.stepping_from(Projection::Geostationary(map), first, signs)
    }
}
