//! GRIB2's section 3, with NCEP's local templates.

use super::angular::{self, Corners, Side, Sphere};
use super::projected::{self, Cone, Plane, SpaceView};
use super::reduced::{self, Count, RowList};
use super::{Arrangement, CURVILINEAR, Reading, Shape, place};
use crate::grid::earth::{Earth, Place};
use crate::grid::geometry::Geometry;
use crate::grid::healpix::Healpix;
use crate::grid::order::Scan;
use crate::grid::projection::{Azimuthal, Projection, TransverseMercator};
use crate::grid::{GridDefinition, check_points};
use crate::message::Octets;
use crate::{Error, Result};

const PER_DEGREE: f64 = 1e6;
/// Code table 3.11's entry for a list of the latitudes of a regular grid's rows.
const LIST_OF_LATITUDES: u8 = 3;

/// The `gridType` of code table 3.1's entries.
fn kind(template: u16, is_reduced: bool) -> &'static str {
    // The editions differ only in their numbers for these.
    let in_grib1 = |number: u16| super::grib1::kind(number as u8, is_reduced).unwrap_or("unknown");
    match template {
        0..=3 => in_grib1(template * 10),
        40..=43 => in_grib1((template - 40) * 10 + 4),
        50..=53 => in_grib1((template - 50) * 10 + 50),
        4 => "varres_ll",
        5 => "varres_rotated_ll",
        10 => "mercator",
        12 => "transverse_mercator",
        13 => "mercator_lam",
        20 => "polar_stereographic",
        23 => "polar_stereographic_lam",
        30 => "lambert",
        31 => "albers",
        33 => "lambert_lam",
        61 => "mercator_bf",
        62 => "polar_stereographic_bf",
        63 => "lambert_bf",
        90 => "space_view",
        100 => "triangular_grid",
        101 => "unstructured_grid",
        110 => "equatorial_azimuthal_equidistant",
        120 => "azimuth_range",
        130 => "irregular_latlon",
        140 => "lambert_azimuthal_equal_area",
        150 => "healpix",
        204 => CURVILINEAR,
        1000 => "cross_section",
        1100 => "Hovmoller",
        1200 => "time_section",
        32768 => "ncep_32768",
        32769 => "ncep_32769",
        _ => "unknown",
    }
}

pub(super) fn component_flags(section: &Octets<'_>) -> Option<u8> {
    let octet = match section.u16(13).ok()? {
        0..=3 | 40..=43 | 140 | 204 | 32768 | 32769 => 55,
        4 | 5 | 10 | 12 | 13 | 20 | 23 | 30 | 31 | 33 | 90 | 110 => 47,
        150 => 31,
        _ => return None,
    };
    section.u8(octet).ok()
}

pub(super) fn read(definition: &GridDefinition) -> Result<Reading> {
    let octets = definition.octets();
    let (points, template) = (octets.unsigned(7, 4)?, octets.u16(13)?);
    let mut section = Section { octets, template, points: check_points(points)? };
    // Where each point has a matrix, encoders count either the points or all their cells.
    if let Some(cells) = definition.matrix_cells().filter(|&cells| section.points.is_multiple_of(cells)) {
        let by_cells = Section { points: section.points / cells, ..section };
        if by_cells.arrangement(Earth::USUAL).is_ok() && section.arrangement(Earth::USUAL).is_err() {
            section = by_cells;
        }
    }
    let stated = section.earth().ok().flatten();
    let earth = stated.unwrap_or(Earth::USUAL);
    let arrangement = section.arrangement(earth).map(|arrangement| {
        let is_guess = stated.is_none() && !arrangement.geometry.projection().is_angular();
        let guess =
            || format!("the grid gives no usable earth; it is placed on a sphere of {} m", earth.major);
        arrangement.doubting(is_guess.then(guess))
    });
    Ok(Reading { kind: kind(template, section.is_reduced()), earth, points, arrangement })
}

struct Section<'a> {
    octets: Octets<'a>,
    template: u16,
    points: usize,
}

