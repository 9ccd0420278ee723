//! A collection's decoded chunks as plain Zarr over HTTP, and a page on which to look at them.
//!
//! ```no_run
//! use gribzarr::parallel::Unmonitored;
//! use gribzarr::serve::{Server, Settings};
//!
//! let reader = gribzarr::collection::open(&["gfs/".into()], &Default::default(), &Unmonitored)?;
//! let server = Server::start(reader, &Settings::default(), |error| eprintln!("{error}"))?;
//! println!("xr.open_zarr({:?})", server.url());
//! # Ok::<(), gribzarr::Error>(())
//! ```

mod access;
mod chunks;
mod respond;
mod views;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use access::Access;
use chunks::Chunks;
use clap::Args;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use respond::Site;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;
pub use views::V2_FOLDER;

use crate::read::Reader;
use crate::{Error, Result, parallel};

const DEFAULT_PORT: u16 = 8000;
/// Later clients wait their turn. This leaves room for GRIB files under the usual limit of 1024.
const MAX_CONNECTIONS: usize = 900;
/// A connection that asks for nothing for this long is closed.
const IDLE: Duration = Duration::from_secs(30);
/// The most that is buffered of a request's head, and of a response beyond one piece.
const CONNECTION_BUFFER: usize = 32 << 10;
/// Threads for reads, which may wait on a network. They decode on the pool.
const READERS: usize = 32;
const MAX_NETWORK_THREADS: usize = 4;

/// Where a server listens, and whom it answers.
#[derive(Clone, Debug, Args)]
pub struct Settings {
    /// The port; 0 picks a free one
    #[arg(long, short, default_value_t = DEFAULT_PORT)]
    pub port: u16,
    /// The address to listen on. Anyone who can reach it can read the data; 0.0.0.0 is every address
    #[arg(long, alias = "bind", value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    pub host: IpAddr,
    /// Answer requests for this host name too, as a proxy in front may need
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// Let pages from this origin read the data, such as `http://localhost:5173`; alone, from any
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', num_args = 0..=1, default_missing_value = "*")]
    pub cors: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            port: DEFAULT_PORT,
            host: Ipv4Addr::LOCALHOST.into(),
            allow_host: Vec::new(),
            cors: Vec::new(),
        }
    }
}

fn address(text: &str) -> Result<IpAddr> {
    let text = text.trim().trim_matches(['[', ']']);
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.parse().map_err(|_| Error::usage("give localhost or one of this machine's IP addresses"))
}

/// A running server. Dropping it stops it.
pub struct Server {
    address: SocketAddr,
    runtime: Option<Runtime>,
}

impl Server {
    /// Starts serving on threads of its own. `log` hears of each read that fails.
    pub fn start(
        reader: impl Into<Arc<Reader>>,
        settings: &Settings,
        log: impl Fn(&Error) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (reader, access) = (reader.into(), Access::new(settings)?);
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
                Error::io(&format!("listen on {wanted}"), format!("{error}; --port 0 picks a free port"))
            })?
        };
        let chunks = Arc::new(Chunks::new(Arc::clone(&reader), Box::new(log)));
        runtime.spawn(accept(listener, Arc::new(Site { reader, access, chunks })));
        Ok(Self { address, runtime: Some(runtime) })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of the front page and of the Zarr v3 store, as seen from this machine.
    pub fn url(&self) -> String {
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

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is out of descriptors until a connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        // A response's head goes out before its body, which must not wait for the acknowledgement.
        stream.set_nodelay(true).ok();
        let site = Arc::clone(&site);
        tokio::spawn(async move {
            let service = service_fn(|request| async {
                Ok::<_, Infallible>(site.respond(request.into_parts().0).await)
            });
            let mut builder = http1::Builder::new();
            builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(CONNECTION_BUFFER);
            // A client that leaves, or speaks no HTTP, is no failure of ours.
            builder.serve_connection(TokioIo::new(stream), service).await.ok();
            drop(place);
        });
    }
}
