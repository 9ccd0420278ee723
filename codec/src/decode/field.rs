//! One field: what to fetch for a request, and the run from bytes to values.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::bitmap::Bitmap;
use super::order::Lines;
use super::seek::{self, SeekTables, Table};
use super::sink::{Job, Packing, merged};
use super::writer::{Span, Target, Writer};
use super::{Cutout, Request, Sample, instruction_set, packing};
use crate::grid::PointOrder;
use crate::message::FetchedBytes;
use crate::message::Headers;
use crate::{Error, Result, threads};

/// A field's seek points take at most one byte for this many of its bitmap and data. An index derives the size of
/// its records from this.
pub const DATA_BYTES_PER_SEEK_BYTE: u64 = 228;
/// The fewest points between two seek points of a bitmap.
const MIN_RANK_SPACING: usize = 2048;
/// The fewest points that repay waking a thread.
const MIN_BAND: usize = 1 << 18;

/// A bitmap's seek points: a stored point, and the number of coded values before it.
type Ranks<'a> = Table<'a, 2>;

/// One field's checked packing.
pub struct Field {
    /// How its values are packed.
    pub packing: Box<dyn Packing>,
    /// The order in which its points are stored.
    pub lines: Lines,
    /// The bytes of the bitmap that stand for points.
    pub bitmap: Option<Range<u64>>,
    pub(crate) data: Range<u64>,
    /// The number of coded values, unless only the bitmap tells.
    count: Option<usize>,
    /// Ties seek points to this field.
    pub(super) fingerprint: u64,
}

/// Where among the coded values the points of a request are.
struct Located<'a> {
    spans: Vec<Span<'a>>,
    /// The number of coded values in the field.
    count: usize,
}

impl Field {
    /// Checks the headers against each other. Quick: a scan calls it for every field.
    pub fn new(headers: &Headers<'_>, mut order: PointOrder) -> Result<Self> {
        let packing = packing::parse(headers, &order)?;
        order.alternating ^= packing.reverses_odd_lines();
        let lines = Lines::new(order)?;
        let points = lines.points;
        let bitmap = headers.bitmap.as_ref().filter(|_| !packing.applies_bitmap());
        let bitmap = bitmap.map(|bitmap| bitmap_bytes(bitmap, points)).transpose()?;
        let count = if headers.edition == 1 || packing.applies_bitmap() {
            bitmap.is_none().then_some(points)
        } else {
            Some(headers.representation.u32(6)? as usize)
        };
        let length = headers.data.end.saturating_sub(headers.data.start);
        if let Some(count) = count {
            if count > points || (count < points && bitmap.is_none()) {
                return Err(Error::damaged(format!(
                    "the field has {count} values for a grid of {points} points"
                )));
            }
            packing.check(count, length)?;
        }
        let fingerprint = xxh3_64_with_seed(headers.representation.bytes, length);
        Ok(Self { packing, lines, bitmap, data: headers.data.clone(), count, fingerprint })
    }

    /// Whether the headers show every value to be +0.0, so that zeroed memory holds the field already.
    pub fn is_zero(&self) -> bool {
        self.bitmap.is_none() && self.packing.constant().is_some_and(|value| value.to_bits() == 0)
    }

    /// The ranges to hold next, each as one run. Call it until it gives none.
    pub fn missing_ranges(&self, held: &dyn FetchedBytes, request: &Request<'_>) -> Result<Vec<Range<u64>>> {
        let whole = 0..self.lines.points;
        let stored = self.cutout(request)?.map_or(std::slice::from_ref(&whole), |cutout| &cutout.spans);
        let tables = self.seek_tables(request);
        let ranks = Ranks::open(tables.bitmap);
        let mut ranges = self.bitmap_ranges(stored, &ranks);
        ranges.retain(|range| held.range(range.clone()).is_none());
        let (wanted, count) = if ranges.is_empty() {
            let located = self.locate(held, stored, &ranks)?;
            (wanted(&located.spans), located.count)
        } else if let Some([_, count]) = ranks.last() {
            // The seek points bound the coded values that are wanted, so those can be fetched with the bitmap.
            let bounds = stored.iter().map(|span| {
                let [_, start] = ranks.at_or_before(span.start).unwrap_or_default();
                start..ranks.at_or_after(span.end).map_or(count, |[_, end]| end.min(count))
            });
            (merged(bounds.filter(|bounds| !bounds.is_empty()).collect()), self.checked_count(count)?)
        } else {
            if request.cutout.is_none() && !self.data.is_empty() && held.range(self.data.clone()).is_none() {
                ranges.push(self.data.clone());
            }
            (Vec::new(), 0)
        };
        if !wanted.is_empty() {
            ranges.extend(self.packing.missing_ranges(&self.job(held, count, &wanted, tables.packing))?);
        }
        Ok(merged(ranges))
    }

