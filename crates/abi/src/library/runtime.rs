//! Versions of the DPC++ compiler and of the SYCL runtime, and which go together.

use std::fmt;

use super::binary::Binary;
use super::{Image, LibraryError};

/// A oneAPI version, such as 2025.3.2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ToolVersion {
    /// The 2025 of 2025.3.2.
    pub year: u32,
    /// The 3 of 2025.3.2.
    pub update: u32,
    /// The 2 of 2025.3.2.
    pub patch: u32,
}

impl ToolVersion {
    /// Reads a version such as `2025.3.2`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| number.parse().ok());
        Some(Self {
            year: numbers.next()??,
            update: numbers.next()??,
            patch: numbers.next()??,
        })
    }

    /// Finds the compiler's banner, which `icpx --version` prints and its ELF output contains.
    pub fn find(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        let (_, rest) = text.split_once("DPC++/C++ Compiler ")?;
        let mut words = rest.split(|c: char| !c.is_ascii_digit() && c != '.');
        words.find(|word| word.contains('.')).and_then(Self::parse)
    }
}

impl fmt::Display for ToolVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.year, self.update, self.patch)
    }
}

/// Which SYCL runtime a `libsycl` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuntimeVersion {
    /// The N of `libsycl.so.N` or `syclN.dll`.
    pub major: u32,
    /// Its oneAPI release. Windows runtimes and open-source builds do not say.
    pub release: Option<ToolVersion>,
}

impl RuntimeVersion {
    /// Reads the version from a runtime's file name and contents; `None` if the name is not that
    /// of a SYCL runtime.
    pub fn of(file_name: &str, contents: &[u8]) -> Option<Self> {
        let major = sycl_major(file_name)?;
        // Intel builds each runtime with the compiler of the same release.
        let comment = Binary::parse(contents)
            .ok()
            .and_then(|binary| binary.section(".comment"));
        Some(Self {
            major,
            release: comment.and_then(ToolVersion::find),
        })
    }

    /// Checks that this runtime can load what a compiler with runtime `built_for` has built: it
    /// has the same major version and is no older. Patch releases add nothing, so they may differ.
    pub fn check(self, built_for: RuntimeVersion) -> Result<(), LibraryError> {
        let update = |version: ToolVersion| (version.year, version.update);
        let older = (self.release.zip(built_for.release))
            .is_some_and(|(runtime, compiler)| update(runtime) < update(compiler));
        if self.major == built_for.major && !older {
            return Ok(());
        }
        let compiler = match self.release {
            Some(release) => format!("oneAPI {}.{}", release.year, release.update),
            None => format!("a compiler for libsycl {}", self.major),
        };
        Err(LibraryError::WrongRuntime {
            needs: built_for.to_string(),
            found: self.to_string(),
            fix: format!("build it with {compiler}, or use a PyTorch with the runtime it needs"),
        })
    }
}

impl fmt::Display for RuntimeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "libsycl {}", self.major)?;
        self.release
            .map_or(Ok(()), |release| write!(f, " (oneAPI {release})"))
    }
}

impl Image<'_> {
    /// Checks that the image can be loaded into a process that uses `runtime`. Call it first:
    /// loading an image built for another major version crashes.
    pub fn check_runtime(&self, runtime: RuntimeVersion) -> Result<(), LibraryError> {
        let built_for = |major| RuntimeVersion {
            major,
            release: self.compiler,
        };
        self.sycl_major
            .map_or(Ok(()), |major| runtime.check(built_for(major)))
    }
}

/// The major version in `libsycl.so.8`, `libsycl.so.8.0.0`, `sycl8.dll` and their variants.
pub(super) fn sycl_major(file_name: &str) -> Option<u32> {
    let name = file_name.to_ascii_lowercase().replace("-preview", "");
    let number = match name.strip_prefix("libsycl.so.") {
        Some(rest) => rest.split('.').next()?,
        None => name
            .strip_prefix("sycl")?
            .strip_suffix(".dll")?
            .trim_end_matches('d'),
    };
    number.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn majors_come_from_file_names() {
        for name in [
            "libsycl.so.8",
            "libsycl.so.8.0.0",
            "libsycl-preview.so.8",
            "SYCL8d.dll",
        ] {
            assert_eq!(sycl_major(name), Some(8), "{name}");
        }
        for name in [
            "libsycl.so",
            "libsycl-jit.so.21.1",
            "sycl-jit.dll",
            "libc.so.6",
        ] {
            assert_eq!(sycl_major(name), None, "{name}");
        }
    }

    #[test]
    fn a_runtime_has_the_same_major_and_is_no_older() {
        let version = |major, release| RuntimeVersion {
            major,
            release: ToolVersion::parse(release),
        };
        let compiler = version(8, "2025.3.2");
        assert_eq!(version(8, "2025.3.1").check(compiler), Ok(()));
        assert_eq!(version(8, "").check(compiler), Ok(()));
        assert_eq!(compiler.check(version(8, "2025.0.4")), Ok(()));
        assert!(version(8, "2025.2.9").check(compiler).is_err());
        let message = version(9, "2026.0.0")
            .check(compiler)
            .unwrap_err()
            .to_string();
        assert!(
            message.contains("needs libsycl 8 (oneAPI 2025.3.2)"),
            "{message}"
        );
        assert!(
            message.contains("is libsycl 9 (oneAPI 2026.0.0)"),
            "{message}"
        );
    }
}
