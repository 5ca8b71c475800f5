//! The setting `crate`: a Rust extension module, which cargo builds and the package holds.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};
use serde::Deserialize;
use tch_xpu_abi::library::{Image, LibraryFile};
use tch_xpu_build::toolchain::Libtorch;
use tch_xpu_build::{keep, portable};

use super::archive::Files;
use super::names::literal;
use super::{platform, runtime};

/// A crate, built.
pub struct Module {
    /// That of its library.
    name: String,
    bytes: Vec<u8>,
    /// The PyTorch that it links, if it links one.
    torch: Option<String>,
    /// Those of all the crates in it.
    pub licenses: Vec<u8>,
}

/// What `cargo metadata` prints.
#[derive(Deserialize)]
struct Workspace {
    workspace_root: PathBuf,
    target_directory: PathBuf,
}

/// A line of cargo's about something that it built.
#[derive(Deserialize)]
struct Artifact {
    target: Target,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    crate_types: Vec<String>,
}

impl Module {
    /// Builds the crate in `folder`. Kernels that its build scripts compile get these targets, and
    /// with `check` a checked build.
    pub fn build(folder: &Path, targets: &[String], check: bool) -> anyhow::Result<Self> {
        ensure!(
            folder.join("Cargo.toml").is_file(),
            "wanted a crate, found no Cargo.toml in {}",
            folder.display()
        );
        let listing = output(&mut cargo(
            folder,
            &["metadata", "--format-version=1", "--no-deps"],
        ))?;
        let workspace: Workspace = serde_json::from_slice(&listing)?;

        let mut build = cargo(folder, &["rustc", "--release", "--lib"]);
        build
            .args(["--config", "profile.release.strip=true"])
            .arg("--message-format=json-render-diagnostics")
            .env("TCH_XPU_TARGETS", targets.join(","))
            .env("TCH_XPU_CHECK", u8::from(check).to_string())
            .envs([
                ("PYO3_NO_PYTHON", "1"),
                ("PYO3_BUILD_EXTENSION_MODULE", "1"),
            ]);
        let libtorch = Libtorch::find().or_else(|_| {
            build.env("LIBTORCH_USE_PYTORCH", "1");
            Libtorch::of_python()
        });
        let folders = own_folders(workspace, libtorch.as_ref().ok());
        hide(&folders, &mut build)?;
        if cfg!(target_os = "linux") {
            link_portably(&mut build)?;
        }

        // The crate itself is the last to be built.
        let report = output(&mut build)?;
        let mut lines = report.rsplit(|byte| *byte == b'\n');
        let artifact = lines.find_map(|line| serde_json::from_slice::<Artifact>(line).ok());
        let Artifact { target, filenames } = artifact.context("cargo built nothing")?;
        let is_shared = |it: &&PathBuf| it.extension() == Some(env::consts::DLL_EXTENSION.as_ref());
        let file = filenames.iter().find(is_shared).with_context(|| {
            let found = target.crate_types.join(", ");
            format!("wanted the crate-type cdylib, found {found}")
        })?;
        let mut module = Self {
            name: target.name,
            bytes: fs::read(file)?,
            torch: None,
            licenses: licenses(folder)?,
        };
        let (image, entry) = (module.image()?, format!("PyInit_{}", module.name));
        ensure!(
            image.exports.contains(&entry),
            "wanted a Python module named as the library, `{}`, found no function {entry}",
            module.name
        );
        if image.needed.iter().any(|name| platform::is_of_torch(name)) {
            let version = libtorch?.version;
            module.torch = Some(version.context("the version of libtorch is unknown")?);
        }
        let is_named = |folder: &&PathBuf| {
            let start = folder.join("");
            memchr::memmem::find(&module.bytes, start.as_os_str().as_encoded_bytes()).is_some()
        };
        if let Some(folder) = folders.iter().rfind(is_named) {
            let folder = folder.display();
            eprintln!("warning: the crate's binary names {folder}, a folder of this machine");
        }
        Ok(module)
    }

