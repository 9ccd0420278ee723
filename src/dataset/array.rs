//! One array of a dataset: its metadata, and where its elements come from.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::Variable;

/// What xarray reads as "not a time".
pub(crate) const NOT_A_TIME: i64 = i64::MIN;
/// Computed coordinates are cut into chunks of about this many elements.
const COORDINATE_CHUNK: usize = 1 << 23;
/// Those that need the index's rows have small chunks, since xarray reads the first and the last on opening.
const FACTS_CHUNK: usize = 1 << 10;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    /// Values, by default.
    Float32,
    /// Coordinates, and values on request.
    Float64,
    /// Times, steps and members.
    Int64,
}

impl DataType {
    /// Its name in Zarr and `NumPy`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Float32 => "float32",
            Self::Float64 => "float64",
            Self::Int64 => "int64",
        }
    }

    /// The bytes of one element.
    pub fn size(self) -> usize {
        if self == Self::Float32 { 4 } else { 8 }
    }
}

/// Where an array's elements come from.
#[derive(Clone, Debug)]
pub(crate) enum Content {
    /// GRIB fields.
    Fields(Arc<Variable>),
    /// These, in row-major order.
    Integers(Arc<[i64]>),
    /// These, in row-major order.
    Reals(Arc<[f64]>),
    /// Each of the first list plus each of the second.
    Sums(Arc<[i64]>, Arc<[i64]>),
    /// These times by row-major position, and [`NOT_A_TIME`] elsewhere.
    SparseTimes(BTreeMap<usize, i64>),
    /// A coordinate of a grid, by the grid's number and the coordinate's own name.
    Grid(u32, &'static str),
    /// A fact about the field at each position of a variable, looked up in the index when it is read.
    ///
    /// The array has the variable's time dimensions, and its label dimensions if the fact may vary along them.
    Facts(Arc<Variable>, Fact),
}

/// Something that the index knows of each field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    /// Its reference time, never rounded.
    ReferenceTime,
    /// Its step.
    Step,
    /// The time at which its window starts.
    WindowStart,
    /// That and the time at which it ends, along one more dimension.
    WindowBounds,
    /// 1 if final data will replace it, and else 0.
    IsPreliminary,
    /// The number of its list of keys; 0 if it has none.
    KeyList,
}

/// A dimension's name and length.
pub(super) type Dimension = (String, usize);

/// A data variable or a coordinate.
#[derive(Clone, Debug)]
pub(crate) struct Array {
    /// Its name in the dataset.
    pub name: String,
    /// The names of its dimensions.
    pub dimensions: Vec<String>,
    /// Their lengths.
    pub shape: Vec<usize>,
    /// The shape of a chunk: for a data variable, one field.
    pub chunks: Vec<usize>,
    /// The type of its elements.
    pub data_type: DataType,
    /// CF and `GRIB_*` attributes.
    pub attributes: Map<String, Value>,
    /// Where its elements come from.
    pub content: Content,
}

impl Array {
    pub(super) fn coordinate(
        name: &str,
        dimensions: &[Dimension],
        content: Content,
        attributes: Map<String, Value>,
    ) -> Self {
        let (dimensions, shape): (Vec<_>, Vec<_>) = dimensions.iter().cloned().unzip();
        let mut chunks = shape.clone();
        if let Some((first, rest)) = chunks.split_first_mut() {
            let elements = if matches!(content, Content::Facts(..)) { FACTS_CHUNK } else { COORDINATE_CHUNK };
            *first = (elements / rest.iter().product::<usize>().max(1)).min(*first).max(1);
        }
        let is_real = matches!(content, Content::Reals(_) | Content::Grid(..));
        let data_type = if is_real { DataType::Float64 } else { DataType::Int64 };
        Self { name: name.into(), dimensions, shape, chunks, data_type, attributes, content }
    }

    /// The layout of its fields, if it is a data variable.
    pub(crate) fn variable(&self) -> Option<&Variable> {
        match &self.content {
            Content::Fields(variable) => Some(variable),
            _ => None,
        }
    }

    /// The number of chunks along each dimension.
    pub(crate) fn chunk_counts(&self) -> Vec<usize> {
        self.shape.iter().zip(&self.chunks).map(|(length, chunk)| length.div_ceil((*chunk).max(1))).collect()
    }
}

/// The row-major position `flat` as one index for each of `lengths`.
pub(crate) fn unravel(mut flat: usize, lengths: &[usize]) -> Vec<usize> {
    let mut position = vec![0; lengths.len()];
    for (index, length) in position.iter_mut().zip(lengths).rev() {
        (flat, *index) = (flat / length, flat % length);
    }
    position
}
