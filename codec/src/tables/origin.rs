//! Who made a field, and with which model: centre, MARS labels, process and model version.

use super::draft::{Draft, Suffix};
use super::{Axis, Label, code, code_word};
use crate::product::calendar::CodedDate;

pub(super) fn add(draft: &mut Draft<'_>) {
    add_process(draft);
    add_model_version(draft);
    add_mars_type(draft);
    add_experiment(draft);

    let centre = i64::from(draft.series.centre);
    let word = code_word("centre", centre);
    draft.facet("centre", &if word == centre.to_string() { format!("c{centre}") } else { word.clone() });
    draft.attribute("GRIB_centre", word);
    if let Some([_, title]) = code("centre", centre) {
        draft.attribute("GRIB_centreDescription", title);
    }
}

/// Code table 4.3. Analyses, forecasts and their like are one series.
fn add_process(draft: &mut Draft<'_>) {
    const NCEP: u16 = 7;
    const DWD: u16 = 78;
    let is_implied = draft.name_implies("typeOfGeneratingProcess");
    let Some(process) = draft.take("typeOfGeneratingProcess") else { return };
    let (word, description) = match process {
        3 | 11 => ("biascorrected", ""),
        6 => ("fcerror", "forecast error"),
        7 => ("anerror", "analysis error"),
        9 => ("climate", ""),
        10 => ("probweighted", ""),
        17 => ("regression", ""),
        18 => ("difference", "difference between forecasts"),
        19 => ("firstguess", ""),
        20 => ("increment", "analysis increment"),
        21 => ("initincrement", "initialization increment"),
        23 => ("anomaly", "anomaly"),
        // Interpolated and nudged analyses and invariant data; NCEP's perturbed analysis.
        195 | 196 | 202 if draft.series.centre == DWD => return,
        196 if draft.series.centre == NCEP => return,
        192..=254 => (&*format!("process{process}"), ""),
        _ => return,
    };
    if is_implied || description.is_empty() {
        draft.qualify("process", word, Suffix::unless(is_implied));
    } else {
        draft.transform("process", word, description);
    }
}

fn add_model_version(draft: &mut Draft<'_>) {
    let [year, month, day, hour, minute, second] = ["Year", "Month", "Day", "Hour", "Minute", "Second"]
        .map(|part| draft.take(&format!("{part}OfModelVersion")).unwrap_or(0));
    let coded = CodedDate {
        year,
        month: month as u8,
        day: day as u8,
        hour: hour as u8,
        minute: minute as u8,
        second: second as u8,
    };
    let local = draft.take("referenceDate").map(CodedDate::from_digits);
    if let Some(version) = coded.seconds().or_else(|| local?.seconds()) {
        draft.outer_axis(Axis::new("model_version", "date of the model version"), Label::Time(version));
        draft.qualify("hindcast", "hindcast", Suffix::Always);
    }
    if let Some(date) = draft.series.nominal_date {
        let axis = Axis::new("nominal_date", "date with no real year, as the digits YYYYMMDDhhmm");
        draft.outer_axis(axis, Label::Integer(date));
        draft.qualify("calendar", "nominal", Suffix::Always);
    }
}

/// Streams are left out: ECMWF's runs of one model alternate between them.
fn add_mars_type(draft: &mut Draft<'_>) {
    /// Types that make no other variable, or that other keys say: `an`, `fc`, `cf`, `pf`, `em`, `es`, `fcmean`…
    const SAID_ELSEWHERE: [i64; 16] = [0, 2, 9, 10, 11, 14, 15, 16, 17, 18, 30, 47, 48, 80, 81, 82];
    if let Some(kind) = draft.take("marsType").filter(|kind| !SAID_ELSEWHERE.contains(kind)) {
        let word = code_word("type", kind);
        draft.qualify("dataType", &word, Suffix::Always);
        draft.attribute("GRIB_dataType", word);
    }
}

fn add_experiment(draft: &mut Draft<'_>) {
    const OPERATIONAL: i64 = 1;
    const ERA5_CLASSES: [i64; 2] = [23, 33];
    let class = draft.take("marsClass").filter(|&class| class > OPERATIONAL);
    if let Some(class) = class {
        let word = code_word("class", class);
        draft.facet("class", &word);
        draft.attribute("GRIB_class", word);
        draft.quantity.rank += 1;
    }
    let Some(version) = draft.take("experimentVersionNumber").map(|number| (number as u32).to_be_bytes())
    else {
        return;
    };
    draft.preliminary = &version == b"0005" && class.is_some_and(|class| ERA5_CLASSES.contains(&class));
    if !draft.preliminary && &version != b"0001" {
        let readable = version.iter().all(u8::is_ascii_alphanumeric);
        let text = if readable {
            String::from_utf8_lossy(&version).into()
        } else {
            u32::from_be_bytes(version).to_string()
        };
        draft.facet("expver", &format!("expver{text}"));
        draft.attribute("GRIB_expver", text);
        draft.quantity.rank += 2;
    }
}
