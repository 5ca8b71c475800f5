//! Scaled dot-product attention.

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::call::Call;
use crate::family::family;

family!("attention": attention);

/// `softmax(q * kᵀ * scale) * v` for each head, with no memory for the scores.
///
/// `q` is `[batch, heads, queries, size]`, and `k` and `v` are `[batch, kv_heads, keys, size]`. All
/// are f16 or all bf16, and `size` is 64 or 128. Each `heads / kv_heads` successive heads of `q`
/// share one of `k` and `v`. `scale` is `1 / sqrt(size)` unless given.
///
/// If `causal`, no query sees a key after its own position. The two lengths must then be equal, or
/// that position would be a guess. For new queries after earlier keys, see [`attention_over_cache`].
///
/// Views need no copy: a transposed `[batch, length, heads, size]`, or the filled part of a cache.
/// If `q` is such a transpose, so is the result. Each row must start at a multiple of 64 bytes. A
/// single query takes a kernel for decoding.
pub fn attention(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    causal: bool,
    scale: Option<f64>,
) -> Result<Tensor> {
    let mask = if causal { Mask::Square } else { Mask::None };
    attend("attention", [q, k, v], mask, scale)
}

/// Causal [`attention`] where the queries are the **last** positions of the keys, as after they were
/// appended to a cache: query `i` sees the keys up to `keys - queries + i`.
///
/// This is torch's `causal_lower_right`. Its `is_causal` takes the queries for the first positions.
pub fn attention_over_cache(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    scale: Option<f64>,
) -> Result<Tensor> {
    attend("attention_over_cache", [q, k, v], Mask::LowerRight, scale)
}

#[derive(PartialEq)]
enum Mask {
    None,
    Square,
    LowerRight,
}

fn attend(
    name: &'static str,
    [q, k, v]: [&Tensor; 3],
    mask: Mask,
    scale: Option<f64>,
) -> Result<Tensor> {
    let call = Call::new(&LIB, name, q, &[Some(k), Some(v)])?;
    call.same_shape(k, v)?;
    let (q_shape, k_shape) = (shape_of(&call, q)?, shape_of(&call, k)?);
    shape_of(&call, v)?;
    let ([batch, heads, queries, size], [_, kv_heads, keys, _]) = (q_shape, k_shape);
    let found = || format!("q {q_shape:?} and k {k_shape:?}");
    if k_shape != [batch, kv_heads, keys, size] {
        return call.refuse("one batch size and one head size", found());
    }
    if kv_heads == 0 || heads % kv_heads != 0 {
        return call.refuse("q's heads to be a multiple of k's", found());
    }
    if keys == 0 {
        return call.refuse("at least one key", found());
    }
    if mask == Mask::Square && queries != keys {
        let choices = "call `attention_over_cache` if the queries are the last positions, or narrow \
                       k and v if they are the first, as with torch's `is_causal`";
        let found = format!("{queries} and {keys}: {choices}");
        return call.refuse("as many queries as keys under a causal mask", found);
    }
    if mask == Mask::LowerRight && queries > keys {
        return call.refuse("no more queries than keys", found());
    }
    let scale = scale.unwrap_or(1.0 / (size as f64).sqrt());
    if !(1e-30..=1e30).contains(&scale) {
        return call.refuse("a scale from 1e-30 to 1e30", scale);
    }

    let rows_outside = heads > 1 && queries > 1 && q.stride()[1] < q.stride()[2];
    let mut out = match rows_outside {
        true => call
            .output([batch, queries, heads, size])?
            .f_transpose(1, 2)?,
        false => call.output(q_shape)?,
    };
    let (kernels, causal, scale) = (call.kernels()?, mask != Mask::None, scale as f32);
    kernels.attention(q, k, v, &mut out, causal, scale)?;
    Ok(out)
}

/// That of a `[batch, heads, length, size]`.
fn shape_of(call: &Call<Kernels>, tensor: &Tensor) -> Result<[i64; 4]> {
    match tensor.size()[..] {
        [batch, heads, length, size @ (64 | 128)] => Ok([batch, heads, length, size]),
        ref sizes @ [_, _, _, _] => call.refuse("a head size of 64 or 128", format!("{sizes:?}")),
        ref sizes => call.refuse("[batch, heads, length, size]", format!("{sizes:?}")),
    }
}
