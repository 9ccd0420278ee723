//! Telling repeats from clashes as fields arrive. Data is read only where keys collide.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::clashes::clash;
use crate::fetch::{Fetcher, FieldQuery};
use crate::grid::Grid;
use crate::index::{Digest, FieldRef, Index, ProblemKind, Row, RowBatch};
use crate::parallel::{self, Monitor};
use crate::{ErrorKind, Result};

/// The version of a row whose file is new to the index, until it has been judged.
pub(super) const NO_VERSION: u32 = u32::MAX;
/// How many digests a snapshot keeps. Feeds repeat a few static fields, and not hundreds.
const STORED_DIGESTS: usize = 256;

/// The digests that have been computed, by [`field_id`].
pub(super) type Digests = HashMap<u64, Digest>;

/// For each file of a batch that the index has already: from its part and position there, to its
/// position in the batch.
pub(super) type Superseded = HashMap<(usize, u32), u32>;

/// Stands for one field of one version of one file.
pub(super) fn field_id(field: &FieldRef) -> u64 {
    let numbers = [field.file.size, field.row.extent.own.start, field.row.fingerprint.into()];
    let seed = xxh3_64(numbers.map(u64::to_le_bytes).as_flattened());
    [&field.file.path, &field.file.validator]
        .iter()
        .fold(seed, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash))
}

/// One of the fields that have a key: a row of the batch, or the first copy of a version in the index.
struct Rival {
    field: FieldRef,
    /// Its position in the batch; `None` if the index has it already.
    new_row: Option<usize>,
    /// The later copies in the index, each with its part. One is read only if the first cannot be.
    copies: Vec<(usize, Row)>,
    /// `None` if it cannot be read.
    digest: Option<Digest>,
}

/// Gives each row of the batch its version, and each clash a problem. Sorts the rows by key.
///
/// A field keeps the version that it had, as the index or its own row gives it, unless its values
/// now equal another's. Returns whether some version was left with no rival, and so needs review.
pub(super) fn resolve(
    index: &mut Index,
    batch: &mut RowBatch,
    superseded: &Superseded,
    digests: &mut Digests,
    monitor: &dyn Monitor,
) -> Result<bool> {
    batch.sort_by_key();
    let mut contests = contests(index, batch, superseded)?;
    if !contests.is_empty() {
        digests.extend(index.snapshot.digests.iter().copied());
        compare(index, &mut contests, digests, monitor)?;
        remember(&mut index.snapshot.digests, contests.iter().flatten());
    }
    for file in &mut batch.files {
        file.problems.retain(|problem| problem.kind != ProblemKind::Clash);
    }
    let mut clashes = 0;
    for rivals in &mut contests {
        clashes += judge(index, rivals, batch);
    }
    batch.files.iter_mut().for_each(|file| file.problems.sort_by_key(|problem| problem.offset));
    batch.rows.iter_mut().filter(|row| row.version == NO_VERSION).for_each(|row| row.version = 0);
    Ok(batch.rows.iter().filter(|row| row.version > 0).count() > clashes)
}

/// For each key that the batch has and that several fields share: those fields, the index's first.
fn contests(index: &Index, batch: &RowBatch, superseded: &Superseded) -> Result<Vec<Vec<Rival>>> {
    let files: Vec<_> = batch.files.iter().cloned().map(Arc::new).collect();
    let (mut contests, mut position) = (Vec::new(), 0);
    for run in batch.rows.chunk_by(|a, b| a.slot == b.slot) {
        let mut indexed = HashMap::<_, Vec<_>>::default();
        index.visit(run[0].slot, &(run[0].time()..=run[run.len() - 1].time()), &mut |part, row| {
            if run.binary_search_by_key(&row.key(), Row::key).is_ok() {
                indexed.entry(row.key()).or_default().push((part, row.clone()));
            }
        })?;
        for rows in run.chunk_by(|a, b| a.key() == b.key()) {
            let indexed = if indexed.is_empty() { None } else { indexed.remove(&rows[0].key()) };
            if rows.len() > 1 || indexed.is_some() {
                let new = rows.iter().zip(position..).map(|(row, at)| Rival {
                    field: FieldRef { file: Arc::clone(&files[row.file as usize]), row: row.clone() },
                    new_row: Some(at),
                    copies: Vec::new(),
                    digest: None,
                });
                let rivals = rivals(index, indexed.unwrap_or_default(), new.collect(), superseded)?;
                contests.extend((rivals.len() > 1).then_some(rivals));
            }
            position += rows.len();
            if position % (1 << 14) < rows.len() {
                parallel::check_stop()?;
            }
        }
    }
    Ok(contests)
}