impl Section<'_> {
    fn arrangement(&self, earth: Earth) -> Result<Arrangement> {
        let octets = &self.octets;
        let plane = |scan: usize, cell: usize| {
            let cell = (self.length(cell)?, self.length(cell + 4)?);
            Ok::<_, Error>(Plane { earth, shape: self.shape(scan)?, first: self.place(39)?, cell })
        };
        match self.template {
            0..=3 | 40..=43 => self.angular(),
            4 | 5 => self.variable_resolution(),
            10 | 13 => {
                let orientation = if octets.is_missing(61, 4)? { 0.0 } else { self.angle(61)? };
                plane(60, 65)?.mercator(self.angle(48)?, self.place(52)?, orientation)
            }
            12 => self.transverse_mercator(earth),
            20 | 23 => plane(65, 56)?.polar_stereographic(self.angle(48)?, self.angle(52)?, octets.u8(64)?),
            30 | 33 => plane(65, 56)?.lambert(self.cone()?),
            31 => plane(65, 56)?.albers(self.cone()?),
            50..=53 => {
                let truncation = [octets.unsigned(15, 4)?, octets.unsigned(19, 4)?, octets.unsigned(23, 4)?];
                angular::spectral(self.sphere(29)?.0.harmonics(truncation)?, self.points as u64)
            }
            61..=63 | 101 => Ok(Arrangement::list(Geometry::Unplaced, self.points)),
            90 => self.space_view(earth)?.arrangement(),
            130 => self.listed_points(),
            140 => plane(64, 56)?.on(Projection::Azimuthal(Azimuthal::new(earth, self.place(47)?))),
            150 => self.healpix(),
            204 => Ok(Arrangement::table(Geometry::Unplaced, self.shape(72)?)),
            32768 | 32769 => self.arakawa(),
            other => Err(Error::unsupported(format!("gribzarr cannot place grid template 3.{other}"))),
        }
    }

    fn angle(&self, octet: usize) -> Result<f64> {
        Ok(self.octets.signed(octet, 4)? as f64 / PER_DEGREE)
    }

    fn place(&self, octet: usize) -> Result<Place> {
        place(self.angle(octet)?, self.angle(octet + 4)?)
    }

    /// Two signed numbers, in units of `1 / divisor`.
    fn pair(&self, octet: usize, divisor: f64) -> Result<(f64, f64)> {
        Ok((
            self.octets.signed(octet, 4)? as f64 / divisor,
            self.octets.signed(octet + 4, 4)? as f64 / divisor,
        ))
    }

    /// A number that is neither missing nor zero.
    fn given(&self, octet: usize) -> Result<Option<f64>> {
        Ok(Some(self.octets.u32(octet)?).filter(|&number| number != 0 && number != u32::MAX).map(f64::from))
    }

    /// Millimetres as metres; 0 if missing. Some encoders give them the sign of the scanning direction.
    fn length(&self, octet: usize) -> Result<f64> {
        Ok(if self.octets.is_missing(octet, 4)? {
            0.0
        } else {
            self.octets.signed(octet, 4)?.abs() as f64 / 1000.0
        })
    }

    fn shape(&self, scan: usize) -> Result<Shape> {
        let (columns, rows) = (self.octets.unsigned(31, 4)?, self.octets.unsigned(35, 4)?);
        Shape::new(columns, rows, Scan(self.octets.u8(scan)?), Some(self.points as u64))
    }

    /// Code table 3.2; `None` if the shape is unknown or its size impossible.
    fn earth(&self) -> Result<Option<Earth>> {
        let named = |earth: Earth, datum| Earth { datum: Some(datum), ..earth };
        Ok(match self.octets.u8(15)? {
            0 => Some(Earth::GRIB1),
            1 => self.radius(16)?.map(Earth::sphere),
            2 => Some(Earth::iau_1965()),
            3 | 7 => (self.radius(21)?.zip(self.radius(26)?))
                .filter(|(major, minor)| (0.9..=1.0).contains(&(minor / major)))
                .map(|(major, minor)| Earth::spheroid(major, minor)),
            4 => Some(Earth::flattened(6_378_137.0, 298.257_222_101)),
            5 | 10 => {
                Some(named(Earth::flattened(6_378_137.0, 298.257_223_563), "World Geodetic System 1984"))
            }
            6 => Some(Earth::USUAL),
            8 => Some(Earth::sphere(6_371_200.0)),
            9 => Some(named(
                Earth::flattened(6_377_563.396, 299.324_964_6),
                "Ordnance Survey of Great Britain 1936",
            )),
            11 => Some(Earth::sphere(695_990_000.0)),
            _ => None,
        })
    }

    /// A scaled radius in metres. Its size tells kilometres from metres, which producers confuse.
    fn radius(&self, octet: usize) -> Result<Option<f64>> {
        let scale = if self.octets.is_missing(octet, 1)? { 0 } else { self.octets.signed(octet, 1)? as i32 };
        let radius = self.given(octet + 1)?.map(|scaled| {
            let metres = scaled / 10_f64.powi(scale);
            if metres < 1e5 { scaled * 1000.0 / 10_f64.powi(scale) } else { metres }
        });
        Ok(radius.filter(|metres| (1e5..1e9).contains(metres)))
    }

    /// The units in a degree, by the basic angle and its subdivisions.
    fn divisor(&self) -> Result<f64> {
        Ok(self.given(43)?.unwrap_or(PER_DEGREE) / self.given(39)?.unwrap_or(1.0))
    }

    /// The rotation and stretching that start at `octet`, and the octet after them.
    fn sphere(&self, mut octet: usize) -> Result<(Sphere, usize)> {
        let mut sphere = Sphere::default();
        if matches!(self.template % 10, 1 | 3 | 5) {
            // Some encoders write microdegrees, which read as a float are all but zero.
            let angle = self.octets.ieee(octet + 8)?;
            sphere
                .rotate(self.place(octet)?, if angle.abs() < 1e-20 { self.angle(octet + 8)? } else { angle });
            octet += 12;
        }
        if matches!(self.template % 10, 2 | 3) {
            sphere.stretch(self.place(octet)?, f64::from(self.octets.u32(octet + 8)?) / 1e6)?;
            octet += 12;
        }
        Ok((sphere, octet))
    }

    fn is_reduced(&self) -> bool {
        [31, 35].into_iter().any(|octet| self.octets.is_missing(octet, 4).unwrap_or(false))
    }

    fn angular(&self) -> Result<Arrangement> {
        let (octets, divisor, is_gaussian) = (&self.octets, self.divisor()?, self.template >= 40);
        let side = |first: usize, increment: usize, flag: u8| {
            let is_given = octets.u8(55)? & flag != 0;
            let (first, last) = (octets.signed(first, 4)? as f64, octets.signed(first + 9, 4)? as f64);
            Ok::<_, Error>(Side {
                first,
                last,
                increment: self.given(increment)?.filter(|_| is_given),
                divisor,
            })
        };
        let corners = Corners {
            longitudes: side(51, 64, 0x20)?,
            latitudes: side(47, 68, if is_gaussian { 0 } else { 0x10 })?,
            gaussian: is_gaussian.then_some(self.given(68)?.unwrap_or(0.0) as u64),
        };
        let (sphere, end) = self.sphere(73)?;
        if self.is_reduced() {
            let points = Count::Within(self.points as u64..=self.points as u64);
            return reduced::arrangement(
                corners,
                &self.row_list(end)?,
                Scan(octets.u8(72)?),
                &sphere,
                &points,
            );
        }
        let shape = self.shape(72)?;
        if octets.u8(12)? == LIST_OF_LATITUDES && octets.u8(11)? == 4 {
            let latitudes = self.angles(end, shape.rows, divisor)?;
            return angular::listed(corners.longitude_axis(shape), latitudes, shape, &sphere);
        }
        angular::regular(corners, shape, &sphere)
    }

    fn row_list(&self, octet: usize) -> Result<RowList<'_>> {
        let (width, by_column) = (usize::from(self.octets.u8(11)?), self.octets.is_missing(35, 4)?);
        if !(1..=4).contains(&width) {
            return Err(Error::damaged("the reduced grid has no list of rows"));
        }
        let count = self.octets.u32(if by_column { 31 } else { 35 })? as usize;
        Ok(RowList { bytes: self.octets.slice(octet, count.saturating_mul(width))?, width, by_column })
    }

    /// A list of angles, whose length is checked before anything is allocated.
    fn angles(&self, octet: usize, count: usize, divisor: f64) -> Result<Vec<f64>> {
        self.octets.slice(octet, count.saturating_mul(4))?;
        (0..count).map(|index| Ok(self.octets.signed(octet + 4 * index, 4)? as f64 / divisor)).collect()
    }

    fn variable_resolution(&self) -> Result<Arrangement> {
        let (shape, divisor, (sphere, start)) = (self.shape(48)?, self.divisor()?, self.sphere(49)?);
        let longitudes = angular::monotonic(self.angles(start, shape.columns, divisor)?, shape);
        angular::listed(
            longitudes,
            self.angles(start + 4 * shape.columns, shape.rows, divisor)?,
            shape,
            &sphere,
        )
    }

    fn listed_points(&self) -> Result<Arrangement> {
        let angles = self.angles(31, 2 * self.points, PER_DEGREE)?;
        let places = angles.chunks_exact(2).map(|pair| place(pair[0], pair[1])).collect::<Result<_>>()?;
        Ok(Arrangement::list(Geometry::Listed(places), self.points))
    }

    fn cone(&self) -> Result<Cone> {
        Ok(Cone {
            parallels: self.pair(66, PER_DEGREE)?.into(),
            origin: Place::new(self.angle(48)?, self.angle(52)?),
            centre_flags: self.octets.u8(64)?,
        })
    }

    fn transverse_mercator(&self, earth: Earth) -> Result<Arrangement> {
        const PER_METRE: f64 = 100.0;
        let (mut origin, mut scale, false_origin) =
            (self.place(39)?, self.octets.ieee(48)?, self.pair(52, PER_METRE)?);
        // The Met Office has written Britain's National Grid with these three cut to whole numbers.
        if (self.pair(39, 1.0)?, scale, false_origin) == ((49.0, -2.0), 0.0, (400_000.0, -100_000.0)) {
            (origin, scale) = (Place::new(49.0, -2.0), 0.999_601_271_7);
        }
        let map = TransverseMercator::new(earth, origin, scale, false_origin);
        projected::transverse_mercator(
            map,
            self.pair(69, PER_METRE)?,
            self.pair(77, PER_METRE)?,
            // These are in centimetres, where other templates have millimetres.
            (10.0 * self.length(61)?, 10.0 * self.length(65)?),
            self.shape(60)?,
        )
    }

    fn space_view(&self, earth: Earth) -> Result<SpaceView> {
        Ok(SpaceView {
            earth,
            shape: self.shape(64)?,
            below: self.place(39)?,
            diameter: self.pair(48, 1.0)?,
            centre: self.pair(56, 1000.0)?,
            orientation: self.angle(65)?,
            distance: self.given(69)?.map(|distance| distance / 1e6),
            sector: self.pair(73, 1.0)?,
        })
    }

    fn healpix(&self) -> Result<Arrangement> {
        const USUAL_LONGITUDE: f64 = 45.0;
        const CENTRES: u8 = 4;
        let (side, ordering) = (self.octets.unsigned(32, 4)?, self.octets.u8(41)?);
        if (side * side).saturating_mul(12) != self.points as u64 || ordering == 1 && !side.is_power_of_two()
        {
            return Err(Error::damaged(format!(
                "the HEALPix grid's side of {side} contradicts its order or its total of {} points",
                self.points
            )));
        }
        if ordering > 1 || self.octets.u8(40)? != CENTRES || self.octets.u8(42)? != 0 {
            return Err(Error::unsupported(
                "the HEALPix grid's points are not centres in ring or nested order",
            ));
        }
        let healpix =
            Healpix { side: side as usize, nested: ordering == 1, turn: self.angle(36)? - USUAL_LONGITUDE };
        Ok(Arrangement::list(Geometry::Healpix(healpix), self.points))
    }

    fn arakawa(&self) -> Result<Arrangement> {
        let (mut shape, divisor) = (self.shape(72)?, self.divisor()?);
        let corner =
            |octet| self.pair(octet, divisor).and_then(|(latitude, longitude)| place(latitude, longitude));
        if self.template == 32768 {
            shape.scan = shape.scan.staggered();
            return angular::arakawa(corner(47)?, corner(56)?, None, shape);
        }
        angular::arakawa(corner(47)?, corner(56)?, corner(73).ok(), shape)
    }
}
