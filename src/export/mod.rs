//! A collection as references that other Zarr tools open: kerchunk's JSON and Parquet, and Icechunk.
//!
//! `survey` reads the index once and notes each chunk's bytes in a `spool`. A [`Plan`] then hands
//! them to a writer in order. `docs/export.md` gives the formats, which every later release must open.

mod json;
mod metadata;
mod output;
mod parquet;
mod paths;
mod plan;
mod spool;
mod survey;

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use clap::{Args, ValueEnum};
use output::Staging;
pub use plan::{Chunk, Plan};
use serde::{Deserialize, Serialize};

use crate::extract::destination;
use crate::parallel::Monitor;
use crate::read::Reader;
use crate::report::count;
use crate::source::to_path;
use crate::{Error, Result};

/// The key that marks an export as gribzarr's own, and so as safe to replace.
pub const MARK: &str = "gribzarr_export";

/// What an export is written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// One file, which readers load whole
    KerchunkJson,
    /// A folder, which readers load in pieces
    KerchunkParquet,
    /// A repository of virtual chunks
    Icechunk,
}

/// What steers an export: the command's flags, which are also Python's keyword arguments.
#[derive(Clone, Debug, Default, Deserialize, Args)]
#[serde(default, deny_unknown_fields)]
pub struct ExportOptions {
    /// What to write (the default follows OUT's ending: .json, .parquet or .icechunk)
    #[arg(long, value_enum, ignore_case = true)]
    pub format: Option<Format>,
    /// Refer to the files under OLD as under NEW; may be repeated
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"])]
    pub rewrite_prefix: Vec<String>,
    /// The version of Zarr's metadata in kerchunk-json (the default is 2)
    #[arg(long, value_name = "2|3")]
    pub zarr_format: Option<u8>,
    /// Trust the index, and do not check that each file is unchanged
    #[arg(long)]
    pub no_check: bool,
    /// Where Icechunk's containers find their region and endpoint. No other setting is kept.
    #[arg(skip)]
    pub container_options: Vec<(String, String)>,
}

/// What an export holds.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Where it is.
    pub output: String,
    /// What it is written as.
    pub format: Format,
    /// Its data variables.
    pub variables: usize,
    /// The fields that it refers to.
    pub references: u64,
    /// The fields that it holds itself, since no short range of a file does.
    pub stored: u64,
    /// Their size.
    pub stored_bytes: u64,
    /// For Icechunk, the URL prefixes that a reader must authorise.
    pub containers: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { output, variables, references, stored, stored_bytes, .. } = self;
        let (variables, references) = (count(*variables as u64, "variable"), count(*references, "reference"));
        writeln!(f, "Wrote {variables} and {references} to {output}")?;
        if *stored > 0 {
            let (stored, bytes) = (count(*stored, "field"), count(*stored_bytes, "byte"));
            writeln!(f, "Stored {stored} ({bytes}) in it, which no short range of a file holds")?;
        }
        self.containers
            .iter()
            .try_for_each(|prefix| writeln!(f, "Readers must authorise the container {prefix}"))
    }
}

/// A way to Icechunk, whose library only the Python package brings.
pub trait Icechunk: Sync {
    /// Whether a repository whose last version is an export is at `output`. Fails if the library is absent.
    fn is_export(&self, output: &Path) -> Result<bool>;
    /// Makes a repository or adds a version to one, and gives the URL prefixes of its containers.
    fn write(&self, plan: &Plan<'_>, repository: &Path, options: &ExportOptions) -> Result<Vec<String>>;
}

/// What [`write`] uses for [`Format::Icechunk`].
pub static ICECHUNK: OnceLock<&dyn Icechunk> = OnceLock::new();

fn icechunk() -> Result<&'static dyn Icechunk> {
    let cause = "this build cannot write Icechunk, which needs Python; \
                 use the gribzarr command that `pip install 'gribzarr[icechunk]'` installs";
    ICECHUNK.get().copied().ok_or_else(|| Error::unsupported(cause))
}

impl ExportOptions {
    /// The format that `output` would have. Fails if this build cannot write it as asked.
    pub fn format_for(&self, output: &Path) -> Result<Format> {
        let ending = output.extension().unwrap_or_default().to_ascii_lowercase();
        let format = match (self.format, ending.to_str()) {
            (Some(format), _) => format,
            (None, Some("json")) => Format::KerchunkJson,
            (None, Some("parquet" | "parq")) => Format::KerchunkParquet,
            (None, Some("icechunk")) => Format::Icechunk,
            (None, _) => {
                return Err(Error::usage("choose a format: kerchunk-json, kerchunk-parquet or icechunk"));
            }
        };
        if format == Format::Icechunk {
            icechunk()?;
        }
        match (format, self.zarr_format) {
            (_, None)
            | (Format::KerchunkJson | Format::KerchunkParquet, Some(2))
            | (Format::KerchunkJson | Format::Icechunk, Some(3)) => Ok(format),
            _ => Err(Error::usage(
                "kerchunk-json holds Zarr format 2 or 3, kerchunk-parquet 2, and icechunk 3",
            )),
        }
    }
}

/// Writes a dataset as references to its GRIB files.
///
/// `output` is a local path. It appears whole or not at all, and replaces nothing but an earlier export.
pub fn write(
    reader: &Reader,
    output: &str,
    options: &ExportOptions,
    monitor: &dyn Monitor,
) -> Result<Report> {
    let location = output::locate(reader.index().storage(), output)?;
    let format = options.format_for(output.as_ref())?;
    let path = &destination(reader.index(), &to_path(&location)).map_err(|error| error.in_file(&location))?;
    let is_vacant = output::is_vacant(path);
    let check = || match format {
        Format::KerchunkJson => json::check(path),
        Format::KerchunkParquet => parquet::check(path),
        Format::Icechunk if icechunk()?.is_export(path)? || output::is_vacant(path) => Ok(()),
        Format::Icechunk => Err(output::taken()),
    };
    let run = || {
        check()?;
        let staging = Staging::beside(path)?;
        let plan = Plan::new(reader, options, staging.folder(), monitor)?;
        let (mut containers, in_place) = (Vec::new(), format == Format::Icechunk && !is_vacant);
        let target = if in_place { path.to_owned() } else { staging.path() };
        match format {
            Format::KerchunkJson => json::write(&plan, &target, options.zarr_format == Some(3))?,
            Format::KerchunkParquet => parquet::write(&plan, &target)?,
            Format::Icechunk => containers = icechunk()?.write(&plan, &target, options)?,
        }
        if !in_place {
            // Something else may have come there meanwhile.
            check()?;
            staging.publish(path)?;
        }
        let (variables, [references, stored, stored_bytes]) =
            (reader.dataset().variables().count(), plan.tally());
        Ok(Report {
            output: location.clone(),
            format,
            variables,
            references,
            stored,
            stored_bytes,
            containers,
        })
    };
    run().map_err(|error: Error| error.in_file(&location))
}

fn write_failed(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::io("write the export", error)
}
