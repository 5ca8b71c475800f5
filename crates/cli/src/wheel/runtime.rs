//! Finds `tch_xpu/_runtime`: the prebuilt extension and its Python, which each wheel gets a copy of.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, ensure};
use tch_xpu_abi::library::LibraryFile;

use super::archive::Files;
use super::package::read_folder;

const VARIABLE: &str = "TCH_XPU_PYTHON_PACKAGE";
const INSTALL: &str = "install the Python package of this tch-xpu (`pip install CHECKOUT`), or use \
                       `./x run` in the checkout";

pub struct Runtime {
    /// By their paths in `_runtime`.
    pub files: Files,
    package: PathBuf,
    extension: String,
}

impl Runtime {
    /// In the package that the variable names, or else the one that `python` would import.
    pub fn find() -> anyhow::Result<Self> {
        let named = env::var_os(VARIABLE).filter(|path| !path.is_empty());
        let package = (named.map(PathBuf::from).or_else(importable)).with_context(|| {
            format!("a wheel needs the extension in the Python package tch_xpu, which python cannot import\n  fix: {INSTALL}")
        })?;
        let unusable = |why: &str| format!("{} {why}\n  fix: {INSTALL}", package.display());
        let files = read_folder(&package.join("_runtime")).ok();
        let files = files.with_context(|| unusable("is not the package tch_xpu"))?;
        let is_extension = |name: &&String| name.ends_with(".so") || name.ends_with(".pyd");
        let extension = files.keys().find(is_extension).cloned();
        let extension = extension.with_context(|| unusable("has no built extension"))?;

        // The generated Python suits the runtime of the same release.
        let version = env!("CARGO_PKG_VERSION");
        let stamp = format!("tch-xpu-extension version={version} ");
        ensure!(
            memchr::memmem::find(&files[&extension], stamp.as_bytes()).is_some(),
            unusable(&format!(
                "is not tch_xpu {version}, the version of this command"
            ))
        );
        Ok(Self {
            files,
            package,
            extension,
        })
    }

    /// The extension, which must be able to share a process with `kernels`.
    pub fn extension_for(&self, kernels: &LibraryFile<'_>) -> anyhow::Result<LibraryFile<'_>> {
        let place = self.package.display();
        let extension = LibraryFile::parse(&self.files[&self.extension]);
        let extension =
            extension.with_context(|| format!("cannot read the extension in {place}"))?;
        let (ours, theirs) = (&extension.images[0], &kernels.images[0]);
        if let (Some(found), Some(wanted)) = (ours.sycl_major, theirs.sycl_major) {
            ensure!(
                found == wanted,
                "the kernels need libsycl {wanted}, but {place} was built for libsycl {found}\n  \
                 fix: install tch_xpu again with this compiler's oneAPI, or set TCH_XPU_ICPX"
            );
        }
        ensure!(
            !ours.needed.iter().any(|name| name.contains("torch")),
            "the extension in {place} links libtorch\n  fix: build it alone, without --workspace"
        );
        Ok(extension)
    }
}

fn importable() -> Option<PathBuf> {
    let script = "import json, tch_xpu; print(json.dumps(tch_xpu.__path__[0]))";
    ["python3", "python"].into_iter().find_map(|python| {
        let output = Command::new(python).args(["-c", script]).output().ok()?;
        serde_json::from_slice(&output.stdout).ok()
    })
}
