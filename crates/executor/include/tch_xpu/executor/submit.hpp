// Takes the place of SYCL's kernel launch in `sycl::handler` and `sycl::queue`.
//
// The device pass compiles each kernel into a native function; the host pass runs it, at once or
// in a host task. The SYCL runtime sees no kernel, so it keeps the queue's order and nothing else.
#pragma once

#include <sycl/accessor.hpp>
#include <sycl/detail/kernel_launch_helper.hpp>
#include <sycl/kernel_handler.hpp>
#include <sycl/nd_range.hpp>

#ifdef __SYCL_DEVICE_ONLY__
#include <tch_xpu/executor/entry.hpp>
#else
#include <tch_xpu/executor/host_task.hpp>
#endif
#ifdef __SPIR__
#include <tch_xpu/executor/lockstep.hpp>
#endif

namespace tch_xpu::executor {

/// What the build knows of the source. `source.hpp` defines it, so that these headers can be
/// precompiled for all sources.
template <class> struct Source;

#ifdef __SYCL_DEVICE_ONLY__
struct Submission {
  template <class Queue> explicit Submission(const Queue&) {}
};
template <auto&, class T> void set_constant(const T&) {}
template <auto& Constant> auto get_constant() {
  auto value =
      reinterpret_cast<const typename std::decay_t<decltype(Constant)>::value_type&>(Constant);
  read_constant(&value, constant_key<Constant>());
  return value;
}
template <class T> void note_argument(int, const T&) {}
template <class Properties> void note_properties(const Properties&) {}
#endif

/// Names a kernel alike in both passes, and apart from those of the library's other sources.
template <class Name> constexpr uint64_t kernel_id() {
#ifdef __SYCL_DEVICE_ONLY__
  const char* name = __builtin_sycl_unique_stable_name(Name);
#else
  // In `parallel_for<class Name>`, the integration header makes `Name` another type.
  const char* name = sycl::detail::KernelInfo<Name>::getName();
#endif
  return hash(Source<Name>::number, name);
}

template <class...> inline constexpr bool has_groups = false;
template <int Dims> inline constexpr bool has_groups<sycl::nd_range<Dims>> = true;

template <sycl::detail::WrapAs Form, class Name, class Element, class Properties, class Handler,
          class Functor, class... Ranges>
void submit([[maybe_unused]] Handler& handler, [[maybe_unused]] const Functor& functor,
            [[maybe_unused]] const Ranges&... ranges) {
  static_assert(Form != sycl::detail::WrapAs::parallel_for_work_group,
                "the CPU executor cannot model parallel_for_work_group: use an nd_range");
  constexpr uint64_t id = kernel_id<Name>();
#if defined(__SPIR__)
  // The build reads the kernel's attributes from SPIR-V, if it needs them.
  describe<Entry<id>, Element>(functor);
  if constexpr (Source<Name>::is_plain(id) && has_groups<Ranges...> &&
                std::is_invocable_v<const Functor&, Element>)
    lockstep<id, Element, Functor>();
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
  const auto later = [&](std::function<void()> task) { handler.host_task(std::move(task)); };
  enqueue<id, Name, Merged>(later, functor, grid_of(ranges...));
#endif
}

} // namespace tch_xpu::executor
