//! The time, step and valid-time coordinates.

mod describe;
mod origins;
mod vectors;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};

use self::describe::with_gaps;
pub(super) use self::describe::{describe, group_attributes};
use super::array::{Content, Dimension};
use super::coordinates::{Coordinates, Frame};
use super::family::{Calendar, Family};
use super::variable::{TimeAxes, round};
use crate::index::{MAX_AXIS_LENGTH, Summary, step_and_span};
use crate::options::{TimeAxis, View};
use crate::{Error, Result};

/// Attributes whose values are text.
type Text<'a> = &'a [(&'a str, &'a str)];

const REFERENCE_TIME: Text<'_> =
    &[("standard_name", "forecast_reference_time"), ("long_name", "reference time")];
const VALID_TIME: Text<'_> = &[("standard_name", "time"), ("long_name", "valid time")];
const STEP: Text<'_> =
    &[("standard_name", "forecast_period"), ("long_name", "time since the reference time")];

fn attributes(texts: &[Text<'_>]) -> Map<String, Value> {
    texts.iter().copied().flatten().map(|&(key, value)| (key.to_owned(), value.into())).collect()
}

pub(super) fn time_attributes(names: Text<'_>) -> Map<String, Value> {
    let units = [("units", "seconds since 1970-01-01"), ("calendar", "proleptic_gregorian")];
    attributes(&[names, &units, &[("units_metadata", "leap_seconds: none")]])
}

fn step_attributes(names: Text<'_>) -> Map<String, Value> {
    attributes(&[names, &[("units", "seconds"), ("dtype", "timedelta64[s]")]])
}

/// An axis's dimension and labels.
type Labelled = (Dimension, Arc<[i64]>);

fn add_axis(
    coordinates: &mut Coordinates,
    name: &str,
    labels: Arc<[i64]>,
    attributes: Map<String, Value>,
) -> Labelled {
    (coordinates.axis(name, labels.len(), Content::Integers(Arc::clone(&labels)), attributes), labels)
}

fn steps_of(family: &Family) -> impl Iterator<Item = i64> {
    family.stamps.iter().map(|stamp| step_and_span(&stamp.timing).0)
}

/// Fields with no date need a step dimension only to tell them apart.
fn has_steps(family: &Family) -> bool {
    match family.calendar {
        Calendar::Dated => true,
        Calendar::Monthly => false,
        Calendar::Undated => steps_of(family).min() != steps_of(family).max(),
    }
}

/// Adds the time coordinates, and gives each family's axes and frame.
pub(super) fn time_axes(
    summary: &Summary,
    view: &View,
    families: &[Family],
    coordinates: &mut Coordinates,
) -> Result<Vec<(TimeAxes, Frame)>> {
    let (rounding, by_valid_time) = (view.rounding()?, view.time_axis == Some(TimeAxis::Valid));
    let times = families.iter().any(|family| family.calendar != Calendar::Undated).then(|| {
        let (name, names) = if by_valid_time { ("valid_time", VALID_TIME) } else { ("time", REFERENCE_TIME) };
        let labels = time_labels(summary, families, by_valid_time, rounding)?;
        Ok::<_, Error>(add_axis(coordinates, name, labels, time_attributes(names)))
    });
    let times = times.transpose()?;
    let is_stepped =
        |family: &Family| has_steps(family) && (!by_valid_time || family.calendar == Calendar::Undated);
    let steps: BTreeSet<_> = families.iter().filter(|family| is_stepped(family)).flat_map(steps_of).collect();
    let steps = (!steps.is_empty())
        .then(|| add_axis(coordinates, "step", steps.into_iter().collect(), step_attributes(STEP)));
    let (mut valid_time, mut months) = (None, BTreeMap::new());
    if let (Some(times), false) = (&times, by_valid_time) {
        if let (Some(steps), true) =
            (&steps, families.iter().any(|family| family.calendar == Calendar::Dated))
        {
            let (over, sums) = (
                [times.0.clone(), steps.0.clone()],
                Content::Sums(Arc::clone(&times.1), Arc::clone(&steps.1)),
            );
            valid_time = Some(coordinates.auxiliary("valid_time", &over, sums, time_attributes(VALID_TIME)));
        }
        months = lead_months(families, times, rounding, coordinates);
    }
    let frame_of = |(at, family): (usize, &Family)| {
        let times = times.clone().filter(|_| family.calendar != Calendar::Undated);
        let (steps, valid_time) = match months.remove(&at) {
            Some((leads, valid_time)) => (Some(leads), Some(valid_time)),
            None => {
                (steps.clone().filter(|_| is_stepped(family)), valid_time.clone().filter(|_| times.is_some()))
            }
        };
        let dimensions = times.iter().chain(&steps).map(|axis| axis.0.clone()).collect();
        let by_valid_time = by_valid_time && times.is_some();
        let axes = TimeAxes {
            times: times.map(|axis| axis.1),
            steps: steps.map(|axis| axis.1),
            by_valid_time,
            rounding,
            partners: Vec::new(),
        };
        (axes, Frame { dimensions, auxiliary: valid_time.into_iter().collect() })
    };
    Ok(families.iter().enumerate().map(frame_of).collect())
}

fn time_labels(
    summary: &Summary,
    families: &[Family],
    by_valid_time: bool,
    rounding: i64,
) -> Result<Arc<[i64]>> {
    let rounded = |times: &[i64]| {
        let mut times: Vec<_> = times.iter().map(|&time| round(time, rounding)).collect();
        times.dedup();
        times
    };
    if !by_valid_time {
        return Ok(rounded(&summary.times).into());
    }
    let dated = families.iter().filter(|family| family.calendar != Calendar::Undated);
    let offsets: BTreeSet<_> =
        dated.flat_map(|family| &family.stamps).map(|stamp| stamp.timing.step.rem_euclid(rounding)).collect();
    if summary.valid_times.len().saturating_mul(offsets.len()) > MAX_AXIS_LENGTH {
        return Err(Error::limit("round_time is much longer than the steps; choose a shorter one"));
    }
    // It is the reference time that is rounded, so a step that is no multiple of the rounding stays.
    let shifted = |&offset: &i64| {
        summary.valid_times.iter().map(move |&valid| round(valid - offset, rounding) + offset)
    };
    let mut times: Vec<_> = offsets.iter().flat_map(shifted).collect();
    times.sort_unstable();
    times.dedup();
    Ok(times.into())
}

/// For each monthly family, its lead-month axis and the name of its valid times.
///
/// Producers date a month by its start or its end, so families share an axis only if they agree.
fn lead_months(
    families: &[Family],
    times: &Labelled,
    rounding: i64,
    coordinates: &mut Coordinates,
) -> BTreeMap<usize, (Labelled, String)> {
    let mut groups = Vec::<(BTreeMap<(i64, i64), i64>, Vec<usize>)>::new();
    for (at, family) in families.iter().enumerate().filter(|(_, family)| family.calendar == Calendar::Monthly)
    {
        let dates = family.stamps.iter().map(|stamp| {
            let time = round(stamp.timing.reference.unwrap_or(0), rounding);
            ((time, step_and_span(&stamp.timing).0), time + stamp.timing.step)
        });
        let dates: BTreeMap<_, _> = dates.collect();
        let agrees = |known: &BTreeMap<_, _>| {
            dates.iter().all(|(key, valid)| known.get(key).is_none_or(|it| it == valid))
        };
        match groups.iter_mut().find(|(known, _)| agrees(known)) {
            Some((known, members)) => {
                known.extend(dates);
                members.push(at);
            }
            None => groups.push((dates, vec![at])),
        }
    }
    let mut by_family = BTreeMap::new();
    for (dates, members) in groups {
        let leads: BTreeSet<_> = dates.keys().map(|(_, lead)| *lead).collect();
        let names =
            attributes(&[&[("long_name", "calendar months since the reference time"), ("units", "1")]]);
        let leads = add_axis(coordinates, "lead_month", leads.into_iter().collect(), names);
        let position = |(time, lead)| {
            Some(times.1.binary_search(&time).ok()? * leads.1.len() + leads.1.binary_search(&lead).ok()?)
        };
        let valid = Content::SparseTimes(
            dates.into_iter().filter_map(|(key, valid)| Some((position(key)?, valid))).collect(),
        );
        let valid = coordinates.auxiliary(
            "valid_time",
            &[times.0.clone(), leads.0.clone()],
            valid,
            with_gaps(time_attributes(VALID_TIME)),
        );
        by_family.extend(members.into_iter().map(|at| (at, (leads.clone(), valid.clone()))));
    }
    by_family
}
