//! Version 1 of kerchunk's JSON references, with no templates and one key a line.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use serde_json::{Map, Value, json};

use super::{Chunk, References, mark, metadata, write_failed};
use crate::Result;
use crate::dataset::{Array, METADATA, unravel};

const BUFFER: usize = 1 << 20;

/// Fails unless `path` is vacant or an earlier export.
pub(super) fn check_replaceable(path: &Path) -> Result<()> {
    if mark::is_vacant(path) || mark::is_marked(path) { Ok(()) } else { Err(mark::taken()) }
}

pub(super) fn write(references: &References<'_>, out: impl Write, is_v3: bool) -> Result<()> {
    let mut file = BufWriter::with_capacity(BUFFER, out);
    let keys = if is_v3 { v3_keys(references) } else { v2_keys(references) };
    write_metadata(&mut file, &keys).map_err(write_failed)?;
    for array in references.dataset().arrays() {
        let (name, counts) = (Value::from(array.name.as_str()).to_string(), array.chunk_counts());
        let (first, separator) = if is_v3 { ("/c/", "/") } else { ("/", ".") };
        let scalar = if is_v3 { "/c" } else { "/0" };
        references.visit(array, |position, chunk| {
            let mut write_key = || {
                write!(file, ",\n{}", &name[..name.len() - 1])?;
                for (axis, index) in unravel(position, &counts).into_iter().enumerate() {
                    write!(file, "{}{index}", if axis == 0 { first } else { separator })?;
                }
                write!(file, "{}\":", if counts.is_empty() { scalar } else { "" })
            };
            write_key().map_err(write_failed)?;
            write_value(&mut file, array, chunk, is_v3)
        })?;
    }
    file.write_all(b"\n}}\n").and_then(|()| file.flush()).map_err(write_failed)
}

fn v2_keys(references: &References<'_>) -> Map<String, Value> {
    let mut keys = metadata::consolidated(references);
    keys.insert(".zmetadata".into(), json!({"zarr_consolidated_format": 1, "metadata": keys}));
    keys
}

fn v3_keys(references: &References<'_>) -> Map<String, Value> {
    let (mut root, mut keys) = (references.dataset().metadata(), Map::new());
    for array in references.dataset().arrays() {
        let metadata = references.metadata(array);
        root["consolidated_metadata"]["metadata"][&array.name] = metadata.clone();
        keys.insert(format!("{}/{METADATA}", array.name), metadata);
    }
    keys.insert(METADATA.into(), root);
    keys
}

fn write_metadata(file: &mut impl Write, keys: &Map<String, Value>) -> io::Result<()> {
    write!(file, r#"{}1,"version":1,"refs":{{"#, mark::opening())?;
    for (at, (key, value)) in keys.iter().enumerate() {
        write!(file, "{}\n{}:{}", if at == 0 { "" } else { "," }, json!(key), json!(value.to_string()))?;
    }
    Ok(())
}

fn write_value(file: &mut impl Write, array: &Array, chunk: Chunk<'_>, is_v3: bool) -> Result<()> {
    match chunk {
        Chunk::Reference { path, offset, length } => {
            serde_json::to_writer(file, &(path, offset, length)).map_err(write_failed)
        }
        Chunk::Stored(bytes) if is_v3 => write_base64(file, bytes).map_err(write_failed),
        Chunk::Stored(bytes) => write_base64(file, &metadata::encode(array, bytes)?).map_err(write_failed),
    }
}

fn write_base64(file: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    file.write_all(b"\"base64:")?;
    let mut encoder = EncoderWriter::new(file, &BASE64_STANDARD);
    encoder.write_all(bytes)?;
    encoder.finish()?.write_all(b"\"")
}
