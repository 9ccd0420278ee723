//! What a filter can tell from a line of a published inventory. In any doubt, the field may be wanted.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use regex::Regex;
use serde_json::{Map, Value};

use super::Listing;
use super::filter::{Filter, Filters, after, passes};
use super::levels::Levels;
use super::times::{Steps, period};
use super::typed::duration;
use super::wording::{self, Wording};
use crate::product::{Level, Series, Surface};
use crate::tables::level::{ISOBARIC, Kind};
use crate::tables::shifted;
use crate::tables::synonyms::{self, Vocabulary};
use gribzarr_codec::fork_safe::Lazy;

const HYBRID: i64 = 105;
/// Surfaces whose wording gives their value as it is coded, or in hPa.
const PLAIN_SURFACES: [i64; 11] = [ISOBARIC, 1, 103, HYBRID, 101, 102, 107, 6, 7, 8, 10];

/// Whether each word for a parameter may be a wanted variable.
pub(super) type Verdicts = Arc<Mutex<HashMap<(Vocabulary, String), bool>>>;

/// What a line says for certain.
#[derive(Default)]
struct LineFacts {
    parameter: Option<(Vocabulary, String)>,
    level: Option<Level>,
    step: Option<i64>,
    member: Option<i64>,
    time: Option<RangeInclusive<i64>>,
}

impl LineFacts {
    fn of(line: &str) -> Self {
        if line.starts_with('{') { ecmwf_facts(line) } else { noaa_facts(line) }.unwrap_or_default()
    }
}

impl Listing<'_> {
    /// False if a sidecar's line contradicts the field.
    pub(crate) fn may_be(&self, sidecar_line: &str) -> bool {
        let LineFacts { parameter, level, step, member, time } = LineFacts::of(sidecar_line.trim());
        let is_at = |Level { first, .. }| {
            let own = Wording::with(self.series, |wording| wording.level).map(|level| level.first);
            own.is_none_or(|own| {
                own.code == first.code && (first.value.is_none() || own.value == first.value)
            })
        };
        let is_kept = |filters| Filter::new(&filters).is_ok_and(|filter| filter.accepts(self));
        let is_named = |name| is_kept(Filters { variables: vec![name], ..Filters::default() });
        let is_member =
            |number: i64| is_kept(Filters { members: vec![number.to_string()], ..Filters::default() });
        let names = parameter.and_then(|(vocabulary, word)| synonyms::of(vocabulary, &word));
        step.is_none_or(|step| step == self.timing.step)
            && time.zip(self.timing.reference).is_none_or(|(times, own)| times.contains(&own))
            && level.is_none_or(is_at)
            && member.is_none_or(is_member)
            && names.is_none_or(|names| names.into_iter().any(is_named))
    }
}

impl Filter {
    /// False only if no field that a sidecar's line describes can pass, under the built-in tables.
    pub(crate) fn may_accept(&self, sidecar_line: &str) -> bool {
        let line = sidecar_line.trim();
        let LineFacts { parameter, level, step, member, time } = LineFacts::of(line);
        let may_have_step =
            |steps: &Steps, step| !matches!(steps, Steps::Seconds(own) if !own.contains(step));
        step.is_none_or(|step| passes(&self.steps, |steps| may_have_step(steps, step)))
            && time.is_none_or(|time| passes(&self.times, |times| times.meet(&time)))
            && member.is_none_or(|member| passes(&self.members, |members| members.contains(member)))
            && level.is_none_or(|level| passes(&self.levels, |levels| may_need(levels, level)))
            && parameter.is_none_or(|word| self.variables.is_empty() || self.may_be_named(word))
            && self
                .pattern
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(line) || !is_as_ours(line, pattern))
    }

    fn may_be_named(&self, word: (Vocabulary, String)) -> bool {
        let mut verdicts = self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        *verdicts.entry(word).or_insert_with_key(|(vocabulary, word)| {
            let starts = |name: &str, stem: &str| {
                after(name, stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
            };
            synonyms::of(*vocabulary, word).is_none_or(|stems| {
                self.variables.iter().any(|term| stems.iter().any(|stem| starts(&term.value, stem)))
            })
        })
    }
}

/// Model levels have the plain name only where there are no pressure levels, so a scan must see those too.
fn may_need(levels: &Levels, level: Level) -> bool {
    let is_for_model_levels = matches!(levels, Levels::Named(name) if name.starts_with("hybrid"));
    levels.contain(&Series::default(), level) || is_for_model_levels && level.first.code == ISOBARIC
}

