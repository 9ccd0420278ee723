//! A collection as references that other Zarr tools open: kerchunk's JSON and Parquet, and Icechunk.
//!
//! `table` notes each chunk's bytes in a `spool`. [`References`] then hands
//! them to a writer in order. `docs/export.md` gives the formats, which every later release must open.

mod json;
mod mark;
mod metadata;
mod parquet;
mod paths;
mod references;
mod spool;
mod table;

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::OnceLock;

pub(crate) use references::{Chunk, References};
use serde::Serialize;

use crate::output::Draft;
use crate::parallel::Monitor;
use crate::read::Reader;
use crate::report::count;
use crate::source::{is_remote, to_path};
use crate::{Error, Result};

/// What an export is written as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    /// One file, which readers load whole.
    KerchunkJson,
    /// A folder, which readers load in pieces.
    KerchunkParquet,
    /// A repository of virtual chunks.
    Icechunk,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().replace('_', "-").as_str() {
            "kerchunk-json" => Ok(Self::KerchunkJson),
            "kerchunk-parquet" => Ok(Self::KerchunkParquet),
            "icechunk" => Ok(Self::Icechunk),
            _ => Err(choose_a_format()),
        }
    }
}

fn choose_a_format() -> Error {
    Error::usage("choose a format: kerchunk-json, kerchunk-parquet or icechunk")
}

/// What users can ask of an export.
#[derive(Clone, Debug, Default)]
pub(crate) struct ExportOptions {
    /// What to write; `None` follows the output's ending.
    pub format: Option<Format>,
    /// Pairs of an old prefix and a new one. Files under the old are referred to as under the new.
    pub rewrite_prefix: Vec<(String, String)>,
    /// The version of Zarr's metadata in kerchunk's JSON; `None` is 2.
    pub zarr_format: Option<u8>,
    /// Whether to trust the index, and not check that each file is unchanged.
    pub no_check: bool,
}

/// What an export holds.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct ExportReport {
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

impl fmt::Display for ExportReport {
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
pub(crate) trait Icechunk: Sync {
    /// Whether a repository whose last version is an export is at `output`. Fails if the library is absent.
    fn is_export(&self, output: &Path) -> Result<bool>;
    /// Makes a repository or adds a version to one, and gives the URL prefixes of its containers.
    fn write(
        &self,
        references: &References<'_>,
        repository: &Path,
        options: &ExportOptions,
    ) -> Result<Vec<String>>;
}

/// What [`write`] uses for [`Format::Icechunk`].
pub(crate) static ICECHUNK: OnceLock<&dyn Icechunk> = OnceLock::new();

fn icechunk() -> Result<&'static dyn Icechunk> {
    let cause = "this build cannot write Icechunk, which needs Python; \
                 use the gribzarr command that `pip install 'gribzarr[icechunk]'` installs";
    ICECHUNK.get().copied().ok_or_else(|| Error::unsupported(cause))
}

impl ExportOptions {
    /// The format that `output` would have. Fails if this build cannot write it as asked.
    pub(crate) fn format_for(&self, output: &Path) -> Result<Format> {
        let ending = output.extension().unwrap_or_default().to_ascii_lowercase();
        let format = match (self.format, ending.to_str()) {
            (Some(format), _) => format,
            (None, Some("json")) => Format::KerchunkJson,
            (None, Some("parquet" | "parq")) => Format::KerchunkParquet,
            (None, Some("icechunk")) => Format::Icechunk,
            (None, _) => return Err(choose_a_format()),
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
pub(crate) fn write(
    reader: &Reader,
    output: &str,
    options: &ExportOptions,
    monitor: &dyn Monitor,
) -> Result<ExportReport> {
    if is_remote(output) {
        return Err(Error::usage("an export is written to a local path; upload it afterwards"));
    }
    let location = reader.index().storage().locate(output)?;
    let format = options.format_for(output.as_ref())?;
    write_at(reader, &location, format, options, monitor).map_err(|error| error.in_file(&location))
}

fn write_at(
    reader: &Reader,
    location: &str,
    format: Format,
    options: &ExportOptions,
    monitor: &dyn Monitor,
) -> Result<ExportReport> {
    let path = &reader.index().output_path(&to_path(location))?;
    // A repository is never replaced, since that would lose its history. It gains a version.
    let adds_version = format == Format::Icechunk && icechunk()?.is_export(path)?;
    let check_replaceable = || match format {
        Format::KerchunkJson => json::check_replaceable(path),
        Format::KerchunkParquet => parquet::check_replaceable(path),
        Format::Icechunk if adds_version || mark::is_vacant(path) => Ok(()),
        Format::Icechunk => Err(mark::taken()),
    };
    check_replaceable()?;

    let draft = if format == Format::KerchunkJson { Draft::file(path) } else { Draft::folder(path) };
    let mut draft = draft.map_err(write_failed)?;
    let references = References::new(reader, options, path.parent().unwrap_or(path), monitor)?;
    let mut containers = Vec::new();
    match format {
        Format::KerchunkJson => json::write(&references, &mut draft, options.zarr_format == Some(3))?,
        Format::KerchunkParquet => parquet::write(&references, draft.path())?,
        Format::Icechunk => {
            let repository = if adds_version { path } else { draft.path() };
            containers = icechunk()?.write(&references, repository, options)?;
        }
    }
    if !adds_version {
        draft.sync().map_err(write_failed)?;
        // Something else may have come there meanwhile.
        check_replaceable()?;
        draft.publish().map_err(write_failed)?;
    }
    let [referred, stored, stored_bytes] = references.tally();
    Ok(ExportReport {
        output: location.to_owned(),
        format,
        variables: reader.dataset().variables().count(),
        references: referred,
        stored,
        stored_bytes,
        containers,
    })
}

fn write_failed(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::io("write the export", error)
}