/// One rival for each version in the index, and then the new ones. Those of a file that was scanned
/// again take the place, and the versions, of its old rows.
fn rivals(
    index: &Index,
    indexed: Vec<(usize, Row)>,
    mut new: Vec<Rival>,
    superseded: &Superseded,
) -> Result<Vec<Rival>> {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    let mut former = HashMap::<_, Vec<_>>::default();
    for (part, row) in indexed {
        match superseded.get(&(part, row.file)) {
            Some(&file) => former.entry(file).or_default().push(row.version),
            None => versions.entry(row.version).or_default().push((part, row)),
        }
    }
    for rivals in new.chunk_by_mut(|a, b| a.field.row.file == b.field.row.file) {
        let versions = former.remove(&rivals[0].field.row.file).unwrap_or_default();
        rivals.iter_mut().zip(versions).for_each(|(rival, version)| rival.field.row.version = version);
    }
    let first_copy = |mut copies: Vec<(usize, Row)>| {
        let (part, row) = copies.remove(0);
        Ok(Rival { field: index.field(part, row)?, new_row: None, copies, digest: None })
    };
    versions.into_values().map(first_copy).chain(new.into_iter().map(Ok)).collect()
}

/// Hashes each rival's bytes and, where those differ, its values, unless that has been done before.
fn compare(
    index: &Index,
    contests: &mut [Vec<Rival>],
    digests: &mut Digests,
    monitor: &dyn Monitor,
) -> Result<()> {
    for rival in contests.iter_mut().flatten().filter(|rival| !rival.field.file.validator.is_empty()) {
        rival.digest = digests.get(&field_id(&rival.field)).copied();
    }
    let unread = contests.iter_mut().flatten().filter(|rival| rival.digest.is_none());
    hash_all(index, unread, monitor, hash_bytes, |digest, bytes| {
        *digest = Some(Digest { bytes, values: None });
    })?;
    let differ = |rivals: &&mut Vec<Rival>| {
        let bytes: HashSet<_> = rivals.iter().filter_map(|rival| Some(rival.digest?.bytes)).collect();
        bytes.len() > 1
    };
    let undecoded = contests.iter_mut().filter(differ).flatten();
    let undecoded = undecoded.filter(|rival| rival.digest.is_some_and(|digest| digest.values.is_none()));
    hash_all(index, undecoded, monitor, hash_values, |digest, values| {
        *digest = digest.map(|digest| Digest { values: Some(values), ..digest });
    })?;
    digests
        .extend(contests.iter().flatten().filter_map(|rival| Some((field_id(&rival.field), rival.digest?))));
    Ok(())
}

/// Stores the digests of the index's own fields, so that the next update need not read them.
fn remember<'a>(stored: &mut Vec<(u64, Digest)>, rivals: impl Iterator<Item = &'a Rival>) {
    let indexed = rivals.filter(|rival| rival.new_row.is_none());
    let used: BTreeMap<_, _> =
        indexed.filter_map(|rival| Some((field_id(&rival.field), rival.digest?))).collect();
    stored.retain(|(id, _)| !used.contains_key(id));
    stored.extend(used);
    stored.drain(..stored.len().saturating_sub(STORED_DIGESTS));
}

fn hash_all<'a>(
    index: &Index,
    rivals: impl Iterator<Item = &'a mut Rival>,
    monitor: &dyn Monitor,
    hash: fn(&Index, &FieldRef, &mut Fetcher) -> Result<u64>,
    record: fn(&mut Option<Digest>, u64),
) -> Result<()> {
    let mut rivals: Vec<_> = rivals.collect();
    rivals.sort_by_key(|rival| (Arc::as_ptr(&rival.field.file), rival.field.row.extent.own.start));
    let workers = index.workers(rivals.iter().map(|rival| &*rival.field.file));
    parallel::for_each(rivals.into_iter(), workers, (monitor, "Comparing repeats"), |rival, fetcher, stop| {
        // Old files are the first to be deleted, so the newest copy is the next to try.
        let copies = rival.copies.iter().rev().map(|(part, row)| index.field(*part, row.clone()));
        // A new file that has changed is left for the next update. One with no validator is scanned
        // again then anyway.
        let may_have_changed = rival.new_row.is_none() || rival.field.file.validator.is_empty();
        for field in [Ok(rival.field.clone())].into_iter().chain(copies) {
            match hash(index, &field?, fetcher) {
                Ok(hash) => record(&mut rival.digest, hash),
                Err(error) if error.kind() == ErrorKind::SourceChanged && may_have_changed => {
                    stop.check()?;
                    continue;
                }
                Err(error) if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported) => {}
                Err(error) => return Err(error),
            }
            break;
        }
        Ok(())
    })
}

fn hash_bytes(index: &Index, field: &FieldRef, fetcher: &mut Fetcher) -> Result<u64> {
    fetcher.with_headers(index, field, true, |headers, held| {
        let bulk = [headers.bitmap.clone().unwrap_or_default(), headers.data.clone()];
        let bulk = bulk.map(|range| held.range(range).unwrap_or_default());
        // GRIB1 keeps its decimal scale among the product's octets.
        let decimal = if headers.edition == 1 { headers.product.slice(27, 2)? } else { &[] };
        let pieces = [headers.grid.bytes, headers.representation.bytes, decimal].into_iter().chain(bulk);
        Ok(pieces.fold(0, |hash, bytes| xxh3_64_with_seed(bytes, hash)))
    })
}

