// c = a * b + bias on the matrix engine, summed in f32. `b` is [k, n], or [n, k] as a layer's
// weight is stored.
//
// A work-item keeps 32 by 64 sums in half of its 256 registers. The 8 by 4 work-items of a group
// read the same operands through the cache, and each prefetches its share of them.
#include "thin.hpp"

namespace tch_xpu::transformer {

constexpr int item_rows = 32, item_cols = 64, depth = 32;
constexpr int items_down = 8, items_across = 4;
constexpr int group_rows = items_down * item_rows, group_cols = items_across * item_cols;
constexpr int prefetch_ahead = 3 * depth;

/// A work-item's columns of `b`, from `left` on, where that is [k, n].
template <class T> struct KByN {
  RightTiles<T, depth, 32> tiles;
  Ahead<T, 8> ahead;
  int left, share;

  ESIMD_INLINE KByN(Surface<T> b, int left, int share)
      : tiles{b}, ahead{b}, left(left), share(share) {
    ahead.move_to_col(left + share % 2 * 32);
  }

  /// For each 16 columns, the two tiles of the step that starts at `at`.
  ESIMD_INLINE simd<T, depth * item_cols> load(int at) {
    simd<T, depth * item_cols> step;
    tiles.move_to_row(at);
#pragma unroll
    for (int j = 0; j < 2; j++) {
      tiles.move_to_col(left + 32 * j);
      step.template select<4 * right_tile, 1>(j * 4 * right_tile) = tiles.load();
    }
    return step;
  }

  ESIMD_INLINE void prefetch(int at) {
    ahead.move_to_row(at + share / 2 * 8);
    ahead.prefetch();
  }
};

/// The same, where `b` is [n, k].
template <class T> struct NByK {
  TransposedTile<T> tile;
  Ahead<T, 8> ahead;

  ESIMD_INLINE NByK(Surface<T> b, int left, int share)
      : tile{b.rows_from(left, item_cols)}, ahead{b.rows_from(left, item_cols)} {
    ahead.move_to_row(8 * share);
  }

  ESIMD_INLINE simd<T, depth * item_cols> load(int at) {
    simd<T, depth * item_cols> step;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      tile.move_to_col(at + 16 * half);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        tile.move_to_row(16 * j);
        step.template select<right_tile, 1>((2 * j + half) * right_tile) = tile.load();
      }
    }
    return step;
  }

  ESIMD_INLINE void prefetch(int at) {
    ahead.move_to_col(at);
    ahead.prefetch();
  }
};

/// `bias` is null, or has `n` elements. Padding makes `c` wider than that, and is filled too.
template <template <class> class Layout, class T>
void multiply(Surface<T> a, Surface<T> b, const T* bias, int n, Surface<T> c, sycl::queue& queue) {
  const sycl::range<2> groups(div_up(c.rows, group_rows), div_up(c.cols, group_cols));
  const sycl::range<2> items(items_down, items_across);
  const sycl::nd_range<2> range(groups * items, items);
  launch_large(queue, range, [=](sycl::nd_item<2> item) SYCL_ESIMD_FUNCTION {
    const uint32_t down = item.get_local_id(0), across = item.get_local_id(1);
    const int top = item.get_global_id(0) * item_rows, left = item.get_global_id(1) * item_cols;
    if (top >= c.rows || left >= c.cols)
      return;
    LeftTiles<T, item_rows, depth> as{a.rows_from(top, item_rows)};
    Ahead<T, 8> as_ahead{a.rows_from(top, item_rows)};
    as_ahead.move_to_row(8 * across);
    Layout<T> bs(b, left, down);

    // Tile (i, j) of the sums is number 4 * i + j.
    simd<float, item_rows * item_cols> sums = 0;
    for (int at = 0; at < a.cols; at += depth) {
      as.move_to_col(at);
      auto a_tiles = as.load();
      auto b_tiles = bs.load(at);
      as_ahead.move_to_col(at + prefetch_ahead);
      as_ahead.prefetch();
      bs.prefetch(at + prefetch_ahead);
#pragma unroll
      for (int half = 0; half < 2; half++)
#pragma unroll
        for (int j = 0; j < 4; j++)
#pragma unroll
          for (int i = 0; i < 4; i++)
            multiply_add(sums, 4 * i + j, a_tiles, 4 * half + i, b_tiles, 2 * j + half);
    }

    simd<float, item_cols> biases = 0;
    if (bias)
      biases = load<item_cols>(bias + left, n - left);
#pragma unroll
    for (int tile = 0; tile < 16; tile++)
      store_tile(c.rows_from(top, item_rows), tile / 4 * 8, left + tile % 4 * 16,
                 sums.select<sum_tile, 1>(tile * sum_tile).read() +
                     biases.replicate_w<8, 16>(tile % 4 * 16));
  });
}

