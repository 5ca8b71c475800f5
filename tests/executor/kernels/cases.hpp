// Each case is a plain dispatcher of one input and one output.
#pragma once

#include <sycl/sycl.hpp>
#include <sycl/ext/intel/esimd.hpp>

using namespace sycl::ext::intel::esimd;
namespace lab = sycl::ext::intel::experimental::esimd;
using sycl::half;
using sycl::ext::oneapi::bfloat16;

#define DISPATCHER(name, In, Out) extern "C" void name(const In* in, Out* out, sycl::queue* queue)

/// The body that follows runs in `items` work-items, in groups of `group`; `id` is the global id.
#define GRID(name, In, Out, items, group)                                                          \
  ESIMD_INLINE void name##_body(const In* in, Out* out, uint32_t id);                              \
  DISPATCHER(name, In, Out) {                                                                      \
    queue->parallel_for(sycl::nd_range<1>(items, group),                                           \
                        [=](sycl::nd_item<1> item)                                                 \
                            SYCL_ESIMD_KERNEL { name##_body(in, out, item.get_global_id(0)); });   \
  }                                                                                                \
  ESIMD_INLINE void name##_body(const In* in, Out* out, [[maybe_unused]] uint32_t id)

#define ONE(name, In, Out) GRID(name, In, Out, 1, 1)

/// Appends a vector to the output, converted to its element.
template <class Out, class T, int N> ESIMD_INLINE void put(Out*& out, simd<T, N> v) {
  simd<Out, N>(v).copy_to(out);
  out += N;
}

template <class Out, class Base, class Region>
ESIMD_INLINE void put(Out*& out, simd_view<Base, Region> view) {
  put(out, view.read());
}

/// True in the lanes whose index is no multiple of 3.
template <int N> ESIMD_INLINE simd_mask<N> two_in_three() { return simd<int, N>(0, 1) % 3 != 0; }
