//! Names, units and axes for a [`Series`].

mod concept;
mod draft;
mod home;
#[doc(hidden)]
pub mod level;
mod origin;
#[doc(hidden)]
pub mod parameter;
mod sentinels;
#[doc(hidden)]
pub mod statistic;
#[doc(hidden)]
pub mod synonyms;
mod template;
mod units;
mod user;
mod vector;

pub use sentinels::sentinels_in;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::draft::Draft;
pub use self::draft::shifted;
use self::parameter::Parameter;
use self::user::UserTable;
use crate::Result;
use crate::product::{Keys, SURFACE_KEYS, Series, rows};

/// What the fields of one variable have in common, grid and windows apart. Stored in an index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantity {
    /// Its identity: series with equal facets and axes share a variable. Each is a key, and a value
    /// that can end a variable's name when two full names clash.
    pub facets: Vec<(String, String)>,
    /// The parameter's name, such as `t`, with any constituent and the suffix of a probability or the like.
    pub base: String,
    /// The name with level kind, statistic and so on. It depends on the field alone.
    pub full: String,
    /// Of several quantities that would have one name, the lowest rank gets it.
    pub rank: u32,
    /// The parameter's name, and a suffix for each way in which the field is not at the parameter's home.
    #[serde(default)]
    pub name: Vec<NamePart>,
    /// What else a filter may call the parameter: ecCodes' short name and number, and NOAA's abbreviation.
    #[serde(default)]
    pub synonyms: Vec<String>,
    /// If the name says the level, as `t2m` does, the parameter's name at other levels: `t`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// Whether it is a statistic over time.
    #[serde(default)]
    pub has_windows: bool,
    /// The dimensions between `step` and the grid, in order.
    pub axes: Vec<Axis>,
    /// CF and `GRIB_*` attributes: numbers and text.
    pub attributes: Map<String, Value>,
    /// Whether it is a vector's component along x or y, whose attributes must say which axes it follows.
    pub vector_component: bool,
    /// The producer's documented no-data codes.
    pub sentinels: Vec<f64>,
}

/// One word of a variable's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamePart {
    /// Letters, digits and underscores.
    pub word: String,
    /// Set if the word is left off unless it tells two variables of a collection apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optional: Option<Optional>,
}

/// What an optional part of a name says. A dimension or a window shows the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Optional {
    /// Model levels.
    Level,
    /// A monthly mean in GRIB1, or an accumulation that is coded as an instant.
    Statistic,
    /// The members of an ensemble.
    Members,
}

impl Quantity {
    /// The name with those of its optional parts that are listed.
    pub fn name_with(&self, kept: &[Optional]) -> String {
        let parts = self.name.iter().filter(|part| part.optional.is_none_or(|it| kept.contains(&it)));
        parts.map(|part| &*part.word).collect::<Vec<_>>().join("_")
    }
}

/// A dimension such as `number` or `isobaricInhPa`. Quantities with equal axes share one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// The dimension's name.
    pub name: String,
    /// Whether labels are sorted from high to low, as pressure is.
    pub descending: bool,
    /// The coordinate's CF attributes.
    pub attributes: Map<String, Value>,
}

/// A place on an [`Axis`]. All labels of one axis are of one variant, and finite.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    /// A member, a band or the like.
    Integer(i64),
    /// A level, a threshold or the like.
    Real(f64),
    /// Seconds since 1970, as for a model-version date.
    Time(i64),
    /// Both sides of a layer or an interval: the top or the lower limit, then the other.
    Between(f64, f64),
}

impl Label {
    /// Both sides of a layer or an interval. Any other label is both of its own.
    pub fn sides(&self) -> [f64; 2] {
        match *self {
            Self::Integer(whole) | Self::Time(whole) => [whole as f64; 2],
            Self::Real(value) => [value; 2],
            Self::Between(first, second) => [first, second],
        }
    }
}

