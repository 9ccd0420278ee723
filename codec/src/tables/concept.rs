//! ecCodes' concepts: of the rows whose conditions a field meets, the one with most conditions names it.

use super::code_word;
use crate::product::{Keys, SURFACE_KEYS, Series, rows};

pub(super) const CONCEPTS: &str = include_str!("../../tables/concepts.tsv");
const MASTER: &str = "";
const ECMWF: &str = "ecmf";

// ECMWF renamed many parameters after version 33 of WMO's tables, so each row lists the generations of
// names that it belongs to. tables/generator/concepts.py writes the same letters.
const OLD: char = 'o';
const NEW: char = 'n';
/// As `NEW`, but one name covers all chemical constituents.
const CHEMISTRY: char = 'c';
/// Encodings that are read but no longer written.
const LEGACY: char = 'l';
/// Rows that give a `cfVarName`, where it is not the `shortName`.
pub(super) const VARIABLE_NAME: char = 'v';

/// Conditions such as `t1=103 v1=2 f1=0`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conditions(pub(super) &'static str);

impl Conditions {
    /// Each key, by its full name, and the value that it must have.
    pub(super) fn iter(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.0.split(' ').filter_map(|pair| pair.split_once('=')).map(|(key, value)| (full_name(key), value))
    }

    pub(super) fn mention(self, key: &str) -> bool {
        self.iter().any(|(name, _)| name == key)
    }
}

/// `concepts.tsv` shortens the commonest keys, as `SHORT_KEYS` in tables/generator/concepts.py does.
fn full_name(key: &'static str) -> &'static str {
    match key {
        "stat" => "typeOfStatisticalProcessing",
        "t1" => SURFACE_KEYS[0][0],
        "f1" => SURFACE_KEYS[0][1],
        "v1" => SURFACE_KEYS[0][2],
        "t2" => SURFACE_KEYS[1][0],
        "f2" => SURFACE_KEYS[1][1],
        "v2" => SURFACE_KEYS[1][2],
        _ => key,
    }
}

/// A row that a field meets.
#[derive(Clone, Copy, Debug)]
pub(super) struct Concept {
    /// A row of `parameters.tsv`, or a `cfVarName`.
    pub(super) result: &'static str,
    pub(super) conditions: Conditions,
    scope: &'static str,
    generations: &'static str,
    /// How many keys the row tests. The row that tests most is the most specific.
    weight: usize,
}

impl Concept {
    /// Whether the row is one of ECMWF's own.
    pub(super) fn is_ecmwfs(&self) -> bool {
        self.scope == ECMWF
    }
}

/// The concepts that a field meets.
pub(super) struct Concepts {
    met: Vec<Concept>,
    edition: u8,
    /// Whose rows apply: WMO's, and a centre's or a project's. The later scope wins a tie.
    scopes: [String; 2],
    generation: char,
}

impl Concepts {
    /// The concepts of WMO and of `centre`. `code` is the edition and the parameter's numbers, joined by dots.
    pub(super) fn new(series: &Series, keys: &Keys, centre: u16, code: &str) -> Self {
        let dataset = dataset(series, keys);
        let scopes = match dataset {
            Some(dataset) => [MASTER.into(), dataset.into()],
            None => [code_word("centre", centre.into()), MASTER.into()],
        };
        let applies =
            |scope: &str| scopes.iter().any(|own| own == scope) || scope == ECMWF && series.follows_ecmwf();
        let any_number = format!("{}.*", code.rsplit_once('.').map_or(code, |(start, _)| start));
        let exact = rows::matching(CONCEPTS, code).map(|row| (row, 1));
        let met = rows::matching(CONCEPTS, &any_number).map(|row| (row, 0)).chain(exact).filter_map(
            |(row, weight)| {
                let [scope, generations, result, conditions] = rows::cells(row);
                if !applies(scope) {
                    return None;
                }
                let conditions = Conditions(conditions);
                let weights = conditions.iter().map(|(key, value)| weigh(series, keys, key, value));
                let weight = weight + weights.sum::<Option<usize>>()?;
                Some(Concept { result, conditions, scope, generations, weight })
            },
        );
        Self {
            met: met.collect(),
            edition: series.edition,
            generation: generation(series, keys, dataset),
            scopes,
        }
    }

    /// The row that gives the `shortName`. ECMWF's rows also serve the centres that name it as sub-centre.
    pub(super) fn parameter(&self) -> Option<Concept> {
        (self.best(self.own_scopes(), self.generation))
            .or_else(|| self.best([ECMWF, MASTER], self.generation))
            .or_else(|| self.best([ECMWF, MASTER], LEGACY))
    }

    /// The row that gives a `cfVarName` of its own.
    pub(super) fn variable_name(&self) -> Option<Concept> {
        let fallback = || self.best([ECMWF, MASTER], VARIABLE_NAME).filter(|_| self.edition == 1);
        self.best(self.own_scopes(), VARIABLE_NAME).or_else(fallback)
    }

    fn own_scopes(&self) -> [&str; 2] {
        self.scopes.each_ref().map(String::as_str)
    }

    fn best(&self, scopes: [&str; 2], generation: char) -> Option<Concept> {
        let in_scope = |scope| self.met.iter().filter(move |concept| concept.scope == scope);
        let candidates =
            scopes.into_iter().flat_map(in_scope).filter(|concept| concept.generations.contains(generation));
        candidates.max_by_key(|concept| concept.weight).copied()
    }
}

/// How many keys a condition tests, if the field meets it. A list of values, joined by `+`, counts each.
fn weigh(series: &Series, keys: &Keys, key: &str, wanted: &str) -> Option<usize> {
    if wanted.contains('+') {
        let values = || wanted.split('+').map(str::parse::<i64>).map_while(Result::ok);
        return keys.all(key).eq(values()).then(|| values().count());
    }
    let template_in = |templates: &[u16]| Some(templates.contains(&series.template).into());
    let value = match key {
        _ if wanted == "m" => return keys.find(key)?.missing.then_some(1),
        "stepType" => return (keys.get("typeOfStatisticalProcessing") == Some(1)).then_some(1),
        "topLevel" | "bottomLevel" => keys.get(key).or(keys.get("level")),
        "subCentre" => Some(series.sub_centre.into()),
        "localTablesVersion" => Some(series.local_tables_version.into()),
        "gridDefinitionTemplateNumber" => keys.get("numberOfGridInReference").map(|_| 101),
        "is_chemical" => template_in(&[40, 41, 42, 43]),
        "is_chemical_srcsink" => template_in(&[76, 77, 78, 79]),
        "is_aerosol" => template_in(&[44, 45, 46, 47, 48, 49, 50, 85]),
        "is_aerosol_optical" => template_in(&[48, 49]),
        _ => keys.get(key),
    };
    (value? == wanted.parse::<i64>().ok()?).then_some(1)
}

/// The project whose names replace the centre's, by the production status (code table 1.3) and the MARS class.
fn dataset(series: &Series, keys: &Keys) -> Option<&'static str> {
    if series.edition == 1 {
        return None;
    }
    Some(match (series.status, keys.get("marsClass").unwrap_or(0)) {
        (4 | 5, _) => "tigge",
        (6 | 7, _) => "s2s",
        (_, 50) => "cerise",
        (_, 40) => "era6",
        (_, 35 | 38) => "hydro_legacy",
        (_, 42 | 43 | 48 | 49) => "hydro",
        (_, 39) => "fire",
        (8..=11, _) => "uerra",
        (12 | 13, _) if keys.get("generation") == Some(1) => "destinegen1",
        (12 | 13, _) => "destine",
        (14 | 15, _) => "lcgcr",
        (16 | 17, _) => "wpmip",
        (_, 3 | 5 | 14 | 21..=24 | 30 | 33) => "era",
        (_, 53) => "nextgems",
        _ => return None,
    })
}

