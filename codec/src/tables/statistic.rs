//! Statistics over time and over an ensemble's members, and probabilities.

use super::draft::{Draft, Suffix, number_word};
use super::units::squared;
use super::{Axis, Label, Optional, home};
use crate::product::Runs;

/// ecCodes' `stepType` and CF's cell method, for code table 4.10 and GRIB1's other time ranges.
pub fn words(process: i64) -> (String, &'static str) {
    let (word, method) = match process {
        0 => ("avg", "mean"),
        1 => ("accum", "sum"),
        2 => ("max", "maximum"),
        3 => ("min", "minimum"),
        4 => ("diff", ""),
        5 => ("rms", "root_mean_square"),
        6 => ("sd", "standard_deviation"),
        7 => ("cov", "variance"),
        8 => ("sdiff", ""),
        9 => ("ratio", ""),
        10 => ("stdanom", ""),
        11 => ("sum", "sum"),
        12 => ("returnperiod", ""),
        13 => ("median", "median"),
        100 => ("severity", ""),
        101 => ("mode", "mode"),
        102 => ("index", ""),
        255 => ("interval", ""),
        1051 => ("climate", "mean"),
        1113 => ("avgfc", "mean"),
        1123 => ("avgua", "mean"),
        1124 => ("avgia", ""),
        1128 => ("avgas", "mean"),
        1129 => ("varas", "variance"),
        1130 => ("avgad", "mean"),
        1131 => ("varad", "variance"),
        1132 => ("varins", "variance"),
        1133 => ("avgid", "mean"),
        1000.. => return (format!("range{}", process - 1000), ""),
        _ => return (format!("stat{process}"), ""),
    };
    (word.into(), method)
}

/// What a long name says of a process.
fn description(process: i64) -> String {
    match (process, words(process)) {
        (1, _) => "accumulated".into(),
        (4 | 8, _) => "difference over time".into(),
        (255, _) => "over an interval".into(),
        (_, (word, "")) => format!("{word} over time"),
        (_, (_, method)) => format!("{} over time", method.replace('_', " ")),
    }
}

pub(super) fn add_over_time(draft: &mut Draft<'_>) {
    const KEY: &str = "typeOfStatisticalProcessing";
    const RUNS_DIFFER: i64 = 1;
    let processes: Vec<_> = draft.keys.all(KEY).collect();
    let names: Vec<_> = processes.iter().map(|&process| words(process).0).collect();
    draft.attribute("GRIB_stepType", names.first().map_or("instant", String::as_str));
    draft.quantity.has_windows = !processes.is_empty();
    if processes.is_empty() {
        if home::named_statistic(draft).is_some() {
            // Some producers code `tp` as an instant. It is an accumulation all the same.
            draft.add_to_name("instant", Some(Optional::Statistic));
        }
    } else {
        let suffix = home::statistic_suffix(draft, &processes);
        draft.qualify("statistic", &names.join("_of_"), suffix);
        let description = processes.iter().map(|&process| description(process)).collect::<Vec<_>>();
        let is_said = matches!(suffix, Suffix::Never | Suffix::OnlyInFullName)
            && home::named_statistic(draft).is_some_and(|named| named != 1);
        if !is_said {
            draft.describe(&description.join(" of "));
        }
        let methods: Vec<_> = processes.iter().rev().map(|&process| words(process).1).collect();
        if !methods.contains(&"") {
            draft.attribute("cell_methods", format!("time: {}", methods.join(" time: ")));
        }
    }

    let column = |key| draft.keys.all(key).collect::<Vec<_>>();
    let lengths = column("lengthOfTimeRange").into_iter().zip(column("indicatorOfUnitForTimeRange"));
    let inner: Vec<_> = lengths.skip(1).map(|(length, unit)| length_word(length, unit)).collect();
    // The increment within one run is only the model's time step. Between runs, it tells a mean
    // of all hours from a mean of one hour of each day.
    let increments = column("timeIncrement").into_iter().zip(column("indicatorOfUnitForTimeIncrement"));
    let between_runs = increments.zip(column("typeOfTimeIncrement")).filter(|&(_, kind)| kind == RUNS_DIFFER);
    let grib1 = draft.keys.get("intervalOfReferenceTimes").zip(draft.keys.get("unitOfTimeRange"));
    let increments = between_runs.map(|(increment, _)| increment).chain(grib1);
    let increments: Vec<_> = increments
        .filter(|&(length, unit)| length != 0 && unit != 255)
        .map(|(length, unit)| length_word(length, unit))
        .collect();
    for (key, prefix, parts) in [("innerWindow", "of", inner), ("increment", "every", increments)] {
        if !parts.is_empty() {
            draft.facet(key, &format!("{prefix}{}", parts.join("_")));
            draft.attribute(&format!("GRIB_{key}"), parts.join(" "));
        }
    }
    draft.take(KEY);
    if let Some(word) = draft.series.runs.and_then(Runs::word) {
        draft.qualify("runs", &word, Suffix::Always);
        draft.describe(&format!("of forecasts at {}", word[1..].replace("to", " to ")));
    }

    if let Some(process) = draft.take("statisticalProcess") {
        draft.qualify("areaStatistic", &format!("area{}", words(process).0), Suffix::Always);
        draft.describe(&description(process).replace("time", "an area"));
    }
}

fn length_word(length: i64, unit: i64) -> String {
    match unit {
        0 => format!("{length}min"),
        1 => format!("{length}h"),
        2 => format!("{}h", length * 24),
        3 => format!("{length}mon"),
        _ => format!("{length}u{unit}"),
    }
}

