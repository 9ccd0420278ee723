//! GRIB2's identification and product definition sections.

use xxhash_rust::xxh3::xxh3_64;

use super::calendar::{self, Stamp, Unit};
use super::layout::{Item, Layout, Role};
use super::{Series, Timing, local};
use crate::message::Headers;
use crate::{Error, Result};

const TEMPLATE_OFFSET: usize = 9;
const LOCAL_OFFSET: usize = 5;
const JMA: u16 = 34;
const UNSTRUCTURED_GRID: u16 = 101;
const ACCUMULATION: i64 = 1;
/// The windows, in hours, that ecCodes has names for, such as `mx2t6`.
const NAMED_WINDOWS: [i64; 4] = [1, 3, 6, 24];

/// The layout of a series' template; for an unknown one, of as much as can be read.
pub(super) fn layout(series: &Series) -> Option<&'static Layout> {
    series
        .read_as
        .map_or_else(|| known_layout(series), |like| Layout::get("4", like))
        .or_else(|| Layout::get("guess", 0))
}

fn known_layout(series: &Series) -> Option<&'static Layout> {
    Layout::get("4", series.template).or_else(|| match series.centre {
        JMA => Layout::get("jma", series.template),
        _ => Layout::get("ecmwf", series.template).filter(|_| series.follows_ecmwf()),
    })
}

pub(super) fn parse(headers: &Headers<'_>) -> Result<(Series, Timing)> {
    let (identification, section) = (&headers.identification, &headers.product);
    let stamp = Stamp::from_octets(identification.slice(13, 7)?).unwrap_or_default();
    let mut series = Series {
        edition: 2,
        centre: identification.u16(6)?,
        sub_centre: identification.u16(8)?,
        discipline: headers.discipline,
        tables_version: identification.u8(10)?,
        local_tables_version: identification.u8(11)?,
        status: identification.u8(20)?,
        template: section.u16(8)?,
        ..Series::default()
    };
    if headers.grid.u16(13).is_ok_and(|template| template == UNSTRUCTURED_GRID) {
        series.mesh_element = headers.grid.u8(19).ok();
    }
    local::parse(&mut series, headers.local.bytes.get(LOCAL_OFFSET..).unwrap_or_default(), stamp);

    let coordinate_octets = usize::from(section.u16(6)?) * 4;
    let clock = parse_template(&mut series, &section.bytes[TEMPLATE_OFFSET..], coordinate_octets, stamp)?;
    let timing = clock.timing(stamp)?;
    if timing.reference.is_none() {
        series.nominal_date = stamp.nominal();
    }
    Ok((series, timing))
}

/// Fills in `series` from a template, which vertical coordinates may follow.
fn parse_template(
    series: &mut Series,
    octets: &[u8],
    coordinate_octets: usize,
    stamp: Stamp,
) -> Result<Clock> {
    /// Template 4.44 has a forecast time of two octets, but is often written with four, as 4.50.
    const SHORT_AEROSOL: (u16, usize) = (44, 36);
    let own_length = octets.len().saturating_sub(coordinate_octets);
    let known = known_layout(series);
    if known.is_none() {
        series.read_as = resemblance(&octets[..own_length]);
    } else if series.template == SHORT_AEROSOL.0 && own_length > SHORT_AEROSOL.1 {
        series.read_as = Some(50);
    }
    let layout = known.filter(|_| series.read_as.is_none()).or_else(|| layout(series));
    let layout = layout.expect("the parameter's layout is in the table");

    let mut clock = Clock::default();
    series.product.extend_from_slice(&octets[..own_length]);
    let product = &mut series.product;
    let walked = layout.walk(octets, |item, at| {
        if product.len() < at + item.width {
            // The section has no room for the coordinates that it counts.
            product.extend_from_slice(&octets[product.len()..at + item.width]);
        }
        if item.role != Role::Kept && !clock.take(item, &octets[at..], stamp) {
            product[at..at + item.width].fill(0);
        }
    });
    product.truncate(walked.length);
    // EUMETSAT leaves out the bands of template 4.30.
    if let Some(key) = walked.lacks.filter(|&key| key != "satelliteSeries") {
        let template = series.template;
        return Err(Error::damaged(format!(
            "section 4 is too short for template 4.{template}: it lacks {key}"
        )));
    }

    let rest = octets.get(walked.length..own_length).unwrap_or_default();
    let is_padding = known.is_some() && rest.iter().all(|&octet| matches!(octet, 0 | u8::MAX));
    series.unparsed = (!rest.is_empty() && !is_padding).then(|| xxh3_64(rest) as u32);
    Ok(clock)
}

