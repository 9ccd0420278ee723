//! The framing of both editions (WMO Manual on Codes, FM 92): where each section of a message lies.
//!
//! The walk does no I/O. It halts with the range that it needs, and goes on when called again.

use std::ops::Range;

use memchr::memmem::Finder;

use super::{Headers, Octets, SharedSections};
use crate::Error;
use crate::fork_safe::Lazy;
use crate::message::FetchedBytes;

pub const MAGIC: &[u8] = b"GRIB";
pub const END_MARKER: &[u8] = b"7777";
/// The length of GRIB1's section 0, which ends with the edition in GRIB2 as well.
pub const INDICATOR_1: u64 = 8;
/// The length of GRIB2's section 0.
pub const INDICATOR_2: u64 = 16;
/// The octets before the bits of a bitmap, in both editions.
pub const BITMAP_HEADER: u64 = 6;
/// A GRIB2 section's length and number.
const SECTION_HEADER: u64 = 5;
const MARKER: u64 = END_MARKER.len() as u64;

const BITMAP_FOLLOWS: u8 = 0;
const BITMAP_REUSED: u8 = 254;
const NO_BITMAP: u8 = 255;

const HAS_GDS: u8 = 0x80;
const HAS_BMS: u8 = 0x40;
const SHORTEST_PDS: u64 = 24;
const SHORTEST_BDS: u64 = 11;
/// Some encoders pad a GRIB1 message after the BDS, but never by enough to hide another message.
const LONGEST_SLACK: u64 = SHORTEST_PDS + SHORTEST_BDS;
/// Enough of a BDS for the header of every packing.
const BDS_HEADER: u64 = 64;
/// ECMWF codes a GRIB1 length past 8 MB by this bit and a count of units. The BDS's length, which
/// is then less than one unit, says by how much the count overshoots.
const LARGE_FLAG: u64 = 0x80_0000;
const LARGE_UNIT: u64 = 120;

