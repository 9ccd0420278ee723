//! A stream with its own buffers, which collects tasks into a batch and runs them together.
//!
//! A batch's bytes upload while more are staged. Lanes run side by side, so one's copies overlap
//! another's kernels.

#![allow(unsafe_code, reason = "queued work outlives the call that queues it")]

use std::sync::{Arc, Mutex};

use super::driver::{Memory, Pinned, Stream};
use super::gpu::{Gpu, LANES, lock};
use super::input::TaskInput;
use super::task::{KERNELS, Task};
use crate::{Error, Result};

/// What a batch may take, unless it is one field that needs more.
const MAX_TASKS: usize = 1024;
const MAX_INPUT: usize = 8 << 20;
const MAX_SCRATCH: usize = 64 << 20;
const MAX_RESULTS: usize = 16 << 20;
/// The input ends with the tasks, and the results start with a word of doubt for each.
const TASKS_BYTES: usize = MAX_TASKS * size_of::<Task>();
const DOUBTS_BYTES: usize = MAX_TASKS * size_of::<u32>();
/// Fewer bytes than this are not worth a copy of their own.
const MIN_UPLOAD: usize = 512 << 10;

/// Where a task's values go.
#[derive(Clone, Copy)]
pub(super) enum ResultAddress {
    Device(u64),
    /// An address whose provenance is exposed.
    Host(usize),
}

/// What has become of one call's tasks.
#[derive(Default)]
pub(super) struct Outcome {
    /// The fields for which the kernels do not vouch.
    pub(super) doubted: Vec<usize>,
    pub(super) failure: Option<Error>,
}

/// Whose a task is. Calls on several threads may share a batch.
pub(super) struct Claim {
    pub(super) outcome: Arc<Mutex<Outcome>>,
    pub(super) field: usize,
    pub(super) destination: ResultAddress,
}

#[derive(Default)]
struct Batch {
    tasks: Vec<Task>,
    /// For each task, with where its values lie in the results if they go to the host.
    claims: Vec<(Claim, usize)>,
    input_bytes: usize,
    uploaded_bytes: usize,
    scratch_bytes: usize,
    result_bytes: usize,
    is_running: bool,
}

pub(super) struct Lane {
    gpu: &'static Gpu,
    stream: Stream,
    staged: Pinned,
    input: Memory,
    scratch: Memory,
    results: Memory,
    returned: Pinned,
    /// Work is queued on the stream only while this has tasks.
    batch: Batch,
}

/// The size to give a buffer that needs `bytes`, so that it seldom grows again.
fn rounded(bytes: usize, usual_limit: usize) -> usize {
    if bytes > usual_limit { bytes.next_multiple_of(usual_limit / 2) } else { bytes.next_power_of_two() }
}

impl Lane {
    pub(super) fn new(gpu: &'static Gpu) -> Result<Self> {
        let (memory, pinned) = (|| Memory::empty(gpu.context), || Pinned::empty(gpu.context));
        Ok(Self {
            gpu,
            stream: Stream::new(gpu.context)?,
            staged: pinned(),
            input: memory(),
            scratch: memory(),
            results: memory(),
            returned: pinned(),
            batch: Batch::default(),
        })
    }

    pub(super) fn is_running(&self) -> bool {
        self.batch.is_running
    }

    /// Whether one large field has grown its buffers past what is worth keeping.
    pub(super) fn is_oversized(&self) -> bool {
        let bytes = self.input.bytes + self.scratch.bytes + self.results.bytes;
        bytes > (MAX_INPUT + MAX_SCRATCH + MAX_RESULTS).max(self.gpu.kept_limit() / LANES)
    }

    pub(super) fn serves(&self, outcome: &Arc<Mutex<Outcome>>) -> bool {
        self.batch.claims.iter().any(|(claim, _)| Arc::ptr_eq(&claim.outcome, outcome))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.batch.tasks.is_empty()
    }

    pub(super) fn has_room(&self, input: &TaskInput<'_>, destination: ResultAddress) -> bool {
        let batch = &self.batch;
        self.is_idle()
            || (!batch.is_running
                && batch.tasks.len() < MAX_TASKS
                && batch.input_bytes + input.input_bytes + TASKS_BYTES <= MAX_INPUT
                && batch.scratch_bytes + input.scratch_bytes <= MAX_SCRATCH
                && DOUBTS_BYTES + batch.result_bytes + result_bytes(input, destination) <= MAX_RESULTS)
    }