fn single(code: i64, value: Option<f64>) -> Level {
    let value = value.map(|value| if code == ISOBARIC { shifted(value, 2) } else { value });
    Level { first: Surface { code, value }, second: None }
}

fn ecmwf_facts(line: &str) -> Option<LineFacts> {
    let keys: Map<String, Value> = serde_json::from_str(line).ok()?;
    let text = |key: &str| {
        keys.get(key).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    let code = match text("levtype").as_deref() {
        Some("pl") => Some(ISOBARIC),
        Some("ml") => Some(HYBRID),
        _ => None,
    };
    // ecCodes gives pressures below 1 hPa in Pa, or as 0.
    let value = text("levelist")
        .and_then(|level| level.parse().ok())
        .filter(|&level| code != Some(ISOBARIC) || level > 99.0);
    // Hindcasts and monthly products are filed under other dates and steps than they code.
    let is_plain = !keys.contains_key("hdate") && !keys.contains_key("fcmonth");
    let time = text("date").zip(text("time").filter(|time| time.len() == 4));
    Some(LineFacts {
        parameter: text("param").map(|word| (Vocabulary::Ecmwf, word)),
        level: code.zip(value).map(|(code, value)| single(code, Some(value))),
        step: text("step").filter(|_| is_plain).and_then(|step| duration(step.rsplit('-').next()?, "")),
        member: text("number").and_then(|number| number.parse().ok()),
        time: time.filter(|_| is_plain).and_then(|(date, time)| period(&format!("{date}{time}"))),
    })
}

fn noaa_facts(line: &str) -> Option<LineFacts> {
    let &[_, _, date, parameter, level, time, ref details @ ..] = &line.split(':').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    // The inventories of GRIB1 have eight digits, and other columns.
    let date = date.strip_prefix(['d', 'D'])?.strip_prefix('=').filter(|date| date.len() >= 10)?;
    if level.starts_with("kpds") {
        return None;
    }
    // A window's coded end, which is the step, need not be the sum that the line has.
    let step =
        if time == "anl" { Some(0) } else { time.strip_suffix(" fcst").and_then(|step| duration(step, "")) };
    let member = details.iter().find_map(|detail| detail.strip_prefix("ENS=")?.parse::<i32>().ok());
    Some(LineFacts {
        parameter: parameter.split(' ').next().map(|word| (Vocabulary::Noaa, word.into())),
        level: PLAIN_SURFACES.into_iter().find_map(|code| plain_level(code, level)),
        step,
        member: member.map(|number| number.unsigned_abs().into()),
        time: period(date),
    })
}

fn plain_level(code: i64, text: &str) -> Option<Level> {
    let wording = Kind::of(&Series::default(), code).wording;
    match wording.strip_prefix("{}") {
        Some(ending) => Some(single(code, Some(text.strip_suffix(ending)?.parse().ok()?))),
        None => (text == wording).then(|| single(code, None)),
    }
}

/// Whether our own line for the field is the same, as far as `pattern` could tell.
fn is_as_ours(line: &str, pattern: &Regex) -> bool {
    static FORMS: Lazy<[Regex; 2]> = Lazy::new(|| {
        let line = concat!(
            r"(?-u)^[\d.]+:\d+:d=\d{10}:(?<parameter>[\w-]+):(?<level>[ -9;-~]+):",
            r"(?:anl|\d+ (?:hour|min) fcst|(?<window>\d+-\d+) (?:day|hour|min) (?:acc|ave|max|min) fcst):",
            r"(?:ENS=[-+]\d+|ENS=(?:low|hi)-res ctl|ens mean)?$"
        );
        [line, "day|hour|min|fcst|acc|ave|max|-"].map(|form| Regex::new(form).expect("the pattern is valid"))
    });
    let [form, about_time] = &*FORMS;
    let text = pattern.as_str();
    // Our lines end in `axis=label` for what wgrib2 leaves unsaid.
    let asks_for_axis =
        ["d=", "ENS=", "PV="].iter().fold(text.to_owned(), |text, own| text.replace(own, "")).contains('=');
    form.captures(line).is_some_and(|parts| {
        synonyms::is_abbreviation(&parts["parameter"])
            && wording::is_level(&parts["level"])
            && !(parts.name("window").is_some() && about_time.is_match(text))
            && !asks_for_axis
    })
}
