// The Box-Muller transform, bit for bit the same on every device.
//
// Devices differ in log, sqrt, sin and even division, but agree on integers, conversions, products
// and fma. Only those are used, and no product feeds a plain sum, which a compiler might fuse.
#pragma once

#include <tch_xpu/ops/values.hpp>

namespace tch_xpu::ops::random {

/// The sum of (-x)^(k - First) / k, for k from First to Last.
template <int First, int Last> TCH_XPU_OPS_INLINE float log_series(float x) {
  constexpr float coefficient = 1.f / First;
  if constexpr (First == Last)
    return coefficient;
  else
    return sycl::fma(-x, log_series<First + 1, Last>(x), coefficient);
}

/// The natural logarithm of a positive normal number.
TCH_XPU_OPS_INLINE float logarithm(float x) {
  // x is (1 + rest) 2^exponent, with 1 + rest from 2/3 to 4/3.
  const auto bits = __builtin_bit_cast(int32_t, x);
  const int32_t exponent = (bits - 0x3f2aaaab) >> 23;
  const float rest = __builtin_bit_cast(float, bits - exponent * (1 << 23)) - 1.f;
  return sycl::fma(static_cast<float>(exponent), 0.693147181f, rest * log_series<1, 14>(rest));
}

/// The square root of a number that is not negative, by Newton's method for its reciprocal.
TCH_XPU_OPS_INLINE float root(float x) {
  // Halving the exponent is right to within 4 %, and each step doubles the digits.
  float inverse = __builtin_bit_cast(float, 0x5f375000 - (__builtin_bit_cast(uint32_t, x) >> 1));
#pragma unroll
  for (int step = 0; step < 3; step++)
    inverse = sycl::fma(0.5f * inverse, sycl::fma(-(x * inverse), inverse, 1.f), inverse);
  return x * inverse;
}

/// 1 - x^2 / (K (K + 1)) (1 - …): cos(x) for K = 1, and sin(x) / x for K = 2, up to pi / 4.
template <int K> TCH_XPU_OPS_INLINE float wave_series(float square) {
  constexpr float factor = -1.f / (K * (K + 1));
  if constexpr (K > 9)
    return 1.f;
  else
    return sycl::fma(square * factor, wave_series<K + 2>(square), 1.f);
}

/// sqrt(-2 ln u) times the cosine or the sine of 2 pi v, where u is (`size` + 1/2) / 2^32 and v is
/// `turn` / 2^32.
TCH_XPU_OPS_INLINE float standard_normal(uint32_t size, uint32_t turn, bool sine) {
  const float u = sycl::fma(static_cast<float>(size), 0x1p-32f, 0x1p-33f);
  const float radius = root(-2.f * logarithm(u));
  // The angle is a number of quarter turns and a rest. The sine is the cosine a quarter earlier.
  const uint32_t quarters = ((turn + (1u << 29)) >> 30) - sine;
  const float rest = static_cast<float>(static_cast<int32_t>(turn << 2)) * (1.57079633f * 0x1p-32f);
  const float square = rest * rest;
  const float cosine = wave_series<1>(square), minus_sine = -rest * wave_series<2>(square);
  const float wave = quarters & 1 ? minus_sine : cosine;
  return radius * (quarters & 2 ? -wave : wave);
}

} // namespace tch_xpu::ops::random
