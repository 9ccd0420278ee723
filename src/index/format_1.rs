//! What an index of format 1 left to the reader: its windows, dimension names and layers' labels.
//!
//! The rules here are those of the release that wrote it. They run once, on reading, and their results are
//! kept in [`Names`] like any others, so that programs written for such an index get what they always got.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::names::{NamedAxis, Window, family_contents};
use super::user_tables;
use super::{Catalogue, Index, Names, Snapshot, Stamp, Summary, step_and_span};
use crate::Result;
use crate::inventory::{Filters, Fit, variable_terms};
use crate::tables::{Label, NamePart, Quantity};

impl Names {
    /// Completes the names and the catalogue of an index that began in format 1.
    pub(super) fn adopt_format_1(&mut self, catalogue: &mut Catalogue, summary: &Summary) {
        catalogue.quantities.iter_mut().filter(|quantity| quantity.name.is_empty()).for_each(complete);
        if !self.began_in_format_1 || !self.grids.is_empty() {
            return;
        }
        self.grids = (0..catalogue.grids.len() as u32).collect();
        let mut labels = Vec::<Vec<&Label>>::new();
        for (key, (slots, stamps)) in family_contents(catalogue, summary) {
            let quantity = &catalogue.quantities[key.quantity as usize];
            if quantity.has_windows {
                self.plain_windows.insert(key, shortest_windows(&stamps));
            }
            for (at, axis) in quantity.axes.iter().enumerate() {
                let earlier = quantity.axes[..at].iter().filter(|it| *it == axis).count();
                let known = (0..labels.len()).filter(|&it| self.dimensions[it].axis == *axis).nth(earlier);
                let number = known.unwrap_or_else(|| {
                    let name = self.free_name(&axis.name);
                    self.dimensions.push(NamedAxis { axis: axis.clone(), name, layers: Vec::new() });
                    labels.push(Vec::new());
                    labels.len() - 1
                });
                labels[number].extend(slots.iter().map(|&slot| &catalogue.slots[slot as usize].labels[at]));
            }
        }
        for (dimension, labels) in self.dimensions.iter_mut().zip(labels) {
            dimension.layers = labelled_layers(labels, dimension.axis.descending);
        }
    }

    /// `wanted`, or else the first free one of `wanted_2`, `wanted_3` and so on.
    fn free_name(&self, wanted: &str) -> String {
        let taken = || self.variables.values().flatten().chain(self.dimensions.iter().map(|it| &it.name));
        let (mut name, mut number) = (wanted.to_owned(), 1);
        while taken().any(|known| *known == name) {
            number += 1;
            name = format!("{wanted}_{number}");
        }
        name
    }
}

impl Index {
    /// Its filters, with today's name for each variable that they call by a name which the tables have dropped.
    pub(crate) fn filters_for_todays_tables(&self) -> Result<Filters> {
        let Snapshot { settings, catalogue, names, .. } = &self.snapshot;
        let mut filters = settings.filters.clone();
        if !names.began_in_format_1 || filters.variables.is_empty() {
            return Ok(filters);
        }
        let (terms, tables) = (variable_terms(&filters.variables)?, user_tables(&settings.tables)?);
        let mut added = BTreeSet::new();
        for (identity, slot) in self.identities()? {
            let stored = &catalogue.quantities[catalogue.slots[*slot as usize].quantity as usize];
            let today = tables.meaning(&identity.series).quantity;
            for term in terms.iter().filter(|term| Fit::of(term, &today, None) < Fit::Window) {
                let window = &term[term.rfind('_').unwrap_or(0)..];
                match Fit::of(term, stored, None) {
                    Fit::Yes if term.eq_ignore_ascii_case(&stored.full) => added.insert(today.full.clone()),
                    Fit::Yes => added.insert(today.base.clone()),
                    Fit::Window => added.insert(format!("{}{window}", today.full)),
                    Fit::Perhaps | Fit::No => false,
                };
            }
        }
        filters.variables.extend(added);
        Ok(filters)
    }
}

/// Format 1 kept these facts only as attributes.
fn complete(quantity: &mut Quantity) {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let keys = ["GRIB_cfVarName", "GRIB_shortName", "GRIB_abbreviation", "GRIB_paramId"];
    quantity.synonyms = keys.iter().filter_map(|&key| quantity.attributes.get(key)).map(text).collect();
    quantity.has_windows = quantity.attributes.get("GRIB_stepType").is_some_and(|kind| kind != "instant");
    quantity.name = vec![NamePart { word: quantity.base.clone(), optional: None }];
}

/// The shortest window that ends at each step, where an empty one counts last.
fn shortest_windows(stamps: &BTreeSet<Stamp>) -> BTreeSet<Window> {
    let windows: BTreeSet<_> = stamps.iter().map(|stamp| step_and_span(&stamp.timing)).collect();
    let mut shortest = BTreeMap::new();
    for (step, span) in windows {
        let best = shortest.entry(step).or_insert(span);
        if *best == 0 {
            *best = span;
        }
    }
    shortest.into_iter().collect()
}

/// Layers were labelled by their first sides if those all differed; else by the second, the middle or a count.
fn labelled_layers(mut labels: Vec<&Label>, descending: bool) -> Vec<[f64; 3]> {
    if !labels.iter().any(|label| matches!(label, Label::Between(..))) {
        return Vec::new();
    }
    labels.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    labels.dedup();
    if descending {
        labels.reverse();
    }
    let sides: Vec<_> = labels.iter().map(|label| label.sides()).collect();
    let rules: [fn([f64; 2]) -> f64; 3] = [|it| it[0], |it| it[1], |it| f64::midpoint(it[0], it[1])];
    let tells_apart = |rule: &fn([f64; 2]) -> f64| {
        sides.iter().map(|&it| (rule(it) + 0.0).to_bits()).collect::<BTreeSet<_>>().len() == sides.len()
    };
    let rule = rules.into_iter().find(tells_apart);
    (0..).zip(&sides).map(|(at, &it)| [it[0], it[1], rule.map_or(f64::from(at), |rule| rule(it))]).collect()
}
