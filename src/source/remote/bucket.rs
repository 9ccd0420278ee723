//! Requests to S3, Google Cloud Storage and Azure, through `object_store`, which retries them.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectMeta, RetryConfig, RetryError};

use super::address::Address;
use super::credentials::{Settings, Store};
use super::network::{self, Failure, Reply, root_cause};
use super::options::{Connections, Options};
use crate::source::lock;

pub(super) struct Bucket {
    address: Address,
    settings: Arc<Settings>,
    retry: RetryConfig,
    transport: Transport,
    store: Mutex<Option<Regional>>,
}

/// A client, and the region that it was made for.
type Regional = (Arc<dyn Store>, Option<String>);

/// Sends `object_store`'s requests over the shared connections, and notes where S3 says a bucket is.
#[derive(Clone)]
struct Transport {
    connections: Connections,
    region: Arc<Mutex<Option<String>>>,
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Transport")
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let client = network::client(&self.connections, request.uri().scheme_str() == Some("https"));
        let refuse =
            |failure| HttpError::new_boxed(HttpErrorKind::InvalidRequest, format!("{failure:?}").into());
        let response = client.map_err(refuse)?.call(request).await?;
        let region = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        // The region becomes part of a host name.
        let is_name = |region: &&str| region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if let Some(region) =
            region.filter(is_name).filter(|_| matches!(response.status().as_u16(), 301 | 307 | 400))
        {
            *lock(&self.region) = Some(region.to_owned());
        }
        Ok(response)
    }
}

impl Bucket {
    pub(super) fn new(address: &Address, options: &Options, trusted: bool) -> Self {
        let retry_timeout = options.connections.timeout * 3 / 2;
        Self {
            address: address.clone(),
            settings: Arc::new(Settings::new(address.service, options, trusted)),
            retry: RetryConfig {
                max_retries: options.max_retries as usize,
                retry_timeout,
                ..RetryConfig::default()
            },
            transport: Transport { connections: options.connections.clone(), region: Arc::default() },
            store: Mutex::default(),
        }
    }

    fn store(&self) -> Result<Regional, Failure> {
        let (mut store, region) = (lock(&self.store), lock(&self.transport.region).clone());
        if let Some(current) = store.as_ref().filter(|(_, made_for)| *made_for == region) {
            return Ok(current.clone());
        }
        let built =
            self.settings.build(&self.address, region.as_deref(), self.retry.clone(), self.transport.clone());
        let built = built.map_err(|error| Failure::Fatal(self.settings.redact(&error.to_string())))?;
        Ok(store.insert((built, region)).clone())
    }

    /// Makes a request, and makes it again if it went to the wrong region.
    pub(super) async fn call<T>(
        &self,
        request: impl AsyncFn(&dyn Store) -> object_store::Result<T>,
    ) -> Result<T, Failure> {
        let (store, region) = self.store()?;
        let mut outcome = request(&*store).await;
        if outcome.is_err() && *lock(&self.transport.region) != region {
            outcome = request(&*self.store()?.0).await;
        }
        outcome.map_err(|error| failure(&error, &self.settings))
    }

    pub(super) async fn get(
        &self,
        key: &Path,
        range: &Range<u64>,
        validator: &str,
    ) -> Result<Reply, Failure> {
        let if_match = (!validator.is_empty()).then(|| validator.to_owned());
        let options = GetOptions { if_match, range: Some(range.clone().into()), ..GetOptions::default() };
        let result = self.call(async |store| store.get_opts(key, options.clone()).await).await?;
        let (start, size, validator) =
            (Some(result.range.start), Some(result.meta.size), validator_of(&result.meta));
        let settings = Arc::clone(&self.settings);
        let body = result.into_stream().map_err(move |error| failure(&error, &settings)).boxed();
        Ok(Reply { start, size, validator, body })
    }
}

/// The entity tag in quotes, which some listings leave off.
pub(super) fn validator_of(meta: &ObjectMeta) -> String {
    meta.e_tag.as_ref().map(|tag| format!("\"{}\"", tag.trim_matches('"'))).unwrap_or_default()
}

pub(super) fn key_of(address: &Address) -> Result<Path, Failure> {
    Path::parse(address.key()).map_err(|_| Failure::Fatal("its key has an empty or relative part".into()))
}

fn failure(error: &object_store::Error, settings: &Settings) -> Failure {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let request = causes.find_map(|cause| cause.downcast_ref::<RetryError>());
    // Bodies of refusals repeat the credentials, so only the code is kept.
    let code = request.and_then(|request| request.body()?.split_once("<Code>")?.1.split_once('<'));
    let code = code.map(|(code, _)| format!(" ({code:.60})")).unwrap_or_default();
    let cause = match request.and_then(RetryError::status) {
        Some(status) => format!("the store answers {status}{code}"),
        None => settings.redact(&root_cause(error)),
    };
    match (error, request.and_then(RetryError::status).map(|status| status.as_u16())) {
        (object_store::Error::Precondition { .. } | object_store::Error::AlreadyExists { .. }, _) => {
            Failure::Changed
        }
        (object_store::Error::NotFound { .. }, _) | (_, Some(404)) => Failure::Absent,
        (_, Some(416)) => Failure::PastEnd(None),
        (_, Some(401 | 403)) if settings.anonymous => {
            Failure::Refused(cause + " to a request without credentials")
        }
        (_, Some(401 | 403)) => Failure::Refused(cause),
        _ => Failure::Fatal(cause),
    }
}
