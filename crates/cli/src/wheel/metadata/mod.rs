//! From the `[project]` table to a wheel's core metadata.

mod dynamic;
mod license;
mod names;
mod table;

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use pep508_rs::pep440_rs::{Version, VersionSpecifiers};
use regex::Regex;
use toml::{Spanned, Value};

pub use table::Table;
use table::{Document, Person, Text, line, normalized};

use super::archive::Files;
use super::project::Project;
use super::requirement;
use super::source::Source;
use super::tree::Tree;

/// The extension's stable ABI starts at Python 3.10.
const FIRST_MINOR: u64 = 10;

/// It displays as the contents of `METADATA`.
#[derive(Clone, Default)]
pub struct Metadata {
    /// `name-version`, as file names have it.
    pub stem: String,
    fields: Vec<(String, String)>,
    description: Option<String>,
    /// The other files of `.dist-info`.
    pub files: Files,
    /// The project's files that it was made from.
    pub inputs: Vec<Spanned<PathBuf>>,
}

/// Metadata in the making.
struct Writer<'a> {
    project: &'a Project,
    table: &'a Table,
    source: &'a Source,
    tree: &'a Tree,
    metadata: Metadata,
}

impl Metadata {
    pub fn of(project: &Project, tree: &Tree) -> anyhow::Result<Self> {
        let (table, source) = (&project.about, &project.source);
        let mut writer = Writer {
            project,
            table,
            source,
            tree,
            metadata: Self::default(),
        };
        writer.check_dynamic()?;
        let version = writer.version()?;
        writer.metadata.stem = format!("{}-{version}", table.distribution(source)?);
        // Not every index takes the later one yet.
        let has_imports = table.import_names.is_some() || !table.import_namespaces.is_empty();
        writer.field("Metadata-Version", if has_imports { "2.5" } else { "2.4" });
        writer.field("Name", table.name.as_ref());
        writer.field("Version", version);
        writer.texts()?;
        writer.license()?;
        writer.people("Author", &table.authors)?;
        writer.people("Maintainer", &table.maintainers)?;
        writer.python()?;
        writer.requirements()?;
        writer.import_names()?;
        writer.entry_points()?;
        table
            .readme
            .iter()
            .try_for_each(|readme| writer.readme(readme))?;
        Ok(writer.metadata)
    }

    pub fn add(&mut self, name: &str, value: &str) {
        self.fields.push((name.to_owned(), value.to_owned()));
    }

    /// The value of the first field of this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.fields.iter().find(|(other, _)| other == name);
        found.map(|(_, value)| value.as_str())
    }

    /// `path` starts at the folder of licences.
    pub fn add_license(&mut self, path: &str, contents: Vec<u8>) {
        // The field promises UTF-8.
        let is_text = str::from_utf8(&contents).is_ok();
        if self
            .files
            .insert(format!("licenses/{path}"), contents)
            .is_none()
            && is_text
        {
            self.add("License-File", path);
        }
    }
}

impl Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, value) in &self.fields {
            writeln!(f, "{name}: {value}")?;
        }
        self.description
            .iter()
            .try_for_each(|text| write!(f, "\n{text}"))
    }
}

