//! `gribzarr convert`.

use std::fmt::{self, Display};

use clap::Args;
use indicatif::HumanBytes;
use serde::Serialize;

use super::export::Ends;
use super::{Progress, print, warn_of_problems};
use crate::Result;
use crate::convert::{Report, Settings, convert};
use crate::report::count;
use crate::source::to_path;

/// Write an ordinary Zarr v3 store, which needs no plug-in to read
#[derive(Args)]
#[command(override_usage = "gribzarr convert [OPTIONS] <SOURCE>... [-o] <OUT>")]
#[command(
    after_help = "OUT is a new or empty folder. After an interruption, the same command goes on where it stopped.

Examples:
  gribzarr convert gfs.gribzarr gfs.zarr --variables t2m,u10,v10
  gribzarr convert era5/ era5.zarr --preset time-series --memory 8GiB
  gribzarr convert hrrr/ hrrr.zarr --chunks y=256,x=256 --shards y=all,x=all --compression zstd:9"
)]
pub(super) struct Convert {
    #[command(flatten)]
    settings: Settings,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    ends: Ends,
}

#[derive(Serialize)]
struct Outcome {
    output: String,
    #[serde(flatten)]
    report: Report,
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { output, report } = self;
        if report.was_complete {
            return writeln!(f, "{output} already holds this conversion");
        }
        let variables = count(report.variables.len() as u64, "variable");
        writeln!(f, "Wrote {variables} to {output}: {}", HumanBytes(report.bytes))?;
        if report.kept > 0 {
            let files = count(report.kept + report.written, "file");
            writeln!(f, "An earlier run had finished {} of {files}", report.kept)?;
        }
        Ok(())
    }
}

impl Convert {
    pub(super) fn run(self) -> Result<()> {
        let (input, output) = self.ends.split()?;
        let reader = input.open()?;
        warn_of_problems(&reader)?;
        let report = convert(&reader, &to_path(&output), &self.settings, &Progress::new())?;
        print(&Outcome { output, report }, self.json)
    }
}
