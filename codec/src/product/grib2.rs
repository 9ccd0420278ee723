//! GRIB2's identification and product definition sections.

use xxhash_rust::xxh3::xxh3_64;

use super::calendar::{CodedDate, Unit};
use super::clock::Clock;
use super::layout::{Role, Template};
use super::series::JMA;
use super::{Reading, Series, Timing, instants, key_list, local};
use crate::message::Headers;
use crate::{Error, Result};

const TEMPLATE_OFFSET: usize = 9;
const LOCAL_OFFSET: usize = 5;
const UNSTRUCTURED_GRID: u16 = 101;

/// The layout of a series' template; for an unknown one, of as much as can be read.
pub(super) fn layout(series: &Series) -> Option<&'static Template> {
    series
        .read_as
        .map_or_else(|| known_layout(series), |like| Template::get("4", like))
        .or_else(|| Template::get("guess", 0))
}

fn known_layout(series: &Series) -> Option<&'static Template> {
    Template::get("4", series.template).or_else(|| match series.centre {
        JMA => Template::get("jma", series.template),
        _ => Template::get("ecmwf", series.template).filter(|_| series.follows_ecmwf()),
    })
}

pub(super) fn parse(headers: &Headers<'_>, reading: Reading) -> Result<(Series, Timing)> {
    let (identification, section) = (&headers.identification, &headers.product);
    let date = CodedDate::from_octets(identification.slice(13, 7)?).unwrap_or_default();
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
    local::parse(&mut series, headers.local.bytes.get(LOCAL_OFFSET..).unwrap_or_default(), date);

    let coordinate_octets = usize::from(section.u16(6)?) * 4;
    let clock = parse_template(&mut series, &section.bytes[TEMPLATE_OFFSET..], coordinate_octets, date)?;
    let timing = if reading == Reading::Intended {
        take_as_intended(headers, &mut series, clock, date)?
    } else {
        clock.timing(date)?
    };
    if timing.reference.is_none() {
        series.nominal_date = date.nominal();
    }
    Ok((series, timing))
}

fn take_as_intended(
    headers: &Headers<'_>,
    series: &mut Series,
    mut clock: Clock,
    date: CodedDate,
) -> Result<Timing> {
    const NDFD: u16 = 8;
    /// Code table 1.2: the reference time starts a forecast, and is no time of observation.
    const START_OF_FORECAST: u8 = 1;
    if (series.centre, series.template) == (JMA, 50000) {
        // After template 4.0 come notes on the age of the inputs, which differ from step to step.
        series.unparsed = None;
    }
    if series.follows_ncep() {
        series.key_list = key_list::read(&headers.local).map(Into::into);
    }
    // NDFD's forecast time may be the end of the window.
    let looks_ahead = headers.identification.u8(12)? == START_OF_FORECAST && series.centre != NDFD;
    clock.mend_end(date, looks_ahead);
    let mut timing = clock.timing(date)?;
    if series.template <= 2 {
        series.statistic = instants::grib2_statistic(series, &mut timing);
        if let Some((unit, reference)) = clock.unit.zip(timing.reference).filter(|(unit, _)| unit.months > 0)
        {
            timing.step = unit.later(reference, timing.step).map_or(timing.step, |valid| valid - reference);
        }
    } else if clock.end.is_some() {
        clock.take_runs(series, &mut timing);
    }
    Ok(timing)
}

/// Fills in `series` from a template, which vertical coordinates may follow.
fn parse_template(
    series: &mut Series,
    octets: &[u8],
    coordinate_octets: usize,
    date: CodedDate,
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
        if item.role != Role::Kept && !clock.take(item, &octets[at..], date) {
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
        let is_date =
            CodedDate::from_octets(rest).is_some_and(|end| end.year < 3000 && end.seconds().is_some());
        is_date
            && rest.get(7).is_some_and(|&ranges| ranges > 0 && rest.len() >= 12 + 12 * usize::from(ranges))
    };
    let windowed = [(35, 8), (36, 10), (37, 12), (38, 11), (48, 9)];
    Some(windowed.into_iter().find(|&(number, _)| has_window_at(number)).map_or(0, |(_, template)| template))
}
