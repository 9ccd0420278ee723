//! Which fields to keep. A field must pass every filter that is given, by any one of its terms.

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Listing;
use super::levels::Levels;
use super::sidecar::Verdicts;
use super::times::{Steps, Times};
use super::typed::{Ends, Stretch, duration, tidy};
use super::wording::Wording;
use crate::tables::Label;
use crate::{Error, Result};

/// Which fields to keep, as the user typed it. Its serialised form is a file format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Filters {
    /// Keep these variables: t2m,tp or TMP,APCP
    #[arg(long, alias = "variable", value_name = "NAMES")]
    pub variables: Vec<String>,
    /// Keep these levels: 500,850 or 100..300hPa or 2m,surface
    #[arg(long, alias = "level", allow_negative_numbers = true)]
    pub levels: Vec<String>,
    /// Keep these steps, in hours unless a unit follows: 0,6 or 0..48 or 45min
    #[arg(long, alias = "step", allow_negative_numbers = true)]
    pub steps: Vec<String>,
    /// Keep these ensemble members: 0,1 or 1..10
    #[arg(long, alias = "member")]
    pub members: Vec<String>,
    /// Keep these reference times, in UTC: 2026-01-20T06 or 2026-01..2026-03 or 12z
    #[arg(long, alias = "time")]
    pub times: Vec<String>,
    /// Keep fields whose inventory line matches this regular expression
    #[arg(long = "match", value_name = "REGEX")]
    #[serde(rename = "match")]
    pub pattern: Option<String>,
}

/// [`Filters`], checked and ready to apply. The default passes every field.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub(super) variables: Vec<String>,
    pub(super) levels: Vec<Levels>,
    pub(super) steps: Vec<Steps>,
    pub(super) members: Vec<Stretch>,
    pub(super) times: Vec<Times>,
    pub(super) pattern: Option<Regex>,
    pub(super) verdicts: Verdicts,
}

/// Whether any term passes, or there is none.
pub(super) fn passes<T>(terms: &[T], test: impl FnMut(&T) -> bool) -> bool {
    terms.is_empty() || terms.iter().any(test)
}

/// Reads each entry as a list of terms. `advice` says what one is.
fn terms<T>(entries: &[String], advice: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
    let refusal = |text: &str| Error::usage(format!("{:?} is not {advice}", text.trim()));
    let mut terms = Vec::new();
    for entry in entries {
        // Python prints a timedelta with a comma.
        let entry = entry.replace("day, ", "day ").replace("days, ", "days ");
        let before = terms.len();
        for text in entry.split([',', ';', '\n']).filter(|text| !tidy(text).is_empty()) {
            let tidied = tidy(text);
            if let Some(term) = parse(&tidied) {
                terms.push(term);
            } else {
                // Lists as shells and MARS write them.
                let parts: Option<Vec<_>> = tidied.split([' ', '/']).map(&parse).collect();
                terms.extend(parts.ok_or_else(|| refusal(text))?);
            }
        }
        if terms.len() == before {
            return Err(refusal(&entry));
        }
    }
    Ok(terms)
}

fn variable(text: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    (!text.is_empty() && text.chars().all(is_plain)).then(|| text.into())
}

fn members(text: &str) -> Option<Stretch> {
    // GEFS's files are named gec00, gep01 and so on.
    let number = |text: &str| match text {
        "control" | "ctl" | "cf" => Some(0),
        _ => {
            let number: f64 = text.trim_start_matches("ge").trim_start_matches(['c', 'p']).parse().ok()?;
            (number >= 0.0 && number.fract() == 0.0).then_some(number as i64)
        }
    };
    Stretch::new(Ends::of(text, true), number).filter(|_| !text.is_empty())
}

impl Filter {
    /// Checks what the user typed.
    pub fn new(filters: &Filters) -> Result<Self> {
        let pattern = filters.pattern.as_deref().map(Regex::new).transpose();
        let given = |text: &str| !text.is_empty();
        Ok(Self {
            variables: terms(&filters.variables, "a variable's name; for a pattern, use match", variable)?,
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
    pub fn accepts(&self, field: &Listing<'_>) -> bool {
        let level = || Wording::with(field.series, |wording| wording.level);
        passes(&self.steps, |steps| steps.contain(field.timing))
            && passes(&self.times, |times| field.timing.reference.is_some_and(|at| times.meet(&(at..=at))))
            && passes(&self.members, |members| member(field).is_some_and(|number| members.contains(number)))
            && passes(&self.variables, |name| is_named(field, name))
            && (self.levels.is_empty()
                || level()
                    .is_some_and(|level| passes(&self.levels, |levels| levels.contain(field.series, level))))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&field.line()))
    }
}

fn member(field: &Listing<'_>) -> Option<i64> {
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

fn is_named(field: &Listing<'_>, name: &str) -> bool {
    let (quantity, timing) = (field.quantity, field.timing);
    let others = ["GRIB_shortName", "GRIB_abbreviation"].into_iter().filter_map(|key| field.attribute(key));
    // The endings that a dataset gives to longer windows, which a scan must know before there is one.
    let fits = |ending: &str| match ending.strip_prefix('_') {
        None => ending.is_empty(),
        Some("total") => timing.window == timing.step && field.attribute("GRIB_stepType") != Some("instant"),
        Some(span) => span.ends_with(char::is_alphabetic) && duration(span, "") == Some(timing.window),
    };
    others.chain(field.variable).any(|own| own.eq_ignore_ascii_case(name))
        || [&quantity.base, &quantity.full].iter().any(|stem| after(name, stem).is_some_and(fits))
        || name
            .parse::<i64>()
            .is_ok_and(|id| quantity.attributes.get("GRIB_paramId").is_some_and(|own| own == id))
}
