// y = exp(x - max(x)) / sum(exp(x - max(x))) along each row.
#include "../rows.hpp"

namespace tch_xpu::transformer {

template <class T>
void softmax(const T* x, T* y, int rows, int64_t cols, int64_t x_pitch, sycl::queue& queue) {
  const auto range = group_per_row(rows, cols, Run<T>::size);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<2 * Exchange::bytes>();
    const int64_t row = item.get_group(0) * cols;
    const T* const input = x + item.get_group(0) * x_pitch;
    const Slices mine(item, Run<T>::size);

    // `total` is the sum of exp(x - peak) over this work-item's slices, and `peak` their maximum.
    simd<float, Run<T>::size> held = 0;
    float peak = lowest, total = 0;
    for (int64_t col = mine.first; col < cols; col += mine.step) {
      Run<T> run(input + col, cols - col);
      Piece highest = peak, sums = 0;
      run.for_each_piece(cols - col, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
        const Piece own = filled_from(run[at], cols - col - at, -infinity);
        held.template select<piece, 1>(at) = own;
        highest = esimd::max(highest, own);
      });
      const float earlier = std::exchange(peak, max_of(highest));
      run.for_each_piece(cols - col, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
        const Piece own = esimd::exp2((held.template select<piece, 1>(at).read() - peak) * log2e);
        held.template select<piece, 1>(at) = own;
        sums += own;
      });
      total = total * esimd::exp2((earlier - peak) * log2e) + sum_of(sums);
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

    if (cols <= mine.step)
      return Run<T>::for_each_piece(cols - mine.first, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
        const int64_t col = mine.first + at;
        store<piece>(y + row + col, cols - col, held.template select<piece, 1>(at).read() * scale);
      });
    for (int64_t col = mine.first; col < cols; col += mine.step) {
      Run<T> run(input + col, cols - col);
      run.for_each_piece(cols - col, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
        store<piece>(y + row + col + at, cols - col - at,
                     esimd::exp2((run[at] - peak) * log2e) * scale);
      });
    }
  });
}
TCH_XPU_TEMPLATE(softmax,
                 "<T: f32 | f16 | bf16>(" TCH_XPU_ROWS(
                     x) "y: Out<T, [..rows, cols]>, rows: i32, cols: i64, x_pitch: i64, queue)")

} // namespace tch_xpu::transformer
