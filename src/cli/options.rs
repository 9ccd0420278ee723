//! The flags that every subcommand shares, which become [`Options`].

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgMatches, Args, Command, FromArgMatches};

use crate::Options;
use crate::inventory::Filters;
use crate::options::{FloatType, TimeAxis, View};

#[derive(Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
struct Flags {
    #[command(flatten, next_help_heading = "Layout")]
    view: ViewFlags,
    #[command(flatten, next_help_heading = "Filters")]
    filters: FilterFlags,
    /// Fail at the first damaged or doubtful message
    #[arg(long, help_heading = "Scanning")]
    strict: bool,
    /// Read the data once and store restart points, for fast cutouts
    #[arg(long, help_heading = "Scanning")]
    seek_points: bool,
    /// Read every file again, and take this release's names and meanings
    #[arg(long, help_heading = "Scanning")]
    rescan: bool,
    /// Take files that have gone out of the index
    #[arg(long, help_heading = "Scanning")]
    prune: bool,
    /// Pass over files and folders that match this glob, such as '*.idx' or old/
    #[arg(long, value_name = "GLOB", help_heading = "Scanning")]
    exclude: Vec<String>,
    /// A CSV table of your own names and units
    #[arg(long = "table", alias = "tables", value_name = "FILE", help_heading = "Scanning")]
    tables: Vec<String>,
    /// A setting for remote storage, such as region=us-east-1
    #[arg(long = "storage-option", value_name = "KEY=VALUE", help_heading = "Remote")]
    storage_options: Vec<String>,
    /// A path or URL prefix that a remote index may refer to
    #[arg(long, value_name = "PREFIX", help_heading = "Remote")]
    allow: Vec<String>,
}

#[derive(Args)]
struct ViewFlags {
    /// Lay out by reference time and step (the default), or by valid time alone
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["reference", "valid"]).try_map(|it| it.parse::<TimeAxis>()))]
    time_axis: Option<TimeAxis>,
    /// Round reference times to the nearest multiple of this, such as 2min
    #[arg(long, value_name = "DURATION")]
    round_time: Option<String>,
    /// Never shorten variables' names
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    full_names: Option<bool>,
    /// The type of values (the default is float32)
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["float32", "float64"]).try_map(|it| it.parse::<FloatType>()))]
    dtype: Option<FloatType>,
    /// Read a producer's no-data codes as NaN (the default is true)
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    mask_sentinels: Option<bool>,
}

#[derive(Args)]
struct FilterFlags {
    /// Keep these variables: t2m,tp or TMP,APCP
    #[arg(long, alias = "variable", value_name = "NAMES")]
    variables: Vec<String>,
    /// Keep these levels: 500,850 or 100..300hPa or 2m,surface
    #[arg(long, alias = "level", allow_negative_numbers = true)]
    levels: Vec<String>,
    /// Keep these steps, in hours unless a unit follows: 0,6 or 0..48 or 45min
    #[arg(long, alias = "step", allow_negative_numbers = true)]
    steps: Vec<String>,
    /// Keep these ensemble members: 0,1 or 1..10
    #[arg(long, alias = "member")]
    members: Vec<String>,
    /// Keep these reference times, in UTC: 2026-01-20T06 or 2026-01..2026-03 or 12z
    #[arg(long, alias = "time")]
    times: Vec<String>,
    /// Keep fields whose inventory line matches this regular expression
    #[arg(long = "match", value_name = "REGEX")]
    pattern: Option<String>,
}

/// Never fails, since the error would print a value that may be a secret. A bare key is a switch.
fn key_and_value(text: &str) -> (String, String) {
    let (key, value) = text.split_once('=').unwrap_or((text, "true"));
    (key.trim().to_owned(), value.to_owned())
}

impl From<Flags> for Options {
    fn from(flags: Flags) -> Self {
        let ViewFlags { time_axis, round_time, full_names, dtype, mask_sentinels } = flags.view;
        let FilterFlags { variables, levels, steps, members, times, pattern } = flags.filters;
        Self {
            view: View { time_axis, round_time, full_names, dtype, mask_sentinels },
            filters: Filters { variables, levels, steps, members, times, pattern },
            strict: flags.strict,
            seek_points: flags.seek_points,
            rescan: flags.rescan,
            prune: flags.prune,
            exclude: flags.exclude,
            tables: flags.tables,
            storage_options: flags.storage_options.iter().map(|text| key_and_value(text)).collect(),
            allow: flags.allow,
        }
    }
}

impl FromArgMatches for Options {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Flags::from_arg_matches(matches).map(Self::from)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|options| *self = options)
    }
}

impl Args for Options {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
