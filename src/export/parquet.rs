//! Kerchunk's Parquet references: `.zmetadata`, and for each array a row for every chunk, present or not.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};
use walkdir::{DirEntry, WalkDir};

use super::mark::{self, MARK};
use super::{Chunk, References, metadata, write_failed};
use crate::dataset::Array;
use crate::output::check_folder_name;
use crate::{Error, Result};

const ROOT: &str = ".zmetadata";
const SCHEMA: &str = "message schema {
    optional binary path (STRING); required int64 offset; required int64 size; optional binary raw;
}";
/// The most rows in a file. Readers load a whole file to find one chunk.
const RECORD_ROWS: usize = 100_000;
/// Files have fewer rows where they would hold more stored bytes than this.
const RECORD_BYTES: u64 = 64 << 20;
const MAX_RECORDS: usize = 1 << 18;

/// Fails unless `path` is vacant, or holds an earlier export and nothing else.
pub(super) fn check_replaceable(path: &Path) -> Result<()> {
    if path.to_string_lossy().contains(".json") {
        return Err(Error::usage("fsspec takes any path with .json in it for JSON; choose another output"));
    }
    if mark::is_vacant(path) || holds_only_an_export(path) { Ok(()) } else { Err(mark::taken()) }
}

/// Whether the folder has an export's metadata, and only such files as that metadata accounts for.
fn holds_only_an_export(folder: &Path) -> bool {
    let root = folder.join(ROOT);
    let read = || serde_json::from_slice::<Value>(&fs::read(&root).ok()?).ok();
    let Some(root) = mark::is_marked(&root).then(read).flatten() else { return false };
    let files_of = |array: &Path| {
        let zarray = &root["metadata"][format!("{}/.zarray", array.file_name()?.to_str()?)];
        let mut lengths = zarray["shape"].as_array()?.iter().zip(zarray["chunks"].as_array()?);
        let divided = |length: u64, size: &Value| Some(length.div_ceil(size.as_u64()?.max(1)));
        let chunks = lengths
            .try_fold(1_u64, |count, (length, size)| count.checked_mul(divided(length.as_u64()?, size)?))?;
        divided(chunks, &root["record_size"])
    };
    let is_accounted_for = |entry: DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let number = name.split('.').nth(1).and_then(|number| number.parse().ok());
        match (entry.depth(), number) {
            (1, _) if entry.file_type().is_dir() => files_of(entry.path()).is_some(),
            _ if !entry.file_type().is_file() => false,
            (1, _) => name == ROOT,
            (_, Some(number)) if name == record_name(number) => {
                entry.path().parent().and_then(files_of).is_some_and(|files| (number as u64) < files)
            }
            _ => false,
        }
    };
    WalkDir::new(folder).min_depth(1).into_iter().all(|entry| entry.is_ok_and(is_accounted_for))
}

fn record_name(number: usize) -> String {
    format!("refs.{number}.parq")
}

pub(super) fn write(references: &References<'_>, folder: &Path) -> Result<()> {
    let (arrays, rows) = (references.dataset().arrays(), record_size(references));
    let records = |array: &Array| chunk_count(array).div_ceil(rows);
    if arrays.iter().map(records).fold(0, usize::saturating_add) > MAX_RECORDS {
        return Err(Error::limit(format!(
            "kerchunk-parquet has a row for each absent field too, and would need over {MAX_RECORDS} files; \
             choose another format, or export with filters or by valid time"
        )));
    }
    let mut writer = RecordWriter {
        references,
        rows,
        folder: PathBuf::new(),
        written: 0,
        record: Record::default(),
        blank: None,
    };
    for array in arrays {
        check_folder_name(&array.name)?;
        (writer.folder, writer.written) = (folder.join(&array.name), 0);
        // On some file systems, names that differ only in case are one folder.
        fs::create_dir(&writer.folder).map_err(write_failed)?;
        references.visit(array, |position, chunk| {
            writer.advance_to(position / rows)?;
            writer.record.set(position % rows, array, chunk)
        })?;
        writer.advance_to(records(array))?;
    }
    let root = json!({MARK: 1, "zarr_consolidated_format": 1, "record_size": rows, "metadata": metadata::consolidated(references)});
    fs::write(folder.join(ROOT), root.to_string()).map_err(write_failed)
}

