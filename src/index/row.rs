//! One field's row in the index, and its columns in Parquet.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::damaged;
use super::table::{Schema, TableColumns};
use crate::Result;
use crate::inventory::Listing;
use crate::message::{Extent, Headers, SharedSections};
use crate::product::{Series, Timing, calendar};
use crate::tables::{Label, Quantity};

/// The `time` of a field with a placeholder date, and the `lead_month` of one that is not monthly.
pub(crate) const ABSENT: i64 = i64::MIN;
/// Times, steps and windows stay below this many seconds, so that their sums cannot overflow.
pub(crate) const MAX_SECONDS: i64 = 1 << 56;
const FINGERPRINT_BITS: u32 = 20;

/// One GRIB field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Row {
    /// Its variable and labels, in the catalogue.
    pub slot: u32,
    /// Its raw identity, in the catalogue.
    pub series: u32,
    /// Its times.
    pub timing: Timing,
    /// Among fields of one key, equal values have equal versions, counted from 0.
    pub version: u32,
    /// Its file, in its part.
    pub file: u32,
    /// Its message's number in the file, from 1.
    pub message: u32,
    /// Its number in the message, from 1; 0 if it is the only one.
    pub subfield: u32,
    /// Its bytes, after any decompression of the file.
    pub extent: Extent,
    /// A short hash of its headers.
    pub fingerprint: u32,
    /// Its record in its file's seek points; empty if it has none.
    pub seek: Range<u64>,
}

/// A slot, a reference time, whether the product is monthly, and its step and span. Fields with equal keys are
/// repeats or clashes.
pub(crate) type Key = (u32, i64, bool, (i64, i64));

impl Row {
    /// The reference time, or [`ABSENT`].
    pub(crate) fn time(&self) -> i64 {
        self.timing.reference.unwrap_or(ABSENT)
    }

    pub(crate) fn key(&self) -> Key {
        (self.slot, self.time(), self.timing.lead_month.is_some(), step_and_span(&self.timing))
    }

    pub(crate) fn listing<'a>(
        &self,
        series: &'a Series,
        quantity: &'a Quantity,
        labels: &'a [Label],
    ) -> Listing<'a> {
        let (message, part, offset) = (self.message, self.subfield, self.extent.message_offset());
        Listing { message, part, offset, series, timing: self.timing, quantity, labels, variable: None }
    }

    /// The length of its own bytes.
    pub(crate) fn length(&self) -> u64 {
        self.extent.own.end - self.extent.own.start
    }
}

/// The step's label and the window's length: in months for monthly products, else in seconds.
pub(crate) fn step_and_span(timing: &Timing) -> (i64, i64) {
    match timing.lead_month {
        Some(lead) => (i64::from(lead), calendar::whole_months(timing.window)),
        None => (timing.step, timing.window),
    }
}

pub(crate) fn is_plausible(timing: &Timing) -> bool {
    let seconds = [timing.reference.unwrap_or(0), timing.step, timing.window];
    seconds.iter().all(|seconds| (-MAX_SECONDS..MAX_SECONDS).contains(seconds))
}

/// A short hash of a field's identity, grid, scaling and length.
///
/// A read compares it with the index's, and so accepts a copy of the file but refuses another field in its place.
pub(crate) fn fingerprint(headers: &Headers<'_>) -> u32 {
    let sections =
        [headers.identification, headers.local, headers.grid, headers.product, headers.representation];
    let seed = headers.data.end.wrapping_sub(headers.data.start) ^ u64::from(headers.discipline) << 56;
    let hash = sections.iter().fold(seed, |hash, section| xxh3_64_with_seed(section.bytes, hash));
    (hash >> (64 - FINGERPRINT_BITS)) as u32
}

pub(super) const SLOT_COLUMN: usize = 0;
pub(super) const TIME_COLUMN: usize = 1;

pub(super) const SCHEMA: Schema<23, 0> = Schema {
    integers: [
        "slot",
        "time",
        "step",
        "window",
        "lead_month",
        "version",
        "series",
        "file",
        "message",
        "subfield",
        "offset",
        "length",
        "fingerprint",
        "seek_offset",
        "seek_length",
        "head_distance",
        "head_length",
        "local_distance",
        "local_length",
        "grid_distance",
        "grid_length",
        "bitmap_distance",
        "bitmap_length",
    ],
    texts: [],
};

pub(super) fn to_columns(rows: &[Row]) -> TableColumns<23, 0> {
    let mut columns = TableColumns::with_capacity(rows.len());
    let alone = SharedSections::default();
    for row in rows {
        let start = row.extent.own.start;
        let shared = row.extent.shared.as_deref().unwrap_or(&alone);
        // Distances back from the field vary less than offsets do.
        let [head, local, grid, bitmap] =
            [&shared.head, &shared.local, &shared.grid, &shared.bitmap].map(|range| {
                if range.is_empty() {
                    [0, 0]
                } else {
                    [start.wrapping_sub(range.start) as i64, (range.end - range.start) as i64]
                }
            });
        let integers = [
            row.slot.into(),
            row.time(),
            row.timing.step,
            row.timing.window,
            row.timing.lead_month.map_or(ABSENT, i64::from),
            row.version.into(),
            row.series.into(),
            row.file.into(),
            row.message.into(),
            row.subfield.into(),
            start as i64,
            row.length() as i64,
            row.fingerprint.into(),
            row.seek.start as i64,
            (row.seek.end - row.seek.start) as i64,
            head[0],
            head[1],
            local[0],
            local[1],
            grid[0],
            grid[1],
            bitmap[0],
            bitmap[1],
        ];
        columns.push(integers, []);
    }
    columns
}

pub(super) fn from_columns(columns: &TableColumns<23, 0>) -> Result<Vec<Row>> {
    let mut rows = Vec::with_capacity(columns.len());
    for at in 0..columns.len() {
        rows.push(
            from_integers(columns.integers(at)).ok_or_else(|| damaged("a field's row is out of range"))?,
        );
    }
    Ok(rows)
}

fn from_integers(integers: [i64; 23]) -> Option<Row> {
    let [slot, time, step, window, lead, version, series, file, message, subfield, rest @ ..] = integers;
    let [offset, length, fingerprint, seek_offset, seek_length, sections @ ..] = rest;
    let small = |number: i64| u32::try_from(number).ok();
    let range = |start: i64, length: i64| {
        let start = u64::try_from(start).ok()?;
        Some(start..start + u64::try_from(length).ok()?)
    };
    let section = |at: usize| match sections[at + 1] {
        0 => Some(0..0),
        length => range(offset.checked_sub(sections[at])?, length),
    };
    let shared = if sections == [0; 8] {
        None
    } else {
        Some(Box::new(SharedSections {
            head: section(0)?,
            local: section(2)?,
            grid: section(4)?,
            bitmap: section(6)?,
        }))
    };
    let lead_month = if lead == ABSENT { None } else { Some(i32::try_from(lead).ok()?) };
    let timing = Timing { reference: (time != ABSENT).then_some(time), step, window, lead_month };
    is_plausible(&timing).then_some(Row {
        slot: small(slot)?,
        series: small(series)?,
        timing,
        version: small(version)?,
        file: small(file)?,
        message: small(message)?,
        subfield: small(subfield)?,
        extent: Extent { own: range(offset, length)?, shared },
        fingerprint: small(fingerprint)?,
        seek: range(seek_offset, seek_length)?,
    })
}
