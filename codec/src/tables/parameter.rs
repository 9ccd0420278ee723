//! What a parameter is called: by ecCodes, else by its producer's abbreviation, else by its numbers.

mod measure;
pub(super) mod producer;

use self::measure::Measure;
use self::producer::ProducerRow;
use super::concept::{Concept, Concepts, Conditions};
use super::{sentinels, units};
use crate::product::{Key, Keys, SURFACE_KEYS, Series, rows};

pub(super) const PARAMETERS: &str = include_str!("../../tables/parameters.tsv");
const NCEP: u16 = 7;
const NDFD: u16 = 8;
const STATISTIC: &str = "typeOfStatisticalProcessing";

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

    /// The name of a parameter that no table has.
    fn name(&self, centre: u16) -> String {
        let centre = if self.is_local() { format!("_c{centre}") } else { String::new() };
        format!("p{}{centre}", self.joined("_"))
    }

    /// As the tables have it: the edition and the numbers, joined by dots.
    fn key(&self) -> String {
        format!("{}.{}", self.0.len() - 1, self.joined("."))
    }

    fn joined(&self, separator: &str) -> String {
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
    /// Whether the user gave the units, which are then kept even if no table spells them so.
    has_users_units: bool,
    /// CF's name, where it fits the field's statistic and level too.
    pub standard_name: &'static str,
    pub id: Option<i64>,
    pub short_name: &'static str,
    pub(super) sentinels: Vec<f64>,
    /// What the name already says of a field.
    pub(super) implied: Conditions,
    /// Whether the long name and units are already those of a probability.
    pub(super) is_probability: bool,
    /// The same parameter's usual GRIB2 code, and the level and statistic that go with that.
    pub(super) usual_code: &'static str,
    usual: Conditions,
    /// What the field's statistics do to the units.
    measure: Measure,
}

