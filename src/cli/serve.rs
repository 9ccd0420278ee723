//! `gribzarr serve`.

use std::fmt::{self, Display};

use clap::Args;
use serde::Serialize;

use super::{Input, print, tell, warn_of_problems};
use crate::Result;
use crate::serve::{Server, Settings, V2_FOLDER};

/// Offer decoded chunks as plain Zarr over HTTP, with a page on which to look at them
#[derive(Args)]
#[command(after_help = "Examples:
  gribzarr serve gfs.gribzarr
  gribzarr serve 'hrrr/*.grib2' --port 8080 --cors http://localhost:5173")]
pub(super) struct Serve {
    #[command(flatten)]
    settings: Settings,
    /// Report the URLs as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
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
    pub(super) fn run(&self) -> Result<()> {
        let reader = self.input.open()?;
        warn_of_problems(&reader)?;
        let server = Server::start(reader, &self.settings, |error| tell(format_args!("error: {error}")))?;
        print(&Addresses { url: server.url(), v2_url: format!("{}/{V2_FOLDER}", server.url()) }, self.json)?;
        // There is nothing to tidy up, so a signal may simply end the process.
        loop {
            std::thread::park();
        }
    }
}
