//! Chooses the kernels of a SPIR-V module that gain by lockstep and lose no check by it.

use std::collections::{BTreeSet, HashMap, HashSet};

use tch_xpu_abi::syclbin::{SyclbinError, spirv};

use super::Kernel;
use crate::header::{id_in, sub_group_sizes};

const EXT_INST: u32 = 12;
const ENTRY_POINT: u32 = 15;
const EXECUTION_MODE: u32 = 16;
const CAPABILITY: u32 = 17;
const TYPE_BOOL: u32 = 20;
const TYPE_INT: u32 = 21;
const TYPE_FLOAT: u32 = 22;
const TYPE_VECTOR: u32 = 23;
const TYPE_ARRAY: u32 = 28;
const TYPE_STRUCT: u32 = 30;
const TYPE_POINTER: u32 = 32;
const CONSTANT: u32 = 43;
const CONSTANT_COMPOSITE: u32 = 44;
const FUNCTION: u32 = 54;
const FUNCTION_END: u32 = 56;
const FUNCTION_CALL: u32 = 57;
const VARIABLE: u32 = 59;
const DECORATE: u32 = 71;
const GENERIC_CAST_TO_PTR_EXPLICIT: u32 = 123;
const LABEL: u32 = 248;
const UNREACHABLE: u32 = 255;
const GROUP_BROADCAST: u32 = 263;

const PRINTF: u32 = 184;
const SUBGROUP_DISPATCH: u32 = 58;
const SUBGROUP_SIZE: u32 = 35;
const LINKAGE_ATTRIBUTES: u32 = 41;
const IMPORT: u32 = 1;
const SCOPE_SUBGROUP: u32 = 3;
const STORAGE_WORKGROUP: u32 = 4;

/// The most bytes in a work-item's variables and values: 32 lanes of them fit a stack of the runtime.
const MOST_PRIVATE_BYTES: u64 = 48 << 10;

/// A barrier, or an operation of a group or sub-group.
fn waits(opcode: u32) -> bool {
    matches!(opcode, 224 | 259..=271 | 333..=366 | 5571..=5574 | 6401..=6408)
}

/// An atomic that gives a value.
fn is_atomic(opcode: u32) -> bool {
    matches!(opcode, 227 | 229..=242 | 5614 | 5615 | 6035)
}

/// For an integer division or remainder, how the name of its C type begins.
fn division(opcode: u32) -> Option<&'static str> {
    match opcode {
        134 | 137 => Some("uint"),
        135 | 138 | 139 => Some("int"),
        _ => None,
    }
}

fn parts(instruction: &[u32]) -> (u32, &[u32]) {
    (instruction[0] & 0xffff, &instruction[1..])
}

fn instruction(opcode: u32, operands: &[u32]) -> Vec<u32> {
    [&[(operands.len() as u32 + 1) << 16 | opcode], operands].concat()
}

/// What a function and those that it calls do.
#[derive(Clone, Default)]
struct Needs {
    waits: bool,
    broadcasts_in_group: bool,
    private_bytes: u64,
    group_variables: BTreeSet<u32>,
}

#[derive(Default)]
struct Module<'a> {
    /// By type.
    bytes: HashMap<u32, u64>,
    integer_bits: HashMap<u32, u32>,
    pointee_bytes: HashMap<u32, u64>,
    /// With the low word of each scalar.
    constants: HashMap<u32, u32>,
    group_variable_bytes: HashMap<u32, u64>,
    symbols: HashMap<String, u32>,
    functions: HashMap<u32, &'a [&'a [u32]]>,
    entries: Vec<(u32, String)>,
}

