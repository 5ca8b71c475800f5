//! Loading on Windows, which lets nobody write to a file that is loaded.

use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use libloading::os::windows::{self as win, Library};

use super::Failure;

pub fn is_loaded(path: &Path) -> bool {
    Library::open_already_loaded(path).is_ok()
}

/// # Safety
/// The library's initialisers run.
unsafe fn open(path: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller's condition.
    let load = |flags| unsafe { Library::load_with_flags(path, flags) };
    // Both look for its imports beside it. Only the first looks in the folders of
    // `os.add_dll_directory`, as PyTorch gives them, and only the second on PATH.
    load(win::LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | win::LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
        .or_else(|_| load(win::LOAD_WITH_ALTERED_SEARCH_PATH))
}

/// # Safety
/// As for [`open`].
pub unsafe fn from_file(_: &[u8], path: &Path) -> Result<Library, Failure> {
    // SAFETY: the caller's condition.
    Ok(unsafe { open(path) }?)
}

/// # Safety
/// As for [`open`].
pub unsafe fn from_memory(bytes: &[u8]) -> Result<Library, Failure> {
    // SAFETY: the caller's condition.
    Ok(unsafe { open(&stage(bytes)?) }?)
}

fn stage(bytes: &[u8]) -> io::Result<PathBuf> {
    // A loaded DLL cannot be deleted, so runs share one file for each library.
    let folder = std::env::temp_dir().join("tch-xpu");
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    let path = folder.join(format!("kernels-{:016x}.dll", hasher.finish()));
    let is_there = || std::fs::read(&path).is_ok_and(|found| found == bytes);
    if !is_there() {
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(bytes)?;
        match file.persist(&path) {
            Err(refusal) if !is_there() => return Err(refusal.error),
            _ => {}
        }
    }
    Ok(path)
}
