//! A parameter's home: the level and the statistic at which its name needs no suffix.
//!
//! Any other field of the parameter has a suffix even when it is alone, so that a plain name never
//! means one thing in one file and another in the next.

use super::Optional;
use super::draft::{Draft, Suffix};
use super::parameter::Parameter;
use crate::product::{Level, SURFACE_KEYS, Series};

/// Parameters whose home is pressure levels, in lower case. The last line has DWD's names.
const UPPER_AIR: &str = "t u v w wz z gh h q r d vo absv pv pt papt eqpt vptmp vtmp dpt depr ws wdir strf vp \
    mont pres den mconv tke etadot t_a ta gpa gha clwc ciwc crwc cswc cc grle o3 cat rcat icip icesev \
    ccl wbpt wavh5 wava5 u_a v_a ua va ttrad lwhr swhr lrghr cnvhr shahr vdfhr \
    p fi qv qc qi qr qs qg relhum omega clc";
const UPPER_AIR_WORDS: [&str; 2] = ["mixing ratio", "mass fraction"];

/// Parameters whose names imply other kinds of level than the surface.
const OTHER_HOMES: [(&str, &str); 13] = [
    ("hlcy vucsh vvcsh ustm vstm mxuphl mnuphl", "heightAboveGroundLayer"),
    ("st soilw soill sm liqvsm sot vsw", "depthBelowLandLayer soilLayer"),
    ("tmax tmin aptmp maxrh minrh maxuw maxvw", "heightAboveGround"),
    ("shts mpts swdir swell swper", "orderedSequenceData"),
    ("thetao so uoe von wo", "oceanModel depthBelowSea"),
    ("lftx", "isobaricLayer surface"),
    ("lftx4 pli", "pressureFromGroundLayer surface"),
    ("mcc", "middleCloudLayer surface"),
    ("cwat", "atmosphere atmosphereSingleLayer entireAtmosphere"),
    ("lnsp", "hybrid surface"),
    ("ceil", "cloudCeiling surface"),
    ("retop", "cloudTop surface"),
    ("vrate", "planetaryBoundaryLayer surface"),
];

/// The three ways in which producers code the whole column.
const COLUMN: [&str; 3] = ["atmosphere", "atmosphereSingleLayer", "entireAtmosphere"];
const COLUMN_WORDS: [&str; 9] = [
    "column",
    "vertically",
    "vertical integral",
    "total cloud",
    "total ozone",
    "precipitable",
    "composite",
    "optical",
    "cloud work",
];
/// Codes of table 4.5: hybrid, eta and generalised coordinates.
const MODEL_LEVELS: [i64; 6] = [105, 111, 113, 118, 119, 150];
const MRMS_DISCIPLINE: u8 = 209;
const TIME_RANGE: &str = "timeRangeIndicator";
const STATISTIC: &str = "typeOfStatisticalProcessing";

/// Words that make a parameter an accumulation, unless it has one of [`NO_STATISTIC_WORDS`] too.
const ACCUMULATION_WORDS: [&str; 9] = [
    "precipitation",
    "rain",
    "snowfall",
    "runoff",
    "evaporation",
    "melt",
    "accumulat",
    "duration",
    "time-integrated",
];
const NO_STATISTIC_WORDS: [&str; 4] = [" rate", "rainrate", "snow depth", "composite"];

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

fn has_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}

