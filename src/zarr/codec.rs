//! The `gribzarr` array-to-bytes codec for zarrs. It decodes, and never encodes.

use std::any::Any;
use std::num::NonZeroU64;
use std::sync::Arc;

use zarrs::array::codec::api::{CodecPluginV3, PartialDecoderCapability, PartialEncoderCapability};
use zarrs::array::{
    ArrayBytes, ArrayBytesRaw, ArrayCodecTraits, ArrayPartialDecoderTraits, ArraySubset,
    ArrayToBytesCodecTraits, BytesPartialDecoderTraits, BytesRepresentation, Codec, CodecError,
    CodecMetadataOptions, CodecOptions, CodecTraits, CodecTraitsV3, DataType, FillValue, Indexer,
    RecommendedConcurrency, data_type,
};
use zarrs::metadata::Configuration;
use zarrs::metadata::v3::MetadataV3;
use zarrs::plugin::{PluginCreateError, ZarrVersion};
use zarrs::storage::StorageError;

use crate::Error;
use crate::dataset::{CODEC_NAME, CodecConfig};
use crate::decode::Sample;
use crate::read::{Message, Pick, Picks};

/// Decodes a chunk that is one GRIB field, to `float32` or `float64`.
///
/// zarrs finds it by name in an array's metadata, in any program that links this crate.
///
/// ```
/// use std::sync::Arc;
///
/// use gribzarr::zarr::GribCodec;
/// use gribzarr::zarr::zarrs::array::{ArrayBuilder, data_type};
/// use gribzarr::zarr::zarrs::storage::{WritableStorageTraits, store::MemoryStore};
///
/// // The file's first message has 5 by 8 points, in 188 bytes.
/// let mut message = std::fs::read("tests/released/format-1/grib/a.grib")?;
/// message.truncate(188);
///
/// let store = Arc::new(MemoryStore::new());
/// let array = ArrayBuilder::new(vec![5, 8], vec![5, 8], data_type::float32(), f32::NAN)
///     .array_to_bytes_codec(Arc::new(GribCodec::default()))
///     .build(Arc::clone(&store), "/t")?;
/// store.set(&array.chunk_key(&[0, 0]), message.into())?;
/// let values: Vec<f32> = array.retrieve_chunk(&[0, 0])?;
/// assert_eq!(values.iter().filter(|value| value.is_finite()).count(), 40);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct GribCodec(CodecConfig);

zarrs::plugin::impl_extension_aliases!(GribCodec, v3: CODEC_NAME);

inventory::submit! {
    CodecPluginV3::new::<GribCodec>()
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn codec_error(error: Error) -> CodecError {
    CodecError::Other(error.to_string())
}

impl GribCodec {
    /// Decodes the elements that `indexer` selects from a chunk of `shape`.
    fn decode_part(
        &self,
        bytes: &[u8],
        (shape, data_type): (&[u64], &DataType),
        indexer: &dyn Indexer,
    ) -> Result<ArrayBytes<'static>, CodecError> {
        let message = Message::parse(bytes, None, &self.0).map_err(codec_error)?;
        let picks = picks(message.shape(), shape, indexer)?;
        let decoded = if *data_type == data_type::float32() {
            decoded::<f32>(&message, &picks)
        } else if *data_type == data_type::float64() {
            decoded::<f64>(&message, &picks)
        } else {
            return Err(CodecError::UnsupportedDataType(data_type.clone(), CODEC_NAME.into()));
        };
        Ok(decoded.map_err(codec_error)?.into())
    }
}

fn decoded<T: Sample>(message: &Message<'_>, picks: &Picks) -> crate::Result<Vec<u8>> {
    let count = picks.shape().iter().product();
    let mut bytes = crate::decode::zeroed(count * size_of::<T>())?;
    // Allocators align blocks of bytes in practice, but do not promise to.
    if let Ok(values) = bytemuck::try_cast_slice_mut(&mut bytes) {
        message.decode::<T>(picks, values)?;
    } else {
        let mut values = vec![T::NAN; count];
        message.decode(picks, &mut values)?;
        bytes.copy_from_slice(bytemuck::cast_slice(&values));
    }
    Ok(bytes)
}

