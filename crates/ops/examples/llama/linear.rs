//! A layer's weight, in f16 or quantised as it is loaded.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Xpu, XpuTensor};
use tch_xpu_ops::{self as ops, Gguf, Packed};

use crate::Result;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Quantise {
    #[value(name = "q4_0")]
    Q4_0,
    #[value(name = "q8_0")]
    Q8_0,
    Fp8,
}

enum Weight {
    Dense(Tensor),
    Packed(Packed),
}

pub struct Linear {
    weight: Weight,
    bias: Option<Tensor>,
}

impl Linear {
    /// The tensors are on the CPU.
    pub fn new(
        xpu: &Xpu,
        weight: &Tensor,
        bias: Option<Tensor>,
        quantise: Option<Quantise>,
    ) -> Result<Self> {
        let half = |it: &Tensor| -> Result<Tensor> { Ok(it.f_to_kind(Kind::Half)?.to_xpu(xpu)?) };
        Ok(Self {
            weight: match quantise {
                None => Weight::Dense(half(weight)?),
                Some(how) => Weight::Packed(pack(xpu, &weight.f_to_kind(Kind::Float)?, how)?),
            },
            bias: bias.as_ref().map(half).transpose()?,
        })
    }

    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        Ok(match &self.weight {
            Weight::Dense(weight) => ops::linear(x, weight, self.bias.as_ref()),
            Weight::Packed(weight) => ops::linear_packed(x, weight, self.bias.as_ref()),
        }?)
    }
}

/// Rounds to the nearest, with the greatest weight of each row or block at the end of the range.
fn pack(xpu: &Xpu, weight: &Tensor, how: Quantise) -> Result<Packed> {
    let (n, k) = weight.size2()?;
    let scaled = |values: &Tensor, end: f64, kind: Kind| -> Result<(Tensor, Tensor)> {
        let greatest = values.f_gather(-1, &values.f_abs()?.f_argmax(-1, true)?, false)?;
        let scales = (greatest / end).f_to_kind(kind)?;
        Ok((values / scales.f_masked_fill(&scales.f_eq(0)?, 1)?, scales))
    };
    if let Quantise::Fp8 = how {
        let (numbers, scales) = scaled(weight, 448.0, Kind::Float)?;
        let numbers = numbers.f_to_kind(Kind::Float8e4m3fn)?.to_xpu(xpu)?;
        return Ok(Packed::from_fp8(&numbers, &scales.to_xpu(xpu)?)?);
    }
    if k % 32 != 0 {
        return Err(format!("{how:?} takes rows of a multiple of 32 weights, not {k}").into());
    }
    let (of, end) = match how {
        Quantise::Q4_0 => (Gguf::Q4_0, -8.0),
        _ => (Gguf::Q8_0, -128.0),
    };
    let (numbers, scales) = scaled(&weight.f_reshape([n, -1, 32])?, end, Kind::Half)?;
    let numbers = numbers.f_round()?.f_clamp(end, -end - 1.0)?;
    let bytes = match of {
        Gguf::Q4_0 => {
            let halves = (numbers + 8.0).f_chunk(2, -1)?;
            (&halves[0] + &halves[1] * 16.0).f_to_kind(Kind::Uint8)?
        }
        _ => numbers.f_to_kind(Kind::Int8)?.f_view_dtype(Kind::Uint8)?,
    };
    let blocks = Tensor::f_cat(&[scales.f_view_dtype(Kind::Uint8)?, bytes], -1)?;
    Ok(Packed::from_gguf(
        &blocks.f_view([n, -1])?.to_xpu(xpu)?,
        of,
    )?)
}
