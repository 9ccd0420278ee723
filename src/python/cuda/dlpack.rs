//! `DLPack` capsules, with the layouts of `dlpack.h` 1.0 and of the releases before it.

#![allow(unsafe_code, reason = "the protocol hands over a C struct and its destructor")]

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use pyo3::ffi;
use pyo3::prelude::*;

use crate::cuda::Buffer;
use crate::python::errors::Raises;

const CUDA_DEVICE: i32 = 2;
const FLOAT_CODE: u8 = 2;

/// A row-major array inside a buffer.
pub(super) struct Floats {
    pub(super) buffer: Arc<Buffer>,
    /// In bytes.
    pub(super) start: usize,
    pub(super) shape: Vec<usize>,
    pub(super) item_size: u8,
}

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    type_code: u8,
    type_bits: u8,
    type_lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

type Deleter<T> = unsafe extern "C" fn(*mut T);

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Deleter<Self>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Self>,
    flags: u64,
    tensor: Tensor,
}

/// A struct that a consumer is given.
trait Managed: Sized {
    /// The capsule's name until a consumer takes it over.
    const NAME: &'static CStr;

    fn new(tensor: Tensor) -> Self;
}

impl Managed for Legacy {
    const NAME: &'static CStr = c"dltensor";

    fn new(tensor: Tensor) -> Self {
        Self { tensor, context: std::ptr::null_mut(), deleter: delete }
    }
}

impl Managed for Versioned {
    const NAME: &'static CStr = c"dltensor_versioned";

    fn new(tensor: Tensor) -> Self {
        Self { version: [1, 0], context: std::ptr::null_mut(), deleter: delete, flags: 0, tensor }
    }
}

/// The struct, and after it all that it points to.
#[repr(C)]
struct Export<T> {
    managed: T,
    shape: Vec<i64>,
    strides: Vec<i64>,
    buffer: Arc<Buffer>,
}

/// Needs no interpreter, so a consumer may call it from any thread.
unsafe extern "C" fn delete<T>(managed: *mut T) {
    // SAFETY: `export` boxed it as the first field of an `Export`, and the protocol calls this once.
    drop(unsafe { Box::from_raw(managed.cast::<Export<T>>()) });
}

unsafe extern "C" fn delete_unless_taken<T: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes a capsule that `export` made. A consumer renames one that it takes over.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, T::NAME.as_ptr()) != 0 {
            delete::<T>(ffi::PyCapsule_GetPointer(capsule, T::NAME.as_ptr()).cast());
        }
    }
}

pub(super) fn capsule(py: Python<'_>, floats: Floats, versioned: bool) -> Raises<Bound<'_, PyAny>> {
    if versioned { export::<Versioned>(py, floats) } else { export::<Legacy>(py, floats) }
}

fn export<T: Managed>(
    py: Python<'_>,
    Floats { buffer, start, shape, item_size }: Floats,
) -> Raises<Bound<'_, PyAny>> {
    let mut shape: Vec<_> = shape.into_iter().map(|length| length as i64).collect();
    let mut strides: Vec<i64> = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
    // Consumers expect the offset in the address, and none for an empty tensor.
    let address = if shape.contains(&0) { 0 } else { buffer.address() as usize + start };
    let managed = T::new(Tensor {
        data: std::ptr::without_provenance_mut(address),
        device_type: CUDA_DEVICE,
        device_id: buffer.ordinal() as i32,
        rank: shape.len() as i32,
        type_code: FLOAT_CODE,
        type_bits: 8 * item_size,
        type_lanes: 1,
        shape: shape.as_mut_ptr(),
        strides: strides.as_mut_ptr(),
        byte_offset: 0,
    });
    let export = Box::into_raw(Box::new(Export { managed, shape, strides, buffer }));
    // SAFETY: the name is static, and the box passes to the capsule, or is freed if none can be made.
    unsafe {
        let capsule = ffi::PyCapsule_New(export.cast(), T::NAME.as_ptr(), Some(delete_unless_taken::<T>));
        Ok(Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete::<T>(export.cast()))?)
    }
}
