//! A model's files, from a folder or from the Hugging Face hub.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use tch_xpu::tch::{TchError, Tensor};
use tokenizers::Tokenizer;

use crate::config::Config;
use crate::generation::Generation;
use crate::{Result, hub};

const HUB_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const REVISION: &str = "12fd25f77366fa6b3b4b768ec3050bf629380bac";
/// Each file, with its SHA-256 in that revision.
const FILES: [(&str, &str); 4] = [
    (
        "config.json",
        "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
    ),
    (
        "generation_config.json",
        "87b916edaaab66b3899b9d0dd0752727dff6666686da0504d89ae0a6e055a013",
    ),
    (
        "tokenizer.json",
        "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
    ),
    (
        "model.safetensors",
        "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
    ),
];

pub struct Files {
    pub config: PathBuf,
    pub generation: PathBuf,
    pub tokenizer: PathBuf,
    pub weights: PathBuf,
}

impl Files {
    /// Without a folder, they come from the hub.
    pub fn find(folder: Option<&Path>) -> Result<Self> {
        let file = |(name, sha256): (&str, &str)| match folder {
            Some(folder) => Ok(folder.join(name)),
            None => hub::fetch(HUB_MODEL, REVISION, name, sha256).map_err(|error| {
                format!("cannot download {name} of {HUB_MODEL}: {error}. Or pass --model DIR")
            }),
        };
        let [config, generation, tokenizer, weights] = FILES;
        Ok(Self {
            config: file(config)?,
            generation: file(generation)?,
            tokenizer: file(tokenizer)?,
            weights: file(weights)?,
        })
    }

    pub fn config(&self) -> Result<Config> {
        reading(&self.config, |path| Config::of(&json(path)?))
    }

    /// A model that has no such file keeps these settings in its config.
    pub fn generation(&self) -> Result<Generation> {
        let own = self.generation.exists().then_some(&self.generation);
        reading(own.unwrap_or(&self.config), |path| {
            Generation::of(&json(path)?)
        })
    }

    /// Without the padding and truncation that training may have left in the file.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let mut tokenizer = reading(&self.tokenizer, Tokenizer::from_file)?;
        tokenizer.with_padding(None).with_truncation(None)?;
        Ok(tokenizer)
    }

    /// From the one file, or else from the shards that an index beside it names.
    pub fn weights(&self) -> Result<HashMap<String, Tensor>> {
        let index = self.weights.with_extension("safetensors.index.json");
        if self.weights.exists() || !index.exists() {
            return Ok(tensors(&self.weights)?.into_iter().collect());
        }
        let map = reading(&index, |path| -> Result<HashMap<String, String>> {
            Ok(serde_json::from_value(json(path)?["weight_map"].take())?)
        })?;
        let mut all = HashMap::new();
        for shard in BTreeSet::from_iter(map.values()) {
            let own = tensors(&index.with_file_name(shard))?.into_iter();
            all.extend(own.filter(|(name, _)| map.get(name) == Some(shard)));
        }
        match map.iter().find(|(name, _)| !all.contains_key(*name)) {
            Some((name, shard)) => {
                Err(format!("{shard} lacks {name}, which the index has there").into())
            }
            None => Ok(all),
        }
    }
}

fn tensors(path: &Path) -> Result<Vec<(String, Tensor)>> {
    reading(path, |path| {
        Tensor::read_safetensors(path).map_err(|error| match error {
            TchError::SafeTensorError { err, .. } => format!(
                "it is cut short or no safetensors file ({err}): delete it and download it again"
            ),
            other => other.to_string(),
        })
    })
}

fn json(path: &Path) -> Result<serde_json::Value> {
    let text = std::fs::read_to_string(path)?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

fn reading<'a, T, E: Display>(
    path: &'a Path,
    read: impl FnOnce(&'a Path) -> std::result::Result<T, E>,
) -> Result<T> {
    read(path).map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}
