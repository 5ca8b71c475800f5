//! The text of a `pyproject.toml`, so that each complaint about it can name its line and key.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use tch_xpu_abi::signature::Signature;
use toml::de::DeTable;
use toml::{Spanned, Table, Value};

pub struct Source {
    pub path: PathBuf,
    text: String,
    /// Empty if the text is no TOML.
    values: Table,
}

impl Source {
    pub fn read(path: PathBuf) -> anyhow::Result<Self> {
        let text = fs::read_to_string(&path);
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        let values = text.parse().unwrap_or_default();
        Ok(Self { path, text, values })
    }

    /// The value of a key such as `tool.hatch.version`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let mut parts = key.split('.');
        let first = self.values.get(parts.next()?)?;
        parts.try_fold(first, |table, part| table.get(part))
    }

    /// An error at this byte of the file.
    pub fn error(&self, offset: usize, message: impl Display) -> anyhow::Error {
        let before = self.text.as_bytes().iter().take(offset);
        let line = before.filter(|byte| **byte == b'\n').count() + 1;
        let table = DeTable::parse(&self.text).ok();
        let key = table.and_then(|table| key_at(table.as_ref(), offset));
        let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
        anyhow!("{}, line {line}: {key}{message}", self.path.display())
    }

    /// An error about this value.
    pub fn at<T>(&self, value: &Spanned<T>, message: impl Display) -> anyhow::Error {
        self.error(value.span().start, message)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let offset = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        // The parser may report what follows from a mistake before the mistake itself.
        let (_, mistakes) = DeTable::parse_recoverable(&self.text);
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

    /// The signature in this string, and its place in the file.
    pub fn signature(&self, text: &Spanned<String>) -> anyhow::Result<(usize, Signature)> {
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

/// The dotted key that has this byte in itself or in its value.
fn key_at(table: &DeTable, offset: usize) -> Option<String> {
    table.iter().find_map(|(key, value)| {
        let name = key.get_ref().escape_debug();
        match value
            .get_ref()
            .as_table()
            .and_then(|inner| key_at(inner, offset))
        {
            Some(rest) => Some(format!("{name}.{rest}")),
            None => (key.span().contains(&offset) || value.span().contains(&offset))
                .then(|| name.to_string()),
        }
    })
}
