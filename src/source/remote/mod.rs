//! Files in object stores and on web servers.
//!
//! A [`Resource`] is one URL with its credentials. A [`Transfer`] asks it for ranges, and retries and resumes
//! them. Each request waits for its turn at a [`host::Host`], and goes out through [`web`] or a [`Bucket`].

mod address;
mod aws;
mod bucket;
mod failure;
mod file;
mod folder;
mod host;
mod listing;
mod network;
mod options;
mod query;
mod resource;
mod settings;
#[cfg(feature = "python")]
mod site;
mod transfer;
mod web;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use address::{Address, Secrets};
use bucket::Bucket;
use bytes::Bytes;
use failure::{Failure, Setback};
use file::{FileKey, PAGE_OVERHEAD, PageKey, RemoteFile, block_length};
use folder::RemoteFolder;
use futures::{StreamExt, TryStreamExt, stream};
use network::{MAX_REQUESTS, block_on};
use options::StorageOptions;
use resource::Resource;
use transfer::{SharedCopy, Transfer};

use super::{Access, Cache, Entry, Folder, Lock, PerProcess, Source};
use crate::{Error, Result};

const PAGE_CACHE_BYTES: u64 = 32 << 20;
const FIRST_PAGES_BYTES: u64 = 16 << 20;
const BLOCK_CACHE_BYTES: u64 = 16 * file::LONGEST_BLOCK;
const KNOWN_BUCKETS: u64 = 256;
/// Each holds a temporary file open.
const LOCAL_COPIES: u64 = 64;
const KNOWN_FILES: u64 = 1 << 16;
const LIKELY_SIDECAR: usize = 256 << 10;
const LARGEST_SIDECAR: u64 = 32 << 20;
/// Under a rate limit, a file of this many blocks is read in fewer requests than a sidecar could save.
const BLOCKS_WITHOUT_SIDECAR: u64 = 4;

/// Gives a sidecar's path from its file's.
type Rename = fn(&str) -> String;

/// One user's options, secrets and caches.
pub(crate) struct Remote {
    options: StorageOptions,
    /// Logins by server and queries by location, from the URLs that the user typed.
    typed: Lock<HashMap<String, Secrets>>,
    caches: PerProcess<Caches>,
    is_used: AtomicBool,
}

struct Caches {
    /// Short reads.
    pages: Cache<PageKey, Bytes>,
    /// What a listing read, until the file is opened.
    first_pages: Cache<FileKey, Bytes>,
    /// The long ranges that are fetched under a rate limit.
    blocks: Cache<PageKey, Bytes>,
    /// The files that have had one request under a rate limit.
    visited: Cache<FileKey, ()>,
    /// By root, and whether credentials may be used.
    buckets: Cache<(String, bool), Arc<Bucket>>,
    /// Files from servers that ignore ranges.
    copies: Cache<String, SharedCopy>,
    /// The first validator seen of each file whose index has none for it.
    validators: Cache<String, Arc<OnceLock<String>>>,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            pages: Cache::new(PAGE_CACHE_BYTES),
            first_pages: Cache::new(FIRST_PAGES_BYTES),
            blocks: Cache::new(BLOCK_CACHE_BYTES),
            visited: Cache::new(KNOWN_FILES),
            buckets: Cache::new(KNOWN_BUCKETS),
            copies: Cache::new(LOCAL_COPIES),
            validators: Cache::new(KNOWN_FILES),
        }
    }
}

/// A stored location in its usual spelling.
pub(super) fn normalise(location: &str) -> Result<String> {
    Ok(Address::stored(location)?.location)
}

