//! Rotary position embedding.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::call::Call;
use crate::family::family;

family!("rope": rope, rotary_embedding);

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

/// Turns the heads of `query` and `key` in place, each token's by the angles of its position.
///
/// `positions` is i64 `[tokens]`. The two are `[tokens, heads * head_size]` or
/// `[tokens, heads, head_size]`, and may be parts of one projection. `cos_sin_cache` is of their kind,
/// and has a row for each position: the cosines, and then the sines. If that is shorter than a head, the
/// rest of each stays. A position that it lacks gives NaN. `is_neox` means [`Pairs::Halves`].
pub fn rotary_embedding(
    positions: &Tensor,
    query: &mut Tensor,
    key: Option<&mut Tensor>,
    head_size: i64,
    cos_sin_cache: &Tensor,
    is_neox: bool,
) -> Result<()> {
    let call = Call::new(&LIB, "rotary_embedding", query, &[key.as_deref()])?;
    let heads = |all: &Tensor| match all.size()[..] {
        [_, _, size] if size == head_size => Ok(all.shallow_clone()),
        [_, cols] if head_size > 0 && cols % head_size == 0 => {
            Ok(all.f_unflatten(1, [cols / head_size, head_size])?)
        }
        ref other => call.refuse(
            &format!("tokens with heads of {head_size}"),
            format!("{other:?}"),
        ),
    };
    let (mut query, mut key) = (heads(query)?, key.as_deref().map(heads).transpose()?);
    call.kernels()?
        .rotary_embedding(positions, &mut query, key.as_mut(), cos_sin_cache, is_neox)
}
