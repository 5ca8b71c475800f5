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
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
/// Where a running maximum starts. Unlike -infinity, it can be subtracted from -infinity.
inline constexpr float lowest = std::numeric_limits<float>::lowest();
/// The hardware's exponential is to base 2.
inline constexpr float log2e = 1.44269504f;

/// Enough to fill a Battlemage, which holds 1280.
inline constexpr int wanted_threads = 2048;

constexpr int64_t div_up(int64_t n, int64_t divisor) { return (n + divisor - 1) / divisor; }

/// A fence that is no instruction. It only keeps the compiler from moving any across it.
ESIMD_INLINE void keep_order() { esimd::fence<0x80>(); }

/// A block message needs an address that is a multiple of 4.
inline constexpr esimd::properties block_aligned{esimd::alignment<4>};

ESIMD_INLINE bool is_aligned(const void* at) { return reinterpret_cast<uintptr_t>(at) % 4 == 0; }

template <int N, class T> ESIMD_INLINE bool is_block(const T* at, int64_t count) {
  return count >= N && is_aligned(at);
}

template <class T, int N> ESIMD_INLINE simd<T, N> zeros() {
  simd<uint8_t, N * sizeof(T)> bytes = 0;
  return bytes.template bit_cast_view<T>().read();
}

/// The first `count` of `N` elements, and zeros. Only the last few, or an odd address, cost a
/// gather.
template <int N, class T> ESIMD_INLINE simd<T, N> load_raw(const T* from, int64_t count) {
  if (is_block<N>(from, count))
    return esimd::block_load<T, N>(from, block_aligned);
  constexpr int width = std::gcd(N, 32);
  const simd<uint32_t, width> lane(0, 1);
  const uint32_t wanted = std::clamp<int64_t>(count, 0, N);
  simd<T, N> values = zeros<T, N>();
  uint32_t i = 0;
  if constexpr (width == 32 && N > width) {
#pragma nounroll
    for (; is_block<width>(from, int64_t{wanted} - i); i += width)
      values.template select<width, 1>(i) = esimd::block_load<T, width>(from + i, block_aligned);
  }
#pragma nounroll
  for (; i < wanted; i += width) {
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

/// The elements that are worked on at a time.
inline constexpr int piece = 64;
using Piece = simd<float, piece>;

/// The next 2 KiB of a row, which are in flight together. Past the row's `left` elements it has
/// zeros.
template <class T> struct Run {
  static constexpr int size = 2048 / sizeof(T);
  simd<T, size> raw = zeros<T, size>();

  Run() = default;
  ESIMD_INLINE Run(const T* from, int64_t left) : raw(load_raw<size>(from, left)) {}

  ESIMD_INLINE Piece operator[](uint32_t at) { return raw.template select<piece, 1>(at).read(); }

  /// Calls `body(at)` for each piece that has some of the row.
  template <class Body> static ESIMD_INLINE void for_each_piece(int64_t left, Body body) {
    const uint32_t end = std::clamp<int64_t>(left, 0, size);
#pragma nounroll
    for (uint32_t at = 0; at < end; at += piece)
      body(at);
  }
};

/// Gives the lanes from `count` on this value.
ESIMD_INLINE Piece filled_from(Piece values, int64_t count, float fill) {
  if (count < piece)
    values.merge(fill, simd<int16_t, piece>(0, 1) >= int16_t(count));
  return values;
}

template <class T, int N> ESIMD_INLINE simd<T, N> from_half(simd<f16, N> values) {
  if constexpr (std::is_same_v<T, f16>)
    return values;
  else
    return simd<float, N>(values);
}

/// Floats of the kind e4m3, divided by 256: that is the same bits in an f16.
template <int N> ESIMD_INLINE simd<f16, N> e4m3_over_256(simd<uint8_t, N> bytes) {
  simd<int16_t, N> bits = bytes.template bit_cast_view<int8_t>().read();
  bits <<= 7;
  bits &= int16_t(0xbf80);
  // Only a NaN has all seven bits, and carries into the exponent's first.
  bits |= simd<int16_t, N>(bits + int16_t{0x80}) & int16_t{0x4000};
  return bits.template bit_cast_view<f16>().read();
}

template <int N> ESIMD_INLINE float sum_of(simd<float, N> values) {
  return esimd::reduce<float>(values, std::plus<>());
}

template <int N> ESIMD_INLINE float max_of(simd<float, N> values) {
  return esimd::hmax<float>(values);
}

} // namespace tch_xpu::transformer
