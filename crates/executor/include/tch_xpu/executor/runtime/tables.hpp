// For the one source that the build generates for each image.
#pragma once

#include <tch_xpu/executor/runtime/table.hpp>
#include <tch_xpu/executor/state.hpp>

namespace tch_xpu::executor {
TCH_XPU_RUNTIME void note_allocation(const void* start, size_t bytes);
TCH_XPU_RUNTIME void note_release(const void* start);
/// How many bytes of a copy or fill may be moved. A fill has no `from`.
TCH_XPU_RUNTIME size_t permitted_of_copy(size_t to, size_t from, size_t bytes);
TCH_XPU_RUNTIME void note_wait();
} // namespace tch_xpu::executor

// The linker sends a checked dispatcher's calls of SYCL's allocators here. All their overloads take
// integers and references, seven at the most, so one signature forwards to any of them.
#define TCH_XPU_WORDS size_t a, size_t b, size_t c, size_t d, size_t e, size_t f, size_t g
#define TCH_XPU_WRAP(symbol, note, ...)                                                            \
  extern "C" void* __real_##symbol(TCH_XPU_WORDS);                                                 \
  extern "C" TCH_XPU_RUNTIME void* __wrap_##symbol(TCH_XPU_WORDS) {                                \
    using namespace tch_xpu::executor;                                                             \
    __VA_ARGS__;                                                                                   \
    void* result = __real_##symbol(a, b, c, d, e, f, g);                                           \
    note;                                                                                          \
    return result;                                                                                 \
  }
#define TCH_XPU_MALLOC(symbol) TCH_XPU_WRAP(symbol, note_allocation(result, a))
#define TCH_XPU_ALIGNED_ALLOC(symbol) TCH_XPU_WRAP(symbol, note_allocation(result, b))
#define TCH_XPU_FREE(symbol) TCH_XPU_WRAP(symbol, note_release(reinterpret_cast<void*>(a)))

// And its copies, of which a faulty one is cut short. A queue's methods return an event, whose
// address comes first.
#define TCH_XPU_MEMCPY(symbol) TCH_XPU_WRAP(symbol, , d = permitted_of_copy(b, c, d))
#define TCH_XPU_MEMSET(symbol) TCH_XPU_WRAP(symbol, , d = permitted_of_copy(b, 0, d))
#define TCH_XPU_FILL(symbol) TCH_XPU_WRAP(symbol, , e = permitted_of_copy(b, 0, d * e) / d)
#define TCH_XPU_QUEUE_MEMCPY(symbol) TCH_XPU_WRAP(symbol, , e = permitted_of_copy(c, d, e))
#define TCH_XPU_QUEUE_MEMSET(symbol) TCH_XPU_WRAP(symbol, , e = permitted_of_copy(c, 0, e))
#define TCH_XPU_QUEUE_WAIT(symbol) TCH_XPU_WRAP(symbol, , note_wait())

// It sends the waits for events here too. A copy behind a kernel, and so behind a host task, is
// enqueued by another thread. If that happens just as libsycl begins to wait for the copy, it finds
// neither a native event nor a command, and returns at once. A second wait finds the native event.
// The references are weak, since CMake tests for `-fsycl` by linking an object without libsycl.
#define TCH_XPU_WAIT(name, parameters)                                                             \
  extern "C" [[gnu::weak]] void __real__ZN4sycl3_V15event4waitE##parameters(void*);                \
  extern "C" [[gnu::weak]] void __real__ZN4sycl3_V15event##name##E##parameters(void*);             \
  extern "C" TCH_XPU_RUNTIME void __wrap__ZN4sycl3_V15event##name##E##parameters(void* events) {   \
    if constexpr (tch_xpu::executor::checked)                                                      \
      tch_xpu::executor::note_wait();                                                              \
    __real__ZN4sycl3_V15event4waitE##parameters(events);                                           \
    __real__ZN4sycl3_V15event##name##E##parameters(events);                                        \
  }
TCH_XPU_WAIT(4wait, v)
TCH_XPU_WAIT(14wait_and_throw, v)
TCH_XPU_WAIT(4wait, RKSt6vectorIS1_SaIS1_EE)
TCH_XPU_WAIT(14wait_and_throw, RKSt6vectorIS1_SaIS1_EE)

// And what makes a kernel wait for more than its own queue.
#define TCH_XPU_DEPENDENCY(symbol) TCH_XPU_WRAP(symbol, stop_direct_launches())
