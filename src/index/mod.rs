//! The table of fields: its rows and their storage. `docs/index-format.md` gives the format.

pub(crate) mod catalogue;
mod file;
mod format_1;
pub(crate) mod names;
mod part;
mod places;
mod retention;
pub(crate) mod root;
pub(crate) mod row;
mod seek;
mod snapshot;
pub(crate) mod store;
mod summary;
mod table;

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
pub(crate) use catalogue::{Catalogue, Identity};
pub(crate) use file::FileRecord;
pub use file::{Problem, ProblemKind};
pub(crate) use names::family_contents;
pub(crate) use names::{Calendar, FamilyKey, NamedAxis, Names, Window};
pub(crate) use part::{PartInfo, RowBatch};
use part::{PartReader, load_once};
pub(crate) use places::FieldRef;
use root::Root;
pub(crate) use row::Row;
pub(crate) use row::{ABSENT, fingerprint, step_and_span};
pub(crate) use seek::{SeekRecord, seek_record};
use serde::{Deserialize, Serialize};
pub(crate) use snapshot::{Digest, Settings, Snapshot};
use store::{FileKind, Writes};
pub(crate) use summary::{Stamp, Summary};

use crate::inventory::{Filters, Listing};
use crate::parallel::Workers;
use crate::source::{self, Folder, Medium, Storage};
use crate::tables::Tables;
use crate::{Error, ErrorKind, Result};

/// The most labels on one axis: a time every minute for a century and more.
pub(crate) const MAX_AXIS_LENGTH: usize = 1 << 26;
/// Enough requests in flight to fill a fast link at the latency of an object store.
pub(crate) const REMOTE_WORKERS: usize = 64;

const DAMAGE_REMEDY: &str = "rebuild it with `gribzarr index --rescan SOURCES -o INDEX`";

pub(crate) fn damaged(detail: impl Display) -> Error {
    Error::new(ErrorKind::Index, format!("the index is damaged ({detail}); {DAMAGE_REMEDY}"))
}

fn axis_too_long(axis: &str) -> Error {
    Error::limit(format!("{axis} has over {MAX_AXIS_LENGTH} entries; index the collection in pieces"))
}

/// The built-in tables with the user's, which are given by location and text.
pub(crate) fn user_tables(tables: &[(String, String)]) -> Result<Tables> {
    let tables: Vec<_> =
        tables.iter().map(|(name, text)| (name.clone(), text.clone().into_bytes())).collect();
    Tables::with_user_tables(&tables)
}

/// The workers that suit reading these files.
pub(crate) fn workers_for<'a>(mut locations: impl Iterator<Item = &'a str>) -> Workers {
    if locations.any(source::is_remote) { Workers::Waiting(REMOTE_WORKERS) } else { Workers::Pool }
}

/// One version of an index, which later updates do not change.
pub(crate) struct Index {
    pub(crate) snapshot: Snapshot,
    /// The snapshot's file.
    pub(crate) name: String,
    /// The stored index's location. Relative paths start from it, and it decides which files may be
    /// opened. `None` for an index in memory of files that the user named.
    pub(crate) base: Option<String>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) parts: PartReader,
    pub(crate) identities: OnceLock<Vec<(Identity, u32)>>,
    /// What it was filtered from, if that is stored.
    pub(crate) origin: Option<Origin>,
}

/// How to make an index again from one that is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The version of the stored index.
    pub version: String,
    /// What to keep of it, one after the other.
    pub filters: Vec<Filters>,
}

impl Index {
    /// Opens the current version at an absolute location, or gives `None` if no index is there.
    pub(crate) fn open(location: &str, storage: &Arc<Storage>) -> Result<Option<Self>> {
        let folder = storage.folder(location)?;
        let root = Root::read(&*folder).map_err(|error| error.in_file(location))?;
        root.map(|root| Self::empty(folder, Some(location), storage).at_root(&root)).transpose()
    }

    /// The version of this index that a root names.
    pub(crate) fn at_root(&self, root: &Root) -> Result<Self> {
        let name = root.snapshot().map_err(|error| self.blame(error))?;
        Self::open_version(Arc::clone(&self.parts.folder), name, self.base(), &self.storage)
    }

