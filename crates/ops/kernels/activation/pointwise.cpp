// The activations that take each element alone: GELU in its two forms, and the gated SiLU.
#include "../lanes.hpp"

namespace tch_xpu::transformer {

/// Where the exponential overflows, this is 0 and not NaN.
ESIMD_INLINE Piece sigmoid(Piece x) { return esimd::inv(1.0f + esimd::exp2(x * -log2e)); }

/// The standard normal distribution function, within 1e-7: Abramowitz and Stegun, 26.2.17.
ESIMD_INLINE Piece normal_cdf(Piece x) {
  const Piece t = esimd::inv(1.0f + 0.2316419f * esimd::abs(x));
  const Piece density = 0.39894228f * esimd::exp2(x * x * (-0.5f * log2e));
  const Piece series =
      0.31938153f + t * (-0.35656378f + t * (1.78147794f + t * (-1.82125598f + t * 1.33027443f)));
  const Piece tail = density * t * series;
  return esimd::merge(tail, 1.0f - tail, x < 0.0f);
}

/// Its approximation (1 + tanh(u)) / 2, which is sigmoid(2u).
ESIMD_INLINE Piece normal_cdf_by_tanh(Piece x) {
  return sigmoid(2 * 0.79788456f * (x + 0.044715f * x * x * x));
}

/// Calls `body(row, col, count)` for each run; `count` is what is left of its row. Rows that all
/// tensors have side by side are taken as one.
template <class T, class Body>
void for_each_run(int64_t rows, int64_t cols, bool is_dense, sycl::queue& queue, Body body) {
  constexpr int run = Run<T>::size;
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
  for_each_run<T>(rows, cols, x_pitch == cols, queue,
                  [=](int64_t row, int64_t col, int64_t count) SYCL_ESIMD_FUNCTION {
                    Run<T> values(x + row * x_pitch + col, count);
                    values.for_each_piece(count, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
                      const Piece own = values[at],
                                  kept = by_tanh ? normal_cdf_by_tanh(own) : normal_cdf(own);
                      store<piece>(y + row * cols + col + at, count - at, own * kept);
                    });
                  });
}
TCH_XPU_TEMPLATE(gelu, "<T: f32 | f16 | bf16>(" TCH_XPU_ROWS(
                           x) "y: Out<T, [..rows, cols]>, rows: i64, cols: i64, x_pitch: i64,"
                              " by_tanh: bool, queue) where rows <= 2147483647 || x_pitch == cols")

template <class T>
void silu_mul(const T* gate, const T* up, T* y, int64_t rows, int64_t cols, int64_t gate_pitch,
              int64_t up_pitch, sycl::queue& queue) {
  const bool is_dense = gate_pitch == cols && up_pitch == cols;
  for_each_run<T>(
      rows, cols, is_dense, queue,
      [=](int64_t row, int64_t col, int64_t count) SYCL_ESIMD_FUNCTION {
        Run<T> gates(gate + row * gate_pitch + col, count), ups(up + row * up_pitch + col, count);
        gates.for_each_piece(count, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
          const Piece own = gates[at];
          store<piece>(y + row * cols + col + at, count - at, own * sigmoid(own) * ups[at]);
        });
      });
}

template <class T>
void silu_mul_backward(const T* grad_y, const T* gate, const T* up, T* grad_gate, T* grad_up,
                       int64_t rows, int64_t cols, int64_t gate_pitch, int64_t up_pitch,
                       sycl::queue& queue) {
  const bool is_dense = gate_pitch == cols && up_pitch == cols;
  for_each_run<T>(
      rows, cols, is_dense, queue,
      [=](int64_t row, int64_t col, int64_t count) SYCL_ESIMD_FUNCTION {
        Run<T> gates(gate + row * gate_pitch + col, count), ups(up + row * up_pitch + col, count);
        gates.for_each_piece(count, [&](uint32_t at) SYCL_ESIMD_FUNCTION {
          const int64_t to = row * cols + col + at, left = count - at;
          const Piece own = gates[at], open = sigmoid(own),
                      passed = load<piece>(grad_y + to, left) * open;
          store<piece>(grad_gate + to, left, passed * ups[at] * (1.0f + own * (1.0f - open)));
          store<piece>(grad_up + to, left, passed * own);
        });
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

template <class T>
void silu_and_mul(T* out, const T* input, int rows, int64_t cols, int64_t pitch,
                  sycl::queue& queue) {
  silu_mul(input, input + cols, out, rows, cols, pitch, pitch, queue);
}
TCH_XPU_TEMPLATE(silu_and_mul, "<T: f32 | f16 | bf16>(out: Out<T, [..rows, cols]>,"
                               " input: In<T, [..rows, 2 * cols], strides = [pitch, 1], align = "
                               "2>, rows: i32, cols: i64, pitch: i64, queue)")

} // namespace tch_xpu::transformer