/// The standard template that an unknown one seems to extend, as most local ones do.
fn resemblance(octets: &[u8]) -> Option<u16> {
    let octet = |number: usize| number - 1 - TEMPLATE_OFFSET;
    let has_level = octets.len() > octet(34) && octets[octet(23)] != 0;
    // A forecast time of 65,536 units or more would more likely be other keys.
    if !has_level
        || Unit::from_grib2(octets[octet(18)]).is_none()
        || octets[octet(19)] & 0x7f != 0
        || octets[octet(20)] != 0
    {
        return None;
    }
    let has_window_at = |number: usize| {
        let rest = octets.get(octet(number)..).unwrap_or_default();
        let is_date = Stamp::from_octets(rest).is_some_and(|end| end.year < 3000 && end.seconds().is_some());
        is_date
            && rest.get(7).is_some_and(|&ranges| ranges > 0 && rest.len() >= 12 + 12 * usize::from(ranges))
    };
    let windowed = [(35, 8), (36, 10), (37, 12), (38, 11), (48, 9)];
    Some(windowed.into_iter().find(|&(number, _)| has_window_at(number)).map_or(0, |(_, template)| template))
}

/// The times in a template. Of nested time ranges, the outermost is the window.
#[derive(Default)]
struct Clock {
    unit: Option<Unit>,
    forecast: i64,
    end: Option<Stamp>,
    statistic: Option<i64>,
    range_unit: Option<Unit>,
    range_length: Option<i64>,
    /// For a product in local time, the run that starts closest before it.
    run: Option<i64>,
}

impl Clock {
    /// Notes a key, whose octets start `rest`. True if the series must keep it too.
    fn take(&mut self, item: &Item, rest: &[u8], stamp: Stamp) -> bool {
        let key = || item.read(&rest[..item.width]);
        let outermost = self.range_length.is_none();
        match item.role {
            Role::ForecastUnit => self.unit = Unit::from_grib2(rest[0]),
            Role::Statistic if outermost => self.statistic = Some(key().value),
            Role::RangeUnit if outermost => self.range_unit = Unit::from_grib2(rest[0]),
            Role::RangeLength if outermost => {
                let length = key().value;
                self.range_length = Some(length);
                return self.range_unit == Unit::from_grib2(1) && NAMED_WINDOWS.contains(&length);
            }
            Role::ForecastTime => {
                self.forecast = Some(key()).filter(|key| !key.missing).map_or(0, |key| key.value);
            }
            Role::End => self.end = Stamp::from_octets(rest),
            Role::Run => {
                let run = Stamp::from_octets(rest).and_then(Stamp::seconds);
                let lateness = |run: &i64| stamp.seconds().map(|local| (*run > local, (local - run).abs()));
                self.run = self.run.into_iter().chain(run).min_by_key(lateness);
            }
            _ => {}
        }
        !matches!(item.role, Role::Varying | Role::ForecastTime | Role::End | Role::Run)
    }

    fn timing(&self, stamp: Stamp) -> Result<Timing> {
        let reference = stamp.seconds();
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
            stamp.lead_month(last_month)
        } else {
            // An accumulation from the start of a run can span a month by chance.
            stamp.lead_of_whole_month(step, window).filter(|_| self.statistic != Some(ACCUMULATION))
        };
        Ok(Timing { reference, step, window, lead_month })
    }
}
