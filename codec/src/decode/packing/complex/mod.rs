//! Complex packing, with and without spatial differencing: GRIB2's templates 5.2 and 5.3.
//!
//! The data holds the first values and the bias of the differences, three tables that give each
//! group's reference, width and length, and then the groups' values. [`Groups`] decodes those, and
//! also serves packings that differ only in their tables.

mod batch;
mod differences;
mod seek;
mod walk;

use std::ops::Range;

pub(crate) use batch::Tables;
pub(crate) use differences::Differencing;
pub(crate) use walk::{Groups, Missing};

use crate::decode::bits;
#[cfg(feature = "cuda")]
use crate::decode::sink::Coding;
use crate::decode::sink::{Job, Packing, Scale, Sink};
use crate::message::Headers;
use crate::{Error, Result};

/// A cutout that needs more than this many eighths of the values fetches the field in one round.
const NEARLY_ALL: usize = 7;

/// One table, in which a group's number is `base + increment * packed`.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// The bytes of the data before it.
    pub start: usize,
    /// The bits of each packed number.
    pub width: u32,
    pub base: u32,
    pub increment: u32,
}

impl Column {
    pub(crate) fn bytes_of(&self, groups: &Range<usize>) -> Range<usize> {
        let width = self.width as usize;
        self.start + groups.start * width / 8..self.start + (groups.end * width).div_ceil(8)
    }

    /// Saturates, so that a number too large is caught where it is used.
    pub(crate) fn read(&self, job: &Job<'_>, first: usize, out: &mut [u32]) -> Result<()> {
        let bytes = job.bytes(self.bytes_of(&(first..first + out.len())))?;
        let bit = first * self.width as usize % 8;
        let scaled = |packed: u32| u64::from(self.base) + u64::from(self.increment) * u64::from(packed);
        if u32::try_from(scaled(bits::ones(self.width))).is_ok() {
            bits::unpack_scaled(bytes, bit, self.width, (self.base, self.increment), out);
        } else {
            bits::unpack(bytes, bit, self.width, out);
            for number in out {
                *number = u32::try_from(scaled(*number)).unwrap_or(u32::MAX);
            }
        }
        Ok(())
    }
}

/// The parameters of a field in complex packing.
#[derive(Clone, Copy, Debug)]
pub struct Complex {
    pub(crate) scale: Scale,
    /// The number of groups; 0 in a constant field.
    pub(crate) groups: usize,
    pub references: Column,
    pub widths: Column,
    pub lengths: Column,
    /// The length of the last group, whatever the table says.
    pub last_length: u32,
    /// The bytes of the data before the groups' values.
    pub(crate) values_start: usize,
    pub(crate) missing: Missing,
    /// The order of spatial differencing: 0 to 2.
    pub(crate) order: usize,
    /// The bytes of each first value and of the bias.
    pub(crate) descriptor_bytes: usize,
}

pub(crate) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let complex = Complex::parse(headers)?;
    if complex.groups == 0 {
        return Ok(Box::new(super::simple::Simple { scale: complex.scale, width: 0, start: 0 }));
    }
    Ok(Box::new(complex))
}

impl Complex {
    pub(crate) fn parse(headers: &Headers<'_>) -> Result<Self> {
        let section = &headers.representation;
        let groups = section.u32(32)? as usize;
        let (mut order, mut descriptor_bytes) = (0, 0);
        if section.u16(10)? == 3 && groups > 0 {
            (order, descriptor_bytes) = (usize::from(section.u8(48)?), usize::from(section.u8(49)?));
        }
        if order > 2 || (order > 0 && descriptor_bytes > 8) {
            return Err(Error::damaged(format!(
                "spatial differencing has order {order} and descriptors of {descriptor_bytes} octets"
            )));
        }
        let mut start = if order == 0 { 0 } else { (order + 1) * descriptor_bytes };
        let mut column = |octet: usize, base: u32, increment: u32| {
            let column = Column { start, width: u32::from(section.u8(octet)?), base, increment };
            if column.width > u32::BITS && groups > 0 {
                return Err(Error::damaged(format!("a table of groups has {} bits a number", column.width)));
            }
            start = column.bytes_of(&(0..groups)).end;
            Ok(column)
        };
        let references = column(20, 0, 1)?;
        let widths = column(37, section.u8(36)?.into(), 1)?;
        let lengths = column(47, section.u32(38)?, section.u8(42)?.into())?;
        let codes = u32::from(section.u8(23)?);
        if codes > 2 && groups > 0 {
            return Err(Error::unsupported(format!(
                "missing value management {codes} is not in code table 5.5"
            )));
        }
        Ok(Self {
            scale: if groups == 0 { Scale::constant(headers)? } else { Scale::parse(headers)? },
            groups,
            references,
            widths,
            lengths,
            last_length: section.u32(43)?,
            values_start: start,
            missing: Missing { codes, reference_width: references.width },
            order,
            descriptor_bytes,
        })
    }

