//! A call that allocates its outputs, and the libraries that it loads on demand.

use std::sync::{Mutex, PoisonError};

use tch::{Kind, Tensor};

use super::describe::{describe, own, scalar_type};
use super::tensor::prototype;
use super::{Arg, XpuTensor};
use crate::device::Xpu;
use crate::error::{During, Error, Result};
use crate::launch::{Kernel, Output, TensorFlags, TensorInfo, Value, check_count, outputs};
use crate::sys::torch;

/// What each of PyTorch's allocators aligns to.
const ALIGNMENT: usize = 64;

impl Kernel {
    /// Allocates each `Out` and `Zeroed` that is no `Option`, launches, and gives them in order.
    /// `args` are the other arguments of [`Self::launch`].
    ///
    /// Where the inputs leave an extent or a dtype of the outputs open, `sizes` and `kinds` give
    /// them, in the order in which the signature first names them.
    pub fn call<'a>(
        &self,
        args: impl IntoIterator<Item = Arg<'a>>,
        sizes: &[i64],
        kinds: &[Kind],
    ) -> Result<Vec<Tensor>> {
        let (signature, args) = (self.signature(), Vec::from_iter(args));
        let given = signature.passed().filter(|param| !param.is_allocated());
        check_count(signature, given, args.len())?;
        let values = Vec::from_iter(args.iter().map(|arg| match arg.tensor() {
            // It is for the launch to tell whether a gradient can be computed.
            Some(tensor) => {
                let info = describe(tensor, false);
                Value::Tensor(TensorInfo {
                    flags: info.flags - TensorFlags::TRACKED,
                    ..info
                })
            }
            None => arg.plain(),
        }));
        let dtypes = kinds
            .iter()
            .map(|&kind| Ok(describe(&prototype(&[], kind)?, false).dtype));
        let wanted = outputs(self, &values, sizes, &dtypes.collect::<Result<Vec<_>>>()?)?;
        let made = wanted.iter().map(|output| allocate(self.xpu(), output));
        let mut made = made.collect::<Result<Vec<_>>>()?;

        let (mut args, mut fresh) = (args.into_iter(), made.iter_mut());
        let all = signature.passed().map(|param| match param.is_allocated() {
            true => fresh.next().into(),
            false => args.next().unwrap_or(Arg::Absent),
        });
        self.launch(&Vec::from_iter(all))?;
        Ok(made)
    }
}

fn allocate(xpu: &Xpu, output: &Output) -> Result<Tensor> {
    let empty = |sizes: &[i64]| {
        // SAFETY: the shim makes it.
        unsafe {
            own(torch::empty_on(
                sizes,
                scalar_type(output.dtype),
                xpu.shim_index(),
            ))
        }
        .during("allocate an output")
    };
    let Output {
        sizes, alignment, ..
    } = output;
    if sizes.contains(&0) || output.strides.is_none() && *alignment <= ALIGNMENT {
        return empty(sizes);
    }
    let dense = (1..=sizes.len()).map(|at| sizes[at..].iter().product());
    let strides = output.strides.clone().unwrap_or_else(|| dense.collect());
    let steps = sizes
        .iter()
        .zip(&strides)
        .map(|(size, stride)| (size - 1).saturating_mul(*stride));
    let spare = (alignment / output.dtype.size()) as i64;
    let memory = empty(&[steps.fold(1 + spare, i64::saturating_add)])?;
    let offset = describe(&memory, false).address.wrapping_neg() % alignment / output.dtype.size();
    // To autograd, a detached tensor is no view.
    Ok(memory
        .f_as_strided(&sizes[..], &strides[..], offset as i64)?
        .f_detach()?)
}

/// The device of a call of `kernel` whose first input is `tensor`.
pub fn device_of(kernel: &str, argument: &str, tensor: &Tensor) -> Result<Xpu> {
    tensor
        .xpu()
        .map_err(|why| Error::invalid(kernel, format!("argument `{argument}`: {why}")))
}

/// The kernels `K` of each device. Like their library, they stay for good.
pub struct PerDevice<K: 'static>(Mutex<Vec<(Xpu, &'static K)>>);

impl<K> PerDevice<K> {
    /// With none yet.
    #[allow(clippy::new_without_default, reason = "it is for a static")]
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Those of `xpu`, which the first call for it makes with `load`.
    pub fn get(&self, xpu: &Xpu, load: impl FnOnce() -> Result<K>) -> Result<&'static K> {
        let mut loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Two handles of one device are equal whatever their checks.
        let is_it = |device: &Xpu| device == xpu && device.checks() == xpu.checks();
        if let Some((_, kernels)) = loaded.iter().find(|(device, _)| is_it(device)) {
            return Ok(kernels);
        }
        let kernels = Box::leak(Box::new(load()?));
        loaded.push((xpu.clone(), kernels));
        Ok(kernels)
    }
}
