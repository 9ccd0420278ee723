//! Which unwanted bytes are worth reading to save a request.

use std::ops::Range;

use crate::index::REMOTE_WORKERS;
use crate::message::merge_ranges;
use crate::source::{Medium, Source};

/// Copying this many bytes costs about as much as a system call.
pub(super) const DISK_READ_COST: u64 = 8 << 10;
/// The speed of a fast link. On a slower one this fetches more than is best, but never more than the field.
const BYTES_PER_MICROSECOND: u64 = 1024;
/// However near the server is, a request is taken to cost as much as this many bytes.
const LEAST_REQUEST_COST: u64 = 32 << 10;
/// A read of at most this many fields leaves connections idle, so each field may use more of them.
const FEW_FIELDS: usize = 8;
const REQUESTS_FOR_EACH_OF_FEW_FIELDS: usize = 16;
const REQUESTS_FOR_EACH_OF_MANY_FIELDS: usize = 6;
/// The most that the headers of a field with values of one width usually take.
const USUAL_HEADERS: u64 = 2048;

/// The price of requests for one field.
pub(super) struct Cost {
    medium: Medium,
    /// The number of bytes that take as long to read as one more request does.
    request: u64,
    /// How many requests at once take no longer than one.
    free_requests: usize,
    field_length: u64,
}

impl Cost {
    pub(super) fn of(source: &dyn Source, fields_at_once: usize, field_length: u64) -> Self {
        let medium = source.medium();
        let in_flight = fields_at_once.clamp(1, REMOTE_WORKERS);
        let request = match medium {
            // The fields in flight share the link.
            Medium::Network => {
                let round_trip = source.latency().as_micros() as u64 * BYTES_PER_MICROSECOND;
                (round_trip / in_flight as u64).max(LEAST_REQUEST_COST)
            }
            Medium::Disk => DISK_READ_COST,
            // Bytes in memory are shared, not copied, so any number of them is free.
            Medium::Memory => u64::MAX,
        };
        let free_requests = if in_flight <= FEW_FIELDS {
            REQUESTS_FOR_EACH_OF_FEW_FIELDS
        } else {
            REQUESTS_FOR_EACH_OF_MANY_FIELDS
        };
        Self { medium, request, free_requests, field_length }
    }

    /// Whether to read the whole field when only a part is wanted.
    ///
    /// If the part's ranges are not known, finding them takes two more rounds of requests and saves about
    /// half of the bytes.
    pub(super) fn prefers_whole(&self, ranges_are_known: bool) -> bool {
        let longest = match self.medium {
            Medium::Network if ranges_are_known => LEAST_REQUEST_COST,
            Medium::Network => self.request.saturating_mul(4),
            Medium::Disk | Medium::Memory => self.request.saturating_mul(2),
        };
        self.field_length <= longest
    }

    /// Joins ranges across the gaps that are not worth a request.
    pub(super) fn merge(&self, mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        let mut merged = merge_ranges(&mut ranges, DISK_READ_COST);
        let bytes: u64 = merged.iter().map(|range| range.end.saturating_sub(range.start)).sum();
        // A few small requests to a server go out together, so keeping them apart costs no time.
        let stay_apart = self.medium == Medium::Network
            && merged.len() <= self.free_requests
            && bytes <= self.field_length / 4;
        if !stay_apart {
            merged = merge_ranges(merged, self.request);
        }
        let count = merged.len();
        ranges.truncate(count);
        ranges
    }
}

/// Where `spans` of a field's `points` lie, if its length is whole bits for each point plus headers.
pub(super) fn fixed_width_ranges(
    field: &Range<u64>,
    points: usize,
    spans: &[Range<usize>],
) -> Option<Vec<Range<u64>>> {
    let length = field.end - field.start;
    let points = points as u64;
    let width = length.checked_mul(8)?.checked_div(points)?;
    let headers = length - points * width / 8;
    // What a compressed field leaves over is anything up to `points / 8`. Allowing a sixteenth of that
    // mistakes at most one such field in 16 for one of fixed width.
    (headers <= USUAL_HEADERS.min(points / 128)).then(|| {
        let offset = |point: usize| field.start + (point as u64).min(points) * width / 8;
        spans.iter().map(|span| offset(span.start)..offset(span.end) + headers).collect()
    })
}
