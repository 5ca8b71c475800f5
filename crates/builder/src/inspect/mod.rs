//! Reads what a kernel library or a SYCLBIN holds, without loading it and without a GPU.
//!
//! The figures are static: they come from the machine code, and say nothing of its speed.
//!
//! ```no_run
//! # use tch_xpu_build::inspect::Report;
//! for kernel in Report::of_file("libnorms.so")?.kernels() {
//!     assert_eq!(kernel.spill_bytes, 0, "{} spills on {}", kernel.name, kernel.target);
//! }
//! # Ok::<(), tch_xpu_build::Error>(())
//! ```

mod assembly;
mod disassemble;
mod in_flight;
mod reader;
mod syclbin;
mod zebin;

use std::fs;
use std::path::Path;

pub use assembly::{Code, Loop, Mix};
use reader::Reader;
pub use reader::Selection;
use serde::Serialize;
pub use syclbin::{SyclbinReport, Symbol};
use tch_xpu_abi::gpu::Gmdid;
use tch_xpu_abi::library::{CodeFormat, Container, Image, LibraryFile};
use tch_xpu_abi::manifest::Manifest;
use tch_xpu_abi::syclbin::{Syclbin, spirv};
use tch_xpu_abi::symbol::kernel_name;

use crate::error::{Error, OnFile, Result};
use crate::jobs::on_each_core;
use crate::toolchain::Ocloc;

/// What a library holds. `tch-xpu inspect --json` prints this.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// `ELF`, `PE` or `SYCLBIN`.
    pub format: &'static str,
    /// The state and symbols of a SYCLBIN.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syclbin: Option<SyclbinReport>,
    /// Its images, the outer one first.
    pub images: Vec<ImageReport>,
    /// What could not be found out, and why.
    pub notes: Vec<String>,
}

/// One image of a library.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ImageReport {
    /// `gpu`, `cpu`, `checked`, `syclbin`, or `foreign` for a library that tch-xpu did not build.
    pub kind: &'static str,
    /// Its size in bytes, with any images nested in it.
    pub size: usize,
    /// The targets it was built for.
    pub targets: Vec<String>,
    /// The GPUs it has machine code for.
    pub gmdids: Vec<String>,
    /// The register mode that was asked for. [`Kernel::registers`] is what came of it.
    pub grf: Option<String>,
    /// The compiler's version.
    pub compiler: Option<String>,
    /// The SYCL runtime it needs, such as `libsycl.so.8`.
    pub libsycl: Option<String>,
    /// The C functions it exports.
    pub exports: Vec<Export>,
    /// How many device images with kernels it gives the SYCL runtime. The CPU executor needs none.
    pub device_images: usize,
    /// Each kernel's machine code, once for each GPU.
    pub kernels: Vec<Kernel>,
    /// The kernels it has as SPIR-V.
    pub spirv_kernels: Vec<SpirvKernel>,
}

/// An exported function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Export {
    /// Its name.
    pub name: String,
    /// Its signature, if it is a described kernel.
    pub signature: Option<String>,
}

/// One kernel's machine code for one GPU.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// Its name in C++.
    pub name: String,
    /// Its name for the SYCL runtime.
    pub symbol: String,
    /// The GPU's target name.
    pub target: String,
    /// The GPU's id.
    pub gmdid: Option<String>,
    /// The registers of each thread.
    pub registers: u64,
    /// The work-items in each thread: 1 for ESIMD.
    pub simd_width: u64,
    /// The shared local memory that it declares. Local accessors add to it at launch.
    pub slm_bytes: u64,
    /// What each thread keeps in memory because its registers are full.
    pub spill_bytes: u64,
    /// Whether it calls functions that are not inlined, such as imports. The compiler then reserves
    /// a fixed space for spills, which [`Self::spill_bytes`] gives whether it is used or not.
    pub stack_calls: bool,
    /// Its instructions; `None` without ocloc.
    pub code: Option<Code>,
}

/// A kernel that the driver compiles at run time, so that it has no figures yet.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SpirvKernel {
    /// Its name in C++.
    pub name: String,
    /// Its name for the SYCL runtime.
    pub symbol: String,
    /// Whether it needs double precision.
    pub fp64: bool,
}

