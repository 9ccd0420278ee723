//! Compressed files, whole or inside containers, and the offsets of their plain bytes.
//!
//! An offset in an index counts the file's plain bytes. In a container, it is the offset in the container
//! if the inner file is stored as it is. The compressed inner files are numbered from 1, and byte `b` of
//! number `n` has the offset `n * INNER_STRIDE + b`, after any multiples that the container itself takes.

mod inflate;
mod inner;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use inflate::Method;
pub(crate) use inflate::{Encoding, MAX_INFLATED_BYTES};
pub(crate) use inner::CompressedFile;
pub(crate) use inner::INNER_STRIDE;
use serde::{Deserialize, Serialize};

use super::Source;
use crate::Result;

/// The methods of whole files, in the order of their codes in an index, from 1.
const CODED_METHODS: [Method; 4] = [Method::Gzip, Method::Bzip2, Method::Xz, Method::Zstd];
const INNER_CODE: i64 = 5;

/// What must be inflated to reach a file's fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Compression {
    /// Nothing: the file is plain, or is a container of plain files.
    #[default]
    None,
    /// The whole file, which holds plain GRIB.
    Whole(Method),
    /// These files inside a container, in the order of their offsets.
    Inner(Arc<[CompressedFile]>),
}

impl Compression {
    /// The compression of a whole file, from its first bytes. It does not look into containers.
    pub(crate) fn detect(source: &dyn Source) -> Result<Self> {
        let head = super::head(source, inflate::SIGNATURE_BYTES as u64)?;
        Ok(Method::of(&head).map_or(Self::None, Self::Whole))
    }

    /// The bytes that the offsets of `source`'s fields count. `None` gives `source` itself.
    pub(crate) fn inflate(&self, source: Arc<dyn Source>) -> Result<Arc<dyn Source>> {
        match self {
            Self::None => Ok(source),
            Self::Whole(method) => Encoding::from(*method).inflate(&*source, 0),
            Self::Inner(files) => Ok(Arc::new(inner::Inflating::new(source, Arc::clone(files)))),
        }
    }

    /// Whether the field at `offset` lies in the stored file as it is, so that a range can refer to it.
    pub(crate) fn is_plain_at(&self, offset: u64) -> bool {
        match self {
            Self::None => true,
            Self::Whole(_) => false,
            Self::Inner(files) => inner::find(files, offset).is_none(),
        }
    }

    /// The stored range of the compressed inner file at `offset`, if the codec can take it as one chunk.
    pub(crate) fn inner_chunk_at(&self, offset: u64) -> Option<Range<u64>> {
        let Self::Inner(files) = self else { return None };
        let file = &files[inner::find(files, offset)?];
        (file.is_chunk && self.is_plain_at(file.stored.start)).then(|| file.stored.clone())
    }

    /// The code and the text that an index stores.
    pub(crate) fn to_stored(&self) -> (i64, String) {
        match self {
            Self::None => (0, String::new()),
            Self::Whole(method) => (
                CODED_METHODS.iter().position(|coded| coded == method).map_or(0, |at| at as i64 + 1),
                String::new(),
            ),
            Self::Inner(files) => (INNER_CODE, serde_json::to_string(files).unwrap_or_default()),
        }
    }

    /// Undoes [`Self::to_stored`]. `None` means that the index is damaged.
    pub(crate) fn from_stored(code: i64, text: &str) -> Option<Self> {
        match code {
            0 => Some(Self::None),
            INNER_CODE => serde_json::from_str(text).ok().map(Self::Inner),
            _ => CODED_METHODS.get(usize::try_from(code).ok()? - 1).copied().map(Self::Whole),
        }
    }
}
