//! Runs, steps and members that a collection's own pattern leads one to expect, and that it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{count, date};
use crate::Result;
use crate::dataset::{Array, Content, Variable, duration};
use crate::parallel::Monitor;
use crate::product::calendar::{self, CodedDate, DAY};
use crate::read::Reader;

/// A collection with more empty places than this has no pattern to speak of.
const MAX_FINDINGS: usize = 1 << 20;
const LISTED_VARIABLES: usize = 6;

/// Something missing. What is `None` applies to all: a gap with only a time is a whole run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Gap {
    /// The run's reference time.
    pub time: Option<String>,
    /// The last of several runs in a row that are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_time: Option<String>,
    /// The step, or lead month.
    pub step: Option<String>,
    /// The ensemble member.
    pub member: Option<i64>,
    /// The variables that lack fields there; empty for all.
    pub variables: Vec<String>,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.time, &self.last_time) {
            (Some(first), Some(last)) => write!(f, "runs {first} to {last}")?,
            (Some(time), None) => write!(f, "run {time}")?,
            (None, _) => write!(f, "every run")?,
        }
        self.step.iter().try_for_each(|step| write!(f, ", step {step}"))?;
        self.member.iter().try_for_each(|member| write!(f, ", member {member}"))?;
        match self.variables.len() {
            0 => write!(f, ": no fields"),
            1..=LISTED_VARIABLES => write!(f, ": fields of {} missing", self.variables.join(", ")),
            many => write!(f, ": fields of {} missing", count(many as u64, "variable")),
        }
    }
}

/// A reference time, a step's label and a member.
type Place = (i64, Option<(i64, bool)>, Option<i64>);

/// Finds the [`Gap`]s of a dataset that is laid out by reference time and step.
pub(crate) struct Gaps<'a> {
    reader: &'a Reader,
    lacking: BTreeMap<Place, Vec<String>>,
    findings: usize,
    /// The runs of the variables that are analyses, and those of the others. ERA5 has the two at different hours.
    runs: [BTreeSet<i64>; 2],
    /// The last valid time of any analysis.
    last_analysis: Option<i64>,
}

/// The fields of one variable, counted by their positions along time, step and member.
#[derive(Default)]
struct Tally {
    found: HashMap<[usize; 3], usize>,
    /// At each step, the levels and other labels that any run or member has.
    expected: BTreeMap<usize, HashSet<Box<[usize]>>>,
    members: BTreeSet<usize>,
    /// The last step of each run.
    reach: BTreeMap<usize, usize>,
}

impl Tally {
    /// The valid times at which the variable can be expected to have fields.
    ///
    /// ERA5's short forecasts are one series in valid time, and are downloaded by whole days. So its first run lacks
    /// its early steps, and its last run its late ones. Other forecasts are expected whole.
    fn valid_times(&self, times: &[i64], steps: &[i64], last_analysis: Option<i64>) -> RangeInclusive<i64> {
        let valid = |&[time, step, _]: &[usize; 3]| times[time] + steps[step];
        let cells: HashSet<_> = self.found.keys().map(|&[time, step, _]| [time, step, 0]).collect();
        let valid_times: BTreeSet<_> = cells.iter().map(valid).collect();
        let (Some(&first), Some(&last)) = (valid_times.first(), valid_times.last()) else {
            return i64::MIN..=i64::MAX;
        };
        let first_cell =
            self.reach.keys().zip(self.expected.keys()).map(|(&time, &step)| [time, step, 0]).next();
        let starts_part_way = first_cell.is_some_and(|cell| !cells.contains(&cell));
        let has_step_0 = self.expected.keys().any(|&step| steps[step] <= 0);
        let is_one_series = valid_times.len() == cells.len() && !has_step_0;
        if is_one_series && (starts_part_way || last_analysis == Some(last)) {
            first..=last
        } else {
            i64::MIN..=i64::MAX
        }
    }
}

fn labels<'a>(reader: &'a Reader, axis: &str) -> &'a [i64] {
    match reader.dataset().array(axis).map(|array| &array.content) {
        Some(Content::Integers(labels)) => labels,
        _ => &[],
    }
}

fn member_axis(array: &Array) -> Option<usize> {
    array.dimensions.iter().position(|name| name == "number")
}

