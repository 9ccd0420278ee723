//! Keeping the files of older versions for their readers, and deleting them afterwards.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::store::{Paged, Writes, is_own_file};
use crate::source::Folder;
use crate::{ErrorKind, Result, parallel};

const DAY: u64 = 24 * 60 * 60;
/// How long a file outlives its last use, for readers of older snapshots.
const GRACE: u64 = 7 * DAY;
const PAGE_ENTRIES: usize = 64;

/// Seconds since 1970.
pub(super) fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// The files that only older versions need.
///
/// A sweep reads the whole log and lists the folder. So once the log has outgrown a page, only one
/// update a day sweeps, and the others cost the same however many versions there are.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Retention {
    /// Each file, with the time at which it fell out of use.
    log: Paged<(String, u64)>,
    /// When the pages of the log were last searched for expired entries.
    swept: u64,
    /// Whether this writer did that, and so has files to delete.
    #[serde(skip)]
    owes_sweep: bool,
}

impl Retention {
    /// Forgets what has been out of use for the grace period, if a sweep is due.
    pub(super) fn expire(&mut self, folder: &dyn Folder, now: u64, writes: &mut Writes) -> Result<()> {
        if !self.log.pages.is_empty() {
            if now.abs_diff(self.swept) < DAY {
                return Ok(());
            }
            self.swept = now;
            self.owes_sweep = true;
        }
        let mut entries = match self.log.read(folder) {
            // The current version does not need the log, so damage to it stops no update.
            Err(error) if error.kind() == ErrorKind::Index => Vec::new(),
            entries => entries?,
        };
        entries.retain(|(_, since)| now.saturating_sub(*since) <= GRACE);
        self.log = Paged::write(&entries, PAGE_ENTRIES, writes)?;
        Ok(())
    }

    /// Records files, each with the time at which it fell out of use.
    pub(super) fn retire(&mut self, files: Vec<(String, u64)>, writes: &mut Writes) -> Result<()> {
        self.log.append(files, PAGE_ENTRIES, writes)
    }

    /// If a sweep is due, deletes our own files that no version has needed for the grace period,
    /// and those that dead writers left that long ago.
    pub(crate) fn sweep(&self, folder: &dyn Folder, needed: &BTreeSet<String>, now: u64) -> Result<()> {
        if !self.log.pages.is_empty() && !self.owes_sweep {
            return Ok(());
        }
        let retired = self.log.read(folder)?.into_iter().map(|(name, _)| name);
        let kept: HashSet<_> = retired.chain(self.log.pages.iter().cloned()).collect();
        for (name, written) in folder.list()? {
            let is_old = now.saturating_sub(seconds(written)) > GRACE;
            if is_old && !needed.contains(&name) && !kept.contains(&name) && is_own_file(folder, &name)? {
                folder.delete(&name)?;
                parallel::check_stop()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::store::FileKind;
    use crate::source::folder_in_memory;

    #[test]
    fn a_long_log_keeps_files_for_a_week_and_no_longer() -> Result<()> {
        let (folder, start) = (folder_in_memory(), seconds(SystemTime::now()));
        let (mut retention, mut names) = (Retention::default(), Vec::new());
        let users = format!("fields-{}.parquet", "0a".repeat(16));
        folder.put(&[(users.clone(), "mine".into())])?;
        let hours = 20 * 24;
        for hour in 0..hours {
            let (now, mut writes) = (start + hour * 3600, Writes::default());
            let name = writes.add_file(FileKind::Fields, hour.to_le_bytes().into());
            retention.owes_sweep = false;
            retention.expire(&*folder, now, &mut writes)?;
            retention.retire(vec![(name.clone(), now)], &mut writes)?;
            writes.put(&*folder, &BTreeSet::new())?;
            names.push(name);
            retention.sweep(&*folder, &[names[0].clone()].into(), now)?;
        }
        let is_there = |name: &String| folder.get(name).is_ok_and(|found| found.is_some());
        let newest_first = || names[1..].iter().rev();
        assert!(newest_first().take(7 * 24).all(is_there));
        assert!(!newest_first().skip(8 * 24 + 1).any(is_there));
        assert!(is_there(&names[0]) && is_there(&users));
        Ok(())
    }
}
