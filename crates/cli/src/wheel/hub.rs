//! `--layout hub`: the folders that Hugging Face's `kernels` chooses among.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::archive::{Files, Package};
use super::{Fit, Metadata};

/// The extension links no libtorch, so one build serves each PyTorch from 2.10 on.
const FRAMEWORK: &str = "torch-stable-abi210";
const METADATA: &str = "metadata.json";

/// Writes a folder for each backend under `output`, and gives their paths there.
pub fn write(
    output: &Path,
    fit: &Fit,
    package: Package,
    metadata: &Metadata,
    module: &str,
) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = package.files;
    let by_name = Regex::new(&format!(r"(?m)^[ \t]*(from|import)[ \t]+{module}\b"))?;
    if let Some((name, _)) = files
        .iter()
        .find(|(name, text)| name.ends_with(".py") && by_name.is_match(text))
    {
        anyhow::bail!(
            "{name} imports `{module}`, which `kernels` loads under another name; use a relative import"
        );
    }
    ensure!(
        !files.contains_key(METADATA),
        "the `python` folder has {METADATA}, which `kernels` needs for itself"
    );
    let licenses = metadata
        .files
        .iter()
        .filter(|(name, _)| name.starts_with("licenses/"));
    files.extend(licenses.map(|(name, text)| (name.clone(), text.clone())));
    let digest = |bytes| BASE64_STANDARD.encode(Sha256::digest(bytes));
    let digests: BTreeMap<_, _> = files
        .iter()
        .map(|(name, bytes)| (name.clone(), digest(bytes)))
        .collect();
    let id = format!("{:x}", Sha256::digest(json!(digests).to_string()));
    let (name, version) = metadata.stem.rsplit_once('-').unwrap_or_default();
    let major = version.rsplit('!').next().and_then(|it| {
        it.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse::<u32>()
            .ok()
    });

    let system = if fit.tag.starts_with("win") {
        "windows"
    } else {
        "linux"
    };
    let gpus = fit
        .releases
        .iter()
        .map(|(year, update)| ("xpu", format!("{year}{update}")));
    let cpu = fit
        .targets
        .iter()
        .any(|it| it == "cpu")
        .then(|| ("cpu", String::new()));
    let write_one = |(backend, release)| {
        let about = json!({
            "id": format!("_{module}_{backend}_{}", &id[..16]),
            "name": name.replace('_', "-"),
            "version": major,
            "license": metadata.get("License-Expression").unwrap_or("unknown"),
            "python-depends": [],
            "backend": {"type": backend},
            "digest": {"algorithm": "sha256", "files": digests},
        });
        files.insert(METADATA.to_owned(), serde_json::to_vec_pretty(&about)?);
        let folder =
            Path::new("build").join(format!("{FRAMEWORK}-{backend}{release}-x86_64-{system}"));
        let place = output.join(&folder);
        replace(&place, &files).with_context(|| format!("cannot write {}", place.display()))?;
        Ok(folder)
    };
    gpus.chain(cpu).map(write_one).collect()
}

/// A file that is left over would break the digest, so an earlier build goes as a whole.
fn replace(folder: &Path, files: &Files) -> anyhow::Result<()> {
    let parent = folder.parent().unwrap_or(folder);
    fs::create_dir_all(parent)?;
    let aside = tempfile::tempdir_in(parent)?;
    let new = aside.path().join("new");
    (files.iter())
        .try_for_each(|(name, bytes)| tch_xpu_build::write_file(&new.join(name), bytes))?;
    if folder.exists() {
        ensure!(
            folder.join("_tch_xpu").is_dir(),
            "it is there, and tch-xpu did not write it"
        );
        fs::rename(folder, aside.path().join("old"))?;
    }
    Ok(fs::rename(new, folder)?)
}
