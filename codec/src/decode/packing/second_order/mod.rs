//! Second-order packing: GRIB1's forms, and ECMWF's templates 5.50001 and 5.50002.
//!
//! Values lie in groups, as in complex packing, whose decoder serves here. A group's reference is
//! called its first-order value. The forms differ in how they give the groups' lengths.

mod extended;
mod standard;
#[cfg(test)]
mod tests;

pub(super) use self::extended::parse_grib2;
use super::complex::Column;
use crate::decode::sink::Packing;
use crate::grid::PointOrder;
use crate::message::{Headers, Octets};
use crate::{Error, Result};

/// Flags in octet 14 of GRIB1's BDS, from code table 11 and ECMWF's extension of it.
const MATRIX: u8 = 0x40;
const SECONDARY_BITMAP: u8 = 0x20;
const VARYING_WIDTHS: u8 = 0x10;
const EXTENDED: u8 = 0x08;
const BOUSTROPHEDONIC: u8 = 0x04;
const DIFFERENCING_ORDER: u8 = 0x03;

pub(super) fn parse_grib1(headers: &Headers<'_>, order: &PointOrder) -> Result<Box<dyn Packing>> {
    let flags = headers.representation.u8(14)?;
    if flags & MATRIX != 0 {
        Err(Error::unsupported("gribzarr does not decode matrices of values in second-order packing"))
    } else if flags & EXTENDED != 0 {
        extended::parse_grib1(headers, flags)
    } else {
        standard::parse(headers, flags, order)
    }
}

/// GRIB1's number of groups, whose highest byte ECMWF keeps in a reserved octet.
fn group_count(section: &Octets<'_>) -> Result<usize> {
    Ok(usize::from(section.u8(21)?) << 16 | usize::from(section.u16(17)?))
}

/// A table of plain numbers.
fn column(start: usize, width: u32) -> Column {
    Column { start, width, base: 0, increment: 1 }
}
