//! A few hundred groups at a time: their checked tables, and the kernel that unpacks their values.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::walk::{Groups, Missing};
use crate::decode::bits::{self, MAX_VECTOR_WIDTH, Pattern, WINDOW};
use crate::decode::simd::{Aligned, LANES, Vector, dispatch};
use crate::decode::sink::{BLOCK, Job, MISSING};
use crate::{Error, Result};

pub(super) const BATCH: usize = 256;
/// The values written for every group, however short, since a loop's end is a mispredicted branch.
const STRIDE: usize = 2 * LANES;
/// The length from which a group of equal values is worth passing on as a run.
pub(super) const LONG_RUN: usize = 512;

/// Room for a block of values and for what the last group writes past its end.
pub(super) type Buffer = Aligned<[u32; BLOCK + 2 * STRIDE]>;

/// Where the reference, width and length of each group come from.
pub(crate) trait Tables: Sync {
    /// Fills the references, widths and lengths, which are equally many, from group `first` on.
    fn read(&self, job: &Job<'_>, first: usize, columns: [&mut [u32]; 3]) -> Result<()>;
}

/// The start of a group.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    /// The number of values before it.
    pub(super) value: usize,
    pub(super) group: usize,
    /// Where its values start in the data.
    pub(super) bit: usize,
}

pub(super) struct Batch {
    /// With the bias added.
    pub(super) references: Aligned<[u32; BATCH]>,
    pub(super) widths: Aligned<[u32; BATCH]>,
    pub(super) lengths: Aligned<[u32; BATCH]>,
    /// The lowest packed value that is missing.
    pub(super) limits: Aligned<[u32; BATCH]>,
    pub(super) count: usize,
    widest: u32,
    has_missing: bool,
}

/// How far a batch has been unpacked.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub(super) group: usize,
    pub(super) bit: usize,
    /// The values in the buffer.
    pub(super) filled: usize,
}

impl Batch {
    pub(super) fn new() -> Self {
        let zeros = Aligned([0; BATCH]);
        Self { references: zeros, widths: zeros, lengths: zeros, limits: zeros, count: 0, widest: 0, has_missing: false }
    }

    /// Reads and checks the groups from `start`, up to `end_group` at most. Returns where they end.
    pub(super) fn read(&mut self, groups: &Groups<'_>, job: &Job<'_>, start: Position, end_group: usize) -> Result<Position> {
        let count = BATCH.min(end_group - start.group);
        let columns = [&mut self.references, &mut self.widths, &mut self.lengths];
        groups.tables.read(job, start.group, columns.map(|column| &mut column.0[..count]))?;
        (self.count, self.has_missing) = (count, groups.missing.codes > 0);
        let (values, bits) = dispatch!(simd => self.prepare(groups.missing, groups.differencing.bias));
        // Wider values could be mistaken for the mark of a missing one.
        let max_width = if self.has_missing { u32::BITS - 2 } else { u32::BITS };
        if self.widest > max_width {
            return Err(Error::damaged(format!("a group has {} bits a value", self.widest)));
        }
        let end = Position { value: start.value + values, group: start.group + count, bit: start.bit + bits };
        if end.value > job.count || (end.group == groups.count && end.value < job.count) {
            return Err(Error::damaged(format!("the groups' lengths do not add up to {} values", job.count)));
        }
        if end.bit > 8 * job.length() {
            return Err(crate::decode::sink::cut_short());
        }
        Ok(end)
    }

