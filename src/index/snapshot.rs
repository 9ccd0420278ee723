//! One version of an index, and the root file that names the current one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::catalogue::{Catalogue, Identity, Slot};
use super::damaged;
use super::part::PartInfo;
use super::store::{Paged, Writes, hash_in, read_document};
use super::summary::{Holding, Stamp, Summary};
use crate::grid::GridDefinition;
use crate::inventory::Filters;
use crate::options::View;
use crate::source::{Folder, INDEX_ROOT};
use crate::tables::Quantity;
use crate::{Error, ErrorKind, Result};

/// The format that this release writes, and the newest that it reads.
pub const FORMAT_VERSION: u64 = 1;
const DAY: u64 = 24 * 60 * 60;
/// How long a file outlives its last use, for readers of older snapshots.
const GRACE: u64 = 7 * DAY;

#[derive(Serialize, Deserialize)]
struct Root {
    format: String,
    version: u64,
    #[serde(default)]
    snapshot: String,
}

/// The current snapshot's name and the root's own version, or `None` if the folder is no index.
pub(super) fn read_root(folder: &dyn Folder) -> Result<Option<(String, String)>> {
    let Some((bytes, version)) = folder.get(INDEX_ROOT)? else { return Ok(None) };
    let root: serde_json::Value =
        serde_json::from_slice(&bytes).map_err(|error| damaged(format!("{INDEX_ROOT}: {error}")))?;
    if let Some(newer) = root["version"].as_u64().filter(|&version| version > FORMAT_VERSION) {
        let cause = format!(
            "the index has format version {newer}, from a newer gribzarr; this one reads up to {FORMAT_VERSION}, so upgrade it"
        );
        return Err(Error::new(ErrorKind::Index, cause));
    }
    let root = Root::deserialize(root).map_err(|error| damaged(format!("{INDEX_ROOT}: {error}")))?;
    Ok(Some((root.snapshot, version)))
}

/// Makes `snapshot` the current one, unless another writer has replaced the root meanwhile.
pub(super) fn write_root(folder: &dyn Folder, snapshot: &str, expected: Option<&str>) -> Result<bool> {
    let root = Root { format: "gribzarr".into(), version: FORMAT_VERSION, snapshot: snapshot.into() };
    let json = serde_json::to_string_pretty(&root).map_err(|error| Error::io("encode the index", error))?;
    folder.replace(INDEX_ROOT, (json + "\n").into(), expected)
}

/// The choices that an index keeps, so that updates and readers need not repeat them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The default layout.
    pub view: View,
    /// Which fields are indexed.
    pub filters: Filters,
    /// The name and text of each of the user's tables.
    pub tables: Vec<(String, String)>,
    /// Whether new files are read for seek points.
    pub seek_points: bool,
    /// Where the index was written. Elsewhere it is a copy, whose remote files have new validators.
    pub home: Option<String>,
}

/// The short and the full name of each variable that has been named, by a key of the dataset's.
pub type Names = BTreeMap<String, [String; 2]>;

/// One version of an index, without its rows.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// What the user chose.
    pub settings: Settings,
    /// The names given so far.
    pub names: Names,
    /// What rows refer to.
    pub catalogue: Catalogue,
    /// The times of all rows.
    pub summary: Summary,
    /// Oldest first.
    pub parts: Vec<PartInfo>,
    /// Read only to list fields or to update.
    pub(super) identities: Paged<(Identity, u32)>,
    /// The files that this version needs.
    pub(super) needs: BTreeSet<String>,
    /// Files that older versions need, each with the time at which it fell out of use.
    retired: BTreeMap<String, u64>,
}

/// A [`Snapshot`] as stored.
#[derive(Serialize, Deserialize)]
struct Document {
    settings: Settings,
    names: Names,
    quantities: Paged<Quantity>,
    grids: Paged<GridDefinition>,
    slots: Paged<Slot>,
    identities: Paged<(Identity, u32)>,
    times: Paged<i64>,
    valid_times: Paged<i64>,
    schedules: Paged<Vec<Stamp>>,
    holdings: Vec<Option<Holding>>,
    parts: Paged<PartInfo>,
    retired: BTreeMap<String, u64>,
}

