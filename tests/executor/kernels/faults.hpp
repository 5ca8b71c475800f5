// Each faulty kernel stands beside its corrected form. The tests find lines by `FAULT` comments.
#pragma once

#include "cases.hpp"

#include <tch_xpu/checked.hpp>

#define FAULTY(name, ...)                                                                          \
  extern "C" void name(const float* x, float* y, int n, int corrected, sycl::queue* queue) {       \
    queue->parallel_for(sycl::nd_range<1>(__VA_ARGS__),                                            \
                        [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {                             \
                          name##_body(x, y, n, corrected, item.get_global_id(0));                  \
                        });                                                                        \
  }
#define BODY(name)                                                                                 \
  ESIMD_INLINE void name##_body(const float* x, float* y, [[maybe_unused]] int n, bool corrected,  \
                                uint32_t id)

#define PLAIN(name)                                                                                \
  extern "C" void name(const float* x, float* y, int n, int ok, sycl::queue* queue)

using Row = simd<float, 16>;
