//! Which bytes are worth reading to save a request.

use std::ops::Range;

use crate::source::{Medium, Source};

/// Copying this many bytes costs about as much as a system call.
pub(super) const DISK_READ_COST: u64 = 8 << 10;
/// What a fast link carries. Taking a slow one for fast fetches too much, but never more than the field.
const BYTES_PER_MICROSECOND: u64 = 1024;
const LEAST_REQUEST_COST: u64 = 32 << 10;
/// How many requests for one field fly together, in a long read and in a short one.
const REQUESTS_PER_FIELD: [usize; 2] = [6, 16];
/// The most that the headers of a field with values of one width usually take.
const USUAL_HEADERS: u64 = 2048;

/// The price of requests for one field.
pub(super) struct Cost {
    medium: Medium,
    /// The bytes that take as long to read as one more request does.
    request: u64,
    /// How many requests at once take no longer than one.
    free_requests: usize,
    length: u64,
}

impl Cost {
    /// For a field of `length` bytes in a read of `fields` fields.
    pub(super) fn of(source: &dyn Source, fields: usize, length: u64) -> Self {
        let (medium, in_flight) = (source.medium(), fields.clamp(1, crate::index::REMOTE_WORKERS));
        let request = match medium {
            // The fields in flight share the link.
            Medium::Network => {
                let round_trip = source.latency().as_micros() as u64 * BYTES_PER_MICROSECOND;
                (round_trip / in_flight as u64).max(LEAST_REQUEST_COST)
            }
            Medium::Disk => DISK_READ_COST,
            Medium::Memory => u64::MAX >> 3,
        };
        let free_requests = REQUESTS_PER_FIELD[usize::from(in_flight <= 8)];
        Self { medium, request, free_requests, length }
    }

    /// Whether to read all of the field for a part of it.
    ///
    /// Unless its ranges `are_known`, finding them takes two more rounds, and saves about half.
    pub(super) fn prefers_whole(&self, are_known: bool) -> bool {
        match self.medium {
            Medium::Network if are_known => self.length <= LEAST_REQUEST_COST,
            Medium::Network => self.length <= 4 * self.request,
            Medium::Disk | Medium::Memory => self.length <= 2 * self.request,
        }
    }

    /// Joins ranges across the gaps that are not worth a request.
    pub(super) fn merge(&self, mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        ranges.sort_unstable_by_key(|range| range.start);
        join(&mut ranges, DISK_READ_COST);
        let bytes: u64 = ranges.iter().map(|range| range.end.saturating_sub(range.start)).sum();
        if self.medium != Medium::Network || ranges.len() > self.free_requests || bytes > self.length / 4 {
            join(&mut ranges, self.request);
        }
        ranges
    }
}

fn join(sorted: &mut Vec<Range<u64>>, gap: u64) {
    sorted.dedup_by(|next, joined| {
        let is_near = next.start < joined.end.saturating_add(gap);
        if is_near {
            joined.end = joined.end.max(next.end);
        }
        is_near
    });
}

/// Where `spans` of a field's `points` lie, if its length is whole bits for each point plus headers.
pub(super) fn fixed_width_ranges(
    field: &Range<u64>,
    points: usize,
    spans: &[Range<usize>],
) -> Option<Vec<Range<u64>>> {
    let (length, points) = (field.end - field.start, points as u64);
    let width = length.checked_mul(8)?.checked_div(points)?;
    let headers = length - points * width / 8;
    // The second bound keeps a compressed field from fitting by chance more than one time in 16.
    (headers <= USUAL_HEADERS.min(points / 128)).then(|| {
        let offset = |point: usize| field.start + (point as u64).min(points) * width / 8;
        spans.iter().map(|span| offset(span.start)..offset(span.end) + headers).collect()
    })
}
