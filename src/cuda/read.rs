//! Messages and selections to values, as `crate::read` gives them.

use super::buffer::{GpuOutput, Place};
use super::input::TaskInput;
use super::session::Session;
use crate::dataset::{Array, DataType};
use crate::decode::{Field, Request, Sample};
use crate::fetch::Fetcher;
use crate::message::FetchedBytes;
use crate::parallel::{self, Monitor, Unmonitored, Workers};
use crate::read::{Message, Pick, Picks, Reader};
use crate::{Error, Result};

/// A selection of less than one part in this many of a grid is cut out on the CPU, which need not
/// fetch or decode the rest.
const LEAST_FRACTION: usize = 8;

/// What is done with a field once its bytes are held.
type Work<'a> = &'a mut dyn FnMut(&Field, &dyn FetchedBytes, &Request<'_>) -> Result<()>;

/// Fields that each fill an equal part of an output.
struct Fields<'a> {
    /// The numbers of those that exist, in the order in which to take them.
    order: Vec<usize>,
    /// How many there are, absent ones included.
    count: usize,
    /// The picks along the grid's dimensions; `None` for whole fields.
    part: Option<&'a Picks>,
    workers: Workers,
    fetch: &'a (dyn Fn(usize, &mut Fetcher, Work<'_>) -> Result<()> + Sync),
}

/// Decodes what `picks` select along the dimensions of a message's grid.
pub(crate) fn decode<T: Sample>(message: &Message<'_>, picks: &Picks, out: GpuOutput<'_, T>) -> Result<()> {
    picks.check(message.shape(), out.place.len())?;
    if out.place.len() == 0 || picks.paired || !suits_kernels(&picks.axes, message.shape()) {
        return on_cpu(out, |values| message.decode(picks, values));
    }
    let fetch = |_, _: &mut Fetcher, work: Work<'_>| message.with_field(picks, work);
    let part = Some(picks).filter(|picks| !picks.is_all(message.shape()));
    Fields { order: vec![0], count: 1, part, workers: Workers::Pool, fetch: &fetch }.decode(out, &Unmonitored)
}

/// Reads a selection of a data variable, whose type is `T`.
pub(crate) fn read<T: Sample>(
    reader: &Reader,
    array: &Array,
    picks: &Picks,
    out: GpuOutput<'_, T>,
    monitor: &dyn Monitor,
) -> Result<()> {
    let is_of_type = array.data_type != DataType::Int64 && array.data_type.size() == size_of::<T>();
    let Some(variable) = array.variable().filter(|_| is_of_type) else {
        return Err(Error::usage(format!("{} is not a data variable of the output's type", array.name)));
    };
    picks.check(&array.shape, out.place.len())?;
    let rank = variable.leading_rank();
    if out.place.len() == 0 || picks.paired || !suits_kernels(&picks.axes[rank..], &array.shape[rank..]) {
        return on_cpu(out, |values| reader.read(array, picks, bytemuck::cast_slice_mut(values), monitor));
    }
    let mut plan = reader.plan(array, variable, picks)?;
    plan.query.fetch_whole = true;
    let fetch = |number: usize, fetcher: &mut Fetcher, work: Work<'_>| {
        let Some(field) = &plan.fields[number] else { return Ok(()) };
        fetcher.with_field(plan.index, field, &plan.query, work)
    };
    let present = plan.jobs(&plan.fields).into_iter().filter(|(_, field)| field.is_some());
    let fields = Fields {
        order: present.map(|(number, _)| number).collect(),
        count: plan.fields.len(),
        part: plan.query.part.as_ref(),
        workers: plan.workers,
        fetch: &fetch,
    };
    fields.decode(out, monitor)
}

/// Whether picks along a grid's dimensions are all of it, or enough of its rows and columns.
fn suits_kernels(axes: &[Pick], shape: &[usize]) -> bool {
    match axes {
        [rows, columns] => rows.count() * columns.count() >= shape.iter().product::<usize>() / LEAST_FRACTION,
        _ => axes.iter().zip(shape).all(|(pick, &length)| pick.is_all(length)),
    }
}

fn on_cpu<T: Sample>(out: GpuOutput<'_, T>, decode: impl FnOnce(&mut [T]) -> Result<()>) -> Result<()> {
    Session::run(out.gpu, false, |session| session.add_decoded(out.place, &mut Vec::new(), decode)).map(drop)
}

impl Fields<'_> {
    fn decode<T: Sample>(mut self, mut out: GpuOutput<'_, T>, monitor: &dyn Monitor) -> Result<()> {
        let (downloads, values) = (out.place.is_host(), out.place.len() / self.count);
        // The kernels report the fields that they find damaged, and a second round gives those to the CPU.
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
                let input =
                    use_kernels.then(|| TaskInput::packed::<T>(field, held, request, self.part)).flatten();
                match input.filter(|input| input.task.placement.outputs as usize == Place::len(&place)) {
                    Some(input) => session.add(number, &input, place),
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
