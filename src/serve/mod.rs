//! A collection's decoded chunks as plain Zarr over HTTP, and a page on which to look at them.

mod access;
mod chunks;
mod respond;
mod views;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use access::AccessRules;
use chunks::Chunks;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use respond::Site;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{self, Runtime};
pub(crate) use views::V2_FOLDER;

use crate::read::Reader;
use crate::{Error, Result, parallel};

/// Later clients wait their turn.
const MAX_CONNECTIONS: usize = 900;
/// The file descriptors that connections leave to reads, unless that is over a third of those there are.
#[cfg(unix)]
const DESCRIPTORS_FOR_READS: usize = 3 * READERS;
/// A connection that asks for nothing for this long is closed.
const IDLE: Duration = Duration::from_secs(30);
/// The most that is buffered of a request's head, and of a response beyond one piece.
const CONNECTION_BUFFER: usize = 32 << 10;
/// Threads for reads, which may wait on a network. They decode on the pool.
const READERS: usize = 32;
/// How soon a server that is full looks again for room.
const ACCEPT_WAIT: Duration = Duration::from_millis(5);
const MAX_NETWORK_THREADS: usize = 4;

/// Where a server listens, and whom it answers.
#[derive(Clone, Debug)]
pub(crate) struct ServeSettings {
    /// The port; 0 picks a free one.
    pub port: u16,
    /// The address to listen on.
    pub host: IpAddr,
    /// The host names that are answered besides those of loopback.
    pub allow_host: Vec<String>,
    /// The origins whose pages may read the data; `*` is any.
    pub cors: Vec<String>,
}

/// A running server. Dropping it stops it.
pub(crate) struct Server {
    address: SocketAddr,
    runtime: Option<Runtime>,
}

impl Server {
    /// Starts serving on threads of its own. `log` hears of each read that fails.
    pub(crate) fn start(
        reader: impl Into<Arc<Reader>>,
        settings: &ServeSettings,
        log: impl Fn(&Error) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (reader, access) = (reader.into(), AccessRules::new(settings)?);
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(parallel::threads()?.min(MAX_NETWORK_THREADS))
            .max_blocking_threads(READERS)
            .thread_name("gribzarr-serve")
            .enable_all()
            .build()
            .map_err(|error| Error::io("start threads", error))?;
        let wanted = SocketAddr::new(settings.host, settings.port);
        let (listener, address) = {
            let _context = runtime.enter();
            listen(wanted).map_err(|error| {
                let advice = format!("{error}; --port 0 picks a free port");
                Error::io(&format!("listen on {wanted}"), advice).caused_by(error)
            })?
        };
        let chunks = Arc::new(Chunks::new(Arc::clone(&reader), Box::new(log)));
        runtime.spawn(accept(listener, Arc::new(Site { reader, access, chunks })));
        Ok(Self { address, runtime: Some(runtime) })
    }

    /// The URL of the front page and of the Zarr v3 store, as seen from this machine.
    pub(crate) fn url(&self) -> String {
        let host = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            host => host,
        };
        format!("http://{}", SocketAddr::new(host, self.address.port()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A read that waits on a network must not hold up the end.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn listen(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let two servers share a port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    // The default backlog of 128 would make some of 200 clients that arrive together wait a second.
    Ok((socket.listen(MAX_CONNECTIONS as u32)?, address))
}

/// How many connections to serve at once. If they took every descriptor, no read could open a file.
fn connection_limit() -> usize {
    #[cfg(unix)]
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        // The standard streams, the listener and the runtime have about this many.
        const IN_USE: usize = 16;
        let free = usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(IN_USE);
        return (free - DESCRIPTORS_FOR_READS.min(free / 3)).clamp(1, MAX_CONNECTIONS);
    }
    MAX_CONNECTIONS
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    // Each connection holds a clone, so the count of those is the number that are open.
    let places = Arc::new(());
    let is_full = |places: &Arc<()>| Arc::strong_count(places) > connection_limit();
    loop {
        // Accepting fails if the process is out of descriptors, until a read or a connection ends.
        let accepted = if is_full(&places) { None } else { listener.accept().await.ok() };
        let Some((stream, _)) = accepted else {
            tokio::time::sleep(ACCEPT_WAIT).await;
            continue;
        };
        let place = Arc::clone(&places);
        // A response's head goes out before its body, which must not wait for the acknowledgement.
        stream.set_nodelay(true).ok();
        let site = Arc::clone(&site);
        tokio::spawn(async move {
            let service = service_fn(|request| async {
                let mut response = site.respond(request.into_parts().0).await;
                // Others may be waiting to connect, so this client may not keep its place while it is idle.
                if is_full(&place) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            });
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(CONNECTION_BUFFER);
            // A client that leaves, or speaks no HTTP, is no failure of ours.
            builder.serve_connection(TokioIo::new(stream), service).await.ok();
            drop(place);
        });
    }
}
