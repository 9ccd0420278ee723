//! What a parameter is called: by ecCodes, else by its centre's abbreviation, else by its numbers.

use super::concept::{Concept, Concepts, Conditions};
use super::{sentinels, units};
use crate::product::{Key, Keys, SURFACE_KEYS, Series, rows};

pub(super) const PARAMETERS: &str = include_str!("../../tables/parameters.tsv");
pub(super) const ABBREVIATIONS: &str = include_str!("../../tables/abbreviations.tsv");

/// A parameter's numbers: discipline, category and number, or GRIB1's table and number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Code(pub Vec<i64>);

impl Code {
    pub fn of(series: &Series, keys: &Keys) -> Self {
        let number = |key| keys.get(key).unwrap_or(255);
        Self(if series.edition == 1 {
            vec![number("table2Version"), number("indicatorOfParameter")]
        } else {
            vec![series.discipline.into(), number("parameterCategory"), number("parameterNumber")]
        })
    }

    /// Whether a centre defines it, and not WMO.
    pub fn is_local(&self) -> bool {
        let first_local = if self.0.len() == 2 { 128 } else { 192 };
        self.0.iter().any(|&number| number >= first_local)
    }

    pub(super) fn joined(&self, separator: &str) -> String {
        self.0.iter().map(i64::to_string).collect::<Vec<_>>().join(separator)
    }
}

/// What the tables say of a parameter. Text is empty where they say nothing.
#[derive(Clone, Debug, Default)]
pub struct Parameter {
    /// The start of the variable's name.
    pub name: String,
    /// What tells it from others of that name.
    pub(super) identity: String,
    pub long_name: String,
    /// As the table spells them.
    pub units: String,
    pub standard_name: &'static str,
    pub id: Option<i64>,
    pub short_name: &'static str,
    pub(super) sentinels: Vec<f64>,
    /// What the name already says of a field.
    pub(super) implied: Conditions,
    /// Whether the long name and units are already those of a probability.
    pub(super) is_probability: bool,
    /// The same parameter's usual GRIB2 code, and the level and statistic that go with that.
    usual_code: &'static str,
    usual: Conditions,
}

impl Parameter {
    pub fn find(series: &Series, keys: &Keys) -> Self {
        let code = Code::of(series, keys);
        let concepts = Concepts::new(series, keys, &format!("{}.{}", series.edition, code.joined(".")));
        let concept = concepts.parameter();
        let own = Self::from_abbreviation(series, &code);
        let mut parameter = match (concept.and_then(Self::from_concept), own) {
            // ecCodes lends ECMWF's local names to other centres, whose own tables know the units better.
            (Some(lent), Some(own))
                if !series.follows_ecmwf() && concept.is_some_and(|concept| concept.is_ecmwf) =>
            {
                Self { long_name: own.long_name, units: own.units, standard_name: "", ..lent }
            }
            (Some(parameter), _) | (None, Some(parameter)) => parameter,
            (None, None) => Self::numbered(series, &code),
        };
        if let Some(variable) = concepts.variable_name() {
            parameter.name = identifier(variable.result);
            parameter.implied = variable.conditions;
        }
        parameter.sentinels = sentinels::of(&code).to_vec();
        parameter
    }

    fn from_concept(concept: Concept) -> Option<Self> {
        let [short_name, long_name, units, standard_name, usual_code, usual] =
            rows::find(PARAMETERS, concept.result)?;
        let id = concept.result.split('.').next()?;
        let needs_number = short_name == "~" || short_name.starts_with(|first: char| first.is_ascii_digit());
        Some(Self {
            name: if needs_number { format!("p{id}") } else { identifier(short_name) },
            identity: id.into(),
            long_name: long_name.into(),
            units: units.into(),
            standard_name,
            id: id.parse().ok(),
            short_name,
            sentinels: Vec::new(),
            implied: concept.conditions,
            is_probability: concept.conditions.mention("probabilityType"),
            usual_code,
            usual: Conditions(usual),
        })
        .filter(|_| short_name != "unknown")
    }

    fn from_abbreviation(series: &Series, code: &Code) -> Option<Self> {
        let [abbreviation, long_name, units] = abbreviation_row(series, &code.joined("."))?;
        let numbered = Self::numbered(series, code);
        let name = if abbreviation.is_empty() { numbered.name.clone() } else { identifier(abbreviation) };
        Some(Self { name, long_name: long_name.into(), units: units.into(), ..numbered })
    }