impl Report {
    /// Reads the library at `path`, with instruction counts if there is an ocloc to disassemble it.
    pub fn of_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_selection(path, Selection::default())
    }

    /// The same for some of its kernels.
    pub fn of_selection(path: impl AsRef<Path>, selection: Selection) -> Result<Self> {
        let path = path.as_ref();
        // Reading a pipe or a device might never end.
        if !fs::metadata(path).on("read", path)?.is_file() {
            return Err(Error::Invalid(format!("{} is not a file", path.display())));
        }
        let bytes = fs::read(path).on("read", path)?;
        let found = Ocloc::find();
        let ocloc = found.as_ref().ok().and_then(Option::as_ref);
        let mut report = Self::read(&bytes, Reader { selection, ocloc })?;
        if report.kernels().next().is_some() {
            report.notes.extend(match found {
                Ok(Some(_)) => None,
                Ok(None) => Some(format!(
                    "instructions are not counted without ocloc; {}",
                    Ocloc::INSTALL
                )),
                Err(error) => Some(format!("instructions are not counted: {error}")),
            });
        }
        Ok(report)
    }

    /// Reads a library from memory. Without `ocloc`, no program is run and nothing is disassembled.
    pub fn of_bytes(bytes: &[u8], ocloc: Option<&Ocloc>) -> Result<Self> {
        let selection = Selection::default();
        Self::read(bytes, Reader { selection, ocloc })
    }

    fn read(bytes: &[u8], reader: Reader) -> Result<Self> {
        if Syclbin::is_one(bytes) {
            return syclbin::report(bytes, reader);
        }
        let library = LibraryFile::parse(bytes)?;
        let mut notes = Vec::new();
        let images = library
            .images
            .iter()
            .map(|image| ImageReport::of(image, reader, &mut notes));
        let images = images.collect::<Result<_>>()?;
        notes.dedup();
        let format = match library.images[0].container {
            Container::Elf => "ELF",
            Container::Pe => "PE",
        };
        Ok(Self {
            format,
            syclbin: None,
            images,
            notes,
        })
    }

    /// The machine code of every kernel for every GPU.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.images.iter().flat_map(|image| &image.kernels)
    }
}

impl ImageReport {
    fn of(image: &Image, reader: Reader, notes: &mut Vec<String>) -> Result<Self> {
        let manifest = Manifest::parse(image.manifest).unwrap_or_else(|error| {
            notes.push(error.to_string());
            Manifest::default()
        });
        let export = |name: &String| Export {
            name: name.clone(),
            signature: manifest.get(name).map(ToString::to_string),
        };
        // A large library has thousands of long names.
        let chosen = on_each_core(&image.device_code, |code| {
            Vec::from_iter(
                code.kernels
                    .iter()
                    .filter(|it| reader.selection.has_kernel(it))
                    .cloned(),
            )
        });
        let (mut machine_code, mut spirv_kernels) = (Vec::new(), Vec::new());
        for (code, symbols) in image.device_code.iter().zip(chosen) {
            match code.format {
                _ if symbols.is_empty() && !code.kernels.is_empty() => {}
                CodeFormat::Gpu if code.machine_code.is_empty() => notes.push(
                    "some GPU code is compressed or in an old format, and has no figures".into(),
                ),
                CodeFormat::Gpu => machine_code.extend(&code.machine_code),
                CodeFormat::Spirv if reader.selection.has_target(&code.targets()) => {
                    // The compiler gives kernels that need fp64 a module of their own.
                    let fp64 = spirv::read(code.bytes).is_ok_and(|module| module.needs_fp64);
                    spirv_kernels.extend(symbols.into_iter().map(|symbol| SpirvKernel {
                        name: kernel_name(&symbol),
                        symbol,
                        fp64,
                    }))
                }
                _ => {}
            }
        }
        let mut kernels = reader.kernels(machine_code.into_iter(), notes)?;
        kernels.sort_by(|a, b| (&a.name, &a.gmdid).cmp(&(&b.name, &b.gmdid)));
        // A GPU that two targets name, such as bmg and xe2-hpg, is compiled for twice.
        kernels.dedup_by(|a, b| (&a.symbol, &a.gmdid) == (&b.symbol, &b.gmdid));
        spirv_kernels.sort_by(|a, b| a.name.cmp(&b.name));
        let is_c = |name: &&String| !name.starts_with("_Z") && !name.starts_with('?');
        let is_sycl = |name: &&String| {
            name.trim_start_matches("lib")
                .to_lowercase()
                .starts_with("sycl")
        };
        Ok(Self {
            kind: image.kind.into(),
            size: image.bytes.len(),
            targets: image.targets.clone(),
            gmdids: image.gmdids.iter().map(Gmdid::to_string).collect(),
            grf: image.grf.clone(),
            compiler: image.compiler.map(|version| version.to_string()),
            libsycl: image.needed.iter().find(is_sycl).cloned(),
            exports: image.exports.iter().filter(is_c).map(export).collect(),
            device_images: image
                .device_code
                .iter()
                .filter(|code| !code.kernels.is_empty())
                .count(),
            kernels,
            spirv_kernels,
        })
    }
}
