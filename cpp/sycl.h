// What the bridge asks of the SYCL runtime. A queue travels as the address of a sycl::queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>

#include "tch-xpu/cpp/errors.h"
#include "tch-xpu/cpp/interrupt.h"

namespace tch_xpu {

struct DeviceFacts;

// PyTorch's handler of asynchronous errors logs each sycl::exception, and then runs a bare `throw;`
// with no exception active, which ends the process. Under this, it throws ours instead.
template <class Wait> void surviving_async_errors(Wait wait) {
  try {
    throw std::runtime_error("earlier work on an XPU stream failed; PyTorch has logged the SYCL "
                             "exception");
  } catch (...) {
    wait();
  }
}

// This thread's turn at the CPU queue. A wait takes every pending error, so launches take turns.
// The queue would serialise them anyway. Exit stops the kernels of `executor`, and the thread.
struct CpuTurn {
  CpuTurn(std::size_t executor, const CtrlC& ctrl_c);
  CpuTurn(const CpuTurn&) = delete;
  ~CpuTurn();
};

struct Mark {
  // Waits until its queue has reached it.
  std::function<std::uint64_t()> nanoseconds;
};

// imports.cpp
rust::String runtime_load_error();

std::size_t cpu_queue();
void wait(std::size_t queue);
bool is_empty(std::size_t queue);
void fill(std::size_t queue, std::size_t address, std::size_t bytes, std::uint8_t value);
void copy(std::size_t queue, std::size_t to, std::size_t from, std::size_t bytes);
std::unique_ptr<Mark> mark(std::size_t queue);
std::uint64_t nanoseconds(const Mark& start, const Mark& end);
rust::Vec<rust::String> known_kernels();
bool is_recording(std::size_t queue);
DeviceFacts describe_device(std::size_t queue);
rust::Vec<rust::String> loaded_runtimes();

} // namespace tch_xpu