impl<'a> Gaps<'a> {
    /// The gaps: first what no run has, and then by run.
    pub(crate) fn find(reader: &'a Reader, monitor: &dyn Monitor) -> Result<Vec<Gap>> {
        let mut finder = Self {
            reader,
            lacking: BTreeMap::new(),
            findings: 0,
            runs: Default::default(),
            last_analysis: None,
        };
        let mut variables: Vec<_> =
            reader.dataset().variables().filter(|(_, variable)| !variable.is_overflow).collect();
        // Analyses come first, since they show where the collection ends.
        variables.sort_by_key(|(_, variable)| !variable.has_only_step_0());
        for (done, (array, variable)) in (0..).zip(&variables) {
            monitor.tick("Looking for gaps", done, variables.len() as u64)?;
            finder.within(array, variable)?;
        }
        let nothing = Gap { time: None, last_time: None, step: None, member: None, variables: Vec::new() };
        let mut gaps = Vec::new();
        let steps = skipped_steps(labels(reader, "step"));
        gaps.extend(steps.map(|step| Gap { step: Some(duration(step)), ..nothing.clone() }));
        let members = labels(reader, "number").windows(2).flat_map(|pair| pair[0] + 1..pair[1]);
        gaps.extend(members.take(MAX_FINDINGS).map(|member| Gap { member: Some(member), ..nothing.clone() }));
        gaps.extend(finder.missing_runs().into_iter().map(|(first, last)| Gap {
            time: Some(date(first)),
            last_time: (last > first).then(|| date(last)),
            ..nothing.clone()
        }));
        gaps.extend(finder.lacking.into_iter().map(|((time, step, member), variables)| {
            let step =
                step.map(|(step, is_month)| if is_month { format!("month {step}") } else { duration(step) });
            Gap { time: Some(date(time)), last_time: None, step, member, variables }
        }));
        Ok(gaps)
    }

    /// The first and last of each row of runs of which the collection has nothing.
    fn missing_runs(&self) -> BTreeSet<(i64, i64)> {
        let times = labels(self.reader, "time");
        let own = self.runs.iter().flat_map(|runs| skipped_runs(&runs.iter().copied().collect::<Vec<_>>()));
        let own: BTreeSet<_> = own.collect();
        let is_skipped =
            |&(first, last): &(i64, i64)| own.iter().any(|&(start, end)| start <= last && first <= end);
        // A hole in the time axis is none if each kind of variable keeps its own pace across it.
        let is_one_kind = self.runs.iter().any(|runs| runs.is_empty() || runs.len() == times.len());
        skipped_runs(times).into_iter().filter(|hole| is_one_kind || is_skipped(hole)).collect()
    }

    fn tally(&self, array: &Array, variable: &Variable) -> Result<Tally> {
        let (mut tally, member_axis, mut others) = (Tally::default(), member_axis(array), Vec::new());
        self.reader.visit_placed(variable, &mut |position, _| {
            let (time, step, member) =
                (position[0], position[1], member_axis.map_or(0, |axis| position[axis]));
            *tally.found.entry([time, step, member]).or_default() += 1;
            others.clear();
            others.extend(
                (2..position.len()).filter(|&axis| Some(axis) != member_axis).map(|axis| position[axis]),
            );
            let expected = tally.expected.entry(step).or_default();
            if !expected.contains(&others[..]) {
                expected.insert(others[..].into());
            }
            tally.members.insert(member);
            let reach = tally.reach.entry(time).or_default();
            *reach = step.max(*reach);
            Ok(())
        })?;
        Ok(tally)
    }

