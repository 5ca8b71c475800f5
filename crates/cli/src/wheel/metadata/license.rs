//! A project's licence and its files.

use std::path::{MAIN_SEPARATOR, Path};

use anyhow::ensure;
use itertools::Itertools;
use spdx::identifiers::{EXCEPTIONS, LICENSES};
use toml::Spanned;

use super::Writer;
use super::table::{Document, is_break, line};

/// For a project without `license-files`.
const USUAL_FILES: [&str; 3] = ["LICEN[CS]E*", "COPYING*", "NOTICE*"];

impl Writer<'_> {
    pub(super) fn license(&mut self) -> anyhow::Result<()> {
        let Self {
            table,
            source,
            tree,
            ..
        } = *self;
        if let Some(license) = &table.license {
            if let Some(written) = license.as_ref().as_str() {
                let expression = license_expression(written.trim());
                self.field(
                    "License-Expression",
                    expression.map_err(|why| source.at(license, why))?,
                );
            } else {
                let document = Document::of(license, source)?;
                let text = self.contents(license, &document)?;
                // An indented line continues its field.
                let lines = text.trim().lines().map(|line| line.replace(is_break, " "));
                self.field("License", Vec::from_iter(lines).join("\n        "));
                if let Some(file) = &document.file {
                    // A wheel has no place for a folder above the project.
                    let file = file.trim_start_matches("./");
                    let name = Path::new(file).file_name().and_then(|name| name.to_str());
                    let name = name.filter(|_| !is_allowed(file)).unwrap_or(file);
                    self.add_file(license, file, name)?;
                }
            }
        }
        let usual = USUAL_FILES.map(|pattern| Spanned::new(table.name.span(), pattern.to_owned()));
        for written in table.license_files.as_deref().unwrap_or(&usual) {
            let pattern = line(source, written)?.trim_start_matches("./");
            ensure!(
                is_allowed(&pattern.replace('*', "x")),
                source.at(written, WANTED)
            );
            let files = tree
                .matches(pattern)
                .map_err(|error| source.at(written, error))?;
            ensure!(
                !files.is_empty() || table.license_files.is_none(),
                source.at(written, format!("no file matches {pattern}"))
            );
            for file in files {
                let file = file.to_string_lossy().replace(MAIN_SEPARATOR, "/");
                self.add_file(written, &file, &file)?;
            }
        }
        Ok(())
    }

    fn add_file<T>(&mut self, setting: &Spanned<T>, file: &str, name: &str) -> anyhow::Result<()> {
        ensure!(
            is_allowed(name),
            self.source.at(setting, format!("{WANTED}, found {name:?}"))
        );
        let text = self.read(setting, file)?;
        self.metadata.add_license(name, text.into());
        Ok(())
    }
}

const WANTED: &str = "wanted a path inside the project, with `/` between its parts and no `..`";

/// Whether the field `License-File` can hold it.
fn is_allowed(path: &str) -> bool {
    let is_plain = |part: &str| !["", "."].contains(&part) && !part.contains(['\\', '*', ':']);
    !path.contains("..") && !path.contains(is_break) && path.split('/').all(is_plain)
}

/// An SPDX expression in its proper letter case. Packaging takes any case, and the parser only that.
fn license_expression(written: &str) -> Result<String, String> {
    let words = LICENSES.iter().map(|license| license.name);
    let words = words.chain(EXCEPTIONS.iter().map(|exception| exception.name));
    let words = words.chain(["AND", "OR", "WITH"]);
    let mut expression = String::new();
    for piece in written.split_inclusive([' ', '(', ')', '+']) {
        let word = piece.trim_end_matches([' ', '(', ')', '+']);
        let own = Some("LicenseRef-").filter(|_| word.to_lowercase().starts_with("licenseref-"));
        let known = words.clone().find(|known| known.eq_ignore_ascii_case(word));
        let start = known.or(own).unwrap_or_default();
        expression.extend([start, &piece[start.len()..]]);
    }
    let mode = spdx::ParseMode {
        allow_deprecated: true,
        allow_postfix_plus_on_gpl: true,
        ..spdx::ParseMode::STRICT
    };
    match spdx::Expression::parse_mode(&expression, mode) {
        // The parser also takes references to other documents, which packaging does not.
        Ok(_)
            if ["DocumentRef-", "AdditionRef-"]
                .iter()
                .any(|it| expression.contains(it)) =>
        {
            Err(format!(
                "wanted only SPDX's names and `LicenseRef-`, found {written:?}"
            ))
        }
        Ok(_) => Ok(expression.split_whitespace().join(" ")),
        Err(error) => Err(format!(
            "wanted an SPDX expression such as \"MIT OR LicenseRef-Mine\", found {written:?} ({}); \
             for free text, write `license = {{ text = {written:?} }}`",
            error.reason
        )),
    }
}
