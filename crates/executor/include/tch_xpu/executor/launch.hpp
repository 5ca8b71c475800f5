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
  /// Whether the dispatcher's caller can stop it.
  bool is_stoppable = false;
  /// The function for a whole work-group, if the kernel runs in lockstep, and its own SLM.
  void* lockstep = nullptr;
  uint32_t lockstep_slm = 0;
};

/// Completes the grid and attaches the calling thread's call and session. Throws if it cannot run
/// here. Returns whether it is to run at once, since it has nothing to wait for.
TCH_XPU_RUNTIME bool prepare(Launch& launch);
/// The `sycl::queue` whose kernels may run at once in this thread, or null.
TCH_XPU_RUNTIME const void* direct_queue();
/// While this thread makes a command group for that queue, gives a way to ask whether it is idle. A
/// reduction submits commands of its own meanwhile.
TCH_XPU_RUNTIME void note_submission(bool (*is_idle)(const void* queue));
/// Runs the kernel to its end on all cores. Throws if it failed.
TCH_XPU_RUNTIME void run(const Launch& launch);

} // namespace tch_xpu::executor
