//! The symbols of kernel code.

use std::collections::BTreeSet;
use std::path::PathBuf;

use object::{Object, ObjectSymbol};
use tch_xpu_abi::symbol::demangle;

use crate::visa;

/// The ESIMD intrinsics that the executor cannot model, and what a kernel's author knows them as.
pub const UNSUPPORTED: &[(&[&str], &str)] = &[
    (
        &[
            "__esimd_raw_send2",
            "__esimd_raw_send2_noresult",
            "__esimd_raw_sends2",
            "__esimd_raw_sends2_noresult",
        ],
        "raw_send, whose message only the hardware understands",
    ),
    (
        &["__esimd_media_ld", "__esimd_media_st"],
        "media block access to images",
    ),
    (
        &[
            "__esimd_get_surface_index",
            "__esimd_lsc_load_bti",
            "__esimd_lsc_load_merge_bti",
            "__esimd_lsc_prefetch_bti",
            "__esimd_lsc_store_bti",
            "__esimd_lsc_xatomic_bti_0",
            "__esimd_lsc_xatomic_bti_1",
            "__esimd_lsc_xatomic_bti_2",
            "__esimd_oword_ld",
            "__esimd_oword_ld_unaligned",
            "__esimd_oword_st",
            "__spirv_ConvertPtrToU",
        ],
        "stateful access through a surface index",
    ),
    (
        &[
            "__esimd_4bit_downconvert",
            "__esimd_biased_rounding_bf8",
            "__esimd_biased_rounding_hf8",
            "__esimd_hf8_cvt",
            "__esimd_packed_4bit_upconvert_lut",
            "__esimd_qf_cvt",
        ],
        "the hardware's conversions of 8-bit and 4-bit floats",
    ),
    (&["__esimd_bdpas"], "dpas with block scaling"),
    (
        &["__esimd_lane_id", "__esimd_linearize", "__esimd_reduce"],
        "an intrinsic that has no public interface or specification",
    ),
];

/// How the names of the compiler's built-ins and device libraries begin.
const BUILT_IN: &[&str] = &[
    "__esimd_",
    "__spirv_",
    "__sycl_",
    "__devicelib_",
    "__imf_",
    "__builtin_IB_",
    "intel_sub_group_",
];

/// What would end the process, and the runtime's function that ends only the launch.
const TRAPS: &[(&str, &str)] = &[
    ("__assert_fail", "tch_xpu_assert_fail"),
    (
        "_ZSt21__glibcxx_assert_failPKciS0_S0_",
        "tch_xpu_library_assert_fail",
    ),
    ("__morestack", "tch_xpu_stack_trap"),
    ("abort", "tch_xpu_abort"),
    (
        "__ubsan_handle_divrem_overflow_abort",
        "tch_xpu_division_trap",
    ),
];

/// The entry points, which the dispatchers name: `tch_xpu::executor::enter`.
const ENTRY_POINT: &str = "_ZN7tch_xpu8executor5enterE";

/// How the symbols of the runtime begin.
const RUNTIME: &str = "_ZN7tch_xpu8executor";

/// What some objects define, and what they need.
pub struct Symbols {
    defined: BTreeSet<String>,
    /// For each object.
    undefined: Vec<Vec<String>>,
    /// For each object, the inline assembly that cannot run.
    assembly: Vec<BTreeSet<String>>,
}

impl Symbols {
    /// Reads the contents of object files.
    pub fn read(objects: &[Vec<u8>]) -> Result<Self, String> {
        let (mut defined, mut undefined) = (BTreeSet::new(), Vec::new());
        for bytes in objects {
            let file = object::File::parse(&**bytes).map_err(|error| {
                format!("the CPU executor needs machine code, so no -flto or -emit-llvm: {error}")
            })?;
            let names = |wanted: bool| {
                let globals = file.symbols().filter(|symbol| symbol.is_global());
                let chosen = globals.filter(move |symbol| symbol.is_undefined() == wanted);
                chosen.filter_map(|symbol| symbol.name().ok().map(str::to_owned))
            };
            defined.extend(names(false));
            undefined.push(names(true).collect());
        }
        Ok(Self {
            defined,
            undefined,
            assembly: objects.iter().map(|bytes| visa::refused(bytes)).collect(),
        })
    }

