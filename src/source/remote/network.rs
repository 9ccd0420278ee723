//! What all requests of a process share: the runtime, the connections, and a limit on how many fly.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use reqwest::{Client, Proxy, redirect};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::cache::Cache;
use super::options::Connections;
use crate::source::lock;
use crate::source::per_process::PerProcess;
use crate::{Error, Result, parallel};

/// Requests in flight at once: a point of a complex field takes four, and 64 fields are read together.
pub(super) const MAX_REQUESTS: usize = 256;
const MAX_IO_THREADS: usize = 8;
/// Shorter than the time after which S3 closes an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// How often a wait looks whether it is still wanted.
const STOP_INTERVAL: Duration = Duration::from_millis(100);

const KNOWN_SERVERS: usize = 256;
/// An object store's, which stands in until a server has answered.
const USUAL_LATENCY: Duration = Duration::from_millis(30);

static NETWORK: PerProcess<Network> = PerProcess::new();

struct Network {
    runtime: OnceLock<Result<Runtime>>,
    clients: Mutex<HashMap<(Connections, bool), Client>>,
    requests: Semaphore,
    servers: Cache<String, Arc<Server>>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            runtime: OnceLock::new(),
            clients: Mutex::default(),
            requests: Semaphore::new(affordable_requests()),
            servers: Cache::new(KNOWN_SERVERS),
        }
    }
}

/// Each request takes a connection, and half of the limit on open files is left to the program.
fn affordable_requests() -> usize {
    #[cfg(unix)]
    if let Some(files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return (files / 2).clamp(1, MAX_REQUESTS as u64) as usize;
    }
    MAX_REQUESTS
}

/// What replies have shown of a server or bucket.
pub(super) struct Server {
    pub(super) honours_ranges: AtomicBool,
    /// The shortest wait for a reply, in microseconds: longer ones include queues and handshakes.
    quickest: AtomicU64,
}

impl Server {
    pub(super) fn at(root: &str) -> Arc<Self> {
        let unknown = Self { honours_ranges: false.into(), quickest: u64::MAX.into() };
        NETWORK.get().servers.keep(root.to_owned(), Arc::new(unknown), 1)
    }

    pub(super) fn note_wait(&self, wait: Duration) {
        self.quickest.fetch_min(wait.as_micros() as u64, Relaxed);
    }

    pub(super) fn latency(&self) -> Duration {
        match self.quickest.load(Relaxed) {
            u64::MAX => USUAL_LATENCY,
            quickest => Duration::from_micros(quickest),
        }
    }
}

/// Runs `work` on this thread, while the runtime's threads drive its connections.
pub(super) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let start = || {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_IO_THREADS);
        let built = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("gribzarr-io")
            .enable_all()
            .build();
        built.map_err(|error| Error::io("start threads", error))
    };
    let _context = NETWORK.get().runtime.get_or_init(start).as_ref().map_err(Clone::clone)?.enter();
    let mut work = std::pin::pin!(work);
    loop {
        // Unlike the runtime's own `block_on`, this does not panic if the caller is itself a task.
        match futures::executor::block_on(unconstrained(timeout(STOP_INTERVAL, &mut work))) {
            Ok(outcome) => return outcome,
            Err(_) => parallel::check_stop()?,
        }
    }
}

/// Waits until another request may start.
pub(super) async fn turn() -> Option<SemaphorePermit<'static>> {
    NETWORK.get().requests.acquire().await.ok()
}

/// The client for `https` URLs, or else one that spares the time it takes to load certificates.
pub(super) fn client(settings: &Connections, secure: bool) -> Result<Client, Failure> {
    let secure = secure || settings.proxy.is_some();
    let mut clients = lock(&NETWORK.get().clients);
    if let Some(client) = clients.get(&(settings.clone(), secure)) {
        return Ok(client.clone());
    }
    // This fails only if the program has chosen a provider already.
    #[expect(deprecated, reason = "the other provider builds a large C library")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let mut builder = Client::builder()
        .http1_only()
        .redirect(redirect::Policy::none())
        .user_agent(&settings.user_agent)
        .read_timeout(settings.timeout)
        .connect_timeout(settings.connect_timeout)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tls_danger_accept_invalid_certs(!settings.verify_certificates);
    if !secure {
        builder = builder.tls_certs_only([]);
    }
    if let Some(proxy) = &settings.proxy {
        builder = builder
            .proxy(Proxy::all(proxy).map_err(|_| Failure::Fatal("the proxy's URL is malformed".into()))?);
    }
    let client = builder.build().map_err(|error| Failure::Fatal(root_cause(&error)))?;
    clients.insert((settings.clone(), secure), client.clone());
    Ok(client)
}

/// The innermost cause. Outer ones quote the URL, which may be signed.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

/// A server's answer to a request for a range.
pub(super) struct Reply {
    /// The offset of the body, or `None` if the server ignored the range and sends the whole file.
    pub(super) start: Option<u64>,
    /// The size of the file, if the server says.
    pub(super) size: Option<u64>,
    pub(super) validator: String,
    pub(super) body: BoxStream<'static, Result<Bytes, Failure>>,
}

/// Why a request failed. No text holds credentials.
#[derive(Debug)]
pub(super) enum Failure {
    /// There is no such file.
    Absent,
    /// The file is not the version that was asked for.
    Changed,
    /// The range starts past the end of the file, whose size may be given.
    PastEnd(Option<u64>),
    /// The server wants other credentials.
    Refused(String),
    /// Another attempt may succeed.
    Passing {
        cause: String,
        /// How many retries it uses up.
        cost: u32,
        /// How long the server asks to be left alone.
        wait: Duration,
    },
    /// A server that ignores ranges sends more than can be kept.
    TooLarge,
    Fatal(String),
}

impl Failure {
    pub(super) fn passing(cause: impl Into<String>, cost: u32) -> Self {
        Self::Passing { cause: cause.into(), cost, wait: Duration::ZERO }
    }

    /// A stall has taken long already, so it is retried less often.
    pub(super) fn stalled() -> Self {
        Self::passing("the server stalled, and the request timed out", 4)
    }
}
