//! JMA's run-length packing of level values: template 5.200.
//!
//! A code up to the highest level is a level, of which 0 is missing. Any higher codes that follow
//! are the digits of its number of repeats, least significant first.

use super::AllMissing;
use crate::decode::bits;
use crate::decode::scale::power;
use crate::decode::sink::{BLOCK, Job, MISSING, Packing, Scale, Sink};
use crate::message::Headers;
use crate::{Error, Result};

/// The length from which a run goes to the sink by itself.
const LONG_RUN: usize = 256;
/// Short runs are written this many values at a time, and the next one overwrites the excess.
const STRIDE: usize = 16;

struct RunLength {
    width: u32,
    scale: Scale,
    /// The unscaled value of each level that may occur.
    levels: Vec<i32>,
}

pub(super) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let section = &headers.representation;
    let (width, highest, defined) = (super::width(section, 12)?, section.u16(13)?, section.u16(15)?);
    if highest == 0 || headers.data.is_empty() {
        return Ok(Box::new(AllMissing));
    }
    if highest > defined || u32::from(highest) > bits::ones(width) {
        return Err(Error::damaged(format!(
            "run lengths of {width} bits cannot use {highest} levels, of which {defined} have values"
        )));
    }
    let scale = Scale { decimal: power(10.0, -section.signed(17, 1)?), ..Scale::IDENTITY };
    // The first bit of each value is its sign, which JMA's soil-water and landslide products use.
    let values = (0..usize::from(highest)).map(|level| Ok(section.signed(18 + 2 * level, 2)? as i32));
    let levels = [Ok(MISSING)].into_iter().chain(values).collect::<Result<_>>()?;
    Ok(Box::new(RunLength { width, scale, levels }))
}

/// The run that is being read.
struct Run {
    first: usize,
    length: usize,
    value: i32,
    /// What its next digit counts.
    place: usize,
}

/// Gathers short runs into blocks, since a call to the sink costs as much as many values.
struct Gatherer<'a> {
    sink: &'a mut dyn Sink,
    scale: Scale,
    block: [i32; BLOCK + LONG_RUN],
    filled: usize,
}

impl Gatherer<'_> {
    #[inline]
    fn push(&mut self, run: &Run) {
        if run.length >= LONG_RUN {
            self.flush(run.first);
            let value = if run.value == MISSING { f64::NAN } else { self.scale.apply(run.value.into()) };
            return self.sink.run(run.first, run.length, value);
        }
        for start in (0..run.length).step_by(STRIDE) {
            self.block[self.filled + start..][..STRIDE].fill(run.value);
        }
        self.filled += run.length;
        if self.filled >= BLOCK {
            self.flush(run.first + run.length);
        }
    }

    /// Passes on the gathered values, which are those just before `end`.
    fn flush(&mut self, end: usize) {
        let count = std::mem::take(&mut self.filled);
        self.sink.signed_or_missing(end - count, &self.block[..count]);
    }
}

impl Packing for RunLength {
    fn scale(&self) -> Scale {
        self.scale
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let (data, width) = (job.whole()?, self.width as usize);
        let (codes, base) = (8 * data.len() / width, bits::ones(self.width) as usize + 1 - self.levels.len());
        let wanted_end = job.wanted.last().map_or(0, |wanted| wanted.end);
        let miscounted = || Error::damaged(format!("the runs do not add up to {} values", job.count));
        let mut run = Run { first: 0, length: 0, value: MISSING, place: usize::MAX };
        let mut gatherer = Gatherer { sink, scale: self.scale, block: [0; _], filled: 0 };
        let mut block = [0; BLOCK];
        for start in (0..codes).step_by(BLOCK) {
            let block = &mut block[..BLOCK.min(codes - start)];
            bits::unpack(data, start * width, self.width, block);
            for (index, &code) in (start..).zip(&*block) {
                let Some(&value) = self.levels.get(code as usize) else {
                    let digit = code as usize - self.levels.len();
                    run.length = run.length.saturating_add(digit.saturating_mul(run.place));
                    run.place = run.place.saturating_mul(base);
                    if run.length > job.count - run.first {
                        return Err(miscounted());
                    }
                    continue;
                };
                gatherer.push(&run);
                run = Run { first: run.first + run.length, length: 1, value, place: 1 };
                if run.first >= wanted_end {
                    gatherer.flush(run.first);
                    // Narrow codes leave room in the last byte, where padding reads as levels.
                    let is_padding = 8 * data.len() - index * width < 8;
                    return if run.first < job.count || is_padding { Ok(()) } else { Err(miscounted()) };
                }
            }
        }
        if run.first + run.length != job.count {
            return Err(miscounted());
        }
        gatherer.push(&run);
        gatherer.flush(job.count);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Sample, pack};
    use crate::ErrorKind;

    /// Levels 1 to `highest` have the values 10, 20, 30 and so on.
    fn sample(count: usize, width: u32, highest: u8, codes: &[u32]) -> Sample {
        let mut parameters = vec![width as u8, 0, highest, 0, highest, 0x81];
        parameters.extend((1..=highest).flat_map(|level| [0, level]));
        Sample::grib2(count, 200, &parameters, pack(codes, width))
    }

    fn value(level: u32) -> f64 {
        if level == 0 { f64::NAN } else { f64::from(10 * level) }
    }

    #[test]
    fn runs_round_trip_at_every_width() {
        let mut random = fastrand::Rng::with_seed(200);
        for width in 2..=16 {
            let highest = random.u32(1..=((1 << width) - 3).min(200));
            let base = (1 << width) - 1 - highest;
            let (mut codes, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(1..1500) {
                let (level, most) = (random.u32(..=highest), if random.u8(..20) == 0 { 900 } else { 4 });
                let mut repeats = random.u32(..most);
                expected.extend((0..=repeats).map(|_| value(level)));
                codes.push(level);
                while repeats > 0 {
                    codes.push(highest + 1 + repeats % base);
                    repeats /= base;
                }
            }
            sample(expected.len(), width, highest as u8, &codes).check(&expected);
        }
    }

    #[test]
    fn the_values_of_levels_have_a_sign() {
        let parameters = [8, 0, 3, 0, 3, 1, 0x80, 105, 0x80, 0, 0x7f, 0xff];
        Sample::grib2(3, 200, &parameters, pack(&[1, 2, 3], 8)).check(&[-105.0 * 0.1, 0.0, 32767.0 * 0.1]);
    }

    #[test]
    fn runs_that_miss_the_count_are_damage() {
        sample(6, 8, 3, &[1, 8, 2]).check(&[10.0, 10.0, 10.0, 10.0, 10.0, 20.0]);
        for codes in [
            &[1, 8][..],
            &[1, 8, 2, 2],
            &[1, 10],
            &[8, 1, 8],
            &[1; 7],
            &[[1].as_slice(), &[255; 30]].concat(),
        ] {
            assert_eq!(sample(6, 8, 3, codes).fault(), ErrorKind::Damaged, "{codes:?}");
        }
    }
}
