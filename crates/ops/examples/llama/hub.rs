//! Downloads a file from the Hugging Face hub, once. `HF_HOME` and `HF_ENDPOINT` apply.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use hf_hub::Cache;
use hf_hub::api::sync::ApiBuilder;
use indicatif::{ProgressBar, ProgressStyle};

use crate::Result;

pub fn fetch(model: &str, name: &str) -> Result<PathBuf> {
    let cache = Cache::from_env();
    if let Some(path) = cache.model(model.to_owned()).get(name) {
        return Ok(path);
    }
    let folder = cache
        .path()
        .with_file_name("assets")
        .join("tch-xpu")
        .join(model);
    let path = folder.join(name);
    if path.exists() {
        return Ok(path);
    }

    // hf-hub's own download needs headers that caching proxies leave out of a partial response.
    let url = ApiBuilder::from_env()
        .build()?
        .model(model.to_owned())
        .url(name);
    let agent = ureq::builder()
        .try_proxy_from_env(true)
        .timeout_read(Duration::from_secs(300));
    let response = agent.build().get(&url).call()?;
    let bytes = response
        .header("content-length")
        .and_then(|text| text.parse().ok());
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    let bar = bytes.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(name.to_owned());

    // Only a whole file gets its name, so an interrupted download is done again.
    fs::create_dir_all(&folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(&folder)?;
    io::copy(&mut bar.wrap_read(response.into_reader()), &mut partial)?;
    partial.persist(&path)?;
    bar.finish();
    Ok(path)
}
