//! What ELF and PE shared libraries have in common. Nothing above this file tells them apart.

use std::cell::Cell;
use std::collections::HashMap;

use object::pe::ImageNtHeaders64;
use object::read::elf::{Dyn, ElfFile64, FileHeader, Rela, SectionHeader, Sym};
use object::read::pe::{Import, PeFile64};
use object::{Architecture, FileKind, LittleEndian as Le, Object, ObjectKind, ObjectSection};
use object::{ObjectSegment, SymbolIndex, bytes_of, elf};

use super::LibraryError;
use super::runtime::sycl_major;

/// The entries of the dynamic section that `patchelf` leaves as they are.
const FIXED_TAGS: [u32; 7] = [
    elf::DT_INIT,
    elf::DT_INIT_ARRAY,
    elf::DT_INIT_ARRAYSZ,
    elf::DT_FINI,
    elf::DT_FINI_ARRAY,
    elf::DT_PLTRELSZ,
    elf::DT_RELASZ,
];

/// The file format of a shared library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    /// A Linux `.so`.
    Elf,
    /// A Windows `.dll`.
    Pe,
}

pub(super) struct Section<'a> {
    pub name: &'a [u8],
    /// Zero if the section is not loaded.
    pub address: u64,
    pub data: &'a [u8],
}

pub(super) struct Binary<'a> {
    pub bytes: &'a [u8],
    pub container: Container,
    /// Sorted by address.
    pub sections: Vec<Section<'a>>,
    pub needed: Vec<String>,
    /// The functions it exports.
    pub exports: Vec<String>,
    /// Whatever else it exports.
    pub exported_data: Vec<String>,
    /// What it cannot load without from the SYCL runtime.
    pub sycl_imports: Vec<String>,
    /// Has been given what the dynamic tables say, for the checksum.
    pub tables: crc32fast::Hasher,
    /// Pointers that the dynamic loader fills in, which the file may hold as zero.
    relocated: HashMap<u64, u64>,
    /// How many more bytes may be walked or copied. Tables can point many times at the same bytes,
    /// which would otherwise let a small file take quadratic time and memory.
    budget: Cell<usize>,
}

/// Keeps `object`'s error type out of the public interface.
pub(super) trait OrDamaged<T> {
    fn or_damaged(self) -> Result<T, LibraryError>;
}

impl<T> OrDamaged<T> for object::Result<T> {
    fn or_damaged(self) -> Result<T, LibraryError> {
        self.map_err(LibraryError::damaged)
    }
}

