//! The common call of a wheel's function, with no Python between it and the launch.
//!
//! Only generated Python works out the outputs. This remembers what it gave for the last few kinds of
//! argument, and never refuses: whatever it declines takes the function's usual way.

use std::sync::{Arc, Mutex, PoisonError};

use arrayvec::ArrayVec;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyTuple};
use tch_xpu::host::TensorInfo;
use tch_xpu_abi::signature::MAX_PARAMS;

use crate::direct::{Direct, device};
use crate::host::Argument;
use crate::kernel::Kernel;
use crate::torch::{Result, Torch};

/// How many kinds of call it remembers.
const REMEMBERED: usize = 16;

/// All of a call that an output can depend on.
type Key = ArrayVec<i64, 192>;

/// For each, a description, and the sizes and strides that it is to borrow.
type Outputs = Arc<[(TensorInfo<'static>, Vec<i64>, Vec<i64>)]>;

#[pyclass(frozen)]
pub struct Shortcut {
    kernel: Py<Kernel>,
    /// Allocates the outputs, from the function's arguments.
    outputs: Py<PyAny>,
    /// For each argument of the kernel, which of the function's it is. `None` is the next output.
    sources: Vec<Option<usize>>,
    /// If one of these gives something true, the call has to go through torch's dispatcher.
    observers: Vec<Py<PyAny>>,
    /// Of `torch.dtype`.
    dtype: Py<PyAny>,
    known: Mutex<Vec<(Vec<i64>, Outputs)>>,
}

#[pymethods]
impl Shortcut {
    #[new]
    fn new(
        kernel: Py<Kernel>,
        outputs: Py<PyAny>,
        sources: Vec<Option<usize>>,
        observers: Vec<Py<PyAny>>,
        dtype: Py<PyAny>,
    ) -> Self {
        Self {
            kernel,
            outputs,
            sources,
            observers,
            dtype,
            known: Mutex::default(),
        }
    }

    /// The function's result, or `None` if nothing was launched.
    #[pyo3(signature = (*args))]
    fn __call__<'py>(&self, args: &Bound<'py, PyTuple>) -> Result<Option<Bound<'py, PyAny>>> {
        let (py, torch) = (args.py(), Torch::get()?);
        let Some(direct) = &torch.direct else {
            return Ok(None);
        };
        for observer in &self.observers {
            if observer.bind(py).call0()?.is_truthy()? {
                return Ok(None);
            }
        }
        // The arguments come to borrow from it.
        let mut kept = None;
        let (mut key, mut given) = (Key::new(), ArrayVec::new());
        if self.describe(direct, args, &mut key, &mut given).is_none() {
            return Ok(None);
        }
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().find(|(earlier, _)| *earlier == *key);
        let found = found.map(|(_, outputs)| Arc::clone(outputs));
        drop(known);
        let learn = || self.learn(direct, args, &key);
        let outputs = match found.map_or_else(learn, |known| Ok(Some(known)))? {
            Some(outputs) => kept.insert(outputs),
            None => return Ok(None),
        };

        let mut made = ArrayVec::<_, MAX_PARAMS>::new();
        let places = given.iter_mut().filter(|argument| argument.is_none());
        for (place, (info, sizes, strides)) in places.zip(outputs.iter()) {
            let info = TensorInfo {
                sizes,
                strides,
                ..*info
            };
            let Some((object, address)) = direct.allocate(py, &info) else {
                return Ok(None);
            };
            made.push(object);
            *place = Some(Argument::Fresh(TensorInfo { address, ..info }));
        }
        let arguments = given.iter().map(|it| it.expect("each output was made"));
        self.kernel.get().launch(py, torch, arguments)?;
        Ok(match made.len() {
            1 => made.pop(),
            _ => Some(PyTuple::new(py, made)?.into_any()),
        })
    }
}

impl Shortcut {
    /// Fills in `key`, and the kernel's arguments but for its outputs.
    #[inline]
    fn describe<'a, 'py>(
        &self,
        direct: &Direct,
        args: &'a Bound<'py, PyTuple>,
        key: &mut Key,
        given: &mut ArrayVec<Option<Argument<'a, 'py>>, MAX_PARAMS>,
    ) -> Option<()> {
        for (param, source) in self.kernel.get().signature.passed().zip(&self.sources) {
            let Some(source) = source else {
                given.push(None);
                continue;
            };
            let object = args.get_borrowed_item(*source).ok()?;
            let Some(ty) = param.tensor().filter(|_| !object.is_none()) else {
                given.push(Some(Argument::Object(object)));
                continue;
            };
            let (handle, info) =
                direct.describe(object, ty.access.writes(), ty.strides.is_some())?;
            let kind = [info.dtype.ok()? as i64, device(info.placement).into()];
            for numbers in [
                &kind,
                &[info.sizes.len() as i64][..],
                info.sizes,
                info.strides,
            ] {
                key.try_extend_from_slice(numbers).ok()?;
            }
            given.push(Some(Argument::Described(object, handle, info)));
        }
        for object in args.iter_borrowed() {
            let ty = object.get_type_ptr();
            let value = if object.is_exact_instance_of::<PyInt>() {
                [1, object.extract().ok()?]
            } else if ty.cast() == self.dtype.as_ptr() {
                [2, object.as_ptr() as i64]
            } else if object.is_none() {
                [3, 0]
            } else if direct.is_plain(object)
                || object.is_exact_instance_of::<PyFloat>()
                || object.is_exact_instance_of::<PyBool>()
            {
                [0, ty as i64]
            } else {
                return None;
            };
            key.try_extend_from_slice(&value).ok()?;
        }
        Some(())
    }

    #[cold]
    fn learn(
        &self,
        direct: &Direct,
        args: &Bound<'_, PyTuple>,
        key: &Key,
    ) -> PyResult<Option<Outputs>> {
        let made = self.outputs.bind(args.py()).call1(args)?;
        let made = match made.cast_into::<PyTuple>() {
            Ok(several) => several,
            Err(one) => PyTuple::new(args.py(), [one.into_inner()])?,
        };
        let output = |object| {
            let (_, info) = direct.describe(object, true, true)?;
            let bare = TensorInfo {
                sizes: &[],
                strides: &[],
                ..info
            };
            Some((bare, info.sizes.to_vec(), info.strides.to_vec()))
        };
        let outputs: Option<Outputs> = made.iter_borrowed().map(output).collect();
        Ok(outputs.inspect(|outputs| {
            let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
            known.truncate(REMEMBERED - 1);
            known.insert(0, (key.to_vec(), Arc::clone(outputs)));
        }))
    }
}
