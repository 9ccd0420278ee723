//! Packed bytes to values, in a caller's slice. No I/O.

mod bitmap;
pub(crate) mod bits;
mod cutout;
mod field;
mod lane;
pub(crate) mod order;
#[doc(hidden)]
pub mod packing;
mod pick;
pub(crate) mod scale;
pub(crate) mod seek;
#[doc(hidden)]
pub mod simd;
#[doc(hidden)]
pub mod sink;
#[cfg(test)]
mod tests;
mod writer;

pub use cutout::Cutout;
pub use field::{DATA_BYTES_PER_SEEK_BYTE, Field};
pub use pick::{Pick, Picks, flat_positions};
pub use simd::instruction_set;

use crate::message::FetchedBytes;
use crate::{Error, Result};

/// An output type: `f32` or `f64`.
pub trait Sample: bytemuck::Pod + Send + Sync {
    /// What a missing value reads as.
    const NAN: Self;

    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;

    /// The nearest `f32`.
    fn to_f32(self) -> f32;

    /// [`Field::decode`] for this type. It is not generic, so that the kernels are compiled once, in this
    /// crate, and not again in each crate that calls them.
    #[doc(hidden)]
    fn decode(field: &Field, held: &dyn FetchedBytes, request: &Request<'_>, out: &mut [Self]) -> Result<()>;
}

impl Sample for f32 {
    const NAN: Self = f32::NAN;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }

    fn decode(field: &Field, held: &dyn FetchedBytes, request: &Request<'_>, out: &mut [Self]) -> Result<()> {
        field.decode_as(held, request, out)
    }
}

impl Sample for f64 {
    const NAN: Self = f64::NAN;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self as f32
    }

    fn decode(field: &Field, held: &dyn FetchedBytes, request: &Request<'_>, out: &mut [Self]) -> Result<()> {
        field.decode_as(held, request, out)
    }
}

/// Room for values, or an error if there is none: a tiny message may claim a billion.
pub fn zeroed<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>> {
    let bytes = length.saturating_mul(size_of::<T>());
    bytemuck::allocation::try_zeroed_vec(length)
        .map_err(|()| Error::limit(format!("{bytes} bytes of values do not fit in memory")))
}

/// [`zeroed`], unless `values` has that length already.
pub fn make_room<T: bytemuck::Zeroable>(values: &mut Vec<T>, length: usize) -> Result<()> {
    if values.len() != length {
        *values = Vec::new();
        *values = zeroed(length)?;
    }
    Ok(())
}

/// What to make of a field.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// The part to decode; `None` for all.
    pub cutout: Option<&'a Cutout>,
    /// What [`Field::seek_points`] gave for this field; may be empty, and is not trusted.
    pub seek_points: &'a [u8],
    /// Values that read as NaN.
    pub sentinels: &'a [f64],
    /// Whether the pool is free, so that a large field may be split across it.
    pub split: bool,
}