impl<'a> Module<'a> {
    fn read(all: &'a [&'a [u32]]) -> Self {
        let (mut module, mut open) = (Self::default(), None);
        for (index, instruction) in all.iter().enumerate() {
            match parts(instruction) {
                (ENTRY_POINT, [_, id, name @ ..]) => module.entries.push((*id, spirv::text(name))),
                (DECORATE, [id, LINKAGE_ATTRIBUTES, name @ ..]) => {
                    module.symbols.insert(spirv::text(name), *id);
                }
                (CONSTANT | CONSTANT_COMPOSITE, [_, id, value, ..]) => {
                    module.constants.insert(*id, *value);
                }
                (VARIABLE, [ty, id, STORAGE_WORKGROUP, ..]) => {
                    let bytes = module.pointee_bytes.get(ty).copied().unwrap_or(0);
                    module.group_variable_bytes.insert(*id, bytes);
                }
                (FUNCTION, [_, id, ..]) => open = Some((*id, index)),
                (FUNCTION_END, _) => {
                    let function = open.take().map(|(id, start)| (id, &all[start..index]));
                    module.functions.extend(function);
                }
                (opcode, operands) => module.add_type(opcode, operands),
            }
        }
        module
    }

    fn add_type(&mut self, opcode: u32, operands: &[u32]) {
        let (id, bytes) = match (opcode, operands) {
            (TYPE_BOOL, [id]) => (id, 4),
            (TYPE_INT, [id, bits, ..]) => {
                self.integer_bits.insert(*id, *bits);
                (id, u64::from(bits / 8))
            }
            (TYPE_FLOAT, [id, bits, ..]) => (id, u64::from(bits / 8)),
            (TYPE_VECTOR, [id, lane, count]) => {
                (id, self.size(lane) * u64::from(count.next_power_of_two()))
            }
            (TYPE_ARRAY, [id, element, count]) => {
                let count = self.constants.get(count).copied().unwrap_or(u32::MAX);
                (id, self.size(element).saturating_mul(count.into()))
            }
            (TYPE_STRUCT, [id, fields @ ..]) => {
                let sizes = fields.iter().map(|field| self.size(field));
                (id, sizes.fold(0, u64::saturating_add))
            }
            (TYPE_POINTER, [id, _, target]) => {
                self.pointee_bytes.insert(*id, self.size(target));
                (id, 8)
            }
            _ => return,
        };
        self.bytes.insert(*id, bytes.min(u32::MAX.into()));
    }

    fn size(&self, ty: &u32) -> u64 {
        self.bytes.get(ty).copied().unwrap_or(0)
    }

    /// The function of `lockstep.hpp` that checks this division, and its result's type.
    fn guard(&self, opcode: u32, ty: u32) -> Option<(u32, u32)> {
        let bits = self.integer_bits.get(&ty)?;
        let name = format!("tch_xpu_guard_{}{bits}_t", division(opcode)?);
        let id = *self.symbols.get(&name)?;
        Some((id, self.functions.get(&id)?[0][1]))
    }

    /// `None` if the function must stay on the executor's own loop.
    fn needs(&self, id: u32, known: &mut HashMap<u32, Option<Needs>>) -> Option<Needs> {
        if let Some(needs) = known.get(&id) {
            return needs.clone();
        }
        known.insert(id, None);
        let code = *self.functions.get(&id)?;
        // One without a body, such as `assert`'s, is the GPU's to supply.
        code.iter().find(|it| parts(it).0 == LABEL)?;
        let mut mentions = HashMap::<u32, usize>::new();
        let words = code.iter().flat_map(|it| parts(it).1);
        words.for_each(|word| *mentions.entry(*word).or_default() += 1);
        let mut needs = Needs::default();
        let shared = self.group_variable_bytes.keys();
        (needs.group_variables).extend(shared.filter(|id| mentions.contains_key(id)));
        for (opcode, operands) in code.iter().map(|it| parts(it)) {
            needs.waits |= waits(opcode);
            needs.private_bytes += operands.first().map_or(0, |ty| self.size(ty));
            match (opcode, operands) {
                // A trap, and a question of an address space, which that compiler cannot answer.
                (UNREACHABLE | GENERIC_CAST_TO_PTR_EXPLICIT, _) => return None,
                (EXT_INST, [_, _, _, PRINTF, ..]) => return None,
                // Block loads, and split barriers.
                (5575 | 5576 | 6142 | 6143, _) => return None,
                // The work-item may be spinning on another of its group.
                (_, [_, result, ..]) if is_atomic(opcode) && mentions[result] > 1 => return None,
                (GROUP_BROADCAST, [_, _, scope, ..]) => {
                    needs.broadcasts_in_group |= self.constants.get(scope) != Some(&SCOPE_SUBGROUP);
                }
                (VARIABLE, [ty, ..]) => needs.private_bytes += self.pointee_bytes.get(ty)?,
                (FUNCTION_CALL, [_, _, callee, ..]) => {
                    let theirs = self.needs(*callee, known)?;
                    needs.waits |= theirs.waits;
                    needs.broadcasts_in_group |= theirs.broadcasts_in_group;
                    needs.private_bytes += theirs.private_bytes;
                    needs.group_variables.extend(theirs.group_variables);
                }
                (_, [ty, _, _, by])
                    if division(opcode).is_some() && !self.constants.contains_key(by) =>
                {
                    self.guard(opcode, *ty)?;
                }
                _ => {}
            }
        }
        let needs = Some(needs).filter(|needs| needs.private_bytes <= MOST_PRIVATE_BYTES);
        known.insert(id, needs.clone());
        needs
    }
}

