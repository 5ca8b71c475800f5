//! The device images that a library hands to the SYCL runtime when it is loaded.
//!
//! The compiler lists them in `.tgtimg` as (address, size) pairs, and gives each a descriptor in
//! the library's data. Descriptors differ between SYCL releases, but all have a pointer to the
//! target triple, followed a little later by four: image start and end, entries start and end.

use std::collections::HashMap;
use std::fmt;

use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, elf};

use super::LibraryError;
use super::binary::{Binary, OrDamaged};
use crate::gpu::Gmdid;

const SPIRV_MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();
/// The note in which Intel's GPU binaries give their IP version.
const NOTE_PRODUCT_CONFIG: u32 = 6;
/// Every library may hold the runtime's own helper kernels, so they are nobody's.
const SERVICE_KERNEL: &str = "__sycl_service_kernel__";

/// What a device image is written in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CodeFormat {
    /// SPIR-V, which a driver compiles at run time.
    Spirv,
    /// Machine code for Intel GPUs.
    Gpu,
    /// Machine code for the OpenCL CPU device.
    Cpu,
    /// Something else, with its target triple.
    Other(String),
}

/// One device image: some kernels in one format.
#[derive(Clone)]
pub struct DeviceCode<'a> {
    /// What it is written in.
    pub format: CodeFormat,
    /// The image as stored, which may be compressed.
    pub bytes: &'a [u8],
    /// The names of its kernels.
    pub kernels: Vec<String>,
    /// Its code for each GPU. Empty for other formats, and for a compressed image.
    pub machine_code: Vec<MachineCode<'a>>,
}

/// The machine code of some kernels for one GPU.
#[derive(Clone)]
pub struct MachineCode<'a> {
    /// The GPU; binaries from old compilers do not say.
    pub gmdid: Option<Gmdid>,
    /// An ELF file in Intel's zebin format.
    pub bytes: &'a [u8],
}

impl fmt::Debug for DeviceCode<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceCode({:?}, {:?})", self.targets(), self.kernels)
    }
}

impl DeviceCode<'_> {
    /// The build targets that it stands for; `gpu` is machine code for a GPU that it does not name.
    pub fn targets(&self) -> Vec<String> {
        let gpus = self
            .machine_code
            .iter()
            .filter_map(|code| code.gmdid.map(Gmdid::target));
        let gpus: Vec<_> = gpus.collect();
        vec![match &self.format {
            CodeFormat::Gpu if !gpus.is_empty() => return gpus,
            CodeFormat::Gpu => "gpu".to_owned(),
            CodeFormat::Spirv => "spirv".to_owned(),
            CodeFormat::Cpu => "cpu".to_owned(),
            CodeFormat::Other(triple) => triple.clone(),
        }]
    }
}

/// Where an image's descriptor is, and what it says.
struct Descriptor {
    /// The address of its pointer to the image.
    image_field: u64,
    size: u64,
    triple: String,
}

pub(super) fn read<'a>(binary: &Binary<'a>) -> Result<Vec<DeviceCode<'a>>, LibraryError> {
    let mut extents = Vec::new();
    for table in binary
        .sections
        .iter()
        .filter(|section| section.name == b".tgtimg")
    {
        for offset in (0..table.data.len() as u64 / 16).map(|index| index * 16) {
            let word = |field| binary.word(table.address.wrapping_add(offset + field));
            // Linkers may pad between the entries of different objects.
            extents.extend(word(0).zip(word(8)).filter(|&(_, size)| size != 0));
        }
    }
    let mut descriptors = find_descriptors(binary, &extents)?;
    let read_one = |&(start, listed_size): &(u64, u64)| {
        // For a compressed image, the table has the size before compression.
        let (size, triple, kernels) = match descriptors.remove(&start) {
            Some(found) => (
                found.size,
                found.triple,
                kernels(binary, found.image_field)?,
            ),
            None => (listed_size, String::new(), Vec::new()),
        };
        let bytes = (binary
            .at(start)
            .and_then(|data| data.get(..usize::try_from(size).ok()?)))
        .ok_or_else(|| LibraryError::damaged("a device image ends beyond its section"))?;
        binary.spend(bytes.len())?;
        let format = match triple.as_str() {
            _ if bytes.starts_with(&SPIRV_MAGIC) => CodeFormat::Spirv,
            "spir64" | "spirv64" => CodeFormat::Spirv,
            "spir64_gen" => CodeFormat::Gpu,
            "spir64_x86_64" | "native_cpu" => CodeFormat::Cpu,
            "" => CodeFormat::Other("unknown".to_owned()),
            _ => CodeFormat::Other(triple),
        };
        let machine_code = if format == CodeFormat::Gpu {
            machine_code(&|bytes| binary.spend(bytes), bytes)?
        } else {
            Vec::new()
        };
        Ok(DeviceCode {
            format,
            bytes,
            kernels,
            machine_code,
        })
    };
    extents.iter().map(read_one).collect()
}

