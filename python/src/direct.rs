//! The common tensor, read and marked by calling libtorch directly.
//!
//! This never refuses. Whatever it does not accept goes to `host.py`, which uses torch's Python
//! interface and explains. The tests hold the two to the same answers.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::PyType;
use tch_xpu::Placement;
use tch_xpu::host::{TensorFlags, TensorInfo};
use tch_xpu_abi::signature::DType;

#[cxx::bridge(namespace = "tch_xpu_python")]
#[allow(
    clippy::missing_safety_doc,
    reason = "cxx hides the comments from clippy"
)]
mod ffi {
    /// A tensor with none of `TensorFlags`, that autograd has no interest in.
    struct Ordinary {
        address: usize,
        /// Valid while the tensor lives and keeps its shape.
        sizes: *const i64,
        /// The same, or null unless they were asked for. It is then contiguous.
        strides: *const i64,
        rank: i64,
        /// A `c10::ScalarType`.
        dtype: i32,
        /// An XPU index, or -1 for the CPU.
        device: i32,
    }

    unsafe extern "C++" {
        include!("tch-xpu-python/cpp/direct.h");

        /// Call it once. The others need it to have succeeded, and a live `at::Tensor`.
        unsafe fn bind_libtorch() -> bool;
        unsafe fn describe(
            tensor: usize,
            writes: bool,
            strided: bool,
            facts: &mut Ordinary,
        ) -> bool;
        /// Whether this thread has turned on one of these `c10::DispatchKey`s.
        unsafe fn is_included(keys: &[u16; 3]) -> bool;
        unsafe fn bump_version(tensor: usize) -> bool;
        /// `queue` is that of the current stream of `device`.
        unsafe fn record_stream(tensor: usize, device: i32, queue: usize) -> bool;
        unsafe fn allocate(like: &Ordinary, address: &mut usize) -> usize;
    }
}

/// The proof that this torch can be called directly.
pub struct Direct {
    /// `Tensor` and `Parameter`. A subclass may mean anything by its data.
    types: [Py<PyType>; 2],
    /// Where such an object has its `at::Tensor`.
    offset: usize,
    /// By `c10::ScalarType`.
    dtypes: Vec<Option<DType>>,
    /// The dispatch keys that a tracer turns on.
    tracing_keys: [u16; 3],
}

/// The `at::Tensor` inside a Python object, which the launch's arguments keep alive.
#[derive(Clone, Copy)]
pub struct Handle(usize);

impl Direct {
    /// `None` if this torch, or the user, rules it out.
    pub fn find(host: &Bound<'_, PyModule>) -> PyResult<Option<Self>> {
        static BOUND: OnceLock<bool> = OnceLock::new();
        type Layout = ([Py<PyType>; 2], usize, Vec<Option<String>>, [u16; 3]);
        // SAFETY: this is the only call.
        if !BOUND.get_or_init(|| unsafe { ffi::bind_libtorch() }) {
            return Ok(None);
        }
        let layout: Option<Layout> = host.call_method0("direct_layout")?.extract()?;
        let dtype = |name: Option<String>| DType::from_name(&name?);
        Ok(layout.map(|(types, offset, dtypes, tracing_keys)| Self {
            tracing_keys,
            types,
            offset,
            dtypes: dtypes.into_iter().map(dtype).collect(),
        }))
    }

    /// Whether it is a tensor of no subclass.
    #[inline]
    pub fn is_plain(&self, object: Borrowed<'_, '_, PyAny>) -> bool {
        let ty = object.get_type_ptr().cast();
        self.types.iter().any(|plain| plain.as_ptr() == ty)
    }

    /// Use the sizes before anything can reshape the tensor.
    #[inline]
    pub fn describe<'a>(
        &self,
        object: Borrowed<'a, '_, PyAny>,
        writes: bool,
        strided: bool,
    ) -> Option<(Handle, TensorInfo<'a>)> {
        self.is_plain(object).then_some(())?;
        // SAFETY: libtorch is bound.
        if writes && unsafe { ffi::is_included(&self.tracing_keys) } {
            return None;
        }
        let tensor = object.as_ptr() as usize + self.offset;
        let mut facts = ffi::Ordinary {
            address: 0,
            sizes: std::ptr::null(),
            strides: std::ptr::null(),
            rank: 0,
            dtype: 0,
            device: 0,
        };
        // SAFETY: libtorch is bound, and objects of these types have their tensor at this offset.
        unsafe { ffi::describe(tensor, writes, strided, &mut facts) }.then_some(())?;
        let list = |start: *const i64| match start.is_null() {
            true => &[][..],
            // SAFETY: the tensor owns these `rank` numbers, and is borrowed for as long as they are.
            false => unsafe { std::slice::from_raw_parts(start, facts.rank as usize) },
        };
        let info = TensorInfo {
            address: facts.address,
            sizes: list(facts.sizes),
            strides: list(facts.strides),
            dtype: Ok((*self.dtypes.get(facts.dtype as usize)?)?),
            placement: placement(facts.device),
            flags: TensorFlags::empty(),
        };
        Some((Handle(tensor), info))
    }

    /// A new tensor with the sizes, strides, dtype and device of `like`, and its address.
    #[inline]
    pub fn allocate<'py>(
        &self,
        py: Python<'py>,
        like: &TensorInfo<'_>,
    ) -> Option<(Bound<'py, PyAny>, usize)> {
        let dtype = Some(like.dtype.ok()?);
        let like = ffi::Ordinary {
            address: 0,
            sizes: like.sizes.as_ptr(),
            strides: like.strides.get(..like.sizes.len())?.as_ptr(),
            rank: like.sizes.len() as i64,
            dtype: self.dtypes.iter().position(|it| *it == dtype)? as i32,
            device: device(like.placement),
        };
        let mut address = 0;
        // SAFETY: libtorch is bound, the GIL is held, and the object is a new reference or null.
        let object = unsafe {
            Bound::from_owned_ptr_or_opt(py, ffi::allocate(&like, &mut address) as *mut _)
        };
        if object.is_none() {
            drop(PyErr::take(py));
        }
        Some((object?, address))
    }
}

impl Handle {
    /// Tells autograd that the tensor is written. `false` if it could not.
    ///
    /// # Safety
    /// Its object must be alive.
    #[inline]
    pub unsafe fn bump_version(self) -> bool {
        // SAFETY: the caller's condition; there is a handle only once libtorch is bound.
        unsafe { ffi::bump_version(self.0) }
    }

    /// Tells the allocator that the current stream uses the tensor. `false` if it could not.
    ///
    /// # Safety
    /// Its object must be alive, and `queue` must be that of the current stream of `device`.
    #[inline]
    pub unsafe fn record_stream(self, device: i32, queue: usize) -> bool {
        // SAFETY: as in `bump_version`.
        unsafe { ffi::record_stream(self.0, device, queue) }
    }
}

/// Both `host.py` and the shim give an XPU device as its index, and the CPU as -1.
#[inline]
pub fn placement(device: i32) -> Placement {
    usize::try_from(device).map_or(Placement::Cpu, Placement::Xpu)
}

/// The reverse of [`placement`].
#[inline]
pub fn device(placement: Placement) -> i32 {
    match placement {
        Placement::Xpu(index) => index as i32,
        _ => -1,
    }
}
