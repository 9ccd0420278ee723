//! One output array: its layout, its codecs, and the slabs that have fields.

use std::num::NonZeroU64;
use std::ops::Range;

use foldhash::HashMap;
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;
use zarrs::array::{ArrayBytes, ArrayToBytesCodecTraits, CodecChain, CodecOptions, FillValue, data_type};
use zarrs::metadata::v3::MetadataV3;

use super::layout::{Layout, volume};
use super::schedule::{Load, Schedule};
use super::settings::Settings;
use crate::dataset::{Array, DataType, unravel};
use crate::read::Reader;
use crate::{Error, Result};

/// The fields of a variable that share output files.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    /// Its row-major position among the files, along the dimensions before the grid's.
    pub(super) position: usize,
    /// Where its first field is stored: the index's part, the file in that, and the offset.
    pub(super) origin: (usize, u32, u64),
}

pub(super) struct Target {
    /// The array, with the shape of a file as that of its chunks.
    pub(super) array: Array,
    pub(super) layout: Layout,
    pub(super) metadata: Value,
    /// By position. A coordinate has none.
    pub(super) slabs: Vec<Slab>,
    /// The number of its first file in the journal.
    pub(super) first_file: usize,
    longest_message: usize,
    codecs: CodecChain,
}

/// The row-major position of `indices` in an array of `lengths`.
pub(super) fn ravel(indices: impl IntoIterator<Item = usize>, lengths: &[usize]) -> usize {
    indices.into_iter().zip(lengths).fold(0, |flat, (index, length)| flat * length + index)
}

/// The boxes of shape `tile`, cut at the edges, that cover `whole`.
pub(super) fn tiles(
    whole: &[Range<usize>],
    tile: &[usize],
) -> impl ExactSizeIterator<Item = Vec<Range<usize>>> {
    let counts: Vec<_> =
        whole.iter().zip(tile).map(|(range, length)| range.len().div_ceil(*length)).collect();
    (0..volume(&counts)).map(move |flat| {
        let extents = unravel(flat, &counts).into_iter().zip(whole).zip(tile);
        let cut = extents.map(|((index, range), length)| {
            let start = range.start + index * length;
            start..range.end.min(start + length)
        });
        cut.collect()
    })
}

impl Target {
    /// Plans an array, and adds all that decides its content to `fingerprint`.
    pub(super) fn new(
        reader: &Reader,
        array: &Array,
        settings: &Settings,
        fingerprint: &mut Xxh3,
    ) -> Result<Self> {
        let layout = Layout::of(array, settings)?;
        let metadata = layout.metadata(array, settings.compression);
        fingerprint.update(format!("{}{metadata}", array.name).as_bytes());
        let codecs: Vec<MetadataV3> = serde_json::from_value(metadata["codecs"].clone())
            .map_err(|error| Error::io("make a codec", error))?;
        let codecs = CodecChain::from_metadata(&codecs).map_err(|error| Error::io("make a codec", error))?;
        let array = Array { chunks: layout.file.clone(), ..array.clone() };

        let (mut origins, mut longest_message, counts) = (HashMap::default(), 0, array.chunk_counts());
        if let Some(variable) = array.variable() {
            reader.visit_placed(variable, &mut |position, copies| {
                let Some((part, row)) = copies.first() else { return Ok(()) };
                let slab =
                    ravel(position.iter().zip(&layout.file).map(|(index, length)| index / length), &counts);
                origins.entry(slab).or_insert((*part, row.file, row.extent.own.start));
                longest_message = longest_message.max(row.length() as usize);
                let file = reader.index().field(*part, row.clone())?.file;
                fingerprint.update(bytemuck::cast_slice(position));
                fingerprint.update(bytemuck::cast_slice(&[file.size, row.extent.own.start]));
                fingerprint.update(file.path.as_bytes());
                fingerprint.update(file.validator.as_bytes());
                Ok(())
            })?;
        }
        let mut slabs: Vec<_> =
            origins.into_iter().map(|(position, origin)| Slab { position, origin }).collect();
        slabs.sort_unstable_by_key(|slab| slab.position);
        Ok(Self { array, layout, metadata, slabs, first_file: 0, longest_message, codecs })
    }

    /// The rank of the dimensions before the grid's.
    pub(super) fn leading(&self) -> usize {
        self.array.variable().map_or(0, crate::dataset::Variable::leading_rank)
    }

    /// The number of files that may hold values.
    pub(super) fn files(&self) -> usize {
        let slabs = if self.array.variable().is_some() { self.slabs.len() } else { 1 };
        slabs * volume(&self.array.chunk_counts()[self.leading()..])
    }

    /// How to convert a variable with at most this many threads.
    pub(super) fn schedule(&self, threads: usize, settings: &Settings) -> Result<Schedule> {
        let load =
            Load { leading: self.leading(), slabs: self.slabs.len(), message: self.longest_message, threads };
        Schedule::new(&self.array, &self.layout, load, settings)
    }

    /// One file's bytes from all its elements, in native byte order; none if a variable's are all NaN.
    pub(super) fn encode<'a>(
        &self,
        elements: &'a [u8],
        threads: usize,
    ) -> Result<std::borrow::Cow<'a, [u8]>> {
        let (data_type, fill_value) = match self.array.data_type {
            DataType::Float32 => (data_type::float32(), FillValue::from(f32::NAN)),
            DataType::Float64 => (data_type::float64(), FillValue::from(f64::NAN)),
            DataType::Int64 => (data_type::int64(), FillValue::from(0_i64)),
        };
        let elements = ArrayBytes::from(elements);
        if self.array.variable().is_some() && elements.is_fill_value(&fill_value) {
            return Ok(Vec::new().into());
        }
        let shape: Vec<_> =
            self.layout.file.iter().filter_map(|&length| NonZeroU64::new(length as u64)).collect();
        let options = CodecOptions::default().with_concurrent_target(threads);
        let encoded = self.codecs.encode(elements, &shape, &data_type, &fill_value, &options);
        encoded.map_err(|error| Error::io("encode a chunk", error))
    }
}
