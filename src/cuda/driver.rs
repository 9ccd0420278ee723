//! Every call to NVIDIA's driver, behind owning types.
//!
//! cudarc's safe layer leaves its context current, which would switch the caller's other libraries to
//! our device, so this uses the layer below and restores the context after each call.

#![allow(unsafe_code, reason = "the driver's interface is C")]

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use crate::{Error, ErrorKind, Result};

/// The oldest driver that reads the shipped PTX, as `1000 * major + 10 * minor`.
const MIN_DRIVER: c_int = 12010;
/// The oldest GPUs that the shipped PTX is for.
const MIN_CAPABILITY: i32 = 6;
const FORKED: &str = "CUDA was started before this process was forked, and does not survive that; \
                      start workers with the \"spawn\" or \"forkserver\" method";

/// The process that started the driver.
static OWNER: OnceLock<u32> = OnceLock::new();

pub(super) fn failure(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Device, cause)
}

fn explain(action: &str) -> impl Fn(DriverError) -> Error {
    move |error| match error.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => failure("the CUDA driver finds no GPU; check CUDA_VISIBLE_DEVICES"),
        CUresult::CUDA_ERROR_NOT_INITIALIZED => failure(FORKED),
        code => {
            let text = error.error_string().map_or("unknown error".into(), CStr::to_string_lossy);
            failure(format!("CUDA cannot {action}: {text} ({code:?})"))
        }
    }
}

/// Whether this process has inherited a started driver, which it must not call.
pub(super) fn is_forked() -> bool {
    OWNER.get().is_some_and(|&owner| owner != std::process::id())
}

/// Starts the driver and counts its devices.
pub(super) fn device_count() -> Result<usize> {
    if is_forked() {
        return Err(failure(FORKED));
    }
    if OWNER.get().is_none() {
        // SAFETY: this runs the initialisers of NVIDIA's library, as any use of it must.
        if !unsafe { sys::is_culib_present() } {
            return Err(failure("no CUDA driver is installed: libcuda was not found"));
        }
        result::init().map_err(explain("start"))?;
        let mut version = 0;
        // SAFETY: it writes one integer.
        unsafe { sys::cuDriverGetVersion(&raw mut version) }.result().map_err(explain("start"))?;
        if version < MIN_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(failure(format!(
                "the driver is for CUDA {major}.{minor}; update it to 12.1 or later"
            )));
        }
        OWNER.get_or_init(std::process::id);
    }
    Ok(result::device::get_count().map_err(explain("count its devices"))? as usize)
}

/// The device that another library has made current on this thread, or else the first.
pub(super) fn current_device() -> Result<usize> {
    device_count()?;
    let mut device = 0;
    // SAFETY: it writes one integer, or fails if no context is current.
    let is_set = unsafe { sys::cuCtxGetDevice(&raw mut device) }.result().is_ok();
    Ok(if is_set { device as usize } else { 0 })
}

