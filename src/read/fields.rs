//! Reading a data variable: each field is decoded straight into its part of the result.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Pick, Picks, ReadPlan, Reader};
use crate::Result;
use crate::dataset::{Array, Variable};
use crate::decode::Sample;
use crate::fetch::Fetcher;
use crate::parallel::{self, Monitor, Workers};

/// Fields are located this many at a time, so that memory follows the size of the result.
const BLOCK_FIELDS: usize = 1 << 15;
/// Below this many values, handing a lone field to the pool costs more than it saves.
const SMALL_OUTPUT: usize = 1 << 16;

/// The reads of one field each that are under way, as when Dask or zarr calls from many threads.
static LONE_READS: AtomicUsize = AtomicUsize::new(0);
/// How many such reads in a row have started with no other under way.
static UNCROWDED_READS: AtomicUsize = AtomicUsize::new(ENOUGH_UNCROWDED);
/// One read that meets no other proves little: Dask's other threads may only be between two reads. After
/// this many in a row, the other cores are taken to be free.
const ENOUGH_UNCROWDED: usize = 8;

/// Runs the decoding of one field so that the cores are neither idle nor oversubscribed.
///
/// `work` learns whether it may split the field across the pool.
pub(super) fn decode_alone<T: Send>(values: usize, work: impl FnOnce(bool) -> Result<T> + Send) -> Result<T> {
    let is_alone = LONE_READS.fetch_add(1, Relaxed) == 0;
    let uncrowded = if is_alone { UNCROWDED_READS.load(Relaxed) + 1 } else { 0 };
    UNCROWDED_READS.store(uncrowded.min(ENOUGH_UNCROWDED), Relaxed);
    let result = if is_alone || values < SMALL_OUTPUT {
        work(uncrowded >= ENOUGH_UNCROWDED)
    } else {
        parallel::install(|| work(false))
    };
    LONE_READS.fetch_sub(1, Relaxed);
    result
}

impl Reader {
    /// Reads `picks`, which must fit the array and select something, in blocks along the first dimension.
    pub(super) fn read_fields<T: Sample>(
        &self,
        array: &Array,
        variable: &Variable,
        picks: &Picks,
        out: &mut [T],
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let fields: usize = picks.axes[..variable.leading_rank()].iter().map(Pick::count).product();
        if fields <= BLOCK_FIELDS {
            return self.plan(array, variable, picks)?.decode(out, monitor);
        }
        let first = &picks.axes[0];
        let block_length = (BLOCK_FIELDS / (fields / first.count())).max(1);
        let mut block = picks.clone();
        let mut indices = first.indices();
        for out in out.chunks_mut(out.len() / first.count() * block_length) {
            block.axes[0] = Pick::List(indices.by_ref().take(block_length).collect());
            self.plan(array, variable, &block)?.decode(out, monitor)?;
            monitor.tick("Reading", (first.count() - indices.len()) as u64, first.count() as u64)?;
        }
        Ok(())
    }
}

impl ReadPlan<'_> {
    /// Carries out the plan on the CPU.
    fn decode<T: Sample>(mut self, out: &mut [T], monitor: &dyn Monitor) -> Result<()> {
        match (&self.fields[..], self.workers) {
            ([None], _) => self.fill(0, &mut Fetcher::default(), out),
            ([Some(_)], Workers::Pool) => decode_alone(out.len(), |split| {
                self.query.split = split;
                self.fill(0, &mut Fetcher::default(), out)
            }),
            _ => {
                let jobs = self.jobs(out.chunks_exact_mut(out.len() / self.fields.len())).into_iter();
                parallel::for_each(jobs, self.workers, (monitor, "Reading"), |(number, out), fetcher, _| {
                    self.fill(number, fetcher, out)
                })
            }
        }
    }
}