/// Why a walk cannot go on.
#[derive(Debug)]
pub enum Halt {
    /// These bytes must be held first.
    Needs(Range<u64>),
    /// The message is unsound.
    Fault(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

impl Halt {
    /// The failure, for a caller that has nothing more to fetch.
    pub fn into_error(self) -> Error {
        match self {
            Self::Needs(range) => {
                Error::damaged(format!("the message is cut short before byte {}", range.end))
            }
            Self::Fault(error) => error,
        }
    }
}

#[cold]
fn fault(cause: impl Into<String>) -> Halt {
    Halt::Fault(Error::damaged(cause))
}

#[cold]
fn predefined_bitmap(number: u64) -> Halt {
    Halt::Fault(Error::unsupported(format!(
        "the field uses its centre's bitmap {number}, which is not in the file"
    )))
}

/// The first place in `bytes` where a message of edition 1 or 2 may start.
pub fn find_start(bytes: &[u8]) -> Option<usize> {
    static FINDER: Lazy<Finder<'static>> = Lazy::new(|| Finder::new(MAGIC));
    let is_start = |at: &usize| matches!(bytes[*at..], [b'G', b'R', b'I', b'B', _, _, _, 1 | 2, ..]);
    Some(0).filter(is_start).or_else(|| FINDER.find_iter(bytes).find(is_start))
}

/// Every place in `bytes` where a message may start.
pub fn find_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::successors(find_start(bytes), |last| Some(last + 1 + find_start(&bytes[last + 1..])?))
}

/// Fails if a message starts inside a field's `data`, and has the end marker that follows the data.
///
/// The field was then cut short, and its length only happens to lead to the end of a later message.
pub(super) fn check_uncut(data: &[u8]) -> Result<(), Error> {
    let ends = data.len() as u64 + MARKER..data.len() as u64 + MARKER + LONGEST_SLACK;
    let shares_end = |start: usize| {
        let walk = Walk::begin(&data, start as u64, ends.end, None);
        walk.is_ok_and(|walk| ends.contains(&walk.message_end()))
    };
    if find_starts(data).any(shares_end) {
        return Err(Error::damaged(
            "the message is cut short, and its length takes in those that follow it; fetch or write the file again",
        ));
    }
    Ok(())
}

/// A whole number of up to eight bytes.
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
fn peek<const N: usize>(held: &(impl FetchedBytes + ?Sized), offset: u64) -> Result<&[u8; N], Halt> {
    held.tail(offset).first_chunk().ok_or(Halt::Needs(offset..offset.saturating_add(N as u64)))
}

/// The whole sections that apply to one field. An absent one is empty.
#[derive(Clone, Debug, Default)]
pub struct FieldSections {
    pub edition: u8,
    /// The sections that follow the previous field's, or section 1.
    pub run: Range<u64>,
    /// GRIB2's sections 0 and 1.
    pub head: Range<u64>,
    pub local: Range<u64>,
    pub grid: Range<u64>,
    pub product: Range<u64>,
    pub representation: Range<u64>,
    pub bitmap: Option<Range<u64>>,
    pub data: Range<u64>,
}

impl FieldSections {
    /// The headers, from a lookup of held bytes.
    #[inline]
    pub fn headers<'a>(&self, held: impl Fn(Range<u64>) -> Option<&'a [u8]>) -> Result<Headers<'a>, Halt> {
        let first_edition = self.edition == 1;
        let section = |range: &Range<u64>, name_1, name_2| {
            let bytes = if range.is_empty() { Some(&[][..]) } else { held(range.clone()) };
            let name = if first_edition { name_1 } else { name_2 };
            bytes.map(|bytes| Octets::new(bytes, name)).ok_or(Halt::Needs(range.clone()))
        };
        let opening = section(&self.head, "", "")?.bytes;
        Ok(Headers {
            edition: self.edition,
            discipline: opening.get(6).copied().unwrap_or(0),
            identification: Octets::new(opening.get(INDICATOR_2 as usize..).unwrap_or_default(), "section 1"),
            local: section(&self.local, "", "section 2")?,
            grid: section(&self.grid, "the GDS", "section 3")?,
            product: section(&self.product, "the PDS", "section 4")?,
            representation: section(&self.representation, "the BDS", "section 5")?,
            bitmap: self.bitmap.as_ref().map(|section| section.start + BITMAP_HEADER..section.end),
            data: if first_edition {
                self.data.clone()
            } else {
                self.data.start + SECTION_HEADER..self.data.end
            },
        })
    }
}

/// A pass through the sections of one message.
pub struct Walk {
    sections: FieldSections,
    /// The start of the next section.
    position: u64,
    /// Where the sections end, and the end marker starts.
    end: u64,
    /// The number of the last section passed, by GRIB2's count.
    passed: u8,
    /// The last section that defined a bitmap.
    pub reusable_bitmap: Option<Range<u64>>,
}

impl Walk {
    /// Starts on the message at `start`, which cannot reach past `limit`.
    #[inline]
    pub fn begin(
        held: &(impl FetchedBytes + ?Sized),
        start: u64,
        limit: u64,
        reusable_bitmap: Option<Range<u64>>,
    ) -> Result<Self, Halt> {
        // With offsets that fit in 63 bits, adding a section's length cannot overflow.
        let room = limit.min(i64::MAX as u64).saturating_sub(start);
        if room < INDICATOR_2 {
            return Err(fault(format!("the message is cut short after {room} bytes")));
        }
        let indicator = peek::<{ INDICATOR_2 as usize }>(held, start)?;
        let (sections, length, first_section) = match *indicator {
            [b'G', b'R', b'I', b'B', _, _, _, 1, ..] => {
                let (sections, length) = first_edition(held, start..start + room, indicator)?;
                (sections, length, INDICATOR_1)
            }
            [b'G', b'R', b'I', b'B', _, _, _, 2, ..] => (
                FieldSections { edition: 2, ..FieldSections::default() },
                big_endian(&indicator[8..]),
                INDICATOR_2,
            ),
            [b'G', b'R', b'I', b'B', _, _, _, edition, ..] => {
                return Err(Error::unsupported(format!(
                    "GRIB edition {edition} cannot be read, only 1 and 2"
                ))
                .into());
            }
            _ => return Err(fault("no GRIB message starts here")),
        };
        if length > room {
            return Err(cut_short(length, room));
        }
        if length < first_section + MARKER {
            return Err(fault(format!("the message gives its length as only {length} bytes")));
        }
        let (position, end) = (start + first_section, start + length - MARKER);
        Ok(Self { sections, position, end, passed: 0, reusable_bitmap })
    }

