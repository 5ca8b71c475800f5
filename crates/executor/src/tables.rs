//! The one generated source of an image: what the runtime must know of this library.

use std::collections::{BTreeMap, BTreeSet};

use tch_xpu_abi::gpu::{Gmdid, Limits};

use crate::lockstep::{Code, Kernel};

/// How the mangled names begin, after `sycl::_V1`, of the functions that checked mode watches, and
/// the macro of `tables.hpp` that wraps them.
const WATCHED: &[(&str, &str)] = &[
    ("malloc", "TCH_XPU_MALLOC"),
    ("aligned_alloc", "TCH_XPU_ALIGNED_ALLOC"),
    ("free", "TCH_XPU_FREE"),
    ("handler6memcpy", "TCH_XPU_MEMCPY"),
    ("handler6memset", "TCH_XPU_MEMSET"),
    ("handler9fill_impl", "TCH_XPU_FILL"),
    ("ext6oneapi12experimental6memcpy", "TCH_XPU_MEMCPY"),
    ("ext6oneapi12experimental6memset", "TCH_XPU_MEMSET"),
    ("queue6memcpy", "TCH_XPU_QUEUE_MEMCPY"),
    ("queue6memset", "TCH_XPU_QUEUE_MEMSET"),
    ("queue10wait_proxy", "TCH_XPU_QUEUE_WAIT"),
    ("queue20wait_and_throw_proxy", "TCH_XPU_QUEUE_WAIT"),
];

/// The source that tells checked mode of 256 registers: see `hardware.hpp`.
pub const LARGE_REGISTERS: &str = "extern \"C\" __attribute__((weak, visibility(\"hidden\"))) \
                                   const char tch_xpu_large_registers = 1;\n";

/// The waits of a `sycl::event`, which `tables.hpp` wraps in every image.
const WAITS: [&str; 4] = [
    "_ZN4sycl3_V15event4waitEv",
    "_ZN4sycl3_V15event14wait_and_throwEv",
    "_ZN4sycl3_V15event4waitERKSt6vectorIS1_SaIS1_EE",
    "_ZN4sycl3_V15event14wait_and_throwERKSt6vectorIS1_SaIS1_EE",
];

/// How the names begin of the functions that make a command wait for an event.
const DEPENDENCIES: [&str; 2] = [
    "_ZN4sycl3_V17handler10depends_on",
    "_ZN4sycl3_V15queue29ext_oneapi_set_external_event",
];

/// The contents of that source.
#[derive(Default)]
pub struct Tables {
    /// Kernel ids, and the sub-group sizes that they require.
    pub sub_group_sizes: BTreeMap<u64, u32>,
    /// Macros, and the symbols that they wrap.
    wrapped: Vec<(&'static str, String)>,
    /// The statements of `lockstep_kernel`.
    lockstep: Vec<String>,
    /// Whether a kernel calls `printf`.
    pub prints: bool,
    /// The GPUs that checked mode judges by.
    pub targets: Vec<Gmdid>,
    /// Whether their kernels get 256 registers.
    pub has_large_registers: bool,
    /// The names and digests of the author's files, by which a fault's line is quoted.
    pub sources: BTreeSet<(String, String)>,
    /// The one source that it is for, under `emulate`.
    pub emulated_source: Option<String>,
}

impl Tables {
    /// What is known of the kernels of all sources.
    pub fn merged(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.sub_group_sizes.extend(part.sub_group_sizes);
            all.lockstep.extend(part.lockstep);
        }
        all
    }

    /// Has `kernels` run in lockstep, by this code.
    pub fn add_lockstep(&mut self, kernels: &[Kernel], code: &Code, is_avx512: bool) {
        let size = code.bytes.len();
        let mut text = format!("if (has_avx512 == {is_avx512}) {{\n");
        text += "static const Fixup fixups[] = {";
        for (position, symbol) in &code.fixups {
            let symbol = symbol.as_ref().map(|name| literal(name.as_bytes()));
            text += &format!("{{{position}, {}}},", symbol.as_deref().unwrap_or("0"));
        }
        let bytes = literal(&code.bytes);
        text += &format!("{{{size}}}}};\nstatic LockstepCode code{{{bytes}, {size}, fixups}};\n");
        for kernel in kernels {
            if let Some([entry, wide_entry, width]) = code.entries(&kernel.symbol) {
                text += &format!(
                    "if (id == {}u) {{ static const LockstepKernel it{{&code, {}, {}, {entry}, \
                     {wide_entry}, {width}}}; return &it; }}\n",
                    kernel.id,
                    kernel.sub_group_size,
                    kernel.slm_bytes.min(1 << 30),
                );
            }
        }
        self.lockstep.push(text + "}\n");
    }

