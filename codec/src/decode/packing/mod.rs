//! One module for each packing, and the choice among them.

pub mod ccsds;
pub mod complex;
mod ieee;
mod jpeg2000;
mod logarithmic;
mod matrix;
mod png;
mod run_length;
mod second_order;
pub mod simple;
mod spectral;
#[cfg(test)]
mod testing;

use std::ops::Range;

use super::bitmap::Bitmap;
use super::sink::{Job, Packing, Scale, Sink};
use crate::grid::PointOrder;
use crate::message::{Headers, Octets};
use crate::{Error, Result};

/// The field's packing.
pub(crate) fn parse(headers: &Headers<'_>, order: &PointOrder) -> Result<Box<dyn Packing>> {
    if headers.edition == 1 {
        return parse_grib1(headers, order);
    }
    match headers.representation.u16(10)? {
        0 => simple::parse(headers),
        1 => matrix::parse_grib2(headers),
        2 | 3 => complex::parse(headers),
        4 => ieee::parse(headers),
        40 | 40000 => jpeg2000::parse(headers),
        // 40010 is the number that NCEP used before WMO adopted the template.
        41 | 40010 => png::parse(headers),
        42 => ccsds::parse(headers),
        50 => spectral::parse_simple(headers),
        51 => spectral::parse_complex(headers),
        53 => spectral::parse_bi_fourier(headers),
        61 => logarithmic::parse(headers),
        200 => run_length::parse(headers),
        50000 => spectral::parse_ieee(headers),
        50001 | 50002 => second_order::parse_grib2(headers),
        other => {
            Err(Error::unsupported(format!("packing template 5.{other} is not one that gribzarr decodes")))
        }
    }
}

/// Chooses by the flags of code table 11.
fn parse_grib1(headers: &Headers<'_>, order: &PointOrder) -> Result<Box<dyn Packing>> {
    let section = &headers.representation;
    // ECMWF marks a field that has no values by a missing binary scale factor.
    if section.is_missing(5, 2)? {
        return Ok(Box::new(AllMissing));
    }
    let flags = section.u8(4)?;
    let [spectral, complex, integers, more_flags] = [0x80, 0x40, 0x20, 0x10].map(|bit| flags & bit != 0);
    match (spectral, complex) {
        (true, true) => spectral::parse_complex(headers),
        (true, false) => spectral::parse_simple(headers),
        (false, true) => second_order::parse_grib1(headers, order),
        (false, false) if more_flags && integers => ieee::parse(headers),
        (false, false) if more_flags => matrix::parse_grib1(headers),
        (false, false) => simple::parse(headers),
    }
}

/// A field whose headers say that every value is missing.
struct AllMissing;

impl Packing for AllMissing {
    fn scale(&self) -> Scale {
        Scale::IDENTITY
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        sink.run(0, job.count, f64::NAN);
        Ok(())
    }
}

/// The number of bits in `octet`, for a packing whose integers fit 32.
fn width(section: &Octets<'_>, octet: usize) -> Result<u32> {
    checked_width(section.u8(octet)?.into())
}

fn checked_width(width: u32) -> Result<u32> {
    if width > u32::BITS {
        return Err(Error::damaged(format!("packed numbers have {width} bits, but 32 is the most")));
    }
    Ok(width)
}

/// How many bits of `bitmap` are set at `places`.
fn count_set(bitmap: &[u8], places: Range<usize>) -> Result<usize> {
    if places.end.div_ceil(8) > bitmap.len() {
        return Err(Error::damaged(format!("a bitmap is too short for its {} places", places.end)));
    }
    Ok(Bitmap { bytes: bitmap, origin: 0 }.count(places))
}
