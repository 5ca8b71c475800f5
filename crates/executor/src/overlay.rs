//! Edited copies of a few of the compiler's headers, which the include path puts first.
//!
//! Every edit must find its place. A release that lacks one of the names is refused, and never half
//! understood.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use tch_xpu_abi::library::ToolVersion;

use crate::HEADERS;
use crate::edit::Edit::{
    self, Append, Begin, Body, Displace, DisplaceModelled, Prepend, Rename, Statement,
};
use crate::edit::Scope::{self, Class, Function};
use crate::edit::words;

/// A header, or with a final `*` all that begin so, and its edits.
type Header = (&'static str, &'static [Edit]);

const SHORTCUT: &str = "tch_xpu::executor::Shortcut<queue>(*this)";
const SUBMISSION: &str = "const tch_xpu::executor::Submission submission(*this);";

/// For both passes.
const LAUNCHES: &[Header] = &[
    (
        "sycl/handler.hpp",
        &[
            Prepend("#pragma once\n#include <tch_xpu/executor/submit.hpp>"),
            Statement(
                Function("parallel_for_lambda_impl"),
                &["KernelWrapper", "NameT", "KernelFunc"],
                "return tch_xpu::executor::submit<detail::WrapAs::parallel_for, NameT, \
                 TransformedArgType, PropertiesT>(*this, KernelFunc, UserRange);",
            ),
            Statement(
                Function("wrap_kernel"),
                &["KernelWrapper", "NameT", "KernelFunc"],
                "tch_xpu::executor::note_properties(Props); \
                 return tch_xpu::executor::submit<WrapAsVal, NameT, ElementType, PropertiesT>\
                 (*this, KernelFunc, params...);",
            ),
        ],
    ),
    (
        "sycl/queue.hpp",
        &[
            Prepend("#pragma once\n#include <tch_xpu/executor/shortcut.hpp>"),
            Rename(Function("parallel_for"), "handler", "auto"),
            Rename(Function("parallel_for"), "submit", SHORTCUT),
            Rename(Function("parallel_for_impl"), "handler", "auto"),
            Rename(Function("parallel_for_impl"), "submit", SHORTCUT),
            // Waiting for a queue passes over a host task that was submitted with no event.
            Rename(
                Function("submit_without_event"),
                "submit_without_event_impl",
                "submit_with_event_impl",
            ),
            Begin(Function("submit_with_event"), SUBMISSION),
            Begin(Function("submit_without_event"), SUBMISSION),
        ],
    ),
    (
        "sycl/ext/intel/esimd/detail/defines_elementary.hpp",
        // SPIR-V has no such variable, so there it must go with the kernels' bodies.
        &[Append(
            "#ifdef __SPIR__\n#undef ESIMD_PRIVATE\n#define ESIMD_PRIVATE \
             __attribute__((opencl_private, sycl_explicit_simd, internal_linkage))\n#endif",
        )],
    ),
    (
        "sycl/detail/is_device_copyable.hpp",
        &[
            Displace("__builtin_num_"),
            Displace("__builtin_field_type"),
            Displace("__builtin_base_type"),
            Prepend("#include <tch_xpu/executor/parts.hpp>"),
        ],
    ),
    (
        "sycl/detail/kernel_launch_helper.hpp",
        // Only this attribute makes a kernel for the SYCL runtime, so no launch gets past the edits.
        &[Rename(
            Class("KernelWrapperHelperFuncs"),
            "__SYCL_KERNEL_ATTR__",
            "[[clang::unavailable(\"the CPU executor cannot model this form of launch\")]]",
        )],
    ),
];

const KERNEL_FACTS: Edit = Prepend("#include <tch_xpu/executor/kernel_facts.hpp>");
const KERNEL: Scope = Class("__SYCL_EXPORT kernel");
const BUNDLE: Scope = Class("kernel_bundle");

