//! A field's header keys under ecCodes' names: those that are coded, and the usual derived ones.

mod coded;
mod grid;
mod product;

use serde_json::{Map, Value};

use crate::Result;
use crate::message::Headers;
use crate::product::{Reading, parse_as};

/// Numbers, text and lists by name, with null for "missing".
pub(crate) type HeaderKeys = Map<String, Value>;

/// The keys of a field. Those of a template that is unknown are left out.
pub(crate) fn header_keys(headers: &Headers<'_>) -> Result<HeaderKeys> {
    let (series, timing) = parse_as(headers, Reading::Literal)?;
    let mut keys = Sheet::default();
    coded::add(&mut keys, headers, &series);
    product::add(&mut keys, &series, timing);
    grid::add(&mut keys, headers);
    Ok(keys.0)
}

/// Keys under construction.
#[derive(Default)]
struct Sheet(HeaderKeys);

impl Sheet {
    fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    fn number(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.as_i64()
    }

    /// Gives a key a second name, unless that is taken.
    fn alias(&mut self, name: &str, of: &str) {
        if let Some(value) = self.0.get(of).filter(|_| !self.0.contains_key(name)) {
            self.set(name, value.clone());
        }
    }
}
