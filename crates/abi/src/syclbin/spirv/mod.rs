//! What a SPIR-V module offers and needs: its kernels' parameters, and its symbols.

mod code;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

pub use code::code_of;

use super::{SyclbinError, damaged};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

const ENTRY_POINT: u32 = 15;
const EXECUTION_MODE: u32 = 16;
const CAPABILITY: u32 = 17;
const TYPE_BOOL: u32 = 20;
const TYPE_INT: u32 = 21;
const TYPE_FLOAT: u32 = 22;
const TYPE_STRUCT: u32 = 30;
const TYPE_POINTER: u32 = 32;
const FUNCTION: u32 = 54;
const FUNCTION_PARAMETER: u32 = 55;
const FUNCTION_END: u32 = 56;
const DECORATE: u32 = 71;

const FLOAT64: u32 = 10;
const VECTOR_COMPUTE_INTEL: u32 = 5617;

const SUBGROUP_SIZE: u32 = 35;
const LINKAGE_ATTRIBUTES: u32 = 41;
const EXPORT: u32 = 0;
const IMPORT: u32 = 1;

const STORAGE_WORKGROUP: u32 = 4;
/// A struct that is passed by value is a pointer to this storage.
const STORAGE_FUNCTION: u32 = 7;

/// The type of a kernel's parameter, as far as a caller must know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parameter {
    /// A pointer to the device's memory.
    Pointer,
    /// An integer of so many bytes, or a struct of one, such as `bfloat16`. `bool` has one byte.
    Int(u32),
    /// A float of so many bytes, or a struct of one, such as `sycl::half`.
    Float(u32),
    /// A struct, local memory or an image.
    Other,
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pointer => f.write_str("a pointer"),
            Self::Int(bytes) => write!(f, "an integer of {} bits", bytes * 8),
            Self::Float(bytes) => write!(f, "a float of {} bits", bytes * 8),
            Self::Other => f.write_str("a struct, local memory or an image"),
        }
    }
}

/// What [`read`] finds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Interface {
    /// The parameters of each kernel, by its symbol.
    pub kernels: BTreeMap<String, Vec<Parameter>>,
    /// The sub-group size of each kernel that requires one.
    pub sub_group_sizes: BTreeMap<String, u32>,
    /// The symbols that it defines for others.
    pub exports: BTreeSet<String>,
    /// The symbols that it needs, those that a driver supplies too.
    pub imports: BTreeSet<String>,
    /// Whether it is for the vector compiler, as ESIMD code is.
    pub is_esimd: bool,
    /// Whether it uses double precision.
    pub needs_fp64: bool,
}

/// The header, and then each instruction.
pub fn split(words: &[u32]) -> Result<Vec<&[u32]>, SyclbinError> {
    let header = words.split_at_checked(HEADER_WORDS);
    let (header, mut rest) = (header.filter(|(header, _)| header[0] == MAGIC))
        .ok_or_else(|| damaged("a module is no SPIR-V"))?;
    let mut parts = vec![header];
    while let Some(first) = rest.first() {
        let split = rest.split_at_checked((first >> 16) as usize);
        let (instruction, after) = (split.filter(|(instruction, _)| !instruction.is_empty()))
            .ok_or_else(|| damaged("a SPIR-V instruction has an impossible length"))?;
        parts.push(instruction);
        rest = after;
    }
    Ok(parts)
}

/// The words of a module.
pub fn words(bytes: &[u8]) -> Result<Vec<u32>, SyclbinError> {
    match bytes.as_chunks() {
        (words, []) => Ok(words.iter().copied().map(u32::from_le_bytes).collect()),
        _ => Err(damaged("some SPIR-V ends within a word")),
    }
}

/// The string that these words begin with.
pub fn text(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes());
    let bytes: Vec<_> = bytes.take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The symbol that an instruction declares, and whether as an export or an import.
