//! From Python objects to what the checks take.

use arrayvec::ArrayVec;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};
use tch_xpu::abi::check::{TensorFlags, TensorInfo, Value};
use tch_xpu::abi::signature::{DType, MAX_PARAMS, Param, ParamKind};
use tch_xpu::{Placement, Signature};

use crate::direct::{Direct, Handle};
use crate::host::{self, Host};

/// The arguments of one launch.
pub struct Arguments<'a, 'py> {
    values: ArrayVec<Value<'a>, MAX_PARAMS>,
    tensors: ArrayVec<Operand<'a, 'py>, MAX_PARAMS>,
    /// Holds the sizes of the tensors that `host.py` described.
    shapes: Vec<Vec<i64>>,
}

struct Operand<'a, 'py> {
    object: &'a Bound<'py, PyAny>,
    handle: Option<Handle>,
    writes: bool,
}

impl<'a, 'py> Arguments<'a, 'py> {
    #[inline]
    pub fn new() -> Self {
        Self {
            values: ArrayVec::new(),
            tensors: ArrayVec::new(),
            shapes: Vec::new(),
        }
    }

    /// Adds the argument for `param`.
    #[inline]
    pub fn push(
        &mut self,
        host: &Host,
        signature: &Signature,
        param: &Param,
        object: &'a Bound<'py, PyAny>,
    ) -> PyResult<()> {
        let value = match &param.kind {
            _ if object.is_none() => Value::Absent,
            ParamKind::Tensor(ty) => {
                let writes = ty.access.writes();
                let (handle, info) = match Direct::describe(host, object, writes) {
                    Some((handle, info)) => (Some(handle), info),
                    None => (None, self.ask(host, signature, param, object, writes)?),
                };
                self.tensors.push(Operand {
                    object,
                    handle,
                    writes,
                });
                Value::Tensor(info)
            }
            _ => match builtin(object) {
                Some(value) => value,
                None => {
                    let names = (signature.name(), &param.name, object);
                    let number = host.module(object.py()).call_method1("scalar", names)?;
                    // Only an integer beyond 128 bits is left, and no integer parameter takes that.
                    builtin(&number).map_or_else(|| number.extract().map(Value::Float), Ok)?
                }
            },
        };
        self.values.push(value);
        Ok(())
    }

    #[cold]
    fn ask(
        &mut self,
        host: &Host,
        signature: &Signature,
        param: &Param,
        object: &Bound<'py, PyAny>,
        writes: bool,
    ) -> PyResult<TensorInfo<'a>> {
        let question = (signature.name(), &param.name, object, writes);
        let facts = host
            .module(object.py())
            .call_method1("describe", question)?;
        let (address, shape, dtype, device, flags): (usize, Vec<i64>, String, i32, Vec<String>) =
            facts.extract()?;
        // SAFETY: `self.shapes` keeps this memory unchanged, and `values` lends it out no longer.
        let sizes = unsafe { std::slice::from_raw_parts(shape.as_ptr(), shape.len()) };
        self.shapes.push(shape);
        let flag = |name: &String| TensorFlags::from_name(name).unwrap_or(TensorFlags::all());
        Ok(TensorInfo {
            address,
            sizes,
            dtype: DType::from_name(&dtype).ok_or("a dtype that signatures lack"),
            placement: host::placement(device),
            flags: flags.iter().map(flag).collect(),
        })
    }

    #[inline]
    pub fn values(&self) -> &[Value<'_>] {
        &self.values
    }

    /// Where the first tensor is.
    #[inline]
    pub fn placement(&self) -> Option<Placement> {
        self.values.iter().find_map(|value| match value {
            Value::Tensor(info) => Some(info.placement),
            _ => None,
        })
    }

    /// Bumps the version of each output, so that autograd refuses values that it saved earlier.
    #[inline]
    pub fn bump_versions(&self, host: &Host, signature: &Signature) -> PyResult<()> {
        for Operand { object, handle, .. } in self.tensors.iter().filter(|tensor| tensor.writes) {
            // SAFETY: the object is borrowed.
            if !handle.is_some_and(|handle| unsafe { handle.bump_version() }) {
                let module = host.module(object.py());
                module.call_method1("bump_version", (signature.name(), *object))?;
            }
        }
        Ok(())
    }

    /// Else the allocator would hand out a dropped tensor's memory while the kernel still uses it.
    ///
    /// # Safety
    /// `queue` must be that of the current stream of `device`.
    #[inline]
    pub unsafe fn record_stream(&self, host: &Host, device: u8, queue: usize) -> PyResult<()> {
        for Operand { object, handle, .. } in &self.tensors {
            // SAFETY: the caller's condition, and the object is borrowed.
            if !handle.is_some_and(|handle| unsafe { handle.record_stream(device, queue) }) {
                let module = host.module(object.py());
                module.call_method1("record_stream", (*object,))?;
            }
        }
        Ok(())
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
