//! Simple packing: GRIB2's template 5.0 and GRIB1's plain grid-point data. Every value has one width.

use std::ops::Range;

use crate::decode::bits;
#[cfg(feature = "cuda")]
use crate::decode::sink::Coding;
use crate::decode::sink::{BLOCK, Job, Packed, Packing, Scale, Sink};
use crate::message::Headers;
use crate::{Error, Result};

/// The octets of GRIB1's BDS before its values.
const GRIB1_HEADER: usize = 11;
const MAX_WIDTH: u32 = 64;

/// The parameters of a field in simple packing.
#[derive(Clone, Copy, Debug)]
pub struct Simple {
    pub(crate) scale: Scale,
    /// The bits of each value; 0 in a constant field.
    pub width: u32,
    /// The bytes of the data before the first value.
    pub start: usize,
}

pub(crate) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    Ok(Box::new(Simple::parse(headers)?))
}

impl Simple {
    pub(crate) fn parse(headers: &Headers<'_>) -> Result<Self> {
        let (octet, start) = if headers.edition == 1 { (11, GRIB1_HEADER) } else { (20, 0) };
        let width = u32::from(headers.representation.u8(octet)?);
        if width > MAX_WIDTH {
            return Err(Error::damaged(format!("values have {width} bits, but {MAX_WIDTH} is the most")));
        }
        let scale = if width == 0 { Scale::constant(headers)? } else { Scale::parse(headers)? };
        Ok(Self { scale, width, start })
    }

    /// The bytes of the data that hold `values`.
    pub(crate) fn bytes_of(&self, values: &Range<usize>) -> Range<usize> {
        let width = self.width as usize;
        self.start + values.start * width / 8..self.start + (values.end * width).div_ceil(8)
    }

    fn unpack_wide(&self, values: Range<usize>, packed: Packed<'_>, sink: &mut dyn Sink) {
        let mut block = Vec::new();
        for start in (0..values.len()).step_by(BLOCK) {
            let integer = |index| bits::read_wide(packed.bytes, packed.skip(index).bit, self.width);
            let indices = start..values.len().min(start + BLOCK);
            block.clear();
            block.extend(indices.map(|index| self.scale.apply(integer(index) as f64)));
            sink.reals(values.start + start, &block);
        }
    }
}

impl Packing for Simple {
    fn scale(&self) -> Scale {
        self.scale
    }

    #[cfg(feature = "cuda")]
    fn coding(&self) -> Option<Coding<'_>> {
        Some(Coding::Simple(self))
    }

    fn constant(&self) -> Option<f64> {
        (self.width == 0).then_some(self.scale.reference * self.scale.decimal)
    }

    fn check(&self, count: usize, length: u64) -> Result<()> {
        if self.width == 0 || self.bytes_of(&(0..count)).end as u64 <= length {
            return Ok(());
        }
        let width = self.width;
        Err(Error::damaged(format!(
            "the data section has {length} octets, too few for {count} values of {width} bits"
        )))
    }

    fn seek_points(&self, _: &Job<'_>, _: usize) -> Result<Option<Vec<u8>>> {
        Ok(Some(Vec::new()))
    }

    fn missing_ranges(&self, job: &Job<'_>) -> Result<Vec<Range<u64>>> {
        job.lacking(job.wanted.iter().filter(|_| self.width > 0).map(|values| self.bytes_of(values)))
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        if let Some(value) = self.constant() {
            sink.run(0, job.count, value);
            return Ok(());
        }
        for values in job.wanted {
            let bytes = job.bytes(self.bytes_of(values))?;
            let packed = Packed { bytes, bit: values.start * self.width as usize % 8, width: self.width };
            if self.width <= u32::BITS {
                sink.packed(values.start, values.len(), packed);
            } else {
                self.unpack_wide(values.clone(), packed, sink);
            }
        }
        Ok(())
    }
}
