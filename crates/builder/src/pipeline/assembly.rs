//! Finds the inline vISA of a source and of the user's headers that it may include.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use tch_xpu_executor::visa;

use super::Build;
use crate::cache::Artifact;
use crate::error::Result;

/// Each file that has any, and the copy that the kernel pass is to read in its place.
pub(super) fn copies(build: &Build, source: &Path) -> Result<Vec<(PathBuf, Artifact)>> {
    let cwd = &build.runner.env.cwd;
    let dirs = [build.include_dirs.clone(), build.flagged_dirs()].concat();
    let compilers = fs::canonicalize(build.compiler.root.join("include")).unwrap_or_default();
    let (mut left, mut seen, mut found) = (vec![source.to_owned()], BTreeSet::new(), Vec::new());
    let mut searched = BTreeSet::new();
    while let Some(file) = left.pop() {
        let real = fs::canonicalize(cwd.join(&file)).ok();
        let real = real.filter(|real| !real.starts_with(&compilers) && seen.insert(real.clone()));
        let Some(text) = real.and_then(|real| fs::read(real).ok()) else {
            continue;
        };
        for (name, is_quoted) in included(&text) {
            left.extend(is_quoted.then(|| file.with_file_name("").join(name)));
            if searched.insert(name.to_owned()) {
                left.extend(dirs.iter().map(|dir| dir.join(name)));
            }
        }
        if let Some(copy) = visa::rewrite(&text) {
            found.push((file, build.file("assembly.hpp", &copy)?));
        }
    }
    Ok(found)
}

/// What the text includes under any condition, and whether in quotes.
fn included(text: &[u8]) -> impl Iterator<Item = (&str, bool)> {
    memmem::find_iter(text, b"include").filter_map(|at| {
        let (open, rest) = text[at + "include".len()..]
            .trim_ascii_start()
            .split_first()?;
        let end = memchr::memchr3(b'"', b'>', b'\n', rest).filter(|_| b"<\"".contains(open))?;
        Some((str::from_utf8(&rest[..end]).ok()?, *open == b'"'))
    })
}
