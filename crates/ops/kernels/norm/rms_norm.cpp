// y = x / sqrt(mean(x²) + eps) * weight along each row, optionally after adding a residual to x.
#include "../rows.hpp"

namespace tch_xpu::transformer {

template <class T>
Status rms_norm(const T* x, const T* residual, const T* weight, T* y, T* sum, int64_t rows,
                int64_t cols, float eps, sycl::queue& queue) {
  if (!residual != !sum)
    return fail("wanted both of `residual` and `sum` or neither, found one");
  queue.parallel_for(group_per_row(rows, cols), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<Exchange::bytes>();
    const int64_t row = item.get_group(0) * cols;
    const Slices mine(item);

    simd<float, slice> held, squares = 0;
    for (int64_t col = mine.first; col < cols; col += mine.step) {
      held = load<slice>(x + row + col, cols - col);
      if (residual) {
        // The sum is normalised as it is stored, so the result is that of the two steps apart.
        const simd<T, slice> rounded = held + load<slice>(residual + row + col, cols - col);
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
        held = load<slice>((residual ? sum : x) + row + col, cols - col);
      store<slice>(y + row + col, cols - col, held * scale * load<slice>(weight + col, cols - col));
    }
  });
  return ok;
}

#define EXPORT(T, BYTES)                                                                           \
  TCH_XPU_KERNEL(rms_norm_##T,                                                                     \
                 "(x: In<" #T ", [..rows, cols], align = " #BYTES ">,"                             \
                 " residual: Option<In<" #T ", [..rows, cols], align = " #BYTES ">>,"              \
                 " weight: In<" #T ", [cols], align = " #BYTES ">,"                                \
                 " y: Out<" #T ", [..rows, cols]>, sum: Option<Out<" #T ", [..rows, cols]>>,"      \
                 " rows: i32, cols: i64, eps: f32, queue)",                                        \
                 const T* x, const T* residual, const T* weight, T* y, T* sum, int rows,           \
                 int64_t cols, float eps, sycl::queue& queue) {                                    \
    return rms_norm(x, residual, weight, y, sum, rows, cols, eps, queue);                          \
  }
EXPORT(f32, 4)
EXPORT(f16, 2)
EXPORT(bf16, 2)

} // namespace tch_xpu::transformer
