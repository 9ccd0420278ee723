//! A selection from a data variable as the fields to fetch and what to ask of each.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Picks, Reader};
use crate::dataset::{Array, Variable};
use crate::decode::Sample;
use crate::fetch::{Fetcher, FieldQuery};
use crate::index::{FieldRef, Index};
use crate::parallel::{self, Workers};
use crate::source::Compression;
use crate::{Error, Result};

/// Fields below this many bytes are all equally quick to decode, as far as the order of work goes.
const SMALL_FIELD: u64 = 128 << 10;

/// The one plan of a read, whether the CPU or a GPU carries it out.
pub(crate) struct ReadPlan<'a> {
    pub(crate) index: &'a Index,
    /// In the order of the result, of which each fills an equal part. `None` reads as NaN.
    pub(crate) fields: Vec<Option<FieldRef>>,
    pub(crate) query: FieldQuery<'a>,
    pub(crate) workers: Workers,
}

impl Reader {
    /// Plans the read of `picks`, which must fit the array and select something.
    pub(crate) fn plan<'a>(
        &'a self,
        array: &Array,
        variable: &'a Variable,
        picks: &Picks,
    ) -> Result<ReadPlan<'a>> {
        let (leading, spatial) = picks.axes.split_at(variable.leading_rank());
        if picks.paired && spatial.len() != 2 {
            return Err(Error::usage("only a grid's rows and columns can be taken in pairs"));
        }
        let part = Picks { axes: spatial.to_vec(), paired: picks.paired };
        let fields = self.locate(variable, leading)?;
        let present = fields.iter().flatten().count();
        let query = FieldQuery {
            part: (!part.is_all(&array.shape[leading.len()..])).then_some(part),
            facing: variable.codec.direction,
            sentinels: &variable.codec.sentinels,
            split: present < parallel::threads()?,
            fields_at_once: present,
            ..FieldQuery::default()
        };
        let workers = self.index.workers(fields.iter().flatten().map(|field| &*field.file));
        Ok(ReadPlan { index: &self.index, fields, query, workers })
    }
}

impl ReadPlan<'_> {
    /// Pairs each field's number with its part of the result, in the order in which to work on them.
    pub(crate) fn jobs<P>(&self, parts: impl IntoIterator<Item = P>) -> Vec<(usize, P)> {
        let mut jobs: Vec<_> = (0..self.fields.len()).zip(parts).collect();
        jobs.sort_by_cached_key(|(number, _)| self.fields[*number].as_ref().map(order_of_work));
        jobs
    }

    /// Fills one field's part of the result on the CPU.
    pub(crate) fn fill<T: Sample>(&self, number: usize, fetcher: &mut Fetcher, out: &mut [T]) -> Result<()> {
        let Some(field) = &self.fields[number] else {
            out.fill(T::NAN);
            return Ok(());
        };
        fetcher.decode(self.index, field, &self.query, out)
    }
}

/// Large fields go first, so that no thread is left with a long job at the end. Fields of about one size,
/// and all those of a compressed file, go file by file, so that each file is opened or inflated once.
fn order_of_work(field: &FieldRef) -> impl Ord + use<> {
    let is_plain = field.file.compression == Compression::None;
    let size = if is_plain { field.row.length() } else { field.file.size };
    (
        Reverse((size / SMALL_FIELD).checked_ilog2()),
        Arc::as_ptr(&field.file).addr(),
        field.row.extent.own.start,
    )
}
