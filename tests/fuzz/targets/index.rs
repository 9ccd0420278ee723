//! A forged index, whose hashes and checksums all fit: opened, laid out, listed and searched.
//!
//! An input is four pieces with [`SEPARATOR`] between them: a snapshot's JSON, a table of fields, a
//! table of files, and the GRIB that the fields lie in. No path in the index is ever opened.
#![no_main]

use bytes::Bytes;
use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

const SEPARATOR: &[u8] = b"=piece=";
/// Parquet's magic number, which opens and closes a file.
const MAGIC: usize = 4;

libfuzzer_sys::fuzz_target!(
    // The reader catches the Parquet library's panics, so only those that escape it may abort.
    init: drop(std::panic::take_hook()),
    |input: &[u8]| {
        let mut rest = input;
        let [snapshot, fields, files, grib] = std::array::from_fn(|_| next_piece(&mut rest));
        if let Some(files) = seal(snapshot, fields, files) {
            _ = gribzarr::fuzzing::read_index(&files, grib);
        }
    }
);

fn next_piece<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let end = rest.windows(SEPARATOR.len()).position(|bytes| bytes == SEPARATOR).unwrap_or(rest.len());
    let piece = &rest[..end];
    *rest = rest.get(end + SEPARATOR.len()..).unwrap_or_default();
    piece
}

fn named(kind: &str, extension: &str, bytes: &[u8]) -> (String, Bytes) {
    (format!("{kind}-{:032x}.{extension}", xxh3_128(bytes)), Bytes::copy_from_slice(bytes))
}

/// The files of an index, its snapshot first.
fn seal(snapshot: &[u8], fields: &[u8], files: &[u8]) -> Option<[(String, Bytes); 3]> {
    let mut snapshot: Value = serde_json::from_slice(snapshot).ok()?;
    let (fields, files) = (named("fields", "parquet", fields), named("files", "parquet", files));
    let part = snapshot.pointer_mut("/parts/tail/0")?.as_object_mut()?;
    part.insert("fields_table".into(), table_reference(&fields)?);
    part.insert("files_table".into(), table_reference(&files)?);
    let packed = zstd::bulk::compress(&serde_json::to_vec(&snapshot).ok()?, 1).ok()?;
    Some([named("snapshot", "json.zst", &packed), fields, files])
}

/// What a snapshot says of a table that has one row group.
fn table_reference((name, bytes): &(String, Bytes)) -> Option<Value> {
    let (before, length) = bytes.get(..bytes.len().checked_sub(MAGIC)?)?.split_last_chunk()?;
    let (groups, footer) = bytes.split_at(before.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
    Some(json!({
        "name": name,
        "size": bytes.len(),
        "footer_size": footer.len(),
        "footer_checksum": xxh3_64(footer) as u32,
        "group_checksums": [xxh3_64(groups.get(MAGIC..)?) as u32],
    }))
}
