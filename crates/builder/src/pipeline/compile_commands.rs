//! Keeps a compilation database, from which clangd and other editors learn a source's flags.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::Build;
use crate::error::{Error, Result};
use crate::files;

/// Adds or replaces the entries of the build's sources, and keeps all others.
pub(super) fn update(build: &Build, path: &Path) -> Result<()> {
    let env = &build.runner.env;
    let path = env.cwd.join(path);
    let _lock = files::lock(
        &build
            .runner
            .cache
            .claim("files", &path.to_string_lossy())?
            .join("lock"),
    )?;
    let mut entries: Vec<Value> = match path.is_file().then(|| fs::read(&path)) {
        Some(Ok(bytes)) => serde_json::from_slice(&bytes).map_err(|error| {
            Error::Invalid(format!(
                "{} is left as it is, since it is no compilation database: {error}",
                path.display()
            ))
        })?,
        _ => Vec::new(),
    };
    for source in &build.sources {
        let file = json!(env.cwd.join(source).to_string_lossy());
        let step = build
            .front_end(source, "editor", &[])?
            .args(&build.flags.gpu);
        // Upstream clangd does not know where this compiler keeps its headers.
        let step = step
            .arg("-fsycl")
            .arg("-isystem")
            .arg(build.compiler.root.join("include"));
        let arguments = step.arg("-c").arg(source).arguments(Path::new(""));
        let words =
            std::iter::once(build.compiler.path.as_os_str()).chain(arguments.iter().map(|a| &**a));
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        let entry =
            json!({ "directory": env.cwd.to_string_lossy(), "file": file, "arguments": words });
        match entries.iter_mut().find(|entry| entry["file"] == file) {
            Some(old) => *old = entry,
            None => entries.push(entry),
        }
    }
    files::replace(&path, format!("{:#}\n", Value::from(entries)).as_bytes())
}