    /// Stages a task for which there is room.
    ///
    /// # Safety
    ///
    /// The destination must have room for the task's outputs, and be left to the lane for as long as
    /// it [serves](Self::serves) the claim's outcome.
    pub(super) unsafe fn add(&mut self, input: &TaskInput<'_>, claim: Claim) -> Result<()> {
        if self.is_idle() {
            let bytes = rounded(MAX_INPUT.max(input.input_bytes + TASKS_BYTES), MAX_INPUT);
            self.gpu.grow_pinned(&mut self.staged, bytes)?;
            self.gpu.grow(&mut self.input, bytes)?;
        }
        let (batch, mut task) = (&mut self.batch, input.task);
        input.stage(self.staged.part(batch.input_bytes..batch.input_bytes + input.input_bytes));
        task.relocate((batch.input_bytes / 4) as u32, (batch.scratch_bytes / 4) as u32);
        let offset = DOUBTS_BYTES + batch.result_bytes;
        batch.input_bytes += input.input_bytes;
        batch.scratch_bytes += input.scratch_bytes;
        batch.result_bytes += result_bytes(input, claim.destination);
        batch.tasks.push(task);
        batch.claims.push((claim, offset));
        if batch.input_bytes - batch.uploaded_bytes >= MIN_UPLOAD {
            self.upload().inspect_err(|error| self.abandon(error))?;
        }
        Ok(())
    }

    fn upload(&mut self) -> Result<()> {
        let batch = &mut self.batch;
        let range = std::mem::replace(&mut batch.uploaded_bytes, batch.input_bytes)..batch.input_bytes;
        // SAFETY: a batch only appends to its input, and waits for the stream before it ends.
        unsafe { self.stream.upload(&mut self.staged, &self.input, range) }
    }

    /// Starts the batch, if there is one that has not been.
    pub(super) fn submit(&mut self) {
        if !self.is_idle() && !self.is_running() {
            self.batch.is_running = true;
            self.queue().unwrap_or_else(|error| self.abandon(&error));
        }
    }

    fn queue(&mut self) -> Result<()> {
        let batch = &mut self.batch;
        let result_bytes = DOUBTS_BYTES + batch.result_bytes;
        self.gpu.grow(&mut self.scratch, rounded(batch.scratch_bytes, MAX_SCRATCH))?;
        self.gpu.grow(&mut self.results, rounded(result_bytes, MAX_RESULTS))?;
        self.gpu.grow_pinned(&mut self.returned, self.results.bytes)?;
        for (task, (claim, offset)) in batch.tasks.iter_mut().zip(&batch.claims) {
            task.out = match claim.destination {
                ResultAddress::Device(address) => address,
                ResultAddress::Host(_) => self.results.address + *offset as u64,
            };
        }
        let (tasks, start) = (bytemuck::cast_slice(&batch.tasks), batch.input_bytes);
        batch.input_bytes += tasks.len();
        self.staged.part(start..batch.input_bytes).copy_from_slice(tasks);
        self.upload()?;

        let (tasks, input) = (&self.batch.tasks, self.input.address);
        let addresses = [input + start as u64, input, self.scratch.address, self.results.address];
        for (kernel, &function) in KERNELS.iter().zip(&self.gpu.functions) {
            let grid = (kernel.blocks(tasks), tasks.len() as u32);
            if grid.0 > 0 {
                // SAFETY: kernels keep to their tasks' regions, for which the buffers have just been
                // sized, and to their destinations. The batch waits for the stream before it ends.
                unsafe { self.stream.launch(function, grid, kernel.threads, addresses)? };
            }
        }
        // SAFETY: the results are read only after that wait.
        unsafe { self.stream.download(&self.results, &mut self.returned, result_bytes) }
    }

    /// Runs the batch to its end and delivers its results, which leaves the lane idle.
    pub(super) fn complete(&mut self) {
        self.submit();
        if self.is_idle() {
            return;
        }
        if let Err(error) = self.stream.synchronize() {
            return self.abandon(&error);
        }
        let Batch { tasks, claims, .. } = std::mem::take(&mut self.batch);
        for (index, (task, (claim, offset))) in tasks.iter().zip(claims).enumerate() {
            if self.returned.part(4 * index..4 * index + 4) != [0; 4] {
                lock(&claim.outcome).doubted.push(claim.field);
            } else if let ResultAddress::Host(address) = claim.destination {
                let values = self.returned.part(offset..offset + task.output_bytes());
                let out = std::ptr::with_exposed_provenance_mut::<u8>(address);
                // SAFETY: whoever added the task has left this memory to the lane, which is still borrowed.
                unsafe { out.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
            }
        }
    }

    /// Fails every task of the batch, once nothing queued can touch their memory.
    fn abandon(&mut self, error: &Error) {
        // If this fails too, the context has stopped running work.
        _ = self.stream.synchronize();
        for (claim, _) in std::mem::take(&mut self.batch).claims {
            lock(&claim.outcome).failure.get_or_insert_with(|| error.clone());
        }
    }
}

/// The room that a task takes in the results.
fn result_bytes(input: &TaskInput<'_>, destination: ResultAddress) -> usize {
    match destination {
        ResultAddress::Device(_) => 0,
        ResultAddress::Host(_) => input.task.output_bytes().next_multiple_of(256),
    }
}
