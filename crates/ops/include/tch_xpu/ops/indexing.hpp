// The indexing backbone: each index names a place along one dim of a tensor.
// A functor says how the elements that go to a place combine with what is there.
//
//   namespace mine {
//   struct Max {
//     float operator()(float old, float incoming) const { return sycl::fmax(old, incoming); }
//   };
//   } // namespace mine
//
//   TCH_XPU_INDEXING(my_scatter_max) { return call.combine<float>(mine::Max{}); }
//
// Rust runs it with `Custom::scatter` or `Custom::index_reduce`. Each line of indices is sorted
// first, so a place takes its elements in their order, with no atomics: the functor need not be
// associative, and the result is the same every time. One that declares `static constexpr bool
// tiled = true` must also take `esimd::simd<T, N>`, and gets those where slices are contiguous.
#pragma once

#include <tch_xpu/ops/strips.hpp>

namespace tch_xpu::ops {

struct IndexPlan {
  /// The target, the source, the index, and its position on its line. Offsets leave out the dim
  /// whose place an index gives, which for sorted indices is that of both tensors.
  Walk<4> walk;
  /// What is stored if there is no source.
  Number constant;
  /// Every index is below this.
  int64_t size;
  int64_t target_stride, source_stride;
  /// The indices on a line, if they are sorted pairs: an index above its earlier position. Else 0.
  int64_t sorted_length;
  /// The bytes that a move takes as one element.
  uint32_t unit;
  Kind kind, index_kind;
};

/// What the body of a TCH_XPU_INDEXING has as `call`.
struct IndexingCall {
  sycl::queue& queue;
  const IndexPlan& plan;
  const void *source, *indices;
  void* target;

  bool is_float() const { return ops::is_float(plan.kind); }

  /// Submits `functor`, which takes two values of type T (float or int64_t) and returns one. A
  /// place is rounded to its kind only once, at the end.
  template <class T, class Functor> Status combine(const Functor& functor) const {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, int64_t>);
    if (std::is_same_v<T, int64_t> && is_float())
      return fail("wanted integers or bools, found floats");
    if constexpr (requires { requires Functor::tiled; })
      if (has_stretches(plan.walk, {1, 1, 0, 0}) && plan.kind != Kind::boolean &&
          std::is_same_v<T, float> == is_float())
        return combine_tiles<T>(functor), ok;
    const auto body = [=, source = source, target = target,
                       pairs = static_cast<const uint64_t*>(indices), size = plan.size,
                       target_stride = plan.target_stride, source_stride = plan.source_stride,
                       length = plan.sorted_length, kind = plan.kind](const auto& at) {
      const uint64_t* const own = pairs + at[2];
      const int64_t place = *own >> 32;
      // The first of the equal indices does the work of all.
      if (place >= size || (at[3] != 0 && int64_t(own[-1] >> 32) == place))
        return;
      const int64_t to = at[0] + place * target_stride;
      T value = load<T>(target, kind, to);
      for (int64_t k = 0; k < length - at[3] && int64_t(own[k] >> 32) == place; k++)
        value = functor(value, load<T>(source, kind, at[1] + uint32_t(own[k]) * source_stride));
      store(target, kind, to, value);
    };
    for_each_element<4>(queue, plan.walk, body);
    return ok;
  }

private:
  template <class T, class Functor> void combine_tiles(const Functor& functor) const {
    constexpr uint32_t lanes = 256 / sizeof(T);
    const auto body = [=, source = source, target = target,
                       pairs = static_cast<const uint64_t*>(indices), size = plan.size,
                       target_stride = plan.target_stride, source_stride = plan.source_stride,
                       length = plan.sorted_length,
                       kind = plan.kind](const auto& at, uint32_t count) SYCL_ESIMD_FUNCTION {
      const uint64_t* const own = pairs + at[2];
      const int64_t place = *own >> 32;
      if (place >= size || (at[3] != 0 && int64_t(own[-1] >> 32) == place))
        return;
#pragma unroll 1
      for (uint32_t done = 0; done < count; done += lanes) {
        const auto tile = [&](const void* data, int64_t first) __attribute__((always_inline)) {
          return load_some<T, lanes>(data, kind, first + done, count - done, 0);
        };
        const int64_t to = at[0] + place * target_stride;
        esimd::simd<T, lanes> value = tile(target, to);
        for (int64_t k = 0; k < length - at[3] && int64_t(own[k] >> 32) == place; k++)
          value = functor(value, tile(source, at[1] + uint32_t(own[k]) * source_stride));
        store_some(target, kind, to + done, count - done, value);
      }
    };
    for_each_stretch<4, 16 * lanes>(queue, plan.walk, body);
  }
};

} // namespace tch_xpu::ops

// Begins the dispatcher `name`. Its body has an IndexingCall `call`, and returns a Status.
#define TCH_XPU_INDEXING(name)                                                                     \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::IndexingCall& call);                  \
  TCH_XPU_KERNEL(name,                                                                             \
                 "(" TCH_XPU_OPS_TARGET TCH_XPU_OPS_INPUT(source)                                  \
                     TCH_XPU_OPS_INPUT(indices) "indexing: &IndexPlan, queue)",                    \
                 void* fresh, void* kept, const void* source, const void* indices,                 \
                 const ::tch_xpu::ops::IndexPlan& plan, sycl::queue& queue) {                      \
    return name##_body({queue, plan, source, indices, fresh ? fresh : kept});                      \
  }                                                                                                \
  static ::tch_xpu::Status name##_body(const ::tch_xpu::ops::IndexingCall& call)
