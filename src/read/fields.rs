//! Reading a data variable: each field is decoded straight into its share of the result.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Reader;
use super::pick::{Pick, Picks, flat_positions};
use crate::dataset::{Array, Variable};
use crate::decode::{Sample, Selection};
use crate::index::{Fetcher, FieldRef, Want};
use crate::parallel::{self, Monitor, Workers};
use crate::source::Compression;
use crate::{Error, Result};

/// Fields are located this many at a time, so that memory follows the size of the result.
const BLOCK_FIELDS: usize = 1 << 15;
/// Below this many values, handing a lone field to the pool costs more than it saves.
const SMALL_OUTPUT: usize = 1 << 16;

/// The reads of one field each that are under way, as when Dask or zarr calls from many threads.
static LONE_READS: AtomicUsize = AtomicUsize::new(0);
/// How many of those in a row have met no other.
static UNCROWDED_READS: AtomicUsize = AtomicUsize::new(ENOUGH_UNCROWDED);
/// Until then, Dask's other threads are only between two reads, and their cores are not free.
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

/// What picks along a grid's dimensions come to; `None` is the whole field.
pub fn selection(spatial: &[Pick], paired: bool, shape: &[usize]) -> Option<Selection> {
    let narrow = |indices: &mut dyn Iterator<Item = usize>| indices.map(|index| index as u32).collect();
    match spatial {
        _ if !paired && spatial.iter().zip(shape).all(|(pick, &length)| pick.is_all(length)) => None,
        [rows, columns] if !paired => Some(Selection::Outer {
            rows: narrow(&mut rows.indices()),
            columns: narrow(&mut columns.indices()),
        }),
        _ => Some(Selection::Points(narrow(&mut flat_positions(spatial, paired, shape)))),
    }
}

impl Reader {
    pub(super) fn read_fields<T: Sample>(
        &self,
        (array, variable): (&Array, &Variable),
        picks: &Picks,
        out: &mut [T],
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let (leading, spatial) = picks.axes.split_at(variable.leading_rank());
        if picks.paired && spatial.len() != 2 {
            return Err(Error::usage("only a grid's rows and columns can be taken in pairs"));
        }
        let selection = selection(spatial, picks.paired, &array.shape[leading.len()..]);
        let cells: usize = leading.iter().map(Pick::count).product();
        let mut want = Want {
            selection: selection.as_ref(),
            facing: variable.codec.direction,
            sentinels: &variable.codec.sentinels,
            fields: cells,
            ..Want::default()
        };
        let Some(first) = leading.first().filter(|_| cells > BLOCK_FIELDS) else {
            return self.decode_all(&self.locate(variable, leading)?, &mut want, out, monitor);
        };
        let block = (BLOCK_FIELDS / (cells / first.count())).max(1);
        let (mut leading, mut indices) = (leading.to_vec(), first.indices());
        for out in out.chunks_mut(out.len() / first.count() * block) {
            leading[0] = Pick::List(indices.by_ref().take(block).collect());
            self.decode_all(&self.locate(variable, &leading)?, &mut want, out, monitor)?;
            monitor.tick("Reading", (first.count() - indices.len()) as u64, first.count() as u64)?;
        }
        Ok(())
    }

    /// Decodes each field into its equal share of `out`. An absent one is NaN.
    pub fn decode_all<T: Sample>(
        &self,
        fields: &[Option<FieldRef>],
        want: &mut Want<'_>,
        out: &mut [T],
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let workers = self.index.workers(fields.iter().flatten().map(|field| &*field.file));
        let values = out.len() / fields.len().max(1);
        match (fields, workers) {
            _ if values == 0 => return Ok(()),
            ([None], _) => {
                out.fill(T::NAN);
                return Ok(());
            }
            ([Some(field)], Workers::Pool) => {
                return decode_alone(values, |split| {
                    want.split = split;
                    Fetcher::default().decode(&self.index, field, want, out)
                });
            }
            _ => want.split = fields.iter().flatten().count() < parallel::threads()?,
        }
        let mut jobs: Vec<_> = fields.iter().zip(out.chunks_exact_mut(values)).collect();
        jobs.sort_by_cached_key(|(field, _)| field.as_ref().map(order_of_work));
        parallel::for_each(
            jobs.into_iter(),
            workers,
            (monitor, "Reading"),
            |(field, out), fetcher: &mut Fetcher, _| {
                let Some(field) = field else {
                    out.fill(T::NAN);
                    return Ok(());
                };
                fetcher.decode(&self.index, field, want, out)
            },
        )
    }
}

/// Large fields first, so that no thread ends with a long job. Small ones, and those of a compressed
/// file, go file by file, so that each file is opened or inflated once.
pub fn order_of_work(field: &FieldRef) -> impl Ord + use<> {
    let is_plain = field.file.compression == Compression::None;
    let size = if is_plain { field.row.length() } else { field.file.size };
    (
        Reverse((size >> 17).checked_ilog2()),
        std::sync::Arc::as_ptr(&field.file).addr(),
        field.row.extent.own.start,
    )
}
