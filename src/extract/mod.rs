//! Going through chosen fields in file order: for their messages, their keys or their statistics.

mod inspection;
mod messages;

pub(crate) use inspection::{Inspected, Inspection, Statistics};
pub(crate) use messages::{Destination, extract};

use crate::Result;
use crate::fetch::Fetcher;
use crate::index::FieldRef;
use crate::inventory::Filter;
use crate::parallel::{self, Monitor};
use crate::read::{Listed, Reader};

/// The results of one wave are in memory together.
const WAVE_FIELDS: usize = 4096;
const WAVE_BYTES: u64 = 64 << 20;

/// Runs `work` on many fields at once, and gives `emit` each result in order, with the field's `note`.
///
/// Each worker keeps a fetcher and a buffer for values.
fn in_waves<N: Send, T: Send>(
    reader: &Reader,
    filter: &Filter,
    progress: (&dyn Monitor, &str),
    note: impl Fn(&Listed<'_>) -> N,
    work: impl Fn(&FieldRef, &mut Fetcher, &mut Vec<f64>) -> Result<T> + Sync,
    mut emit: impl FnMut(N, T) -> Result<()>,
) -> Result<()> {
    let mut finish = |wave: &mut Vec<(FieldRef, N)>| {
        let mut results: Vec<Option<T>> = wave.iter().map(|_| None).collect();
        let workers = reader.index().workers(wave.iter().map(|(field, _)| &*field.file));
        let jobs: Vec<_> = wave.iter().map(|(field, _)| field).zip(&mut results).collect();
        parallel::for_each(
            jobs.into_iter(),
            workers,
            progress,
            |(field, result), (fetcher, values): &mut (Fetcher, Vec<f64>), _| {
                *result = Some(work(field, fetcher, values)?);
                Ok(())
            },
        )?;
        progress.0.tick(progress.1, wave.len() as u64, wave.len() as u64)?;
        wave.drain(..)
            .zip(results.into_iter().flatten())
            .try_for_each(|((_, note), result)| emit(note, result))
    };
    let (mut wave, mut bytes) = (Vec::new(), 0);
    reader.list(filter, &mut |listed| {
        let note = note(&listed);
        bytes += listed.field.row.length();
        wave.push((listed.field, note));
        if wave.len() == WAVE_FIELDS || bytes >= WAVE_BYTES {
            bytes = 0;
            finish(&mut wave)?;
        }
        Ok(())
    })?;
    finish(&mut wave)
}