impl Document {
    fn needs(&self, name: &str, parts: &[PartInfo]) -> BTreeSet<String> {
        let pages = [
            &self.quantities.pages,
            &self.grids.pages,
            &self.slots.pages,
            &self.identities.pages,
            &self.times.pages,
            &self.valid_times.pages,
            &self.schedules.pages,
            &self.parts.pages,
        ];
        let names = pages.into_iter().flatten().chain(parts.iter().flat_map(PartInfo::needs));
        names.cloned().chain([name.to_owned()]).collect()
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO).as_secs()
}

impl Snapshot {
    pub(super) fn read(folder: &dyn Folder, name: &str) -> Result<Self> {
        let document: Document = read_document(folder, name)?;
        let parts = document.parts.read(folder)?;
        let needs = document.needs(name, &parts);
        let catalogue = Catalogue {
            quantities: document.quantities.read(folder)?,
            grids: document.grids.read(folder)?,
            slots: document.slots.read(folder)?,
        };
        let summary = Summary {
            times: document.times.read(folder)?,
            valid_times: document.valid_times.read(folder)?,
            schedules: document.schedules.read(folder)?,
            holdings: document.holdings,
        };
        catalogue.check()?;
        summary.check(catalogue.slots.len())?;
        let Document { settings, names, identities, retired, .. } = document;
        Ok(Self { settings, names, catalogue, summary, parts, identities, needs, retired })
    }

    /// Writes this version, and gives its name.
    pub(super) fn write(&mut self, folder: &dyn Folder, identities: &[(Identity, u32)]) -> Result<String> {
        let mut writes = Writes::default();
        let out = &mut writes;
        let mut document = Document {
            settings: self.settings.clone(),
            names: self.names.clone(),
            quantities: Paged::write(&self.catalogue.quantities, 1024, out)?,
            grids: Paged::write(&self.catalogue.grids, 256, out)?,
            slots: Paged::write(&self.catalogue.slots, 8192, out)?,
            identities: Paged::write(identities, 1024, out)?,
            times: Paged::write(&self.summary.times, 65_536, out)?,
            valid_times: Paged::write(&self.summary.valid_times, 65_536, out)?,
            schedules: Paged::write(&self.summary.schedules, 256, out)?,
            holdings: self.summary.holdings.clone(),
            parts: Paged::write(&self.parts, 256, out)?,
            retired: std::mem::take(&mut self.retired),
        };
        let (still_needed, now) = (document.needs("", &self.parts), seconds(SystemTime::now()));
        document.retired.extend(self.needs.iter().map(|name| (name.clone(), now)));
        document
            .retired
            .retain(|name, since| !still_needed.contains(name) && now.saturating_sub(*since) <= GRACE);
        let name = writes.add_document("snapshot", &document)?;
        writes.put(folder, &self.needs)?;
        self.needs = document.needs(&name, &self.parts);
        (self.identities, self.retired) = (document.identities, document.retired);
        Ok(name)
    }

    /// Deletes what no version has needed for the grace period, and what dead writers left that long ago.
    pub(super) fn clean_up(&self, folder: &dyn Folder) -> Result<()> {
        let now = seconds(SystemTime::now());
        for (name, written) in folder.list()? {
            let is_kept = self.needs.contains(&name) || self.retired.contains_key(&name);
            if !is_kept
                && name != INDEX_ROOT
                && is_index_file(&name)
                && now.saturating_sub(seconds(written)) > GRACE
            {
                folder.delete(&name)?;
            }
        }
        Ok(())
    }

    /// The number of fields, repeats included.
    pub fn fields(&self) -> u64 {
        self.total(|part| part.fields)
    }

    /// The number of files that hold GRIB.
    pub fn grib_files(&self) -> u64 {
        self.total(|part| part.files.saturating_sub(part.passed_over))
    }

    /// The sum of one of the parts' counts.
    pub fn total(&self, count: fn(&PartInfo) -> u64) -> u64 {
        self.parts.iter().map(count).fold(0, u64::saturating_add)
    }
}

/// Whether a writer of an index, finished or not, could have left a file of this name.
pub(super) fn is_index_file(name: &str) -> bool {
    name == INDEX_ROOT || hash_in(name).is_some() || name.starts_with(".tmp")
}
