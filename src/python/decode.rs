//! Decoding a message that Python holds.

use numpy::PyArrayDyn;
use pyo3::prelude::*;

use super::arrays::{empty, load_numpy, picks, with_bytes, with_elements, zeros};
use super::cuda::{Job, On};
use crate::dataset::{CodecConfig, DataType};
use crate::decode::Sample;
use crate::options::FloatType;
use crate::python::errors::Raises;
use crate::read::{Message, Picks};
use crate::{Error, message, tables};

/// Releasing the interpreter and taking it again costs more than decoding this many values.
const FEW_VALUES: usize = 1 << 12;

fn float_type(dtype: &str) -> Raises<DataType> {
    Ok(if dtype.parse::<FloatType>()? == FloatType::Float64 { DataType::Float64 } else { DataType::Float32 })
}

fn fill<T: Sample + numpy::Element>(
    message: &Message<'_>,
    picks: &Picks,
    out: &Bound<'_, PyAny>,
) -> Raises<()> {
    with_elements(out, |values: &mut [T]| {
        let mut decode = || message.decode(picks, values);
        Ok(if message.shape().iter().product::<usize>() <= FEW_VALUES {
            decode()
        } else {
            out.py().detach(decode)
        }?)
    })
}

fn fill_either(message: &Message<'_>, picks: &Picks, out: &Bound<'_, PyAny>) -> Raises<()> {
    load_numpy(out.py())?;
    if out.is_instance_of::<PyArrayDyn<f64>>() {
        fill::<f64>(message, picks, out)
    } else {
        fill::<f32>(message, picks, out)
    }
}

/// Decodes into a new array of this shape.
fn fill_new<'py>(
    py: Python<'py>,
    message: &Message<'_>,
    picks: &Picks,
    (shape, dtype): (&[usize], &str),
    on: On,
) -> Raises<Bound<'py, PyAny>> {
    let data_type = float_type(dtype)?;
    if let Some(out) = Job::Message(message, picks).fill_new(py, shape, data_type, on)? {
        return Ok(out);
    }
    if message.is_zero() {
        return zeros(py, shape, data_type);
    }
    let out = empty(py, shape, data_type)?;
    fill_either(message, picks, &out)?;
    Ok(out)
}

pub(super) fn decode_whole<'py>(
    py: Python<'py>,
    message: &Message<'_>,
    is_double: bool,
) -> Raises<Bound<'py, PyAny>> {
    let out = empty(py, message.shape(), if is_double { DataType::Float64 } else { DataType::Float32 })?;
    fill_either(message, &Picks::all(message.shape()), &out)?;
    Ok(out)
}

/// A chunk that is no plain message may take long to inflate.
fn parse_chunk<'a>(py: Python<'_>, bytes: &'a [u8], config: &'a CodecConfig) -> crate::Result<Message<'a>> {
    let parse = || Message::parse(bytes, None, config);
    if bytes.starts_with(b"GRIB") { parse() } else { py.detach(parse) }
}

/// Decodes a whole message, into `out` if that is given.
#[pyfunction]
fn decode<'py>(
    message: &Bound<'py, PyAny>,
    out: Option<Bound<'py, PyAny>>,
    field: Option<usize>,
    dtype: &str,
    mask_sentinels: bool,
    on: On,
) -> Raises<Bound<'py, PyAny>> {
    with_bytes(message, |bytes| {
        let (inflated, mut config) = (Message::inflate(bytes)?, CodecConfig::default());
        let bytes = inflated.as_deref().unwrap_or(bytes);
        if mask_sentinels && let Ok(fields) = message::fields_of_message(bytes) {
            config.sentinels = fields.get(field.unwrap_or(0)).map(tables::sentinels_in).unwrap_or_default();
        }
        let parsed = Message::parse(bytes, field, &config)?;
        let (shape, all) = (parsed.shape(), Picks::all(parsed.shape()));
        let Some(out) = out else { return fill_new(message.py(), &parsed, &all, (shape, dtype), on) };
        if let Ok(given) =
            out.getattr(pyo3::intern!(out.py(), "shape")).and_then(|shape| shape.extract::<Vec<usize>>())
        {
            let long =
                |shape: &[usize]| shape.iter().copied().filter(|&length| length != 1).collect::<Vec<_>>();
            if given != shape && given.len() > 1 && long(&given) != long(shape) {
                return Err(Error::usage(format!("out has shape {given:?}, and the field {shape:?}")).into());
            }
        }
        if !Job::Message(&parsed, &all).fill_given(&out, on)? {
            fill_either(&parsed, &all, &out)?;
        }
        Ok(out)
    })
}

/// The Zarr codec, with one configuration.
#[pyclass(frozen, module = "gribzarr._core")]
struct Decoder(CodecConfig);

#[pymethods]
impl Decoder {
    #[new]
    fn new(configuration: &str) -> Raises<Self> {
        Ok(Self(CodecConfig::from_json(configuration)?))
    }

    /// Decodes a chunk for a caller that knows neither its shape nor its type.
    fn decode_whole<'py>(&self, chunk: &Bound<'py, PyAny>) -> Raises<Bound<'py, PyAny>> {
        let (py, is_double) = (chunk.py(), self.0.dtype == Some(FloatType::Float64));
        with_bytes(chunk, |bytes| decode_whole(py, &parse_chunk(py, bytes, &self.0)?, is_double))
    }

    /// Decodes what `key` picks from a chunk of this shape and type.
    #[pyo3(signature = (chunk, shape, dtype, key, paired, on = On::default()))]
    fn decode<'py>(
        &self,
        chunk: &Bound<'py, PyAny>,
        shape: Vec<usize>,
        dtype: &str,
        key: Vec<Bound<'py, PyAny>>,
        paired: bool,
        on: On,
    ) -> Raises<Bound<'py, PyAny>> {
        with_bytes(chunk, |bytes| {
            let message = parse_chunk(chunk.py(), bytes, &self.0)?;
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
            fill_new(chunk.py(), &message, &picks, (&result, dtype), on)
        })
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Decoder>()?;
    module.add_function(wrap_pyfunction!(decode, module)?)
}
