//! How the passes name a source's kernels to each other: in the compiler's integration header, in
//! the header that the build puts before the source, and in SPIR-V.

use std::collections::BTreeMap;

use tch_xpu_abi::syclbin::{SyclbinError, spirv};
use tch_xpu_abi::symbol::is_free_function;

/// The names of the kernels that an integration header lists.
pub fn kernels(header: &str) -> impl Iterator<Item = String> {
    let list = header
        .split_once("kernel_names[]")
        .and_then(|(_, rest)| rest.split_once("};"));
    let names = list.unwrap_or_default().0.split('"').skip(1).step_by(2);
    names.map(str::to_owned)
}

/// The names of those that are not ESIMD.
pub fn plain_kernels(header: &str) -> Vec<String> {
    let plain = |info: &str| {
        let (_, answer) = info.split_once("isESIMD() { return ")?;
        let name = info.split('"').nth(1)?;
        answer.starts_with('0').then(|| name.to_owned())
    };
    let infos = header.split(" getName()").skip(1);
    infos.filter_map(plain).collect()
}

/// An integration header without its kernels' lines and columns, which only SYCL's tracing reads.
/// Most edits of a source then leave it as it was.
pub fn without_places(header: &str) -> String {
    const PLACE: &str = "Number() {\n#ifndef NDEBUG\n    return ";
    let after_number = |rest| str::trim_start_matches(rest, |c: char| c.is_ascii_digit());
    Vec::from_iter(header.split(PLACE).map(after_number)).join(&format!("{PLACE}0"))
}

/// The header that goes before a source, whose `number` no other source of its image has.
pub fn source(number: u64, plain_kernels: &[String]) -> String {
    let id = |name: &String| format!("{}u,", hash(number, name));
    let ids: String = plain_kernels.iter().map(id).collect();
    format!(
        "#define TCH_XPU_SOURCE_NUMBER {number}u\n#define TCH_XPU_PLAIN_KERNELS {ids}\n\
         #include <tch_xpu/executor/source.hpp>\n"
    )
}

/// As in `state.hpp`.
fn hash(seed: u64, name: &str) -> u64 {
    let step = |hash: u64, byte| {
        let mixed = hash ^ u64::from(byte);
        mixed.wrapping_mul(0x100_0000_01b3).wrapping_add(1)
    };
    name.bytes().fold(seed, step) >> 1
}

/// The `Id` of a kernel named `tch_xpu::executor::CLASS<Id>`.
pub(crate) fn id_in(symbol: &str, class: &str) -> Option<u64> {
    let start = format!("_ZTSN7tch_xpu8executor{}{class}ILm", class.len());
    symbol.split_once(&start)?.1.split('E').next()?.parse().ok()
}

/// The id under which the runtime asks for the attributes of the kernel with this symbol.
fn id_of(symbol: &str) -> Option<u64> {
    id_in(symbol, "Entry").or(is_free_function(symbol).then(|| hash(0, symbol)))
}

/// The `reqd_sub_group_size` of each kernel of a SPIR-V module that has one, by its id.
pub fn sub_group_sizes(module: &[u8]) -> Result<BTreeMap<u64, u32>, SyclbinError> {
    let sizes = spirv::read(module)?.sub_group_sizes.into_iter();
    Ok(sizes
        .filter_map(|(symbol, size)| Some((id_of(&symbol)?, size)))
        .collect())
}