/// Where a series belongs in a dataset.
#[derive(Clone, Debug, PartialEq)]
pub struct Meaning {
    /// Its variable.
    pub quantity: Quantity,
    /// Its label on each of the quantity's axes.
    pub labels: Vec<Label>,
    /// Whether final data of the same quantity and labels replaces it, as ERA5 does ERA5T.
    pub preliminary: bool,
    /// If its name says its level, as `u100` does, its place among the parameter's other levels.
    pub profile: Option<Box<Self>>,
}

/// The built-in tables, under the user's own.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    user: UserTable,
}

impl Tables {
    /// Adds the user's tables, each a name for errors and its bytes. Later ones win.
    pub fn with_user_tables(tables: &[(String, Vec<u8>)]) -> Result<Self> {
        let mut user = UserTable::default();
        for (name, bytes) in tables {
            user.add(bytes).map_err(|error| error.in_file(name))?;
        }
        Ok(Self { user })
    }

    /// Names and places any series, known or not.
    pub fn meaning(&self, series: &Series) -> Meaning {
        let mut keys = series.keys();
        let users = self.user.find(series, &keys);
        let has_users_name = users.is_some();
        let parameter = users.unwrap_or_else(|| Parameter::find(series, &keys));
        parameter.complete(series, &mut keys);
        let mut draft = described(Draft::new(series, keys.clone(), parameter, has_users_name));
        let general = draft.has_fixed_level.then(|| at_other_levels(series, &keys, &draft.parameter));
        let profile = general.flatten().map(|general| described(Draft::new(series, keys, general, false)));
        let profile = profile.filter(|profile| !profile.has_fixed_level);
        draft.quantity.profile = profile.as_ref().map(|profile| profile.parameter.name.clone());
        Meaning { profile: profile.map(|profile| Box::new(profile.finish())), ..draft.finish() }
    }
}

/// Each step takes the keys that it understands. The order is that of the name's parts.
fn described(mut draft: Draft<'_>) -> Draft<'_> {
    template::add_constituent(&mut draft);
    level::add(&mut draft);
    statistic::add_over_time(&mut draft);
    statistic::add_over_members(&mut draft);
    statistic::add_probability(&mut draft);
    origin::add(&mut draft);
    template::add_the_rest(&mut draft);
    draft
}

/// What the tables would call a field such as `t2m` if it were at a level that has no name of its own.
fn at_other_levels(series: &Series, keys: &Keys, named: &Parameter) -> Option<Parameter> {
    const UNNAMED_LEVEL: i64 = 54_321;
    let mut keys = keys.clone();
    for key in [SURFACE_KEYS[0][2], SURFACE_KEYS[1][2], "level", "topLevel", "bottomLevel"] {
        if keys.given(key).is_some() {
            keys.set(key, UNNAMED_LEVEL);
        }
    }
    let mut general = Parameter::find(series, &keys);
    if general.name == named.name && series.edition == 1 {
        // ECMWF's GRIB1 has a code for each such name, so only its GRIB2 twin says what it is a case of.
        let code: Vec<u8> = named.usual_code.split('.').map_while(|number| number.parse().ok()).collect();
        let &[discipline, category, number] = &code[..] else { return None };
        let mut twin = series.clone();
        (twin.edition, twin.discipline) = (2, discipline);
        keys.set("parameterCategory", category.into());
        keys.set("parameterNumber", number.into());
        general = Parameter::find(&twin, &keys);
    }
    (general.name != named.name && general.cf_units() == named.cf_units()).then_some(general)
}

/// The abbreviation, which may be empty, and the title of an entry in a code table.
pub fn code(table: &str, code: i64) -> Option<[&'static str; 2]> {
    rows::find(include_str!("../../tables/codes.tsv"), &format!("{table}.{code}"))
}

/// The abbreviation of an entry in a code table, or else its number.
pub fn code_word(table: &str, number: i64) -> String {
    code(table, number)
        .filter(|[word, _]| !word.is_empty())
        .map_or_else(|| number.to_string(), |[word, _]| word.into())
}
