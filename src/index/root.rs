//! The root: the one file of an index that changes, which names the current snapshot.

use serde_json::{Value, json};

use super::damaged;
use super::store::is_own_file;
use crate::source::{Folder, INDEX_ROOT};
use crate::{Error, ErrorKind, Result};

/// The format that this release writes, and the newest that it reads.
pub(crate) const FORMAT_VERSION: u64 = 2;
const FORMAT_NAME: &str = "gribzarr";

/// A root as it was read.
pub(crate) struct Root {
    /// `None` if the root is damaged, or is some other file of its name.
    snapshot: Option<String>,
    /// What the folder calls this content. A writer replaces the root only if that has not changed.
    pub(crate) tag: String,
}

impl Root {
    /// `None` if the folder has no root.
    pub(crate) fn read(folder: &dyn Folder) -> Result<Option<Self>> {
        let Some((bytes, tag)) = folder.get(INDEX_ROOT)? else { return Ok(None) };
        let root: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let version = root["version"].as_u64().filter(|_| root["format"] == FORMAT_NAME);
        if let Some(newer) = version.filter(|&version| version > FORMAT_VERSION) {
            let cause = format!(
                "the index has format version {newer}, from a newer gribzarr; this one reads up to {FORMAT_VERSION}, so upgrade it"
            );
            return Err(Error::new(ErrorKind::Index, cause));
        }
        Ok(Some(Self { snapshot: version.and(root["snapshot"].as_str()).map(str::to_owned), tag }))
    }

    /// The name of the current snapshot.
    pub(crate) fn snapshot(&self) -> Result<&str> {
        self.snapshot.as_deref().ok_or_else(|| damaged(format!("{INDEX_ROOT} names no snapshot")))
    }

    /// Makes `snapshot` the current one, unless another writer has replaced the root meanwhile.
    pub(crate) fn write(folder: &dyn Folder, snapshot: &str, expected_tag: Option<&str>) -> Result<bool> {
        let root = json!({"format": FORMAT_NAME, "version": FORMAT_VERSION, "snapshot": snapshot});
        folder.replace(INDEX_ROOT, format!("{root:#}\n").into(), expected_tag)
    }

    /// Reads the root for a writer, and refuses a folder that is neither an index nor free for one.
    pub(crate) fn claim(folder: &dyn Folder) -> Result<Option<Self>> {
        let root = Self::read(folder)?;
        if root.as_ref().is_some_and(|root| root.snapshot.is_some()) {
            return Ok(root);
        }
        // A first run that was killed leaves files of ours with no root.
        let mut has_own_file = false;
        for (name, _) in folder.list()?.iter().filter(|(name, _)| name != INDEX_ROOT) {
            let is_own = is_own_file(folder, name)?;
            if !is_own && root.is_none() {
                return Err(not_an_index(&format!("it holds {name}")));
            }
            has_own_file |= is_own;
        }
        if root.is_some() && !has_own_file {
            return Err(not_an_index(&format!("its {INDEX_ROOT} is some other file")));
        }
        Ok(root)
    }
}

pub(crate) fn not_an_index(why: &str) -> Error {
    let cause =
        format!("this is not a gribzarr index, and {why}; choose a new or empty folder as the output");
    Error::new(ErrorKind::Index, cause)
}
