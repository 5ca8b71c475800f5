//! A model's files, from a folder or from the Hugging Face hub.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use tch_xpu::tch::{TchError, Tensor};
use tokenizers::Tokenizer;

use crate::config::Config;
use crate::{Result, hub};

const HUB_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

pub struct Files {
    pub config: PathBuf,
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
        reading(&self.config, |_| Config::parse(&text))
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        reading(&self.tokenizer, Tokenizer::from_file)
    }

    pub fn weights(&self) -> Result<HashMap<String, Tensor>> {
        let tensors = reading(&self.weights, |path| {
            Tensor::read_safetensors(path).map_err(|error| match error {
                TchError::SafeTensorError { err, .. } => format!(
                    "it is cut short or no safetensors file ({err}): delete it and download it again"
                ),
                other => other.to_string(),
            })
        })?;
        Ok(tensors.into_iter().collect())
    }
}

fn reading<'a, T, E: Display>(
    path: &'a Path,
    read: impl FnOnce(&'a Path) -> std::result::Result<T, E>,
) -> Result<T> {
    read(path).map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}
