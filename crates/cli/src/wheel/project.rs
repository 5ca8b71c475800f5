//! Reads `pyproject.toml`. Each complaint about it names its line.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tch_xpu_abi::library::Image;
use tch_xpu_abi::manifest::Manifest;
use tch_xpu_abi::signature::Signature;
use tch_xpu_build::{Grf, Kernels};
use toml::{Spanned, Value};

use super::{metadata, names, variants};

/// The newest format of `[tool.tch-xpu]`. Every release reads all earlier ones.
const FORMAT: i64 = 1;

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
    pub build_requires: Vec<String>,
    grf: Option<Grf>,
    /// Each with its place in the file.
    declared: Vec<(usize, Signature)>,
}

/// The file's text.
pub struct Source {
    path: PathBuf,
    text: String,
}

/// `[tool.tch-xpu]`
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    #[serde(rename = "format")]
    _format: Option<i64>,
    sources: Vec<Spanned<PathBuf>>,
    #[serde(default)]
    signatures: Vec<Spanned<String>>,
    #[serde(default = "default_targets")]
    pub targets: Vec<String>,
    cpu: Option<bool>,
    grf: Option<Spanned<Value>>,
    #[serde(default)]
    defines: Vec<String>,
    #[serde(default)]
    includes: Vec<PathBuf>,
    #[serde(default)]
    flags: Vec<String>,
    #[serde(default)]
    fast_math: bool,
    #[serde(default)]
    check: bool,
    module: Option<Spanned<String>>,
    pub python: Option<Spanned<PathBuf>>,
    #[serde(default)]
    pub variants: variants::Settings,
}

/// A wheel is for other machines, so this machine's GPUs do not count.
fn default_targets() -> Vec<String> {
    ["bmg", "ptl-h", "spirv"].map(String::from).to_vec()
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
    requires: Vec<String>,
}

impl Source {
    /// An error at this byte of the file.
    pub fn error(&self, offset: usize, message: impl Display) -> anyhow::Error {
        let before = self.text.as_bytes().iter().take(offset);
        let line = before.filter(|byte| **byte == b'\n').count() + 1;
        anyhow!("{}, line {line}: {message}", self.path.display())
    }

    /// An error about this value.
    pub fn at<T>(&self, value: &Spanned<T>, message: impl Display) -> anyhow::Error {
        self.error(value.span().start, message)
    }

    fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let offset = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        // The parser may report what follows from a mistake before the mistake itself.
        let (_, mistakes) = toml::de::DeTable::parse_recoverable(&self.text);
        if let Some(first) = mistakes.into_iter().min_by_key(offset) {
            let lookalike = self.lookalike(offset(&first)).map(u32::from);
            let hint = lookalike.map(|code| format!("; retype the line's U+{code:04X} in ASCII"));
            let message = format!("{}{}", first.message(), hint.unwrap_or_default());
            return Err(self.error(offset(&first), message));
        }
        toml::from_str(&self.text)
            .map_err(|error| self.error(offset(&error), error.message().replace(" field", " key")))
    }

    /// A space or a quote that only looks like TOML's, in the line of this byte.
    fn lookalike(&self, offset: usize) -> Option<char> {
        let start = self.text.get(..offset)?.rfind('\n').map_or(0, |at| at + 1);
        let mut line = self.text[start..].lines().next()?.chars();
        line.find(|c| !c.is_ascii() && (c.is_whitespace() || "‘’“”".contains(*c)))
    }

    fn signature(&self, text: &Spanned<String>) -> anyhow::Result<(usize, Signature)> {
        let (start, written) = (text.span().start, &self.text[text.span()]);
        let parsed = text.as_ref().parse::<Signature>().map_err(|error| {
            // TOML drops a line break that follows the opening quotes.
            let dropped = written
                .trim_start_matches(['"', '\''])
                .starts_with(['\r', '\n']);
            let lines = written.split_inclusive('\n');
            let skipped = (error.line - 1 + usize::from(dropped)).min(lines.clone().count() - 1);
            let offset: usize = lines.take(skipped).map(str::len).sum();
            self.error(start + offset, format!("bad signature: {}", error.message))
        });
        Ok((start, parsed?))
    }
}

impl Project {
    pub fn read(dir: &Path) -> anyhow::Result<Self> {
        let path = dir.join("pyproject.toml");
        let needs = |what| format!("{} needs {what}. The least is:\n{EXAMPLE}", dir.display());
        ensure!(dir.is_dir(), "{} is not a folder", dir.display());
        ensure!(path.exists(), needs("a pyproject.toml"));
        let text = fs::read_to_string(&path);
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        let source = Source { path, text };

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

        if let Some(lost) =
            (settings.sources.iter()).find(|file| !dir.join(file.as_ref()).is_file())
        {
            return Err(source.at(
                lost,
                format!("there is no file {}", lost.as_ref().display()),
            ));
        }
        let mut declared: Vec<(usize, Signature)> = Vec::new();
        for text in &settings.signatures {
            let (offset, signature) = source.signature(text)?;
            if declared.iter().any(|(_, s)| s.name() == signature.name()) {
                let message = format!("`{}` has a signature already", signature.name());
                return Err(source.error(offset, message));
            }
            declared.push((offset, signature));
        }
        let grf = settings.grf.as_ref().map(|grf| {
            let text =
                (grf.as_ref().as_str()).map_or_else(|| grf.as_ref().to_string(), str::to_owned);
            text.parse::<Grf>().map_err(|error| source.at(grf, error))
        });
        let grf = grf.transpose()?;
        settings.variants.validate(&source)?;
        let distribution = about.distribution(&source)?;
        let module = (settings.module.as_ref()).map_or(distribution, |name| name.as_ref().clone());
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

    /// The build, but for its targets. Its paths start at the project's folder.
    pub fn kernels(&self) -> Kernels {
        let settings = &self.settings;
        let mut kernels = Kernels::new(&self.module);
        kernels
            .files(settings.sources.iter().map(Spanned::get_ref))
            .cpu(settings.cpu.unwrap_or(!cfg!(windows)))
            .check(settings.check)
            .fast_math(settings.fast_math);
        if let Some(grf) = self.grf {
            kernels.grf(grf);
        }
        crate::build::add_options(
            &mut kernels,
            &settings.defines,
            &settings.includes,
            &settings.flags,
        );
        kernels
    }

    /// The described kernels and the declared ones, by name.
    pub fn signatures(&self, library: &Image<'_>) -> anyhow::Result<Vec<Signature>> {
        let manifest = Manifest::parse(library.manifest)?;
        let mut all = manifest.kernels().to_vec();
        let exports = library.exports.iter().map(String::as_str);
        let plain =
            exports.filter(|name| !name.starts_with(['_', '?']) && !name.starts_with("tch_xpu_"));
        let plain = plain.collect::<Vec<_>>().join(", ");
        let plain = if plain.is_empty() { "none" } else { &plain };
        for (offset, signature) in &self.declared {
            let name = signature.name();
            if !library.exports.iter().any(|export| export == name) {
                let message = format!("wanted an `extern \"C\"` function `{name}`, found {plain}");
                return Err(self.source.error(*offset, message));
            }
            if !(manifest.confirms(signature)).map_err(|error| self.source.error(*offset, error))? {
                all.push(signature.clone());
            }
        }
        ensure!(
            !all.is_empty(),
            "no kernel has a signature: use TCH_XPU_KERNEL, or list `signatures` in {}. The \
             `extern \"C\"` functions are: {plain}",
            self.source.path.display()
        );
        all.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(all)
    }
}
