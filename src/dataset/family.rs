//! Families of slots, and the variables into which each splits so that every field has a place.

use std::collections::{BTreeMap, BTreeSet};

use crate::index::{Snapshot, Stamp, step_and_span};

/// How fields are placed in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Calendar {
    /// By reference time and step.
    Dated,
    /// By reference time and lead month.
    Monthly,
    /// With a placeholder date.
    Undated,
}

impl Calendar {
    pub(super) fn of(timing: &crate::product::Timing) -> Self {
        match (timing.reference, timing.lead_month) {
            (None, _) => Self::Undated,
            (Some(_), None) => Self::Dated,
            (Some(_), Some(_)) => Self::Monthly,
        }
    }
}

/// The fields of one quantity on one grid and one calendar.
#[derive(Debug)]
pub(super) struct Family {
    pub(super) quantity: u32,
    pub(super) grid: u32,
    pub(super) calendar: Calendar,
    pub(super) slots: Vec<u32>,
    pub(super) stamps: BTreeSet<Stamp>,
}

pub(super) fn families(snapshot: &Snapshot) -> Vec<Family> {
    let (catalogue, summary) = (&snapshot.catalogue, &snapshot.summary);
    let calendars_of = |stamps: &Vec<Stamp>| stamps.iter().map(|stamp| Calendar::of(&stamp.timing)).collect();
    let calendars: Vec<BTreeSet<_>> = summary.schedules.iter().map(calendars_of).collect();
    let mut found = BTreeMap::<_, (Vec<u32>, BTreeSet<usize>)>::new();
    for (number, (slot, holding)) in (0..).zip(catalogue.slots.iter().zip(&summary.holdings)) {
        let Some(schedule) = holding.map(|holding| holding.schedule as usize) else { continue };
        for &calendar in &calendars[schedule] {
            let (slots, schedules) = found.entry((slot.quantity, slot.grid, calendar)).or_default();
            slots.push(number);
            schedules.insert(schedule);
        }
    }
    let family = |((quantity, grid, calendar), (slots, schedules)): (_, (_, BTreeSet<usize>))| {
        let stamps = schedules.iter().flat_map(|&schedule| &summary.schedules[schedule]);
        let stamps = stamps.filter(|stamp| Calendar::of(&stamp.timing) == calendar).copied().collect();
        Family { quantity, grid, calendar, slots, stamps }
    };
    found.into_iter().map(family).collect()
}

/// Which of the windows that end at a step a variable holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Shortest,
    /// The one from step 0.
    Total,
    /// The one of this span.
    Span(i64),
}

/// One variable's share of a family.
#[derive(Clone, Debug)]
pub(super) struct Share {
    pub(super) role: Role,
    /// Which of the differing fields of one key it holds.
    pub(super) version: u32,
    /// Whether it holds only the preliminary data, some of which final data hides elsewhere.
    pub(super) preliminary_only: bool,
    /// The window's span at each step.
    pub(super) windows: BTreeMap<i64, i64>,
}

impl Share {
    /// What its name adds to that of the family's first variable.
    pub(super) fn suffix(&self, calendar: Calendar) -> String {
        let role = match self.role {
            Role::Shortest => String::new(),
            Role::Total => "_total".into(),
            Role::Span(months) if calendar == Calendar::Monthly => format!("_{months}mo"),
            Role::Span(seconds) => format!("_{}", duration(seconds)),
        };
        let preliminary = if self.preliminary_only { "_preliminary" } else { "" };
        let version =
            if self.version == 0 { String::new() } else { format!("_v{}", u64::from(self.version) + 1) };
        format!("{role}{preliminary}{version}").replace('-', "m")
    }

    /// Whether a window starts before the one at the previous step ends.
    pub(super) fn windows_overlap(&self) -> bool {
        let windows = || self.windows.iter().filter(|(_, span)| **span > 0);
        windows().zip(windows().skip(1)).any(|((previous_end, _), (end, span))| end - span < *previous_end)
    }
}

/// Seconds in the largest unit that is exact, up to hours.
pub fn duration(seconds: i64) -> String {
    let (size, unit) =
        [(3600, "h"), (60, "min")].into_iter().find(|(size, _)| seconds % size == 0).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

impl Family {
    /// The family's variables, with the plainest first.
    pub(super) fn shares(&self, snapshot: &Snapshot) -> Vec<Share> {
        let mut versions = BTreeMap::<_, BTreeSet<u32>>::new();
        for stamp in &self.stamps {
            versions.entry(step_and_span(&stamp.timing)).or_default().insert(stamp.version);
        }
        let mut shares = Vec::new();
        let kinds: &[bool] = if self.hides_preliminary_data(snapshot) { &[false, true] } else { &[false] };
        for &preliminary_only in kinds {
            for (role, windows) in self.windows_by_role(&versions) {
                let held: BTreeSet<_> =
                    windows.iter().flat_map(|(&step, &span)| &versions[&(step, span)]).collect();
                let share = |&version| Share { role, version, preliminary_only, windows: windows.clone() };
                shares.extend(held.into_iter().map(share));
            }
        }
        shares
    }

    fn windows_by_role<T>(&self, all: &BTreeMap<(i64, i64), T>) -> BTreeMap<Role, BTreeMap<i64, i64>> {
        let mut shortest = BTreeMap::new();
        for &(step, span) in all.keys() {
            // An empty window holds nothing, so any other comes before it.
            let best = shortest.entry(step).or_insert(span);
            if *best == 0 {
                *best = span;
            }
        }
        let is_total = |step, span| step == span && self.calendar != Calendar::Monthly;
        let left_over = all.keys().filter(|(step, span)| shortest[step] != *span);
        let role =
            |&(step, span): &(i64, i64)| if is_total(step, span) { Role::Total } else { Role::Span(span) };
        let mut roles: BTreeMap<_, BTreeMap<_, _>> =
            left_over.map(|window| (role(window), BTreeMap::new())).collect();
        for &(step, span) in all.keys() {
            for role in [Role::Span(span)].into_iter().chain(is_total(step, span).then_some(Role::Total)) {
                roles.entry(role).and_modify(|windows| _ = windows.insert(step, span));
            }
        }
        roles.insert(Role::Shortest, shortest);
        roles
    }

    /// Whether final and preliminary data overlap in time.
    fn hides_preliminary_data(&self, snapshot: &Snapshot) -> bool {
        let span = |preliminary: bool| {
            let slots = self
                .slots
                .iter()
                .filter(|&&slot| snapshot.catalogue.slots[slot as usize].preliminary == preliminary);
            let holdings = slots.filter_map(|&slot| snapshot.summary.holdings[slot as usize]);
            holdings.fold((i64::MAX, i64::MIN), |(first, last), held| {
                (first.min(held.first), last.max(held.last))
            })
        };
        let (final_data, preliminary) = (span(false), span(true));
        final_data.0.max(preliminary.0) <= final_data.1.min(preliminary.1)
    }
}
