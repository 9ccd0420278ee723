//! Files in object stores and on web servers.

mod address;
mod bucket;
mod cache;
mod credentials;
mod file;
mod folder;
mod listing;
mod network;
mod options;
mod target;
mod transfer;
mod web;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use address::{Address, Secrets};
use bucket::Bucket;
use bytes::Bytes;
use cache::Cache;
use file::{PAGE_OVERHEAD, PageKey, RemoteFile, read_whole};
use folder::RemoteFolder;
use futures::{StreamExt, TryStreamExt, stream};
use network::{Failure, MAX_REQUESTS, block_on};
use options::Options;
use target::Target;
use transfer::{Transfer, WholeSlot};

use super::per_process::PerProcess;
use super::{Access, Entry, Folder, Source};
use crate::{Error, Result};

const PAGE_CACHE_BYTES: usize = 32 << 20;
const FIRST_PAGES_BYTES: usize = 16 << 20;
const KNOWN_BUCKETS: usize = 256;
/// Each may hold a temporary file open.
const WHOLE_FILES: usize = 64;
const PINNED_FILES: usize = 1 << 16;
const LIKELY_SIDECAR: usize = 256 << 10;
const LARGEST_SIDECAR: u64 = 32 << 20;

/// One user's options, secrets and caches.
pub(super) struct Remote {
    options: Options,
    /// Logins by server and queries by location, from the URLs that the user typed.
    typed: RwLock<HashMap<String, Secrets>>,
    local: PerProcess<Caches>,
}

struct Caches {
    pages: Cache<PageKey, Bytes>,
    /// What a listing read, until the file is opened.
    first_pages: Cache<Arc<(String, String)>, Bytes>,
    buckets: Cache<(String, bool), Arc<Bucket>>,
    wholes: Cache<String, WholeSlot>,
    /// The first validator seen of each file whose index has none for it.
    validators: Cache<String, Arc<OnceLock<String>>>,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            pages: Cache::new(PAGE_CACHE_BYTES),
            first_pages: Cache::new(FIRST_PAGES_BYTES),
            buckets: Cache::new(KNOWN_BUCKETS),
            wholes: Cache::new(WHOLE_FILES),
            validators: Cache::new(PINNED_FILES),
        }
    }
}

/// `url` in its usual spelling, without credentials.
pub(super) fn normalise(url: &str) -> Result<String> {
    Ok(Address::parse(url)?.0.location)
}

