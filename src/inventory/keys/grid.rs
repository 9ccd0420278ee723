//! Derived keys of the grid and the packing: their names, flags, and numbers in degrees and metres.

use super::Sheet;
use crate::grid::{Grid, GridDefinition};
use crate::message::Headers;
use crate::tables::code;

/// Each flag, the key that holds it, and its bit.
const FLAGS: [(&str, &str, i64); 5] = [
    ("iScansNegatively", "scanningMode", 0x80),
    ("jScansPositively", "scanningMode", 0x40),
    ("jPointsAreConsecutive", "scanningMode", 0x20),
    ("alternativeRowScanning", "scanningMode", 0x10),
    ("uvRelativeToGrid", "resolutionAndComponentFlags", 0x08),
];
const ANGLES: [&str; 6] = ["LaD", "LoV", "Latin1", "Latin2", "orientationOfTheGrid", "DirectionIncrement"];

pub(super) fn add(keys: &mut Sheet, headers: &Headers<'_>) {
    let word = |table, key| Some(code(table, keys.number(key)?)?[0]);
    let (grid, packing) = if headers.edition == 1 {
        (word("gds", "dataRepresentationType"), grib1_packing(headers))
    } else {
        (word("grid", "gridDefinitionTemplateNumber"), word("packing", "dataRepresentationTemplateNumber"))
    };
    let grid = match grid.unwrap_or("unknown") {
        "regular_gg" if keys.0.contains_key("pl") => "reduced_gg",
        "regular_ll" if keys.0.contains_key("pl") => "reduced_ll",
        "rotated_gg" if keys.0.contains_key("pl") => "reduced_rotated_gg",
        "stretched_gg" if keys.0.contains_key("pl") => "reduced_stretched_gg",
        "stretched_rotated_gg" if keys.0.contains_key("pl") => "reduced_stretched_rotated_gg",
        other => other,
    };
    keys.set("gridType", grid);
    keys.set("packingType", packing.unwrap_or("unknown"));
    if let Ok(grid) = GridDefinition::of(headers).and_then(|definition| Grid::new(&definition)) {
        keys.0.entry("numberOfDataPoints").or_insert_with(|| grid.points().into());
    }
    keys.alias("numberOfPoints", "numberOfDataPoints");
    for [x, i, along] in [["Nx", "Ni", "numberOfPointsAlongXAxis"], ["Ny", "Nj", "numberOfPointsAlongYAxis"]]
    {
        keys.alias(x, along);
        keys.alias(x, i);
        keys.alias(i, x);
    }
    for (name, holder, bit) in FLAGS {
        if let Some(flags) = keys.number(holder) {
            keys.set(name, u8::from(flags & bit != 0));
        }
    }
    add_units(keys, headers.edition);
    keys.alias("angleOfRotationInDegrees", "angleOfRotation");
}

fn add_units(keys: &mut Sheet, edition: u8) {
    let basic = keys.number("basicAngleOfTheInitialProductionDomain").filter(|&angle| angle != 0);
    let (degrees, parts) =
        match basic.zip(keys.number("subdivisionsOfBasicAngle").filter(|&parts| parts != 0)) {
            Some((degrees, parts)) => (degrees as f64, parts as f64),
            None => (1.0, if edition == 1 { 1e3 } else { 1e6 }),
        };
    // Transverse Mercator alone counts centimetres.
    let units_in_a_metre = if keys.number("gridDefinitionTemplateNumber") == Some(12) { 1e2 } else { 1e3 };
    let is_angle = |name: &str| {
        name.starts_with("latitudeOf")
            || name.starts_with("longitudeOf")
            || ANGLES.iter().any(|end| name.ends_with(end))
    };
    let converted = keys.0.iter().filter_map(|(name, value)| {
        let value = value.as_i64().map(|coded| coded as f64);
        for (fine, unit, parts) in [("Microdegrees", "Degrees", 1e6), ("Millimetres", "Metres", 1e3)] {
            if let Some(stem) = name.strip_suffix(fine) {
                return Some((format!("{stem}{unit}"), value.map(|coded| coded / parts)));
            }
        }
        match name.as_str() {
            "Dx" | "Dy" | "Di" | "Dj" | "XR" | "YR" => {
                Some((format!("{name}InMetres"), value.map(|coded| coded / units_in_a_metre)))
            }
            _ => is_angle(name)
                .then(|| (format!("{name}InDegrees"), value.map(|coded| coded * degrees / parts))),
        }
    });
    for (name, value) in converted.collect::<Vec<_>>() {
        keys.set(&name, value);
    }
    for (name, bit) in [("iDirectionIncrementInDegrees", 0x20), ("jDirectionIncrementInDegrees", 0x10)] {
        let bit = if edition == 1 { 0x80 } else { bit };
        let is_given = keys.number("resolutionAndComponentFlags").is_none_or(|flags| flags & bit != 0);
        if let Some(increment) = keys.0.get_mut(name).filter(|_| !is_given) {
            increment.take();
        }
    }
}

/// By the flags of GRIB1's table 11.
fn grib1_packing(headers: &Headers<'_>) -> Option<&'static str> {
    let flags = headers.representation.u8(4).ok()?;
    let extended = || headers.representation.u8(14).unwrap_or(0);
    Some(match flags >> 4 {
        0b1000 | 0b1010 => "spectral_simple",
        0b1000.. => "spectral_complex",
        0b0011 => "grid_ieee",
        0b0001 => "grid_simple_matrix",
        0b0000 | 0b0010 => "grid_simple",
        _ if extended() & 0x08 != 0 => [
            "grid_second_order_no_SPD",
            "grid_second_order_SPD1",
            "grid_second_order",
            "grid_second_order_SPD3",
        ][usize::from(extended() & 3)],
        _ if extended() & 0x20 == 0 => "grid_second_order_row_by_row",
        _ if extended() & 0x10 == 0 => "grid_second_order_constant_width",
        _ => "grid_second_order_general_grib1",
    })
}
