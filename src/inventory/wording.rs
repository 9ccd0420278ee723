//! The parts of an inventory line, worded as wgrib2 words them for NOAA's `.idx` files.

use std::cell::RefCell;
use std::fmt::Write;

use foldhash::HashMap;

use super::Listing;
use crate::product::calendar::{self, DAY, HOUR, MINUTE};
use crate::product::{Keys, Level, Series, Surface, Timing};
use crate::tables::level::{ISOBARIC, Kind, type_of_level};
use crate::tables::parameter::{Code, Parameter};
use crate::tables::{Label, code, statistic};
use gribzarr_codec::fork_safe::Lazy;

const PRESSURE_FROM_GROUND: i64 = 108;
/// What follows the two values of a layer between surfaces of one kind.
const LAYERS: [(i64, &str); 11] = [
    (ISOBARIC, "mb"),
    (102, "m above mean sea level"),
    (103, "m above ground"),
    (104, "sigma layer"),
    (105, "hybrid layer"),
    (106, "m below ground"),
    (107, "K isentropic layer"),
    (PRESSURE_FROM_GROUND, "mb above ground"),
    (160, "m below sea level"),
    (161, "m ocean layer"),
    (236, "m ocean layer"),
];
/// Axes that wgrib2's own parts of a line cover.
const WORDED_AXES: [&str; 5] = ["number", "member", "percentile", "threshold", "wavelength"];

/// The most series that a thread remembers.
const REMEMBERED: usize = 1 << 14;

/// What the lines of one series have in common.
pub(super) struct Wording {
    /// The level as the dataset has it: GRIB1 leaves that of `2t` to its name.
    pub(super) level: Option<Level>,
    type_of_level: Option<String>,
    /// The parameter and the level.
    subject: String,
    /// The seconds in the unit in which an instant's step is coded.
    unit: i64,
    statistic: Option<String>,
    details: String,
}

impl Wording {
    /// Lends `work` the wording of a series, which takes far longer to make than a line does.
    pub(super) fn with<T>(series: &Series, work: impl FnOnce(&Self) -> T) -> T {
        thread_local!(static KNOWN: RefCell<HashMap<Series, Wording>> = RefCell::default());
        KNOWN.with_borrow_mut(|known| {
            if let Some(wording) = known.get(series) {
                return work(wording);
            }
            if known.len() == REMEMBERED {
                known.clear();
            }
            work(known.entry(series.clone()).or_insert_with(|| Self::of(series)))
        })
    }

    fn of(series: &Series) -> Self {
        let mut keys = series.keys();
        let (named, abbreviation) = (Parameter::find(series, &keys), Parameter::abbreviation(series, &keys));
        named.complete(series, &mut keys);
        let word = abbreviation.or(Some(named.short_name).filter(|&name| !matches!(name, "" | "~")));
        let parameter = word.map_or_else(|| numbers(series, &keys), |word| word.replace(':', "_"));
        let level = keys.level().map_or_else(|| "no_level".into(), |it| level(series, it));
        let unit = keys.get("indicatorOfUnitForForecastTime").or(keys.get("unitOfTimeRange"));
        let processes: Vec<_> = keys.all("typeOfStatisticalProcessing").map(process).collect();
        Self {
            level: keys.level(),
            type_of_level: keys.level().map(|level| type_of_level(series, level)),
            subject: format!("{parameter}:{level}"),
            unit: match unit {
                Some(0) => MINUTE,
                Some(2) => DAY,
                Some(13) if series.edition == 2 => 1,
                _ => HOUR,
            },
            statistic: (!processes.is_empty()).then(|| processes.join(" of ")),
            details: details(&keys).join(":"),
        }
    }

    pub(super) fn line(&self, field: &Listing<'_>) -> String {
        let mut line = String::with_capacity(96);
        _ = self.write(field, &mut line);
        line
    }

    fn write(&self, field: &Listing<'_>, line: &mut String) -> std::fmt::Result {
        write!(line, "{}", field.message)?;
        if field.part > 0 {
            write!(line, ".{}", field.part)?;
        }
        let date = field.timing.reference.map(calendar::datetime).map_or_else(
            || field.series.nominal_date.unwrap_or(0) / 100,
            |at| {
                [at.month(), at.day(), at.hour()]
                    .iter()
                    .fold(at.year().into(), |all, &it| all * 100 + i64::from(it))
            },
        );
        write!(line, ":{}:d={date:010}:{}:", field.offset, self.subject)?;
        self.write_time(field.timing, line)?;
        write!(line, ":{}", self.details)?;

        // wgrib2 leaves the rest unsaid, which would give different fields one line.
        for (axis, label) in field.quantity.axes.iter().zip(field.labels) {
            let kind = axis.name.split('_').next().unwrap_or_default();
            if !WORDED_AXES.contains(&kind) && self.type_of_level.as_ref() != Some(&axis.name) {
                line.extend((!line.ends_with(':')).then_some(':'));
                write!(line, "{}={}", axis.name, label_text(label))?;
            }
        }
        Ok(())
    }

