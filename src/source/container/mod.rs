//! Containers, which hold several files in one: zip and tar. This only finds the inner files' ranges.

mod read_ahead;
mod tar;
mod zip;

use std::ops::Range;

pub(crate) use read_ahead::ReadAhead;

use super::{Encoding, Method, Source};
use crate::{Error, Result};

/// How much of a file tells its [`Wrapper`]: one header of a tar.
pub(crate) const HEAD_BYTES: u64 = 512;

/// The signatures and names of formats that may hold GRIB, and that are not read.
const UNREADABLE: [(&[u8], &str); 10] = [
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (b"Rar!\x1a\x07", "a RAR archive"),
    (b"MSCF\0\0\0\0", "a cabinet archive"),
    (b"\x04\x22\x4d\x18", "compressed with lz4"),
    (b"\x02\x21\x4c\x18", "compressed with lz4"),
    (b"\x1f\x9d\x90", "compressed with compress (.Z)"),
    (b"\x5d\0\0", "compressed with lzma"),
    (b"LZIP\x01", "compressed with lzip"),
    (b"\x89LZO\0", "compressed with lzop"),
    (b"\xff\x06\0\0sNaPpY", "compressed with snappy"),
];

/// What is around the GRIB, if any, of a file that is not plain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wrapper {
    Compressed(Method),
    Container(Container),
    /// With words that complete "the file is".
    Unreadable(&'static str),
}

impl Wrapper {
    /// Judges by the first [`HEAD_BYTES`].
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        // A tar starts with a name, which may look like any signature.
        if tar::is_header(head) {
            return Some(Self::Container(Container::Tar));
        }
        // The start of a zip with files, of an empty one, and of a split one.
        if let [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] = head {
            return Some(Self::Container(Container::Zip));
        }
        let unreadable = UNREADABLE.iter().find(|(signature, _)| head.starts_with(signature));
        Method::of(head).map(Self::Compressed).or(unreadable.map(|(_, name)| Self::Unreadable(name)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Zip,
    Tar,
}

/// A file inside a container.
pub(crate) struct InnerFile {
    /// Its bytes, which reach past the end of a container that is cut short.
    pub(crate) stored: Range<u64>,
    /// How the container itself has compressed it.
    pub(crate) encoding: Option<Encoding>,
}

/// Takes an inner file's name and the file, or else why it cannot be read, with an offset.
///
/// A fault of the container itself has an empty name.
pub(crate) type VisitInner<'a> = dyn FnMut(&str, Result<InnerFile>) -> Result<()> + 'a;

impl Container {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Zip => "zip",
            Self::Tar => "tar",
        }
    }

    /// Visits the inner files in the order of their bytes.
    pub(crate) fn list(self, source: &dyn Source, visit: &mut VisitInner<'_>) -> Result<()> {
        match self {
            Self::Zip => zip::list(source, visit),
            Self::Tar => tar::list(source, visit),
        }
    }
}

/// The problem of a container that ends early, after its inner file `last`.
fn cut_short(source: &dyn Source, container: Container, last: &str) -> Error {
    let place = if last.is_empty() { String::new() } else { format!(" after {last}") };
    let cut =
        || Error::damaged(format!("the {} is cut short or damaged{place}; fetch it again", container.name()));
    source.flaw().cloned().unwrap_or_else(cut).at(source.size())
}
