//! Grids that a GRIB1 message names by number, with no grid description section.
//!
//! The international exchange grids are in WMO's table B, and NCEP's own in Office Note 388.

use super::angular::{self, Corners, Side, Sphere};
use super::grib1::{PER_DEGREE, POLAR_TRUE_LATITUDE};
use super::projected::{Cone, Plane};
use super::reduced::{self, Count, RowList};
use super::{Arrangement, Reading, Shape};
use crate::grid::GridDefinition;
use crate::grid::axis::Axis;
use crate::grid::earth::{CIRCLE, Earth, Place};
use crate::grid::order::Scan;
use crate::grid::projection::Projection;
use crate::grid::rows::{Row, Rows};
use crate::message::Octets;
use crate::{Error, Result};

const NCEP: u8 = 7;

/// The points in each row of a thinned octant, from the equator.
const OCTANT_ROWS: [u8; 73] = [
    73, 73, 73, 73, 73, 73, 73, 73, 72, 72, 72, 71, 71, 71, 70, 70, 69, 69, 68, 67, 67, 66, 65, 65, 64, 63,
    62, 61, 60, 60, 59, 58, 57, 56, 55, 54, 52, 51, 50, 49, 48, 47, 45, 44, 43, 42, 40, 39, 38, 36, 35, 33,
    32, 30, 29, 28, 26, 25, 23, 22, 20, 19, 17, 16, 14, 12, 11, 9, 8, 6, 5, 3, 2,
];

/// The first and last latitudes or longitudes, in degrees.
type FirstAndLast = (f64, f64);
const NORTH: FirstAndLast = (0.0, 90.0);
const SOUTH: FirstAndLast = (-90.0, 0.0);
const EAST: FirstAndLast = (0.0, 180.0);
const WEST: FirstAndLast = (-180.0, 0.0);
const GLOBE: FirstAndLast = (90.0, -90.0);

/// Sizes are columns and rows.
#[derive(Clone, Copy)]
enum Entry {
    /// A size, latitudes and longitudes; the pole is a row of one point.
    Exchange((u64, u64), FirstAndLast, FirstAndLast),
    /// The same, with every point stored.
    Regular((u64, u64), FirstAndLast, FirstAndLast),
    /// Latitudes, and the western longitude.
    Octant(FirstAndLast, f64),
    /// A size, the first point, the central meridian, the metres in a cell, and the projection centre flags.
    Polar((u64, u64), Place, f64, f64, u8),
    /// A size, the first point and the metres in a cell, on the cone that touches 25° N at 95° W.
    Awips((u64, u64), Place, f64),
}

fn entry(centre: u8, number: u8) -> Option<Entry> {
    use Entry::{Awips, Exchange, Octant, Polar, Regular};
    let octant_west = |first: u8| f64::from(number - first) * 90.0 - 30.0;
    Some(match (centre, number) {
        (_, 21) => Exchange((37, 37), NORTH, EAST),
        (_, 22) => Exchange((37, 37), NORTH, WEST),
        (_, 23) => Exchange((37, 37), SOUTH, EAST),
        (_, 24) => Exchange((37, 37), SOUTH, WEST),
        (_, 25) => Exchange((72, 19), NORTH, (0.0, 355.0)),
        (_, 26) => Exchange((72, 19), SOUTH, (0.0, 355.0)),
        (_, 37..=40) => Octant(NORTH, octant_west(37)),
        (_, 41..=44) => Octant(SOUTH, octant_west(41)),
        (_, 61) => Exchange((91, 46), NORTH, EAST),
        (_, 62) => Exchange((91, 46), NORTH, WEST),
        (_, 63) => Exchange((91, 46), SOUTH, EAST),
        (_, 64) => Exchange((91, 46), SOUTH, WEST),
        (NCEP, 2) => Regular((144, 73), GLOBE, (0.0, 357.5)),
        (NCEP, 3) => Regular((360, 181), GLOBE, (0.0, 359.0)),
        (NCEP, 4) => Regular((720, 361), GLOBE, (0.0, 359.5)),
        (NCEP, 5) => Polar((53, 57), Place::new(7.647, -133.443), -105.0, 190_500.0, 0),
        (NCEP, 6) => Polar((53, 45), Place::new(7.647, -133.443), -105.0, 190_500.0, 0),
        (NCEP, 27) => Polar((65, 65), Place::new(-20.826, -125.0), -80.0, 381_000.0, 0),
        (NCEP, 28) => Polar((65, 65), Place::new(20.826, 145.0), -80.0, 381_000.0, 0x80),
        (NCEP, 29) => Regular((145, 37), NORTH, (0.0, 360.0)),
        (NCEP, 30) => Regular((145, 37), SOUTH, (0.0, 360.0)),
        (NCEP, 33) => Regular((181, 46), NORTH, (0.0, 360.0)),
        (NCEP, 34) => Regular((181, 46), SOUTH, (0.0, 360.0)),
        (NCEP, 45) => Regular((288, 145), GLOBE, (0.0, 358.75)),
        (NCEP, 55) => Polar((87, 71), Place::new(-10.947, -154.289), -105.0, 254_000.0, 0),
        (NCEP, 56) => Polar((87, 71), Place::new(7.647, -133.443), -105.0, 127_000.0, 0),
        (NCEP, 87) => Polar((81, 62), Place::new(22.876, -120.491), -105.0, 68_153.0, 0),
        (NCEP, 100) => Polar((83, 83), Place::new(17.108, -129.296), -105.0, 91_452.0, 0),
        (NCEP, 101) => Polar((113, 91), Place::new(10.528, -137.146), -105.0, 91_452.0, 0),
        (NCEP, 103) => Polar((65, 56), Place::new(22.405, -121.352), -105.0, 91_452.0, 0),
        (NCEP, 104) => Polar((147, 110), Place::new(-0.268, -139.475), -105.0, 90_755.0, 0),
        (NCEP, 105) => Polar((83, 83), Place::new(17.529, -129.296), -105.0, 90_755.0, 0),
        (NCEP, 106) => Polar((165, 117), Place::new(17.533, -129.296), -105.0, 45_373.0, 0),
        (NCEP, 107) => Polar((120, 92), Place::new(23.438, -120.168), -105.0, 45_373.0, 0),
        (NCEP, 201) => Polar((65, 65), Place::new(-20.826, -150.0), -105.0, 381_000.0, 0),
        (NCEP, 202) => Polar((65, 43), Place::new(7.838, -141.028), -105.0, 190_500.0, 0),
        (NCEP, 203) => Polar((45, 39), Place::new(19.132, -185.837), -150.0, 190_500.0, 0),
        (NCEP, 205) => Polar((45, 39), Place::new(0.616, -84.904), -60.0, 190_500.0, 0),
        (NCEP, 207) => Polar((49, 35), Place::new(42.085, -175.641), -150.0, 95_250.0, 0),
        (NCEP, 213) => Polar((129, 85), Place::new(7.838, -141.028), -105.0, 95_250.0, 0),
        (NCEP, 214) => Polar((97, 69), Place::new(42.085, -175.641), -150.0, 47_625.0, 0),
        (NCEP, 211) => Awips((93, 65), Place::new(12.19, -133.459), 81_270.5),
        (NCEP, 212) => Awips((185, 129), Place::new(12.19, -133.459), 40_635.25),
        (NCEP, 215) => Awips((369, 257), Place::new(12.19, -133.459), 20_317.625),
        (NCEP, 218) => Awips((614, 428), Place::new(12.19, -133.459), 12_190.58),
        _ => return None,
    })
}

