// What the build tells the runtime. An image has one table, or under `emulate` one for each source.
#pragma once

#include <tch_xpu/executor/runtime/fault.hpp>
#include <tch_xpu/executor/runtime/lockstep_tables.hpp>

namespace tch_xpu::executor {

struct Table {
  /// The runtime that its kernels were compiled for: see `TCH_XPU_RUNTIME_NAME`.
  const char* runtime;
  /// The source, if the compiler of `emulate` built it.
  const char* emulated_source;
  /// Whether a kernel calls `printf`.
  bool prints;
  /// The GPUs that checked mode judges by, up to one with no name.
  const Target* targets;
  /// These give 0 for another table's kernel.
  uint32_t (*required_sub_group_size)(uint64_t id);
  const LockstepKernel* (*lockstep_kernel)(uint64_t id, bool has_avx512);
};

#define TCH_XPU_TEXT(name) #name
#define TCH_XPU_TEXT_OF(macro) TCH_XPU_TEXT(macro)
#ifdef TCH_XPU_CHECKED
#define TCH_XPU_RUNTIME_NAME TCH_XPU_TEXT_OF(TCH_XPU_PROCESS) " checked"
#else
#define TCH_XPU_RUNTIME_NAME TCH_XPU_TEXT_OF(TCH_XPU_PROCESS)
#endif

extern "C" __attribute__((visibility("hidden"))) const Table *const __start_tch_xpu_tables[],
    *const __stop_tch_xpu_tables[];

/// The first answer of a table that is not 0.
template <class Ask> auto ask_tables(Ask ask) {
  decltype(ask(**__start_tch_xpu_tables)) answer{};
  for (auto* table = __start_tch_xpu_tables; !answer && table != __stop_tch_xpu_tables; table++)
    answer = ask(**table);
  return answer;
}

} // namespace tch_xpu::executor