    /// What the objects define for others.
    pub fn defined(&self) -> impl Iterator<Item = &str> {
        self.defined.iter().map(String::as_str)
    }

    /// What any of the objects needs from elsewhere.
    pub fn needed(&self) -> impl Iterator<Item = &str> {
        self.undefined.iter().flatten().map(String::as_str)
    }

    /// Whether any object calls one of these functions of the runtime.
    fn calls(&self, functions: &[&str]) -> bool {
        let is_it = |symbol: &str, name: &str| {
            let start = format!("{}{name}E", name.len());
            (symbol.strip_prefix(RUNTIME)).is_some_and(|rest| rest.starts_with(&start))
        };
        self.needed()
            .any(|symbol| functions.iter().any(|name| is_it(symbol, name)))
    }

    /// Whether the size of a sub-group matters.
    pub fn uses_sub_groups(&self) -> bool {
        self.calls(&["sub_group_size"])
    }

    /// Whether work-items wait for each other.
    pub fn has_barriers(&self) -> bool {
        self.calls(&["barrier"])
    }

    /// Whether they need `runtime/visa`.
    pub fn uses_registers(&self) -> bool {
        self.calls(&[
            "run_visa",
            "move_block_2d",
            "multiply_matrices",
            "new_payload",
            "change_payload",
        ])
    }

    /// Whether any object calls `printf`, or what the compiler makes of that.
    pub fn prints(&self) -> bool {
        self.needed()
            .any(|name| name.contains("printf") || name.starts_with("put"))
    }

    /// Fails if a kernel calls a built-in that the executor does not define, or a function that only
    /// the `host` pass of the sources does.
    pub fn check(&self, host: &Self, sources: &[PathBuf]) -> Result<(), String> {
        let mut problems = BTreeSet::new();
        for ((source, symbols), assembly) in sources.iter().zip(&self.undefined).zip(&self.assembly)
        {
            problems.extend(assembly.iter().map(|line| {
                format!(
                    "{}: error: the CPU executor cannot model the inline assembly `{line}`",
                    source.display()
                )
            }));
            let is_hosts =
                |name: &&String| host.defined.contains(*name) && !self.defined.contains(*name);
            for name in symbols.iter().filter(is_hosts) {
                problems.insert(format!(
                    "{}: error: a kernel calls `{}`, which is defined for the host alone",
                    source.display(),
                    demangle(name)
                ));
            }
            for name in symbols.iter().filter_map(|symbol| built_in(symbol)) {
                let known = UNSUPPORTED.iter().find(|(names, _)| names.contains(&name));
                let what = known.map_or("a built-in of the GPU's compiler", |(_, what)| what);
                problems.insert(format!(
                    "{}: error: the CPU executor cannot model {what} (`{name}`)",
                    source.display()
                ));
            }
        }
        if problems.is_empty() {
            return Ok(());
        }
        Err(Vec::from_iter(problems).join("\n"))
    }

    /// A list for `objcopy --redefine-syms`. An inline function has one name in both passes, but
    /// other instructions and often another body, so the linker must not take one for the other.
    ///
    /// `is_elsewhere` tells the undefined functions that another object's kernel code defines.
    pub fn renames(&self, is_elsewhere: impl Fn(&str) -> bool) -> String {
        let is_users =
            |name: &&str| !name.starts_with(RUNTIME) && TRAPS.iter().all(|(trap, _)| trap != name);
        let others = self.needed().filter(is_users);
        let own = self.defined().filter(|name| !name.starts_with(ENTRY_POINT));
        own.chain(others.filter(|name| is_elsewhere(name)))
            .map(|name| format!("{name} {name}.kernel\n"))
            .chain(TRAPS.iter().map(|(old, new)| format!("{old} {new}\n")))
            .collect()
    }
}

/// The name of the built-in that a symbol stands for. A global function's mangled name is `_Z`,
/// the length of its name, the name, and its parameters.
fn built_in(symbol: &str) -> Option<&str> {
    let name = match symbol.strip_prefix("_Z") {
        Some(rest) => {
            let (length, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
            rest.get(..length.parse().ok()?)?
        }
        None => symbol,
    };
    let name = name.trim_start_matches("__displaced");
    let reserved = BUILT_IN.iter().any(|prefix| name.starts_with(prefix));
    reserved.then_some(name)
}
