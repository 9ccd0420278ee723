//! The walk through a field's groups, which decodes what is wanted and skips what it can.

use std::ops::Range;

use super::batch::{Batch, Buffer, Cursor, LONG_RUN, Position, Tables};
use super::differences::{Differencing, State};
use super::seek;
use crate::Result;
use crate::decode::simd::{Aligned, dispatch};
use crate::decode::sink::{BLOCK, Job, MISSING, Offsets, Scale, Sink};

/// Blocks end on a multiple of this many values where they can, so that stores stay aligned.
const ALIGNMENT: usize = 64;
/// The fewest values for which skipping them repays a call of its own.
const MIN_SKIP: usize = 4 * ALIGNMENT;
/// Integers are signed, as other readers take them, unless a field is near enough to 32 bits that
/// the highest may be in use. Writers that round the reference up do give small negative ones.
const UNSIGNED_FROM_BITS: u32 = 28;

/// Which packed numbers stand for missing values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Missing {
    /// How many of the highest numbers of each width do: 0 to 2.
    pub codes: u32,
    /// The bits of a group's reference, which holds the code if the group has no width.
    pub(crate) reference_width: u32,
}

/// A field's groups of values, each with a reference, a width and a length.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    pub(crate) tables: &'a dyn Tables,
    /// The number of groups. Their lengths must add up to the job's count.
    pub count: usize,
    /// Where the first group's values start in the data.
    pub first_bit: usize,
    pub differencing: Differencing,
    pub missing: Missing,
    /// As the packing gives the sink.
    pub(crate) scale: Scale,
}

impl Groups<'_> {
    /// Gives the sink every wanted value, or fails.
    pub(crate) fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let mut walk = Walk::new(self, job, Some(sink));
        for stretch in seek::stretches(job, self.count, self.first_bit)? {
            walk.run(stretch.start, stretch.state, stretch.end_group, &job.wanted[stretch.wanted])?;
        }
        Ok(())
    }

    pub(super) fn start(&self) -> Position {
        Position { value: 0, group: 0, bit: self.first_bit }
    }

    /// The parts of the data that [`Self::unpack`] reads values from if it has no seek points.
    pub(super) fn value_bytes(&self, job: &Job<'_>) -> Result<Vec<Range<usize>>> {
        let (mut batch, mut start, mut wanted) = (Batch::new(), self.start(), Wanted(job.wanted));
        let mut parts = Vec::new();
        while wanted.remains(start.value) && start.group < self.count {
            let end = batch.read(self, job, start, self.count)?;
            if self.differencing.order > 0 || wanted.overlaps(start.value..end.value) {
                parts.push(start.bit / 8..end.bit.div_ceil(8));
            }
            start = end;
        }
        Ok(crate::decode::sink::merged(parts))
    }

    /// Whether integers are unsigned, and not two's complement.
    pub fn is_unsigned(&self) -> bool {
        let first = self.differencing.first.into_iter().max().unwrap_or(0);
        self.missing.reference_width >= UNSIGNED_FROM_BITS || first >> UNSIGNED_FROM_BITS > 0
    }
}

/// Wanted values, asked about in rising order.
#[derive(Clone, Copy)]
struct Wanted<'a>(&'a [Range<usize>]);

impl Wanted<'_> {
    /// Whether any value from `first` on is wanted.
    fn remains(&mut self, first: usize) -> bool {
        while self.0.first().is_some_and(|range| range.end <= first) {
            self.0 = &self.0[1..];
        }
        !self.0.is_empty()
    }

    fn overlaps(&mut self, values: Range<usize>) -> bool {
        self.remains(values.start) && self.0[0].start < values.end
    }

    /// The length of the first part of `values` that is either worth skipping or not: all of them, or a
    /// multiple of [`ALIGNMENT`].
    fn part(&mut self, values: Range<usize>) -> usize {
        if !self.overlaps(values.clone()) {
            return values.len();
        }
        let unwanted = self.0[0].start.saturating_sub(values.start);
        if unwanted >= MIN_SKIP {
            return unwanted - unwanted % ALIGNMENT;
        }
        let mut end = self.0[0].end;
        for next in &self.0[1..] {
            if end >= values.end || next.start >= end + MIN_SKIP {
                break;
            }
            end = next.end;
        }
        if end + MIN_SKIP > values.end {
            values.len()
        } else {
            (end - values.start).next_multiple_of(ALIGNMENT)
        }
    }
}

