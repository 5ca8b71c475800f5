//! Normalisation along the last dimension.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::call::Call;
use crate::family::family;

family!("norm": ada_layer_norm, add_rms_norm, fused_add_rms_norm, layer_norm, rms_norm);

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

/// [`add_rms_norm`] in place: `residual` becomes the sum, and `input` its norm.
pub fn fused_add_rms_norm(
    input: &mut Tensor,
    residual: &mut Tensor,
    weight: &Tensor,
    epsilon: f64,
) -> Result<()> {
    let call = Call::new(
        &LIB,
        "fused_add_rms_norm",
        input,
        &[Some(residual), Some(weight)],
    )?;
    call.same_shape(input, residual)?;
    call.kernels()?
        .fused_add_rms_norm(input, residual, weight, epsilon as f32)
}

/// `(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias` along the last dimension. The tensors
/// are as for [`rms_norm`].
pub fn layer_norm(
    x: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    let call = Call::new(&LIB, "layer_norm", x, &[weight, bias])?;
    let mut y = call.output(x.size())?;
    call.kernels()?
        .layer_norm(x, weight, bias, &mut y, eps as f32)?;
    Ok(y)
}

/// `layer_norm(x) * (1 + scale) + shift`, as in a diffusion transformer.
///
/// `x` is contiguous `[batch, length, cols]`. `scale` and `shift` are `[batch, cols]`, and may be
/// chunks of one tensor.
pub fn ada_layer_norm(x: &Tensor, scale: &Tensor, shift: &Tensor, eps: f64) -> Result<Tensor> {
    let call = Call::new(&LIB, "ada_layer_norm", x, &[Some(scale), Some(shift)])?;
    let mut y = call.output(x.size())?;
    call.kernels()?
        .ada_layer_norm(x, scale, shift, &mut y, eps as f32)?;
    Ok(y)
}
