// What a `sycl::kernel_id` or a `sycl::kernel` stands for here. The SYCL runtime knows none of the
// executor's kernels, so the edited headers answer for them.
#pragma once

#include <sycl/exception.hpp>
#include <sycl/info/info_desc.hpp>
#include <sycl/nd_range.hpp>
#include <tch_xpu/executor/state.hpp>

#include <memory>
#include <type_traits>

namespace tch_xpu::executor {

/// It makes kernel ids, as their friend.
struct KernelIds;

struct KernelFacts {
  const char* name;
  bool is_esimd;
  /// The size that it requires, or 0.
  uint32_t sub_group_size;
  /// For a free function: submits it to a `sycl::handler` that has its arguments.
  void (*launch)(void* handler, const sycl::nd_range<3>&);

  /// As the deleter of a kernel's pointer, it marks that kernel as the executor's.
  void operator()(const void*) const {}
};

template <class Impl> const KernelFacts* facts_of(const std::shared_ptr<Impl>& kernel) {
  return std::get_deleter<KernelFacts>(kernel);
}

[[noreturn]] inline void cannot_model(const std::string& what) {
  throw sycl::exception(sycl::make_error_code(sycl::errc::feature_not_supported),
                        "the CPU executor cannot model " + what);
}

template <class Query, class Impl>
typename Query::return_type kernel_info(const std::shared_ptr<Impl>& kernel) {
  namespace info = sycl::info::kernel_device_specific;
  const KernelFacts* facts = facts_of(kernel);
  if (!facts)
    cannot_model("a query of a kernel that was compiled at run time");
  // A GPU's work-group has at most 64 threads.
  const uint32_t lanes = facts->is_esimd ? 1 : facts->sub_group_size ? facts->sub_group_size : 16;
  const uint32_t most = std::min(64 * lanes, max_group_size);
  if constexpr (std::is_same_v<Query, sycl::info::kernel::function_name>)
    return facts->name;
  else if constexpr (std::is_same_v<Query, info::work_group_size>)
    return most;
  else if constexpr (std::is_same_v<Query, info::max_num_sub_groups>)
    return most / lanes;
  else if constexpr (std::is_same_v<Query, info::compile_sub_group_size>)
    return facts->sub_group_size;
  else if constexpr (std::is_same_v<Query, info::max_sub_group_size> ||
                     std::is_same_v<Query, info::preferred_work_group_size_multiple>)
    return lanes;
  else if constexpr (std::is_same_v<Query, info::private_mem_size> ||
                     std::is_same_v<Query, info::compile_num_sub_groups>)
    return 0;
  else
    cannot_model(std::string("this query of a kernel: ") + __PRETTY_FUNCTION__);
}

/// A function's parameters hide these names, so one edit serves all its overloads.
namespace absent {
inline constexpr std::nullptr_t Kernel = nullptr, NDRange = nullptr;
}

/// Submits `kernel` if it is the executor's.
template <class Handler, class Kernel, class Range>
bool launch_kernel_object([[maybe_unused]] Handler& handler, [[maybe_unused]] const Kernel& kernel,
                          [[maybe_unused]] const Range& range) {
  if constexpr (std::is_null_pointer_v<Kernel>) {
    return false;
  } else {
    const KernelFacts* facts = facts_of(sycl::detail::getSyclObjImpl(kernel));
    if (!facts)
      return false;
    if constexpr (!std::is_null_pointer_v<Range>) {
      sycl::range<3> global(1, 1, 1), local(1, 1, 1);
      for (int d = 0; d < Range::dimensions; d++) {
        global[3 - Range::dimensions + d] = range.get_global_range()[d];
        local[3 - Range::dimensions + d] = range.get_local_range()[d];
      }
      if (facts->launch)
        return facts->launch(&handler, {global, local}), true;
    }
    cannot_model("the launch of a sycl::kernel, other than a free function's over an nd_range");
  }
}

} // namespace tch_xpu::executor

// The members of `sycl::kernel` in the place of those that the SYCL runtime defines.
#define TCH_XPU_UNAVAILABLE [[clang::unavailable("the CPU executor cannot model it")]]
#define TCH_XPU_KERNEL_QUERIES                                                                     \
public:                                                                                            \
  template <class Query, class... Rest>                                                            \
  typename Query::return_type get_info(const device&, const Rest&...) const {                      \
    return tch_xpu::executor::kernel_info<Query>(impl);                                            \
  }                                                                                                \
  template <class Query, class... Rest>                                                            \
  typename Query::return_type ext_oneapi_get_info(const Rest&...) const {                          \
    return tch_xpu::executor::kernel_info<Query>(impl);                                            \
  }                                                                                                \
  TCH_XPU_UNAVAILABLE context get_context() const;                                                 \
  TCH_XPU_UNAVAILABLE kernel_bundle<bundle_state::executable> get_kernel_bundle() const;           \
  template <class = void> backend get_backend() const {                                            \
    tch_xpu::executor::cannot_model("a kernel's back end");                                        \
  }
