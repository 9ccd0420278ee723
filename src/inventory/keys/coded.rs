//! The keys that are octets of a section, read by the layout tables.

use serde_json::Value;

use super::Sheet;
use crate::message::{Headers, Octets};
use crate::product::Series;
use crate::product::layout::{Form, Item, Template};

pub(super) fn add(keys: &mut Sheet, headers: &Headers<'_>, series: &Series) {
    keys.set("edition", headers.edition);
    if headers.edition == 1 {
        add_grib1(keys, headers, series);
    } else {
        add_grib2(keys, headers, series);
    }
    keys.set("bitmapPresent", u8::from(headers.bitmap.is_some()));
}

fn add_grib2(keys: &mut Sheet, headers: &Headers<'_>, series: &Series) {
    let [product, local] = series.layouts();
    keys.set("discipline", headers.discipline);
    read(keys, Template::get("grib2", 1), headers.identification.bytes);
    read(keys, local, headers.local.bytes.get(5..).unwrap_or_default());

    let template = read(keys, Template::get("grib2", 3), headers.grid.bytes);
    let layout = numbered(keys, "3", "gridDefinitionTemplateNumber");
    let rest = read(keys, layout, template);
    if let (Some(_), Some(width @ 1..=4)) = (layout, keys.number("numberOfOctectsForNumberOfPoints")) {
        add_list(keys, "pl", rest, width as usize, Form::Unsigned);
    }

    let template = read(keys, Template::get("grib2", 4), headers.product.bytes);
    read(keys, product, template);
    let coordinates = keys.number("NV").unwrap_or(0) as usize * 4;
    if keys.number("typeOfFirstFixedSurface") != Some(150) {
        let start = template.len().checked_sub(coordinates).unwrap_or(template.len());
        add_list(keys, "pv", &template[start..], 4, Form::Ieee);
    }

    let template = read(keys, Template::get("grib2", 5), headers.representation.bytes);
    let layout = numbered(keys, "5", "dataRepresentationTemplateNumber");
    read(keys, layout, template);
}

fn add_grib1(keys: &mut Sheet, headers: &Headers<'_>, series: &Series) {
    let [_, local] = series.layouts();
    read(keys, Template::get("grib1", 1), headers.product.bytes);
    read(keys, local, headers.product.bytes.get(40..).unwrap_or_default());

    let template = read(keys, Template::get("grib1", 2), headers.grid.bytes);
    let layout = numbered(keys, "gds", "dataRepresentationType");
    read(keys, layout, template);
    keys.alias("NV", "numberOfVerticalCoordinateValues");
    if let (Some(count), Some(octet @ 1..255)) = (keys.number("NV"), keys.number("pvlLocation")) {
        let lists = headers.grid.bytes.get(octet as usize - 1..).unwrap_or_default();
        let (vertical, rest) = lists.split_at_checked(count as usize * 4).unwrap_or_default();
        add_list(keys, "pv", vertical, 4, Form::Ibm);
        if let (None, Some(rows)) = (keys.number("Ni"), keys.number("Nj")) {
            add_list(
                keys,
                "pl",
                rest.get(..rows.unsigned_abs() as usize * 2).unwrap_or(rest),
                2,
                Form::Unsigned,
            );
        }
    }
    read(keys, Template::get("grib1", 4), headers.representation.bytes);
}

fn numbered(keys: &Sheet, family: &'static str, key: &str) -> Option<&'static Template> {
    Template::get(family, keys.number(key)?.try_into().ok()?)
}

/// Adds the keys of a layout, those that repeat as lists, and gives the octets that follow them.
fn read<'a>(keys: &mut Sheet, layout: Option<&Template>, octets: &'a [u8]) -> &'a [u8] {
    let Some(layout) = layout else { return octets };
    let mut found: Vec<(&str, Vec<Value>)> = Vec::new();
    let walked = layout.walk(octets, |item, at| {
        let value = value(item, &octets[at..at + item.width]);
        match found.iter_mut().find(|(name, _)| *name == item.name) {
            Some((_, values)) => values.push(value),
            None => found.push((item.name, vec![value])),
        }
    });
    for (name, mut values) in found.into_iter().filter(|(name, _)| *name != "_") {
        if name.starts_with("uuid") {
            keys.set(name, values.iter().filter_map(Value::as_str).collect::<String>());
        } else if values.len() == 1 {
            keys.set(name, values.remove(0));
        } else {
            keys.set(name, values);
        }
    }
    &octets[walked.length..]
}

fn value(item: &Item, octets: &[u8]) -> Value {
    /// Here, as in most keys of one octet, all ones is a value like any other.
    const NEVER_MISSING: [&str; 7] =
        ["centre", "Centre", "constituentType", "systemNumber", "methodNumber", "Substitute", "ScaleFactor"];
    let key = item.read(octets);
    let can_be_missing = match item.width {
        1 => item.name.starts_with("scaleFactor") || item.name == "minutesAfterDataCutoff",
        _ => !NEVER_MISSING.iter().any(|ending| item.name.ends_with(ending)),
    };
    match item.form {
        _ if item.name.starts_with("uuid") => format!("{:016x}", key.value).into(),
        _ if item.name == "experimentVersionNumber" => String::from_utf8_lossy(octets).into(),
        Form::Signed | Form::Unsigned if key.missing && can_be_missing => Value::Null,
        Form::Signed | Form::Unsigned => key.value.into(),
        form => plain(form, octets),
    }
}

fn plain(form: Form, octets: &[u8]) -> Value {
    let section = Octets::new(octets, "a key");
    match form {
        Form::Ieee => section.ieee(1).ok().into(),
        Form::Ibm => section.ibm(1).ok().into(),
        Form::Signed | Form::Unsigned => section.unsigned(1, octets.len()).ok().into(),
    }
}

fn add_list(keys: &mut Sheet, name: &str, octets: &[u8], width: usize, form: Form) {
    if octets.len() >= width {
        keys.set(name, octets.chunks_exact(width).map(|own| plain(form, own)).collect::<Value>());
    }
}
