// Tiles that may be cut short or start anywhere, and folds over a tile's lanes.
#pragma once

#include <tch_xpu/ops/tiles.hpp>

namespace tch_xpu::ops {

/// The kind that has the values of T, which is float or int64_t.
template <class T> inline constexpr Kind kind_of = std::is_same_v<T, float> ? Kind::f32 : Kind::i64;

namespace detail {

/// The lanes of one gather or scatter.
inline constexpr int piece = 16;
using Words = esimd::simd<uint32_t, piece>;

TCH_XPU_OPS_INLINE bool starts_tile(const void* data, Kind kind, int64_t index) {
  return (reinterpret_cast<uintptr_t>(data) + index * size_of(kind)) % tile_alignment == 0;
}

template <class Stored>
TCH_XPU_OPS_INLINE auto read_lanes(const void* data, int64_t index, Words lanes) {
  const Words offsets = lanes * uint32_t{sizeof(Stored)};
  return esimd::gather<Stored, piece>(static_cast<const Stored*>(data) + index, offsets);
}

template <class Stored, class T>
TCH_XPU_OPS_INLINE void write_lanes(void* data, int64_t index, esimd::simd<T, piece> values,
                                    esimd::simd_mask<piece> mask) {
  esimd::scatter<Stored, piece>(static_cast<Stored*>(data) + index, Words(0, sizeof(Stored)),
                                esimd::simd<Stored, piece>(values), mask);
}

template <class T>
TCH_XPU_OPS_INLINE esimd::simd<T, piece> load_lanes(const void* data, Kind kind, int64_t index,
                                                    Words lanes) {
  using Piece = esimd::simd<T, piece>;
  if (kind == Kind::i64)
    return Piece(read_lanes<int64_t>(data, index, lanes));
  if constexpr (std::is_same_v<T, float>) {
    if (kind == Kind::f32)
      return read_lanes<float>(data, index, lanes);
    if (is_float(kind)) {
      auto halves = read_lanes<uint16_t>(data, index, lanes);
      if (kind == Kind::f16)
        return Piece(halves.template bit_cast_view<sycl::half>().read());
      Words bits = Words(halves) << 16;
      return bits.template bit_cast_view<float>();
    }
  }
  if (kind == Kind::i32)
    return Piece(read_lanes<int32_t>(data, index, lanes));
  const Words bytes = read_lanes<uint8_t>(data, index, lanes);
  return Piece(esimd::simd<int32_t, piece>(kind == Kind::u8 ? bytes : esimd::min(bytes, 1u)));
}

template <class T>
TCH_XPU_OPS_INLINE void store_lanes(void* data, Kind kind, int64_t index,
                                    esimd::simd<T, piece> values, esimd::simd_mask<piece> mask) {
  if (kind == kind_of<T>) {
    write_lanes<T>(data, index, values, mask);
  } else if constexpr (std::is_same_v<T, float>) {
    esimd::simd<sycl::half, piece> halves = values;
    Words bits = halves.template bit_cast_view<uint16_t>().read();
    if (kind == Kind::bf16)
      bits = to_bf16(values);
    write_lanes<uint16_t>(data, index, bits, mask);
  } else if (kind == Kind::i32) {
    write_lanes<int32_t>(data, index, values, mask);
  } else {
    write_lanes<uint8_t>(data, index, esimd::simd<int32_t, piece>(values), mask);
  }
}

} // namespace detail

/// `load_tile` for the first `count` lanes, at any alignment. The other lanes are `fill`.
template <class T, int N>
TCH_XPU_OPS_INLINE esimd::simd<T, N> load_some(const void* data, Kind kind, int64_t index,
                                               uint32_t count, T fill) {
  using namespace detail;
  if (count >= N && starts_tile(data, kind, index))
    return load_tile<T, N>(data, kind, index);
  esimd::simd<T, N> tile = fill;
#pragma unroll 1
  for (uint32_t at = 0; at < N && at < count; at += piece) {
    const Words lanes = Words(0, 1) + at;
    const auto values = load_lanes<T>(data, kind, index, esimd::min(lanes, count - 1));
    tile.template select<piece, 1>(at) = select(lanes < count, values, esimd::simd<T, piece>(fill));
  }
  return tile;
}

/// `store_tile` for the first `count` lanes, at any alignment. `kind` is a float if T is, and
/// otherwise an integer.
template <class T, int N>
TCH_XPU_OPS_INLINE void store_some(void* data, Kind kind, int64_t index, uint32_t count,
                                   esimd::simd<T, N> values) {
  using namespace detail;
  // This spares each instance the conversions to the other kinds.
  if (is_float(kind) != std::is_same_v<T, float> || kind == Kind::boolean)
    return;
  if (count >= N && starts_tile(data, kind, index))
    return store_tile(data, kind, index, values);
  esimd::simd<T, N> tile = values;
#pragma unroll 1
  for (uint32_t at = 0; at < N && at < count; at += piece)
    store_lanes<T>(data, kind, index + at, tile.template select<piece, 1>(at),
                   Words(0, 1) + at < count);
}

/// The last lane in all lanes.
template <class T, int N> TCH_XPU_OPS_INLINE esimd::simd<T, N> last_lane(esimd::simd<T, N> values) {
  return values.template replicate_w<N, 1>(N - 1);
}

/// All lanes combined by `op`, pairwise and out of order.
template <class T, int N, class Op>
TCH_XPU_OPS_INLINE T fold_lanes(esimd::simd<T, N> values, const Op& op) {
  if constexpr (N == 1) {
    return values[0];
  } else {
    using Half = esimd::simd<T, N / 2>;
    const Half low = values.template select<N / 2, 1>(0);
    const Half high = values.template select<N / 2, 1>(N / 2);
    return fold_lanes(Half(op(low, high)), op);
  }
}

/// Each lane combined by `op` with all that come before it. Blocks of `Done` lanes already are.
template <int Done = 1, class T, int N, class Op>
TCH_XPU_OPS_INLINE esimd::simd<T, N> scan_lanes(esimd::simd<T, N> values, const Op& op) {
  if constexpr (Done == N) {
    return values;
  } else {
    using Tile = esimd::simd<T, N>;
    constexpr int both = 2 * Done;
    // Of each two blocks, the second takes in the last lane of the first.
    const Tile last = values.template replicate_vs_w_hs<N / both, both, both, 0>(Done - 1);
    const esimd::simd_mask<N> is_second = (esimd::simd<uint16_t, N>(0, 1) & Done) != 0;
    return scan_lanes<both>(select(is_second, Tile(op(last, values)), values), op);
  }
}

} // namespace tch_xpu::ops
