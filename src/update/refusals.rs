//! The errors with which an update refuses its input.

use super::Update;
use super::revision::Revision;
use crate::index::Problem;
use crate::index::names::no_field_passes;
use crate::index::store::is_snapshot;
use crate::inventory::Filters;
use crate::source::{self, Entry, INDEX_ROOT};
use crate::{Error, ErrorKind, Result, scan};

const MAY_BE_UNFINISHED: &str = "if it is still being written, index it again when it is complete";

/// Whether waiting may mend a problem, as it may any that fetching the file again would.
fn may_be_unfinished(problem: &Problem) -> bool {
    ["; fetch ", "so fetch ", "is empty"].iter().any(|words| problem.cause.contains(words))
}

pub(crate) fn index_as_source(index: &str) -> Error {
    let cause = "this is an index; open it alone, or name GRIB files as sources and the index as the output";
    Error::usage(cause).in_file(index)
}

/// What `strict` makes of a problem.
pub(crate) fn refuse_problems(first: Option<Problem>) -> Result<()> {
    let refusal = |it: Problem| {
        Error::damaged(format!("{} (an error because of strict)", it.cause)).in_file(it.file).at(it.offset)
    };
    first.map(refusal).map_or(Ok(()), Err)
}

/// The first problem among the files that are not in a part yet.
pub(super) fn pending_problem(revision: &Revision) -> Option<Problem> {
    let file = revision.pending_files().iter().find(|file| !file.problems.is_empty())?;
    Some(Problem { file: revision.index.location_of(file), ..file.problems[0].clone() })
}

impl Update<'_> {
    /// Why a new index has no field.
    pub(super) fn nothing_found(&self, entries: &[Entry]) -> Error {
        let not_found = |cause: String| Error::new(ErrorKind::NotFound, cause);
        if let Some(file) = self.revision.deferred.first() {
            let cause = "the file is still being written, or vanished during the scan; index it again when it is complete";
            return not_found(cause.into()).in_file(file);
        }
        let other_file = match entries {
            [only] => {
                self.revision.index.storage.open(only, None).and_then(|file| scan::why_no_fields(&file)).ok()
            }
            _ => None,
        };
        // A rescan, or a run of many files, has put its files in parts already.
        let index = &self.revision.index;
        let problem = pending_problem(&self.revision).or_else(|| index.problems().ok()?.into_iter().next());
        if let Some(problem) = problem.filter(|it| Some(&it.cause) != other_file.as_ref()) {
            let advice =
                if may_be_unfinished(&problem) { format!("; {MAY_BE_UNFINISHED}") } else { String::new() };
            return Error::damaged(format!("no field is intact: {}{advice}", problem.cause))
                .in_file(problem.file)
                .at(problem.offset);
        }
        let is_filtered = self.revision.index.snapshot.settings.filters != Filters::default();
        let has_grib = index.snapshot.grib_files() > 0
            || self
                .revision
                .pending_files()
                .iter()
                .any(|file| file.found > 0 || source::is_remote(&file.path));
        match entries {
            [] if self.replaced.is_some() => {
                not_found("the index would have no file left; name GRIB files as sources".into())
            }
            [] => not_found("there is no index to update; give GRIB files, folders, globs or URLs".into()),
            _ if is_filtered && has_grib => {
                no_field_passes(&self.revision.unmatched_terms().unwrap_or_default())
            }
            [only] => {
                let cause = other_file.unwrap_or_else(|| "the file holds no GRIB".into());
                // It is too short for the scan to know it as the start of a message.
                let cause = if only.size < 8 { format!("{cause}; {MAY_BE_UNFINISHED}") } else { cause };
                not_found(cause).in_file(&only.location)
            }
            _ if let Some(file) = entries.iter().find(|entry| is_snapshot(&entry.location)) => {
                let cause = format!(
                    "this is part of an index that has lost its {INDEX_ROOT}; index the GRIB files into its folder again"
                );
                not_found(cause).in_file(&file.location)
            }
            [first, ..] => not_found(format!(
                "none of the {} files is GRIB, {} among them",
                entries.len(),
                first.location
            )),
        }
    }
}
