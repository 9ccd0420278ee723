//! Durations, levels and dates as people type them.

use crate::product::calendar::{DAY, HOUR, MINUTE};
use crate::{Error, Result};

/// A length of time as users type it (`90s`, `2min`, `6h`, `3d`; a bare number is hours), in seconds.
pub fn parse_duration(text: &str) -> Result<i64> {
    duration(text, "").ok_or_else(|| {
        Error::usage(format!("{text:?} is not a length of time; write it like 90s, 15min, 6h or 3d"))
    })
}

/// The number that starts `text`, and the rest in lower case.
pub(super) fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let ends = (1..=text.len()).rev().filter(|&end| text.is_char_boundary(end));
    let mut numbers = ends.filter_map(|end| Some((text[..end].parse::<f64>().ok()?, end)));
    let (number, end) = numbers.find(|(number, _)| number.is_finite())?;
    Some((number, text[end..].trim().to_lowercase()))
}

/// Seconds; a bare number has `default_unit`, or else is hours.
pub(super) fn duration(text: &str, default_unit: &str) -> Option<i64> {
    const LONGEST: f64 = 1e13;
    // NOAA's file names write step 6 as f006.
    let (number, unit) = number_and_unit(text.trim().trim_start_matches(['f', 'F']))?;
    let unit = match if unit.is_empty() { default_unit } else { &unit } {
        "s" | "sec" | "secs" | "second" | "seconds" => 1,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "" | "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
        "d" | "day" | "days" => DAY,
        _ => return None,
    };
    let seconds = number * unit as f64;
    (seconds.abs() < LONGEST).then(|| seconds.round() as i64)
}
