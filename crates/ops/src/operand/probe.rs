//! Finds out what tch does not tell of a tensor, and refuses one that no kernel may take.

use tch_xpu::host::{TensorFlags, flags_of};
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Error, Result};

/// Refuses a tensor that has no sizes or strides. tch would panic when asked for them.
pub(crate) fn require_strided(op: &str, tensor: &Tensor) -> Result<()> {
    let flags = flags_of(tensor);
    let found = if flags.contains(TensorFlags::UNDEFINED) {
        "an undefined one"
    } else if flags.contains(TensorFlags::NOT_STRIDED) {
        "a sparse, nested or opaque one"
    } else {
        return Ok(());
    };
    let message = format!("wanted a strided tensor, found {found}");
    Err(Error::invalid(op, message))
}

/// Refuses a tensor whose gradient autograd would expect `op` to pass on. These kernels have no
/// backward pass, and say so rather than lose a gradient.
pub(crate) fn refuse_tracked(op: &str, tensor: &Tensor) -> Result<()> {
    if tensor.requires_grad() && records()? {
        let message = "wanted a tensor that autograd does not track, found one that requires grad: \
                       this function has no backward pass, so call it inside `tch::no_grad` or \
                       pass `detach()`";
        return Err(Error::invalid(op, message));
    }
    Ok(())
}

/// Whether autograd records operators here, which tch does not tell. It does not under `no_grad`,
/// nor in a kernel that ATen's dispatcher has called, where it has already seen the operator.
fn records() -> Result<bool> {
    let probe = Tensor::f_empty([0], (Kind::Float, Device::Cpu))?.f_set_requires_grad(true)?;
    Ok(probe.f_neg()?.requires_grad())
}
