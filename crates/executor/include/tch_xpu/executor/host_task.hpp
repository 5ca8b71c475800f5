// The dispatcher's side of a launch: it runs the kernel at once, or else submits a host task.
#pragma once

#include <tch_xpu/executor/launch.hpp>

namespace tch_xpu::executor {

inline Grid grid_of() { return {}; }

template <int Dims> Grid grid_of(const sycl::range<Dims>& range, sycl::id<Dims> offset = {}) {
  Grid grid;
  grid.dimensions = Dims;
  for (int d = 0; d < Dims; d++) {
    grid.global[d] = range[Dims - 1 - d];
    grid.offset[d] = offset[Dims - 1 - d];
  }
  return grid;
}

template <int Dims> Grid grid_of(const sycl::nd_range<Dims>& range) {
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
  Grid grid = grid_of(range.get_global_range(), range.get_offset());
#pragma clang diagnostic pop
  grid.has_groups = true;
  for (int d = 0; d < Dims; d++)
    grid.local[d] = range.get_local_range()[Dims - 1 - d];
  return grid;
}

/// The `reqd_sub_group_size` of the kernel with this id, or 0. The build generates it.
TCH_XPU_RUNTIME uint32_t required_sub_group_size(uint64_t id);

/// Lasts while a queue runs a command group's function.
class Submission {
public:
  template <class Queue> explicit Submission(const Queue& queue) {
    const auto* given = static_cast<const Queue*>(direct_queue());
    note_submission(given && *given == queue ? is_idle<Queue> : nullptr);
  }
  Submission(const Submission&) = delete;
  ~Submission() { note_submission(nullptr); }

private:
  /// It is asked twice for the reason that an event is waited for twice: see `tables.hpp`.
  template <class Queue> static bool is_idle(const void* address) {
    const Queue& queue = *static_cast<const Queue*>(address);
    const auto state = queue.ext_oneapi_get_state();
    return state == decltype(state)::executing && queue.ext_oneapi_empty() &&
           queue.ext_oneapi_empty();
  }
};

template <class Name> constexpr bool captures_are_modelled() {
  using Kind = sycl::detail::kernel_param_kind_t;
  for (unsigned i = 0; i < sycl::detail::KernelInfo<Name>::getNumParams(); i++) {
    const Kind kind = sycl::detail::KernelInfo<Name>::getParamDesc(i).kind;
    if (kind != Kind::kind_std_layout && kind != Kind::kind_pointer && kind != Kind::kind_accessor)
      return false;
  }
  return true;
}

/// Describes the accessor that `parameter` locates in `functor`.
inline Binding bind(const void* functor, const sycl::detail::kernel_param_desc_t& parameter,
                    bool has_memory) {
  // The integration header packs an accessor's target and dimensions into one number.
  const auto target = static_cast<sycl::access::target>(parameter.info & 0x7ff);
  Binding binding{};
  binding.position = parameter.offset;
  binding.dimensions = std::max(1, parameter.info >> 11);
  binding.local = target == sycl::access::target(2016);
  char* accessor = static_cast<char*>(const_cast<void*>(functor)) + parameter.offset;
  if (binding.local) {
    auto& local = *reinterpret_cast<sycl::detail::LocalAccessorBaseHost*>(accessor);
    binding.element_bytes = local.getElementSize();
    for (int d = 0; d < binding.dimensions; d++)
      binding.access_range[d] = binding.memory_range[d] = local.getSize()[d];
  } else if (has_memory) {
    auto& global = *reinterpret_cast<sycl::detail::AccessorBaseHost*>(accessor);
    binding.memory = static_cast<char*>(global.getPtr());
    binding.element_bytes = global.getElemSize();
    for (int d = 0; d < binding.dimensions; d++) {
      binding.access_range[d] = global.getAccessRange()[d];
      binding.memory_range[d] = global.getMemoryRange()[d];
      binding.offset[d] = global.getOffset()[d];
    }
  }
  return binding;
}

template <class Name> void bind_all(Launch& launch, bool buffers_have_memory) {
  launch.bindings.clear();
  for (unsigned i = 0; i < sycl::detail::KernelInfo<Name>::getNumParams(); i++) {
    const auto parameter = sycl::detail::KernelInfo<Name>::getParamDesc(i);
    if (parameter.kind == sycl::detail::kernel_param_kind_t::kind_accessor)
      launch.bindings.push_back(bind(launch.functor, parameter, buffers_have_memory));
  }
}

template <uint64_t Id, class Name, class Properties, class Handler, class Functor>
void enqueue(Handler& handler, const Functor& functor, const Grid& grid) {
  static_assert(captures_are_modelled<Name>(),
                "the CPU executor cannot model a sycl::stream, sampler or work_group_memory");
  static_assert(sizeof(Functor) == sycl::detail::KernelInfo<Name>::getKernelSize(),
                "a kernel must capture the same in host code and in device code");
  using SubGroupSize = sycl::ext::oneapi::experimental::sub_group_size_key;
  const auto entry = [] { enter(Entry<Id>{}); };
  Launch launch{entry, grid, &functor, sizeof(Functor), alignof(Functor), {}, {}, {}, Id};
  if constexpr (Properties::template has_property<SubGroupSize>())
    launch.grid.sub_group_size = Properties::template get_property<SubGroupSize>().value;
  else if (uint32_t size = required_sub_group_size(Id))
    launch.grid.sub_group_size = size;
  bind_all<Name>(launch, false);
  if (prepare(launch)) {
    try {
      return run(launch);
    } catch (...) {
      // As on a GPU, a kernel's failure comes with the wait.
      stop_direct_launches();
      return handler.host_task([error = std::current_exception()] { rethrow_exception(error); });
    }
  }
  handler.host_task([launch, functor]() mutable {
    launch.functor = &functor;
    // A buffer has its memory only now that the task runs, which in a graph it does many times.
    bind_all<Name>(launch, true);
    run(launch);
  });
}

} // namespace tch_xpu::executor
