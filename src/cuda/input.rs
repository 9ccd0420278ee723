//! One field as a task for the kernels: its parameters, the bytes to upload and the memory to work in.

use std::borrow::Cow;

use super::task::{
    self, GROUP_WORDS, Kind, MAX_SENTINELS, Placement, RANK_SPACING, Region, TILE, TILE_WORDS, Task,
};
use crate::decode::packing::{ccsds::Ccsds, complex::Complex, simple::Simple};
use crate::decode::sink::{Coding, Job};
use crate::decode::{Field, Picks, Request, Sample};
use crate::message::FetchedBytes;

/// The most points, and bytes of data, for which the kernels' 32-bit positions cannot overflow.
const MAX_SIZE: usize = (1 << 28) - (1 << 16);
/// The words of zeros after the data, which any read past its end gets.
const DATA_PADDING: usize = 2;
/// The bytes that a CCSDS coder may leave after the last value.
const USUAL_TRAILER: usize = 16;
/// The words of the kernels' widest load.
const ALIGNMENT: usize = 4;

/// A task with the bytes that must be uploaded for it.
#[derive(Default)]
pub(super) struct TaskInput<'a> {
    /// Its regions count from the start of its own input and scratch memory.
    pub(super) task: Task,
    /// The parts of the input, each with the word that it starts at.
    uploads: Vec<(usize, Cow<'a, [u8]>)>,
    pub(super) input_bytes: usize,
    pub(super) scratch_bytes: usize,
}

impl<'a> TaskInput<'a> {
    /// Fills `outputs` values with NaN.
    pub(super) fn absent<T: Sample>(outputs: usize) -> Self {
        let placement = Placement { outputs: outputs as u32, ..Placement::default() };
        let is_double = u32::from(size_of::<T>() == size_of::<f64>());
        Self { task: Task { kind: Kind::ABSENT, is_double, placement, ..Task::default() }, ..Self::default() }
    }

    /// Copies finished values.
    pub(super) fn decoded<T: Sample>(values: &'a [T]) -> Self {
        let mut input = Self::absent::<T>(values.len());
        input.task.kind = Kind::DECODED;
        input.task.data = input.upload(bytemuck::cast_slice(values), 0);
        input
    }

    /// Decodes a field that is held whole. `None` leaves it to the CPU, which also reports any damage.
    pub(super) fn packed<T: Sample>(
        field: &Field,
        held: &'a dyn FetchedBytes,
        request: &Request<'a>,
        part: Option<&Picks>,
    ) -> Option<Self> {
        let coding = field.packing.coding()?;
        let count = field.coded_count(held).ok()?;
        let job = field.job(held, count, &[], field.seek_tables(request).packing);
        let data = job.whole().ok()?;
        if count == 0
            || data.len().max(field.lines.points) > MAX_SIZE
            || request.sentinels.len() > MAX_SENTINELS
        {
            return None;
        }
        let mut input = Self::absent::<T>(0);
        let (task, scale) = (&mut input.task, field.packing.scale());
        (task.reference, task.binary, task.decimal) = (scale.reference, scale.binary, scale.decimal);
        (task.count, task.end_bit) = (count as u32, 8 * data.len() as u32);
        task.sentinels =
            std::array::from_fn(|index| request.sentinels.get(index).map_or(f32::NAN, |&value| value as f32));
        input.task.data = input.upload(data, DATA_PADDING);
        input.place(field, part)?;
        if field.bitmap.is_some() {
            input.bitmap(job.bitmap?);
        }
        match coding {
            Coding::Simple(code) => input.simple(code),
            Coding::Complex(code) => input.complex(code, &job),
            Coding::Ccsds(code) => input.ccsds(code, &job),
        }?;
        Some(input)
    }

    /// Writes the input, for which `out` has just the room.
    pub(super) fn stage(&self, mut out: &mut [u8]) {
        for (start, bytes) in self.uploads.iter().rev() {
            let (earlier, part) = out.split_at_mut(4 * start);
            let (filled, padding) = part.split_at_mut(bytes.len());
            filled.copy_from_slice(bytes);
            padding.fill(0);
            out = earlier;
        }
    }

    fn upload(&mut self, bytes: impl Into<Cow<'a, [u8]>>, padding: usize) -> Region {
        let (bytes, start) = (bytes.into(), self.input_bytes / 4);
        let length = bytes.len().div_ceil(4) + padding;
        self.input_bytes += 4 * length.next_multiple_of(ALIGNMENT);
        self.uploads.push((start, bytes));
        Region { start: start as u32, length: length as u32 }
    }

    fn upload_words(&mut self, words: impl Iterator<Item = u32>) -> Region {
        self.upload(words.map(u32::to_ne_bytes).collect::<Vec<_>>().into_flattened(), 0)
    }

    fn scratch(&mut self, length: u32) -> Region {
        let start = self.scratch_bytes / 4;
        self.scratch_bytes += 4 * (length as usize).next_multiple_of(ALIGNMENT);
        Region { start: start as u32, length }
    }

