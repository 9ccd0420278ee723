//! From a row to its bytes and values, with the checks that it is still the field that was indexed.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::row::fingerprint;
use super::{FileRecord, Index, Row, seek};
use crate::decode::{Cutout, Field, Request, Sample, Selection};
use crate::grib::{Headers, Parsed};
use crate::grid::{Direction, Grid, PointOrder};
use crate::source::{self, Entry, Held, Medium, Pieces, Source};
use crate::{Error, ErrorKind, Result, parallel};

/// Copying this many bytes costs about as much as a system call.
const DISK_READ_COST: u64 = 8 << 10;
/// What a link carries in one round trip. Requests in flight share it.
const ROUND_TRIP_COST: u64 = 512 << 10;
const LEAST_REQUEST_COST: u64 = 32 << 10;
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

    /// The bytes that are worth reading to save one request.
    fn request_cost(&self, source: &dyn Source) -> u64 {
        match source.medium() {
            Medium::Network => (ROUND_TRIP_COST / self.fields.max(1) as u64).max(LEAST_REQUEST_COST),
            Medium::Disk => DISK_READ_COST,
            Medium::Memory => u64::MAX >> 2,
        }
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
    /// Where a file may be: beside the index, or else where it was if the index has moved alone.
    pub fn entries_of(&self, file: &FileRecord) -> impl Iterator<Item = Entry> {
        let location = self.location_of(file);
        let home = self.snapshot.settings.home.as_deref().filter(|&home| Some(home) != self.base());
        let original =
            home.map(|home| source::resolve(home, &file.path)).filter(|original| *original != location);
        let entry =
            |location, validator: &str| Entry { location, size: file.size, validator: validator.into() };
        // A copy on another server has a validator of its own.
        let here = entry(location, if original.is_some() { "" } else { &file.validator });
        [here].into_iter().chain(original.map(|original| entry(original, &file.validator)))
    }

    fn open_source(&self, file: &Arc<FileRecord>) -> Result<Opened> {
        let entries: Vec<_> = self.entries_of(file).collect();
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
        work(session)
            .map_err(|error| error.in_file(opened.source.name()).at(field.row.extent.message_offset()))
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
            session.fetch_headers(whole)?;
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
            let cost = want.request_cost(source);
            let stored = record.as_ref().and_then(|record| seek::parse(record, session.row));
            let (packed, cutout) = match &stored {
                // Stored headers save a round trip, but cannot vouch for a file that may have changed.
                Some((Some(headers), _)) if session.opened.is_original && !want.whole => plan(headers, want)?,
                _ => {
                    let whole = want.whole || want.selection.is_none();
                    session.fetch_headers(whole || session.row.length() <= 2 * cost)?;
                    plan(&session.row.headers(session.pieces)?, want)?
                }
            };
            let seek_points = stored.map_or(&[][..], |(_, points)| points);
            let request = Request {
                cutout: cutout.as_deref(),
                seek_points,
                sentinels: want.sentinels,
                split: want.split,
            };
            for _ in 0..MAX_ROUNDS {
                let missing = packed.missing_ranges(session.pieces, &request)?;
                if missing.is_empty() {
                    break;
                }
                // Seek points name small ranges at once, and fetching those together costs no round trip.
                session.pieces.fetch(
                    source,
                    &missing,
                    if seek_points.is_empty() { cost } else { cost.min(DISK_READ_COST) },
                )?;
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
    fn fetch_headers(&mut self, whole: bool) -> Result<()> {
        let (source, extent) = (&*self.opened.source, &self.row.extent);
        if whole {
            return self.pieces.fetch(source, &extent.ranges(), DISK_READ_COST);
        }
        for _ in 0..MAX_ROUNDS {
            let Ok(Parsed::Needs(ranges)) = extent.headers(self.pieces) else { break };
            self.pieces.fetch(source, &ranges, DISK_READ_COST)?;
        }
        Ok(())
    }
}