    /// Starts on one field's run of sections in a GRIB2 message of several.
    pub fn resume(run: Range<u64>, shared: &SharedSections, bitmap: Option<Range<u64>>) -> Self {
        let SharedSections { head, local, grid, .. } = shared.clone();
        let (position, end) = (run.start, run.end.min(i64::MAX as u64));
        let sections = FieldSections { edition: 2, run, head, local, grid, ..FieldSections::default() };
        Self { sections, position, end, passed: 1, reusable_bitmap: bitmap }
    }

    /// The offset just past the message.
    pub fn message_end(&self) -> u64 {
        self.end + MARKER
    }

    /// The next field, or `None` once the end marker has been seen.
    #[inline]
    pub fn next_field(&mut self, held: &(impl FetchedBytes + ?Sized)) -> Result<Option<FieldSections>, Halt> {
        if self.passed == 7 && self.position == self.end {
            if peek::<4>(held, self.end)? == END_MARKER {
                return Ok(None);
            }
            return Err(fault("the message does not end in 7777, so it has lost or gained bytes"));
        }
        if self.sections.edition == 1 {
            (self.position, self.passed) = (self.end, 7);
        } else {
            while self.pass_section(held)? != 7 {}
        }
        Ok(Some(self.sections.clone()))
    }

    /// The field that fills the walk's range, with no need for anything that lies behind its bulk.
    pub fn only_field(mut self, held: &dyn FetchedBytes) -> Result<FieldSections, Halt> {
        while self.sections.edition == 2 && self.passed != 7 {
            match self.pass_section(held) {
                Err(Halt::Needs(_)) if self.passed == 6 => {
                    self.sections.data = self.position..self.end;
                    break;
                }
                Ok(7) if self.position != self.end => {
                    return Err(fault("the field's length is not as indexed"));
                }
                outcome => outcome?,
            };
        }
        Ok(self.sections)
    }

    /// Passes one GRIB2 section, and gives its number.
    #[inline]
    fn pass_section(&mut self, held: &(impl FetchedBytes + ?Sized)) -> Result<u8, Halt> {
        let room = self.end.saturating_sub(self.position);
        if room < SECTION_HEADER {
            return Err(fault(format!(
                "the message's length leaves no room for what follows section {}",
                self.passed
            )));
        }
        let &[ref length @ .., number] = peek::<{ SECTION_HEADER as usize }>(held, self.position)?;
        if !self.may_come_next(number) {
            return Err(fault(format!(
                "section {} is not followed by a section that may follow it",
                self.passed
            )));
        }
        let length = u64::from(u32::from_be_bytes(*length));
        if length > room || length < if number == 6 { BITMAP_HEADER } else { SECTION_HEADER } {
            return Err(fault(format!(
                "section {number} gives its length as {length} bytes, where {room} remain"
            )));
        }
        let section = self.position..self.position + length;
        match number {
            1 => self.sections.head = section.start - INDICATOR_2..section.end,
            2 => self.sections.local = section,
            3 => self.sections.grid = section,
            4 => self.sections.product = section,
            5 => (self.sections.representation, self.sections.bitmap) = (section, None),
            6 => self.sections.bitmap = self.bitmap_of(peek::<6>(held, section.start)?[5], section)?,
            _ => (self.sections.run.end, self.sections.data) = (section.end, section),
        }
        if matches!(self.passed, 1 | 7) {
            self.sections.run.start = self.position;
        }
        (self.position, self.passed) = (self.position + length, number);
        Ok(number)
    }

