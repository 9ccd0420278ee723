//! `gribzarr export`.

use clap::Args;

use super::{Input, Progress, print, warn_of_problems};
use crate::export::{self, ExportOptions};
use crate::{Error, Result};

/// Write references to the GRIB files for kerchunk or Icechunk
#[derive(Args)]
#[command(override_usage = "gribzarr export [OPTIONS] <SOURCE>... [-o] <OUT>")]
#[command(after_help = "OUT is the local file or folder to write. Nothing but an earlier export is replaced.

Example:
  gribzarr export gfs.gribzarr gfs.parquet --format kerchunk-parquet
  gribzarr export gfs.gribzarr gfs.json --rewrite-prefix /data/gfs s3://my-bucket/gfs
  python -c 'import xarray as xr; print(xr.open_dataset(\"gfs.parquet\", engine=\"kerchunk\"))'")]
pub(super) struct Export {
    #[command(flatten)]
    options: ExportOptions,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    ends: Ends,
}

/// The sources and the output, which follows them or `-o`.
#[derive(Args)]
pub(super) struct Ends {
    /// The output, if it is not the last argument
    #[arg(short, long, value_name = "OUT")]
    output: Option<String>,
    #[command(flatten)]
    input: Input,
}

impl Ends {
    pub(super) fn split(self) -> Result<(Input, String)> {
        let Self { output, mut input } = self;
        match output.or_else(|| input.sources.pop()) {
            Some(output) if !input.sources.is_empty() => Ok((input, output)),
            _ => Err(Error::usage("give an index or GRIB sources, and then the output")),
        }
    }
}

impl Export {
    pub(super) fn run(mut self) -> Result<()> {
        let (input, output) = self.ends.split()?;
        self.options.format_for(output.as_ref())?;
        self.options.container_options.clone_from(&input.options.storage_options);
        let reader = input.open()?;
        warn_of_problems(&reader)?;
        let report = export::write(&reader, &output, &self.options, &Progress::new())?;
        print(&report, self.json)
    }
}
