//! A run of GRIB2 sections cut from a message of several fields. It stands for the last field in it.

use std::ops::Range;

use crate::message::{Headers, Octets};
use crate::{Error, Result};

/// A section's length and number.
const SECTION_HEADER: usize = 5;
const BITMAP_HEADER: usize = 6;
const BITMAP_FOLLOWS: u8 = 0;
const BITMAP_REUSED: u8 = 254;
const NO_BITMAP: u8 = 255;

/// The last of each section.
pub(super) struct SectionRun<'a> {
    bytes: &'a [u8],
    /// By number; empty if absent.
    sections: [Range<usize>; 8],
    /// The last section 6 that holds a bitmap.
    bitmap: Option<Range<usize>>,
}

impl<'a> SectionRun<'a> {
    /// `None` unless `bytes` are whole sections, numbered from 2 and ending with section 7.
    pub(super) fn split(bytes: &'a [u8]) -> Option<Self> {
        let (mut run, mut start) = (Self { bytes, sections: Default::default(), bitmap: None }, 0);
        while start < bytes.len() {
            let &[ref length @ .., number @ 2..=7] = bytes[start..].first_chunk::<SECTION_HEADER>()? else {
                return None;
            };
            let section = start..start.checked_add(u32::from_be_bytes(*length) as usize)?;
            match (number, bytes.get(section.clone())?.get(SECTION_HEADER..)?) {
                (5, _) => run.sections[6] = 0..0,
                (6, []) => return None,
                (6, [BITMAP_FOLLOWS, ..]) => run.bitmap = Some(section.clone()),
                _ => {}
            }
            start = section.end;
            run.sections[usize::from(number)] = section;
        }
        (!run.sections[5].is_empty() && run.sections[7].end == bytes.len()).then_some(run)
    }

    /// The headers of the last field. Its grid is empty if the run has no section 3.
    pub(super) fn headers(&self) -> Result<Headers<'a>> {
        let section = |number: usize, name| Octets::new(&self.bytes[self.sections[number].clone()], name);
        let after =
            |header: usize, section: &Range<usize>| (section.start + header) as u64..section.end as u64;
        let bitmap = match (section(6, "").bytes.get(SECTION_HEADER), &self.bitmap) {
            (None | Some(&NO_BITMAP), _) => None,
            (Some(&(BITMAP_FOLLOWS | BITMAP_REUSED)), Some(bitmap)) => Some(after(BITMAP_HEADER, bitmap)),
            _ => return Err(Error::damaged("the field's bitmap is not in the chunk")),
        };
        Ok(Headers {
            edition: 2,
            grid: section(3, "section 3"),
            product: section(4, "section 4"),
            representation: section(5, "section 5"),
            bitmap,
            data: after(SECTION_HEADER, &self.sections[7]),
            ..Headers::default()
        })
    }
}