/// The descriptors, by the start of their images.
fn find_descriptors(
    binary: &Binary,
    extents: &[(u64, u64)],
) -> Result<HashMap<u64, Descriptor>, LibraryError> {
    let sizes: HashMap<_, _> = extents.iter().copied().collect();
    let mut found = HashMap::new();
    let data = binary.sections.iter().filter(|section| {
        !sizes.is_empty() && (section.name.starts_with(b".data") || section.name == b".rdata")
    });
    for section in data {
        let end = section.address.saturating_add(section.data.len() as u64);
        for image_field in (section.address & !7..end).step_by(8) {
            if let Some(start) = binary.word(image_field)
                && let Some(&listed_size) = sizes.get(&start)
                && let Some(end) = binary.word(image_field.wrapping_add(8))
                && let Some(size) = end.checked_sub(start)
            {
                let triple = triple(binary, image_field)?;
                if size == listed_size || !triple.is_empty() {
                    found.entry(start).or_insert(Descriptor {
                        image_field,
                        size,
                        triple,
                    });
                }
            }
        }
    }
    Ok(found)
}

fn triple(binary: &Binary, image_field: u64) -> Result<String, LibraryError> {
    // Between the two lie the compile and link options and, up to SYCL 8, an unused pair.
    for distance in [24, 40] {
        let text = binary
            .string(image_field.wrapping_sub(distance))?
            .unwrap_or_default();
        if ["spir", "native_cpu", "nvptx", "amdgcn"]
            .iter()
            .any(|name| text.starts_with(name))
        {
            return Ok(text);
        }
    }
    Ok(String::new())
}

/// Entries differ between releases too, but in each the only pointer set is the one to the name.
fn kernels(binary: &Binary, image_field: u64) -> Result<Vec<String>, LibraryError> {
    let word = |distance| binary.word(image_field.wrapping_add(distance)).unwrap_or(0);
    let mut names = Vec::new();
    for field in (word(16)..word(24)).step_by(8) {
        binary.spend(8)?;
        let name = binary.string(field)?;
        names.extend(name.filter(|name| !name.is_empty() && !name.contains(SERVICE_KERNEL)));
    }
    Ok(names)
}

/// Counts bytes that were walked, and fails once they are too many.
type Spend<'a> = &'a dyn Fn(usize) -> Result<(), LibraryError>;

/// An image for one GPU is a zebin. One for several is an archive of them, with padding and SPIR-V.
pub(crate) fn machine_code<'a>(
    spend: Spend,
    bytes: &'a [u8],
) -> Result<Vec<MachineCode<'a>>, LibraryError> {
    let members = if bytes.starts_with(&object::archive::MAGIC) {
        let members = ArchiveFile::parse(bytes).or_damaged()?.members();
        let members =
            members.filter(|member| !member.as_ref().is_ok_and(|m| m.name() == b"generic_ir"));
        members
            .map(|member| member?.data(bytes))
            .collect::<Result<_, _>>()
            .or_damaged()?
    } else {
        vec![bytes]
    };
    let zebins = members
        .into_iter()
        .filter(|member| member.starts_with(&elf::ELFMAG));
    zebins
        .map(|bytes| {
            Ok(MachineCode {
                gmdid: gmdid(spend, bytes)?,
                bytes,
            })
        })
        .collect()
}

fn gmdid(spend: Spend, zebin: &[u8]) -> Result<Option<Gmdid>, LibraryError> {
    let header = elf::FileHeader64::<Le>::parse(zebin).or_damaged()?;
    for section in header.section_headers(Le, zebin).or_damaged()? {
        let Ok(Some(mut notes)) = section.notes(Le, zebin) else {
            continue;
        };
        // One of ocloc's note sections is malformed, so an error only ends that section.
        while let Ok(Some(note)) = notes.next() {
            spend(12)?;
            if note.name() == b"IntelGT" && note.n_type(Le) == NOTE_PRODUCT_CONFIG {
                let version = note.desc().first_chunk().copied().map(u32::from_le_bytes);
                return Ok(version.map(Gmdid::from_ip_version));
            }
        }
    }
    Ok(None)
}
