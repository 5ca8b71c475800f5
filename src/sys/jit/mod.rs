//! The SYCL runtime's compiler, `libsycl-jit`.
//!
//! SYCL's own interface hands out neither the SPIR-V nor its metadata, so nothing that it compiles
//! could be stored. The library's is private and differs between releases, so only one is called.

mod interface;
mod process;

use std::fs::File;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ReadCache};
use tch_xpu_abi::library::{RuntimeVersion, ToolVersion};

pub use process::Failure;

/// With its version, which an open-source build does not share, whatever compiled it.
const FILE_NAME: &str = "libsycl-jit.so.21.1";
/// What it reads, from its own folder. Some packages of the runtime lack the last.
const NEEDED: [&str; 3] = [
    "../include/sycl/sycl.hpp",
    "clang/21/include/stddef.h",
    "libsycl-crt.bc",
];

/// A `libsycl-jit` whose interface is that of [`interface`].
pub struct Jit(PathBuf);

impl Jit {
    /// The compiler that belongs to the runtime in the file `runtime`, or why there is none.
    pub fn find(runtime: &Path, version: Option<RuntimeVersion>) -> Result<Self, String> {
        let unknown = || "only the run-time compiler of oneAPI 2025.3 is known".to_owned();
        if !version.is_some_and(|version| version.major == 8 && is_known(version.release)) {
            return Err(unknown());
        }
        // It finds its files by looking for `/lib/` in its own path, and PyTorch reaches the runtime
        // by one that ends in `..`.
        let folder = runtime.with_file_name("").canonicalize().ok();
        let folder = (folder.filter(|folder| folder.ends_with("lib")))
            .ok_or("the run-time compiler works only in a folder called `lib`")?;
        let library = folder.join(FILE_NAME);
        if !is_known(release_of(&library)) {
            return Err(format!(
                "{}, and {} is not it",
                unknown(),
                library.display()
            ));
        }
        match NEEDED.iter().find(|name| !folder.join(name).exists()) {
            Some(name) => Err(format!(
                "the run-time compiler lacks {}",
                folder.join(name).display()
            )),
            None => Ok(Self(library)),
        }
    }
}

fn is_known(release: Option<ToolVersion>) -> bool {
    release.is_some_and(|release| (release.year, release.update) == (2025, 3))
}

/// Intel builds each library with the compiler of the same release.
fn release_of(library: &Path) -> Option<ToolVersion> {
    let contents = ReadCache::new(File::open(library).ok()?);
    let file = object::File::parse(&contents).ok()?;
    ToolVersion::find(file.section_by_name(".comment")?.data().ok()?)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use tch_xpu_build::SyclRuntime;

    use super::*;

    fn version(major: u32, release: &str) -> Option<RuntimeVersion> {
        let release = ToolVersion::parse(release);
        Some(RuntimeVersion { major, release })
    }

    fn refusal(runtime: &Path, version: Option<RuntimeVersion>) -> String {
        Jit::find(runtime, version).err().expect("it was accepted")
    }

    #[test]
    fn no_other_runtime_has_a_compiler() {
        let runtime = SyclRuntime::find().unwrap().file.path;
        let others = [(8, "2025.2.1"), (8, "2025.4.0"), (8, ""), (9, "2025.3.2")];
        let others = others.map(|(major, release)| version(major, release));
        for other in others.into_iter().chain([version(9, "2026.0.0"), None]) {
            assert!(refusal(&runtime, other).contains("2025.3"), "{other:?}");
        }
    }

    #[test]
    fn the_compiler_itself_must_be_of_the_release_and_complete() {
        let prefix = tempfile::tempdir().unwrap();
        let (runtime, known) = (
            prefix.path().join("lib/libsycl.so.8"),
            version(8, "2025.3.0"),
        );
        let library = runtime.with_file_name(FILE_NAME);
        fs::create_dir(prefix.path().join("lib")).unwrap();
        assert!(refusal(&runtime, known).contains("is not it"));
        symlink("/bin/sh", &library).unwrap();
        assert!(refusal(&runtime, known).contains("is not it"));

        // The runtime stands in for a library of its own release.
        fs::remove_file(&library).unwrap();
        let real = SyclRuntime::find().unwrap().file;
        symlink(real.path, &library).unwrap();
        let wanted = match is_known(real.version.release) {
            true => "lacks",
            false => "is not it",
        };
        assert!(refusal(&runtime, known).contains(wanted));
    }
}
