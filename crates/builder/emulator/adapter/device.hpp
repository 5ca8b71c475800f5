// The platform and its GPUs, which report the limits that `tch-xpu emulate` gives them.
#pragma once

#include "handles.hpp"

#include <tch_xpu/executor/runtime/fault.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <sstream>

struct ur_adapter_handle_t_ : emulator::Handle {};
struct ur_platform_handle_t_ : emulator::Handle {};

struct ur_device_handle_t_ : emulator::Handle {
  int index;
  uint32_t pci_id, ip_version, cores, engines, threads;
  uint64_t memory_gib;
  bool has_fp64, has_block_2d;
  std::string target, name;
  tch_xpu::executor::Target limits;
  std::atomic<uint64_t> used_bytes = 0;
  /// Whether another device may use its memory.
  std::atomic<bool> has_peers = false;
};

namespace emulator {

/// None of these is destroyed: SYCL uses them as the process exits.
template <class T> T* only() {
  static T* const it = new T;
  return it;
}

inline std::deque<ur_device_handle_t_>& devices() {
  static auto& all = *[] {
    auto* made = new std::deque<ur_device_handle_t_>;
    const char* text = std::getenv("TCH_XPU_EMULATE_GPUS");
    std::istringstream lines(text ? text : "");
    for (std::string target; lines >> target;) {
      auto& it = made->emplace_back();
      it.index = made->size() - 1;
      lines >> it.pci_id >> it.ip_version >> it.cores >> it.engines >> it.threads >>
          it.memory_gib >> it.has_fp64 >> it.has_block_2d;
      auto& [name, group_threads, lanes, slm_bytes, features] = it.limits;
      lines >> group_threads[0] >> group_threads[1] >> lanes >> slm_bytes >> features;
      name = (it.target = target).c_str();
      std::getline(lines >> std::ws, it.name);
    }
    return made;
  }();
  return all;
}

inline std::string extensions(const ur_device_handle_t_& it) {
  return std::string("cl_khr_fp16 cl_khr_int64_base_atomics cl_khr_int64_extended_atomics "
                     "cl_khr_il_program cl_khr_subgroups cl_intel_subgroups "
                     "cl_intel_required_subgroup_size "
                     "cl_intel_bfloat16_conversions cl_intel_split_work_group_barrier "
                     "cl_intel_subgroup_matrix_multiply_accumulate") +
         (it.has_fp64 ? " cl_khr_fp64" : "") +
         (it.has_block_2d ? " cl_intel_subgroup_2d_block_io" : "");
}

inline ur_result_t describe(ur_device_handle_t device, ur_device_info_t query, Answer answer) {
  const auto& it = *device;
  constexpr size_t most_items = 1024;
  constexpr uint32_t ieee = 0x7f, all_orders = 0x1f, all_scopes = 0x1f, usm = 0xf;
  const uint64_t memory = it.memory_gib << 30;
  const uint32_t engines = it.cores * it.engines;
  std::vector<uint32_t> sub_groups;
  for (uint32_t size = it.limits.lanes; size <= 32; size *= 2)
    sub_groups.push_back(size);
#define CASE(name, ...)                                                                            \
  case UR_DEVICE_INFO_##name:                                                                      \
    return answer __VA_ARGS__
#define WIDTH(type, lanes)                                                                         \
  CASE(PREFERRED_VECTOR_WIDTH_##type, (lanes));                                                    \
  CASE(NATIVE_VECTOR_WIDTH_##type, (lanes))
  switch (query) {
    CASE(TYPE, (UR_DEVICE_TYPE_GPU));
    CASE(PLATFORM, (only<ur_platform_handle_t_>()));
    CASE(NAME, .text("Intel " + it.name + " (emulated on the CPU by tch-xpu)"));
    CASE(VENDOR, .text("Intel(R) Corporation"));
    CASE(VENDOR_ID, (0x8086u));
    CASE(DEVICE_ID, (it.pci_id));
    CASE(IP_VERSION, (it.ip_version));
    CASE(VERSION, .text(std::to_string(it.ip_version >> 22) + "." +
                        std::to_string(it.ip_version >> 14 & 0xff) + "." +
                        std::to_string(it.ip_version & 0x3f)));
    CASE(DRIVER_VERSION, .text("1.6.0"));
    CASE(BACKEND_RUNTIME_VERSION, .text("1.6"));
    CASE(PROFILE, .text("FULL_PROFILE"));
    CASE(EXTENSIONS, .text(extensions(it)));
    CASE(BUILT_IN_KERNELS, .text(""));
    CASE(IL_VERSION, .text("SPIR-V_1.4"));
    // The executor reads the device's place from it.
    CASE(UUID, (std::array<uint8_t, 16>{uint8_t(it.index), 't', 'c', 'h', '-', 'x', 'p', 'u'}));
    CASE(PCI_ADDRESS, .text("0000:" + std::to_string(10 + it.index) + ":00.0"));

    CASE(MAX_COMPUTE_UNITS, (engines));
    CASE(NUM_COMPUTE_UNITS, (it.cores));
    CASE(GPU_EU_COUNT, (engines));
    CASE(GPU_EU_SIMD_WIDTH, (it.limits.lanes));
    CASE(GPU_EU_SLICES, (it.cores / 4));
    CASE(GPU_SUBSLICES_PER_SLICE, (4u));
    CASE(GPU_EU_COUNT_PER_SUBSLICE, (it.engines));
    CASE(GPU_HW_THREADS_PER_EU, (it.threads));
    CASE(MAX_WORK_ITEM_DIMENSIONS, (3u));
    CASE(MAX_WORK_GROUP_SIZE, (most_items));
    CASE(MAX_WORK_ITEM_SIZES, (std::array{most_items, most_items, most_items}));
    CASE(MAX_WORK_GROUPS_3D, (std::array<size_t, 3>{UINT32_MAX, UINT32_MAX, UINT32_MAX}));
    CASE(SUB_GROUP_SIZES_INTEL, .list(sub_groups));
    CASE(MAX_NUM_SUB_GROUPS, (uint32_t(most_items / it.limits.lanes)));
    CASE(MAX_PARAMETER_SIZE, (size_t{2048}));
    CASE(LOCAL_MEM_SIZE, (uint64_t{it.limits.slm_bytes}));
    CASE(LOCAL_MEM_TYPE, (UR_DEVICE_LOCAL_MEM_TYPE_LOCAL));
    CASE(GLOBAL_MEM_SIZE, (memory));
    CASE(GLOBAL_MEM_FREE, (memory - it.used_bytes));
    CASE(MAX_MEM_ALLOC_SIZE, (memory));
    CASE(GLOBAL_MEM_CACHE_TYPE, (UR_DEVICE_MEM_CACHE_TYPE_READ_WRITE_CACHE));
    CASE(GLOBAL_MEM_CACHELINE_SIZE, (64u));
    CASE(MEM_BASE_ADDR_ALIGN, (8u));
    CASE(ADDRESS_BITS, (64u));
    CASE(PRINTF_BUFFER_SIZE, (size_t{4} << 20));
    CASE(PROFILING_TIMER_RESOLUTION, (size_t{1}));
    // These say how fast it is, which the executor does not know. Programs divide by them.
    CASE(GLOBAL_MEM_CACHE_SIZE, (uint64_t{1} << 20));
    CASE(MAX_CLOCK_FREQUENCY, (1u));
    WIDTH(CHAR, 16u);
    WIDTH(SHORT, 8u);
    WIDTH(HALF, 8u);
    WIDTH(INT, 4u);
    WIDTH(LONG, 1u);
    WIDTH(FLOAT, 1u);
    WIDTH(DOUBLE, uint32_t{it.has_fp64});

    CASE(HALF_FP_CONFIG, (ieee));
    CASE(SINGLE_FP_CONFIG, (ieee));
    CASE(DOUBLE_FP_CONFIG, (it.has_fp64 ? ieee : 0));
    CASE(ATOMIC_MEMORY_ORDER_CAPABILITIES, (all_orders));
    CASE(ATOMIC_FENCE_ORDER_CAPABILITIES, (all_orders));
    CASE(ATOMIC_MEMORY_SCOPE_CAPABILITIES, (all_scopes));
    CASE(ATOMIC_FENCE_SCOPE_CAPABILITIES, (all_scopes));
    CASE(USM_HOST_SUPPORT, (usm));
    CASE(USM_DEVICE_SUPPORT, (usm));
    CASE(USM_SINGLE_SHARED_SUPPORT, (usm));
    CASE(USM_CROSS_SHARED_SUPPORT, (0u));
    CASE(USM_SYSTEM_SHARED_SUPPORT, (0u));
    CASE(2D_BLOCK_ARRAY_CAPABILITIES_EXP, (it.has_block_2d ? 3u : 0u));
    CASE(QUEUE_PROPERTIES,
         (uint32_t(UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE | UR_QUEUE_FLAG_PROFILING_ENABLE)));
    CASE(EXECUTION_CAPABILITIES, (uint32_t(UR_DEVICE_EXEC_CAPABILITY_FLAG_KERNEL)));
    CASE(PARENT_DEVICE, (ur_device_handle_t{}));
    CASE(COMPOSITE_DEVICE, (ur_device_handle_t{}));
    CASE(COMPONENT_DEVICES, .bytes(nullptr, 0));
    CASE(SUPPORTED_PARTITIONS, .bytes(nullptr, 0));
    CASE(PARTITION_TYPE, .bytes(nullptr, 0));
    CASE(PARTITION_MAX_SUB_DEVICES, (0u));
    CASE(PARTITION_AFFINITY_DOMAIN, (0u));
    CASE(REFERENCE_COUNT, (1u));
  case UR_DEVICE_INFO_AVAILABLE:
  // So that GPU code gets as far as the error that explains it.
  case UR_DEVICE_INFO_COMPILER_AVAILABLE:
  case UR_DEVICE_INFO_ENDIAN_LITTLE:
  case UR_DEVICE_INFO_ATOMIC_64:
  case UR_DEVICE_INFO_ESIMD_SUPPORT:
  case UR_DEVICE_INFO_USE_NATIVE_ASSERT:
  case UR_DEVICE_INFO_BFLOAT16_CONVERSIONS_NATIVE:
  case UR_DEVICE_INFO_TIMESTAMP_RECORDING_SUPPORT_EXP:
  case UR_DEVICE_INFO_USM_P2P_SUPPORT_EXP:
    return answer(true);
  default:
    return answer.unknown();
  }
#undef WIDTH
#undef CASE
}

/// Answers a request for a list of handles.
template <class T> ur_result_t give(std::vector<T> all, uint32_t room, T* to, uint32_t* count) {
  if (to)
    std::copy_n(all.begin(), std::min<size_t>(room, all.size()), to);
  if (count)
    *count = all.size();
  return ok;
}

IMPLEMENT(urAdapterGet, [](auto... wanted) {
  return give(std::vector{only<ur_adapter_handle_t_>()}, wanted...);
});
IMPLEMENT(urAdapterRetain, nothing);
IMPLEMENT(urAdapterRelease, nothing);
IMPLEMENT(urAdapterSetLoggerCallback, nothing);
IMPLEMENT(urAdapterSetLoggerCallbackLevel, nothing);
IMPLEMENT(urAdapterGetLastError, [](auto, auto message, auto code) {
  return *message = last_error.c_str(), *code = 0, UR_RESULT_ERROR_INVALID_OPERATION;
});
// Programs look for Intel's GPUs by this back end.
IMPLEMENT(urAdapterGetInfo, [](auto, auto query, auto... to) {
  return Answer{to...}(query == UR_ADAPTER_INFO_BACKEND ? UR_BACKEND_LEVEL_ZERO : 1);
});

IMPLEMENT(urPlatformGet, [](auto, auto... wanted) {
  return give(std::vector{only<ur_platform_handle_t_>()}, wanted...);
});
IMPLEMENT(urPlatformGetInfo, [](auto, auto query, auto... to) {
  const Answer answer{to...};
  return query == UR_PLATFORM_INFO_BACKEND      ? answer(UR_BACKEND_LEVEL_ZERO)
         : query == UR_PLATFORM_INFO_ADAPTER    ? answer(only<ur_adapter_handle_t_>())
         : query == UR_PLATFORM_INFO_VERSION    ? answer.text("1.6")
         : query == UR_PLATFORM_INFO_PROFILE    ? answer.text("FULL_PROFILE")
         : query == UR_PLATFORM_INFO_EXTENSIONS ? answer.text("")
                                                : answer.text("tch-xpu emulate");
});

IMPLEMENT(urDeviceGet, [](auto, auto type, auto... wanted) {
  std::vector<ur_device_handle_t> all;
  for (auto& device : devices())
    if (type == UR_DEVICE_TYPE_ALL || type == UR_DEVICE_TYPE_GPU || type == UR_DEVICE_TYPE_DEFAULT)
      all.push_back(&device);
  return give(all, wanted...);
});
IMPLEMENT(urDeviceGetInfo,
          [](auto device, auto query, auto... to) { return describe(device, query, {to...}); });
IMPLEMENT(urDeviceRetain, nothing);
IMPLEMENT(urDeviceRelease, nothing);
IMPLEMENT(urUsmP2PPeerAccessGetInfoExp,
          [](auto, auto, auto, auto... to) { return Answer{to...}(1); });
IMPLEMENT(urUsmP2PEnablePeerAccessExp, [](auto, auto peer) { return peer->has_peers = true, ok; });
IMPLEMENT(urUsmP2PDisablePeerAccessExp, nothing);

} // namespace emulator
