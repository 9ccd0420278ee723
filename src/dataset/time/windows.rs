//! The windows of statistics: `window_start`, its CF bounds, and the axis that `cell_methods` names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::super::array::{Array, Content, Dimension, Fact, NOT_A_TIME};
use super::super::family::Calendar;
use super::super::variable::{Variable, stamps_of};
use super::describe::{Additions, attach, layout_of, with_gaps};
use super::origins::Sources;
use super::{Text, step_attributes, time_attributes};
use crate::index::Snapshot;

const WINDOW_START: Text<'_> = &[("long_name", "start of the window of a statistic")];

/// A variable's windows. Variables with equal ones share their coordinates.
#[derive(PartialEq, Eq, Hash)]
enum Windows {
    /// The start at each step.
    BySteps(Vec<i64>),
    /// The start and end at each row-major position along `time` and `lead_month`.
    ByMonths(String, BTreeMap<usize, [i64; 2]>),
    /// This long before each valid time.
    OfOneLength(i64),
    /// Those of the field that is chosen at each valid time.
    OfChosenFields(Sources),
}

impl Windows {
    fn of(snapshot: &Snapshot, array: &Array, variable: &Variable, will_be_joined: bool) -> Option<Self> {
        // A file of step 0 has only empty windows, and must still have the coordinates of the later steps' files.
        let starts_series =
            will_be_joined && variable.has_only_step_0() && array.attributes.contains_key("cell_methods");
        if !starts_series && variable.windows.values().all(|&span| span == 0) {
            return None;
        }
        let is_monthly = variable.calendar == Calendar::Monthly;
        if variable.time.by_valid_time {
            let spans: BTreeSet<_> = variable.windows.values().collect();
            return Some(match spans.first() {
                Some(&&span) if spans.len() == 1 && !is_monthly => Self::OfOneLength(span),
                _ => Self::OfChosenFields(Sources::of(snapshot, array, variable)),
            });
        }
        let steps = variable.time.steps.as_ref()?;
        if is_monthly {
            return Some(Self::ByMonths(
                array.dimensions[1].clone(),
                months(snapshot, variable, steps.len()),
            ));
        }
        // After step 0, a window of no length is one that the producer did not state.
        let start = |&step: &i64| {
            variable.windows.get(&step).filter(|&&span| span > 0 || step == 0).map(|span| step - span)
        };
        Some(Self::BySteps(steps.iter().map(|step| start(step).unwrap_or(NOT_A_TIME)).collect()))
    }
}

fn months(snapshot: &Snapshot, variable: &Variable, leads: usize) -> BTreeMap<usize, [i64; 2]> {
    let stamps =
        stamps_of(snapshot, &variable.slots).filter(|stamp| variable.takes(&stamp.timing, stamp.version));
    let cells = stamps.filter_map(|stamp| {
        let [time, lead] = variable.time.positions(&stamp.timing)?;
        Some((time * leads + lead, variable.time.window(&stamp.timing)))
    });
    cells.collect()
}

