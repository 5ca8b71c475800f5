// Stacks that a thread switches between, so that a work-item can wait for the others.
#pragma once

#include <tch_xpu/executor/state.hpp>

#include <new>
#include <sys/mman.h>

/// Saves the registers that a callee must keep on the current stack, stores its top in `*save`,
/// and returns on the stack `resume`. glibc's `swapcontext` would add a system call to each switch.
extern "C" __attribute__((visibility("hidden"))) void tch_xpu_switch(void** save, void* resume);
/// Its second half, for a signal handler that has set the stack pointer itself.
extern "C" __attribute__((visibility("hidden"))) void tch_xpu_resume();
asm(R"(
  .pushsection .text
  .type tch_xpu_switch, @function
tch_xpu_switch:
  .irp register, rbp, rbx, r12, r13, r14, r15
  pushq %\register
  .endr
  movq %rsp, (%rdi)
  movq %rsi, %rsp
tch_xpu_resume:
  .irp register, r15, r14, r13, r12, rbx, rbp
  popq %\register
  .endr
  ret
  .size tch_xpu_switch, . - tch_xpu_switch
  .popsection
)");

namespace tch_xpu::executor {

/// Address space, whose pages cost nothing until they are touched.
class Mapping {
public:
  explicit Mapping(size_t bytes, int protection = PROT_READ | PROT_WRITE) : size(bytes) {
    void* mapped =
        mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
      throw std::bad_alloc();
    start = static_cast<char*>(mapped);
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { munmap(start, size); }

  /// Gives back all but `bytes` bytes from `from` on, and makes those usable.
  void keep(char* from, size_t bytes) {
    munmap(start, from - start);
    munmap(from + bytes, start + size - (from + bytes));
    start = from;
    size = bytes;
    if (mprotect(start, size, PROT_READ | PROT_WRITE) != 0)
      throw std::bad_alloc();
  }

  char* start;
  size_t size;
};

/// What a function saves where its frame pointer points. A fiber's first has no caller.
struct Frame {
  const Frame* caller;
  const char* return_address;
};

class Stack {
public:
  /// Nearly 2 MiB, of which the build lets one function have half. An odd count of pages spreads
  /// the stacks over the TLB's sets.
  static constexpr size_t bytes = 509 * 4096;

  /// The `index`th stack of a thread.
  explicit Stack(size_t index) : memory(bytes), stagger(index % 64 * 192 % 4096) {
    // A huge page would turn a few kilobytes into megabytes.
    madvise(memory.start, bytes, MADV_NOHUGEPAGE);
  }

  /// Tells kernel code where the stack ends. Each of its functions compares with this word of the
  /// thread, by `-fsplit-stack`. Guard pages would cost two each of a process's 65,530 mappings.
  void set_limit() const { asm volatile("movq %0, %%fs:0x70" : : "r"(memory.start + reserve)); }

  /// Makes the next switch to this stack call `function`, which must not return.
  void start_with(void (*function)()) {
    // The stagger keeps the tops of the stacks out of one cache set.
    void** slots = reinterpret_cast<void**>(memory.start + bytes - stagger) - 8;
    for (int i = 0; i < 8; i++)
      slots[i] = nullptr;
    slots[6] = reinterpret_cast<void*>(function);
    top = slots;
  }

  bool contains(const void* address) const {
    return static_cast<size_t>(static_cast<const char*>(address) - memory.start) < bytes;
  }

  /// The frame of the function that switched away from it.
  const Frame* saved_frame() const { return static_cast<Frame* const*>(top)[5]; }

  /// Whether a write of these bytes would keep a running function from returning.
  TCH_XPU_INLINE bool hits_a_frame(const char* address, size_t count) const {
    auto* frame = static_cast<const Frame*>(__builtin_frame_address(0));
    for (; contains(frame) && (const char*)frame < address + count; frame = frame->caller)
      if (address < (const char*)(frame + 1))
        return true;
    return false;
  }

  /// The stack pointer, while the stack is not running.
  void* top = nullptr;

private:
  /// For the runtime, the C library and signal handlers.
  static constexpr size_t reserve = 64 << 10;

  Mapping memory;
  size_t stagger;
};

} // namespace tch_xpu::executor
