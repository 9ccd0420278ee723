//! What a field is and when it holds: its identity, from the headers of both editions.
//!
//! [`parse`] runs for every field, so it only moves the times into a [`Timing`] and keeps the other
//! octets as they are. [`Series::keys`] interprets those, once for each distinct series.

#[doc(hidden)]
pub mod calendar;
mod clock;
mod grib1;
mod grib2;
mod instants;
mod key_list;
mod keys;
#[doc(hidden)]
pub mod layout;
mod local;
#[doc(hidden)]
pub mod rows;
mod runs;
mod series;
#[cfg(test)]
mod tests;
mod translate;

pub use key_list::KEY_LIST_PREFIX;
pub use keys::SURFACE_KEYS;
pub use keys::{Key, Keys, Level, Surface};
pub use runs::Runs;
use serde::{Deserialize, Serialize};
pub use series::Series;

use self::calendar::{CodedDate, DAY};
use crate::Result;
use crate::message::Headers;

/// When a field holds, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timing {
    /// The reference time since 1970; `None` for an invariant field with a placeholder date.
    pub reference: Option<i64>,
    /// From the reference time to the valid time. That ends any window, unless the product is monthly.
    pub step: i64,
    /// The length of the window; 0 for an instant.
    pub window: i64,
    /// For products of whole calendar months, the label that stands in for the ragged `step`.
    pub lead_month: Option<i32>,
}

impl Timing {
    /// The start and end of the window, in seconds from the reference time.
    pub fn bounds(&self) -> [i64; 2] {
        self.calendar_months().unwrap_or([self.step - self.window, self.step])
    }

    /// Producers date a month by its start or by its end, so its bounds come from the calendar.
    fn calendar_months(&self) -> Option<[i64; 2]> {
        let (reference, lead) = self.reference.zip(self.lead_month).filter(|_| self.window > 0)?;
        let date = CodedDate::at(reference);
        let bounds_of = |lead: i64| {
            let end = CodedDate::month_of(reference).plus_months(lead + i64::from(date.day != 1));
            let start = end.plus_months(-calendar::whole_months(self.window));
            Some([start.seconds()? - reference, end.seconds()? - reference])
        };
        let has_length = |[start, end]: &[i64; 2]| end - start == self.window;
        // Producers differ on which month is the first of a run that starts part-way through one.
        let lead = i64::from(lead);
        let mut near = [lead, lead + 1, lead - 1].into_iter().filter_map(bounds_of);
        let is_at_an_end = |bounds: &[i64; 2]| bounds.iter().any(|bound| (bound - self.step).abs() <= DAY);
        near.find(|bounds| has_length(bounds) && is_at_an_end(bounds))
            .or_else(|| bounds_of(lead).filter(|_| date.day == 1))
    }
}

/// How far to take a product's headers at their word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    /// As the producer means them, where its habits are known or the headers are impossible.
    #[default]
    Intended,
    /// As they are coded, which is how ecCodes reads them. An index that began in format 1 holds these.
    Literal,
}

/// Reads a field's identity. Quick, and for ordinary fields free of allocation.
pub fn parse(headers: &Headers<'_>) -> Result<(Series, Timing)> {
    parse_as(headers, Reading::Intended)
}

/// As [`parse`], with a choice of reading.
pub fn parse_as(headers: &Headers<'_>, reading: Reading) -> Result<(Series, Timing)> {
    if headers.edition == 1 { grib1::parse(headers, reading) } else { grib2::parse(headers, reading) }
}