/// The device that holds an address.
pub(super) fn device_of(address: u64) -> Result<usize> {
    device_count()?;
    let (mut ordinal, attribute): (c_int, _) =
        (0, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
    // SAFETY: this attribute is one integer, and the address is only looked up.
    let status = unsafe { sys::cuPointerGetAttribute((&raw mut ordinal).cast(), attribute, address) };
    status.result().map_err(explain("find the output's memory"))?;
    Ok(ordinal as usize)
}

/// What the driver says of one GPU.
#[derive(Debug)]
pub(super) struct Card {
    pub(super) name: String,
    /// In bytes.
    pub(super) memory: usize,
    pub(super) capability: (i32, i32),
    handle: sys::CUdevice,
}

impl Card {
    pub(super) fn new(ordinal: usize) -> Result<Self> {
        let count = device_count()?;
        if ordinal >= count {
            return Err(failure(format!(
                "there is no cuda:{ordinal}: CUDA finds {count} GPUs, numbered from 0"
            )));
        }
        let describe = || {
            let handle = result::device::get(ordinal as c_int)?;
            // SAFETY: the handle is the driver's own.
            let (memory, major, minor) = unsafe {
                (
                    result::device::total_mem(handle)?,
                    result::device::get_attribute(
                        handle,
                        Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                    )?,
                    result::device::get_attribute(
                        handle,
                        Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                    )?,
                )
            };
            Ok(Self { name: result::device::get_name(handle)?, memory, capability: (major, minor), handle })
        };
        describe().map_err(explain("describe a GPU"))
    }

    /// Fails if the kernels cannot run on it.
    pub(super) fn check(&self) -> Result<()> {
        let Self { name, capability: (major, minor), .. } = self;
        if *major < MIN_CAPABILITY {
            return Err(failure(format!(
                "{name} has compute capability {major}.{minor}, but {MIN_CAPABILITY}.0 is the least"
            )));
        }
        Ok(())
    }
}

/// One of the driver's objects, which any thread may use.
#[derive(Clone, Copy, Debug)]
struct Handle<T>(T);

// SAFETY: the driver is thread-safe, and this crate never reads through its handles.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<*mut T> {}

/// A device's primary context, which other libraries share. It is kept for the life of the process.
#[derive(Clone, Copy, Debug)]
pub(super) struct Context(Handle<sys::CUcontext>);

/// A loaded kernel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Function(Handle<sys::CUfunction>);

impl Context {
    pub(super) fn new(card: &Card) -> Result<Self> {
        // SAFETY: the handle is the driver's own.
        let context = unsafe { result::primary_ctx::retain(card.handle) };
        Ok(Self(Handle(context.map_err(explain("open the GPU"))?)))
    }

    /// Runs `call` with this context current.
    fn run<T>(self, action: &str, call: impl FnOnce() -> Result<T, DriverError>) -> Result<T> {
        if is_forked() {
            return Err(failure(FORKED));
        }
        // SAFETY: the context is never released.
        unsafe { sys::cuCtxPushCurrent_v2(self.0.0) }.result().map_err(explain(action))?;
        let (outcome, mut popped) = (call(), std::ptr::null_mut());
        // SAFETY: it writes one handle.
        let restored = unsafe { sys::cuCtxPopCurrent_v2(&raw mut popped) }.result();
        outcome.and_then(|value| restored.map(|()| value)).map_err(explain(action))
    }

    /// Compiles PTX for this device and finds its kernels, which stay loaded.
    pub(super) fn load<'a>(self, ptx: &CStr, names: impl Iterator<Item = &'a CStr>) -> Result<Vec<Function>> {
        // SAFETY: PTX is passed as text that ends with a zero, and the module is never unloaded.
        self.run("load the kernels", || unsafe {
            let module = result::module::load_data(ptx.as_ptr().cast())?;
            names
                .map(|name| Ok(Function(Handle(result::module::get_function(module, name.into())?))))
                .collect()
        })
    }

    /// Waits for all the work that anyone has given the device.
    pub(super) fn synchronize(self) -> Result<()> {
        self.run("wait for the GPU", result::ctx::synchronize)
    }
}

/// Device memory. It must not be dropped while work that uses it is queued.
#[derive(Debug)]
pub(super) struct Memory {
    context: Context,
    /// 0 if it is empty.
    pub(super) address: u64,
    pub(super) bytes: usize,
}

impl Memory {
    pub(super) fn empty(context: Context) -> Self {
        Self { context, address: 0, bytes: 0 }
    }

    /// `None` if the device has no room.
    pub(super) fn new(context: Context, bytes: usize) -> Result<Option<Self>> {
        if bytes == 0 {
            return Ok(Some(Self::empty(context)));
        }
        // SAFETY: the host never reads through the address.
        context.run("allocate memory", || match unsafe { result::malloc_sync(bytes) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            other => Ok(Some(Self { context, address: other?, bytes })),
        })
    }

    /// The address of a part, which must be inside.
    fn address_of(&self, start: usize, length: usize) -> u64 {
        assert!(start <= self.bytes && length <= self.bytes - start, "a copy stays inside its allocation");
        self.address + start as u64
    }

    /// Copies the bytes from `start` to the host, and waits for them.
    pub(super) fn read(&self, start: usize, out: &mut [u8]) -> Result<()> {
        let from = self.address_of(start, out.len());
        // SAFETY: both ranges are checked, and the copy is complete on return.
        self.context.run("download", || unsafe { result::memcpy_dtoh_sync(out, from) })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: this is the only owner. A failure, as when the process exits, leaves nothing to do.
            _ = self.context.run("free memory", || unsafe { result::free_sync(self.address) });
        }
    }
}

