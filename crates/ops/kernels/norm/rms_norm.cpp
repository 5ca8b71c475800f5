// y = x / sqrt(mean(x²) + eps) * weight along each row, optionally after adding a residual to x.
#include "../rows.hpp"

namespace tch_xpu::transformer {

template <class T> struct Rows {
  T* first;
  int64_t pitch;

  ESIMD_INLINE T* operator[](int64_t row) const { return first + row * pitch; }
};

/// `y` may be `x`, and `sum` may be `residual`. Those two may both be null.
template <class T>
void normalise(Rows<const T> x, Rows<const T> residual, const T* weight, Rows<T> y, Rows<T> sum,
               int rows, int64_t cols, float eps, sycl::queue& queue) {
  const auto range = group_per_row(rows, cols, Run<T>::size);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<Exchange::bytes>();
    const int64_t row = item.get_group(0);
    const Slices mine(item, Run<T>::size);

    Run<T> held;
    Piece squares = 0;
    for (int64_t col = mine.first; col < cols; col += mine.step) {
      held = {x[row] + col, cols - col};
      if (residual.first) {
        // The sum is normalised as it is stored, so the result is that of the two steps apart.
        Run<T> more(residual[row] + col, cols - col);
        held.for_each_piece(cols - col, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
          const simd<T, piece> rounded = held[at] + more[at];
          store_raw<piece>(sum[row] + col + at, cols - col - at, rounded);
          held.raw.template select<piece, 1>(at) = rounded;
        });
      }
      held.for_each_piece(cols - col,
                          [&](uint32_t at) SYCL_ESIMD_FUNCTION { squares += held[at] * held[at]; });
    }
    const float scale = esimd::rsqrt(Exchange{0}.total(item, squares) / float(cols) + eps);

    for (int64_t col = mine.first; col < cols; col += mine.step) {
      if (cols > mine.step)
        held = {(residual.first ? sum[row] : x[row]) + col, cols - col};
      Run<T> weights(weight + col, cols - col);
      held.for_each_piece(cols - col, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
        store<piece>(y[row] + col + at, cols - col - at, held[at] * scale * weights[at]);
      });
    }
  });
}

template <class T>
void add_rms_norm(const T* x, const T* residual, const T* weight, T* y, T* sum, int rows,
                  int64_t cols, int64_t x_pitch, int64_t residual_pitch, float eps,
                  sycl::queue& queue) {
  normalise<T>({x, x_pitch}, {residual, residual_pitch}, weight, {y, cols}, {sum, cols}, rows, cols,
               eps, queue);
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

template <class T>
void fused_add_rms_norm(T* input, T* residual, const T* weight, int rows, int64_t cols,
                        int64_t input_pitch, int64_t residual_pitch, float epsilon,
                        sycl::queue& queue) {
  normalise<T>({input, input_pitch}, {residual, residual_pitch}, weight, {input, input_pitch},
               {residual, residual_pitch}, rows, cols, epsilon, queue);
}
TCH_XPU_TEMPLATE(
    fused_add_rms_norm,
    "<T: f32 | f16 | bf16>(input: InOut<T, [..rows, cols], strides = [input_pitch, 1], align = 2>,"
    " residual: InOut<T, [..rows, cols], strides = [residual_pitch, 1], align = 2>,"
    " weight: In<T, [cols], align = 2>, rows: i32, cols: i64, input_pitch: i64,"
    " residual_pitch: i64, epsilon: f32, queue)")

} // namespace tch_xpu::transformer
