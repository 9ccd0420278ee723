//! Fewer requests for a pass through a remote container, whose headers are small and scattered.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;

use crate::Result;
use crate::source::{Medium, SHORT_ON_NETWORK, Source, check_range, lock, span};

/// Covers the end of one inner file, the header of the next, and its first GRIB headers.
const SHORTEST_READ: u64 = 4 << 10;
const LONGEST_READ: u64 = 4 << 20;

/// A source that fetches more than is asked for: the more, the longer its reads have been close together.
pub(crate) struct ReadAhead {
    source: Arc<dyn Source>,
    /// Only one thread scans a file, so this is never contended.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    buffer: Bytes,
    buffer_start: u64,
    /// From the last long jump to the end of the last read.
    run: Range<u64>,
}

impl ReadAhead {
    /// `source` itself, unless it is on a network.
    pub(crate) fn over(source: Arc<dyn Source>) -> Arc<dyn Source> {
        if source.medium() == Medium::Network {
            Arc::new(Self { source, state: Mutex::default() })
        } else {
            source
        }
    }

    fn read_one(&self, range: &Range<u64>) -> Result<Bytes> {
        check_range(self, range)?;
        let state = &mut *lock(&self.state);
        if range.start < state.run.start || range.start > state.run.end + SHORT_ON_NETWORK {
            state.run = range.start..range.start;
        }
        let ahead = (state.run.end - state.run.start).clamp(SHORTEST_READ, LONGEST_READ);
        state.run.end = state.run.end.max(range.end);
        let buffered = span(state.buffer_start, state.buffer.len());
        if range.start < buffered.start || range.end > buffered.end {
            let kept = if buffered.contains(&range.start) {
                state.buffer.slice((range.start - buffered.start) as usize..)
            } else {
                Bytes::new()
            };
            let rest = range.start + kept.len() as u64..self.size().min(range.end + ahead);
            let fetched = self.source.read(&[rest])?.pop().unwrap_or_default();
            state.buffer = if kept.is_empty() { fetched } else { [kept, fetched].concat().into() };
            state.buffer_start = range.start;
        }
        let start = (range.start - state.buffer_start) as usize;
        Ok(state.buffer.slice(start..start + (range.end - range.start) as usize))
    }
}

impl Source for ReadAhead {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn size(&self) -> u64 {
        self.source.size()
    }

    fn validator(&self) -> &str {
        self.source.validator()
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().map(|range| self.read_one(range)).collect()
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.read_one(&span(offset, buffer.len())).map(|bytes| buffer.copy_from_slice(&bytes))
    }

    fn medium(&self) -> Medium {
        Medium::Network
    }

    fn latency(&self) -> Duration {
        self.source.latency()
    }
}
