//! GRIB1's levels, time ranges and ensembles under GRIB2's keys, so that one set of rules names both.

use super::calendar::{HOUR, MINUTE};
use super::grib1::Periods;
use super::series::JMA;
use super::{Keys, SURFACE_KEYS, Series};
use crate::message::Octets;

/// Added to a GRIB1 code that GRIB2 lacks.
pub(super) const GRIB1_ONLY: i64 = 1000;

pub(super) fn add_grib2_keys(series: &Series, keys: &mut Keys) {
    add_level(series, keys);
    add_statistic(series, keys);
    if series.follows_ecmwf() {
        add_ecmwf_ensemble(keys);
        add_ecmwf_probability(keys);
    } else {
        add_ncep_ensemble(keys);
    }
}

/// Puts the statistic that the producer means in place of the one that it coded.
pub(super) fn add_intended_statistic(series: &Series, keys: &mut Keys) {
    if let Some(statistic) = series.statistic {
        keys.set("typeOfStatisticalProcessing", statistic);
        // NCEP's local statistics give these octets other meanings.
        for name in ["lengthOfTimeRange", "indicatorOfUnitForTimeRange", "timeIncrement"] {
            keys.remove(name);
        }
    }
    let lacks_interval = keys.get("intervalOfReferenceTimes").or(keys.get("timeIncrement")).is_none();
    if let Some(runs) = series.runs.filter(|_| lacks_interval) {
        let is_hours = runs.interval % HOUR == 0;
        keys.set("intervalOfReferenceTimes", runs.interval / if is_hours { HOUR } else { MINUTE });
        keys.set("unitOfTimeRange", is_hours.into());
    }
}

/// A surface's type, scaled value and scale factor.
type Coded = (i64, i64, i64);

/// Table 3 in the types and units of GRIB2's table 4.5.
fn surfaces(series: &Series, code: i64, level: i64) -> (Coded, Option<Coded>) {
    let (top, bottom) = (level >> 8, level & 0xff);
    let single = |code, factor| ((code, level, factor), None);
    let layer = |code, top, bottom, factor| ((code, top, factor), Some((code, bottom, factor)));
    match code {
        1..=9 | 160 => single(code, 0),
        20 => single(20, 2),
        100 => single(100, -2),
        101 => layer(100, top, bottom, -3),
        102 => single(101, 0),
        103 => single(102, 0),
        104 => layer(102, top, bottom, -2),
        105 => single(103, 0),
        106 => layer(103, top, bottom, -2),
        107 => single(104, 4),
        108 => layer(104, top, bottom, 2),
        109 => single(105, 0),
        110 => layer(105, top, bottom, 0),
        111 => single(106, 2),
        112 => layer(106, top, bottom, 2),
        113 => single(107, 0),
        114 => layer(107, 475 - top, 475 - bottom, 0),
        115 => single(108, -2),
        116 => layer(108, top, bottom, -2),
        // NCEP gives the southern hemisphere's surface a sign bit.
        117 if level >= 0x8000 => ((109, 0x8000 - level, 9), None),
        117 => single(109, 9),
        119 => single(111, 4),
        120 => layer(111, top, bottom, 2),
        121 => layer(100, 1100 - top, 1100 - bottom, -2),
        125 => single(103, 2),
        128 => layer(104, 1100 - top, 1100 - bottom, 3),
        141 => layer(100, top * 10, 1100 - bottom, -2),
        200 => ((1, 0, 0), Some((8, 0, 0))),
        201 => ((1, 0, 0), Some((9, 0, 0))),
        236 if series.follows_ncep() => layer(236, top, bottom, 0),
        204.. if series.follows_ncep() => single(code, 0),
        126 if series.follows_ncep() => single(100, 0),
        210 if series.follows_ecmwf() || series.centre == JMA => single(100, 0),
        _ => single(GRIB1_ONLY + code, 0),
    }
}

fn add_level(series: &Series, keys: &mut Keys) {
    let (Some(code), Some(level)) = (keys.get("indicatorOfTypeOfLevel"), keys.get("level")) else { return };
    let (first, second) = surfaces(series, code, level);
    for (names, (code, value, factor)) in
        SURFACE_KEYS.into_iter().zip([Some(first), second].into_iter().flatten())
    {
        keys.set(names[0], code);
        keys.set(names[1], factor);
        keys.set(names[2], value);
    }
    if second.is_some() && code < 200 {
        keys.set("topLevel", level >> 8);
        keys.set("bottomLevel", level & 0xff);
        keys.set("level", level >> 8);
    }
}

