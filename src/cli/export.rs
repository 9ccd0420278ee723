//! `gribzarr export`.

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{Input, Progress, print, warn_of_problems};
use crate::export::{self, ExportOptions, Format};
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
    /// What to write (the default follows OUT's ending: .json, .parquet or .icechunk)
    #[arg(long, ignore_case = true, value_parser = formats())]
    format: Option<Format>,
    /// Refer to the files under OLD as under NEW; may be repeated
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"])]
    rewrite_prefix: Vec<String>,
    /// The version of Zarr's metadata in kerchunk-json (the default is 2)
    #[arg(long, value_name = "2|3")]
    zarr_format: Option<u8>,
    /// Trust the index, and do not check that each file is unchanged
    #[arg(long)]
    no_check: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    paths: SourcesAndOutput,
}

fn formats() -> impl TypedValueParser<Value = Format> {
    let names = PossibleValuesParser::new([
        PossibleValue::new("kerchunk-json").help("One file, which readers load whole"),
        PossibleValue::new("kerchunk-parquet").help("A folder, which readers load in pieces"),
        PossibleValue::new("icechunk").help("A repository of virtual chunks"),
    ]);
    names.try_map(|name| name.parse::<Format>())
}

/// The sources and the output, which follows them or `-o`.
#[derive(Args)]
pub(super) struct SourcesAndOutput {
    /// The output, if it is not the last argument
    #[arg(short, long, value_name = "OUT")]
    output: Option<String>,
    #[command(flatten)]
    input: Input,
}

impl SourcesAndOutput {
    pub(super) fn split(self) -> Result<(Input, String)> {
        let Self { output, mut input } = self;
        match output.or_else(|| input.sources.pop()) {
            Some(output) if !input.sources.is_empty() => Ok((input, output)),
            _ => Err(Error::usage("give an index or GRIB sources, and then the output")),
        }
    }
}

impl Export {
    pub(super) fn run(self) -> Result<()> {
        let (input, output) = self.paths.split()?;
        let (pairs, _) = self.rewrite_prefix.as_chunks();
        let options = ExportOptions {
            format: self.format,
            rewrite_prefix: pairs.iter().cloned().map(|[old, new]| (old, new)).collect(),
            zarr_format: self.zarr_format,
            no_check: self.no_check,
        };
        // A mistake here should not have to wait for a scan.
        options.format_for(output.as_ref())?;
        let reader = input.open()?;
        warn_of_problems(&reader)?;
        let report = export::write(&reader, &output, &options, &Progress::new())?;
        print(&report, self.json)
    }
}
