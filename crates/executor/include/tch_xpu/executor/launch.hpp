// How a dispatcher hands a kernel to the executor's runtime.
#pragma once

#include <tch_xpu/executor/state.hpp>

#include <memory>
#include <vector>

namespace tch_xpu::executor {

/// What checked mode knows of one call of a dispatcher.
class Session;
/// One call of a dispatcher.
class Call;

/// An accessor inside a kernel's function object, which has another layout in kernel code.
struct Binding {
  size_t position;
  int dimensions;
  bool local;
  /// Null for a local accessor, whose memory differs from thread to thread.
  char* memory;
  size_t element_bytes;
  size_t access_range[3], memory_range[3], offset[3];

  size_t elements() const {
    size_t count = 1;
    for (int d = 0; d < dimensions; d++)
      count *= memory_range[d];
    return count;
  }
};

/// The bytes of a specialization constant, or of the argument with this index.
struct Value {
  uint64_t key;
  std::vector<char> bytes;
};

/// What is known of the command group that a thread is making.
struct CommandGroup {
  /// The `sycl::queue`. It is null once a reduction has submitted commands of its own.
  const void* queue = nullptr;
  /// Whether that has nothing to wait for, and equals `wanted` unless that is null.
  bool (*is_idle)(const void* queue, const void* wanted) = nullptr;
  /// Its device's place among the emulated ones, or -1.
  int device = -1;
  size_t scratch_bytes = 0;
  uint32_t sub_group_size = 0;
  std::vector<Value> constants, arguments;
};

/// One run of a kernel.
struct Launch {
  /// Runs work-items for `worker()` until its groups are done or the scheduler is needed.
  void (*entry)();
  Grid grid;
  const void* functor;
  size_t functor_bytes, functor_alignment;
  std::vector<Binding> bindings;
  std::shared_ptr<Session> session;
  std::shared_ptr<Call> call;
  uint64_t id;
  /// As the compiler mangles it.
  const char* name;
  int device = -1;
  size_t scratch_bytes = 0;
  std::vector<Value> constants{};
  /// What the kernel's properties and attributes require, or 0.
  uint32_t registers = 0, required_lanes = 0;
  /// Whether the dispatcher's caller can stop it.
  bool is_stoppable = false;
  /// The function for a whole work-group, if the kernel runs in lockstep, and its own SLM.
  void* lockstep = nullptr;
  uint32_t lockstep_slm = 0;
};

/// That of the calling thread.
TCH_XPU_RUNTIME CommandGroup& command_group();
/// Whether the process runs under `tch-xpu emulate`.
TCH_XPU_RUNTIME bool is_emulated();
/// The `reqd_sub_group_size` of the kernel with this id, or 0.
TCH_XPU_RUNTIME uint32_t required_sub_group_size(uint64_t id);
/// Completes the grid, and attaches the calling thread's command group, call and session. Throws if
/// it cannot run here. Returns whether it is to run at once, since it has nothing to wait for.
TCH_XPU_RUNTIME bool prepare(Launch& launch);
/// Runs the kernel to its end on all cores. Throws if it failed.
TCH_XPU_RUNTIME void run(const Launch& launch);

} // namespace tch_xpu::executor
