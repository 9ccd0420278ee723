//! `gribzarr export`.

use clap::Args;

use super::{Input, Progress, print, warn_of_problems};
use crate::export::{self, ExportOptions};
use crate::{Error, Result};

/// Write references to the GRIB files for kerchunk or Icechunk
#[derive(Args)]
#[command(override_usage = "gribzarr export [OPTIONS] <SOURCE>... <OUT>")]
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
    input: Input,
}

impl Export {
    pub(super) fn run(mut self) -> Result<()> {
        let output = self.input.sources.pop().filter(|_| !self.input.sources.is_empty());
        let output =
            output.ok_or_else(|| Error::usage("give an index or GRIB sources, and then the output"))?;
        self.options.format_for(output.as_ref())?;
        self.options.container_options.clone_from(&self.input.options.storage_options);
        let reader = self.input.open()?;
        warn_of_problems(&reader)?;
        let report = export::write(&reader, &output, &self.options, &Progress::new())?;
        print(&report, self.json)
    }
}
