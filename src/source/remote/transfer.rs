//! The guards around a range request: retries, short replies, changed files and ignored ranges.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryStreamExt;

use super::Resource;
use super::address::Service;
use super::failure::{Failure, Retries, Setback};
use super::network::Reply;
use super::options::RetryOptions;
use crate::source::Lock;
use crate::source::local::read_exact_at;

/// The most that is taken from a server that ignores ranges.
pub(super) const MAX_COPY_BYTES: u64 = 2 << 30;
/// A request that brings this much before it fails starts its retries afresh.
const REAL_PROGRESS: usize = 64 << 10;
/// A reply that averages fewer bytes a second has stalled.
const SLOWEST_RATE: u64 = 1000;

/// What is known of a file's version. Each part is set once, and every reply must agree.
#[derive(Default)]
pub(super) struct Version {
    size: Lock<Option<u64>>,
    validator: Arc<OnceLock<String>>,
    /// As [`Reply::generation`]. The validator changes with it.
    pub(super) generation: Lock<Option<String>>,
}

impl Version {
    /// If `validator` is not set yet, the first reply sets it, for all who share it.
    pub(super) fn new(size: u64, validator: Arc<OnceLock<String>>) -> Self {
        Self { size: Lock::new(Some(size)), validator, generation: Lock::default() }
    }

    fn check(&self, size: Option<u64>, validator: &str) -> Result<(), Failure> {
        // The validator is set under the lock too, so that a fork cannot come in the middle.
        let is_same = self.size.with(|known| {
            size.is_none_or(|size| *known.get_or_insert(size) == size)
                && (validator.is_empty() || self.validator.get_or_init(|| validator.to_owned()) == validator)
        });
        if is_same { Ok(()) } else { Err(Failure::Changed) }
    }

    pub(super) fn size(&self) -> Option<u64> {
        self.size.with(|size| *size)
    }

    pub(super) fn validator(&self) -> &str {
        self.validator.get().map_or("", String::as_str)
    }
}

/// A file from a server that ignores ranges, in a nameless temporary file, so that memory stays small.
pub(super) struct LocalCopy {
    file: File,
    size: u64,
    validator: String,
}

/// Where one URL's [`LocalCopy`] goes. Its lock lets one request make the copy while the others wait.
pub(super) type SharedCopy = Arc<tokio::sync::Mutex<Option<Arc<LocalCopy>>>>;

type CopyGuard = tokio::sync::OwnedMutexGuard<Option<Arc<LocalCopy>>>;

/// The requests for one version of one file.
pub(super) struct Transfer {
    pub(super) resource: Resource,
    pub(super) version: Version,
    pub(super) retries: RetryOptions,
    copy: Lock<Option<Arc<LocalCopy>>>,
}

impl Transfer {
    pub(super) fn new(resource: Resource) -> Self {
        let retries = resource.remote.options.retries;
        Self { resource, version: Version::default(), retries, copy: Lock::default() }
    }

    fn copy(&self) -> Option<Arc<LocalCopy>> {
        self.copy.with(|copy| copy.clone())
    }

    /// Fills `buffer` from `offset`, and gives how much there was before the end of the file.
    pub(super) async fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Failure> {
        let (mut filled, mut retries) = (0, Retries::new(self.retries));
        let is_at_end =
            |filled: usize| self.version.size().is_some_and(|size| offset + filled as u64 >= size);
        while filled < buffer.len() && !is_at_end(filled) {
            let before = filled;
            let outcome = self.attempt(offset, buffer, &mut filled).await;
            if filled - before >= REAL_PROGRESS {
                retries = Retries::new(self.retries);
            }
            let failure = match outcome {
                Ok(()) if filled > before || is_at_end(filled) => continue,
                Ok(()) => Failure::Transient(
                    Setback::Dropped,
                    "the server sends none of the bytes asked for".into(),
                ),
                Err(Failure::PastEnd(size)) if self.version.size().is_none() => {
                    return self.version.check(size, "").map(|()| filled);
                }
                Err(Failure::PastEnd(_)) => Failure::Changed,
                // A connection that broke after some bytes is resumed at once, and costs no retry.
                Err(Failure::Transient(Setback::Dropped, _)) if filled > before => continue,
                Err(failure @ Failure::Transient(Setback::Diverted, _)) if self.resource.may_be_absent => {
                    return Err(failure);
                }
                Err(failure) => failure,
            };
            tokio::time::sleep(retries.wait_after(failure)?).await;
        }
        Ok(filled)
    }

    /// Reads a small file of unknown size, in one request if it is within `likely` bytes.
    pub(super) async fn read_all(&self, likely: usize, limit: u64) -> Result<Bytes, Failure> {
        let mut bytes = vec![0; likely];
        let length = self.fill(0, &mut bytes).await?;
        let size = if length < likely { length as u64 } else { self.size(length as u64).await? };
        if size > limit {
            return Err(Failure::Fatal(format!("it has {size} bytes, and at most {limit} are expected")));
        }
        bytes.resize(size as usize, 0);
        self.fill(length as u64, bytes.get_mut(length..).unwrap_or_default()).await?;
        bytes.shrink_to_fit();
        Ok(bytes.into())
    }

