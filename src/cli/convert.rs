//! `gribzarr convert`.

use std::fmt::{self, Display};

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};
use indicatif::HumanBytes;
use serde::Serialize;

use super::export::SourcesAndOutput;
use super::{Progress, print, warn_of_problems};
use crate::Result;
use crate::convert::{ChunkCompression, ConvertReport, ConvertSettings, Lengths, Memory, Preset, convert};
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
    /// What the chunks should suit
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    preset: Preset,
    /// Chunk lengths that replace the preset's, such as time=24,latitude=100,longitude=all
    #[arg(long, value_name = "DIM=N,...")]
    chunks: Vec<Lengths>,
    /// Shard lengths, in elements, each a multiple of the chunk's; others are one chunk long
    #[arg(long, value_name = "DIM=N,...")]
    shards: Vec<Lengths>,
    /// zstd or gzip, with an optional level, or none
    #[arg(long, value_name = "CODEC[:LEVEL]", default_value_t)]
    compression: ChunkCompression,
    /// The most memory to use for values, such as 500MB or 8GiB
    #[arg(long, value_name = "SIZE", default_value_t)]
    memory: Memory,
    /// Replace an earlier conversion at the output. Nothing else is ever replaced
    #[arg(long)]
    overwrite: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    paths: SourcesAndOutput,
}

impl ValueEnum for Preset {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Maps, Self::TimeSeries]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Maps => PossibleValue::new("maps").alias("map").help("One whole field in each chunk"),
            Self::TimeSeries => PossibleValue::new("time-series")
                .aliases(["timeseries", "time_series"])
                .help("Many times of a small tile in each chunk, gathered into shards"),
        })
    }
}

#[derive(Serialize)]
struct Outcome {
    output: String,
    #[serde(flatten)]
    report: ConvertReport,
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
        let Self { preset, chunks, shards, compression, memory, overwrite, json, paths } = self;
        let settings = ConvertSettings { preset, chunks, shards, compression, memory, overwrite };
        let (input, output) = paths.split()?;
        let reader = input.open()?;
        warn_of_problems(&reader)?;
        let report = convert(&reader, &to_path(&output), &settings, &Progress::new())?;
        print(&Outcome { output, report }, json)
    }
}
