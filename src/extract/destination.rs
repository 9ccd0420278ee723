//! Where a local output lands, for everything that writes one.

use std::path::{Path, PathBuf};

use crate::index::Index;
use crate::source::{is_remote, to_path};
use crate::{Error, Result};

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// The path that writing to `output` should touch, past any links. Refuses one in the index.
pub(crate) fn destination(index: &Index, output: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(output).map_err(|error| Error::io("find the output", error))?;
    let real = past_links(&absolute, MAX_LINKS);
    let folder = index.base().filter(|base| !is_remote(base) && !index.is_in_memory());
    if folder.is_some_and(|folder| real.starts_with(past_links(&to_path(folder), MAX_LINKS))) {
        return Err(Error::usage("this is in the index that is being read; choose an output outside it"));
    }
    Ok(real)
}

/// The canonical form of a path whose end, or whose link's target, need not exist yet.
fn past_links(path: &Path, links_left: usize) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    if let (Ok(target), Some(links_left)) = (path.read_link(), links_left.checked_sub(1)) {
        return past_links(&path.with_file_name(target), links_left);
    }
    let Some(parent) = path.parent() else { return path.into() };
    let mut real = past_links(parent, links_left);
    if let Some(name) = path.file_name() {
        real.push(name);
    } else {
        real.pop();
    }
    real
}
