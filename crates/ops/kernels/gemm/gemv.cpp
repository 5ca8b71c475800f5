// Products of one row and a matrix. Each weight is used once, so memory sets the pace, and the
// matrix engine would gain nothing.
#include "../lanes.hpp"

namespace tch_xpu::transformer {

constexpr int run = 64;

/// A weight of f16 or bf16, [n, k].
template <class T> struct Dense {
  static constexpr int step = run, lanes = run;
  const T* values;

  /// Lanes that add up to the product of `x` and the weights of `row` from column `at` on.
  ESIMD_INLINE simd<float, lanes> times(simd<float, step> x, int64_t row, int64_t at,
                                        int64_t k) const {
    return x * load<step>(values + row * k + at, k - at);
  }
};

/// A weight in GGUF's Q4_0 blocks. Each has an f16 scale d and 16 bytes, whose low halves are the
/// first 16 numbers q and whose high halves are the rest. A weight is (q - 8) * d.
struct Q4_0 {
  static constexpr int weights = 32, words = 9, blocks = 8, step = blocks * weights;
  static constexpr int lanes = weights;
  const uint16_t* values;

  ESIMD_INLINE simd<float, lanes> times(simd<float, step> x, int64_t row, int64_t at,
                                        int64_t k) const {
    auto raw = load_raw<blocks * words>(values + (row * k + at) / weights * words,
                                        (k - at) / weights * words);
    const simd<float, blocks> scales = raw.bit_cast_view<f16>().select<blocks, words>(0).read();
    simd<float, lanes> products = 0;
#pragma unroll
    for (int block = 0; block < blocks; block++) {
      const simd<uint8_t, 16> packed =
          raw.bit_cast_view<uint8_t>().select<16, 1>(2 * (block * words + 1));
      simd<int16_t, weights> q;
      q.select<16, 1>(0) = packed & 15;
      q.select<16, 1>(16) = packed >> 4;
      products +=
          (simd<float, weights>(q) - 8.0f) * x.select<weights, 1>(block * weights) * scales[block];
    }
    return products;
  }
};

/// y = x * weightᵀ + bias, for each of the `m` rows of x. A work-item gives four elements of y.
template <class T, class Weight>
void dot_rows(const T* x, Weight weight, const T* bias, T* y, int64_t m, int64_t n, int64_t k,
              sycl::queue& queue) {
  constexpr int outputs = 4, lanes = Weight::lanes;
  const sycl::range<2> range(m, div_up(n, outputs));
  queue.parallel_for(range, [=](sycl::id<2> id) SYCL_ESIMD_KERNEL {
    const int64_t row = id[0], first = id[1] * outputs;
    simd<float, outputs * lanes> products = 0;
    for (int64_t at = 0; at < k; at += Weight::step) {
      const auto xs = load<Weight::step>(x + row * k + at, k - at);
#pragma unroll
      for (int i = 0; i < outputs; i++)
        products.template select<lanes, 1>(i * lanes) +=
            weight.times(xs, std::min(first + i, n - 1), at, k);
    }
    simd<float, outputs> sums = 0;
    if (bias)
      sums = load<outputs>(bias + first, n - first);
#pragma unroll
    for (int i = 0; i < outputs; i++)
      sums[i] += sum_of(products.template select<lanes, 1>(i * lanes).read());
    store<outputs>(y + row * n + first, n - first, sums);
  });
}

/// y = x * b, where b is [k, n]. A group gives 64 elements of y, and shares the rows of b out.
template <class T>
void sum_rows(const T* x, const T* b, T* y, int64_t n, int64_t k, sycl::queue& queue) {
  constexpr int items = 16;
  const sycl::nd_range<1> range(div_up(n, run) * items, items);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    constexpr uint32_t bytes = run * sizeof(float);
    esimd::slm_init<items * bytes>();
    const int64_t first = item.get_group(0) * run;
    const uint32_t me = item.get_local_id(0);

    simd<float, run> sums = 0;
    for (int64_t row = me; row < k; row += items)
      sums +=
          float(simd<float, 1>(simd<T, 1>(x + row))[0]) * load<run>(b + row * n + first, n - first);
    esimd::slm_block_store(me * bytes, sums);
    esimd::barrier();
    if (me != 0)
      return;
    for (uint32_t other = 1; other < items; other++)
      sums += esimd::slm_block_load<float, run>(other * bytes);
    store<run>(y + first, n - first, sums);
  });
}

template <class T>
void gemm_row(const T* a, const T* b, T* c, int n, int64_t k, sycl::queue& queue) {
  sum_rows(a, b, c, n, k, queue);
}
TCH_XPU_TEMPLATE(gemm_row,
                 "<T: f16 | bf16>(a: In<T, [1, k], align = 2>, b: In<T, [k, n], align = 2>,"
                 " c: Out<T, [1, n]>, n: i32, k: i64, queue)")

template <class T>
void linear_rows(const T* x, const T* weight, const T* bias, T* y, int m, int n, int64_t k,
                 sycl::queue& queue) {
  dot_rows(x, Dense<T>{weight}, bias, y, m, n, k, queue);
}
TCH_XPU_TEMPLATE(
    linear_rows,
    "<T: f16 | bf16>(x: In<T, [..m, k], align = 2>, weight: In<T, [n, k], align = 2>,"
    " bias: Option<In<T, [n], align = 2>>, y: Out<T, [..m, n]>, m: i32, n: i32, k: i64,"
    " queue) where m * n <= 2147483647")

template <class T>
void linear_q4_0(const T* x, const uint16_t* weight, const T* bias, T* y, int m, int n,
                 int64_t blocks, sycl::queue& queue) {
  dot_rows(x, Q4_0{weight}, bias, y, m, n, 32 * blocks, queue);
}
TCH_XPU_TEMPLATE(
    linear_q4_0,
    "<T: f16 | bf16>(x: In<T, [..m, 32 * blocks], align = 2>,"
    " weight: In<u8, [n, 18 * blocks], align = 2>, bias: Option<In<T, [n], align = 2>>,"
    " y: Out<T, [..m, n]>, m: i32, n: i32, blocks: i64, queue) where m * n <= 2147483647")

} // namespace tch_xpu::transformer
