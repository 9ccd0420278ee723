//! The terms of the filter on variables, which a scan must match before any variable has its name.

use super::filter::after;
use super::typed::duration;
use crate::product::Timing;
use crate::tables::Quantity;

/// How well a term fits a field, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    /// It is for other fields.
    No,
    /// Its variable may come to have that name, as in `t2m_grid2`. That depends on the collection.
    Perhaps,
    /// It names some windows of the quantity, as `tp_total` does.
    Window,
    /// It names the parameter or the quantity.
    Yes,
}

impl Fit {
    /// With no `timing`, the field may have any window.
    pub(crate) fn of(term: &str, quantity: &Quantity, timing: Option<&Timing>) -> Self {
        let mut names =
            quantity.synonyms.iter().chain(&quantity.profile).chain([&quantity.base, &quantity.full]);
        if names.any(|name| name.eq_ignore_ascii_case(term)) {
            return Self::Yes;
        }
        let fit = |stem: Option<&String>| {
            let suffixes = stem.and_then(|stem| after(term, stem)).filter(|rest| rest.starts_with('_'));
            suffixes.map_or(Self::No, |suffixes| Self::of_suffixes(suffixes, quantity, timing))
        };
        fit(quantity.name.first().map(|part| &part.word))
            .max(fit(quantity.profile.as_ref()).min(Self::Perhaps))
    }

    /// Each suffix must be true of the field, and none that its name always has may be missing.
    fn of_suffixes(mut rest: &str, quantity: &Quantity, timing: Option<&Timing>) -> Self {
        let parts = &quantity.name[1..];
        let facts =
            || quantity.facets.iter().map(|(_, word)| word).chain(parts.iter().map(|part| &part.word));
        let (mut fit, mut said) = (Self::Yes, Vec::new());
        while let Some(text) = rest.strip_prefix('_') {
            let starts =
                |word: &&String| after(text, word).is_some_and(|it| it.is_empty() || it.starts_with('_'));
            let length = if let Some(fact) = facts().filter(starts).max_by_key(|word| word.len()) {
                said.push(fact);
                fact.len()
            } else {
                // `no_members` is one suffix.
                let skipped = if text.starts_with("no_") { "no_".len() } else { 0 };
                let length = text[skipped..].find('_').map_or(text.len(), |at| skipped + at);
                fit = fit.min(Self::of_ending(&text[..length], quantity, timing));
                length
            };
            rest = &text[length..];
        }
        let is_whole = parts.iter().all(|part| part.optional.is_some() || said.contains(&&part.word));
        if is_whole { fit } else { Self::No }
    }

    /// The suffixes that a dataset adds: for other windows, and to tell equal names apart.
    fn of_ending(word: &str, quantity: &Quantity, timing: Option<&Timing>) -> Self {
        let is_numbered =
            |prefix| word.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok());
        if ["preliminary", "dated", "monthly", "undated"].contains(&word)
            || word.starts_with("no_")
            || ["", "grid", "v"].into_iter().any(is_numbered)
        {
            return Self::Perhaps;
        }
        let is_window = if word == "total" {
            timing.is_none_or(|timing| timing.window == timing.step)
        } else if word.strip_suffix("mo").is_some_and(|months| months.parse::<u32>().is_ok()) {
            timing.is_none_or(|timing| timing.lead_month.is_some())
        } else {
            duration(word, "").is_some_and(|span| timing.is_none_or(|timing| timing.window == span))
        };
        if is_window && quantity.has_windows { Self::Window } else { Self::No }
    }
}