fn linkage(instruction: &[u32]) -> Option<(String, u32)> {
    match instruction {
        [first, _, LINKAGE_ATTRIBUTES, name @ .., kind] if first & 0xffff == DECORATE => {
            Some((text(name), *kind))
        }
        _ => None,
    }
}

/// Reads a module. It checks the module's outline, and not what its instructions do.
pub fn read(bytes: &[u8]) -> Result<Interface, SyclbinError> {
    let words = words(bytes)?;
    let mut interface = Interface::default();
    let (mut types, mut functions) = (HashMap::new(), HashMap::new());
    let mut entries: Vec<(u32, String)> = Vec::new();
    let mut open: Option<(u32, Vec<Parameter>)> = None;
    let misplaced = || damaged("a SPIR-V function is incomplete");
    for instruction in &split(&words)?[1..] {
        match linkage(instruction) {
            Some((name, EXPORT)) => interface.exports.extend([name]),
            Some((name, IMPORT)) => interface.imports.extend([name]),
            _ => {}
        }
        let type_of = |id| types.get(id).copied().unwrap_or(Parameter::Other);
        let scalar = |id| match type_of(id) {
            Parameter::Pointer => Parameter::Other,
            other => other,
        };
        let (id, ty) = match (instruction[0] & 0xffff, &instruction[1..]) {
            (TYPE_BOOL, [id]) => (id, Parameter::Int(1)),
            (TYPE_INT, [id, bits, ..]) => (id, Parameter::Int(bits / 8)),
            (TYPE_FLOAT, [id, bits, ..]) => (id, Parameter::Float(bits / 8)),
            (TYPE_STRUCT, [id, only]) => (id, scalar(only)),
            (TYPE_POINTER, [id, STORAGE_FUNCTION, target]) => (id, scalar(target)),
            (TYPE_POINTER, [id, STORAGE_WORKGROUP, _]) => (id, Parameter::Other),
            (TYPE_POINTER, [id, ..]) => (id, Parameter::Pointer),
            (opcode, operands) => {
                match (opcode, operands) {
                    (CAPABILITY, [VECTOR_COMPUTE_INTEL]) => interface.is_esimd = true,
                    (CAPABILITY, [FLOAT64]) => interface.needs_fp64 = true,
                    (EXECUTION_MODE, [id, SUBGROUP_SIZE, size]) => {
                        // A module lists its entry points before their modes.
                        let kernels = entries.iter().filter(|(entry, _)| entry == id);
                        let sizes = kernels.map(|(_, name)| (name.clone(), *size));
                        interface.sub_group_sizes.extend(sizes);
                    }
                    (ENTRY_POINT, [_, id, name @ ..]) => entries.push((*id, text(name))),
                    (FUNCTION, [_, id, ..]) if open.is_none() => open = Some((*id, Vec::new())),
                    (FUNCTION, _) => return Err(misplaced()),
                    (FUNCTION_PARAMETER, [ty, _]) => {
                        open.as_mut().ok_or_else(misplaced)?.1.push(type_of(ty));
                    }
                    (FUNCTION_END, _) => functions.extend([open.take().ok_or_else(misplaced)?]),
                    _ => {}
                }
                continue;
            }
        };
        types.insert(*id, ty);
    }
    for (id, name) in entries {
        let parameters = functions.remove(&id).ok_or_else(misplaced)?;
        interface.kernels.insert(name, parameters);
    }
    open.map_or(Ok(interface), |_| Err(misplaced()))
}

/// The module, with its definitions of `symbols` made private to it.
pub fn hide(bytes: &[u8], symbols: &BTreeSet<String>) -> Result<Vec<u8>, SyclbinError> {
    let words = words(bytes)?;
    let mut parts = split(&words)?;
    parts.retain(|part| !matches!(linkage(part), Some((name, EXPORT)) if symbols.contains(&name)));
    let words = parts.into_iter().flatten();
    Ok(words.flat_map(|word| word.to_le_bytes()).collect())
}
