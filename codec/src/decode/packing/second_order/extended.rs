//! ECMWF's general extended form, with a table of lengths and spatial differencing up to order 3.
//!
//! The tables follow one another. GRIB1's pointers to them are too narrow for large fields.

use super::super::complex::{Column, Differencing, Groups, Missing, Tables};
use super::super::{simple, width};
use super::{BOUSTROPHEDONIC, DIFFERENCING_ORDER, column, group_count};
use crate::decode::bits;
use crate::decode::sink::{Job, Packing, Scale, Sink};
use crate::message::{Headers, Octets};
use crate::{Error, Result};

struct Extended {
    scale: Scale,
    groups: usize,
    widths: Column,
    lengths: Column,
    references: Column,
    differencing: Differencing,
    boustrophedonic: bool,
}

pub(super) fn parse_grib1(headers: &Headers<'_>, flags: u8) -> Result<Box<dyn Packing>> {
    let section = &headers.representation;
    let (differencing, start) = differencing(section, flags & DIFFERENCING_ORDER, 26)?;
    let (groups, reversed) = (group_count(section)?, flags & BOUSTROPHEDONIC != 0);
    Extended::boxed(headers, groups, start, [22, 23, 11], differencing, reversed)
}

pub(crate) fn parse_grib2(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let section = &headers.representation;
    let has_flags = section.u16(10)? == 50002;
    // Template 5.50001 stops after the width if the field is constant.
    if section.u8(20)? == 0 && (!has_flags || section.u32(22)? == 0) {
        return simple::parse(headers);
    }
    let order_octet = 32 + usize::from(has_flags);
    let (differencing, _) = differencing(section, section.u8(order_octet)?, order_octet + 1)?;
    let reversed = has_flags && section.u8(32)? & 0x80 != 0;
    Extended::boxed(headers, section.u32(22)? as usize, 0, [30, 31, 21], differencing, reversed)
}

/// Reads the width at `octet`, and the first values and the bias after it. Also gives the last octet.
fn differencing(section: &Octets<'_>, order: u8, octet: usize) -> Result<(Differencing, usize)> {
    let mut differencing = Differencing { order: order.into(), ..Differencing::default() };
    if order == 0 {
        return Ok((differencing, octet - 1));
    }
    let first = differencing.first.get_mut(..order.into());
    let first = first.ok_or_else(|| Error::damaged(format!("spatial differencing has order {order}")))?;
    let width = width(section, octet)?;
    let bytes = section.slice(octet + 1, ((first.len() + 1) * width as usize).div_ceil(8))?;
    bits::unpack_singly(bytes, 0, width, first);
    let bias = bits::read(bytes, first.len() * width as usize, width);
    let magnitude = bias & bits::ones(width) >> 1;
    differencing.bias = if magnitude == bias { magnitude as i32 } else { -(magnitude as i32) };
    Ok((differencing, octet + bytes.len()))
}

impl Extended {
    /// `width_octets` give the bits of the widths, lengths and references, whose tables lie from `start`.
    fn boxed(
        headers: &Headers<'_>,
        groups: usize,
        start: usize,
        width_octets: [usize; 3],
        differencing: Differencing,
        boustrophedonic: bool,
    ) -> Result<Box<dyn Packing>> {
        let table =
            |start, which: usize| Ok(column(start, width(&headers.representation, width_octets[which])?));
        let widths: Column = table(start, 0)?;
        let lengths = table(widths.bytes_of(&(0..groups)).end, 1)?;
        let references = table(lengths.bytes_of(&(0..groups)).end, 2)?;
        let scale = Scale::parse(headers)?;
        Ok(Box::new(Self { scale, groups, widths, lengths, references, differencing, boustrophedonic }))
    }

    fn values_start(&self) -> usize {
        self.references.bytes_of(&(0..self.groups)).end
    }
}

impl Tables for Extended {
    /// The first values of the differencing are in no stored group, so group 0 makes room for them.
    fn read(&self, job: &Job<'_>, first: usize, mut tables: [&mut [u32]; 3]) -> Result<()> {
        let columns =
            [(self.references, 0), (self.widths, 0), (self.lengths, self.differencing.order as u32)];
        for (table, (column, added)) in tables.iter_mut().zip(columns) {
            if first == 0 {
                table[0] = added;
                column.read(job, 0, &mut table[1..])?;
            } else {
                column.read(job, first - 1, table)?;
            }
        }
        Ok(())
    }
}

impl Packing for Extended {
    fn scale(&self) -> Scale {
        self.scale
    }

    fn reverses_odd_lines(&self) -> bool {
        self.boustrophedonic
    }

    fn check(&self, count: usize, length: u64) -> Result<()> {
        let groups = self.groups;
        if count > 0 && (self.values_start() as u64 > length || groups > count + 8 * length as usize) {
            return Err(Error::damaged(format!(
                "{groups} groups do not fit {count} values in {length} octets"
            )));
        }
        Ok(())
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let groups = Groups {
            tables: self,
            count: 1 + self.groups,
            first_bit: 8 * self.values_start(),
            differencing: self.differencing,
            missing: Missing { codes: 0, reference_width: self.references.width },
            scale: self.scale,
        };
        groups.unpack(&Job { seek_points: &[], ..job.clone() }, sink)
    }
}
