//! The configuration of the `gribzarr` Zarr codec.

use serde::{Deserialize, Serialize};

use crate::grid::Direction;

/// The codec's name in Zarr metadata.
pub const CODEC_NAME: &str = "gribzarr";

/// What a decoder needs besides a chunk's bytes. Its serialised form is a file format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CodecConfig {
    /// How the array's rows and columns run; absent keeps each message's own direction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<Direction>,
    /// Decoded values that read as NaN.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sentinels: Vec<f64>,
}
