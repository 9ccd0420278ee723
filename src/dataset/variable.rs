//! A data variable's layout: which fields it takes, and where each goes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::codec::CodecConfig;
use super::family::Calendar;
use crate::index::{ABSENT, Row, Snapshot, Stamp, step_and_span};
use crate::product::Timing;

/// A variable's time dimensions. Each is absent or a sorted list of labels.
#[derive(Clone, Debug)]
pub(crate) struct TimeAxes {
    /// Reference times or, if `by_valid_time`, valid times.
    pub times: Option<Arc<[i64]>>,
    /// Steps in seconds, or lead months.
    pub steps: Option<Arc<[i64]>>,
    /// Whether `times` are valid times.
    pub by_valid_time: bool,
    pub(super) rounding: i64,
    /// By valid time, for a vector's component: the slots of the other component, sorted, where the two might
    /// otherwise be taken from different runs.
    pub(super) partners: Vec<VariableSlot>,
}

impl TimeAxes {
    /// The reference time as the dataset has it.
    fn rounded_reference(&self, timing: &Timing) -> i64 {
        round(timing.reference.unwrap_or(0), self.rounding)
    }

    /// The times at which a window starts and ends.
    pub(crate) fn window(&self, timing: &Timing) -> [i64; 2] {
        // Rounding moves a window with its run, but never a calendar month.
        let is_monthly = timing.lead_month.is_some();
        let reference =
            if is_monthly { timing.reference.unwrap_or(0) } else { self.rounded_reference(timing) };
        timing.bounds().map(|bound| reference + bound)
    }

    /// The positions of some times along the time and step dimensions; 0 where there is no such dimension.
    pub(super) fn positions(&self, timing: &Timing) -> Option<[usize; 2]> {
        let time = self.rounded_reference(timing) + if self.by_valid_time { timing.step } else { 0 };
        let find = |axis: &Option<Arc<[i64]>>, label| {
            axis.as_ref().map_or(Some(0), |axis| axis.binary_search(&label).ok())
        };
        Some([find(&self.times, time)?, find(&self.steps, step_and_span(timing).0)?])
    }
}

/// The nearest multiple of `rounding`.
pub(crate) fn round(time: i64, rounding: i64) -> i64 {
    if rounding == 1 { time } else { (time + rounding / 2).div_euclid(rounding) * rounding }
}

/// The order of the fields that fit one place, best first. Fields of equal rank are copies of each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    is_preliminary: bool,
    has_empty_window: bool,
    lead: u64,
    looks_back: bool,
}

/// One slot of a variable: its fields at one level, member and so on, through time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VariableSlot {
    /// Its row-major position along the variable's label dimensions.
    pub labels: usize,
    /// Its number in the catalogue.
    pub slot: u32,
    pub(super) is_preliminary: bool,
}

/// The layout of one data variable. Its dimensions are time, step, labels and grid, in that order.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    /// Its grid's number.
    pub grid: u32,
    /// Its time dimensions.
    pub time: TimeAxes,
    /// The lengths of its label dimensions.
    pub label_lengths: Vec<usize>,
    /// Its slots, sorted.
    pub slots: Vec<VariableSlot>,
    /// How its fields are decoded.
    pub codec: CodecConfig,
    /// Whether it holds only fields that lost their place in another variable: clashes, or preliminary data.
    pub is_overflow: bool,
    pub(super) calendar: Calendar,
    pub(super) version: u32,
    /// The window's span at each step.
    pub(super) windows: BTreeMap<i64, i64>,
    /// Bounds on its steps, in seconds.
    pub(super) steps: RangeInclusive<i64>,
}

impl Variable {
    /// The number of its time dimensions.
    pub(crate) fn time_rank(&self) -> usize {
        usize::from(self.time.times.is_some()) + usize::from(self.time.steps.is_some())
    }

    /// The number of its dimensions before the grid's.
    pub(crate) fn leading_rank(&self) -> usize {
        self.time_rank() + self.label_lengths.len()
    }

