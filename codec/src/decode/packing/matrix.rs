//! A matrix of simply packed values at each point: template 5.1 and its GRIB1 form.
//!
//! ECMWF's wave spectra have this header but one value at each point, and so are simple packing.
//! In a true matrix the bitmap has a bit for each point, and a secondary bitmap may have one for
//! each cell of the points that it keeps. That one comes before the values, except in ecCodes'
//! variant of template 5.1, which lacks octet 21 and ends with it.

use std::ops::Range;

use super::simple::Simple;
use crate::decode::bits;
use crate::decode::sink::{BLOCK, Job, Packing, Scale, Sink, cut_short};
use crate::grid::{matrix_flag_octet, values_per_point};
use crate::message::{Headers, Octets};
use crate::{Error, Result};

/// Where template 5.1 says whether there is a secondary bitmap.
const STANDARD_FLAG_OCTET: usize = 22;
/// GRIB1's flags in octet 14, from code table 11.
const MATRIX: u8 = 0x40;
const SECONDARY_BITMAP: u8 = 0x20;
/// The flag that ECMWF's encoders set for both.
const ECMWF_MATRIX: u8 = 0x08;

enum SecondaryBitmap {
    Absent,
    BeforeValues,
    InHeader(Vec<u8>),
}

struct Matrices {
    /// Its `start` is that of the secondary bitmap, if that comes first.
    values: Simple,
    cells: usize,
    bitmap: Option<Range<u64>>,
    secondary: SecondaryBitmap,
}

pub(super) fn parse_grib1(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let section = &headers.representation;
    let start = 24 + coefficient_bytes(section, 20)?;
    let values = Simple { start, ..Simple::parse(headers)? };
    let flags = section.u8(14)?;
    if flags & (MATRIX | ECMWF_MATRIX) == 0 {
        return Ok(Box::new(values));
    }
    let secondary = match flags & (SECONDARY_BITMAP | ECMWF_MATRIX) {
        0 => SecondaryBitmap::Absent,
        _ => SecondaryBitmap::BeforeValues,
    };
    Ok(Matrices::boxed(headers, values, secondary))
}

pub(super) fn parse_grib2(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let (section, values) = (&headers.representation, Simple::parse(headers)?);
    let flag = matrix_flag_octet(section);
    let secondary = match (section.u8(flag)?, flag) {
        (1, STANDARD_FLAG_OCTET) => SecondaryBitmap::BeforeValues,
        (1, _) => {
            let start = flag + 14 + coefficient_bytes(section, flag + 10)?;
            SecondaryBitmap::InHeader(section.bytes.get(start..).unwrap_or_default().to_vec())
        }
        _ if values_per_point(headers) > 1 => SecondaryBitmap::Absent,
        _ => return Ok(Box::new(values)),
    };
    Ok(Matrices::boxed(headers, values, secondary))
}

/// The length of the lists that define the matrix's coordinates, whose first count is at `octet`.
fn coefficient_bytes(section: &Octets<'_>, octet: usize) -> Result<usize> {
    Ok(size_of::<f32>() * (usize::from(section.u8(octet)?) + usize::from(section.u8(octet + 2)?)))
}

impl Matrices {
    fn boxed(headers: &Headers<'_>, values: Simple, secondary: SecondaryBitmap) -> Box<dyn Packing> {
        Box::new(Self { values, cells: values_per_point(headers), bitmap: headers.bitmap.clone(), secondary })
    }
}

/// A bitmap that is known to be long enough; `None` keeps everything.
#[derive(Clone, Copy)]
struct Mask<'a>(Option<&'a [u8]>);

impl<'a> Mask<'a> {
    /// The mask, and how many of its `length` places it keeps.
    fn new(bytes: Option<&'a [u8]>, length: usize) -> Result<(Self, usize)> {
        let kept = bytes.map_or(Ok(length), |bytes| super::count_set(bytes, 0..length))?;
        Ok((Self(bytes), kept))
    }

    fn keeps(self, place: usize) -> bool {
        self.0.is_none_or(|bytes| bytes[place / 8] << (place % 8) >= 0x80)
    }
}

impl Packing for Matrices {
    fn scale(&self) -> Scale {
        self.values.scale
    }

