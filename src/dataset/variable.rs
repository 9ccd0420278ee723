//! A data variable's layout: which fields it takes, and where each goes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::codec::CodecConfig;
use super::family::Calendar;
use crate::index::{ABSENT, Row, step_and_span};

/// A variable's time dimensions. Each is absent or a sorted list of labels.
#[derive(Clone, Debug)]
pub struct TimeAxes {
    /// Reference times or, if `by_valid_time`, valid times.
    pub times: Option<Arc<[i64]>>,
    /// Steps in seconds, or lead months.
    pub steps: Option<Arc<[i64]>>,
    /// Whether `times` are valid times.
    pub by_valid_time: bool,
    pub(super) rounding: i64,
}

/// The nearest multiple of `rounding`.
pub fn round(time: i64, rounding: i64) -> i64 {
    if rounding == 1 { time } else { (time + rounding / 2).div_euclid(rounding) * rounding }
}

/// Among fields that fit one place the lowest wins, and equal ones hold equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_preliminary: bool,
    has_empty_window: bool,
    lead: u64,
    looks_back: bool,
}

/// One slot of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    /// Its row-major position along the variable's label dimensions.
    pub labels: usize,
    /// Its number in the catalogue.
    pub slot: u32,
    pub(super) is_preliminary: bool,
}

/// The layout of one data variable. Its dimensions are time, step, labels and grid, in that order.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its grid's number.
    pub grid: u32,
    /// Its time dimensions.
    pub time: TimeAxes,
    /// The lengths of its label dimensions.
    pub label_lengths: Vec<usize>,
    /// Its slots, sorted.
    pub members: Vec<Member>,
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
    pub fn time_rank(&self) -> usize {
        usize::from(self.time.times.is_some()) + usize::from(self.time.steps.is_some())
    }

    /// The number of its dimensions before the grid's.
    pub fn leading_rank(&self) -> usize {
        self.time_rank() + self.label_lengths.len()
    }

    /// The members at one position along the label dimensions: final and preliminary data.
    pub fn members_at(&self, labels: usize) -> &[Member] {
        let first = self.members.partition_point(|member| member.labels < labels);
        &self.members[first..first + self.members[first..].partition_point(|member| member.labels == labels)]
    }

    /// Bounds on the reference times of the fields in a range of positions along the time dimension.
    pub fn reference_times(&self, positions: RangeInclusive<usize>) -> RangeInclusive<i64> {
        let Some(times) = &self.time.times else { return ABSENT..=ABSENT };
        let (mut first, mut last) = (times[*positions.start()], times[*positions.end()]);
        if self.time.by_valid_time {
            (first, last) = (first - self.steps.end(), last - self.steps.start());
        }
        first - self.time.rounding / 2..=last + self.time.rounding / 2
    }

    /// The positions along the time and step dimensions (0 where there is none) that a member's row fits.
    pub fn place(&self, member: &Member, row: &Row) -> Option<([usize; 2], Rank)> {
        let timing = &row.timing;
        let (step, span) = step_and_span(timing);
        if row.version != self.version
            || Calendar::of(timing) != self.calendar
            || self.windows.get(&step) != Some(&span)
        {
            return None;
        }
        let time = round(timing.reference.unwrap_or(0), self.time.rounding);
        let time = if self.time.by_valid_time { time + timing.step } else { time };
        let find = |axis: &Option<Arc<[i64]>>, label| {
            axis.as_ref().map_or(Some(0), |axis| axis.binary_search(&label).ok())
        };
        let rank = Rank {
            is_preliminary: member.is_preliminary,
            has_empty_window: span == 0,
            lead: if self.time.by_valid_time { timing.step.unsigned_abs() } else { 0 },
            looks_back: self.time.by_valid_time && timing.step < 0,
        };
        Some(([find(&self.time.times, time)?, find(&self.time.steps, step)?], rank))
    }
}
