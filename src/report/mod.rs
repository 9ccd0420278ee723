//! What people ask about a collection as a whole: what it holds, what it lacks and whether it is intact.

mod gaps;
mod overview;
mod sources;

use std::fmt;

pub(crate) use gaps::{Gap, Gaps};
pub(crate) use overview::Overview;
pub(crate) use sources::{Fault, FaultKind, check_sources};

/// A time in ISO 8601, with seconds only if it has any.
pub(crate) fn date(seconds: i64) -> String {
    let format = if seconds % 60 == 0 { "%Y-%m-%dT%H:%M" } else { "%Y-%m-%dT%H:%M:%S" };
    crate::product::calendar::datetime(seconds).strftime(format).to_string()
}

/// A number and its noun, as in "1 file" and "2 files".
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A title, the number of items, and the first of them on lines of their own.
pub(crate) fn write_list(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: &[impl fmt::Display],
) -> fmt::Result {
    const LISTED: usize = 50;
    if items.is_empty() {
        return writeln!(f, "{title}: none");
    }
    writeln!(f, "{title}: {}", items.len())?;
    items.iter().take(LISTED).try_for_each(|item| writeln!(f, "  {item}"))?;
    if items.len() > LISTED { writeln!(f, "  and more, which --json lists") } else { Ok(()) }
}