impl Remote {
    pub(super) fn new(options: &BTreeMap<String, String>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            options: StorageOptions::new(options)?,
            typed: Lock::default(),
            caches: PerProcess::new(),
            is_used: false.into(),
        }))
    }

    fn caches(&self) -> &Caches {
        self.caches.get()
    }

    pub(super) fn locate(&self, typed: &str) -> Result<String> {
        let (address, Secrets { login, query }) = Address::typed(typed, &self.options.public_parameters)?;
        self.typed.with(|known| {
            if login.is_some() {
                known.entry(address.root().to_owned()).or_default().login = login;
            }
            if query.is_some() {
                known.entry(address.location.clone()).or_default().query = query;
            }
        });
        Ok(address.location)
    }

    /// Frees the descriptors that remote files hold between reads.
    pub(crate) fn disconnect(&self) {
        // The connections are the whole process's, so closing a local dataset leaves them be.
        if self.is_used.swap(false, Relaxed) {
            self.caches().copies.clear();
            network::disconnect();
        }
    }

    /// Whether `location` leaves out a part of its typed URL that may choose the file.
    pub(crate) fn hides_choice(&self, location: &str) -> bool {
        let query = self.typed.with(|known| known.get(location)?.query.clone());
        query.is_some_and(|query| query::hides_choice(&query, &self.options.public_parameters))
    }

    fn resource(self: &Arc<Self>, location: &str, access: Access<'_>) -> Result<Resource> {
        self.is_used.store(true, Relaxed);
        let address = Address::stored(location)?;
        let (path, root) = (address.split_query().0, address.root());
        // A query signs its own file, or else the folder or index that leads to it.
        let folders = super::enclosing(path).skip(1);
        let index = access.named_by.filter(|index| super::location::split_root(index).0 == root);
        let owners = std::iter::once(address.location.as_str()).chain(folders).chain(index);
        let secrets = self.typed.with(|known| Secrets {
            login: known.get(root).and_then(|secrets| secrets.login.clone()),
            query: owners.filter_map(|owner| known.get(owner)).find_map(|secrets| secrets.query.clone()),
        });
        Ok(Resource {
            remote: Arc::clone(self),
            address,
            secrets,
            trusted: access.trusted,
            may_be_absent: false,
        })
    }

    /// The files that each typed URL names, all listed at once.
    pub(super) fn list(self: &Arc<Self>, urls: &[&str]) -> Result<Vec<Vec<Entry>>> {
        let mut queries = HashMap::new();
        let mut resources = Vec::new();
        for url in urls {
            let resource = self.resource(&self.locate(url)?, Access::USER)?;
            let earlier = queries.insert(resource.address.location.clone(), resource.secrets.query.clone());
            if earlier.is_some_and(|earlier| earlier != resource.secrets.query) {
                let cause = "two URLs differ only in parameters that may be credentials, which an index never stores; name those that are no secret in the storage option public_parameters";
                return Err(Error::usage(cause).in_file(resource.address.location));
            }
            resources.push(resource);
        }
        block_on(
            stream::iter(&resources)
                .map(|resource| self.list_one(resource))
                .buffered(MAX_REQUESTS)
                .try_collect(),
        )
    }

    async fn list_one(&self, resource: &Resource) -> Result<Vec<Entry>> {
        let error = |failure| resource.error_in("find the files", failure);
        let listed = if let Some(bucket) = resource.bucket().map_err(error)? {
            listing::list(&bucket, &resource.address).await
        } else {
            let path = resource.address.split_query().0;
            if path.contains('*') || resource.address.location.ends_with('/') {
                let cause = "a web server cannot be listed; name each file, or use the store's s3://, gs:// or az:// URL";
                return Err(Error::usage(cause).in_file(&resource.address.location));
            }
            resource.stat().await.map(|(entry, page)| {
                let key = Arc::new((entry.location.clone(), entry.validator.clone()));
                let weight = page.len() as u64 + PAGE_OVERHEAD;
                self.caches().first_pages.remove(&key);
                self.caches().first_pages.get_or_insert(key, page, weight);
                vec![entry]
            })
        };
        match listed {
            Err(Failure::Absent) => Ok(Vec::new()),
            listed => listed.map_err(error),
        }
    }

    pub(super) fn open(self: &Arc<Self>, entry: &Entry, access: Access<'_>) -> Result<Arc<dyn Source>> {
        let resource = self.resource(&entry.location, access)?;
        Ok(Arc::new(RemoteFile::new(resource, entry.size, &entry.validator, false)))
    }

    pub(super) fn stat(self: &Arc<Self>, location: &str, access: Access<'_>) -> Result<Option<Entry>> {
        let resource = self.resource(location, access)?;
        block_on(async {
            match resource.stat().await {
                Ok((entry, _)) => Ok(Some(entry)),
                Err(Failure::Absent) => Ok(None),
                Err(failure) => Err(resource.error(failure)),
            }
        })
    }

    pub(super) fn folder(self: &Arc<Self>, location: &str) -> Result<Arc<dyn Folder>> {
        Ok(Arc::new(RemoteFolder(self.resource(location, Access::USER)?)))
    }

    /// Whether requests for `file` are limited to so many a minute.
    pub(crate) fn is_rate_limited(self: &Arc<Self>, file: &dyn Source) -> bool {
        self.resource(file.name(), Access::USER).is_ok_and(|resource| block_length(&resource).is_some())
    }

    /// The contents of those sidecars of `file` that exist. Under a rate limit, of the first one only.
    pub(crate) fn sidecars(self: &Arc<Self>, file: &dyn Source, renames: &[Rename]) -> Result<Vec<Bytes>> {
        // Scans open what the user listed, so their sidecars are the user's too.
        let resource = self.resource(file.name(), Access::USER)?;
        let read = |rename| self.read_sidecar(&resource, file.size(), rename);
        block_on(async {
            let Some(block) = block_length(&resource) else {
                let sidecars = futures::future::try_join_all(renames.iter().copied().map(read)).await?;
                return Ok(sidecars.into_iter().flatten().collect());
            };
            if file.size() > BLOCKS_WITHOUT_SIDECAR * block {
                for &rename in renames {
                    if let Some(sidecar) = read(rename).await? {
                        return Ok(vec![sidecar]);
                    }
                }
            }
            Ok(Vec::new())
        })
    }

    /// A server that is busy or down is an error, since scanning the file would ask far more of it.
    async fn read_sidecar(
        self: &Arc<Self>,
        file: &Resource,
        size: u64,
        rename: Rename,
    ) -> Result<Option<Bytes>> {
        let address = file.address.with_path(rename);
        let signed =
            self.resource(&address.location, Access::USER).ok().filter(|it| it.secrets.query.is_some());
        let sidecar = Resource { may_be_absent: true, ..signed.unwrap_or_else(|| file.at(address)) };
        let read = async || Transfer::new(sidecar.clone()).read_all(LIKELY_SIDECAR, LARGEST_SIDECAR).await;
        let mut outcome = read().await;
        if matches!(outcome, Err(Failure::Transient(Setback::Diverted, _))) {
            // The page means "absent" only if it still comes once the server is serving the file itself.
            let last_byte = size.saturating_sub(1);
            Transfer::new(file.clone())
                .fill(last_byte, &mut [0])
                .await
                .map_err(|failure| file.error(failure))?;
            outcome = read().await;
        }
        match outcome {
            Ok(bytes) => Ok(Some(bytes)),
            Err(Failure::Transient(Setback::Diverted | Setback::ServerError, _)) => Ok(None),
            Err(failure @ Failure::Transient(..)) => Err(sidecar.error_in("read the sidecar", failure)),
            Err(_) => Ok(None),
        }
    }
}
