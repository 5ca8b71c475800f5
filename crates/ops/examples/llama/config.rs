//! The part of config.json that the model needs.

use std::num::NonZeroU16;

use serde::Deserialize;
use serde_json::Value;

use crate::Result;

#[derive(Deserialize)]
pub struct Config {
    pub vocab_size: i64,
    pub hidden_size: i64,
    pub intermediate_size: i64,
    pub num_hidden_layers: usize,
    pub max_position_embeddings: i64,
    pub rms_norm_eps: f64,
    #[serde(skip)]
    pub rope_theta: f64,
    #[serde(skip)]
    scaling: Option<Scaling>,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    num_attention_heads: NonZeroU16,
    num_key_value_heads: Option<NonZeroU16>,
    head_dim: Option<i64>,
}

/// Llama 3 slows the rotations that turn less than a few times in its first context.
#[derive(Deserialize)]
struct Scaling {
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Config {
    /// Refuses a model that the forward pass would get wrong, or that the kernels cannot serve.
    pub fn of(json: &Value) -> Result<Self> {
        let settings = [
            ("model_type", "llama".into()),
            ("hidden_act", "silu".into()),
            ("quantization_config", Value::Null),
        ];
        for (key, wanted) in settings {
            if json[key] != wanted {
                return Err(format!("wanted {key} to be {wanted}, found {}", json[key]).into());
            }
        }
        let (rope_theta, scaling) = rotation(json)?;
        let config = Self {
            rope_theta,
            scaling,
            ..Self::deserialize(json)?
        };
        let (size, heads, kv_heads) = (config.head_size(), config.heads(), config.kv_heads());
        if ![64, 96, 128, 256].contains(&size) {
            return Err(format!("wanted heads of 64, 96, 128 or 256, found {size}").into());
        }
        if heads % kv_heads != 0 {
            let wanted = "num_key_value_heads to divide num_attention_heads";
            return Err(format!("wanted {wanted}, found {kv_heads} and {heads}").into());
        }
        Ok(config)
    }

    /// The angle by which each pair of a head turns from one position to the next.
    pub fn rates(&self) -> Vec<f64> {
        let pairs = self.head_size() / 2;
        let plain = (0..pairs).map(|pair| self.rope_theta.powf(-pair as f64 / pairs as f64));
        let scaled = |rate: f64| {
            let Some(it) = &self.scaling else { return rate };
            let turns = it.original_max_position_embeddings * rate / std::f64::consts::TAU;
            let kept = (turns - it.low_freq_factor) / (it.high_freq_factor - it.low_freq_factor);
            let kept = kept.clamp(0.0, 1.0);
            rate * (kept + (1.0 - kept) / it.factor)
        };
        plain.map(scaled).collect()
    }

    pub fn heads(&self) -> i64 {
        self.num_attention_heads.get().into()
    }

    pub fn kv_heads(&self) -> i64 {
        let heads = self.num_key_value_heads.unwrap_or(self.num_attention_heads);
        heads.get().into()
    }

    pub fn head_size(&self) -> i64 {
        self.head_dim.unwrap_or(self.hidden_size / self.heads())
    }
}

/// transformers 5 keeps theta in `rope_parameters`, whose earlier name is `rope_scaling`.
fn rotation(json: &Value) -> Result<(f64, Option<Scaling>)> {
    let (mut theta, mut scaling) = (&json["rope_theta"], None);
    for key in ["rope_parameters", "rope_scaling"] {
        let Some(all) = json[key].as_object() else {
            continue;
        };
        theta = all.get("rope_theta").unwrap_or(theta);
        let kind = all.get("rope_type").or(all.get("type"));
        let mut known = vec!["rope_theta", "rope_type", "type"];
        if kind.is_some_and(|it| it == "llama3") {
            scaling = Some(Scaling::deserialize(&json[key])?);
            known.extend([
                "factor",
                "low_freq_factor",
                "high_freq_factor",
                "original_max_position_embeddings",
            ]);
        }
        if kind.is_some_and(|it| it != "llama3" && it != "default")
            || all.keys().any(|it| !known.contains(&&**it))
        {
            return Err(format!(
                "wanted a plain rotation or Llama 3's in {key}, found {}",
                json[key]
            )
            .into());
        }
    }
    Ok((Option::deserialize(theta)?.unwrap_or(10_000.0), scaling))
}
