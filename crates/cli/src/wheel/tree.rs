//! Which of a project's files may be published.
//!
//! Hidden files, build products and whatever git would ignore stay behind, unless a setting names
//! them. A link counts as what it leads to, which must lie in the project.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

/// Left out at the top of a project.
const BUILT: [&str; 4] = ["build", "dist", "target", "PKG-INFO"];

/// A project's folder.
#[derive(Clone)]
pub struct Tree {
    root: PathBuf,
    /// Where the results go.
    output: Option<PathBuf>,
    /// How the names of this project's own archives begin.
    stem: String,
}

/// Whether a path stays in the folder that it starts from, if it meets no link.
pub fn stays_inside(path: &Path) -> bool {
    let mut parts = path.components();
    parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

impl Tree {
    pub fn new(dir: &Path, output: Option<&Path>, distribution: &str) -> anyhow::Result<Self> {
        Ok(Self {
            root: real(dir)?,
            output: output.and_then(|folder| folder.canonicalize().ok()),
            stem: format!("{distribution}-"),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The files that a pattern such as `licenses/**/*.txt` names, by their paths in the project.
    pub fn matches(&self, pattern: &str) -> anyhow::Result<Vec<PathBuf>> {
        if self.root.join(pattern).is_file() {
            return Ok(vec![pattern.into()]);
        }
        let root = glob::Pattern::escape(&self.root.to_string_lossy());
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        // To the library, `**` alone is the folders.
        let rest = if pattern.ends_with("**") { "/*" } else { "" };
        let found = glob::glob_with(&format!("{root}/{pattern}{rest}"), options);
        let found = found.map_err(|error| anyhow!("{pattern} is no pattern: {}", error.msg))?;
        let is_own = |path: &PathBuf| {
            let mut inside = path.ancestors().take_while(|above| *above != self.root);
            path.is_file() && !inside.any(|above| self.is_made(above))
        };
        let files = found.flatten().filter(is_own);
        files
            .map(|path| Ok(path.strip_prefix(&self.root)?.to_owned()))
            .collect()
    }

    /// Where a path of the settings leads. It may leave the project only if it says so itself.
    pub fn resolve(&self, named: &Path) -> anyhow::Result<PathBuf> {
        match stays_inside(named) {
            true => follow(&self.root.join(named), &self.root),
            false => real(&self.root.join(named)),
        }
    }

    /// The files below a folder of the settings, by their paths in it.
    pub fn files(&self, named: &Path) -> anyhow::Result<BTreeSet<PathBuf>> {
        let folder = self.resolve(named)?;
        let bound = [&folder, &self.root][usize::from(folder.starts_with(&self.root))];
        self.walk(&folder, bound, &[])
    }

    /// `links` are those that led to `folder`.
    fn walk(
        &self,
        folder: &Path,
        bound: &Path,
        links: &[&Path],
    ) -> anyhow::Result<BTreeSet<PathBuf>> {
        let tree = self.clone();
        let mut walk = ignore::WalkBuilder::new(folder);
        // In a repository, the ignore files above it do not count. Outside one, they all do.
        walk.require_git(folder.ancestors().any(|dir| dir.join(".git").exists()))
            .filter_entry(move |entry| !tree.is_made(entry.path()));
        let mut files = BTreeSet::new();
        for entry in walk.build() {
            let entry = entry?;
            let (path, name) = (entry.path(), entry.path().strip_prefix(folder)?);
            let target = follow(path, bound)?;
            if target.is_file() {
                files.insert(name.to_owned());
            } else if target.is_dir() && entry.path_is_symlink() {
                ensure!(
                    !links.contains(&path),
                    "the link {} leads back to itself",
                    path.display()
                );
                let inner = self.walk(&target, bound, &[links, &[path]].concat())?;
                files.extend(inner.iter().map(|rest| name.join(rest)));
            }
        }
        Ok(files)
    }

    /// Whether a tool made it.
    fn is_made(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let ends = |end: &&str| name.ends_with(end);
        BUILT.iter().any(|name| path == self.root.join(name))
            || (name.starts_with(&self.stem)
                && [".whl", ".tar.gz", "-variants.json"].iter().any(ends))
            || name.ends_with(".egg-info")
            || path.ends_with("compile_commands.json")
            || path.ends_with("__pycache__")
            || path.join("pyvenv.cfg").exists()
            || self.output.as_deref() == Some(path)
    }
}

fn real(path: &Path) -> anyhow::Result<PathBuf> {
    (path.canonicalize()).with_context(|| format!("cannot read {}", path.display()))
}

fn follow(path: &Path, bound: &Path) -> anyhow::Result<PathBuf> {
    let target = real(path)?;
    ensure!(
        target.starts_with(bound),
        "{} leads out of the project, to {}\n  fix: copy in what you want to publish, or have git \
         ignore the link",
        path.display(),
        target.display()
    );
    Ok(target)
}