pub(super) fn add_over_members(draft: &mut Draft<'_>) {
    const NEGATIVELY_PERTURBED: i64 = 2;
    let kind = draft.take("typeOfEnsembleForecast");
    // ecCodes has no `number` for NCEP's GRIB1 members.
    for (key, name) in [("perturbationNumber", "number"), ("member", "member")] {
        let Some(number) = draft.take(key) else { continue };
        let axis = Axis::new(name, "ensemble member").with("standard_name", "realization").with("units", "1");
        draft.outer_axis(axis, Label::Integer(number));
        // A pair of opposite perturbations shares one number, except at ECMWF.
        let is_twin = kind == Some(NEGATIVELY_PERTURBED) && !draft.series.follows_ecmwf();
        if is_twin {
            draft.qualify("members", "negative", Suffix::Always);
        } else {
            draft.qualify("members", "ens", Suffix::Optional(Optional::Members));
        }
    }
    if let Some(derived) = draft.take("derivedForecast") {
        add_derived(draft, derived);
    }
    if let Some(percent) = draft.take("percentileValue") {
        draft.transform("percentile", "percentile", "percentile");
        draft.axis(Axis::new("percentile", "percentile").with("units", "%"), Label::Integer(percent));
    }
    if let (Some(quantile), Some(total)) = (draft.take("quantileValue"), draft.take("totalNumberOfQuantiles"))
    {
        draft.transform("quantile", "quantile", &format!("quantile of {total}"));
        draft.facet("quantiles", &format!("of{total}"));
        draft.axis(Axis::new("quantile", "quantile"), Label::Integer(quantile));
    }
}

/// Code table 4.7.
fn add_derived(draft: &mut Draft<'_>, code: i64) {
    let (word, description) = match code {
        0 => ("mean", "ensemble mean"),
        1 => ("weightedmean", "weighted ensemble mean"),
        2 => ("stddev", "ensemble standard deviation"),
        3 => ("normalizedstddev", "normalized ensemble standard deviation"),
        4 => ("spread", "ensemble spread"),
        5 => ("anomalyindex", "large anomaly index"),
        6 => ("clustermean", "cluster mean"),
        7 => ("iqr", "ensemble interquartile range"),
        8 => ("ensmin", "ensemble minimum"),
        9 => ("ensmax", "ensemble maximum"),
        10 => ("variance", "ensemble variance"),
        _ => (&*format!("derived{code}"), "derived from an ensemble"),
    };
    draft.attribute("GRIB_derivedForecast", code);
    if matches!(code, 0 | 1 | 6 | 8 | 9) {
        draft.qualify("derived", word, Suffix::Always);
        draft.describe(description);
    } else {
        draft.transform("derived", word, description);
    }
    match (code, draft.parameter.cf_units()) {
        (3 | 5, _) => draft.attribute("units", "1"),
        (10, Some(units)) => match squared(&units) {
            Some(squared) => draft.attribute("units", squared),
            None => _ = draft.quantity.attributes.shift_remove("units"),
        },
        _ => {}
    }
}

/// Code table 4.9.
pub(super) fn add_probability(draft: &mut Draft<'_>) {
    let is_implied =
        ["scaledValueOfLowerLimit", "scaledValueOfUpperLimit"].iter().any(|key| draft.name_implies(key));
    let Some(kind) = draft.take("probabilityType") else { return };
    let (lower, upper) = (draft.take_scaled("LowerLimit"), draft.take_scaled("UpperLimit"));
    let both = || lower.zip(upper).map(|(lower, upper)| Label::Between(lower, upper));
    let (relation, label) = match kind {
        0 => ("below", lower.or(upper).map(Label::Real)),
        1 => ("above", upper.or(lower).map(Label::Real)),
        2 => ("between", both().or(lower.or(upper).map(Label::Real))),
        3 => ("above", lower.or(upper).map(Label::Real)),
        4 => ("below", upper.or(lower).map(Label::Real)),
        5 => ("equal", lower.or(upper).map(Label::Real)),
        6 => ("abovenormal", None),
        7 => ("nearnormal", None),
        8 => ("belownormal", None),
        _ => (&*format!("type{kind}"), both().or(lower.or(upper).map(Label::Real))),
    };
    draft.transform("probability", "prob", &format!("probability ({relation})"));
    // A parameter such as `tpg1` says its threshold, and with it the relation.
    let is_usual = relation == "above" || is_implied;
    draft.qualify("relation", relation, if is_usual { Suffix::OnlyInFullName } else { Suffix::Always });
    draft.attribute("units", "%");

    if let Some(number) = draft.keys.get("forecastProbabilityNumber").filter(|_| kind > 8 && label.is_none())
    {
        draft.axis(Axis::new("probability", "probability number"), Label::Integer(number));
    }
    let Some(label) = label else { return };
    if is_implied {
        draft.facet("threshold", &label_word(&label));
    } else {
        let has_units = !draft.parameter.is_probability && draft.series.edition == 2;
        let units = draft.parameter.cf_units().filter(|_| has_units).unwrap_or_default();
        let what = if matches!(label, Label::Between(..)) { "range" } else { "threshold" };
        // Each parameter and relation has thresholds of its own, in its own units.
        let ending = if is_usual { String::new() } else { format!("_{relation}") };
        let name = format!("threshold_{}{ending}", draft.parameter.name);
        let axis = Axis::new(&name, &format!("{what} of {} ({relation})", draft.parameter.name))
            .with("units", &units);
        draft.axis(axis, label);
    }
}

/// A label as part of a name.
pub(super) fn label_word(label: &Label) -> String {
    match *label {
        Label::Integer(number) | Label::Time(number) => number_word(number as f64),
        Label::Real(number) => number_word(number),
        Label::Between(first, second) => format!("{}to{}", number_word(first), number_word(second)),
    }
}
