//! WMO's forms, in which each row is a group or a secondary bitmap marks where groups start.

use std::ops::Range;

use super::super::complex::{Column, Differencing, Groups, Missing, Tables};
use super::super::{count_set, width};
use super::{BOUSTROPHEDONIC, SECONDARY_BITMAP, VARYING_WIDTHS, column, group_count};
use crate::decode::bits;
use crate::decode::sink::{Job, Packing, Scale, Sink, cut_short};
use crate::grid::PointOrder;
use crate::message::Headers;
use crate::{Error, Result};

/// The octets of the BDS before the widths.
const HEADER: usize = 21;

struct Standard {
    scale: Scale,
    groups: usize,
    widths: Column,
    /// Where the widths end, and the secondary bitmap starts if there is one.
    widths_end: usize,
    reference_width: u32,
    /// The octets at which the references and the values are said to start.
    pointers: [u16; 2],
    /// The grid, if its lines are the groups.
    lines: Option<PointOrder>,
    boustrophedonic: bool,
}

pub(super) fn parse(headers: &Headers<'_>, flags: u8, order: &PointOrder) -> Result<Box<dyn Packing>> {
    let section = &headers.representation;
    let groups = group_count(section)?;
    let (widths, widths_end) = if flags & VARYING_WIDTHS == 0 {
        (Column { base: width(section, HEADER + 1)?, ..column(HEADER, 0) }, HEADER + 1)
    } else {
        (column(HEADER, u8::BITS), HEADER + groups)
    };
    let has_marks = flags & SECONDARY_BITMAP != 0;
    Ok(Box::new(Standard {
        scale: Scale::parse(headers)?,
        groups,
        widths,
        widths_end,
        reference_width: width(section, 11)?,
        pointers: [section.u16(12)?, section.u16(15)?],
        lines: (!has_marks).then(|| order.clone()),
        boustrophedonic: has_marks && flags & BOUSTROPHEDONIC != 0,
    }))
}

/// Where a part starts: at its pointer, unless that lies before the `earliest` place because it overflowed.
fn start_of(pointer: u16, earliest: usize) -> usize {
    usize::from(pointer).saturating_sub(1).max(earliest)
}

/// The number of coded values in each stored line.
fn line_lengths(order: &PointOrder, bitmap: Option<&[u8]>) -> Result<Vec<u32>> {
    let mut lengths = match &order.line_lengths {
        Some(lengths) => lengths.to_vec(),
        None if order.column_major => vec![order.rows as u32; order.columns],
        None => vec![order.columns as u32; order.rows],
    };
    if let Some(bitmap) = bitmap {
        let mut line: Range<usize> = 0..0;
        for length in &mut lengths {
            line = line.end..line.end + *length as usize;
            *length = count_set(bitmap, line.clone())? as u32;
        }
    }
    Ok(lengths)
}

/// The distance from each of the first `count` bits that is set to the next, or to the end.
fn marked_lengths(marks: &[u8], count: usize) -> Result<Vec<u32>> {
    if bits::read(marks, 0, 1) == 0 {
        return Err(Error::damaged("the secondary bitmap does not start a group at the first value"));
    }
    let (mut lengths, mut mark) = (Vec::new(), 0);
    let mut next = 1;
    while next < count {
        let gap = bits::read(marks, next, u32::BITS).leading_zeros();
        next += gap as usize;
        if gap < u32::BITS && next < count {
            lengths.push((next - mark) as u32);
            (mark, next) = (next, next + 1);
        }
    }
    lengths.push((count - mark) as u32);
    Ok(lengths)
}

struct StandardTables {
    references: Column,
    widths: Column,
    lengths: Vec<u32>,
}

impl Tables for StandardTables {
    fn read(
        &self,
        job: &Job<'_>,
        first: usize,
        [references, widths, lengths]: [&mut [u32]; 3],
    ) -> Result<()> {
        lengths.copy_from_slice(&self.lengths[first..][..lengths.len()]);
        self.references.read(job, first, references)?;
        self.widths.read(job, first, widths)
    }
}

impl Packing for Standard {
    fn scale(&self) -> Scale {
        self.scale
    }

    fn reverses_odd_lines(&self) -> bool {
        self.boustrophedonic
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let (lengths, earliest) = if let Some(order) = &self.lines {
            (line_lengths(order, job.bitmap)?, self.widths_end)
        } else {
            let marks = self.widths_end..self.widths_end + job.count.div_ceil(8);
            (marked_lengths(job.whole()?.get(marks.clone()).ok_or_else(cut_short)?, job.count)?, marks.end)
        };
        let count = self.groups;
        if lengths.len() != count {
            return Err(Error::damaged(format!(
                "the field has {} groups, but states {count}",
                lengths.len()
            )));
        }
        let references = column(start_of(self.pointers[0], earliest), self.reference_width);
        let groups = Groups {
            tables: &StandardTables { references, widths: self.widths, lengths },
            count,
            first_bit: 8 * start_of(self.pointers[1], references.bytes_of(&(0..count)).end),
            differencing: Differencing::default(),
            missing: Missing { codes: 0, reference_width: references.width },
            scale: self.scale,
        };
        groups.unpack(&Job { seek_points: &[], ..job.clone() }, sink)
    }
}
