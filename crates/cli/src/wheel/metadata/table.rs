//! The table `[project]`, by PEP 621, 639 and 794.

use std::collections::BTreeMap;

use anyhow::ensure;
use pep508_rs::PackageName;
use serde::Deserialize;
use toml::{Spanned, Value};

use crate::wheel::source::Source;

pub type Text = Spanned<String>;
pub type Texts = BTreeMap<Text, Text>;

/// A key that would be left out of the wheel is refused.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Table {
    pub name: Text,
    pub version: Option<Text>,
    pub description: Option<Text>,
    /// A file's name, or a [`Document`].
    pub readme: Option<Spanned<Value>>,
    pub requires_python: Option<Text>,
    /// An expression, or a [`Document`].
    pub license: Option<Spanned<Value>>,
    pub license_files: Option<Vec<Text>>,
    #[serde(default)]
    pub authors: Vec<Person>,
    #[serde(default)]
    pub maintainers: Vec<Person>,
    #[serde(default)]
    pub keywords: Vec<Text>,
    #[serde(default)]
    pub classifiers: Vec<Text>,
    #[serde(default)]
    pub urls: Texts,
    #[serde(default)]
    pub scripts: Texts,
    #[serde(default)]
    pub gui_scripts: Texts,
    #[serde(default)]
    pub entry_points: BTreeMap<Text, Texts>,
    #[serde(default)]
    pub dependencies: Vec<Text>,
    #[serde(default)]
    pub optional_dependencies: BTreeMap<Text, Vec<Text>>,
    pub import_names: Option<Vec<Text>>,
    #[serde(default)]
    pub import_namespaces: Vec<Text>,
    #[serde(default)]
    pub dynamic: Vec<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Person {
    pub name: Option<Text>,
    pub email: Option<Text>,
}

/// A text, in place or in a file.
#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a string or a table"
)]
pub struct Document {
    pub file: Option<String>,
    pub text: Option<String>,
    pub content_type: Option<String>,
}

impl Document {
    pub fn of(value: &Spanned<Value>, source: &Source) -> anyhow::Result<Self> {
        let refusal =
            |error: toml::de::Error| source.at(value, error.message().replace(" field", " key"));
        let document: Self = value.as_ref().clone().try_into().map_err(refusal)?;
        ensure!(
            document.file.is_some() != document.text.is_some(),
            source.at(value, "wanted either `file` or `text`")
        );
        Ok(document)
    }
}

impl Table {
    /// The project's name as file names have it.
    pub fn distribution(&self, source: &Source) -> anyhow::Result<String> {
        Ok(normalized(source, &self.name)?.as_dist_info_name().into())
    }

    /// The package that `import-names` announces, if that is a single one.
    pub fn import_name(&self) -> Option<&str> {
        let [only] = self.import_names.as_deref()? else {
            return None;
        };
        let name = only.as_ref().split(';').next()?.trim();
        (!name.contains('.')).then_some(name)
    }
}

/// The normal form of the name of a project or an extra.
pub fn normalized(source: &Source, name: &Text) -> anyhow::Result<PackageName> {
    let (found, wanted) = (
        name.as_ref(),
        "a name of letters and digits, with `-`, `_` or `.` between them",
    );
    let parsed = found.parse().ok().filter(|_| !found.is_empty());
    parsed.ok_or_else(|| source.at(name, format!("wanted {wanted}, found {found:?}")))
}

/// A line break would start another field.
pub fn line<'a>(source: &Source, text: &'a Text) -> anyhow::Result<&'a str> {
    let line = text.as_ref().trim();
    ensure!(!line.contains(is_break), source.at(text, "wanted one line"));
    Ok(line)
}

pub fn is_break(c: char) -> bool {
    c.is_control() || ['\u{2028}', '\u{2029}'].contains(&c)
}
