//! Where an index's files are, once it or they may have moved.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{FileRecord, Index};
use crate::source::{self, Entry};
use crate::{Error, ErrorKind};

const NOT_IN_URLS: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%').add(b'?').add(b'\\');

fn is_on_disk(location: &str) -> bool {
    source::to_path(location).exists()
}

impl Index {
    /// The absolute path or URL of a file.
    pub fn location_of(&self, file: &FileRecord) -> String {
        let Some(base) = self.base() else { return file.path.clone() };
        let Some(original) = self.original_location(file) else { return source::resolve(base, &file.path) };
        // An index that is published on the web has plain names for paths.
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

    /// Whether a file is known to have gone. Only a local one is, since finding out must be quick.
    pub fn has_lost(&self, file: &FileRecord) -> bool {
        let location = self.location_of(file);
        !source::is_remote(&location) && matches!(self.storage.stat(&location, self.base()), Ok(None))
    }

    /// Where a file may be: beside the index, or else where it was if the index has moved alone.
    pub fn entries_of(&self, file: &FileRecord) -> impl Iterator<Item = Entry> {
        let location = self.location_of(file);
        let original = self.original_location(file).filter(|original| *original != location);
        let entry =
            |location, validator: &str| Entry { location, size: file.size, validator: validator.into() };
        // A copy on another server has a validator of its own.
        let here = entry(location, if original.is_some() { "" } else { &file.validator });
        [here].into_iter().chain(original.map(|original| entry(original, &file.validator)))
    }

    /// A file that is not beside an index that has moved may be where the index is not allowed to look.
    pub(super) fn explain(&self, file: &FileRecord, error: Error) -> Error {
        let stat = |entry: &Entry| self.storage.stat(&entry.location, self.base());
        match &self.entries_of(file).collect::<Vec<_>>()[..] {
            [here, original]
                if error.kind() == ErrorKind::SourceChanged && matches!(stat(here), Ok(None)) =>
            {
                let Err(refusal) = stat(original) else { return error };
                let cause = format!("{} does not exist, and {}", here.location, refusal.cause());
                Error::new(refusal.kind(), cause).in_file(&original.location)
            }
            _ => error,
        }
    }
}
