//! Unique names for variables, which stay once they have been given.

use foldhash::HashMap;

use super::family::{Calendar, Family, Share};
use crate::index::{Names, Snapshot};
use crate::tables::Quantity;

const SHORT: usize = 0;
const FULL: usize = 1;

/// Names in use, each with the family that holds it, if any does.
#[derive(Clone, Default)]
pub(super) struct Namespace {
    holders: HashMap<String, Option<usize>>,
    last_numbers: HashMap<String, usize>,
}

impl Namespace {
    /// Holds every name that the index has given, so that no coordinate takes one.
    pub(super) fn of(given: &Names) -> Self {
        Self {
            holders: given.values().flatten().map(|name| (name.clone(), None)).collect(),
            ..Self::default()
        }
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

/// What an index knows a variable by. This text is a file format.
pub(super) fn key(family: &Family, share: &Share) -> String {
    format!("{}{}", family_key(family), share.suffix(family.calendar))
}

fn family_key(family: &Family) -> String {
    let calendar = match family.calendar {
        Calendar::Dated => "dated",
        Calendar::Monthly => "monthly",
        Calendar::Undated => "undated",
    };
    format!("{}/{}/{calendar}", family.quantity, family.grid)
}

struct Namer<'a> {
    quantities: &'a [Quantity],
    families: &'a [Family],
    spaces: [Namespace; 2],
    /// The names that the index was filtered by.
    asked_for: &'a [String],
}

/// The names already given, and new ones for the rest. `taken` holds those and the coordinates'.
pub(super) fn name_variables(
    snapshot: &Snapshot,
    families: &[Family],
    shares: &[Vec<Share>],
    taken: Namespace,
) -> Names {
    let mut names = snapshot.names.clone();
    let (quantities, asked_for) = (&snapshot.catalogue.quantities, &snapshot.settings.filters.variables);
    let mut naming = Namer { quantities, families, spaces: [taken.clone(), taken], asked_for };
    let mut unnamed = Vec::new();
    for (at, family) in families.iter().enumerate() {
        let Some(given) = names.get(&family_key(family)) else {
            unnamed.push(at);
            continue;
        };
        for (space, name) in naming.spaces.iter_mut().zip(given) {
            space.holders.insert(name.clone(), Some(at));
        }
    }
    // Facets break ties, so that names do not depend on the order of files.
    unnamed.sort_by_key(|&at| {
        (naming.quantity(at).rank, families[at].calendar, families[at].grid, &naming.quantity(at).facets)
    });
    for at in unnamed {
        names.insert(family_key(&families[at]), naming.name_family(at));
    }
    for (family, shares) in families.iter().zip(shares) {
        let stems = names[&family_key(family)].clone();
        for share in shares {
            let wanted = |kind: usize| format!("{}{}", stems[kind], share.suffix(family.calendar));
            names
                .entry(key(family, share))
                .or_insert_with(|| [SHORT, FULL].map(|kind| naming.spaces[kind].claim(&wanted(kind))));
        }
    }
    names
}

impl<'a> Namer<'a> {
    fn quantity(&self, family: usize) -> &'a Quantity {
        &self.quantities[self.families[family].quantity as usize]
    }

    fn name_family(&mut self, family: usize) -> [String; 2] {
        let quantity = self.quantity(family);
        let mut typed =
            self.asked_for.iter().flat_map(|list| list.split(|it: char| !it.is_alphanumeric() && it != '_'));
        let short = match self.spaces[SHORT].holders.get(&quantity.base) {
            _ if typed.any(|name| name.eq_ignore_ascii_case(&quantity.full)) => &quantity.full,
            None => &quantity.base,
            // The full name would not say how the two differ.
            Some(&Some(holder)) if self.quantity(holder).full == quantity.full => &quantity.base,
            Some(_) => &quantity.full,
        };
        [self.claim(SHORT, short, family), self.claim(FULL, &quantity.full, family)]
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
        let (family, holder) = (&self.families[family], &self.families[holder]);
        let mut words: Vec<_> =
            mine.iter().filter(|facet| !theirs.contains(facet)).map(|(_, value)| value.clone()).collect();
        if words.is_empty() {
            words.extend(
                theirs.iter().filter(|facet| !mine.contains(facet)).map(|(key, _)| format!("no_{key}")),
            );
        }
        if family.calendar != holder.calendar {
            words.push(format!("{:?}", family.calendar).to_lowercase());
        }
        if family.grid != holder.grid {
            words.push(format!("grid{}", family.grid + 1));
        }
        words.iter().flat_map(|word| ["_", word]).collect()
    }
}
