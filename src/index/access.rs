//! From a row to its bytes and values, with the checks that it is still the field that was indexed.

mod cost;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use cost::{Cost, DISK_READ_COST};
use foldhash::HashMap;

use super::row::fingerprint;
use super::{FileRecord, Index, Row, seek};
use crate::decode::{Cutout, Field, Request, Sample, Selection};
use crate::grid::{Direction, Grid, PointOrder};
use crate::message::Held;
use crate::message::{Headers, Parsed};
use crate::source::{Entry, Medium, Pieces, Source};
use crate::{Error, ErrorKind, Result, parallel};

/// No sound field needs nearly this many rounds of reads.
const MAX_ROUNDS: usize = 32;

/// A field and the file that it is in.
#[derive(Clone, Debug)]
pub struct FieldRef {
    /// The file.
    pub file: Arc<FileRecord>,
    /// The field.
    pub row: Row,
}

/// What one read wants of each of its fields.
#[derive(Default)]
pub struct Want<'a> {
    /// The part of the field; `None` for all of it.
    pub selection: Option<&'a Selection>,
    /// The direction of the output; `None` for the field's own.
    pub facing: Option<Direction>,
    /// Values that read as NaN.
    pub sentinels: &'a [f64],
    /// Whether a large field may be split across the pool.
    pub split: bool,
    /// Whether to fetch all of each field, and its seek points, whatever the selection.
    pub whole: bool,
    /// The number of fields in the read.
    pub fields: usize,
    /// The selection, planned for each order of points met so far.
    pub cutouts: Mutex<HashMap<PointOrder, Arc<Cutout>>>,
}

impl Want<'_> {
    fn cutout(&self, order: &PointOrder) -> Result<Option<Arc<Cutout>>> {
        let Some(selection) = self.selection else { return Ok(None) };
        let mut cutouts = self.cutouts.lock().unwrap_or_else(PoisonError::into_inner);
        if !cutouts.contains_key(order) {
            cutouts.insert(order.clone(), Arc::new(Cutout::new(selection, order)?));
        }
        Ok(cutouts.get(order).cloned())
    }
}

struct Opened {
    file: Arc<FileRecord>,
    source: Arc<dyn Source>,
    /// Whether size and validator show it to be the very file that was scanned.
    is_original: bool,
}

fn changed(detail: &str) -> Error {
    Error::new(
        ErrorKind::SourceChanged,
        format!("the file has changed since it was indexed ({detail}); index it again"),
    )
}

impl Index {
    fn open_source(&self, file: &Arc<FileRecord>) -> Result<Opened> {
        let mut entries: Vec<_> = self.entries_of(file).collect();
        // Finding out which is there costs a round trip.
        entries.pop_if(|last| {
            last.location != self.location_of(file) && !self.storage.permits(&last.location, self.base())
        });
        let is_there =
            |entry: &&Entry| matches!(self.storage.stat(&entry.location, self.base()), Ok(Some(_)));
        let entry = if entries.len() > 1 { entries.iter().find(is_there) } else { None };
        let source = self.storage.open(entry.unwrap_or(&entries[0]), self.base())?;
        if source.size() < file.size {
            return Err(changed(&format!("it had {} bytes and has {}", file.size, source.size()))
                .in_file(source.name()));
        }
        let is_original =
            source.size() == file.size && !file.validator.is_empty() && source.validator() == file.validator;
        Ok(Opened { file: Arc::clone(file), source: file.compression.inflate(source)?, is_original })
    }
}

/// One worker's means of reading fields. It keeps the last file open, so it should last one read.
#[derive(Default)]
pub struct Fetcher {
    pieces: Pieces,
    opened: Option<Opened>,
}

/// A field whose file is open.
struct Session<'a> {
    row: &'a Row,
    opened: &'a Opened,
    pieces: &'a mut Pieces,
}

