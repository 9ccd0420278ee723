//! The terms of the filters on steps and reference times.

use std::ops::RangeInclusive;

use jiff::ToSpan;
use jiff::civil::DateTime;
use regex::Regex;

use super::typed::{RangeText, StridedRange, duration, number_and_unit};
use crate::product::Timing;
use crate::product::calendar::{self, DAY, HOUR, MINUTE};
use gribzarr_codec::fork_safe::Lazy;

/// Some steps.
#[derive(Clone, Copy, Debug)]
pub(super) enum Steps {
    Seconds(StridedRange),
    Months(StridedRange),
}

impl Steps {
    pub(super) fn parse(text: &str) -> Option<Self> {
        // `0:48:12` is a slice far more often than 48 minutes and 12 seconds.
        if text.contains(':') && !text.contains(":00") {
            return None;
        }
        let ends = RangeText::of(if matches!(text, "anl" | "analysis") { "0" } else { text }, true);
        // In `0-90min`, the unit is that of both ends.
        let unit = [ends.last, ends.first].into_iter().find_map(number_and_unit).unwrap_or_default().1;
        let is_months = |unit: &str| matches!(unit, "mo" | "mon" | "month" | "months");
        if is_months(&unit) {
            let months = |text: &str| {
                let (count, unit) = number_and_unit(text)?;
                (count.fract() == 0.0 && (unit.is_empty() || is_months(&unit))).then_some(count as i64)
            };
            return StridedRange::new(ends, months).map(Self::Months);
        }
        StridedRange::new(ends, |text| duration(text, &unit)).map(Self::Seconds)
    }

    pub(super) fn contain(self, timing: Timing) -> bool {
        match self {
            Self::Seconds(range) => range.contains(timing.step),
            Self::Months(range) => timing.lead_month.is_some_and(|lead| range.contains(lead.into())),
        }
    }
}

/// Some reference times.
#[derive(Clone, Debug)]
pub(super) enum Times {
    /// Seconds since 1970.
    Period(RangeInclusive<i64>),
    /// The runs of this hour of every day.
    Cycle(i64),
}

impl Times {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if let Some(hour @ 0..24) =
            text.strip_suffix('z').filter(|it| it.len() <= 2).and_then(|it| it.parse().ok())
        {
            return Some(Self::Cycle(hour));
        }
        let RangeText { first, last, stride: None } = RangeText::of(text, false) else { return None };
        let start = if first.is_empty() { i64::MIN } else { *period(first)?.start() };
        let end = if last.is_empty() { i64::MAX } else { *period(last)?.end() };
        (start <= end).then_some(Self::Period(start..=end))
    }

    /// Whether it has any of these seconds, which lie within one hour.
    pub(super) fn meet(&self, seconds: &RangeInclusive<i64>) -> bool {
        match self {
            Self::Period(own) => own.start() <= seconds.end() && seconds.start() <= own.end(),
            Self::Cycle(hour) => seconds.start().rem_euclid(DAY) / HOUR == *hour,
        }
    }
}

/// The seconds that a date covers, as far as it is written: a year, a month, a day, an hour or less.
pub(super) fn period(text: &str) -> Option<RangeInclusive<i64>> {
    static FORMS: Lazy<[Regex; 2]> = Lazy::new(|| {
        let zone = r" ?(?:z|utc|(?<sign>[-+])(?<hours>[01]\d):?(?<minutes>[0-5]\d))?";
        let divided =
            r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[t _](\d\d?)(?::?(\d\d)(?::?(\d\d)(?:\.0+)?)?)?)?)?)?";
        let compact = r"(?:d=)?(\d{4})(\d\d)(?:(\d\d)(?:[t _/]?(\d\d)(?::?(\d\d)(?::?(\d\d))?)?)?)?";
        [divided, compact]
            .map(|form| Regex::new(&format!("(?-u)^{form}{zone}$")).expect("the pattern is valid"))
    });
    let found = FORMS.iter().find_map(|form| form.captures(text))?;
    let parts: Vec<i16> = (1..=6).map_while(|at| found.get(at)?.as_str().parse().ok()).collect();
    let part = |at: usize| parts.get(at).map_or(i8::from(at < 3), |&part| part as i8);
    let start = DateTime::new(parts[0], part(1), part(2), part(3), part(4), part(5), 0).ok()?;
    let length = [1.year(), 1.month(), 1.day(), 1.hour(), 1.minute(), 1.second()][parts.len() - 1];
    let number = |name| found.name(name).and_then(|it| it.as_str().parse().ok()).unwrap_or(0);
    let ahead = number("hours") * HOUR + number("minutes") * MINUTE;
    let ahead = if found.name("sign").is_some_and(|sign| sign.as_str() == "-") { -ahead } else { ahead };
    if ahead != 0 && parts.len() < 4 {
        // `2024-2025` is no year in a time zone.
        return None;
    }
    Some(calendar::seconds(start) - ahead..=calendar::seconds(start.saturating_add(length)) - ahead - 1)
}
