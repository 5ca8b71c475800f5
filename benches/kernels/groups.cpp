// Plain SYCL kernels whose work-items wait for each other. `n` is a multiple of 256.
#include <sycl/sycl.hpp>

// Each row's product with the first row, by a sub-group and its shuffles.
extern "C" void shuffle(const float* x, float* y, int n, sycl::queue* queue) {
  const auto kernel = [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(16)]] {
    const int row = item.get_global_id(0) / 16, lane = item.get_local_id(0) % 16;
    float sum = 0;
    for (int column = lane; column < n; column += 16)
      sum += x[row * n + column] * x[column];
    for (int mask = 8; mask != 0; mask /= 2)
      sum += sycl::permute_group_by_xor(item.get_sub_group(), sum, mask);
    if (lane == 0)
      y[row] = sum;
  };
  queue->parallel_for(sycl::nd_range<1>(n * 16, 64), kernel);
}

// Each row's sum, by a work-group and a tree in local memory.
extern "C" void tree(const float* x, float* y, int n, sycl::queue* queue) {
  queue->submit([&](sycl::handler& handler) {
    const sycl::local_accessor<float> sums(256, handler);
    handler.parallel_for(sycl::nd_range<1>(n * 256, 256), [=](sycl::nd_item<1> item) {
      const int row = item.get_group(0), own = item.get_local_id(0);
      float sum = 0;
      for (int column = own; column < n; column += 256)
        sum += x[row * n + column];
      sums[own] = sum;
      for (int half = 128; half != 0; half /= 2) {
        sycl::group_barrier(item.get_group());
        if (own < half)
          sums[own] += sums[own + half];
      }
      if (own == 0)
        y[row] = sums[0];
    });
  });
}

// The square of a matrix, by tiles in local memory.
extern "C" void tiles(const float* x, float* y, int n, sycl::queue* queue) {
  queue->submit([&](sycl::handler& handler) {
    const sycl::local_accessor<float, 2> a({16, 16}, handler), b({16, 16}, handler);
    const sycl::nd_range<2> grid({size_t(n), size_t(n)}, {16, 16});
    handler.parallel_for(grid, [=](sycl::nd_item<2> item) {
      const int row = item.get_global_id(0), column = item.get_global_id(1);
      const int i = row % 16, j = column % 16;
      float sum = 0;
      for (int first = 0; first < n; first += 16) {
        a[i][j] = x[row * n + first + j];
        b[i][j] = x[(first + i) * n + column];
        sycl::group_barrier(item.get_group());
        for (int k = 0; k < 16; k++)
          sum += a[i][k] * b[k][j];
        sycl::group_barrier(item.get_group());
      }
      y[row * n + column] = sum;
    });
  });
}
