//! The times in a GRIB2 product template.

use super::calendar::{self, CodedDate, HOUR, Unit, YEAR};
use super::layout::{Item, Role};
use super::runs::CodedRuns;
use super::{Runs, Series, Timing};
use crate::Result;

const ACCUMULATION: i64 = 1;
/// The windows, in hours, that ecCodes has names for, such as `mx2t6`.
const NAMED_WINDOWS: [i64; 4] = [1, 3, 6, 24];
/// Code table 4.11: a statistic over one step of successive runs.
const RUNS_DIFFER: u8 = 1;

/// The times in a template. Of nested time ranges, the outermost is the window.
#[derive(Default)]
pub(super) struct Clock {
    pub(super) unit: Option<Unit>,
    forecast: i64,
    pub(super) end: Option<CodedDate>,
    statistic: Option<i64>,
    range_unit: Option<Unit>,
    range_length: Option<i64>,
    /// For a product in local time, the run that starts closest before it.
    run: Option<i64>,
    /// The two outermost time ranges.
    ranges: [Option<TimeRange>; 2],
}

/// One of the time ranges that follow the end of a window.
#[derive(Clone, Copy)]
struct TimeRange {
    statistic: u8,
    /// Code table 4.11.
    kind: u8,
    unit: Option<Unit>,
    length: i64,
    increment_unit: Option<Unit>,
    increment: i64,
}

impl TimeRange {
    fn read(octets: &[u8]) -> Option<Self> {
        let octets: &[u8; 12] = octets.first_chunk()?;
        let number = |at: usize| Some(i64::from(i32::from_be_bytes(*octets[at..].first_chunk()?)));
        Some(Self {
            statistic: octets[0],
            kind: octets[1],
            unit: Unit::from_grib2(octets[2]),
            length: number(3)?,
            increment_unit: Unit::from_grib2(octets[7]),
            increment: number(8)?,
        })
    }
}

impl Clock {
    /// Notes a key, whose octets start `rest`. True if the series must keep it too.
    pub(super) fn take(&mut self, item: &Item, rest: &[u8], date: CodedDate) -> bool {
        let key = || item.read(&rest[..item.width]);
        let outermost = self.range_length.is_none();
        match item.role {
            Role::ForecastUnit => self.unit = Unit::from_grib2(rest[0]),
            Role::Statistic if outermost => {
                self.statistic = Some(key().value);
                self.ranges[0] = TimeRange::read(rest);
            }
            Role::Statistic if self.ranges[1].is_none() => self.ranges[1] = TimeRange::read(rest),
            Role::RangeUnit if outermost => self.range_unit = Unit::from_grib2(rest[0]),
            Role::RangeLength if outermost => {
                let length = key().value;
                self.range_length = Some(length);
                return self.range_unit == Unit::from_grib2(1) && NAMED_WINDOWS.contains(&length);
            }
            Role::ForecastTime => {
                self.forecast = Some(key()).filter(|key| !key.missing).map_or(0, |key| key.value);
            }
            Role::End => self.end = CodedDate::from_octets(rest),
            Role::Run => {
                let run = CodedDate::from_octets(rest).and_then(CodedDate::seconds);
                let lateness = |run: &i64| date.seconds().map(|local| (*run > local, (local - run).abs()));
                self.run = self.run.into_iter().chain(run).min_by_key(lateness);
            }
            _ => {}
        }
        !matches!(item.role, Role::Varying | Role::ForecastTime | Role::End | Role::Run)
    }