/// For both passes: queries, kernel objects and specialization constants.
const QUERIES: &[Header] = &[
    (
        "sycl/device.hpp",
        &[
            Prepend("#include <tch_xpu/executor/limits.hpp>"),
            Statement(
                Function("get_info"),
                &["get_info_impl"],
                "return tch_xpu::executor::limited<Param>(\
                 *this, detail::convert_from_abi_neutral(get_info_impl<Param>()));",
            ),
        ],
    ),
    (
        "sycl/kernel.hpp",
        &[
            KERNEL_FACTS,
            Statement(
                Function("get_info"),
                &["get_info_impl"],
                "return tch_xpu::executor::kernel_info<Param>(impl);",
            ),
            Statement(KERNEL, &["is_kernel_device_specific_info_desc"], ""),
            Statement(KERNEL, &["is_kernel_queue_specific_info_desc"], ""),
            Statement(KERNEL, &["get_context"], ""),
            Statement(KERNEL, &["get_kernel_bundle"], ""),
            Statement(KERNEL, &["get_backend"], ""),
            Begin(KERNEL, "TCH_XPU_KERNEL_QUERIES"),
        ],
    ),
    (
        "sycl/handler.hpp",
        &[
            Statement(
                Function("set_arg"),
                &["setArgHelper", "ArgIndex", "Arg", "move"],
                "tch_xpu::executor::note_argument(ArgIndex, Arg); \
                 setArgHelper(ArgIndex, std::move(Arg));",
            ),
            Begin(
                Function("parallel_for_impl"),
                "using namespace tch_xpu::executor::absent; \
                 tch_xpu::executor::note_properties(Props); \
                 if (tch_xpu::executor::launch_kernel_object(*this, Kernel, NDRange)) return;",
            ),
            Begin(
                Function("single_task"),
                "using namespace tch_xpu::executor::absent; if (tch_xpu::executor::\
                 launch_kernel_object(*this, Kernel, nd_range<1>(1, 1))) return;",
            ),
        ],
    ),
    (
        "sycl/kernel_bundle.hpp",
        &[
            Prepend("#include <tch_xpu/executor/kernel_ids.hpp>"),
            Begin(
                Class("__SYCL_EXPORT kernel_id"),
                "friend struct tch_xpu::executor::KernelIds;",
            ),
            Statement(
                Function("get_kernel_id"),
                &["get_kernel_id_impl", "KernelName"],
                "return tch_xpu::executor::id_of_kernel<kernel_id, KernelName>();",
            ),
            Statement(
                Function("get_kernel_id"),
                &["get_kernel_id_impl", "Func"],
                "return tch_xpu::executor::id_of_function<kernel_id, Func>();",
            ),
            Statement(
                Function("get_kernel_bundle"),
                &["get_kernel_bundle_impl", "KernelIDs"],
                "auto Impl = detail::get_kernel_bundle_impl(\
                 Ctx, UniqueDevices, tch_xpu::executor::KernelIds::others(KernelIDs), State);",
            ),
            Statement(
                Function("has_kernel_bundle"),
                &["has_kernel_bundle_impl", "KernelIDs"],
                "const auto others = tch_xpu::executor::KernelIds::others(KernelIDs); \
                 return others.empty() || detail::has_kernel_bundle_impl(Ctx, Devs, others, State);",
            ),
            Statement(
                BUNDLE,
                &["kernel_bundle_plain", "has_kernel", "KernelID"],
                "return tch_xpu::executor::KernelIds::find(KernelID) || \
                 kernel_bundle_plain::has_kernel(KernelID);",
            ),
            Statement(
                BUNDLE,
                &["kernel_bundle_plain", "get_kernel", "KernelID"],
                "auto own = tch_xpu::executor::KernelIds::find(KernelID); return own ? detail::\
                 createSyclObjFromImpl<kernel>(own) : kernel_bundle_plain::get_kernel(KernelID);",
            ),
            Statement(
                BUNDLE,
                &["kernel_bundle_plain", "get_kernel", "KernelName"],
                "return get_kernel(get_kernel_id<KernelName>());",
            ),
            Statement(
                BUNDLE,
                &["kernel_bundle_plain", "get_kernel", "Func"],
                "return get_kernel(ext::oneapi::experimental::get_kernel_id<Func>());",
            ),
            Statement(
                BUNDLE,
                &["get_spec_constant_symbolic_ID"],
                "const char* SpecSymName = \"\"; static_assert(sizeof(SpecName) == 0, \"the CPU \
                 executor cannot model the specialization constants of a kernel bundle: set them \
                 on the handler\");",
            ),
            Body(
                Function("handler::set_specialization_constant"),
                "tch_xpu::executor::set_constant<SpecName>(Value);",
            ),
            Body(
                Function("handler::get_specialization_constant"),
                "return tch_xpu::executor::get_constant<SpecName>();",
            ),
        ],
    ),
];

/// For both passes, from libsycl 9, where a queue can launch with no handler.
const DIRECT_LAUNCHES: &[Header] = &[(
    "sycl/queue.hpp",
    &[Body(
        Function("submit_kernel_direct"),
        "return tch_xpu::executor::submit_direct<WrapAs, KernelName, LambdaArgType, PropertiesT, \
         Dims, EventNeeded>(Queue, RangeView, KernelFunc, DepEvents, ExtraProps, CodeLoc);",
    )],
)];

