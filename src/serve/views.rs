//! What each path stands for: the Zarr v3 and v2 views of the dataset, and the front page.

use serde_json::{Map, Value, json};

use crate::Result;
use crate::dataset::{Array, DataType, Dataset, Node, Variable};
use crate::read::Reader;

/// The path of the Zarr v2 view. zarr-python warns of a store that is in both formats at once.
pub(crate) const V2_FOLDER: &str = "v2.zarr";
const GAPS_FOLDER: &str = ".gaps";
/// The page is told of this many runs of missing fields.
const MAX_GAPS: usize = 1 << 16;

const PAGE: &str = concat!(
    include_str!("page.html"),
    "<style>\n",
    include_str!("page.css"),
    "</style>\n<script type=\"module\">\n",
    include_str!("page.js"),
    "</script>\n"
);

pub(super) enum Resource {
    Page(&'static str),
    Json(String),
    /// A chunk that has values: the name of its array, its indices and its length in bytes.
    Chunk(String, Vec<usize>, usize),
}

/// Looks up a path without its first slash. It reads the index, and no GRIB.
pub(super) fn find(reader: &Reader, path: &str) -> Result<Option<Resource>> {
    let dataset = reader.dataset();
    let document = |value: Value| Resource::Json(value.to_string());
    let node = match path.split_once('/') {
        None if path.is_empty() => return Ok(Some(Resource::Page(PAGE))),
        Some((GAPS_FOLDER, name)) => {
            let variable = dataset.array(name).and_then(|array| Some((array, array.variable()?)));
            return variable.map(|(array, variable)| gaps(reader, array, variable).map(document)).transpose();
        }
        Some((V2_FOLDER, key)) => match v2_document(dataset, key) {
            Some(value) => return Ok(Some(document(value))),
            None => v3_chunk_key(dataset, key).and_then(|key| dataset.node(&key)),
        },
        _ => dataset.node(path),
    };
    Ok(match node {
        None => None,
        Some(Node::Root) => {
            let mut group = dataset.metadata();
            for array in dataset.arrays() {
                group["consolidated_metadata"]["metadata"][&array.name] = v3_metadata(array);
            }
            Some(document(group))
        }
        Some(Node::Metadata(array)) => Some(document(v3_metadata(array))),
        Some(Node::Chunk(array, chunk)) => {
            let exists = array.variable().is_none() || reader.chunk_field(array, &chunk)?.is_some();
            let length = array.chunks.iter().product::<usize>() * array.data_type.size();
            exists.then(|| Resource::Chunk(array.name.clone(), chunk, length))
        }
    })
}

/// Chunks are sent as they lie in memory.
const IS_LITTLE_ENDIAN: bool = cfg!(target_endian = "little");

fn v3_metadata(array: &Array) -> Value {
    let (mut metadata, endian) = (array.metadata(), if IS_LITTLE_ENDIAN { "little" } else { "big" });
    metadata["codecs"] = json!([{"name": "bytes", "configuration": {"endian": endian}}]);
    metadata
}

fn v2_document(dataset: &Dataset, key: &str) -> Option<Value> {
    match key.split_once('/') {
        None if key == ".zgroup" => Some(json!({"zarr_format": 2})),
        None if key == ".zattrs" => Some(dataset.attributes().into()),
        None if key == ".zmetadata" => {
            let folders = dataset.arrays().iter().map(|array| &array.name);
            let keys = folders.flat_map(|name| [format!("{name}/.zarray"), format!("{name}/.zattrs")]);
            let keys = [".zgroup".to_owned(), ".zattrs".to_owned()].into_iter().chain(keys);
            let all: Map<_, _> = keys.filter_map(|key| v2_document(dataset, &key).map(|it| (key, it))).collect();
            Some(json!({"zarr_consolidated_format": 1, "metadata": all}))
        }
        Some((name, ".zarray")) => dataset.array(name).map(|array| {
            // xarray reads a v2 fill value as missing, so whole numbers have none.
            let (kind, fill) = if array.data_type == DataType::Int64 { ('i', Value::Null) } else { ('f', json!("NaN")) };
            json!({
                "zarr_format": 2,
                "shape": array.shape,
                "chunks": array.chunks,
                "dtype": format!("{}{kind}{}", if IS_LITTLE_ENDIAN { '<' } else { '>' }, array.data_type.size()),
                "compressor": null,
                "filters": null,
                "fill_value": fill,
                "order": "C",
            })
        }),
        Some((name, ".zattrs")) => dataset.array(name).map(|array| {
            let mut attributes = array.attributes.clone();
            attributes.insert("_ARRAY_DIMENSIONS".into(), json!(array.dimensions));
            attributes.into()
        }),
        _ => None,
    }
}

fn v3_chunk_key(dataset: &Dataset, v2_key: &str) -> Option<String> {
    let (name, indices) = v2_key.split_once('/').filter(|(_, indices)| !indices.contains('/'))?;
    let is_scalar = dataset.array(name)?.shape.is_empty() && indices == "0";
    Some(if is_scalar { format!("{name}/c") } else { format!("{name}/c/{}", indices.replace('.', "/")) })
}

/// Which of a variable's fields are missing, as runs of row-major positions along its leading dimensions.
fn gaps(reader: &Reader, array: &Array, variable: &Variable) -> Result<Value> {
    let (lengths, mut present) = (&array.shape[..variable.leading_rank()], Vec::new());
    reader.visit_placed(variable, &mut |position, _| {
        present.push(position.iter().zip(lengths).fold(0, |flat, (index, length)| flat * length + index));
        Ok(())
    })?;
    present.sort_unstable();
    let total = lengths.iter().product();
    let starts = [0].into_iter().chain(present.iter().map(|position| position + 1));
    let mut runs = starts.zip(present.iter().copied().chain([total])).filter(|(start, end)| start < end);
    let listed: Vec<_> = runs.by_ref().take(MAX_GAPS).collect();
    let listed_to = runs.next().map_or(total, |(start, _)| start);
    Ok(
        json!({"rank": lengths.len(), "total": total, "present": present.len(), "gaps": listed, "listed_to": listed_to}),
    )
}
