//! One remote file and the credentials that may go with requests for it.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::address::{Address, Service};
use super::bucket::{Bucket, key_of};
use super::file::FIRST_PAGE;
use super::network::{Failure, Reply, Server};
use super::options::secret_header;
use super::transfer::{MAX_WHOLE_BYTES, Transfer, WholeSlot};
use super::web::Resource;
use super::{Remote, Secrets, listing};
use crate::source::{Entry, changed, gone};
use crate::{Error, ErrorKind};

#[derive(Clone)]
pub(super) struct Target {
    pub(super) remote: Arc<Remote>,
    pub(super) address: Address,
    /// What the user typed into URLs for this file or its server.
    pub(super) secrets: Secrets,
    /// Whether the credentials of the options and the environment may be sent.
    pub(super) trusted: bool,
}

impl Target {
    /// A neighbour, with the same credentials.
    pub(super) fn at(&self, address: Address) -> Self {
        Self { address, ..self.clone() }
    }

    /// The bucket, unless the file is on a web server.
    pub(super) fn bucket(&self) -> Option<Arc<Bucket>> {
        (self.address.service != Service::Web).then(|| {
            let (buckets, key) =
                (&self.remote.local().buckets, (self.address.root().to_owned(), self.trusted));
            let new = || Arc::new(Bucket::new(&self.address, &self.remote.options, self.trusted));
            buckets.get(&key).unwrap_or_else(|| buckets.keep(key, new(), 1))
        })
    }

    pub(super) fn server(&self) -> Arc<Server> {
        Server::at(self.address.root())
    }

    pub(super) fn whole_slot(&self) -> WholeSlot {
        self.remote.local().wholes.keep(self.address.location.clone(), WholeSlot::default(), 1)
    }

    fn resource(&self) -> Result<Resource, Failure> {
        let mut url =
            url::Url::parse(&self.address.location).map_err(|error| Failure::Fatal(error.to_string()))?;
        if let Some(query) = &self.secrets.query {
            url.set_query(Some(query));
        }
        let mut headers =
            Some(&self.remote.options.headers).filter(|_| self.trusted).cloned().unwrap_or_default();
        if let Some(login) = self.secrets.login.as_deref().and_then(secret_header) {
            headers.insert(reqwest::header::AUTHORIZATION, login);
        }
        Ok(Resource { url, headers })
    }

    /// One request, for a range that is not empty.
    pub(super) async fn get(&self, range: &Range<u64>, validator: &str) -> Result<Reply, Failure> {
        match self.bucket() {
            Some(bucket) => bucket.get(&key_of(&self.address)?, range, validator).await,
            None => self.resource()?.get(&self.remote.options.connections, range, validator).await,
        }
    }

    /// The file as it is now, and its first bytes if they came with the answer.
    pub(super) async fn stat(&self) -> Result<(Entry, Option<Bytes>), Failure> {
        if let Some(bucket) = self.bucket() {
            return Ok((listing::stat(&bucket, &self.address).await?, None));
        }
        // A signed URL allows GET but not HEAD, and the first page is needed next anyway.
        self.remote.local().wholes.take(&self.address.location);
        let (transfer, mut page) = (Transfer::new(self.clone()), vec![0; FIRST_PAGE as usize]);
        let length = transfer.fill(0, &mut page).await?;
        let size = if length < page.len() { length as u64 } else { transfer.size(FIRST_PAGE).await? };
        page.truncate(length);
        let (location, validator) = (self.address.location.clone(), transfer.version.validator().to_owned());
        Ok((Entry { location, size, validator }, Some(page.into())))
    }

    pub(super) async fn is_file(&self) -> bool {
        self.stat().await.is_ok()
    }

    pub(super) fn error(&self, failure: Failure) -> Error {
        self.error_in("read the file", failure)
    }

    /// `action` reads as in "cannot `action`".
    pub(super) fn error_in(&self, action: &str, failure: Failure) -> Error {
        let name = &self.address.location;
        let error = match failure {
            Failure::Absent => gone(name),
            Failure::Changed | Failure::PastEnd(_) => changed(name, "the server has another version"),
            Failure::Refused(cause) if self.trusted => Error::io(
                action,
                format!("{cause}; check the credentials in storage_options or the environment"),
            ),
            Failure::Refused(cause) => {
                let root = self.address.root();
                let remedy = format!(
                    "if you trust the index, let it use your credentials there with allow=[\"{root}\"]"
                );
                Error::new(ErrorKind::Denied, format!("{cause}; {remedy}"))
            }
            Failure::TooLarge => Error::limit(format!(
                "the server ignores range requests, and the file is larger than {} GiB; download it first",
                MAX_WHOLE_BYTES >> 30
            )),
            Failure::Passing { cause, .. } | Failure::Fatal(cause) => Error::io(action, cause),
        };
        error.in_file(name)
    }
}
