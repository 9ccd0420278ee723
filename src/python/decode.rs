//! Decoding a message that Python holds.

use numpy::{PyArrayDyn, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{empty, picks, with_bytes, with_elements};
use crate::dataset::{CodecConfig, DataType};
use crate::decode::Sample;
use crate::read::{Message, Picks};
use crate::{Error, grib, tables};

/// Releasing the interpreter and taking it again costs more than decoding this many values.
const FEW_VALUES: usize = 1 << 12;

fn float_type(dtype: &str) -> PyResult<DataType> {
    let known = [DataType::Float32, DataType::Float64].into_iter().find(|known| known.name() == dtype);
    Ok(known.ok_or_else(|| Error::usage(format!("dtype must be float32 or float64, not {dtype}")))?)
}

fn fill<T: Sample + numpy::Element>(
    message: &Message<'_>,
    picks: &Picks,
    out: &Bound<'_, PyAny>,
) -> PyResult<()> {
    with_elements(out, |values: &mut [T]| {
        let mut decode = || message.decode(picks, values);
        Ok(if message.shape().iter().product::<usize>() <= FEW_VALUES {
            decode()
        } else {
            out.py().detach(decode)
        }?)
    })
}

fn fill_either(message: &Message<'_>, picks: &Picks, out: &Bound<'_, PyAny>) -> PyResult<()> {
    if out.is_instance_of::<PyArrayDyn<f64>>() {
        fill::<f64>(message, picks, out)
    } else {
        fill::<f32>(message, picks, out)
    }
}

/// Decodes a whole message, into `out` if that is given.
#[pyfunction]
fn decode<'py>(
    message: &Bound<'py, PyAny>,
    out: Option<Bound<'py, PyAny>>,
    field: Option<usize>,
    dtype: &str,
    mask_sentinels: bool,
) -> PyResult<Bound<'py, PyAny>> {
    with_bytes(message, |bytes| {
        let mut config = CodecConfig::default();
        if mask_sentinels && let Ok(fields) = grib::fields_of_message(bytes) {
            config.sentinels = fields.get(field.unwrap_or(0)).map(tables::sentinels_in).unwrap_or_default();
        }
        let parsed = Message::parse(bytes, field, &config)?;
        let shape = parsed.shape();
        let out = out.map_or_else(|| empty(message.py(), shape, float_type(dtype)?), Ok)?;
        if let Ok(array) = out.cast::<PyUntypedArray>() {
            let long =
                |shape: &[usize]| shape.iter().copied().filter(|&length| length != 1).collect::<Vec<_>>();
            if array.shape() != shape && array.ndim() > 1 && long(array.shape()) != long(shape) {
                return Err(Error::usage(format!(
                    "out has shape {:?}, and the field {shape:?}",
                    array.shape()
                ))
                .into());
            }
        }
        fill_either(&parsed, &Picks::all(shape), &out)?;
        Ok(out)
    })
}

/// The Zarr codec, with one configuration.
#[pyclass(frozen, module = "gribzarr._core")]
struct Decoder(CodecConfig);

#[pymethods]
impl Decoder {
    #[new]
    fn new(configuration: &str) -> PyResult<Self> {
        let refuse = |error| {
            Error::usage(format!(
                "the gribzarr codec's configuration is not understood ({error}); upgrade gribzarr"
            ))
        };
        Ok(Self(serde_json::from_str(configuration).map_err(refuse)?))
    }

    /// Decodes what `key` picks from a chunk of this shape and type.
    fn decode<'py>(
        &self,
        chunk: &Bound<'py, PyAny>,
        shape: Vec<usize>,
        dtype: &str,
        key: Vec<Bound<'py, PyAny>>,
        paired: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        with_bytes(chunk, |bytes| {
            let message = Message::parse(bytes, None, &self.0)?;
            let leading = shape
                .strip_suffix(message.shape())
                .filter(|leading| leading.iter().all(|&length| length == 1));
            let misfit = || {
                Error::damaged(format!(
                    "a field of shape {:?} is not a chunk of shape {shape:?}",
                    message.shape()
                ))
            };
            let leading = leading.ok_or_else(misfit)?.len();
            let (mut picks, result) = picks(&key, paired, &shape)?;
            picks.axes.drain(..leading);
            let out = empty(chunk.py(), &result, float_type(dtype)?)?;
            fill_either(&message, &picks, &out)?;
            Ok(out)
        })
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Decoder>()?;
    module.add_function(wrap_pyfunction!(decode, module)?)
}
