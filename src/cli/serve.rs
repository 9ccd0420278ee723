//! `gribzarr serve`.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr};

use clap::Args;
use serde::Serialize;

use super::{Input, print, tell, warn_of_problems};
use crate::serve::{ServeSettings, Server, V2_FOLDER};
use crate::{Error, Result};

/// Offer decoded chunks as plain Zarr over HTTP, with a page on which to look at them
#[derive(Args)]
#[command(after_help = "Examples:
  gribzarr serve gfs.gribzarr
  gribzarr serve 'hrrr/*.grib2' --port 8080 --cors http://localhost:5173")]
pub(super) struct Serve {
    /// The port; 0 picks a free one
    #[arg(long, short, default_value_t = 8000)]
    port: u16,
    /// The address to listen on. Anyone who can reach it can read the data; 0.0.0.0 is every address
    #[arg(long, alias = "bind", value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    host: IpAddr,
    /// Answer requests for this host name too, as a proxy in front may need
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Let pages from this origin read the data, such as `http://localhost:5173`; alone, from any
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', num_args = 0..=1, default_missing_value = "*")]
    cors: Vec<String>,
    /// Report the URLs as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

fn address(text: &str) -> Result<IpAddr> {
    let text = text.trim().trim_matches(['[', ']']);
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.parse().map_err(|_| Error::usage("give localhost or one of this machine's IP addresses"))
}

#[derive(Serialize)]
struct Addresses {
    url: String,
    v2_url: String,
}

impl Display for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Front page and Zarr v3:  {}", self.url)?;
        writeln!(f, "Zarr v2:                 {}", self.v2_url)?;
        writeln!(f, "Ctrl-C stops the server.")
    }
}

impl Serve {
    pub(super) fn run(self) -> Result<()> {
        let Self { port, host, allow_host, cors, json, input } = self;
        let settings = ServeSettings { port, host, allow_host, cors };
        let reader = input.open()?;
        warn_of_problems(&reader)?;
        let server = Server::start(reader, &settings, |error| tell(format_args!("error: {error}")))?;
        print(&Addresses { url: server.url(), v2_url: format!("{}/{V2_FOLDER}", server.url()) }, json)?;
        // There is nothing to tidy up, so a signal may simply end the process.
        loop {
            std::thread::park();
        }
    }
}
