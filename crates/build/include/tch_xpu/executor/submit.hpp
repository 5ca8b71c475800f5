// Takes the place of SYCL's kernel launch in `sycl::handler`.
//
// The device pass compiles each kernel into a native function; the host pass submits a host task
// that runs it. The SYCL runtime sees no kernel, so it keeps the queue's order and nothing else.
#pragma once

#include <sycl/accessor.hpp>
#include <sycl/detail/kernel_launch_helper.hpp>

#ifdef __SYCL_DEVICE_ONLY__
#include <tch_xpu/executor/entry.hpp>
#else
#include <tch_xpu/executor/host_task.hpp>
#endif

namespace tch_xpu::executor {

/// Names a kernel alike in both passes, and apart from those of the library's other sources.
template <class Name> constexpr uint64_t kernel_id() {
#ifdef __SYCL_DEVICE_ONLY__
  const char* name = __builtin_sycl_unique_stable_name(Name);
#else
  // In `parallel_for<class Name>`, the integration header makes `Name` another type.
  const char* name = sycl::detail::getKernelName<Name>();
#endif
  uint64_t hash = TCH_XPU_SOURCE_INDEX;
  for (const char* c = name; *c; c++)
    hash = (hash ^ static_cast<unsigned char>(*c)) * 0x100000001b3 + 1;
  return hash >> 1;
}

template <sycl::detail::WrapAs Form, class Name, class Element, class Properties, class Handler,
          class Functor, class... Ranges>
void submit([[maybe_unused]] Handler& handler, [[maybe_unused]] const Functor& functor,
            [[maybe_unused]] const Ranges&... ranges) {
  static_assert(Form != sycl::detail::WrapAs::parallel_for_work_group,
                "the CPU executor cannot model parallel_for_work_group: use an nd_range");
  static_assert(!sycl::detail::KernelLambdaHasKernelHandlerArgT<Functor, Element>::value,
                "the CPU executor cannot model kernel_handler (specialization constants)");
  constexpr uint64_t id = kernel_id<Name>();
#if defined(__SPIR__)
  // The build reads the kernel's attributes from SPIR-V, if it needs them.
  describe<Entry<id>, Element>(functor);
#elif defined(__SYCL_DEVICE_ONLY__)
  sycl::detail::CheckDeviceCopyable<Functor>();
  // The sanitizer pass crashes on a SYCL kernel for x86, and one description serves both images.
  if constexpr (!checked)
    describe<Name, Element>(functor);
  if constexpr (Form == sycl::detail::WrapAs::single_task)
    Definition<id, Runner<Functor, Element>>();
  else
    Definition<id, Runner<Functor, Element, Ranges...>>();
  enter(Entry<id>{});
#else
  using Merged = typename sycl::detail::GetMergedKernelProperties<Functor, Properties>::type;
  enqueue<id, Name, Merged>(handler, functor, grid_of(ranges...));
#endif
}

} // namespace tch_xpu::executor
