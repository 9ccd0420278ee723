//! A [`Meaning`] under construction.

use serde_json::{Map, Value};

use super::parameter::{Code, Parameter, word};
use super::{Axis, Label, Meaning, NamePart, Optional, Quantity};
use crate::product::{Keys, Series};

/// When a fact about a field is part of its variable's name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suffix {
    /// The parameter's name says it already, as `t2m` says the level.
    Never,
    /// It is what the plain name means, as pressure levels are for `t`.
    OnlyInFullName,
    Optional(Optional),
    Always,
}

impl Suffix {
    pub(super) fn unless(is_implied: bool) -> Self {
        if is_implied { Self::Never } else { Self::Always }
    }
}

pub(super) struct Draft<'a> {
    pub(super) series: &'a Series,
    /// The keys that no step has taken yet.
    pub(super) keys: Keys,
    pub(super) parameter: Parameter,
    pub(super) quantity: Quantity,
    pub(super) preliminary: bool,
    /// Whether the name is from the user's table, so that the built-in ones do not know its home.
    pub(super) has_users_name: bool,
    /// Whether the name says the level's value, so that the variable has no level dimension.
    pub(super) has_fixed_level: bool,
    labels: Vec<Label>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(series: &'a Series, keys: Keys, parameter: Parameter, has_users_name: bool) -> Self {
        let abbreviation = Parameter::abbreviation(series, &keys);
        let synonyms = [
            parameter.name.clone(),
            parameter.short_name.into(),
            abbreviation.unwrap_or_default().into(),
            parameter.id.map(|id| id.to_string()).unwrap_or_default(),
            Parameter::numbered(series, &Code::of(series, &keys)).name,
        ];
        let quantity = Quantity {
            facets: Vec::new(),
            base: parameter.name.clone(),
            full: parameter.name.clone(),
            rank: 0,
            name: vec![NamePart { word: parameter.name.clone(), optional: None }],
            synonyms: synonyms.into_iter().filter(|name| !matches!(&**name, "" | "~")).collect(),
            profile: None,
            has_windows: false,
            axes: Vec::new(),
            attributes: attributes_of(&parameter),
            vector_component: parameter.is_vector_component(),
            sentinels: parameter.sentinels.clone(),
        };
        let (name, identity) = (parameter.name.clone(), parameter.identity.clone());
        let mut draft = Self {
            series,
            keys,
            parameter,
            quantity,
            preliminary: false,
            has_users_name,
            has_fixed_level: false,
            labels: Vec::new(),
        };
        if let Some(abbreviation) = abbreviation {
            draft.attribute("GRIB_abbreviation", abbreviation);
        }
        draft.facet("name", &name);
        draft.facet("parameter", &identity);
        draft
    }

    pub(super) fn finish(self) -> Meaning {
        Meaning { quantity: self.quantity, labels: self.labels, preliminary: self.preliminary, profile: None }
    }

    /// Removes a key, and gives its value.
    pub(super) fn take(&mut self, key: &str) -> Option<i64> {
        let value = self.keys.get(key);
        self.keys.remove(key);
        value
    }

    /// Removes the keys of a scaled number, such as `LowerLimit`, and gives its value.
    pub(super) fn take_scaled(&mut self, what: &str) -> Option<f64> {
        let value = self.keys.scaled(what);
        self.keys.remove(&format!("scaleFactorOf{what}"));
        self.keys.remove(&format!("scaledValueOf{what}"));
        value
    }

    pub(super) fn name_implies(&self, key: &str) -> bool {
        self.parameter.implies(self.series, &self.keys, key)
    }

    /// Tells the variable apart. It shows in the name only if another variable would have the same name.
    pub(super) fn facet(&mut self, key: &str, value: &str) {
        self.quantity.facets.push((key.into(), word(value)));
    }

    /// A facet that is part of the name when `suffix` says so.
    pub(super) fn qualify(&mut self, key: &str, value: &str, suffix: Suffix) {
        self.facet(key, value);
        if suffix != Suffix::Never {
            self.quantity.full = format!("{}_{}", self.quantity.full, word(value));
        }
        match suffix {
            Suffix::Never | Suffix::OnlyInFullName => {}
            Suffix::Optional(optional) => self.add_to_name(value, Some(optional)),
            Suffix::Always => self.add_to_name(value, None),
        }
    }

    pub(super) fn add_to_name(&mut self, value: &str, optional: Option<Optional>) {
        self.quantity.name.push(NamePart { word: word(value), optional });
    }

    /// A facet that makes it another thing than the parameter, such as its spread or its probability.
    pub(super) fn transform(&mut self, key: &str, value: &str, description: &str) {
        self.qualify(key, value, Suffix::Always);
        self.quantity.base = format!("{}_{value}", self.quantity.base);
        self.quantity.attributes.shift_remove("standard_name");
        self.quantity.vector_component = false;
        self.quantity.sentinels.clear();
        self.describe(description);
    }

    /// Adds to the long name.
    pub(super) fn describe(&mut self, description: &str) {
        if let Some(Value::String(long_name)) = self.quantity.attributes.get_mut("long_name") {
            *long_name = format!("{long_name}, {description}");
        }
    }

    pub(super) fn attribute(&mut self, name: &str, value: impl Into<Value>) {
        self.quantity.attributes.insert(name.into(), value.into());
    }

    /// Adds the innermost axis so far.
    pub(super) fn axis(&mut self, axis: Axis, label: Label) {
        self.quantity.axes.push(axis);
        self.labels.push(label);
    }

    /// Adds the outermost axis so far.
    pub(super) fn outer_axis(&mut self, axis: Axis, label: Label) {
        self.quantity.axes.insert(0, axis);
        self.labels.insert(0, label);
    }
}

impl Axis {
    pub(super) fn new(name: &str, long_name: &str) -> Self {
        Self { name: name.into(), descending: false, attributes: Map::new() }.with("long_name", long_name)
    }

    /// Sets an attribute, unless its value is empty.
    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.attributes.insert(name.into(), value.into());
        }
        self
    }
}

fn attributes_of(parameter: &Parameter) -> Map<String, Value> {
    let long_name = if parameter.long_name.is_empty() { &parameter.name } else { &parameter.long_name };
    let texts = [
        ("long_name", long_name.as_str()),
        ("standard_name", parameter.standard_name),
        ("units", &parameter.cf_units().unwrap_or_default()),
        ("GRIB_name", &parameter.long_name),
        ("GRIB_shortName", parameter.short_name),
        ("GRIB_cfVarName", &parameter.name),
        ("GRIB_units", &parameter.units),
    ];
    let given =
        texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name.into(), text.into()));
    given.chain(parameter.id.map(|id| ("GRIB_paramId".into(), id.into()))).collect()
}

/// A number as part of a name: `m0p5` for -0.5.
pub(super) fn number_word(number: f64) -> String {
    number.to_string().replace('-', "m").replace('.', "p")
}

/// `number` times a power of ten, as near as its decimal digits allow.
pub fn shifted(number: f64, exponent: i32) -> f64 {
    format!("{number}e{exponent}").parse().unwrap_or(number)
}
