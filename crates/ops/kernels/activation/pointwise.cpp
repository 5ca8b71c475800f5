// The activations that take each element alone: GELU in its two forms, and the gated SiLU.
#include "../lanes.hpp"

namespace tch_xpu::transformer {

constexpr int run = 128;
using Run = simd<float, run>;

/// Where the exponential overflows, this is 0 and not NaN.
ESIMD_INLINE Run sigmoid(Run x) { return esimd::inv(1.0f + esimd::exp2(x * -log2e)); }

/// The standard normal distribution function, within 1e-7: Abramowitz and Stegun, 26.2.17.
ESIMD_INLINE Run normal_cdf(Run x) {
  const Run t = esimd::inv(1.0f + 0.2316419f * esimd::abs(x));
  const Run density = 0.39894228f * esimd::exp2(x * x * (-0.5f * log2e));
  const Run series =
      0.31938153f + t * (-0.35656378f + t * (1.78147794f + t * (-1.82125598f + t * 1.33027443f)));
  const Run tail = density * t * series;
  return esimd::merge(tail, 1.0f - tail, x < 0.0f);
}

/// Its approximation (1 + tanh(u)) / 2, which is sigmoid(2u).
ESIMD_INLINE Run normal_cdf_by_tanh(Run x) {
  return sigmoid(2 * 0.79788456f * (x + 0.044715f * x * x * x));
}

/// Calls `body(row, col, count)` for each run; `count` is what is left of its row. Rows that all
/// tensors have side by side are taken as one.
template <class Body>
void for_each_run(int64_t rows, int64_t cols, bool is_dense, sycl::queue& queue, Body body) {
  if (is_dense)
    cols *= std::exchange(rows, 1);
  const size_t items = std::min<int64_t>(div_up(cols, run), 8);
  const sycl::nd_range<2> range(sycl::range<2>(rows, div_up(cols, run * items) * items),
                                {1, items});
  queue.parallel_for(range, [=](sycl::nd_item<2> item) SYCL_ESIMD_KERNEL {
    const int64_t col = item.get_global_id(1) * run;
    if (col < cols)
      body(item.get_group(0), col, cols - col);
  });
}

template <class T>
void gelu(const T* x, T* y, int64_t rows, int64_t cols, int64_t x_pitch, bool by_tanh,
          sycl::queue& queue) {
  for_each_run(rows, cols, x_pitch == cols, queue,
               [=](int64_t row, int64_t col, int64_t count) SYCL_ESIMD_FUNCTION {
                 const Run values = load<run>(x + row * x_pitch + col, count);
                 const Run kept = by_tanh ? normal_cdf_by_tanh(values) : normal_cdf(values);
                 store<run>(y + row * cols + col, count, values * kept);
               });
}
TCH_XPU_TEMPLATE(gelu, "<T: f32 | f16 | bf16>(" TCH_XPU_ROWS(
                           x) "y: Out<T, [..rows, cols]>, rows: i64, cols: i64, x_pitch: i64,"
                              " by_tanh: bool, queue) where rows <= 2147483647 || x_pitch == cols")

template <class T>
void silu_mul(const T* gate, const T* up, T* y, int64_t rows, int64_t cols, int64_t gate_pitch,
              int64_t up_pitch, sycl::queue& queue) {
  const bool is_dense = gate_pitch == cols && up_pitch == cols;
  for_each_run(rows, cols, is_dense, queue,
               [=](int64_t row, int64_t col, int64_t count) SYCL_ESIMD_FUNCTION {
                 const Run gates = load<run>(gate + row * gate_pitch + col, count);
                 const Run ups = load<run>(up + row * up_pitch + col, count);
                 store<run>(y + row * cols + col, count, gates * sigmoid(gates) * ups);
               });
}

template <class T>
void silu_mul_backward(const T* grad_y, const T* gate, const T* up, T* grad_gate, T* grad_up,
                       int64_t rows, int64_t cols, int64_t gate_pitch, int64_t up_pitch,
                       sycl::queue& queue) {
  const bool is_dense = gate_pitch == cols && up_pitch == cols;
  for_each_run(rows, cols, is_dense, queue,
               [=](int64_t row, int64_t col, int64_t count) SYCL_ESIMD_FUNCTION {
                 const int64_t at = row * cols + col;
                 const Run gates = load<run>(gate + row * gate_pitch + col, count),
                           open = sigmoid(gates);
                 const Run passed = load<run>(grad_y + at, count) * open;
                 const Run ups = load<run>(up + row * up_pitch + col, count);
                 store<run>(grad_gate + at, count, passed * ups * (1.0f + gates * (1.0f - open)));
                 store<run>(grad_up + at, count, passed * gates);
               });
}

#define SIZES "rows: i64, cols: i64, gate_pitch: i64, up_pitch: i64, queue)"
#define LIMIT " where rows <= 2147483647 || gate_pitch == cols && up_pitch == cols"
TCH_XPU_TEMPLATE(silu_mul, "<T: f32 | f16 | bf16>(" TCH_XPU_ROWS(gate)
                               TCH_XPU_ROWS(up) "y: Out<T, [..rows, cols]>, " SIZES
                                                " backward = silu_mul_backward" LIMIT)
TCH_XPU_TEMPLATE(
    silu_mul_backward,
    "<T: f32 | f16 | bf16>(grad_y: In<T, [..rows, cols], align = 2>, " TCH_XPU_ROWS(gate)
        TCH_XPU_ROWS(
            up) "grad_gate: Out<T, [..rows, cols]>, grad_up: Out<T, [..rows, cols]>, " SIZES LIMIT)

} // namespace tch_xpu::transformer
