//! CCSDS packing: GRIB2's template 5.42, the adaptive Rice code of CCSDS 121.0-B as libaec writes it.
//!
//! Values come in reference intervals that decode on their own, each a series of blocks. With the
//! preprocessor on, an interval's first sample is a value and the others are mapped differences.

mod blocks;
mod predictor;
mod unary;

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::simple::Simple;
use crate::decode::lane::Lane;
use crate::decode::seek::Table;
#[cfg(feature = "cuda")]
use crate::decode::sink::Coding;
use crate::decode::sink::{Job, Packing, Scale, Sink, cut_short, merged};
use crate::message::Headers;
use crate::{Error, Result};

// The flags of octet 22. The others say how libaec lays samples out in memory.
const SIGNED: u8 = 1;
const PREPROCESSED: u8 = 8;
const RESTRICTED: u8 = 16;
const PADDED: u8 = 32;

/// The most values in an interval for which several intervals are held at once.
const MAX_GANGED_VALUES: usize = 1 << 17;
/// The most words of scratch memory that a thread keeps.
const MAX_KEPT_SCRATCH: usize = 1 << 18;
/// The bytes after the last interval that may hold anything.
const MAX_TRAILER: usize = 16;
/// A guess at how much data a cutout needs adds this part of the whole.
const GUESS_MARGIN: usize = 8;

/// Seek points: an interval, and the bit that it starts at.
type Points<'a> = Table<'a, 2>;

/// The parameters of a field in CCSDS packing.
#[derive(Clone, Copy, Debug)]
pub struct Ccsds {
    pub(crate) scale: Scale,
    /// The bits of each sample; 0 in a constant field.
    pub width: u32,
    /// The bits of a block's option.
    pub option_width: u32,
    /// The samples in a block: an even number.
    pub block_size: usize,
    /// The blocks in a reference interval.
    pub interval_blocks: usize,
    /// Whether samples are differences from the one before.
    pub preprocessed: bool,
    /// Whether the preprocessor took samples as two's complement. They are unsigned in GRIB even so.
    pub signed: bool,
    /// Whether each interval starts a byte.
    pub padded: bool,
}

pub(crate) fn parse(headers: &Headers<'_>) -> Result<Box<dyn Packing>> {
    let code = Ccsds::parse(headers)?;
    if code.width == 0 {
        return Ok(Box::new(Simple { scale: code.scale, width: 0, start: 0 }));
    }
    Ok(Box::new(Decoder { code, found: Mutex::default() }))
}

impl Ccsds {
    pub(crate) fn parse(headers: &Headers<'_>) -> Result<Self> {
        let section = &headers.representation;
        let (width, flags) = (u32::from(section.u8(20)?), section.u8(22)?);
        let (block_size, interval_blocks) = (usize::from(section.u8(23)?), usize::from(section.u16(24)?));
        if width > 0 && (width > u32::BITS || block_size == 0 || block_size % 2 == 1 || interval_blocks == 0)
        {
            return Err(Error::damaged(format!(
                "CCSDS cannot have {width} bits a value, blocks of {block_size} and intervals of {interval_blocks}"
            )));
        }
        let option_width = match width {
            ..=2 if flags & RESTRICTED != 0 => 1,
            ..=4 if flags & RESTRICTED != 0 => 2,
            ..=8 => 3,
            9..=16 => 4,
            _ => 5,
        };
        Ok(Self {
            scale: if width == 0 { Scale::constant(headers)? } else { Scale::parse(headers)? },
            width,
            option_width,
            block_size,
            interval_blocks,
            preprocessed: flags & PREPROCESSED != 0,
            signed: flags & SIGNED != 0,
            padded: flags & PADDED != 0,
        })
    }

    /// The values in a whole reference interval.
    pub(crate) fn interval_values(&self) -> usize {
        self.block_size * self.interval_blocks
    }

