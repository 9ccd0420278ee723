//! References as Zarr v2, which is all that kerchunk's xarray engine and Parquet references take.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::{References, write_failed};
use crate::Result;
use crate::dataset::{Array, CODEC_NAME, Content, DataType};

/// Smaller coordinates are not worth compressing.
const LARGE_COORDINATE: usize = 1 << 14;
const ZSTD_LEVEL: i32 = 3;

/// The value of each metadata key.
pub(super) fn consolidated(references: &References<'_>) -> Map<String, Value> {
    let mut keys = Map::new();
    keys.insert(".zgroup".into(), json!({"zarr_format": 2}));
    keys.insert(".zattrs".into(), references.dataset().attributes().into());
    for array in references.dataset().arrays() {
        let mut attributes = array.attributes.clone();
        attributes.insert("_ARRAY_DIMENSIONS".into(), json!(array.dimensions));
        keys.insert(format!("{}/.zarray", array.name), zarray(references, array));
        keys.insert(format!("{}/.zattrs", array.name), attributes.into());
    }
    keys
}

fn zarray(references: &References<'_>, array: &Array) -> Value {
    let (filters, compressor) = match references.codec(array) {
        Some(codec) => {
            let mut filter = json!(codec);
            filter["id"] = CODEC_NAME.into();
            (json!([filter]), Value::Null)
        }
        None if is_compressed(array) => (
            json!([{"id": "shuffle", "elementsize": array.data_type.size()}]),
            json!({"id": "zstd", "level": ZSTD_LEVEL}),
        ),
        None => (Value::Null, Value::Null),
    };
    // xarray masks the fill value of Zarr v2, so integers must have none.
    let (dtype, fill_value) = match array.data_type {
        DataType::Float32 => ("<f4", Some("NaN")),
        DataType::Float64 => ("<f8", Some("NaN")),
        DataType::Int64 => ("<i8", None),
    };
    json!({
        "zarr_format": 2,
        "shape": array.shape,
        "chunks": array.chunks,
        "dtype": dtype,
        "fill_value": fill_value,
        "order": "C",
        "filters": filters,
        "compressor": compressor,
    })
}

fn is_compressed(array: &Array) -> bool {
    matches!(array.content, Content::Grid(..)) && array.chunks.iter().product::<usize>() >= LARGE_COORDINATE
}

/// A stored chunk, encoded as the array's metadata says.
pub(super) fn encode<'a>(array: &Array, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    if !is_compressed(array) {
        return Ok(bytes.into());
    }
    let (size, mut shuffled) = (array.data_type.size(), Vec::with_capacity(bytes.len()));
    for byte in 0..size {
        shuffled.extend(bytes.chunks_exact(size).map(|element| element[byte]));
    }
    zstd::bulk::compress(&shuffled, ZSTD_LEVEL).map(Cow::from).map_err(write_failed)
}
