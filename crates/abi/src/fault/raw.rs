//! A checked image's options and its report of a fault, as `fault.hpp` of the executor has them.

use std::ffi::CStr;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSegment};
use strum::VariantNames;

use super::{Fault, FaultKind, SourceLine};

/// What checked mode lets pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct RawOptions {
    /// A bit for each [`FaultKind`].
    pub allowed: u32,
    /// 1 or 0.
    pub poison: u32,
}

impl RawOptions {
    /// Adds a list of kinds to allow, and perhaps `poison`, with commas or spaces between.
    pub fn with_list(mut self, list: &str) -> Result<Self, String> {
        for word in list.split([',', ' ']).filter(|word| !word.is_empty()) {
            match word.parse::<FaultKind>() {
                Ok(kind) => self.allowed |= 1 << kind as u32,
                _ if word == "poison" => self.poison = 1,
                _ => {
                    return Err(format!(
                        "wanted an option of checked mode ({}, poison), found `{word}`",
                        FaultKind::VARIANTS.join(", ")
                    ));
                }
            }
        }
        Ok(self)
    }
}

/// A [`Fault`], or none if its kind is 0.
#[expect(missing_docs, reason = "fault.hpp explains the fields")]
#[repr(C)]
pub struct RawFault {
    pub kind: u32,
    pub tensor: i32,
    pub offset: i64,
    pub dimensions: u32,
    pub frame_count: u32,
    pub item: [u64; 3],
    pub group: [u64; 3],
    pub frames: [u64; 16],
    pub detail: [u8; 256],
}

impl Default for RawFault {
    fn default() -> Self {
        // SAFETY: every field is made of integers.
        unsafe { std::mem::zeroed() }
    }
}

impl RawFault {
    /// From the bytes of one.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        // SAFETY: they are enough, and every field is made of integers.
        let read = || unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() };
        (bytes.len() == size_of::<Self>()).then(read)
    }

    /// What happened.
    pub fn detail(&self) -> String {
        let text = CStr::from_bytes_until_nul(&self.detail).unwrap_or_default();
        text.to_string_lossy().into_owned()
    }
}

/// Parts of the paths of headers that are not the kernel's author's. The build calls the folder of
/// the compiler's headers `dpcpp`.
const NOT_THE_AUTHORS: &[&str] = &[
    "tch_xpu/executor/",
    "dpcpp/sycl/",
    "/include/sycl/",
    "/include/c++/",
];

impl Fault {
    /// `tensors` are the names of the launch's tensors, and `image` is the file of its kernel.
    #[doc(hidden)]
    pub fn from_raw(raw: &RawFault, kernel: &str, tensors: &[&str], image: &[u8]) -> Option<Self> {
        let kind = FaultKind::from_repr(raw.kind as usize)?;
        let ids = |ids: &[u64]| ids.iter().copied().take(raw.dimensions as usize).collect();
        let tensor = usize::try_from(raw.tensor).ok();
        let frames = raw.frames.iter().copied().take(raw.frame_count as usize);
        Some(Self {
            kernel: kernel.to_owned(),
            kind,
            detail: raw.detail(),
            argument: tensor.and_then(|index| Some((*tensors.get(index)?).to_owned())),
            offset: raw.offset,
            item: ids(&raw.item),
            group: ids(&raw.group),
            lines: source_lines(image, frames).unwrap_or_default(),
        })
    }
}

/// `None` if the image has lost its line tables.
fn source_lines(image: &[u8], addresses: impl Iterator<Item = u64>) -> Option<Vec<SourceLine>> {
    let file = object::File::parse(image).ok()?;
    let dwarf = Dwarf::load(|id| {
        let section = file.section_by_name(id.name());
        let data = section.map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| EndianSlice::new(data, LittleEndian))
    });
    let context = addr2line::Context::from_dwarf(dwarf.ok()?).ok()?;
    // A program may not begin at address 0.
    let start = file.segments().next()?.address();
    let mut lines = Vec::new();
    for address in addresses {
        // The call itself is just before where it returns to.
        let Some(call) = start.wrapping_add(address).checked_sub(1) else {
            continue;
        };
        let lookup = context.find_frames(call);
        let mut frames = lookup.skip_all_loads().ok()?;
        while let Some(frame) = frames.next().ok()? {
            let place = frame.location.and_then(|at| at.file.zip(at.line));
            let own = place.filter(|(file, _)| !NOT_THE_AUTHORS.iter().any(|p| file.contains(p)));
            lines.extend(own.map(|(file, line)| SourceLine {
                file: file.trim_start_matches("./").to_owned(),
                line,
            }));
        }
    }
    lines.dedup();
    Some(lines)
}
