//! The `gribzarr` command: one file for each subcommand, over what they share here.

mod convert;
mod export;
mod extract;
mod index;
mod info;
mod ls;
mod options;
mod progress;
mod serve;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{Args, Parser, Subcommand};
pub(crate) use progress::Progress;
use serde::Serialize;

use crate::read::Reader;
use crate::{Error, ErrorKind, Options, Result, collection, parallel, source};

const FAILURE: u8 = 1;
const MISUSE: u8 = 2;

/// Read collections of GRIB files as one Zarr store
#[derive(Parser)]
#[command(name = "gribzarr", bin_name = "gribzarr", version, max_term_width = 110)]
#[command(after_help = "Example:
  gribzarr index 'gfs/**/*.grib2' -o gfs.gribzarr
  gribzarr info gfs.gribzarr
  python -c 'import xarray as xr; print(xr.open_zarr(\"gribzarr://gfs.gribzarr\"))'")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The number of threads [default: all cores]
    #[arg(long, global = true, value_name = "N", help_heading = "General")]
    threads: Option<usize>,
}

#[derive(Subcommand)]
enum Command {
    Index(index::Index),
    Info(info::Info),
    Ls(ls::Ls),
    Extract(extract::Extract),
    Verify(verify::Verify),
    Convert(convert::Convert),
    Serve(serve::Serve),
    Export(export::Export),
}

impl Cli {
    fn run(self) -> Result<()> {
        self.threads.map(parallel::set_threads).transpose()?;
        match self.command {
            Command::Index(command) => command.run(),
            Command::Info(command) => command.run(),
            Command::Ls(command) => command.run(),
            Command::Extract(command) => command.run(),
            Command::Verify(command) => command.run(),
            Command::Convert(command) => command.run(),
            Command::Serve(command) => command.run(),
            Command::Export(command) => command.run(),
        }
    }
}

/// Runs the command, whose name is the first argument, and gives its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Cli::try_parse_from(arguments.into_iter().map(source::typed_text)) {
        Ok(cli) => cli.run(),
        Err(error) => {
            error.print().ok();
            return if error.use_stderr() { MISUSE } else { 0 };
        }
    };
    match outcome {
        // Whoever was reading has seen enough, as `head` does.
        Err(error) if error.kind() != ErrorKind::Interrupted => {
            tell(format_args!("error: {error}"));
            if error.kind() == ErrorKind::Usage { MISUSE } else { FAILURE }
        }
        _ => 0,
    }
}

/// What a command reads: one index, or GRIB sources to index in memory.
#[derive(Args)]
struct Input {
    /// An index, or GRIB files, folders, globs and URLs
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    #[command(flatten)]
    options: Options,
}

impl Input {
    fn open(&self) -> Result<Reader> {
        collection::open(&self.sources, &self.options, &Progress::new())
    }
}

/// Writes one line to standard error.
fn tell(line: impl std::fmt::Display) {
    writeln!(io::stderr(), "gribzarr: {line}").ok();
}

/// Gives the one warning that sums up an index's problems, if it has any.
fn warn_of_problems(reader: &Reader) -> Result<()> {
    reader.index().warning()?.inspect(|warning| tell(format_args!("warning: {warning}")));
    Ok(())
}

/// The error for a failed write to standard output.
fn output_error(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::BrokenPipe {
        Error::new(ErrorKind::Interrupted, "the output was closed")
    } else {
        Error::io("write the output", error)
    }
}

/// Prints a report in words or as JSON.
fn print(report: &(impl Serialize + std::fmt::Display), json: bool) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = if json {
        serde_json::to_writer_pretty(&mut out, report).map_err(io::Error::from).and_then(|()| writeln!(out))
    } else {
        write!(out, "{report}")
    };
    written.and_then(|()| out.flush()).map_err(output_error)
}
