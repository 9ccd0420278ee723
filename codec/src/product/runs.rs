//! Statistics over many runs, such as the monthly means of a reanalysis.
//!
//! GRIB1's time ranges 113 to 140 code them by their first run, and NCEP carried that over to GRIB2.

use serde::{Deserialize, Serialize};

use super::calendar::{self, CodedDate, DAY, HOUR, MINUTE, Unit};
use super::translate::GRIB1_ONLY;
use super::{Series, Timing};

/// ECMWF's streams of monthly means of whole days: `moda`, `mdfa`, `edmo`, `ewmo` and `wamd`.
const STREAMS_OF_DAYS: [u16; 5] = [1071, 1075, 1243, 1244, 1251];
/// Its streams of monthly means of one hour of the day: `mnth`, `wamo`, `edmm` and `ewmm`.
const STREAMS_OF_HOURS: [u16; 4] = [1043, 1080, 1242, 1245];

/// What a statistic over many runs takes from each of them, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Runs {
    /// The step at which each run's window starts.
    pub start: i64,
    /// The step at which it ends; for instants, the same.
    pub end: i64,
    /// The time from one run to the next.
    pub interval: i64,
}

impl Runs {
    /// The steps as part of a name, such as `f6h` or `f0to3h`. The two usual kinds need none: analyses, and
    /// windows from step 0 that follow each other without a gap.
    pub fn word(self) -> Option<String> {
        if self.start == 0 && (self.end == 0 || self.are_continuous()) {
            return None;
        }
        let (unit, letters) =
            if self.start % HOUR == 0 && self.end % HOUR == 0 { (HOUR, "h") } else { (MINUTE, "min") };
        let start = if self.start == self.end { String::new() } else { format!("{}to", self.start / unit) };
        Some(format!("f{start}{}{letters}", self.end / unit))
    }

    fn are_continuous(self) -> bool {
        self.end.saturating_sub(self.start) == self.interval
    }

    /// The times of a mean of `count` runs, if it is that of a calendar month.
    ///
    /// Producers start a month's runs at various hours, some on the day before. So that the means of one month
    /// line up, each is dated by the month's first day: at midnight, or at the hour of the day that it is for.
    pub(super) fn month(self, series: &Series, first_run: i64, count: i64) -> Option<Timing> {
        let month = CodedDate::month_of(first_run + DAY);
        let start = month.seconds()?;
        let length = month.plus_months(1).seconds()? - start;
        let is_for_one_hour = match series.mars_stream() {
            _ if (first_run - start).abs() >= DAY => return None,
            Some(stream) if STREAMS_OF_DAYS.contains(&stream) => false,
            Some(stream) if STREAMS_OF_HOURS.contains(&stream) => true,
            _ if count.checked_mul(self.interval) != Some(length) || self.end > DAY => return None,
            _ => self.interval == DAY && !self.are_continuous(),
        };
        let hour = if is_for_one_hour { (first_run + self.end).rem_euclid(DAY) } else { 0 };
        Some(Timing { reference: Some(start + hour), step: 0, window: length, lead_month: Some(1) })
    }
}

/// A statistic over many runs, in the terms of GRIB1's table 5.
#[derive(Clone, Copy, Debug)]
pub(super) struct CodedRuns {
    pub(super) indicator: u8,
    pub(super) p1: i64,
    pub(super) p2: i64,
    pub(super) unit: Unit,
    /// The number of runs; 0 if the producer left it out.
    pub(super) count: i64,
}

impl CodedRuns {
    /// The time range indicator that NCEP's local entry in GRIB2's table 4.10 stands for.
    pub(super) fn indicator_of_ncep(statistic: u8) -> Option<u8> {
        match statistic {
            193 => Some(113),
            194 => Some(123),
            195..=207 => Some(statistic - 195 + 128),
            _ => None,
        }
    }

    /// Indicators from 128 are local. ECMWF and JMA share theirs, and NCEP's differ.
    fn runs(self, series: &Series) -> Option<Runs> {
        let span = |count| calendar::span(count, Some(self.unit)).ok();
        let (p1, p2) = (span(self.p1)?, span(self.p2)?);
        let interval = match (self.indicator, series.follows_ncep()) {
            (118, _) if series.has_local_time_ranges() => return None,
            (113 | 114 | 118 | 123 | 124, _) | (132, false) => {
                return Some(Runs { start: p1, end: p1, interval: p2 });
            }
            (128 | 130, true) | (128 | 129, false) => DAY,
            (129 | 131, true) | (130 | 131, false) => p2 - p1,
            (132..=136, true) => calendar::YEAR,
            (137 | 138, true) => 6 * HOUR,
            (139 | 140, true) => 12 * HOUR,
            (133, false) => p2.min(DAY),
            _ => return None,
        };
        (p1 <= p2).then_some(Runs { start: p1, end: p2, interval })
    }

    /// The statistic, where the indicator alone would suggest another.
    fn statistic(self, series: &Series, runs: Runs) -> Option<i64> {
        Some(match self.indicator {
            _ if !series.follows_ncep() => return None,
            113 | 123 => GRIB1_ONLY + i64::from(self.indicator),
            128..=131 | 137..=140 => GRIB1_ONLY + if runs.are_continuous() { 130 } else { 128 },
            132 | 133 => GRIB1_ONLY + 51,
            134 => 5,
            135 | 136 => 6,
            _ => return None,
        })
    }

    /// From the start of the first run's window to the end of the last's. An instant stands for one interval.
    fn whole_window(self, runs: Runs, first_run: i64) -> Option<Timing> {
        let is_instant = runs.start == runs.end;
        if is_instant && self.count == 0 {
            return None;
        }
        let intervals = if is_instant { self.count } else { (self.count - 1).max(0) };
        let last_run = if runs.interval == calendar::YEAR {
            calendar::months_later(first_run, 12 * intervals)?
        } else {
            self.unit.later(first_run, intervals.checked_mul(runs.interval)?)?
        };
        let end = self.unit.later(last_run, runs.end)?;
        let start = self.unit.later(first_run, runs.start)?;
        Some(Timing {
            reference: Some(first_run),
            step: end - first_run,
            window: end - start,
            lead_month: None,
        })
    }

    /// Gives a field its whole window, and says whether it is a statistic over runs.
    pub(super) fn apply(self, series: &mut Series, timing: &mut Timing) -> bool {
        let Some((runs, first_run)) = self.runs(series).zip(timing.reference) else { return false };
        let month = runs.month(series, first_run, self.count);
        let Some(whole) = month.or_else(|| self.whole_window(runs, first_run)) else { return false };
        *timing = whole;
        series.statistic = self.statistic(series, runs);
        // ERA5 has one field for each hour, so the steps that it took them from tell nothing apart.
        series.runs =
            Some(if month.is_some() && series.is_era5() { Runs { start: 0, end: 0, ..runs } } else { runs });
        true
    }
}
