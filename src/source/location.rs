//! Locations: absolute paths and URLs, as text with forward slashes.

/// Whether `location` is a URL of a server or object store.
pub(crate) fn is_remote(location: &str) -> bool {
    scheme(location).is_some_and(|scheme| !scheme.eq_ignore_ascii_case("file"))
}

/// The scheme of a URL. A single letter is a Windows drive.
pub(super) fn scheme(location: &str) -> Option<&str> {
    let length = location.bytes().position(|byte| !byte.is_ascii_alphanumeric() && byte != b'+')?;
    (length > 1 && location[length..].starts_with("://")).then(|| &location[..length])
}

/// Splits off the root: a URL's scheme and host, a drive, a Windows share, or nothing.
///
/// The rest starts with a slash.
pub(super) fn split_root(location: &str) -> (&str, &str) {
    let host = match (scheme(location), location.strip_prefix("//")) {
        (Some(scheme), _) => scheme.len() + "://".len(),
        (None, Some(server)) => server.find('/').map_or(location.len(), |slash| "//".len() + slash + 1),
        (None, None) => 0,
    };
    location.split_at(location[host..].find('/').map_or(location.len(), |slash| host + slash))
}

/// The location, and each folder that it is in, with and without its slash.
pub(crate) fn enclosing(location: &str) -> impl Iterator<Item = &str> {
    let folders =
        location.rmatch_indices('/').flat_map(|(slash, _)| [&location[..=slash], &location[..slash]]);
    std::iter::once(location).chain(folders)
}

/// Whether `location` is on a web server, where it is a URL with escapes and not a plain name.
pub(crate) fn is_web(location: &str) -> bool {
    matches!(scheme(location), Some("http" | "https"))
}

/// `name` inside `folder`.
pub(super) fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.strip_suffix('/').unwrap_or(folder))
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').skip(1)
}

fn is_absolute(location: &str) -> bool {
    location.starts_with('/')
        || super::is_lent(location)
        || scheme(location).is_some()
        || matches!(location.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'/', ..])
}

/// `location` relative to the folder `base`, if the two share a folder or a store and so may be moved
/// together. Otherwise it is unchanged.
pub(crate) fn relative_to(base: &str, location: &str) -> String {
    let ((base_root, folder), (root, path)) = (split_root(base.trim_end_matches('/')), split_root(location));
    let common = parts(folder).zip(parts(path)).take_while(|(ours, theirs)| ours == theirs).count();
    // Local paths that share only the root of the file system do not move together.
    if !is_absolute(base) || root != base_root || (common == 0 && !is_remote(location)) {
        return location.to_owned();
    }
    let steps = parts(folder).skip(common).map(|_| "..").chain(parts(path).skip(common));
    let relative = steps.collect::<Vec<_>>().join("/");
    if resolve(base, &relative) == location { relative } else { location.to_owned() }
}

/// Undoes [`relative_to`].
pub(crate) fn resolve(base: &str, stored: &str) -> String {
    if is_absolute(stored) {
        return stored.to_owned();
    }
    let (root, mut folder) = split_root(base.trim_end_matches('/'));
    let mut rest = stored;
    while let Some(after) = rest.strip_prefix("../").or((rest == "..").then_some("")) {
        (folder, rest) = (folder.rsplit_once('/').map_or("", |(parent, _)| parent), after);
    }
    if rest.is_empty() && !folder.is_empty() {
        format!("{root}{folder}")
    } else {
        format!("{root}{folder}/{rest}")
    }
}