    /// One request for the rest of `buffer`, or none if there is a local copy.
    async fn attempt(&self, offset: u64, buffer: &mut [u8], filled: &mut usize) -> Result<(), Failure> {
        let range = offset + *filled as u64..offset + buffer.len() as u64;
        let host = self.resource.host()?;
        let mut guard = self.lock_copy_if_needed(&host.honours_ranges).await;
        if self.copy().is_none() {
            let mut reply = self.resource.get(&range, self.version.validator()).await?;
            self.version.check(reply.size, &reply.validator)?;
            self.version.generation.with(|generation| *generation = reply.generation.take());
            host.honours_ranges.store(reply.start.is_some(), Relaxed);
            if let Some(start) = reply.start {
                drop(guard);
                return self.receive_part(reply, start..range.start, buffer, filled).await;
            }
            if guard.is_none() {
                // The request that holds the lock may be waiting for this turn.
                reply.turn = None;
                guard = Some(self.lock_copy().await);
            }
            if let Some(shared) = guard.as_deref_mut().filter(|_| self.copy().is_none()) {
                let copy = Arc::new(self.receive_copy(reply).await?);
                *shared = Some(Arc::clone(&copy));
                self.copy.with(|own| own.replace(copy));
            }
        }
        if let Some(copy) = self.copy() {
            let length = copy.size.min(range.end).saturating_sub(range.start) as usize;
            read_exact_at(&copy.file, &mut buffer[*filled..][..length], range.start)
                .map_err(|error| copy_failure(&error))?;
            *filled += length;
        }
        Ok(())
    }

    /// Until a server is known to honour ranges, a file has one request at a time: each might bring all of it.
    async fn lock_copy_if_needed(&self, honours_ranges: &AtomicBool) -> Option<CopyGuard> {
        let is_needed = || self.copy().is_none() && !honours_ranges.load(Relaxed);
        if self.resource.address.service != Service::Web || !is_needed() {
            return None;
        }
        Some(self.lock_copy().await).filter(|_| is_needed())
    }

    /// Waits for the lock on the file's copy, and adopts the copy if it is of this version.
    async fn lock_copy(&self) -> CopyGuard {
        let Resource { remote, address, .. } = &self.resource;
        let shared = remote.caches().copies.get_or_insert(address.location.clone(), SharedCopy::default(), 1);
        let guard = shared.lock_owned().await;
        if let Some(copy) =
            guard.as_ref().filter(|it| self.version.check(Some(it.size), &it.validator).is_ok())
        {
            self.copy.with(|own| own.replace(Arc::clone(copy)));
        }
        guard
    }

    /// Copies a body into `buffer`. A server may start early, by the bytes of `unwanted`.
    async fn receive_part(
        &self,
        mut reply: Reply,
        unwanted: Range<u64>,
        buffer: &mut [u8],
        filled: &mut usize,
    ) -> Result<(), Failure> {
        let skip = unwanted.end.checked_sub(unwanted.start);
        let mut skip =
            skip.ok_or_else(|| Failure::Fatal("the server sends another range than was asked for".into()))?;
        let mut pace = self.pace();
        // Reading to the very end of the body lets the connection be used again.
        while let Some(chunk) = pace.next(&mut reply).await? {
            let skipped = skip.min(chunk.len() as u64);
            let (chunk, rest) = (&chunk[skipped as usize..], &mut buffer[*filled..]);
            let length = chunk.len().min(rest.len());
            rest[..length].copy_from_slice(&chunk[..length]);
            (skip, *filled) = (skip - skipped, *filled + length);
            if length < chunk.len() {
                break;
            }
        }
        Ok(())
    }

    async fn receive_copy(&self, mut reply: Reply) -> Result<LocalCopy, Failure> {
        let mut file = tempfile::tempfile().map_err(|error| copy_failure(&error))?;
        let mut pace = self.pace();
        while reply.size.unwrap_or(pace.received) <= MAX_COPY_BYTES {
            let Some(chunk) = pace.next(&mut reply).await? else {
                self.version.check(Some(pace.received), "")?;
                return Ok(LocalCopy { file, size: pace.received, validator: reply.validator });
            };
            file.write_all(&chunk).map_err(|error| copy_failure(&error))?;
        }
        Err(Failure::TooLarge)
    }

    fn pace(&self) -> Pace {
        Pace { started: Instant::now(), grace: self.resource.remote.options.connections.timeout, received: 0 }
    }

    /// The file's size. Where replies leave it out, it is the first offset that is refused.
    pub(super) async fn size(&self, at_least: u64) -> Result<u64, Failure> {
        let (mut low, mut high) = (at_least, u64::MAX >> 1);
        while self.version.size().is_none() && low < high {
            let offset = low.saturating_mul(4).min(low.midpoint(high));
            if self.fill(offset, &mut [0]).await? == 0 { high = offset } else { low = offset + 1 }
        }
        Ok(self.version.size.with(|size| *size.get_or_insert(low)))
    }
}

fn copy_failure(error: &std::io::Error) -> Failure {
    Failure::Fatal(format!("the server ignores ranges, and a temporary copy failed: {error}"))
}

/// Catches a body that trickles too slowly ever to end, but too fast for the timeout.
struct Pace {
    started: Instant,
    grace: Duration,
    received: u64,
}

impl Pace {
    async fn next(&mut self, reply: &mut Reply) -> Result<Option<Bytes>, Failure> {
        let Some(chunk) = reply.body.try_next().await? else { return Ok(None) };
        self.received += chunk.len() as u64;
        let allowed = self.grace * 2 + Duration::from_secs(self.received / SLOWEST_RATE);
        if self.started.elapsed() > allowed { Err(Failure::stalled()) } else { Ok(Some(chunk)) }
    }
}
