//! Kinds of level, under ecCodes' `typeOfLevel` names, and their axes.

use super::draft::{Draft, Suffix, number_word, shifted};
use super::{Axis, Label, home};
use crate::product::{Level, SURFACE_KEYS, Series, Surface, rows};

const SURFACES: &str = include_str!("../../tables/surfaces.tsv");
pub const ISOBARIC: i64 = 100;
const GROUND: i64 = 1;

/// A row of `surfaces.tsv`.
#[derive(Clone, Debug)]
pub struct Kind {
    pub(crate) name: String,
    /// Empty for a surface that takes no value.
    pub units: &'static str,
    positive: &'static str,
    /// As NOAA's inventories have it, with `{}` for the value; empty if unknown.
    pub wording: &'static str,
}

impl Kind {
    pub fn of(series: &Series, code: i64) -> Self {
        let local = if series.follows_ecmwf() { "ECMWF" } else { "NCEP" };
        // Canada borrows only NCEP's code for the whole column.
        let has_local = series.follows_ecmwf() || series.follows_ncep() || (series.centre, code) == (54, 200);
        let own = || Self::find(&format!("{code}@{local}")).filter(|_| has_local);
        let unknown =
            || Self { name: format!("level{}", code % 1000), units: "1", positive: "", wording: "" };
        Self::find(&code.to_string()).or_else(own).unwrap_or_else(unknown)
    }

    /// The layer between two different kinds of surface, where it has a name of its own.
    pub fn between(first: Surface, second: Surface) -> Option<Self> {
        Self::find(&format!("{}-{}", first.code, second.code))
    }

    /// The wording of every kind.
    pub fn wordings() -> impl Iterator<Item = &'static str> {
        SURFACES.lines().filter_map(|row| row.splitn(5, '\t').nth(4))
    }

    fn find(key: &str) -> Option<Self> {
        let [name, units, positive, wording] = rows::find(SURFACES, key)?;
        Some(Self { name: name.into(), units, positive, wording })
    }

    /// A surface's value in this kind's units, if it takes one.
    pub fn value(&self, surface: Surface) -> Option<f64> {
        match surface.code {
            ISOBARIC => Some(shifted(surface.value.unwrap_or(0.0), -2)),
            _ => surface.value.filter(|_| !self.units.is_empty()),
        }
    }
}

/// The name of a level's kind.
pub fn type_of_level(series: &Series, Level { first, second }: Level) -> String {
    let name = Kind::of(series, first.code).name;
    match second {
        None if first.code == ISOBARIC => "isobaricInhPa".into(),
        None => name,
        Some(second) if second.code == first.code => format!("{}Layer", name.trim_end_matches("Layer")),
        Some(second) => Kind::between(first, second).map_or_else(
            || {
                let mut other = Kind::of(series, second.code).name;
                other[..1].make_ascii_uppercase();
                format!("{name}To{other}")
            },
            |kind| kind.name,
        ),
    }
}

/// Whether [`type_of_level`] could give this name, here in lower case.
pub fn is_type_of_level(name: &str) -> bool {
    let is_kind = |name: &str| {
        let is_numbered = name.strip_prefix("level").is_some_and(|code| code.parse::<u8>().is_ok());
        is_numbered || SURFACES.lines().map(rows::cells).any(|[_, own]| own.eq_ignore_ascii_case(name))
    };
    name == "isobaricinhpa"
        || is_kind(name)
        || name.strip_suffix("layer").is_some_and(is_kind)
        || name.match_indices("to").any(|(at, _)| is_kind(&name[..at]) && is_kind(&name[at + 2..]))
}

pub(super) fn add(draft: &mut Draft<'_>) {
    if let Some(level) = draft.keys.level() {
        add_level(draft, level);
    }
    for key in SURFACE_KEYS.as_flattened() {
        draft.take(key);
    }
}

fn add_level(draft: &mut Draft<'_>, level: Level) {
    let name = type_of_level(draft.series, level);
    draft.attribute("GRIB_typeOfLevel", name.as_str());
    let sides = [Some(level.first), level.second].into_iter().flatten();
    let sides: Vec<_> = sides.map(|surface| (surface, Kind::of(draft.series, surface.code))).collect();
    let valued: Vec<_> =
        sides.iter().filter_map(|(surface, kind)| Some((kind.value(*surface)?, kind))).collect();

    // People select pressure levels by their coordinate, whatever the name says.
    let is_implied = !valued.is_empty() && name != "isobaricInhPa" && is_implied(draft);
    let words = in_words(&name);
    let suffix = if is_implied { Suffix::Never } else { home::level_suffix(draft, level, &name, &words) };
    draft.qualify("level", &name, suffix);
    draft.quantity.rank += rank(level);
    draft.has_fixed_level = is_implied;
    // Producers code fields of the whole column at the surface too, so the words might mislead.
    let is_plain_surface = suffix != Suffix::Always && matches!(&*name, "surface" | "meanSea");
    let is_said = draft.parameter.long_name.to_lowercase().contains(words.trim_end_matches(" layer"));
    let is_users_own = draft.has_users_name && name == "isobaricInhPa";
    if !is_implied && !is_plain_surface && !is_users_own && (suffix == Suffix::Always || !is_said) {
        draft.describe(&description(&name, &words, !valued.is_empty()));
    }
    let label = match valued[..] {
        // Producers code a layer's sides in either order; here the top comes first.
        [(first, kind), (second, other)]
            if kind.name == other.name && (kind.positive == "up") == (first < second) =>
        {
            Label::Between(second, first)
        }
        [(first, _), (second, _)] => Label::Between(first, second),
        [(value, _)] => Label::Real(value),
        _ => Label::Integer(0),
    };
    if is_implied {
        add_fixed_value(draft, &label, valued[0].1);
    } else if let Some(&(_, kind)) = valued.first() {
        let shares_units = valued.iter().all(|(_, other)| other.units == kind.units);
        draft.axis(axis(&name, kind, shares_units, valued.len() == sides.len()), label);
    }
    // A surface that takes no value has 0 or none, but any other must not be lost.
    for (surface, kind) in &sides {
        if let Some(value) = surface.value.filter(|&value| value != 0.0 && kind.units.is_empty()) {
            draft.facet(&format!("{}Value", kind.name), &number_word(value));
            draft.attribute("GRIB_level", value);
        }
    }
}

