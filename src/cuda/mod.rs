//! Decoding on an NVIDIA GPU. The driver is loaded on first use, and nothing else of CUDA is needed.
//!
//! Packed bytes go to the device, and the values have the same bits as the CPU's. A field that the
//! kernels do not read, or find damaged, goes to the CPU decoder, so errors are the same too.
//! Results are complete when a call returns.

mod buffer;
mod devices;
mod driver;
mod gpu;
mod input;
mod lane;
mod read;
mod session;
mod task;

pub(crate) use buffer::{Buffer, GpuOutput, Pending};
pub(crate) use devices::{Device, Devices};
pub(crate) use gpu::release;
pub(crate) use read::{decode, read};
