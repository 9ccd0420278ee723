//! The rest of a template: constituents, bands, bins and tiles, and whatever no rule knows.

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::draft::{Draft, Suffix, shifted};
use super::statistic::label_word;
use super::{Axis, Label, code};

/// Keys that number the fields of one variable: each key, its axis and that axis' long name.
const NUMBERING: [(&str, &str, &str); 20] = [
    ("clusterIdentifier", "cluster", "cluster"),
    ("clusterNumber", "cluster", "cluster"),
    ("tubeNumber", "tube", "tube"),
    ("iterationNumber", "iteration", "iteration"),
    ("componentIndex", "component", "component"),
    ("fourierCoefficientIndex", "coefficient", "Fourier coefficient"),
    ("forecastOrSingularVectorNumber", "vector", "singular vector"),
    ("randomFieldNumber", "randomField", "random field"),
    ("spatioTemporalScaleNumber", "scale", "spatio-temporal scale"),
    ("waveDirectionNumber", "directionNumber", "wave direction bin"),
    ("directionNumber", "directionNumber", "wave direction bin"),
    ("waveFrequencyNumber", "frequencyNumber", "wave frequency bin"),
    ("frequencyNumber", "frequencyNumber", "wave frequency bin"),
    ("channelNumber", "channel", "channel"),
    ("band", "band", "band"),
    ("partitionNumber", "partition", "partition"),
    ("modeNumber", "mode", "mode of the distribution"),
    ("typeOfTile", "tileType", "type of tile (code table 4.252)"),
    ("tileIndex", "tile", "tile"),
    ("efiOrder", "efiOrder", "order of the extreme forecast index"),
];

/// Keys that another key already says, or that vary without making another variable.
const INCIDENTAL: &str = "parameterCategory parameterNumber table2Version indicatorOfParameter indicatorOfTypeOfLevel \
    level topLevel bottomLevel unitOfTimeRange timeRangeIndicator intervalOfReferenceTimes backgroundProcess \
    generatingProcessIdentifier observationGeneratingProcessIdentifier inputProcessIdentifier \
    indicatorOfUnitForForecastTime numberOfTimeRanges typeOfTimeIncrement indicatorOfUnitForTimeRange \
    lengthOfTimeRange indicatorOfUnitForTimeIncrement timeIncrement numberOfForecastsInEnsemble \
    forecastProbabilityNumber totalNumberOfForecastProbabilities totalNumberOfClusters NH NL \
    numberOfClusterHighResolution numberOfClusterLowResolution numberOfForecastsInTheCluster \
    numberOfForecastsUsedInLocalTime localDefinitionNumber grib2LocalSectionNumber marsStream averagingPeriod \
    numberOfBlendingAreas numberOfContributingSpectralBands totalNumberOfTileAttributePairs \
    numberOfUsedSpatialTiles numberOfUsedTileAttributes totalNumberOfTileAttributeCombinations \
    numberOfUsedTileAttributeCombinationsForTypeOfTile numberOfGridInReference \
    destineLocalVersion dataset resolution";

/// Keys that say how a field was made, and not what it is. They end a name only if two would be equal.
const SELDOM_DECISIVE: &str = "systemNumber methodNumber inputOriginatingCentre typeOfPostProcessing \
    numberOfDirections numberOfFrequencies numberOfWaveDirections numberOfWaveFrequencies spatialProcessing \
    numberOfPointsUsed functionCode satelliteSeries instrumentType activity experiment generation model \
    realization clusteringMethod northernLatitudeOfClusterDomain southernLatitudeOfClusterDomain \
    easternLongitudeOfClusterDomain westernLongitudeOfClusterDomain";

fn lists(list: &str, key: &str) -> bool {
    list.split(' ').any(|listed| listed == key)
}

pub(super) fn add_constituent(draft: &mut Draft<'_>) {
    let is_implied = draft.name_implies("constituentType");
    if let Some(constituent) = draft.take("constituentType").filter(|&code| code != 0xffff) {
        let entry = code("constituent", constituent);
        let title = entry.map(|[_, title]| title);
        let word = entry.map_or_else(|| format!("constituent{constituent}"), constituent_word);
        draft.qualify("constituent", &word, Suffix::unless(is_implied));
        draft.facet("constituentType", &constituent.to_string());
        draft.attribute("GRIB_constituentType", constituent);
        if let Some(title) = title.filter(|_| !is_implied) {
            // A mixing ratio of no stated substance would be no use, so every name says it.
            draft.quantity.base.clone_from(&draft.quantity.full);
            draft.describe(title);
        }
    }
    add_fixed_interval(draft, "typeOfSizeInterval", ["FirstSize", "SecondSize"], 6, "um");
    add_fixed_interval(
        draft,
        "typeOfWavePeriodInterval",
        ["LowerWavePeriodLimit", "UpperWavePeriodLimit"],
        0,
        "s",
    );
}

/// ecCodes' short name for a constituent, or else the first few words of its title.
fn constituent_word([short_name, title]: [&str; 2]) -> String {
    let title = if short_name.is_empty() { title } else { short_name };
    let words = title.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.take(4).collect::<Vec<_>>().join("_").to_lowercase()
}

