// y = x * weightᵀ + bias on the matrix engine, for few rows of x. Memory sets the pace, so each
// weight is read once for up to 32 rows.
//
// A group gives 16 columns of y. Its work-items take the steps along k in turn, and then add up
// their sums in a fixed order.
#pragma once

#include "../tiles.hpp"

namespace tch_xpu::transformer {

/// The result, whose rows may have padding after their `n` columns. `bias` is null, or has `n`.
template <class T> struct Result {
  T* first;
  const T* bias;
  int n, padded_n;
};

/// `Weight` has a `step`, and `columns(left)` gives its reader of 16 columns of y. That has
/// `load(at)` for the step from `at` on, and then `tile(i)` for each right tile of it.
template <int Rows, class T, class Weight>
void thin_of(Surface<T> x, Weight weight, Result<T> y, sycl::queue& queue) {
  constexpr int step = Weight::step, down = Rows / 8, most_items = 16;
  constexpr uint32_t row_bytes = 16 * sizeof(float);
  const int64_t blocks = div_up(y.padded_n, 16), bands = div_up(x.rows, Rows);
  const size_t items =
      std::min({div_up(wanted_threads, blocks * bands), div_up(x.cols, step), int64_t{most_items}});
  // The bands of rows that read the same weights are neighbours.
  const sycl::nd_range<2> range(sycl::range<2>(blocks, bands * items), {1, items});
  queue.submit([&](sycl::handler& handler) {
    const sycl::local_accessor<float> parts(items * Rows * 16, handler);
    const auto body = [=](sycl::nd_item<2> item) SYCL_ESIMD_KERNEL {
      const int me = item.get_local_id(1), count = item.get_local_range(1);
      const int left = item.get_group(0) * 16, top = item.get_group(1) * Rows;
      const Surface<T> band = x.rows_from(top, Rows);
      constexpr int x_cols = Rows == 8 ? 32 : 16;
      LeftTiles<T, Rows, x_cols> xs{band};
      auto reader = weight.columns(std::min(left, (y.n - 1) / 16 * 16));

      simd<float, Rows * 16> sums = 0;
      for (int at = me * step; at < x.cols; at += count * step) {
        reader.load(at);
        // Unrolled, all its loads of x would come first, and spill.
#pragma nounroll
        for (int col = 0; col < step; col += x_cols) {
          xs.move_to_col(at + col);
          auto x_tiles = xs.load();
#pragma unroll
          for (int j = 0; j < x_cols / 16; j++) {
            simd<T, right_tile> tile = reader.tile(col / 16 + j);
#pragma unroll
            for (int i = 0; i < down; i++)
              multiply_add(sums, i, x_tiles, j * down + i, tile, 0);
          }
        }
      }
      esimd::block_store(parts, me * Rows * row_bytes, sums);
      esimd::barrier();

      simd<float, 16> biases = 0;
      if (y.bias && me < band.rows)
        biases = load<16>(y.bias + left, y.n - left);
      for (int row = me; row < band.rows; row += count) {
        simd<float, 16> sum = 0;
        for (int other = 0; other < count; other++)
          sum += esimd::block_load<float, 16>(parts, (other * Rows + row) * row_bytes);
        store<16>(y.first + int64_t{top + row} * y.padded_n + left, y.padded_n - left,
                  sum + biases);
      }
    };
    handler.parallel_for(range, body);
  });
}

template <class T, class Weight>
void thin(Surface<T> x, Weight weight, Result<T> y, sycl::queue& queue) {
  x.rows <= 8 ? thin_of<8>(x, weight, y, queue) : thin_of<32>(x, weight, y, queue);
}

} // namespace tch_xpu::transformer
