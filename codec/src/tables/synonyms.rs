//! From the word that a sidecar has for a parameter to every name that its fields could be given.

use foldhash::{HashMap, HashSet};

use super::concept::{CONCEPTS, VARIABLE_NAME};
use super::parameter::producer::ProducerRow;
use super::parameter::{PARAMETERS, identifier};
use crate::fork_safe::Lazy;
use crate::product::rows;

/// Whose word it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vocabulary {
    /// NOAA's abbreviations, such as `TMP`.
    Noaa,
    /// ecCodes' short names, such as `2t`.
    Ecmwf,
}

/// The codes, as `concepts.tsv` has them, that each word stands for.
type Codes = HashMap<&'static str, Vec<&'static str>>;

/// Only GRIB2's, since the sidecars of GRIB1 files are not used to filter.
static BY_ABBREVIATION: Lazy<Codes> = Lazy::new(|| {
    let abbreviated =
        ProducerRow::all().filter(|(code, row)| code.starts_with("2.") && !row.abbreviation.is_empty());
    grouped(abbreviated.map(|(code, row)| (row.abbreviation, code)))
});

/// Words that some inventories have for a code where ours have another.
static OTHER_SPELLINGS: Lazy<HashSet<&str>> = Lazy::new(|| {
    let mut seen = HashSet::default();
    let repeats = ProducerRow::all().filter(|(code, row)| !seen.insert((*code, row.owner)));
    repeats.map(|(_, row)| row.abbreviation).collect()
});

static BY_SHORT_NAME: Lazy<Codes> = Lazy::new(|| {
    let names: HashMap<_, _> = PARAMETERS.lines().map(rows::cells).map(|[id, name]| (id, name)).collect();
    grouped(CONCEPTS.lines().map(rows::cells).filter_map(|[code, _, _, id]| Some((*names.get(id)?, code))))
});

fn grouped(pairs: impl Iterator<Item = (&'static str, &'static str)>) -> Codes {
    let mut codes = Codes::default();
    for (word, code) in pairs {
        let known = codes.entry(word).or_default();
        if known.last() != Some(&code) {
            known.push(code);
        }
    }
    codes
}

/// Whether the tables spell a parameter so in an inventory line.
pub fn is_abbreviation(word: &str) -> bool {
    BY_ABBREVIATION.contains_key(word) && !OTHER_SPELLINGS.contains(word)
}

/// Every name of every parameter that shares a code with `word`; `None` if no table has the word.
pub fn of(vocabulary: Vocabulary, word: &str) -> Option<Vec<String>> {
    let by_short_name = BY_SHORT_NAME.get(word);
    let codes = match vocabulary {
        // For the local codes of other centres, NOAA's inventories have those centres' short names.
        Vocabulary::Noaa => [Some(BY_ABBREVIATION.get(word)?), by_short_name],
        Vocabulary::Ecmwf => [Some(by_short_name?), None],
    };
    let mut names = vec![word.to_owned(), identifier(word)];
    for code in codes.into_iter().flatten().flatten() {
        let (group, _) = code.rsplit_once('.')?;
        names.push(format!("p{}", code[2..].replace('.', "_")));
        for row in ProducerRow::of(code).filter(|row| !row.abbreviation.is_empty()) {
            names.extend([row.abbreviation.into(), identifier(row.abbreviation)]);
        }
        for row in rows::matching(CONCEPTS, code).chain(rows::matching(CONCEPTS, &format!("{group}.*"))) {
            let [_, generations, result] = rows::cells(row);
            if generations.contains(VARIABLE_NAME) {
                names.push(identifier(result));
            } else if let Some([short_name]) = rows::find(PARAMETERS, result) {
                let id = result.split('.').next()?;
                names.extend([short_name.into(), identifier(short_name), id.into(), format!("p{id}")]);
            }
        }
    }
    names.sort_unstable();
    names.dedup();
    Some(names)
}