    fn applies_bitmap(&self) -> bool {
        true
    }

    fn missing_ranges(&self, job: &Job<'_>) -> Result<Vec<Range<u64>>> {
        let needed = self.bitmap.iter().chain([&job.data]).filter(|range| !range.is_empty());
        Ok(needed.filter(|&range| job.held.range(range.clone()).is_none()).cloned().collect())
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        if !job.count.is_multiple_of(self.cells) {
            return Err(Error::damaged(format!(
                "the grid has no place for matrices of {} values",
                self.cells
            )));
        }
        let bitmap = self.bitmap.clone().map(|range| job.held.range(range).unwrap_or_default());
        let (points, matrices) = Mask::new(bitmap, job.count / self.cells)?;
        let mut data = job.whole()?.get(self.values.start..).ok_or_else(cut_short)?;
        let secondary = match &self.secondary {
            SecondaryBitmap::Absent => None,
            SecondaryBitmap::InHeader(bytes) => Some(bytes.as_slice()),
            SecondaryBitmap::BeforeValues => {
                data.split_off(..(matrices * self.cells).div_ceil(8)).or(Some(&[]))
            }
        };
        let (cells, count) = Mask::new(secondary, matrices * self.cells)?;
        Simple { start: 0, ..self.values }.check(count, data.len() as u64)?;

        let (Simple { scale, width, .. }, mut block) = (self.values, Vec::new());
        let (mut matrix, mut bit) = (0, 0);
        for point in 0..job.count / self.cells {
            if !points.keeps(point) {
                sink.run(point * self.cells, self.cells, f64::NAN);
                continue;
            }
            for first in (0..self.cells).step_by(BLOCK) {
                block.clear();
                block.resize(BLOCK.min(self.cells - first), f64::NAN);
                for (cell, value) in (matrix * self.cells + first..).zip(&mut block) {
                    if cells.keeps(cell) {
                        *value = scale.apply(bits::read_wide(data, bit, width) as f64);
                        bit += width as usize;
                    }
                }
                sink.reals(point * self.cells + first, &block);
            }
            matrix += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Sample, UNIT_SCALE, pack};
    use crate::ErrorKind;

    #[test]
    fn matrices_round_trip_through_both_bitmaps() {
        let mut random = fastrand::Rng::with_seed(1);
        for (points, rows, columns) in [(9, 2, 3), (40, 1, 5), (3, 50, 50)] {
            let cells = usize::from(rows) * usize::from(columns);
            let primary: Vec<u32> = (0..points).map(|point| u32::from(point % 3 != 1)).collect();
            let (mut secondary, mut integers, mut expected) = (Vec::new(), Vec::new(), Vec::new());
            for place in 0..points * cells {
                let value = (primary[place / cells] == 1 && random.bool()).then(|| random.u32(..2048));
                secondary.extend((primary[place / cells] == 1).then_some(u32::from(value.is_some())));
                integers.extend(value);
                expected.push(value.map_or(f64::NAN, f64::from));
            }
            let (secondary, values) = (pack(&secondary, 1), pack(&integers, 11));
            // One coefficient for the first coordinate, and none for the second.
            let shape = [0, rows, 0, columns, 0, 1, 0, 0, 0, 0, 9, 9, 9, 9];
            let grib1 = |flags| {
                let body = [&[11, 0, 0, flags][..], &shape, &secondary, &values].concat();
                Sample::grib1(points * cells, 0x10, &body)
            };
            let parameters = [&UNIT_SCALE[..], &[11, 1, 0, 0, 0, 0], &shape, &secondary].concat();
            let eccodes = Sample::grib2(points * cells, 1, &parameters, values.clone());
            let parameters = [&UNIT_SCALE[..], &[11, 0, 1, 0, 0, 0, 0], &shape].concat();
            let standard = Sample::grib2(points * cells, 1, &parameters, [&secondary[..], &values].concat());
            for sample in [grib1(0x60), grib1(0x0c), eccodes, standard] {
                let mut sample = sample.shaped(points, cells).with_bitmap(&primary);
                sample.check(&expected);
                sample.data.pop();
                assert_eq!(sample.fault(), ErrorKind::Damaged);
            }
        }
    }
}
