//! Unique names for grids, dimensions and variables, which stay once they have been given.
//!
//! Most follow from the field alone. Where two things want one name, the choice depends on what they
//! are, and never on which came first in the scan or on which a filter kept.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::family::{Branch, Family};
use crate::Result;
use crate::grid::Grid;
use crate::index::{Catalogue, NamedAxis, Names, Snapshot};
use crate::inventory::Fit;
use crate::tables::{Axis, Optional, Quantity};

const SHORT: usize = 0;
const FULL: usize = 1;
/// Coordinates that almost any dataset may gain, so that no variable takes their names.
const RESERVED: [&str; 10] =
    ["time", "step", "valid_time", "lead_month", "latitude", "longitude", "x", "y", "values", "crs"];

/// Names in use, each with the family that holds it, if any does.
#[derive(Clone, Default)]
pub(super) struct Namespace {
    holders: HashMap<String, Option<usize>>,
    last_numbers: HashMap<String, usize>,
}

impl Namespace {
    /// Holds the name of every variable and label dimension that the index has.
    pub(super) fn of(given: &Names) -> Self {
        let names = given.variables.values().flatten().chain(given.dimensions.iter().map(|it| &it.name));
        Self { holders: names.map(|name| (name.clone(), None)).collect(), ..Self::default() }
    }

    /// Takes `wanted`, or else the first free one of `wanted_2`, `wanted_3` and so on.
    pub(super) fn claim(&mut self, wanted: &str) -> String {
        self.claim_for(wanted, None)
    }

    fn claim_for(&mut self, wanted: &str, holder: Option<usize>) -> String {
        // A name is a key in a Zarr store, and an attribute in Python.
        let plain: String =
            wanted.chars().map(|letter| if letter.is_alphanumeric() { letter } else { '_' }).collect();
        let mut name = plain.clone();
        while name.is_empty() || self.holders.contains_key(&name) {
            let number = self.last_numbers.entry(plain.clone()).or_insert(1);
            *number += 1;
            name = format!("{plain}_{number}");
        }
        self.holders.insert(name.clone(), holder);
        name
    }
}

/// What an index knows a variable by.
pub(super) fn key(family: &Family, branch: &Branch) -> String {
    format!("{}{}", family.key(), branch.suffix(family.calendar))
}

/// Adds to `names` whatever these families and their branches still lack.
pub(super) fn complete(
    names: &mut Names,
    catalogue: &Catalogue,
    families: &[Family],
    branches: &[Vec<Branch>],
) -> Result<()> {
    number_grids(names, catalogue, families)?;
    let mut taken = Namespace::of(names);
    taken.holders.extend(RESERVED.map(|name| (name.to_owned(), None)));
    name_dimensions(names, catalogue, families, &mut taken);
    let grid_places = names.grids.iter().copied().zip(0..).collect();
    let mut naming = Namer { catalogue, families, grid_places, spaces: [taken.clone(), taken] };
    naming.name_families(names);
    for (family, branches) in families.iter().zip(branches) {
        let stems = names.variables[&family.key().to_string()].clone();
        for branch in branches {
            let wanted = |kind: usize| format!("{}{}", stems[kind], branch.suffix(family.calendar));
            let claim = || [SHORT, FULL].map(|kind| naming.spaces[kind].claim(&wanted(kind)));
            names.variables.entry(key(family, branch)).or_insert_with(claim);
        }
    }
    Ok(())
}

/// New grids come after the known ones: the largest first, and then from west to east.
fn number_grids(names: &mut Names, catalogue: &Catalogue, families: &[Family]) -> Result<()> {
    let mut new: BTreeSet<_> = families.iter().map(|family| family.grid).collect();
    for known in &names.grids {
        new.remove(known);
    }
    if new.len() < 2 {
        names.grids.extend(new);
        return Ok(());
    }
    let order = |number: u32| {
        let definition = &catalogue.grids[number as usize];
        let (grid, mut longitude) = (Grid::new(definition)?, [0.0]);
        // Points that have no places count as at longitude 0.
        grid.coordinate_values("longitude", &mut [0].into_iter(), &mut longitude).ok();
        let text = serde_json::to_string(definition).unwrap_or_default();
        let is_northward = grid.direction().map(|direction| direction.northward);
        Ok((Reverse(grid.points()), (longitude[0] * 1e3) as i64, is_northward, text, number))
    };
    let ordered: BTreeSet<_> = new.into_iter().map(order).collect::<Result<_>>()?;
    names.grids.extend(ordered.into_iter().map(|(.., number)| number));
    Ok(())
}

