// Stops running kernels, which poll for nothing: their code loses the right to be executed. So each
// thread faults in kernel code or on its way back there, and never inside the runtime or libc.
#pragma once

#include <atomic>
#include <sys/mman.h>

// The build gathers kernel code in this section. The runtime is linked last, so its piece gives the
// kernels whole pages of their own.
extern "C" __attribute__((visibility("hidden"))) char __start_tch_xpu_kernels[],
    tch_xpu_kernels_end[];
asm(R"(
  .pushsection tch_xpu_kernels, "ax", @progbits
  .balign 4096
tch_xpu_kernels_end:
  int3
  .popsection
)");

namespace tch_xpu::executor {

/// The kernels of an image. A signal handler may call each method.
struct KernelCode {
  static KernelCode own;
  static constexpr char interrupted[] = "the launch was interrupted";

  bool contains(const void* address) const { return start <= address && address < end; }

  void stop() {
    is_stopped = true;
    mprotect(start, end - start, PROT_READ);
  }

  /// For the first thread that faults though its kernel is to run.
  bool release() const { return mprotect(start, end - start, PROT_READ | PROT_EXEC) == 0; }

  char *const start, *const end;
  std::atomic<bool> is_stopped{false};
};

inline constinit KernelCode KernelCode::own{__start_tch_xpu_kernels, tch_xpu_kernels_end};

} // namespace tch_xpu::executor
