//! `gribzarr verify`.

use std::fmt::{self, Display};

use clap::Args;
use serde::Serialize;

use super::{Input, Progress, print};
use crate::index::Problem;
use crate::options::TimeAxis;
use crate::report::{Fault, FaultKind, Gap, Gaps, check_sources, count, write_list};
use crate::{Error, Result};

/// Check that sources are there and unchanged, and find gaps in runs, steps and members
#[derive(Args)]
#[command(
    after_help = "The exit status is 1 if a source is missing, changed or unreadable; with --strict, also if \
there is a gap or a problem.

Example:
  gribzarr verify gfs.gribzarr --deep"
)]
pub(super) struct Verify {
    /// Also decode every field
    #[arg(long)]
    deep: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

#[derive(Serialize)]
struct Findings {
    files: u64,
    fields: u64,
    decoded: bool,
    missing: Vec<Fault>,
    changed: Vec<Fault>,
    unreadable: Vec<Fault>,
    modified: Vec<Fault>,
    renamed: Vec<Fault>,
    gaps: Vec<Gap>,
    problems: Vec<Problem>,
}

impl Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let done = if self.decoded { "Decoded" } else { "Checked" };
        writeln!(f, "{done} {} in {}", count(self.fields, "field"), count(self.files, "file"))?;
        write_list(f, "Missing sources", &self.missing)?;
        write_list(f, "Changed sources", &self.changed)?;
        write_list(f, "Unreadable", &self.unreadable)?;
        write_list(f, "Modified since indexing", &self.modified)?;
        write_list(f, "Renamed", &self.renamed)?;
        write_list(f, "Gaps", &self.gaps)?;
        write_list(f, "Problems at indexing", &self.problems)
    }
}

impl Verify {
    pub(super) fn run(mut self) -> Result<()> {
        self.input.options.view.time_axis = Some(TimeAxis::Reference);
        let strict = std::mem::take(&mut self.input.options.strict);
        let (reader, progress) = (self.input.open()?, Progress::new());
        let faults = check_sources(&reader, self.deep, &progress)?;
        let of_kind = |kind| faults.iter().filter(|fault| fault.kind == kind).cloned().collect();
        let findings = Findings {
            files: reader.index().snapshot().grib_files(),
            fields: reader.index().snapshot().fields(),
            decoded: self.deep,
            missing: of_kind(FaultKind::Missing),
            changed: of_kind(FaultKind::Changed),
            unreadable: of_kind(FaultKind::Unreadable),
            modified: of_kind(FaultKind::Modified),
            renamed: of_kind(FaultKind::Renamed),
            gaps: Gaps::find(&reader, &progress)?,
            problems: reader.index().problems()?,
        };
        drop(progress);
        // The verdict stands even if nobody reads the report to its end.
        let printed = print(&findings, self.json);
        let failures = findings.missing.len() + findings.changed.len() + findings.unreadable.len();
        match failures + if strict { findings.gaps.len() + findings.problems.len() } else { 0 } {
            0 => printed,
            found => Err(Error::damaged(format!("the check found {}", count(found as u64, "fault")))),
        }
    }
}
