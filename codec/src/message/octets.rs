//! Checked reads from one section, by the standard's octet numbers, which start at 1.

use crate::{Error, Result};

/// One section's bytes and its name for errors.
#[derive(Clone, Copy, Debug, Default)]
pub struct Octets<'a> {
    /// The section from its first octet; empty if the message has none.
    pub bytes: &'a [u8],
    name: &'static str,
}

impl<'a> Octets<'a> {
    /// `name` reads as in "`name` is too short".
    pub fn new(bytes: &'a [u8], name: &'static str) -> Self {
        Self { bytes, name }
    }

    /// `count` bytes from `octet`.
    #[inline]
    pub fn slice(&self, octet: usize, count: usize) -> Result<&'a [u8]> {
        let rest = self.bytes.get(octet.wrapping_sub(1)..);
        rest.and_then(|rest| rest.get(..count)).ok_or_else(|| self.too_short(octet, count))
    }

    #[cold]
    fn too_short(&self, octet: usize, count: usize) -> Error {
        let last = octet.saturating_add(count).saturating_sub(1);
        Error::damaged(format!("{} has {} octets, but needs octet {last}", self.name, self.bytes.len()))
    }

    /// An unsigned number of up to 8 octets.
    #[inline]
    pub fn unsigned(&self, octet: usize, count: usize) -> Result<u64> {
        Ok(self.slice(octet, count)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// A sign-and-magnitude number of up to 8 octets.
    #[inline]
    pub fn signed(&self, octet: usize, count: usize) -> Result<i64> {
        let (raw, sign) = (self.unsigned(octet, count)?, 1 << (count.clamp(1, 8) * 8 - 1));
        let magnitude = (raw & (sign - 1)) as i64;
        Ok(if raw & sign == 0 { magnitude } else { -magnitude })
    }

    /// Whether all bits are set, which is how GRIB says "missing".
    #[inline]
    pub fn is_missing(&self, octet: usize, count: usize) -> Result<bool> {
        Ok(self.slice(octet, count)?.iter().all(|&byte| byte == 0xff))
    }

    /// One octet.
    #[inline]
    pub fn u8(&self, octet: usize) -> Result<u8> {
        Ok(self.unsigned(octet, 1)? as u8)
    }

    /// Two octets.
    #[inline]
    pub fn u16(&self, octet: usize) -> Result<u16> {
        Ok(self.unsigned(octet, 2)? as u16)
    }

    /// Four octets.
    #[inline]
    pub fn u32(&self, octet: usize) -> Result<u32> {
        Ok(self.unsigned(octet, 4)? as u32)
    }

    /// An IEEE single-precision number.
    #[inline]
    pub fn ieee(&self, octet: usize) -> Result<f64> {
        Ok(f64::from(f32::from_bits(self.u32(octet)?)))
    }

    /// An IBM hexadecimal single-precision number, as GRIB1 uses.
    #[inline]
    pub fn ibm(&self, octet: usize) -> Result<f64> {
        let raw = self.u32(octet)?;
        let magnitude = f64::from(raw & 0x00ff_ffff) * 16f64.powi((raw >> 24 & 0x7f) as i32 - 70);
        Ok(if raw >> 31 == 0 { magnitude } else { -magnitude })
    }
}
