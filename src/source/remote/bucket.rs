//! Requests to S3, Google Cloud Storage and Azure, through `object_store`.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectMeta, RetryError};
use reqwest::header::HeaderMap;

use super::address::{Address, Service};
use super::failure::{Failure, Retries, Setback, root_cause};
use super::host::{Host, RequestTurn};
use super::network::{self, Reply};
use super::options::{Connections, Limits, RetryOptions, StorageOptions};
use super::settings::{BucketSettings, ListableStore, Requester, StoreClient};
use crate::source::lock;

/// S3's codes for credentials that are bad, which come with status 400.
const BAD_CREDENTIALS: [&str; 4] =
    ["ExpiredToken", "InvalidToken", "TokenRefreshRequired", "AuthorizationHeaderMalformed"];

pub(super) struct Bucket {
    pub(super) settings: Arc<BucketSettings>,
    pub(super) host: Arc<Host>,
    limits: Limits,
    retries: RetryOptions,
    transport: Transport,
    /// At most one for each requester.
    clients: Mutex<Vec<RegionalClient>>,
    /// Which of the settings' requesters last had a request granted.
    granted: AtomicUsize,
}

struct RegionalClient {
    requester: Requester,
    region: Option<String>,
    client: Arc<StoreClient>,
}

/// Sends `object_store`'s requests over the shared connections, and notes where S3 says a bucket is.
#[derive(Clone)]
struct Transport {
    connections: Connections,
    headers: HeaderMap,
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
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let fail = |failure| HttpError::new(HttpErrorKind::Unknown, failure);
        request.headers_mut().extend(self.headers.clone());
        let client = network::client(&self.connections, request.uri().scheme_str().unwrap_or_default());
        let response = client.map_err(fail)?.call(request).await?;
        let region = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        // The region becomes part of a host name.
        let is_name = |region: &&str| region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if let Some(region) = region.filter(|region| !region.is_empty()).filter(is_name) {
            *lock(&self.region) = Some(region.to_owned());
        }
        // `object_store`'s own error would lose the `Retry-After` header.
        Failure::of_busy_server(response.status(), response.headers())
            .map_or(Ok(response), |busy| Err(fail(busy)))
    }
}

impl Bucket {
    pub(super) fn new(address: &Address, options: &StorageOptions, trusted: bool) -> Result<Self, Failure> {
        let settings = Arc::new(BucketSettings::new(address, options, trusted)?);
        let headers = if trusted { options.bucket_headers.clone() } else { HeaderMap::new() };
        Ok(Self {
            host: network::host(settings.host()),
            limits: options.limits,
            retries: options.retries,
            transport: Transport {
                connections: settings.connections.clone(),
                headers,
                region: Arc::default(),
            },
            settings,
            clients: Mutex::default(),
            granted: AtomicUsize::new(0),
        })
    }

    /// The region that S3 has named in a reply.
    pub(super) fn named_region(&self) -> Option<String> {
        lock(&self.transport.region).clone()
    }

    /// Makes a request, with retries.
    pub(super) async fn call<T>(
        &self,
        request: impl AsyncFn(&dyn ListableStore) -> object_store::Result<T>,
    ) -> Result<T, Failure> {
        Retries::new(self.retries).repeat(async || Ok(self.call_once(&request).await?.0)).await
    }

    /// Asks for a range once, since the caller knows where to resume.
    pub(super) async fn get(
        &self,
        key: &Path,
        range: &Range<u64>,
        validator: &str,
    ) -> Result<Reply, Failure> {
        let if_match = (!validator.is_empty()).then(|| validator.to_owned());
        let options = GetOptions { if_match, range: Some(range.clone().into()), ..GetOptions::default() };
        let (result, turn) =
            self.call_once(&async |store| store.get_opts(key, options.clone()).await).await?;
        let settings = Arc::clone(&self.settings);
        Ok(Reply {
            start: Some(result.range.start),
            size: Some(result.meta.size),
            validator: validator_of(&result.meta),
            generation: result.meta.version.clone(),
            body: result.into_stream().map_err(move |error| failure(&error, &settings)).boxed(),
            turn: Some(turn),
        })
    }

    /// Makes a request as the requester that last worked, and if that is refused, as the other.
    async fn call_once<T>(
        &self,
        request: &impl AsyncFn(&dyn ListableStore) -> object_store::Result<T>,
    ) -> Result<(T, RequestTurn), Failure> {
        let (requesters, first) = (self.settings.requesters, self.granted.load(Relaxed));
        let is_refusal = |failure: &Failure| {
            matches!(failure, Failure::Refused(_) | Failure::Transient(Setback::NoCredentials, _))
        };
        let refusal = match self.call_as(requesters[first], request).await {
            Err(failure) if is_refusal(&failure) && requesters.len() > 1 => failure,
            outcome => return outcome,
        };
        let second = 1 - first;
        match self.call_as(requesters[second], request).await {
            Ok(granted) => {
                self.granted.store(second, Relaxed);
                Ok(granted)
            }
            // Of two refusals, that of the credentials says more.
            Err(failure @ Failure::Refused(_)) if requesters[second] == Requester::Signed => Err(failure),
            Err(Failure::Refused(_) | Failure::Fatal(_) | Failure::Transient(Setback::NoCredentials, _)) => {
                Err(refusal)
            }
            // Azure tells a stranger that a private blob is absent.
            Err(Failure::Absent) if self.settings.address.service == Service::Azure => Err(refusal),
            Err(failure) => Err(failure),
        }
    }