impl Writer<'_> {
    fn field(&mut self, name: &str, value: impl Display) {
        let value = value.to_string();
        if !value.is_empty() {
            self.metadata.add(name, &value);
        }
    }

    /// The text of a file that `setting` names.
    fn read<T>(&mut self, setting: &Spanned<T>, file: &str) -> anyhow::Result<String> {
        let path = self.tree.resolve(Path::new(file));
        let path = path.map_err(|error| self.source.at(setting, format!("{error:#}")))?;
        let text = fs::read_to_string(&path);
        let text = text.map_err(|error| {
            self.source
                .at(setting, format!("cannot read {file}: {error}"))
        })?;
        self.metadata
            .inputs
            .push(Spanned::new(setting.span(), file.into()));
        Ok(text)
    }

    fn contents<T>(&mut self, setting: &Spanned<T>, document: &Document) -> anyhow::Result<String> {
        let text = match &document.file {
            Some(file) => self.read(setting, file)?,
            None => document.text.clone().unwrap_or_default(),
        };
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    fn texts(&mut self) -> anyhow::Result<()> {
        let Self { table, source, .. } = *self;
        for (name, values) in [
            ("Summary", table.description.as_slice()),
            ("Classifier", &table.classifiers),
        ] {
            for value in values {
                self.field(name, line(source, value)?);
            }
        }
        // These fields are cut at a comma, and have no escape. Unicode takes the wide one for the same.
        let item = |text: &Text| anyhow::Ok(line(source, text)?.replace(',', "\u{ff0c}"));
        let keywords: anyhow::Result<Vec<_>> = table.keywords.iter().map(item).collect();
        self.field("Keywords", keywords?.join(","));
        let mut labels = BTreeSet::new();
        for (label, url) in &table.urls {
            requirement::refuse_secret(url, source)?;
            ensure!(
                labels.insert(item(label)?),
                source.at(label, "another URL has this label")
            );
            self.field(
                "Project-URL",
                format!("{}, {}", item(label)?, line(source, url)?),
            );
        }
        Ok(())
    }

    fn people(&mut self, role: &str, people: &[Person]) -> anyhow::Result<()> {
        let (mut names, mut emails) = (Vec::new(), Vec::new());
        for Person { name, email } in people {
            let [name, email] =
                [name, email].map(|it| it.as_ref().map(|it| line(self.source, it)).transpose());
            match (name?, email?) {
                (Some(name), Some(email)) => emails.push(format!("{} <{email}>", quoted(name))),
                (name, email) => {
                    names.extend(name);
                    emails.extend(email.map(str::to_owned));
                }
            }
        }
        self.field(role, names.join(", "));
        self.field(&format!("{role}-email"), emails.join(", "));
        Ok(())
    }

    /// The project's range, cut down to what the wheel's tag allows.
    fn python(&mut self) -> anyhow::Result<()> {
        let mut bounds = vec![format!(">=3.{FIRST_MINOR}")];
        if let Some(written) = &self.table.requires_python {
            let text = line(self.source, written)?.trim_matches([',', ' ']);
            let range: VersionSpecifiers = text
                .parse()
                .map_err(|error| self.source.at(written, error))?;
            let allows = |(major, minor)| {
                (0..100).any(|patch| range.contains(&Version::new([major, minor, patch])))
            };
            let message =
                format!("the wheel needs Python 3.{FIRST_MINOR} or later, which this excludes");
            ensure!(
                (FIRST_MINOR..100).any(|minor| allows((3, minor))),
                self.source.at(written, message)
            );
            if !(0..FIRST_MINOR)
                .map(|minor| (3, minor))
                .chain([(2, 7)])
                .any(allows)
            {
                bounds.clear();
            }
            bounds.extend((!text.is_empty()).then(|| text.to_owned()));
        }
        self.field("Requires-Python", bounds.join(","));
        Ok(())
    }

    fn requirements(&mut self) -> anyhow::Result<()> {
        let Self { table, source, .. } = *self;
        let checked = |written| {
            requirement::refuse_secret(written, source)?;
            let text = line(source, written)?;
            requirement::parse(text).map_err(|why| source.at(written, why))?;
            anyhow::Ok(text)
        };
        for written in &table.dependencies {
            self.field("Requires-Dist", checked(written)?);
        }
        for (extra, requirements) in &table.optional_dependencies {
            let extra = normalized(source, extra)?;
            self.field("Provides-Extra", &extra);
            for written in requirements {
                let marked = requirement::with_extra(checked(written)?, extra.as_ref());
                self.field(
                    "Requires-Dist",
                    marked.map_err(|why| source.at(written, why))?,
                );
            }
        }
        Ok(())
    }

    fn readme(&mut self, readme: &Spanned<Value>) -> anyhow::Result<()> {
        const TYPE: &str = r#"^(?i:text/(plain|x-rst|markdown))( *; *((?i:charset="?utf-8"?)|(?i:variant)="?(GFM|CommonMark)"?))*$"#;
        let document = match readme.as_ref().as_str() {
            Some(file) => Document {
                file: Some(file.to_owned()),
                ..Document::default()
            },
            None => Document::of(readme, self.source)?,
        };
        let name = document.file.as_deref().unwrap_or_default().to_lowercase();
        let kind = document.content_type.as_deref().map(str::trim);
        let kind = kind.unwrap_or(match name.rsplit('.').next() {
            Some("md") => "text/markdown",
            Some("rst") => "text/x-rst",
            _ => "text/plain",
        });
        let wanted = "text/markdown, text/x-rst or text/plain, in UTF-8";
        ensure!(
            Regex::new(TYPE)?.is_match(kind) && kind.matches('"').count() % 2 == 0,
            self.source.at(
                readme,
                format!("wanted the content type {wanted}, found {kind:?}")
            )
        );
        self.field("Description-Content-Type", kind);
        self.metadata.description = Some(self.contents(readme, &document)?);
        Ok(())
    }
}

/// A name as it stands before an e-mail address.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
}
