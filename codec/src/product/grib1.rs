//! GRIB1's product definition section.

use super::calendar::{self, CodedDate, Unit};
use super::runs::CodedRuns;
use super::{Reading, Series, Timing, instants, local};
use crate::Result;
use crate::message::{Headers, Octets};

/// The octets of the PDS that a series keeps, from 0.
const KEPT: std::ops::Range<usize> = 3..21;
const LOCAL_OFFSET: usize = 40;
/// The time range indicator of a sum, which may span a month by chance.
const ACCUMULATION: u8 = 4;
const MISSING_LEAD: i64 = 0xffff;

/// What P1 and P2 mean under a time range indicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Periods {
    /// An instant at P1.
    Instant,
    /// An instant at the number that both octets make.
    LongInstant,
    /// From P1 to P2, with these signs.
    Range(i64, i64),
    /// Forecasts of period P1 from runs P2 apart.
    Runs,
    /// N forecasts of one run, from P1 and P2 apart.
    Steps,
    /// A climatological mean over P2.
    Climate,
}

impl Periods {
    /// By table 5, with 118 and 119 as ECMWF and ecCodes use them: a maximum and a minimum.
    pub(super) fn of(indicator: i64) -> Self {
        match indicator {
            0 | 1 | 14 => Self::Instant,
            10 => Self::LongInstant,
            6 => Self::Range(-1, -1),
            7 => Self::Range(-1, 1),
            51 => Self::Climate,
            113 | 114 | 117 | 123 | 124 | 132 => Self::Runs,
            115 | 116 | 125 => Self::Steps,
            _ => Self::Range(1, 1),
        }
    }
}

pub(super) fn parse(headers: &Headers<'_>, reading: Reading) -> Result<(Series, Timing)> {
    let pds = &headers.product;
    let mut series =
        Series { edition: 1, centre: pds.u8(5)?.into(), sub_centre: pds.u8(26)?.into(), ..Series::default() };
    let date = reference(pds)?;
    let periods = Periods::of(pds.u8(21)?.into());

    series.product.extend_from_slice(&pds.bytes[KEPT]);
    let mut zero =
        |first: usize, last: usize| series.product[first - 1 - KEPT.start..last - KEPT.start].fill(0);
    zero(7, 8); // the grid's number and flags
    zero(13, 17); // the reference time
    zero(19, if matches!(periods, Periods::Runs | Periods::Climate) { 19 } else { 20 });

    let mut timing = timing(pds, periods)?;
    timing.reference = date.seconds();
    if timing.lead_month.is_none() && pds.u8(21)? != ACCUMULATION {
        timing.lead_month = date.lead_of_whole_month(timing.step, timing.window);
    }
    if timing.reference.is_none() {
        series.nominal_date = date.nominal();
    }
    let extension = pds.bytes.get(LOCAL_OFFSET..).unwrap_or_default();
    if let Some(local::Season { month, lead }) = local::parse(&mut series, extension, date) {
        timing.lead_month = match lead {
            // Members of a lagged ensemble start some minutes after midnight.
            0 | MISSING_LEAD if reading == Reading::Intended => {
                CodedDate { minute: 0, ..date }.lead_month(month)
            }
            0 => date.lead_month(month),
            _ => Some(lead as i32),
        };
        let bounds = month.seconds().zip(month.plus_months(1).seconds());
        timing.window = bounds.map_or(0, |(start, end)| end - start);
    } else if reading == Reading::Intended {
        take_as_intended(pds, &mut series, &mut timing)?;
    }
    Ok((series, timing))
}

fn take_as_intended(pds: &Octets<'_>, series: &mut Series, timing: &mut Timing) -> Result<()> {
    const DEVIATION_OF_STEPS: u8 = 119;
    let (indicator, unit) = (pds.u8(21)?, Unit::from_grib1(pds.u8(18)?));
    if matches!(indicator, 0 | 1 | 10) {
        let coded = [pds.u8(4)?, pds.u8(9)?, indicator];
        if let Some(intended) = instants::grib1_indicator(series, coded, timing) {
            series.product[21 - 1 - KEPT.start] = intended;
        }
    }
    let Some(unit) = unit else { return Ok(()) };
    let (p1, p2) = (pds.u8(19)?.into(), pds.u8(20)?.into());
    let count = i64::from(pds.u16(22)?) + i64::from(pds.u8(24)?);
    if indicator == DEVIATION_OF_STEPS && !series.has_local_time_ranges() {
        *timing = Timing { reference: timing.reference, ..self::timing(pds, Periods::Steps)? };
    }
    if indicator >= 113 && (CodedRuns { indicator, p1, p2, unit, count }).apply(series, timing) {
        return Ok(());
    }
    if let Some(reference) = timing.reference.filter(|_| unit.months > 0)
        && let Some(start) = unit.later(reference, timing.step - timing.window)
        && let Some(end) = unit.later(reference, timing.step)
    {
        (timing.step, timing.window) = (end - reference, end - start);
    }
    Ok(())
}

fn reference(pds: &Octets<'_>) -> Result<CodedDate> {
    let (year, century) = (pds.u8(13)?, pds.u8(25)?);
    Ok(CodedDate {
        year: if year == u8::MAX { 0 } else { (i64::from(century) - 1) * 100 + i64::from(year) },
        month: pds.u8(14)?,
        day: pds.u8(15)?,
        hour: pds.u8(16)?,
        minute: pds.u8(17)?,
        second: 0,
    })
}

fn timing(pds: &Octets<'_>, periods: Periods) -> Result<Timing> {
    let (p1, p2) = (i64::from(pds.u8(19)?), i64::from(pds.u8(20)?));
    let (start, end) = match periods {
        Periods::Instant | Periods::Runs => (p1, p1),
        Periods::LongInstant => (p1 * 256 + p2, p1 * 256 + p2),
        Periods::Range(first, second) => (first * p1, second * p2),
        Periods::Steps => (p1, p1 + i64::from(pds.u16(22)?.saturating_sub(1)) * p2),
        Periods::Climate => (0, 0),
    };
    let unit = Unit::from_grib1(pds.u8(18)?);
    Ok(Timing {
        reference: None,
        step: calendar::span(end, unit)?,
        window: calendar::span((end - start).max(0), unit)?,
        lead_month: unit.filter(|unit| unit.months > 0).and_then(|unit| (end * unit.months).try_into().ok()),
    })
}