fn add_statistic(series: &Series, keys: &mut Keys) {
    let Some(indicator) = keys.get("timeRangeIndicator") else { return };
    let periods = Periods::of(indicator);
    if !matches!(periods, Periods::Runs | Periods::Climate) {
        keys.remove("intervalOfReferenceTimes");
    }
    let monthly = keys.get("averagingPeriod").is_some();
    let statistic = match (indicator, keys.get("marsType")) {
        (_, Some(81)) if monthly => 2,
        (_, Some(82)) if monthly => 3,
        (_, Some(83)) if monthly => 6,
        _ if monthly => 0,
        _ if matches!(periods, Periods::Instant | Periods::LongInstant) => return,
        (2, _) => 255,
        (3 | 6 | 7, _) => 0,
        (4, _) => 1,
        (5, _) => 4,
        (118, _) if !series.has_local_time_ranges() => 7,
        (119, _) if !series.has_local_time_ranges() => 6,
        (120..=122, _) if !series.has_local_time_ranges() => GRIB1_ONLY + indicator,
        (118, _) => 2,
        (119, _) => 3,
        (120, _) => 5,
        (121, _) => 6,
        (122, _) => 7,
        _ => GRIB1_ONLY + indicator,
    };
    keys.set("typeOfStatisticalProcessing", statistic);
}

/// ECMWF's definitions have room for a member whether or not the field is one.
fn add_ecmwf_ensemble(keys: &mut Keys) {
    let kind = keys.get("marsType").unwrap_or(0);
    match kind {
        14 | 17 | 47 => keys.set("derivedForecast", if kind == 14 { 6 } else { 0 }),
        15 => keys.set("derivedForecast", 2),
        18 | 48 => keys.set("derivedForecast", 4),
        43 => keys.set("derivedForecast", 1),
        _ => {}
    }
    let summarises = keys.get("derivedForecast").is_some() || matches!(kind, 16 | 27 | 28 | 30 | 44 | 86);
    let is_ensemble = matches!(kind, 10 | 11)
        || keys.get("systemNumber").is_some()
        || keys.get("numberOfForecastsInEnsemble").is_some_and(|count| count > 0);
    if keys.get("perturbationNumber") == Some(0) && (summarises || !is_ensemble) {
        keys.remove("perturbationNumber");
    }
}

/// Local definition 5.
fn add_ecmwf_probability(keys: &mut Keys) {
    let Some(factor) = keys.get("localDecimalScaleFactor") else { return };
    let kind = match keys.get("thresholdIndicator") {
        Some(1) => 3,
        Some(2) => 4,
        _ => 2,
    };
    let limit = |name| keys.get(name).map(|value| (value, factor));
    set_probability(keys, kind, [limit("lowerThreshold"), limit("upperThreshold")]);
    for name in ["localDecimalScaleFactor", "thresholdIndicator", "lowerThreshold", "upperThreshold"] {
        keys.remove(name);
    }
}

fn set_probability(keys: &mut Keys, kind: i64, limits: [Option<(i64, i64)>; 2]) {
    const NAMES: [[&str; 2]; 2] = [
        ["scaledValueOfLowerLimit", "scaleFactorOfLowerLimit"],
        ["scaledValueOfUpperLimit", "scaleFactorOfUpperLimit"],
    ];
    keys.set("probabilityType", kind);
    for (names, limit) in NAMES.into_iter().zip(limits) {
        if let Some((value, factor)) = limit {
            keys.set(names[0], value);
            keys.set(names[1], factor);
        }
    }
}

/// Appendix C of NCEP's Office Note 388.
fn add_ncep_ensemble(keys: &mut Keys) {
    const PROBABILITY_PARAMETERS: [i64; 2] = [191, 192];
    let (Some(kind), Some(number)) = (keys.get("type"), keys.get("identificationNumber")) else { return };
    let product = keys.get("productIdentifier").unwrap_or(1);
    match kind {
        // The number tells the control of high resolution, 1, from that of low.
        1 => {
            keys.set("typeOfEnsembleForecast", i64::from(number != 1));
            keys.set("member", 0);
        }
        2 | 3 => {
            keys.set("typeOfEnsembleForecast", kind);
            keys.set("member", number);
        }
        4 => keys.set("clusterNumber", number),
        _ => {}
    }
    let is_probability =
        keys.get("indicatorOfParameter").is_some_and(|code| PROBABILITY_PARAMETERS.contains(&code));
    let derived = match product {
        1 if kind > 3 && !is_probability => Some(0),
        2 => Some(1),
        11 => Some(2),
        12 => Some(3),
        _ => None,
    };
    if let Some(derived) = derived {
        keys.set("derivedForecast", derived);
    }
    if product == 1 || derived.is_some() {
        keys.remove("productIdentifier");
    }
    if let Some(kind @ 1..=3) = keys.get("probProductType").filter(|_| is_probability) {
        let limit = |name| keys.get(name).and_then(ibm_as_decimal);
        set_probability(keys, kind - 1, [limit("lowerLimitInIbmForm"), limit("upperLimitInIbmForm")]);
    } else {
        keys.remove("probProductDefinition");
    }
    for name in
        ["type", "identificationNumber", "probProductType", "lowerLimitInIbmForm", "upperLimitInIbmForm"]
    {
        keys.remove(name);
    }
}

/// A scaled value and scale factor, to the six digits that an IBM float is sure to hold.
fn ibm_as_decimal(bits: i64) -> Option<(i64, i64)> {
    let number = Octets::new(&(bits as u32).to_be_bytes(), "a limit").ibm(1).ok()?;
    let factor = if number == 0.0 { 0 } else { 5 - number.abs().log10().floor() as i32 };
    Some(((number * 10f64.powi(factor)).round() as i64, factor.into()))
}