    fn write_time(&self, timing: Timing, line: &mut String) -> std::fmt::Result {
        let Timing { step, window, lead_month, .. } = timing;
        let start = step.saturating_sub(window);
        let unit = |largest: i64| {
            let units = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "min")];
            let fits = |&(unit, _): &(i64, &str)| unit <= largest && start % unit == 0 && step % unit == 0;
            units.into_iter().find(fits).unwrap_or((1, "sec"))
        };
        match (&self.statistic, lead_month) {
            (None, _) if step == 0 => write!(line, "anl"),
            (None, Some(lead)) => write!(line, "{lead} month fcst"),
            (None, None) => {
                let (unit, word) = unit(self.unit);
                write!(line, "{} {word} fcst", step / unit)
            }
            (Some(statistic), Some(lead)) => {
                let months = window.saturating_add(15 * DAY) / (30 * DAY + 10 * HOUR);
                write!(line, "{}-{lead} month {statistic} fcst", i64::from(lead) - months)
            }
            (Some(statistic), None) => {
                let (unit, word) = unit(DAY);
                write!(line, "{}-{} {word} {statistic} fcst", start / unit, step / unit)
            }
        }
    }
}

/// A parameter that has no name.
fn numbers(series: &Series, keys: &Keys) -> String {
    let code = Code::of(series, keys);
    match code.0[..] {
        [discipline, category, number] if code.is_local() => format!(
            "var discipline={discipline} center={} local_table={} parmcat={category} parm={number}",
            series.centre, series.local_tables_version
        ),
        [discipline, category, number] => format!(
            "var discipline={discipline} master_table={} parmcat={category} parm={number}",
            series.tables_version
        ),
        _ => format!("var center={} table={} parm={}", series.centre, code.0[0], code.0[1]),
    }
}

/// A level, such as `2 m above ground` or `0-0.1 m below ground`.
pub(super) fn level(series: &Series, Level { first, second }: Level) -> String {
    let Some(second) = second else { return surface(series, first) };
    if let Some(kind) = Kind::between(first, second).filter(|kind| !kind.wording.is_empty()) {
        return kind.wording.into();
    }
    match LAYERS.iter().find(|&&(code, _)| code == first.code && code == second.code) {
        Some((_, layer)) => format!("{}-{} {layer}", surface_value(first), surface_value(second)),
        None => format!("{} - {}", surface(series, first), surface(series, second)),
    }
}

/// Whether [`level`] could have worded it, in any case.
pub(super) fn is_level(text: &str) -> bool {
    static FORMS: Lazy<Vec<String>> = Lazy::new(|| {
        let layers = LAYERS.iter().map(|(_, layer)| format!("{{}} {layer}"));
        layers.chain(Kind::wordings().map(str::to_owned)).map(|form| form.to_lowercase()).collect()
    });
    let text = text.to_lowercase();
    let is_number = |letter: char| letter.is_ascii_digit() || "-+.e".contains(letter);
    let fits = |start: &str, end: &str| {
        text.strip_prefix(start)
            .and_then(|rest| rest.strip_suffix(end))
            .is_some_and(|it| it.chars().all(is_number))
    };
    FORMS.iter().any(|form| form.split_once("{}").map_or(*form == text, |(start, end)| fits(start, end)))
}

fn surface(series: &Series, surface: Surface) -> String {
    match Kind::of(series, surface.code).wording {
        "" => format!("local level type {} {}", surface.code % 1000, surface_value(surface)),
        wording => wording.replace("{}", &surface_value(surface)),
    }
}

fn surface_value(surface: Surface) -> String {
    let value = surface.value.unwrap_or(0.0);
    number(match surface.code {
        ISOBARIC | PRESSURE_FROM_GROUND => value / 100.0,
        235 => value / 10.0,
        236 => value * 10.0,
        _ => value,
    })
}

/// A number as C's `%g` prints it.
pub(crate) fn number(value: f64) -> String {
    let scientific = format!("{value:.5e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    match exponent.parse().unwrap_or(0) {
        -4..=5 => scientific.parse().unwrap_or(value).to_string(),
        exponent => format!("{}e{exponent:+03}", digits.trim_end_matches('0').trim_end_matches('.')),
    }
}

/// Code table 4.10.
fn process(code: i64) -> String {
    match code {
        0 => "ave".into(),
        1 => "acc".into(),
        4 => "last-first".into(),
        5 => "RMS".into(),
        6 => "StdDev".into(),
        7 => "covar".into(),
        8 => "first-last".into(),
        _ => statistic::words(code).0,
    }
}

