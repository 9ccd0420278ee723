//! The guards around a range request: retries, short replies, changed files and ignored ranges.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryStreamExt;

use super::Target;
use super::address::Service;
use super::network::{self, Failure, Reply};
use crate::source::local::read_exact_at;

/// The most that is taken from a server that ignores ranges.
pub(super) const MAX_WHOLE_BYTES: u64 = 2 << 30;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A reply that averages fewer bytes a second has stalled.
const SLOWEST_RATE: u64 = 1000;

/// What is known of a file's version. Each part is set once, and every reply must agree.
#[derive(Default)]
pub(super) struct Version {
    pub(super) size: OnceLock<u64>,
    pub(super) validator: Arc<OnceLock<String>>,
}

impl Version {
    fn check(&self, size: Option<u64>, validator: &str) -> Result<(), Failure> {
        let same_size = size.is_none_or(|size| *self.size.get_or_init(|| size) == size);
        let same_validator =
            validator.is_empty() || self.validator.get_or_init(|| validator.to_owned()) == validator;
        if same_size && same_validator { Ok(()) } else { Err(Failure::Changed) }
    }

    pub(super) fn validator(&self) -> &str {
        self.validator.get().map_or("", String::as_str)
    }
}

/// A file from a server that ignores ranges, in a nameless temporary file, so that memory stays small.
pub(super) struct Whole {
    file: File,
    size: u64,
    validator: String,
}

/// Where one URL's [`Whole`] goes. Its lock lets one request find out while the others wait.
pub(super) type WholeSlot = Arc<tokio::sync::Mutex<Option<Arc<Whole>>>>;

type Gate = tokio::sync::OwnedMutexGuard<Option<Arc<Whole>>>;

/// The requests for one version of one file.
pub(super) struct Transfer {
    pub(super) target: Target,
    pub(super) version: Version,
    pub(super) max_retries: u32,
    whole: OnceLock<Arc<Whole>>,
}

impl Transfer {
    pub(super) fn new(target: Target) -> Self {
        let max_retries = target.remote.options.max_retries;
        Self { target, version: Version::default(), max_retries, whole: OnceLock::new() }
    }

    /// Fills `buffer` from `offset`, and gives how much there was before the end of the file.
    pub(super) async fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<usize, Failure> {
        let (mut filled, mut spent, mut backoff) = (0, 0, FIRST_BACKOFF);
        while filled < buffer.len()
            && self.version.size.get().is_none_or(|&size| offset + (filled as u64) < size)
        {
            let before = filled;
            let failure = match self.attempt(offset, buffer, &mut filled).await {
                Ok(()) if filled > before => continue,
                Ok(()) if self.version.size.get().is_some_and(|&size| offset + filled as u64 >= size) => {
                    break;
                }
                Ok(()) => Failure::passing("the server sends none of the bytes asked for", 1),
                Err(Failure::PastEnd(size)) if self.version.size.get().is_none() => {
                    return self.version.check(size, "").map(|()| filled);
                }
                Err(Failure::PastEnd(_)) => Failure::Changed,
                Err(failure) => failure,
            };
            let Failure::Passing { cost, wait, .. } = failure else { return Err(failure) };
            // A dropped connection that brought bytes is progress. A stall is not.
            if filled > before && cost == 1 {
                continue;
            }
            spent += cost;
            if spent > self.max_retries {
                return Err(failure);
            }
            let jitter = f64::from(RandomState::new().hash_one(offset) as u8) / 512.0;
            tokio::time::sleep(backoff.mul_f64(0.5 + jitter).max(wait)).await;
            backoff = (backoff * 2).min(LONGEST_BACKOFF);
        }
        Ok(filled)
    }

    /// One request for the rest of `buffer`, or none if the whole file is at hand.
    async fn attempt(&self, offset: u64, buffer: &mut [u8], filled: &mut usize) -> Result<(), Failure> {
        let range = offset + *filled as u64..offset + buffer.len() as u64;
        let server = self.target.server();
        let mut gate = self.gate(&server.honours_ranges).await;
        if self.whole.get().is_none() {
            let (turn, asked) = (network::turn().await, Instant::now());
            let reply = self.target.get(&range, self.version.validator()).await?;
            server.note_wait(asked.elapsed());
            self.version.check(reply.size, &reply.validator)?;
            server.honours_ranges.store(reply.start.is_some(), Relaxed);
            if let Some(start) = reply.start {
                drop(gate);
                return self.receive_part(reply, start..range.start, buffer, filled).await;
            }
            if gate.is_none() {
                // The request that holds the slot may be waiting for this turn.
                drop(turn);
                gate = Some(self.take_slot().await);
            }
            if let Some(slot) = gate.as_deref_mut().filter(|_| self.whole.get().is_none()) {
                let whole = Arc::new(self.receive_whole(reply).await?);
                *slot = Some(Arc::clone(self.whole.get_or_init(|| whole)));
            }
        }
        if let Some(whole) = self.whole.get() {
            let length = whole.size.min(range.end).saturating_sub(range.start) as usize;
            read_exact_at(&whole.file, &mut buffer[*filled..][..length], range.start)
                .map_err(|error| spool_failure(&error))?;
            *filled += length;
        }
        Ok(())
    }

    /// The file's slot, unless a request cannot bring the whole file a second time.
    async fn gate(&self, honours_ranges: &AtomicBool) -> Option<Gate> {
        let is_open = || self.whole.get().is_some() || honours_ranges.load(Relaxed);
        if self.target.address.service != Service::Web || is_open() {
            return None;
        }
        Some(self.take_slot().await).filter(|_| !is_open())
    }

    /// Waits for the file's slot, and adopts what it holds if that is this version.
    async fn take_slot(&self) -> Gate {
        let slot = self.target.whole_slot().lock_owned().await;
        if let Some(whole) =
            slot.as_ref().filter(|whole| self.version.check(Some(whole.size), &whole.validator).is_ok())
        {
            self.whole.get_or_init(|| Arc::clone(whole));
        }
        slot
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

    async fn receive_whole(&self, mut reply: Reply) -> Result<Whole, Failure> {
        let mut file = tempfile::tempfile().map_err(|error| spool_failure(&error))?;
        let mut pace = self.pace();
        while reply.size.unwrap_or(pace.received) <= MAX_WHOLE_BYTES {
            let Some(chunk) = pace.next(&mut reply).await? else {
                self.version.check(Some(pace.received), "")?;
                return Ok(Whole { file, size: pace.received, validator: reply.validator });
            };
            file.write_all(&chunk).map_err(|error| spool_failure(&error))?;
        }
        Err(Failure::TooLarge)
    }

    fn pace(&self) -> Pace {
        Pace { started: Instant::now(), grace: self.target.remote.options.connections.timeout, received: 0 }
    }

    /// The file's size. Where replies leave it out, it is the first offset that is refused.
    pub(super) async fn size(&self, at_least: u64) -> Result<u64, Failure> {
        let (mut low, mut high) = (at_least, u64::MAX >> 1);
        while self.version.size.get().is_none() && low < high {
            let offset = low.saturating_mul(4).min(low.midpoint(high));
            if self.fill(offset, &mut [0]).await? == 0 { high = offset } else { low = offset + 1 }
        }
        Ok(*self.version.size.get_or_init(|| low))
    }
}

fn spool_failure(error: &std::io::Error) -> Failure {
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
