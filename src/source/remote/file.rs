//! A remote file as a [`Source`].

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::Resource;
use super::failure::Failure;
use super::network::{MAX_REQUESTS, block_on};
use super::transfer::{Transfer, Version};
use crate::Result;
use crate::source::pieces::{Ranges, coalesce};
use crate::source::{Lock, Medium, Source, check_range, span};

/// The first request takes this much: the signature of a compressed file, or the first headers.
pub(super) const FIRST_PAGE: u64 = 1024;
/// Ranges this close are cheaper as one request than as two, whatever the link.
const MERGED_GAP: u64 = 2048;
/// Longer ranges are fetched in parts, since one connection seldom fills a link.
const PART: usize = 4 << 20;
const LONGEST_CACHED: u64 = 64 << 10;
/// What a cached page weighs besides its bytes.
pub(super) const PAGE_OVERHEAD: u64 = 256;
/// Under a rate limit, files are fetched in aligned blocks of up to this length.
pub(super) const LONGEST_BLOCK: u64 = 8 << 20;
/// What a fast link carries.
const BYTES_PER_SECOND: f64 = 1e9;
/// How often a read that is under way checks whether its host has turned out to have a rate limit.
const LIMIT_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// One version of a file: its location and validator.
pub(super) type FileKey = Arc<(String, String)>;
pub(super) type PageKey = (FileKey, Range<u64>);

/// Under a rate limit, the length of a block: what the link could carry in the time that a request uses up.
pub(super) fn block_length(resource: &Resource) -> Option<u64> {
    let bytes = resource.host().ok()?.price_of_request(&resource.remote.options.limits)?.as_secs_f64()
        * BYTES_PER_SECOND;
    Some((bytes as u64).clamp(FIRST_PAGE, LONGEST_BLOCK).next_power_of_two())
}

pub(super) struct RemoteFile {
    transfer: Transfer,
    size: u64,
    key: FileKey,
    /// Whether `key` tells this version from the next, so that other readers can share what is cached.
    has_lasting_key: bool,
    first_page: Lock<Option<Bytes>>,
}

impl RemoteFile {
    pub(super) fn new(resource: Resource, size: u64, validator: &str, immutable: bool) -> Self {
        let caches = resource.remote.caches();
        let mut key = Arc::new((resource.address.location.clone(), validator.to_owned()));
        let first_page = Lock::new(caches.first_pages.remove(&key));
        let has_lasting_key = immutable || !validator.is_empty();
        let validator = if !validator.is_empty() {
            Arc::new(OnceLock::from(validator.to_owned()))
        } else if immutable {
            Arc::default()
        } else {
            // Blocks are still cached, but under a key of this reader's own.
            Arc::make_mut(&mut key).1 = RandomState::new().hash_one(size).to_string();
            caches.validators.get_or_insert(key.0.clone(), Arc::default(), 1)
        };
        let mut transfer = Transfer::new(resource);
        transfer.version = Version::new(size, validator);
        Self { transfer, size, key, has_lasting_key, first_page }
    }

    fn has_first_page(&self) -> bool {
        self.first_page.with(|page| page.is_some())
    }

