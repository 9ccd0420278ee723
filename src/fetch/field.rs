//! Fetching one field: first its headers, which must be those that were indexed, and then its data.

use std::ops::Range;
use std::sync::Arc;

use super::cost::{self, Cost, DISK_READ_COST};
use super::file::{FileState, OpenFile, explain};
use super::query::{Decoder, FieldQuery};
use crate::decode::{Field, Request, Sample};
use crate::grid::Grid;
use crate::index::SeekRecord;
use crate::index::{FieldRef, Index, Row, fingerprint};
use crate::message::{FetchedBytes, Headers, Parsed};
use crate::source::{Medium, Pieces};
use crate::{Result, parallel};

/// What one round of reads finds can call for another. No sound field needs nearly this many.
const MAX_ROUNDS: usize = 32;

/// One worker's means of reading fields. It keeps the last file open, so drop it when the read ends.
#[derive(Default)]
pub(crate) struct Fetcher {
    pieces: Pieces,
    pub(super) file: Option<OpenFile>,
}

impl Fetcher {
    /// Gives `work` the field's checked headers, with all its bytes in memory if `whole`.
    pub(crate) fn with_headers<T>(
        &mut self,
        index: &Index,
        field: &FieldRef,
        whole: bool,
        work: impl FnOnce(&Headers<'_>, &dyn FetchedBytes) -> Result<T>,
    ) -> Result<T> {
        self.with_open_field(index, field, |mut open| {
            if whole { open.fetch_whole() } else { open.fetch_headers(Vec::new()) }?;
            work(&open.checked_headers()?, open.pieces)
        })
    }

    /// The field as a message that stands alone.
    pub(crate) fn message(&mut self, index: &Index, field: &FieldRef) -> Result<Vec<u8>> {
        self.with_headers(index, field, true, |_, bytes| {
            field.row.extent.check_uncut(bytes)?;
            field.row.extent.assemble(bytes)
        })
    }

    /// Fetches what `query` needs of a field, and decodes it into `out`.
    pub(crate) fn decode<T: Sample>(
        &mut self,
        index: &Index,
        field: &FieldRef,
        query: &FieldQuery<'_>,
        out: &mut [T],
    ) -> Result<()> {
        self.with_field(index, field, query, |packed, bytes, request| {
            let mut decode = || packed.decode(bytes, request, out);
            // Threads that wait on a network outnumber the cores, so they hand the work to the pool.
            if query.fields_at_once > 1 { parallel::install(decode) } else { decode() }
        })
    }

    /// Fetches what `query` needs of a field, and gives `work` all that decoding it takes.
    pub(crate) fn with_field<T>(
        &mut self,
        index: &Index,
        field: &FieldRef,
        query: &FieldQuery<'_>,
        work: impl FnOnce(&Field, &dyn FetchedBytes, &Request<'_>) -> Result<T>,
    ) -> Result<T> {
        let uses_seek_points = query.part.is_some() || query.fetch_whole;
        let stored = if uses_seek_points { index.seek_bytes(field)? } else { None };
        let seek = stored.as_ref().and_then(|bytes| SeekRecord::parse(bytes, &field.row)).unwrap_or_default();
        self.with_open_field(index, field, |mut open| {
            let cost = Cost::of(&*open.file.source, query.fields_at_once, field.row.length());
            let decoder = open.read_headers(query, &seek, &cost)?;
            let request = query.request(&decoder, open.trusted_seek_points(&decoder, &seek));
            open.fetch_data(&decoder, &request, &cost)?;
            field.row.extent.check_uncut(open.pieces)?;
            work(&decoder.field, open.pieces, &request)
        })
    }

    /// Opens the field's file unless it is open already, and names the file and offset in any error.
    fn with_open_field<T>(
        &mut self,
        index: &Index,
        field: &FieldRef,
        work: impl FnOnce(OpenField<'_>) -> Result<T>,
    ) -> Result<T> {
        let file = match self.file.take().filter(|file| Arc::ptr_eq(&file.record, &field.file)) {
            Some(file) => file,
            None => OpenFile::open(index, &field.file)?,
        };
        let file = &*self.file.insert(file);
        self.pieces.clear();
        work(OpenField { index, row: &field.row, file, pieces: &mut self.pieces }).map_err(|error| {
            explain(index, &field.file, error)
                .in_file(file.source.name())
                .at(field.row.extent.message_offset())
        })
    }
}

/// A field whose file is open, and those of its bytes that have been fetched.
struct OpenField<'a> {
    index: &'a Index,
    row: &'a Row,
    file: &'a OpenFile,
    pieces: &'a mut Pieces,
}

impl OpenField<'_> {
    /// Reads the headers, together with any data that is cheapest to get at the same time.
    fn read_headers(
        &mut self,
        query: &FieldQuery<'_>,
        seek: &SeekRecord<'_>,
        cost: &Cost,
    ) -> Result<Decoder> {
        if query.fetch_whole || query.part.is_none() {
            self.fetch_whole()?;
        } else if self.file.source.medium() == Medium::Network {
            return self.read_remote_headers(query, seek, cost);
        } else {
            self.fetch_for_part(None, cost)?;
        }
        query.decoder(&self.checked_headers()?)
    }

    /// As [`Self::read_headers`] for part of a remote field, where each round of requests is slow.
    fn read_remote_headers(
        &mut self,
        query: &FieldQuery<'_>,
        seek: &SeekRecord<'_>,
        cost: &Cost,
    ) -> Result<Decoder> {
        let likely = match &seek.headers {
            // The server refuses every request if the file has changed, so the stored headers can be trusted.
            Some(stored) if self.file.state == FileState::Unchanged => return query.decoder(stored),
            Some(stored) => {
                let decoder = query.decoder(stored)?;
                Some(decoder.field.missing_ranges(self.pieces, &query.request(&decoder, seek.points))?)
            }
            None if seek.points.is_empty() => self.guess_ranges(query),
            // The seek points will give the exact ranges as soon as the headers are here.
            None => Some(Vec::new()),
        };
        self.fetch_for_part(likely, cost)?;
        query.decoder(&self.checked_headers()?)
    }

    /// Fetches the headers and the data that is `likely` to be needed, or the whole field if that is cheaper.
    fn fetch_for_part(&mut self, likely: Option<Vec<Range<u64>>>, cost: &Cost) -> Result<()> {
        if cost.prefers_whole(likely.is_some()) {
            self.fetch_whole()
        } else {
            self.fetch_headers(cost.merge(likely.unwrap_or_default()))
        }
    }

    /// The bytes of the query's part, if the field's length suggests that all its values have one width.
    fn guess_ranges(&self, query: &FieldQuery<'_>) -> Option<Vec<Range<u64>>> {
        let catalogue = &self.index.snapshot().catalogue;
        let definition = catalogue.grids.get(catalogue.slots.get(self.row.slot as usize)?.grid as usize)?;
        let order = Grid::new(definition).ok()?.point_order(query.facing);
        let cutout = query.cutout(&order).ok()??;
        cost::fixed_width_ranges(&self.row.extent.own, order.rows * order.columns, cutout.spans())
    }

    fn fetch_whole(&mut self) -> Result<()> {
        self.pieces.fetch(&*self.file.source, &self.row.extent.ranges(), DISK_READ_COST)
    }

    /// Fetches the headers, and `extra` with the first of them.
    fn fetch_headers(&mut self, mut extra: Vec<Range<u64>>) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let Ok(Parsed::Needs(mut ranges)) = self.row.extent.headers(self.pieces) else { break };
            ranges.append(&mut extra);
            self.pieces.fetch(&*self.file.source, &ranges, DISK_READ_COST)?;
        }
        Ok(())
    }

    /// The fetched headers, if they are those that were indexed.
    fn checked_headers(&self) -> Result<Headers<'_>> {
        match self.row.extent.headers(self.pieces) {
            Ok(Parsed::Headers(headers)) if fingerprint(&headers) == self.row.fingerprint => Ok(headers),
            _ => Err(self.file.wrong_field(self.index)),
        }
    }

    /// A simple-packed field can change without changing its size or headers. So if its file was modified,
    /// the stored counts of its bitmap are ignored, and the bitmap is counted again.
    fn trusted_seek_points<'a>(&self, decoder: &Decoder, seek: &SeekRecord<'a>) -> &'a [u8] {
        let is_unchanged = self.file.state == FileState::Unchanged;
        if is_unchanged || decoder.field.length_vouches_for(seek.points) { seek.points } else { &[] }
    }

    /// Fetches ranges until the decoder asks for no more.
    fn fetch_data(&mut self, decoder: &Decoder, request: &Request<'_>, cost: &Cost) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let missing = decoder.field.missing_ranges(self.pieces, request)?;
            if missing.is_empty() {
                break;
            }
            self.pieces.fetch(&*self.file.source, &cost.merge(missing), 0)?;
        }
        Ok(())
    }
}