/// Those kernels, and a module that has no others.
pub fn choose(bytes: &[u8], uses_sub_groups: bool) -> Result<(Vec<Kernel>, Vec<u8>), SyclbinError> {
    let required = sub_group_sizes(bytes)?;
    let words = spirv::words(bytes)?;
    let all = spirv::split(&words)?;
    let (module, mut known) = (Module::read(&all[1..]), HashMap::new());
    let kernel = |(function, symbol): &(u32, String)| {
        let id = id_in(symbol, "Lockstep")?;
        let needs = module.needs(*function, &mut known).filter(|it| it.waits)?;
        let variables = needs.group_variables.iter();
        let size = required.get(&id).copied().unwrap_or(16);
        // With sub-groups above 16, that compiler broadcasts wrong values in a work-group.
        if ![8, 16, 32].contains(&size) || (size > 16 && needs.broadcasts_in_group) {
            return None;
        }
        let kernel = Kernel {
            id,
            symbol: symbol.clone(),
            sub_group_size: if uses_sub_groups { size } else { 0 },
            slm_bytes: variables.map(|id| module.group_variable_bytes[id]).sum(),
        };
        Some((*function, kernel))
    };
    let chosen = Vec::from_iter(module.entries.iter().filter_map(kernel));
    let words = rewrite(&all, &module, &chosen).into_iter();
    let kernels = chosen.into_iter().map(|(_, kernel)| kernel).collect();
    Ok((kernels, words.flat_map(u32::to_le_bytes).collect()))
}

/// Keeps the `chosen` entry points, sets their sub-groups' size, and guards each division. The
/// compiler drops the functions that are then unused.
fn rewrite(all: &[&[u32]], module: &Module, chosen: &[(u32, Kernel)]) -> Vec<u32> {
    const BOUND: usize = 3;
    let functions = HashSet::<_>::from_iter(chosen.iter().map(|(function, _)| function));
    let symbols = HashSet::<_>::from_iter(chosen.iter().map(|(_, kernel)| &kernel.symbol));
    let last_entry = all.iter().rposition(|it| parts(it).0 == ENTRY_POINT);
    let mut words = [all[0], &instruction(CAPABILITY, &[SUBGROUP_DISPATCH])].concat();
    for (index, original) in all.iter().enumerate().skip(1) {
        let is_kept = match parts(original) {
            (ENTRY_POINT, [_, id, ..]) | (EXECUTION_MODE, [id, ..]) => functions.contains(id),
            (DECORATE, [_, LINKAGE_ATTRIBUTES, name @ .., kind]) => {
                *kind == IMPORT || symbols.contains(&spirv::text(name))
            }
            (opcode, &[ty, _, dividend, by]) if !module.constants.contains_key(&by) => {
                if let Some((guard, void)) = module.guard(opcode, ty) {
                    let call = [void, words[BOUND], guard, dividend, by];
                    words.extend(instruction(FUNCTION_CALL, &call));
                    words[BOUND] += 1;
                }
                true
            }
            _ => true,
        };
        if is_kept {
            words.extend(*original);
        }
        if Some(index) == last_entry {
            for (function, kernel) in chosen.iter().filter(|it| it.1.sub_group_size != 0) {
                let mode = [*function, SUBGROUP_SIZE, kernel.sub_group_size];
                words.extend(instruction(EXECUTION_MODE, &mode));
            }
        }
    }
    words
}
