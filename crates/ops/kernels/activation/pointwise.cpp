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

/// Calls `body(first, count)` for each run of `n` elements; `count` is what is left from `first`
/// on.
template <class Body> void for_each_run(int64_t n, sycl::queue& queue, Body body) {
  constexpr size_t items = 8;
  const sycl::nd_range<1> range(div_up(n, run * items) * items, items);
  queue.parallel_for(range, [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    const int64_t first = item.get_global_id(0) * run;
    if (first < n)
      body(first, n - first);
  });
}

template <class T> void gelu(const T* x, T* y, int64_t n, bool by_tanh, sycl::queue& queue) {
  for_each_run(n, queue, [=](int64_t first, int64_t count) SYCL_ESIMD_FUNCTION {
    const Run values = load<run>(x + first, count);
    const Run kept = by_tanh ? normal_cdf_by_tanh(values) : normal_cdf(values);
    store<run>(y + first, count, values * kept);
  });
}

template <class T> void silu_mul(const T* gate, const T* up, T* y, int64_t n, sycl::queue& queue) {
  for_each_run(n, queue, [=](int64_t first, int64_t count) SYCL_ESIMD_FUNCTION {
    const Run gates = load<run>(gate + first, count);
    store<run>(y + first, count, gates * sigmoid(gates) * load<run>(up + first, count));
  });
}

#define EXPORT(T, BYTES)                                                                           \
  TCH_XPU_KERNEL(gelu_##T,                                                                         \
                 "(x: In<" #T ", [..n], align = " #BYTES ">, y: Out<" #T ", [..n]>, n: i64,"       \
                 " by_tanh: bool, queue)",                                                         \
                 const T* x, T* y, int64_t n, bool by_tanh, sycl::queue& queue) {                  \
    gelu(x, y, n, by_tanh, queue);                                                                 \
    return ok;                                                                                     \
  }                                                                                                \
  TCH_XPU_KERNEL(silu_mul_##T,                                                                     \
                 "(gate: In<" #T ", [..n], align = " #BYTES ">, up: In<" #T                        \
                 ", [..n], align = " #BYTES ">,"                                                   \
                 " y: Out<" #T ", [..n]>, n: i64, queue)",                                         \
                 const T* gate, const T* up, T* y, int64_t n, sycl::queue& queue) {                \
    silu_mul(gate, up, y, n, queue);                                                               \
    return ok;                                                                                     \
  }
EXPORT(f32, 4)
EXPORT(f16, 2)
EXPORT(bf16, 2)

} // namespace tch_xpu::transformer
