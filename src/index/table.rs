//! Tables of integer and text columns: Parquet files, read one checked row group at a time, or a few
//! rows in the snapshot itself.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::damaged;
use super::store::{FileKind, Writes, as_damage, content_hash, encoding_failed, open_file};
use crate::source::{Folder, Source};
use crate::{Result, parallel};

/// Small enough that finding one field decodes little, and large enough to compress well.
pub(super) const GROUP_ROWS: usize = 16_384;
/// The footer's length and the closing magic number.
const TRAILER: usize = 8;

/// The names of a table's columns, integers first.
pub(super) struct Schema<const I: usize, const T: usize> {
    pub(super) integers: [&'static str; I],
    pub(super) texts: [&'static str; T],
}

/// One row group. All columns have one length.
pub(super) struct TableColumns<const I: usize, const T: usize> {
    integers: [Vec<i64>; I],
    texts: [Vec<ByteArray>; T],
}

impl<const I: usize, const T: usize> TableColumns<I, T> {
    pub(super) fn with_capacity(rows: usize) -> Self {
        Self {
            integers: std::array::from_fn(|_| Vec::with_capacity(rows)),
            texts: std::array::from_fn(|_| Vec::with_capacity(rows)),
        }
    }

    pub(super) fn push(&mut self, integers: [i64; I], texts: [&str; T]) {
        self.integers.iter_mut().zip(integers).for_each(|(column, value)| column.push(value));
        self.texts.iter_mut().zip(texts).for_each(|(column, text)| column.push(text.into()));
    }

    pub(super) fn len(&self) -> usize {
        self.integers[0].len()
    }

    pub(super) fn integers(&self, row: usize) -> [i64; I] {
        std::array::from_fn(|column| self.integers[column][row])
    }

    pub(super) fn texts(&self, row: usize) -> [Option<&str>; T] {
        std::array::from_fn(|column| self.texts[column][row].as_utf8().ok())
    }

    /// The rows as a table that lives in the snapshot.
    pub(super) fn inline(&self) -> Result<TableRef> {
        let texts = |row| self.texts(row).map(|text| text.unwrap_or_default().to_owned());
        let rows: Vec<_> =
            (0..self.len()).map(|row| (self.integers(row).into(), texts(row).into())).collect();
        let hash = content_hash(&serde_json::to_vec(&rows).map_err(encoding_failed)?);
        Ok(TableRef::Inline(Arc::new(InlineTable { hash, rows })))
    }
}

/// Where a table is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum TableRef {
    File(ParquetRef),
    Inline(Arc<InlineTable>),
}

impl TableRef {
    /// The name of its file, if it has one.
    pub(super) fn file(&self) -> Option<&String> {
        match self {
            Self::File(file) => Some(&file.name),
            Self::Inline(_) => None,
        }
    }

    /// Equal only for equal tables.
    pub(super) fn id(&self) -> &String {
        match self {
            Self::File(file) => &file.name,
            Self::Inline(table) => &table.hash,
        }
    }
}

/// A table that is far smaller than the 1 to 4 kB of an empty Parquet file.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct InlineTable {
    hash: String,
    /// The integers and the texts of each row.
    rows: Vec<(Vec<i64>, Vec<String>)>,
}

impl InlineTable {
    fn columns<const I: usize, const T: usize>(&self) -> Option<TableColumns<I, T>> {
        let mut columns = TableColumns::with_capacity(self.rows.len());
        for (integers, texts) in &self.rows {
            let texts: &[String; T] = texts.as_slice().try_into().ok()?;
            columns.push(integers.as_slice().try_into().ok()?, texts.each_ref().map(String::as_str));
        }
        Some(columns)
    }
}

/// A table's file, and what is needed to read and check a piece of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ParquetRef {
    name: String,
    size: u64,
    footer_size: u64,
    footer_checksum: u32,
    group_checksums: Vec<u32>,
}

fn checksum(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}

fn group_range(group: &RowGroupMetaData) -> Option<Range<u64>> {
    let start_of =
        |column: &parquet::file::metadata::ColumnChunkMetaData| u64::try_from(column.data_page_offset()).ok();
    let last = group.columns().last()?;
    let end = start_of(last)?.checked_add(last.compressed_size().try_into().ok()?)?;
    Some(start_of(group.columns().first()?)?..end).filter(|range| !range.is_empty())
}

