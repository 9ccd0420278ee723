//! One remote file and the credentials that may go with requests for it.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::address::{Address, Service};
use super::bucket::{Bucket, key_of};
use super::failure::Failure;
use super::file::FIRST_PAGE;
use super::host::Host;
use super::network::{self, Reply};
use super::options::secret_header;
use super::transfer::{MAX_COPY_BYTES, Transfer};
use super::web::WebRequest;
use super::{Remote, Secrets, listing};
use crate::source::{Entry, changed, gone};
use crate::{Error, ErrorKind};

/// For a web server that does not know a URL, whose reader may lack the parameters that it was indexed with.
const IF_PARAMETERS_ARE_MISSING: &str = "if the URL had parameters that an index does not store, give it whole in `allow`, or index it with the storage option public_parameters";

#[derive(Clone)]
pub(super) struct Resource {
    pub(super) remote: Arc<Remote>,
    pub(super) address: Address,
    /// What the user typed into URLs for this file or its server.
    pub(super) secrets: Secrets,
    /// Whether the credentials of the options and the environment may be sent.
    pub(super) trusted: bool,
    /// Whether gribzarr has made up the name, as it does for a sidecar.
    pub(super) may_be_absent: bool,
}

impl Resource {
    /// A neighbour, with the same credentials.
    pub(super) fn at(&self, address: Address) -> Self {
        Self { address, ..self.clone() }
    }

    /// The bucket, unless the file is on a web server.
    pub(super) fn bucket(&self) -> Result<Option<Arc<Bucket>>, Failure> {
        if self.address.service == Service::Web {
            return Ok(None);
        }
        let (buckets, key) = (&self.remote.caches().buckets, (self.address.root().to_owned(), self.trusted));
        if let Some(known) = buckets.get(&key) {
            return Ok(Some(known));
        }
        let bucket = Bucket::new(&self.address, &self.remote.options, self.trusted)?;
        Ok(Some(buckets.get_or_insert(key, Arc::new(bucket), 1)))
    }

    /// This is looked up each time, since a forked child has hosts of its own.
    pub(super) fn host(&self) -> Result<Arc<Host>, Failure> {
        Ok(self.bucket()?.map_or_else(|| network::host(self.address.root()), |it| Arc::clone(&it.host)))
    }

    /// One request, for a range that is not empty.
    pub(super) async fn get(&self, range: &Range<u64>, validator: &str) -> Result<Reply, Failure> {
        if let Some(bucket) = self.bucket()? {
            return bucket.get(&key_of(&self.address)?, range, validator).await;
        }
        let options = &self.remote.options;
        let mut url =
            url::Url::parse(&self.address.location).map_err(|error| Failure::Fatal(error.to_string()))?;
        if let Some(parameters) = &self.secrets.parameters {
            parameters.restore(&mut url);
        }
        let mut headers = Some(&options.web_headers).filter(|_| self.trusted).cloned().unwrap_or_default();
        if let Some(login) = self.secrets.login.as_deref().and_then(secret_header) {
            headers.insert(reqwest::header::AUTHORIZATION, login);
        }
        WebRequest { url, headers, options, range, validator, may_be_absent: self.may_be_absent }.send().await
    }

    /// The file as it is now, and as much of its start as came with the answer.
    pub(super) async fn stat(&self) -> Result<(Entry, Bytes), Failure> {
        if let Some(bucket) = self.bucket()? {
            return Ok((listing::stat(&bucket, &self.address).await?, Bytes::new()));
        }
        self.remote.caches().copies.remove(&self.address.location);
        // A signed URL allows GET but not HEAD, and the first page is needed next anyway.
        let (transfer, mut page) = (Transfer::new(self.clone()), vec![0; FIRST_PAGE as usize]);
        let length = transfer.fill(0, &mut page).await?;
        let size = if length < page.len() { length as u64 } else { transfer.size(FIRST_PAGE).await? };
        page.truncate(length);
        let (location, validator) = (self.address.location.clone(), transfer.version.validator().to_owned());
        Ok((Entry { location, size, validator }, page.into()))
    }

    /// The size and the start of the file, unless the request fails or a web server sends a page instead.
    pub(super) async fn start_of_file(&self) -> Option<(u64, Bytes)> {
        let (entry, start) = self.stat().await.ok()?;
        let is_page = start.trim_ascii_start().starts_with(b"<") || std::str::from_utf8(&start).is_ok();
        (self.address.service != Service::Web || !is_page).then_some((entry.size, start))
    }

    pub(super) async fn is_file(&self) -> bool {
        self.start_of_file().await.is_some()
    }

    pub(super) fn error(&self, failure: Failure) -> Error {
        self.error_in("read the file", failure)
    }

    /// `action` reads as in "cannot `action`".
    pub(super) fn error_in(&self, action: &str, failure: Failure) -> Error {
        let name = &self.address.location;
        let may_lack_parameters = self.address.service == Service::Web && self.secrets.parameters.is_none();
        let error = match failure {
            Failure::Absent if may_lack_parameters => Error::new(
                ErrorKind::SourceChanged,
                format!("{}; {IF_PARAMETERS_ARE_MISSING}", gone(name).cause()),
            ),
            Failure::Fatal(cause) if may_lack_parameters && cause.starts_with("the server answers 4") => {
                Error::io(action, format!("{cause}; {IF_PARAMETERS_ARE_MISSING}"))
            }
            Failure::Absent => gone(name),
            Failure::Changed | Failure::PastEnd(_) => changed(name, "the server no longer has that version"),
            // An index keeps no secret, so a later reader has to give it again.
            Failure::Refused(cause) if self.trusted && self.address.service == Service::Web => Error::io(
                action,
                format!(
                    "{cause}; check the credentials: give a login in storage_options, or a URL with its secret query in `allow`"
                ),
            ),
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
                MAX_COPY_BYTES >> 30
            )),
            Failure::Transient(_, cause) | Failure::Fatal(cause) => Error::io(action, cause),
        };
        error.in_file(name)
    }
}
