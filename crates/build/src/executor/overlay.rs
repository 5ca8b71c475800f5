//! Edited copies of a few of the compiler's headers, which the include path puts first.
//!
//! Every edit must find its place. A release whose headers differ there is refused, and never
//! half understood.

use std::fs;
use std::path::PathBuf;

use super::symbols::UNSUPPORTED;
use crate::error::{Error, OnFile, Result};
use crate::pipeline::Build;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    Kernels,
    Dispatchers,
}

enum Edit {
    /// Replaces the first such text, in which white space does not count.
    Replace(&'static str, &'static str),
    /// Renames the declarations that begin so, since the executor has its own.
    Displace(&'static str),
    Append(&'static str),
}
use Edit::{Append, Displace, Replace};

type Header = (&'static str, &'static [Edit]);

/// For both passes. Every form of launch goes through one of these two places.
const LAUNCH: Header = (
    "sycl/handler.hpp",
    &[
        Replace(
            "#pragma once",
            "#pragma once\n#include <tch_xpu/executor/submit.hpp>",
        ),
        Replace(
            "detail::KernelWrapper<detail::WrapAs::parallel_for, NameT, KernelType,
             TransformedArgType, decltype(this), PropertiesT>::wrap(this, KernelFunc);",
            "return tch_xpu::executor::submit<detail::WrapAs::parallel_for, NameT, \
             TransformedArgType, PropertiesT>(*this, KernelFunc, UserRange);",
        ),
        Replace(
            "detail::KernelWrapper<WrapAsVal, NameT, KernelType, ElementType,
             decltype(this), PropertiesT>::wrap(this, KernelFunc);",
            "return tch_xpu::executor::submit<WrapAsVal, NameT, ElementType, PropertiesT>\
             (*this, KernelFunc, params...);",
        ),
    ],
);

/// For both passes. Waiting for a queue passes over a host task that was submitted with no event.
const EVENTS: Header = (
    "sycl/queue.hpp",
    &[Replace(
        "submit_without_event_impl(CGF, SI,",
        "submit_with_event_impl(CGF, SI,",
    )],
);

const KERNELS: &[Header] = &[
    (
        "sycl/__spirv/spirv_ops.hpp",
        &[
            Displace("__spirv_Atomic"),
            Displace("__spirv_IAddCarry"),
            Displace("__spirv_ISubBorrow"),
            Displace("__spirv_ReadClockKHR"),
        ],
    ),
    (
        "sycl/ext/oneapi/work_group_static.hpp",
        &[
            Replace("return data;", "return *operator&();"),
            Replace("data = value;", "*operator&() = value;"),
            Replace(
                "return &data;",
                "return static_cast<T*>(\
                 tch_xpu::executor::group_variable(this, sizeof(T), alignof(T)));",
            ),
        ],
    ),
    (
        "sycl/detail/vector_convert.hpp",
        &[Replace(
            "std::is_same_v<OpenCLT, OpenCLR> || std::is_same_v<T, R>) {
             for (size_t I = 0; I < NumElements; ++I)
             Result[I] = static_cast<convertT>(getValue(I));",
            "true) { for (size_t I = 0; I < NumElements; ++I) Result[I] = \
             tch_xpu::executor::convert_element<convertT, roundingMode>((*this)[I]);",
        )],
    ),
    (
        "sycl/ext/oneapi/bfloat16.hpp",
        &[Replace(
            "return __devicelib_ConvertFToBF16INTEL(a);",
            "return detail::from_float_to_uint16_t(a);",
        )],
    ),
    (
        "sycl/ext/oneapi/free_function_queries.hpp",
        &[Replace(
            "item<Dims> this_item() {",
            "item<Dims> this_item() { static_assert(Dims == 0, \
             \"the CPU executor cannot model this_item or this_id: use the kernel's argument\");",
        )],
    ),
    (
        "sycl/ext/oneapi/device_global/device_global.hpp",
        &[Replace(
            "T &get() noexcept {",
            "static_assert(sizeof(T) == 0, \"the CPU executor cannot model device_global\"); \
             T &get() noexcept {",
        )],
    ),
    (
        "sycl/ext/intel/esimd/detail/defines_elementary.hpp",
        &[Append(
            "#undef ESIMD_PRIVATE\n#define ESIMD_PRIVATE __attribute__((\
             unavailable(\"the CPU executor cannot model ESIMD_PRIVATE variables\")))",
        )],
    ),
    (
        "sycl/ext/intel/esimd/detail/intrin.hpp",
        &[
            Displace("__esimd_"),
            Append("#include <tch_xpu/executor/esimd/intrinsics.hpp>"),
        ],
    ),
    (
        "sycl/ext/intel/esimd/detail/math_intrin.hpp",
        &[Displace("__esimd_"), Displace("__spirv_")],
    ),
    (
        "sycl/ext/intel/esimd/detail/memory_intrin.hpp",
        &[Displace("__esimd_")],
    ),
    (
        "sycl/ext/intel/experimental/esimd/detail/math_intrin.hpp",
        &[Displace("__esimd_"), Displace("__spirv_")],
    ),
    (
        "sycl/ext/intel/experimental/esimd/detail/memory_intrin.hpp",
        &[Displace("__esimd_")],
    ),
    (
        "sycl/ext/intel/esimd/detail/simd_view_impl.hpp",
        &[
            Replace(
                "readRegion<BT, BN>(M_base.data(), M_region)",
                "tch_xpu::executor::read_view(M_base, M_region)",
            ),
            Replace(
                "M_base.writeRegion(M_region, Val.data());",
                "tch_xpu::executor::write_view(M_base, M_region, Val.data());",
            ),
        ],
    ),
    (
        "sycl/ext/intel/esimd/detail/simd_obj_impl.hpp",
        &[Replace(
            "data()[i]",
            "tch_xpu::executor::read_element(M_data, i)",
        )],
    ),
    (
        "sycl/ext/intel/esimd/detail/elem_type_traits.hpp",
        &[
            Replace("X / Y;", "X / tch_xpu::executor::safe_divisor(X, Y);"),
            Replace("X % Y;", "X % tch_xpu::executor::safe_divisor(X, Y);"),
        ],
    ),
];

/// Writes the pass's edited headers to the cache, and returns their folder.
pub(super) fn unpack(build: &Build, pass: Pass) -> Result<PathBuf> {
    let more = if pass == Pass::Kernels { KERNELS } else { &[] };
    let mut edited = Vec::new();
    for (name, edits) in [&LAUNCH, &EVENTS].into_iter().chain(more) {
        let path = build.compiler.root.join("include").join(name);
        let text = fs::read_to_string(&path).on("read", &path)?;
        let text = edits.iter().try_fold(text, |text, edit| edit.apply(&text));
        let unknown = || {
            let version = build.compiler.version;
            Error::toolchain(
                format!("the CPU executor does not know <{name}> as DPC++ {version} has it"),
                "use DPC++ 2025.3, or build for GPU targets alone, with `.cpu(false)`",
            )
        };
        edited.push((*name, text.ok_or_else(unknown)?));
    }
    let files = edited.iter().map(|(name, text)| (*name, text.as_bytes()));
    build.runner.cache.unpack(&files.collect::<Vec<_>>())
}

impl Edit {
    fn apply(&self, text: &str) -> Option<String> {
        match *self {
            Replace(old, new) => {
                let (start, end) = find_ignoring_space(text, old)?;
                Some([&text[..start], new, &text[end..]].concat())
            }
            Displace(prefix) => text.contains(prefix).then(|| displace(text, prefix)),
            Append(line) => Some(format!("{text}\n{line}\n")),
        }
    }
}

fn find_ignoring_space(text: &str, wanted: &str) -> Option<(usize, usize)> {
    let first = wanted.split_whitespace().next()?;
    text.match_indices(first).find_map(|(start, _)| {
        let rest = wanted
            .split_whitespace()
            .try_fold(&text[start..], |rest, word| {
                rest.trim_start().strip_prefix(word)
            })?;
        Some((start, text.len() - rest.len()))
    })
}

/// What cannot be modelled keeps Intel's declaration, and so is left undefined under its own name.
fn displace(text: &str, prefix: &str) -> String {
    let mut parts = text.split(prefix);
    let mut renamed = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let name = [prefix, &part[..end.unwrap_or(part.len())]].concat();
        if !UNSUPPORTED.iter().any(|(names, _)| names.contains(&&*name)) {
            renamed += "__displaced";
        }
        renamed.extend([prefix, part]);
    }
    renamed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_ignores_layout_and_fails_where_its_text_is_missing() {
        let edit = Replace("f(a, b);", "g();");
        let edited = edit.apply("f(a); f(a,\n    b); f(a, b);");
        assert_eq!(edited.as_deref(), Some("f(a); g(); f(a, b);"));
        assert_eq!(edit.apply("f(a, c);"), None);
        assert_eq!(Displace("__esimd_").apply("nothing"), None);
    }

    #[test]
    fn only_modelled_intrinsics_are_displaced() {
        assert_eq!(
            displace("__esimd_abs(__esimd_raw_send2<T>())", "__esimd_"),
            "__displaced__esimd_abs(__esimd_raw_send2<T>())"
        );
    }
}
