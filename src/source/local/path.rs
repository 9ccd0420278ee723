//! Between locations and the system's paths.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::source::location::scheme;
use crate::{Error, Result};

/// A byte that is not UTF-8 stands in a location as this private-use character plus its value.
#[cfg(unix)]
const RAW_BYTE: u32 = 0x10_FE00;

#[cfg(unix)]
pub(super) fn to_location(path: &Path) -> String {
    let mut location = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        location.push_str(chunk.valid());
        location
            .extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(RAW_BYTE + u32::from(byte))));
    }
    location
}

#[cfg(unix)]
pub(crate) fn to_path(location: &str) -> PathBuf {
    let mut bytes = Vec::with_capacity(location.len());
    for character in location.chars() {
        match u32::from(character).wrapping_sub(RAW_BYTE) {
            byte @ 0x80..=0xff => bytes.push(byte as u8),
            _ => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    <OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into()
}

#[cfg(not(unix))]
pub(super) fn to_location(path: &Path) -> String {
    path.to_string_lossy().replace(r"\\?\UNC\", "//").replace(r"\\?\", "").replace('\\', "/")
}

#[cfg(not(unix))]
pub(crate) fn to_path(location: &str) -> PathBuf {
    location.into()
}

/// A typed argument as text, with the bytes that are not UTF-8 as a location has them.
pub(crate) fn typed_text(typed: OsString) -> String {
    typed.into_string().unwrap_or_else(|raw| to_location(raw.as_ref()))
}

/// The absolute form of a path, `~/path` or `file://` URL.
///
/// Links to folders are resolved, so that paths relative to an index hold however it is reached.
pub(in crate::source) fn locate(typed: &str) -> Result<String> {
    // Errors quote a path, and this one may hold a password or a token.
    let url = ["http:/", "https:/"].into_iter().find_map(|start| Some(typed.find(start)? + start.len()));
    if scheme(typed).is_none() && url.is_some_and(|end| !to_path(&typed[..end]).exists()) {
        return Err(Error::usage(
            "a source holds a URL but does not start with one; give the URL alone, as text and not as a Path",
        ));
    }
    let path =
        std::path::absolute(expand(typed)).map_err(|error| Error::usage(format!("{typed:?}: {error}")))?;
    let real = |folder: &Path| {
        Some((folder.is_dir().then(|| folder.canonicalize())?.ok()?, folder.components().count()))
    };
    let (mut located, depth) = path.ancestors().find_map(real).unwrap_or_default();
    for component in path.components().skip(depth) {
        if component == Component::ParentDir {
            located.pop();
        } else {
            located.push(component);
        }
    }
    Ok(to_location(&located))
}

fn expand(typed: &str) -> PathBuf {
    if let Some(scheme) = scheme(typed) {
        let rest = &typed[scheme.len() + "://".len()..];
        // fsspec writes paths into these URLs as they are, and pathlib escapes them.
        let escaped = rest.starts_with('/') || rest.starts_with("localhost/");
        let url = url::Url::parse(&typed.replace('?', "%3F").replace('#', "%23")).ok();
        let decoded =
            url.filter(|_| escaped && !to_path(rest).exists()).and_then(|url| url.to_file_path().ok());
        return decoded.unwrap_or_else(|| to_path(rest));
    }
    let path = to_path(typed);
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}
