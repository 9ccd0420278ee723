//! The local file system.

mod file;
mod folder;
mod listing;
pub(super) mod path;

#[cfg(feature = "remote")]
pub(super) use file::read_exact_at;
pub(super) use file::{open, stat};
pub(super) use folder::LocalFolder;
pub(super) use listing::list;
pub(super) use path::locate;

/// Whether an error means that nothing is at a path. To Windows, a path with `*` is an invalid name.
fn is_absent(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | InvalidFilename)
}
