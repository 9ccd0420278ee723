//! Families of fields, and the variables into which each branches so that every field has a place.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::windows::{Role, Spans, Windows};
pub(super) use crate::index::Calendar;
use crate::index::{Catalogue, FamilyKey, Names, Snapshot, Stamp, family_contents, step_and_span};
use crate::tables::Label;

/// The fields of one quantity on one grid and one calendar.
#[derive(Debug)]
pub(super) struct Family {
    pub(super) quantity: u32,
    pub(super) grid: u32,
    pub(super) calendar: Calendar,
    /// Empty if filters left out all its fields.
    pub(super) slots: Vec<u32>,
    /// Slots of other families that are levels of this one too, as `u100` is a level of `u`.
    pub(super) borrowed: Vec<u32>,
    /// Those of its own fields and of the borrowed ones.
    pub(super) stamps: BTreeSet<Stamp>,
    /// Those of its own fields, including any that filters left out.
    pub(super) windows: Windows,
}

/// Every family, including those that filters left out. One that borrows a slot comes after its lender.
pub(super) fn families(snapshot: &Snapshot) -> Vec<Family> {
    let Snapshot { catalogue, summary, names, .. } = snapshot;
    let mut contents = family_contents(catalogue, summary);
    for &key in names.left_out.keys() {
        contents.entry(key).or_default();
    }
    let family = |(key, (slots, stamps)): (FamilyKey, (_, BTreeSet<Stamp>))| {
        let FamilyKey { quantity, grid, calendar } = key;
        let left_out = names.left_out.get(&key).into_iter().flatten().copied();
        let all = stamps.iter().map(|stamp| step_and_span(&stamp.timing)).chain(left_out).collect();
        let windows = Windows { all, calendar };
        (key, Family { quantity, grid, calendar, slots, borrowed: Vec::new(), stamps, windows })
    };
    let mut families: BTreeMap<_, _> = contents.into_iter().map(family).collect();
    for (key, slots, stamps) in families.values().filter_map(|it| it.loan(catalogue)).collect::<Vec<_>>() {
        if let Some(profile) = families.get_mut(&key) {
            profile.borrow(catalogue, slots, stamps);
        }
    }
    let mut families: Vec<_> = families.into_values().collect();
    families.sort_by_key(|family| !family.borrowed.is_empty());
    families
}

/// The part of a family that one variable holds.
#[derive(Clone, Debug)]
pub(super) struct Branch {
    pub(super) role: Role,
    /// Which of the differing fields of one key it holds.
    pub(super) version: u32,
    /// Whether it holds only the preliminary data, some of which final data hides elsewhere.
    pub(super) preliminary_only: bool,
    pub(super) windows: Spans,
}

/// What a variable's name adds to that of its family's first. With the family's key, it is a file format.
fn suffix(role: Role, preliminary_only: bool, version: u32, calendar: Calendar) -> String {
    let role = match role {
        Role::Plain => String::new(),
        Role::Total => "_total".into(),
        Role::Span(months) if calendar == Calendar::Monthly => format!("_{months}mo"),
        Role::Span(seconds) => format!("_{}", duration(seconds)),
    };
    let preliminary = if preliminary_only { "_preliminary" } else { "" };
    let version = if version == 0 { String::new() } else { format!("_v{}", u64::from(version) + 1) };
    format!("{role}{preliminary}{version}").replace('-', "m")
}

impl Branch {
    pub(super) fn suffix(&self, calendar: Calendar) -> String {
        suffix(self.role, self.preliminary_only, self.version, calendar)
    }

    /// Whether a window starts before the one at the previous step ends.
    pub(super) fn windows_overlap(&self) -> bool {
        let windows = || self.windows.iter().filter(|(_, span)| **span > 0);
        windows().zip(windows().skip(1)).any(|((previous_end, _), (end, span))| end - span < *previous_end)
    }
}

