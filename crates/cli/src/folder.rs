//! A folder that a command makes whole or not at all, and never over what is there.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

/// A folder that is empty, or does not exist.
pub struct Vacant {
    pub path: PathBuf,
    /// As the user named it.
    given: PathBuf,
}

impl Vacant {
    pub fn new(given: &Path) -> anyhow::Result<Self> {
        let path = std::path::absolute(given).context("the folder's name is empty")?;
        let is_empty = fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            is_empty || fs::symlink_metadata(&path).is_err(),
            "{} exists and is not an empty folder",
            given.display()
        );
        let given = given.to_owned();
        Ok(Self { path, given })
    }

    /// Has `write` put the files aside, and then moves them in, so that a full disk leaves no half.
    /// The folder itself is kept, since it may be someone's working folder.
    pub fn fill(&self, write: impl FnOnce(&Path) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let fill = || {
            fs::create_dir_all(&self.path)?;
            let aside = tempfile::tempdir_in(&self.path)?;
            write(aside.path())?;
            let names = fs::read_dir(&aside)?.map(|entry| entry.map(|entry| entry.file_name()));
            for name in names.collect::<Result<Vec<_>, _>>()? {
                fs::rename(aside.path().join(&name), self.path.join(&name))?;
            }
            anyhow::Ok(())
        };
        fill().with_context(|| format!("cannot create {}", self.given.display()))
    }
}