pub(super) struct Walk<'a, 's> {
    groups: &'a Groups<'a>,
    job: &'a Job<'a>,
    sink: Option<&'s mut dyn Sink>,
    wanted: Wanted<'a>,
    batch: Batch,
    buffer: Buffer,
    /// Where narrow differences are summed or widened.
    sums: Buffer,
    /// The values that wait in the buffer.
    pending: Range<usize>,
    /// Whether they are `i16`.
    is_narrow: bool,
    /// As it is before the pending values.
    state: State,
}

impl<'a, 's> Walk<'a, 's> {
    pub(super) fn new(groups: &'a Groups<'a>, job: &'a Job<'a>, sink: Option<&'s mut dyn Sink>) -> Self {
        let (batch, buffer, sums) = (Batch::new(), Aligned([0; _]), Aligned([0; _]));
        Self {
            groups,
            job,
            sink,
            wanted: Wanted(&[]),
            batch,
            buffer,
            sums,
            is_narrow: false,
            pending: 0..0,
            state: State::default(),
        }
    }

    /// Passes over the groups from `start` to `end_group`, and returns the position and state there.
    pub(super) fn skip(
        &mut self,
        start: Position,
        state: State,
        end_group: usize,
    ) -> Result<(Position, State)> {
        let end = self.run(start, state, end_group, &[])?;
        Ok((end, self.state))
    }

    /// Walks to `end_group`, or only to the last of `wanted` if there are any.
    fn run(
        &mut self,
        mut start: Position,
        state: State,
        end_group: usize,
        wanted: &'a [Range<usize>],
    ) -> Result<Position> {
        (self.wanted, self.state, self.pending) = (Wanted(wanted), state, start.value..start.value);
        // The end of the field is walked to even so, since that is where the lengths are checked.
        let stop =
            wanted.last().map(|last| last.end).filter(|&end| end < self.job.count).unwrap_or(usize::MAX);
        while start.group < end_group && start.value < stop {
            let end = self.batch.read(self.groups, self.job, start, end_group)?;
            let mut ahead = self.wanted;
            if self.groups.differencing.order > 0 || ahead.overlaps(start.value..end.value) {
                let bytes = self.job.bytes(start.bit / 8..end.bit.div_ceil(8))?;
                self.unpack_batch(bytes, start.bit % 8, stop);
            } else {
                self.flush(self.pending.len());
                self.pending = end.value..end.value;
            }
            start = end;
        }
        self.flush(self.pending.len());
        Ok(start)
    }

    fn unpack_batch(&mut self, bytes: &[u8], bit: usize, stop: usize) {
        let mut cursor = Cursor { group: 0, bit, filled: 0 };
        if self.is_narrow != self.batch.is_narrow {
            self.flush(self.pending.len());
            self.is_narrow = self.batch.is_narrow;
        }
        while self.pending.end < stop {
            cursor = self.unpack_groups(bytes, cursor, self.batch.count);
            if cursor.group == self.batch.count {
                break;
            }
            let group = cursor.group;
            let length = self.batch.lengths.0[group] as usize;
            let is_run = length >= LONG_RUN && self.batch.widths.0[group] == 0;
            if is_run && self.pass_run(self.batch.constant(group), length) {
                cursor.group += 1;
                continue;
            }
            if self.pending.len() > BLOCK {
                self.flush(self.pending.len() - self.pending.end % ALIGNMENT);
            }
            if length >= LONG_RUN {
                // Takes a piece that the kernel will accept off the front of the group.
                let piece = LONG_RUN - 1;
                self.batch.lengths.0[group] = piece as u32;
                cursor = Cursor { group, ..self.unpack_groups(bytes, cursor, group + 1) };
                self.batch.lengths.0[group] = (length - piece) as u32;
            }
        }
    }

    fn unpack_groups(&mut self, bytes: &[u8], cursor: Cursor, end: usize) -> Cursor {
        let cursor =
            self.batch.unpack(bytes, Cursor { filled: self.pending.len(), ..cursor }, end, &mut self.buffer);
        self.pending.end = self.pending.start + cursor.filled;
        cursor
    }