    /// Fills all the buffers, each from its offset.
    fn fetch<'a>(&self, mut buffers: impl Iterator<Item = (u64, &'a mut [u8])>) -> Result<()> {
        let block_length = || block_length(&self.transfer.resource);
        if let Some(block) = block_length() {
            return buffers.try_for_each(|(offset, buffer)| self.fill_from_blocks(offset, buffer, block));
        }
        let mut unfilled: Vec<(u64, &mut [u8])> = buffers
            .flat_map(|(offset, buffer)| (offset..).step_by(PART).zip(buffer.chunks_mut(PART)))
            .collect();
        let fill_all = stream::iter(&mut unfilled).map(Ok).try_for_each_concurrent(
            MAX_REQUESTS,
            |(offset, part)| async move {
                self.fill(*offset, part).await?;
                *part = &mut [];
                Ok(())
            },
        );
        let meet_limit = async {
            while block_length().is_none() {
                tokio::time::sleep(LIMIT_CHECK_INTERVAL).await;
            }
            Ok(())
        };
        block_on(async { future::select(pin!(fill_all), pin!(meet_limit)).await.factor_first().0 })?;
        unfilled.retain(|(_, part)| !part.is_empty());
        unfilled.into_iter().try_for_each(|(offset, part)| self.fill_from_blocks(offset, part, LONGEST_BLOCK))
    }

    /// Fills `buffer` by one request, if all goes well.
    async fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        match self.transfer.fill(offset, buffer).await {
            Ok(length) if length == buffer.len() => Ok(()),
            outcome => {
                Err(self.transfer.resource.error(outcome.err().unwrap_or(Failure::Changed)).at(offset))
            }
        }
    }

    /// Fills `buffer` where requests are scarce: from whole blocks, which the next reads are likely to share.
    fn fill_from_blocks(&self, mut offset: u64, mut buffer: &mut [u8], block: u64) -> Result<()> {
        let caches = self.transfer.resource.remote.caches();
        // Often one field is all that is wanted of a file, so its first request asks for no more.
        // A file that has its first page is being scanned, and has had its first request.
        let mut is_first = false;
        caches.visited.get_or_load(&self.key, || {
            is_first = !self.has_first_page();
            Ok(((), 1))
        })?;
        if is_first || buffer.len() as u64 >= block {
            return block_on(self.fill(offset, buffer));
        }
        while !buffer.is_empty() {
            let start = offset - offset % block;
            let range = start..self.size.min(start + block);
            let bytes = caches.blocks.get_or_load(&(Arc::clone(&self.key), range.clone()), || {
                // Zeroed pages take no memory while the request waits for its turn.
                let mut bytes = vec![0; (range.end - start) as usize];
                block_on(self.fill(start, &mut bytes))?;
                Ok((bytes.into(), range.end - start + PAGE_OVERHEAD))
            })?;
            let rest = &bytes[(offset - start) as usize..];
            let (part, later) = buffer.split_at_mut(rest.len().min(buffer.len()));
            part.copy_from_slice(&rest[..part.len()]);
            offset = range.end;
            buffer = later;
        }
        Ok(())
    }

    fn page_key(&self, range: &Range<u64>) -> Option<PageKey> {
        let is_cached = self.has_lasting_key && range.end - range.start <= LONGEST_CACHED;
        is_cached.then(|| (Arc::clone(&self.key), range.clone()))
    }

    fn in_first_page(&self, range: &Range<u64>) -> Option<Bytes> {
        self.first_page.with(|page| {
            let page = page.as_ref().filter(|page| range.end <= page.len() as u64)?;
            Some(page.slice(range.start as usize..range.end as usize))
        })
    }
}

impl Source for RemoteFile {
    fn name(&self) -> &str {
        &self.transfer.resource.address.location
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn validator(&self) -> &str {
        self.transfer.version.validator()
    }

    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().try_for_each(|range| check_range(self, range))?;
        let pages = &self.transfer.resource.remote.caches().pages;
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
                Some(key) => pages.get_or_insert(
                    key,
                    Bytes::copy_from_slice(&bytes),
                    bytes.len() as u64 + PAGE_OVERHEAD,
                ),
                None => bytes,
            }
        };
        Ok(ranges.iter().zip(known).map(|(range, known)| known.unwrap_or_else(|| fetched(range))).collect())
    }

    fn read_into(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = span(offset, buffer.len());
        check_range(self, &range)?;
        if range.end <= FIRST_PAGE && !self.has_first_page() {
            let mut page = vec![0; self.size.min(FIRST_PAGE) as usize];
            self.fetch([(0, &mut page[..])].into_iter())?;
            self.first_page.with(|first| *first = Some(page.into()));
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
        let resource = &self.transfer.resource;
        resource.host().map_or(Duration::ZERO, |host| host.latency(&resource.remote.options.limits))
    }
}
