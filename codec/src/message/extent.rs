//! Where a field's bytes are, and the way from there back to its headers or to a whole message.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::sections::{BITMAP_HEADER, END_MARKER, FieldSections, Halt, INDICATOR_2, Walk, check_uncut};
use super::{Headers, shifted};
use crate::message::FetchedBytes;
use crate::{Error, ErrorKind, Result};

/// How much to ask for at a section of unknown length: enough for the usual headers.
const LOOK_AHEAD: u64 = 512;

/// Where one field's bytes are in its file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// The message; or, where it has several fields, this field's own run of sections.
    pub own: Range<u64>,
    /// The earlier sections that apply too; `None` for a message that stands alone.
    pub shared: Option<Box<SharedSections>>,
}

/// Whole sections outside a field's own run. A range is empty where there is no such section.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedSections {
    /// Sections 0 and 1.
    pub head: Range<u64>,
    /// Section 2.
    pub local: Range<u64>,
    /// Section 3.
    pub grid: Range<u64>,
    /// Section 6, of this message or an earlier one.
    pub bitmap: Range<u64>,
}

/// What [`Extent::headers`] made of the bytes at hand.
pub enum Parsed<'a> {
    /// All headers were held.
    Headers(Headers<'a>),
    /// These ranges must be held first.
    Needs(Vec<Range<u64>>),
}

impl Extent {
    /// The extent of a field in `message`.
    pub fn new(sections: &FieldSections, message: &Range<u64>, stands_alone: bool) -> Self {
        let own = if stands_alone { message } else { &sections.run }.clone();
        let outside = |section: &Range<u64>| if section.start < own.start { section.clone() } else { 0..0 };
        let bitmap = sections.bitmap.as_ref().map_or(0..0, outside);
        let shared = (!stands_alone || !bitmap.is_empty()).then(|| {
            let (head, local, grid) =
                (outside(&sections.head), outside(&sections.local), outside(&sections.grid));
            Box::new(SharedSections { head, local, grid, bitmap })
        });
        Self { own, shared }
    }

    /// The same field, in a message that lies `distance` bytes further on.
    pub fn shifted(mut self, distance: u64) -> Self {
        let shared = self.shared.iter_mut().flat_map(|shared| {
            let SharedSections { head, local, grid, bitmap } = &mut **shared;
            [head, local, grid, bitmap]
        });
        for range in shared.chain([&mut self.own]).filter(|range| range.start < range.end) {
            *range = shifted(range, distance);
        }
        self
    }

    /// The shared sections, if `own` is only part of a message.
    fn as_part(&self) -> Option<&SharedSections> {
        self.shared.as_deref().filter(|shared| !shared.head.is_empty())
    }

    /// The offset of the message.
    pub fn message_offset(&self) -> u64 {
        self.as_part().map_or(self.own.start, |shared| shared.head.start)
    }

    /// Every range that the field uses.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let shared = self.shared.iter().flat_map(|s| [&s.head, &s.local, &s.grid, &s.bitmap]);
        let mut ranges: Vec<_> = shared.chain([&self.own]).filter(|r| !r.is_empty()).cloned().collect();
        ranges.sort_by_key(|range| range.start);
        ranges
    }

    /// Parses the field's headers, or says what to fetch: no bulk, in as few rounds as can be.
    pub fn headers<'a>(&self, held: &'a dyn FetchedBytes) -> Result<Parsed<'a>> {
        match self.sections(held).and_then(|sections| sections.headers(|range| held.range(range))) {
            Ok(headers) => Ok(Parsed::Headers(headers)),
            Err(Halt::Fault(error)) => Err(error.at(self.message_offset())),
            Err(Halt::Needs(range)) => Ok(Parsed::Needs(self.needs(range, held))),
        }
    }

    /// `first` and what follows it, with whichever shared headers are still absent.
    fn needs(&self, mut first: Range<u64>, held: &dyn FetchedBytes) -> Vec<Range<u64>> {
        if self.own.contains(&first.start) {
            first.end = first.end.saturating_add(LOOK_AHEAD).min(self.own.end).max(first.end);
        }
        let shared = self.as_part().into_iter().flat_map(|s| [&s.head, &s.local, &s.grid]).cloned();
        let absent = shared.filter(|range| !range.is_empty() && held.range(range.clone()).is_none());
        absent.chain([first]).collect()
    }

    fn sections(&self, held: &dyn FetchedBytes) -> Result<FieldSections, Halt> {
        let bitmap = self.shared.as_ref().map(|shared| shared.bitmap.clone());
        let bitmap = bitmap.filter(|section| section.end.saturating_sub(section.start) >= BITMAP_HEADER);
        let walk = match self.as_part() {
            Some(shared) => Walk::resume(self.own.clone(), shared, bitmap),
            None => Walk::begin(held, self.own.start, self.own.end, bitmap)?,
        };
        walk.only_field(held)
    }

    /// Fails if the field's bytes stop short of its end, which its headers cannot show.
    ///
    /// A scan does not read the bytes of a long field, so a read that holds them all should call this. It
    /// passes if they are not held.
    pub fn check_uncut(&self, held: &dyn FetchedBytes) -> Result<()> {
        let Some(bytes) = held.range(self.own.clone()) else { return Ok(()) };
        // Only a whole message's own bytes take in its end marker.
        let data = if self.as_part().is_some() { Some(bytes) } else { bytes.strip_suffix(END_MARKER) };
        let Some(data) = data else {
            // A downloader that sets aside a file's whole size leaves it so while it writes the file again.
            let cause =
                "the message has lost its end since it was indexed; index the file again when it is complete";
            return Err(Error::new(ErrorKind::SourceChanged, cause).at(self.message_offset()));
        };
        // The first byte is left out, so that the message does not find itself.
        check_uncut(data.get(1..).unwrap_or_default()).map_err(|error| error.at(self.message_offset()))
    }

    /// The field as a message that stands alone, from held [`Self::ranges`].
    pub fn assemble(&self, held: &dyn FetchedBytes) -> Result<Vec<u8>> {
        self.join_sections(held).map_err(|halt| halt.into_error().at(self.message_offset()))
    }

    fn join_sections(&self, held: &dyn FetchedBytes) -> Result<Vec<u8>, Halt> {
        let bytes = |range: Range<u64>| held.range(range.clone()).ok_or(Halt::Needs(range));
        if self.shared.is_none() {
            return Ok(bytes(self.own.clone())?.to_vec());
        }
        let FieldSections { head, local, grid, product, representation, bitmap, data, .. } =
            self.sections(held)?;
        let bitmap = bitmap.unwrap_or(representation.end..data.start);
        let mut pieces = Vec::new();
        for section in [head, local, grid, product, representation, bitmap, data] {
            if !section.is_empty() {
                pieces.push(bytes(section)?);
            }
        }
        pieces.push(END_MARKER);
        let mut message = pieces.concat();
        let length = (message.len() as u64).to_be_bytes();
        let coded = message.get_mut(8..INDICATOR_2 as usize);
        coded.ok_or_else(|| Error::damaged("the message has no section 0"))?.copy_from_slice(&length);
        Ok(message)
    }
}
