// The conversions of `sycl::vec`.
#pragma once

#include <tch_xpu/executor/lanes.hpp>

namespace tch_xpu::executor {

/// A conversion of ESIMD's. The sanitizer of checked mode sees only those of scalars.
#define TCH_XPU_CONVERT(from, To) tch_xpu::executor::convert_lanes<To>(from)
template <class To, class V> TCH_XPU_INLINE To convert_lanes(const V& v) {
  using T = Lane<To>;
  if constexpr (checked && std::is_integral_v<T> && !std::is_integral_v<Lane<V>>) {
    using Reals = Like<std::conditional_t<sizeof(Lane<V>) == 8, double, float>, V>;
    using Limits = std::numeric_limits<T>;
    const Reals whole = __builtin_elementwise_trunc(__builtin_convertvector(v, Reals));
    // Both bounds are powers of two, or zero, and so exact.
    const Reals low = Lane<Reals>(Limits::min()), beyond = Lane<Reals>(Limits::max() / 2 + 1) * 2;
    if (!__builtin_reduce_and(whole >= low && whole < beyond))
      checked_undefined(float_outside);
  }
  return __builtin_convertvector(v, To);
}

/// One element of `vec::convert`, for a `sycl::rounding_mode`. Half and bfloat16 are classes. On a
/// device, DPC++ takes `automatic` for `rte`, also where the result is an integer, and ignores the
/// mode for an integer source.
template <class To, auto Mode, class From> TCH_XPU_INLINE To convert_element(From x) {
  using Modes = decltype(Mode);
  constexpr bool from_real = std::is_floating_point_v<From> || std::is_class_v<From>;
  constexpr bool to_real = std::is_floating_point_v<To> || std::is_class_v<To>;
  using R = std::conditional_t<std::is_same_v<From, double>, double, float>;
  if constexpr (std::is_same_v<To, bool>) {
    return x != From(0);
  } else if constexpr (!from_real) {
    return static_cast<To>(static_cast<std::conditional_t<std::is_class_v<To>, float, To>>(x));
  } else if constexpr (!to_real) {
    const R real = x;
    return static_cast<To>(Mode == Modes::rtz   ? real
                           : Mode == Modes::rtp ? __builtin_elementwise_ceil(real)
                           : Mode == Modes::rtn ? __builtin_elementwise_floor(real)
                                                : __builtin_elementwise_roundeven(real));
  } else {
    const R real = x;
    const To nearest = static_cast<To>(real);
    const R got = static_cast<std::conditional_t<std::is_class_v<To>, float, To>>(nearest);
    const bool up = Mode == Modes::rtp || (Mode == Modes::rtz && real < 0);
    const bool down = Mode == Modes::rtn || (Mode == Modes::rtz && real > 0);
    if (!(up && got < real) && !(down && got > real))
      return nearest;
    using U = Unsigned<sizeof(To)>;
    return bits<To>(static_cast<U>(bits<U>(nearest) + (up == (real > 0) ? 1 : -1)));
  }
}

} // namespace tch_xpu::executor

/// To the nearest even bfloat16.
TCH_XPU_INLINE uint16_t __spirv_ConvertFToBF16INTEL(float x) noexcept {
  const auto u = tch_xpu::executor::bits<uint32_t>(x);
  return x != x ? u >> 16 | 0x40 : (u + 0x7fff + (u >> 16 & 1)) >> 16;
}