    pub fn image(&self) -> anyhow::Result<Image<'_>> {
        Ok(LibraryFile::parse(&self.bytes)?.images.remove(0))
    }

    /// The Python file that stands for it.
    pub fn file(&self) -> String {
        format!("{}.py", self.name)
    }

    /// By their paths in the package.
    pub fn files(&self) -> Files {
        let binary = if cfg!(windows) {
            "crate.pyd"
        } else {
            "crate.so"
        };
        let torch = self.torch.as_deref().map_or("None".to_owned(), literal);
        let code = format!(
            r#""""The extension from Rust, once it is vetted. `tch-xpu` wrote this file."""

from ._tch_xpu import loader as _loader

globals().update(_loader.members_of_crate(__name__, "{binary}", {torch}))
"#
        );
        Files::from([
            (self.file(), code.into()),
            (format!("_tch_xpu/{binary}"), self.bytes.clone()),
        ])
    }
}

fn cargo(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("cargo");
    command.args(arguments).current_dir(folder);
    command
}

fn output(cargo: &mut Command) -> anyhow::Result<Vec<u8>> {
    let done = cargo.stderr(Stdio::inherit()).output();
    let done = done.context("cannot run cargo\n  fix: install Rust, for example with rustup")?;
    ensure!(done.status.success(), "cargo failed; see above");
    Ok(done.stdout)
}

/// The folders of this machine that panics and assertions would name. Each follows those around it.
fn own_folders(workspace: Workspace, libtorch: Option<&Libtorch>) -> BTreeSet<PathBuf> {
    let torch = libtorch.and_then(|it| Some(it.lib_dir.parent()?.to_owned()));
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let all = [workspace.workspace_root, workspace.target_directory].into_iter();
    let all = all.chain([env::home_dir(), cargo_home, torch].into_iter().flatten());
    all.filter(|folder| folder.parent().is_some()).collect()
}

/// Adds to the caller's flags for rustc and for C++.
fn hide(folders: &BTreeSet<PathBuf>, build: &mut Command) -> anyhow::Result<()> {
    let given = |name| env::var(name).unwrap_or_default();
    let words = |name| Vec::from_iter(given(name).split_whitespace().map(str::to_owned));
    let for_each = |flag| (folders.iter()).map(move |it| format!("{flag}={}=.", it.display()));

    let mut rust = match given("CARGO_ENCODED_RUSTFLAGS") {
        encoded if encoded.is_empty() => words("RUSTFLAGS"),
        encoded => vec![encoded],
    };
    rust.extend(for_each("--remap-path-prefix"));
    build.env("CARGO_ENCODED_RUSTFLAGS", rust.join("\x1f"));
    if cfg!(unix) {
        let mut cpp = match &*given("CC_SHELL_ESCAPED_FLAGS") {
            "" | "0" | "false" | "no" => words("CXXFLAGS"),
            _ => shlex::split(&given("CXXFLAGS")).context("CXXFLAGS has an open quote")?,
        };
        cpp.extend(for_each("-ffile-prefix-map"));
        let quoted = shlex::try_join(cpp.iter().map(String::as_str))?;
        build.envs([("CC_SHELL_ESCAPED_FLAGS", "1"), ("CXXFLAGS", &quoted)]);
    }
    Ok(())
}

/// As a wheel's kernels are linked. The driver that links compiles the source.
fn link_portably(build: &mut Command) -> anyhow::Result<()> {
    let name = "portable.cpp";
    let source = keep(&[(name, portable::source().as_bytes())])?.join(name);
    let first = [source.display().to_string(), "-fPIC".into()].into_iter();
    let all = (first.chain(portable::link_flags())).chain(["-lstdc++", "-lc"].map(String::from));
    build
        .arg("--")
        .args(all.map(|it| format!("-Clink-arg={it}")));
    Ok(())
}

fn licenses(folder: &Path) -> anyhow::Result<Vec<u8>> {
    let work = tempfile::tempdir()?;
    let file = work.path().join("licenses");
    let arguments: [&OsStr; 2] = [folder.as_ref(), file.as_ref()];
    let done = runtime::python("-I", include_str!("licenses.py"), &arguments);
    let done = done.context("gathering the licences of a crate needs a python on PATH")?;
    let why = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "cannot gather its licences: {why}");
    Ok(fs::read(file)?)
}
