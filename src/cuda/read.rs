//! Messages and selections to values, as `crate::read` gives them.

use super::buffer::{Output, Place};
use super::plan::Plan;
use super::session::Session;
use crate::dataset::{Array, DataType};
use crate::decode::{Field, Request, Sample, Selection};
use crate::index::{Fetcher, Want};
use crate::message::Held;
use crate::parallel::{self, Monitor, Unmonitored, Workers};
use crate::read::{Message, Picks, Reader, order_of_work, selection};
use crate::{Error, Result};

/// A selection of less than one part in this many of a grid is cut out on the CPU, which need not
/// fetch or decode the rest.
const LEAST_SHARE: usize = 8;

/// What is done with a field once its bytes are held.
type Work<'a> = &'a mut dyn FnMut(&Field, &dyn Held, &Request<'_>) -> Result<()>;

/// Fields that each fill an equal share of an output.
struct Fields<'a> {
    /// The numbers of those that exist, in the order in which to take them, and of all.
    order: Vec<usize>,
    count: usize,
    selection: Option<&'a Selection>,
    workers: Workers,
    fetch: &'a (dyn Fn(usize, &mut Fetcher, Work<'_>) -> Result<()> + Sync),
}

/// Decodes what `picks` select along the dimensions of a message's grid.
pub fn decode<T: Sample>(message: &Message<'_>, picks: &Picks, out: Output<'_, T>) -> Result<()> {
    picks.check(message.shape(), out.place.len())?;
    let selection = selection(&picks.axes, picks.paired, message.shape());
    if out.place.len() == 0 || !is_large(selection.as_ref(), message.shape()) {
        return on_cpu(out, |values| message.decode(picks, values));
    }
    let fetch = |_, _: &mut Fetcher, work: Work<'_>| message.with_field(picks, work);
    let fields = Fields {
        order: vec![0],
        count: 1,
        selection: selection.as_ref(),
        workers: Workers::Pool,
        fetch: &fetch,
    };
    fields.decode(out, &Unmonitored)
}

/// Reads a selection of a data variable, whose type is `T`.
pub fn read<T: Sample>(
    reader: &Reader,
    array: &Array,
    picks: &Picks,
    out: Output<'_, T>,
    monitor: &dyn Monitor,
) -> Result<()> {
    let is_of_type = array.data_type != DataType::Int64 && array.data_type.size() == size_of::<T>();
    let Some(variable) = array.variable().filter(|_| is_of_type) else {
        return Err(Error::usage(format!("{} is not a data variable of the output's type", array.name)));
    };
    picks.check(&array.shape, out.place.len())?;
    let (leading, spatial) = picks.axes.split_at(variable.leading_rank());
    let shape = &array.shape[leading.len()..];
    let selection = selection(spatial, picks.paired, shape);
    if out.place.len() == 0 || picks.paired || !is_large(selection.as_ref(), shape) {
        return on_cpu(out, |values| reader.read(array, picks, bytemuck::cast_slice_mut(values), monitor));
    }
    let (index, located) = (reader.index(), reader.locate(variable, leading)?);
    let mut order: Vec<_> = (0..located.len()).filter(|&number| located[number].is_some()).collect();
    order.sort_by_cached_key(|&number| located[number].as_ref().map(order_of_work));
    let want = Want {
        selection: selection.as_ref(),
        facing: variable.codec.direction,
        sentinels: &variable.codec.sentinels,
        split: order.len() < parallel::threads()?,
        fields: order.len(),
        whole: true,
        ..Want::default()
    };
    let fetch = |number: usize, fetcher: &mut Fetcher, work: Work<'_>| {
        located[number].iter().try_for_each(|field| fetcher.with_field(index, field, &want, &mut *work))
    };
    let workers = index.workers(located.iter().flatten().map(|field| &*field.file));
    Fields { order, count: located.len(), selection: want.selection, workers, fetch: &fetch }
        .decode(out, monitor)
}

fn is_large(selection: Option<&Selection>, shape: &[usize]) -> bool {
    match selection {
        None => true,
        Some(Selection::Outer { rows, columns }) => {
            rows.len() * columns.len() >= shape.iter().product::<usize>() / LEAST_SHARE
        }
        Some(Selection::Points(_)) => false,
    }
}

fn on_cpu<T: Sample>(out: Output<'_, T>, decode: impl FnOnce(&mut [T]) -> Result<()>) -> Result<()> {
    Session::run(out.gpu, false, |session| session.add_decoded(out.place, &mut Vec::new(), decode)).map(drop)
}

impl Fields<'_> {
    fn decode<T: Sample>(mut self, mut out: Output<'_, T>, monitor: &dyn Monitor) -> Result<()> {
        let (downloads, values) = (out.place.is_host(), out.place.len() / self.count);
        // A second round, on the CPU, takes the fields for which the kernels did not vouch.
        for use_kernels in [true, false] {
            let mut places: Vec<_> = out.place.reborrow().parts(values).into_iter().map(Some).collect();
            self.order = Session::run(out.gpu, downloads, |session| {
                let jobs =
                    self.order.iter().filter_map(|&number| Some((number, places[number].take()?))).collect();
                if use_kernels {
                    places.into_iter().flatten().try_for_each(|place| session.add_absent(place))?;
                }
                self.add_all(session, jobs, use_kernels, monitor)
            })?;
            if self.order.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn add_all<'a, T: Sample>(
        &self,
        session: &Session<'a, T>,
        jobs: Vec<(usize, Place<'a, T>)>,
        use_kernels: bool,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let add = |(number, place), (fetcher, buffer): &mut (Fetcher, Vec<T>)| {
            let mut place = Some(place);
            (self.fetch)(number, fetcher, &mut |field, held, request| {
                let Some(place) = place.take() else { return Ok(()) };
                let plan =
                    use_kernels.then(|| Plan::packed::<T>(field, held, request, self.selection)).flatten();
                match plan.filter(|plan| plan.task.placement.outputs as usize == Place::len(&place)) {
                    Some(plan) => session.add(number, &plan, place),
                    // Threads that wait on a network outnumber the cores, so they hand the work to the pool.
                    None => session.add_decoded(place, buffer, |out| {
                        parallel::install(|| field.decode(held, request, out))
                    }),
                }
            })
        };
        if jobs.len() == 1 && matches!(self.workers, Workers::Pool) {
            return jobs.into_iter().try_for_each(|job| add(job, &mut Default::default()));
        }
        parallel::for_each(jobs.into_iter(), self.workers, (monitor, "Reading"), |job, scratch, _| {
            add(job, scratch)
        })
    }
}
