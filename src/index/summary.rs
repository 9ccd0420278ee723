//! Which times, steps and windows an index holds: enough to lay out a dataset without its rows.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::row::{MAX_SECONDS, Row, is_plausible};
use super::{MAX_AXIS_LENGTH, axis_too_long, damaged};
use crate::Result;
use crate::product::Timing;

/// A step, window and version that a slot has at some reference time.
///
/// The reference time is zeroed unless the product is monthly, where the step depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// The times.
    #[serde(flatten)]
    pub timing: Timing,
    /// As [`Row::version`].
    pub version: u32,
}

impl Stamp {
    fn of(row: &Row) -> Self {
        let mut timing = row.timing;
        if timing.lead_month.is_none() {
            timing.reference = timing.reference.and(Some(0));
        }
        Self { timing, version: row.version }
    }
}

/// The times at which one slot has fields.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SlotTimes {
    /// Its number in [`Summary::schedules`].
    pub schedule: u32,
    /// The first valid time; 0 for fields with no date.
    pub first: i64,
    /// The last valid time.
    pub last: i64,
    /// The wrapping sum of a hash of each row's times and version. Slots with equal digests have their fields at
    /// the same runs and steps. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<u32>,
}

/// The times of a whole index.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    /// Every reference time, sorted.
    pub times: Vec<i64>,
    /// Every valid time, sorted.
    pub valid_times: Vec<i64>,
    /// The distinct sorted sets of stamps. Most slots share a few.
    pub schedules: Vec<Vec<Stamp>>,
    /// By slot; `None` for one whose fields have all been removed.
    pub holdings: Vec<Option<SlotTimes>>,
}

impl Summary {
    pub(crate) fn check(&self, slots: usize) -> Result<()> {
        let is_axis = |times: &[i64]| {
            times.is_sorted_by(|a, b| a < b)
                && times.iter().all(|time| time.unsigned_abs() <= 2 * MAX_SECONDS as u64)
        };
        let is_sound = is_axis(&self.times)
            && is_axis(&self.valid_times)
            && self.holdings.len() <= slots
            && self
                .holdings
                .iter()
                .flatten()
                .all(|holding| (holding.schedule as usize) < self.schedules.len())
            && self.schedules.iter().flatten().all(|stamp| is_plausible(&stamp.timing));
        if is_sound { Ok(()) } else { Err(damaged("its summary of times contradicts itself")) }
    }

    /// Takes in rows that are sorted by slot.
    pub(crate) fn add(&mut self, rows: &[Row]) -> Result<()> {
        let (mut times, mut valid_times) = (HashSet::default(), HashSet::default());
        let mut schedules = Schedules::default();
        let old = std::mem::take(&mut self.schedules);
        let mut runs = rows.chunk_by(|a, b| a.slot == b.slot).peekable();
        let slots = rows.last().map_or(0, |row| row.slot as usize + 1);
        self.holdings.resize(self.holdings.len().max(slots), None);
        for (slot, holding) in (0..).zip(&mut self.holdings) {
            let run = runs.next_if(|run| run[0].slot == slot).unwrap_or_default();
            let (mut first, mut last) = holding.map_or((i64::MAX, i64::MIN), |held| (held.first, held.last));
            let mut digest = holding.map_or(Some(0), |held| held.digest);
            // Repeats are next to each other, and count once.
            for row in
                run.chunk_by(|a, b| (a.timing, a.version) == (b.timing, b.version)).map(|rows| &rows[0])
            {
                digest = digest.map(|sum| sum.wrapping_add(hash_of_times(row)));
                let valid = row.timing.reference.map_or(0, |time| {
                    times.insert(time);
                    valid_times.insert(time + row.timing.step);
                    time + row.timing.step
                });
                (first, last) = (first.min(valid), last.max(valid));
            }
            if holding.is_some() || !run.is_empty() {
                let schedule = schedules.extended(&old, holding.map(|held| held.schedule), run);
                *holding = Some(SlotTimes { schedule, first, last, digest });
            }
        }
        self.schedules = schedules.distinct;
        merge(&mut self.times, times)?;
        merge(&mut self.valid_times, valid_times)
    }
}

fn hash_of_times(row: &Row) -> u32 {
    let numbers = [row.time(), row.timing.step, row.timing.window, row.version.into()];
    xxh3_64(numbers.map(i64::to_le_bytes).as_flattened()) as u32
}

/// A new list of schedules, which leaves behind those that no slot uses any more.
#[derive(Default)]
struct Schedules {
    distinct: Vec<Vec<Stamp>>,
    numbers: HashMap<Vec<Stamp>, u32>,
    /// Slots that had one schedule and gain the same stamps end with one schedule.
    extensions: HashMap<(Option<u32>, Vec<Stamp>), u32>,
}

impl Schedules {
    fn extended(&mut self, old: &[Vec<Stamp>], schedule: Option<u32>, rows: &[Row]) -> u32 {
        let mut gained: Vec<_> = rows.iter().map(Stamp::of).collect();
        gained.sort_unstable();
        gained.dedup();
        gained.shrink_to_fit();
        *self.extensions.entry((schedule, gained)).or_insert_with_key(|(_, gained)| {
            let had = schedule.map_or(&[][..], |number| &old[number as usize]);
            let stamps: BTreeSet<_> = had.iter().chain(gained).copied().collect();
            *self.numbers.entry(stamps.into_iter().collect()).or_insert_with_key(|stamps| {
                self.distinct.push(stamps.clone());
                self.distinct.len() as u32 - 1
            })
        })
    }
}

fn merge(axis: &mut Vec<i64>, times: HashSet<i64>) -> Result<()> {
    axis.extend(times);
    // The stable sort keeps the run that is already sorted.
    #[expect(clippy::stable_sort_primitive)]
    axis.sort();
    axis.dedup();
    if axis.len() > MAX_AXIS_LENGTH { Err(axis_too_long("the time axis")) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(slot: u32, reference: i64, step: i64) -> Row {
        Row {
            slot,
            timing: Timing { reference: Some(reference), step, ..Timing::default() },
            ..Row::default()
        }
    }

    #[test]
    fn digests_agree_only_where_runs_and_steps_do() {
        let mut summary = Summary::default();
        summary
            .add(&[row(0, 0, 3), row(0, 6, 0), row(1, 6, 0), row(1, 6, 0), row(2, 0, 0), row(2, 6, 3)])
            .unwrap();
        summary.add(&[row(1, 0, 3)]).unwrap();
        let [first, second, third] = [0, 1, 2].map(|slot| summary.holdings[slot].unwrap());
        assert_eq!(first, second);
        assert_eq!(first.schedule, third.schedule);
        assert_ne!(first.digest, third.digest);
        assert_eq!((&summary.times[..], &summary.valid_times[..]), (&[0, 6][..], &[0, 3, 6, 9][..]));
    }

    #[test]
    fn a_slot_of_format_1_never_gains_a_digest() {
        let mut summary = Summary::default();
        summary.add(&[row(0, 0, 0)]).unwrap();
        summary.holdings[0] = serde_json::from_str(r#"{"schedule": 0, "first": 0, "last": 0}"#).unwrap();
        summary.add(&[row(0, 6, 0)]).unwrap();
        assert_eq!(summary.holdings[0], Some(SlotTimes { schedule: 0, first: 0, last: 6, digest: None }));
    }
}
