//! Which fields to keep. A field must pass every filter that is given, by any one of its terms.

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::levels::Levels;
use super::sidecar::Verdicts;
use super::times::{Steps, Times};
use super::typed::{RangeText, StridedRange, tidy};
use super::{Fit, Listing};
use crate::tables::{Label, Quantity};
use crate::{Error, Result};

/// Which fields to keep, as the user typed it. Its serialised form is a file format.
///
/// ```
/// let mut options = gribzarr::Options::default();
/// options.filters.variables = vec!["t".into()];
/// options.filters.levels = vec!["500hPa".into()];
/// let collection = gribzarr::Collection::open(&["tests/released/format-1/grib/a.grib"], &options)?;
/// assert_eq!(collection.variables().count(), 1);
/// # Ok::<(), gribzarr::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Filters {
    /// Variables: `t2m,tp` or `TMP,APCP`.
    pub variables: Vec<String>,
    /// Levels: `500,850`, `100..300hPa` or `2m,surface`.
    pub levels: Vec<String>,
    /// Steps, in hours unless a unit follows: `0,6`, `0..48` or `45min`.
    pub steps: Vec<String>,
    /// Ensemble members: `0,1` or `1..10`.
    pub members: Vec<String>,
    /// Reference times, in UTC: `2026-01-20T06`, `2026-01..2026-03` or `12z`.
    pub times: Vec<String>,
    /// A regular expression that a field's inventory line must match.
    #[serde(rename = "match")]
    pub pattern: Option<String>,
}

/// [`Filters`], checked and ready to apply. The default passes every field.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    pub(super) variables: Vec<Term<String>>,
    pub(super) levels: Vec<Term<Levels>>,
    pub(super) steps: Vec<Term<Steps>>,
    pub(super) members: Vec<Term<StridedRange>>,
    pub(super) times: Vec<Term<Times>>,
    pub(super) pattern: Option<Regex>,
    pub(super) verdicts: Verdicts,
}

/// One term of a filter.
#[derive(Clone, Debug)]
pub(super) struct Term<T> {
    /// As it was typed.
    pub(super) text: String,
    pub(super) value: T,
}

/// Whether any term passes, or there is none.
pub(super) fn passes<T>(terms: &[Term<T>], mut test: impl FnMut(&T) -> bool) -> bool {
    terms.is_empty() || terms.iter().any(|term| test(&term.value))
}

/// Reads each entry as a list of terms. `advice` says what one is.
fn terms<T>(entries: &[String], advice: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<Term<T>>> {
    let refusal = |text: &str| Error::usage(format!("{:?} is not {advice}", text.trim()));
    let mut terms = Vec::new();
    for entry in entries {
        // Python prints a timedelta with a comma.
        let entry = entry.replace("day, ", "day ").replace("days, ", "days ");
        let before = terms.len();
        for text in entry.split([',', ';', '\n']).filter(|text| !tidy(text).is_empty()) {
            let tidied = tidy(text);
            if let Some(value) = parse(&tidied) {
                terms.push(Term { text: text.trim().into(), value });
            } else {
                // Lists as shells and MARS write them.
                let parts: Option<Vec<_>> = tidied
                    .split([' ', '/'])
                    .map(|text| Some(Term { text: text.into(), value: parse(text)? }))
                    .collect();
                terms.extend(parts.ok_or_else(|| refusal(text))?);
            }
        }
        if terms.len() == before {
            return Err(refusal(&entry));
        }
    }
    Ok(terms)
}

const VARIABLE_ADVICE: &str = "a variable's name; for a pattern, use match";

/// The terms of [`Filters::variables`], in lower case.
pub(crate) fn variable_terms(entries: &[String]) -> Result<Vec<String>> {
    Ok(terms(entries, VARIABLE_ADVICE, variable)?.into_iter().map(|term| term.value).collect())
}

fn variable(text: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    (!text.is_empty() && text.chars().all(is_plain)).then(|| text.into())
}

fn members(text: &str) -> Option<StridedRange> {
    // GEFS's files are named gec00, gep01 and so on.
    let number = |text: &str| match text {
        "control" | "ctl" | "cf" => Some(0),
        _ => {
            let number: f64 = text.trim_start_matches("ge").trim_start_matches(['c', 'p']).parse().ok()?;
            (number >= 0.0 && number.fract() == 0.0).then_some(number as i64)
        }
    };
    StridedRange::new(RangeText::of(text, true), number).filter(|_| !text.is_empty())
}

impl Filter {
    /// Checks what the user typed.
    pub(crate) fn new(filters: &Filters) -> Result<Self> {
        let pattern = filters.pattern.as_deref().map(Regex::new).transpose();
        let given = |text: &str| !text.is_empty();
        Ok(Self {
            variables: terms(&filters.variables, VARIABLE_ADVICE, variable)?,
            levels: terms(
                &filters.levels,
                "a level; write it like 500, 100..300hPa, 2m or surface",
                |text| given(text).then(|| Levels::parse(text))?,
            )?,
            steps: terms(
                &filters.steps,
                "a step; write it like 6, 45min, 0..48 or \"0..48 by 6\"",
                |text| given(text).then(|| Steps::parse(text))?,
            )?,
            members: terms(&filters.members, "a member; write it like 0 or 1..10", members)?,
            times: terms(
                &filters.times,
                "a time; write it year first, like 2026-01-20T06, 2026-01..2026-03 or 12z",
                |text| given(text).then(|| Times::parse(text))?,
            )?,
            pattern: pattern
                .map_err(|error| Error::usage(format!("match is not a regular expression: {error}")))?,
            verdicts: Verdicts::default(),
        })
    }

    /// Whether the field passes.
    pub(crate) fn accepts(&self, field: &Listing<'_>) -> bool {
        passes(&self.steps, |steps| steps.contain(field.timing))
            && passes(&self.times, |times| field.timing.reference.is_some_and(|at| times.meet(&(at..=at))))
            && passes(&self.members, |members| member(field).is_some_and(|number| members.contains(number)))
            && passes(&self.variables, |name| is_named(field, name))
            && passes(&self.levels, |levels| levels.contain_field(field))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&field.line()))
    }

    /// Whether the field passes, or would under the name of its vector's `other` component.
    pub(crate) fn needs(&self, field: &Listing<'_>, other: Option<&Quantity>) -> bool {
        self.accepts(field) || other.is_some_and(|quantity| self.accepts(&Listing { quantity, ..*field }))
    }
}

pub(super) fn member(field: &Listing<'_>) -> Option<i64> {
    field.quantity.axes.iter().zip(field.labels).find_map(|(axis, label)| match (&*axis.name, label) {
        ("number" | "member", &Label::Integer(number)) => Some(number),
        _ => None,
    })
}

/// What follows `stem` in `name`, whatever its case.
pub(super) fn after<'a>(name: &'a str, stem: &str) -> Option<&'a str> {
    name.split_at_checked(stem.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(stem))
        .map(|(_, rest)| rest)
}

fn is_named(field: &Listing<'_>, term: &str) -> bool {
    let fit = Fit::of(term, field.quantity, Some(&field.timing));
    // Once a dataset has named the field's variable, nothing is left to chance.
    field.variable.map_or(fit > Fit::No, |name| fit > Fit::Perhaps || name.eq_ignore_ascii_case(term))
}