    /// Writes every element of `out`, which has one for each requested point.
    pub fn decode<T: Sample>(
        &self,
        held: &dyn FetchedBytes,
        request: &Request<'_>,
        out: &mut [T],
    ) -> Result<()> {
        T::decode(self, held, request, out)
    }

    pub(super) fn decode_as<T: Sample>(
        &self,
        held: &dyn FetchedBytes,
        request: &Request<'_>,
        out: &mut [T],
    ) -> Result<()> {
        instruction_set()?;
        let cutout = self.cutout(request)?;
        let length = cutout.map_or(self.lines.points, |cutout| cutout.length);
        if out.len() != length {
            return Err(Error::usage(format!("the output has room for {} values, not {length}", out.len())));
        }
        let (whole, tables) = (0..self.lines.points, self.seek_tables(request));
        let stored = cutout.map_or(std::slice::from_ref(&whole), |cutout| &cutout.spans);
        let located = self.locate(held, stored, &Ranks::open(tables.bitmap))?;
        let wanted = wanted(&located.spans);
        let job = Job { split: request.split, ..self.job(held, located.count, &wanted, tables.packing) };
        if !(request.split && cutout.is_none() && self.decode_in_bands(&job, request.sentinels, out)?) {
            let target = cutout.map_or(Target::Whole { lines: &self.lines, origin: 0 }, Target::Part);
            self.write(
                &job,
                Writer::new(&located.spans, target, self.packing.scale(), request.sentinels, out),
            )?;
        }
        // A cutout has the roll in its plan. Whole fields seldom have one, so it is a pass of its own.
        let PointOrder { columns, roll, .. } = self.lines.order;
        if roll > 0 && cutout.is_none() {
            out.chunks_exact_mut(columns).for_each(|row| row.rotate_right(roll));
        }
        Ok(())
    }

    /// Places to start mid-stream, from the whole field; empty where they would not help.
    ///
    /// The bytes are a file format.
    pub fn seek_points(&self, held: &dyn FetchedBytes) -> Result<Vec<u8>> {
        let count = self.coded_count(held)?;
        let length = |range: &Range<u64>| range.end.saturating_sub(range.start);
        let (bitmap_length, data_length) = (self.bitmap.as_ref().map_or(0, length), length(&self.data));
        let budget = (((bitmap_length + data_length) / DATA_BYTES_PER_SEEK_BYTE) as usize)
            .saturating_sub(seek::HEADER_BYTES);
        // The bitmap's seek points also narrow down which data to fetch, so they get a third of the room.
        let bitmap_budget = if self.bitmap.is_some() { budget / 3 } else { 0 };
        let (all, mut packing) = (0..count, Some(Vec::new()));
        if count > 0 {
            let job = self.job(held, count, std::slice::from_ref(&all), &[]);
            packing = self.packing.seek_points(&job, budget - bitmap_budget)?;
        }
        let Some(packing) = packing else { return Ok(Vec::new()) };
        let ranks = self.ranks(held, budget.saturating_sub(packing.len()));
        Ok(SeekTables { bitmap: &ranks, packing: &packing }.seal(self.fingerprint))
    }

    /// Whether these seek points can be trusted for a field that still has its length, in a file that was modified.
    ///
    /// They can if its packing compresses, since other values would almost surely have another length. A field
    /// of fixed width can change without changing size, so its bitmap must be counted again.
    pub fn length_vouches_for(&self, seek_points: &[u8]) -> bool {
        !SeekTables::open(seek_points, self.fingerprint).packing.is_empty()
    }