template <class T> Surface<T> matrix(const T* first, int rows, int cols) {
  return {first, rows, cols, cols};
}

template <class T>
void gemm(const T* a, const T* b, T* c, int m, int n, int k, int padded_k, sycl::queue& queue) {
  multiply<KByN, T>(matrix(a, m, padded_k), matrix(b, k, n), nullptr, n, matrix(c, m, n), queue);
}
TCH_XPU_TEMPLATE(
    gemm, "<T: f16 | bf16>(a: In<T, [..m, padded_k], align = 64>, b: In<T, [k, n], align = 64>,"
          " c: Out<T, [..m, n], align = 64>, m: i32, n: i32, k: i32, padded_k: i32, queue)"
          " where k >= 1, k <= padded_k, k * n <= 2147483647, m <= 1073741824," TCH_XPU_SURFACE_ROW(
              padded_k) "," TCH_XPU_SURFACE_ROW(n))

/// A weight [n, k], as `thin` reads it.
template <class T> struct Unpacked {
  static constexpr int step = 64;
  Surface<T> weight;

  struct Reader {
    TransposedTile<T> block;
    simd<T, 16 * step> tiles;

    ESIMD_INLINE void load(int at) {
#pragma unroll
      for (int i = 0; i < step / 16; i++) {
        block.move_to_col(at + 16 * i);
        tiles.template select<right_tile, 1>(i * right_tile) = block.load();
      }
    }
    ESIMD_INLINE simd<T, right_tile> tile(uint32_t index) {
      return tiles.template select<right_tile, 1>(index * right_tile);
    }
  };

  ESIMD_INLINE Reader columns(int left) const { return {{weight.rows_from(left, 16)}}; }
};

template <class T>
void linear_rows(const T* x, const T* weight, const T* bias, T* y, int m, int n, int64_t k,
                 sycl::queue& queue);

/// The rows of y have padding, up to `padded_n`. Large tiles need them to be those of a surface.
template <class T>
void linear_padded(const T* x, const T* weight, const T* bias, T* y, int m, int n, int k,
                   int padded_n, sycl::queue& queue) {
  // Large tiles would leave most of a GPU idle.
  const bool is_few = m <= item_rows || (m <= 128 && div_up(m, item_rows) * div_up(n, item_cols) <
                                                         wanted_threads / 8);
  if (is_few || padded_n % 8 != 0 || padded_n < 32)
    return thin<T>(matrix(x, m, k), Unpacked<T>{matrix(weight, n, k)}, {y, bias, n, padded_n},
                   queue);
  multiply<NByK, T>(matrix(x, m, k), matrix(weight, n, k), bias, n, matrix(y, m, padded_n), queue);
}

template <class T>
void linear(const T* x, const T* weight, const T* bias, T* y, int m, int n, int k,
            sycl::queue& queue) {
  m == 1 ? linear_rows(x, weight, bias, y, m, n, k, queue)
         : linear_padded(x, weight, bias, y, m, n, k, n, queue);
}

// clang-format off
#define LINEAR(cols, more)                                                                         \
  "<T: f16 | bf16>(x: In<T, [..m, k], align = 64>, weight: In<T, [n, k], align = 64>,"             \
  " bias: Option<In<T, [n], align = 2>>, y: Out<T, [..m, " cols "], align = 64>, m: i32, n: i32,"  \
  " k: i32, " more "queue) where m <= 1073741824," TCH_XPU_SURFACE_ROW(k)
TCH_XPU_TEMPLATE(linear, LINEAR("n", "") ", m <= 32 || n <= 8388608")
TCH_XPU_TEMPLATE(linear_padded, LINEAR("padded_n", "padded_n: i32, ") ", n >= 1, n <= padded_n,"
                 " (n + 63) / 64 == (padded_n + 63) / 64, padded_n <= 8388608")
// clang-format on

/// Copies a matrix to one with rows that a surface can have, or back: filled up with zeros, or cut
/// short.
template <class>
void repitch(const uint16_t* from, uint16_t* to, int rows, int64_t from_cols, int64_t to_cols,
             sycl::queue& queue) {
  queue.parallel_for(sycl::range<1>(rows), [=](sycl::id<1> id) SYCL_ESIMD_KERNEL {
    constexpr int run = 128;
    const int64_t row = id[0];
    for (int64_t col = 0; col < to_cols; col += run)
      store_raw<run>(to + row * to_cols + col, to_cols - col,
                     load_raw<run>(from + row * from_cols + col, from_cols - col));
  });
}
TCH_XPU_TEMPLATE(repitch,
                 "<T: f16 | bf16>(from: In<T, [..rows, from_cols], align = 2>,"
                 " to: Out<T, [..rows, to_cols]>, rows: i32, from_cols: i64, to_cols: i64, queue)")

} // namespace tch_xpu::transformer
