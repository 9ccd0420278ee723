//! `gribzarr ls`.

use std::io::{self, Write};

use clap::Args;

use super::{Input, output_error, warn_of_problems};
use crate::Result;
use crate::inventory::{Filter, Filters};

/// List fields, one a line, as NOAA's .idx files do
#[derive(Args)]
#[command(after_help = "Example:
  gribzarr ls gfs.t00z.pgrb2.0p25.f006 --match ':TMP:2 m'")]
pub(super) struct Ls {
    #[command(flatten)]
    input: Input,
}

impl Ls {
    pub(super) fn run(&self) -> Result<()> {
        let (reader, mut out) = (self.input.open()?, io::BufWriter::new(io::stdout().lock()));
        reader.list(&Filter::new(&Filters::default())?, &mut |field| {
            writeln!(out, "{}", field.listing.line()).map_err(output_error)
        })?;
        out.flush().map_err(output_error)?;
        warn_of_problems(&reader)
    }
}
