// y = x / sqrt(mean(x²) + eps) * weight along each row, optionally after adding a residual to x.
#include "../rows.hpp"

namespace tch_xpu::transformer {

template <class T>
void add_rms_norm(const T* x, const T* residual, const T* weight, T* y, T* sum, int rows,
                  int64_t cols, int64_t x_pitch, int64_t residual_pitch, float eps,
                  sycl::queue& queue) {
  queue.parallel_for(group_per_row(rows, cols), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<Exchange::bytes>();
    const int64_t index = item.get_group(0), row = index * cols;
    const T* const input = x + index * x_pitch;
    const Slices mine(item);

    simd<float, slice> held, squares = 0;
    for (int64_t col = mine.first; col < cols; col += mine.step) {
      held = load<slice>(input + col, cols - col);
      if (residual) {
        // The sum is normalised as it is stored, so the result is that of the two steps apart.
        const simd<T, slice> rounded =
            held + load<slice>(residual + index * residual_pitch + col, cols - col);
        store_raw<slice>(sum + row + col, cols - col, rounded);
        held = rounded;
      }
      squares += held * held;
    }

    const Exchange totals{0};
    totals.put(item, sum_of(squares));
    esimd::barrier();
    const float scale = esimd::rsqrt(sum_of(totals.all(item, 0)) / float(cols) + eps);

    for (int64_t col = mine.first; col < cols; col += mine.step) {
      if (cols > mine.step)
        held = load<slice>((residual ? sum + row : input) + col, cols - col);
      store<slice>(y + row + col, cols - col, held * scale * load<slice>(weight + col, cols - col));
    }
  });
}
TCH_XPU_TEMPLATE(add_rms_norm,
                 "<T: f32 | f16 | bf16>(" TCH_XPU_ROWS(x) TCH_XPU_ROWS(
                     residual) "weight: In<T, [cols], align = 2>, y: Out<T, [..rows, cols]>,"
                               " sum: Out<T, [..rows, cols]>, rows: i32, cols: i64, x_pitch: i64,"
                               " residual_pitch: i64, eps: f32, queue)")

template <class T>
void rms_norm(const T* x, const T* weight, T* y, int rows, int64_t cols, int64_t x_pitch, float eps,
              sycl::queue& queue) {
  add_rms_norm<T>(x, nullptr, weight, y, nullptr, rows, cols, x_pitch, 0, eps, queue);
}
TCH_XPU_TEMPLATE(rms_norm,
                 "<T: f32 | f16 | bf16>(" TCH_XPU_ROWS(
                     x) "weight: In<T, [cols], align = 2>, y: Out<T, [..rows, cols]>, rows: i32,"
                        " cols: i64, x_pitch: i64, eps: f32, queue) backward = rms_norm_backward")

} // namespace tch_xpu::transformer