    /// Where the coded end of the window is impossible, puts forecast time plus length in its place.
    pub(super) fn mend_end(&mut self, date: CodedDate, looks_ahead: bool) {
        /// Code table 4.11: statistics over forecasts that all have one valid time.
        const ONE_VALID_TIME: [u8; 2] = [3, 4];
        const CENTURY: i64 = 100 * YEAR;
        let (Some(end), Some(range), Some(reference)) = (self.end, self.ranges[0], date.seconds()) else {
            return;
        };
        let later = |time, count, unit: Option<Unit>| match count {
            0 => Some(time),
            _ => unit?.later(time, calendar::span(count, unit).ok()?),
        };
        let Some(start) = later(reference, self.forecast, self.unit) else { return };
        // Producers code negative times in two's complement, and those are no better than the end.
        let is_likely = |end: &i64| *end >= start && (end - reference).abs() < CENTURY;
        let Some(reckoned) = later(start, range.length, range.unit).filter(is_likely) else {
            return;
        };
        let is_possible = |coded: i64| {
            let was_never_set = looks_ahead && coded == reference && start == reference;
            let is_early = (coded < start || was_never_set) && !ONE_VALID_TIME.contains(&range.kind);
            // Over successive runs, the end may be that of their reference times.
            let ends_runs =
                range.kind == RUNS_DIFFER && later(reference, range.length, range.unit) == Some(coded);
            coded == reckoned || ends_runs || (!is_early && coded < reckoned + CENTURY && end.exists())
        };
        if !end.seconds().is_some_and(is_possible) {
            self.end = Some(CodedDate::at(reckoned));
        }
    }

    /// Gives a statistic over many runs its whole window. `None` means that the field is no such thing.
    pub(super) fn take_runs(&self, series: &mut Series, timing: &mut Timing) -> Option<()> {
        let [outer, inner] = self.ranges;
        let outer = outer.filter(|outer| outer.increment > 0 && timing.lead_month.is_none())?;
        let span = |count, unit| calendar::span(count, unit).ok();
        let start = span(self.forecast, self.unit)?;
        if let Some(indicator) =
            CodedRuns::indicator_of_ncep(outer.statistic).filter(|_| series.follows_ncep())
        {
            // As CFSR has them: the outer length is the number of runs, its increment is P2, and the inner
            // length is P2 less P1. They are hours, whatever their units say.
            let has_p1 = indicator != 123;
            let length = inner.map(|inner| inner.length).filter(|&length| length > 0 && has_p1);
            let p1 = length.map_or(start / HOUR, |length| outer.increment - length).max(0);
            let (p2, count) = (outer.increment, outer.length.max(0));
            return CodedRuns { indicator, p1, p2, unit: Unit::HOURS, count }
                .apply(series, timing)
                .then_some(());
        }
        // In the standard's coding the length reaches from the first run to the last, so a month's is a little short.
        let interval = span(outer.increment, outer.increment_unit).filter(|_| outer.kind == RUNS_DIFFER)?;
        let end = start + inner.map_or(Some(0), |inner| span(inner.length, inner.unit))?;
        let runs = Runs { start, end, interval };
        *timing = runs.month(series, timing.reference?, span(outer.length, outer.unit)? / interval + 1)?;
        series.runs = Some(runs);
        Some(())
    }

    pub(super) fn timing(&self, date: CodedDate) -> Result<Timing> {
        let reference = date.seconds();
        // Producers code negative lengths in two's complement, and leave units unset.
        let length = self.range_length.filter(|&length| i32::try_from(length).is_ok()).unwrap_or(0);
        let window = calendar::span(length, self.range_unit).unwrap_or(0);
        if let Some((run, local)) = self.run.zip(reference) {
            return Ok(Timing { reference: Some(run), step: local - run, window, lead_month: None });
        }
        let start = calendar::span(self.forecast, self.unit);
        let Some((end, step)) = self.end.and_then(|end| Some((end, end.seconds()? - reference?))) else {
            let months = |unit: Option<Unit>, count: i64| unit.map_or(0, |unit| unit.months * count);
            let lead = months(self.unit, self.forecast) + months(self.range_unit, length);
            let lead_month = self.unit.filter(|unit| unit.months > 0).and_then(|_| lead.try_into().ok());
            return Ok(Timing { reference, step: start? + window, window, lead_month });
        };

        let months_before_end = |months: i64| Some(end.seconds()? - end.plus_months(-months).seconds()?);
        let months = self.range_unit.map_or(0, |unit| unit.months) * length;
        let window = match window {
            0 => start.map_or(0, |start| (step - start).max(0)),
            _ if months > 0 => months_before_end(months).unwrap_or(window),
            _ => window,
        };
        let last_month = if end.starts_month() { end.plus_months(-1) } else { end };
        let lead_month = if months > 0 {
            date.lead_month(last_month)
        } else {
            // An accumulation from the start of a run can span a month by chance.
            date.lead_of_whole_month(step, window).filter(|_| self.statistic != Some(ACCUMULATION))
        };
        Ok(Timing { reference, step, window, lead_month })
    }
}
