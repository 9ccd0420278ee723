//! What an index remembers so that neither an update nor a filter changes what a name means.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Catalogue, Identity, Index, Row, Snapshot, Stamp, Summary, damaged, step_and_span};
use crate::inventory::{Available, Filter, Filters};
use crate::product::{Reading, Timing};
use crate::tables::Axis;
use crate::{Error, ErrorKind, Result};

/// The step at which a window ends and its length: in months for monthly products, else in seconds.
pub(crate) type Window = (i64, i64);

/// How fields are placed in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Calendar {
    /// By reference time and step.
    Dated,
    /// By reference time and lead month.
    Monthly,
    /// With a placeholder date.
    Undated,
}

impl Calendar {
    pub(crate) fn of(timing: &Timing) -> Self {
        match (timing.reference, timing.lead_month) {
            (None, _) => Self::Undated,
            (Some(_), None) => Self::Dated,
            (Some(_), Some(_)) => Self::Monthly,
        }
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Dated => "dated",
            Self::Monthly => "monthly",
            Self::Undated => "undated",
        }
    }
}

/// One quantity on one grid and one calendar. Its text, `QUANTITY/GRID/CALENDAR`, is a file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct FamilyKey {
    pub(crate) quantity: u32,
    pub(crate) grid: u32,
    pub(crate) calendar: Calendar,
}

impl fmt::Display for FamilyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.quantity, self.grid, self.calendar.word())
    }
}

impl From<FamilyKey> for String {
    fn from(key: FamilyKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for FamilyKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let &[quantity, grid, word] = &text.split('/').collect::<Vec<_>>()[..] else { return None };
            let calendars = [Calendar::Dated, Calendar::Monthly, Calendar::Undated];
            let calendar = calendars.into_iter().find(|calendar| calendar.word() == word)?;
            Some(Self { quantity: quantity.parse().ok()?, grid: grid.parse().ok()?, calendar })
        };
        parse().ok_or_else(|| format!("{text:?} is not the key of a variable"))
    }
}

/// The slots that have fields in each family, and the steps, windows and versions of those fields.
pub(crate) fn family_contents(
    catalogue: &Catalogue,
    summary: &Summary,
) -> BTreeMap<FamilyKey, (Vec<u32>, BTreeSet<Stamp>)> {
    let calendars_of = |stamps: &Vec<Stamp>| stamps.iter().map(|stamp| Calendar::of(&stamp.timing)).collect();
    let calendars: Vec<BTreeSet<_>> = summary.schedules.iter().map(calendars_of).collect();
    let mut found = BTreeMap::<_, (Vec<u32>, BTreeSet<usize>)>::new();
    for (number, (slot, holding)) in (0..).zip(catalogue.slots.iter().zip(&summary.holdings)) {
        let Some(schedule) = holding.map(|holding| holding.schedule as usize) else { continue };
        for &calendar in &calendars[schedule] {
            let key = FamilyKey { quantity: slot.quantity, grid: slot.grid, calendar };
            let (slots, schedules) = found.entry(key).or_default();
            slots.push(number);
            schedules.insert(schedule);
        }
    }
    let with_stamps = |(key, (slots, schedules)): (FamilyKey, (_, BTreeSet<usize>))| {
        let stamps = schedules.iter().flat_map(|&schedule| &summary.schedules[schedule]);
        (key, (slots, stamps.filter(|stamp| Calendar::of(&stamp.timing) == key.calendar).copied().collect()))
    };
    found.into_iter().map(with_stamps).collect()
}

/// The dimension that an [`Axis`] became.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NamedAxis {
    pub(crate) axis: Axis,
    pub(crate) name: String,
    /// Both sides and the label of each layer that an index of format 1 had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) layers: Vec<[f64; 3]>,
}

/// The names that an index has given, and what they stand for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Names {
    /// The short and the full name of each variable, by its family's key and its own suffix.
    #[serde(flatten)]
    pub(crate) variables: BTreeMap<String, [String; 2]>,
    /// The windows that each family's first variable holds, if it is a statistic.
    #[serde(default)]
    pub(crate) plain_windows: BTreeMap<FamilyKey, BTreeSet<Window>>,
    #[serde(default)]
    pub(crate) dimensions: Vec<NamedAxis>,
    /// Grids' numbers in the catalogue, in the order that gives `latitude`, `latitude_2` and so on.
    #[serde(default)]
    pub(crate) grids: Vec<u32>,
    /// The families of the fields that filters left out, with their windows. They compete for names still.
    #[serde(default)]
    pub(crate) left_out: BTreeMap<FamilyKey, BTreeSet<Window>>,
    /// The steps and lead months of those fields.
    #[serde(default)]
    left_out_steps: BTreeSet<(i64, Option<i32>)>,
    /// The filters that were applied after indexing. Only an index in memory has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) selections: Vec<Filters>,
    /// Such an index reads times as the release that wrote it did, until it is scanned again.
    #[serde(default = "format_1_lacks_this_key")]
    pub(crate) began_in_format_1: bool,
}

