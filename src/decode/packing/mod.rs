//! One module for each packing, and the choice among them.

pub(crate) mod ccsds;
pub(crate) mod complex;
mod jpeg2000;
pub(crate) mod simple;

use super::sink::Packing;
use crate::grib::Headers;
use crate::grid::PointOrder;
use crate::{Error, Result};

/// The field's packing.
pub(crate) fn parse(headers: &Headers<'_>, order: &PointOrder) -> Result<Box<dyn Packing>> {
    if headers.edition == 1 {
        return simple::parse(headers);
    }
    match headers.representation.u16(10)? {
        0 => simple::parse(headers),
        2 | 3 => complex::parse(headers),
        40 | 40000 => jpeg2000::parse(headers),
        42 => ccsds::parse(headers),
        other => {
            Err(Error::unsupported(format!("packing template 5.{other} is not one that gribzarr decodes")))
        }
    }
}
