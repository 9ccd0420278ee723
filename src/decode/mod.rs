//! Packed bytes to values, in a caller's slice. No I/O.
#![allow(unused, clippy::pedantic)]

mod packing;
mod sink;

use std::ops::Range;

use crate::Result;
use crate::grib::Headers;
use crate::grid::PointOrder;
use crate::source::Held;

/// An output type: `f32` or `f64`.
pub trait Sample: bytemuck::Pod + Send + Sync {
    /// What a missing value reads as.
    const NAN: Self;
}

impl Sample for f32 {
    const NAN: Self = f32::NAN;
}

impl Sample for f64 {
    const NAN: Self = f64::NAN;
}

/// Part of a field, by output positions, in any order and with any repeats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// Each of these rows at each of these columns.
    Outer {
        /// The rows.
        rows: Vec<u32>,
        /// The columns.
        columns: Vec<u32>,
    },
    /// Row-major positions.
    Points(Vec<u32>),
}

/// A [`Selection`] planned once for every field of one [`PointOrder`].
#[derive(Debug)]
pub struct Cutout {}

impl Cutout {
    /// Plans the selection; a position off the grid is an error.
    pub fn new(selection: &Selection, order: &PointOrder) -> Result<Self> {
        todo!()
    }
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

/// One field's checked packing.
pub struct Field {}

impl Field {
    /// Checks the headers against each other. Quick: a scan calls it for every field.
    pub fn new(headers: &Headers<'_>, order: PointOrder) -> Result<Self> {
        todo!()
    }

    /// The ranges to hold next, each as one run. Call it until it gives none.
    pub fn missing_ranges(&self, held: &dyn Held, request: &Request<'_>) -> Result<Vec<Range<u64>>> {
        todo!()
    }

    /// Writes every element of `out`, which has one for each requested point.
    pub fn decode<T: Sample>(&self, held: &dyn Held, request: &Request<'_>, out: &mut [T]) -> Result<()> {
        todo!()
    }

    /// Places to start mid-stream, from the whole field; empty where they would not help.
    ///
    /// The bytes are a file format.
    pub fn seek_points(&self, held: &dyn Held) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}
