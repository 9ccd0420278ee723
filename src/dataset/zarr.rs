//! A dataset as the keys and metadata of a Zarr v3 store.

use serde_json::{Map, Value, json};

use super::codec::CODEC_NAME;
use super::{Array, DataType, Dataset};

/// The name of each node's metadata.
pub(crate) const METADATA: &str = "zarr.json";

/// What a key of the store stands for.
#[derive(Debug)]
pub(crate) enum Node<'a> {
    /// The root group's metadata.
    Root,
    /// An array's metadata.
    Metadata(&'a Array),
    /// One chunk of an array, by its index along each dimension.
    Chunk(&'a Array, Vec<usize>),
}

impl Array {
    /// Its `zarr.json`.
    pub(crate) fn metadata(&self) -> Value {
        let codec = match self.variable() {
            Some(variable) => json!({"name": CODEC_NAME, "configuration": variable.codec}),
            None => json!({"name": "bytes", "configuration": {"endian": "little"}}),
        };
        json!({
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.data_type.name(),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": if self.data_type == DataType::Int64 { json!(0) } else { json!("NaN") },
            "codecs": [codec],
            "attributes": self.attributes,
            "dimension_names": self.dimensions,
        })
    }

    /// The key of a chunk. Indices that are left out at the end are 0.
    pub(crate) fn chunk_key(&self, chunk: &[usize]) -> String {
        let indices = (0..self.shape.len()).map(|at| chunk.get(at).unwrap_or(&0).to_string());
        [self.name.clone(), "c".into()].into_iter().chain(indices).collect::<Vec<_>>().join("/")
    }
}

impl Dataset {
    /// The root's `zarr.json`, with that of every array consolidated in it.
    pub(crate) fn metadata(&self) -> Value {
        let arrays: Map<_, _> =
            self.arrays().iter().map(|array| (array.name.clone(), array.metadata())).collect();
        json!({
            "zarr_format": 3,
            "node_type": "group",
            "attributes": self.attributes(),
            "consolidated_metadata": {"kind": "inline", "must_understand": false, "metadata": arrays},
        })
    }

    /// What `key` stands for, if it is well formed and within its array.
    pub(crate) fn node(&self, key: &str) -> Option<Node<'_>> {
        if key == METADATA {
            return Some(Node::Root);
        }
        let (name, rest) = key.split_once('/')?;
        let array = self.array(name)?;
        if rest == METADATA {
            return Some(Node::Metadata(array));
        }
        let mut pieces = rest.split('/');
        pieces.next().filter(|&prefix| prefix == "c")?;
        let chunk: Vec<usize> = pieces.map(|index| index.parse().ok()).collect::<Option<_>>()?;
        let counts = array.chunk_counts();
        let is_inside =
            chunk.len() == counts.len() && chunk.iter().zip(&counts).all(|(index, count)| index < count);
        is_inside.then_some(Node::Chunk(array, chunk))
    }
}
