//! Indexing and opening a collection: the entry points that every front end shares.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::dataset::Dataset;
use crate::index::{Index, Names, Snapshot};
use crate::inventory::{Filter, Filters};
use crate::parallel::Monitor;
use crate::read::{Reader, check_rounding};
pub(crate) use crate::update::Indexing;
use crate::update::{
    Changes, LocalScanner, Presentation, Update, index_as_source, read_tables, refuse_problems,
};
use crate::{Error, Options, Result};

impl Presentation for Dataset {
    fn check(index: &Index, times: &RangeInclusive<i64>) -> Result<()> {
        check_rounding(index, index.snapshot().settings.view.rounding()?, times)
    }

    fn of(snapshot: &Snapshot) -> Result<Self> {
        Self::new(snapshot, &snapshot.settings.view)
    }

    fn names(&self) -> &Names {
        self.names()
    }
}

impl Indexing<'_> {
    /// Scans what is new or changed, and writes or updates the index. With no output, a source that is
    /// itself an index is opened, or else pruned or rescanned if the options say so.
    pub(crate) fn run(&self) -> Result<(Reader, Changes)> {
        if self.sources.is_empty() && self.output.is_none() {
            return Err(Error::usage("give at least one GRIB file, folder, glob or URL"));
        }
        Filter::new(&self.options.filters)?;
        self.options.view.rounding()?;
        let storage = Arc::new(self.options.storage()?);
        let mut job = *self;
        if let [only] = self.sources
            && let location = storage.locate(only)?
            && let Some(index) = Index::open(&location, &storage)?
        {
            let is_upkeep = self.options.prune || self.options.rescan || !self.remove.is_empty();
            match self.output {
                None if !is_upkeep => {
                    return Ok((lay_out(index, self.options, self.monitor)?, Changes::default()));
                }
                Some(output) if storage.locate(output)? != location => {
                    return Err(index_as_source(&location));
                }
                _ => job = Self { sources: &[], output: Some(only), ..job },
            }
        }
        let (index, dataset, changes) = Update::run(job, &storage)?;
        Ok((Reader::of(index, dataset), changes))
    }
}

/// Opens a stored index, or else indexes GRIB sources in memory.
pub(crate) fn open(sources: &[String], options: &Options, monitor: &dyn Monitor) -> Result<Reader> {
    refuse_upkeep(options)?;
    Ok(Indexing { sources, remove: &[], output: None, options, scanner: &LocalScanner, monitor }.run()?.0)
}

fn refuse_upkeep(options: &Options) -> Result<()> {
    let cause = "prune and rescan change an index, which opening never does; give them to `gribzarr index`";
    if options.prune || options.rescan { Err(Error::usage(cause)) } else { Ok(()) }
}

/// Applies to a finished index those options that need no scan, and refuses the others.
pub(crate) fn lay_out(mut index: Index, options: &Options, monitor: &dyn Monitor) -> Result<Reader> {
    refuse_upkeep(options)?;
    let settings = &index.snapshot().settings;
    let texts = |tables: &[(String, String)]| tables.iter().map(|(_, text)| text.clone()).collect::<Vec<_>>();
    // A later table overrides an earlier one, so those given must be the last that the index has.
    let has_tables =
        texts(&settings.tables).ends_with(&texts(&read_tables(&options.tables, index.storage())?));
    let refusal = if !has_tables {
        Some(
            "the index was made without these tables, and opening cannot add them; index again with them and --rescan",
        )
    } else if options.seek_points && !settings.seek_points {
        Some("seek points are added when indexing, not when opening; index again with them")
    } else if !options.exclude.is_empty() {
        Some("exclude applies when indexing, not when opening; take files out with `gribzarr index --remove`")
    } else {
        None
    };
    if let Some(cause) = refusal {
        return Err(Error::usage(cause).in_file(index.base().unwrap_or("the index in memory")));
    }
    if options.filters != Filters::default() && options.filters != settings.filters {
        index = index.filtered(&options.filters, monitor)?;
    }
    if options.strict {
        refuse_problems(index.problems()?.into_iter().next())?;
    }
    Reader::new(index, &options.view)
}
