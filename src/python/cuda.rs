//! Decoding on a GPU for Python, and device memory that other libraries can take over.

use std::sync::Arc;

use numpy::{PyArrayDyn, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;

use super::arrays::{empty, with_elements};
use super::errors::Watch;
use crate::cuda::{self, Buffer, Device, GpuOutput, Pending};
use crate::dataset::{Array, DataType};
use crate::decode::Sample;
use crate::parallel::Monitor;
use crate::python::errors::Raises;
use crate::read::{Message, Picks, Reader};
use crate::{Error, Result};

mod dlpack;

/// The device that the caller named, if any, and whether a GPU's results stay on it.
#[derive(Clone, Copy, Default)]
pub(super) struct On {
    named: Option<Device>,
    stays: bool,
}

impl<'py> FromPyObject<'_, 'py> for On {
    type Error = PyErr;

    fn extract(pair: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (name, stays): (Option<Bound<'py, PyAny>>, bool) = pair.extract()?;
        let parse = |name: Bound<'py, PyAny>| Raises::Ok(Device::parse(&name.str()?.to_cow()?)?);
        Ok(Self { named: name.map(parse).transpose()?, stays })
    }
}

impl On {
    /// The GPU to decode on; `None` for the CPU.
    fn ordinal(self) -> Result<Option<usize>> {
        let device = if self.named.is_some() { self.named } else { Device::from_environment()? };
        device.unwrap_or(if self.stays { Device::Cuda(None) } else { Device::Cpu }).ordinal()
    }
}

/// What there is to decode.
#[derive(Clone, Copy)]
pub(super) enum Job<'a> {
    Message(&'a Message<'a>, &'a Picks),
    Variable(&'a Reader, &'a Array, &'a Picks),
}

impl Job<'_> {
    /// Decodes into a new array. `None` if that is for the CPU to do.
    pub(super) fn fill_new<'py>(
        self,
        py: Python<'py>,
        shape: &[usize],
        data_type: DataType,
        on: On,
    ) -> Raises<Option<Bound<'py, PyAny>>> {
        static DEVICE_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if matches!(self, Self::Variable(_, array, _) if array.variable().is_none()) {
            return Ok(None);
        }
        let Some(ordinal) = on.ordinal()? else { return Ok(None) };
        if !on.stays {
            let out = empty(py, shape, data_type)?;
            return self.fill_host(ordinal, &out).map(|()| Some(out));
        }
        let bytes = shape.iter().copied().fold(data_type.size(), usize::saturating_mul);
        let buffer = Watch::run(py, false, |watch| {
            let mut buffer = Buffer::new(ordinal, bytes)?;
            match data_type {
                DataType::Float64 => self.run(buffer.output::<f64>(), watch),
                _ => self.run(buffer.output::<f32>(), watch),
            }?;
            Ok(DeviceBuffer(buffer.into()))
        })?;
        let class = DEVICE_ARRAY.import(py, "gribzarr._cuda", "DeviceArray")?;
        Ok(class.call1((buffer, PyTuple::new(py, shape)?, data_type.name())).map(Some)?)
    }

    /// Decodes into the caller's array, on the host or on a GPU. `false` if that is for the CPU to do.
    pub(super) fn fill_given(self, out: &Bound<'_, PyAny>, on: On) -> Raises<bool> {
        if !out.is_instance_of::<PyUntypedArray>() && out.hasattr("__cuda_array_interface__")? {
            let describe = out.py().import("gribzarr._cuda")?.getattr("describe_output")?;
            let (address, length, is_double, stream) = describe.call1((out,))?.extract()?;
            let foreign = Foreign { address, length, stream, named: on.named };
            Watch::run(out.py(), false, |watch| {
                if is_double {
                    self.run(foreign.output::<f64>()?, watch)
                } else {
                    self.run(foreign.output::<f32>()?, watch)
                }
            })?;
            return Ok(true);
        }
        on.ordinal()?.map_or(Ok(false), |ordinal| self.fill_host(ordinal, out).map(|()| true))
    }

    fn fill_host(self, ordinal: usize, out: &Bound<'_, PyAny>) -> Raises<()> {
        if out.is_instance_of::<PyArrayDyn<f64>>() {
            self.download::<f64>(ordinal, out)
        } else {
            self.download::<f32>(ordinal, out)
        }
    }

    fn download<T: Sample + numpy::Element>(self, ordinal: usize, out: &Bound<'_, PyAny>) -> Raises<()> {
        with_elements(out, |values: &mut [T]| {
            Watch::run(out.py(), false, |watch| self.run(GpuOutput::host(ordinal, values)?, watch))
        })
    }

    fn run<T: Sample>(self, out: GpuOutput<'_, T>, monitor: &dyn Monitor) -> Result<()> {
        match self {
            Self::Message(message, picks) => cuda::decode(message, picks, out),
            Self::Variable(reader, array, picks) => cuda::read(reader, array, picks, out, monitor),
        }
    }
}