/// A coordinate of windows' starts and its bounds, before they have names.
struct Described {
    over: Vec<Dimension>,
    starts: Content,
    bounds: Content,
    /// The units of both.
    attributes: fn(Text<'_>) -> Map<String, Value>,
}

fn described(windows: Windows, array: &Array) -> Described {
    let (variable, mut over) = layout_of(array, Variable::time_rank);
    let times = variable.time.times.clone().unwrap_or_default();
    let (starts, bounds) = match windows {
        Windows::BySteps(starts) => {
            // Bounds may have no gaps, so a step with no window has an empty one.
            let steps = variable.time.steps.iter().flat_map(|steps| steps.iter());
            let pair = |(&start, &step): (&i64, &i64)| [if start == NOT_A_TIME { step } else { start }, step];
            let bounds = Content::Integers(starts.iter().zip(steps).flat_map(pair).collect());
            over.drain(..over.len() - 1);
            return Described {
                over,
                starts: Content::Integers(starts.into()),
                bounds,
                attributes: step_attributes,
            };
        }
        Windows::ByMonths(_, cells) => {
            let starts = cells.iter().map(|(&at, &[start, _])| (at, start));
            let bounds = cells.iter().flat_map(|(at, &[start, end])| [(2 * at, start), (2 * at + 1, end)]);
            (Content::SparseTimes(starts.collect()), Content::SparseTimes(bounds.collect()))
        }
        Windows::OfOneLength(span) => {
            (Content::Sums(Arc::clone(&times), [-span].into()), Content::Sums(times, [-span, 0].into()))
        }
        Windows::OfChosenFields(sources) => {
            over = layout_of(array, |variable| sources.rank(variable)).1;
            (
                Content::Facts(Arc::clone(&variable), Fact::WindowStart),
                Content::Facts(variable, Fact::WindowBounds),
            )
        }
    };
    Described { over, starts, bounds, attributes: time_attributes }
}

pub(super) fn add(snapshot: &Snapshot, arrays: &mut [Array], additions: &mut Additions) {
    arrays.iter_mut().for_each(name_axis_of_statistic);
    let will_be_joined = !additions.shares;
    let windows_of =
        |array: &Array, variable: &Variable| Windows::of(snapshot, array, variable, will_be_joined);
    // For each axis, every set of windows along it: its first variable, and its bounds unless they vary by label.
    let mut by_axis = BTreeMap::<_, Vec<_>>::new();
    for group in additions.groups(arrays, windows_of) {
        let array = &arrays[group[0]];
        let Some(variable) = array.variable() else { continue };
        let Some(windows) = windows_of(array, variable) else { continue };
        let is_shared = additions.shares && !variable.time.by_valid_time;
        let stem = if is_shared { "window".to_owned() } else { format!("{}_window", array.name) };
        let Described { over, starts, bounds, attributes } = described(windows, array);

        let has_gaps = matches!(bounds, Content::SparseTimes(_) | Content::Facts(..));
        let mut units = if has_gaps { with_gaps(attributes(&[])) } else { attributes(&[]) };
        units.shift_remove("units_metadata");
        let with_ends = additions.with_ends(&over);
        let for_axis = (over.len() <= variable.time_rank()).then(|| (bounds.clone(), units.clone()));
        let bounds = additions.add(&format!("{stem}_bounds"), &with_ends, bounds, units);
        let mut attributes = with_gaps(attributes(WINDOW_START));
        attributes.insert("bounds".into(), bounds.as_str().into());
        let name = additions.add(&format!("{stem}_start"), &over, starts, attributes);

        let axis = array.dimensions[variable.time_rank() - 1].clone();
        by_axis.entry(axis).or_default().push((group[0], with_ends, for_axis));
        attach(arrays, &group, "window_start", &name);
    }
    for (axis, sets) in by_axis {
        if let (Ok([(first, over, Some((bounds, units)))]), true) =
            (<[_; 1]>::try_from(sets), additions.shares)
        {
            let (variable, time) = layout_of(&arrays[first], Variable::time_rank);
            let leads = variable.time.steps.as_ref().filter(|_| variable.calendar == Calendar::Monthly);
            if let Some(leads) = leads {
                // The axis counts months. Bounds that are dates are those of the valid time.
                let counts =
                    leads.iter().flat_map(|lead| [lead - variable.windows.get(lead).unwrap_or(&0), *lead]);
                let (over, counts) = (additions.with_ends(&time[1..]), Content::Integers(counts.collect()));
                add_bounds(
                    arrays.iter_mut().find(|it| it.name == axis),
                    &over,
                    counts,
                    Map::new(),
                    additions,
                );
            }
            let is_meant = |array: &&mut Array| match leads {
                Some(_) => matches!(array.content, Content::SparseTimes(_)) && array.dimensions[1] == axis,
                None => array.name == axis,
            };
            add_bounds(arrays.iter_mut().find(is_meant), &over, bounds, units, additions);
        }
    }
}

/// Gives an axis the bounds of its only set of windows, which is where most CF tools look for them.
///
/// They are an array of its own. Bounds take their units from their coordinate, and a writer may give two
/// coordinates different units.
fn add_bounds(
    axis: Option<&mut Array>,
    over: &[Dimension],
    bounds: Content,
    units: Map<String, Value>,
    additions: &mut Additions,
) {
    if let Some(axis) = axis {
        let name = additions.add(&format!("{}_bounds", axis.name), over, bounds, units);
        axis.attributes.insert("bounds".into(), name.into());
    }
}

/// The tables say `time: sum`. But `time` is the reference time here, and windows lie along the last time dimension.
fn name_axis_of_statistic(array: &mut Array) {
    let Some(last) = array.variable().and_then(|variable| variable.time_rank().checked_sub(1)) else {
        return;
    };
    if let Some(Value::String(methods)) = array.attributes.get_mut("cell_methods") {
        let axis = format!("{}:", array.dimensions[last]);
        let words: Vec<_> =
            methods.split(' ').map(|word| if word == "time:" { &axis } else { word }).collect();
        *methods = words.join(" ");
    }
}
