//! Seek points: for each field, one record of its headers and of places to start decoding.

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::xxh3_64;

use super::row::fingerprint;
use super::{FieldRef, Index, Row, damaged};
use crate::decode::{DATA_BYTES_PER_SEEK_BYTE, Field};
use crate::grid::Grid;
use crate::message::{FetchedBytes, Headers, Octets};
use crate::{ErrorKind, Result};

/// A record takes at most one byte for this many of its field, which is 0.5%. That is a little more than the
/// decoder allows the seek points themselves, and so leaves room for the headers of a large field.
const FIELD_BYTES_PER_RECORD_BYTE: u64 = DATA_BYTES_PER_SEEK_BYTE - DATA_BYTES_PER_SEEK_BYTE / 8;
const CHECKSUM_BYTES: usize = 4;
/// A record starts with its field's edition, or with this if it has no headers.
const NO_HEADERS: u8 = 0;

/// Empty if the field gains nothing from seek points, or is too small to afford them.
pub(crate) fn seek_record(headers: &Headers<'_>, held: &dyn FetchedBytes, row: &Row) -> Result<Vec<u8>> {
    let order = Grid::of(headers)?.point_order(None);
    let points = match Field::new(headers, order).and_then(|field| field.seek_points(held)) {
        // Such a field raises when it is read; it should not stop the others from being indexed.
        Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported) => Vec::new(),
        other => other?,
    };
    let mut record = vec![headers.edition, headers.discipline];
    for range in [headers.bitmap.clone().unwrap_or_default(), headers.data.clone()] {
        record.put_u64_le(range.start);
        record.put_u64_le(range.end);
    }
    for section in
        [headers.identification, headers.local, headers.grid, headers.product, headers.representation]
    {
        record.put_u32_le(section.bytes.len() as u32);
        record.put_slice(section.bytes);
    }
    let budget = (row.length() / FIELD_BYTES_PER_RECORD_BYTE) as usize;
    if record.len() + points.len() + CHECKSUM_BYTES > budget {
        // Without its headers, a record costs a remote read one more round trip.
        record = vec![NO_HEADERS];
    }
    record.put_slice(&points);
    record.put_u32_le(xxh3_64(&record) as u32);
    Ok(if points.is_empty() || record.len() > budget { Vec::new() } else { record })
}

impl Index {
    /// The bytes of a field's [`SeekRecord`], if it has one.
    pub(crate) fn seek_bytes(&self, field: &FieldRef) -> Result<Option<Bytes>> {
        let (Some(size), false) = (field.file.seek_size, field.row.seek.is_empty()) else { return Ok(None) };
        let mut record = self.read_seek_points(&field.file.seek_file, size, &field.row.seek)?;
        let checksum = record.split_off(record.len().saturating_sub(CHECKSUM_BYTES));
        if checksum != (xxh3_64(&record) as u32).to_le_bytes()[..] {
            return Err(self.blame(damaged(format!("a checksum in {} is wrong", field.file.seek_file))));
        }
        Ok(Some(record))
    }
}

/// What the index stores for one field so that a part of it can be read quickly.
#[derive(Default)]
pub(crate) struct SeekRecord<'a> {
    /// A copy of the field's headers, if there was room for it.
    pub(crate) headers: Option<Headers<'a>>,
    /// The decoder's places to start.
    pub(crate) points: &'a [u8],
}

impl<'a> SeekRecord<'a> {
    /// `None` if the bytes are no record, or not this row's.
    pub(crate) fn parse(mut bytes: &'a [u8], row: &Row) -> Option<Self> {
        let edition = bytes.try_get_u8().ok()?;
        if edition == NO_HEADERS {
            return Some(Self { headers: None, points: bytes });
        }
        let discipline = bytes.try_get_u8().ok()?;
        let mut range = || Some(bytes.try_get_u64_le().ok()?..bytes.try_get_u64_le().ok()?);
        let bitmap = range()?;
        let data = range()?;
        let mut section = || {
            let length = bytes.try_get_u32_le().ok()? as usize;
            Some(Octets::new(bytes.split_off(..length)?, "a stored section"))
        };
        let headers = Headers {
            edition,
            discipline,
            identification: section()?,
            local: section()?,
            grid: section()?,
            product: section()?,
            representation: section()?,
            bitmap: Some(bitmap).filter(|bitmap| !bitmap.is_empty()),
            data,
        };
        let own = &row.extent.own;
        let is_inside = [own.start, headers.data.start, headers.data.end, own.end].is_sorted()
            && headers.bitmap.as_ref().is_none_or(|bitmap| bitmap.end <= own.end);
        (is_inside && fingerprint(&headers) == row.fingerprint)
            .then_some(Self { headers: Some(headers), points: bytes })
    }
}
