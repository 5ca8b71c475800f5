//! The launch: one sequence of steps, over a [`Host`] that owns the tensors.

mod check;
mod checker;
mod compiled;
mod frame;
mod general;
mod host;
mod kernel;
mod submit;
mod tune;

use std::ops::Range;

use arrayvec::ArrayVec;
use tch_xpu_abi::signature::{Access, MAX_PARAMS, Param, ParamKind, Signature};

pub use check::{TensorFlags, TensorInfo, Value};
pub use host::{Host, Operand};
pub use kernel::Kernel;
pub use tune::each_variant;
#[cfg(feature = "tch")]
pub(crate) use {
    check::Output, check::check_count, check::outputs, submit::Submission, submit::submit,
};
pub(crate) use {checker::Checker, compiled::SyclKernel, kernel::Backward, kernel::Export};
#[cfg(feature = "criterion")]
pub(crate) use {submit::On, tune::trial::FLUSH_BYTE, tune::trial::flush_bytes};

use crate::device::Placement;
use crate::error::Error;
use check::{Words, Work};

/// Checks `arguments`, one for each of [`Signature::passed`], and launches on the thread's current
/// stream. Those at the end that have defaults may be left out. If all outputs are empty, nothing
/// is launched.
///
/// `kernel_for` is told where the first tensor is, and gives a kernel with this `signature`.
#[inline]
pub fn launch<'a, 'k, H: Host<'a>>(
    host: &H,
    signature: &Signature,
    arguments: impl ExactSizeIterator<Item = H::Argument>,
    kernel_for: impl FnOnce(Option<Placement>) -> Result<&'k Kernel, H::Error>,
) -> Result<(), H::Error> {
    let (mut described, mut words) = (Described::new(), Words::new());
    described.gather(host, signature, signature.passed(), arguments)?;
    let kernel = kernel_for(described.values.iter().find_map(|value| match value {
        Value::Tensor(info) => Some(info.placement),
        _ => None,
    }))?;
    if kernel.is_general {
        return general::launch(host, kernel, &mut described);
    }
    let (signature, device) = (&kernel.signature, kernel.xpu.placement());
    let work = check::check(
        signature,
        &kernel.plan,
        device,
        &described.values,
        &mut words,
    );
    if work.map_err(Error::from)? == Work::None {
        return Ok(());
    }
    let submission = kernel.submission(&words, &described.zeroed, Some((&described.values, &[])));
    // SAFETY: the signature was vouched for, and the arguments were checked against it.
    unsafe { submit::submit(host, &submission, &described.operands) }
}

/// Like [`launch`], with an argument for every parameter but the queue, and no check of a tensor.
///
/// # Safety
/// The tensors must be on the kernel's device, and must hold whatever it reads and writes.
#[cfg(feature = "tch")]
#[inline]
pub(crate) unsafe fn launch_unchecked<'a, H: Host<'a>>(
    host: &H,
    kernel: &Kernel,
    arguments: impl ExactSizeIterator<Item = H::Argument>,
) -> Result<(), H::Error> {
    let (mut described, mut words, signature) = (Described::new(), Words::new(), &kernel.signature);
    described.gather(host, signature, signature.passed_unchecked(), arguments)?;
    let kernel = kernel.choose(signature.passed_unchecked().zip(&described.values))?;
    check::encode_unchecked(&kernel.signature, &described.values, &mut words)
        .map_err(Error::from)?;
    general::with_submission(kernel, &words, &described, None, |submission| {
        // SAFETY: the signature was vouched for, and the caller vouches for the arguments.
        unsafe { submit::submit(host, submission, &described.operands) }
    })
}

/// The arguments of one launch: as the checks see them, and the tensors as their host does.
struct Described<'a, T> {
    values: ArrayVec<Value<'a>, MAX_PARAMS>,
    operands: ArrayVec<Operand<T>, MAX_PARAMS>,
    /// The addresses of `Zeroed` outputs, which are true if the checks pass.
    zeroed: ArrayVec<Range<usize>, MAX_PARAMS>,
}

impl<'a, T> Described<'a, T> {
    #[inline]
    fn new() -> Self {
        Self {
            values: ArrayVec::new(),
            operands: ArrayVec::new(),
            zeroed: ArrayVec::new(),
        }
    }

    #[inline]
    fn gather<'s, H: Host<'a, Tensor = T>>(
        &mut self,
        host: &H,
        signature: &Signature,
        params: impl Iterator<Item = &'s Param> + Clone,
        arguments: impl ExactSizeIterator<Item = H::Argument>,
    ) -> Result<(), H::Error> {
        let found = arguments.len();
        let wanted = check::check_count(signature, params.clone(), found).map_err(Error::from)?;
        for (param, argument) in params.zip(arguments) {
            let writes = param.tensor().is_some_and(|ty| ty.access.writes());
            let (value, tensor) = host.describe(param, argument, writes)?;
            if let (ParamKind::Tensor(ty), Value::Tensor(info)) = (&param.kind, &value)
                && ty.access == Access::Zeroed
            {
                self.zeroed.push(info.addresses());
            }
            self.values.push(value);
            if let Some(tensor) = tensor {
                self.operands.push(Operand { tensor, writes });
            }
        }
        (found..wanted).for_each(|_| self.values.push(Value::Absent));
        Ok(())
    }
}
