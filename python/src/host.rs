//! Python's side of a launch. It calls libtorch directly where it can, and else asks `host.py`.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};
use tch_xpu::host::{Host, TensorFlags, TensorInfo, Value};
use tch_xpu_abi::signature::{DType, Param, ParamKind};

use crate::direct::{Handle, placement};
use crate::queue::Backend;
use crate::torch::{Raised, Result, Torch};

const SIGINT: i32 = 2;

/// The torch that Python has loaded, for a launch of `kernel`.
pub struct PythonHost<'a, 'py> {
    pub torch: &'a Torch,
    pub module: &'a Bound<'py, PyModule>,
    pub kernel: &'a str,
}

pub struct Tensor<'a, 'py> {
    object: Borrowed<'a, 'py, PyAny>,
    handle: Option<Handle>,
    /// The sizes and strides that `host.py` gave, for as long as the launch needs them.
    _sizes: Vec<i64>,
}

/// One argument of a launch.
#[derive(Clone, Copy)]
pub enum Argument<'a, 'py> {
    Object(Borrowed<'a, 'py, PyAny>),
    /// A tensor that [`Direct`](crate::direct::Direct) has described for its parameter.
    Described(Borrowed<'a, 'py, PyAny>, Handle, TensorInfo<'a>),
    /// One just made on the current stream, of which neither autograd nor the allocator need be told.
    Fresh(TensorInfo<'a>),
}

// SAFETY: torch itself answers, and the arguments keep the tensors alive.
unsafe impl<'a, 'py: 'a> Host<'a> for PythonHost<'_, 'py> {
    type Argument = Argument<'a, 'py>;
    type Tensor = Tensor<'a, 'py>;
    type Error = Raised;

    #[inline]
    fn describe(
        &self,
        param: &Param,
        argument: Self::Argument,
        writes: bool,
    ) -> Result<(Value<'a>, Option<Self::Tensor>)> {
        let (object, described) = match argument {
            Argument::Object(object) => (object, None),
            Argument::Described(object, handle, info) => (object, Some((handle, info))),
            Argument::Fresh(info) => return Ok((Value::Tensor(info), None)),
        };
        if object.is_none() {
            return Ok((Value::Absent, None));
        }
        let ParamKind::Tensor(ty) = &param.kind else {
            return Ok((
                builtin(&object).map_or_else(|| self.scalar(param, &object), Ok)?,
                None,
            ));
        };
        let direct = self.torch.direct.as_ref();
        let describe = || direct?.describe(object, writes, ty.strides.is_some());
        let (info, handle, _sizes) = match described.or_else(describe) {
            Some((handle, info)) => (info, Some(handle), Vec::new()),
            None => self
                .ask(param, &object, writes)
                .map(|(info, sizes)| (info, None, sizes))?,
        };
        Ok((
            Value::Tensor(info),
            Some(Tensor {
                object,
                handle,
                _sizes,
            }),
        ))
    }

    #[inline]
    fn exchange_device(&self, device: i32) -> Result<i32> {
        // SAFETY: a launch names only devices that PyTorch has initialised.
        Ok(unsafe { Backend::get(self.module)?.exchange_device(device) }?)
    }

    #[inline]
    fn current_queue(&self, device: i32) -> Result<usize> {
        // SAFETY: as above.
        Ok(unsafe { Backend::get(self.module)?.current_queue(device) }?)
    }

    #[inline]
    fn bump_version(&self, tensor: &Self::Tensor) -> Result<()> {
        // SAFETY: the object is borrowed.
        if !(tensor.handle).is_some_and(|handle| unsafe { handle.bump_version() }) {
            self.module
                .call_method1("bump_version", (self.kernel, tensor.object))?;
        }
        Ok(())
    }

    #[inline]
    fn record_stream(&self, tensor: &Self::Tensor, device: i32, queue: usize) -> Result<()> {
        // SAFETY: the object is borrowed, and a launch gives the current stream's queue.
        if !(tensor.handle).is_some_and(|handle| unsafe { handle.record_stream(device, queue) }) {
            self.module
                .call_method1("record_stream", (tensor.object,))?;
        }
        Ok(())
    }

    fn with_scratch(
        &self,
        xpu: &tch_xpu::Xpu,
        bytes: usize,
        launch: impl FnOnce(usize, Option<Self::Tensor>) -> Result<()>,
    ) -> Result<()> {
        let scratch = self
            .module
            .call_method1("scratch", (xpu.placement().to_string(), bytes))?;
        let (_tensor, address): (Bound<'_, PyAny>, usize) = scratch.extract()?;
        launch(address, None)
    }

    /// A handler of the program's own may want the launch to finish, and gets to run only then.
    #[inline]
    fn presses_to_stop(&self) -> Result<u8> {
        let [current, default] = &self.torch.interrupt_handlers;
        let handler = current.bind(self.module.py()).call1((SIGINT,))?;
        Ok(if handler.is(default) { 1 } else { 2 })
    }

    #[inline]
    fn unlocked(&self, work: impl FnOnce() -> tch_xpu::Result<()> + Send) -> tch_xpu::Result<()> {
        self.module.py().detach(work)
    }
}

impl PythonHost<'_, '_> {
    #[cold]
    fn scalar(&self, param: &Param, object: &Bound<'_, PyAny>) -> PyResult<Value<'static>> {
        let number = (self.module).call_method1("scalar", (self.kernel, &param.name, object))?;
        // Only an integer beyond 128 bits is left, and no integer parameter takes that.
        builtin(&number).map_or_else(|| number.extract().map(Value::Float), Ok)
    }

    /// The description borrows the sizes, which must be kept unchanged for as long as it is used.
    #[cold]
    fn ask<'a>(
        &self,
        param: &Param,
        object: &Bound<'_, PyAny>,
        writes: bool,
    ) -> PyResult<(TensorInfo<'a>, Vec<i64>)> {
        let question = (self.kernel, &param.name, object, writes);
        let (address, sizes, dtype, device, flags): (usize, Vec<i64>, String, i32, Vec<String>) =
            self.module.call_method1("describe", question)?.extract()?;
        let flag = |name: &String| TensorFlags::from_name(name).unwrap_or(TensorFlags::all());
        // SAFETY: `describe` puts them into the tensor, which the launch keeps as long.
        let both = unsafe { std::slice::from_raw_parts(sizes.as_ptr(), sizes.len()) };
        let info = TensorInfo {
            address,
            sizes: &both[..both.len() / 2],
            strides: &both[both.len() / 2..],
            dtype: DType::from_name(&dtype).ok_or("a dtype that signatures lack"),
            placement: placement(device),
            flags: flags.iter().map(flag).collect(),
        };
        Ok((info, sizes))
    }
}

/// The value of a `float`, a `bool` or an `int`.
#[inline]
fn builtin(object: &Bound<'_, PyAny>) -> Option<Value<'static>> {
    if let Ok(float) = object.cast_exact::<PyFloat>() {
        Some(Value::Float(float.value()))
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        Some(Value::Bool(truth.is_true()))
    } else if object.is_exact_instance_of::<PyInt>() {
        let small = object.extract::<i64>().map(i128::from);
        small.or_else(|_| object.extract()).ok().map(Value::Int)
    } else {
        None
    }
}