fn chunk_count(array: &Array) -> usize {
    array.chunk_counts().iter().product()
}

fn record_size(references: &References<'_>) -> usize {
    let rows = references.dataset().arrays().iter().map(chunk_count).max().unwrap_or(1).min(RECORD_ROWS);
    match references.stored() {
        (fields, bytes) if bytes > RECORD_BYTES => {
            rows.min((RECORD_BYTES / (bytes / fields)) as usize).max(1)
        }
        _ => rows.max(1),
    }
}

/// Writes the files of one array after another.
struct RecordWriter<'a> {
    references: &'a References<'a>,
    rows: usize,
    folder: PathBuf,
    /// The number of the file that `record` is for.
    written: usize,
    record: Record,
    /// A file of absent chunks, which fsspec needs in order to list an array.
    blank: Option<Vec<u8>>,
}

impl RecordWriter<'_> {
    /// Writes all files before this one.
    fn advance_to(&mut self, number: usize) -> Result<()> {
        while self.written < number {
            let path = self.folder.join(record_name(self.written));
            let is_blank = self.record.offsets.is_empty();
            match &self.blank {
                Some(blank) if is_blank => fs::write(path, blank).map_err(write_failed)?,
                _ => {
                    let bytes = std::mem::take(&mut self.record).encode(self.rows).map_err(write_failed)?;
                    fs::write(path, &bytes).map_err(write_failed)?;
                    if is_blank {
                        self.blank = Some(bytes);
                    }
                }
            }
            self.written += 1;
            self.references.tick()?;
        }
        Ok(())
    }
}

/// The columns of one file, up to its last chunk so far.
#[derive(Default)]
struct Record {
    paths: Vec<ByteArray>,
    has_path: Vec<i16>,
    offsets: Vec<i64>,
    sizes: Vec<i64>,
    raws: Vec<ByteArray>,
    has_raw: Vec<i16>,
}

impl Record {
    fn pad(&mut self, rows: usize) {
        self.has_path.resize(rows, 0);
        self.offsets.resize(rows, 0);
        self.sizes.resize(rows, 0);
        self.has_raw.resize(rows, 0);
    }

    /// Rows must come in order.
    fn set(&mut self, row: usize, array: &Array, chunk: Chunk<'_>) -> Result<()> {
        self.pad(row + 1);
        match chunk {
            Chunk::Reference { path, offset, length } => {
                let same = self.paths.last().filter(|last| last.data() == path.as_bytes()).cloned();
                self.paths.push(same.unwrap_or_else(|| path.into()));
                (self.has_path[row], self.offsets[row], self.sizes[row]) = (1, offset as i64, length as i64);
            }
            Chunk::Stored(bytes) => {
                self.raws.push(metadata::encode(array, bytes)?.into_owned().into());
                self.has_raw[row] = 1;
            }
        }
        Ok(())
    }

    /// Every file has all its rows, since kerchunk fills in those of the last when it appends.
    fn encode(mut self, rows: usize) -> Result<Vec<u8>, ParquetError> {
        self.pad(rows);
        // fsspec needs None for an absent path and integers for ranges. fastparquet gives those only
        // for text that is all in a dictionary, and for numbers whose statistics count no nulls.
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_dictionary_enabled(false)
            .set_column_dictionary_enabled("path".into(), true)
            .set_dictionary_page_size_limit(i32::MAX as usize)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_column_statistics_enabled("offset".into(), EnabledStatistics::Chunk)
            .set_column_statistics_enabled("size".into(), EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let schema = Arc::new(parse_message_type(SCHEMA)?);
        let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build()))?;
        let mut group = file.next_row_group()?;
        write_column::<ByteArrayType>(&mut group, &self.paths, Some(&self.has_path))?;
        write_column::<Int64Type>(&mut group, &self.offsets, None)?;
        write_column::<Int64Type>(&mut group, &self.sizes, None)?;
        write_column::<ByteArrayType>(&mut group, &self.raws, Some(&self.has_raw))?;
        group.close()?;
        file.into_inner()
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    values: &[T::T],
    is_present: Option<&[i16]>,
) -> Result<(), ParquetError> {
    let mut column = group.next_column()?.ok_or_else(|| ParquetError::General("too many columns".into()))?;
    column.typed::<T>().write_batch(values, is_present, None)?;
    column.close()
}