/// The parameter's name in lower case, without the statistic that ecCodes puts before some.
fn bare_name(draft: &Draft<'_>) -> String {
    let name = draft.parameter.name.to_lowercase();
    let bare = ["avg_", "max_", "min_", "std_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    bare.unwrap_or(&name).into()
}

/// When a name has the suffix for this level, whose `typeOfLevel` is `kind` and reads as `words`.
pub(super) fn level_suffix(draft: &Draft<'_>, level: Level, kind: &str, words: &str) -> Suffix {
    let (name, long_name) = (bare_name(draft), draft.parameter.long_name.to_lowercase());
    let is_column = has_any(&long_name, &COLUMN_WORDS);
    let is_implied = [SURFACE_KEYS[0][0], "indicatorOfTypeOfLevel"].iter().any(|key| draft.name_implies(key));
    let is_upper_air =
        lists(UPPER_AIR, &name) || has_any(&long_name, &UPPER_AIR_WORDS) && !is_column && !is_implied;
    let is_home = if draft.has_users_name || is_upper_air {
        if kind != "isobaricInhPa" && (draft.has_users_name || MODEL_LEVELS.contains(&level.first.code)) {
            return Suffix::Optional(Optional::Level);
        }
        kind == "isobaricInhPa"
    } else if is_implied {
        true
    } else if let Some((_, kinds)) = OTHER_HOMES.iter().find(|(names, _)| lists(names, &name)) {
        lists(kinds, kind)
    } else {
        match kind {
            // Most producers code every field that has no levels at the surface. NCEP's models do not.
            "surface" => !is_column || !is_ncep_model(draft.series),
            "meanSea" => !is_column,
            "heightAboveSea" => draft.series.discipline == MRMS_DISCIPLINE,
            "nominalTop" => {
                long_name.starts_with("top ") || has_any(&long_name, &["toa ", "top of atmosphere"])
            }
            "depthBelowSea" => level.first.value == Some(0.0) && long_name.contains("sea surface"),
            _ if kind.starts_with("ice") => long_name.contains("ice"),
            _ if COLUMN.contains(&kind) => is_column,
            // "Low cloud cover" is at home in the low cloud layer.
            _ => {
                level.first.value.is_none_or(|value| value == 0.0)
                    && long_name.contains(words.trim_end_matches(" layer"))
            }
        }
    };
    if is_home { Suffix::OnlyInFullName } else { Suffix::Always }
}

/// Whether it is from one of NCEP's models. Sub-centre 14, the National Blend, codes as the forecast offices do.
fn is_ncep_model(series: &Series) -> bool {
    series.centre == 7 && series.sub_centre != 14
}

/// The process of code table 4.10 that the parameter's long name speaks of.
pub(super) fn named_statistic(draft: &Draft<'_>) -> Option<i64> {
    let long_name = draft.parameter.long_name.to_lowercase();
    let processes: [(i64, &[&str]); 4] = [
        (0, &["time-mean", "averaged", "temporal mean"]),
        (2, &["maximum", " max "]),
        (3, &["minimum"]),
        (1, &ACCUMULATION_WORDS),
    ];
    let found = processes.into_iter().find(|(_, words)| has_any(&long_name, words));
    found.map(|(process, _)| process).filter(|_| !has_any(&long_name, &NO_STATISTIC_WORDS))
}

/// Whether the tables give this name to the instant too, as they do with S2S's daily mean of `tcc`.
fn is_also_an_instant(draft: &Draft<'_>) -> bool {
    let mut keys = draft.series.keys();
    keys.remove(STATISTIC);
    keys.set(TIME_RANGE, 0);
    Parameter::find(draft.series, &keys).name == draft.parameter.name
}

/// When a name has the suffix for these processes of code table 4.10, the outermost first.
pub(super) fn statistic_suffix(draft: &Draft<'_>, processes: &[i64]) -> Suffix {
    /// GRIB1's time ranges that average many runs, with the 1000 that marks them as GRIB1's.
    const MEANS_OF_RUNS: [i64; 6] = [1113, 1123, 1124, 1128, 1130, 1133];
    const MEAN: i64 = 0;
    const UNSTATED: i64 = 255;
    let &[process] = processes else { return Suffix::Always };
    let is_monthly_mean =
        process == MEAN && draft.series.edition == 1 && draft.keys.get("averagingPeriod").is_some();
    let is_named = named_statistic(draft).is_some_and(|named| process == named || process == UNSTATED);
    if draft.name_implies(STATISTIC)
        && (process != MEAN || is_named || draft.series.edition == 1 || !is_also_an_instant(draft))
    {
        Suffix::Never
    } else if is_named || draft.name_implies(TIME_RANGE) && !is_also_an_instant(draft) {
        Suffix::OnlyInFullName
    } else if draft.has_users_name || is_monthly_mean || MEANS_OF_RUNS.contains(&process) {
        Suffix::Optional(Optional::Statistic)
    } else {
        Suffix::Always
    }
}
