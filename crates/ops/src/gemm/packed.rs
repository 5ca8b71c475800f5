//! Quantised weights. `kernels/gemm/packed.hpp` has their layout.

use tch_xpu::Result;
use tch_xpu::tch::{Device, Kind, Tensor};

use super::{Kernels, LIB, cols_of, surface, with_cols};
use crate::call::Call;

/// The types of GGUF's tensors that [`Packed::from_gguf`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types, missing_docs, reason = "they have GGUF's names")]
#[non_exhaustive]
pub enum Gguf {
    Q4_0,
    Q8_0,
    Q4_K,
    Q6_K,
}

/// How a GPTQ checkpoint stores its zeros: its `checkpoint_format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gptq {
    /// `gptq`, which is the usual one: each is less by one.
    V1,
    /// `gptq_v2`: as they are.
    V2,
}

/// A quantised weight `[n, k]`, laid out once for [`linear_packed`]. It is on the device of the
/// tensors that it was made from, and does not keep those.
#[derive(Debug)]
pub struct Packed {
    numbers: Tensor,
    scales: Tensor,
    n: i64,
    k: i64,
}

impl Packed {
    /// `blocks` is u8 `[n, bytes of a row]`, as it lies in a GGUF file.
    pub fn from_gguf(blocks: &Tensor, of: Gguf) -> Result<Self> {
        let call = Call::new(&LIB, "Packed::from_gguf", blocks, &[])?;
        let (weights, bytes, packed_bytes) = match of {
            Gguf::Q4_0 => (32, 18, [2048, 256]),
            Gguf::Q8_0 => (32, 34, [4096, 256]),
            Gguf::Q4_K => (256, 144, [2048, 512]),
            Gguf::Q6_K => (256, 210, [3072, 512]),
        };
        let [n, row] = matrix(&call, blocks)?;
        if row % bytes != 0 {
            let wanted = format!("rows of whole {of:?} blocks, of {bytes} bytes");
            return call.refuse(&wanted, format!("{row} bytes"));
        }
        let mut it = Self::empty(&call, n, row / bytes * weights, packed_bytes)?;
        let (kernels, numbers, scales) = (call.kernels()?, &mut it.numbers, &mut it.scales);
        match of {
            Gguf::Q4_0 => kernels.pack_q4_0(blocks, numbers, scales),
            Gguf::Q8_0 => kernels.pack_q8_0(blocks, numbers, scales),
            Gguf::Q4_K => kernels.pack_q4_k(blocks, numbers, scales),
            Gguf::Q6_K => kernels.pack_q6_k(blocks, numbers, scales),
        }?;
        Ok(it)
    }

    /// GPTQ's 4-bit tensors: i32 `[k / 8, n]` and `[groups, n / 8]`, and f16 `[groups, n]`. A group is
    /// a multiple of 32, or all of `k`.
    ///
    /// Give `g_idx` if the checkpoint has it. One that reorders the columns (`desc_act`) is refused.
    pub fn from_gptq(
        qweight: &Tensor,
        qzeros: &Tensor,
        scales: &Tensor,
        g_idx: Option<&Tensor>,
        format: Gptq,
    ) -> Result<Self> {
        let others = [Some(qzeros), Some(scales), g_idx];
        let call = Call::new(&LIB, "Packed::from_gptq", qweight, &others)?;
        let ([lines, n], [groups, _]) = (matrix(&call, qweight)?, matrix(&call, scales)?);
        let k = 8 * lines;
        if let Some(g_idx) = g_idx {
            let found = Vec::<i64>::try_from(g_idx.f_to(Device::Cpu)?.f_to_kind(Kind::Int64)?)?;
            if !found.into_iter().eq((0..k).map(|col| col * groups / k)) {
                return call.refuse(
                    "a g_idx of equal groups in order",
                    "another, as with desc_act",
                );
            }
        }
        let mut it = Self::empty(&call, n, k, int4_bytes(k, groups))?;
        let zero_bias = i32::from(format == Gptq::V1);
        call.kernels()?.pack_gptq(
            qweight,
            qzeros,
            scales,
            &mut it.numbers,
            &mut it.scales,
            zero_bias,
        )?;
        Ok(it)
    }

    /// AWQ's 4-bit tensors, of its version `gemm`: i32 `[k, n / 8]` and `[groups, n / 8]`, and f16
    /// `[groups, n]`. A group is a multiple of 32, or all of `k`.
    pub fn from_awq(qweight: &Tensor, qzeros: &Tensor, scales: &Tensor) -> Result<Self> {
        let call = Call::new(
            &LIB,
            "Packed::from_awq",
            qweight,
            &[Some(qzeros), Some(scales)],
        )?;
        let ([k, _], [groups, n]) = (matrix(&call, qweight)?, matrix(&call, scales)?);
        let mut it = Self::empty(&call, n, k, int4_bytes(k, groups))?;
        call.kernels()?
            .pack_awq(qweight, qzeros, scales, &mut it.numbers, &mut it.scales)?;
        Ok(it)
    }

    /// `weight` is float8_e4m3fn `[n, k]`, and is multiplied by `scales`. Those are f32: `[1, 1]`,
    /// `[n, 1]`, or one for each block of 128 by 128.
    pub fn from_fp8(weight: &Tensor, scales: &Tensor) -> Result<Self> {
        let call = Call::new(&LIB, "Packed::from_fp8", weight, &[Some(scales)])?;
        let [n, k] = matrix(&call, weight)?;
        let mut it = Self::empty(&call, n, k, [4096, 128])?;
        call.kernels()?
            .pack_fp8(weight, scales, &mut it.numbers, &mut it.scales)?;
        Ok(it)
    }

    /// `[n, k]`.
    pub fn size(&self) -> [i64; 2] {
        [self.n, self.k]
    }

    /// `bytes` are those of the numbers and of the scales, for 16 by 256 weights.
    fn empty(call: &Call<Kernels>, n: i64, k: i64, bytes: [i64; 2]) -> Result<Self> {
        let new = |bytes| call.output_of([(n + 15) / 16, (k + 255) / 256, bytes], Kind::Uint8);
        let (numbers, scales) = (new(bytes[0])?, new(bytes[1])?);
        Ok(Self {
            numbers,
            scales,
            n,
            k,
        })
    }
}

/// Large groups keep fewer scales.
fn int4_bytes(k: i64, groups: i64) -> [i64; 2] {
    let is_large = groups == 1 || k % (128 * groups) == 0;
    [2048, if is_large { 128 } else { 512 }]
}

fn matrix(call: &Call<Kernels>, tensor: &Tensor) -> Result<[i64; 2]> {
    match tensor.size()[..] {
        [rows @ 1..=i64::MAX, cols @ 1..=i64::MAX] => Ok([rows, cols]),
        ref other => call.refuse("a matrix that is not empty", format!("{other:?}")),
    }
}

/// [`linear`](super::linear) with a quantised weight, which is read once for each 32 rows of `x`.
///
/// Each weight is worked out in f16, or for FP8 in f32, and rounded to the kind of `x`.
pub fn linear_packed(x: &Tensor, weight: &Packed, bias: Option<&Tensor>) -> Result<Tensor> {
    let call = Call::new(&LIB, "linear_packed", x, &[bias])?;
    if x.dim() == 0 || cols_of(x) != weight.k {
        return call.refuse(&format!("[.., {}]", weight.k), format!("{:?}", x.size()));
    }
    let mut y = call.output(with_cols(x, weight.n))?;
    call.kernels()?.linear_packed(
        &surface(&call, x)?,
        &weight.numbers,
        &weight.scales,
        bias,
        &mut y,
    )?;
    Ok(y)
}