impl<const I: usize, const T: usize> Schema<I, T> {
    /// Encodes `items` and queues the file.
    pub(super) fn write<Item>(
        &self,
        kind: FileKind,
        items: &[Item],
        to_columns: fn(&[Item]) -> TableColumns<I, T>,
        writes: &mut Writes,
    ) -> Result<TableRef> {
        let mut bytes = Vec::new();
        let mut stopped = Ok(());
        let groups = items.chunks(GROUP_ROWS).take_while(|_| {
            stopped = parallel::check_stop();
            stopped.is_ok()
        });
        let metadata = self.encode(groups.map(to_columns), &mut bytes).map_err(encoding_failed)?;
        stopped?;
        let trailer = bytes.len() - TRAILER;
        let footer = &bytes[trailer - (&bytes[trailer..]).get_u32_le() as usize..];
        let ranges = metadata.row_groups().iter().filter_map(group_range);
        Ok(TableRef::File(ParquetRef {
            size: bytes.len() as u64,
            footer_size: footer.len() as u64,
            footer_checksum: checksum(footer),
            group_checksums: ranges
                .map(|range| checksum(&bytes[range.start as usize..range.end as usize]))
                .collect(),
            name: writes.add_file(kind, bytes),
        }))
    }

    fn encode(
        &self,
        groups: impl Iterator<Item = TableColumns<I, T>>,
        bytes: &mut Vec<u8>,
    ) -> Result<ParquetMetaData, ParquetError> {
        let integers = self.integers.map(|name| format!("required int64 {name};")).concat();
        let texts = self.texts.map(|name| format!("required binary {name} (STRING);")).concat();
        let schema = parse_message_type(&format!("message gribzarr {{ {integers} {texts} }}"))?;
        let mut properties = WriterProperties::builder()
            .set_writer_version(WriterVersion::PARQUET_2_0)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_dictionary_enabled(false)
            .set_encoding(Encoding::DELTA_BINARY_PACKED)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        for name in self.texts {
            properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BYTE_ARRAY);
        }
        let mut writer = SerializedFileWriter::new(bytes, Arc::new(schema), Arc::new(properties.build()))?;
        for columns in groups {
            let mut group = writer.next_row_group()?;
            columns.integers.iter().try_for_each(|values| write_column::<Int64Type>(&mut group, values))?;
            columns.texts.iter().try_for_each(|values| write_column::<ByteArrayType>(&mut group, values))?;
            group.close()?;
        }
        writer.close()
    }
}

fn write_column<D: DataType>(
    group: &mut SerializedRowGroupWriter<'_, &mut Vec<u8>>,
    values: &[D::T],
) -> Result<(), ParquetError> {
    let mut column = group.next_column()?.ok_or_else(|| ParquetError::General("too many columns".into()))?;
    column.typed::<D>().write_batch(values, None, None)?;
    column.close()
}

/// A table that is ready to read.
pub(super) enum OpenTable {
    File(Box<ParquetTable>),
    Inline(Arc<InlineTable>),
}

impl OpenTable {
    pub(super) fn open(folder: &dyn Folder, table: &TableRef) -> Result<Self> {
        Ok(match table {
            TableRef::File(file) => Self::File(Box::new(ParquetTable::open(folder, file)?)),
            TableRef::Inline(table) => Self::Inline(Arc::clone(table)),
        })
    }

    pub(super) fn groups(&self) -> usize {
        match self {
            Self::File(file) => file.checksums.len(),
            Self::Inline(_) => 1,
        }
    }

    /// Bounds on an integer column's values in a row group.
    pub(super) fn bounds(&self, group: usize, column: usize) -> RangeInclusive<i64> {
        let statistics = match self {
            Self::File(file) => {
                file.metadata.row_group(group).columns().get(column).and_then(|it| it.statistics())
            }
            Self::Inline(_) => None,
        };
        match statistics {
            Some(Statistics::Int64(known)) => {
                *known.min_opt().unwrap_or(&i64::MIN)..=*known.max_opt().unwrap_or(&i64::MAX)
            }
            _ => i64::MIN..=i64::MAX,
        }
    }

