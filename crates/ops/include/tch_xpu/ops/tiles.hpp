// The conversions of values.hpp for ESIMD vectors, and what lets one functor serve both.
#pragma once

#include <tch_xpu/ops/values.hpp>

#include <sycl/ext/intel/esimd.hpp>

namespace tch_xpu::ops {

namespace esimd = sycl::ext::intel::esimd;

/// A tile of any kind must start at a multiple of this many bytes.
inline constexpr int tile_alignment = 4;

/// Calls a functor from an ESIMD kernel. DPC++ would take an `operator()` that the kernel called
/// directly for the kernel's own body, and refuse it for not being marked as ESIMD.
template <class Functor, class... Values>
TCH_XPU_OPS_INLINE auto invoke(const Functor& functor, Values... values) {
  return functor(values...);
}

/// `condition ? a : b`, for numbers and for each lane of vectors.
template <class T> TCH_XPU_OPS_INLINE T select(bool condition, T a, T b) {
  return condition ? a : b;
}
template <class T, int N>
TCH_XPU_OPS_INLINE esimd::simd<T, N> select(esimd::simd_mask<N> condition, esimd::simd<T, N> a,
                                            esimd::simd<T, N> b) {
  b.merge(a, condition);
  return b;
}

namespace detail {

template <class Stored, int N>
TCH_XPU_OPS_INLINE esimd::simd<Stored, N> read_tile(const void* data, int64_t index) {
  return esimd::block_load<Stored, N>(static_cast<const Stored*>(data) + index,
                                      esimd::properties{esimd::alignment<tile_alignment>});
}

template <class Stored, class T, int N>
TCH_XPU_OPS_INLINE void write_tile(void* data, int64_t index, esimd::simd<T, N> values) {
  esimd::block_store<Stored, N>(static_cast<Stored*>(data) + index, esimd::simd<Stored, N>(values),
                                esimd::properties{esimd::alignment<tile_alignment>});
}

template <int N> TCH_XPU_OPS_INLINE esimd::simd<uint32_t, N> to_bf16(esimd::simd<float, N> values) {
  using Bits = esimd::simd<uint32_t, N>;
  const Bits bits = values.template bit_cast_view<uint32_t>(), high = bits >> 16;
  const Bits nan = select((bits & 0xffffu) != 0u, Bits(high | 0x40u), high);
  return select((bits & 0x7fffffffu) > 0x7f800000u, nan,
                Bits((bits + 0x7fffu + (high & 1u)) >> 16));
}

} // namespace detail

/// The N elements of `data` from `index` on. With T an integer, `kind` must be no float.
template <class T, int N>
TCH_XPU_OPS_INLINE esimd::simd<T, N> load_tile(const void* data, Kind kind, int64_t index) {
  using Tile = esimd::simd<T, N>;
  using detail::read_tile;
  if constexpr (std::is_same_v<T, float>) {
    if (kind == Kind::f32)
      return read_tile<float, N>(data, index);
    if (kind == Kind::f16)
      return Tile(read_tile<sycl::half, N>(data, index));
    if (kind == Kind::bf16) {
      esimd::simd<uint32_t, N> bits = read_tile<uint16_t, N>(data, index);
      bits <<= 16;
      return bits.template bit_cast_view<float>();
    }
  }
  if (kind == Kind::i32)
    return Tile(read_tile<int32_t, N>(data, index));
  if (kind == Kind::i64)
    return Tile(read_tile<int64_t, N>(data, index));
  using Bytes = esimd::simd<uint8_t, N>;
  const Bytes bytes = read_tile<uint8_t, N>(data, index);
  return Tile(kind == Kind::u8 ? bytes : select(bytes != 0, Bytes(1), bytes));
}

/// `store`, for N elements.
template <class T, int N>
TCH_XPU_OPS_INLINE void store_tile(void* data, Kind kind, int64_t index, esimd::simd<T, N> values) {
  using detail::write_tile;
  if (is_float(kind)) {
    const esimd::simd<float, N> reals = values;
    if (kind == Kind::f32)
      write_tile<float>(data, index, reals);
    else if (kind == Kind::f16)
      write_tile<sycl::half>(data, index, reals);
    else
      write_tile<uint16_t>(data, index, detail::to_bf16(reals));
  } else if (kind == Kind::i64) {
    write_tile<int64_t>(data, index, values);
  } else if (kind == Kind::boolean) {
    using Bytes = esimd::simd<uint8_t, N>;
    write_tile<uint8_t>(data, index, select(values == T(0), Bytes(0), Bytes(1)));
  } else {
    const esimd::simd<int32_t, N> words = values;
    if (kind == Kind::i32)
      write_tile<int32_t>(data, index, words);
    else
      write_tile<uint8_t>(data, index, words);
  }
}

} // namespace tch_xpu::ops
