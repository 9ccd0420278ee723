//! A range of one source as a source of its own: a file inside a container.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{Medium, Source, check_range, span};
use crate::{Error, Result};

pub(crate) struct Slice {
    whole: Arc<dyn Source>,
    range: Range<u64>,
    name: String,
    flaw: Option<Error>,
}

impl Slice {
    /// As much of `range` as `whole` has. If that is not all, the slice has a flaw.
    pub(crate) fn new(whole: &Arc<dyn Source>, range: &Range<u64>, name: String) -> Self {
        let end = range.end.min(whole.size());
        let cut = || Error::damaged("the file is cut short; fetch it again");
        let flaw = (end < range.end).then(|| whole.flaw().cloned().unwrap_or_else(cut));
        Self { whole: Arc::clone(whole), range: range.start.min(end)..end, name, flaw }
    }

    fn in_whole(&self, range: &Range<u64>) -> Result<Range<u64>> {
        check_range(self, range).map(|()| self.range.start + range.start..self.range.start + range.end)
    }
}

impl Source for Slice {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn validator(&self) -> &str {
        self.whole.validator()
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.whole.read(&ranges.iter().map(|range| self.in_whole(range)).collect::<Result<Vec<_>>>()?)
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.whole.read_into(self.in_whole(&span(offset, buffer.len()))?.start, buffer)
    }

    fn medium(&self) -> Medium {
        self.whole.medium()
    }

    fn latency(&self) -> Duration {
        self.whole.latency()
    }

    fn flaw(&self) -> Option<&Error> {
        self.flaw.as_ref()
    }
}
