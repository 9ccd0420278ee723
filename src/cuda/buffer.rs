//! Where results go: memory on a device, ours or the caller's, or on the host.

use std::marker::PhantomData;

use super::driver::{self, Memory, Stream};
use super::gpu::Gpu;
use crate::decode::Sample;
use crate::{Error, Result};

/// Device memory for results.
///
/// When it is dropped, work that other libraries have queued on it may still be running: it is
/// neither reused nor freed until that has finished.
pub(crate) struct Buffer {
    gpu: &'static Gpu,
    memory: Memory,
    bytes: usize,
}

impl Buffer {
    /// Room for `bytes` on device `ordinal`, with unspecified contents.
    pub(crate) fn new(ordinal: usize, bytes: usize) -> Result<Self> {
        let gpu = Gpu::get(ordinal)?;
        Ok(Self { gpu, memory: gpu.take_memory(bytes)?, bytes })
    }

    /// Its device.
    pub(crate) fn ordinal(&self) -> usize {
        self.gpu.ordinal
    }

    /// Its address in the device's primary context; 0 if it is empty.
    pub(crate) fn address(&self) -> u64 {
        self.memory.address
    }

    /// Its size.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// All of it, as a place for results.
    pub(crate) fn output<T: Sample>(&mut self) -> GpuOutput<'_, T> {
        GpuOutput::on_device(self.gpu, self.address(), self.bytes / size_of::<T>())
    }

    /// Copies the bytes from `start` to the host, as all the work queued on the device leaves them.
    pub(crate) fn download(&self, start: usize, out: &mut [u8]) -> Result<()> {
        if start.checked_add(out.len()).is_none_or(|end| end > self.bytes) {
            return Err(Error::usage("a download must stay inside its buffer"));
        }
        if out.is_empty() {
            return Ok(());
        }
        self.gpu.context.synchronize()?;
        self.memory.read(start, out)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.gpu.return_memory(std::mem::replace(&mut self.memory, Memory::empty(self.gpu.context)));
    }
}

/// The work that must finish before another library's memory is written.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pending {
    /// None.
    Nothing,
    /// What is queued on this `CUstream`; 1 and 2 are the legacy and per-thread default streams.
    Stream(usize),
    /// All that is queued on the device.
    Unknown,
}

pub(super) enum Place<'a, T> {
    Host(&'a mut [T]),
    Device { address: u64, length: usize, borrow: PhantomData<&'a mut [T]> },
}

/// A place for results, and the device that decodes them.
pub(crate) struct GpuOutput<'a, T> {
    pub(super) gpu: &'static Gpu,
    pub(super) place: Place<'a, T>,
}

impl<'a, T: Sample> GpuOutput<'a, T> {
    fn on_device(gpu: &'static Gpu, address: u64, length: usize) -> Self {
        Self { gpu, place: Place::Device { address, length, borrow: PhantomData } }
    }

    /// Host memory, to which device `ordinal` downloads what it decodes.
    pub(crate) fn host(ordinal: usize, out: &'a mut [T]) -> Result<Self> {
        Ok(Self { gpu: Gpu::get(ordinal)?, place: Place::Host(out) })
    }

    /// Another library's device memory, once its `pending` work has finished.
    ///
    /// # Safety
    ///
    /// There must be room for `length` values at `address`, which nothing else uses for `'a`. A pending
    /// stream must exist.
    #[allow(unsafe_code, reason = "only the caller knows the memory")]
    pub(crate) unsafe fn foreign(address: u64, length: usize, pending: Pending) -> Result<Self> {
        if !address.is_multiple_of(size_of::<T>() as u64) {
            return Err(Error::usage("the output buffer is not aligned for its type"));
        }
        let gpu = Gpu::get(driver::device_of(address)?)?;
        match pending {
            Pending::Nothing => {}
            // SAFETY: the caller promises what this function's safety section asks.
            Pending::Stream(stream) => unsafe { Stream::synchronize_foreign(gpu.context, stream)? },
            Pending::Unknown => gpu.context.synchronize()?,
        }
        Ok(Self::on_device(gpu, address, length))
    }

    /// The device that decodes.
    pub(crate) fn ordinal(&self) -> usize {
        self.gpu.ordinal
    }
}

impl<T> Place<'_, T> {
    pub(super) fn is_host(&self) -> bool {
        matches!(self, Self::Host(_))
    }

    pub(super) fn reborrow(&mut self) -> Place<'_, T> {
        match *self {
            Self::Host(ref mut out) => Place::Host(out),
            Self::Device { address, length, borrow } => Place::Device { address, length, borrow },
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Host(out) => out.len(),
            Self::Device { length, .. } => *length,
        }
    }

    /// Its consecutive parts of `size` values, which is not 0; the last may be shorter.
    pub(super) fn parts(self, size: usize) -> Vec<Self> {
        match self {
            Self::Host(out) => out.chunks_mut(size).map(Place::Host).collect(),
            Self::Device { address, length, .. } => {
                let part = |first: usize| Place::Device {
                    address: address + (first * size_of::<T>()) as u64,
                    length: size.min(length - first),
                    borrow: PhantomData,
                };
                (0..length).step_by(size).map(part).collect()
            }
        }
    }
}