/// The macro would make a SYCL kernel, on which the sanitizer's pass crashes. Its header differs
/// between releases.
const FUNCTION_PROPERTY: Edit = Append(
    "#if defined(TCH_XPU_CHECKED) && defined(SYCL_EXT_ONEAPI_FUNCTION_PROPERTY)\n\
     #undef SYCL_EXT_ONEAPI_FUNCTION_PROPERTY\n\
     #define SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(...)\n#endif",
);

/// Hides the member of a `work_group_static`.
const GROUP_DATA: &str = "T& data = *static_cast<T*>(\
                          tch_xpu::executor::group_variable(this, sizeof(T), alignof(T)));";

const ALLOCATE: &str = "__sycl_allocateLocalMemory";

const KERNELS: &[Header] = &[
    (
        "sycl/__spirv/spirv_ops*",
        &[
            Displace("__spirv_Atomic"),
            Displace("__spirv_IAddCarry"),
            Displace("__spirv_ISubBorrow"),
            Displace("__spirv_ReadClockKHR"),
            Displace("__spirv_SubgroupBlockReadINTEL"),
        ],
    ),
    (
        "sycl/ext/oneapi/work_group_scratch_memory.hpp",
        &[Body(
            Function("get_work_group_scratch_memory"),
            "return tch_xpu::executor::worker().slm + tch_xpu::executor::worker().slm_scratch;",
        )],
    ),
    (
        "sycl/kernel_handler.hpp",
        &[
            Prepend(
                "namespace tch_xpu::executor { template <auto& Constant> auto get_constant(); }",
            ),
            Body(
                Function("get_specialization_constant"),
                "return tch_xpu::executor::get_constant<S>();",
            ),
        ],
    ),
    ("sycl/ext/oneapi/kernel_properties/*", &[FUNCTION_PROPERTY]),
    ("sycl/ext/oneapi/free_function_*", &[FUNCTION_PROPERTY]),
    (
        "sycl/ext/oneapi/work_group_static.hpp",
        &[
            Begin(Function("operator T&"), GROUP_DATA),
            Begin(Function("operator="), GROUP_DATA),
            Begin(Function("operator&"), GROUP_DATA),
        ],
    ),
    (
        "sycl/ext/oneapi/group_local_memory.hpp",
        &[
            Rename(
                Function("group_local_memory"),
                ALLOCATE,
                "TCH_XPU_GROUP_MEMORY",
            ),
            Rename(
                Function("group_local_memory_for_overwrite"),
                ALLOCATE,
                "TCH_XPU_GROUP_MEMORY",
            ),
        ],
    ),
    (
        "sycl/detail/vector_convert.hpp",
        &[Body(
            Function("convert"),
            "if constexpr (std::is_same_v<DataT, convertT>) { return *this; } else { \
             vec<convertT, NumElements> to; for (int i = 0; i < NumElements; i++) to[i] = \
             tch_xpu::executor::convert_element<convertT, roundingMode>((*this)[i]); return to; }",
        )],
    ),
    (
        "sycl/ext/oneapi/bfloat16.hpp",
        &[Rename(
            Function("from_float"),
            "__devicelib_ConvertFToBF16INTEL",
            "detail::from_float_to_uint16_t",
        )],
    ),
    (
        "sycl/ext/oneapi/free_function_queries.hpp",
        &[Begin(
            Function("this_item"),
            "static_assert(Dims == 0, \
             \"the CPU executor cannot model this_item or this_id: use the kernel's argument\");",
        )],
    ),
    (
        "sycl/ext/oneapi/device_global/device_global.hpp",
        &[Begin(
            Class("device_global_base"),
            "static_assert(sizeof(T) == 0, \"the CPU executor cannot model device_global\");",
        )],
    ),
    (
        "sycl/ext/intel/esimd/detail/defines_elementary.hpp",
        // The section takes its rights from an ordinary variable.
        &[Append(
            "#ifndef TCH_XPU_PRIVATE\n#define TCH_XPU_PRIVATE\n\
             [[gnu::section(\"tch_xpu_private\")]] static char tch_xpu_writable;\n#endif\n\
             #undef ESIMD_PRIVATE\n#define ESIMD_PRIVATE __attribute__((\
             opencl_private, sycl_explicit_simd, section(\"tch_xpu_private\")))",
        )],
    ),
    (
        "sycl/ext/intel/esimd/detail/intrin.hpp",
        &[
            DisplaceModelled("__esimd_"),
            Append("#include <tch_xpu/executor/esimd/intrinsics.hpp>"),
        ],
    ),
    (
        "sycl/ext/intel/esimd/detail/math_intrin.hpp",
        &[
            DisplaceModelled("__esimd_"),
            Displace("__spirv_ocl_native_"),
        ],
    ),
    (
        "sycl/ext/intel/esimd/detail/memory_intrin.hpp",
        &[DisplaceModelled("__esimd_")],
    ),
    (
        "sycl/ext/intel/experimental/esimd/detail/math_intrin.hpp",
        &[DisplaceModelled("__esimd_"), Displace("__spirv_FRem")],
    ),
    (
        "sycl/ext/intel/experimental/esimd/detail/memory_intrin.hpp",
        &[DisplaceModelled("__esimd_")],
    ),
    (
        "sycl/ext/intel/esimd/detail/simd_view_impl.hpp",
        &[
            Body(
                Function("read"),
                "return value_type{tch_xpu::executor::read_view(M_base, M_region)};",
            ),
            Statement(
                Function("write"),
                &["writeRegion"],
                "tch_xpu::executor::write_view(M_base, M_region, Val.data());",
            ),
        ],
    ),
    (
        "sycl/ext/intel/esimd/detail/simd_obj_impl.hpp",
        &[Statement(
            Function("operator[]"),
            &["bitcast_to_wrapper_type", "data"],
            "return bitcast_to_wrapper_type<Ty>(tch_xpu::executor::read_element(M_data, i));",
        )],
    ),
    (
        "sycl/ext/intel/esimd/detail/elem_type_traits.hpp",
        &[
            Begin(
                Function("binary_op_default_impl"),
                "if constexpr (Op == BinOp::div || Op == BinOp::rem) \
                 Y = tch_xpu::executor::safe_divisor(X, Y); \
                 if constexpr (Op == BinOp::shl || Op == BinOp::shr) \
                 Y = tch_xpu::executor::shift_count(Y);",
            ),
            Rename(
                Function("convert_vector"),
                "__builtin_convertvector",
                "TCH_XPU_CONVERT",
            ),
        ],
    ),
    (
        "sycl/ext/intel/esimd/math.hpp",
        // It shifts by a raw vector, where the others use the operator above.
        &[Statement(
            Function("lsr"),
            &["Result", "Src0", "Src1"],
            "simd<ComputationTy, SZ> Result = Src0 >> Src1;",
        )],
    ),
];