/// A `typeOfLevel` as lower-case words.
fn in_words(name: &str) -> String {
    let spaced =
        name.chars().flat_map(|letter| letter.is_uppercase().then_some(' ').into_iter().chain([letter]));
    spaced.collect::<String>().trim().to_lowercase()
}

/// What a long name says of the level.
fn description(name: &str, words: &str, has_values: bool) -> String {
    match name {
        "isobaricInhPa" => "on pressure levels".into(),
        "surface" => "at the surface".into(),
        "meanSea" => "at mean sea level".into(),
        "maxWind" => "at the level of maximum wind".into(),
        "isothermZero" => "at the 0 degC isotherm".into(),
        "nominalTop" => "at the top of the atmosphere".into(),
        "atmosphere" | "atmosphereSingleLayer" | "entireAtmosphere" => "in the entire atmosphere".into(),
        _ if has_values && name.ends_with("Layer") => format!("in {words}s"),
        _ if has_values => format!("on {} levels", words.trim_end_matches(" level")),
        _ if name.ends_with("Layer") => format!("in the {words}"),
        _ => format!("at {words}"),
    }
}

impl Axis {
    /// The one number that labels a layer or a range: its first side, with the second in the decimals.
    ///
    /// Either side alone, or the middle, would be the same for some other layer.
    pub fn label_between(&self, first: f64, second: f64) -> f64 {
        let is_numbered = self.attributes.get("units").is_some_and(|units| units == "1");
        if is_numbered && first.fract() == 0.0 && (second - first).abs().total_cmp(&1.0).is_eq() {
            return first;
        }
        let has_small_sides = matches!(&*self.name, "depthBelowLandLayer" | "sigmaLayer" | "etaLayer");
        let label = first + shifted(second, if has_small_sides { -3 } else { -5 });
        // Rounded, so that it equals the number as the user would type it.
        format!("{label:.14e}").parse().unwrap_or(label)
    }
}

fn is_implied(draft: &Draft<'_>) -> bool {
    let keys = [SURFACE_KEYS[0][2], SURFACE_KEYS[1][2], "level", "topLevel", "bottomLevel"];
    draft.parameter.is_for_one_layer() || keys.iter().any(|key| draft.name_implies(key))
}

fn add_fixed_value(draft: &mut Draft<'_>, label: &Label, kind: &Kind) {
    let values = match *label {
        Label::Between(first, second) => vec![("GRIB_topLevel", first), ("GRIB_bottomLevel", second)],
        Label::Real(value) => vec![("GRIB_level", value)],
        _ => Vec::new(),
    };
    for (name, value) in values {
        draft.facet(name.trim_start_matches("GRIB_"), &number_word(value));
        draft.attribute(name, value);
    }
    draft.attribute("GRIB_levelUnits", kind.units);
}

fn axis(name: &str, kind: &Kind, shares_units: bool, is_whole: bool) -> Axis {
    let standard_name = match kind.name.as_str() {
        "isobaric" => "air_pressure",
        "heightAboveGround" => "height",
        "heightAboveSea" => "altitude",
        "depthBelowLand" | "depthBelowSea" => "depth",
        "theta" => "air_potential_temperature",
        "hybrid" => "model_level_number",
        _ => "",
    };
    let long_name = if name == "isobaricInhPa" { "pressure".into() } else { in_words(name) };
    let mut axis = Axis::new(name, &long_name);
    if shares_units {
        axis = axis.with("units", kind.units).with("positive", kind.positive);
        axis = axis.with("standard_name", if is_whole { standard_name } else { "" });
    }
    Axis { descending: kind.name == "isobaric", ..axis }
}

/// Lower for the more ordinary level, if a parameter is at home on two.
fn rank(level: Level) -> u32 {
    const ORDINARY: [i64; 8] = [ISOBARIC, 10, 200, GROUND, 101, 103, 105, 150];
    let place = ORDINARY.iter().position(|&code| code == level.first.code);
    let place = place.map_or(ORDINARY.len() as u32 + level.first.code as u32 % 256, |place| place as u32);
    place * 2 + u32::from(level.second.is_some())
}
