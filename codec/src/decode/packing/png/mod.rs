//! PNG packing: template 5.41, whose image follows ISO/IEC 15948.
//!
//! A pixel's bits, through all its channels, are one packed integer. The image's own depth counts,
//! since writers round the width in section 5 up to one that PNG has. A stretch of a row is
//! inflated, unfiltered and scaled while it is in the cache, so an image may have any width.

mod filter;
mod paeth;
mod stream;
#[cfg(test)]
mod tests;

use self::filter::Filter;
use self::stream::{Chunks, Inflater, STEP};
use super::simple;
use crate::decode::bits;
use crate::decode::simd::dispatch;
use crate::decode::sink::{Job, Packed, Packing, Scale, Sink};
use crate::message::{Headers, Octets};
use crate::{Error, Result};

/// The most pixels that are handled at once. At any depth they fill whole bytes.
const STRETCH: usize = 4096;
const _: () = assert!(STRETCH * size_of::<u32>() <= STEP);
/// The fewest equal pixels that repay a call to the sink.
const FLAT: usize = 128;

/// The first column and row of each pass of an interlaced image, and its steps along and down.
const ADAM7: [[usize; 4]; 7] =
    [[0, 0, 8, 8], [4, 0, 8, 8], [0, 4, 4, 8], [2, 0, 4, 4], [0, 2, 2, 4], [1, 0, 2, 2], [0, 1, 1, 2]];

struct Png {
    scale: Scale,
}

pub(super) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    if headers.representation.u8(20)? == 0 {
        return simple::parse(headers);
    }
    Ok(Box::new(Png { scale: Scale::parse(headers)? }))
}

impl Png {
    /// Gives the sink a stretch of pixels. Flat parts, as most of a radar image is, go as runs.
    fn pass_on(&self, first: usize, count: usize, pixels: Packed<'_>, sink: &mut dyn Sink) {
        let size = pixels.width as usize / 8;
        // Whether a span of pixels from `at` equals the pixel after it.
        let is_flat = |at: usize| {
            let span = |at: usize| &pixels.bytes[at * size..][..FLAT * size];
            size > 0 && at + FLAT < count && span(at) == span(at + 1)
        };
        let (mut passed, mut at) = (0, 0);
        while at < count {
            let flat = FLAT * (at..).step_by(FLAT).take_while(|&at| is_flat(at)).count();
            if flat > 0 {
                let integer = bits::read(pixels.bytes, pixels.skip(at).bit, pixels.width);
                sink.packed(first + passed, at - passed, pixels.skip(passed));
                sink.run(first + at, flat, self.scale.apply(integer.into()));
                passed = at + flat;
            }
            at += flat + FLAT;
        }
        sink.packed(first + passed, count - passed, pixels.skip(passed));
    }
}

impl Packing for Png {
    fn scale(&self) -> Scale {
        self.scale
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let mut chunks = Chunks::new(job.whole()?)?;
        let header = Octets::new(chunks.find(*b"IHDR")?, "the header of the PNG image");
        let image = Image::parse(&header)?;
        if image.columns.checked_mul(image.rows) != Some(job.count) {
            let (Image { columns, rows, .. }, count) = (image, job.count);
            return Err(Error::damaged(format!("the PNG image is {columns} by {rows}, for {count} values")));
        }
        if header.u8(13)? != 0 {
            sink.integers(0, &image.deinterlace(chunks)?);
            return Ok(());
        }
        let end = job.wanted.last().map_or(0, |wanted| wanted.end);
        let mut stream = Inflater::new(chunks, image.size())?;
        image.read(&mut stream, end, &mut |first, count, pixels| self.pass_on(first, count, pixels, sink))?;
        if end == job.count { stream.finish() } else { Ok(()) }
    }
}

