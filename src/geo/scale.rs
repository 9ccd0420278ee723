//! What a variable's numbers stand for, which decides how they may be blended.

use std::f64::consts::TAU;

use crate::grid::earth::CIRCLE;

use super::Method;

/// Words that, in the units which a table gives, mark a code.
const CODE_UNITS: [&str; 8] =
    ["code", "table", "type", "integer", "categorical", "category", "flag", "boolean"];
/// Words that mark a code in the name of a parameter that has no units.
const CODE_NAMES: [&str; 14] = [
    "type",
    "soiltype",
    "categorical",
    "category",
    "class",
    "classification",
    "flag",
    "flags",
    "symbol",
    "weather",
    "code",
    "severity",
    "indicator",
    "thematic",
];
/// Words that overrule those: "land use class fraction", "fire weather index", "drought code".
const AMOUNT_NAMES: [&str; 7] =
    ["rating", "fraction", "probability", "index", "drought", "moisture", "depth"];

/// The kind of scale that a variable is measured on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scale {
    /// A value between two others means something.
    Linear,
    /// Angles, with the size of a full turn: 359° is next to 1°.
    Circular(f64),
    /// Codes, such as the type of precipitation, of which no mean can be taken.
    Nominal,
}

impl Scale {
    /// Judges by CF's and the tables' attributes, which last through netCDF. `attribute` gives one as text.
    pub(crate) fn of(attribute: impl Fn(&str) -> Option<String>) -> Self {
        let text = |name| attribute(name).unwrap_or_default().to_lowercase();
        let (units, standard_name) = (text("units"), text("standard_name"));
        match units.replace(['_', '.'], " ").split_whitespace().collect::<Vec<_>>()[..] {
            ["rad" | "radian" | "radians"] => return Self::Circular(TAU),
            ["deg" | "degree" | "degrees"]
            | ["deg" | "degree" | "degrees", "true" | "east" | "e" | "coming", ..] => {
                return Self::Circular(CIRCLE);
            }
            [] if standard_name.ends_with("_direction") => return Self::Circular(CIRCLE),
            _ => {}
        }
        let is_unitless = ["", "1", "~", "-", "numeric"].contains(&&*units) || has_any(&units, &CODE_UNITS);
        // After a comma, a name says the level and the statistic, whose words would mislead.
        let name = text(if attribute("GRIB_name").is_some() { "GRIB_name" } else { "long_name" });
        let name = name.split(',').next().unwrap_or_default();
        let table_units = format!("{units} {}", text("GRIB_units"));
        let is_code = has_any(&table_units, &CODE_UNITS)
            || ["=", "index ("].iter().any(|mark| table_units.contains(mark))
            || ["_type", "_flag", "_binary_mask"].iter().any(|end| standard_name.ends_with(end))
            || has_any(name, &CODE_NAMES) && !has_any(name, &AMOUNT_NAMES);
        if is_unitless && is_code || attribute("flag_meanings").is_some() {
            Self::Nominal
        } else {
            Self::Linear
        }
    }

    /// The method to use where `wanted` was asked for.
    pub(crate) fn method(self, wanted: Method) -> Method {
        if self == Self::Nominal { Method::Nearest } else { wanted }
    }

    /// A full turn, for angles.
    pub(crate) fn circle(self) -> Option<f64> {
        if let Self::Circular(circle) = self { Some(circle) } else { None }
    }
}

fn has_any(text: &str, words: &[&str]) -> bool {
    text.split(|letter: char| !letter.is_alphabetic()).any(|word| words.contains(&word))
}