    /// Has the runtime told of the events that dispatchers wait for through any of these symbols,
    /// and in checked mode of their allocations, copies and waits.
    pub fn wrap<'a>(&mut self, symbols: impl IntoIterator<Item = &'a str>, is_checked: bool) {
        let wrapper = |symbol: &str| {
            if DEPENDENCIES.iter().any(|head| symbol.starts_with(head)) {
                return Some(("TCH_XPU_DEPENDENCY", symbol.to_owned()));
            }
            let name = symbol.strip_prefix("_ZN4sycl3_V1").filter(|_| is_checked)?;
            let name = name.trim_start_matches(|c: char| c.is_ascii_digit());
            let (_, wrapper) = WATCHED.iter().find(|(head, _)| name.starts_with(head))?;
            Some((*wrapper, symbol.to_owned()))
        };
        self.wrapped.extend(symbols.into_iter().filter_map(wrapper));
        self.wrapped.sort();
        self.wrapped.dedup();
    }

    /// What the linker must be told.
    pub fn link_flags(&self) -> impl Iterator<Item = String> {
        let symbols = self
            .wrapped
            .iter()
            .map(|(_, symbol)| &**symbol)
            .chain(WAITS);
        symbols.map(|symbol| format!("-Wl,--wrap={symbol}"))
    }

    /// The source, in C++.
    pub fn source(&self) -> String {
        let mut text = String::from("#include <tch_xpu/executor/runtime/tables.hpp>\n");
        for (wrapper, symbol) in &self.wrapped {
            text += &format!("{wrapper}({symbol})\n");
        }
        if !self.sources.is_empty() {
            let list = String::from_iter(
                self.sources
                    .iter()
                    .map(|(name, digest)| format!("{name}/{digest}\0")),
            );
            text += "[[gnu::used, gnu::retain, gnu::section(\"tch_xpu_sources\")]]\n";
            text += &format!(
                "static const char sources[] = {};\n",
                literal(list.as_bytes())
            );
        }
        if self.has_large_registers {
            text += LARGE_REGISTERS;
        }
        text += "namespace tch_xpu::executor {\nstatic const Target targets[] = {";
        for &id in &self.targets {
            let [small, large, lanes, slm, features] = Limits::for_checks(id);
            let name = id.target();
            text += &format!("{{\"{name}\", {{{small}, {large}}}, {lanes}, {slm}, {features}}}, ");
        }
        text += "{}};\nstatic uint32_t size_of(uint64_t id) {\n";
        for (id, size) in &self.sub_group_sizes {
            text += &format!("  if (id == {id}u) return {size};\n");
        }
        let source = self.emulated_source.as_ref();
        let source = source.map_or("nullptr".into(), |name| literal(name.as_bytes()));
        text + &format!(
            "  return 0;\n}}\n\
             static const LockstepKernel* lockstep(uint64_t id, bool has_avx512) {{\n\
             {}return nullptr;\n}}\n\
             static const Table table{{TCH_XPU_RUNTIME_NAME, {source}, {}, targets, size_of, lockstep}};\n\
             [[gnu::used, gnu::retain, gnu::section(\"tch_xpu_tables\")]]\n\
             static const Table* entry = &table;\n}}\n",
            self.lockstep.concat(),
            self.prints,
        )
    }
}

/// A C++ string with these bytes.
fn literal(bytes: &[u8]) -> String {
    let escaped: String = bytes.iter().map(|byte| format!("\\{byte:o}")).collect();
    format!("\"{escaped}\"")
}
