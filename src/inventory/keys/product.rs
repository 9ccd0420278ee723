//! Derived keys of the product: its names, level and times.

use super::Sheet;
use crate::product::calendar::{self, HOUR, MINUTE};
use crate::product::{Keys, Series, Surface, Timing};
use crate::tables::level::{ISOBARIC, Kind, type_of_level};
use crate::tables::parameter::Parameter;
use crate::tables::{code, code_word, statistic};

pub(super) fn add(keys: &mut Sheet, series: &Series, timing: Timing) {
    let mut own = series.keys();
    let parameter = Parameter::find(series, &own);
    add_names(keys, &parameter);
    add_level(keys, series, &own);
    parameter.complete(series, &mut own);
    let process = own.all("typeOfStatisticalProcessing").next();
    add_times(keys, timing, process.filter(|&process| process != 255 || timing.window > 0));

    keys.set("centre", code_word("centre", series.centre.into()));
    if let Some([_, title]) = code("centre", series.centre.into()) {
        keys.set("centreDescription", title);
    }
    for (name, table) in [("marsClass", "class"), ("marsType", "type"), ("marsStream", "stream")] {
        if let Some(number) = keys.number(name) {
            keys.set(name, code_word(table, number));
            keys.alias(table, name);
        }
    }
    keys.alias("expver", "experimentVersionNumber");
    keys.alias("number", "perturbationNumber");
    for what in ["LowerLimit", "UpperLimit"] {
        if let Some(limit) = own.scaled(what) {
            keys.set(&(what[..1].to_lowercase() + &what[1..]), limit);
        }
    }
}

fn add_names(keys: &mut Sheet, parameter: &Parameter) {
    let texts = [
        ("shortName", parameter.short_name),
        ("cfVarName", &parameter.name),
        ("name", &parameter.long_name),
        ("units", &parameter.units),
        ("cfName", parameter.standard_name),
    ];
    for (name, text) in texts {
        keys.set(name, if text.is_empty() { "unknown" } else { text });
    }
    keys.set("paramId", parameter.id.unwrap_or(0));
}

fn add_level(keys: &mut Sheet, series: &Series, own: &Keys) {
    let Some(level) = own.level() else { return };
    // ecCodes counts in Pa where hPa would be less than 1.
    let is_pascals = level.first.code == ISOBARIC
        && level.second.is_none()
        && (level.first.value.is_some_and(|value| value < 100.0) && series.edition == 2
            || matches!(own.get("indicatorOfTypeOfLevel"), Some(126 | 210)));
    keys.set("typeOfLevel", if is_pascals { "isobaricInPa".into() } else { type_of_level(series, level) });
    if series.edition == 1 {
        for name in ["level", "topLevel", "bottomLevel"] {
            keys.set(name, own.get(name).or(own.get("level")));
        }
        return;
    }
    let value = |surface: Surface| {
        let value = match surface.code {
            ISOBARIC if !is_pascals => Kind::of(series, ISOBARIC).value(surface),
            _ => surface.value,
        };
        value.map_or(
            0.into(),
            |it| if it.fract() == 0.0 { serde_json::Value::from(it as i64) } else { it.into() },
        )
    };
    keys.set("level", value(level.first));
    keys.set("topLevel", value(level.first));
    keys.set("bottomLevel", value(level.second.unwrap_or(level.first)));
}

fn add_times(keys: &mut Sheet, timing: Timing, process: Option<i64>) {
    let valid = timing.reference.map(|reference| reference + timing.step);
    for (prefix, seconds) in [("data", timing.reference), ("validity", valid)] {
        let Some(at) = seconds.map(calendar::datetime) else { continue };
        let date = i64::from(at.year()) * 10_000 + i64::from(at.month()) * 100 + i64::from(at.day());
        keys.set(&format!("{prefix}Date"), date);
        keys.set(&format!("{prefix}Time"), i64::from(at.hour()) * 100 + i64::from(at.minute()));
    }

    let (start, end) = (timing.step - timing.window, timing.step);
    // ecCodes takes the largest unit that fits, and for step 0 the coded one.
    let largest = match keys.number("indicatorOfUnitForForecastTime").filter(|_| (start, end) == (0, 0)) {
        Some(0) => MINUTE,
        Some(13) => 1,
        _ => HOUR,
    };
    let fits = |&(unit, ..): &(i64, u8, &str)| unit <= largest && start % unit == 0 && end % unit == 0;
    let (unit, code, letter) =
        [(HOUR, 1, ""), (MINUTE, 0, "m")].into_iter().find(fits).unwrap_or((1, 13, "s"));
    let (start, end) = (start / unit, end / unit);
    keys.set("stepType", process.map_or_else(|| "instant".into(), |process| statistic::words(process).0));
    keys.set("stepUnits", code);
    keys.set("startStep", start);
    keys.set("endStep", end);
    keys.set("step", end);
    let range =
        if start == end { format!("{end}{letter}") } else { format!("{start}{letter}-{end}{letter}") };
    keys.set("stepRange", range);
}