    /// Notes where a run or member lacks what the variable's other runs and members have.
    fn within(&mut self, array: &Array, variable: &Variable) -> Result<()> {
        let (Some(times), Some(steps)) = (&variable.time.times, &variable.time.steps) else { return Ok(()) };
        let tally = self.tally(array, variable)?;
        let is_analysis = variable.has_only_step_0();
        self.runs[usize::from(!is_analysis)].extend(tally.reach.keys().map(|&time| times[time]));
        if is_analysis {
            self.last_analysis = self.last_analysis.max(tally.reach.keys().last().map(|&time| times[time]));
        }
        let mut by_hour = HashMap::<_, Vec<_>>::default();
        tally
            .reach
            .iter()
            .for_each(|(&time, &reach)| by_hour.entry(times[time] % DAY).or_default().push(reach));
        // Many models run further at some hours of the day than at others.
        let usual_reach = |reaches: &Vec<usize>| reaches.iter().copied().max().filter(|_| reaches.len() > 1);
        let reach_by_hour: HashMap<_, _> =
            by_hour.iter().map(|(hour, reaches)| (*hour, usual_reach(reaches))).collect();
        let (numbers, is_monthly) =
            (labels(self.reader, "number"), array.dimensions[1].starts_with("lead_month"));
        let mut valid_times = if is_monthly {
            i64::MIN..=i64::MAX
        } else {
            tally.valid_times(times, steps, self.last_analysis)
        };
        if is_analysis && let Some(&first) = self.reader.index().snapshot().summary.valid_times.first() {
            // Earlier times are on the axis only as the runs of forecasts.
            valid_times = first..=i64::MAX;
        }
        let is_due = |label: i64, step: usize| is_monthly || valid_times.contains(&(label + steps[step]));
        let runs_at_its_hours =
            times.iter().filter(|&label| reach_by_hour.contains_key(&(label % DAY))).count();
        let is_regular = tally.reach.len() * 2 > runs_at_its_hours;
        for (time, &label) in times.iter().enumerate() {
            let reach = reach_by_hour.get(&(label % DAY));
            if !tally.reach.contains_key(&time) {
                if reach.is_some() && is_regular && tally.expected.keys().any(|&step| is_due(label, step)) {
                    self.note((label, None, None), array);
                }
                continue;
            }
            let usual = tally.expected.range(..=reach.copied().flatten().unwrap_or(usize::MAX));
            for (&step, expected) in usual.filter(|(step, _)| is_due(label, **step)) {
                let is_short =
                    |member: &&usize| tally.found.get(&[time, step, **member]) != Some(&expected.len());
                let short: Vec<_> = tally.members.iter().filter(is_short).collect();
                let step = Some((steps[step], is_monthly));
                if short.len() == tally.members.len() {
                    self.note((label, step, None), array);
                } else {
                    for &at in short {
                        self.note((label, step, numbers.get(at).copied()), array);
                    }
                }
            }
            if self.findings > MAX_FINDINGS {
                break;
            }
        }
        Ok(())
    }

    fn note(&mut self, place: Place, array: &Array) {
        self.findings += 1;
        self.lacking.entry(place).or_default().push(array.name.clone());
    }
}

/// Steps draw apart as a forecast goes on, so a distance longer than the next one has skipped some.
fn skipped_steps(steps: &[i64]) -> impl Iterator<Item = i64> {
    let skipped = steps.windows(3).flat_map(|three| {
        let (first, distance, next) = (three[0], three[1] - three[0], three[2] - three[1]);
        (1..if distance % next == 0 { distance / next } else { 0 }).map(move |at| first + at * next)
    });
    skipped.take(MAX_FINDINGS)
}

/// The first and last of each row of runs that is missing at the most usual interval.
fn skipped_runs(times: &[i64]) -> Vec<(i64, i64)> {
    let month = |&time: &i64| {
        let date = calendar::datetime(time);
        (date.day() == 1).then(|| i64::from(date.year()) * 12 + i64::from(date.month()) - 1)
    };
    // Monthly means are dated by the first of the month, at midnight or at each hour of the day.
    let mut months = times.iter().map(month).collect::<Option<Vec<_>>>().unwrap_or_default();
    months.dedup();
    if months.len() < 2 {
        return skipped(times);
    }
    let start = |month: i64| CodedDate::from_digits(101).plus_months(month).seconds();
    skipped(&months).into_iter().filter_map(|(first, last)| start(first).zip(start(last))).collect()
}

fn skipped(labels: &[i64]) -> Vec<(i64, i64)> {
    let mut intervals = BTreeMap::<i64, usize>::new();
    labels.windows(2).for_each(|pair| *intervals.entry(pair[1] - pair[0]).or_default() += 1);
    let Some((&usual, _)) = intervals.iter().rev().max_by_key(|(_, count)| **count) else {
        return Vec::new();
    };
    // Radar products are stamped a few seconds early or late.
    let wide = labels
        .windows(2)
        .map(|pair| (pair[0], (pair[1] - pair[0] + usual / 4) / usual))
        .filter(|(_, runs)| *runs > 1);
    wide.map(|(before, runs)| (before + usual, before + (runs - 1) * usual)).collect()
}

#[cfg(test)]
mod tests {
    use super::{skipped, skipped_steps};

    #[test]
    fn steps_may_draw_apart_but_not_together() {
        assert_eq!(skipped_steps(&[0, 1, 2, 3, 6, 9]).count(), 0);
        assert_eq!(skipped_steps(&[0, 3, 12, 15]).collect::<Vec<_>>(), [6, 9]);
    }

    #[test]
    fn runs_that_are_seconds_late_are_not_missing() {
        assert_eq!(skipped(&[0, 120, 243, 360, 480, 840]), [(600, 720)]);
    }
}