impl Remote {
    pub(super) fn new(options: &BTreeMap<String, String>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            options: Options::new(options)?,
            typed: RwLock::default(),
            local: PerProcess::new(),
        }))
    }

    fn local(&self) -> &Caches {
        self.local.get()
    }

    pub(super) fn locate(&self, typed: &str) -> Result<String> {
        let (address, Secrets { login, query }) = Address::parse(typed)?;
        for (owner, login, query) in [(address.root(), login, None), (&address.location, None, query)] {
            if login.is_some() || query.is_some() {
                self.typed
                    .write()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(owner.to_owned(), Secrets { login, query });
            }
        }
        Ok(address.location)
    }

    pub(super) fn hides_choice(&self, location: &str) -> bool {
        let typed = self.typed.read().unwrap_or_else(PoisonError::into_inner);
        typed.get(location).and_then(|secrets| secrets.query.as_deref()).is_some_and(address::hides_choice)
    }

    fn target(self: &Arc<Self>, location: &str, access: Access<'_>) -> Result<Target> {
        let address = Address::parse(location)?.0;
        let typed = self.typed.read().unwrap_or_else(PoisonError::into_inner);
        // A query signs its own file, or else the folder or index that leads to it.
        let (path, root) = (address.split_query().0, address.root());
        let folders = super::enclosing(path).skip(1);
        let index = access.named_by.filter(|index| super::location::split_root(index).0 == root);
        let owners = std::iter::once(address.location.as_str()).chain(folders).chain(index);
        let query = owners.filter_map(|owner| typed.get(owner)).find_map(|secrets| secrets.query.clone());
        let secrets = Secrets { login: typed.get(root).and_then(|secrets| secrets.login.clone()), query };
        Ok(Target { remote: Arc::clone(self), address, secrets, trusted: access.trusted })
    }

    /// The files that each typed URL names, all listed at once.
    pub(super) fn list(self: &Arc<Self>, urls: &[&str]) -> Result<Vec<Vec<Entry>>> {
        let mut queries = HashMap::new();
        let mut targets = Vec::new();
        for url in urls {
            let target = self.target(&self.locate(url)?, Access::USER)?;
            let earlier = queries.insert(target.address.location.clone(), target.secrets.query.clone());
            if earlier.is_some_and(|earlier| earlier != target.secrets.query) {
                let cause = "two URLs differ only in parts that may be credentials, which an index never stores; download the files first";
                return Err(Error::usage(cause).in_file(target.address.location));
            }
            targets.push(target);
        }
        block_on(
            stream::iter(&targets).map(|target| self.list_one(target)).buffered(MAX_REQUESTS).try_collect(),
        )
    }

    async fn list_one(&self, target: &Target) -> Result<Vec<Entry>> {
        let listed = if let Some(bucket) = target.bucket() {
            listing::list(&bucket, &target.address).await
        } else {
            let path = target.address.split_query().0;
            if path.contains('*') || target.address.location.ends_with('/') {
                let cause = "a web server cannot be listed; name each file, or use the store's s3://, gs:// or az:// URL";
                return Err(Error::usage(cause).in_file(&target.address.location));
            }
            target.stat().await.map(|(entry, page)| {
                let (key, page) =
                    (Arc::new((entry.location.clone(), entry.validator.clone())), page.unwrap_or_default());
                let weight = page.len() + PAGE_OVERHEAD;
                self.local().first_pages.take(&key);
                self.local().first_pages.keep(key, page, weight);
                vec![entry]
            })
        };
        match listed {
            Err(Failure::Absent) => Ok(Vec::new()),
            listed => listed.map_err(|failure| target.error_in("find the files", failure)),
        }
    }

    pub(super) fn open(self: &Arc<Self>, entry: &Entry, access: Access<'_>) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(RemoteFile::new(
            self.target(&entry.location, access)?,
            entry.size,
            &entry.validator,
            false,
        )))
    }

    pub(super) fn stat(self: &Arc<Self>, location: &str, access: Access<'_>) -> Result<Option<Entry>> {
        let target = self.target(location, access)?;
        block_on(async {
            match target.stat().await {
                Ok((entry, _)) => Ok(Some(entry)),
                Err(Failure::Absent) => Ok(None),
                Err(failure) => Err(target.error(failure)),
            }
        })
    }

    pub(super) fn folder(self: &Arc<Self>, location: &str) -> Result<Arc<dyn Folder>> {
        Ok(Arc::new(RemoteFolder(self.target(location, Access::USER)?)))
    }

    /// Those small files beside `file` that can be read, all asked for at once.
    pub(super) fn neighbours(
        self: &Arc<Self>,
        file: &dyn Source,
        renames: &[fn(&str) -> String],
    ) -> Result<Vec<Bytes>> {
        // Scans open what the user listed, so their neighbours are the user's too.
        let target = self.target(file.name(), Access::USER)?;
        let read = async |rename: &fn(&str) -> String| {
            let address = target.address.with_path(rename);
            let own =
                self.target(&address.location, Access::USER).ok().filter(|own| own.secrets.query.is_some());
            let mut transfer = Transfer::new(own.unwrap_or_else(|| target.at(address)));
            transfer.max_retries = transfer.max_retries.min(1);
            read_whole(&transfer, LIKELY_SIDECAR, LARGEST_SIDECAR).await.ok()
        };
        block_on(async {
            Ok(futures::future::join_all(renames.iter().map(read)).await.into_iter().flatten().collect())
        })
    }
}
