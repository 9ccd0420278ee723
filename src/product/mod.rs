//! What a field is and when it holds: its identity, from the headers of both editions.
#![allow(unused, clippy::pedantic)]

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::grib::Headers;

/// Everything in the headers that tells fields apart, except grid and [`Timing`].
///
/// An index stores each distinct one once. Its serialised form is a file format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Series {}

/// When a field holds, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timing {
    /// The reference time since 1970; `None` for an invariant field with a placeholder date.
    pub reference: Option<i64>,
    /// From the reference time to the valid time, which is the end of any window.
    pub step: i64,
    /// The length of the window; 0 for an instant.
    pub window: i64,
    /// For products of whole calendar months, the label that stands in for the ragged `step`.
    pub lead_month: Option<i32>,
}

/// Reads a field's identity. Quick, and for ordinary fields free of allocation.
pub fn parse(headers: &Headers<'_>) -> Result<(Series, Timing)> {
    todo!()
}
