//! Chosen fields as a GRIB file, one message each.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::in_waves;
use crate::index::Index;
use crate::inventory::Filter;
use crate::output::Draft;
use crate::parallel::Monitor;
use crate::read::Reader;
use crate::source::{is_remote, to_path};
use crate::{Error, ErrorKind, Result};

/// Where the messages go.
pub(crate) enum Destination<'a> {
    /// A local file, which appears whole or not at all.
    File {
        /// Its path.
        path: &'a str,
        /// Whether it may replace a file that is no source.
        overwrite: bool,
    },
    /// Anything else.
    Stream(&'a mut dyn Write),
}

/// What was written.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Extracted {
    /// The number of messages, each of one field.
    pub fields: u64,
    /// Their length in all.
    pub bytes: u64,
}

impl fmt::Display for Extracted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Wrote {} field{}, {} bytes",
            self.fields,
            if self.fields == 1 { "" } else { "s" },
            self.bytes
        )
    }
}

/// Writes all fields of a collection, which filters have narrowed, in file order and without decoding them.
pub(crate) fn extract(reader: &Reader, output: Destination<'_>, monitor: &dyn Monitor) -> Result<Extracted> {
    match output {
        Destination::Stream(stream) => write(reader, stream, monitor),
        Destination::File { path, .. } if is_remote(path) => {
            Err(Error::usage("extract writes to a local path; upload the file afterwards"))
        }
        Destination::File { path, overwrite } => {
            let location = reader.index().storage().locate(path)?;
            let written = write_file(reader, &to_path(&location), overwrite, monitor);
            written.map_err(|error| error.in_file(&location))
        }
    }
}

fn write_failed(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Error::new(ErrorKind::Interrupted, "the output was closed"),
        io::ErrorKind::AlreadyExists => {
            Error::usage("this exists; choose another output, or replace it with overwrite")
        }
        _ => Error::io("write the output", error),
    }
}

fn write(reader: &Reader, out: &mut dyn Write, monitor: &dyn Monitor) -> Result<Extracted> {
    let (mut out, mut done) = (BufWriter::with_capacity(1 << 16, out), Extracted::default());
    in_waves(
        reader,
        &Filter::default(),
        (monitor, "Extracting"),
        |_| (),
        |field, fetcher, _| fetcher.message(reader.index(), field),
        |(), message| {
            done.fields += 1;
            done.bytes += message.len() as u64;
            out.write_all(&message).map_err(write_failed)
        },
    )?;
    out.flush().map(|()| done).map_err(write_failed)
}

fn write_file(reader: &Reader, path: &Path, overwrite: bool, monitor: &dyn Monitor) -> Result<Extracted> {
    let path = free_path(reader.index(), path, overwrite)?;
    let mut draft = Draft::file(&path).map_err(|error| Error::io("create the output", error))?;
    let done = write(reader, &mut draft, monitor)?;
    let published = if overwrite { draft.publish() } else { draft.publish_new() };
    published.map(|()| done).map_err(write_failed)
}

/// The real path to write. Refuses a source, and any other file unless `overwrite` allows it.
fn free_path(index: &Index, path: &Path, overwrite: bool) -> Result<PathBuf> {
    let real = index.output_path(path)?;
    if !real.exists() {
        return Ok(real);
    }
    if !real.is_file() {
        return Err(Error::usage("this is not a file; name one, or give - for standard output"));
    }
    let is_it =
        |location: &str| !is_remote(location) && to_path(location).canonicalize().is_ok_and(|it| it == real);
    for part in 0..index.snapshot().parts.len() {
        crate::parallel::check_stop()?;
        if index
            .files(part)?
            .iter()
            .flat_map(|file| index.entries_of(file))
            .any(|entry| is_it(&entry.location))
        {
            return Err(Error::usage(
                "this is one of the sources, which are never written; choose another output",
            ));
        }
    }
    if overwrite { Ok(real) } else { Err(write_failed(io::ErrorKind::AlreadyExists.into())) }
}
