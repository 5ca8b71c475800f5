//! Finds `tch_xpu/_runtime`: the prebuilt extensions and their Python, which each wheel gets a copy of.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use anyhow::{Context, ensure};
use itertools::Itertools;
use tch_xpu_abi::library::{Image, LibraryFile};
use tch_xpu_build::toolchain::Compiler;

use super::archive::Files;

const VARIABLE: &str = "TCH_XPU_PYTHON_PACKAGE";
const INSTALL: &str = "install the Python package of this tch-xpu (`pip install CHECKOUT`), or use \
                       `./x run` in the checkout";

/// The first PyTorch whose XPU build has each major version of libsycl after 8.
const FIRST_TORCH: [(u32, &str); 1] = [(9, "2.13")];

pub struct Runtime {
    /// The Python files, by their paths in `_runtime`.
    pub files: Files,
    /// Ours, and those of the crates in the extension.
    pub licenses: Vec<u8>,
    /// One for each SYCL runtime that the package was built for.
    extensions: Files,
    package: PathBuf,
}

/// An extension, and its file name.
pub type Extension<'a> = (&'a str, Image<'a>);

impl Runtime {
    /// In the package that the variable names, or else the one that `python` would import.
    pub fn find() -> anyhow::Result<Self> {
        let named = env::var_os(VARIABLE).filter(|path| !path.is_empty());
        let package = (named.map(PathBuf::from).or_else(importable)).with_context(|| {
            format!("a wheel needs the extension in the Python package tch_xpu, which python cannot import\n  fix: {INSTALL}")
        })?;
        let unusable = |why: &str| format!("{} {why}\n  fix: {INSTALL}", package.display());
        let files = files_in(&package.join("_runtime")).ok();
        let files = files.with_context(|| unusable("is not the package tch_xpu"))?;
        let (extensions, mut files): (Files, Files) = files
            .into_iter()
            .partition(|(name, _)| name.ends_with(".so") || name.ends_with(".pyd"));
        ensure!(!extensions.is_empty(), unusable("has no built extension"));

        // The generated Python suits the runtime of the same release.
        let version = env!("CARGO_PKG_VERSION");
        let stamp = format!("tch-xpu-extension version={version} ");
        let is_stamped = |bytes: &Vec<u8>| memchr::memmem::find(bytes, stamp.as_bytes()).is_some();
        ensure!(
            extensions.values().all(is_stamped),
            unusable(&format!(
                "is not tch_xpu {version}, the version of this command"
            ))
        );
        let licenses = files.remove("LICENSES.txt");
        Ok(Self {
            licenses: licenses.with_context(|| unusable("has no LICENSES.txt"))?,
            files,
            extensions,
            package,
        })
    }

    /// For each build of `kernels`, the extension that can share a process with it.
    pub fn extensions_for(&self, kernels: &LibraryFile<'_>) -> anyhow::Result<Vec<Extension<'_>>> {
        let place = self.package.display();
        let mut all = BTreeMap::new();
        for (name, bytes) in &self.extensions {
            let file = LibraryFile::parse(bytes);
            let mut file = file.with_context(|| format!("cannot read the extension in {place}"))?;
            let image = file.images.remove(0);
            ensure!(
                !image.needed.iter().any(|name| name.contains("torch")),
                "the extension in {place} links libtorch\n  fix: build it alone, without --workspace"
            );
            all.extend(
                image
                    .sycl_major
                    .map(|major| (major, (name.as_str(), image))),
            );
        }
        let found: Vec<_> = all.keys().map(u32::to_string).collect();
        let take = |wanted: u32| {
            all.remove(&wanted).with_context(|| {
                format!(
                    "the kernels need libsycl {wanted}, but {place} was built for libsycl {}\n  \
                     fix: install tch_xpu again, with TCH_XPU_ICPX naming each of the kernels' compilers",
                    found.join(" and ")
                )
            })
        };
        majors(kernels).into_iter().map(take).collect()
    }
}

fn files_in(folder: &Path) -> std::io::Result<Files> {
    let mut files = Files::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.path().is_file() && !name.starts_with('.') {
            files.insert(name, fs::read(entry.path())?);
        }
    }
    Ok(files)
}

/// The runtimes that a library has builds for.
fn majors(kernels: &LibraryFile<'_>) -> BTreeSet<u32> {
    let images = kernels.images.iter();
    images.filter_map(|image| image.sycl_major).collect()
}

/// The requirement that keeps out each PyTorch whose runtime the library has no build for.
pub fn torch_requirement(kernels: &LibraryFile<'_>) -> Option<String> {
    let majors = majors(kernels);
    let bound = |operator: &str, major: u32| {
        let (_, torch) = FIRST_TORCH.iter().find(|(first, _)| *first == major)?;
        Some(format!("{operator}{torch}"))
    };
    let bounds = [
        bound(">=", *majors.first()?),
        bound("<", majors.last()? + 1),
    ];
    let bounds: Vec<_> = bounds.into_iter().flatten().collect();
    (!bounds.is_empty()).then(|| format!("torch{}", bounds.join(",")))
}

/// The terms of the compiler's own code, which is linked into the kernels, by their file names.
pub fn compiler_licenses() -> anyhow::Result<Files> {
    let root = Compiler::find()?.root;
    let folders = ["licensing/compiler", "share/doc/compiler/licensing"].map(|it| root.join(it));
    let present = folders.iter().filter(|folder| folder.is_dir());
    Ok(present
        .map(|folder| files_in(folder))
        .flatten_ok()
        .try_collect()?)
}

/// Runs a script with the user's Python, which gets one more `flag`.
pub fn python(flag: &str, script: &str, arguments: &[&OsStr]) -> Option<Output> {
    let named = env::var_os("TCH_XPU_PYTHON").filter(|name| !name.is_empty());
    let mut programs = named
        .into_iter()
        .chain(["python3", "python"].map(Into::into));
    programs.find_map(|program| {
        let mut command = Command::new(program);
        command
            .args([flag, "-X", "utf8", "-c", script])
            .args(arguments)
            .output()
            .ok()
    })
}

fn importable() -> Option<PathBuf> {
    let script = "import json, tch_xpu; print(json.dumps(tch_xpu.__path__[0]))";
    serde_json::from_slice(&python("-B", script, &[])?.stdout).ok()
}
