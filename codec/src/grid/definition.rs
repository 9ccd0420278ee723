//! The header bytes that define a grid, as an index stores them.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::message::{Headers, Octets};
use crate::{Error, Result};

/// Octets 1 to 5 hold the section's length and, in GRIB1, where its lists are.
const PREAMBLE: usize = 5;
/// GRIB1's mark for a GDS with no list after its template.
const NO_LIST: u8 = 255;
/// The last octet that every GRIB1 template has.
const SHORTEST_TEMPLATE: usize = 28;
/// The flags of GRIB1's BDS that choose its packing.
const PACKING: u8 = 0xd0;

/// The header bytes that define a grid: what an index stores. Its serialised form is a file format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GridDefinition {
    #[doc(hidden)]
    pub edition: u8,
    /// GRIB2's section 3, or GRIB1's GDS without its lists. The preamble is zeroed.
    #[serde(with = "base64_text", default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub section: Vec<u8>,
    /// GRIB1's list of points in each row.
    #[serde(with = "base64_text", default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub row_lengths: Vec<u8>,
    /// The centre and its number for the grid, where GRIB1 has no GDS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub catalogued: Option<(u8, u8)>,
    /// The least and most points that GRIB1's data can hold, where the grid leaves that open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub points: Option<RangeInclusive<u64>>,
    /// The field is reduced and constant in GRIB1, so that its data fit any number of points.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[doc(hidden)]
    pub constant: bool,
    /// The rows and columns of the matrix at each point.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub matrix: Option<(u16, u16)>,
}

/// A [`GridDefinition`] that borrows from the headers.
#[derive(Default, PartialEq)]
struct Borrowed<'a> {
    edition: u8,
    template: &'a [u8],
    row_lengths: &'a [u8],
    catalogued: Option<(u8, u8)>,
    points: Option<RangeInclusive<u64>>,
    constant: bool,
    matrix: Option<(u16, u16)>,
}

impl GridDefinition {
    /// Copies the definition out of a field's headers.
    pub fn of(headers: &Headers<'_>) -> Result<Self> {
        let Borrowed { edition, template, row_lengths, catalogued, points, constant, matrix } =
            Borrowed::of(headers)?;
        let section = if template.is_empty() { Vec::new() } else { [&[0; PREAMBLE], template].concat() };
        Ok(Self { edition, section, row_lengths: row_lengths.to_vec(), catalogued, points, constant, matrix })
    }

    /// Whether [`Self::of`] would give this definition. Quick, and allocates nothing.
    pub fn matches(&self, headers: &Headers<'_>) -> bool {
        let own = Borrowed {
            edition: self.edition,
            template: self.section.get(PREAMBLE..).unwrap_or_default(),
            row_lengths: &self.row_lengths,
            catalogued: self.catalogued,
            points: self.points.clone(),
            constant: self.constant,
            matrix: self.matrix,
        };
        Borrowed::of(headers).is_ok_and(|other| own == other)
    }

    pub(super) fn matrix_cells(&self) -> Option<usize> {
        self.matrix.map(|(rows, columns)| usize::from(rows) * usize::from(columns)).filter(|&cells| cells > 0)
    }

    pub(super) fn octets(&self) -> Octets<'_> {
        Octets::new(&self.section, "the grid definition")
    }
}

/// The cells of the matrix at each point; 1 for an ordinary field.
pub fn values_per_point(headers: &Headers<'_>) -> usize {
    let matrix = Borrowed::of(headers).ok().and_then(|parts| parts.matrix);
    matrix.map_or(1, |(rows, columns)| usize::from(rows) * usize::from(columns))
}

impl<'a> Borrowed<'a> {
    fn of(headers: &Headers<'a>) -> Result<Self> {
        if headers.edition == 1 { Self::of_grib1(headers) } else { Self::of_grib2(headers) }
    }

    fn of_grib2(headers: &Headers<'a>) -> Result<Self> {
        let points = headers.grid.u32(7)?;
        let packing = &headers.representation;
        let is_matrix_template = packing.u16(10).is_ok_and(|template| template == 1);
        let matrix = if is_matrix_template { grib2_matrix(packing, points)? } else { None };
        Ok(Self { edition: 2, template: &headers.grid.bytes[PREAMBLE..], matrix, ..Self::default() })
    }

    fn of_grib1(headers: &Headers<'a>) -> Result<Self> {
        let mut parts =
            Self { edition: 1, matrix: grib1_matrix(&headers.representation)?, ..Self::default() };
        let is_known = if headers.grid.bytes.is_empty() {
            let (centre, number) = (headers.product.u8(5)?, headers.product.u8(7)?);
            parts.catalogued = Some((centre, number));
            super::parse::is_catalogued(centre, number)
        } else {
            (parts.template, parts.row_lengths) = split_gds(&headers.grid)?;
            super::parse::is_grib1_template(headers.grid.u8(6)?)
        };
        if !is_known {
            let uncounted =
                || Error::unsupported("neither the grid nor the packing gives the number of points");
            parts.points = Some(grib1_points(headers)?.ok_or_else(uncounted)?);
        } else if !parts.row_lengths.is_empty() && parts.matrix.is_none() {
            parts.points = if is_sub_area(&headers.grid)? { grib1_points(headers)? } else { None };
            let bds = &headers.representation;
            parts.constant = headers.bitmap.is_none() && bds.u8(4)? & PACKING == 0 && bds.u8(11)? == 0;
        }
        Ok(parts)
    }
}