    fn place(&mut self, field: &Field, part: Option<&Picks>) -> Option<()> {
        let (lines, order) = (&field.lines, &field.lines.order);
        if lines.is_ragged() {
            return None;
        }
        // The kernels know nothing of a roll, so they get it as a choice of columns.
        let all = Picks::all(&[order.rows, order.columns]);
        let part = part.or((order.roll > 0).then_some(&all));
        let mut placement = Placement {
            rows: order.rows as u32,
            columns: order.columns as u32,
            column_major: order.column_major.into(),
            alternating: order.alternating.into(),
            flip_rows: order.flip_rows.into(),
            flip_columns: order.flip_columns.into(),
            is_identity: (lines.is_identity() && part.is_none()).into(),
            outputs: lines.points as u32,
            ..Placement::default()
        };
        if let Some(part) = part {
            let (rows, columns) = part.as_outer()?;
            let outputs = rows.count().saturating_mul(columns.count());
            if outputs > MAX_SIZE || !part.fits(&[order.rows, order.columns]) {
                return None;
            }
            placement.picked_rows = self.upload_words(rows.indices().map(|row| row as u32));
            placement.picked_columns =
                self.upload_words(columns.indices().map(|at| order.unrolled(at) as u32));
            placement.outputs = outputs as u32;
        }
        self.task.placement = placement;
        Some(())
    }

    fn bitmap(&mut self, bytes: &'a [u8]) {
        let (pieces, rest) = bytes.as_chunks::<{ RANK_SPACING / 8 }>();
        let ranks = pieces.iter().scan(0, |rank, piece| {
            *rank += u128::from_ne_bytes(*piece).count_ones();
            Some(*rank)
        });
        self.task.placement.ranks = self.upload_words([0].into_iter().chain(ranks));
        self.task.placement.bitmap = self.upload(bytes, RANK_SPACING / 32 - rest.len().div_ceil(4));
    }

    fn simple(&mut self, code: &Simple) -> Option<()> {
        let task = &mut self.task;
        (task.kind, task.width, task.first_bit) = (Kind::SIMPLE, code.width, 8 * code.start as u32);
        if code.width == 0 {
            // Adding a negative zero changes no reference, not even a negative zero.
            task.binary = -0.0;
        }
        // Hardware differs in which NaN an operation gives.
        (code.width <= u32::BITS && !(task.reference * task.decimal).is_nan()).then_some(())
    }

    fn complex(&mut self, code: &Complex, job: &Job<'_>) -> Option<()> {
        let (groups, count) = (code.groups(job).ok()?, self.task.count);
        if groups.count > job.count || (groups.is_unsigned() && groups.missing.codes > 0) {
            return None;
        }
        let ([first, second, _], group_count) = (groups.differencing.seeds(), groups.count as u32);
        self.task.complex = task::Complex {
            groups: group_count,
            last_length: code.last_length,
            missing_codes: groups.missing.codes,
            order: groups.differencing.order as u32,
            bias: groups.differencing.bias,
            seeds: [first, second],
            columns: [code.references, code.widths, code.lengths].map(|column| task::Column {
                bit: 8 * column.start as u32,
                width: column.width,
                base: column.base,
                increment: column.increment,
            }),
            group_tiles: self.scratch(TILE_WORDS * group_count.div_ceil(TILE)),
            group_table: self.scratch(GROUP_WORDS * (group_count + 1)),
            value_tiles: self.scratch(TILE_WORDS * (count.div_ceil(TILE) + 1)),
        };
        self.task.integers = self.scratch(count.next_multiple_of(TILE));
        let task = &mut self.task;
        (task.kind, task.is_signed) = (Kind::COMPLEX, (!groups.is_unsigned()).into());
        task.first_bit = groups.first_bit as u32;
        Some(())
    }

    fn ccsds(&mut self, code: &Ccsds, job: &Job<'_>) -> Option<()> {
        if !matches!(code.block_size, 8 | 16 | 32 | 64) {
            return None;
        }
        let (starts, block_size) = (code.interval_starts(job).ok()?, code.block_size as u32);
        // The CPU decoder judges whether more than this after the last value is padding or damage.
        let rest = job.whole().ok()?.get(starts.last()? / 8 + USUAL_TRAILER..).unwrap_or_default();
        if rest.iter().any(|&byte| byte != 0) {
            return None;
        }
        let blocks = self.task.count.div_ceil(block_size);
        self.task.ccsds = task::Ccsds {
            option_width: code.option_width,
            block_size,
            interval_blocks: code.interval_blocks as u32,
            preprocessed: code.preprocessed.into(),
            sign_bit: u32::from(code.signed) << (code.width - 1),
            padded: code.padded.into(),
            interval_starts: self.upload_words(starts.into_iter().map(|bit| bit as u32)),
            block_starts: self.scratch(blocks),
        };
        self.task.integers = self.scratch(blocks * block_size);
        (self.task.kind, self.task.width) = (Kind::CCSDS, code.width);
        Some(())
    }
}
