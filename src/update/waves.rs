//! Scanning a long list of files in waves, so that few results are in memory at a time.

use std::time::{Duration, Instant};

use super::Indexing;
use super::scan::WAVE_FIELDS;
use super::{ScanTask, Scanned};
use crate::Result;
use crate::index::Index;
use crate::options::TimeAxis;
use crate::parallel::{self, Monitor};
use crate::source::{self, Entry};

const MIN_WAVE_FILES: usize = 16;
const FIRST_WAVE_FILES: usize = 256;
const MAX_WAVE_FILES: usize = 1 << 14;
const MAX_TASK_FILES: usize = 64;
/// A wave that takes less than this is followed by a larger one.
const QUICK_WAVE: Duration = Duration::from_secs(1);
/// Larger files are likely to hold more fields. So a wave may have this many times the bytes of the
/// last, or else `SMALL_WAVE_BYTES`.
const BYTES_GROWTH: u64 = 4;
const SMALL_WAVE_BYTES: u64 = 32 << 20;

/// A scan in progress. What each wave finds sets the size of the next.
pub(super) struct Waves<'a> {
    entries: &'a [Entry],
    done: usize,
    max_files: usize,
    max_bytes: u64,
}

impl<'a> Waves<'a> {
    pub(super) fn new(entries: &'a [Entry]) -> Self {
        Self { entries, done: 0, max_files: FIRST_WAVE_FILES, max_bytes: u64::MAX }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.done == self.entries.len()
    }

    fn next_wave(&self, threads: usize) -> &'a [Entry] {
        let rest = &self.entries[self.done..];
        let totals = rest.iter().take(self.max_files).scan(0_u64, |bytes, entry| {
            *bytes = bytes.saturating_add(entry.size);
            Some(*bytes)
        });
        let files = totals.take_while(|&bytes| bytes <= self.max_bytes).count();
        &rest[..files.max(MIN_WAVE_FILES).max(threads).min(rest.len())]
    }

    /// Scans the next wave, and gives its results in the order of the files.
    pub(super) fn scan(&mut self, job: &Indexing<'_>, index: &Index) -> Result<Vec<Scanned>> {
        let (start, threads) = (Instant::now(), parallel::threads()?);
        let wave = self.next_wave(threads);
        let task_files = if wave.iter().any(|entry| source::is_remote(&entry.location)) {
            1
        } else {
            (wave.len() / (8 * threads)).clamp(1, MAX_TASK_FILES)
        };
        let (snapshot, storage, filters) =
            (&index.snapshot, &index.storage, index.filters_for_todays_tables()?);
        let settings = &snapshot.settings;
        let task = |entries: &[Entry]| ScanTask {
            entries: entries.to_vec(),
            filters: filters.clone(),
            tables: settings.tables.clone(),
            reading: snapshot.names.reading(),
            keeps_vectors_whole: settings.view.time_axis == Some(TimeAxis::Valid),
            defers_growing_files: settings.home.is_some(),
        };
        let tasks: Vec<_> = wave.chunks(task_files).map(task).collect();
        let progress = WaveProgress {
            monitor: job.monitor,
            before: self.done,
            wave: wave.len(),
            all: self.entries.len(),
        };
        let mut results = job.scanner.scan(&tasks, storage, &progress)?;
        // Files keep their order, so those after a task that stopped early are scanned again.
        if let Some(cut) =
            results.iter().zip(&tasks).position(|(result, task)| result.entries < task.entries.len())
        {
            results.truncate(cut + 1);
        }
        let files: usize = results.iter().map(|result| result.entries).sum();
        let fields: usize = results.iter().map(|result| result.batch.rows.len()).sum();
        self.done += files;
        job.monitor.tick("Scanning", self.done as u64, self.entries.len() as u64)?;

        let wanted = if start.elapsed() < QUICK_WAVE { 2 * files } else { files }.max(FIRST_WAVE_FILES);
        self.max_files = wanted.min(files.saturating_mul(WAVE_FIELDS) / fields.max(1)).min(MAX_WAVE_FILES);
        let bytes = wave.iter().take(files).map(|entry| entry.size).fold(0, u64::saturating_add);
        self.max_bytes = bytes.saturating_mul(BYTES_GROWTH).max(SMALL_WAVE_BYTES);
        Ok(results)
    }
}

/// Shows the tasks of one wave as files of the whole run.
struct WaveProgress<'a> {
    monitor: &'a dyn Monitor,
    before: usize,
    wave: usize,
    all: usize,
}

impl Monitor for WaveProgress<'_> {
    fn tick(&self, stage: &str, done: u64, total: u64) -> Result<()> {
        self.monitor.tick(stage, self.before as u64 + self.wave as u64 * done / total.max(1), self.all as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wave_ends_where_large_files_follow_small_ones() {
        let entry = |size| Entry { location: String::new(), size, validator: String::new() };
        let entries = [vec![entry(200); 100], vec![entry(10 << 20); 10_000]].concat();
        let mut waves =
            Waves { entries: &entries, done: 0, max_files: MAX_WAVE_FILES, max_bytes: SMALL_WAVE_BYTES };
        assert_eq!(waves.next_wave(2).len(), 103);
        waves.done = 103;
        assert_eq!(waves.next_wave(2).len(), MIN_WAVE_FILES);
    }
}