    /// Opens the version whose snapshot is the file `name`, with paths relative to `base`.
    pub(crate) fn open_version(
        folder: Arc<dyn Folder>,
        name: &str,
        base: Option<&str>,
        storage: &Arc<Storage>,
    ) -> Result<Self> {
        let mut index = Self::empty(folder, base, storage);
        index.snapshot = Snapshot::read(&*index.parts.folder, name).map_err(|error| index.blame(error))?;
        name.clone_into(&mut index.name);
        Ok(index)
    }

    /// Opens this version once more.
    pub(crate) fn again(&self) -> Result<Self> {
        let index =
            Self::open_version(Arc::clone(&self.parts.folder), &self.name, self.base(), &self.storage)?;
        Ok(Self { origin: self.origin.clone(), ..index })
    }

    pub(crate) fn empty(folder: Arc<dyn Folder>, base: Option<&str>, storage: &Arc<Storage>) -> Self {
        Self {
            snapshot: Snapshot::default(),
            name: String::new(),
            base: base.map(str::to_owned),
            storage: Arc::clone(storage),
            parts: PartReader::new(folder),
            identities: OnceLock::new(),
            origin: None,
        }
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        error.in_file(self.base.as_deref().unwrap_or("the index in memory"))
    }

    /// Everything but the rows.
    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The name of this version, which is a hash of its content.
    pub(crate) fn version(&self) -> &str {
        &self.name
    }

    /// The folder that relative paths start from.
    pub(crate) fn base(&self) -> Option<&str> {
        self.base.as_deref()
    }

    /// Whether reading its fields may cross a network.
    pub(crate) fn is_remote(&self) -> bool {
        let paths = self.snapshot.parts.iter().flat_map(|part| [&*part.paths.0, &*part.paths.1]);
        self.base().into_iter().chain(paths).any(source::is_remote)
    }

    /// Whether it is stored nowhere.
    pub(crate) fn is_in_memory(&self) -> bool {
        self.parts.folder.medium() == Medium::Memory
    }

    /// How to make it again, unless nothing of it is stored.
    pub(crate) fn origin(&self) -> Option<Origin> {
        let own = || Origin { version: self.name.clone(), filters: Vec::new() };
        if self.is_in_memory() { self.origin.clone() } else { Some(own()) }
    }

