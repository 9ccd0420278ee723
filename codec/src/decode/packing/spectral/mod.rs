//! Spectral coefficients: templates 5.50, 5.51, 5.53 and ECMWF's 5.50000, and GRIB1's two forms.
//!
//! The complex forms store the longest waves first, as floating-point numbers. The others are
//! multiplied by a power of the Laplacian, which evens out their sizes, and then simply packed.

mod bi_fourier;
mod harmonics;
#[cfg(test)]
mod tests;

use self::bi_fourier::BiFourier;
use self::harmonics::{Harmonics, Truncation};
use super::ieee::Float;
use super::simple::Simple;
use crate::decode::bits;
use crate::decode::simd::dispatch;
use crate::decode::sink::{Job, Packed, Packing, Scale, Sink, cut_short};
use crate::message::Headers;
use crate::{Error, Result};

/// Far past any model's truncation, and small enough that no count overflows.
const MAX_WAVENUMBER: u32 = u16::MAX as u32;

fn wavenumber(number: u32) -> Result<usize> {
    if number > MAX_WAVENUMBER {
        return Err(Error::limit(format!("the truncation is {number}, but {MAX_WAVENUMBER} is the most")));
    }
    Ok(number as usize)
}

/// The real part of the first coefficient, and the rest simply packed.
struct SpectralSimple {
    first: f64,
    rest: Simple,
}

pub(super) fn parse_simple(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let (section, simple) = (&headers.representation, Simple::parse(headers)?);
    super::checked_width(simple.width)?;
    let (first, start) = if headers.edition == 1 { (section.ibm(12)?, 15) } else { (section.ieee(21)?, 0) };
    Ok(Box::new(SpectralSimple { first, rest: Simple { start, ..simple } }))
}

impl Packing for SpectralSimple {
    fn scale(&self) -> Scale {
        self.rest.scale
    }

    fn check(&self, count: usize, length: u64) -> Result<()> {
        self.rest.check(count.saturating_sub(1), length)
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let bytes = job.whole()?.get(self.rest.start..).unwrap_or_default();
        sink.run(0, 1, self.first);
        sink.packed(1, job.count - 1, Packed { bytes, bit: 0, width: self.rest.width });
        Ok(())
    }
}

/// Consecutive coefficients: some from the exact subset, and then some packed ones.
#[derive(Clone, Copy)]
struct Line {
    exact: usize,
    packed: usize,
}

/// Takes the Laplacian's weights off the line of this number.
type Weigher<'a> = Box<dyn Fn(usize, Line, &mut [f64]) + 'a>;

/// The order of a field's coefficients.
trait Spectrum: Send + Sync {
    /// Whether the decimal scale applies to a subset that is the whole field, as in ecCodes.
    const SCALES_LONE_SUBSET: bool;

    fn lines(&self) -> Vec<Line>;
    fn weigher(&self) -> Weigher<'_>;
}

struct SpectralComplex<L> {
    spectrum: L,
    format: Float,
    scale: Scale,
    width: u32,
    /// The bytes of the data before the exact subset.
    start: usize,
}

impl<L: Spectrum> SpectralComplex<L> {
    fn new(headers: &Headers<'_>, spectrum: L, format: Float) -> Result<Self> {
        let (width_octet, start) = if headers.edition == 1 { (11, 18) } else { (20, 0) };
        let width = super::width(&headers.representation, width_octet)?;
        Ok(Self { spectrum, format, scale: Scale::parse(headers)?, width, start })
    }
}

pub(super) fn parse_complex(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let (section, whole) = (&headers.representation, Truncation::of(headers)?);
    let (subset, laplacian, format) = if headers.edition == 1 {
        let subset = Truncation::parse(section, 16, 1)?;
        // ecCodes writes a field that is all subset as IEEE numbers, even in GRIB1.
        (
            subset,
            section.signed(14, 2)? as f64 / 1e3,
            if subset == whole { Float::Single } else { Float::Ibm },
        )
    } else {
        (Truncation::parse(section, 25, 2)?, section.signed(21, 4)? as f64 / 1e6, Float::parse(section, 35)?)
    };
    let weighs_subset_edge = format == Float::Ibm;
    let spectrum = Harmonics { whole, subset, laplacian, weighs_subset_edge };
    Ok(Box::new(SpectralComplex::new(headers, spectrum, format)?))
}

pub(super) fn parse_ieee(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let whole = Truncation::of(headers)?;
    let spectrum = Harmonics { whole, subset: whole, laplacian: 0.0, weighs_subset_edge: false };
    Ok(Box::new(SpectralComplex::new(headers, spectrum, Float::parse(&headers.representation, 29)?)?))
}

pub(super) fn parse_bi_fourier(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let format = Float::parse(&headers.representation, 35)?;
    Ok(Box::new(SpectralComplex::new(headers, BiFourier::parse(headers)?, format)?))
}

impl<L: Spectrum> Packing for SpectralComplex<L> {
    fn scale(&self) -> Scale {
        Scale::IDENTITY
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let lines = self.spectrum.lines();
        let total = |part: fn(&Line) -> usize| lines.iter().map(part).fold(0, usize::saturating_add);
        let (exact_count, packed_count) = (total(|line| line.exact), total(|line| line.packed));
        let count = exact_count.saturating_add(packed_count);
        if count != job.count {
            let stated = job.count;
            return Err(Error::damaged(format!("the truncation has {count} coefficients, not {stated}")));
        }
        let data = job.whole()?.get(self.start..).ok_or_else(cut_short)?;
        let (mut exact, bytes) =
            data.split_at_checked(exact_count * self.format.size()).ok_or_else(cut_short)?;
        if packed_count * self.width as usize > 8 * bytes.len() {
            return Err(cut_short());
        }
        let exact_factor = if packed_count == 0 && L::SCALES_LONE_SUBSET { self.scale.decimal } else { 1.0 };
        let (mut packed, weigh) = (Packed { bytes, bit: 0, width: self.width }, self.spectrum.weigher());
        let (mut first, mut values, mut integers) = (0, Vec::new(), Vec::new());
        for (number, &line) in lines.iter().enumerate() {
            values.resize(line.exact + line.packed, 0.0);
            integers.resize(line.packed, 0);
            let (head, tail) = values.split_at_mut(line.exact);
            self.format.read(exact, head)?;
            for value in head {
                *value *= exact_factor;
            }
            bits::unpack(packed.bytes, packed.bit, packed.width, &mut integers);
            let scale = self.scale;
            dispatch!(simd => for (value, &integer) in tail.iter_mut().zip(&integers) {
                *value = scale.apply(integer.into());
            });
            weigh(number, line, &mut values);
            sink.reals(first, &values);
            (first, exact) = (first + values.len(), &exact[line.exact * self.format.size()..]);
            packed = packed.skip(line.packed);
        }
        Ok(())
    }
}
