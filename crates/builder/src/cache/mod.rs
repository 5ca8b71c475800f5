//! The build cache: runs a command unless an equal one has run before.
//!
//! ```text
//! build-1/steps/KEY/ENTRY/   KEY hashes the command; an ENTRY holds its outputs for one state
//!                            of the headers it read
//! build-1/files/HASH/        files that tch-xpu supplies, such as its headers
//! build-1/facts/HASH         what a tool answered
//! build-1/work/              commands in progress
//! ```
//!
//! Everything appears by rename and is verified when read, so any part may be deleted or damaged.

mod depfile;
mod entry;
mod runner;
mod step;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tch_xpu_abi::cache;

pub(crate) use runner::Runner;
pub(crate) use step::{Artifact, Step};

use crate::env::{Env, Host};
use crate::error::{Error, OnFile, Result};
use crate::files;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const KEEP_UNUSED: Duration = Duration::from_secs(30 * DAY.as_secs());
/// The file whose time says when its folder was last used.
const USED: &str = "used";

#[derive(Clone, Debug)]
pub(crate) struct Cache {
    pub root: PathBuf,
}

impl Cache {
    pub fn open(env: &Env) -> Result<Self> {
        let root = cache::root(env.host == Host::Windows, |name| env.path(name));
        // Sandboxed builds can write only to their output folder.
        let out_dir = (env.path("OUT_DIR")).filter(|_| env.get(cache::VARIABLE).is_none());
        let places = [root, out_dir.map(|dir| dir.join("tch-xpu"))];
        let mut problem = "there is no home folder".to_owned();
        for place in places.into_iter().flatten() {
            let cache = Self {
                root: place.join(cache::BUILDS),
            };
            match cache.work_dir() {
                Ok(_) => return Ok(cache),
                Err(error) => problem = error.to_string(),
            }
        }
        Err(Error::toolchain(
            format!("the build cache cannot be used: {problem}"),
            "set TCH_XPU_CACHE to a folder you can write to",
        ))
    }

    /// An empty folder on the cache's file system, deleted when dropped.
    pub fn work_dir(&self) -> Result<tempfile::TempDir> {
        let work = self.root.join("work");
        fs::create_dir_all(&work).on("create", &work)?;
        tempfile::Builder::new()
            .prefix("w")
            .tempdir_in(&work)
            .on("write to", &work)
    }

    /// `ask`'s answer, remembered under `question`. Failures are not remembered.
    pub fn fact<E>(
        &self,
        question: &str,
        ask: impl FnOnce() -> Result<String, E>,
    ) -> Result<String, E> {
        let path = self
            .root
            .join("facts")
            .join(files::digest_bytes(question.as_bytes()));
        let stored = fs::read_to_string(&path).unwrap_or_default();
        if let Some((digest, answer)) = stored.split_once('\n')
            && digest == files::digest_bytes(answer.as_bytes())
        {
            return Ok(answer.to_owned());
        }
        let answer = ask()?;
        let stored = format!("{}\n{answer}", files::digest_bytes(answer.as_bytes()));
        // If it cannot be stored, the question is asked again next time.
        let _ = files::replace(&path, stored.as_bytes());
        Ok(answer)
    }

    /// A folder with these files, given as (relative path, contents).
    pub fn unpack(&self, contents: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Result<PathBuf> {
        let listing: Vec<_> = contents
            .iter()
            .map(|(name, bytes)| (name.as_ref(), files::digest_bytes(bytes.as_ref())))
            .collect();
        let dir = self.claim("files", &format!("{listing:?}"))?.join("d");
        for (name, bytes) in contents {
            files::replace(&dir.join(name), bytes.as_ref())?;
        }
        Ok(dir)
    }

    /// Keeps a copy of a source, for checked mode to quote. Returns its digest.
    pub fn keep_source(&self, text: &[u8]) -> Result<String> {
        let digest = files::digest_bytes(text);
        let path = cache::source_copy(&self.root, &digest);
        files::replace(&path, text)?;
        mark_used(&path.with_file_name(""));
        Ok(digest)
    }

    /// The folder for `key` on a shelf, marked as just used.
    pub fn claim(&self, shelf: &str, key: &str) -> Result<PathBuf> {
        let dir = self
            .root
            .join(shelf)
            .join(files::digest_bytes(key.as_bytes()));
        fs::create_dir_all(&dir).on("create", &dir)?;
        mark_used(&dir);
        Ok(dir)
    }

    /// Once a day, deletes what killed builds left and what no build has used for a month.
    pub fn prune(&self) {
        if self.root.join(USED).exists() && !unused_for(&self.root, DAY) {
            return;
        }
        mark_used(&self.root);
        let shelf = |name| files::list(&self.root.join(name));
        let entries = shelf("steps")
            .into_iter()
            .flat_map(|step| files::list(&step));
        let (reusable, single_use): (Vec<_>, Vec<_>) =
            entries.partition(|dir| dir.join(entry::INDEX).exists());
        let kept = [reusable, shelf("steps"), shelf("files")]
            .concat()
            .into_iter()
            .map(|dir| (dir, KEEP_UNUSED));
        let left = [single_use, shelf("work")]
            .concat()
            .into_iter()
            .map(|dir| (dir, DAY));
        for (dir, limit) in kept.chain(left) {
            if dir.is_dir() && unused_for(&dir, limit) {
                // Whatever stays is tried again tomorrow.
                let _ = fs::remove_dir_all(dir);
            }
        }
    }
}

/// A folder in the build cache with these files, given as (relative path, contents).
pub fn keep(contents: &[(&str, &[u8])]) -> Result<PathBuf> {
    Cache::open(&Env::current())?.unpack(contents)
}

fn mark_used(dir: &Path) {
    // At worst the folder is pruned early and made again.
    let _ = File::create(dir.join(USED)).and_then(|file| file.set_modified(SystemTime::now()));
}

fn unused_for(dir: &Path, limit: Duration) -> bool {
    let used = fs::metadata(dir.join(USED)).or_else(|_| fs::metadata(dir));
    let age = used
        .ok()
        .and_then(|meta| meta.modified().ok()?.elapsed().ok());
    age.is_some_and(|age| age > limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_deletes_only_what_is_old() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache {
            root: root.path().to_owned(),
        };
        let aged = |shelf, days: u32| {
            let dir = cache.claim(shelf, &days.to_string()).unwrap();
            let marker = File::create(dir.join(USED)).unwrap();
            marker.set_modified(SystemTime::now() - DAY * days).unwrap();
            dir
        };
        let dirs = [
            aged("steps", 29),
            aged("steps", 31),
            aged("work", 0),
            aged("work", 2),
        ];
        cache.prune();
        assert_eq!(dirs.map(|dir| dir.exists()), [true, false, true, false]);
    }
}
