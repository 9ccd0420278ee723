//! The lists of keys in NDFD's coded weather and hazards, whose values are positions in such a list.

use xxhash_rust::xxh3::xxh3_64;

use super::Series;
use crate::message::Octets;

/// The attribute that holds a list of keys is named by this and the list's number.
pub const KEY_LIST_PREFIX: &str = "keys_";

impl Series {
    /// A number for its list of keys that follows from the list alone. It is above 0, and exact as a float.
    pub fn key_list_number(&self) -> Option<i64> {
        self.key_list.as_ref().map(|list| (xxh3_64(list.as_bytes()) >> 16).cast_signed() + 1)
    }

    /// The name and text of the attribute that holds its list of keys.
    pub fn key_list_attribute(&self) -> Option<(String, &str)> {
        Some((format!("{KEY_LIST_PREFIX}{}", self.key_list_number()?), self.key_list.as_deref()?))
    }
}

/// The keys in a local section, one on each line, if it holds a list of them.
///
/// The section has one group of simply packed numbers. Each is a character, and 0 ends a key.
pub(super) fn read(section: &Octets<'_>) -> Option<String> {
    const FIRST_DATA_OCTET: usize = 21;
    let data = section.bytes.get(FIRST_DATA_OCTET - 1..)?;
    let is_one_group = section.u8(6).ok()? == 1 && section.u16(7).ok()? == 1;
    let count = usize::try_from(section.u32(9).ok()?).ok()?;
    let least = section.ieee(13).ok()?;
    let width = usize::from(section.u8(19).ok()?);
    if !is_one_group || !(1..=8).contains(&width) || count.checked_mul(width)?.div_ceil(8) > data.len() {
        return None;
    }
    let character = |at: usize| {
        let (octet, bit) = (at * width / 8, at * width % 8);
        let pair = u16::from_be_bytes([data[octet], data.get(octet + 1).copied().unwrap_or(0)]);
        match (least + f64::from(pair << bit >> (16 - width))) as u8 {
            0 => Some('\n'),
            printable @ b' '..=b'~' => Some(printable.into()),
            _ => None,
        }
    };
    let mut text: String = (0..count).map(character).collect::<Option<_>>()?;
    text.truncate(text.trim_end_matches('\n').len());
    (!text.is_empty()).then_some(text)
}