    pub(super) fn read<const I: usize, const T: usize>(&self, group: usize) -> Result<TableColumns<I, T>> {
        match self {
            Self::File(file) => file.read(group),
            Self::Inline(table) => table.columns().ok_or_else(|| damaged("a row has the wrong shape")),
        }
    }
}

/// A Parquet file whose footer has been read.
pub(super) struct ParquetTable {
    source: Arc<dyn Source>,
    metadata: ParquetMetaData,
    checksums: Vec<u32>,
}

impl ParquetTable {
    fn open(folder: &dyn Folder, table: &ParquetRef) -> Result<Self> {
        let source = open_file(folder, &table.name, table.size)?;
        let footer = table.size.saturating_sub(table.footer_size)..table.size;
        let footer = read_checked(&*source, footer, table.footer_checksum)?;
        let footer = &footer[..footer.len().saturating_sub(TRAILER)];
        let metadata = parquet_call(&*source, || ParquetMetaDataReader::decode_metadata(footer))?;
        if metadata.num_row_groups() != table.group_checksums.len() {
            return Err(damaged("its row groups are not those listed").in_file(source.name()));
        }
        Ok(Self { source, metadata, checksums: table.group_checksums.clone() })
    }

    fn read<const I: usize, const T: usize>(&self, group: usize) -> Result<TableColumns<I, T>> {
        parallel::check_stop()?;
        let metadata = self.metadata.row_group(group);
        let rows = usize::try_from(metadata.num_rows()).ok().filter(|&rows| rows <= GROUP_ROWS);
        let (Some(range), Some(rows), true) =
            (group_range(metadata), rows, (I..=I + T).contains(&metadata.num_columns()))
        else {
            return Err(damaged("a row group has the wrong shape").in_file(self.source.name()));
        };
        let bytes = read_checked(&*self.source, range.clone(), self.checksums[group])?;
        let bytes = Arc::new(GroupBytes { start: range.start, bytes });
        parquet_call(&*self.source, || {
            let mut columns = TableColumns::with_capacity(rows);
            for (at, values) in columns.integers.iter_mut().enumerate() {
                read_column::<Int64Type>(&bytes, metadata, at, values)?;
            }
            for (at, values) in columns.texts.iter_mut().enumerate() {
                if I + at < metadata.num_columns() {
                    read_column::<ByteArrayType>(&bytes, metadata, I + at, values)?;
                } else {
                    // An earlier format lacks this column.
                    values.resize(rows, "".into());
                }
            }
            Ok(columns)
        })
    }
}

fn read_checked(source: &dyn Source, range: Range<u64>, expected: u32) -> Result<Bytes> {
    let bytes = source.read(&[range]).map_err(|error| as_damage(source.name(), error))?.pop();
    let bytes = bytes.filter(|bytes| checksum(bytes) == expected);
    bytes.ok_or_else(|| damaged("its checksum is wrong").in_file(source.name()))
}

/// Checksums stop accidents; a forged file can still make the Parquet library panic.
fn parquet_call<T>(source: &dyn Source, call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(damaged),
        Err(_) => Err(damaged("it is not valid Parquet")),
    }
    .map_err(|error| error.in_file(source.name()))
}

fn read_column<D: DataType>(
    bytes: &Arc<GroupBytes>,
    group: &RowGroupMetaData,
    column: usize,
    values: &mut Vec<D::T>,
) -> Result<(), ParquetError> {
    let (column, rows) = (group.column(column), group.num_rows() as usize);
    if column.column_type() == D::get_physical_type() {
        let pages = SerializedPageReader::new(Arc::clone(bytes), column, rows, None)?;
        ColumnReaderImpl::<D>::new(column.column_descr_ptr(), Box::new(pages))
            .read_records(rows, None, None, values)?;
    }
    if values.len() == rows {
        Ok(())
    } else {
        Err(ParquetError::General("a column is short or mistyped".into()))
    }
}

/// One row group's bytes, addressed by their offsets in the file.
struct GroupBytes {
    start: u64,
    bytes: Bytes,
}

impl GroupBytes {
    fn relative(&self, offset: u64) -> Result<u64, ParquetError> {
        offset
            .checked_sub(self.start)
            .ok_or_else(|| ParquetError::General("a page is outside its row group".into()))
    }
}

impl Length for GroupBytes {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for GroupBytes {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.bytes.get_read(self.relative(start)?)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.bytes.get_bytes(self.relative(start)?, length)
    }
}
