//! What a project's `pyproject.toml` asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use itertools::Itertools;
use serde::Deserialize;
use tch_xpu_abi::gpu::Feature;
use tch_xpu_abi::library::LibraryFile;
use tch_xpu_abi::signature::Signature;
use tch_xpu_build::{Grf, Kernels};
use toml::{Spanned, Value};

use super::bindings::{self, Bindings};
use super::cargo::Module;
use super::metadata::{self, Metadata};
use super::source::Source;
use super::tree::{Tree, stays_inside};
use super::{names, requirement, variants};

/// The newest format of `[tool.tch-xpu]`. Every release reads all earlier ones.
const FORMAT: i64 = 1;

/// A wheel is for other machines, so this machine's GPUs do not count.
const DEFAULT_TARGETS: [&str; 3] = ["bmg", "ptl-h", "spirv"];

const EXAMPLE: &str = r#"
  [project]
  name = "my-kernels"
  version = "0.1.0"

  [tool.tch-xpu]
  sources = ["kernels.cpp"]
  signatures = ["scale(x: In<f32, [n]>, y: Out<f32, [n]>, n: i32, factor: f32, queue)"]"#;

pub struct Project {
    pub source: Source,
    pub about: metadata::Table,
    pub settings: Settings,
    /// The name to import, which is also the namespace in `torch.ops`.
    pub module: String,
    /// What `[build-system]` requires.
    pub build_requires: Vec<Spanned<String>>,
    grf: Option<Grf>,
    /// Each with its place in the file.
    declared: Vec<(usize, Signature)>,
}

/// `[tool.tch-xpu]`
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    #[serde(rename = "format")]
    _format: Option<i64>,
    /// The metadata reads it, beside its like of other backends.
    #[serde(rename = "version-file")]
    _version_file: Option<String>,
    sources: Vec<Spanned<PathBuf>>,
    #[serde(default)]
    signatures: Vec<Spanned<String>>,
    targets: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    needs: Vec<Spanned<String>>,
    cpu: Option<bool>,
    grf: Option<Spanned<Value>>,
    #[serde(default)]
    defines: Vec<String>,
    #[serde(default)]
    includes: Vec<Spanned<PathBuf>>,
    #[serde(default)]
    flags: Vec<String>,
    #[serde(default)]
    fast_math: bool,
    #[serde(default)]
    check: bool,
    module: Option<Spanned<String>>,
    pub python: Option<Spanned<PathBuf>>,
    #[serde(rename = "crate")]
    rust: Option<Spanned<PathBuf>>,
    #[serde(default)]
    pub variants: variants::Settings,
}

/// The tables that concern us. Other tools have theirs beside them.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File<About, Ours> {
    project: Option<About>,
    tool: Option<Tools<Ours>>,
    build_system: Option<BuildSystem>,
}

#[derive(Deserialize)]
struct Tools<Ours> {
    #[serde(rename = "tch-xpu")]
    ours: Option<Ours>,
}

#[derive(Deserialize)]
struct BuildSystem {
    #[serde(default)]
    requires: Vec<Spanned<String>>,
}

impl Settings {
    /// Fails unless each file and folder that is named is there.
    fn require_paths(&self, dir: &Path, source: &Source) -> anyhow::Result<()> {
        let files = self
            .sources
            .iter()
            .map(|path| (path, "file", dir.join(path.as_ref()).is_file()));
        let folders = self.includes.iter().chain(&self.python).chain(&self.rust);
        let folders = folders.map(|path| (path, "folder", dir.join(path.as_ref()).is_dir()));
        for (path, kind, is_there) in files.chain(folders) {
            let message = format!("there is no {kind} {}", path.as_ref().display());
            ensure!(is_there, source.at(path, message));
        }
        Ok(())
    }
}

impl Project {
    pub fn read(dir: &Path) -> anyhow::Result<Self> {
        let path = dir.join("pyproject.toml");
        let needs = |what| format!("{} needs {what}. The least is:\n{EXAMPLE}", dir.display());
        ensure!(dir.is_dir(), "{} is not a folder", dir.display());
        ensure!(path.exists(), needs("a pyproject.toml"));
        let source = Source::read(path)?;

        // A later format may have keys that this one lacks, so its number is read first.
        let loose: File<Value, BTreeMap<String, Spanned<Value>>> = source.parse()?;
        let table = loose.tool.and_then(|tool| tool.ours).unwrap_or_default();
        if let Some(format) = table.get("format")
            && !matches!(format.as_ref(), Value::Integer(1..=FORMAT))
        {
            let found = format.as_ref();
            let later = found.as_integer().is_some_and(|number| number > FORMAT);
            let fix = if later {
                "update tch-xpu"
            } else {
                "write it as a bare number"
            };
            let message = format!("wanted format {FORMAT}, found {found}; {fix}");
            return Err(source.at(format, message));
        }
        let file: File<metadata::Table, Settings> = source.parse()?;
        let settings = file.tool.and_then(|tool| tool.ours);
        let settings = settings.with_context(|| needs("[tool.tch-xpu] in its pyproject.toml"))?;
        let about = file.project;
        let about = about.with_context(|| needs("[project] in its pyproject.toml"))?;

        settings.require_paths(dir, &source)?;
        let declared = settings
            .signatures
            .iter()
            .map(|text| source.signature(text));
        let declared = declared.try_collect()?;
        let grf = settings.grf.as_ref().map(|grf| {
            let text =
                (grf.as_ref().as_str()).map_or_else(|| grf.as_ref().to_string(), str::to_owned);
            text.parse::<Grf>().map_err(|error| source.at(grf, error))
        });
        let grf = grf.transpose()?;
        for name in &settings.needs {
            (name.as_ref().parse::<Feature>()).map_err(|error| source.at(name, error))?;
        }
        settings.variants.validate(&source)?;
        let distribution = about.distribution(&source)?;
        let named = settings.module.as_ref().map(|name| name.as_ref().as_str());
        let module = named
            .or(about.import_name())
            .map_or(distribution, str::to_owned);
        if !names::is_module(&module) {
            let message =
                format!("`{module}` cannot name the package; set `module` to a free identifier");
            return Err(source.at(settings.module.as_ref().unwrap_or(&about.name), message));
        }
        Ok(Self {
            build_requires: file.build_system.map_or(Vec::new(), |table| table.requires),
            source,
            about,
            settings,
            module,
            grf,
            declared,
        })
    }

