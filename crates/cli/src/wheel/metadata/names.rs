//! What a wheel offers by name: its import names, commands and entry points.

use std::collections::BTreeSet;

use anyhow::ensure;
use regex::Regex;

use super::Writer;
use super::table::line;
use crate::wheel::names::is_dotted;

impl Writer<'_> {
    pub(super) fn import_names(&mut self) -> anyhow::Result<()> {
        let Self {
            table,
            source,
            project,
            ..
        } = *self;
        if table.import_names.as_ref().is_some_and(Vec::is_empty) {
            self.metadata.add("Import-Name", "");
        }
        let names = table
            .import_names
            .iter()
            .flatten()
            .map(|it| ("Import-Name", it));
        let spaces = table
            .import_namespaces
            .iter()
            .map(|it| ("Import-Namespace", it));
        let mut seen = BTreeSet::new();
        for (field, written) in names.chain(spaces) {
            let text = line(source, written)?;
            let (name, option) = text.split_once(';').unwrap_or((text, "private"));
            let name = name.trim();
            let wanted = "wanted a name to import, perhaps with `; private` after it";
            ensure!(
                is_dotted(name) && option.trim() == "private",
                source.at(written, format!("{wanted}, found {text:?}"))
            );
            ensure!(
                seen.insert(name),
                source.at(written, format!("`{name}` is listed twice"))
            );
            if name.split('.').next() != Some(&project.module) {
                let has = format!(
                    "the wheel has only the package `{}`; see `module`",
                    project.module
                );
                eprintln!("warning: {}", source.at(written, has));
            }
            self.field(field, text);
        }
        Ok(())
    }

    pub(super) fn entry_points(&mut self) -> anyhow::Result<()> {
        let Self { table, source, .. } = *self;
        let mut groups = vec![
            ("console_scripts", &table.scripts),
            ("gui_scripts", &table.gui_scripts),
        ];
        let (word, commands) = (Regex::new(r"^\w[\w.+-]*$")?, groups.len());
        for (written, entries) in &table.entry_points {
            let group = line(source, written)?;
            let is_taken = groups[..commands].iter().any(|(name, _)| *name == group);
            ensure!(
                !is_taken,
                source.at(written, "list commands in `scripts` or `gui-scripts`")
            );
            ensure!(
                word.is_match(group),
                source.at(written, "wanted a group such as `my_tool.plugins`")
            );
            groups.push((group, entries));
        }
        let reference = Regex::new(r"^([\w.]+) *(?:: *([\w.]+))? *(?:\[[\w., -]*\])?$")?;
        let mut text = String::new();
        for (index, (group, entries)) in
            groups.iter().enumerate().filter(|(_, it)| !it.1.is_empty())
        {
            text += &format!("[{group}]\n");
            for (key, value) in *entries {
                let (name, target, is_command) =
                    (line(source, key)?, line(source, value)?, index < commands);
                // A command's name becomes a file's.
                let is_name = word.is_match(name)
                    || !(is_command
                        || name.is_empty()
                        || name.contains('=')
                        || name.starts_with(['[', '#', ';']));
                ensure!(
                    is_name,
                    source.at(key, format!("{name:?} cannot name an entry point"))
                );
                let is_valid = reference.captures(target).is_some_and(|parts| {
                    is_dotted(&parts[1])
                        && parts
                            .get(2)
                            .map_or(!is_command, |it| is_dotted(it.as_str()))
                });
                ensure!(
                    is_valid,
                    source.at(
                        value,
                        format!("wanted \"module:function\", found {target:?}")
                    )
                );
                text += &format!("{name} = {target}\n");
            }
        }
        if !text.is_empty() {
            self.metadata
                .files
                .insert("entry_points.txt".into(), text.into());
        }
        Ok(())
    }
}
