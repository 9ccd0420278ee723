//! A remote file as a [`Source`].

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::Target;
use super::network::{Failure, MAX_REQUESTS, block_on};
use super::transfer::Transfer;
use crate::Result;
use crate::source::pieces::{Ranges, coalesce};
use crate::source::{Medium, Source, check_range, span};

/// The first request takes this much: the signature of a compressed file, or the first headers.
pub(super) const FIRST_PAGE: u64 = 1024;
/// Ranges this close are cheaper as one request than as two, whatever the link.
const MERGED_GAP: u64 = 2048;
/// Longer ranges are fetched in parts, since one connection seldom fills a link.
const PART: usize = 4 << 20;
const LONGEST_CACHED: u64 = 64 << 10;
/// What a cached page weighs besides its bytes.
pub(super) const PAGE_OVERHEAD: usize = 256;

/// A file's location and validator, and a range of it.
pub(super) type PageKey = (Arc<(String, String)>, Range<u64>);

pub(super) struct RemoteFile {
    transfer: Transfer,
    size: u64,
    /// What its pages are cached under; `None` if nothing tells one version from the next.
    identity: Option<Arc<(String, String)>>,
    first_page: OnceLock<Bytes>,
}

impl RemoteFile {
    pub(super) fn new(target: Target, size: u64, validator: &str, immutable: bool) -> Self {
        let identity = Arc::new((target.address.location.clone(), validator.to_owned()));
        let first_page =
            target.remote.local().first_pages.take(&identity).map_or_else(OnceLock::new, OnceLock::from);
        let mut transfer = Transfer::new(target);
        transfer.version.size = size.into();
        if !validator.is_empty() {
            transfer.version.validator = Arc::new(validator.to_owned().into());
        } else if !immutable {
            let pinned = &transfer.target.remote.local().validators;
            transfer.version.validator = pinned.keep(identity.0.clone(), Arc::default(), 1);
        }
        Self {
            transfer,
            size,
            identity: (immutable || !validator.is_empty()).then_some(identity),
            first_page,
        }
    }

    /// Fills all the buffers at once, each from its offset.
    fn fetch<'a>(&self, buffers: impl Iterator<Item = (u64, &'a mut [u8])>) -> Result<()> {
        let parts =
            buffers.flat_map(|(offset, buffer)| (offset..).step_by(PART).zip(buffer.chunks_mut(PART)));
        let fill = async |(offset, part): (u64, &mut [u8])| match self.transfer.fill(offset, part).await {
            Ok(length) if length == part.len() => Ok(()),
            outcome => Err(self.transfer.target.error(outcome.err().unwrap_or(Failure::Changed)).at(offset)),
        };
        block_on(stream::iter(parts).map(Ok).try_for_each_concurrent(MAX_REQUESTS, fill))
    }

    fn page_key(&self, range: &Range<u64>) -> Option<PageKey> {
        Some((self.identity.clone().filter(|_| range.end - range.start <= LONGEST_CACHED)?, range.clone()))
    }

    fn in_first_page(&self, range: &Range<u64>) -> Option<Bytes> {
        let page = self.first_page.get().filter(|page| range.end <= page.len() as u64)?;
        Some(page.slice(range.start as usize..range.end as usize))
    }
}

impl Source for RemoteFile {
    fn name(&self) -> &str {
        &self.transfer.target.address.location
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn validator(&self) -> &str {
        self.transfer.version.validator()
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().try_for_each(|range| check_range(self, range))?;
        let pages = &self.transfer.target.remote.local().pages;
        let known = |range: &Range<u64>| {
            let empty = range.is_empty().then(Bytes::new);
            empty.or_else(|| self.in_first_page(range)).or_else(|| pages.get(&self.page_key(range)?))
        };
        let known: Vec<Option<Bytes>> = ranges.iter().map(known).collect();
        let mut runs: Ranges = ranges
            .iter()
            .zip(&known)
            .filter(|(_, known)| known.is_none())
            .map(|(range, _)| range.clone())
            .collect();
        coalesce(&mut runs, MERGED_GAP);
        let mut buffers =
            runs.iter().map(|run| crate::source::zeroed(self, run)).collect::<Result<Vec<_>>>()?;
        self.fetch(runs.iter().zip(&mut buffers).map(|(run, buffer)| (run.start, &mut buffer[..])))?;
        let buffers: Vec<Bytes> = buffers.into_iter().map(Bytes::from).collect();
        let fetched = |range: &Range<u64>| {
            let run = runs.partition_point(|run| run.end < range.end);
            let bytes = buffers[run]
                .slice((range.start - runs[run].start) as usize..(range.end - runs[run].start) as usize);
            match self.page_key(range) {
                // A copy, since a slice would keep its whole run alive.
                Some(key) => pages.keep(key, Bytes::copy_from_slice(&bytes), bytes.len() + PAGE_OVERHEAD),
                None => bytes,
            }
        };
        Ok(ranges.iter().zip(known).map(|(range, known)| known.unwrap_or_else(|| fetched(range))).collect())
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = span(offset, buffer.len());
        check_range(self, &range)?;
        if range.end <= FIRST_PAGE && self.first_page.get().is_none() {
            let mut page = vec![0; self.size.min(FIRST_PAGE) as usize];
            self.fetch([(0, &mut page[..])].into_iter())?;
            self.first_page.get_or_init(|| page.into());
        }
        match self.in_first_page(&range) {
            Some(bytes) => buffer.copy_from_slice(&bytes),
            None => self.fetch([(offset, buffer)].into_iter())?,
        }
        Ok(())
    }

    fn medium(&self) -> Medium {
        Medium::Network
    }

    fn latency(&self) -> Duration {
        self.transfer.target.server().latency()
    }
}

/// Reads a small file of unknown size whole, in one request if it is within `likely` bytes.
pub(super) async fn read_whole(transfer: &Transfer, likely: usize, limit: u64) -> Result<Bytes, Failure> {
    let mut bytes = vec![0; likely];
    let length = transfer.fill(0, &mut bytes).await?;
    let size = if length < likely { length as u64 } else { transfer.size(length as u64).await? };
    if size > limit {
        return Err(Failure::Fatal(format!("it has {size} bytes, and at most {limit} are expected")));
    }
    bytes.resize(size as usize, 0);
    transfer.fill(length as u64, bytes.get_mut(length..).unwrap_or_default()).await?;
    bytes.shrink_to_fit();
    Ok(bytes.into())
}