fn format_1_lacks_this_key() -> bool {
    true
}

impl Names {
    /// How to read the times of new fields, so that they join the series that the index has.
    pub(crate) fn reading(&self) -> Reading {
        if self.began_in_format_1 { Reading::Literal } else { Reading::Intended }
    }

    /// Notes a field of a slot that a filter refused.
    pub(crate) fn leave_out(&mut self, catalogue: &Catalogue, slot: u32, timing: &Timing) {
        let slot = &catalogue.slots[slot as usize];
        let key = FamilyKey { quantity: slot.quantity, grid: slot.grid, calendar: Calendar::of(timing) };
        let windows = self.left_out.entry(key).or_default();
        if timing.window != 0 || catalogue.quantities[slot.quantity as usize].has_windows {
            windows.insert(step_and_span(timing));
        }
        self.left_out_steps.insert((timing.step, timing.lead_month));
    }

    /// The names for a part of `whole` that filters will choose.
    pub(crate) fn for_part_of(whole: &Snapshot, filters: &Filters) -> Self {
        let mut names = whole.names.clone();
        for (slots, stamps) in family_contents(&whole.catalogue, &whole.summary).into_values() {
            for stamp in stamps {
                names.leave_out(&whole.catalogue, slots[0], &stamp.timing);
            }
        }
        names.selections.push(filters.clone());
        names
    }

    pub(crate) fn check(&self, catalogue: &Catalogue) -> Result<()> {
        let is_grid = |&grid: &u32| (grid as usize) < catalogue.grids.len();
        let is_family =
            |key: &FamilyKey| (key.quantity as usize) < catalogue.quantities.len() && is_grid(&key.grid);
        let is_sound = self.grids.iter().all(is_grid) && self.left_out.keys().all(is_family);
        if is_sound { Ok(()) } else { Err(damaged("its names contradict its catalogue")) }
    }
}

/// A sentence for each term of `filters` that no field matches, whether or not another filter left it out.
pub(crate) fn unmatched_terms(
    snapshot: &Snapshot,
    identities: &[(Identity, u32)],
    filters: &Filters,
) -> Result<Vec<String>> {
    let Snapshot { catalogue, summary, names, .. } = snapshot;
    let fields = identities.iter().map(|(identity, slot)| {
        let slot = &catalogue.slots[*slot as usize];
        Row::default().listing(&identity.series, &catalogue.quantities[slot.quantity as usize], &slot.labels)
    });
    let kept = summary.schedules.iter().flatten().map(|stamp| stamp.timing);
    let left_out = names.left_out_steps.iter().map(|&(step, lead_month)| Timing {
        step,
        lead_month,
        ..Timing::default()
    });
    Ok(Filter::new(filters)?.unmatched(&Available {
        variables: names.variables.values().flatten().map(String::as_str).collect(),
        series: fields.collect(),
        timings: kept.chain(left_out).collect(),
        times: &summary.times,
    }))
}

/// The error for filters that leave nothing.
pub(crate) fn no_field_passes(unmatched: &[String]) -> Error {
    let advice =
        if unmatched.is_empty() { "`gribzarr ls` shows what there is".into() } else { unmatched.join("; ") };
    Error::new(ErrorKind::NotFound, format!("no field passes the filters; {advice}"))
}

impl Index {
    /// A sentence for each term of `filters` that no field matches, which names the nearest that would.
    pub(crate) fn unmatched_terms(&self, filters: &Filters) -> Result<Vec<String>> {
        if *filters == Filters::default() {
            return Ok(Vec::new());
        }
        unmatched_terms(&self.snapshot, self.identities()?, filters)
    }

    /// The terms that matched nothing, of the filters that made this index in memory.
    pub(crate) fn filter_warning(&self) -> Result<Option<String>> {
        let Snapshot { names, settings, .. } = &self.snapshot;
        let filters = names.selections.last().or(self.is_in_memory().then_some(&settings.filters));
        let unmatched = filters.map_or(Ok(Vec::new()), |filters| self.unmatched_terms(filters))?;
        Ok((!unmatched.is_empty()).then(|| unmatched.join(". ")))
    }
}
