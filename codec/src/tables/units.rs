//! Units in the form that CF and UDUNITS take, such as `kg m-2 s-1`, and what statistics make of them.

use crate::product::rows;

const UNITS: &str = include_str!("../../tables/units.tsv");

/// CF's form of units as a table spells them. `None` where they are unknown, or UDUNITS has no form.
pub(super) fn to_cf(spelling: &str) -> Option<&'static str> {
    rows::find(UNITS, spelling).map(|[form]| form)
}

/// Whether two of the tables' spellings differ only in form.
pub(super) fn are_same(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(|spelling| {
        let form = to_cf(spelling)?.replace("J kg-1", "m2 s-2").replace("0.1 lg(re 1)", "dBZ");
        let mut terms: Vec<_> = form.split(' ').map(String::from).collect();
        terms.sort_unstable();
        Some(terms)
    });
    first == second
}

/// Whether they are those of a flow of energy or mass, which no accumulation can have.
pub(super) fn is_flux(units: &str) -> bool {
    matches!(units, "W m-2" | "kg m-2 s-1")
}

/// The units of a rate's integral over time. `None` if they are not those of a rate.
pub(super) fn integrated(units: &str) -> Option<String> {
    match units {
        // A stress is a flux of momentum.
        "N m-2" => return Some("N m-2 s".into()),
        "m s-2" => return Some("m s-1".into()),
        _ => {}
    }
    let mut terms: Vec<_> = units.split(' ').collect();
    if let Some(at) = terms.iter().rposition(|term| ["s-1", "min-1", "h-1", "day-1"].contains(term)) {
        terms.remove(at);
    } else if !terms.contains(&"s") {
        *terms.iter_mut().find(|term| **term == "W")? = "J";
    } else {
        return None;
    }
    Some(if terms.is_empty() { "1".into() } else { terms.join(" ") })
}

/// The units of a variance. `None` for a logarithm, which UDUNITS cannot square.
pub(super) fn squared(units: &str) -> Option<String> {
    let square = |term: &str| {
        // A difference of temperatures has no zero point.
        let term = if term == "degC" { "K" } else { term };
        let (symbol, power) =
            term.split_at(term.find(|letter: char| !letter.is_alphabetic()).unwrap_or(term.len()));
        let power: i16 = if power.is_empty() { 1 } else { power.parse::<i8>().ok()?.into() };
        (!symbol.is_empty()).then(|| format!("{symbol}{}", power * 2))
    };
    match units.split(' ').map(square).collect::<Option<Vec<_>>>() {
        _ if units == "dBZ" || units.contains("lg(") => None,
        _ if units == "1" => Some(units.into()),
        Some(terms) => Some(terms.join(" ")),
        None => Some(format!("({units})^2")),
    }
}
