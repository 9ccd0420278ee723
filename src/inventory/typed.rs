//! Durations, numbers and ranges as people type them.

use jiff::{Span, SpanRelativeTo};

use crate::product::calendar::{DAY, HOUR, MINUTE};
use crate::{Error, Result};

/// A length of time as users type it (`90s`, `2min`, `6h`, `3d`; a bare number is hours), in seconds.
pub(crate) fn parse_duration(text: &str) -> Result<i64> {
    duration(text, "").ok_or_else(|| {
        Error::usage(format!("{text:?} is not a length of time; write it like 90s, 15min, 6h or 3d"))
    })
}

/// In lower case, with plain dashes and single spaces, and without quotes or brackets around it.
pub(super) fn tidy(text: &str) -> String {
    let words: Vec<_> = text.split(|letter: char| letter.is_whitespace() || letter == '\u{feff}').collect();
    let text = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    text.trim_matches([' ', '"', '\'', '[', ']']).replace(['\u{2013}', '\u{2212}'], "-").to_lowercase()
}

/// The number that starts `text`, and the rest in lower case.
pub(super) fn number_and_unit(text: &str) -> Option<(f64, String)> {
    const LONGEST: usize = 32;
    let text = text.trim();
    let ends = (1..=text.len().min(LONGEST)).rev().filter(|&end| text.is_char_boundary(end));
    let mut numbers = ends.filter_map(|end| Some((text[..end].parse::<f64>().ok()?, end)));
    let (number, end) = numbers.find(|(number, _)| number.is_finite())?;
    Some((number, text[end..].trim().to_lowercase()))
}

/// Seconds; a bare number has `default_unit`, or else is hours.
pub(super) fn duration(text: &str, default_unit: &str) -> Option<i64> {
    const LONGEST: f64 = 1e13;
    let simple = || {
        // NOAA's file names write step 6 as f006.
        let (number, unit) = number_and_unit(text.trim().trim_start_matches(['f', 'F']))?;
        let unit = match if unit.is_empty() { default_unit } else { &unit } {
            "s" | "sec" | "secs" | "second" | "seconds" => 1,
            "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
            "" | "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
            "d" | "day" | "days" => DAY,
            _ => return None,
        };
        Some(number * unit as f64)
    };
    // ISO 8601's `PT1H30M`, and `1 days 06:00:00` as Python prints it.
    let compound = || {
        let span: Span = text.trim().to_lowercase().parse().ok()?;
        Some(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_secs_f64())
    };
    simple().or_else(compound).filter(|seconds| seconds.abs() < LONGEST).map(|seconds| seconds.round() as i64)
}

/// The parts of `a`, `a..b`, `a-b`, `a to b by c` or MARS's `a/to/b/by/c`. An open end is empty.
#[derive(Clone, Copy, Debug)]
pub(super) struct RangeText<'a> {
    pub(super) first: &'a str,
    pub(super) last: &'a str,
    pub(super) stride: Option<&'a str>,
}

impl<'a> RangeText<'a> {
    /// Takes tidy text. A dash after a digit or a unit divides it if `dashes`.
    pub(super) fn of(text: &'a str, dashes: bool) -> Self {
        let split = |text: &'a str, words: &[&str]| words.iter().find_map(|word| text.split_once(word));
        let (text, stride) =
            split(text, &["/by/", " by "]).map_or((text, None), |(text, by)| (text, Some(by)));
        let at_dash = || {
            let is_divider = |&at: &usize| {
                let starts_number = |next: char| next.is_ascii_digit() || "-.fp".contains(next);
                at > 0 && !text[..at].ends_with('e') && text[at + 1..].trim_start().starts_with(starts_number)
            };
            let at = text.match_indices('-').map(|(at, _)| at).find(is_divider).filter(|_| dashes)?;
            Some((&text[..at], &text[at + 1..]))
        };
        let (first, last) = split(text, &["..", "/to/", " to "]).or_else(at_dash).unwrap_or((text, text));
        Self { first: first.trim(), last: last.trim(), stride: stride.map(str::trim) }
    }
}

/// Whole numbers from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct StridedRange {
    pub(super) first: i64,
    pub(super) last: i64,
    pub(super) stride: i64,
}

impl StridedRange {
    /// `None` if `read` refuses a part, or if nothing lies between the ends.
    pub(super) fn new(ends: RangeText<'_>, read: impl Fn(&str) -> Option<i64>) -> Option<Self> {
        let end = |text: &str, open: i64| if text.is_empty() { Some(open) } else { read(text) };
        let stride = ends.stride.map_or(Some(1), &read)?;
        let first = end(ends.first, if ends.stride.is_some() { 0 } else { i64::MIN })?;
        let last = end(ends.last, i64::MAX)?;
        (first <= last && stride > 0).then_some(Self { first, last, stride })
    }

    /// How far a value is from the nearer end.
    pub(super) fn distance(self, value: i64) -> u64 {
        value.abs_diff(self.first).min(value.abs_diff(self.last))
    }

    pub(super) fn contains(self, value: i64) -> bool {
        (self.first..=self.last).contains(&value)
            && value.abs_diff(self.first).is_multiple_of(self.stride as u64)
    }
}
