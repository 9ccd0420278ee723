//! `gribzarr index`.

use std::fmt;

use clap::Args;
use serde::Serialize;

use super::{Progress, print, tell, warn_of_problems};
use crate::collection::Indexing;
use crate::index::Problem;
use crate::report::{Overview, count, write_list};
use crate::update::{Changes, LocalScanner};
use crate::{Options, Result};

/// Scan GRIB files into an index, or bring an index up to date
#[derive(Args)]
#[command(after_help = "Examples:
  gribzarr index 'gfs/**/*.grib2' -o gfs.gribzarr
  gribzarr index s3://noaa-hrrr-bdp-pds/hrrr.20260120/conus/ --variables t2m,u10,v10 -o hrrr.gribzarr
  gribzarr index --remove gfs/2025 -o gfs.gribzarr
  gribzarr index --prune -o gfs.gribzarr
  gribzarr index --rescan -o gfs.gribzarr")]
pub(super) struct Index {
    /// GRIB files, folders, globs and URLs
    #[arg(value_name = "SOURCE", required_unless_present_any = ["remove", "seek_points", "prune", "rescan"])]
    sources: Vec<String>,
    /// The index to write or update
    #[arg(short, long, value_name = "INDEX")]
    output: String,
    /// Take this file, folder or glob out of the index
    #[arg(long, value_name = "SOURCE")]
    remove: Vec<String>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct IndexReport<'a> {
    index: &'a str,
    files: u64,
    passed_over: u64,
    fields: u64,
    variables: u64,
    #[serde(flatten)]
    changes: Changes,
    #[serde(skip)]
    is_pruned: bool,
    problems: Vec<Problem>,
    notes: Vec<String>,
}

impl fmt::Display for IndexReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fields, files) = (count(self.fields, "field"), count(self.files, "file"));
        write!(f, "{}: {fields} in {files}, as {}", self.index, count(self.variables, "variable"))?;
        if self.passed_over > 0 {
            write!(f, "; {} passed over as not GRIB", count(self.passed_over, "other file"))?;
        }
        let Changes { added, changed, unchanged, removed, in_progress, gone, deferred, .. } = &self.changes;
        write!(f, "\nFiles: {added} new, {changed} changed, {unchanged} unchanged, {removed} removed")?;
        if *in_progress > 0 {
            write!(f, "; {} in progress passed over", count(*in_progress, "download"))?;
        }
        writeln!(f)?;
        let gone_title = if self.is_pruned {
            "Gone, and pruned"
        } else {
            "Gone, but still indexed (--prune removes them)"
        };
        for (title, files) in
            [(gone_title, gone), ("Changed during the scan, and left for the next update", deferred)]
        {
            if !files.is_empty() {
                write_list(f, title, files)?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "Note: {note}"))
    }
}

impl Index {
    pub(super) fn run(&self) -> Result<()> {
        let (reader, changes) = Indexing {
            sources: &self.sources,
            remove: &self.remove,
            output: Some(&self.output),
            options: &self.options,
            scanner: &LocalScanner,
            monitor: &Progress::new(),
        }
        .run()?;
        let snapshot = reader.index().snapshot();
        let report = IndexReport {
            index: reader.index().base().unwrap_or_default(),
            files: snapshot.grib_files(),
            passed_over: snapshot.total(|part| part.passed_over),
            fields: snapshot.fields(),
            variables: reader.dataset().variables().count() as u64,
            changes,
            is_pruned: self.options.prune,
            problems: if self.json { reader.index().problems()? } else { Vec::new() },
            notes: Overview::notes(&reader),
        };
        print(&report, self.json)?;
        report.changes.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
        warn_of_problems(&reader)
    }
}