/// The name that includes each edited header, and its text.
pub type Overlay = Vec<(String, String)>;

/// The overlays of the dispatcher pass and of the kernel pass, for the compiler that is installed at
/// `root` and builds for this major version of libsycl.
pub fn edited(root: &Path, version: ToolVersion, libsycl: u32) -> Result<[Overlay; 2], String> {
    let include = root.join("include");
    let modelled = modelled();
    let mut edited = BTreeMap::new();
    let mut apply = |headers: &[Header]| {
        for (pattern, edits) in headers {
            let names = matching(&include, pattern);
            for name in &names {
                if !edited.contains_key(name) {
                    let text = fs::read_to_string(include.join(name))
                        .map_err(|why| format!("cannot read <{name}> in {include:?}: {why}"))?;
                    edited.insert(name.clone(), text);
                }
            }
            for edit in *edits {
                let texts = edited.iter_mut().filter(|(name, _)| names.contains(name));
                let places = texts
                    .filter_map(|(_, text)| edit.apply(text, &modelled).map(|new| *text = new));
                if places.count() == 0 {
                    return Err(format!(
                        "the CPU executor does not know the headers of DPC++ {version}: \
                         <{pattern}> has no `{}` that it can edit",
                        edit.name().lines().next().unwrap_or_default(),
                    ));
                }
            }
        }
        Ok(Vec::from_iter(edited.clone()))
    };
    let direct = if libsycl >= 9 { DIRECT_LAUNCHES } else { &[] };
    Ok([
        apply(&[LAUNCHES, QUERIES, direct].concat())?,
        apply(KERNELS)?,
    ])
}

/// The built-ins that the executor's headers name.
fn modelled() -> BTreeSet<&'static str> {
    let entries = HEADERS.find("**/*").expect("the pattern is valid");
    let texts = entries.filter_map(|entry| entry.as_file()?.contents_utf8());
    let names = texts.flat_map(words);
    names.filter(|name| name.starts_with("__")).collect()
}

fn matching(include: &Path, pattern: &str) -> Vec<String> {
    let (folder, wanted) = pattern.rsplit_once('/').unwrap_or_default();
    let entries = fs::read_dir(include.join(folder)).into_iter().flatten();
    entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| match wanted.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == wanted,
        })
        .map(|name| format!("{folder}/{name}"))
        .collect()
}
