//! A few hundred groups at a time: their checked tables, and the kernel that unpacks their values.

use fearless_simd::prelude::*;

use super::walk::{Groups, Missing};
use crate::decode::bits::{self, MAX_VECTOR_WIDTH, WINDOW};
use crate::decode::lane::{Lane, SHORT_WIDTH};
use crate::decode::simd::{Aligned, dispatch};
use crate::decode::sink::{BLOCK, Job, MISSING};
use crate::{Error, Result};

pub(super) const BATCH: usize = 256;
/// The mean length from which every group gets two vectors of narrow values, and not one.
const LONG_MEAN: usize = 26;
/// The length from which a group is unpacked in pieces, or passed on as a run if its values are equal.
pub(super) const LONG_RUN: usize = 512;
/// The bytes past a group that unpacking it may read.
const OVERREAD: usize = 2 * WINDOW;

/// Room for a block of values, the group that overfills it, and what that writes past its end. Narrow
/// values take half.
pub(super) type Buffer = Aligned<[u32; BLOCK + LONG_RUN + 2 * u16::LANES]>;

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
    /// The highest packed value that is not missing; -1 if all are.
    pub(super) limits: Aligned<[u32; BATCH]>,
    pub(super) count: usize,
    widest: u32,
    has_missing: bool,
    /// Whether the groups unpack to `i16`, which they do if none can leave its range.
    pub(super) is_narrow: bool,
    /// Whether every group gets two vectors.
    is_long: bool,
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
        Self {
            references: zeros,
            widths: zeros,
            lengths: zeros,
            limits: zeros,
            count: 0,
            widest: 0,
            has_missing: false,
            is_narrow: false,
            is_long: false,
        }
    }

    /// Reads and checks the groups from `start`, up to `end_group` at most. Returns where they end.
    pub(super) fn read(
        &mut self,
        groups: &Groups<'_>,
        job: &Job<'_>,
        start: Position,
        end_group: usize,
    ) -> Result<Position> {
        let count = BATCH.min(end_group - start.group);
        let columns = [&mut self.references, &mut self.widths, &mut self.lengths];
        groups.tables.read(job, start.group, columns.map(|column| &mut column.0[..count]))?;
        (self.count, self.has_missing) = (count, groups.missing.codes > 0);
        let (values, bits) = dispatch!(simd => self.prepare(groups.missing, groups.differencing.bias));
        self.is_narrow &= self.widest <= u16::MAX_WIDTH && !groups.is_unsigned();
        self.is_long = !self.is_narrow || values > LONG_MEAN * count;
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
                let lowest_missing =
                    if width == 0 { u32::from(reference < missing_reference) } else { packed_limit };
                *limit = lowest_missing.wrapping_sub(1);
            }
        }
        let lengths = &self.lengths.0[..count];
        let [mut values, mut bit_count, mut longest, mut max_width, mut reach] = [0u32; 5];
        for ((reference, &width), &length) in references.iter_mut().zip(widths).zip(lengths) {
            *reference = reference.wrapping_add_signed(bias);
            (values, bit_count) =
                (values.wrapping_add(length), bit_count.wrapping_add(length.wrapping_mul(width)));
            (longest, max_width) = (longest | length, max_width.max(width));
            let lowest = reference.wrapping_add(i16::MAX as u32);
            reach |= lowest | lowest.wrapping_add(1 << (width % u32::BITS));
        }
        (self.widest, self.is_narrow) = (max_width, reach >> u16::BITS == 0);
        if longest >> u16::BITS == 0 {
            return (values as usize, bit_count as usize);
        }
        let bits_of = |(&length, &width): (&u32, &u32)| length as usize * width.min(u32::BITS) as usize;
        (lengths.iter().map(|&length| length as usize).sum(), lengths.iter().zip(widths).map(bits_of).sum())
    }

    /// The one value of a group that has no width.
    pub(super) fn constant(&self, group: usize) -> u32 {
        if self.has_missing && self.limits.0[group] == u32::MAX {
            MISSING as u32
        } else {
            self.references.0[group]
        }
    }

    /// Unpacks groups up to `end`, but stops once the block is overfilled or before a long group.
    pub(super) fn unpack(&self, bytes: &[u8], cursor: Cursor, end: usize, buffer: &mut Buffer) -> Cursor {
        if self.widest > MAX_VECTOR_WIDTH {
            return self.unpack_singly(bytes, cursor, end, buffer);
        }
        let cursor = self.unpack_far_from_end(bytes, cursor, end, buffer);
        if cursor.group == end || cursor.filled > BLOCK || self.lengths.0[cursor.group] as usize >= LONG_RUN {
            return cursor;
        }
        let (rest, bit) = (bytes.get(cursor.bit / 8..).unwrap_or_default(), cursor.bit % 8);
        let padded =
            self.unpack_far_from_end(&[rest, &[0; OVERREAD]].concat(), Cursor { bit, ..cursor }, end, buffer);
        Cursor { bit: cursor.bit - bit + padded.bit, ..padded }
    }

    /// [`Self::unpack`], which also stops before a group within [`OVERREAD`] of the end of `bytes`.
    fn unpack_far_from_end(&self, bytes: &[u8], cursor: Cursor, end: usize, buffer: &mut Buffer) -> Cursor {
        match (self.is_narrow, self.widest <= SHORT_WIDTH) {
            (true, true) => self.unpack_in::<u16, true>(bytes, cursor, end, buffer),
            (true, false) => self.unpack_in::<u16, false>(bytes, cursor, end, buffer),
            (false, _) => self.unpack_in::<u32, false>(bytes, cursor, end, buffer),
        }
    }

    fn unpack_in<L: Lane, const SHORT: bool>(
        &self,
        bytes: &[u8],
        cursor: Cursor,
        end: usize,
        buffer: &mut Buffer,
    ) -> Cursor {
        if self.has_missing {
            dispatch!(simd => self.unpack_vectors::<_, L, SHORT, true>(simd, bytes, cursor, end, buffer))
        } else {
            dispatch!(simd => self.unpack_vectors::<_, L, SHORT, false>(simd, bytes, cursor, end, buffer))
        }
    }

    /// Writes a vector or two for every group, however short, since a loop's end is a mispredicted branch.
    #[inline(always)]
    fn unpack_vectors<S: Simd, L: Lane, const SHORT: bool, const GAPS: bool>(
        &self,
        simd: S,
        bytes: &[u8],
        Cursor { mut group, mut bit, mut filled }: Cursor,
        end: usize,
        buffer: &mut Buffer,
    ) -> Cursor {
        let buffer = bytemuck::cast_slice_mut::<_, L>(&mut buffer.0);
        let is_long = self.is_long || L::MAX_WIDTH == MAX_VECTOR_WIDTH;
        let (least, end) = (if is_long { 2 * L::LANES } else { L::LANES }, end.min(BATCH));
        'groups: while group < end && filled <= BLOCK {
            let (width, length) = (self.widths.0[group], self.lengths.0[group] as usize);
            let unpacker = Unpacker::<S, L, SHORT, GAPS> {
                pattern: L::pattern(simd, bit, width),
                step: width as usize % L::BITS * L::LANES / 8,
                reference: L::Vector::splat(simd, L::truncate(self.references.0[group])),
                limit: L::Vector::splat(simd, L::truncate(self.limits.0[group])),
            };
            if !unpacker.write(bytes, bit / 8, is_long, &mut buffer[filled..]) {
                break;
            }
            if length > least {
                if length >= LONG_RUN {
                    break;
                }
                let (mut done, mut at) = (least, bit / 8 + least / L::LANES * unpacker.step);
                while done < length {
                    if !unpacker.write(bytes, at, true, &mut buffer[filled + done..]) {
                        break 'groups;
                    }
                    (done, at) = (done + 2 * L::LANES, at + 2 * unpacker.step);
                }
            }
            (group, bit, filled) = (group + 1, bit + length * width as usize, filled + length);
        }
        Cursor { group, bit, filled }
    }

    fn unpack_singly(&self, bytes: &[u8], mut cursor: Cursor, end: usize, buffer: &mut Buffer) -> Cursor {
        for group in cursor.group..end {
            let (width, length) = (self.widths.0[group], self.lengths.0[group] as usize);
            if cursor.filled > BLOCK || length >= LONG_RUN {
                break;
            }
            let out = &mut buffer.0[cursor.filled..cursor.filled + length];
            bits::unpack_singly(bytes, cursor.bit, width, out);
            for value in out {
                let missing = self.has_missing && *value as i32 > self.limits.0[group] as i32;
                *value = if missing { MISSING as u32 } else { value.wrapping_add(self.references.0[group]) };
            }
            cursor = Cursor {
                group: group + 1,
                bit: cursor.bit + length * width as usize,
                filled: cursor.filled + length,
            };
        }
        cursor
    }
}

