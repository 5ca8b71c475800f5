//! The forward pass, in f16. torch only picks rows.

use std::collections::HashMap;

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Xpu, XpuTensor};
use tch_xpu_ops::{self as ops, PagedOptions, Sequences};

use crate::Result;
use crate::batch::{BLOCK_SIZE, Batch, Texts};
use crate::config::Config;
use crate::linear::{Linear, Quantise};

pub struct Model {
    xpu: Xpu,
    embeddings: Tensor,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Tensor,
    /// Of the angles of rotation, `[positions, head size]`.
    cos_sin: Tensor,
    eps: f64,
    texts: Texts,
}

struct Layer {
    attention_norm: Tensor,
    q: Linear,
    k: Linear,
    v: Linear,
    out: Linear,
    /// `[blocks, block size, kv heads, head size]`.
    keys: Tensor,
    values: Tensor,
    mlp_norm: Tensor,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Model {
    /// A model for texts of up to `rooms` tokens each. The embeddings and the head are never quantised.
    pub fn new(
        xpu: &Xpu,
        config: &Config,
        tensors: &HashMap<String, Tensor>,
        rooms: &[i64],
        quantise: Option<Quantise>,
    ) -> Result<Self> {
        let (most, positions) = (
            config.max_position_embeddings,
            rooms.iter().copied().max().unwrap_or(0),
        );
        if positions > most {
            let found = format!("{positions}: shorten the prompt or lower --tokens");
            return Err(format!("the model takes {most} tokens in all, not {found}").into());
        }
        let layers = config.num_hidden_layers;
        if tensors.contains_key(&format!("model.layers.{layers}.input_layernorm.weight")) {
            return Err(format!("the weights have more layers than config.json's {layers}").into());
        }
        let optional = |name: String, shape: &[i64]| -> Result<Option<Tensor>> {
            let Some(tensor) = tensors.get(&name) else {
                return Ok(None);
            };
            let found = tensor.size();
            if found != shape {
                return Err(
                    format!("config.json wants {name} to be {shape:?}, found {found:?}").into(),
                );
            }
            Ok(Some(tensor.shallow_clone()))
        };
        let saved = |name: &str, shape: &[i64]| -> Result<Tensor> {
            let missing = || format!("the model has no tensor {name}.weight").into();
            optional(format!("{name}.weight"), shape)?.ok_or_else(missing)
        };
        let half = |it: Tensor| -> Result<Tensor> { Ok(it.f_to_kind(Kind::Half)?.to_xpu(xpu)?) };
        let (hidden, inner, size) = (
            config.hidden_size,
            config.intermediate_size,
            config.head_size(),
        );
        let (q_cols, kv_cols) = (config.heads() * size, config.kv_heads() * size);
        let texts = Texts::new(xpu, rooms)?;
        let cache = || {
            xpu.empty(
                [texts.blocks, BLOCK_SIZE, config.kv_heads(), size],
                Kind::Half,
            )
        };
        let layer = |index: usize| -> Result<Layer> {
            let norm =
                |name: &str| half(saved(&format!("model.layers.{index}.{name}"), &[hidden])?);
            let linear = |name: &str, from: i64, to: i64| -> Result<Linear> {
                let name = format!("model.layers.{index}.{name}");
                let bias = optional(format!("{name}.bias"), &[to])?;
                Linear::new(xpu, &saved(&name, &[to, from])?, bias, quantise)
            };
            Ok(Layer {
                attention_norm: norm("input_layernorm")?,
                q: linear("self_attn.q_proj", hidden, q_cols)?,
                k: linear("self_attn.k_proj", hidden, kv_cols)?,
                v: linear("self_attn.v_proj", hidden, kv_cols)?,
                out: linear("self_attn.o_proj", q_cols, hidden)?,
                keys: cache()?,
                values: cache()?,
                mlp_norm: norm("post_attention_layernorm")?,
                gate: linear("mlp.gate_proj", hidden, inner)?,
                up: linear("mlp.up_proj", hidden, inner)?,
                down: linear("mlp.down_proj", inner, hidden)?,
            })
        };

        let angles = Tensor::f_arange(positions, (Kind::Double, Device::Cpu))?
            .f_outer(&Tensor::f_from_slice(&config.rates())?)?;
        let table = |name: &str| half(saved(name, &[config.vocab_size, hidden])?);
        let embeddings = table("model.embed_tokens")?;
        Ok(Self {
            xpu: xpu.clone(),
            // As in transformers, a head that was saved counts, though the config ties it.
            head: if config.tie_word_embeddings && !tensors.contains_key("lm_head.weight") {
                embeddings.shallow_clone()
            } else {
                table("lm_head")?
            },
            embeddings,
            layers: (0..layers).map(layer).collect::<Result<_>>()?,
            norm: half(saved("model.norm", &[hidden])?)?,
            cos_sin: half(Tensor::f_cat(&[angles.f_cos()?, angles.f_sin()?], 1)?)?,
            eps: config.rms_norm_eps,
            texts,
        })
    }

    /// Reads the tokens that follow each text. Gives a row of logits for each text that got any.
    pub fn logits_after(&mut self, new: &[Vec<u32>]) -> Result<Tensor> {
        let known = self.embeddings.size()[0];
        if let Some(token) = new.iter().flatten().find(|&&it| i64::from(it) >= known) {
            return Err(
                format!("the model knows {known} tokens, but the tokenizer gave {token}").into(),
            );
        }
        let batch = self.texts.extend(&self.xpu, new)?;
        let sequences = Sequences {
            block_table: &self.texts.block_table,
            query_starts: &batch.query_starts,
            lengths: &batch.lengths,
        };

        // Each block's output `x` joins the residual stream inside the norm that follows it.
        let mut x = self.embeddings.f_index_select(0, &batch.tokens)?;
        let mut stream = x.f_zeros_like()?;
        for layer in &mut self.layers {
            ops::fused_add_rms_norm(&mut x, &mut stream, &layer.attention_norm, self.eps)?;
            x = layer.attend(&x, &self.cos_sin, &batch, sequences)?;
            ops::fused_add_rms_norm(&mut x, &mut stream, &layer.mlp_norm, self.eps)?;
            let gated = ops::silu_mul(&layer.gate.apply(&x)?, &layer.up.apply(&x)?)?;
            x = layer.down.apply(&gated)?;
        }

        let last = |all: Tensor| all.f_index_select(0, &batch.lasts);
        let (x, _) = ops::add_rms_norm(&last(x)?, &last(stream)?, &self.norm, self.eps)?;
        Ok(ops::linear(&x, &self.head, None)?)
    }
}

impl Layer {
    /// `x` is `[tokens, hidden]`.
    fn attend(
        &mut self,
        x: &Tensor,
        cos_sin: &Tensor,
        batch: &Batch,
        sequences: Sequences<'_>,
    ) -> Result<Tensor> {
        let (tokens, size) = (x.size()[0], self.keys.size()[3]);
        let heads = |linear: &Linear| -> Result<Tensor> {
            Ok(linear.apply(x)?.f_view([tokens, -1, size])?)
        };
        let (mut q, mut k, v) = (heads(&self.q)?, heads(&self.k)?, heads(&self.v)?);
        ops::rotary_embedding(&batch.positions, &mut q, Some(&mut k), size, cos_sin, true)?;
        ops::reshape_and_cache_flash(&k, &v, &mut self.keys, &mut self.values, &batch.slots, None)?;
        let mixed = ops::paged_attention(
            &q,
            &self.keys,
            &self.values,
            sequences,
            PagedOptions::default(),
        )?;
        self.out.apply(&mixed.f_view([tokens, -1])?)
    }
}