    /// Whether all its fields are valid at their reference times, as analyses are.
    pub(crate) fn has_only_step_0(&self) -> bool {
        self.steps == (0..=0)
    }

    /// The slots at one position along the label dimensions: those of final and of preliminary data.
    pub(crate) fn own_slots_at(&self, labels: usize) -> &[VariableSlot] {
        slots_at(&self.slots, labels)
    }

    /// The slots of the vector's other component at one position along the label dimensions.
    pub(crate) fn partners_at(&self, labels: usize) -> &[VariableSlot] {
        slots_at(&self.time.partners, labels)
    }

    /// Disjoint ranges that hold the reference times of the fields in sorted ranges of the time dimension.
    pub(crate) fn reference_times(&self, positions: &[RangeInclusive<usize>]) -> Vec<RangeInclusive<i64>> {
        let Some(times) = &self.time.times else { return vec![ABSENT..=ABSENT] };
        let steps = if self.time.by_valid_time { self.steps.clone() } else { 0..=0 };
        let mut ranges = Vec::<RangeInclusive<i64>>::new();
        for positions in positions {
            let first = times[*positions.start()] - steps.end() - self.time.rounding / 2;
            let last = times[*positions.end()] - steps.start() + self.time.rounding / 2;
            match ranges.last_mut() {
                Some(previous) if *previous.end() >= first => *previous = *previous.start()..=last,
                _ => ranges.push(first..=last),
            }
        }
        ranges
    }

    /// Whether it takes the fields of its slots that have these times and this version.
    pub(super) fn takes(&self, timing: &Timing, version: u32) -> bool {
        let (step, span) = step_and_span(timing);
        version == self.version
            && Calendar::of(timing) == self.calendar
            && self.windows.get(&step) == Some(&span)
    }

    /// The positions along the time and step dimensions (0 where there is none) that a row of its own fits.
    pub(crate) fn place(&self, slot: &VariableSlot, row: &Row) -> Option<([usize; 2], Rank)> {
        self.takes(&row.timing, row.version).then(|| self.fit(slot, &row.timing))?
    }

    /// As [`Self::place`], for a row of the vector's other component, which may have steps that this one lacks.
    pub(crate) fn place_partner(&self, slot: &VariableSlot, row: &Row) -> Option<([usize; 2], Rank)> {
        let is_instant = row.timing.window == 0 && Calendar::of(&row.timing) == self.calendar;
        let is_alike = self.takes(&row.timing, row.version) || (is_instant && row.version == self.version);
        is_alike.then(|| self.fit(slot, &row.timing))?
    }

    fn fit(&self, slot: &VariableSlot, timing: &Timing) -> Option<([usize; 2], Rank)> {
        let rank = Rank {
            is_preliminary: slot.is_preliminary,
            has_empty_window: step_and_span(timing).1 == 0,
            lead: if self.time.by_valid_time { timing.step.unsigned_abs() } else { 0 },
            looks_back: self.time.by_valid_time && timing.step < 0,
        };
        Some((self.time.positions(timing)?, rank))
    }
}

/// The steps and windows that any of some slots has. Slots that have the same ones give them once.
pub(super) fn stamps_of<'a>(
    snapshot: &'a Snapshot,
    slots: &[VariableSlot],
) -> impl Iterator<Item = &'a Stamp> + use<'a> {
    let summary = &snapshot.summary;
    let schedule = |slot: &VariableSlot| Some(summary.holdings[slot.slot as usize]?.schedule as usize);
    let schedules: BTreeSet<_> = slots.iter().filter_map(schedule).collect();
    schedules.into_iter().flat_map(|schedule| &summary.schedules[schedule])
}

fn slots_at(slots: &[VariableSlot], labels: usize) -> &[VariableSlot] {
    let rest = &slots[slots.partition_point(|slot| slot.labels < labels)..];
    &rest[..rest.partition_point(|slot| slot.labels == labels)]
}