    /// The bit at which each interval starts, and then the bit after the last. All data must be held.
    ///
    /// It passes over the blocks of each interval whose end the seek points do not give.
    pub fn interval_starts(&self, job: &Job<'_>) -> Result<Vec<usize>> {
        let points = Points::open(job.seek_points);
        let mut starts = vec![0];
        for interval in 0..job.count.div_ceil(self.interval_values()) {
            let known = points.at_or_before(interval + 1).filter(|&[next, bit]| {
                next == interval + 1 && (starts[interval]..=8 * job.length()).contains(&bit)
            });
            starts.push(match known {
                Some([_, bit]) => bit,
                None => self.skip(job, interval, starts[interval])?,
            });
        }
        Ok(starts)
    }

    /// The values of an interval.
    fn values_of(&self, job: &Job<'_>, interval: usize) -> Range<usize> {
        interval * self.interval_values()..job.count.min((interval + 1) * self.interval_values())
    }

    /// The intervals that hold wanted values.
    fn intervals(&self, job: &Job<'_>) -> Vec<Range<usize>> {
        let size = self.interval_values();
        merged(job.wanted.iter().map(|values| values.start / size..values.end.div_ceil(size)).collect())
    }

    /// Fails if more follows the last value, which ends at `bit`, than a coder's padding. Damage that
    /// changes the length of a block shows in nothing else.
    fn check_rest(&self, job: &Job<'_>, bit: usize) -> Result<()> {
        let spare_values = job.count.next_multiple_of(self.interval_values()) - job.count;
        let padding = (spare_values * (self.width as usize + 3)).div_ceil(8) + MAX_TRAILER;
        let rest = job.bytes(bit / 8..bit / 8)?.get(padding..).unwrap_or_default();
        if rest.iter().any(|&byte| byte != 0) {
            return Err(Error::damaged("the data goes on after its last value"));
        }
        Ok(())
    }

    /// Passes over the interval that starts at `bit`, and returns where the next one does.
    fn skip(&self, job: &Job<'_>, interval: usize, bit: usize) -> Result<usize> {
        let bytes = job.bytes(bit / 8..bit / 8)?;
        Ok(bit / 8 * 8 + blocks::skip(self, bytes, bit % 8, self.values_of(job, interval).len())?)
    }
}

struct Decoder {
    code: Ccsds,
    /// Where the intervals after the first start, as far as planning a fetch had to find out.
    found: Mutex<Vec<usize>>,
}

thread_local!(static SCRATCH: Cell<Vec<u32>> = const { Cell::new(Vec::new()) });

impl Decoder {
    /// What to fetch with no seek points: a guess, and then the rest if the guess falls short.
    fn missing_prefix(&self, job: &Job<'_>, intervals: usize) -> Result<Vec<Range<u64>>> {
        let values = job.count.min(intervals * self.code.interval_values());
        let share = (job.length() as u128 * values as u128 / job.count as u128) as usize;
        let guess = job.lacking(Some(0..job.length().min(share + job.length() / GUESS_MARGIN)))?;
        if !guess.is_empty() {
            return Ok(guess);
        }
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        while found.len() < intervals {
            let bit = found.last().copied().unwrap_or(0);
            match self.code.skip(job, found.len(), bit) {
                Ok(next) => found.push(next),
                // If the rest is held already, unpacking reports the damage.
                Err(_) => return job.lacking(Some(bit / 8..job.length())),
            }
        }
        Ok(Vec::new())
    }

    /// The last interval up to `interval` whose start is known, and that start.
    fn nearest(&self, points: &Points<'_>, interval: usize) -> [usize; 2] {
        let found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        let known = interval.min(found.len());
        let found = known.checked_sub(1).map(|index| [known, found[index]]);
        points.at_or_before(interval).or(found).unwrap_or_default()
    }