/// Takes an interval of code table 4.91, as its relation and its limits times a power of ten.
fn take_interval(
    draft: &mut Draft<'_>,
    key: &str,
    limits: [&str; 2],
    exponent: i32,
) -> Option<(&'static str, Label)> {
    let kind = draft.take(key)?;
    let [first, second] = limits.map(|what| draft.take_scaled(what).map(|limit| shifted(limit, exponent)));
    Some(match (kind, first, second) {
        (0 | 5, Some(limit), _) | (4 | 9, _, Some(limit)) => ("below", Label::Real(limit)),
        (3 | 8, Some(limit), _) | (1 | 6, _, Some(limit)) => ("above", Label::Real(limit)),
        (11, Some(limit), _) => ("", Label::Real(limit)),
        (_, None | Some(0.0), None | Some(0.0)) => return None,
        (_, Some(first), Some(second)) => ("", Label::Between(first, second)),
        (_, Some(limit), None) | (_, None, Some(limit)) => ("", Label::Real(limit)),
    })
}

fn add_fixed_interval(draft: &mut Draft<'_>, key: &str, limits: [&str; 2], exponent: i32, units: &str) {
    let is_implied = draft.name_implies(key);
    // CAMS leaves the octets of "any size" at zero, which reads as "below 0".
    let is_empty = |(relation, label): &(&str, Label)| *relation == "below" && *label == Label::Real(0.0);
    if let Some((relation, label)) = take_interval(draft, key, limits, exponent).filter(|it| !is_empty(it)) {
        let word = format!("{relation}{}{units}", label_word(&label));
        draft.qualify(key, &word, Suffix::unless(is_implied));
        draft.attribute(
            &format!("GRIB_{}", key.replacen("typeOfS", "s", 1).replacen("typeOfW", "w", 1)),
            word,
        );
    }
}

pub(super) fn add_the_rest(draft: &mut Draft<'_>) {
    add_bands(draft);
    if draft.keys.get("typeOfTile").is_some() {
        // The index only counts through the types and attributes.
        draft.take("tileIndex");
    }
    for (key, name, long_name) in NUMBERING {
        if draft.keys.all(key).count() == 1 {
            let is_implied = draft.name_implies(key);
            let label = Label::Integer(draft.take(key).unwrap_or_default());
            add_axis_unless(draft, is_implied, Axis::new(name, long_name), label);
        }
    }
    add_other_keys(draft);
}

fn add_axis_unless(draft: &mut Draft<'_>, is_implied: bool, axis: Axis, label: Label) {
    if is_implied {
        draft.facet(&axis.name, &format!("{}{}", axis.name, label_word(&label)));
    } else {
        // A wave spectrum always has its bins, so its plain name includes them.
        let is_bin = matches!(&*axis.name, "directionNumber" | "frequencyNumber");
        draft.qualify(&axis.name, &axis.name, if is_bin { Suffix::OnlyInFullName } else { Suffix::Always });
        draft.axis(axis, label);
    }
}

fn add_bands(draft: &mut Draft<'_>) {
    let is_implied = draft.name_implies("scaledValueOfFirstWavelength");
    let limits = ["FirstWavelength", "SecondWavelength"];
    if let Some((relation, label)) = take_interval(draft, "typeOfWavelengthInterval", limits, 9) {
        let axis = Axis::new("wavelength", "wavelength")
            .with("standard_name", "radiation_wavelength")
            .with("units", "nm");
        add_axis_unless(draft, is_implied, axis, label);
        if !relation.is_empty() {
            draft.qualify("wavelengthRelation", relation, Suffix::Always);
        }
    }
    if draft.keys.get("numberOfContributingSpectralBands") != Some(1) {
        return;
    }
    let is_implied = draft.name_implies("scaledValueOfCentralWaveNumber");
    if let Some(number) = draft.keys.given("satelliteNumber") {
        draft.qualify("satellite", &format!("sat{number}"), Suffix::unless(is_implied));
        draft.attribute("GRIB_satelliteNumber", number);
        draft.take("satelliteNumber");
    }
    if let Some(wavenumber) = draft.take_scaled("CentralWaveNumber") {
        // These follow from the band, and would make a variable of each.
        draft.take("channelNumber");
        draft.take_scaled("Bandwidth");
        let axis = Axis::new("wavenumber", "central wave number").with("units", "m-1");
        add_axis_unless(draft, is_implied, axis, Label::Real(wavenumber));
    }
}

/// Makes a facet and an attribute of every key that is left, so that no difference is lost.
fn add_other_keys(draft: &mut Draft<'_>) {
    const LONGEST_WORD: usize = 24;
    let mut names: Vec<_> = draft.keys.iter().filter(|key| !key.missing).map(|key| key.name).collect();
    names.sort_unstable();
    names.dedup();
    let mut unsaid = String::new();
    for name in names.into_iter().filter(|name| !lists(INCIDENTAL, name)) {
        let values: Vec<_> = draft.keys.all(name).collect();
        let text = values.iter().map(i64::to_string).collect::<Vec<_>>().join(" ");
        let word = if text.len() > LONGEST_WORD {
            format!("{:016x}", xxh3_64(text.as_bytes()))
        } else {
            text.replace('-', "m")
        };
        draft.facet(name, &format!("{name}{word}"));
        if !lists(SELDOM_DECISIVE, name) && !draft.name_implies(name) {
            unsaid.extend([name, &text]);
        }
        draft.attribute(
            &format!("GRIB_{name}"),
            if let [value] = values[..] { Value::from(value) } else { text.into() },
        );
    }
    if let Some(digest) = draft.series.unparsed {
        let word = format!("template{}_{digest:08x}", draft.series.template);
        draft.facet("unparsed", &word);
        draft.attribute("GRIB_productDefinitionTemplateNumber", draft.series.template);
        unsaid.push_str(&word);
    }
    if !unsaid.is_empty() {
        let digest = format!("x{:04x}", xxh3_64(unsaid.as_bytes()) as u16);
        draft.qualify("others", &digest, Suffix::Always);
    }
}
