//! Fields as NOAA's inventory lines, and the filters that choose among them.
#![allow(unused, clippy::pedantic)]

mod typed;

use serde::{Deserialize, Serialize};
pub use typed::parse_duration;

use crate::Result;
use crate::product::{Series, Timing};
use crate::tables::{Label, Quantity};

/// What is known of a field without reading it again.
#[derive(Clone, Copy, Debug)]
pub struct Listing<'a> {
    /// The message's number in its file, from 1.
    pub message: u32,
    /// The field's number in its message, from 1; 0 if it is the only one.
    pub part: u32,
    /// The message's offset.
    pub offset: u64,
    /// Its identity.
    pub series: &'a Series,
    /// Its times.
    pub timing: Timing,
    /// Its names and axes.
    pub quantity: &'a Quantity,
    /// Its labels on those axes.
    pub labels: &'a [Label],
    /// Its variable's name, where a dataset has given one.
    pub variable: Option<&'a str>,
}

impl Listing<'_> {
    /// The line as `.idx` files have it: `12:0:d=2026012000:TMP:2 m above ground:6 hour fcst:`.
    pub fn line(&self) -> String {
        todo!()
    }
}

/// Which fields to keep, as the user typed it. Its serialised form is a file format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Filters {
    /// Keep these variables
    #[arg(long, value_delimiter = ',')]
    pub variables: Vec<String>,
    /// Keep these levels
    #[arg(long, value_delimiter = ',')]
    pub levels: Vec<String>,
    /// Keep these steps
    #[arg(long, value_delimiter = ',')]
    pub steps: Vec<String>,
    /// Keep these ensemble members
    #[arg(long, value_delimiter = ',')]
    pub members: Vec<String>,
    /// Keep these reference times
    #[arg(long, value_delimiter = ',')]
    pub times: Vec<String>,
    /// Keep fields whose inventory line matches this regular expression
    #[arg(long = "match", value_name = "REGEX")]
    #[serde(rename = "match")]
    pub pattern: Option<String>,
}

/// [`Filters`], checked and ready to apply.
#[derive(Clone, Debug)]
pub struct Filter {}

impl Filter {
    /// Checks what the user typed.
    pub fn new(filters: &Filters) -> Result<Self> {
        Ok(Self {})
    }

    /// Whether the field passes.
    pub fn accepts(&self, field: &Listing<'_>) -> bool {
        true
    }

    /// False only if no field that a sidecar's line describes can pass.
    pub fn may_accept(&self, sidecar_line: &str) -> bool {
        true
    }
}
