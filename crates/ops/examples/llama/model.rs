//! The forward pass, in f16. torch only looks up embeddings, fills the cache and picks the token.

use std::collections::HashMap;

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Xpu, XpuTensor};
use tch_xpu_ops::{self as ops, Pairs};

use crate::Result;
use crate::files::Config;

pub struct Model {
    xpu: Xpu,
    embeddings: Tensor,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Tensor,
    /// Of the angles of rotation, `[positions, head size / 2]`.
    cos: Tensor,
    sin: Tensor,
    eps: f64,
    /// How many positions the caches hold.
    seen: i64,
}

struct Layer {
    attention_norm: Tensor,
    q: Linear,
    k: Linear,
    v: Linear,
    out: Linear,
    /// `[1, kv heads, positions, head size]`.
    keys: Tensor,
    values: Tensor,
    mlp_norm: Tensor,
    gate: Linear,
    up: Linear,
    down: Linear,
}

struct Linear {
    weight: Tensor,
    bias: Option<Tensor>,
}

impl Model {
    /// A model with room for a text of `positions` tokens.
    pub fn new(
        xpu: &Xpu,
        config: &Config,
        tensors: &HashMap<String, Tensor>,
        positions: i64,
    ) -> Result<Self> {
        let most = config.max_position_embeddings;
        if positions > most {
            return Err(format!("the model takes {most} tokens in all, not {positions}").into());
        }
        let optional = |name: String| -> Result<Option<Tensor>> {
            let place = |tensor: &Tensor| Ok(tensor.f_to_kind(Kind::Half)?.to_xpu(xpu)?);
            tensors.get(&name).map(place).transpose()
        };
        let weight = |name: &str| -> Result<Tensor> {
            let missing = || format!("the model has no tensor {name}.weight").into();
            optional(format!("{name}.weight"))?.ok_or_else(missing)
        };
        let size = config.head_size();
        let cache = || xpu.empty([1, config.num_key_value_heads, positions, size], Kind::Half);
        let layer = |index: usize| -> Result<Layer> {
            let weight = |name: &str| weight(&format!("model.layers.{index}.{name}"));
            let linear = |name: &str| -> Result<Linear> {
                let bias = optional(format!("model.layers.{index}.{name}.bias"))?;
                Ok(Linear {
                    weight: weight(name)?,
                    bias,
                })
            };
            Ok(Layer {
                attention_norm: weight("input_layernorm")?,
                q: linear("self_attn.q_proj")?,
                k: linear("self_attn.k_proj")?,
                v: linear("self_attn.v_proj")?,
                out: linear("self_attn.o_proj")?,
                keys: cache()?,
                values: cache()?,
                mlp_norm: weight("post_attention_layernorm")?,
                gate: linear("mlp.gate_proj")?,
                up: linear("mlp.up_proj")?,
                down: linear("mlp.down_proj")?,
            })
        };

        let range = |n: i64| Tensor::f_arange(n, (Kind::Double, Device::Cpu));
        let rates = (range(size / 2)? * (-2.0 / size as f64 * config.rope_theta.ln())).exp();
        let angles = range(positions)?.outer(&rates);
        let embeddings = weight("model.embed_tokens")?;
        let head = optional("lm_head.weight".to_owned())?;
        Ok(Self {
            xpu: xpu.clone(),
            layers: (0..config.num_hidden_layers)
                .map(layer)
                .collect::<Result<_>>()?,
            norm: weight("model.norm")?,
            head: head.unwrap_or_else(|| embeddings.shallow_clone()),
            embeddings,
            cos: angles.cos().to_kind(Kind::Float).to_xpu(xpu)?,
            sin: angles.sin().to_kind(Kind::Float).to_xpu(xpu)?,
            eps: config.rms_norm_eps,
            seen: 0,
        })
    }

    /// Reads `tokens`, which follow all earlier ones, and gives the logits after the last.
    pub fn logits_after(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let count = tokens.len() as i64;
        let tokens: Vec<i64> = tokens.iter().map(|&token| token.into()).collect();
        let tokens = Tensor::f_from_slice(&tokens)?.to_xpu(&self.xpu)?;
        let cos = self.cos.f_narrow(0, self.seen, count)?;
        let sin = self.sin.f_narrow(0, self.seen, count)?;

        // Each block's output `x` joins the residual stream inside the norm that follows it.
        let mut x = self.embeddings.f_index_select(0, &tokens)?;
        let mut stream = x.f_zeros_like()?;
        for layer in &self.layers {
            (x, stream) = ops::add_rms_norm(&x, &stream, &layer.attention_norm, self.eps)?;
            x = layer.attend(&x, &cos, &sin, self.seen)?;
            (x, stream) = ops::add_rms_norm(&x, &stream, &layer.mlp_norm, self.eps)?;
            let gated = ops::silu_mul(&layer.gate.apply(&x)?, &layer.up.apply(&x)?)?;
            x = layer.down.apply(&gated)?;
        }
        self.seen += count;

        let (x, stream) = (x.f_select(0, -1)?, stream.f_select(0, -1)?);
        let (x, _) = ops::add_rms_norm(&x, &stream, &self.norm, self.eps)?;
        Ok(ops::linear(&x, &self.head, None)?)
    }

    pub fn likeliest_after(&mut self, tokens: &[u32]) -> Result<u32> {
        let best = self.logits_after(tokens)?.f_argmax(0, false)?;
        Ok(best
            .f_to_device(Device::Cpu)?
            .f_int64_value(&[])?
            .try_into()?)
    }
}

impl Layer {
    /// `x` is `[count, hidden]`, for the positions from `seen` on.
    fn attend(&self, x: &Tensor, cos: &Tensor, sin: &Tensor, seen: i64) -> Result<Tensor> {
        let (count, size) = (x.size()[0], self.keys.size()[3]);
        let heads = |linear: &Linear| -> Result<Tensor> {
            Ok(linear.apply(x)?.f_view([1, count, -1, size])?)
        };
        let q = ops::rope(&heads(&self.q)?, cos, sin, Pairs::Halves)?;
        let k = ops::rope(&heads(&self.k)?, cos, sin, Pairs::Halves)?;
        let append = |cache: &Tensor, new: Tensor| -> Result<Tensor> {
            cache
                .f_narrow(2, seen, count)?
                .f_copy_(&new.f_transpose(1, 2)?)?;
            Ok(cache.f_narrow(2, 0, seen + count)?)
        };
        let (k, v) = (
            append(&self.keys, k)?,
            append(&self.values, heads(&self.v)?)?,
        );

        // The result is laid out as `q` is, so neither transpose moves any data.
        let mixed = ops::attention(&q.f_transpose(1, 2)?, &k, &v, true, None)?;
        self.out
            .apply(&mixed.f_transpose(1, 2)?.f_view([count, -1])?)
    }
}

impl Linear {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        Ok(ops::linear(x, &self.weight, self.bias.as_ref())?)
    }
}