    pub(super) fn numbered(series: &Series, code: &Code) -> Self {
        let centre = if code.is_local() { format!("_c{}", series.centre) } else { String::new() };
        let name = format!("p{}{centre}", code.joined("_"));
        Self { identity: name.clone(), name, ..Self::default() }
    }

    /// The abbreviation in NOAA's inventories, where it has one.
    pub fn abbreviation(series: &Series, keys: &Keys) -> Option<&'static str> {
        let [abbreviation, ..] = match series.edition {
            1 => rows::find(ABBREVIATIONS, &format!("2.{}", Self::find(series, keys).usual_code))?,
            _ => abbreviation_row(series, &Code::of(series, keys).joined("."))?,
        };
        Some(abbreviation).filter(|text| !text.is_empty())
    }

    /// Adds what GRIB1 leaves to the parameter's name: ECMWF's `2t` is coded at the surface, and its
    /// `mx2t` as some statistic. Such fields then join their GRIB2 twins.
    pub fn complete(&self, series: &Series, keys: &mut Keys) {
        const STATISTIC: &str = "typeOfStatisticalProcessing";
        if series.edition != 1 {
            return;
        }
        let at_surface = keys.get("indicatorOfTypeOfLevel") == Some(1) && keys.get("level") == Some(0);
        let moves = at_surface && series.follows_ecmwf() && Code::of(series, keys).is_local();
        let is_level = |key: &str| SURFACE_KEYS.as_flattened().contains(&key);
        for (name, value) in self.usual.iter() {
            if if is_level(name) { moves } else { keys.get(STATISTIC) == Some(255) } {
                keys.remove(name);
                keys.push(Key { name, value: value.parse().unwrap_or(255), missing: value == "m" });
            }
        }
    }

    /// Whether the name says what value `key` has, as `t2m` does of the level.
    pub(super) fn implies(&self, series: &Series, keys: &Keys, key: &str) -> bool {
        let is_usual = |(name, value): (&str, &str)| name == key && value.parse().ok() == keys.get(key);
        self.implied.mention(key) || series.edition == 1 && self.usual.iter().any(is_usual)
    }

    /// Whether it is one of ECMWF's parameters for a numbered layer of soil or ice, such as `swvl1`.
    pub(super) fn is_for_one_layer(&self) -> bool {
        let stem = self.short_name.strip_suffix(['1', '2', '3', '4']).unwrap_or_default();
        ["swvl", "stl", "istl", "swl"].iter().any(|ending| stem.ends_with(ending))
    }

    /// Whether it is a vector's component along x or y.
    pub(super) fn is_vector_component(&self) -> bool {
        let name = self.long_name.to_lowercase().replace(['-', ',', '(', ')'], " ");
        let words: Vec<_> = name.split_whitespace().collect();
        let is_component = |pair: &[&str]| {
            matches!(pair[0], "u" | "v") && (pair[1] == "wind" || pair[1].starts_with("comp"))
        };
        words.windows(2).any(is_component)
    }

    pub(super) fn cf_units(&self) -> Option<String> {
        units::to_cf(&self.units)
    }
}

/// The abbreviation, name and units of a GRIB2 code, from the centre's table or else WMO's.
fn abbreviation_row(series: &Series, code: &str) -> Option<[&'static str; 3]> {
    let tables: &[&str] = match (series.centre, series.sub_centre) {
        _ if code.starts_with("209.") => &["@MRMS"],
        (7, 5) => &["@HPC", "@NCEP", ""],
        (7, _) => &["@NCEP", "", "@NDFD"],
        (8, _) => &["@NDFD", "", "@NCEP"],
        (54, _) => &["@Canada", ""],
        _ if series.follows_ncep() => &["", "@NCEP"],
        _ => &[""],
    };
    tables.iter().find_map(|table| rows::find(ABBREVIATIONS, &format!("2.{code}{table}")))
}

/// Text as part of a name: letters, digits and underscores.
pub(super) fn word(text: &str) -> String {
    let text = text.replace("_-", "_m");
    let parts = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
}

/// Text as a whole name, which cannot start with a digit.
pub(super) fn identifier(text: &str) -> String {
    let word = word(text);
    if word.starts_with(|first: char| first.is_ascii_alphabetic()) { word } else { format!("p{word}") }
}
