//! The configuration of the `gribzarr` Zarr codec, which `docs/codec.md` specifies.

use serde::{Deserialize, Serialize};

use crate::grid::{Direction, Grid, Meridian, PointOrder};
use crate::message::Headers;
use crate::options::FloatType;
use crate::{Error, Result};

/// The codec's name in Zarr metadata.
pub(crate) const CODEC_NAME: &str = "gribzarr";

/// GRIB2's packing templates that need nothing of the grid but the number of points.
const GRIDLESS_PACKINGS: [u16; 11] = [0, 2, 3, 4, 40, 41, 42, 61, 200, 40_000, 40_010];

/// What a decoder needs besides a chunk's bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(crate) struct CodecConfig {
    /// How the array's rows and columns run; absent keeps each message's own direction.
    pub direction: Option<Direction>,
    /// Decoded values that read as NaN.
    pub sentinels: Vec<f64>,
    /// The lengths of the grid's dimensions. A chunk that has no grid section needs them.
    pub shape: Option<Vec<usize>>,
    /// The order of the points of such a chunk; absent means row by row, in `direction`.
    pub scanning_mode: Option<ScanningMode>,
    /// The array's type, for Zarr v2, which does not tell it to a codec.
    pub dtype: Option<FloatType>,
}

/// A [`CodecConfig`] as a file format.
///
/// `west` stands beside `direction`, not in it, because there a decoder that does not know it refuses it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Stored {
    #[serde(skip_serializing_if = "Option::is_none")]
    direction: Option<Direction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    west: Option<Meridian>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sentinels: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scanning_mode: Option<ScanningMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dtype: Option<FloatType>,
}

impl From<Stored> for CodecConfig {
    fn from(Stored { direction, west, sentinels, shape, scanning_mode, dtype }: Stored) -> Self {
        let direction = direction.map(|direction| Direction { west, ..direction });
        Self { direction, sentinels, shape, scanning_mode, dtype }
    }
}

impl From<CodecConfig> for Stored {
    fn from(CodecConfig { direction, sentinels, shape, scanning_mode, dtype }: CodecConfig) -> Self {
        let west = direction.and_then(|direction| direction.west);
        Self { direction, west, sentinels, shape, scanning_mode, dtype }
    }
}

/// The first four bits of GRIB2's flag table 3.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub(crate) struct ScanningMode(u8);

impl TryFrom<u8> for ScanningMode {
    type Error = &'static str;

    fn try_from(flags: u8) -> Result<Self, Self::Error> {
        if flags.is_multiple_of(Self::ALTERNATING) {
            Ok(Self(flags))
        } else {
            Err("scanning_mode must be a multiple of 16")
        }
    }
}

impl ScanningMode {
    const WESTWARD: u8 = 0x80;
    const NORTHWARD: u8 = 0x40;
    const COLUMN_MAJOR: u8 = 0x20;
    const ALTERNATING: u8 = 0x10;

    /// The mode of points that are stored just as an array that runs in `direction` has them.
    pub(crate) fn along_rows(direction: Option<Direction>) -> Self {
        let Direction { westward, northward, .. } = direction.unwrap_or_default();
        Self(u8::from(westward) * Self::WESTWARD + u8::from(northward) * Self::NORTHWARD)
    }

    /// A field's mode, if that and a shape can stand in for its grid section in an array that runs `facing`.
    pub(crate) fn within(headers: &Headers<'_>, facing: Option<Direction>) -> Option<Self> {
        let grid = Grid::of(headers).ok()?;
        let PointOrder { column_major, alternating, line_lengths, roll, .. } = grid.point_order(facing);
        let is_plain =
            if grid.direction().is_some() { line_lengths.is_none() } else { !alternating && !column_major };
        let order = u8::from(column_major) * Self::COLUMN_MAJOR + u8::from(alternating) * Self::ALTERNATING;
        (is_plain && roll == 0 && needs_no_grid(headers))
            .then_some(Self(Self::along_rows(grid.direction()).0 + order))
    }
}

fn needs_no_grid(headers: &Headers<'_>) -> bool {
    headers.representation.u16(10).is_ok_and(|template| GRIDLESS_PACKINGS.contains(&template))
}

impl CodecConfig {
    /// Reads a configuration, and refuses keys that it does not know.
    pub(crate) fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| {
            Error::usage(format!(
                "the gribzarr codec's configuration is not understood ({error}); upgrade gribzarr"
            ))
        })
    }

    /// The order of the points of a field that has no grid section, if the configuration can give it.
    pub(crate) fn point_order(&self, headers: &Headers<'_>) -> Option<PointOrder> {
        let (rows, columns) = match *self.shape.as_deref().filter(|_| needs_no_grid(headers))? {
            [points] => return Some(PointOrder { rows: 1, columns: points, ..PointOrder::default() }),
            [rows, columns] => (rows, columns),
            _ => return None,
        };
        let facing = ScanningMode::along_rows(self.direction);
        let stored = self.scanning_mode.unwrap_or(facing).0;
        let flips = if self.direction.is_some() { stored ^ facing.0 } else { 0 };
        Some(PointOrder {
            rows,
            columns,
            column_major: stored & ScanningMode::COLUMN_MAJOR != 0,
            alternating: stored & ScanningMode::ALTERNATING != 0,
            flip_rows: flips & ScanningMode::NORTHWARD != 0,
            flip_columns: flips & ScanningMode::WESTWARD != 0,
            ..PointOrder::default()
        })
    }
}
