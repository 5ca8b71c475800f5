// Moves runs of f32, f16 or bf16 between memory and lanes of floats, at any address and length.
#pragma once

#include <algorithm>
#include <limits>
#include <numeric>

#include <sycl/ext/intel/esimd.hpp>
#include <tch_xpu/kernel.hpp>

// A signature's input whose rows lie `name_pitch` elements apart.
#define TCH_XPU_ROWS(name)                                                                         \
  #name ": In<T, [..rows, cols], strides = [" #name "_pitch, 1], align = 2>, "

namespace tch_xpu::transformer {

namespace esimd = sycl::ext::intel::esimd;
using esimd::simd;

using f16 = sycl::half;
using bf16 = sycl::ext::oneapi::bfloat16;

inline constexpr float infinity = std::numeric_limits<float>::infinity();
/// Where a running maximum starts. Unlike -infinity, it can be subtracted from -infinity.
inline constexpr float lowest = std::numeric_limits<float>::lowest();
/// The hardware's exponential is to base 2.
inline constexpr float log2e = 1.44269504f;

constexpr int64_t div_up(int64_t n, int64_t divisor) { return (n + divisor - 1) / divisor; }

/// A block message needs an address that is a multiple of 4.
inline constexpr esimd::properties block_aligned{esimd::alignment<4>};

template <int N, class T> ESIMD_INLINE bool is_block(const T* at, int64_t count) {
  return count >= N && reinterpret_cast<uintptr_t>(at) % 4 == 0;
}

/// The first `count` of `N` elements, and zeros. Only a tail or an odd address costs a gather.
template <int N, class T> ESIMD_INLINE simd<T, N> load_raw(const T* from, int64_t count) {
  if (is_block<N>(from, count))
    return esimd::block_load<T, N>(from, block_aligned);
  constexpr int width = std::gcd(N, 32);
  const simd<uint32_t, width> lane(0, 1);
  const uint32_t wanted = std::clamp<int64_t>(count, 0, N);
  simd<T, N> values;
  values.template bit_cast_view<uint8_t>() = 0;
#pragma nounroll
  for (uint32_t i = 0; i < wanted; i += width) {
    const esimd::simd_mask<width> inside = lane + i < wanted;
    const simd<uint32_t, width> offsets = lane * uint32_t{sizeof(T)};
    const simd<T, width> piece = esimd::gather<T, width>(from + i, offsets, inside);
    values.template select<width, 1>(i).merge(piece, inside);
  }
  return values;
}

/// Stores the first `count` of `N` elements.
template <int N, class T> ESIMD_INLINE void store_raw(T* to, int64_t count, simd<T, N> values) {
  if (is_block<N>(to, count))
    return esimd::block_store<T, N>(to, values, block_aligned);
  constexpr int width = std::gcd(N, 32);
  const simd<uint32_t, width> lane(0, 1);
  const uint32_t wanted = std::clamp<int64_t>(count, 0, N);
#pragma nounroll
  for (uint32_t i = 0; i < wanted; i += width) {
    const simd<uint32_t, width> offsets = lane * uint32_t{sizeof(T)};
    esimd::scatter<T, width>(to + i, offsets, values.template select<width, 1>(i).read(),
                             lane + i < wanted);
  }
}

template <int N, class T> ESIMD_INLINE simd<float, N> load(const T* from, int64_t count) {
  return load_raw<N>(from, count);
}

template <int N, class T> ESIMD_INLINE void store(T* to, int64_t count, simd<float, N> values) {
  store_raw<N, T>(to, count, values);
}

template <int N> ESIMD_INLINE float sum_of(simd<float, N> values) {
  return esimd::reduce<float>(values, std::plus<>());
}

template <int N> ESIMD_INLINE float max_of(simd<float, N> values) {
  return esimd::hmax<float>(values);
}

} // namespace tch_xpu::transformer
