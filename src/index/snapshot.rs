//! One version of an index, without its rows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::catalogue::{Catalogue, Identity, Slot};
use super::names::Names;
use super::part::PartInfo;
use super::retention::{Retention, seconds};
use super::store::{Paged, PatchBase, Writes, read_snapshot};
use super::summary::{SlotTimes, Stamp, Summary};
use crate::Result;
use crate::grid::GridDefinition;
use crate::inventory::Filters;
use crate::options::View;
use crate::source::Folder;
use crate::tables::Quantity;

/// The choices that an index keeps, so that updates and readers need not repeat them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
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

/// What a field holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Digest {
    /// A hash of its packed bytes.
    pub bytes: u64,
    /// A hash of its values, once a rival's bytes have differed.
    pub values: Option<u64>,
}

/// One version of an index, without its rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot {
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
    pub(crate) needs: BTreeSet<String>,
    /// The content of some fields that later files repeat, by a hash of file and offset; newest last.
    pub(crate) digests: Vec<(u64, Digest)>,
    retention: Retention,
    /// Files out of use that `retention` does not list yet, each with the time since when.
    retiring: Vec<(String, u64)>,
    /// `None` until it has been stored.
    patch_base: Option<PatchBase>,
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
    holdings: Vec<Option<SlotTimes>>,
    parts: Paged<PartInfo>,
    #[serde(default)]
    digests: Vec<(u64, Digest)>,
    #[serde(default)]
    retention: Retention,
    /// What format 1 has in place of `retention`.
    #[serde(default, skip_serializing)]
    retired: BTreeMap<String, u64>,
}

impl Document {
    /// The files that it names.
    fn needs(&self, parts: &[PartInfo]) -> BTreeSet<String> {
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
        names.cloned().collect()
    }
}

impl Snapshot {
    pub(crate) fn read(folder: &dyn Folder, name: &str) -> Result<Self> {
        let (document, patch_base): (Document, _) = read_snapshot(folder, name)?;
        let parts = document.parts.read(folder)?;
        let mut needs = document.needs(&parts);
        needs.extend([name.to_owned(), patch_base.base.clone()]);
        let mut catalogue = Catalogue {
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
        let mut names = document.names;
        names.check(&catalogue)?;
        names.adopt_format_1(&mut catalogue, &summary);
        Ok(Self {
            settings: document.settings,
            names,
            catalogue,
            summary,
            parts,
            identities: document.identities,
            needs,
            digests: document.digests,
            retention: document.retention,
            retiring: document.retired.into_iter().collect(),
            patch_base: Some(patch_base),
        })
    }

    /// Makes this version, which was built from nothing, keep the files of the one that it replaces.
    pub(crate) fn succeed(&mut self, replaced: &Self) {
        let now = seconds(SystemTime::now());
        self.retention = replaced.retention.clone();
        self.retiring.clone_from(&replaced.retiring);
        self.retiring.extend(replaced.needs.iter().map(|name| (name.clone(), now)));
    }

    /// Writes this version, and gives its name.
    pub(crate) fn write(&mut self, folder: &dyn Folder, identities: &[(Identity, u32)]) -> Result<String> {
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
            digests: self.digests.clone(),
            retention: self.retention.clone(),
            retired: BTreeMap::new(),
        };
        let (mut needs, now) = (document.needs(&self.parts), seconds(SystemTime::now()));
        let base = self.patch_base.as_ref().map(|patch_base| &patch_base.base);
        let mut retiring = std::mem::take(&mut self.retiring);
        let unused = self.needs.difference(&needs).filter(|&name| Some(name) != base);
        retiring.extend(unused.map(|name| (name.clone(), now)));
        document.retention.expire(folder, now, out)?;
        document.retention.retire(retiring, out)?;
        let patch = self.patch_base.as_ref().map(|base| out.add_patch(folder, base, &document));
        let (name, patch_base) = if let Some(patch) = patch.transpose()?.flatten() {
            patch
        } else {
            document.retention.retire(base.map(|name| (name.clone(), now)).into_iter().collect(), out)?;
            out.add_base(&document)?
        };
        writes.put(folder, &self.needs)?;
        needs.extend([name.clone(), patch_base.base.clone()]);
        self.needs = needs;
        self.patch_base = Some(patch_base);
        self.identities = document.identities;
        self.retention = document.retention;
        Ok(name)
    }

    /// Deletes the index's own files that have been out of use for the grace period.
    pub(crate) fn sweep(&self, folder: &dyn Folder) -> Result<()> {
        let mut kept = self.needs.clone();
        kept.extend(self.retiring.iter().map(|(name, _)| name.clone()));
        self.retention.sweep(folder, &kept, seconds(SystemTime::now()))
    }

    /// The number of fields, repeats included.
    pub(crate) fn fields(&self) -> u64 {
        self.total(|part| part.fields)
    }

    /// The number of files that hold GRIB.
    pub(crate) fn grib_files(&self) -> u64 {
        self.total(|part| part.files.saturating_sub(part.passed_over))
    }

    /// The sum of one of the parts' counts.
    pub(crate) fn total(&self, count: fn(&PartInfo) -> u64) -> u64 {
        self.parts.iter().map(count).fold(0, u64::saturating_add)
    }
}
