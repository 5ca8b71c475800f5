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

  bool contains(const void* address) const {
    const KernelCode* others = more;
    return (start <= address && address < end) || (others && others->contains(address));
  }

  void stop() {
    is_stopped = true;
    protect(PROT_READ);
  }

  /// For the first thread that faults though its kernel is to run.
  bool release() const { return protect(PROT_READ | PROT_EXEC); }

  /// Takes on code that was loaded, for good.
  void adopt(char* first, size_t bytes) {
    auto* added = new KernelCode{first, first + bytes};
    for (KernelCode* next = more; added->more = next, !more.compare_exchange_weak(next, added);)
      ;
  }

  char *const start, *const end;
  std::atomic<bool> is_stopped{false};
  std::atomic<KernelCode*> more{nullptr};

private:
  bool protect(int rights) const {
    const KernelCode* others = more;
    return mprotect(start, end - start, rights) == 0 && (!others || others->protect(rights));
  }
};

inline constinit KernelCode KernelCode::own{__start_tch_xpu_kernels, tch_xpu_kernels_end};

} // namespace tch_xpu::executor
