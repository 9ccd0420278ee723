//! The chunks and shards of each output array, and its metadata.

use serde_json::{Value, json};

use super::settings::{ChunkCompression, ConvertSettings, Lengths, MIB, Preset};
use crate::dataset::{Array, Dataset};
use crate::{Error, Result};

/// The preset for time series puts this many times in a chunk, at most.
const SERIES_LENGTH: usize = 1024;
/// It takes fewer times if their fields would have more bytes than this. Fields that do not fit in memory
/// together are decoded once for each band of the grid, which is slow.
const SERIES_SLAB: usize = 8192 * MIB;
const SERIES_CHUNK: usize = MIB;
const SERIES_SHARD: usize = 32 * MIB;
/// The elements in a chunk of a coordinate, at most, unless one row has more.
const COORDINATE_CHUNK: usize = 1 << 19;

/// How one array is cut up.
#[derive(Clone, Debug)]
pub(super) struct Chunking {
    pub(super) chunk: Vec<usize>,
    /// The shape of one file: a shard, or else a chunk.
    pub(super) file: Vec<usize>,
}

/// The number of elements in a shape, or `usize::MAX` if that is too many to count.
pub(super) fn volume(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

/// The length, up to `most`, that cuts `length` into the fewest and most equal pieces.
fn balanced(length: usize, most: usize) -> usize {
    length.div_ceil(length.div_ceil(most.max(1)).max(1)).max(1)
}

fn chosen(lengths: &[Lengths], dimension: &str) -> Option<usize> {
    let mut all = lengths.iter().flat_map(|lengths| &lengths.0);
    all.rfind(|(name, _)| name.eq_ignore_ascii_case(dimension)).map(|&(_, length)| length)
}

/// Refuses a length for a dimension that no variable has.
pub(super) fn check_names(dataset: &Dataset, settings: &ConvertSettings) -> Result<()> {
    let mut known: Vec<_> =
        dataset.variables().flat_map(|(array, _)| &array.dimensions).map(String::as_str).collect();
    known.sort_unstable();
    known.dedup();
    let mut names = settings.chunks.iter().chain(&settings.shards).flat_map(|lengths| &lengths.0);
    match names.find(|(name, _)| !known.iter().any(|known| known.eq_ignore_ascii_case(name))) {
        Some((name, _)) => {
            Err(Error::usage(format!("there is no dimension {name:?}; choose from {}", known.join(", "))))
        }
        None => Ok(()),
    }
}

impl Chunking {
    pub(super) fn of(array: &Array, settings: &ConvertSettings) -> Result<Self> {
        let Some(variable) = array.variable() else {
            let mut chunk = array.chunks.clone();
            if let Some((first, rest)) = chunk.split_first_mut() {
                *first = balanced(array.shape[0], COORDINATE_CHUNK / volume(rest).max(1));
            }
            return Ok(Self { file: chunk.clone(), chunk });
        };
        let (shape, size) = (&array.shape, array.data_type.size());
        let (is_series, leading) = (settings.preset == Preset::TimeSeries, variable.leading_rank());
        let mut chunk = array.chunks.clone();
        // Sets a dimension's chunk length: the user's if given, or else the preset's, which is at most `room`.
        let mut choose = |at: usize, room: usize| {
            let given = chosen(&settings.chunks, &array.dimensions[at]).map(|length| length.min(shape[at]));
            chunk[at] = given.unwrap_or(if is_series { balanced(shape[at], room) } else { chunk[at] });
            chunk[at]
        };
        let times = (SERIES_SLAB / size / volume(&shape[leading..])).clamp(1, SERIES_LENGTH);
        let mut taken = 1_usize;
        for at in (0..leading).rev() {
            taken *= choose(at, if at < variable.time_rank() { times / taken } else { 1 });
        }
        for at in leading..shape.len() {
            let room = SERIES_CHUNK / size / taken;
            taken *= choose(at, if at + 1 < shape.len() { room.isqrt() } else { room });
        }

        let mut file = chunk.clone();
        if is_series && settings.shards.is_empty() {
            for at in (leading..shape.len()).rev() {
                file[at] *= balanced(shape[at].div_ceil(chunk[at]), SERIES_SHARD / size / volume(&file));
            }
        }
        for (at, dimension) in array.dimensions.iter().enumerate() {
            match chosen(&settings.shards, dimension) {
                Some(length) if length >= shape[at] => file[at] = shape[at].next_multiple_of(chunk[at]),
                Some(length) if length.is_multiple_of(chunk[at]) => file[at] = length,
                Some(length) => {
                    return Err(Error::usage(format!(
                        "the shard length {dimension}={length} is not a multiple of {}'s chunk length, {}",
                        array.name, chunk[at]
                    )));
                }
                None => {}
            }
        }
        Ok(Self { chunk, file })
    }

    pub(super) fn is_sharded(&self) -> bool {
        self.file != self.chunk
    }

    /// The `zarr.json` of `array` in this chunking.
    pub(super) fn metadata(&self, array: &Array, compression: ChunkCompression) -> Value {
        let mut metadata = array.metadata();
        metadata["chunk_grid"]["configuration"]["chunk_shape"] = json!(self.file);
        metadata["codecs"] = if self.is_sharded() {
            json!([{"name": "sharding_indexed", "configuration": {
                "chunk_shape": self.chunk,
                "codecs": compression.codecs(),
                "index_codecs": [ChunkCompression::None.codecs()[0], {"name": "crc32c"}],
                "index_location": "end",
            }}])
        } else {
            compression.codecs()
        };
        metadata
    }
}
