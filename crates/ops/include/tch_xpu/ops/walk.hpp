// From a work-item's index to its element in each of several strided tensors.
#pragma once

#include <tch_xpu/ops/values.hpp>

#include <array>

namespace tch_xpu::ops {

inline constexpr int max_dims = 8;

/// At most 2^30 elements of one shape, with the strides of N operands. Dim 0 is the innermost.
template <int N> struct Walk {
  /// How many elements of the whole shape come before these.
  int64_t first;
  uint32_t count, rank;
  /// Each operand's offset at the first of these. Offsets and strides count elements.
  int64_t origins[N];
  uint32_t sizes[max_dims];
  int64_t strides[N][max_dims];
};

/// Divides by multiplying, since GPUs have no quick division. Both numbers are below 2^31.
struct Divisor {
  uint32_t value = 1, factor = 1, shift = 0;

  Divisor() = default;
  explicit Divisor(uint32_t by) : value(by == 0 ? 1 : by) {
    while (uint32_t{1} << shift < value)
      shift++;
    // 2^(32 + shift) / value, rounded up, has 33 bits. The top one is added in `quotient`.
    factor = static_cast<uint32_t>((uint64_t{1} << (32 + shift)) / value + 1);
  }

  TCH_XPU_OPS_INLINE uint32_t quotient(uint32_t n) const {
    return (static_cast<uint32_t>(uint64_t{n} * factor >> 32) + n) >> shift;
  }
};

/// A walk's first N operands, ready for a kernel to capture.
template <int N> class Indexer {
public:
  template <int M> explicit Indexer(const Walk<M>& walk) : rank(walk.rank) {
    static_assert(N <= M);
    for (int k = 0; k < N; k++)
      origins[k] = walk.origins[k];
    for (int d = 0; d < max_dims; d++) {
      sizes[d] = Divisor(walk.sizes[d]);
      for (int k = 0; k < N; k++)
        strides[d][k] = walk.strides[k][d];
    }
  }

  /// `at`, for plain SYCL kernels: see `invoke` in tiles.hpp.
  TCH_XPU_OPS_INLINE std::array<int64_t, N> operator()(uint32_t index) const { return at(index); }

  /// Each operand's offset at element `index` of the walk.
  TCH_XPU_OPS_INLINE std::array<int64_t, N> at(uint32_t index) const {
    std::array<int64_t, N> offsets;
#pragma unroll
    for (int k = 0; k < N; k++)
      offsets[k] = origins[k];
    add<0>(offsets, index);
    return offsets;
  }

private:
  // Constant subscripts keep the arrays among a GPU kernel's arguments, and out of its stack.
  template <int D> TCH_XPU_OPS_INLINE void add(std::array<int64_t, N>& offsets, uint32_t n) const {
    if constexpr (D + 1 < max_dims) {
      if (D + 1 < rank) {
        const uint32_t outer = sizes[D].quotient(n);
        step<D>(offsets, n - outer * sizes[D].value);
        return add<D + 1>(offsets, outer);
      }
    }
    step<D>(offsets, n);
  }

  template <int D> TCH_XPU_OPS_INLINE void step(std::array<int64_t, N>& offsets, uint32_t n) const {
#pragma unroll
    for (int k = 0; k < N; k++)
      offsets[k] += n * strides[D][k];
  }

  int64_t origins[N], strides[max_dims][N];
  Divisor sizes[max_dims];
  uint32_t rank;
};

/// `count` work-items, and as many more as fill the last work-group.
inline sycl::nd_range<1> padded_range(size_t count, size_t group) {
  return {(count + group - 1) / group * group, group};
}

/// Submits a plain SYCL kernel that calls `body(uint32_t)` for each index below `count`.
template <class Body> void for_each_index(sycl::queue& queue, uint32_t count, const Body& body) {
  if (count == 0)
    return;
  queue.parallel_for(padded_range(count, 256), [=](sycl::nd_item<1> item) {
    const auto index = static_cast<uint32_t>(item.get_global_id(0));
    if (index < count) [[clang::always_inline]]
      body(index);
  });
}

} // namespace tch_xpu::ops
