//! Fields as NOAA's inventory lines and as ecCodes' keys, and the filters that choose among them.

mod filter;
mod keys;
mod levels;
mod sidecar;
#[cfg(test)]
mod tests;
mod times;
mod typed;
mod unmatched;
mod variables;
mod wording;

pub use filter::Filters;
pub(crate) use filter::{Filter, variable_terms};
pub(crate) use keys::{HeaderKeys, header_keys};
pub(crate) use typed::parse_duration;
pub(crate) use unmatched::Available;
pub(crate) use variables::Fit;
pub(crate) use wording::number as short_number;

use crate::product::{Series, Timing};
use crate::tables::{Label, Quantity};

/// What is known of a field without reading it again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Listing<'a> {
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
    pub(crate) fn line(&self) -> String {
        wording::Wording::with(self.series, |wording| wording.line(self))
    }
}
