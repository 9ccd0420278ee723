//! One output array: its chunking, its codecs, and the slabs that have fields.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::ops::Range;

use foldhash::HashMap;
use serde_json::Value;
use smallvec::SmallVec;
use xxhash_rust::xxh3::Xxh3;
use zarrs::array::{ArrayBytes, ArrayToBytesCodecTraits, CodecChain, CodecOptions, FillValue, data_type};
use zarrs::metadata::v3::MetadataV3;

use super::chunking::{Chunking, volume};
use super::schedule::{Load, Schedule};
use super::settings::ConvertSettings;
use super::sources::FileNumber;
use crate::dataset::{Array, DataType, unravel};
use crate::read::Reader;
use crate::{Error, Result};

/// The fields of a variable that share output files.
pub(super) struct Slab {
    /// Its row-major position among the files, along the dimensions before the grid's.
    pub(super) position: usize,
    /// Where its first field is stored: the index's part, the file in that, and the offset.
    pub(super) origin: (usize, u32, u64),
    /// The files that its fields are in. One may be listed more than once.
    pub(super) sources: SmallVec<[FileNumber; 2]>,
}

/// What decides a conversion's content.
#[derive(Default)]
pub(super) struct Inputs {
    /// Of the settings, the metadata, and each field's position and headers. A file's name and time are not
    /// in it, so it is the same after a rename.
    pub(super) hasher: Xxh3,
    pub(super) files: BTreeSet<FileNumber>,
}

pub(super) struct Target {
    /// The array, with the shape of a file as that of its chunks.
    pub(super) array: Array,
    pub(super) chunking: Chunking,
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
    /// Plans an array, and adds all that decides its content to `inputs`.
    pub(super) fn new(
        reader: &Reader,
        array: &Array,
        settings: &ConvertSettings,
        inputs: &mut Inputs,
    ) -> Result<Self> {
        let chunking = Chunking::of(array, settings)?;
        let metadata = chunking.metadata(array, settings.compression);
        inputs.hasher.update(format!("{}{metadata}", array.name).as_bytes());
        let codecs: Vec<MetadataV3> = serde_json::from_value(metadata["codecs"].clone())
            .map_err(|error| Error::io("make a codec", error))?;
        let codecs = CodecChain::from_metadata(&codecs).map_err(|error| Error::io("make a codec", error))?;
        let array = Array { chunks: chunking.file.clone(), ..array.clone() };

        let (mut slabs, mut longest_message, counts) = (HashMap::default(), 0, array.chunk_counts());
        if let Some(variable) = array.variable() {
            reader.visit_placed(variable, &mut |position, copies| {
                let Some((part, row)) = copies.first() else { return Ok(()) };
                let number =
                    ravel(position.iter().zip(&chunking.file).map(|(index, length)| index / length), &counts);
                let origin = (*part, row.file, row.extent.own.start);
                let slab = slabs.entry(number).or_insert(Slab {
                    position: number,
                    origin,
                    sources: SmallVec::new(),
                });
                let file = (*part as u32, row.file);
                if slab.sources.last() != Some(&file) {
                    slab.sources.push(file);
                }
                longest_message = longest_message.max(row.length() as usize);
                inputs.hasher.update(bytemuck::cast_slice(position));
                inputs.hasher.update(&row.fingerprint.to_le_bytes());
                inputs.files.insert(file);
                Ok(())
            })?;
        }
        let mut slabs: Vec<_> = slabs.into_values().collect();
        slabs.sort_unstable_by_key(|slab| slab.position);
        Ok(Self { array, chunking, metadata, slabs, first_file: 0, longest_message, codecs })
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
    pub(super) fn schedule(&self, threads: usize, settings: &ConvertSettings) -> Result<Schedule> {
        let load =
            Load { leading: self.leading(), slabs: self.slabs.len(), message: self.longest_message, threads };
        Schedule::new(&self.array, &self.chunking, load, settings)
    }

    /// One file's bytes from all its elements, in native byte order; none if a variable's are all NaN.
    pub(super) fn encode<'a>(&self, elements: &'a [u8], threads: usize) -> Result<Cow<'a, [u8]>> {
        if self.needs_no_file(elements) {
            return Ok(Vec::new().into());
        }
        let (data_type, fill_value) = self.element_type();
        let options = CodecOptions::default().with_concurrent_target(threads);
        let encoded =
            self.codecs.encode(elements.into(), &self.file_shape(), &data_type, &fill_value, &options);
        encoded.map_err(|error| Error::io("encode a chunk", error))
    }

    /// Whether a file's bytes hold these elements. Bytes cannot be compared, since the chunks of a shard
    /// are written in any order.
    pub(super) fn decodes_to(&self, bytes: &[u8], elements: &[u8], threads: usize) -> bool {
        if bytes.is_empty() {
            return self.needs_no_file(elements);
        }
        let (data_type, fill_value) = self.element_type();
        let options = CodecOptions::default().with_concurrent_target(threads);
        let decoded = self.codecs.decode(bytes.into(), &self.file_shape(), &data_type, &fill_value, &options);
        decoded.is_ok_and(|decoded| decoded == ArrayBytes::from(elements))
    }

    fn needs_no_file(&self, elements: &[u8]) -> bool {
        self.array.variable().is_some() && ArrayBytes::from(elements).is_fill_value(&self.element_type().1)
    }

    fn element_type(&self) -> (zarrs::array::DataType, FillValue) {
        match self.array.data_type {
            DataType::Float32 => (data_type::float32(), FillValue::from(f32::NAN)),
            DataType::Float64 => (data_type::float64(), FillValue::from(f64::NAN)),
            DataType::Int64 => (data_type::int64(), FillValue::from(0_i64)),
        }
    }

    fn file_shape(&self) -> Vec<NonZeroU64> {
        self.chunking.file.iter().filter_map(|&length| NonZeroU64::new(length as u64)).collect()
    }
}
