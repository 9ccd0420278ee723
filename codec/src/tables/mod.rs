//! Names, units and axes for a [`Series`].

mod concept;
mod draft;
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

pub use sentinels::sentinels_in;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::draft::Draft;
pub use self::draft::shifted;
use self::parameter::Parameter;
use self::user::UserTable;
use crate::Result;
use crate::product::{Series, rows};

/// What the fields of one variable have in common, grid and windows apart. Stored in an index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantity {
    /// Its identity: series with equal facets and axes share a variable. Each is a key, and a value
    /// that can end a variable's name when two full names clash.
    pub facets: Vec<(String, String)>,
    /// The plain name, such as `t`; with its suffix for probabilities, percentiles and spreads.
    pub base: String,
    /// The name with level kind, statistic and so on. It depends on the field alone.
    pub full: String,
    /// Of several claimants to `base`, the lowest rank gets it.
    pub rank: u32,
    /// The dimensions between `step` and the grid, in order.
    pub axes: Vec<Axis>,
    /// CF and `GRIB_*` attributes: numbers and text.
    pub attributes: Map<String, Value>,
    /// Whether it is a vector's component along x or y, whose attributes must say which axes it follows.
    pub vector_component: bool,
    /// The producer's documented no-data codes.
    pub sentinels: Vec<f64>,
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

/// Where a series belongs in a dataset.
#[derive(Clone, Debug, PartialEq)]
pub struct Meaning {
    /// Its variable.
    pub quantity: Quantity,
    /// Its label on each of the quantity's axes.
    pub labels: Vec<Label>,
    /// Whether final data of the same quantity and labels replaces it, as ERA5 does ERA5T.
    pub preliminary: bool,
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
        let parameter = self.user.find(series, &keys).unwrap_or_else(|| Parameter::find(series, &keys));
        parameter.complete(series, &mut keys);

        // Each step takes the keys that it understands. The order is that of the name's parts.
        let mut draft = Draft::new(series, keys, parameter);
        template::add_constituent(&mut draft);
        level::add(&mut draft);
        statistic::add_over_time(&mut draft);
        statistic::add_over_members(&mut draft);
        statistic::add_probability(&mut draft);
        origin::add(&mut draft);
        template::add_the_rest(&mut draft);
        draft.finish()
    }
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
