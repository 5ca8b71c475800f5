// y = exp(x - max(x)) / sum(exp(x - max(x))) along each row.
#include "../rows.hpp"

namespace tch_xpu::transformer {

template <class T>
void softmax(const T* x, T* y, int rows, int64_t cols, int64_t x_pitch, sycl::queue& queue) {
  queue.parallel_for(group_per_row(rows, cols), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<2 * Exchange::bytes>();
    const int64_t row = item.get_group(0) * cols;
    const T* const input = x + item.get_group(0) * x_pitch;
    const Slices mine(item);

    // `total` is the sum of exp(x - peak) over this work-item's slices, and `peak` their maximum.
    simd<float, slice> held;
    float peak = lowest, total = 0;
    for (int64_t col = mine.first; col < cols; col += mine.step) {
      held = load<slice>(input + col, cols - col);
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
        held = esimd::exp2((load<slice>(input + col, cols - col) - peak) * log2e);
      store<slice>(y + row + col, cols - col, held * scale);
    }
  });
}
TCH_XPU_TEMPLATE(softmax,
                 "<T: f32 | f16 | bf16>(" TCH_XPU_ROWS(
                     x) "y: Out<T, [..rows, cols]>, rows: i32, cols: i64, x_pitch: i64, queue)")

} // namespace tch_xpu::transformer
