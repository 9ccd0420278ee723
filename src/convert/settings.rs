//! What users can ask of a conversion, as they type it.

use std::fmt;
use std::str::FromStr;

use serde_json::{Value, json};

use crate::{Error, Result};

pub(super) const MIB: usize = 1 << 20;

/// How a conversion lays out and compresses its output, and what it may use to do so.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConvertSettings {
    /// What the chunks should suit.
    pub preset: Preset,
    /// Chunk lengths that replace the preset's.
    pub chunks: Vec<Lengths>,
    /// Shard lengths, in elements. Dimensions that have none are one chunk long.
    pub shards: Vec<Lengths>,
    /// How chunks are compressed.
    pub compression: ChunkCompression,
    /// The most memory to use for values.
    pub memory: Memory,
    /// Whether to replace an earlier conversion at the output.
    pub overwrite: bool,
}

/// The way of reading that chunks should suit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Preset {
    /// One whole field in each chunk.
    #[default]
    Maps,
    /// Many times of a small tile in each chunk, gathered into shards.
    TimeSeries,
}

/// Lengths by the name of their dimension. One that is past the dimension's end means all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lengths(pub Vec<(String, usize)>);

impl FromStr for Lengths {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |item: &str| {
            let (name, length) = item.split_once(['=', ':'])?;
            let length = match length.trim().to_lowercase().as_str() {
                "all" | "-1" => usize::MAX,
                number => number.parse().ok().filter(|&length| length > 0)?,
            };
            Some((name.trim().to_owned(), length))
        };
        let items = text.split([',', ';']).map(str::trim).filter(|item| !item.is_empty());
        let advice = |item| {
            Error::usage(format!("{item:?} is not a dimension and a length, like time=24 or time=all"))
        };
        items.map(|item| parse(item).ok_or_else(|| advice(item))).collect::<Result<_>>().map(Self)
    }
}

/// How chunks are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChunkCompression {
    /// Not at all.
    None,
    /// With gzip, at a level from 0 to 9.
    Gzip(i32),
    /// With Zstandard, at a level from -100 to 22.
    Zstd(i32),
}

impl Default for ChunkCompression {
    fn default() -> Self {
        // On decoded fields, level 3 saves about a tenth of the space and takes nearly twice the time.
        Self::Zstd(1)
    }
}

impl ChunkCompression {
    /// The codecs of a chunk, as Zarr metadata.
    pub(super) fn codecs(self) -> Value {
        let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
        match self {
            Self::None => json!([bytes]),
            Self::Gzip(level) => json!([bytes, {"name": "gzip", "configuration": {"level": level}}]),
            Self::Zstd(level) => {
                json!([bytes, {"name": "zstd", "configuration": {"level": level, "checksum": false}}])
            }
        }
    }

    /// A bound on the compressor's own memory for a chunk of this many bytes.
    pub(super) fn workspace(self, chunk: usize) -> usize {
        let most = match self {
            Self::None => 0,
            Self::Gzip(_) => MIB,
            Self::Zstd(..=3) => 2 * MIB,
            Self::Zstd(4..=9) => 16 * MIB,
            Self::Zstd(10..=19) => 96 * MIB,
            Self::Zstd(_) => 768 * MIB,
        };
        most.min(chunk.saturating_mul(32))
    }
}

impl FromStr for ChunkCompression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let (name, level) = text.split_once([':', '=']).unwrap_or((&text, ""));
        let level = (!level.is_empty()).then(|| level.trim().parse::<i32>());
        match (name.trim(), level) {
            ("none", None) => Ok(Self::None),
            ("gzip", None) => Ok(Self::Gzip(5)),
            ("gzip", Some(Ok(level @ 0..=9))) => Ok(Self::Gzip(level)),
            ("zstd", None) => Ok(Self::default()),
            ("zstd", Some(Ok(level @ -100..=22))) => Ok(Self::Zstd(level)),
            _ => Err(Error::usage("choose zstd, zstd:LEVEL (-100 to 22), gzip, gzip:LEVEL (0 to 9) or none")),
        }
    }
}

impl fmt::Display for ChunkCompression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Gzip(level) => write!(f, "gzip:{level}"),
            Self::Zstd(level) => write!(f, "zstd:{level}"),
        }
    }
}

/// An amount of memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Memory(pub usize);

impl Default for Memory {
    fn default() -> Self {
        Self(2048 * MIB)
    }
}

impl FromStr for Memory {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (prefix, suffix) = unit.split_at_checked(1).unwrap_or_default();
        let power = ["k", "m", "g", "t"].iter().zip(1..).find(|(known, _)| **known == prefix);
        // A lone letter is binary, as in Slurm, Docker and the JVM.
        let unit = match (power, suffix) {
            (Some((_, power)), "b") => 1000_f64.powi(power),
            (Some((_, power)), "" | "i" | "ib") => 1024_f64.powi(power),
            _ if matches!(unit, "" | "b") => 1.0,
            _ => f64::NAN,
        };
        match number.trim().parse::<f64>().map(|number| number * unit) {
            Ok(bytes) if bytes >= 1.0 => Ok(Self(bytes as usize)),
            _ => Err(Error::usage("write a size like 500MB, 1.5GB or 8GiB")),
        }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes.is_multiple_of(1024 * MIB) => write!(f, "{}GiB", bytes / (1024 * MIB)),
            bytes if bytes >= MIB => write!(f, "{}MiB", bytes.div_ceil(MIB)),
            bytes => write!(f, "{bytes}B"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let sizes = [
            ("500MB", 500_000_000),
            (" 1.5 gib ", 3 << 29),
            ("4G", 4 << 30),
            ("64Mi", 64 << 20),
            ("900", 900),
        ];
        for (text, bytes) in sizes {
            assert_eq!(text.parse::<Memory>().unwrap(), Memory(bytes), "{text}");
        }
        for text in ["", "GB", "-1GB", "1,5GB", "0", "2 gallons", "1é", "nan"] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
    }

    #[test]
    fn lengths_allow_spaces_and_whole_dimensions() {
        let expected = [("time", 24), ("y", usize::MAX), ("x", usize::MAX)].map(|(name, n)| (name.into(), n));
        assert_eq!(" time = 24, y=ALL;x:-1,".parse::<Lengths>().unwrap().0, expected);
        for text in ["24", "time=0", "time=1,000", "time=2.5", "time="] {
            assert!(text.parse::<Lengths>().is_err(), "{text}");
        }
    }
}
