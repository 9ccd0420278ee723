//! The objects that a key, prefix or glob names, with as little listing as the glob allows.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::list::PaginatedListOptions;
use object_store::{ListResult, ObjectMeta, ObjectStoreExt};

use super::address::Address;
use super::bucket::{Bucket, key_of, validator_of};
use super::failure::Failure;
use super::network::MAX_REQUESTS;
use crate::source::location::join;
use crate::source::pattern::{Pattern, WILDCARDS, has_wildcard};
use crate::source::{Entry, INDEX_ROOT};

fn entry(bucket: &Address, object: &ObjectMeta) -> Entry {
    Entry {
        location: join(bucket.root(), object.location.as_ref()),
        size: object.size,
        validator: validator_of(object),
    }
}

pub(super) async fn stat(bucket: &Bucket, address: &Address) -> Result<Entry, Failure> {
    let key = key_of(address)?;
    Ok(entry(address, &bucket.call(async |store| store.head(&key).await).await?))
}

pub(super) async fn list(bucket: &Bucket, address: &Address) -> Result<Vec<Entry>, Failure> {
    let key = address.key();
    let mut refusal = None;
    // Whatever exists is taken by its name, even if that looks like a glob.
    if !key.is_empty() && !key.contains('*') {
        match stat(bucket, address).await {
            // An empty object may only mark a folder.
            Ok(Entry { size: 0, .. }) | Err(Failure::Absent) => {}
            // A policy may allow what is below a prefix, but not the prefix as a key.
            Err(refused @ Failure::Refused(_)) => refusal = Some(refused),
            found => return found.map(|entry| vec![entry]),
        }
    }
    let mut objects = if key.contains('*') { Vec::new() } else { below(bucket, key).await? };
    if objects.is_empty() && has_wildcard(key) {
        objects = matching(bucket, key).await?;
    }
    if let Some(refusal) = refusal.filter(|_| objects.is_empty()) {
        return Err(refusal);
    }
    let folder_of_root = |object: &ObjectMeta| {
        Some(object.location.as_ref().strip_suffix(INDEX_ROOT)?.strip_suffix('/')?.to_owned())
    };
    let indexes: HashSet<String> =
        objects.iter().filter_map(folder_of_root).filter(|folder| folder != key).collect();
    let in_index = |key: &str| key.match_indices('/').any(|(slash, _)| indexes.contains(&key[..slash]));
    let files = objects.iter().filter(|object| object.size > 0 && !in_index(object.location.as_ref()));
    Ok(files.map(|object| entry(address, object)).collect())
}

/// Whether a listing shows that there is no such key.
pub(super) async fn lacks(bucket: &Bucket, key: &str) -> bool {
    pages(bucket, key.to_owned(), true).await.is_ok_and(|found| found.objects.is_empty())
}

/// Every object below the folder `key`.
pub(super) async fn below(bucket: &Bucket, key: &str) -> Result<Vec<ObjectMeta>, Failure> {
    Ok(pages(bucket, if key.is_empty() { String::new() } else { format!("{key}/") }, false).await?.objects)
}

/// Lists level by level, and only the folders that can hold a match.
async fn matching(bucket: &Bucket, glob: &str) -> Result<Vec<ObjectMeta>, Failure> {
    let pattern = Pattern::new(glob).map_err(|error| Failure::Fatal(error.cause().to_owned()))?;
    let (mut folders, mut objects) = (vec![String::new()], Vec::new());
    while !folders.is_empty() {
        let next_level = |folder: String| {
            let depth = folder.matches('/').count();
            let rest = glob.splitn(depth + 1, '/').nth(depth).unwrap_or_default();
            let prefix = folder + rest.split(WILDCARDS).next().unwrap_or_default();
            let one_level = prefix.matches('/').count() < pattern.depth();
            pages(bucket, prefix, one_level)
        };
        let listed: Vec<ListResult> =
            stream::iter(folders).map(next_level).buffered(MAX_REQUESTS).try_collect().await?;
        let found = listed.iter().flat_map(|list| &list.common_prefixes);
        folders = found
            .filter(|folder| pattern.may_lead_to_match(folder.as_ref()))
            .map(|folder| format!("{folder}/"))
            .collect();
        objects.extend(
            listed
                .into_iter()
                .flat_map(|list| list.objects)
                .filter(|object| pattern.matches(object.location.as_ref())),
        );
    }
    Ok(objects)
}

async fn pages(bucket: &Bucket, prefix: String, one_level: bool) -> Result<ListResult, Failure> {
    let prefix = Some(prefix.as_str()).filter(|prefix| !prefix.is_empty());
    let mut options =
        PaginatedListOptions { delimiter: one_level.then(|| "/".into()), ..PaginatedListOptions::default() };
    let mut all = bucket.call(async |store| store.list_paginated(prefix, options.clone()).await).await?;
    // A token that repeats would never end.
    while all.page_token.is_some() && all.page_token != options.page_token {
        options.page_token = all.page_token;
        let page = bucket.call(async |store| store.list_paginated(prefix, options.clone()).await).await?;
        all.page_token = page.page_token;
        all.result.objects.extend(page.result.objects);
        all.result.common_prefixes.extend(page.result.common_prefixes);
    }
    Ok(all.result)
}