    /// The files of a source archive, by their paths in the project.
    pub fn archive_files(
        &self,
        tree: &Tree,
        metadata: &Metadata,
    ) -> anyhow::Result<BTreeSet<PathBuf>> {
        for written in &self.build_requires {
            requirement::refuse_secret(written, &self.source)?;
        }
        let mut files = tree.files(Path::new("."))?;
        files.insert("pyproject.toml".into());
        let Settings {
            sources,
            includes,
            python,
            rust,
            ..
        } = &self.settings;
        let named = sources
            .iter()
            .chain(includes)
            .chain(python)
            .chain(rust)
            .cloned();
        for path in named
            .chain(metadata.inputs.clone())
            .filter(|path| path.as_ref().is_relative())
        {
            let lacks = "a source archive would lack this, and so could not be built\n  fix: move it \
                         into the project's folder";
            ensure!(stays_inside(path.as_ref()), self.source.at(&path, lacks));
            let parts = path.as_ref().iter().filter(|part| *part != ".");
            let path: PathBuf = parts.collect();
            match tree.resolve(&path)?.is_dir() {
                true => files.extend(tree.files(&path)?.iter().map(|name| path.join(name))),
                false => _ = files.insert(path),
            }
        }
        Ok(files)
    }

    pub fn targets(&self) -> Vec<String> {
        match &self.settings.targets {
            Some(named) => named.iter().map(|name| name.as_ref().clone()).collect(),
            None => DEFAULT_TARGETS.map(String::from).to_vec(),
        }
    }

    /// An error of the build, with its line if it is about one of the project's targets.
    pub fn locate(&self, error: tch_xpu_build::Error) -> anyhow::Error {
        let tch_xpu_build::Error::UnknownTarget { name, .. } = &error else {
            return error.into();
        };
        let mut named = self.settings.targets.iter().flatten();
        match named.find(|target| target.as_ref().trim().to_lowercase() == *name) {
            Some(target) => self.source.at(target, error),
            None => error.into(),
        }
    }

    /// The build, but for its targets. Its paths start at the project's folder.
    pub fn kernels(&self) -> Kernels {
        let settings = &self.settings;
        let mut kernels = Kernels::new(&self.module);
        kernels
            .files(settings.sources.iter().map(Spanned::get_ref))
            .needs(settings.needs.iter().map(Spanned::get_ref))
            .cpu_if_possible()
            .portable(true)
            .check(settings.check)
            .fast_math(settings.fast_math);
        if let Some(cpu) = settings.cpu {
            kernels.cpu(cpu);
        }
        if let Some(grf) = self.grf {
            kernels.grf(grf);
        }
        let includes = settings.includes.iter().map(|dir| dir.as_ref().clone());
        crate::build::add_options(
            &mut kernels,
            &settings.defines,
            &includes.collect::<Vec<_>>(),
            &settings.flags,
        );
        kernels
    }

    /// Builds its crate, if it has one.
    pub fn rust_module(&self, targets: &[String], check: bool) -> anyhow::Result<Option<Module>> {
        let build = |folder: &Spanned<PathBuf>| {
            Module::build(folder.as_ref(), targets, check || self.settings.check)
                .map_err(|error| self.source.at(folder, format!("{error:#}")))
        };
        self.settings.rust.as_ref().map(build).transpose()
    }

    /// Those of a package that has its own copy of the runtime.
    pub fn bindings(&self, library: &LibraryFile<'_>) -> anyhow::Result<Bindings<'_>> {
        let (offsets, declared): (Vec<_>, Vec<_>) = self.declared.iter().cloned().unzip();
        let locate = |at: usize, why| self.source.error(offsets[at], why);
        Ok(Bindings {
            module: &self.module,
            runtime: "._tch_xpu",
            check: None,
            signatures: bindings::signatures(&library.images[0], &declared, locate)?,
        })
    }
}
