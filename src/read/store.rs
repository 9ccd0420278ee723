//! A reader as the keys and values of a read-only Zarr store.

use super::{Pick, Picks, Reader};
use crate::Result;
use crate::dataset::{Array, METADATA, Node, unravel};
use crate::fetch::Fetcher;
use crate::index::FieldRef;
use crate::parallel::Unmonitored;
use crate::source::{Compression, is_remote};

impl Array {
    /// The elements of one chunk that are inside the array.
    pub(crate) fn chunk_picks(&self, chunk: &[usize]) -> Picks {
        let extents = chunk.iter().zip(&self.chunks).zip(&self.shape);
        let axes = extents
            .map(|((index, size), length)| Pick::range(index * size..((index + 1) * size).min(*length)));
        Picks { axes: axes.collect(), paired: false }
    }
}

impl Reader {
    /// The field that is a chunk of a data variable, if there is one.
    pub(crate) fn chunk_field(&self, array: &Array, chunk: &[usize]) -> Result<Option<FieldRef>> {
        let Some(variable) = array.variable() else { return Ok(None) };
        Ok(self.locate(variable, &array.chunk_picks(chunk).axes[..variable.leading_rank()])?.pop().flatten())
    }

    /// A chunk's elements as the `bytes` codec has them: little-endian, and padded at the array's end.
    pub(crate) fn plain_chunk(&self, array: &Array, chunk: &[usize]) -> Result<Vec<u8>> {
        let (picks, size) = (array.chunk_picks(chunk), array.data_type.size());
        // Only the first dimension is ever cut, so the padding comes last.
        let (inside, padded) =
            (picks.shape().iter().product::<usize>(), array.chunks.iter().product::<usize>());
        let mut aligned = crate::decode::zeroed::<u64>((padded * size).div_ceil(8))?;
        let bytes = &mut bytemuck::cast_slice_mut(&mut aligned)[..padded * size];
        self.read(array, &picks, &mut bytes[..inside * size], &Unmonitored)?;
        if cfg!(target_endian = "big") {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(bytes.to_vec())
    }

    /// The value of a key: metadata, a chunk of a coordinate, or a GRIB message.
    pub(crate) fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        match self.dataset.node(key) {
            None => Ok(None),
            Some(Node::Root) => Ok(Some(self.dataset.metadata().to_string().into())),
            Some(Node::Metadata(array)) => Ok(Some(array.metadata().to_string().into())),
            Some(Node::Chunk(array, chunk)) if array.variable().is_none() => {
                self.plain_chunk(array, &chunk).map(Some)
            }
            Some(Node::Chunk(array, chunk)) => self
                .chunk_field(array, &chunk)?
                .map(|field| Fetcher::default().message(&self.index, &field))
                .transpose(),
        }
    }

    /// Whether a key's value takes less time to read than a thread takes to wake.
    ///
    /// With `picks`, only that part of a chunk is to be read.
    pub(crate) fn is_quick(&self, key: &str, picks: Option<&Picks>) -> bool {
        const FEW_VALUES: usize = 1 << 15;
        /// About what is decoded after a seek point, to reach one value.
        const VALUES_FOR_A_SEEK: usize = 1 << 13;
        let Some(Node::Chunk(array, chunk)) = self.dataset.node(key) else { return true };
        let is_small = array.chunks.iter().product::<usize>() <= FEW_VALUES;
        let is_pinpoint = picks
            .is_some_and(|picks| picks.shape().iter().product::<usize>() <= FEW_VALUES / VALUES_FOR_A_SEEK);
        let is_local_and_short = |field: FieldRef| {
            let is_plain = field.file.compression == Compression::None && !is_remote(&field.file.path);
            is_plain && (is_small || !field.row.seek.is_empty())
        };
        (is_small || is_pinpoint)
            && !self.index.base().is_some_and(is_remote)
            && self.chunk_field(array, &chunk).is_ok_and(|field| field.is_none_or(is_local_and_short))
    }

    /// Whether a key has a value. It reads no GRIB.
    pub(crate) fn contains(&self, key: &str) -> Result<bool> {
        match self.dataset.node(key) {
            Some(Node::Chunk(array, chunk)) if array.variable().is_some() => {
                Ok(self.chunk_field(array, &chunk)?.is_some())
            }
            node => Ok(node.is_some()),
        }
    }

    /// The names of the keys and folders directly in a folder of the store.
    pub(crate) fn children(&self, folder: &str) -> Result<Vec<String>> {
        let folder = folder.trim_matches('/');
        if folder.is_empty() {
            let arrays = self.dataset.arrays().iter().map(|array| array.name.clone());
            return Ok([METADATA.into()].into_iter().chain(arrays).collect());
        }
        let Some(array) = folder.split('/').next().and_then(|name| self.dataset.array(name)) else {
            return Ok(Vec::new());
        };
        let keys = self.keys(array)?;
        let below =
            keys.iter().filter_map(|key| key.strip_prefix(folder)?.strip_prefix('/')?.split('/').next());
        Ok(below.collect::<std::collections::BTreeSet<_>>().into_iter().map(str::to_owned).collect())
    }

    /// The keys of an array's metadata and of the chunks that it has.
    pub(crate) fn keys(&self, array: &Array) -> Result<Vec<String>> {
        let mut keys = vec![format!("{}/{METADATA}", array.name)];
        if let Some(variable) = array.variable() {
            self.visit_placed(variable, &mut |position, _| {
                keys.push(array.chunk_key(position));
                Ok(())
            })?;
        } else {
            let counts = array.chunk_counts();
            keys.extend((0..counts.iter().product()).map(|flat| array.chunk_key(&unravel(flat, &counts))));
        }
        Ok(keys)
    }
}