/// Equal values may be packed or scanned differently.
fn hash_values(index: &Index, field: &FieldRef, fetcher: &mut Fetcher) -> Result<u64> {
    let catalogue = &index.snapshot.catalogue;
    let grid = Grid::new(&catalogue.grids[catalogue.slots[field.row.slot as usize].grid as usize])?;
    let query = FieldQuery { facing: grid.direction(), ..FieldQuery::default() };
    parallel::install(|| {
        let mut values = crate::decode::zeroed::<f64>(grid.values())?;
        fetcher.decode(index, field, &query, &mut values)?;
        Ok(xxh3_64(bytemuck::cast_slice(&values)))
    })
}

/// The versions of one key that have been given out.
#[derive(Default)]
struct Versions<'a> {
    /// The first field of each version.
    holders: BTreeMap<u32, &'a Rival>,
    by_hash: HashMap<u64, u32>,
    /// The versions of which no field could be read, so that headers are all there is to go by.
    unread: Vec<u32>,
    /// No version below this is free.
    lowest_free: u32,
}

impl<'a> Versions<'a> {
    fn give(&mut self, version: u32, rival: &'a Rival) {
        let is_first = !self.holders.contains_key(&version);
        self.holders.entry(version).or_insert(rival);
        if let Some(digest) = rival.digest {
            self.by_hash.extend(digest.values.into_iter().chain([digest.bytes]).map(|hash| (hash, version)));
            self.unread.retain(|&unread| unread != version);
        } else if is_first {
            self.unread.push(version);
        }
    }

    fn with_equal_values(&self, rival: &Rival) -> Option<u32> {
        let digest = rival.digest?;
        digest.values.into_iter().chain([digest.bytes]).find_map(|hash| self.by_hash.get(&hash).copied())
    }

    /// The version with the same headers, where the values of one of the two cannot be compared.
    fn with_equal_headers(&self, rival: &Rival) -> Option<u32> {
        let FieldRef { file, row } = &rival.field;
        let candidates =
            if rival.digest.is_some() { self.unread.clone() } else { self.holders.keys().copied().collect() };
        let alike = candidates
            .into_iter()
            .filter(|version| self.holders[version].field.row.fingerprint == row.fingerprint);
        // A rename keeps a file's size and modification time.
        alike.min_by_key(|version| {
            let other = &self.holders[version].field.file;
            (*version != row.version, other.size != file.size || other.validator != file.validator)
        })
    }

    /// The version that a field had, unless other values have taken it.
    fn former(&self, rival: &Rival) -> Option<u32> {
        let version = rival.field.row.version;
        let is_free =
            || !self.holders.contains_key(&version) || self.with_equal_headers(rival) == Some(version);
        // A field that cannot be read is not known to differ from those that it used to repeat.
        (version != NO_VERSION && (rival.digest.is_none() || is_free())).then_some(version)
    }

    fn first_free(&mut self) -> u32 {
        while self.holders.contains_key(&self.lowest_free) {
            self.lowest_free += 1;
        }
        self.lowest_free
    }
}

/// Gives versions and problems to the new rows of one key, and counts the problems.
fn judge(index: &Index, rivals: &mut [Rival], batch: &mut RowBatch) -> usize {
    // Paths decide among new files, so that the order in which they were named does not.
    rivals.sort_by(|a, b| {
        let [a, b] = [a, b].map(|Rival { field, new_row, .. }| {
            (new_row.is_some(), field.row.version, &field.file.path, field.row.extent.own.start)
        });
        a.cmp(&b)
    });
    let mut versions = Versions::default();
    let (mut judged, mut newcomers) = (Vec::new(), Vec::new());
    for rival in &*rivals {
        let kept = match rival.new_row {
            None => Some(rival.field.row.version),
            Some(_) if rival.field.row.version == NO_VERSION => None,
            Some(_) => versions.with_equal_values(rival).or_else(|| versions.former(rival)),
        };
        if let Some(version) = kept {
            versions.give(version, rival);
            judged.push((version, rival));
        } else {
            newcomers.push(rival);
        }
    }
    for rival in newcomers {
        let repeated = versions.with_equal_values(rival).or_else(|| versions.with_equal_headers(rival));
        let version = repeated.unwrap_or_else(|| versions.first_free());
        versions.give(version, rival);
        judged.push((version, rival));
    }
    let mut clashes = 0;
    for (version, rival) in judged {
        let Some(row) = rival.new_row.map(|at| &mut batch.rows[at]) else { continue };
        row.version = version;
        if let Some((_, other)) = versions.holders.iter().find(|(other, _)| version > 0 && **other != version)
        {
            batch.files[row.file as usize].problems.push(clash(index, row, &other.field));
            clashes += 1;
        }
    }
    clashes
}
