//! Values stored as floating-point numbers: template 5.4, and ECMWF's form of it in GRIB1.

use std::ops::Range;

use super::simple::Simple;
use crate::decode::simd::dispatch;
use crate::decode::sink::{BLOCK, Job, Packing, Scale, Sink};
use crate::message::{Headers, Octets};
use crate::{Error, Result};

/// The octet that gives the precision, in both editions. GRIB1's values follow it.
const PRECISION: usize = 12;

/// A big-endian floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Float {
    Single,
    Double,
    Ibm,
}

impl Float {
    /// Code table 5.7.
    pub(super) fn parse(section: &Octets<'_>, octet: usize) -> Result<Self> {
        match section.u8(octet)? {
            1 => Ok(Self::Single),
            2 => Ok(Self::Double),
            3 => Err(Error::unsupported("gribzarr does not decode 128-bit floating-point values")),
            code => Err(Error::damaged(format!("floating-point values have the unknown precision {code}"))),
        }
    }

    pub(super) fn size(self) -> usize {
        if self == Self::Double { 8 } else { 4 }
    }

    /// Fills `out` from the start of `bytes`, which must be long enough.
    pub(super) fn read(self, bytes: &[u8], out: &mut [f64]) -> Result<()> {
        match self {
            Self::Single => dispatch!(simd => for (value, word) in out.iter_mut().zip(bytes.as_chunks().0) {
                *value = f32::from_be_bytes(*word).into();
            }),
            Self::Double => dispatch!(simd => for (value, word) in out.iter_mut().zip(bytes.as_chunks().0) {
                *value = f64::from_be_bytes(*word);
            }),
            Self::Ibm => {
                let words = Octets::new(bytes, "the data section");
                for (index, value) in out.iter_mut().enumerate() {
                    *value = words.ibm(1 + index * self.size())?;
                }
            }
        }
        Ok(())
    }
}

struct Ieee {
    format: Float,
    /// The values lie where simple packing of the same width puts its own.
    places: Simple,
}

pub(super) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let format = Float::parse(&headers.representation, PRECISION)?;
    let start = if headers.edition == 1 { PRECISION } else { 0 };
    let places = Simple { scale: Scale::IDENTITY, width: 8 * format.size() as u32, start };
    Ok(Box::new(Ieee { format, places }))
}

impl Packing for Ieee {
    fn scale(&self) -> Scale {
        Scale::IDENTITY
    }

    fn check(&self, count: usize, length: u64) -> Result<()> {
        self.places.check(count, length)
    }

    fn seek_points(&self, job: &Job<'_>, budget: usize) -> Result<Option<Vec<u8>>> {
        self.places.seek_points(job, budget)
    }

    fn missing_ranges(&self, job: &Job<'_>) -> Result<Vec<Range<u64>>> {
        self.places.missing_ranges(job)
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let mut block = [0.0; BLOCK / 2];
        for values in job.wanted {
            let bytes = job.bytes(self.places.bytes_of(values))?;
            for first in values.clone().step_by(block.len()) {
                let block = &mut block[..(BLOCK / 2).min(values.end - first)];
                self.format.read(&bytes[(first - values.start) * self.format.size()..], block)?;
                sink.reals(first, block);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::Sample;
    use crate::ErrorKind;

    #[test]
    fn both_precisions_round_trip_in_both_editions() {
        let mut random = fastrand::Rng::with_seed(4);
        for count in [1, 17, 1024, 2500] {
            let values: Vec<f64> = (0..count).map(|_| f64::from(random.f32() * 600.0 - 300.0)).collect();
            let single = values.iter().flat_map(|&value| (value as f32).to_be_bytes()).collect();
            let double = values.iter().flat_map(|value| value.to_be_bytes()).collect();
            for (precision, data) in [(1, single), (2, double)] {
                let data: Vec<u8> = data;
                Sample::grib1(count, 0x30, &[&[0, precision], &data[..]].concat()).check(&values);
                Sample::grib2(count, 4, &[precision], data).check(&values);
            }
        }
    }

    #[test]
    fn short_data_and_quadruple_precision_are_refused() {
        assert_eq!(Sample::grib2(3, 4, &[1], vec![0; 11]).fault(), ErrorKind::Damaged);
        assert_eq!(Sample::grib2(1, 4, &[3], vec![0; 16]).fault(), ErrorKind::Unsupported);
    }
}