/// Page-locked host memory, which the device copies without the CPU.
pub(super) struct Pinned {
    context: Context,
    start: Handle<*mut u8>,
    pub(super) bytes: usize,
}

impl Pinned {
    pub(super) fn empty(context: Context) -> Self {
        Self { context, start: Handle(std::ptr::dangling_mut()), bytes: 0 }
    }

    /// `bytes` of zeros, which are more than none.
    pub(super) fn new(context: Context, bytes: usize) -> Result<Self> {
        // SAFETY: the memory is initialised here, before any slice of it is made.
        context.run("lock host memory", || unsafe {
            let start = result::malloc_host(bytes, 0)?.cast::<u8>();
            start.write_bytes(0, bytes);
            Ok(Self { context, start: Handle(start), bytes })
        })
    }

    pub(super) fn part(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= self.bytes, "a part is inside its allocation");
        // SAFETY: the range is inside, and whoever queues a copy keeps off its range until it is done.
        unsafe { std::slice::from_raw_parts_mut(self.start.0.add(range.start), range.len()) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.bytes > 0 {
            // SAFETY: this is the only owner.
            _ = self.context.run("free host memory", || unsafe { result::free_host(self.start.0.cast()) });
        }
    }
}

/// A queue of work that runs in order, and apart from every other library's.
pub(super) struct Stream {
    context: Context,
    handle: Handle<sys::CUstream>,
}

impl Stream {
    pub(super) fn new(context: Context) -> Result<Self> {
        let handle = context
            .run("create a stream", || result::stream::create(result::stream::StreamKind::NonBlocking))?;
        Ok(Self { context, handle: Handle(handle) })
    }

    /// Queues a copy of `range` to the same range on the device.
    ///
    /// # Safety
    ///
    /// Both ranges must stay allocated, and the host's untouched, until [`Self::synchronize`] returns.
    pub(super) unsafe fn upload(&self, from: &mut Pinned, to: &Memory, range: Range<usize>) -> Result<()> {
        let (to, from) = (to.address_of(range.start, range.len()), from.part(range));
        // SAFETY: the caller promises what this function's safety section asks.
        self.context.run("upload", || unsafe { result::memcpy_htod_async(to, from, self.handle.0) })
    }

    /// Queues a copy of the first `bytes` to the host.
    ///
    /// # Safety
    ///
    /// As for [`Self::upload`].
    pub(super) unsafe fn download(&self, from: &Memory, to: &mut Pinned, bytes: usize) -> Result<()> {
        let (from, to) = (from.address_of(0, bytes), to.part(0..bytes));
        // SAFETY: the caller promises what this function's safety section asks.
        self.context.run("download", || unsafe { result::memcpy_dtoh_async(to, from, self.handle.0) })
    }

    /// Queues a kernel whose one parameter is a struct of `addresses`.
    ///
    /// # Safety
    ///
    /// All that the kernel reaches from them must stay allocated until [`Self::synchronize`] returns.
    pub(super) unsafe fn launch(
        &self,
        kernel: Function,
        grid: (u32, u32),
        threads: u32,
        mut addresses: [u64; 4],
    ) -> Result<()> {
        let parameters = &mut [addresses.as_mut_ptr().cast::<c_void>()];
        // SAFETY: the caller promises what this function's safety section asks. The driver copies
        // the parameter before it returns.
        self.context.run("launch a kernel", || unsafe {
            result::launch_kernel(
                kernel.0.0,
                (grid.0, grid.1, 1),
                (threads, 1, 1),
                0,
                self.handle.0,
                parameters,
            )
        })
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        self.context.run("decode", || unsafe { result::stream::synchronize(self.handle.0) })
    }

    /// Waits for another library's stream, named as `__cuda_array_interface__` does, which is as the driver does.
    ///
    /// # Safety
    ///
    /// The stream must exist.
    pub(super) unsafe fn synchronize_foreign(context: Context, stream: usize) -> Result<()> {
        let handle = std::ptr::with_exposed_provenance_mut(stream);
        // SAFETY: the caller promises what this function's safety section asks.
        context.run("wait for the output's stream", || unsafe { result::stream::synchronize(handle) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        _ = self.context.run("destroy a stream", || unsafe { result::stream::destroy(self.handle.0) });
    }
}
