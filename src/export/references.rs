//! What an export holds, as its writers take it: each array's metadata, and its chunks in order.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use super::ExportOptions;
use super::paths::Rewriter;
use super::spool::{SPOOLED, Span, Spool};
use super::table::{ChunkTable, TableBuilder};
use crate::Result;
use crate::dataset::{Array, CodecConfig, DataType, Dataset, ScanningMode, unravel};
use crate::options::FloatType;
use crate::parallel::Monitor;
use crate::read::Reader;

const REFERENCES_A_TICK: u64 = 1 << 14;

/// The value of one chunk.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Chunk<'a> {
    /// Bytes of a GRIB file.
    Reference {
        /// The file's path or URL.
        path: &'a str,
        /// Where the bytes start.
        offset: u64,
        /// How many there are.
        length: u64,
    },
    /// Bytes that the export must hold: a message, or a coordinate's little-endian elements.
    Stored(&'a [u8]),
}

/// A dataset whose fields have each been given one range of bytes.
pub(crate) struct References<'a> {
    reader: &'a Reader,
    monitor: &'a dyn Monitor,
    spool: Spool,
    table: ChunkTable,
    /// The references, stored fields and stored bytes that have been handed out.
    tally: [AtomicU64; 3],
}

impl<'a> References<'a> {
    /// Reads the whole index, and checks its files. What does not fit in memory waits in `scratch`.
    pub(crate) fn new(
        reader: &'a Reader,
        options: &ExportOptions,
        scratch: &Path,
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        let rewriter = Rewriter::new(&options.rewrite_prefix, reader.index().storage())?;
        let spool = Spool::new(scratch);
        let table =
            TableBuilder { reader, spool: &spool, monitor, check: !options.no_check }.run(rewriter)?;
        Ok(Self { reader, monitor, spool, table, tally: Default::default() })
    }

    /// The variables and coordinates.
    pub(crate) fn dataset(&self) -> &'a Dataset {
        self.reader.dataset()
    }

    /// The way to the GRIB files.
    #[cfg(feature = "python")]
    pub(crate) fn storage(&self) -> &crate::source::Storage {
        self.reader.index().storage()
    }

    /// The path or URL of each GRIB file that may be referred to.
    pub(crate) fn paths(&self) -> Vec<&str> {
        let mut paths: Vec<_> = self.table.paths.values().map(String::as_str).collect();
        paths.sort_unstable();
        paths
    }

    /// The number of fields that may have to be stored, and their size.
    pub(super) fn stored(&self) -> (u64, u64) {
        (self.table.stored, self.table.stored_bytes)
    }

    pub(super) fn tally(&self) -> [u64; 3] {
        self.tally.each_ref().map(|count| count.load(Relaxed))
    }

    /// A data variable's configuration. It is the same for like files, so that their exports can be joined.
    pub(super) fn codec(&self, array: &Array) -> Option<CodecConfig> {
        let variable = array.variable()?;
        let implied = ScanningMode::along_rows(variable.codec.direction);
        Some(CodecConfig {
            shape: Some(array.shape[variable.leading_rank()..].to_vec()),
            dtype: Some(if array.data_type == DataType::Float64 {
                FloatType::Float64
            } else {
                FloatType::Float32
            }),
            scanning_mode: self.table.mode_of(self.reader.index(), variable).filter(|mode| *mode != implied),
            ..variable.codec.clone()
        })
    }

    /// An array's `zarr.json`.
    pub(crate) fn metadata(&self, array: &Array) -> Value {
        let mut metadata = array.metadata();
        if let Some(codec) = self.codec(array) {
            metadata["codecs"][0]["configuration"] = json!(codec);
        }
        metadata
    }

    /// Visits the chunks that one of the dataset's arrays has, each with its row-major position, in that order.
    pub(crate) fn visit(
        &self,
        array: &Array,
        mut visit: impl FnMut(usize, Chunk<'_>) -> Result<()>,
    ) -> Result<()> {
        let number = self.dataset().variables().position(|(known, _)| std::ptr::eq(known, array));
        let Some(number) = number else {
            let counts = array.chunk_counts();
            return (0..counts.iter().product()).try_for_each(|position| {
                self.tick()?;
                visit(position, Chunk::Stored(&self.reader.plain_chunk(array, &unravel(position, &counts))?))
            });
        };
        let ([references, stored, stored_bytes], mut bytes) = (&self.tally, Vec::new());
        self.spool.merge(&self.table.runs[number], |entry| {
            let position = entry.position as usize;
            let Span { file, offset, length } = self.table.span_of(entry);
            if file != SPOOLED {
                if references.fetch_add(1, Relaxed).is_multiple_of(REFERENCES_A_TICK) {
                    self.tick()?;
                }
                return visit(position, Chunk::Reference { path: &self.table.paths[&file], offset, length });
            }
            stored.fetch_add(1, Relaxed);
            stored_bytes.fetch_add(length, Relaxed);
            self.tick()?;
            bytes.resize(length as usize, 0);
            self.spool.read_into(offset, &mut bytes)?;
            visit(position, Chunk::Stored(&bytes))
        })
    }

    /// Reports progress, and fails if the user has stopped the work.
    pub(super) fn tick(&self) -> Result<()> {
        let [references, stored, _] = self.tally();
        let fields = self.reader.index().snapshot().parts.iter().map(|part| part.fields).sum();
        self.monitor.tick("Writing", (references + stored).min(fields), fields)
    }
}
