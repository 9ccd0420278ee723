//! Files that hold no GRIB: which are to be expected, and what the others are.

use crate::source::is_named_as_grib;

/// Files with these names are not searched past their first bytes, which over a network would cost
/// more than the scan of their GRIB.
const SIDECAR_ENDINGS: [&str; 3] = [".idx", ".index", ".inv"];
const WRAPPER_EXTENSIONS: [&str; 8] = ["gz", "bz2", "xz", "zst", "zstd", "zip", "tar", "tgz"];

pub(super) fn is_sidecar(path: &str) -> bool {
    SIDECAR_ENDINGS.iter().any(|ending| path.ends_with(ending))
}

/// Whether a file may look like GRIB and be none. macOS leaves hidden files with the names of real ones.
pub(super) fn is_bystander(path: &str) -> bool {
    is_sidecar(path) || path.rsplit('/').next().is_some_and(|name| name.starts_with('.'))
}

/// Whether a file's name says that it holds GRIB, as `a.grib2` and `a.grb.tar.gz` do.
pub(super) fn promises_grib(path: &str) -> bool {
    let mut stem = path;
    while let Some(rest) = without_wrapper_extension(stem) {
        stem = rest;
    }
    is_named_as_grib(stem) && !is_bystander(path)
}

/// Whether a file's name says that it is compressed or a container, and nothing of what it holds.
pub(super) fn promises_only_a_wrapper(path: &str) -> bool {
    without_wrapper_extension(path).is_some() && !promises_grib(path) && !is_bystander(path)
}

fn without_wrapper_extension(path: &str) -> Option<&str> {
    let (stem, extension) = path.rsplit_once('.')?;
    WRAPPER_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)).then_some(stem)
}

/// What a file with no message is, judging by its first bytes, and what to do.
pub(super) fn describe_other_file(start: &[u8]) -> &'static str {
    match start.trim_ascii_start() {
        _ if start.is_empty() => "the file is empty",
        [b'C', b'D', b'F', 1 | 2 | 5, ..] | [0x89, b'H', b'D', b'F', ..] => {
            "the file is NetCDF or HDF, not GRIB"
        }
        [b'B', b'U', b'F', b'R', ..] => "the file is BUFR, not GRIB",
        [b'<', ..] => "the file is a web page or XML, not GRIB; check the download",
        [b'G', b'R', b'I', b'B', 0, 0, 24, 0, ..] => "the file is GRIB edition 0; only 1 and 2 can be read",
        text if text.starts_with(b"version https://git-lfs") => {
            "the file is a Git LFS pointer; run git lfs pull"
        }
        _ => "the file holds no GRIB message",
    }
}
