//! How much of a variable is converted at once, so that the memory budget holds.
//!
//! A *slab* is the fields that share output files. Slabs that fit are converted side by side. A larger
//! one is converted in *bands*: the same part of each of its fields.

use super::chunking::{Chunking, volume};
use super::settings::{ConvertSettings, MIB, Memory};
use crate::dataset::Array;
use crate::{Error, Result};

/// A slab of this many bytes has enough work to share among the threads.
const LARGE_SLAB: usize = 64 * MIB;
/// What zarrs keeps for each chunk of a shard, at most: its index entry, encoded and not, and its frame.
const SHARD_ENTRY: usize = 96;

/// What there is to convert, and who can do it.
#[derive(Clone, Copy)]
pub(super) struct Load {
    /// The rank of the dimensions before the grid's.
    pub(super) leading: usize,
    pub(super) slabs: usize,
    /// The bytes of the longest message.
    pub(super) message: usize,
    pub(super) threads: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Schedule {
    /// The slabs that are converted at once.
    pub(super) slabs: usize,
    /// The threads that work on each of them.
    pub(super) threads: usize,
    /// The files of each that are encoded at once.
    pub(super) files: usize,
    /// The shape of a band: a slab's lengths, and a multiple of a file's along the grid's dimensions.
    pub(super) band: Vec<usize>,
}

impl Schedule {
    pub(super) fn new(
        array: &Array,
        chunking: &Chunking,
        load: Load,
        settings: &ConvertSettings,
    ) -> Result<Self> {
        // Sizes are floats so that absurd chunk lengths cannot overflow.
        let bytes = |shape: &[usize]| volume(shape) as f64 * array.data_type.size() as f64;
        let least: Vec<_> =
            chunking.file.iter().zip(&array.shape).map(|(file, length)| *file.min(length)).collect();
        let mut band = [&least[..load.leading], &array.shape[load.leading..]].concat();

        // A thread holds a message, and a decoder's scratch or else a chunk before and after compression.
        let chunk = bytes(&chunking.chunk);
        let per_thread = load.message as f64
            + bytes(&array.shape[load.leading..]).max(2.0 * chunk)
            + settings.compression.workspace(chunk as usize) as f64;
        let shard = 2.0 * bytes(&chunking.file) + bytes(&chunking.file) / chunk * SHARD_ENTRY as f64;
        let per_file = if chunking.is_sharded() { shard } else { 0.0 };
        let (budget, alone) = (settings.memory.0 as f64, per_thread + per_file);
        if bytes(&least) + alone > budget {
            let needed = Memory(((bytes(&least) + alone).max(MIB as f64)) as usize);
            return Err(Error::limit(format!(
                "{} in files of shape {:?} needs {needed} of memory, and the budget is {}; \
                 raise --memory, or choose smaller chunks or shards",
                array.name, chunking.file, settings.memory
            )));
        }

        let is_large = bytes(&band) >= LARGE_SLAB as f64 && volume(&band[..load.leading]) >= load.threads;
        let fitting = (budget / (bytes(&band) + alone)) as usize;
        let slabs = if is_large { 1 } else { fitting.min(load.threads).min(load.slabs).max(1) };
        let allowance = budget / slabs as f64 - alone;
        // Further threads may use the memory that is left once the whole slab is held. If that is little,
        // they get a third of what the smallest band would leave, and the slab is cut into bands.
        let extra = (allowance - bytes(&band)).max((allowance - bytes(&least)) / 3.0);
        let threads = (load.threads / slabs).min(1 + (extra / per_thread) as usize);
        let extra = extra - (threads - 1) as f64 * per_thread;
        let files =
            if chunking.is_sharded() { threads.min(1 + (extra / per_file) as usize) } else { threads };
        let room = allowance - (threads - 1) as f64 * per_thread - (files - 1) as f64 * per_file;

        for at in load.leading..band.len() {
            if bytes(&band) > room {
                let length = (room / bytes(&band) * band[at] as f64) as usize;
                band[at] = (length / least[at]).max(1) * least[at];
            }
        }
        Ok(Self { slabs, threads, files, band })
    }
}
