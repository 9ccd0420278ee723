//! From the word that a sidecar has for a parameter to every name that its fields could be given.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::concept::{CONCEPTS, VARIABLE_NAME};
use super::parameter::{ABBREVIATIONS, PARAMETERS, identifier};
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

static BY_ABBREVIATION: LazyLock<Codes> = LazyLock::new(|| {
    let pairs = ABBREVIATIONS.lines().map(rows::cells).filter(|[_, word]| !word.is_empty());
    grouped(pairs.map(|[code, word]| (word, code.split_once('@').map_or(code, |(code, _)| code))))
});

static BY_SHORT_NAME: LazyLock<Codes> = LazyLock::new(|| {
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
    BY_ABBREVIATION.contains_key(word)
}

/// Every name of every parameter that shares a code with `word`; `None` if no table has the word.
pub fn of(vocabulary: Vocabulary, word: &str) -> Option<Vec<String>> {
    let codes = match vocabulary {
        Vocabulary::Noaa => BY_ABBREVIATION.get(word)?,
        Vocabulary::Ecmwf => BY_SHORT_NAME.get(word)?,
    };
    let mut names = vec![word.to_owned(), identifier(word)];
    for code in codes {
        let (group, _) = code.rsplit_once('.')?;
        names.push(format!("p{}", code[2..].replace('.', "_")));
        names.extend(rows::find(ABBREVIATIONS, code).map(|[word]| word.to_owned()));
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
    Some(names)
}