/// Which generation of ECMWF's names applies, as ecCodes' key `MTG2Switch` decides.
fn generation(series: &Series, keys: &Keys, dataset: Option<&str>) -> char {
    const LAST_OLD_VERSION: u8 = 33;
    let follows_version = match dataset {
        _ if series.edition == 1 => false,
        Some("cerise" | "era" | "hydro_legacy") => return OLD,
        Some("era6") => false,
        Some("lcgcr" | "wpmip") => series.sub_centre == 98,
        Some(_) => true,
        None if series.centre == 98 && keeps_old_names(series, keys) => return OLD,
        None => series.follows_ecmwf(),
    };
    match keys.get("marsClass") {
        _ if !follows_version => NEW,
        _ if series.tables_version <= LAST_OLD_VERSION => OLD,
        Some(19 | 36 | 44 | 55) => CHEMISTRY,
        _ => NEW,
    }
}

/// Whether the field is from one of ECMWF's model cycles that took up newer tables but kept the old names.
/// The numbers are those that ecCodes lists for its key `MTG2Switch`.
fn keeps_old_names(series: &Series, keys: &Keys) -> bool {
    let number = |key| keys.get(key).unwrap_or(-1);
    let (version, status) = (series.tables_version, series.status);
    let by_cycle = match (number("backgroundProcess"), number("generatingProcessIdentifier")) {
        (255, 109 | 161 | 209) => matches!((version, status), (34..=36, 0 | 2)),
        (255, 111 | 163 | 211) => matches!((version, status), (35, 0 | 2)),
        (1 | 3, 6) | (2 | 4, 3) => true,
        _ => false,
    };
    let is_aifs = matches!((version, status, number("marsClass")), (34..=36, 0, 51));
    let input = [
        "inputProcessIdentifier",
        "inputOriginatingCentre",
        "typeOfGeneratingProcess",
        "typeOfPostProcessing",
    ];
    by_cycle
        || is_aifs
        || (version, status) == (35, 0) && matches!(input.map(number), [16 | 65533, 98, 13, 206])
}