/// Another library's array, as its `__cuda_array_interface__` describes it.
struct Foreign {
    address: u64,
    length: usize,
    /// `None` if no work is queued on it, and 0 if the interface does not say.
    stream: Option<usize>,
    named: Option<Device>,
}

impl Foreign {
    fn output<T: Sample>(&self) -> Result<GpuOutput<'_, T>> {
        let pending = match self.stream {
            None => Pending::Nothing,
            Some(0) => Pending::Unknown,
            Some(stream) => Pending::Stream(stream),
        };
        #[allow(unsafe_code, reason = "the interface is a bare address")]
        // SAFETY: the interface promises the memory and the stream for as long as its object lives,
        // and the caller holds that.
        let out = unsafe { GpuOutput::foreign(self.address, self.length, pending)? };
        match self.named {
            None | Some(Device::Cuda(None)) => Ok(out),
            Some(Device::Cuda(Some(ordinal))) if ordinal == out.ordinal() => Ok(out),
            _ => Err(Error::usage(format!(
                "out is on cuda:{}, and device names another; leave device out",
                out.ordinal()
            ))),
        }
    }
}

/// The memory of a `DeviceArray`.
#[pyclass(frozen, module = "gribzarr._core")]
struct DeviceBuffer(Arc<Buffer>);

#[pymethods]
impl DeviceBuffer {
    #[getter]
    fn ordinal(&self) -> usize {
        self.0.ordinal()
    }

    #[getter]
    fn address(&self) -> u64 {
        self.0.address()
    }

    /// Fills an array of bytes from `start` on.
    fn download(&self, start: usize, out: &Bound<'_, PyAny>) -> Raises<()> {
        with_elements(out, |bytes: &mut [u8]| Ok(out.py().detach(|| self.0.download(start, bytes))?))
    }

    /// A `DLPack` capsule of the row-major floats from byte `start` on.
    fn capsule<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        shape: Vec<usize>,
        item_size: u8,
        versioned: bool,
    ) -> Raises<Bound<'py, PyAny>> {
        let bytes = shape.iter().copied().fold(item_size.into(), usize::saturating_mul);
        if !matches!(item_size, 4 | 8) || start.saturating_add(bytes) > self.0.bytes() {
            return Err(Error::usage("a tensor must be of floats inside its buffer").into());
        }
        dlpack::capsule(
            py,
            dlpack::Floats { buffer: Arc::clone(&self.0), start, shape, item_size },
            versioned,
        )
    }
}

/// A usable device's full name, or an error that says why it is not usable.
#[pyfunction]
fn check_device(name: &str) -> Raises<String> {
    Ok(Device::parse(name)?.ordinal()?.map_or("cpu".into(), |ordinal| format!("cuda:{ordinal}")))
}

/// Frees the GPU memory and page-locked host memory that is kept between reads. Results stay valid.
#[pyfunction]
fn release(py: Python<'_>) {
    py.detach(cuda::release);
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<DeviceBuffer>()?;
    module.add_function(wrap_pyfunction!(check_device, module)?)?;
    module.add_function(wrap_pyfunction!(release, module)?)
}
