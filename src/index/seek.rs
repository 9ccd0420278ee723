//! Seek points: for each field, one record of its headers and of places to start decoding.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::xxh3_64;

use super::row::fingerprint;
use super::{Batch, FieldRef, Index, Row, damaged};
use crate::decode::{DATA_BYTES_PER_SEEK_BYTE, Field};
use crate::fetch::Fetcher;
use crate::grid::Grid;
use crate::message::{FetchedBytes, Headers, Octets};
use crate::parallel::{self, Monitor};
use crate::{ErrorKind, Result};

/// A record takes at most one byte for this many of its field, which is 0.5%. That is a little more than the
/// decoder allows the seek points themselves, and so leaves room for the headers of a large field.
const FIELD_BYTES_PER_RECORD_BYTE: u64 = DATA_BYTES_PER_SEEK_BYTE - DATA_BYTES_PER_SEEK_BYTE / 8;
const CHECKSUM_BYTES: usize = 4;
/// A record starts with its field's edition, or with this if it has no headers.
const NO_HEADERS: u8 = 0;
/// The GRIB bytes behind one file of records, which is built in memory.
const BYTES_PER_FILE: u64 = 8 << 30;

/// Reads the batch's fields that have not been read for seek points, and writes their records.
pub(super) fn add(index: &Index, batch: &mut Batch, monitor: &dyn Monitor) -> Result<()> {
    batch.sort_by_file();
    let files: Vec<_> = batch.files.iter().cloned().map(Arc::new).collect();
    let runs = batch.rows.chunk_by_mut(|a, b| a.file == b.file);
    let mut runs = runs.filter(|run| files[run[0].file as usize].seek_size.is_none()).peekable();
    while runs.peek().is_some() {
        let (mut rows, mut size) = (Vec::new(), 0);
        while let Some(run) = runs.next_if(|_| size < BYTES_PER_FILE) {
            size += run.iter().map(Row::length).sum::<u64>();
            rows.extend(run.iter_mut().map(|row| (row, Vec::new())));
        }
        let workers = index.workers(files.iter().map(|file| &**file));
        let progress = (monitor, "Finding seek points");
        parallel::for_each(rows.iter_mut(), workers, progress, |(row, out), fetcher: &mut Fetcher, _| {
            let field = FieldRef { file: Arc::clone(&files[row.file as usize]), row: row.clone() };
            *out = fetcher.with_headers(index, &field, true, |headers, held| record(headers, held, row))?;
            Ok(())
        })?;
        let mut bytes = Vec::new();
        for (row, record) in rows.iter_mut().filter(|(_, record)| !record.is_empty()) {
            row.seek = bytes.len() as u64..(bytes.len() + record.len()) as u64;
            bytes.append(record);
        }
        if !bytes.is_empty() {
            let size = bytes.len() as u64;
            let name = index.store_seek_points(bytes)?;
            for (row, _) in &rows {
                let file = &mut batch.files[row.file as usize];
                file.seek_file.clone_from(&name);
                file.seek_size = Some(size);
            }
        }
    }
    batch.files.iter_mut().for_each(|file| file.seek_size = file.seek_size.or(Some(0)));
    Ok(())
}

/// Empty if the field gains nothing from seek points, or is too small to afford them.
fn record(headers: &Headers<'_>, held: &dyn FetchedBytes, row: &Row) -> Result<Vec<u8>> {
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