/// The template and the row lengths, leaving out the vertical coordinate parameters between them.
fn split_gds<'a>(gds: &Octets<'a>) -> Result<(&'a [u8], &'a [u8])> {
    let (vertical, location) = (usize::from(gds.u8(4)?), gds.u8(5)?);
    let is_reduced = gds.is_missing(7, 2)? || gds.is_missing(9, 2)?;
    let template_end = usize::from(location).saturating_sub(1);
    let has_lists = location != NO_LIST && (vertical > 0 || is_reduced);
    if !has_lists || !(SHORTEST_TEMPLATE..=gds.bytes.len()).contains(&template_end) {
        return Ok((&gds.bytes[PREAMBLE..], &[]));
    }
    let template = &gds.bytes[PREAMBLE..template_end];
    if !is_reduced {
        return Ok((template, &[]));
    }
    let rows = usize::from(gds.u16(7)?.min(gds.u16(9)?));
    Ok((template, gds.slice(template_end + 1 + 4 * vertical, 2 * rows)?))
}

/// The octet of template 5.1 that says whether it has matrix bitmaps; its count and shape follow.
///
/// The encoder in ecCodes leaves out the standard's octet 21, which only the section's length shows.
pub fn matrix_flag_octet(section: &Octets<'_>) -> usize {
    let coefficients = |octet| section.u8(octet).map_or(0, usize::from);
    if section.bytes.len() == 36 + 4 * (coefficients(32) + coefficients(34)) { 22 } else { 21 }
}

fn grib2_matrix(packing: &Octets<'_>, points: u32) -> Result<Option<(u16, u16)>> {
    let flag = matrix_flag_octet(packing);
    // Wave spectra converted from GRIB1 state a matrix's shape, but hold one value at each point.
    let is_matrix = packing.u8(flag)? == 1 || packing.u32(6)?.max(packing.u32(flag + 1)?) > points;
    if is_matrix { matrix_shape(packing, flag + 5) } else { Ok(None) }
}

fn grib1_matrix(bds: &Octets<'_>) -> Result<Option<(u16, u16)>> {
    /// With the flag for integers too, the field is ECMWF's IEEE packing.
    const SIMPLE_WITH_MORE_FLAGS: u8 = 0x10;
    /// The standard's bit for a matrix, and the one that ECMWF's encoders set.
    const MATRIX: u8 = 0x48;
    let is_matrix = bds.u8(4).is_ok_and(|flags| flags & 0xf0 == SIMPLE_WITH_MORE_FLAGS)
        && bds.u8(14).is_ok_and(|flags| flags & MATRIX != 0);
    if is_matrix { matrix_shape(bds, 15) } else { Ok(None) }
}

fn matrix_shape(section: &Octets<'_>, octet: usize) -> Result<Option<(u16, u16)>> {
    let (rows, columns) = (section.u16(octet)?, section.u16(octet + 2)?);
    Ok((u32::from(rows) * u32::from(columns) > 1).then_some((rows, columns)))
}

/// Whether a reduced grid covers less than the whole circle, so that its list may not count its points.
fn is_sub_area(gds: &Octets<'_>) -> Result<bool> {
    const NEARLY_A_CIRCLE: i64 = 350_000;
    Ok(gds.signed(21, 3)? - gds.signed(14, 3)? < NEARLY_A_CIRCLE)
}

/// The number of points by the size of the bitmap, or else of simply packed data that are not constant.
fn grib1_points(headers: &Headers<'_>) -> Result<Option<RangeInclusive<u64>>> {
    const BDS_HEADER: u64 = 11;
    /// Sections are padded to an even number of octets.
    const PADDING: u64 = 15;
    /// ECMWF's messages past this size pad their data further.
    const LONGEST_PLAIN: u64 = 8 << 23;
    let bits = |bytes: &std::ops::Range<u64>| bytes.end.saturating_sub(bytes.start).saturating_mul(8);
    if let Some(bitmap) = &headers.bitmap {
        return Ok(Some(bits(bitmap).saturating_sub(PADDING)..=bits(bitmap)));
    }
    let (flags, width) = (headers.representation.u8(4)?, headers.representation.u8(11)?);
    let packed = bits(&headers.data).saturating_sub(8 * BDS_HEADER + u64::from(flags & 0x0f));
    let is_plain = flags & PACKING == 0 && packed < LONGEST_PLAIN;
    Ok(packed.checked_div(width.into()).filter(|_| is_plain).map(|points| points..=points))
}

mod base64_text {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
