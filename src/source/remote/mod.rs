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
mod sidecar;
#[cfg(feature = "python")]
mod site;
mod transfer;
mod web;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use address::{Address, Secrets, Service};
use bucket::Bucket;
use bytes::Bytes;
use failure::Failure;
use file::{FileKey, PAGE_OVERHEAD, PageKey, RemoteFile, block_length};
use folder::RemoteFolder;
use futures::{StreamExt, TryStreamExt, stream};
use network::{MAX_REQUESTS, block_on};
use options::StorageOptions;
use resource::Resource;
use transfer::SharedCopy;

use super::{Access, Cache, Entry, Folder, Lock, PerProcess, Source};
use crate::{Error, Result};

const PAGE_CACHE_BYTES: u64 = 32 << 20;
const FIRST_PAGES_BYTES: u64 = 16 << 20;
const BLOCK_CACHE_BYTES: u64 = 16 * file::LONGEST_BLOCK;
const KNOWN_BUCKETS: u64 = 256;
/// Each holds a temporary file open.
const LOCAL_COPIES: u64 = 64;
const KNOWN_FILES: u64 = 1 << 16;

/// One user's options, secrets and caches.
pub(crate) struct Remote {
    options: StorageOptions,
    /// Logins by server and hidden parameters by location, from the URLs that the user typed.
    typed: Lock<HashMap<String, Secrets>>,
    /// The services of those URLs.
    services: Lock<HashSet<Service>>,
    caches: PerProcess<Caches>,
    is_used: AtomicBool,
    /// Whether the user has given URLs as sources. The files of a stored index may be anywhere.
    has_listed: AtomicBool,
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
            services: Lock::default(),
            caches: PerProcess::new(),
            is_used: false.into(),
            has_listed: false.into(),
        }))
    }

    fn caches(&self) -> &Caches {
        self.caches.get()
    }

    pub(super) fn locate(&self, typed: &str) -> Result<String> {
        let (address, Secrets { login, parameters }) =
            Address::typed(typed, &self.options.public_parameters)?;
        self.services.with(|services| services.insert(address.service));
        self.typed.with(|known| {
            if login.is_some() {
                known.entry(address.root().to_owned()).or_default().login = login;
            }
            if parameters.is_some() {
                known.entry(address.location.clone()).or_default().parameters = parameters;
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
        self.typed.with(|known| Some(known.get(location)?.parameters.as_ref()?.may_choose_file)) == Some(true)
    }

    /// A hash of the hidden parameters that may choose files, which tells apart datasets with equal indexes.
    #[cfg(feature = "python")]
    pub(crate) fn hash_of_hidden_choices(&self) -> u64 {
        use std::hash::BuildHasher;
        let hasher = xxhash_rust::xxh3::Xxh3DefaultBuilder::new();
        self.typed.with(|known| {
            let hidden = known.iter().filter_map(|(location, it)| Some((location, it.parameters.as_ref()?)));
            hidden.filter(|(_, it)| it.may_choose_file).fold(0, |all, one| all ^ hasher.hash_one(one))
        })
    }

    /// Refuses to have locations stored that lead to other files than the URLs that the user typed.
    pub(crate) fn check_storable<'a>(
        self: &Arc<Self>,
        locations: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let doubtful = locations.filter(|location| self.hides_choice(location));
        let doubtful =
            doubtful.map(|location| self.resource(location, Access::USER)).collect::<Result<Vec<_>>>()?;
        if doubtful.is_empty() {
            return Ok(());
        }
        block_on(stream::iter(&doubtful).map(Ok).try_for_each_concurrent(MAX_REQUESTS, async |typed| {
            let mut stored = Resource { may_be_absent: true, ..typed.clone() };
            stored.secrets.parameters = None;
            // A URL that gives nothing cannot mislead: its reader gets an error that names the remedy.
            let Some(other) = stored.start_of_file().await else { return Ok(()) };
            let (entry, start) = typed.stat().await.map_err(|failure| typed.error(failure))?;
            if other == (entry.size, start) {
                return Ok(());
            }
            let cause = "without the parameters that may be credentials, which are never stored, the URL gives another file; name those that are no secret in the storage option public_parameters";
            Err(Error::usage(cause).in_file(entry.location))
        }))
    }

    /// Names the options that are for other services than those of the user's URLs. That is no error, since
    /// a program may give the same options for all its sources.
    pub(crate) fn option_warning(&self) -> Option<String> {
        let used = self.has_listed.load(Relaxed).then(|| self.services.with(|services| services.clone()))?;
        let unused =
            self.options.services_by_key.iter().filter(|(_, all)| !all.iter().any(|it| used.contains(it)));
        let sentences = unused.map(|(key, services)| {
            let schemes: Vec<_> = services.iter().map(|service| format!("{}://", service.scheme())).collect();
            format!(
                "the storage option {key:?} is for {} URLs, and has no effect on these sources",
                schemes.join(" or ")
            )
        });
        sentences.reduce(|first, second| format!("{first}; {second}"))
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
            parameters: owners
                .filter_map(|owner| known.get(owner))
                .find_map(|secrets| secrets.parameters.clone()),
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
        self.has_listed.store(true, Relaxed);
        let mut hidden = HashMap::new();
        let mut resources = Vec::new();
        for url in urls {
            let resource = self.resource(&self.locate(url)?, Access::USER)?;
            let own = Address::typed(url, &self.options.public_parameters)?.1.parameters;
            if *hidden.entry(resource.address.location.clone()).or_insert_with(|| own.clone()) != own {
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
}
