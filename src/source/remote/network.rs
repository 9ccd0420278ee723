//! What all requests of a process share: the runtime, the connections, and what is known of each host.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use reqwest::{Certificate, Client, ClientBuilder, Proxy, redirect};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::failure::{Failure, root_cause};
use super::host::{Host, RequestTurn};
use super::options::Connections;
use crate::source::{Cache, PerProcess, lock};
use crate::{Error, Result, parallel};

/// Requests in flight at once: a point of a complex field takes four, and 64 fields are read together.
pub(super) const MAX_REQUESTS: usize = 256;
const MAX_IO_THREADS: usize = 8;
/// Shorter than the time after which S3 closes an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// How often a wait checks for Ctrl-C.
const STOP_INTERVAL: Duration = Duration::from_millis(25);
const KNOWN_HOSTS: u64 = 256;
/// The variables by which users name their own authorities to OpenSSL, requests, curl and boto3.
const CA_VARIABLES: [&str; 4] = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"];

static NETWORK: PerProcess<Network> = PerProcess::new();

struct Network {
    runtime: OnceLock<Result<Runtime>>,
    clients: Mutex<HashMap<ClientKey, Client>>,
    connections: Semaphore,
    hosts: Cache<String, Arc<Host>>,
}

/// A client's settings, and whether it speaks TLS.
type ClientKey = (Connections, bool);

impl Default for Network {
    fn default() -> Self {
        Self {
            runtime: OnceLock::new(),
            clients: Mutex::default(),
            connections: Semaphore::new(affordable_connections()),
            hosts: Cache::new(KNOWN_HOSTS),
        }
    }
}

/// Half of the limit on open files is left to the program.
fn affordable_connections() -> usize {
    #[cfg(unix)]
    if let Some(files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return (files / 2).clamp(1, MAX_REQUESTS as u64) as usize;
    }
    MAX_REQUESTS
}

/// The host at `root`, which is a URL's scheme and host.
pub(super) fn host(root: &str) -> Arc<Host> {
    let hosts = &NETWORK.get().hosts;
    hosts.get(root).unwrap_or_else(|| hosts.get_or_insert(root.to_owned(), Arc::new(Host::new(root)), 1))
}

/// Closes the idle connections. Requests in flight go on, and later ones connect again.
pub(super) fn disconnect() {
    lock(&NETWORK.get().clients).clear();
}

/// Waits until the process may use another connection.
pub(super) async fn connection() -> Option<SemaphorePermit<'static>> {
    NETWORK.get().connections.acquire().await.ok()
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

/// The bundles of authorities that the environment names.
pub(super) fn ca_files_of_environment() -> Vec<String> {
    let files = CA_VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    files.filter(|file| std::path::Path::new(file).is_file()).collect()
}

/// The client for URLs with `scheme`. One for plain HTTP spares the time it takes to load certificates.
pub(super) fn client(settings: &Connections, scheme: &str) -> Result<Client, Failure> {
    if scheme != "https" && !settings.allow_http {
        return Err(Failure::Fatal(
            "its URL is not https, which the storage option allow_http forbids".into(),
        ));
    }
    let key = (settings.clone(), scheme == "https" || settings.proxy.is_some());
    let mut clients = lock(&NETWORK.get().clients);
    if let Some(client) = clients.get(&key) {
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
    builder = if key.1 { with_authorities(builder, settings)? } else { builder.tls_certs_only([]) };
    if let Some(proxy) = &settings.proxy {
        builder = builder
            .proxy(Proxy::all(proxy).map_err(|_| Failure::Fatal("the proxy's URL is malformed".into()))?);
    }
    let client = builder.build().map_err(|error| Failure::Fatal(root_cause(&error)))?;
    clients.insert(key, client.clone());
    Ok(client)
}

/// Trusts the user's bundle alone, or else the system's authorities, the environment's and Mozilla's.
fn with_authorities(builder: ClientBuilder, settings: &Connections) -> Result<ClientBuilder, Failure> {
    if let Some(file) = &settings.ca_bundle {
        return Ok(builder.tls_certs_only(read_bundle(file)?));
    }
    let mut authorities = built_in_authorities();
    for file in &settings.added_ca_files {
        authorities.extend(read_bundle(file)?);
    }
    Ok(builder.tls_certs_merge(authorities))
}

/// Mozilla's list, without which a slim container could reach no server.
fn built_in_authorities() -> Vec<Certificate> {
    webpki_root_certs::TLS_SERVER_ROOT_CERTS
        .iter()
        .filter_map(|der| Certificate::from_der(der).ok())
        .collect()
}

fn read_bundle(file: &str) -> Result<Vec<Certificate>, Failure> {
    let fault = |cause: &dyn std::fmt::Display| Failure::Fatal(format!("the CA bundle {file}: {cause}"));
    let text = std::fs::read(file).map_err(|error| fault(&error))?;
    let certificates = Certificate::from_pem_bundle(&text).ok().filter(|found| !found.is_empty());
    certificates.ok_or_else(|| fault(&"it is not a file of PEM certificates"))
}

/// A server's answer to a request for a range.
pub(super) struct Reply {
    /// The offset of the body, or `None` if the server ignored the range and sends the whole file.
    pub(super) start: Option<u64>,
    /// The size of the file, if the server says.
    pub(super) size: Option<u64>,
    pub(super) validator: String,
    /// A bucket's own name for this version, which Google's conditional writes need.
    pub(super) generation: Option<String>,
    pub(super) body: BoxStream<'static, Result<Bytes, Failure>>,
    pub(super) turn: Option<RequestTurn>,
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_built_in_authorities_are_usable() {
        let authorities = super::built_in_authorities();
        assert!(authorities.len() > 100);
        super::client(&super::Connections::default(), "https").unwrap();
        reqwest::Client::builder().tls_certs_only(authorities).build().unwrap();
    }
}
