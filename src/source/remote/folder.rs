//! An index's folder in a bucket, where writes are conditional puts, or on a web server, read-only.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStoreExt, PutMode, UpdateVersion};

use super::address::Service;
use super::bucket::{Bucket, key_of};
use super::failure::Failure;
use super::file::RemoteFile;
use super::network::block_on;
use super::transfer::Transfer;
use super::{Resource, listing};
use crate::source::pattern::has_wildcard;
use crate::source::{Folder, INDEX_ROOT, Medium, Source, check_name, version_of};
use crate::{Error, Result};

/// Files that are read whole are roots and snapshots, which are far smaller than these.
const LIKELY_FILE: usize = 1 << 20;
const LARGEST_FILE: u64 = 1 << 30;
const LARGEST_ROOT: usize = 4096;
const GRIB_ENDINGS: [&str; 8] = ["grib", "grib1", "grib2", "grb", "grb1", "grb2", "gz", "bz2"];
/// A file may be replaced between two requests for it, and is then read again.
const READ_ATTEMPTS: usize = 3;
const CONCURRENT_PUTS: usize = 16;
/// In a version, what separates the entity tag from the store's own version.
const SEPARATOR: char = '\t';

pub(super) struct RemoteFolder(pub(super) Resource);

impl RemoteFolder {
    fn child(&self, name: &str) -> Result<Resource> {
        check_name(name).map(|()| self.0.at(self.0.address.child(name)))
    }

    fn writable(&self) -> Result<Arc<Bucket>> {
        let cause = "an index on a web server is read-only; write it to a folder or bucket, and publish that";
        self.0
            .bucket()
            .map_err(|failure| self.0.error(failure))?
            .ok_or_else(|| Error::usage(cause).in_file(&self.0.address.location))
    }

    /// Reads the root of what may be no index at all, but a file, prefix or glob.
    async fn probe(&self, root: &Resource) -> Result<(Bytes, String), Failure> {
        let (path, query) = self.0.address.split_query();
        let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        if path.contains('*') {
            return Err(Failure::Absent);
        }
        if name.ends_with(".gribzarr") {
            return read(root).await;
        }
        if let Some(bucket) = root.bucket()? {
            // Where a policy limits listing, an absent key is refused.
            return match read(root).await {
                Err(Failure::Refused(_)) if has_wildcard(path) || self.0.is_file().await => {
                    Err(Failure::Absent)
                }
                Err(Failure::Refused(_)) if listing::lacks(&bucket, root.address.key()).await => {
                    Err(Failure::Absent)
                }
                outcome => outcome,
            };
        }
        if !query.is_empty() || name.split('.').skip(1).any(|ending| GRIB_ENDINGS.contains(&ending)) {
            return Err(Failure::Absent);
        }
        // Below a file, web servers answer with any error, with a page, or with the file itself.
        let mut hasty = Transfer::new(Resource { may_be_absent: true, ..root.clone() });
        hasty.retries.max_retries = Some(0);
        match hasty.read_all(LARGEST_ROOT, LARGEST_ROOT as u64).await {
            Ok(bytes) if bytes.starts_with(b"{") => Ok((bytes.clone(), version_of(&bytes))),
            // If the refusal is real, opening the location as a file reports it.
            Ok(_) | Err(Failure::Absent | Failure::Refused(_)) => Err(Failure::Absent),
            Err(_) if self.0.is_file().await => Err(Failure::Absent),
            Err(_) => read(root).await,
        }
    }

    /// Says whether the write's condition held.
    async fn write(&self, name: &str, bytes: &Bytes, mode: PutMode) -> Result<bool> {
        let (bucket, file) = (self.writable()?, self.child(name)?);
        let put = async {
            let key = key_of(&file.address)?;
            bucket
                .call(async |store| store.put_opts(&key, bytes.clone().into(), mode.clone().into()).await)
                .await
        };
        match put.await {
            Ok(_) => Ok(true),
            Err(Failure::Changed) if mode != PutMode::Overwrite => Ok(false),
            Err(Failure::Absent) => {
                Err(Error::io("write the index", "there is no such bucket").in_file(&file.address.location))
            }
            Err(failure) => Err(file.error_in("write the index", failure)),
        }
    }
}

/// A file's bytes and version.
async fn read(file: &Resource) -> Result<(Bytes, String), Failure> {
    let transfer = Transfer::new(file.clone());
    let bytes = transfer.read_all(LIKELY_FILE, LARGEST_FILE).await?;
    let version = if file.address.service == Service::Web {
        version_of(&bytes)
    } else {
        let generation = transfer.version.generation.with(Option::take).unwrap_or_default();
        format!("{}{SEPARATOR}{generation}", transfer.version.validator())
    };
    Ok((bytes, version))
}

impl Folder for RemoteFolder {
    fn medium(&self) -> Medium {
        Medium::Network
    }

    fn get(&self, name: &str) -> Result<Option<(Bytes, String)>> {
        let file = self.child(name)?;
        block_on(async {
            let mut outcome = if name == INDEX_ROOT { self.probe(&file).await } else { read(&file).await };
            for _ in 1..READ_ATTEMPTS {
                if matches!(outcome, Err(Failure::Changed)) {
                    outcome = read(&file).await;
                }
            }
            match outcome {
                Ok(found) => Ok(Some(found)),
                Err(Failure::Absent) => Ok(None),
                // The user may have meant a file or prefix, and knows nothing of a root below it.
                Err(failure) if name == INDEX_ROOT => Err(self.0.error(failure)),
                Err(failure) => Err(file.error(failure)),
            }
        })
    }

    fn open(&self, name: &str, size: u64) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(RemoteFile::new(self.child(name)?, size, "", true)))
    }

    fn put(&self, files: &[(String, Bytes)]) -> Result<()> {
        let writes = stream::iter(files).map(|(name, bytes)| self.write(name, bytes, PutMode::Overwrite));
        block_on(writes.buffer_unordered(CONCURRENT_PUTS).try_for_each(async |_| Ok(())))
    }

    fn replace(&self, name: &str, bytes: Bytes, expected: Option<&str>) -> Result<bool> {
        let mode = expected.map_or(PutMode::Create, |expected| {
            let (tag, version) = expected.split_once(SEPARATOR).unwrap_or((expected, ""));
            let [e_tag, version] = [tag, version].map(|part| (!part.is_empty()).then(|| part.to_owned()));
            PutMode::Update(UpdateVersion { e_tag, version })
        });
        // If the reply to a write is lost, its retry fails on the write itself.
        Ok(block_on(self.write(name, &bytes, mode))?
            || self.get(name)?.is_some_and(|(found, _)| found == bytes))
    }

    fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        let (bucket, key) = (self.writable()?, self.0.address.key());
        let objects = block_on(async {
            match listing::below(&bucket, key).await {
                Err(Failure::Absent) => Ok(Vec::new()),
                listed => listed.map_err(|failure| self.0.error_in("list the index", failure)),
            }
        })?;
        let name = |path: &str| {
            Some(path.strip_prefix(key)?.trim_start_matches('/').to_owned()).filter(|name| !name.is_empty())
        };
        Ok(objects
            .iter()
            .filter_map(|object| Some((name(object.location.as_ref())?, object.last_modified.into())))
            .collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        let (bucket, file) = (self.writable()?, self.child(name)?);
        let delete = async {
            let key = key_of(&file.address)?;
            bucket.call(async |store| store.delete(&key).await).await
        };
        block_on(async {
            match delete.await {
                Ok(()) | Err(Failure::Absent) => Ok(()),
                Err(failure) => Err(file.error_in("delete from the index", failure)),
            }
        })
    }
}
