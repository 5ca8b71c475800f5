//! From addresses in a checked image to lines of the kernel's source.

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};

use super::SourceLine;

/// Parts of the paths of headers that are not the kernel's author's. The build calls the folder of
/// the compiler's headers `dpcpp`.
const NOT_THE_AUTHORS: &[&str] = &["tch_xpu/executor/", "dpcpp/sycl/", "/include/c++/"];

/// `None` if the image has lost its line tables.
pub(super) fn of_return_addresses(
    image: &[u8],
    addresses: impl Iterator<Item = u64>,
) -> Option<Vec<SourceLine>> {
    let file = object::File::parse(image).ok()?;
    let dwarf = Dwarf::load(|id| {
        let section = file.section_by_name(id.name());
        let data = section.map_or(Ok(&[][..]), |section| section.data());
        data.map(|data| EndianSlice::new(data, LittleEndian))
    });
    let context = addr2line::Context::from_dwarf(dwarf.ok()?).ok()?;
    let mut lines = Vec::new();
    for address in addresses {
        // The call itself is just before where it returns to.
        let lookup = context.find_frames(address.wrapping_sub(1));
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