    /// The number of coded values, checked against the bitmap, all of which must be held.
    pub fn coded_count(&self, held: &dyn FetchedBytes) -> Result<usize> {
        let whole = 0..self.lines.points;
        Ok(self.locate(held, std::slice::from_ref(&whole), &Ranks::open(&[]))?.count)
    }

    /// The request's seek points, if they are this field's.
    pub fn seek_tables<'a>(&self, request: &Request<'a>) -> SeekTables<'a> {
        let tables = SeekTables::open(request.seek_points, self.fingerprint);
        // A whole field reads its whole bitmap anyway, and so can check it.
        if request.cutout.is_some() { tables } else { SeekTables { bitmap: &[], ..tables } }
    }

    /// The request's cutout, planned for the order that this field is stored in.
    fn cutout<'a>(&self, request: &Request<'a>) -> Result<Option<&'a Cutout>> {
        request.cutout.map(|cutout| cutout.for_order(&self.lines.order)).transpose()
    }

    /// What the packing needs in order to unpack the `wanted` ones of `count` coded values.
    pub fn job<'a>(
        &self,
        held: &'a dyn FetchedBytes,
        count: usize,
        wanted: &'a [Range<usize>],
        seek_points: &'a [u8],
    ) -> Job<'a> {
        let bitmap = self.bitmap.clone().and_then(|bitmap| held.range(bitmap));
        Job { held, data: self.data.clone(), count, wanted, bitmap, seek_points, split: false }
    }

    fn write<T: Sample>(&self, job: &Job<'_>, mut writer: Writer<'_, T>) -> Result<()> {
        if !job.wanted.is_empty() {
            self.packing.unpack(job, &mut writer)?;
        }
        writer.finish()
    }

    /// Decodes bands of rows on the pool, if that is quicker. Returns whether it did.
    fn decode_in_bands<T: Sample>(&self, job: &Job<'_>, sentinels: &[f64], out: &mut [T]) -> Result<bool> {
        let (lines, order) = (&self.lines, &self.lines.order);
        let bands = threads::threads()?.min(job.count / MIN_BAND);
        if bands < 2 || order.column_major || lines.is_ragged() || !self.packing.splits() {
            return Ok(false);
        }
        let unit = if lines.is_identity() { super::sink::BLOCK } else { order.columns };
        let length = lines.points.div_ceil(bands).next_multiple_of(unit);
        let stored = |origin: usize| {
            let end = lines.points.min(origin + length);
            if order.flip_rows { lines.points - end..lines.points - origin } else { origin..end }
        };
        let mut stored: Vec<_> = (0..lines.points).step_by(length).map(stored).collect();
        stored.sort_unstable_by_key(|band| band.start);
        let mut spans = self.locate(job.held, &stored, &Ranks::open(&[]))?.spans;
        let starts: Vec<_> = spans.iter().map(|span| span.coded.start).collect();
        if order.flip_rows {
            spans.reverse();
        }
        threads::install(|| {
            let seek_points = self.packing.split_points(job, &starts)?;
            threads::for_each(
                out.chunks_mut(length).zip(spans.chunks(1)).enumerate(),
                |(band, (out, span))| {
                    let job =
                        Job { wanted: &wanted(span), seek_points: &seek_points, split: false, ..job.clone() };
                    let target = Target::Whole { lines, origin: band * length };
                    self.write(&job, Writer::new(span, target, self.packing.scale(), sentinels, out))
                },
            )
        })?;
        Ok(true)
    }

    /// The parts of the bitmap that [`Self::locate`] reads.
    fn bitmap_ranges(&self, stored: &[Range<usize>], ranks: &Ranks<'_>) -> Vec<Range<u64>> {
        let Some(bitmap) = self.bitmap.clone().filter(|bitmap| !bitmap.is_empty()) else { return Vec::new() };
        if ranks.is_empty() {
            return vec![bitmap];
        }
        let bytes = |span: &Range<usize>| {
            let [start, _] = ranks.at_or_before(span.start).unwrap_or_default();
            bitmap.start + (start / 8) as u64..bitmap.start + span.end.div_ceil(8) as u64
        };
        merged(stored.iter().map(bytes).collect())
    }

    /// Finds the coded values of `stored` points.
    fn locate<'a>(
        &self,
        held: &'a dyn FetchedBytes,
        stored: &[Range<usize>],
        ranks: &Ranks<'_>,
    ) -> Result<Located<'a>> {
        let points = self.lines.points;
        let Some(range) = &self.bitmap else {
            let span =
                |stored: &Range<usize>| Span { stored: stored.clone(), coded: stored.clone(), bitmap: None };
            return Ok(Located { spans: stored.iter().map(span).collect(), count: points });
        };
        let part = |points: Range<usize>| {
            let bytes = held.tail(range.start + (points.start / 8) as u64);
            let bitmap = Bitmap { bytes, origin: points.start / 8 * 8 };
            let whole = points.end <= bitmap.origin + 8 * bytes.len();
            whole.then_some(bitmap).ok_or_else(|| Error::damaged("the bitmap is cut short"))
        };
        let (mut point, mut rank) = (0, 0);
        let mut spans = Vec::with_capacity(stored.len());
        for stored in stored {
            if let Some([nearer, known]) = ranks.at_or_before(stored.start).filter(|row| row[0] > point) {
                (point, rank) = (nearer, known.max(rank));
            }
            let bitmap = part(point..stored.end)?;
            let first = rank + bitmap.count(point..stored.start);
            (point, rank) = (stored.end, first + bitmap.count(stored.clone()));
            spans.push(Span { stored: stored.clone(), coded: first..rank, bitmap: Some(bitmap) });
        }
        let count = match ranks.last() {
            Some([_, count]) => count.max(rank),
            None => rank + part(point..points)?.count(point..points),
        };
        Ok(Located { spans, count: self.checked_count(count)? })
    }

    /// Checks the number of values that the bitmap keeps against the headers.
    fn checked_count(&self, kept: usize) -> Result<usize> {
        let count = self.count.unwrap_or(kept.min(self.lines.points));
        // Some writers pack as many values as there are points, whatever the bitmap. The last are spare.
        if kept > count || (kept < count && count != self.lines.points) {
            return Err(Error::damaged(format!(
                "the bitmap keeps {kept} points, but the field has {count} values"
            )));
        }
        self.packing.check(count, self.data.end.saturating_sub(self.data.start))?;
        Ok(count)
    }

    /// The bitmap's table of the seek points.
    fn ranks(&self, held: &dyn FetchedBytes, budget: usize) -> Vec<u8> {
        let Some(bytes) = self.bitmap.clone().and_then(|bitmap| held.range(bitmap)) else {
            return Vec::new();
        };
        let (bitmap, points, mut rank) = (Bitmap { bytes, origin: 0 }, self.lines.points, 0);
        let rows = (0..points).step_by(MIN_RANK_SPACING).map(|start| {
            let end = points.min(start + MIN_RANK_SPACING);
            rank += bitmap.count(start..end);
            [end, rank]
        });
        let rows: Vec<_> = rows.collect();
        let bits_per_value =
            (8 * self.data.end.saturating_sub(self.data.start) as usize).div_ceil(rank.max(1));
        Ranks::pack_within(&rows, budget, |[point, rank]| point + rank * bits_per_value)
    }
}

/// The part of a bitmap that stands for `points`, without its padding.
fn bitmap_bytes(bitmap: &Range<u64>, points: usize) -> Result<Range<u64>> {
    let (length, needed) = (bitmap.end.saturating_sub(bitmap.start), points.div_ceil(8) as u64);
    if length < needed {
        return Err(Error::damaged(format!("the bitmap has {length} octets, too few for {points} points")));
    }
    Ok(bitmap.start..bitmap.start + needed)
}

/// The coded values of `spans`, as [`Job::wanted`].
fn wanted(spans: &[Span<'_>]) -> Vec<Range<usize>> {
    merged(spans.iter().map(|span| span.coded.clone()).filter(|coded| !coded.is_empty()).collect())
}
