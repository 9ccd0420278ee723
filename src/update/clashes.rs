//! Clashes: fields with one key and different values. Each row above version 0 has a problem that says so.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::index::row::Key;
use crate::index::{FieldRef, Index, Problem, ProblemKind, Row, RowBatch};

/// The problem of `row`, whose values differ from those of `other`.
pub(super) fn clash(index: &Index, row: &Row, other: &FieldRef) -> Problem {
    let catalogue = &index.snapshot.catalogue;
    let name = &catalogue.quantities[catalogue.slots[row.slot as usize].quantity as usize].base;
    let cause = format!(
        "this {name} has the same key as the one in {}, offset {}, but other values; both are kept, and version {} of \
         a field goes to a variable of its own",
        index.location_of(&other.file),
        other.row.extent.message_offset(),
        u64::from(row.version) + 1,
    );
    Problem { file: String::new(), offset: row.extent.message_offset(), kind: ProblemKind::Clash, cause }
}

/// All the clashes of an index, gathered part by part to bring their versions and problems up to date.
///
/// It reads no data, since equal versions already mean equal values.
#[derive(Default)]
pub(super) struct Clashes {
    /// For each key and each of its versions, the copy with the first path.
    versions: HashMap<Key, BTreeMap<u32, FieldRef>>,
    has_problems: bool,
}

fn position(field: &FieldRef) -> (&str, u64) {
    (&field.file.path, field.row.extent.own.start)
}

impl Clashes {
    /// The first pass over the parts: finds the keys that have a later version.
    pub(super) fn find(&mut self, part: &RowBatch) {
        let later = part.rows.iter().filter(|row| row.version > 0);
        self.versions.extend(later.map(|row| (row.key(), BTreeMap::new())));
        let mut problems = part.files.iter().flat_map(|file| &file.problems);
        self.has_problems |= problems.any(|problem| problem.kind == ProblemKind::Clash);
    }

    /// Whether the other passes are needless.
    pub(super) fn is_empty(&self) -> bool {
        self.versions.is_empty() && !self.has_problems
    }

    /// The second pass: finds every version of those keys.
    pub(super) fn gather(&mut self, part: RowBatch) {
        let files: Vec<_> = part.files.into_iter().map(Arc::new).collect();
        for row in part.rows {
            let Some(versions) = self.versions.get_mut(&row.key()) else { continue };
            let field = FieldRef { file: Arc::clone(&files[row.file as usize]), row };
            let first = versions.entry(field.row.version).or_insert_with(|| field.clone());
            if position(&field) < position(first) {
                *first = field;
            }
        }
    }

    /// Chooses the new versions. They stay as they are, so that no name changes its values, until
    /// only one is left: then the clash has ended, and that one takes the plain name.
    ///
    /// `by_path` numbers all afresh, for an index whose names nobody relies on yet.
    pub(super) fn renumber(&mut self, by_path: bool) {
        for versions in self.versions.values_mut().filter(|versions| by_path || versions.len() == 1) {
            let mut fields: Vec<_> = versions.values_mut().collect();
            fields.sort_by(|a, b| position(a).cmp(&position(b)));
            fields.into_iter().zip(0..).for_each(|(field, version)| field.row.version = version);
        }
    }

    /// The third pass: gives a part its new versions and problems, and says whether it changed.
    pub(super) fn restate(&self, index: &Index, part: &mut RowBatch) -> bool {
        let before = part.files.clone();
        for file in &mut part.files {
            file.problems.retain(|problem| problem.kind != ProblemKind::Clash);
        }
        let mut is_renumbered = false;
        for row in &mut part.rows {
            let Some(versions) = self.versions.get(&row.key()) else { continue };
            let version = versions.get(&row.version).map_or(row.version, |field| field.row.version);
            is_renumbered |= std::mem::replace(&mut row.version, version) != version;
            let others = versions.values().filter(|other| version > 0 && other.row.version != version);
            if let Some(other) = others.min_by_key(|other| other.row.version) {
                part.files[row.file as usize].problems.push(clash(index, row, other));
            }
        }
        part.files.iter_mut().for_each(|file| file.problems.sort_by_key(|problem| problem.offset));
        is_renumbered || part.files != before
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::FileRecord;

    /// The new version of each old one, for one key with these files and versions.
    fn renumbered(fields: &[(&str, u32)], by_path: bool) -> Vec<(u32, u32)> {
        let mut part = RowBatch::default();
        for (&(path, version), file) in fields.iter().zip(0..) {
            part.files.push(FileRecord { path: path.into(), ..FileRecord::default() });
            part.rows.push(Row { version, file, ..Row::default() });
        }
        let mut clashes = Clashes::default();
        clashes.find(&part);
        clashes.gather(part);
        clashes.renumber(by_path);
        clashes.versions.values().flatten().map(|(&old, field)| (old, field.row.version)).collect()
    }

    #[test]
    fn versions_stay_until_one_is_left() {
        assert_eq!(renumbered(&[("b", 1), ("a", 3)], false), [(1, 1), (3, 3)]);
        assert_eq!(renumbered(&[("b", 2), ("a", 2)], false), [(2, 0)]);
    }

    #[test]
    fn a_new_index_numbers_them_by_their_first_paths() {
        assert_eq!(renumbered(&[("b", 0), ("c", 1), ("a", 1)], true), [(0, 1), (1, 0)]);
    }
}