    /// Works out the limits and adds the bias. Returns the numbers of values and of bits.
    #[inline(always)]
    fn prepare(&mut self, missing: Missing, bias: i32) -> (usize, usize) {
        let count = self.count.min(BATCH);
        let (references, widths) = (&mut self.references.0[..count], &self.widths.0[..count]);
        if missing.codes > 0 {
            let missing_reference = bits::ones(missing.reference_width).saturating_sub(missing.codes - 1);
            for ((limit, &reference), &width) in self.limits.0.iter_mut().zip(&*references).zip(widths) {
                let packed_limit = 1u32.wrapping_shl(width).wrapping_sub(missing.codes);
                *limit = if width == 0 { u32::from(reference < missing_reference) } else { packed_limit };
            }
        }
        let (mut values, mut bits, mut widest) = (0u64, 0u64, 0);
        for ((reference, &width), &length) in references.iter_mut().zip(widths).zip(&self.lengths.0) {
            *reference = reference.wrapping_add_signed(bias);
            values = values.wrapping_add(length.into());
            bits = bits.wrapping_add(u64::from(length).wrapping_mul(width.into()));
            widest = widest.max(width);
        }
        self.widest = widest;
        (values as usize, bits as usize)
    }

    /// The one value of a group that has no width.
    pub(super) fn constant(&self, group: usize) -> u32 {
        if self.has_missing && self.limits.0[group] == 0 { MISSING as u32 } else { self.references.0[group] }
    }

    /// Unpacks groups up to `end`, but stops before one that does not fit or is a long run.
    pub(super) fn unpack(&self, bytes: &[u8], cursor: Cursor, end: usize, buffer: &mut Buffer) -> Cursor {
        let groups = cursor.group..end;
        if self.widest > MAX_VECTOR_WIDTH {
            self.unpack_singly(bytes, cursor, groups, buffer)
        } else if self.has_missing {
            dispatch!(simd => self.unpack_vectors::<_, true>(simd, bytes, cursor, groups, buffer))
        } else {
            dispatch!(simd => self.unpack_vectors::<_, false>(simd, bytes, cursor, groups, buffer))
        }
    }

    #[inline(always)]
    fn unpack_vectors<S: Simd, const GAPS: bool>(
        &self,
        simd: S,
        bytes: &[u8],
        Cursor { mut bit, mut filled, .. }: Cursor,
        groups: Range<usize>,
        buffer: &mut Buffer,
    ) -> Cursor {
        let mut spare = [0; 2 * WINDOW];
        for group in groups.start..groups.end.min(BATCH) {
            let (width, length) = (self.widths.0[group], self.lengths.0[group] as usize);
            let (mut at, mut place, end) = (bit / 8, filled, filled + length);
            if end > BLOCK || (length >= LONG_RUN && width == 0) {
                return Cursor { group, bit, filled };
            }
            let pattern = Pattern::new(simd, bit, width);
            let reference = Vector::splat(simd, self.references.0[group]);
            let limit = Vector::splat(simd, self.limits.0[group]).cast_signed();
            loop {
                let window = bits::window(bytes, at, &mut spare);
                let out = &mut buffer.0[place..place + STRIDE];
                for (half, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                    let window = window[half * pattern.stride()..].first_chunk().expect("widths are small");
                    let packed = pattern.unpack(window);
                    let mut values = packed + reference;
                    if GAPS {
                        values = packed.cast_signed().simd_lt(limit).select(values, Vector::splat(simd, MISSING as u32));
                    }
                    values.store_array(out);
                }
                (at, place) = (at + 2 * pattern.stride(), place + STRIDE);
                if place >= end {
                    break;
                }
            }
            (bit, filled) = (bit + length * width as usize, end);
        }
        Cursor { group: groups.end, bit, filled }
    }

    fn unpack_singly(&self, bytes: &[u8], mut cursor: Cursor, groups: Range<usize>, buffer: &mut Buffer) -> Cursor {
        for group in groups {
            let (width, length) = (self.widths.0[group], self.lengths.0[group] as usize);
            let Some(out) = buffer.0[..BLOCK].get_mut(cursor.filled..cursor.filled + length) else { break };
            bits::unpack_singly(bytes, cursor.bit, width, out);
            for value in out {
                let missing = self.has_missing && *value >= self.limits.0[group];
                *value = if missing { MISSING as u32 } else { value.wrapping_add(self.references.0[group]) };
            }
            cursor = Cursor { group: group + 1, bit: cursor.bit + length * width as usize, filled: cursor.filled + length };
        }
        cursor
    }
}