/// Seconds in the largest unit that is exact, up to hours.
pub(crate) fn duration(seconds: i64) -> String {
    let (size, unit) =
        [(3600, "h"), (60, "min")].into_iter().find(|(size, _)| seconds % size == 0).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

impl Family {
    pub(super) fn key(&self) -> FamilyKey {
        FamilyKey { quantity: self.quantity, grid: self.grid, calendar: self.calendar }
    }

    /// Each slot, borrowed or not, with its labels in this family.
    pub(super) fn labelled_slots<'a>(
        &self,
        catalogue: &'a Catalogue,
    ) -> impl Iterator<Item = (u32, &'a [Label])> {
        let own = self.slots.iter().map(|&slot| (slot, &*catalogue.slots[slot as usize].labels));
        let in_profile =
            |&slot: &u32| Some((slot, &*catalogue.slots[slot as usize].profile.as_ref()?.labels));
        own.chain(self.borrowed.iter().filter_map(in_profile))
    }

    /// The family that has this one as a level, with the slots and stamps that it may borrow.
    fn loan(&self, catalogue: &Catalogue) -> Option<(FamilyKey, Vec<u32>, Vec<Stamp>)> {
        let profile = |&slot: &u32| Some(catalogue.slots[slot as usize].profile.as_ref()?.quantity);
        let quantity = self.slots.iter().find_map(profile)?;
        let slots = self.slots.iter().copied().filter(|slot| profile(slot) == Some(quantity)).collect();
        let stamps = self.stamps.iter().copied().filter(|stamp| stamp.version == 0).collect();
        Some((FamilyKey { quantity, ..self.key() }, slots, stamps))
    }

    fn borrow(&mut self, catalogue: &Catalogue, slots: Vec<u32>, stamps: Vec<Stamp>) {
        // A field of its own would have no other variable to go to, so it keeps its place.
        let key = |labels: &[Label]| labels.iter().map(|it| it.sides().map(f64::to_bits)).collect::<Vec<_>>();
        let taken: HashSet<_> =
            self.slots.iter().map(|&it| key(&catalogue.slots[it as usize].labels)).collect();
        let is_free = |&slot: &u32| {
            catalogue.slots[slot as usize]
                .profile
                .as_ref()
                .is_some_and(|it| !taken.contains(&key(&it.labels)))
        };
        self.borrowed.extend(slots.into_iter().filter(is_free));
        self.stamps.extend(stamps);
    }

    /// The family's variables, with the plainest first. It notes in `names` which windows that one has.
    pub(super) fn branches(&self, snapshot: &Snapshot, names: &mut Names) -> Vec<Branch> {
        let key = self.key();
        let mut plain = self.windows.plain(names.plain_windows.get(&key));
        let mut roles = self.windows.other_roles(&plain);
        // A variable stays while it has any field, even if every one of them has another place too.
        let is_named = |names: &Names, role, preliminary_only| {
            names
                .variables
                .contains_key(&format!("{key}{}", suffix(role, preliminary_only, 0, self.calendar)))
        };
        if snapshot.catalogue.quantities[self.quantity as usize].has_windows
            || plain.values().any(|&it| it != 0)
        {
            names.plain_windows.insert(key, plain.iter().map(|(&step, &span)| (step, span)).collect());
            let possible: BTreeSet<_> =
                self.windows.all.iter().flat_map(|&it| self.windows.roles_of(it)).collect();
            roles.extend(possible.into_iter().filter(|&role| is_named(names, role, false)));
        }

        let mut held: BTreeMap<Role, (Spans, BTreeSet<u32>)> =
            roles.into_iter().chain([Role::Plain]).map(|role| (role, Default::default())).collect();
        for stamp in &self.stamps {
            let (step, span) = step_and_span(&stamp.timing);
            if span == 0 {
                // A borrowed level may have steps that the others lack.
                plain.entry(step).or_insert(0);
            }
            let is_plain = plain.get(&step) == Some(&span);
            for role in self.windows.roles_of((step, span)).chain(is_plain.then_some(Role::Plain)) {
                if let Some((windows, versions)) = held.get_mut(&role) {
                    windows.insert(step, span);
                    versions.insert(stamp.version);
                }
            }
        }

        let mut branches = Vec::new();
        let preliminary = self.valid_times(snapshot, true);
        let is_hidden = preliminary
            .zip(self.valid_times(snapshot, false))
            .is_some_and(|(it, other)| it.0.max(other.0) <= it.1.min(other.1));
        let has_preliminary = is_hidden || preliminary.is_some() && is_named(names, Role::Plain, true);
        for preliminary_only in [false].into_iter().chain(has_preliminary.then_some(true)) {
            for (&role, (windows, versions)) in &held {
                let branch = |&version| Branch { role, version, preliminary_only, windows: windows.clone() };
                branches.extend(versions.iter().map(branch));
            }
        }
        branches
    }

    /// The first and last valid time of its preliminary data, or of its final data.
    fn valid_times(&self, snapshot: &Snapshot, preliminary: bool) -> Option<(i64, i64)> {
        let slots = self.slots.iter().map(|&slot| slot as usize);
        let slots = slots.filter(|&slot| snapshot.catalogue.slots[slot].preliminary == preliminary);
        let times = slots.filter_map(|slot| snapshot.summary.holdings[slot]).map(|it| (it.first, it.last));
        times.reduce(|all, it| (all.0.min(it.0), all.1.max(it.1)))
    }
}
