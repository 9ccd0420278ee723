//! Telling repeats from clashes. Data is read only where keys collide.

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Batch, Fetcher, FieldRef, Index, Problem, ProblemKind, Want};
use crate::grid::Grid;
use crate::parallel::{self, Monitor};
use crate::{ErrorKind, Result};

/// One of the fields that have a key.
struct Rival {
    field: FieldRef,
    /// Its position in the batch; `None` if the index has it already.
    new_row: Option<usize>,
    /// A hash of its bytes or, where those differ, of its values; `None` if it cannot be read.
    content: Option<u64>,
}

impl Rival {
    fn equals(&self, other: &Self) -> bool {
        match (self.content, other.content) {
            (Some(mine), Some(theirs)) => mine == theirs,
            // An earlier file has gone, so the headers are all that is left to go by.
            _ => self.field.row.fingerprint == other.field.row.fingerprint,
        }
    }
}

/// Gives each row of the batch its version, and each clash a problem. Sorts the rows by key.
pub(super) fn resolve(index: &Index, batch: &mut Batch, monitor: &dyn Monitor) -> Result<()> {
    batch.sort_by_key();
    batch.rows.iter_mut().for_each(|row| row.version = 0);
    batch
        .files
        .iter_mut()
        .for_each(|file| file.problems.retain(|problem| problem.kind != ProblemKind::Clash));
    let mut contests = contests(index, batch)?;
    if contests.is_empty() {
        return Ok(());
    }
    hash(index, contests.iter_mut().flatten(), monitor, hash_bytes)?;
    let differ = |rivals: &&mut Vec<Rival>| rivals.iter().any(|rival| !rival.equals(&rivals[0]));
    hash(index, contests.iter_mut().filter(differ).flatten(), monitor, hash_values)?;
    for rivals in &contests {
        judge(index, rivals, batch);
    }
    batch.files.iter_mut().for_each(|file| file.problems.sort_by_key(|problem| problem.offset));
    Ok(())
}

/// For each key that the batch has and that several fields share: those fields, oldest first.
fn contests(index: &Index, batch: &Batch) -> Result<Vec<Vec<Rival>>> {
    let files: Vec<_> = batch.files.iter().cloned().map(Arc::new).collect();
    let (mut contests, mut position) = (Vec::new(), 0);
    for run in batch.rows.chunk_by(|a, b| a.slot == b.slot) {
        let mut earlier = HashMap::<_, Vec<_>>::default();
        index.visit(run[0].slot, &(run[0].time()..=run[run.len() - 1].time()), &mut |part, row| {
            if run.binary_search_by_key(&row.key(), super::Row::key).is_ok() {
                earlier.entry(row.key()).or_default().push((part, row.clone()));
            }
        })?;
        for rows in run.chunk_by(|a, b| a.key() == b.key()) {
            let earlier = if earlier.is_empty() { None } else { earlier.remove(&rows[0].key()) };
            if rows.len() > 1 || earlier.is_some() {
                let old =
                    earlier.into_iter().flatten().map(|(part, row)| Ok((index.field(part, row)?, None)));
                let new = rows.iter().zip(position..).map(|(row, at)| {
                    Ok((FieldRef { file: Arc::clone(&files[row.file as usize]), row: row.clone() }, Some(at)))
                });
                let rival =
                    |found: Result<_>| found.map(|(field, new_row)| Rival { field, new_row, content: None });
                contests.push(old.chain(new).map(rival).collect::<Result<_>>()?);
            }
            position += rows.len();
        }
    }
    Ok(contests)
}

fn hash<'a>(
    index: &Index,
    rivals: impl Iterator<Item = &'a mut Rival>,
    monitor: &dyn Monitor,
    hash: fn(&Index, &FieldRef, &mut Fetcher) -> Result<u64>,
) -> Result<()> {
    let mut rivals: Vec<_> = rivals.collect();
    rivals.sort_by_key(|rival| (Arc::as_ptr(&rival.field.file), rival.field.row.extent.own.start));
    let workers = index.workers(rivals.iter().map(|rival| &*rival.field.file));
    parallel::for_each(rivals.into_iter(), workers, (monitor, "Comparing repeats"), |rival, fetcher, _| {
        match hash(index, &rival.field, fetcher) {
            Ok(content) => rival.content = Some(content),
            Err(error) => match error.kind() {
                ErrorKind::Damaged | ErrorKind::Unsupported => {}
                ErrorKind::SourceChanged if rival.new_row.is_none() => {}
                _ => return Err(error),
            },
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
    let want = Want { facing: grid.direction(), ..Want::default() };
    parallel::install(|| {
        let mut values = crate::decode::zeroed::<f64>(grid.values())?;
        fetcher.decode(index, field, &want, &mut values)?;
        Ok(xxh3_64(bytemuck::cast_slice(&values)))
    })
}

fn judge(index: &Index, rivals: &[Rival], batch: &mut Batch) {
    let mut versions = std::collections::BTreeMap::<u32, &Rival>::new();
    let mut by_content = HashMap::default();
    let mut unread = Vec::new();
    let mut unused = 0;
    for rival in rivals {
        let mut version = rival.field.row.version;
        if let Some(at) = rival.new_row {
            while versions.contains_key(&unused) {
                unused += 1;
            }
            let twin = rival.content.and_then(|content| by_content.get(&content).copied());
            let twin = twin.or_else(|| unread.iter().copied().find(|known| versions[known].equals(rival)));
            version = twin.unwrap_or(unused);
            batch.rows[at].version = version;
            if let (None, Some(first)) = (twin, versions.values().next()) {
                batch.files[rival.field.row.file as usize].problems.push(clash(index, first, rival, version));
            }
        }
        versions.entry(version).or_insert(rival);
        match rival.content {
            Some(content) => drop(by_content.insert(content, version)),
            None => unread.push(version),
        }
    }
}

fn clash(index: &Index, first: &Rival, later: &Rival, version: u32) -> Problem {
    let catalogue = &index.snapshot.catalogue;
    let name = &catalogue.quantities[catalogue.slots[later.field.row.slot as usize].quantity as usize].base;
    let cause = format!(
        "this {name} has the same key as the one in {}, offset {}, but other values; both are kept, and version {} of \
         a field goes to a variable of its own",
        index.location_of(&first.field.file),
        first.field.row.extent.message_offset(),
        version + 1,
    );
    Problem {
        file: String::new(),
        offset: later.field.row.extent.message_offset(),
        kind: ProblemKind::Clash,
        cause,
    }
}
