//! Messages of both editions as located, checked sections. Headers only.

mod extent;
mod fetched;
mod octets;
mod ranges;
#[doc(hidden)]
pub mod sections;

use std::ops::Range;

pub use extent::{Extent, Parsed, SharedSections};
pub use fetched::FetchedBytes;
pub use octets::Octets;
pub use ranges::merge_ranges;
use sections::{END_MARKER, Halt, MAGIC, Walk};

use crate::{Error, Result};

/// The header sections of one field, and where its bulk lies in the file.
#[derive(Clone, Debug, Default)]
pub struct Headers<'a> {
    /// 1 or 2.
    pub edition: u8,
    /// GRIB2's discipline; 0 in GRIB1.
    pub discipline: u8,
    /// GRIB2's section 1; empty in GRIB1.
    pub identification: Octets<'a>,
    /// GRIB2's section 2; empty if absent.
    pub local: Octets<'a>,
    /// GRIB2's section 3, or GRIB1's GDS, which is empty if absent.
    pub grid: Octets<'a>,
    /// GRIB2's section 4, or GRIB1's PDS.
    pub product: Octets<'a>,
    /// GRIB2's section 5, or up to the first 64 octets of GRIB1's BDS.
    pub representation: Octets<'a>,
    /// The bits of the bitmap that applies, without their section's header.
    pub bitmap: Option<Range<u64>>,
    /// GRIB2's section 7 after its five-octet header, or the whole of GRIB1's BDS.
    pub data: Range<u64>,
}

impl Headers<'_> {
    /// The same headers, for a message that lies `distance` bytes further on.
    pub fn shifted(&self, distance: u64) -> Self {
        let bitmap = self.bitmap.as_ref().map(|bitmap| shifted(bitmap, distance));
        Self { bitmap, data: shifted(&self.data, distance), ..self.clone() }
    }

    /// Fails if the field was cut short, and its length happens to lead to the end of a later message.
    ///
    /// Only a search of the data shows that. `bytes` are those that the headers were parsed from.
    pub fn check_uncut(&self, bytes: &[u8]) -> Result<()> {
        bytes.range(self.data.clone()).map_or(Ok(()), sections::check_uncut)
    }
}

fn shifted(range: &Range<u64>, distance: u64) -> Range<u64> {
    range.start + distance..range.end + distance
}

/// The fields of the first message in `bytes`, with ranges that index `bytes`. Never empty.
pub fn fields_of_message(bytes: &[u8]) -> Result<Vec<Headers<'_>>> {
    let start = sections::find_start(bytes).or(bytes.starts_with(MAGIC).then_some(0));
    let start = start.ok_or_else(|| Error::damaged("these bytes hold no GRIB message"))? as u64;
    walk_fields(bytes, start)
}

/// The fields of the message that begins at `start`, unless it hides later messages.
pub(crate) fn fields_at(bytes: &[u8], start: u64) -> Result<Vec<Headers<'_>>> {
    let fields = walk_fields(bytes, start)?;
    // A cut in any other field would have broken the framing of the next.
    fields.last().map_or(Ok(()), |last| last.check_uncut(bytes)).map_err(|error| error.at(start))?;
    Ok(fields)
}

fn walk_fields(bytes: &[u8], start: u64) -> Result<Vec<Headers<'_>>> {
    let fields = || {
        let mut walk = Walk::begin(&bytes, start, bytes.len() as u64, None)?;
        let mut fields = Vec::with_capacity(1);
        while let Some(sections) = walk.next_field(&bytes)? {
            fields.push(sections.headers(|range| bytes.get(range.start as usize..range.end as usize))?);
            // When ecCodes splits a message, it counts a few stray bytes after the end marker.
            let rest = bytes.get(sections.data.end as usize..walk.message_end() as usize);
            if rest.is_some_and(|rest| rest.len() < 1 << 10 && rest.starts_with(END_MARKER)) {
                break;
            }
        }
        Ok(fields)
    };
    fields().map_err(|halt: Halt| halt.into_error().at(start))
}
