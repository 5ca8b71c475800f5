//! Rotary position embedding.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::call::Call;
use crate::family::family;

family!("rope": rope);

/// Which elements of a head [`rope`] turns together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairs {
    /// Element `i` and element `i + size / 2`, as Hugging Face's Llama weights expect.
    Halves,
    /// Element `2i` and element `2i + 1`, as GPT-J's and GGUF's Llama weights expect.
    Neighbours,
}

/// Turns each pair `(a, b)` of each head to `(a cos - b sin, b cos + a sin)`.
///
/// `x` is `[.., length, heads, size]` with a last stride of 1, and f32, f16 or bf16. `cos` and `sin` are f32
/// `[length, size / 2]`: for later positions, pass a `narrow` of longer tables.
pub fn rope(x: &Tensor, cos: &Tensor, sin: &Tensor, pairs: Pairs) -> Result<Tensor> {
    let call = Call::new(&LIB, "rope", x, &[Some(cos), Some(sin)])?;
    let mut y = call.output(x.size())?;
    call.kernels()?
        .rope(x, cos, sin, &mut y, pairs == Pairs::Neighbours)?;
    Ok(y)
}
