//! The shape of a grid.

use super::{Direction, Grid, GridDefinition, PointOrder, PoleLine};
use crate::{Error, Result};

pub(super) fn is_catalogued(_: u8, number: u8) -> bool {
    number == 21
}

pub(super) fn is_grib1_template(template: u8) -> bool {
    matches!(template, 0 | 1 | 3..=5 | 8 | 10 | 13 | 14 | 20 | 24 | 30 | 34 | 50 | 60 | 70 | 80 | 90)
}

pub(super) fn shape(definition: &GridDefinition) -> Result<Grid> {
    let section = definition.octets();
    let (mut points, mut raster) = (definition.points.unwrap_or(0), None);
    let mut single_pole = None;
    if definition.edition == 2 {
        points = section.u32(7)?.into();
        let scan = match section.u16(13)? {
            0..=3 | 40..=43 | 32768 | 32769 => 72,
            10 | 12 | 13 => 60,
            20 | 23 | 30 | 31 | 33 => 65,
            90 | 140 => 64,
            _ => 0,
        };
        if scan > 0 && section.unsigned(31, 4)? * section.unsigned(35, 4)? == points {
            raster = Some((section.unsigned(35, 4)?, section.unsigned(31, 4)?, section.u8(scan)?));
        }
    } else if definition.points.is_none() {
        if definition.catalogued.is_some() {
            (raster, single_pole) = (Some((37, 37, 64)), Some(PoleLine::Last));
        } else if matches!(section.u8(6)?, 50 | 60 | 70 | 80) {
            points = (section.unsigned(7, 2)? + 1) * (section.unsigned(7, 2)? + 2);
        } else if definition.row_lengths.is_empty() {
            raster = Some((section.unsigned(9, 2)?, section.unsigned(7, 2)?, section.u8(28)? & 0xe0));
        } else {
            points =
                definition.row_lengths.chunks_exact(2).map(|n| u64::from(n[0]) << 8 | u64::from(n[1])).sum();
        }
    }
    let (rows, columns, scan) = raster.unwrap_or((1, points, 0));
    if rows * columns > 1 << 30 {
        return Err(Error::limit("the field has too many points"));
    }
    let order = PointOrder {
        rows: rows as usize,
        columns: columns as usize,
        column_major: scan & 0x20 != 0,
        alternating: scan & 0x10 != 0,
        single_pole,
        ..PointOrder::default()
    };
    let direction = raster.map(|_| Direction { westward: scan & 0x80 != 0, northward: scan & 0x40 != 0 });
    Ok(Grid { order, direction })
}
