//! Matrix products. Each takes f16 or bf16, and sums in f32.

mod packed;

use tch_xpu::Result;
use tch_xpu::tch::Tensor;

use crate::call::Call;
use crate::family::family;

pub use packed::{Gguf, Gptq, Packed, linear_packed};

family!("gemm": gemm, gemm_row, linear, linear_packed, linear_padded, linear_q4_0, linear_rows, repitch,
        pack_awq, pack_fp8, pack_gptq, pack_q4_0, pack_q4_k, pack_q6_k, pack_q8_0);

/// The product of `a`, `[m, k]`, and `b`, `[k, n]`.
///
/// `a` is contiguous, and `b` is contiguous or the transpose of a contiguous tensor. For the sizes
/// that need no copy, see [`linear`].
pub fn gemm(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let call = Call::new(&LIB, "gemm", a, &[Some(b)])?;
    let (m, n) = match (&a.size()[..], &b.size()[..]) {
        (&[m, k], &[rows, n]) if k == rows => (m, n),
        (a, b) => return call.refuse("[m, k] and [k, n]", format!("{a:?} and {b:?}")),
    };
    let transposed = b.f_transpose(0, 1)?;
    if transposed.is_contiguous() {
        return times_transposed(&call, a, &transposed, None);
    }
    if m == 1 {
        let mut c = call.output([m, n])?;
        call.kernels()?.gemm_row(a, b, &mut c)?;
        return Ok(c);
    }
    let (a, b) = (surface(&call, a)?, surface(&call, b)?);
    let mut c = call.output([m, padded(n)])?;
    call.kernels()?.gemm(&a, &b, &mut c)?;
    crop(&call, c, n)
}

/// `x * weightᵀ + bias`, where `x` is `[.., k]`, `weight` is `[n, k]` and `bias` is `[n]`, all
/// contiguous.
///
/// One row of `x` takes a kernel of its own. More rows go to the matrix engine, and there an operand
/// is first copied, with padding, unless it starts at a multiple of 64 bytes and its rows have 32
/// elements or more, in multiples of 8.
pub fn linear(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let call = Call::new(&LIB, "linear", x, &[Some(weight), bias])?;
    match (&x.size()[..], &weight.size()[..]) {
        (&[.., k], &[_, cols]) if k == cols => times_transposed(&call, x, weight, bias),
        (x, weight) => call.refuse("[.., k] and [n, k]", format!("{x:?} and {weight:?}")),
    }
}

/// [`linear`] with a weight in GGUF's Q4_0 format, as it lies in the file.
///
/// `weight` is u8 `[n, k / 32 * 18]`: for each 32 weights an f16 scale and 16 bytes. It reads
/// the weight once for each row of `x`, where [`linear_packed`] shares it among 32.
pub fn linear_q4_0(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let call = Call::new(&LIB, "linear_q4_0", x, &[Some(weight), bias])?;
    let n = match (&x.size()[..], &weight.size()[..]) {
        (&[.., k], &[n, bytes]) if k % 32 == 0 && bytes == k / 32 * 18 => n,
        (x, weight) => {
            let wanted = "[.., k] and [n, k / 32 * 18], with k a multiple of 32";
            return call.refuse(wanted, format!("{x:?} and {weight:?}"));
        }
    };
    let mut y = call.output(with_cols(x, n))?;
    call.kernels()?.linear_q4_0(x, weight, bias, &mut y)?;
    Ok(y)
}

fn times_transposed(
    call: &Call<Kernels>,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let n = weight.size()[0];
    let rows: i64 = with_cols(x, 1).iter().product();
    if rows <= 1 || n == 0 {
        let mut y = call.output(with_cols(x, n))?;
        call.kernels()?.linear_rows(x, weight, bias, &mut y)?;
        return Ok(y);
    }
    let (x, weight) = (surface(call, x)?, surface(call, weight)?);
    // The kernel for few rows writes rows of any length.
    if rows <= 32 || n == padded(n) {
        let mut y = call.output(with_cols(&x, n))?;
        call.kernels()?.linear(&x, &weight, bias, &mut y)?;
        return Ok(y);
    }
    let mut y = call.output(with_cols(&x, padded(n)))?;
    call.kernels()?.linear_padded(&x, &weight, bias, &mut y)?;
    crop(call, y, n)
}

/// The shortest row of at least `cols` elements that 2-D block messages take.
fn padded(cols: i64) -> i64 {
    ((cols + 7) / 8 * 8).max(32)
}

/// `matrix` if 2-D block messages can read it, or else a copy padded with zeros.
fn surface(call: &Call<Kernels>, matrix: &Tensor) -> Result<Tensor> {
    // So that an error speaks of the caller's tensors, and not of a kernel that copies them.
    call.same_kind_and_contiguous(matrix)?;
    let cols = cols_of(matrix);
    if cols == padded(cols) && matrix.data_ptr().addr().is_multiple_of(64) {
        return Ok(matrix.shallow_clone());
    }
    repitch(call, matrix, padded(cols))
}

fn crop(call: &Call<Kernels>, matrix: Tensor, cols: i64) -> Result<Tensor> {
    if cols_of(&matrix) == cols {
        return Ok(matrix);
    }
    repitch(call, &matrix, cols)
}

fn repitch(call: &Call<Kernels>, matrix: &Tensor, cols: i64) -> Result<Tensor> {
    let mut copy = call.output(with_cols(matrix, cols))?;
    call.kernels()?.repitch(matrix, &mut copy)?;
    Ok(copy)
}

fn cols_of(matrix: &Tensor) -> i64 {
    matrix.size().pop().unwrap_or(1)
}

/// The shape of `matrix`, with `cols` for its last size.
fn with_cols(matrix: &Tensor, cols: i64) -> Vec<i64> {
    let mut shape = matrix.size();
    shape.pop();
    shape.push(cols);
    shape
}
