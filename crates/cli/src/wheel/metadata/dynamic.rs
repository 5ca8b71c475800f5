//! The keys that `dynamic` leaves to the build. None of the project's code is run for them.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{bail, ensure};
use pep508_rs::pep440_rs::Version;
use regex::Regex;
use toml::Value;

use super::Writer;
use super::table::Text;

/// Each key that may be dynamic, and what `setup.py` calls it.
const KEYS: [(&str, &str); 18] = [
    ("version", "version"),
    ("authors", "author"),
    ("classifiers", "classifiers"),
    ("dependencies", "install_requires"),
    ("description", "description"),
    ("entry-points", "entry_points"),
    ("gui-scripts", "gui_scripts"),
    ("import-names", "import_names"),
    ("import-namespaces", "import_namespaces"),
    ("keywords", "keywords"),
    ("license", "license"),
    ("license-files", "license_files"),
    ("maintainers", "maintainer"),
    ("optional-dependencies", "extras_require"),
    ("readme", "long_description"),
    ("requires-python", "python_requires"),
    ("scripts", "console_scripts"),
    ("urls", "project_urls"),
];

/// Where a project names the file with its version: for us, and for the backend that it came from.
const VERSION_FILES: [&str; 4] = [
    "tool.tch-xpu.version-file",
    "tool.setuptools.dynamic.version.file",
    "tool.hatch.version.path",
    "tool.scikit-build.metadata.version.input",
];
const VERSION_ATTRIBUTE: &str = "tool.setuptools.dynamic.version.attr";
/// Builds without a repository already set this for setuptools-scm.
const OVERRIDE: &str = "SETUPTOOLS_SCM_PRETEND_VERSION";