    /// The credentials and permissions with which its files are opened.
    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    /// The workers that suit reading these files.
    pub(crate) fn workers<'a>(&'a self, files: impl Iterator<Item = &'a FileRecord>) -> Workers {
        workers_for(self.base().into_iter().chain(files.map(|file| &*file.path)))
    }

    /// The name and bytes of each file that this version consists of.
    pub(crate) fn contents(&self) -> Result<Vec<(String, Bytes)>> {
        let read = |name: &String| {
            let (bytes, _) =
                self.parts.folder.get(name)?.ok_or_else(|| damaged(format!("{name} has gone")))?;
            Ok((name.clone(), bytes))
        };
        self.snapshot.needs.iter().map(read).collect()
    }

    /// Lets go of its cached and mapped files. They are loaded again if it is read again.
    pub(crate) fn close(&self) {
        self.parts.clear();
    }

    /// Writes a file of seek points into the index's folder, and gives its name.
    pub(crate) fn store_seek_points(&self, bytes: Vec<u8>) -> Result<String> {
        let mut writes = Writes::default();
        let name = writes.add_file(FileKind::SeekPoints, bytes);
        writes.put(&*self.parts.folder, &self.snapshot.needs).map(|()| name)
    }

    /// A range of the file of seek points that has this name and size.
    pub(crate) fn read_seek_points(&self, name: &str, size: u64, range: &Range<u64>) -> Result<Bytes> {
        let read = self.parts.seek_file(name, size).and_then(|file| file.read(std::slice::from_ref(range)));
        Ok(read.map_err(|error| self.blame(store::as_damage(name, error)))?.pop().unwrap_or_default())
    }

    /// Each raw identity with its slot, by [`Row::series`].
    pub(crate) fn identities(&self) -> Result<&[(Identity, u32)]> {
        let load = || {
            let identities = self.snapshot.identities.read(&*self.parts.folder)?;
            let is_sound =
                identities.iter().all(|(_, slot)| (*slot as usize) < self.snapshot.catalogue.slots.len());
            if is_sound { Ok(identities) } else { Err(damaged("an identity has no slot")) }
        };
        load_once(&self.identities, load).map(Vec::as_slice).map_err(|error| self.blame(error))
    }

    /// What the index knows of a field, for inventories and filters.
    pub(crate) fn listing(&self, row: &Row) -> Result<Listing<'_>> {
        let catalogue = &self.snapshot.catalogue;
        let (identity, slot) = self
            .identities()?
            .get(row.series as usize)
            .ok_or_else(|| self.blame(damaged("a field has no identity")))?;
        let slot = &catalogue.slots[*slot as usize];
        Ok(row.listing(&identity.series, &catalogue.quantities[slot.quantity as usize], &slot.labels))
    }

    /// One whole part, by its position in [`Snapshot::parts`].
    pub(crate) fn load_part(&self, part: usize) -> Result<RowBatch> {
        let slots = self.snapshot.catalogue.slots.len();
        self.parts.load(&self.snapshot.parts[part], slots).map_err(|error| self.blame(error))
    }

    /// The files of one part.
    pub(crate) fn files(&self, part: usize) -> Result<Arc<Vec<Arc<FileRecord>>>> {
        self.parts.files(&self.snapshot.parts[part]).map_err(|error| self.blame(error))
    }

    /// A row of `part` together with its file.
    pub(crate) fn field(&self, part: usize, row: Row) -> Result<FieldRef> {
        let file = self.files(part)?.get(row.file as usize).cloned();
        Ok(FieldRef { file: file.ok_or_else(|| self.blame(damaged("a field has no file")))?, row })
    }

    /// Visits each row of a slot in a range of reference times, with its part, loading only what holds them.
    pub(crate) fn visit(
        &self,
        slot: u32,
        times: &RangeInclusive<i64>,
        visit: &mut dyn FnMut(usize, &Row),
    ) -> Result<()> {
        for (at, part) in
            self.snapshot.parts.iter().enumerate().filter(|(_, part)| part.may_hold(slot, times))
        {
            self.parts
                .visit(part, slot, times, &mut |row| visit(at, row))
                .map_err(|error| self.blame(error))?;
        }
        Ok(())
    }

    /// The options and filters' terms that had no effect, and then the problems; `None` if there are none.
    pub(crate) fn warning(&self) -> Result<Option<String>> {
        let sentences =
            [self.storage.remote().option_warning(), self.filter_warning()?, self.problems_in_brief()?];
        Ok(sentences.into_iter().flatten().reduce(|first, second| format!("{first}. {second}")))
    }

    /// The problems in one sentence, which gives the first few.
    fn problems_in_brief(&self) -> Result<Option<String>> {
        const LISTED: usize = 3;
        let count = self.snapshot.total(|part| part.problems);
        let first: Vec<_> =
            self.first_problems(LISTED)?.iter().take(LISTED).map(Problem::to_string).collect();
        let rest = "`gribzarr info` and Index.problems list all";
        Ok(match count {
            0 => None,
            1 => Some(first.concat()),
            _ => {
                Some(format!("{count} messages were skipped or are in doubt ({rest}): {}", first.join(". ")))
            }
        })
    }

    /// What was skipped or is in doubt, in file order.
    pub(crate) fn problems(&self) -> Result<Vec<Problem>> {
        self.first_problems(usize::MAX)
    }

    /// The problems of the first parts, until there are at least `enough`.
    fn first_problems(&self, enough: usize) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        for (at, _) in self.snapshot.parts.iter().enumerate().filter(|(_, part)| part.problems > 0) {
            for file in self.files(at)?.iter() {
                let located = |problem: &Problem| Problem { file: self.location_of(file), ..problem.clone() };
                problems.extend(file.problems.iter().map(located));
            }
            if problems.len() >= enough {
                break;
            }
        }
        Ok(problems)
    }
}