/// The position in [`Names::dimensions`] of a quantity's axis. A quantity may have one axis twice.
pub(super) fn dimension_of(names: &Names, axes: &[Axis], at: usize) -> Option<usize> {
    let earlier = axes[..at].iter().filter(|axis| **axis == axes[at]).count();
    (0..names.dimensions.len()).filter(|&it| names.dimensions[it].axis == axes[at]).nth(earlier)
}

fn name_dimensions(names: &mut Names, catalogue: &Catalogue, families: &[Family], taken: &mut Namespace) {
    let all = families.iter().map(|family| &catalogue.quantities[family.quantity as usize].axes);
    let mut new: Vec<_> = all.flat_map(|axes| (0..axes.len()).map(move |at| (axes, at))).collect();
    new.retain(|&(axes, at)| dimension_of(names, axes, at).is_none());
    new.sort_by_cached_key(|&(axes, at)| (serde_json::to_string(&axes[at]).unwrap_or_default(), at));
    for (axes, at) in new {
        if dimension_of(names, axes, at).is_none() {
            let name = taken.claim(&axes[at].name);
            names.dimensions.push(NamedAxis { axis: axes[at].clone(), name, layers: Vec::new() });
        }
    }
}

struct Namer<'a> {
    catalogue: &'a Catalogue,
    families: &'a [Family],
    /// Each grid's position in [`Names::grids`].
    grid_places: HashMap<u32, usize>,
    spaces: [Namespace; 2],
}

impl<'a> Namer<'a> {
    fn quantity(&self, family: usize) -> &'a Quantity {
        &self.catalogue.quantities[self.families[family].quantity as usize]
    }

    fn grid_place(&self, family: usize) -> usize {
        self.grid_places[&self.families[family].grid]
    }

    fn name_families(&mut self, names: &mut Names) {
        let mut unnamed = Vec::new();
        for (at, family) in self.families.iter().enumerate() {
            let Some(given) = names.variables.get(&family.key().to_string()) else {
                unnamed.push(at);
                continue;
            };
            for (space, name) in self.spaces.iter_mut().zip(given) {
                space.holders.insert(name.clone(), Some(at));
            }
        }
        if unnamed.is_empty() {
            return;
        }
        unnamed.sort_by_key(|&at| {
            (
                self.quantity(at).rank,
                self.families[at].calendar,
                self.grid_place(at),
                &self.quantity(at).facets,
            )
        });
        let wanted = self.wanted_names();
        for at in unnamed {
            names.variables.insert(self.families[at].key().to_string(), self.name_family(at, &wanted[at]));
        }
    }

    /// Each family's name, with only those optional parts that tell it from another's.
    fn wanted_names(&self) -> Vec<String> {
        let mut kept = vec![Vec::new(); self.families.len()];
        let names = |kept: &[Vec<Optional>]| -> Vec<_> {
            kept.iter().enumerate().map(|(at, kept)| self.quantity(at).name_with(kept)).collect()
        };
        for optional in [Optional::Level, Optional::Statistic, Optional::Members] {
            let without = names(&kept);
            let mut variants = HashMap::<_, BTreeSet<_>>::default();
            for (at, name) in without.iter().enumerate() {
                let part = self.quantity(at).name.iter().find(|part| part.optional == Some(optional));
                variants.entry(name).or_default().insert(part.map(|part| &part.word));
            }
            for (kept, name) in kept.iter_mut().zip(&without) {
                kept.extend((variants[name].len() > 1).then_some(optional));
            }
        }
        names(&kept)
    }

    fn name_family(&mut self, family: usize, wanted: &str) -> [String; 2] {
        let full = &self.quantity(family).full;
        let short = match self.spaces[SHORT].holders.get(wanted) {
            None => wanted,
            // The full name would not say how the two differ.
            Some(&Some(holder)) if self.quantity(holder).full == *full => wanted,
            Some(_) => full,
        };
        [self.claim(SHORT, short, family), self.claim(FULL, full, family)]
    }

    fn claim(&mut self, kind: usize, wanted: &str, family: usize) -> String {
        let suffix = match self.spaces[kind].holders.get(wanted) {
            Some(&Some(holder)) => self.difference(family, holder),
            _ => String::new(),
        };
        self.spaces[kind].claim_for(&format!("{wanted}{suffix}"), Some(family))
    }

    /// A suffix that says how `family` differs from `holder`.
    fn difference(&self, family: usize, holder: usize) -> String {
        let (mine, theirs) = (&self.quantity(family).facets, &self.quantity(holder).facets);
        let mut words: Vec<_> =
            mine.iter().filter(|facet| !theirs.contains(facet)).map(|(_, value)| value.clone()).collect();
        if words.is_empty() {
            words.extend(
                theirs.iter().filter(|facet| !mine.contains(facet)).map(|(key, _)| format!("no_{key}")),
            );
        }
        if self.families[family].calendar != self.families[holder].calendar {
            words.push(self.families[family].calendar.word().into());
        }
        if self.grid_place(family) != self.grid_place(holder) {
            words.push(format!("grid{}", self.grid_place(family) + 1));
        }
        words.iter().flat_map(|word| ["_", word]).collect()
    }
}

