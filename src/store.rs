//! What is slow to make, on disk: one file for each [`Key`], in a folder under `TCH_XPU_CACHE`.
//!
//! A file is its [`Shelf`]'s first line, the SHA-256 of its key and contents, and the contents.
//! Another format gets another number in both places. Files appear by rename and are verified when
//! read, so any may be damaged or deleted; and a cache that cannot be written only costs time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

const KEEP_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A folder, and the line that begins each of its files.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Shelf(&'static str, &'static [u8]);

/// Compiled code.
pub(crate) const BUNDLES: Shelf = Shelf("bundles-1", b"tch-xpu-bundle 1\n");
/// One byte each: the index of a kernel's fastest variant.
pub(crate) const TUNING: Shelf = Shelf("tuning-1", b"tch-xpu-tuning 1\n");

/// All that decides a file's contents.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key([u8; 32], &'static Shelf);

impl Key {
    /// `kind` says what is stored. The SYCL runtime is part of every key.
    pub fn new<'a>(
        shelf: &'static Shelf,
        kind: &str,
        parts: impl IntoIterator<Item = &'a [u8]>,
    ) -> Self {
        let runtime = crate::sys::sycl::runtime_path().unwrap_or_default();
        let state = fs::metadata(&runtime).map(|file| (file.len(), file.modified().ok()));
        let place = fs::canonicalize(&runtime).ok();
        let version = env!("CARGO_PKG_VERSION");
        let mut hash = Sha256::new_with_prefix(format!("{:?}", (kind, version, place, state.ok())));
        for part in parts {
            hash.update(part.len().to_le_bytes());
            hash.update(part);
        }
        Self(hash.finalize().into(), shelf)
    }

    pub fn name(self) -> String {
        self.0[..16].iter().map(|b| format!("{b:02x}")).collect()
    }

    fn header(self, contents: &[u8]) -> Vec<u8> {
        let digest = Sha256::new_with_prefix(self.0).chain_update(contents);
        [self.1.1, &digest.finalize()].concat()
    }

    /// What was stored under it, if that is whole.
    pub fn read(self) -> Option<Vec<u8>> {
        let path = self.1.folder()?.join(self.name());
        let stored = fs::read(&path).ok()?;
        let (header, contents) = stored.split_at_checked(self.1.1.len() + 32)?;
        // At worst the entry is deleted early, and made again.
        let file = File::options().append(true).open(&path);
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        (header == self.header(contents)).then(|| contents.to_vec())
    }

    pub fn write(self, contents: &[u8]) {
        let Some(folder) = self.1.folder() else {
            return;
        };
        let store = || -> io::Result<()> {
            fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&[&self.header(contents), contents].concat())?;
            file.persist(folder.join(self.name()))?;
            prune(&folder)
        };
        let _ = store();
    }
}

impl Shelf {
    fn folder(&self) -> Option<PathBuf> {
        let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
        let root =
            tch_xpu_abi::cache::root(cfg!(windows), |name| variable(name).map(PathBuf::from));
        Some(root?.join(self.0))
    }
}

/// Deletes what has not been used for a month, and so also what a killed process left.
fn prune(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        let used = entry.metadata().and_then(|file| file.modified());
        if used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > KEEP_UNUSED)) {
            // Another process may have been quicker.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}
