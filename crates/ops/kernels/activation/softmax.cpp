// y = exp(x - max(x)) / sum(exp(x - max(x))) along each row.
#include "../rows.hpp"

namespace tch_xpu::transformer {

template <class T> void softmax(const T* x, T* y, int64_t rows, int64_t cols, sycl::queue& queue) {
  queue.parallel_for(group_per_row(rows, cols), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<2 * Exchange::bytes>();
    const int64_t row = item.get_group(0) * cols;
    const Slices mine(item);

    // `total` is the sum of exp(x - peak) over this work-item's slices, and `peak` their maximum.
    simd<float, slice> held;
    float peak = lowest, total = 0;
    for (int64_t col = mine.first; col < cols; col += mine.step) {
      held = load<slice>(x + row + col, cols - col);
      if (cols - col < slice)
        held.merge(-infinity, simd<int16_t, slice>(0, 1) >= int16_t(cols - col));
      const float earlier = peak;
      peak = std::max(peak, max_of(held));
      held = esimd::exp2((held - peak) * log2e);
      total = total * esimd::exp2((earlier - peak) * log2e) + sum_of(held);
    }

    const Exchange peaks{0}, totals{Exchange::bytes};
    peaks.put(item, peak);
    totals.put(item, total);
    esimd::barrier();
    const auto all_peaks = peaks.all(item, lowest);
    const float row_peak = max_of(all_peaks);
    const float row_total =
        sum_of(totals.all(item, 0) * esimd::exp2((all_peaks - row_peak) * log2e));
    const float scale = esimd::exp2((peak - row_peak) * log2e) / row_total;

    for (int64_t col = mine.first; col < cols; col += mine.step) {
      if (cols > mine.step)
        held = esimd::exp2((load<slice>(x + row + col, cols - col) - peak) * log2e);
      store<slice>(y + row + col, cols - col, held * scale);
    }
  });
}

#define EXPORT(T, BYTES)                                                                           \
  TCH_XPU_KERNEL(softmax_##T,                                                                      \
                 "(x: In<" #T ", [..rows, cols], align = " #BYTES ">, y: Out<" #T                  \
                 ", [..rows, cols]>,"                                                              \
                 " rows: i32, cols: i64, queue)",                                                  \
                 const T* x, T* y, int rows, int64_t cols, sycl::queue& queue) {                   \
    softmax(x, y, rows, cols, queue);                                                              \
    return ok;                                                                                     \
  }
EXPORT(f32, 4)
EXPORT(f16, 2)
EXPORT(bf16, 2)

} // namespace tch_xpu::transformer