impl Parameter {
    /// What the tables of WMO and of the field's own producer say. No other centre's are consulted.
    pub fn find(series: &Series, keys: &Keys) -> Self {
        let code = Code::of(series, keys);
        let row = ProducerRow::find(series, keys, &code);
        let mut concepts = Concepts::new(series, keys, series.centre, &code.key());
        let twin = row.map(|row| row.twin).filter(|twin| !twin.is_empty() && concepts.parameter().is_none());
        if let Some(twin) = twin {
            // Every twin is WMO's or NCEP's.
            concepts = Concepts::new(series, keys, NCEP, twin);
        }
        let concept = concepts.parameter();
        let numbered = || Self::numbered(series, &code);
        let mut parameter = match (concept.and_then(Self::from_concept), row) {
            (Some(named), Some(row)) if row.is_local() || twin.is_some() => named.described_by(row),
            (Some(named), _) => named,
            (None, Some(row)) => numbered().named_by(row),
            (None, None) => numbered(),
        };
        parameter.measure = Measure::new(series, keys, &parameter, concept);
        parameter.standard_name = parameter.fitting_standard_name(series, keys);
        if let Some(variable) = concepts.variable_name() {
            parameter.name = identifier(variable.result);
            parameter.implied = variable.conditions;
        }
        parameter.sentinels = sentinels::of(series, &code).to_vec();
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
            has_users_units: false,
            standard_name,
            id: id.parse().ok(),
            short_name,
            sentinels: Vec::new(),
            implied: concept.conditions,
            is_probability: concept.conditions.mention("probabilityType"),
            usual_code,
            usual: Conditions(usual),
            measure: Measure::default(),
        })
        .filter(|_| short_name != "unknown")
    }

    /// ecCodes' name, with the long name and units that the producer gives.
    fn described_by(mut self, row: ProducerRow) -> Self {
        // The producer's table is silent on levels and statistics, so a row for one of them says more.
        let is_general = self.implied.iter().next().is_none();
        if is_general && !row.long_name.is_empty() && !row.long_name.eq_ignore_ascii_case(&self.long_name) {
            self.long_name = row.long_name.into();
        }
        let has_own_units = !row.units.is_empty() && !self.implied.mention(STATISTIC);
        if has_own_units && !units::are_same(row.units, &self.units) {
            self.units = row.units.into();
            self.standard_name = "";
            // Values in other units must not share a variable with the twin's.
            self.identity = format!("{}_{}", self.identity, word(row.units));
        }
        self
    }

    /// A numbered parameter under the producer's abbreviation, if it has one.
    fn named_by(mut self, row: ProducerRow) -> Self {
        if !row.abbreviation.is_empty() {
            self.name = identifier(row.abbreviation);
        }
        if let Some(twin) = row.twin.strip_prefix("2.") {
            let twin = Code(twin.split('.').filter_map(|number| number.parse().ok()).collect());
            self.identity = twin.name(NCEP);
        }
        Self { long_name: row.long_name.into(), units: row.units.into(), ..self }
    }

    pub(super) fn numbered(series: &Series, code: &Code) -> Self {
        let name = code.name(series.centre);
        Self { identity: name.clone(), name, ..Self::default() }
    }

    /// The parameter under a name from the user's table, which says nothing of level or statistic.
    /// Empty `long_name` and `units` keep the built-in ones.
    pub(super) fn renamed(series: &Series, keys: &Keys, name: &str, long_name: &str, units: &str) -> Self {
        let built_in = Self::find(series, keys);
        let measure = if units.is_empty() { built_in.measure } else { Measure::of_bare_parameter(keys) };
        Self {
            name: name.into(),
            long_name: if long_name.is_empty() { built_in.long_name } else { long_name.into() },
            units: if units.is_empty() { built_in.units } else { units.into() },
            has_users_units: !units.is_empty(),
            sentinels: built_in.sentinels,
            measure,
            ..Self::numbered(series, &Code::of(series, keys))
        }
    }

    /// The abbreviation in NOAA's inventories, where it has one.
    pub fn abbreviation(series: &Series, keys: &Keys) -> Option<&'static str> {
        let by_usual_code = || ProducerRow::wmos(&format!("2.{}", Self::find(series, keys).usual_code));
        let row = ProducerRow::find(series, keys, &Code::of(series, keys));
        let row = if series.edition == 1 { row.or_else(by_usual_code) } else { row };
        Some(row?.abbreviation).filter(|text| !text.is_empty())
    }

    /// Adds what GRIB1 leaves to the parameter's name: ECMWF's `2t` is coded at the surface, and its
    /// `mx2t` as some statistic. Such fields then join their GRIB2 twins.
    pub fn complete(&self, series: &Series, keys: &mut Keys) {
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

    /// The units of the field's values, spelled for CF. `None` where they are unknown.
    pub(super) fn cf_units(&self) -> Option<String> {
        let name = self.long_name.to_lowercase();
        // NCEP's table gives reflectivity in bare decibels.
        let is_reflectivity =
            self.units == "dB" && name.contains("reflectivity") && !name.contains("differential");
        let as_given = || Some(self.units.as_str()).filter(|_| self.has_users_units);
        let units = if is_reflectivity { Some("dBZ") } else { units::to_cf(&self.units).or_else(as_given) };
        self.measure.units(units)
    }

    /// The standard name, unless the field's statistic, sign or level makes it another quantity.
    fn fitting_standard_name(&self, series: &Series, keys: &Keys) -> &'static str {
        const KIND: &str = SURFACE_KEYS[0][0];
        const GROUND: i64 = 1;
        let name = self.standard_name;
        // These are ECMWF's signs. Other producers choose their own, and NCEP's are the opposite.
        let has_sign = name.ends_with("_heat_flux") || name.ends_with("_stress");
        if !self.measure.keeps_quantity(name) || has_sign && !series.follows_ecmwf() {
            return "";
        }
        // ECMWF codes its 2 m temperature at the surface in GRIB1.
        let has_own_level = self.implied.mention(KIND) || series.edition == 1 && self.usual.mention(KIND);
        let Some(level) = keys.level().filter(|_| !has_own_level) else { return name };
        match (name, level.first.code) {
            // The forecast offices code the temperature of the air at 2 m as at the surface.
            ("air_temperature", GROUND) if series.centre == NDFD => name,
            ("air_temperature", GROUND) if level.second.is_none() => "surface_temperature",
            // The bottom of the sea, and levels in soil, snow, ice and water.
            ("air_temperature", 9 | 106 | 114 | 151 | 152 | 160..=177) => "",
            (_, kind) if kind != GROUND && name.starts_with("surface_") => "",
            _ => name,
        }
    }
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