impl Writer<'_> {
    /// Refuses a key whose value only another backend could work out, since it would be lost.
    pub(super) fn check_dynamic(&self) -> anyhow::Result<()> {
        let read = |name| fs::read_to_string(self.tree.root().join(name)).unwrap_or_default();
        let scripts = read("setup.py") + &read("setup.cfg");
        for written in &self.table.dynamic {
            let (key, at) = (written.as_ref(), |message: String| {
                self.source.at(written, message)
            });
            let Some((_, keyword)) = KEYS.iter().find(|(known, _)| known == key) else {
                bail!(at(format!(
                    "wanted a key of [project] other than `name`, found `{key}`"
                )));
            };
            let has = |table: &str| self.source.get(&format!("{table}.{key}")).is_some();
            ensure!(
                !has("project"),
                at(format!("`{key}` has a value too; remove one of them"))
            );
            if key == "version" {
                continue;
            }
            let is_computed = has("tool.setuptools.dynamic")
                || has("tool.scikit-build.metadata")
                || Regex::new(&format!(r#"\b{keyword}["']?\s*[=:]"#))?.is_match(&scripts);
            let fix = "write it in [project], and take it out of `dynamic`";
            ensure!(
                !is_computed,
                at(format!(
                    "only the project's old backend can work out `{key}`; {fix}"
                ))
            );
            eprintln!(
                "warning: {}",
                at(format!(
                    "nothing gives `{key}`, so the wheel has none of it"
                ))
            );
        }
        Ok(())
    }

    pub(super) fn version(&mut self) -> anyhow::Result<Version> {
        let Self { table, source, .. } = *self;
        let dynamic = table.dynamic.iter().find(|key| key.as_ref() == "version");
        let (text, setting) = match (&table.version, dynamic) {
            (Some(version), _) => (version.as_ref().clone(), version),
            (None, Some(key)) => (self.dynamic_version(key)?, key),
            (None, None) => bail!(source.at(
                &table.name,
                "the project needs a `version`, or `dynamic = [\"version\"]`"
            )),
        };
        text.parse().map_err(|error| {
            source.at(setting, format!("the version {text:?} is invalid: {error}"))
        })
    }

    fn dynamic_version(&mut self, key: &Text) -> anyhow::Result<String> {
        if let Some((file, variable)) = self.version_file() {
            let text = self.read(key, &file)?;
            let text = text.trim_start_matches('\u{feff}').trim();
            let assignment = format!(
                r#"(?m)^\s*(?:\w+\s*=\s*)*(?:{variable})\s*(?::[^=\n]*)?=(?:\s*\w+\s*=)*\s*["']([^"'\n]+)["']"#
            );
            let found = Regex::new(&assignment)?.captures(text);
            ensure!(
                found.is_some() || !text.contains(char::is_whitespace),
                self.source.at(key, format!("wanted a version alone in {file}, or a line such as `__version__ = \"1.0\"`"))
            );
            return Ok(found.as_ref().map_or(text, |parts| &parts[1]).to_owned());
        }
        let root = self.tree.root();
        let archived = fs::read_to_string(root.join("PKG-INFO")).unwrap_or_default();
        let archived = archived
            .lines()
            .find_map(|line| line.strip_prefix("Version: "));
        let given = env::var(OVERRIDE).ok().filter(|it| !it.is_empty());
        let fix = "tag a commit, as in `git tag v1.0`, or set `version-file` in [tool.tch-xpu]";
        (given
            .or(archived.map(str::to_owned))
            .map_or_else(|| from_git(root), Ok))
        .map_err(|why| {
            self.source.at(
                key,
                format!("no git tag gives the version: {why}\n  fix: {fix}"),
            )
        })
    }

    /// The file, and a pattern for the name that it gives the version.
    fn version_file(&self) -> Option<(String, String)> {
        let text = |key| match self.source.get(key)? {
            Value::Array(files) => files.first()?.as_str(),
            other => other.as_str(),
        };
        if let Some(file) = VERSION_FILES.into_iter().find_map(text) {
            return Some((file.to_owned(), "__version__|version|VERSION".to_owned()));
        }
        let (module, variable) = text(VERSION_ATTRIBUTE)?.rsplit_once('.')?;
        let module = module.replace('.', "/");
        let own = self
            .project
            .settings
            .python
            .as_ref()
            .and_then(|it| it.as_ref().parent()?.to_str());
        let folders = own.into_iter().chain(["", "src", "python"]);
        let files = folders.flat_map(|folder| {
            ["/__init__.py", ".py"].map(|end| Path::new(folder).join(format!("{module}{end}")))
        });
        let files = Vec::from_iter(files);
        let file = files
            .iter()
            .find(|file| self.tree.root().join(file).is_file());
        Some((
            file.unwrap_or(&files[0]).to_str()?.to_owned(),
            regex::escape(variable),
        ))
    }
}

fn from_git(root: &Path) -> Result<String, String> {
    let mut git = Command::new("git");
    git.args([
        "describe",
        "--tags",
        "--long",
        "--dirty",
        "--match=*[0-9].[0-9]*",
        "--match=v[0-9]*",
    ]);
    let output = git
        .current_dir(root)
        .output()
        .map_err(|error| format!("cannot run git: {error}"))?;
    let [said, complaint] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if !output.status.success() {
        return Err(complaint.lines().next().unwrap_or_default().to_owned());
    }
    after_tag(said.trim()).ok_or_else(|| format!("`git describe` gives {}", said.trim()))
}

/// The version for `TAG-DISTANCE-gHASH[-dirty]`. Past the tag, it leads up to the next release.
fn after_tag(description: &str) -> Option<String> {
    let form = Regex::new(r"^(?:.*?[-/_])??([vV]?\d+(?:\.\d.*)?)-(\d+)-(g\w+)(-dirty)?$").ok()?;
    let parts = form.captures(description)?;
    let (version, distance) = (
        parts[1].parse::<Version>().ok()?,
        parts[2].parse::<u64>().ok()?,
    );
    let dirty = parts.get(4).map_or("", |_| ".dirty");
    if distance == 0 && dirty.is_empty() {
        return Some(version.to_string());
    }
    let (dev, base) = (
        version.dev(),
        version.without_local().with_dev(None).to_string(),
    );
    let head = base.trim_end_matches(|c: char| c.is_ascii_digit());
    let last = base[head.len()..]
        .parse::<u64>()
        .ok()?
        .checked_add(dev.is_none().into())?;
    let dev = dev.unwrap_or(0).checked_add(distance)?;
    Some(format!("{head}{last}.dev{dev}+{}{dirty}", &parts[3]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_tag_gives_its_version_or_one_before_the_next() {
        for (description, version) in [
            ("v1.2.3-0-gabc", "1.2.3"),
            ("v2-0-gabc", "2"),
            ("xe2-kernels-1.2-rc1-0-gabc", "1.2rc1"),
            ("release/v0.9-4-gabc", "0.10.dev4+gabc"),
            ("1.0rc1-0-gabc-dirty", "1.0rc2.dev0+gabc.dirty"),
            ("1.0.dev2+xpu-3-gabc", "1.0.dev5+gabc"),
        ] {
            assert_eq!(super::after_tag(description).as_deref(), Some(version));
        }
        assert_eq!(super::after_tag("1.0-final-0-gabc"), None);
    }
}
