// Products of one row and a matrix. Each weight is used once, so memory sets the pace, and the
// matrix engine would gain nothing.
#include "../lanes.hpp"

namespace tch_xpu::transformer {

constexpr int run = 64, lanes = 32;

/// A weight of f16 or bf16, [n, k].
template <class T> struct Dense {
  using Word = T;
  static constexpr int step = 256;
  static constexpr int64_t words_of(int64_t weights) { return weights; }

  /// `x` times the 32 weights with this number in a step.
  static ESIMD_INLINE simd<float, lanes> times(simd<float, lanes> x, simd<T, step>& raw, int part) {
    return x * simd<float, lanes>(raw.template select<lanes, 1>(part * lanes).read());
  }
};

/// A weight in GGUF's Q4_0 blocks. Each has an f16 scale d and 16 bytes, whose low halves are the
/// first 16 numbers q and whose high halves are the rest. A weight is (q - 8) * d.
struct Q4_0 {
  using Word = uint16_t;
  static constexpr int step = 512, words = 9;
  static constexpr int64_t words_of(int64_t weights) { return weights / lanes * words; }

  static ESIMD_INLINE simd<float, lanes> times(simd<float, lanes> x,
                                               simd<Word, step / lanes * words>& raw, int part) {
    const simd<float, 1> scale = raw.bit_cast_view<f16>().select<1, 1>(part * words).read();
    const simd<uint8_t, 16> packed =
        raw.bit_cast_view<uint8_t>().select<16, 1>(2 * (part * words + 1));
    simd<int16_t, lanes> q;
    q.select<16, 1>(0) = packed & 15;
    q.select<16, 1>(16) = packed >> 4;
    return (simd<float, lanes>(q) - 8.0f) * x * scale[0];
  }
};

/// y = x * weightᵀ + bias, for each of the `m` rows of x. A work-item gives four elements of y.
template <class Weight, class T>
void dot_rows(const T* x, const typename Weight::Word* weight, const T* bias, T* y, int64_t m,
              int64_t n, int64_t k, sycl::queue& queue) {
  using Word = typename Weight::Word;
  constexpr int outputs = 4, step = Weight::step, words = Weight::words_of(step);
  const auto body = [=](sycl::id<2> id) SYCL_ESIMD_KERNEL {
    const int64_t first = id[1] * outputs, pitch = Weight::words_of(k);
    const T* const input = x + id[0] * k;
    const auto row = [=](int i) SYCL_ESIMD_FUNCTION {
      return weight + std::min(first + i, n - 1) * pitch;
    };
    simd<float, outputs * lanes> products = 0;
    simd<T, step> xs;
    simd<Word, words> raw[outputs];
    const auto add = [&](int i, int part) SYCL_ESIMD_FUNCTION {
      products.template select<lanes, 1>(i * lanes) +=
          Weight::times(xs.template select<lanes, 1>(part * lanes).read(), raw[i], part);
    };

    // The loop over whole blocks has no test, so that all its loads are in flight together.
    const bool has_blocks = is_aligned(input) && is_aligned(weight) && pitch % 2 == 0;
    int64_t at = 0;
    for (; at + step <= (has_blocks ? k : 0); at += step) {
      xs = esimd::block_load<T, step>(input + at, block_aligned);
#pragma unroll
      for (int i = 0; i < outputs; i++)
        raw[i] = esimd::block_load<Word, words>(row(i) + Weight::words_of(at), block_aligned);
      keep_order();
#pragma unroll
      for (int part = 0; part < step / lanes; part++)
#pragma unroll
        for (int i = 0; i < outputs; i++)
          add(i, part);
    }
    for (; at < k; at += run) {
      constexpr int some = Weight::words_of(run);
      xs.template select<run, 1>(0) = load_raw<run>(input + at, k - at);
#pragma unroll
      for (int i = 0; i < outputs; i++) {
        raw[i].template select<some, 1>(0) =
            load_raw<some>(row(i) + Weight::words_of(at), Weight::words_of(k - at));
        add(i, 0), add(i, 1);
      }
    }

    simd<float, outputs> sums = 0;
    if (bias)
      sums = load<outputs>(bias + first, n - first);
#pragma unroll
    for (int i = 0; i < outputs; i++)
      sums[i] += sum_of(products.template select<lanes, 1>(i * lanes).read());
    store<outputs>(y + id[0] * n + first, n - first, sums);
  };
  queue.parallel_for(sycl::range<2>(m, div_up(n, outputs)), body);
}

/// y = x * b, where b is [k, n]. A group gives 128 elements of y, and shares the rows of b out.
template <class T>
void sum_rows(const T* x, const T* b, T* y, int64_t n, int64_t k, sycl::queue& queue) {
  constexpr int items = 32, step = 8, cols = 128;
  const auto body = [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    constexpr uint32_t bytes = cols * sizeof(float);
    esimd::slm_init<items * bytes>();
    const int64_t first = item.get_group(0) * cols;
    const uint32_t me = item.get_local_id(0);

    simd<float, cols> sums = 0;
    const bool has_blocks = is_block<cols>(b + first, n - first) && n % 2 == 0 && is_aligned(x);
    const int64_t whole = has_blocks ? k / step * step : 0;
    for (int64_t top = me * step; top < whole; top += items * step) {
      const simd<T, step> xs = esimd::block_load<T, step>(x + top, block_aligned);
      simd<T, cols> rows[step];
#pragma unroll
      for (int i = 0; i < step; i++)
        rows[i] = esimd::block_load<T, cols>(b + (top + i) * n + first, block_aligned);
      keep_order();
      const simd<float, step> factors = xs;
#pragma unroll
      for (int i = 0; i < step; i++)
        sums += factors[i] * simd<float, cols>(rows[i]);
    }
    for (int64_t row = whole + me; row < k; row += items)
      sums += float(simd<float, 1>(simd<T, 1>(x + row))[0]) *
              load<cols>(b + row * n + first, n - first);
    esimd::slm_block_store(me * bytes, sums);
    esimd::barrier();
    if (me != 0)
      return;
    for (uint32_t other = 1; other < items; other++)
      sums += esimd::slm_block_load<float, cols>(other * bytes);
    store<cols>(y + first, n - first, sums);
  };
  const sycl::nd_range<1> range(div_up(n, cols) * items, items);
  queue.parallel_for(range, body);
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
  dot_rows<Dense<T>>(x, weight, bias, y, m, n, k, queue);
}
template void linear_rows(const f16*, const f16*, const f16*, f16*, int, int, int64_t,
                          sycl::queue&);
template void linear_rows(const bf16*, const bf16*, const bf16*, bf16*, int, int, int64_t,
                          sycl::queue&);
TCH_XPU_TEMPLATE(
    linear_rows,
    "<T: f16 | bf16>(x: In<T, [..m, k], align = 2>, weight: In<T, [n, k], align = 2>,"
    " bias: Option<In<T, [n], align = 2>>, y: Out<T, [..m, n]>, m: i32, n: i32, k: i64,"
    " queue) where m * n <= 2147483647")

template <class T>
void linear_q4_0(const T* x, const uint16_t* weight, const T* bias, T* y, int m, int n,
                 int64_t blocks, sycl::queue& queue) {
  dot_rows<Q4_0>(x, weight, bias, y, m, n, 32 * blocks, queue);
}
TCH_XPU_TEMPLATE(
    linear_q4_0,
    "<T: f16 | bf16>(x: In<T, [..m, 32 * blocks], align = 2>,"
    " weight: In<u8, [n, 18 * blocks], align = 2>, bias: Option<In<T, [n], align = 2>>,"
    " y: Out<T, [..m, n]>, m: i32, n: i32, blocks: i64, queue) where m * n <= 2147483647")

} // namespace tch_xpu::transformer
