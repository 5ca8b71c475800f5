//! Activations. Each takes f32, f16 or bf16 whose rows lie evenly apart, and computes in f32.

#[cfg(feature = "aten")]
pub(crate) mod aten;

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::call::Call;
use crate::family::family;

family!("activation": gelu, silu_and_mul, silu_mul, softmax);

/// `x * Φ(x)`, where Φ is the standard normal distribution function: torch's `gelu("none")`.
pub fn gelu(x: &Tensor) -> Result<Tensor> {
    gelu_by("gelu", x, false)
}

/// GELU's approximation by tanh: torch's `gelu("tanh")`.
pub fn gelu_tanh(x: &Tensor) -> Result<Tensor> {
    gelu_by("gelu_tanh", x, true)
}

fn gelu_by(name: &'static str, x: &Tensor, by_tanh: bool) -> Result<Tensor> {
    let call = Call::new(&LIB, name, x, &[])?;
    if x.dim() == 0 {
        return Ok(gelu_by(name, &x.f_unsqueeze(0)?, by_tanh)?.f_squeeze()?);
    }
    let mut y = call.output(x.size())?;
    call.kernels()?.gelu(x, &mut y, by_tanh)?;
    Ok(y)
}

/// `silu(gate) * up`, the activation of a SwiGLU layer. The two have one shape, and may be the
/// halves of one tensor. Autograd sees through it.
pub fn silu_mul(gate: &Tensor, up: &Tensor) -> Result<Tensor> {
    let call = Call::differentiable(&LIB, "silu_mul", gate, &[Some(up)])?;
    call.same_shape(gate, up)?;
    if gate.dim() == 0 {
        return Ok(silu_mul(&gate.f_unsqueeze(0)?, &up.f_unsqueeze(0)?)?.f_squeeze()?);
    }
    let mut y = call.output(gate.size())?;
    call.kernels()?.silu_mul(gate, up, &mut y)?;
    Ok(y)
}

/// Writes [`silu_mul`] of the two halves of `input`, `[.., 2 * cols]`, to `out`, `[.., cols]`.
pub fn silu_and_mul(out: &mut Tensor, input: &Tensor) -> Result<()> {
    let call = Call::new(&LIB, "silu_and_mul", input, &[Some(out)])?;
    call.kernels()?.silu_and_mul(out, input)
}

/// The softmax along the last dimension.
///
/// As in torch, -∞ gives 0, and a row gives NaN throughout if it has a NaN, has +∞, or is all -∞.
pub fn softmax(x: &Tensor) -> Result<Tensor> {
    let call = Call::new(&LIB, "softmax", x, &[])?;
    let mut y = call.output(x.size())?;
    call.kernels()?.softmax(x, &mut y)?;
    Ok(y)
}