impl<'a> Binary<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, LibraryError> {
        let other = |what: &str| Err(LibraryError::NotALibrary(what.to_owned()));
        match FileKind::parse(bytes) {
            Ok(FileKind::Elf64) => Self::elf(bytes),
            Ok(FileKind::Pe64) => Self::pe(bytes),
            Ok(FileKind::Elf32 | FileKind::Pe32) => other("it is a 32-bit file"),
            Ok(FileKind::Archive) => other("it is a static library"),
            _ if bytes.is_empty() => other("the file is empty"),
            _ => other("it has neither an ELF nor a PE header"),
        }
    }

    fn new(
        bytes: &'a [u8],
        container: Container,
        file: &impl Object<'a>,
    ) -> Result<Self, LibraryError> {
        let other = |what: String| Err(LibraryError::NotALibrary(what));
        match (file.architecture(), file.kind()) {
            (Architecture::X86_64, ObjectKind::Dynamic) => {}
            (Architecture::X86_64, ObjectKind::Executable) => {
                return other("it is a program".into());
            }
            (Architecture::X86_64, _) => return other("it is not linked as one".into()),
            (machine, _) => return other(format!("its machine is {machine:?}")),
        }
        // The dynamic loader maps segments unchecked, and dies on one that the file lacks.
        for segment in file.segments() {
            segment.data().or_damaged()?;
        }
        let mut binary = Self {
            bytes,
            container,
            sections: Vec::new(),
            needed: Vec::new(),
            exports: Vec::new(),
            exported_data: Vec::new(),
            sycl_imports: Vec::new(),
            tables: crc32fast::Hasher::new(),
            relocated: HashMap::new(),
            budget: Cell::new(bytes.len().saturating_mul(16)),
        };
        for section in file.sections() {
            let (name, data) = (
                section.name_bytes().or_damaged()?,
                section.data().or_damaged()?,
            );
            binary.spend(name.len() + data.len())?;
            if !data.is_empty() {
                binary.sections.push(Section {
                    name,
                    address: section.address(),
                    data,
                });
            }
        }
        binary.sections.sort_by_key(|section| section.address);
        Ok(binary)
    }

    fn elf(bytes: &'a [u8]) -> Result<Self, LibraryError> {
        let file = ElfFile64::<Le>::parse(bytes).or_damaged()?;
        let mut binary = Self::new(bytes, Container::Elf, &file)?;
        let (sections, symbols) = (file.elf_section_table(), file.elf_dynamic_symbol_table());
        // Without section headers nothing is known of the file, not even the libsycl it needs.
        let (dynamic, strings) = (sections.dynamic(Le, bytes).or_damaged()?)
            .ok_or_else(|| LibraryError::damaged("it has no dynamic section"))?;
        let strings = sections.strings(Le, bytes, strings).or_damaged()?;
        for entry in dynamic {
            match entry.tag32(Le) {
                Some(elf::DT_NEEDED) => {
                    let name = binary.text(entry.string(Le, strings).or_damaged()?)?;
                    binary.needed.push(name);
                }
                Some(tag) if FIXED_TAGS.contains(&tag) => binary.tables.update(bytes_of(entry)),
                _ => {}
            }
        }
        for symbol in symbols.iter().filter(|symbol| !symbol.is_local()) {
            let name = binary.text(symbols.symbol_name(Le, symbol).or_damaged()?)?;
            for part in [
                name.as_bytes(),
                &[symbol.st_info],
                bytes_of(&symbol.st_value),
            ] {
                binary.tables.update(part);
            }
            if symbol.is_undefined(Le) {
                let needed = !symbol.is_weak() && is_of_sycl(&name);
                binary.sycl_imports.extend(needed.then_some(name));
            } else if matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC) {
                binary.exports.push(name);
            } else {
                binary.exported_data.push(name);
            }
        }
        let mips = file.elf_header().is_mips64el(Le);
        for section in sections.iter() {
            for rela in section
                .rela(Le, bytes)
                .or_damaged()?
                .map_or(&[][..], |(table, _)| table)
            {
                let base = match rela.r_type(Le, mips) {
                    elf::R_X86_64_RELATIVE => 0,
                    elf::R_X86_64_64 => symbols
                        .symbol(SymbolIndex(rela.r_sym(Le, mips) as usize))
                        .map_or(0, |symbol| symbol.st_value(Le)),
                    _ => continue,
                };
                let pointer = base.wrapping_add_signed(rela.r_addend(Le));
                binary.relocated.insert(rela.r_offset(Le), pointer);
            }
        }
        Ok(binary)
    }

    fn pe(bytes: &'a [u8]) -> Result<Self, LibraryError> {
        let file = PeFile64::parse(bytes).or_damaged()?;
        let mut binary = Self::new(bytes, Container::Pe, &file)?;
        if file.section_table().max_section_file_offset() > bytes.len() as u64 {
            return Err(LibraryError::damaged("a section ends beyond the file"));
        }
        if let Some(table) = file.import_table().or_damaged()? {
            let mut descriptors = table.descriptors().or_damaged()?;
            while let Some(descriptor) = descriptors.next().or_damaged()? {
                let dll = binary.text(table.name(descriptor.name.get(Le)).or_damaged()?)?;
                if sycl_major(&dll).is_some() {
                    let thunks = table.thunks(descriptor.first_thunk.get(Le));
                    let mut thunks = thunks.or_damaged()?;
                    while let Some(thunk) = thunks.next::<ImageNtHeaders64>().or_damaged()? {
                        binary.spend(size_of_val(&thunk))?;
                        let import = table.import::<ImageNtHeaders64>(thunk).or_damaged()?;
                        if let Import::Name(_, name) = import {
                            binary.sycl_imports.push(binary.text(name)?);
                        }
                    }
                }
                binary.needed.push(dll);
            }
        }
        let code = file
            .sections()
            .filter(|section| section.kind() == object::SectionKind::Text);
        let code: Vec<_> = code
            .map(|section| (section.address(), section.size()))
            .collect();
        if let Some(table) = file.export_table().or_damaged()? {
            for (name, index) in table.name_iter() {
                let offset = table.address_by_index(index.into()).or_damaged()?;
                let address = file.relative_address_base().wrapping_add(offset.into());
                binary.spend(code.len())?;
                let name = binary.text(table.name_from_pointer(name).or_damaged()?)?;
                let holds = |&(start, size): &(u64, u64)| address.wrapping_sub(start) < size;
                match code.iter().any(holds) {
                    true => binary.exports.push(name),
                    false => binary.exported_data.push(name),
                }
            }
        }
        Ok(binary)
    }

    pub fn spend(&self, bytes: usize) -> Result<(), LibraryError> {
        let left = self.budget.get().checked_sub(bytes);
        self.budget
            .set(left.ok_or_else(|| LibraryError::damaged("its tables overlap"))?);
        Ok(())
    }

    fn text(&self, bytes: &[u8]) -> Result<String, LibraryError> {
        self.spend(bytes.len())?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn section(&self, name: &str) -> Option<&'a [u8]> {
        let section = self
            .sections
            .iter()
            .find(|section| section.name == name.as_bytes());
        section.map(|section| section.data)
    }

    /// The bytes from `address` to the end of its section.
    pub fn at(&self, address: u64) -> Option<&'a [u8]> {
        let after = self
            .sections
            .partition_point(|section| section.address <= address);
        let section = self.sections[..after]
            .last()
            .filter(|section| section.address != 0)?;
        section
            .data
            .get(usize::try_from(address - section.address).ok()?..)
    }

    /// The pointer or integer at `address`, as it is once the library is loaded where it was linked.
    pub fn word(&self, address: u64) -> Option<u64> {
        let stored = || Some(u64::from_le_bytes(*self.at(address)?.first_chunk()?));
        self.relocated.get(&address).copied().or_else(stored)
    }

    /// The C string that the pointer at `address` points to, if it is such a pointer.
    pub fn string(&self, address: u64) -> Result<Option<String>, LibraryError> {
        let Some(bytes) = self.word(address).and_then(|pointer| self.at(pointer)) else {
            return Ok(None);
        };
        self.text(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
            .map(Some)
    }
}

/// ELF does not say where an import comes from, but libsycl's names do: its C functions, and the
/// functions, variables and tables of the namespace `sycl`.
fn is_of_sycl(symbol: &str) -> bool {
    let scoped = symbol.strip_prefix("_Z").unwrap_or_default();
    let name = scoped.trim_start_matches(|c: char| c.is_ascii_uppercase());
    symbol.starts_with("__sycl_") || name.starts_with("4sycl")
}
