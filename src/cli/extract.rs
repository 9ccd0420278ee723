//! `gribzarr extract`.

use std::io::{self, IsTerminal};

use clap::Args;

use super::{Input, Progress, print, warn_of_problems};
use crate::extract::{Destination, extract};
use crate::{Error, Result};

/// Copy chosen fields into a new GRIB file
#[derive(Args)]
#[command(after_help = "Examples:
  gribzarr extract gfs.t00z.pgrb2.0p25.f006 --match ':[UV]GRD:10 m above' -o wind.grib2
  gribzarr extract gfs.gribzarr --variables t --levels 500,850 --steps 0..24 -o t.grib2")]
pub(super) struct Extract {
    /// The GRIB file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: String,
    /// Replace the output if it exists and is not a source
    #[arg(long, alias = "force")]
    overwrite: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

impl Extract {
    pub(super) fn run(&self) -> Result<()> {
        let (mut stdout, is_piped) = (io::stdout(), self.output == "-");
        if is_piped && (stdout.is_terminal() || self.json) {
            return Err(Error::usage("with -o -, send the output to a file or a pipe, and leave out --json"));
        }
        let reader = self.input.open()?;
        let output = if is_piped {
            Destination::Stream(&mut stdout)
        } else {
            Destination::File { path: &self.output, overwrite: self.overwrite }
        };
        let extracted = extract(&reader, output, &Progress::new())?;
        if !is_piped {
            print(&extracted, self.json)?;
        }
        warn_of_problems(&reader)
    }
}