    /// Passes on `length` equal numbers as one run, if they give equal values. Returns whether they do.
    fn pass_run(&mut self, number: u32, length: usize) -> bool {
        let order = self.groups.differencing.order;
        let missing = self.has_missing() && number == MISSING as u32;
        if !missing && order > 0 && number != 0 {
            return false;
        }
        self.flush(self.pending.len());
        let Some(integer) = (if missing { Some(number) } else { self.state.steady(order, number) }) else {
            return false;
        };
        let values = self.pending.end..self.pending.end + length;
        if let Some(sink) = self.sink.as_mut().filter(|_| self.wanted.overlaps(values.clone())) {
            let integer =
                if self.groups.is_unsigned() { f64::from(integer) } else { f64::from(integer as i32) };
            let value = if missing { f64::NAN } else { self.groups.scale.apply(integer) };
            sink.run(values.start, length, value);
        }
        self.state.present += if missing { 0 } else { length };
        self.pending = values.end..values.end;
        true
    }

    /// Finishes the first `count` pending values, and moves the others to the front of the buffer.
    fn flush(&mut self, count: usize) {
        if count == 0 {
            return;
        }
        let size = if self.is_narrow { size_of::<u16>() } else { size_of::<u32>() };
        // Sums run on to the end of a vector, where they must find zeros.
        let mut rest = [0u8; ALIGNMENT * size_of::<u32>()];
        rest.swap_with_slice(
            &mut bytemuck::cast_slice_mut(&mut self.buffer.0)[count * size..]
                [..size_of::<[u32; ALIGNMENT]>()],
        );
        let end = self.pending.start + count;
        while self.pending.start < end {
            let length = self.wanted.part(self.pending.start..end);
            self.finish(count - (end - self.pending.start), length);
            self.pending.start += length;
        }
        self.buffer.0[..ALIGNMENT].copy_from_slice(&bytemuck::cast::<_, [u32; ALIGNMENT]>(rest));
    }

    /// Sums the next `count` differences, which are at `place` in the buffer, and gives the sink their
    /// values if any is wanted.
    fn finish(&mut self, place: usize, count: usize) {
        let (differencing, has_missing) = (&self.groups.differencing, self.has_missing());
        let (first, order, state) = (self.pending.start, differencing.order, &mut self.state);
        let sink = self.sink.as_mut().filter(|_| self.wanted.overlaps(first..first + count));
        let narrow = &bytemuck::cast_slice::<_, u16>(&self.buffer.0)[place..];
        if sink.is_none() && state.present >= order {
            let skipped = match (order, self.is_narrow) {
                (0, _) => true,
                (_, true) => state.skip(order, has_missing, narrow, count),
                (_, false) => state.skip(order, has_missing, &self.buffer.0[place..], count),
            };
            if skipped {
                return;
            }
        }
        let values = if self.is_narrow {
            let sums: &mut [u16] = bytemuck::cast_slice_mut(&mut self.sums.0);
            let base = if order == 0 {
                Some(0)
            } else {
                state.integrate_narrow(order, has_missing, narrow, sums, count)
            };
            if let Some(base) = base {
                let values = bytemuck::cast_slice(if order == 0 { &narrow[..count] } else { &sums[..count] });
                return sink.map_or((), |sink| sink.offsets(first, Offsets { base, values, has_missing }));
            }
            let differences =
                Offsets { base: 0, values: bytemuck::cast_slice(&narrow[..count]), has_missing };
            dispatch!(simd => for (wide, &difference) in self.sums.0.iter_mut().zip(differences.values) {
                *wide = differences.integer(difference) as u32;
            });
            &mut self.sums.0
        } else {
            &mut self.buffer.0[place..]
        };
        state.seed(differencing, has_missing, &mut values[..count]);
        state.integrate(order, has_missing, values, count);
        match (sink, has_missing, self.groups.is_unsigned()) {
            (None, ..) => {}
            (Some(sink), true, _) => sink.signed_or_missing(first, bytemuck::cast_slice(&values[..count])),
            (Some(sink), false, false) => sink.signed(first, bytemuck::cast_slice(&values[..count])),
            (Some(sink), false, true) => sink.integers(first, &values[..count]),
        }
    }

    fn has_missing(&self) -> bool {
        self.groups.missing.codes > 0
    }
}
