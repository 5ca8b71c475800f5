//! Writes the wheel file. The same contents always give the same bytes.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use zip::write::FileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::Metadata;

/// Contents by path, with `/` between folders.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Writes `package` and its `.dist-info` as a wheel in `folder`.
pub fn write(
    folder: &Path,
    metadata: &Metadata,
    platform: &str,
    package: Files,
) -> anyhow::Result<PathBuf> {
    let (info, tag) = (
        format!("{}.dist-info", metadata.stem),
        format!("cp310-abi3-{platform}"),
    );
    let wheel = format!(
        "Wheel-Version: 1.0\nGenerator: tch-xpu {}\nRoot-Is-Purelib: false\nTag: {tag}\n",
        env!("CARGO_PKG_VERSION")
    );
    let mut files: Vec<_> = package.into_iter().collect();
    let licenses = metadata.licenses.iter();
    files.extend(licenses.map(|(name, text)| (format!("{info}/licenses/{name}"), text.clone())));
    files.push((format!("{info}/METADATA"), metadata.text.clone().into()));
    files.push((format!("{info}/WHEEL"), wheel.into()));
    let record: String = files
        .iter()
        .map(|(name, bytes)| record_line(name, bytes))
        .collect();
    files.push((
        format!("{info}/RECORD"),
        format!("{record}{info}/RECORD,,\n").into(),
    ));

    let options = FileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .last_modified_time(DateTime::default())
        .unix_permissions(0o644);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(name, options)?;
        zip.write_all(&bytes)?;
    }
    let path = folder.join(format!("{}-{tag}.whl", metadata.stem));
    fs::write(&path, zip.finish()?.into_inner())?;
    Ok(path)
}

/// `RECORD` is CSV.
fn record_line(name: &str, bytes: &[u8]) -> String {
    let name = match name.contains([',', '"', '\n', '\r']) {
        true => format!("\"{}\"", name.replace('"', "\"\"")),
        false => name.to_owned(),
    };
    let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes));
    format!("{name},sha256={digest},{}\n", bytes.len())
}
