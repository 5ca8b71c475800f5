//! PyTorch's current XPU device and queue, through the C interface of its `libtorch_xpu`.

use std::ffi::c_void;
use std::mem::transmute;
use std::sync::OnceLock;

use pyo3::prelude::*;
use tch_xpu::Error;

use crate::host::Host;

type GetQueue = unsafe extern "C" fn(i32, *mut *mut c_void) -> i32;
type GetDevice = unsafe extern "C" fn(*mut i32) -> i32;
type SetDevice = unsafe extern "C" fn(*const i32) -> i32;

struct Backend {
    get_queue: GetQueue,
    get_device: GetDevice,
    set_device: SetDevice,
}

impl Backend {
    #[inline]
    fn get(py: Python<'_>, host: &Host) -> PyResult<&'static Self> {
        static BACKEND: OnceLock<Backend> = OnceLock::new();
        if let Some(backend) = BACKEND.get() {
            return Ok(backend);
        }
        let [get_queue, get_device, set_device]: [usize; 3] =
            host.module(py).call_method0("xpu_functions")?.extract()?;
        // SAFETY: these are the types in torch's `shim_xpu.h`, and torch is never unloaded.
        Ok(BACKEND.get_or_init(|| unsafe {
            Self {
                get_queue: transmute::<usize, GetQueue>(get_queue),
                get_device: transmute::<usize, GetDevice>(get_device),
                set_device: transmute::<usize, SetDevice>(set_device),
            }
        }))
    }
}

/// Makes a device this thread's current one, until it is dropped.
pub struct DeviceGuard {
    backend: &'static Backend,
    previous: Option<i32>,
    /// The address of the `sycl::queue` of this thread's current stream on the device.
    pub queue: usize,
}

impl DeviceGuard {
    /// # Safety
    /// PyTorch must have initialised the device: it ends the process on some other indices.
    #[inline]
    pub unsafe fn enter(py: Python<'_>, host: &Host, device: u8) -> PyResult<Self> {
        let backend = Backend::get(py, host)?;
        let mut guard = Self {
            backend,
            previous: None,
            queue: 0,
        };
        let (device, mut current, mut queue) = (i32::from(device), 0, std::ptr::null_mut());
        // SAFETY: the caller's condition. Each of the three catches its exceptions.
        let worked = unsafe {
            (backend.get_device)(&mut current) == 0
                && (current == device || {
                    guard.previous = Some(current);
                    (backend.set_device)(&device) == 0
                })
                && (backend.get_queue)(device, &mut queue) == 0
        };
        if !worked || queue.is_null() {
            let message = format!("PyTorch gave no queue for xpu:{device}");
            return Err(host.raise(py, Error::Device(message)));
        }
        guard.queue = queue as usize;
        Ok(guard)
    }
}

impl Drop for DeviceGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: it was the current device.
            unsafe { (self.backend.set_device)(&previous) };
        }
    }
}
