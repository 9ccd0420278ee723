//! `gribzarr ls`.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use clap::Args;
use serde_json::{Value, json};

use super::{Input, output_error, tell, warn_of_problems};
use crate::Result;
use crate::extract::{Inspected, Inspection, Statistics};
use crate::inventory::{Filter, short_number};
use crate::parallel::Unmonitored;
use crate::product::calendar;
use crate::read::{Listed, Reader};

/// List fields, one a line, as NOAA's .idx files do
#[derive(Args)]
#[command(after_help = "Examples:
  gribzarr ls gfs.t00z.pgrb2.0p25.f006 --match ':TMP:2 m' --stats
  gribzarr ls era5.grib --levels 500 --keys shortName,dataDate,gridType")]
pub(super) struct Ls {
    /// Decode each field, and add its count of points, mean, minimum and maximum
    #[arg(long)]
    stats: bool,
    /// Add these header keys, by their ecCodes names; with no names, all of them
    #[arg(long, num_args = 0..=1, value_delimiter = ',', value_name = "NAMES")]
    keys: Option<Vec<String>>,
    /// Print a JSON array, with one object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

impl Ls {
    pub(super) fn run(&self) -> Result<()> {
        let (reader, filter) = (self.input.open()?, Filter::default());
        let names: Option<Vec<String>> = (self.keys.as_ref())
            .map(|names| names.iter().flat_map(|name| name.split_whitespace()).map(str::to_owned).collect());
        let inspection = Inspection { keys: names.as_deref(), statistics: self.stats };
        let mut unseen: BTreeSet<_> = names.iter().flatten().collect();
        let (mut out, mut count) = (io::BufWriter::with_capacity(1 << 16, io::stdout().lock()), 0_u64);
        let mut emit = |text: String, found: &Inspected| {
            unseen.retain(|&name| !found.keys.as_ref().is_some_and(|keys| keys.contains_key(name)));
            count += 1;
            match (self.json, count) {
                (true, 1) => write!(out, "[\n{text}"),
                (true, _) => write!(out, ",\n{text}"),
                (false, _) => writeln!(out, "{text}"),
            }
            .map_err(output_error)
        };
        if self.json {
            inspection.run(&reader, &filter, &Unmonitored, record, |record, found| {
                emit(as_json(record, &found), &found)
            })?;
        } else {
            let (has_several, folder) =
                (has_several_files(&reader)?, std::env::current_dir().unwrap_or_default());
            let line = |field: &Listed<'_>| {
                if !has_several {
                    return field.listing.line();
                }
                let source = Path::new(field.source);
                format!(
                    "{}:{}",
                    source.strip_prefix(&folder).unwrap_or(source).display(),
                    field.listing.line()
                )
            };
            inspection.run(&reader, &filter, &Unmonitored, line, |line, found| {
                emit(as_text(line, &found, inspection.keys), &found)
            })?;
        }
        write!(out, "{}", if self.json { if count == 0 { "[]\n" } else { "\n]\n" } } else { "" })
            .and_then(|()| out.flush())
            .map_err(output_error)?;
        for name in unseen {
            tell(format_args!(
                "warning: no field has a key {name:?}; --keys with no names shows those there are"
            ));
        }
        warn_of_problems(&reader)
    }
}

fn has_several_files(reader: &Reader) -> Result<bool> {
    let (index, mut files) = (reader.index(), 0);
    for part in 0..index.snapshot().parts.len() {
        files += index.files(part)?.iter().filter(|file| file.found > 0).count();
        if files > 1 {
            break;
        }
    }
    Ok(files > 1)
}

fn record(Listed { field, source, listing, position }: &Listed<'_>) -> Value {
    json!({
        "source": source,
        "offset": listing.offset,
        "length": field.row.length(),
        "message": listing.message,
        "subfield": listing.part,
        "time": listing.timing.reference.map(|seconds| calendar::datetime(seconds).to_string()),
        "step": listing.timing.step,
        "window": listing.timing.window,
        "variable": listing.variable,
        "position": position,
        "inventory": listing.line(),
    })
}

fn as_json(mut record: Value, found: &Inspected) -> String {
    if let Some(keys) = &found.keys {
        record["keys"] = json!(keys);
    }
    if let Some(statistics) = &found.statistics {
        record["stats"] = json!(statistics);
    }
    record.to_string()
}

fn as_text(mut line: String, found: &Inspected, names: Option<&[String]>) -> String {
    let mut add = |part: String| {
        line.extend((!line.ends_with(':')).then_some(':'));
        line.push_str(&part);
    };
    if let Some(Statistics { points, missing, mean, min, max }) = found.statistics {
        let [mean, min, max] = [mean, min, max].map(short_number);
        add(format!("ndata={points}:undef={missing}:mean={mean}:min={min}:max={max}"));
    }
    let (Some(keys), Some(names)) = (&found.keys, names) else { return line };
    for name in names {
        add(format!("{name}={}", keys.get(name).map_or_else(|| "not_found".into(), key_text)));
    }
    for (name, value) in keys.iter().filter(|_| names.is_empty()) {
        _ = write!(line, "\n  {name}={}", key_text(value));
    }
    line
}

fn key_text(value: &Value) -> String {
    match value {
        Value::Null => "MISSING".into(),
        Value::String(text) => text.replace(char::is_control, "?"),
        other => other.to_string(),
    }
}