/// What follows the time.
fn details(keys: &Keys) -> Vec<String> {
    let mut parts: Vec<_> =
        member(keys).into_iter().chain(keys.get("derivedForecast").map(derived)).collect();
    parts.extend(probability(keys));
    if let (Some(code), Some(method)) = (keys.get("statisticalProcess"), keys.get("spatialProcessing")) {
        parts.push(format!("spatial {}:table4.15={method}", process(code)));
    }
    parts.extend(keys.get("percentileValue").map(|percent| format!("{percent}% level")));
    match keys.get("typeOfGeneratingProcess") {
        Some(5) => parts.push("probability forecast".into()),
        Some(6 | 7) => parts.push("analysis/forecast error".into()),
        Some(9) => parts.push("climatological".into()),
        _ => {}
    }
    parts.extend(constituent(keys));
    parts
}

fn label_text(label: &Label) -> String {
    match *label {
        Label::Integer(value) => value.to_string(),
        Label::Real(value) => number(value),
        Label::Time(seconds) => calendar::datetime(seconds).strftime("%Y%m%d%H").to_string(),
        Label::Between(first, second) => format!("{}-{}", number(first), number(second)),
    }
}

fn member(keys: &Keys) -> Option<String> {
    let number = keys.get("perturbationNumber").or(keys.get("member"))?;
    Some(match keys.get("typeOfEnsembleForecast") {
        Some(0) => "ENS=hi-res ctl".into(),
        Some(1) => "ENS=low-res ctl".into(),
        Some(2) => format!("ENS=-{number}"),
        Some(3) => format!("ENS=+{number}"),
        Some(4) => format!("MM-ENS={number}"),
        _ => format!("ENS={number}"),
    })
}

/// Code table 4.7.
fn derived(code: i64) -> String {
    const WORDS: [&str; 11] = [
        "ens mean",
        "wt ens mean",
        "ens std dev",
        "normalized ens std dev",
        "ens spread",
        "ens large anom index",
        "unwt ens mean",
        "25%-75% range",
        "min all members",
        "max all members",
        "ens variance",
    ];
    WORDS.get(code as usize).map_or_else(|| format!("derived fcst {code}"), |&word| word.into())
}

/// Code table 4.9.
fn probability(keys: &Keys) -> Option<String> {
    let kind = keys.get("probabilityType")?;
    let [lower, upper] = ["LowerLimit", "UpperLimit"].map(|what| number(keys.scaled(what).unwrap_or(0.0)));
    let event = match kind {
        0 => format!("<{lower}"),
        1 => format!(">{upper}"),
        2 => format!(">={lower} <{upper}"),
        3 => format!(">{lower}"),
        4 => format!("<{upper}"),
        5 => format!("={lower}"),
        6 => "above normal".into(),
        7 => "near normal".into(),
        8 => "below normal".into(),
        _ => format!("type {kind} {lower} {upper}"),
    };
    let place = keys.get("forecastProbabilityNumber").zip(keys.get("totalNumberOfForecastProbabilities"));
    let place = place.map(|(number, total)| format!(":prob fcst {number}/{total}")).unwrap_or_default();
    Some(format!("prob {event}{place}"))
}

fn constituent(keys: &Keys) -> Option<String> {
    let kind = keys.get("constituentType")?;
    let title =
        code("constituent", kind).map_or_else(|| kind.to_string(), |[_, title]| title.replace(':', " "));
    if keys.get("typeOfSizeInterval").is_none() {
        return Some(format!("chemical={title}"));
    }
    let size = interval(keys, "aerosol_size", "Size").unwrap_or_default();
    Some(match keys.get("typeOfWavelengthInterval") {
        Some(_) => {
            let wavelength = interval(keys, "aerosol_wavelength", "Wavelength").unwrap_or_default();
            format!("aerosol={title}:{size}:{wavelength}")
        }
        None => format!("aerosol={title}:{size}"),
    })
}

/// Code table 4.91.
fn interval(keys: &Keys, name: &str, what: &str) -> Option<String> {
    let kind = keys.given(&format!("typeOf{what}Interval"))?;
    let [first, second] =
        ["First", "Second"].map(|side| number(keys.scaled(&format!("{side}{what}")).unwrap_or(0.0)));
    let limits = match kind {
        0 => format!("<{first}"),
        1 => format!(">{second}"),
        2 => format!(">={first},<{second}"),
        3 => format!(">{first}"),
        4 => format!("<{second}"),
        5 => format!("<={first}"),
        6 => format!(">={second}"),
        8 => format!(">={first}"),
        9 => format!("<={second}"),
        10 => format!(">{first},<={second}"),
        11 => format!("={first}"),
        _ => format!(">={first},<={second}"),
    };
    Some(format!("{name} {limits}"))
}
