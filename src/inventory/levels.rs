//! The terms of the filter on levels.

use super::filter::after;
use super::typed::{Ends, number_and_unit};
use super::wording;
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
        let Ends { first, last, stride: None } = Ends::of(text, true) else { return None };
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

    pub(super) fn contain(&self, series: &Series, level: Level) -> bool {
        match *self {
            Self::Named(ref name) => {
                name.eq_ignore_ascii_case(&type_of_level(series, level))
                    // NCEP has two levels named "entire atmosphere", one with a remark in brackets.
                    || after(&wording::level(series, level), name).is_some_and(|rest| rest.is_empty() || rest.starts_with(" ("))
            }
            Self::Valued { low, high, units } => {
                let range = low - low.abs() * TOLERANCE..=high + high.abs() * TOLERANCE;
                let sides = [Some(level.first), level.second].into_iter().flatten();
                let mut inside = sides.filter_map(|surface| {
                    let kind = Kind::of(series, surface.code);
                    let value = kind.value(surface)?;
                    Some(match (units, in_base_units(kind.units)) {
                        (None, _) => range.contains(&value),
                        (Some(_), own) => own.is_some_and(|(own, factor)| {
                            units == Some(own) && range.contains(&(value * factor))
                        }),
                    })
                });
                inside.next() == Some(true) && inside.all(|is_inside| is_inside)
            }
        }
    }
}
