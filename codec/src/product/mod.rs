//! What a field is and when it holds: its identity, from the headers of both editions.
//!
//! [`parse`] runs for every field, so it only moves the times into a [`Timing`] and keeps the other
//! octets as they are. [`Series::keys`] interprets those, once for each distinct series.

#[doc(hidden)]
pub mod calendar;
mod grib1;
mod grib2;
mod keys;
#[doc(hidden)]
pub mod layout;
mod local;
#[doc(hidden)]
pub mod rows;
mod series;
mod translate;

pub use keys::SURFACE_KEYS;
pub use keys::{Key, Keys, Level, Surface};
use serde::{Deserialize, Serialize};
pub use series::Series;

use crate::Result;
use crate::message::Headers;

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
    if headers.edition == 1 { grib1::parse(headers) } else { grib2::parse(headers) }
}
