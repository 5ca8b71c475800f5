// Launching on a queue that the caller got from a PyTorch which this crate does not link.
#pragma once

#include "tch-xpu/cpp/call.h"
#include "tch-xpu/cpp/sycl.h"

namespace tch_xpu {

inline void enqueue(const Call& call, std::size_t queue) {
  invoke(call, reinterpret_cast<void*>(queue));
}

} // namespace tch_xpu
