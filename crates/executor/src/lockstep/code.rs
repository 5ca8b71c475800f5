//! Reads what `opencl-aot` writes: a container, with an ELF object in it.

use std::collections::HashMap;

use object::elf::{R_X86_64_64, SHF_ALLOC, SHF_WRITE};
use object::{
    Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionFlags,
};

/// The version of the container, by which Intel's own driver knows how to call its kernels. That of
/// oneAPI 2025.3 to 2026.2 is called as `runtime/lockstep.hpp` does.
const VERSION: u32 = 23;

/// Machine code and its constants, which can be loaded anywhere.
pub struct Code {
    pub(crate) bytes: Vec<u8>,
    /// Where an address is to be added: that of a symbol, or else that of the code.
    pub(crate) fixups: Vec<(usize, Option<String>)>,
    functions: HashMap<String, usize>,
}

impl Code {
    /// Lays the object's sections out one after another.
    pub fn read(container: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        // Its header leaves ELF's own version out.
        let mut container = container.to_vec();
        *container.get_mut(6).ok_or("it is empty")? = object::elf::EV_CURRENT;
        let container = object::File::parse(&*container)?;
        let part = |name| container.section_by_name(name).ok_or("a part is missing");
        if part(".ocl.ver")?.data()? != VERSION.to_le_bytes() {
            return Err("its format is of an unknown version".into());
        }
        let object = part(".ocl.obj")?.data()?.to_vec();
        let object = object::File::parse(&*object)?;
        let (mut bytes, mut starts) = (Vec::new(), HashMap::new());
        for section in object.sections() {
            let SectionFlags::Elf { sh_flags } = section.flags() else {
                continue;
            };
            let name = section.name()?;
            if sh_flags & u64::from(SHF_ALLOC) == 0 || name == ".eh_frame" {
                continue;
            }
            if sh_flags & u64::from(SHF_WRITE) != 0 && !name.contains(".rel.ro") {
                return Err("it has global variables".into());
            }
            let alignment = section.align().max(1) as usize;
            bytes.resize(bytes.len().next_multiple_of(alignment), 0);
            starts.insert(section.index(), bytes.len());
            bytes.extend(section.data()?);
        }
        let position = |symbol: &object::Symbol| {
            Some(starts.get(&symbol.section_index()?)? + symbol.address() as usize)
        };
        let mut fixups = Vec::new();
        for section in object.sections() {
            let Some(start) = starts.get(&section.index()) else {
                continue;
            };
            for (offset, relocation) in section.relocations() {
                let (
                    RelocationFlags::Elf {
                        r_type: R_X86_64_64,
                    },
                    RelocationTarget::Symbol(index),
                ) = (relocation.flags(), relocation.target())
                else {
                    return Err("it has an unknown relocation".into());
                };
                let (symbol, at) = (object.symbol_by_index(index)?, start + offset as usize);
                let value = position(&symbol).unwrap_or(0) as i64 + relocation.addend();
                let word = bytes.get_mut(at..at + 8).ok_or("it is damaged")?;
                word.copy_from_slice(&value.to_le_bytes());
                let import = symbol.is_undefined().then(|| symbol.name()).transpose()?;
                fixups.push((at, import.map(str::to_owned)));
            }
        }
        let function = |it: object::Symbol| Some((it.name().ok()?.to_owned(), position(&it)?));
        Ok(Self {
            functions: object.symbols().filter_map(function).collect(),
            bytes,
            fixups,
        })
    }

    /// The positions of a kernel's function for any group and of that for rows of whole vectors, and
    /// the lanes of such a vector.
    pub(crate) fn entries(&self, symbol: &str) -> Option<[usize; 3]> {
        let any = *self.functions.get(symbol)?;
        // By the vector function ABI: `_ZGV`, the instructions, `N` for no mask, and the lanes.
        let wide = |(name, position): (&String, &usize)| {
            let shape = name.strip_suffix(symbol)?.strip_prefix("_ZGV")?;
            let lanes = shape.get(1..)?.strip_prefix('N')?;
            let lanes = lanes.trim_end_matches(['u', '_']).parse().ok()?;
            Some([any, *position, lanes])
        };
        let widest = self
            .functions
            .iter()
            .filter_map(wide)
            .max_by_key(|it| it[2]);
        Some(widest.unwrap_or([any, any, 1]))
    }
}
