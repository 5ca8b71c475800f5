// The dispatcher's side of a launch: it runs the kernel at once, or else submits a host task.
#pragma once

#include <sycl/detail/kernel_desc.hpp>
#include <sycl/ext/oneapi/work_group_scratch_memory.hpp>
#include <sycl/info/info_desc.hpp>
#include <sycl/nd_range.hpp>
#include <tch_xpu/executor/launch.hpp>
#if __has_include(<sycl/ext/intel/info/device.hpp>)
#include <sycl/ext/intel/info/device.hpp>
#endif

#include <functional>

// Its header would tell the build that kernels use it.
namespace sycl {
inline namespace _V1 {
namespace ext::intel::experimental {
struct grf_size_key;
}
} // namespace _V1
} // namespace sycl

// Each image has a runtime of its own, and so must not take these from another.
#pragma GCC visibility push(hidden)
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

/// Lasts while a queue runs a command group's function.
class Submission {
public:
  template <class Queue> explicit Submission(const Queue& queue) {
    outer = std::exchange(group, {&queue, is_idle<Queue>});
    outer.queue = nullptr;
    // An emulated GPU's id begins with its place.
    if (is_emulated() && queue.get_device().is_gpu())
      group.device =
          queue.get_device().template get_info<sycl::ext::intel::info::device::uuid>()[0];
  }
  Submission(const Submission&) = delete;
  ~Submission() { group = std::move(outer); }

private:
  /// It is asked twice for the reason that an event is waited for twice: see `tables.hpp`.
  template <class Queue> static bool is_idle(const void* address, const void* wanted) {
    const Queue& queue = *static_cast<const Queue*>(address);
    if (wanted && *static_cast<const Queue*>(wanted) != queue)
      return false;
    const auto state = queue.ext_oneapi_get_state();
    return state == decltype(state)::executing && queue.ext_oneapi_empty() &&
           queue.ext_oneapi_empty();
  }

  CommandGroup &group = command_group(), outer;
};

/// A later value takes the place of an earlier one.
template <class T> void note_value(std::vector<Value>& values, uint64_t key, const T& value) {
  const char* bytes = reinterpret_cast<const char*>(std::addressof(value));
  values.insert(values.begin(), {key, {bytes, bytes + sizeof(T)}});
}

template <auto& Constant, class T> void set_constant(const T& value) {
  note_value(command_group().constants, constant_key<Constant>(), value);
}

template <auto& Constant> auto get_constant() {
  using T = typename std::remove_reference_t<decltype(Constant)>::value_type;
  for (const Value& value : command_group().constants)
    if (value.key == constant_key<Constant>())
      return *reinterpret_cast<const T*>(value.bytes.data());
  return reinterpret_cast<const T&>(Constant);
}

template <class T> void note_argument(int index, const T& value) {
  note_value(command_group().arguments, index, value);
}

template <class Properties> void note_properties([[maybe_unused]] const Properties& properties) {
  using Scratch = sycl::ext::oneapi::experimental::work_group_scratch_size;
  if constexpr (Properties::template has_property<Scratch>())
    command_group().scratch_bytes = properties.template get_property<Scratch>().size;
}

/// The size that a property gives a kernel's sub-groups, or 0. It is set before `main`.
template <class Name> inline uint32_t stated_sub_group_size = 0;
template <class Name, uint32_t Size>
inline const uint32_t state_sub_group_size = stated_sub_group_size<Name> = Size;

/// The `grf_size` among these properties, or 0.
template <class> inline constexpr uint32_t registers_in = 0;
template <template <class...> class List, class... Parts>
inline constexpr uint32_t registers_in<List<Parts...>> = (registers_in<Parts> + ... + 0);
template <class Size>
inline constexpr uint32_t registers_in<sycl::ext::oneapi::experimental::property_value<
    sycl::ext::intel::experimental::grf_size_key, Size>> = Size::value;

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

/// `later` submits a host task.
template <uint64_t Id, class Name, class Properties, class Functor>
void enqueue(const std::function<void(std::function<void()>)>& later, const Functor& functor,
             const Grid& grid) {
  static_assert(captures_are_modelled<Name>(),
                "the CPU executor cannot model a sycl::stream, sampler or work_group_memory");
  static_assert(sizeof(Functor) == sycl::detail::KernelInfo<Name>::getKernelSize(),
                "a kernel must capture the same in host code and in device code");
  using SubGroupSize = sycl::ext::oneapi::experimental::sub_group_size_key;
  const auto entry = [] { enter(Entry<Id>{}); };
  using Info = sycl::detail::KernelInfo<Name>;
  Launch launch{entry, grid, &functor, sizeof(Functor), alignof(Functor), {}, {}, {}, Id};
  launch.name = Info::getName();
  launch.grid.is_esimd = Info::isESIMD();
  if constexpr (Properties::template has_property<SubGroupSize>()) {
    constexpr uint32_t size = Properties::template get_property<SubGroupSize>().value;
    static_cast<void>(&state_sub_group_size<Name, size>);
    launch.required_lanes = size;
  } else {
    launch.required_lanes = required_sub_group_size(Id);
  }
  launch.registers = registers_in<Properties>;
  bind_all<Name>(launch, false);
  bool runs_at_once;
  try {
#if __SYCL_ID_QUERIES_FIT_IN_INT__
    if (1.0 * grid.global[0] * grid.global[1] * grid.global[2] > INT32_MAX)
      throw std::invalid_argument(
          "the range is past INT_MAX: build with -fno-sycl-id-queries-fit-in-int");
#endif
    runs_at_once = prepare(launch);
  } catch (const std::invalid_argument& refusal) {
    throw sycl::exception(sycl::make_error_code(sycl::errc::nd_range), refusal.what());
  }
  if (runs_at_once) {
    try {
      return run(launch);
    } catch (...) {
      // As on a GPU, a dispatcher learns of a failure from its wait. A program may never ask.
      if (is_emulated())
        throw;
      stop_direct_launches();
      return later([error = std::current_exception()] { rethrow_exception(error); });
    }
  }
  later([launch, functor]() mutable {
    launch.functor = &functor;
    // A buffer has its memory only now that the task runs, which in a graph it does many times.
    bind_all<Name>(launch, true);
    run(launch);
  });
}

} // namespace tch_xpu::executor
#pragma GCC visibility pop