/// Which variables the `variables` filters asked for.
///
/// A field can be in two variables, as the first hours are in `tp` and in `tp_total`, and a scan cannot know
/// which grid will be `_grid2`. A vector's component needs the other one to choose its run by valid time. So the
/// index may have fields of variables that nobody asked for.
pub(super) struct Selection<'a> {
    /// For each filter, its terms, and whether each is some variable's name.
    filters: Vec<Vec<(String, bool)>>,
    names: &'a Names,
    catalogue: &'a Catalogue,
}

impl<'a> Selection<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, names: &'a Names) -> Result<Self> {
        // An index of format 1 opens with every variable that it had.
        let at_scan = (!names.began_in_format_1).then_some(&snapshot.settings.filters);
        let mut filters = Vec::new();
        for filter in at_scan.into_iter().chain(&names.selections).filter(|it| !it.variables.is_empty()) {
            let is_given =
                |term: &str| names.variables.values().flatten().any(|it| it.eq_ignore_ascii_case(term));
            let terms = crate::inventory::variable_terms(&filter.variables)?;
            filters.push(terms.into_iter().map(|term| (term.clone(), is_given(&term))).collect());
        }
        Ok(Self { filters, names, catalogue: &snapshot.catalogue })
    }

    pub(super) fn shows(&self, family: &Family, branch: &Branch) -> bool {
        let quantity = &self.catalogue.quantities[family.quantity as usize];
        let is_named = |terms: &Vec<(String, bool)>| {
            let own = [family.key().to_string(), key(family, branch)].map(|key| &self.names.variables[&key]);
            own.into_iter()
                .flatten()
                .any(|name| terms.iter().any(|(term, _)| name.eq_ignore_ascii_case(term)))
        };
        if family.slots.is_empty() {
            // All that is left of it are levels that have names of their own.
            return self.filters.iter().any(is_named);
        }
        self.filters.iter().all(|terms| {
            let fits = terms.iter().map(|(term, is_given)| (Fit::of(term, quantity, None), *is_given));
            let mut fits = fits.filter(|&(fit, _)| fit != Fit::No).peekable();
            if fits.peek().is_none() {
                return quantity.vector().is_none() || is_named(terms);
            }
            let is_for_others = fits.all(|(fit, is_given)| fit != Fit::Yes && is_given);
            !is_for_others || is_named(terms)
        })
    }
}
