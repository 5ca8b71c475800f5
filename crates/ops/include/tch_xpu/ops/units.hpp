// Moves elements bit for bit, knowing only their size.
#pragma once

#include <tch_xpu/ops/values.hpp>

namespace tch_xpu::ops {

namespace detail {

template <class Unit>
TCH_XPU_OPS_INLINE void move_as(void* to, int64_t place, const void* from, int64_t index) {
  static_cast<Unit*>(to)[place] = static_cast<const Unit*>(from)[index];
}

template <int N> using Quads = uint32_t __attribute__((ext_vector_type(N)));

} // namespace detail

/// `to[place] = from[index]`, for aligned elements of `bytes` bytes: a power of two, up to 64.
TCH_XPU_OPS_INLINE void move_unit(uint32_t bytes, void* to, int64_t place, const void* from,
                                  int64_t index) {
  using namespace detail;
  switch (bytes) {
  case 1:
    return move_as<uint8_t>(to, place, from, index);
  case 2:
    return move_as<uint16_t>(to, place, from, index);
  case 4:
    return move_as<uint32_t>(to, place, from, index);
  case 8:
    return move_as<uint64_t>(to, place, from, index);
  case 16:
    return move_as<Quads<4>>(to, place, from, index);
  case 32:
    return move_as<Quads<8>>(to, place, from, index);
  default:
    return move_as<Quads<16>>(to, place, from, index);
  }
}

/// Stores the low 1, 2 or 4 `bytes` of `bits` as element `place`.
TCH_XPU_OPS_INLINE void store_bits(uint32_t bytes, void* to, int64_t place, uint32_t bits) {
  if (bytes == 4)
    static_cast<uint32_t*>(to)[place] = bits;
  else if (bytes == 2)
    static_cast<uint16_t*>(to)[place] = bits;
  else
    static_cast<uint8_t*>(to)[place] = bits;
}

} // namespace tch_xpu::ops
