//! File operations that are safe against a kill and against other builds.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::{OnFile, Result};

/// A hash of the file's contents.
pub(crate) fn digest(path: &Path) -> Result<String> {
    Ok(digest_bytes(&fs::read(path).on("read", path)?))
}

/// 128 bits are plenty, and keep paths within Windows' limit.
pub(crate) fn digest_bytes(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}

/// Text that changes when a program or library is replaced. They are too big to hash each time.
pub(crate) fn stamp(path: &Path) -> String {
    let real = fs::canonicalize(path).ok();
    let state = fs::metadata(path)
        .ok()
        .map(|meta| (meta.len(), meta.modified().ok()));
    format!("{real:?} {state:?}")
}

/// Gives a file new contents all at once. A reader, or a process that has it mapped, sees the old
/// contents or the new, and a failure leaves the old.
///
/// A link stays, and the file that it leads to gets them. A device or a pipe is written to.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return stream(path, contents).on("write", path);
    }
    let path = &end_of_links(path).on("write", path)?;
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    let dir = path.parent().unwrap_or(path);
    fs::create_dir_all(dir).on("create", dir)?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder
        .prefix(".tch-xpu-")
        .tempfile_in(dir)
        .on("write", path)?;
    file.write_all(contents).on("write", path)?;
    file.persist(path)
        .map(drop)
        .map_err(|error| error.error)
        .on("write", path)
}

/// Unlike `canonicalize`, it also follows a link to a file that is not there yet.
fn end_of_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..40 {
        match fs::read_link(&path) {
            Ok(target) => path = path.with_file_name("").join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its links lead in a circle"))
}

fn stream(path: &Path, contents: &[u8]) -> io::Result<()> {
    // To open a pipe that has no reader is to wait for one.
    #[cfg(unix)]
    let _kept_open = {
        use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
        let kind = fs::metadata(path)?.file_type();
        if kind.is_block_device() {
            return Err(io::Error::other("it is a disk"));
        }
        match File::options()
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)
        {
            Err(error) if kind.is_fifo() && error.raw_os_error() == Some(libc::ENXIO) => {
                return Err(io::Error::other("it is a pipe that nothing reads"));
            }
            other => other?,
        }
    };
    File::options().write(true).open(path)?.write_all(contents)
}

/// Waits for a lock, which lasts until the file is dropped or the process ends in any way.
pub(crate) fn lock(path: &Path) -> Result<File> {
    lock_or_else(path, || ())
}

/// The same, and calls `waiting` first if another holds it.
pub(crate) fn lock_or_else(path: &Path, waiting: impl FnOnce()) -> Result<File> {
    let file = File::options()
        .create(true)
        .append(true)
        .read(true)
        .open(path)
        .on("create", path)?;
    match file.try_lock() {
        Ok(()) => return Ok(file),
        Err(fs::TryLockError::WouldBlock) => waiting(),
        Err(fs::TryLockError::Error(_)) => {}
    }
    match file.lock() {
        // Some network file systems have no locks. Writes are atomic, so work is only repeated.
        Err(error) if error.kind() != io::ErrorKind::Unsupported => Err(error).on("lock", path),
        _ => Ok(file),
    }
}

/// The entries of a folder, sorted; none if it cannot be read.
pub(crate) fn list(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The last component of a path, as text.
pub(crate) fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
