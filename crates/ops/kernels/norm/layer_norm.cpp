// y = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias along each row.
#include "../rows.hpp"

namespace tch_xpu::transformer {

/// A weight and a bias for each `rows` rows. A null one is zeros, and `base` is added to the
/// weight.
template <class T> struct Affine {
  const T *weight, *bias;
  int64_t weight_pitch, bias_pitch;
  uint32_t rows;
  float base;
};

template <class T>
void standardise(const T* x, Affine<T> affine, T* y, int rows, int64_t cols, int64_t x_pitch,
                 float eps, sycl::queue& queue) {
  const auto range = group_per_row(rows, cols, Run<T>::size);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<2 * Exchange::bytes>();
    const uint32_t row = item.get_group(0), batch = row / affine.rows;
    const T* const input = x + row * x_pitch;
    const Slices mine(item, Run<T>::size);
    Run<T> held(input + mine.first, cols - mine.first);

    // The squares are of differences from the mean, which may be far greater than they are.
    float mean = 0, scale = 0;
#pragma nounroll
    for (uint32_t pass = 0; pass < 2; pass++) {
      Piece sums = 0;
      for (int64_t col = mine.first; col < cols; col += mine.step) {
        if (cols > mine.step)
          held = {input + col, cols - col};
        held.for_each_piece(cols - col, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
          const Piece centred = filled_from(held[at] - mean, cols - col - at, 0);
          sums += pass ? centred * centred : centred;
        });
      }
      const float average = Exchange{pass * Exchange::bytes}.total(item, sums) / float(cols);
      pass ? scale = esimd::rsqrt(average + eps) : mean = average;
    }

    for (int64_t col = mine.first; col < cols; col += mine.step) {
      if (cols > mine.step)
        held = {input + col, cols - col};
      held.for_each_piece(cols - col, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
        const int64_t first = col + at, left = cols - first;
        Piece weights = affine.base, biases = 0;
        if (affine.weight)
          weights += load<piece>(affine.weight + batch * affine.weight_pitch + first, left);
        if (affine.bias)
          biases = load<piece>(affine.bias + batch * affine.bias_pitch + first, left);
        store<piece>(y + row * cols + first, left, (held[at] - mean) * scale * weights + biases);
      });
    }
  });
}

template <class T>
void layer_norm(const T* x, const T* weight, const T* bias, T* y, int rows, int64_t cols,
                int64_t x_pitch, float eps, sycl::queue& queue) {
  standardise<T>(x, {weight, bias, 0, 0, 1, weight ? 0.0f : 1.0f}, y, rows, cols, x_pitch, eps,
                 queue);
}
TCH_XPU_TEMPLATE(
    layer_norm,
    "<T: f32 | f16 | bf16>(" TCH_XPU_ROWS(
        x) "weight: Option<In<T, [cols], align = 2>>, bias: Option<In<T, [cols], align = 2>>,"
           " y: Out<T, [..rows, cols]>, rows: i32, cols: i64, x_pitch: i64, eps: f32, queue)")

template <class T>
void ada_layer_norm(const T* x, const T* scale, const T* shift, T* y, int batch, int length,
                    int64_t cols, int64_t scale_pitch, int64_t shift_pitch, float eps,
                    sycl::queue& queue) {
  const Affine<T> affine{scale, shift, scale_pitch, shift_pitch, uint32_t(length), 1};
  standardise(x, affine, y, batch * length, cols, cols, eps, queue);
}
TCH_XPU_TEMPLATE(
    ada_layer_norm,
    "<T: f32 | f16 | bf16>(x: In<T, [batch, length, cols], align = 2>,"
    " scale: In<T, [batch, cols], strides = [scale_pitch, 1], align = 2>,"
    " shift: In<T, [batch, cols], strides = [shift_pitch, 1], align = 2>,"
    " y: Out<T, [batch, length, cols]>, batch: i32, length: i32, cols: i64,"
    " scale_pitch: i64, shift_pitch: i64, eps: f32, queue) where batch * length <= 2147483647")

} // namespace tch_xpu::transformer
