//! Where each field came from: its run and step, whether it is preliminary, and its list of keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::super::array::{Array, Content, Fact};
use super::super::family::Calendar;
use super::super::variable::{Variable, VariableSlot};
use super::describe::{Additions, attach, layout_of, with_gaps};
use super::{REFERENCE_TIME, STEP, attributes, step_attributes, time_attributes};
use crate::index::Snapshot;
use crate::product::KEY_LIST_PREFIX;

/// What decides which fields a variable takes. Variables with equal sources take the same runs and steps.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Sources {
    /// All its levels, members and so on have their fields at the same runs and steps.
    Uniform {
        dimensions: Vec<String>,
        /// The digest of the final and of the preliminary data.
        digests: Vec<(u32, bool)>,
        windows: BTreeMap<i64, i64>,
        version: u32,
        is_monthly: bool,
    },
    /// They may differ. This is the variable's name.
    Own(String),
}

impl Sources {
    pub(super) fn of(snapshot: &Snapshot, array: &Array, variable: &Variable) -> Self {
        let digest = |slot: &VariableSlot| {
            Some((snapshot.summary.holdings[slot.slot as usize]?.digest?, slot.is_preliminary))
        };
        let mut by_labels = (variable.slots.chunk_by(|a, b| a.labels == b.labels))
            .map(|slots| slots.iter().map(digest).collect::<Option<Vec<_>>>());
        match by_labels.next().flatten() {
            Some(digests)
                if variable.time.partners.is_empty() && by_labels.all(|it| it.as_ref() == Some(&digests)) =>
            {
                Self::Uniform {
                    dimensions: array.dimensions[..variable.time_rank()].to_vec(),
                    digests,
                    windows: variable.windows.clone(),
                    version: variable.version,
                    is_monthly: variable.calendar == Calendar::Monthly,
                }
            }
            _ => Self::Own(array.name.clone()),
        }
    }

    /// How many of the variable's dimensions a fact about its fields needs.
    pub(super) fn rank(&self, variable: &Variable) -> usize {
        if matches!(self, Self::Own(_)) { variable.leading_rank() } else { variable.time_rank() }
    }
}

/// How to find the run behind each valid time.
#[derive(PartialEq, Eq, Hash)]
enum RunsBy {
    /// The variable has only this step, so no row is needed.
    OneStep(i64),
    Rows(Sources),
}

pub(super) fn add(snapshot: &Snapshot, arrays: &mut [Array], additions: &mut Additions) {
    add_runs(snapshot, arrays, additions);
    add_preliminary(snapshot, arrays, additions);
    for array in arrays {
        add_key_lists(array, additions);
    }
}

/// A coordinate has its plain name only if it is the only one of its kind, so that nobody takes another's for it.
fn name(role: &str, groups: &[Vec<usize>], first: &Array, additions: &Additions) -> String {
    if groups.len() == 1 && additions.shares { role.into() } else { format!("{}_{role}", first.name) }
}

fn add_runs(snapshot: &Snapshot, arrays: &mut [Array], additions: &mut Additions) {
    let runs_by = |array: &Array, variable: &Variable| {
        let has_one_step = variable.steps.start() == variable.steps.end() && variable.time.rounding == 1;
        variable.time.by_valid_time.then(|| {
            if has_one_step {
                RunsBy::OneStep(*variable.steps.start())
            } else {
                RunsBy::Rows(Sources::of(snapshot, array, variable))
            }
        })
    };
    let groups = additions.groups(arrays, runs_by);
    for group in &groups {
        let array = &arrays[group[0]];
        let (variable, mut over) = layout_of(array, Variable::time_rank);
        let times = variable.time.times.clone().unwrap_or_default();
        let (step, run) = match runs_by(array, &variable) {
            Some(RunsBy::OneStep(step)) => {
                (Content::Integers(vec![step; times.len()].into()), Content::Sums(times, [-step].into()))
            }
            Some(RunsBy::Rows(sources)) => {
                over = layout_of(array, |variable| sources.rank(variable)).1;
                (
                    Content::Facts(Arc::clone(&variable), Fact::Step),
                    Content::Facts(variable, Fact::ReferenceTime),
                )
            }
            None => continue,
        };
        for (role, content, attributes) in [
            ("reference_time", run, time_attributes(REFERENCE_TIME)),
            ("forecast_step", step, step_attributes(STEP)),
        ] {
            let wanted = name(role, &groups, &arrays[group[0]], additions);
            attach(arrays, group, role, &additions.add(&wanted, &over, content, with_gaps(attributes)));
        }
    }
}

fn add_preliminary(snapshot: &Snapshot, arrays: &mut [Array], additions: &mut Additions) {
    const ROLE: &str = "is_preliminary";
    let groups = additions.groups(arrays, |array, variable| {
        variable.slots.iter().any(|slot| slot.is_preliminary).then(|| Sources::of(snapshot, array, variable))
    });
    for group in &groups {
        let array = &arrays[group[0]];
        let (variable, over) =
            layout_of(array, |variable| Sources::of(snapshot, array, variable).rank(variable));
        let mut attributes = attributes(&[&[
            ("long_name", "whether the field is preliminary, as ERA5T is"),
            ("flag_meanings", "final_or_absent preliminary"),
        ]]);
        attributes.insert("flag_values".into(), json!([0, 1]));
        let wanted = name(ROLE, &groups, array, additions);
        let name = additions.add(&wanted, &over, Content::Facts(variable, Fact::IsPreliminary), attributes);
        attach(arrays, group, ROLE, &name);
    }
}

/// Moves a variable's lists of keys to a coordinate that says which of them each field uses.
fn add_key_lists(array: &mut Array, additions: &mut Additions) {
    if array.variable().is_none() || !array.attributes.keys().any(|name| name.starts_with(KEY_LIST_PREFIX)) {
        return;
    }
    let (mut lists, rest): (Map<String, Value>, _) = std::mem::take(&mut array.attributes)
        .into_iter()
        .partition(|(name, _)| name.starts_with(KEY_LIST_PREFIX));
    array.attributes = rest;
    let long_name = format!(
        "number N of the attribute {KEY_LIST_PREFIX}N, whose lines are the keys of values 0, 1, 2..."
    );
    lists.shift_insert(0, "long_name".into(), long_name.into());
    let (variable, over) = layout_of(array, Variable::leading_rank);
    let name = additions.add(
        &format!("{}_key_list", array.name),
        &over,
        Content::Facts(variable, Fact::KeyList),
        lists,
    );
    attach(std::slice::from_mut(array), &[0], "key_list", &name);
}
