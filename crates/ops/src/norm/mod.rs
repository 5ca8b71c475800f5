//! Root-mean-square normalisation.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::call::Call;
use crate::family::family;

family!("norm": add_rms_norm, rms_norm);

/// `x / sqrt(mean(x²) + eps) * weight` along the last dimension, computed in f32.
///
/// `x` is `[.., cols]` and `weight` is `[cols]`, both f32, f16 or bf16. The rows of `x` may lie
/// evenly apart, as in a `narrow` of its last dimension. Autograd sees through it.
pub fn rms_norm(x: &Tensor, weight: &Tensor, eps: f64) -> Result<Tensor> {
    let call = Call::differentiable(&LIB, "rms_norm", x, &[Some(weight)])?;
    let mut y = call.output(x.size())?;
    call.kernels()?.rms_norm(x, weight, &mut y, eps as f32)?;
    Ok(y)
}

/// `(rms_norm(x + residual), x + residual)` in one kernel. The second is the next residual.
pub fn add_rms_norm(
    x: &Tensor,
    residual: &Tensor,
    weight: &Tensor,
    eps: f64,
) -> Result<(Tensor, Tensor)> {
    let call = Call::new(&LIB, "add_rms_norm", x, &[Some(residual), Some(weight)])?;
    call.same_shape(x, residual)?;
    let (mut y, mut sum) = (call.output(x.size())?, call.output(x.size())?);
    call.kernels()?
        .add_rms_norm(x, residual, weight, &mut y, &mut sum, eps as f32)?;
    Ok((y, sum))
}
