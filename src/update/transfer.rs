//! Carrying files and their fields from one version of an index into another, with no scan.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Scanned;
use super::revision::Revision;
use crate::Result;
use crate::fetch::FileState;
use crate::index::{FileRecord, Index, PartInfo, damaged};
use crate::parallel::Monitor;
use crate::source::Entry;

/// The files of one part whose locations are `wanted`, as a scan would give them. Rows keep their versions.
pub(super) fn as_scanned(
    index: &Index,
    part: usize,
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Option<Scanned>> {
    let is_wanted = |file: &FileRecord| wanted(&index.location_of(file));
    if !index.files(part)?.iter().any(|file| is_wanted(file)) {
        return Ok(None);
    }
    let mut batch = index.load_part(part)?.take(|_, file| is_wanted(file));
    batch.files.iter_mut().for_each(|file| file.path = index.location_of(file));
    let grids = index.snapshot.catalogue.grids.clone();
    let identities: Vec<_> = index.identities()?.iter().map(|(identity, _)| identity.clone()).collect();
    let has_grid =
        |series: u32| identities.get(series as usize).is_some_and(|it| (it.grid as usize) < grids.len());
    if !batch.rows.iter().all(|row| has_grid(row.series)) {
        return Err(index.blame(damaged("a field has no identity")));
    }
    Ok(Some(Scanned { grids, identities, batch, ..Scanned::default() }))
}

/// The positions of the parts of `index` that `other` lacks.
fn own_parts(index: &Index, other: &Index) -> Vec<usize> {
    let shared: HashSet<_> = other.snapshot.parts.iter().map(PartInfo::files_id).collect();
    (0..index.snapshot.parts.len())
        .filter(|&at| !shared.contains(index.snapshot.parts[at].files_id()))
        .collect()
}

fn files_by_location(index: &Index, parts: &[usize]) -> Result<HashMap<String, Arc<FileRecord>>> {
    let mut files = HashMap::default();
    for &part in parts {
        files.extend(index.files(part)?.iter().map(|file| (index.location_of(file), Arc::clone(file))));
    }
    Ok(files)
}

/// Makes in `revision` the changes of files that led from `before` to `after`.
///
/// This is how a writer that lost the race for the root keeps both its own work and the other's.
/// If one of the two was a rescan, `after` may have other filters or an older reading of headers.
/// Its rows are then of no use, and the files that must be scanned again are returned. So they are if its
/// filters left out new kinds of field, which have no rows and yet compete for names.
pub(super) fn replay(
    before: &Index,
    after: &Index,
    revision: &mut Revision,
    monitor: &dyn Monitor,
) -> Result<Vec<Entry>> {
    let new_parts = own_parts(after, before);
    let old_files = files_by_location(before, &own_parts(before, after))?;
    let new_files = files_by_location(after, &new_parts)?;
    let removed: Vec<_> =
        old_files.keys().filter(|location| !new_files.contains_key(*location)).cloned().collect();
    revision.remove(&removed)?;
    let is_scanned = |location: &str| match (old_files.get(location), new_files.get(location)) {
        (Some(old), Some(new)) => FileState::of(old, new.size, &new.validator) != FileState::Unchanged,
        _ => true,
    };
    let (theirs, ours) = (&after.snapshot, &revision.index.snapshot);
    let is_alike =
        theirs.settings.filters == ours.settings.filters && theirs.names.reading() == ours.names.reading();
    if !is_alike || theirs.names.left_out != before.snapshot.names.left_out {
        let scanned = new_files.iter().filter(|(location, _)| is_scanned(location));
        let mut entries: Vec<_> = scanned.map(|(_, file)| after.places_of(file).0).collect();
        entries.sort_by(|a, b| a.location.cmp(&b.location));
        return Ok(entries);
    }
    for part in new_parts {
        if let Some(scanned) = as_scanned(after, part, &is_scanned)? {
            revision.add(scanned, monitor)?;
        }
    }
    Ok(Vec::new())
}
