// The gradients of RMSNorm. With r = 1 / sqrt(mean(x²) + eps) for a row, and g the gradient of y:
//   grad_x = r * g * weight - x * r³ * mean(g * weight * x)
//   grad_weight = the sum of g * x * r over the rows, in an order that is the same every time.
#include "../rows.hpp"

namespace tch_xpu::transformer {

/// The rows that one work-item adds up, as the signature says too, and its columns.
constexpr int band = 64, run = 64;
/// The columns of a row that a work-item takes at a time.
constexpr int slice = 256;

template <class T>
void rms_norm_backward(const T* grad_y, const T* x, const T* weight, T* grad_x, T* grad_weight,
                       float* scales, float* bands, int rows, int64_t cols, int64_t x_pitch,
                       float eps, sycl::queue& queue) {
  queue.parallel_for(
      group_per_row(rows, cols, slice), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
        esimd::slm_init<2 * Exchange::bytes>();
        const int64_t row = item.get_group(0);
        const Slices mine(item, slice);
        const auto input = [=](int64_t col) SYCL_ESIMD_FUNCTION {
          return load<slice>(x + row * x_pitch + col, cols - col);
        };
        const auto weighted = [=](int64_t col) SYCL_ESIMD_FUNCTION {
          return load<slice>(grad_y + row * cols + col, cols - col) *
                 load<slice>(weight + col, cols - col);
        };

        float square = 0, product = 0;
        for (int64_t col = mine.first; col < cols; col += mine.step) {
          const simd<float, slice> held = input(col);
          square += sum_of<slice>(held * held);
          product += sum_of<slice>(held * weighted(col));
        }
        const Exchange squares{0}, products{Exchange::bytes};
        squares.put(item, square);
        products.put(item, product);
        esimd::barrier();
        const float r = esimd::rsqrt(sum_of(squares.all(item, 0)) / float(cols) + eps);
        const float shrink = sum_of(products.all(item, 0)) / float(cols) * r * r;
        if (mine.first == 0)
          scales[row] = r;
        for (int64_t col = mine.first; col < cols; col += mine.step)
          store<slice>(grad_x + row * cols + col, cols - col,
                       (weighted(col) - input(col) * shrink) * r);
      });
  if (!grad_weight)
    return;

  const int64_t count = div_up(rows, band), runs = div_up(cols, run);
  queue.parallel_for(sycl::range<2>(count, runs), [=](sycl::id<2> id) SYCL_ESIMD_KERNEL {
    const int64_t first = id[0] * band, col = id[1] * run, left = cols - col;
    simd<float, run> sum = 0;
    for (int64_t row = first; row < std::min<int64_t>(first + band, rows); row++)
      sum += load<run>(grad_y + row * cols + col, left) * load<run>(x + row * x_pitch + col, left) *
             scales[row];
    store<run>(bands + id[0] * cols + col, left, sum);
  });
  queue.parallel_for(sycl::range<1>(runs), [=](sycl::id<1> id) SYCL_ESIMD_KERNEL {
    const int64_t col = id[0] * run;
    simd<float, run> sum = 0;
    for (int64_t index = 0; index < count; index++)
      sum += load<run>(bands + index * cols + col, cols - col);
    store<run>(grad_weight + col, cols - col, sum);
  });
}
TCH_XPU_TEMPLATE(rms_norm_backward,
                 "<T: f32 | f16 | bf16>(grad_y: In<T, [..rows, cols], align = 2>, " TCH_XPU_ROWS(
                     x) "weight: In<T, [cols], align = 2>, grad_x: Out<T, [..rows, cols]>,"
                        " grad_weight: Option<Out<T, [cols]>>, scales: Scratch<f32, [rows]>,"
                        " bands: Scratch<f32, [(rows + 63) / 64, cols]>, rows: i32, cols: i64,"
                        " x_pitch: i64, eps: f32, queue)")

} // namespace tch_xpu::transformer