pub(in crate::grid) fn is_catalogued(centre: u8, number: u8) -> bool {
    entry(centre, number).is_some()
}

/// NCEP's projected grids have winds that follow their axes.
pub(super) fn component_flags(pds: &Octets<'_>) -> Option<u8> {
    matches!(entry(pds.u8(5).ok()?, pds.u8(7).ok()?)?, Entry::Polar(..) | Entry::Awips(..)).then_some(0x08)
}

pub(super) fn read(definition: &GridDefinition, centre: u8, number: u8) -> Reading {
    let entry = entry(centre, number);
    let kind = match entry {
        Some(Entry::Regular(..)) => "regular_ll",
        Some(Entry::Exchange(..) | Entry::Octant(..)) => "reduced_ll",
        Some(Entry::Polar(..)) => "polar_stereographic",
        Some(Entry::Awips(..)) => "lambert",
        None => "unknown",
    };
    // No flag names an earth here, and NCEP laid its grids out on this one.
    let earth = if centre == NCEP { Earth::sphere(6_371_200.0) } else { Earth::GRIB1 };
    let unknown = || {
        Error::unsupported(format!(
            "the message has no grid section, and centre {centre}'s grid {number} is unknown"
        ))
    };
    let arrangement = entry.ok_or_else(unknown).and_then(|entry| entry.arrangement(earth));
    Reading { kind, earth, points: definition.points.as_ref().map_or(0, |points| *points.end()), arrangement }
}

fn corners(latitudes: FirstAndLast, longitudes: FirstAndLast) -> Corners {
    let side = |(first, last): FirstAndLast| Side {
        first: first * PER_DEGREE,
        last: last * PER_DEGREE,
        increment: None,
        divisor: PER_DEGREE,
    };
    Corners { longitudes: side(longitudes), latitudes: side(latitudes), gaussian: None }
}

impl Entry {
    fn arrangement(self, earth: Earth) -> Result<Arrangement> {
        let plane = |(columns, rows), first, cell| {
            Shape::new(columns, rows, Scan::NORTHWARD, None).map(|shape| Plane {
                earth,
                shape,
                first,
                cell: (cell, cell),
            })
        };
        match self {
            Self::Exchange((columns, rows), (south, north), (west, east)) => {
                let pole = if north == 90.0 { rows - 1 } else { 0 };
                let full = Row::new(columns as usize, west, (east - west) / (columns - 1) as f64);
                let lines = (0..rows).map(|row| if row == pole { Row::new(1, west, CIRCLE) } else { full });
                let latitudes = Axis::between(south, north, 1.0, rows as usize);
                Arrangement::rows(Rows::new(Projection::Geographic, latitudes, lines), Scan::NORTHWARD)
            }
            Self::Regular((columns, rows), latitudes, longitudes) => {
                let scan = if latitudes == GLOBE { Scan::default() } else { Scan::NORTHWARD };
                angular::regular(
                    corners(latitudes, longitudes),
                    Shape::new(columns, rows, scan, None)?,
                    &Sphere::default(),
                )
            }
            Self::Octant(latitudes, west) => {
                let mut rows = OCTANT_ROWS;
                if latitudes == SOUTH {
                    rows.reverse();
                }
                let list = RowList { bytes: &rows, width: 1, by_column: false };
                reduced::arrangement(
                    corners(latitudes, (west, west + 90.0)),
                    &list,
                    Scan::NORTHWARD,
                    &Sphere::default(),
                    &Count::Unknown,
                )
            }
            Self::Polar(size, first, meridian, cell, flags) => {
                plane(size, first, cell)?.polar_stereographic(POLAR_TRUE_LATITUDE, meridian, flags)
            }
            Self::Awips(size, first, cell) => {
                let cone = Cone { parallels: [25.0; 2], origin: Place::new(25.0, -95.0), centre_flags: 0 };
                plane(size, first, cell)?.lambert(cone)
            }
        }
    }
}
