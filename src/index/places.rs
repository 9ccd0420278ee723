//! Where an index's files are, once it or they may have moved.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{FileRecord, Index, Row};
use crate::source::{self, Entry};
use crate::{Error, Result, output};

const NOT_IN_URLS: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'?').add(b'\\');

/// The answer to "where is this field?", and all that fetching it starts from.
#[derive(Clone, Debug)]
pub(crate) struct FieldRef {
    /// The file that it is in.
    pub file: Arc<FileRecord>,
    /// Its place in that file, and what its headers should be.
    pub row: Row,
}

fn is_on_disk(location: &str) -> bool {
    source::to_path(location).exists()
}

impl Index {
    /// The absolute path or URL of a file.
    pub(crate) fn location_of(&self, file: &FileRecord) -> String {
        let Some(base) = self.base() else { return file.path.clone() };
        let Some(original) = self.original_location(file) else { return source::resolve(base, &file.path) };
        // An index that was copied to a web server still holds plain file names, which a URL must escape.
        let is_published = source::is_web(base) && !source::is_web(&original);
        let path = if is_published {
            utf8_percent_encode(&file.path, NOT_IN_URLS).into()
        } else {
            Cow::from(&file.path)
        };
        let here = source::resolve(base, &path);
        let has_stayed = !source::is_remote(&here)
            && !is_on_disk(&here)
            && (source::is_remote(&original) || is_on_disk(&original));
        if has_stayed { original } else { here }
    }

    /// Where a file was, if the index has moved and the file's path depends on that.
    fn original_location(&self, file: &FileRecord) -> Option<String> {
        let home = self.snapshot.settings.home.as_deref().filter(|&home| Some(home) != self.base())?;
        Some(source::resolve(home, &file.path)).filter(|original| *original != file.path)
    }

    /// Whether a local file has gone. A remote one is taken to be there, since asking would be slow.
    pub(crate) fn has_lost(&self, file: &FileRecord) -> bool {
        let location = self.location_of(file);
        !source::is_remote(&location) && matches!(self.storage.stat(&location, self.base()), Ok(None))
    }

    /// Whether a field's file has gone but another file has the same field, as after a rename and an update.
    ///
    /// Reading takes the other copy, so whatever goes through the fields file by file should pass over this one.
    pub(crate) fn is_superseded(&self, field: &FieldRef) -> Result<bool> {
        let row = &field.row;
        let mut copies = Vec::new();
        self.visit(row.slot, &(row.time()..=row.time()), &mut |part, other| {
            if other.key() == row.key() && other.version == row.version {
                copies.push((part, other.clone()));
            }
        })?;
        if copies.len() > 1 && self.has_lost(&field.file) {
            for (part, copy) in copies {
                if !self.has_lost(&self.field(part, copy)?.file) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Where a file should be and, if the index has moved, where it was before that.
    pub(crate) fn places_of(&self, file: &FileRecord) -> (Entry, Option<Entry>) {
        let location = self.location_of(file);
        let former = self.original_location(file).filter(|former| *former != location);
        let entry =
            |location, validator: &str| Entry { location, size: file.size, validator: validator.into() };
        // A copy on another server has a validator of its own.
        let here = entry(location, if former.is_some() { "" } else { &file.validator });
        (here, former.map(|former| entry(former, &file.validator)))
    }

    /// [`Self::places_of`], in the order in which to look.
    pub(crate) fn entries_of(&self, file: &FileRecord) -> impl Iterator<Item = Entry> {
        let (here, former) = self.places_of(file);
        [here].into_iter().chain(former)
    }

    /// The real path of an output that is to be made from this index. Refuses one inside the index.
    pub(crate) fn output_path(&self, typed: &Path) -> Result<PathBuf> {
        let real = |path: &Path| output::real_path(path).map_err(|error| Error::io("find the output", error));
        let path = real(typed)?;
        // A filtered index is in memory, but its base is still the folder of the stored one.
        if let Some(base) = self.base().filter(|base| !source::is_remote(base))
            && path.starts_with(real(&source::to_path(base))?)
        {
            return Err(Error::usage("this is in the index that is being read; choose an output outside it"));
        }
        Ok(path)
    }
}