/// What `indexer` selects from a chunk, as picks along the dimensions of the field's `grid`.
fn picks(grid: &[usize], chunk: &[u64], indexer: &dyn Indexer) -> Result<Picks, CodecError> {
    let (leading, spatial) = chunk.split_at(chunk.len().saturating_sub(grid.len()));
    if leading.iter().any(|&length| length != 1)
        || !spatial.iter().map(|&it| it as usize).eq(grid.iter().copied())
    {
        return Err(format!("a field of shape {grid:?} does not fit a chunk of shape {chunk:?}").into());
    }
    let subset = indexer.as_array_subset().filter(|it| it.inbounds_shape(chunk) && it.num_elements() > 0);
    if let Some(subset) = subset {
        let ranges = subset.to_ranges().into_iter().skip(leading.len());
        let axes = ranges.map(|range| Pick::range(range.start as usize..range.end as usize)).collect();
        return Ok(Picks { axes, paired: false });
    }
    let points = indexer.iter_linearised_indices(chunk)?.map(|point| point as usize);
    Ok(if let [_, width] = *grid {
        let (rows, columns) = points.map(|point| (point / width, point % width)).unzip();
        Picks { axes: vec![Pick::List(rows), Pick::List(columns)], paired: true }
    } else {
        Picks { axes: vec![Pick::List(points.collect())], paired: false }
    })
}

fn lengths(shape: &[NonZeroU64]) -> Vec<u64> {
    shape.iter().map(|length| length.get()).collect()
}

impl CodecTraitsV3 for GribCodec {
    fn create(metadata: &MetadataV3) -> Result<Codec, PluginCreateError> {
        Ok(Codec::ArrayToBytes(Arc::new(Self(metadata.to_typed_configuration()?))))
    }
}

impl CodecTraits for GribCodec {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn configuration(&self, _: ZarrVersion, _: &CodecMetadataOptions) -> Option<Configuration> {
        serde_json::to_value(&self.0).and_then(serde_json::from_value).ok()
    }

    fn partial_decoder_capability(&self) -> PartialDecoderCapability {
        PartialDecoderCapability { partial_read: false, partial_decode: true }
    }

    fn partial_encoder_capability(&self) -> PartialEncoderCapability {
        PartialEncoderCapability { partial_encode: false }
    }
}

impl ArrayCodecTraits for GribCodec {
    fn recommended_concurrency(
        &self,
        _: &[NonZeroU64],
        _: &DataType,
    ) -> Result<RecommendedConcurrency, CodecError> {
        Ok(RecommendedConcurrency::new_maximum(1))
    }
}

impl ArrayToBytesCodecTraits for GribCodec {
    fn into_dyn(self: Arc<Self>) -> Arc<dyn ArrayToBytesCodecTraits> {
        self
    }

    fn encoded_representation(
        &self,
        _: &[NonZeroU64],
        _: &DataType,
        _: &FillValue,
    ) -> Result<BytesRepresentation, CodecError> {
        Ok(BytesRepresentation::UnboundedSize)
    }

    fn encode<'a>(
        &self,
        _: ArrayBytes<'a>,
        _: &[NonZeroU64],
        _: &DataType,
        _: &FillValue,
        _: &CodecOptions,
    ) -> Result<ArrayBytesRaw<'a>, CodecError> {
        Err("the gribzarr codec only decodes; write with another codec".into())
    }

    fn decode<'a>(
        &self,
        bytes: ArrayBytesRaw<'a>,
        shape: &[NonZeroU64],
        data_type: &DataType,
        _: &FillValue,
        _: &CodecOptions,
    ) -> Result<ArrayBytes<'a>, CodecError> {
        let shape = lengths(shape);
        self.decode_part(&bytes, (&shape, data_type), &ArraySubset::new_with_shape(shape.clone()))
    }

    fn partial_decoder(
        self: Arc<Self>,
        input: Arc<dyn BytesPartialDecoderTraits>,
        shape: &[NonZeroU64],
        data_type: &DataType,
        fill_value: &FillValue,
        _: &CodecOptions,
    ) -> Result<Arc<dyn ArrayPartialDecoderTraits>, CodecError> {
        let (shape, data_type, fill_value) = (lengths(shape), data_type.clone(), fill_value.clone());
        Ok(Arc::new(PartialDecoder { codec: self, input, shape, data_type, fill_value }))
    }
}

/// Decodes parts of one chunk, whose message zarrs keeps in `input`.
struct PartialDecoder {
    codec: Arc<GribCodec>,
    input: Arc<dyn BytesPartialDecoderTraits>,
    shape: Vec<u64>,
    data_type: DataType,
    fill_value: FillValue,
}

impl ArrayPartialDecoderTraits for PartialDecoder {
    fn data_type(&self) -> &DataType {
        &self.data_type
    }

    fn exists(&self) -> Result<bool, StorageError> {
        self.input.exists()
    }

    fn size_held(&self) -> usize {
        self.input.size_held()
    }

    fn partial_decode(
        &self,
        indexer: &dyn Indexer,
        options: &CodecOptions,
    ) -> Result<ArrayBytes<'_>, CodecError> {
        match self.input.decode(options)? {
            Some(bytes) => self.codec.decode_part(&bytes, (&self.shape, &self.data_type), indexer),
            None => Ok(ArrayBytes::new_fill_value(&self.data_type, indexer.len(), &self.fill_value)?),
        }
    }

    fn supports_partial_decode(&self) -> bool {
        true
    }
}
