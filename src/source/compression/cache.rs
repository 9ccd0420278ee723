//! The inflated files that are kept. There is room for few, until the same ones keep coming back.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::MAX_INFLATED_BYTES;
use crate::Result;
use crate::source::memory::MemoryFile;
use crate::source::per_process::PerProcess;
use crate::source::{Source, lock};

/// The room at first. The newest file and those in use are kept whatever their size.
const USUAL_BYTES: u64 = 256 << 20;
const USUAL_FILES: usize = 64;
/// How many dropped files are remembered.
const REMEMBERED: usize = 1024;

/// A file's name, size, validator and last bytes.
type Key = (String, u64, String, [u8; 8]);
type Slot = Arc<OnceLock<Result<Arc<MemoryFile>>>>;

static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();

pub(super) fn cache() -> MutexGuard<'static, Cache> {
    lock(CACHE.get())
}

#[derive(Default)]
pub(super) struct Cache {
    /// The most recently used is last.
    files: Vec<(Key, Slot)>,
    /// Each with its inflated size.
    dropped: VecDeque<(Key, u64)>,
    extra_bytes: u64,
    extra_files: usize,
}

impl Cache {
    /// Where the file is, or is to go.
    pub(super) fn slot_for(&mut self, key: Key) -> Slot {
        let known = self.files.iter().position(|(known, _)| *known == key);
        // Indexing a file and then reading it takes two passes. More show that Dask is going round the files.
        if known.is_none()
            && let Some((_, size)) = self.dropped.iter().filter(|(dropped, _)| *dropped == key).nth(1)
        {
            self.extra_bytes = (self.extra_bytes + size).min(MAX_INFLATED_BYTES - USUAL_BYTES);
            self.extra_files = (self.extra_files + 1).min(REMEMBERED);
        }
        let slot = known.map(|at| self.files.remove(at).1).unwrap_or_default();
        self.files.push((key, Arc::clone(&slot)));
        slot
    }

    /// Drops failures, and the files that were used longest ago until the rest fit.
    pub(super) fn trim(&mut self) {
        let size = |slot: &Slot| slot.get().and_then(|file| file.as_ref().ok()).map_or(0, |file| file.size());
        let (mut bytes, mut files) =
            (self.files.iter().map(|(_, slot)| size(slot)).sum::<u64>(), self.files.len());
        self.files.retain(|(key, slot)| match slot.get() {
            None => true,
            Some(Err(_)) => false,
            Some(Ok(file)) => {
                let fits = bytes <= USUAL_BYTES + self.extra_bytes && files <= USUAL_FILES + self.extra_files;
                let keep = fits || Arc::strong_count(file) > 1;
                if !keep {
                    (bytes, files) = (bytes.saturating_sub(file.size()), files - 1);
                    self.dropped.push_front((key.clone(), file.size()));
                }
                keep
            }
        });
        self.dropped.truncate(REMEMBERED);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_keep_coming_back_stay() {
        let mut cache = Cache::default();
        let mut inflations_in_a_round = || {
            let inflates = |number: &usize| {
                let (name, validator) = (format!("round {number}"), String::new());
                let slot = cache.slot_for((name.clone(), 0, String::new(), [0; 8]));
                let is_new =
                    slot.set(Ok(Arc::new(MemoryFile { name, bytes: "".into(), validator, flaw: None })));
                cache.trim();
                is_new.is_ok()
            };
            (0..2 * USUAL_FILES).filter(inflates).count()
        };
        let rounds = [(); 5].map(|()| inflations_in_a_round());
        assert_eq!([rounds[1], rounds[4]], [2 * USUAL_FILES, 0]);
    }
}
