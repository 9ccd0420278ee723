//! Decoding chunks and sending them, within one memory budget for all clients.
//!
//! Responses take turns at the budget. One whose client stops reading gives its values up to those that
//! wait, and decodes the rest again when the client goes on, so no client can hold up another.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::parallel::Unmonitored;
use crate::read::{Pick, Reader};
use crate::{Error, Result};

/// The bytes of decoded values that are in memory at once. A larger chunk is decoded alone.
const BUDGET: usize = 128 << 20;
/// What is copied out for a connection at a time.
const PIECE: usize = 64 << 10;
/// A client that takes no piece for this long has stopped reading.
const STALL: Duration = Duration::from_millis(500);

/// How long a read that finds no free file descriptor waits before it tries again, and how often it does.
const DESCRIPTOR_WAIT: Duration = Duration::from_millis(20);
const DESCRIPTOR_TRIES: usize = 3000;

pub(super) type Log = Box<dyn Fn(&Error) + Send + Sync>;

pub(super) struct Chunks {
    reader: Arc<Reader>,
    budget: Arc<Semaphore>,
    /// The responses that wait for the budget.
    waiting: AtomicUsize,
    pub(super) log: Log,
}

/// What remains to be sent of a chunk.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) array: String,
    pub(super) chunk: Vec<usize>,
    pub(super) bytes: Range<usize>,
}

/// Whole rows of a chunk, and the part of the budget that they take.
struct Rows {
    /// Words, so that any element is aligned.
    values: Vec<u64>,
    /// Where they start in the chunk, in bytes.
    start: usize,
    _permit: Option<OwnedSemaphorePermit>,
}

/// Counts a response as waiting until it is dropped, as it is when its client leaves.
struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Runs work that may wait on a disk or a network, off the threads that serve connections.
///
/// If the process is out of file descriptors, it waits for other reads and connections to close some.
pub(super) async fn blocking<T: Send + 'static>(
    mut work: impl FnMut() -> Result<T> + Send + 'static,
) -> Result<T> {
    let patiently = move || {
        for _ in 1..DESCRIPTOR_TRIES {
            match work() {
                Err(error) if lacks_descriptors(&error) => std::thread::sleep(DESCRIPTOR_WAIT),
                outcome => return outcome,
            }
        }
        work()
    };
    tokio::task::spawn_blocking(patiently).await.map_err(|error| Error::io("finish a read", error))?
}

fn lacks_descriptors(error: &Error) -> bool {
    std::iter::successors(std::error::Error::source(error), |error| error.source())
        .filter_map(|error| error.downcast_ref::<std::io::Error>()?.raw_os_error())
        .any(|code| cfg!(unix) && matches!(code, libc::EMFILE | libc::ENFILE))
}

impl Chunks {
    pub(super) fn new(reader: Arc<Reader>, log: Log) -> Self {
        Self { reader, budget: Arc::new(Semaphore::new(BUDGET)), waiting: AtomicUsize::new(0), log }
    }

    /// Decodes a part, so that a failure can still decide the status, and starts to send it.
    pub(super) async fn send(self: &Arc<Self>, part: Part) -> Result<Pieces> {
        let (rows, (sender, receiver)) = (self.decode(&part).await?, mpsc::channel(1));
        tokio::spawn(Arc::clone(self).feed(part, rows, sender));
        Ok(Pieces(receiver))
    }

    /// Decodes the rows that a part touches.
    async fn decode(&self, part: &Part) -> Result<Rows> {
        let array = self.reader.array(&part.array)?;
        let (mut picks, size) = (array.chunk_picks(&part.chunk), array.data_type.size());
        let cut = array.chunks.iter().position(|&length| length > 1);
        let row = cut.map_or(1, |cut| array.chunks[cut + 1..].iter().product()) * size;
        let rows = part.bytes.start / row..part.bytes.end.div_ceil(row);
        if let Some(pick) = cut.map(|cut| &mut picks.axes[cut]) {
            // Rows past the array's end are padding.
            *pick = Pick::range(pick.at(0) + rows.start..pick.at(0) + rows.end.min(pick.count()));
        }
        let (start, length) = (rows.start * row, rows.len() * row);

        self.waiting.fetch_add(1, Relaxed);
        let waiting = Waiting(&self.waiting);
        let permit = Arc::clone(&self.budget).acquire_many_owned(length.min(BUDGET) as u32).await;
        let permit = permit.map_err(|error| Error::io("wait for memory", error))?;
        drop(waiting);

        let (reader, name) = (Arc::clone(&self.reader), part.array.clone());
        // Allocated here, on one of few threads, because an allocator keeps freed memory for each thread.
        let mut values = crate::decode::zeroed::<u64>(length.div_ceil(8))?;
        let mut permit = Some(permit);
        blocking(move || {
            let inside =
                &mut bytemuck::cast_slice_mut(&mut values)[..picks.shape().iter().product::<usize>() * size];
            reader.read(reader.array(&name)?, &picks, inside, &Unmonitored)?;
            Ok(Rows { values: std::mem::take(&mut values), start, _permit: permit.take() })
        })
        .await
    }

    async fn feed(self: Arc<Self>, mut part: Part, rows: Rows, sender: mpsc::Sender<Result<Bytes>>) {
        let mut decoded = Some(rows);
        while !part.bytes.is_empty() {
            let place = match decoded {
                Some(_) => tokio::time::timeout(STALL, sender.reserve()).await,
                None => Ok(sender.reserve().await),
            };
            let place = match place {
                Ok(Ok(place)) => place,
                Ok(Err(_client_left)) => return,
                Err(_stalled) => {
                    decoded.take_if(|_| self.waiting.load(Relaxed) > 0);
                    continue;
                }
            };
            let rows = match decoded.take() {
                Some(rows) => Ok(rows),
                None => self.decode(&part).await,
            };
            let rows = match rows.inspect_err(&self.log) {
                Ok(rows) => decoded.insert(rows),
                // The connection closes short of the length that it promised.
                Err(error) => return place.send(Err(error)),
            };
            let piece = &bytemuck::cast_slice(&rows.values)[part.bytes.start - rows.start..]
                [..part.bytes.len().min(PIECE)];
            part.bytes.start += piece.len();
            place.send(Ok(Bytes::copy_from_slice(piece)));
        }
    }
}

/// A chunk as the body of a response.
pub(super) struct Pieces(mpsc::Receiver<Result<Bytes>>);

impl Body for Pieces {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map(|piece| piece.map(|piece| piece.map(Frame::data)))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_read_is_tried_again_only_for_want_of_descriptors() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let outcome = |mut failures: Vec<i32>| {
            let fail = |code| Err(Error::io("open the file", std::io::Error::from_raw_os_error(code)));
            runtime.block_on(blocking(move || failures.pop().map_or(Ok(()), fail)))
        };
        assert!(outcome(vec![libc::EMFILE, libc::ENFILE]).is_ok());
        assert!(outcome(vec![libc::EACCES]).is_err());
    }
}
