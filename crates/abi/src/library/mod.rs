//! Reads a kernel library, ELF or PE, without loading it.
//!
//! A library is one shared-library file that holds up to three [`Image`]s: the file itself, and
//! whole shared libraries nested in its sections. It may also hold those of builds for other SYCL
//! runtimes. `docs/internals/library-format.md` has the format.

mod binary;
mod checksum;
mod device_code;
mod error;
mod record;
mod runtime;
mod select;

use std::fmt;

use itertools::Itertools;
use strum::{Display, IntoStaticStr};

use binary::Binary;
pub use binary::Container;
pub use checksum::{CHECKSUM_SECTION, seal};
pub(crate) use device_code::machine_code;
pub use device_code::{CodeFormat, DeviceCode, MachineCode};
pub use error::LibraryError;
pub use record::{BUILDS_SECTION, RECORD_SECTION, Record};
pub use runtime::{Runtime, RuntimeVersion, ToolVersion};
pub use select::Want;

use crate::gpu::{Feature, Gmdid};
use crate::prototype::Prototype;

/// The section in which described kernels keep their signatures.
pub const MANIFEST_SECTION: &str = ".tchxpu";

/// What an [`Image`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ImageKind {
    /// Intel GPUs: machine code, SPIR-V or both.
    Gpu,
    /// The CPU executor.
    Cpu,
    /// The CPU executor, checking memory accesses and races.
    Checked,
    /// Not built by tch-xpu.
    Foreign,
}

impl ImageKind {
    /// The section that holds an image of this kind when it is nested in another.
    pub fn section(self) -> Option<&'static str> {
        match self {
            Self::Cpu => Some(".tchcpu"),
            Self::Checked => Some(".tchchk"),
            Self::Gpu | Self::Foreign => None,
        }
    }
}

/// One loadable build of a library's sources.
#[derive(Clone)]
#[non_exhaustive]
pub struct Image<'a> {
    /// What it is for.
    pub kind: ImageKind,
    /// A complete shared library.
    pub bytes: &'a [u8],
    /// Whether it is the file itself, which can be loaded in place.
    pub outer: bool,
    /// ELF or PE.
    pub container: Container,
    /// The targets it was built for, such as `bmg`, `spirv` or `cpu`. Those of a foreign library
    /// come from its device code, so it has none if it has no device code.
    pub targets: Vec<String>,
    /// The GPUs it has machine code for, in ascending order.
    pub gmdids: Vec<Gmdid>,
    /// What a GPU must have to run the library, if its build said.
    pub needs: Vec<Feature>,
    /// The register mode asked for at build time: `128`, `256` or `auto`.
    pub grf: Option<String>,
    /// The version of the DPC++ compiler that built it, if it says.
    pub compiler: Option<ToolVersion>,
    /// The N of the `libsycl.so.N` or `syclN.dll` it needs.
    pub sycl_major: Option<u32>,
    /// Every shared library it needs.
    pub needed: Vec<String>,
    /// The functions it defines and exports, sorted.
    pub exports: Vec<String>,
    /// The C types of those that tch-xpu compiled, on Linux.
    pub prototypes: Vec<Prototype>,
    /// The symbols it needs from the SYCL runtime.
    pub sycl_imports: Vec<String>,
    /// The kernel names it registers with the SYCL runtime, sorted.
    pub sycl_kernels: Vec<String>,
    /// The code it registers with the SYCL runtime.
    pub device_code: Vec<DeviceCode<'a>>,
    /// The contents of [`MANIFEST_SECTION`]; empty if there is none.
    pub manifest: &'a [u8],
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("kind", &self.kind)
            .field("targets", &self.targets)
            .field("size", &self.bytes.len())
            .finish_non_exhaustive()
    }
}

/// A parsed kernel library.
#[derive(Clone, Debug)]
pub struct LibraryFile<'a> {
    /// Its images, build by build, the outer one first. There is at least one.
    pub images: Vec<Image<'a>>,
}

