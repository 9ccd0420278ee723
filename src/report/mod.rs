//! What people ask about a collection as a whole: what it holds, what it lacks and whether it is intact.

mod gaps;
mod overview;
mod sources;

pub use gaps::{Gap, Gaps};
pub use overview::{AxisOverview, GridOverview, Overview, VariableOverview};
pub use sources::{Fault, FaultKind, check_sources};

/// A time in ISO 8601, with seconds only if it has any.
pub fn date(seconds: i64) -> String {
    let format = if seconds % 60 == 0 { "%Y-%m-%dT%H:%M" } else { "%Y-%m-%dT%H:%M:%S" };
    crate::product::calendar::datetime(seconds).strftime(format).to_string()
}

/// A number and its noun, as in "1 file" and "2 files".
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