    /// Makes a request, and makes it again if it went to the wrong region.
    async fn call_as<T>(
        &self,
        requester: Requester,
        request: &impl AsyncFn(&dyn ListableStore) -> object_store::Result<T>,
    ) -> Result<(T, RequestTurn), Failure> {
        let send = async |region| {
            let client = self.client(requester, region).await?;
            let turn = self.host.turn(&self.limits, self.retries.timeout).await?;
            let outcome =
                request(client.store()).await.map_err(|error| match failure(&error, &self.settings) {
                    Failure::Refused(cause) if requester == Requester::Anonymous => {
                        Failure::Refused(cause + " to a request without credentials")
                    }
                    // So Azure answers for an account that allows no public access.
                    Failure::Changed
                        if requester == Requester::Anonymous && status_of(&error) == Some(409) =>
                    {
                        Failure::Refused(
                            "the store answers 409 Conflict to a request without credentials".into(),
                        )
                    }
                    failure => failure,
                });
            self.host.note(&turn, outcome.as_ref().err());
            Ok((outcome?, turn))
        };
        let region = self.named_region();
        match send(region.clone()).await {
            Err(Failure::Refused(_) | Failure::Fatal(_)) if self.named_region() != region => {
                send(self.named_region()).await
            }
            outcome => outcome,
        }
    }

    /// A client that is ready to send.
    async fn client(
        &self,
        requester: Requester,
        region: Option<String>,
    ) -> Result<Arc<StoreClient>, Failure> {
        let explain = |error| match (requester, failure(&error, &self.settings)) {
            (Requester::Anonymous, failure) => failure,
            (Requester::Signed, failure) => Failure::Transient(
                Setback::NoCredentials,
                format!("the credentials cannot be loaded: {failure}"),
            ),
        };
        let client = {
            let mut clients = lock(&self.clients);
            if let Some(made) =
                clients.iter().find(|made| made.requester == requester && made.region == region)
            {
                Arc::clone(&made.client)
            } else {
                let client = self.settings.client(requester, region.as_deref(), self.transport.clone());
                let client = Arc::new(client.map_err(explain)?);
                clients.retain(|made| made.requester != requester);
                clients.push(RegionalClient { requester, region, client: Arc::clone(&client) });
                client
            }
        };
        if requester == Requester::Signed {
            client.load_credentials().await.map_err(explain)?;
        }
        Ok(client)
    }
}

/// The entity tag in quotes, which some listings leave off.
pub(super) fn validator_of(meta: &ObjectMeta) -> String {
    meta.e_tag.as_ref().map(|tag| format!("\"{}\"", tag.trim_matches('"'))).unwrap_or_default()
}

pub(super) fn key_of(address: &Address) -> Result<Path, Failure> {
    Path::parse(address.key()).map_err(|_| Failure::Fatal("its key has an empty or relative part".into()))
}

fn cause_of_type<T: std::error::Error + 'static>(error: &object_store::Error) -> Option<&T> {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref())
}

fn status_of(error: &object_store::Error) -> Option<u16> {
    Some(cause_of_type::<RetryError>(error)?.status()?.as_u16())
}

fn failure(error: &object_store::Error, settings: &BucketSettings) -> Failure {
    if let Some(own) = cause_of_type::<Failure>(error) {
        return own.clone();
    }
    if let Some(connection) = cause_of_type(error) {
        return Failure::of_connection(connection);
    }
    let request = cause_of_type::<RetryError>(error);
    // Bodies of refusals repeat the credentials, so only the code is kept.
    let code = request.and_then(|request| request.body()?.split_once("<Code>")?.1.split_once('<'));
    let code = code.map(|(code, _)| code);
    let status = request.and_then(RetryError::status);
    let cause = match (status, code) {
        (Some(status), Some(code)) => format!("the store answers {status} ({code:.60})"),
        (Some(status), None) => format!("the store answers {status}"),
        (None, _) => settings.redact(&root_cause(error)),
    };
    match (error, status_of(error)) {
        (object_store::Error::Precondition { .. } | object_store::Error::AlreadyExists { .. }, _) => {
            Failure::Changed
        }
        (object_store::Error::NotFound { .. }, _) | (_, Some(404)) => Failure::Absent,
        (_, Some(416)) => Failure::PastEnd(None),
        (_, Some(401 | 403)) => Failure::Refused(cause),
        // The reply to a HEAD request has no body, and so no code.
        (_, Some(400)) if code.is_none_or(|code| BAD_CREDENTIALS.contains(&code)) => Failure::Refused(cause),
        _ => Failure::Fatal(cause),
    }
}
