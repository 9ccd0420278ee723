//! GRIB1's grid description section, with NCEP's types from Office Note 388.

use super::angular::{self, Corners, Side, Sphere};
use super::projected::{Cone, Plane, SpaceView};
use super::reduced::{self, Count, RowList};
use super::{Arrangement, CURVILINEAR, Reading, Shape, place};
use crate::grid::GridDefinition;
use crate::grid::earth::{Earth, Place};
use crate::grid::geometry::Geometry;
use crate::grid::order::Scan;
use crate::message::Octets;
use crate::{Error, Result};

pub(super) const PER_DEGREE: f64 = 1000.0;
/// The latitude at which GRIB1's polar stereographic grids are true.
pub(super) const POLAR_TRUE_LATITUDE: f64 = 60.0;
const INCREMENTS_GIVEN: u8 = 0x80;
const OBLATE: u8 = 0x40;

/// The `gridType` of code table 6's entries.
pub(super) fn kind(template: u8, is_reduced: bool) -> Option<&'static str> {
    Some(match (template, is_reduced) {
        (0, false) => "regular_ll",
        (0, true) => "reduced_ll",
        (1, _) => "mercator",
        (3, _) => "lambert",
        (4, false) => "regular_gg",
        (4, true) => "reduced_gg",
        (5, _) => "polar_stereographic",
        (8, _) => "albers",
        (10, _) => "rotated_ll",
        (13, _) => "oblique_lambert",
        (14, false) => "rotated_gg",
        (14, true) => "reduced_rotated_gg",
        (20, _) => "stretched_ll",
        (24, false) => "stretched_gg",
        (24, true) => "reduced_stretched_gg",
        (30, _) => "stretched_rotated_ll",
        (34, false) => "stretched_rotated_gg",
        (34, true) => "reduced_stretched_rotated_gg",
        (50, _) => "sh",
        (60, _) => "rotated_sh",
        (70, _) => "stretched_sh",
        (80, _) => "stretched_rotated_sh",
        (90, _) => "space_view",
        (203, _) => "ncep_203",
        (204, _) => CURVILINEAR,
        (205, _) => "ncep_205",
        _ => return None,
    })
}

pub(in crate::grid) fn is_grib1_template(template: u8) -> bool {
    kind(template, false).is_some()
}

fn is_spectral(template: u8) -> bool {
    matches!(template, 50 | 60 | 70 | 80)
}

pub(super) fn component_flags(gds: &Octets<'_>) -> Option<u8> {
    gds.u8(6).ok().filter(|&template| is_grib1_template(template) && !is_spectral(template))?;
    gds.u8(17).ok()
}

pub(super) fn read(definition: &GridDefinition) -> Result<Reading> {
    let gds = Gds(definition.octets());
    let template = gds.0.u8(6)?;
    let is_oblate = component_flags(&gds.0).is_some_and(|flags| flags & OBLATE != 0);
    let earth = if is_oblate { Earth::iau_1965() } else { Earth::GRIB1 };
    let counted = definition.points.as_ref().map(|points| *points.end());
    let Some(kind) = kind(template, !definition.row_lengths.is_empty()) else {
        let arrangement = Err(Error::unsupported(format!("GRIB1's grid type {template} is unknown")));
        return Ok(Reading { kind: "unknown", earth, points: counted.unwrap_or(0), arrangement });
    };
    let (columns, rows) = (gds.0.unsigned(7, 2)?, gds.0.unsigned(9, 2)?);
    let (points, arrangement) = if is_spectral(template) {
        let truncation = [columns, rows, gds.0.unsigned(11, 2)?];
        let points = Sphere::default().harmonics(truncation)?.values();
        (
            points,
            gds.sphere(template - 50)
                .and_then(|sphere| angular::spectral(sphere.harmonics(truncation)?, points)),
        )
    } else if definition.row_lengths.is_empty() {
        (counted.unwrap_or(columns * rows), gds.table(template, earth))
    } else {
        let list = RowList { bytes: &definition.row_lengths, width: 2, by_column: gds.0.is_missing(9, 2)? };
        let listed = list.numbers().map(|number| number as u64).sum();
        (counted.unwrap_or(listed), gds.reduced(template, &list, definition))
    };
    Ok(Reading { kind, earth, points, arrangement })
}

struct Gds<'a>(Octets<'a>);

