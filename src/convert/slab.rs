//! Converting one slab: decoding a band of its fields, and cutting that into files.

use std::ops::Range;

use super::schedule::Schedule;
use super::store::OutputFile;
use super::target::{Target, ravel, tiles};
use super::{Conversion, chunking::volume};
use crate::Result;
use crate::dataset::{Variable, unravel};
use crate::decode::{Sample, make_room};
use crate::fetch::Fetcher;
use crate::parallel::{self, Stop, Unmonitored};
use crate::read::{Pick, Picks};

/// What a worker keeps from one slab to the next.
pub(super) struct Scratch<T> {
    fetcher: Fetcher,
    band: Vec<T>,
}

impl<T> Default for Scratch<T> {
    fn default() -> Self {
        Self { fetcher: Fetcher::default(), band: Vec::new() }
    }
}

/// One slab's conversion.
pub(super) struct SlabJob<'a> {
    pub(super) run: &'a Conversion<'a>,
    pub(super) target: &'a Target,
    pub(super) variable: &'a Variable,
    pub(super) schedule: &'a Schedule,
    /// Its place in the target's list.
    pub(super) slab: usize,
}

/// A box of an array: a range along each dimension.
type Region = [Range<usize>];

fn lengths(region: &Region) -> Vec<usize> {
    region.iter().map(ExactSizeIterator::len).collect()
}

impl SlabJob<'_> {
    pub(super) fn convert<T: Sample>(&self, scratch: &mut Scratch<T>, stop: &Stop) -> Result<()> {
        let (array, leading) = (&self.target.array, self.target.leading());
        let counts = array.chunk_counts();
        let position = unravel(self.target.slabs[self.slab].position, &counts[..leading]);
        let picks = array.chunk_picks(&position).axes;
        let ranges = picks.iter().map(|pick| pick.at(0)..pick.at(0) + pick.count());
        let slab: Vec<_> = ranges.chain(array.shape[leading..].iter().map(|&length| 0..length)).collect();
        let first_file = self.target.first_file + self.slab * volume(&counts[leading..]);
        let version = self.run.sources.version_of(&self.target.slabs[self.slab].sources);
        make_room(&mut scratch.band, volume(&self.schedule.band))?;

        for band in tiles(&slab, &self.schedule.band) {
            let files = tiles(&band, &array.chunks).map(|region| {
                let index: Vec<_> =
                    region.iter().zip(&array.chunks).map(|(range, length)| range.start / length).collect();
                let number = first_file + ravel(index[leading..].iter().copied(), &counts[leading..]);
                (OutputFile { number, key: array.chunk_key(&index), version }, region)
            });
            let files: Vec<_> = files.filter(|(file, _)| !self.run.keep(file)).collect();
            if files.is_empty() {
                continue;
            }
            let values = &mut scratch.band[..volume(&lengths(&band))];
            self.decode(&band, values, &mut scratch.fetcher, stop)?;
            let (values, at_once) = (&*values, self.schedule.files.min(files.len()));
            self.spread(files.into_iter(), at_once, &mut Vec::new(), |(file, region), copy| {
                stop.check()?;
                let elements = if lengths(&band) == array.chunks {
                    values
                } else {
                    gather(values, &band, &region, &array.chunks, copy);
                    copy
                };
                let threads = self.schedule.threads / at_once;
                self.run.store(self.target, &file, bytemuck::cast_slice(elements), threads)
            })?;
        }
        Ok(())
    }

    fn decode<T: Sample>(
        &self,
        band: &Region,
        out: &mut [T],
        fetcher: &mut Fetcher,
        stop: &Stop,
    ) -> Result<()> {
        let picks = Picks { axes: band.iter().cloned().map(Pick::range).collect(), paired: false };
        let mut plan = self.run.reader.plan(&self.target.array, self.variable, &picks)?;
        // The schedule, and not the size of the pool, says how many threads this slab has.
        let fields = plan.fields.len();
        plan.query.split = fields < self.schedule.threads;
        plan.query.fields_at_once = if self.run.pool.is_some() { 1 } else { fields * self.schedule.slabs };
        let jobs = plan.jobs(out.chunks_exact_mut(out.len() / fields));
        self.spread(jobs.into_iter(), self.schedule.threads, fetcher, |(number, out), fetcher| {
            stop.check()?;
            plan.fill(number, fetcher, out)
        })
    }

    /// Works on `items` with this many threads. If one is enough it is this one, with its `own` scratch.
    fn spread<I, S: Default>(
        &self,
        mut items: impl ExactSizeIterator<Item = I> + Send,
        threads: usize,
        own: &mut S,
        work: impl Fn(I, &mut S) -> Result<()> + Sync,
    ) -> Result<()> {
        if threads.min(items.len()) <= 1 {
            return items.try_for_each(|item| work(item, own));
        }
        parallel::for_each(items, self.run.workers(threads), (&Unmonitored, ""), |item, scratch, _| {
            work(item, scratch)
        })
    }
}

/// Copies the part `file` of a band's values into `out`, padded with NaN to `shape`.
fn gather<T: Sample>(values: &[T], band: &Region, file: &Region, shape: &[usize], out: &mut Vec<T>) {
    fn append<T: Sample>(values: &[T], band: &Region, file: &Region, shape: &[usize], out: &mut Vec<T>) {
        let (end, stride) = (out.len() + volume(shape), values.len() / band[0].len());
        let part = &values[(file[0].start - band[0].start) * stride..][..file[0].len() * stride];
        if shape.len() == 1 {
            out.extend_from_slice(part);
        } else {
            part.chunks_exact(stride).for_each(|row| append(row, &band[1..], &file[1..], &shape[1..], out));
        }
        out.resize(end, T::NAN);
    }
    out.clear();
    out.reserve_exact(volume(shape));
    append(values, band, file, shape, out);
}