    fn unpack_in<L: Lane>(&self, job: &Job<'_>, scratch: &mut Vec<u32>, sink: &mut dyn Sink) -> Result<()> {
        let (code, points, wanted) = (&self.code, Points::open(job.seek_points), self.code.intervals(job));
        let (size, count) =
            (code.interval_values().min(job.count), wanted.iter().map(Range::len).sum::<usize>());
        let ganged = code.preprocessed && size <= MAX_GANGED_VALUES && count >= predictor::MIN_GANG;
        let (mut gang, mut next) = (predictor::Gang::<L>::new(code, ganged, size, scratch), [0, 0]);
        for intervals in wanted {
            let [first, mut bit] = self.nearest(&points, intervals.start).max(next);
            for interval in first..intervals.start {
                bit = code.skip(job, interval, bit)?;
            }
            for interval in intervals.clone() {
                let mut values = code.values_of(job, interval);
                // Nothing is read past the last wanted value, unless its end is the next place to start.
                let later = job.wanted.partition_point(|wanted| wanted.start < values.end);
                let reached = points.at_or_before(interval + 1).is_some_and(|row| row[0] > interval);
                if later == job.wanted.len() || (reached && interval + 1 == intervals.end) {
                    values.end = values.end.min(job.wanted[later - 1].end);
                }
                let bytes = job.bytes(bit / 8..bit / 8)?;
                let is_last = values.end == job.count;
                bit = bit / 8 * 8 + gang.add(bytes, bit % 8, values, sink)?;
                if is_last {
                    code.check_rest(job, bit)?;
                }
            }
            next = points
                .at_or_before(intervals.end)
                .filter(|row| row[0] == intervals.end)
                .unwrap_or([intervals.end, bit]);
        }
        gang.flush(sink);
        Ok(())
    }
}

impl Packing for Decoder {
    fn scale(&self) -> Scale {
        self.code.scale
    }

    #[cfg(feature = "cuda")]
    fn coding(&self) -> Option<Coding<'_>> {
        Some(Coding::Ccsds(&self.code))
    }

    fn check(&self, count: usize, length: u64) -> Result<()> {
        // An interval takes an option, a bit that says it is a run of zeros, and the run's length.
        let fewest_bits =
            count.div_ceil(self.code.interval_values()) as u64 * u64::from(self.code.option_width + 2);
        if fewest_bits.div_ceil(8) > length { Err(cut_short()) } else { Ok(()) }
    }

    fn seek_points(&self, job: &Job<'_>, budget: usize) -> Result<Option<Vec<u8>>> {
        let starts = self.code.interval_starts(job)?;
        let rows: Vec<_> =
            starts.into_iter().enumerate().skip(1).map(|(interval, bit)| [interval, bit]).collect();
        Ok(Some(Points::pack_within(&rows, budget, |&[_, bit]| bit)))
    }

    /// Each band passes over the intervals before it, which takes a third as long as decoding them.
    fn splits(&self) -> bool {
        true
    }

    fn missing_ranges(&self, job: &Job<'_>) -> Result<Vec<Range<u64>>> {
        if job.whole().is_ok() {
            return Ok(Vec::new());
        }
        let (points, intervals) = (Points::open(job.seek_points), self.code.intervals(job));
        if points.is_empty() {
            return self.missing_prefix(job, intervals.last().map_or(0, |last| last.end));
        }
        job.lacking(intervals.into_iter().map(|intervals| {
            let [_, start] = points.at_or_before(intervals.start).unwrap_or_default();
            start / 8..points.at_or_after(intervals.end).map_or(job.length(), |[_, end]| end.div_ceil(8))
        }))
    }

    fn unpack(&self, job: &Job<'_>, sink: &mut dyn Sink) -> Result<()> {
        let mut scratch = SCRATCH.take();
        let result = match self.code.width {
            ..=u16::BITS => self.unpack_in::<u16>(job, &mut scratch, sink),
            _ => self.unpack_in::<u32>(job, &mut scratch, sink),
        };
        if scratch.len() <= MAX_KEPT_SCRATCH {
            SCRATCH.set(scratch);
        }
        result
    }
}
