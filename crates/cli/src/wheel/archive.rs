//! Writes the wheel file. The same contents always give the same bytes.

use std::collections::{BTreeMap, BTreeSet};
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

pub struct Package {
    pub files: Files,
    /// Those of them that may be run.
    pub programs: BTreeSet<String>,
}

/// Writes `package` under the name `module`, and its `.dist-info` as a wheel in `folder`.
pub fn write(
    folder: &Path,
    metadata: &Metadata,
    platform: &str,
    module: &str,
    package: Package,
) -> anyhow::Result<PathBuf> {
    let (info, tag) = (
        format!("{}.dist-info", metadata.stem),
        format!("cp310-abi3-{platform}"),
    );
    let wheel = format!(
        "Wheel-Version: 1.0\nGenerator: tch-xpu {}\nRoot-Is-Purelib: false\nTag: {tag}\n",
        env!("CARGO_PKG_VERSION")
    );
    let place = |name| format!("{module}/{name}");
    let programs: BTreeSet<_> = package.programs.into_iter().map(place).collect();
    let mut files = Vec::from_iter(
        package
            .files
            .into_iter()
            .map(|(name, bytes)| (place(name), bytes)),
    );
    let others = metadata.files.iter();
    files.extend(others.map(|(name, text)| (format!("{info}/{name}"), text.clone())));
    files.push((format!("{info}/METADATA"), metadata.to_string().into()));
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
        .last_modified_time(DateTime::default());
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        let mode = if programs.contains(&name) {
            0o755
        } else {
            0o644
        };
        zip.start_file(name, options.unix_permissions(mode))?;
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
