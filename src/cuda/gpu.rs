//! What is kept for each device: its kernels, its lanes and the memory of results that were dropped.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::driver::{self, Card, Context, Function, Memory, Pinned, failure};
use super::input::TaskInput;
use super::lane::{Lane, ResultAddress};
use super::task::{KERNELS, PTX};
use crate::Result;

/// Enough threads copying at once to fill the fastest bus, and as many queues as CUDA gives a process by default.
pub(super) const LANES: usize = 8;
/// Lanes, and dropped results, may each keep one part in this many of the device's memory.
const KEPT_SHARE: usize = 32;

static GPUS: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Gpu {
    pub(super) ordinal: usize,
    pub(super) card: Card,
    pub(super) context: Context,
    /// As [`KERNELS`].
    pub(super) functions: Vec<Function>,
    /// Nobody waits for the thread pool, or for a second lane, while holding one.
    pub(super) lanes: [Mutex<Option<Lane>>; LANES],
    /// The lane to wait for when none has room.
    turn: AtomicUsize,
    /// Oldest first. Another library's queued work may still use them.
    spares: Mutex<Vec<Memory>>,
}

impl Gpu {
    pub(super) fn get(ordinal: usize) -> Result<&'static Self> {
        // In a forked child this fails, before a lock that may have been held at the fork.
        driver::device_count()?;
        let mut gpus = lock(&GPUS);
        if let Some(gpu) = gpus.iter().find(|gpu| gpu.ordinal == ordinal) {
            return Ok(gpu);
        }
        let card = Card::new(ordinal)?;
        card.check()?;
        let context = Context::new(&card)?;
        let functions = context.load(PTX, KERNELS.iter().map(|kernel| kernel.name))?;
        let (lanes, turn, spares) = Default::default();
        let gpu = Box::leak(Box::new(Self { ordinal, card, context, functions, lanes, turn, spares }));
        gpus.push(gpu);
        Ok(gpu)
    }

    pub(super) fn kept_limit(&self) -> usize {
        self.card.memory / KEPT_SHARE
    }

    /// Gives `work` a lane that has room for a task, waiting for one if need be.
    pub(super) fn with_lane(
        &'static self,
        (input, destination): (&TaskInput<'_>, ResultAddress),
        work: impl FnOnce(&mut Lane) -> Result<()>,
    ) -> Result<()> {
        let free =
            self.lanes.iter().filter_map(|cell| cell.try_lock().ok()).find_map(|mut cell| match &mut *cell {
                Some(lane) if !lane.has_room(input, destination) => {
                    lane.submit();
                    None
                }
                _ => Some(cell),
            });
        let mut cell = free.unwrap_or_else(|| lock(&self.lanes[self.turn.fetch_add(1, Relaxed) % LANES]));
        let lane = match &mut *cell {
            Some(lane) => lane,
            None => cell.insert(Lane::new(self)?),
        };
        if !lane.has_room(input, destination) {
            lane.complete();
        }
        work(lane)
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        if let Some(memory) = Memory::new(self.context, bytes)? {
            return Ok(memory);
        }
        self.free_spares(0);
        Memory::new(self.context, bytes)?.ok_or_else(|| {
            let (ordinal, [wanted, total]) =
                (self.ordinal, [bytes, self.card.memory].map(|bytes| bytes.div_ceil(1 << 20)));
            failure(format!(
                "cuda:{ordinal} is out of memory: {wanted} MiB more do not fit in its {total} MiB; \
                 read less at a time, or free other arrays"
            ))
        })
    }

    /// Replaces memory that is too small, and loses what it holds.
    pub(super) fn grow(&self, memory: &mut Memory, bytes: usize) -> Result<()> {
        if memory.bytes < bytes {
            *memory = Memory::empty(self.context);
            *memory = self.allocate(bytes)?;
        }
        Ok(())
    }

    /// As [`Self::grow`].
    pub(super) fn grow_pinned(&self, memory: &mut Pinned, bytes: usize) -> Result<()> {
        if memory.bytes < bytes {
            *memory = Pinned::new(self.context, bytes)?;
        }
        Ok(())
    }

    /// Memory for a result, which nothing queued uses.
    pub(super) fn take_memory(&self, bytes: usize) -> Result<Memory> {
        let mut spares = lock(&self.spares);
        let fitting =
            spares.iter().rposition(|spare| spare.bytes >= bytes && spare.bytes - bytes <= bytes / 8);
        let spare = fitting.map(|index| spares.remove(index));
        drop(spares);
        match spare {
            Some(spare) => self.context.synchronize().map(|()| spare),
            None => self.allocate(bytes).or_else(|_| {
                self.release();
                self.allocate(bytes)
            }),
        }
    }

    /// Keeps the memory of a result that was dropped, since allocating takes longer than decoding.
    pub(super) fn return_memory(&self, memory: Memory) {
        /// Keeps the search for a fitting one short.
        const MAX_SPARES: usize = 256;
        if memory.bytes == 0 || driver::is_forked() {
            return;
        }
        let mut spares = lock(&self.spares);
        spares.push(memory);
        let kept: usize = spares.iter().map(|spare| spare.bytes).sum();
        let limit = self.kept_limit();
        let limit = if spares.len() > MAX_SPARES { limit.min(kept / 2) } else { limit };
        drop(spares);
        self.free_spares(limit);
    }

    /// Frees all but the newest spares that fit in `limit` bytes.
    fn free_spares(&self, limit: usize) {
        let (mut spares, mut kept) = (lock(&self.spares), 0);
        let last = spares.iter().rposition(|spare| {
            kept += spare.bytes;
            kept > limit
        });
        let Some(last) = last else { return };
        let freed: Vec<_> = spares.drain(..=last).collect();
        drop(spares);
        // If this fails, the context has stopped running the work that might use them.
        _ = self.context.synchronize();
        drop(freed);
    }

    fn release(&self) {
        for cell in &self.lanes {
            let mut cell = lock(cell);
            cell.iter_mut().for_each(Lane::complete);
            *cell = None;
        }
        self.free_spares(0);
    }
}

/// Frees the device memory and page-locked host memory that is kept between reads. Results stay valid.
pub(crate) fn release() {
    if !driver::is_forked() {
        let gpus = lock(&GPUS).clone();
        gpus.into_iter().for_each(Gpu::release);
    }
}
