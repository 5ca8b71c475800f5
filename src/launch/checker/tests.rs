//! The C++ compiler confirms that the executor lays its structs out as Rust does.

use std::mem::offset_of;
use std::process::Command;

use tch_xpu_abi::signature::Range;
use tch_xpu_build::toolchain::Compiler;

use crate::error::FaultKind::*;
use crate::sys::checked::{
    RawChoice, RawFault, RawFinding, RawOptions, RawPlan, RawStrides, RawTensor,
};

fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

/// C++ that compiles only if the two structs agree. Neither may have a field that is not listed.
macro_rules! same_layout {
    ($rust:ident, $cpp:literal, $($field:ident: $member:ident),+) => {{
        let _ = |$rust { $($field: _),+ }: $rust| ();
        let (size, alignment) = (size_of::<$rust>(), align_of::<$rust>());
        let mut code = format!(
            "{{ using T = {};\nauto [{}] = T{{}};\n\
             static_assert(sizeof(T) == {size} && alignof(T) == {alignment});\n",
            $cpp,
            stringify!($($member),+),
        );
        $(code += &format!(
            "static_assert(offsetof(T, {0}) == {1} && sizeof(T::{0}) == {2});\n",
            stringify!($member),
            offset_of!($rust, $field),
            size_of_field(|all: &$rust| &all.$field),
        );)+
        code + "}\n"
    }};
}

/// C++ that compiles only if it has these kinds of fault, under these numbers, and no others.
fn same_fault_kinds() -> String {
    let kinds = [
        ReadOutside,
        WriteOutside,
        WriteToInput,
        Unwritten,
        GroupRace,
        SlmOutside,
        SlmRace,
        Misaligned,
        Surface,
        Region,
        Undefined,
        UseAfterFree,
        ItemRace,
        ReadUnwritten,
        PrivateOutside,
        Hardware,
        Barrier,
        Waits,
    ];
    let named = kinds.map(|kind| (kind.to_string().replace('-', "_"), kind as u32));
    let mut code = String::from("switch (kind) {\n");
    for (name, number) in named.into_iter().chain([("none".to_owned(), 0)]) {
        code += &format!("case Kind::{name}: static_assert(Kind::{name} == Kind{{{number}}});\n");
    }
    code + "}\n"
}

#[test]
fn the_executors_structs_have_one_layout_in_both_languages() {
    let checks = [
        same_layout!(RawTensor, "executor::TensorInfo",
            address: data, bytes: bytes, element_bytes: element_bytes, direction: direction),
        same_layout!(RawStrides, "executor::Strides", dims: dims),
        same_layout!(RawOptions, "executor::CheckOptions", allowed: allowed, poison: poison),
        same_layout!(RawFault, "executor::Fault",
            kind: kind, tensor: tensor, offset: offset, dimensions: dimensions,
            frame_count: frame_count, item: item, group: group, frames: frames, detail: detail),
        same_layout!(RawFinding, "executor::Finding", first: first, count: count, low: low, high: high,
            other_frames: other_frames, region: region, is_guess: is_guess, is_last: is_last),
        same_layout!(RawChoice, "executor::Choice", seed: seed, sample: sample, tolerated: tolerated),
        same_layout!(RawPlan, "executor::Plan", choice: choice, movable: movable,
            must_not_wait: must_not_wait, places: places, findings: findings,
            finding_count: finding_count, groups: groups, groups_run: groups_run),
        same_layout!(Range, "launcher::Range", global: global, local: local),
        same_fault_kinds(),
    ];
    let source = format!(
        "#include <tch_xpu/executor/runtime/fault.hpp>\n#include <launcher.hpp>\n\
         using namespace tch_xpu;\nusing Kind = executor::FaultKind;\n\
         void check(Kind kind) {{\n{}}}\n",
        checks.concat()
    );
    let file = tempfile::NamedTempFile::with_suffix(".cpp").unwrap();
    std::fs::write(&file, source).unwrap();
    let compiler = Compiler::find().unwrap();
    let output = Command::new(&compiler.path)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["-std=c++20", "-fsyntax-only", "-Werror=switch"])
        .args([
            "-Icrates/builder/include",
            "-Icrates/executor/include",
            "-Isrc/bundle",
        ])
        .arg("-isystem")
        .args([&compiler.root.join("include"), file.path()])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
}
