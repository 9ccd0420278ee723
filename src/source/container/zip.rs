//! The inner files of a zip, from its directory or, if that is lost, from the header before each.

use std::io::{Seek, SeekFrom};
use std::ops::Range;

use zip::read::{Config, ZipFileEntry, read_zipfile_from_stream_with_compressed_size};
use zip::result::ZipResult;
// Unlike `ZipArchive`, it keeps entries that share a name.
use zip::unstable::read::ZipIterable;
use zip::{CompressionMethod, HasZipMetadata};

use super::{Container, InnerFile, VisitInner, cut_short};
use crate::message::sections::END_MARKER;
use crate::source::stream::Stream;
use crate::source::{Encoding, Method, Source, head};
use crate::{Error, Result};

/// The directory is read in steps of this size.
const DIRECTORY_STEP: u64 = 64 << 10;
/// Holds a local header with any usual name.
const LOCAL_HEADER_BYTES: usize = 1 << 10;

/// What comes before the first local header in a zip that is split, or could have been.
const SPLIT_MARKER: &[u8] = b"PK\x07\x08";

/// A flag of an entry. Python and 7-Zip set it.
const LZMA_HAS_END_MARKER: u16 = 2;

const METHODS: [(CompressionMethod, Method); 6] = [
    (CompressionMethod::DEFLATE64, Method::Deflate64),
    (CompressionMethod::LZMA, Method::Lzma),
    (CompressionMethod::DEFLATE, Method::Deflate),
    (CompressionMethod::BZIP2, Method::Bzip2),
    (CompressionMethod::ZSTD, Method::Zstd),
    (CompressionMethod::XZ, Method::Xz),
];

pub(super) fn list(source: &dyn Source, visit: &mut VisitInner<'_>) -> Result<()> {
    let mut stream = Stream::new(source, DIRECTORY_STEP);
    let directory = read_directory(&mut stream);
    stream.check()?;
    let mut entries = match directory {
        Ok(entries) => entries,
        Err(_) if head(source, SPLIT_MARKER.len() as u64)? == SPLIT_MARKER => {
            let cause = "the zip is split into several files; join or unpack them first";
            return visit("", Err(Error::unsupported(cause).at(0)));
        }
        Err(_) => return list_without_directory(source, visit),
    };
    entries.sort_by_key(ZipFileEntry::header_start);
    // If the file is cut short, the directory that was found may be that of a zip inside it.
    if entries.first().is_some_and(|first| first.header_start() > SPLIT_MARKER.len() as u64) {
        return list_without_directory(source, visit);
    }
    // The read that brought the directory has usually brought the end of the file too.
    let is_followed_by_grib = stream.seek(SeekFrom::End(-4)).is_ok() && stream.peek(4) == END_MARKER;
    stream.check()?;
    let mut stream = Stream::new(source, LOCAL_HEADER_BYTES as u64);
    let mut end = 0;
    for entry in entries.iter().filter(|entry| !entry.is_dir() && !entry.is_symlink()) {
        let start = entry.get_metadata().data_start(&mut stream);
        stream.check()?;
        let file = match start {
            // Entries that share their bytes could inflate to any size.
            Ok(start) if start >= end => {
                end = start.saturating_add(entry.compressed_size());
                inner_file(entry, start..end, Some(entry.crc32()))
            }
            _ => Err(Error::damaged("its header is damaged or overlaps another; fetch the zip again")),
        };
        visit(&name_of(entry), file.map_err(|error| error.at(entry.header_start().min(source.size()))))?;
    }
    if is_followed_by_grib {
        let cause = "plain messages follow the zip; unpack it before joining it to them";
        return visit("", Err(Error::unsupported(cause).at(source.size())));
    }
    Ok(())
}

fn read_directory(stream: &mut Stream<'_>) -> ZipResult<Vec<ZipFileEntry<'static>>> {
    ZipIterable::try_new(stream, Config::default())?.files()?.collect()
}

/// Finds the files that come before the cut in a zip whose directory, which is at its end, is lost.
fn list_without_directory(source: &dyn Source, visit: &mut VisitInner<'_>) -> Result<()> {
    let mut last_name = String::new();
    let mut position = 0;
    while position < source.size() {
        let range = position..source.size().min(position + LOCAL_HEADER_BYTES as u64);
        let header = source.read(&[range])?.pop().unwrap_or_default();
        let mut unread = &header[..];
        // A zip that was written as a stream gives no length here, so its first file takes all the rest.
        let Ok(Some(file)) = read_zipfile_from_stream_with_compressed_size(&mut unread, source.size()) else {
            break;
        };
        let Some(start) = data_start(&header).map(|start| position + start) else { break };
        let entry = file.entry();
        let is_streamed = entry.compressed_size() == source.size();
        position = if is_streamed { source.size() } else { start.saturating_add(entry.compressed_size()) };
        last_name = name_of(&entry);
        let checksum = (!is_streamed).then(|| entry.crc32());
        visit(&last_name, inner_file(&entry, start..position, checksum).map_err(|error| error.at(start)))?;
    }
    // A file that is cut has told of it already.
    if position > source.size() {
        return Ok(());
    }
    visit("", Err(cut_short(source, Container::Zip, &last_name)))
}

/// The length of a local header: 30 bytes, which end with the lengths of a name and of extra fields.
fn data_start(header: &[u8]) -> Option<u64> {
    let &[.., a, b, c, d] = header.first_chunk::<30>()?;
    Some(30 + u64::from(u16::from_le_bytes([a, b])) + u64::from(u16::from_le_bytes([c, d])))
}

fn name_of(entry: &ZipFileEntry<'_>) -> String {
    entry.name().unwrap_or_else(|_| String::from_utf8_lossy(entry.name_raw())).into_owned()
}

fn inner_file(entry: &ZipFileEntry<'_>, stored: Range<u64>, crc32: Option<u32>) -> Result<InnerFile> {
    if entry.encrypted() {
        return Err(Error::unsupported("it is encrypted; unpack the zip with its password first"));
    }
    if entry.compression() == CompressionMethod::STORE {
        return Ok(InnerFile { stored, encoding: None });
    }
    let has_end = |method| method != Method::Lzma || entry.flags().as_u16() & LZMA_HAS_END_MARKER != 0;
    match METHODS.iter().find(|&&(known, method)| known == entry.compression() && has_end(method)) {
        Some(&(_, method)) => Ok(InnerFile { stored, encoding: Some(Encoding { method, crc32 }) }),
        None => Err(Error::unsupported(format!(
            "its compression, {}, cannot be read; unpack the zip first",
            entry.compression()
        ))),
    }
}
