//! Terms of a filter that no field matches, each with the nearest that some field would.

use std::collections::BTreeSet;

use super::filter::{Filter, Term, member};
use super::levels::Levels;
use super::times::{Steps, Times};
use super::wording::{self, Wording};
use super::{Fit, Listing};
use crate::product::Timing;
use crate::product::calendar::{self, DAY, HOUR};
use crate::tables::level::type_of_level;

/// What a collection has for a filter to choose from.
pub(crate) struct Available<'a> {
    /// The names that variables have been given.
    pub variables: Vec<&'a str>,
    /// One field of each series. Their times mean nothing.
    pub series: Vec<Listing<'a>>,
    /// Every step and window.
    pub timings: BTreeSet<Timing>,
    /// Every reference time.
    pub times: &'a [i64],
}

/// Adds a sentence for each term that `matches` refuses.
fn report<T>(
    sentences: &mut Vec<String>,
    (filter, terms): (&str, &[Term<T>]),
    matches: impl Fn(&T) -> bool,
    nearest: impl Fn(&T) -> Option<String>,
) {
    // A list such as Python's `range(49)` may have dozens that no field has.
    let explained = if filter == "variables" { usize::MAX } else { 3 };
    let mut unmatched = terms.iter().filter(|term| !matches(&term.value));
    for term in unmatched.by_ref().take(explained) {
        let advice = nearest(&term.value).map(|it| format!("; the nearest is {it:?}")).unwrap_or_default();
        sentences.push(format!("no field matches {:?} in {filter}{advice}", term.text));
    }
    let rest: Vec<_> = unmatched.map(|term| format!("{:?}", term.text)).collect();
    if !rest.is_empty() {
        sentences.push(format!("no field matches {} either", rest.join(", ")));
    }
}

/// The name that takes the fewest edits to type as `text`. Of equals, the one that starts most like it.
fn most_alike(text: &str, names: impl Iterator<Item = String>) -> Option<String> {
    names.min_by_key(|name| {
        let lower = name.to_lowercase();
        let shared = lower.chars().zip(text.chars()).take_while(|(a, b)| a == b).count();
        (strsim::damerau_levenshtein(text, &lower), std::cmp::Reverse(shared))
    })
}

impl Filter {
    /// A sentence for each term that matches no field. Other terms and other filters make no difference.
    pub(crate) fn unmatched(&self, available: &Available<'_>) -> Vec<String> {
        let mut found = Vec::new();
        let Available { series, timings, times, .. } = available;
        let nearest = |term: &String| available.nearest_variable(term);
        report(&mut found, ("variables", &self.variables), |term| available.has_variable(term), nearest);
        let has_level = |term: &Levels| series.iter().any(|field| term.contain_field(field));
        report(&mut found, ("levels", &self.levels), has_level, |term| available.nearest_level(term));
        let has_step = |term: &Steps| timings.iter().any(|&timing| term.contain(timing));
        report(&mut found, ("steps", &self.steps), has_step, |term| available.nearest_step(*term));
        let members = || series.iter().filter_map(member);
        report(
            &mut found,
            ("members", &self.members),
            |term| members().any(|number| term.contains(number)),
            |term| Some(members().min_by_key(|&number| term.distance(number))?.to_string()),
        );
        let has_time = |term: &Times| times.iter().any(|&time| term.meet(&(time..=time)));
        report(&mut found, ("times", &self.times), has_time, |term| available.nearest_time(term));
        found
    }
}

impl Available<'_> {
    fn has_variable(&self, term: &str) -> bool {
        let fits = |field: &Listing<'_>| match Fit::of(term, field.quantity, None) {
            Fit::Window => {
                self.timings.iter().any(|it| Fit::of(term, field.quantity, Some(it)) == Fit::Window)
            }
            fit => fit == Fit::Yes,
        };
        self.variables.iter().any(|name| name.eq_ignore_ascii_case(term)) || self.series.iter().any(fits)
    }

    fn nearest_variable(&self, term: &str) -> Option<String> {
        let own = self.series.iter().map(|field| field.quantity.name_with(&[]));
        let names: BTreeSet<_> = self.variables.iter().map(|&name| name.to_owned()).chain(own).collect();
        let others: BTreeSet<_> = self.series.iter().flat_map(|field| &field.quantity.synonyms).collect();
        most_alike(term, names.into_iter().chain(others.into_iter().cloned()))
    }

    fn nearest_level(&self, term: &Levels) -> Option<String> {
        let levels =
            self.series.iter().filter_map(|it| Some((it.series, Wording::with(it.series, |it| it.level)?)));
        if let Levels::Named(name) = term {
            let names =
                levels.flat_map(|(series, it)| [type_of_level(series, it), wording::level(series, it)]);
            return most_alike(name, names);
        }
        let distances =
            levels.filter_map(|(series, level)| Some((term.distance(series, level)?, series, level)));
        distances.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, series, level)| wording::level(series, level))
    }

    fn nearest_step(&self, term: Steps) -> Option<String> {
        let timings = self.timings.iter();
        Some(match term {
            Steps::Seconds(range) => {
                let step = timings.map(|timing| timing.step).min_by_key(|&step| range.distance(step))?;
                format!("{}h", wording::number(step as f64 / HOUR as f64))
            }
            Steps::Months(range) => {
                let leads = timings.filter_map(|timing| timing.lead_month);
                format!("{}mo", leads.min_by_key(|&lead| range.distance(lead.into()))?)
            }
        })
    }

    fn nearest_time(&self, term: &Times) -> Option<String> {
        let distance = |&time: &i64| match term {
            Times::Period(period) => time.abs_diff(*period.start()).min(time.abs_diff(*period.end())),
            Times::Cycle(hour) => time.rem_euclid(DAY).abs_diff(hour * HOUR),
        };
        Some(calendar::datetime(self.times.iter().copied().min_by_key(distance)?).to_string())
    }
}