/// What unpacks one group.
struct Unpacker<S: Simd, L: Lane, const SHORT: bool, const GAPS: bool> {
    pattern: L::Pattern<S>,
    /// The bytes from one vector to the next.
    step: usize,
    reference: L::Vector<S>,
    limit: L::Vector<S>,
}

impl<S: Simd, L: Lane, const SHORT: bool, const GAPS: bool> Unpacker<S, L, SHORT, GAPS> {
    /// Writes one vector or `two` from byte `at`, unless that is too near the end. Returns whether it did.
    #[inline(always)]
    fn write(&self, bytes: &[u8], at: usize, two: bool, out: &mut [L]) -> bool {
        let Some(window) = bytes.get(at..at.wrapping_add(OVERREAD)).and_then(<[u8]>::first_chunk::<OVERREAD>)
        else {
            return false;
        };
        let (first, second) = out[..2 * L::LANES].split_at_mut(L::LANES);
        self.vector(window).store_slice(first);
        if two {
            self.vector(&window[self.step..]).store_slice(second);
        }
        true
    }

    #[inline(always)]
    fn vector(&self, window: &[u8]) -> L::Vector<S> {
        let packed = L::unpack::<S, SHORT>(&self.pattern, window.first_chunk().expect("widths are small"));
        let values = packed + self.reference;
        if !GAPS {
            return values;
        }
        let missing = packed.cast_signed().simd_gt(self.limit.cast_signed());
        missing.select(L::Vector::splat(values.token(), L::SIGN), values)
    }
}