    /// The first values and the bias, from the start of the data.
    pub(crate) fn differencing(&self, job: &Job<'_>) -> Result<Differencing> {
        let bytes = job.bytes(0..self.references.start)?;
        let width = 8 * self.descriptor_bytes as u32;
        let mut differencing = Differencing { order: self.order, first: [0; 3], bias: 0 };
        if self.order == 0 || width == 0 {
            return Ok(differencing);
        }
        let descriptor = |index: usize| bits::read_wide(bytes, index * width as usize, width);
        for index in 0..self.order {
            differencing.first[index] = u32::try_from(descriptor(index))
                .map_err(|_| Error::damaged("a first value of the differences has more than 32 bits"))?;
        }
        let (bias, sign) = (descriptor(self.order), 1 << (width - 1));
        let magnitude = (bias & (sign - 1)) as i32;
        differencing.bias = if bias & sign == 0 { magnitude } else { magnitude.wrapping_neg() };
        Ok(differencing)
    }

    /// The groups, ready to decode. The start of the data must be held.
    pub fn groups(&self, job: &Job<'_>) -> Result<Groups<'_>> {
        Ok(Groups {
            tables: self,
            count: self.groups,
            first_bit: 8 * self.values_start,
            differencing: self.differencing(job)?,
            missing: self.missing,
            scale: self.scale,
        })
    }

    /// The parts of the data that describe `groups`.
    fn table_bytes(&self, groups: &Range<usize>) -> [Range<usize>; 3] {
        [self.references, self.widths, self.lengths].map(|column| column.bytes_of(groups))
    }

    /// The bits that describe one group.
    fn table_bits(&self) -> usize {
        (self.references.width + self.widths.width + self.lengths.width) as usize
    }
}

impl Tables for Complex {
    fn read(
        &self,
        job: &Job<'_>,
        first: usize,
        [references, widths, lengths]: [&mut [u32]; 3],
    ) -> Result<()> {
        self.references.read(job, first, references)?;
        self.widths.read(job, first, widths)?;
        self.lengths.read(job, first, lengths)?;
        if let Some(last) = lengths.get_mut(self.groups - 1 - first) {
            *last = self.last_length;
        }
        Ok(())
    }
}

impl Packing for Complex {
    fn scale(&self) -> Scale {
        self.scale
    }

    #[cfg(feature = "cuda")]
    fn coding(&self) -> Option<Coding<'_>> {
        Some(Coding::Complex(self))
    }

    fn check(&self, count: usize, length: u64) -> Result<()> {
        let groups = self.groups;
        // Groups may be empty, but not so many that walking them outlasts the field.
        if count > 0 && (self.values_start as u64 > length || groups > count + 8 * length as usize) {
            return Err(Error::damaged(format!(
                "the data section has {length} octets, too few for {groups} groups"
            )));
        }
        Ok(())
    }

    fn seek_points(&self, job: &Job<'_>, budget: usize) -> Result<Option<Vec<u8>>> {
        seek::points(&self.groups(job)?, job, budget, self.table_bits()).map(Some)
    }

    fn splits(&self) -> bool {
        true
    }

    fn split_points(&self, job: &Job<'_>, starts: &[usize]) -> Result<Vec<u8>> {
        if job.seek_points.is_empty() {
            seek::split_points(&self.groups(job)?, job, starts)
        } else {
            Ok(job.seek_points.to_vec())
        }
    }

    fn missing_ranges(&self, job: &Job<'_>) -> Result<Vec<Range<u64>>> {
        if job.whole().is_ok() {
            return Ok(Vec::new());
        }
        if !seek::Points::open(job.seek_points).is_empty() {
            let mut parts = Vec::new();
            parts.push(0..self.references.start);
            for stretch in seek::stretches(job, self.groups, 8 * self.values_start)? {
                parts.extend(self.table_bytes(&(stretch.start.group..stretch.end_group)));
                parts.push(stretch.start.bit / 8..stretch.end_bit.div_ceil(8));
            }
            return job.lacking(parts);
        }
        let needed = match self.order {
            0 => job.wanted.iter().map(Range::len).sum(),
            _ => job.wanted.last().map_or(0, |last| last.end),
        };
        if 8 * needed > NEARLY_ALL * job.count {
            return job.lacking(Some(0..job.length()));
        }
        let tables = job.lacking(Some(0..self.values_start))?;
        if tables.is_empty() { job.lacking(self.groups(job)?.value_bytes(job)?) } else { Ok(tables) }
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        self.groups(job)?.unpack(job, sink)
    }
}
