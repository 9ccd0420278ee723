//! Messages of both editions as located, checked sections. Headers only.
#![allow(unused, clippy::pedantic)]

mod octets;

use std::ops::Range;

pub use octets::Octets;
use serde::{Deserialize, Serialize};

use crate::source::{Held, Source};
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
    /// The offset of the message.
    pub fn message_offset(&self) -> u64 {
        todo!()
    }

    /// Every range that the field uses.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        todo!()
    }

    /// Parses the field's headers, or says what to fetch: no bulk, in as few rounds as can be.
    pub fn headers<'a>(&self, held: &'a dyn Held) -> Result<Parsed<'a>> {
        todo!()
    }

    /// The field as a message that stands alone, from held [`Self::ranges`].
    pub fn assemble(&self, held: &dyn Held) -> Result<Vec<u8>> {
        todo!()
    }
}

/// One result of [`scan`].
pub enum Found<'a> {
    /// A field of an intact message.
    Field {
        /// Its headers.
        headers: &'a Headers<'a>,
        /// Its bytes.
        extent: Extent,
        /// The message's number in the file, from 1.
        message: u32,
        /// The field's number in its message, from 1; 0 if it is the only one.
        part: u32,
    },
    /// A damaged message, with its offset.
    Damage(Error),
}

/// Finds every field in file order, reading headers only. A file that is not GRIB yields nothing.
pub fn scan(source: &dyn Source, visit: &mut dyn FnMut(Found<'_>) -> Result<()>) -> Result<()> {
    todo!()
}

/// [`scan`] of a remote file, led by its published sidecar if it has a sound one.
///
/// Messages may be skipped if `may_want` refuses each of their sidecar lines.
pub fn scan_with_sidecar(
    storage: &crate::source::Storage,
    source: &dyn Source,
    may_want: &dyn Fn(&str) -> bool,
    visit: &mut dyn FnMut(Found<'_>) -> Result<()>,
) -> Result<()> {
    todo!()
}

/// The fields of the first message in `bytes`, with ranges that index `bytes`. Never empty.
pub fn fields_of_message(bytes: &[u8]) -> Result<Vec<Headers<'_>>> {
    todo!()
}