impl Gds<'_> {
    fn angle(&self, octet: usize) -> Result<f64> {
        Ok(self.0.signed(octet, 3)? as f64 / PER_DEGREE)
    }

    fn place(&self, octet: usize) -> Result<Place> {
        place(self.angle(octet)?, self.angle(octet + 3)?)
    }

    fn pair(&self, octet: usize, width: usize) -> Result<(f64, f64)> {
        Ok((self.0.unsigned(octet, width)? as f64, self.0.unsigned(octet + width, width)? as f64))
    }

    /// A length in metres; 0 if missing. Some encoders give it the sign of the scanning direction.
    fn length(&self, octet: usize) -> Result<f64> {
        Ok(if self.0.is_missing(octet, 3)? { 0.0 } else { self.0.signed(octet, 3)?.abs() as f64 })
    }

    /// The tens of a type add rotation (1), stretching (2) or both (3).
    fn sphere(&self, template: u8) -> Result<Sphere> {
        let (mut sphere, mut octet) = (Sphere::default(), 33);
        if matches!(template / 10, 1 | 3) {
            sphere.rotate(self.place(octet)?, self.0.ibm(octet + 6)?);
            octet += 10;
        }
        if matches!(template / 10, 2 | 3) {
            sphere.stretch(self.place(octet)?, self.0.ibm(octet + 6)?)?;
        }
        Ok(sphere)
    }

    fn corners(&self, template: u8) -> Result<Corners> {
        let is_gaussian = template % 10 == 4;
        let side = |first: usize, increment: usize, has_increment: bool| {
            let given = has_increment && self.0.u8(17)? & INCREMENTS_GIVEN != 0;
            let increment =
                Some(self.0.u16(increment)?).filter(|&step| given && step != 0 && step != u16::MAX);
            Ok::<_, Error>(Side {
                first: self.0.signed(first, 3)? as f64,
                last: self.0.signed(first + 7, 3)? as f64,
                increment: increment.map(f64::from),
                divisor: PER_DEGREE,
            })
        };
        Ok(Corners {
            longitudes: side(14, 24, true)?,
            latitudes: side(11, 26, !is_gaussian)?,
            gaussian: is_gaussian.then_some(self.0.unsigned(26, 2)?),
        })
    }

    fn reduced(&self, template: u8, list: &RowList<'_>, definition: &GridDefinition) -> Result<Arrangement> {
        if !is_angular(template) {
            return Err(Error::unsupported("the projected grid has rows of different lengths"));
        }
        let (corners, sphere, scan) =
            (self.corners(template)?, self.sphere(template)?, Scan::grib1(self.0.u8(28)?));
        let uncounted = if definition.constant { Count::Free } else { Count::Unknown };
        reduced::arrangement(
            corners,
            list,
            scan,
            &sphere,
            &definition.points.clone().map_or(uncounted, Count::Within),
        )
    }

    fn table(&self, template: u8, earth: Earth) -> Result<Arrangement> {
        if self.0.is_missing(7, 2)? || self.0.is_missing(9, 2)? {
            return Err(Error::damaged("the reduced grid has no list of rows"));
        }
        let shape =
            Shape::new(self.0.unsigned(7, 2)?, self.0.unsigned(9, 2)?, Scan::grib1(self.0.u8(28)?), None)?;
        let plane = |cell: usize| {
            Ok::<_, Error>(Plane {
                earth,
                shape,
                first: self.place(11)?,
                cell: (self.length(cell)?, self.length(cell + 3)?),
            })
        };
        match template {
            1 => plane(29)?.mercator(self.angle(24)?, self.place(18)?, 0.0),
            3 => plane(21)?.lambert(self.cone()?),
            5 => plane(21)?.polar_stereographic(POLAR_TRUE_LATITUDE, self.angle(18)?, self.0.u8(27)?),
            8 => plane(21)?.albers(self.cone()?),
            13 if self.angle(35)? % 90.0 == 0.0 && self.angle(38)? == 0.0 => plane(21)?.lambert(self.cone()?),
            13 => Err(Error::unsupported("the Lambert grid is oblique")),
            90 => self.space_view(earth, shape)?.arrangement(),
            203 => angular::arakawa(
                self.place(11)?,
                self.place(18)?,
                None,
                Shape { scan: shape.scan.staggered(), ..shape },
            ),
            204 => Ok(Arrangement::table(Geometry::Unplaced, shape)),
            205 => angular::arakawa(self.place(11)?, self.place(18)?, self.place(29).ok(), shape),
            _ => angular::regular(self.corners(template)?, shape, &self.sphere(template)?),
        }
    }

    fn cone(&self) -> Result<Cone> {
        let parallels = [self.angle(29)?, self.angle(32)?];
        Ok(Cone {
            parallels,
            origin: Place::new(parallels[0], self.angle(18)?),
            centre_flags: self.0.u8(27)?,
        })
    }

    fn space_view(&self, earth: Earth, shape: Shape) -> Result<SpaceView> {
        Ok(SpaceView {
            earth,
            shape,
            below: self.place(11)?,
            diameter: self.pair(18, 3)?,
            centre: self.pair(24, 2)?,
            orientation: self.angle(29)?,
            distance: (!self.0.is_missing(32, 3)?).then_some(self.0.unsigned(32, 3)? as f64 / 1e6),
            sector: self.pair(35, 2)?,
        })
    }
}

fn is_angular(template: u8) -> bool {
    matches!(template, 0 | 4 | 10 | 14 | 20 | 24 | 30 | 34)
}
