//! The rows of `abbreviations.tsv`: WMO's parameters, and each producer's own account of its local ones.

use super::Code;
use crate::product::{Keys, Series, rows};

const ABBREVIATIONS: &str = include_str!("../../../tables/abbreviations.tsv");

/// What WMO or a producer says of a code. Text is empty where the table says nothing.
#[derive(Clone, Copy, Debug)]
pub(in crate::tables) struct ProducerRow {
    /// A centre, or a centre and sub-centre joined by a dot. Empty for a code that is WMO's.
    pub(in crate::tables) owner: &'static str,
    pub(in crate::tables) abbreviation: &'static str,
    pub(super) long_name: &'static str,
    pub(super) units: &'static str,
    /// The code of the same parameter in another table or edition, whose name this one takes.
    pub(super) twin: &'static str,
}

impl ProducerRow {
    /// The row of the field's sub-centre, else of its centre, else of WMO.
    pub(super) fn find(series: &Series, keys: &Keys, code: &Code) -> Option<Self> {
        const NCEP_HRRR: (u8, u16, Option<i64>) = (2, 7, Some(83));
        const HRRR_LABORATORY: &str = "59";
        let key = code.key();
        // A centre that names ECMWF as its sub-centre has put ECMWF's GRIB1 tables in place of its own.
        if series.edition == 1 && series.follows_ecmwf() {
            return Self::wmos(&key);
        }
        // NCEP runs HRRR with the table of the laboratory that makes it.
        let is_hrrr = (series.edition, series.centre, keys.get("generatingProcessIdentifier")) == NCEP_HRRR;
        let sub_centre = format!("{}.{}", series.centre, series.sub_centre);
        let centre = series.centre.to_string();
        let mut owners = is_hrrr.then_some(HRRR_LABORATORY).into_iter().chain([&*sub_centre, &*centre, ""]);
        owners.find_map(|owner| Self::of(&key).find(|row| row.owner == owner))
    }

    /// WMO's row for a code, which is the edition and the numbers, joined by dots.
    pub(super) fn wmos(code: &str) -> Option<Self> {
        Self::of(code).find(|row| !row.is_local())
    }

    /// Every owner's rows for a code. An owner's first is the one to use; the rest are older spellings.
    pub(in crate::tables) fn of(code: &str) -> impl Iterator<Item = Self> {
        rows::matching(ABBREVIATIONS, code).map(Self::from_cells)
    }

    /// Every row, with its code.
    pub(in crate::tables) fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let lines = ABBREVIATIONS.lines().filter_map(|row| row.split_once('\t'));
        lines.map(|(code, cells)| (code, Self::from_cells(cells)))
    }

    pub(super) fn is_local(self) -> bool {
        !self.owner.is_empty()
    }

    fn from_cells(cells: &'static str) -> Self {
        let [owner, abbreviation, long_name, units, twin] = rows::cells(cells);
        Self { owner, abbreviation, long_name, units, twin }
    }
}
