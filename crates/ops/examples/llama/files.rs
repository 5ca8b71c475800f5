//! A model's files, from a folder or from the Hugging Face hub.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tch_xpu::tch::Tensor;
use tokenizers::Tokenizer;

use crate::{Result, hub};

const HUB_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

pub struct Files {
    config: PathBuf,
    tokenizer: PathBuf,
    weights: PathBuf,
}

impl Files {
    /// Without a folder, they come from the hub.
    pub fn find(folder: Option<&Path>) -> Result<Self> {
        let file = |name: &str| match folder {
            Some(folder) => Ok(folder.join(name)),
            None => hub::fetch(HUB_MODEL, name).map_err(|error| {
                format!("cannot download {name} of {HUB_MODEL}: {error}. Or pass --model DIR")
            }),
        };
        Ok(Self {
            config: file("config.json")?,
            tokenizer: file("tokenizer.json")?,
            weights: file("model.safetensors")?,
        })
    }

    pub fn config(&self) -> Result<Config> {
        let text = reading(&self.config, std::fs::read_to_string)?;
        let text = text.trim_start_matches('\u{feff}');
        let config: Config = reading(&self.config, |_| serde_json::from_str(text))?;
        if config.model_type != "llama" || config.rope_scaling.is_some() {
            let message = "wanted the model_type llama, with no rope_scaling";
            return reading(&self.config, |_| Err(message));
        }
        Ok(config)
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        reading(&self.tokenizer, Tokenizer::from_file)
    }

    pub fn weights(&self) -> Result<HashMap<String, Tensor>> {
        Ok(reading(&self.weights, Tensor::read_safetensors)?
            .into_iter()
            .collect())
    }
}

fn reading<'a, T, E: Display>(
    path: &'a Path,
    read: impl FnOnce(&'a Path) -> std::result::Result<T, E>,
) -> Result<T> {
    read(path).map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}

/// The part of config.json that the model needs.
#[derive(Deserialize)]
pub struct Config {
    pub hidden_size: i64,
    pub num_hidden_layers: usize,
    pub num_attention_heads: std::num::NonZeroU16,
    pub num_key_value_heads: i64,
    pub max_position_embeddings: i64,
    pub rms_norm_eps: f64,
    pub rope_theta: f64,
    model_type: String,
    rope_scaling: Option<Value>,
    /// One token, or a list.
    #[serde(default)]
    eos_token_id: Value,
}

impl Config {
    pub fn head_size(&self) -> i64 {
        self.hidden_size / i64::from(self.num_attention_heads.get())
    }

    pub fn ends_text(&self, token: u32) -> bool {
        match &self.eos_token_id {
            Value::Array(tokens) => tokens.contains(&token.into()),
            only => *only == token,
        }
    }
}
