//! The terms of the filter on levels.

use super::Listing;
use super::filter::after;
use super::typed::{RangeText, number_and_unit};
use super::wording::{self, Wording};
use crate::product::{Level, Series};
use crate::tables::level::{Kind, is_type_of_level, type_of_level};

/// Inventories print six digits.
const TOLERANCE: f64 = 1e-5;

/// Some levels.
#[derive(Clone, Debug)]
pub(super) enum Levels {
    /// A `typeOfLevel`, or a level as an inventory line words it.
    Named(String),
    /// Those whose values all lie in a range; in units of their own, unless it names some.
    Valued { low: f64, high: f64, units: Option<&'static str> },
}

/// A unit's base, and how many of those it is.
fn in_base_units(unit: &str) -> Option<(&'static str, f64)> {
    Some(match &*unit.to_lowercase() {
        "pa" => ("Pa", 1.0),
        "hpa" | "mb" | "mbar" => ("Pa", 100.0),
        "kpa" => ("Pa", 1000.0),
        "cm" => ("m", 0.01),
        "m" => ("m", 1.0),
        "km" => ("m", 1000.0),
        "k" => ("K", 1.0),
        _ => return None,
    })
}

impl Levels {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let name = match text {
            "sfc" => "surface",
            "pl" | "pressure" | "isobaric" => "isobaricinhpa",
            "ml" => "hybrid",
            "msl" => "meansea",
            _ => text,
        };
        let is_known = || name.split(" - ").all(wording::is_level) || is_type_of_level(name);
        Self::valued(text).or_else(|| is_known().then(|| Self::Named(name.into())))
    }

    fn valued(text: &str) -> Option<Self> {
        // The end of `1,000` is no level of its own.
        if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) {
            return None;
        }
        let RangeText { first, last, stride: None } = RangeText::of(text, true) else { return None };
        let end = |text: &str, open| {
            if text.is_empty() { Some((open, String::new())) } else { number_and_unit(text) }
        };
        let ((first, first_unit), (last, last_unit)) =
            (end(first, f64::NEG_INFINITY)?, end(last, f64::INFINITY)?);
        let scale = |own: &str, other: &str| match if own.is_empty() { other } else { own } {
            "" => Some((None, 1.0)),
            unit => in_base_units(unit).map(|(base, factor)| (Some(base), factor)),
        };
        let ((units, first_factor), (other, last_factor)) =
            (scale(&first_unit, &last_unit)?, scale(&last_unit, &first_unit)?);
        let (first, last) = (first * first_factor, last * last_factor);
        (units == other).then(|| Self::Valued { low: first.min(last), high: first.max(last), units })
    }

    pub(super) fn contain_field(&self, field: &Listing<'_>) -> bool {
        Wording::with(field.series, |wording| wording.level)
            .is_some_and(|level| self.contain(field.series, level))
    }

    pub(super) fn contain(&self, series: &Series, level: Level) -> bool {
        match *self {
            Self::Named(ref name) => {
                name.eq_ignore_ascii_case(&type_of_level(series, level))
                    // NCEP has two levels named "entire atmosphere", one with a remark in brackets.
                    || after(&wording::level(series, level), name).is_some_and(|rest| rest.is_empty() || rest.starts_with(" ("))
            }
            Self::Valued { .. } => self.distance(series, level) == Some(0.0),
        }
    }

    /// How far outside the range a level's furthest side lies; `None` if it has no value in such units.
    pub(super) fn distance(&self, series: &Series, level: Level) -> Option<f64> {
        let Self::Valued { low, high, units } = *self else { return None };
        let (low, high) = (low - low.abs() * TOLERANCE, high + high.abs() * TOLERANCE);
        let mut furthest = None::<f64>;
        for surface in [Some(level.first), level.second].into_iter().flatten() {
            let kind = Kind::of(series, surface.code);
            let Some(mut value) = kind.value(surface) else { continue };
            if units.is_some() {
                value *= in_base_units(kind.units).filter(|&(own, _)| units == Some(own))?.1;
            }
            furthest = Some(furthest.unwrap_or(0.0).max(low - value).max(value - high));
        }
        furthest
    }
}
