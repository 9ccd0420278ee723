//! Fetching a file's sidecars, and telling one that is absent from one that cannot be had.
//!
//! The difference matters, since a scan without a sidecar makes a request for each message.

use std::sync::Arc;

use bytes::Bytes;

use super::failure::{Failure, Setback};
use super::file::block_length;
use super::network::block_on;
use super::transfer::Transfer;
use super::{Access, Remote, Resource};
use crate::source::Source;
use crate::{Error, Result};

const LIKELY_SIDECAR: usize = 256 << 10;
const LARGEST_SIDECAR: u64 = 32 << 20;
/// Under a rate limit, a file of this many blocks is read in fewer requests than a sidecar could save.
const BLOCKS_WITHOUT_SIDECAR: u64 = 4;
/// Retries of a request that some servers always fail.
const FEW_RETRIES: u32 = 2;
/// Added to a file's name, this gives one that no server has.
const ABSENT_ENDING: &str = ".gribzarr-absent";

/// Gives a sidecar's path from its file's.
type Rename = fn(&str) -> String;

impl Remote {
    /// The contents of those sidecars of `file` that exist. Under a rate limit, of the first one only.
    pub(crate) fn sidecars(self: &Arc<Self>, file: &dyn Source, renames: &[Rename]) -> Result<Vec<Bytes>> {
        // Scans open what the user listed, so their sidecars are the user's too.
        let resource = self.resource(file.name(), Access::USER)?;
        let block = block_length(&resource);
        if self.options.skips_sidecars || block.is_some_and(|it| file.size() <= BLOCKS_WITHOUT_SIDECAR * it) {
            return Ok(Vec::new());
        }
        block_on(async {
            for together in renames.chunks(if block.is_some() { 1 } else { renames.len() }) {
                let reads = together.iter().map(|&rename| find(&resource, file.size(), rename));
                let outcomes = futures::future::join_all(reads).await;
                let found: Vec<Bytes> = outcomes.iter().flatten().flatten().cloned().collect();
                if !found.is_empty() {
                    return Ok(found);
                }
                outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
            }
            Ok(Vec::new())
        })
    }
}

/// One sidecar of a file of `size` bytes, or `None` if the server has none.
async fn find(file: &Resource, size: u64, rename: Rename) -> Result<Option<Bytes>> {
    let address = file.address.with_path(rename);
    let typed = file.remote.resource(&address.location, Access::USER)?;
    let sidecar = if typed.secrets.parameters.is_some() { typed } else { file.at(address) };
    let answer = match read(hasty(&sidecar)).await {
        Ok(found) => return Ok(found),
        Err(failure) => failure,
    };
    // Some servers answer 400, 401, 500 or a redirect for every name that they lack. That is believed only
    // if a made-up name gets the same answer, and the sidecar still does once the file itself is served.
    if let Failure::Fatal(_)
    | Failure::Refused(_)
    | Failure::Transient(Setback::Diverted | Setback::ServerError, _) = answer
    {
        let answers_so = async |resource| read(hasty(resource)).await.is_err_and(|failure| failure == answer);
        let made_up = file.at(file.address.with_path(|path| format!("{path}{ABSENT_ENDING}")));
        if answers_so(&made_up).await {
            let served = Transfer::new(file.clone()).fill(size.saturating_sub(1), &mut [0]).await;
            served.map_err(|failure| file.error(failure))?;
            if answers_so(&sidecar).await {
                return Ok(None);
            }
        }
    }
    read(Transfer::new(sidecar.clone())).await.map_err(|failure| {
        let cause = format!("{failure}; to scan the file without it, set the storage option sidecars=false");
        Error::io("read the sidecar", cause).in_file(&sidecar.address.location)
    })
}

fn hasty(resource: &Resource) -> Transfer {
    let mut transfer = Transfer::new(Resource { may_be_absent: true, ..resource.clone() });
    transfer.retries.max_retries = Some(transfer.retries.max_retries.unwrap_or(FEW_RETRIES).min(FEW_RETRIES));
    transfer
}

async fn read(transfer: Transfer) -> Result<Option<Bytes>, Failure> {
    match transfer.read_all(LIKELY_SIDECAR, LARGEST_SIDECAR).await {
        Ok(bytes) => Ok(Some(bytes)),
        Err(Failure::Absent) => Ok(None),
        Err(failure) if failure.is_forbidden() => Ok(None),
        // Something is there, but it is too long for a sidecar, or is still being written.
        Err(Failure::Fatal(_) | Failure::TooLarge | Failure::Changed)
            if transfer.version.size().is_some() =>
        {
            Ok(None)
        }
        Err(failure) => Err(failure),
    }
}
