// The operands of `dpas`, and the 2-D block messages that bring them from a matrix in memory.
#pragma once

#include "lanes.hpp"

#include <sycl/ext/intel/experimental/grf_size_properties.hpp>

// A signature's conditions on the length of a surface's rows.
#define TCH_XPU_SURFACE_ROW(name) " " #name " % 8 == 0, " #name " >= 32, " #name " <= 8388608"

namespace tch_xpu::transformer {

template <int Dims, class Body> struct Large {
  Body body;

  auto get(sycl::ext::oneapi::experimental::properties_tag) const {
    return sycl::ext::oneapi::experimental::properties{
        sycl::ext::intel::experimental::grf_size<256>};
  }
  void operator()(sycl::nd_item<Dims> item) const SYCL_ESIMD_KERNEL { body(item); }
};

/// Launches with 256 registers, for large tiles. That halves the threads, so a kernel that memory
/// limits keeps 128.
template <int Dims, class Body>
void launch_large(sycl::queue& queue, sycl::nd_range<Dims> range, Body body) {
  queue.parallel_for(range, Large<Dims, Body>{body});
}

// One `dpas` adds the product of a left tile, 8 by 16, and a right tile, 16 by 16, to 8 by 16 sums.
// The right tile is in VNNI order: each two rows are interleaved.
inline constexpr int left_tile = 8 * 16, right_tile = 16 * 16, sum_tile = 8 * 16;

/// Adds `left[l] * right[r]` to `sums[s]`, where each index counts tiles.
template <class T, int S, int L, int R>
ESIMD_INLINE void multiply_add(simd<float, S>& sums, int s, simd<T, L>& left, int l,
                               simd<T, R>& right, int r) {
  auto sum = sums.template select<sum_tile, 1>(s * sum_tile);
  sum = esimd::xmx::dpas<8, 8, float>(sum.read(),
                                      right.template select<right_tile, 1>(r * right_tile).read(),
                                      left.template select<left_tile, 1>(l * left_tile).read());
}

/// A row-major matrix of 16-bit elements. Loads give zeros beyond its edges, and stores stop there,
/// so tails need no code of their own.
///
/// The hardware wants it to start at a multiple of 64 bytes, with rows of at least 64 bytes that
/// lie a multiple of 16 apart.
template <class T> struct Surface {
  const T* first;
  int rows, cols;
  int64_t stride;

  /// At most `count` rows from `top` on, which is a multiple of 4. The hardware then adds only
  /// small offsets to the address, however large the matrix is.
  ESIMD_INLINE Surface rows_from(int top, int count) const {
    return {first + top * stride, std::min(rows - top, count), cols, stride};
  }

  /// The rows 0, 2, 4 and so on.
  ESIMD_INLINE Surface even_rows() const { return {first, (rows + 1) / 2, cols, 2 * stride}; }

  /// The rows 1, 3, 5 and so on, where rows lie a multiple of 64 bytes apart. No surface can be
  /// empty, so a single row stands in for them.
  ESIMD_INLINE Surface odd_rows() const {
    return rows > 1 ? Surface{first + stride, rows / 2, cols, 2 * stride} : *this;
  }
};

namespace lsc = sycl::ext::intel::experimental::esimd;

/// A block of `Count` times `Height` by `Width` elements of `E`, somewhere on a surface of `T`.
///
/// It is the register that describes the block to the hardware. Moving it along one axis takes one
/// instruction, where `esimd::load_2d` fills such a register anew for each load.
template <class T, int Width, int Height, int Count = 1, class E = T> struct Block {
  lsc::config_2d_mem_access<E, Width, Height, Count> message;

  ESIMD_INLINE Block(Surface<T> s)
      : message(reinterpret_cast<const E*>(s.first), s.cols * sizeof(T) - 1, s.rows - 1,
                s.stride * sizeof(T) - 1, 0, 0) {}

  ESIMD_INLINE void move_to_start(uint64_t address) {
    message.set_data_pointer(reinterpret_cast<E*>(address));
  }
  ESIMD_INLINE void set_last_row(int row) { message.set_surface_height(row); }
  ESIMD_INLINE void move_to_row(int row) { message.set_y(row); }
  ESIMD_INLINE void move_to_col(int col) { message.set_x(uint32_t(col) * sizeof(T) / sizeof(E)); }
};

/// `Rows` by `Cols` elements as left tiles: down the first 16 columns, then down the next.
template <class T, int Rows, int Cols> struct LeftTiles : Block<T, 16, Rows, Cols / 16> {
  ESIMD_INLINE simd<T, Rows * Cols> load() {
    return lsc::lsc_load_2d<T, 16, Rows, Cols / 16>(this->message);
  }
};

/// `Rows` by `Cols` elements as right tiles, in the same order.
template <class T, int Rows, int Cols> struct RightTiles : Block<T, 16, Rows, Cols / 16> {
  ESIMD_INLINE simd<T, Rows * Cols> load() {
    return lsc::lsc_load_2d<T, 16, Rows, Cols / 16, false, true>(this->message);
  }
};

/// The transpose of 16 by 16 elements as a right tile: transposing pairs gives VNNI order.
template <class T> struct TransposedTile : Block<T, 8, 16, 1, uint32_t> {
  ESIMD_INLINE simd<T, right_tile> load() {
    auto pairs = lsc::lsc_load_2d<uint32_t, 8, 16, 1, true>(this->message);
    return pairs.template bit_cast_view<T>();
  }
};

/// `Rows` by 32 elements that will be needed soon.
template <class T, int Rows> struct Ahead : Block<T, 32, Rows> {
  ESIMD_INLINE void prefetch() {
    constexpr auto cached = esimd::cache_hint::cached;
    lsc::lsc_prefetch_2d<T, 32, Rows, 1, false, false, cached, cached>(this->message);
  }
};

/// Rounds a tile of sums to `T`, and stores it.
template <class T>
ESIMD_INLINE void store_tile(Surface<T> to, int row, int col, simd<float, sum_tile> sums) {
  Block<T, 16, 8> block(to);
  block.move_to_row(row);
  block.move_to_col(col);
  lsc::lsc_store_2d<T, 16, 8, 1>(block.message, simd<T, sum_tile>(sums));
}

} // namespace tch_xpu::transformer