/// Takes the number of a stretch's first pixel, its length and its pixels.
type Visit<'a> = &'a mut dyn FnMut(usize, usize, Packed<'_>);

/// A whole image, or one pass of an interlaced one.
#[derive(Clone, Copy)]
struct Image {
    columns: usize,
    rows: usize,
    /// The bits in a pixel.
    depth: usize,
}

impl Image {
    fn parse(header: &Octets<'_>) -> Result<Self> {
        let (bits, colour) = (usize::from(header.u8(9)?), header.u8(10)?);
        let channels = match (colour, bits) {
            (0, 1 | 2 | 4 | 8 | 16) | (3, 1 | 2 | 4 | 8) => 1,
            (4, 8 | 16) => 2,
            (2, 8) => 3,
            (6, 8) => 4,
            _ => {
                return Err(Error::damaged(format!(
                    "the PNG image has colour type {colour} and depth {bits}, which GRIB does not use"
                )));
            }
        };
        Ok(Self { columns: header.u32(1)? as usize, rows: header.u32(5)? as usize, depth: bits * channels })
    }

    fn bytes_of(&self, pixels: usize) -> usize {
        (pixels * self.depth).div_ceil(8)
    }

    /// The bytes of its filtered rows.
    fn size(&self) -> usize {
        self.rows * (1 + self.bytes_of(self.columns))
    }

    /// Visits the pixels before `end`, and perhaps a few more.
    fn read(&self, stream: &mut Inflater<'_>, end: usize, visit: Visit<'_>) -> Result<()> {
        match self.bytes_of(1) {
            1 => self.read_pixels::<1>(stream, end, visit),
            2 => self.read_pixels::<2>(stream, end, visit),
            3 => self.read_pixels::<3>(stream, end, visit),
            _ => self.read_pixels::<4>(stream, end, visit),
        }
    }

    fn read_pixels<const N: usize>(
        &self,
        stream: &mut Inflater<'_>,
        end: usize,
        visit: Visit<'_>,
    ) -> Result<()> {
        // No row follows a lone one, which may be the whole field, so its stretches share one place.
        let is_lone = self.rows == 1;
        let kept = if is_lone { self.columns.min(STRETCH) } else { self.columns };
        let mut row = vec![0; self.bytes_of(kept) + bits::WINDOW];
        for first in (0..end).step_by(self.columns) {
            let mut filter = Filter::<N>::new(stream.take(1)?[0])?;
            for column in (0..self.columns.min(end - first)).step_by(STRETCH) {
                let count = STRETCH.min(self.columns - column);
                let residuals = stream.take(self.bytes_of(count))?;
                let bytes = &mut row[if is_lone { 0 } else { self.bytes_of(column) }..];
                if is_lone {
                    bytes.fill(0);
                }
                dispatch!(simd => filter.undo(simd, residuals, &mut bytes[..residuals.len()]));
                visit(first + column, count, Packed { bytes, bit: 0, width: self.depth as u32 });
            }
        }
        Ok(())
    }

    /// All pixels of an interlaced image, none of whose rows is whole before its last pass.
    fn deinterlace(&self, chunks: Chunks<'_>) -> Result<Vec<u32>> {
        let passes = ADAM7.iter().filter(|&&[left, top, ..]| left < self.columns && top < self.rows);
        let passes = passes.map(|pass @ &[left, top, along, down]| {
            let (columns, rows) = ((self.columns - left).div_ceil(along), (self.rows - top).div_ceil(down));
            (pass, Self { columns, rows, ..*self })
        });
        let mut stream = Inflater::new(chunks, passes.clone().map(|(_, image)| image.size()).sum())?;
        let mut integers = vec![0; self.columns * self.rows];
        for (&[left, top, along, down], image) in passes {
            image.read(&mut stream, image.columns * image.rows, &mut |first, count, pixels| {
                let (row, column) =
                    (top + first / image.columns * down, left + first % image.columns * along);
                let places = integers[row * self.columns + column..].iter_mut().step_by(along);
                for (index, place) in places.take(count).enumerate() {
                    *place = bits::read(pixels.bytes, pixels.skip(index).bit, pixels.width);
                }
            })?;
        }
        stream.finish()?;
        Ok(integers)
    }
}