impl<'a> LibraryFile<'a> {
    /// Reads a library from the contents of its file, which need no alignment.
    ///
    /// Damaged input is an error, found in time proportional to its size.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, LibraryError> {
        let outer = Binary::parse(bytes)?;
        let record = Record::of(&outer)?;
        let mut images = Self::build(&outer, record.as_ref(), true)?;
        let mut rest = outer.section(BUILDS_SECTION).unwrap_or_default();
        for &size in record.iter().flat_map(|record| &record.builds) {
            let lost = || LibraryError::damaged("its build for another runtime is cut short");
            let (bytes, after) = rest.split_at_checked(size).ok_or_else(lost)?;
            let other = Binary::parse(bytes)?;
            let record = Record::of(&other)?.ok_or_else(lost)?;
            images.extend(Self::build(&other, Some(&record), false)?);
            rest = after;
        }
        checksum::verify(&outer)?;
        Ok(Self { images })
    }

    /// The images that one compiler made.
    fn build(
        first: &Binary<'a>,
        record: Option<&Record>,
        outer: bool,
    ) -> Result<Vec<Image<'a>>, LibraryError> {
        let mut images = vec![Image::read(first, record, outer)?];
        for &(kind, size) in record.iter().flat_map(|record| &record.nested) {
            let lost =
                || LibraryError::damaged(format!("its {kind} image is missing or cut short"));
            let section = kind.section().and_then(|name| first.section(name));
            let inner = Binary::parse(section.and_then(|data| data.get(..size)).ok_or_else(lost)?)?;
            let record = Record::of(&inner)?.filter(|record| record.kind == kind);
            images.push(Image::read(&inner, Some(&record.ok_or_else(lost)?), false)?);
        }
        Ok(images)
    }
}

impl<'a> Image<'a> {
    /// The `extern "C"` functions that its author has exported.
    pub fn dispatchers(&self) -> impl Iterator<Item = &String> {
        const OTHERS: [&str; 6] = [
            "_Z",
            "?",
            "__",
            "tch_xpu_call_v",
            "tch_xpu_check_",
            "tch_xpu_allow_",
        ];
        let is_other = |name: &str| {
            OTHERS.iter().any(|head| name.starts_with(head)) || ["_init", "_fini"].contains(&name)
        };
        self.exports.iter().filter(move |name| !is_other(name))
    }

    fn read(
        binary: &Binary<'a>,
        record: Option<&Record>,
        outer: bool,
    ) -> Result<Self, LibraryError> {
        let device_code = device_code::read(binary)?;
        let machine_code = device_code.iter().flat_map(|code| &code.machine_code);
        let mut gmdids = sorted(machine_code.filter_map(|code| code.gmdid));
        if let Some(record) = record.filter(|_| gmdids.is_empty()) {
            gmdids = sorted(record.gmdids.iter().copied());
        }
        let comment = || ToolVersion::find(binary.section(".comment")?);
        Ok(Self {
            kind: record.map_or(ImageKind::Foreign, |record| record.kind),
            bytes: binary.bytes,
            outer,
            container: binary.container,
            targets: match record {
                Some(record) => record.targets.clone(),
                None => sorted(device_code.iter().flat_map(DeviceCode::targets)),
            },
            gmdids,
            needs: record.map_or(Vec::new(), |record| record.needs.clone()),
            grf: record.and_then(|record| record.grf.clone()),
            compiler: record.and_then(|record| record.compiler).or_else(comment),
            sycl_major: binary
                .needed
                .iter()
                .find_map(|name| runtime::sycl_major(name)),
            needed: binary.needed.clone(),
            exports: sorted(binary.exports.iter().cloned()),
            prototypes: record.map_or(Vec::new(), |record| record.prototypes.clone()),
            sycl_imports: binary.sycl_imports.clone(),
            sycl_kernels: sorted(
                device_code
                    .iter()
                    .flat_map(|code| code.kernels.iter().cloned()),
            ),
            device_code,
            manifest: binary.section(MANIFEST_SECTION).unwrap_or_default(),
        })
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.sorted().dedup().collect()
}