impl Fetcher {
    fn with_session<T>(
        &mut self,
        index: &Index,
        field: &FieldRef,
        work: impl FnOnce(Session<'_>) -> Result<T>,
    ) -> Result<T> {
        let opened = match self.opened.take().filter(|opened| Arc::ptr_eq(&opened.file, &field.file)) {
            Some(opened) => opened,
            None => index.open_source(&field.file)?,
        };
        let opened = &*self.opened.insert(opened);
        self.pieces.clear();
        let session = Session { row: &field.row, opened, pieces: &mut self.pieces };
        work(session).map_err(|error| {
            index
                .explain(&field.file, error)
                .in_file(opened.source.name())
                .at(field.row.extent.message_offset())
        })
    }

    /// Gives `work` the field's checked headers, with all its bytes held if `whole`.
    pub fn with_headers<T>(
        &mut self,
        index: &Index,
        field: &FieldRef,
        whole: bool,
        work: impl FnOnce(&Headers<'_>, &dyn Held) -> Result<T>,
    ) -> Result<T> {
        self.with_session(index, field, |mut session| {
            session.fetch_headers(whole, Vec::new())?;
            work(&session.row.headers(session.pieces)?, session.pieces)
        })
    }

    /// The field as a message that stands alone.
    pub fn message(&mut self, index: &Index, field: &FieldRef) -> Result<Vec<u8>> {
        self.with_headers(index, field, true, |_, held| field.row.extent.assemble(held))
    }

    /// Fetches what `want` needs of a field, and decodes it into `out`.
    pub fn decode<T: Sample>(
        &mut self,
        index: &Index,
        field: &FieldRef,
        want: &Want<'_>,
        out: &mut [T],
    ) -> Result<()> {
        self.with_field(index, field, want, |packed, held, request| {
            let mut decode = || packed.decode(held, request, out);
            // Threads that wait on a network outnumber the cores, so they hand the work to the pool.
            if want.fields > 1 { parallel::install(decode) } else { decode() }
        })
    }

    /// Fetches what `want` needs of a field, and gives `work` all that decoding it takes.
    pub fn with_field<T>(
        &mut self,
        index: &Index,
        field: &FieldRef,
        want: &Want<'_>,
        work: impl FnOnce(&Field, &dyn Held, &Request<'_>) -> Result<T>,
    ) -> Result<T> {
        let record = if want.selection.is_some() || want.whole { seek::read(index, field)? } else { None };
        self.with_session(index, field, |mut session| {
            let source = &*session.opened.source;
            let cost = Cost::of(source, want.fields, session.row.length());
            let stored = record.as_ref().and_then(|record| seek::parse(record, session.row));
            let (headers, seek_points) = stored.unwrap_or_default();
            let planned = headers.filter(|_| !want.whole).map(|headers| plan(&headers, want));
            let (packed, cutout) = match planned.transpose()? {
                // Stored headers save a read, but cannot vouch for a file that may have changed.
                Some(planned) if session.opened.is_original => planned,
                planned => {
                    // What the selection is likely to need comes in the same round trip as the headers.
                    let likely = match &planned {
                        _ if want.whole || source.medium() != Medium::Network => None,
                        Some((packed, cutout)) => {
                            let request = Request {
                                cutout: cutout.as_deref(),
                                seek_points,
                                sentinels: &[],
                                split: false,
                            };
                            Some(packed.missing_ranges(session.pieces, &request)?)
                        }
                        None if seek_points.is_empty() && want.selection.is_some() => {
                            session.guess_ranges(index, want)
                        }
                        None => Some(Vec::new()),
                    };
                    let whole =
                        want.whole || want.selection.is_none() || cost.prefers_whole(likely.is_some());
                    session.fetch_headers(whole, cost.merge(likely.unwrap_or_default()))?;
                    plan(&session.row.headers(session.pieces)?, want)?
                }
            };
            let is_vouched_for = session.opened.is_original || packed.length_vouches_for(seek_points);
            let request = Request {
                cutout: cutout.as_deref(),
                seek_points: if is_vouched_for { seek_points } else { &[] },
                sentinels: want.sentinels,
                split: want.split,
            };
            for _ in 0..MAX_ROUNDS {
                let missing = packed.missing_ranges(session.pieces, &request)?;
                if missing.is_empty() {
                    break;
                }
                session.pieces.fetch(source, &cost.merge(missing), 0)?;
            }
            work(&packed, session.pieces, &request)
        })
    }
}

fn plan(headers: &Headers<'_>, want: &Want<'_>) -> Result<(Field, Option<Arc<Cutout>>)> {
    let order = Grid::of(headers)?.point_order(want.facing);
    let cutout = want.cutout(&order)?;
    Ok((Field::new(headers, order)?, cutout))
}

impl Row {
    /// The headers in `held`, if they are those that were indexed.
    fn headers<'a>(&self, held: &'a dyn Held) -> Result<Headers<'a>> {
        match self.extent.headers(held) {
            Ok(Parsed::Headers(headers)) if fingerprint(&headers) == self.fingerprint => Ok(headers),
            _ => Err(changed("another field, or none, is at this offset")),
        }
    }
}

impl Session<'_> {
    /// The bytes of the selection, if the field's length suggests that all its values have one width.
    fn guess_ranges(&self, index: &Index, want: &Want<'_>) -> Option<Vec<Range<u64>>> {
        let catalogue = &index.snapshot.catalogue;
        let definition = catalogue.grids.get(catalogue.slots.get(self.row.slot as usize)?.grid as usize)?;
        let order = Grid::new(definition).ok()?.point_order(want.facing);
        cost::fixed_width_ranges(
            &self.row.extent.own,
            order.rows * order.columns,
            want.cutout(&order).ok()??.spans(),
        )
    }

    /// Fetches all of the field, or else its headers and `extra`.
    fn fetch_headers(&mut self, whole: bool, mut extra: Vec<Range<u64>>) -> Result<()> {
        let (source, extent) = (&*self.opened.source, &self.row.extent);
        if whole {
            return self.pieces.fetch(source, &extent.ranges(), DISK_READ_COST);
        }
        for _ in 0..MAX_ROUNDS {
            let Ok(Parsed::Needs(mut ranges)) = extent.headers(self.pieces) else { break };
            ranges.append(&mut extra);
            self.pieces.fetch(source, &ranges, DISK_READ_COST)?;
        }
        Ok(())
    }
}