    fn may_come_next(&self, number: u8) -> bool {
        match (self.passed, number) {
            (1 | 2 | 7, 4) => !self.sections.grid.is_empty(),
            (0, 1) | (1 | 7, 2 | 3) | (2, 3) | (3, 4) | (4, 5) | (5, 6 | 7) | (6, 7) => true,
            _ => false,
        }
    }

    fn bitmap_of(&mut self, indicator: u8, section: Range<u64>) -> Result<Option<Range<u64>>, Halt> {
        match indicator {
            NO_BITMAP => return Ok(None),
            BITMAP_FOLLOWS => self.reusable_bitmap = Some(section),
            BITMAP_REUSED if self.reusable_bitmap.is_some() => {}
            BITMAP_REUSED => {
                return Err(fault("the field reuses an earlier bitmap, which is missing or damaged"));
            }
            number => return Err(predefined_bitmap(number.into())),
        }
        Ok(self.reusable_bitmap.clone())
    }
}

#[cold]
fn cut_short(length: u64, room: u64) -> Halt {
    fault(format!("the message is cut short: it gives its length as {length} bytes, but only {room} remain"))
}

/// The sections and length of the GRIB1 message that starts `room`.
fn first_edition(
    held: &(impl FetchedBytes + ?Sized),
    room: Range<u64>,
    indicator: &[u8; INDICATOR_2 as usize],
) -> Result<(FieldSections, u64), Halt> {
    let (mut length, flags) = (big_endian(&indicator[4..7]), indicator[15]);
    let mut position = room.start + INDICATOR_1;
    let mut section = |name: &str, shortest: u64| {
        if position + BITMAP_HEADER > room.end {
            return Err(fault(format!("the message is cut short before its {name}")));
        }
        let header = peek::<{ BITMAP_HEADER as usize }>(held, position)?;
        let (start, length) = (position, big_endian(&header[..3]));
        if length < shortest {
            return Err(fault(format!("the {name} gives its length as only {length} bytes")));
        }
        position += length;
        Ok((start..position, big_endian(&header[4..])))
    };
    let product = section("PDS", SHORTEST_PDS)?.0;
    let grid = if flags & HAS_GDS == 0 { 0..0 } else { section("GDS", BITMAP_HEADER)?.0 };
    let bitmap = match (flags & HAS_BMS != 0).then(|| section("BMS", BITMAP_HEADER)).transpose()? {
        Some((_, number @ 1..)) => return Err(predefined_bitmap(number)),
        bitmap => bitmap.map(|(section, _)| section),
    };
    let mut data = section("BDS", 0)?.0;
    if length & LARGE_FLAG != 0 && data.end - data.start < LARGE_UNIT {
        length = ((length - LARGE_FLAG) * LARGE_UNIT + MARKER).saturating_sub(data.end - data.start);
        data.end = (room.start + length).saturating_sub(MARKER);
    }
    let slack = (room.start + length).checked_sub(data.end + MARKER);
    if slack.is_none_or(|slack| slack >= LONGEST_SLACK) || data.end < data.start + SHORTEST_BDS {
        let sum = data.end + MARKER - room.start;
        return Err(fault(format!(
            "the message gives its length as {length} bytes, but its sections take {sum}"
        )));
    }
    let representation = data.start..data.end.min(data.start + BDS_HEADER);
    Ok((
        FieldSections { edition: 1, grid, product, representation, bitmap, data, ..FieldSections::default() },
        length,
    ))
}
