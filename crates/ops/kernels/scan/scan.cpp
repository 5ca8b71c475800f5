// cumsum and cumprod. Where torch's CPU kernels have a double, these carry two floats.
#include <tch_xpu/ops/scan.hpp>

namespace tch_xpu::ops::scans {

/// Each value is `high + low`, unless `high` is infinite or NaN, which makes `low` meaningless.
TCH_XPU_OPS_INLINE float joined(float high, float low) {
  return high - high == 0 && low != 0 ? high + low : high;
}

struct Sum {
  using Value = float;
  struct State {
    float high, low;
  };

  TCH_XPU_OPS_INLINE State identity() const { return {}; }
  TCH_XPU_OPS_INLINE State lift(float element, int64_t) const { return {element, 0}; }
  TCH_XPU_OPS_INLINE State combine(State a, State b) const {
    // Knuth's two-sum gives exactly what the addition rounded away.
    const float high = a.high + b.high, of_b = high - a.high;
    return {high, a.low + (b.low + ((a.high - (high - of_b)) + (b.high - of_b)))};
  }
  TCH_XPU_OPS_INLINE float finish(State sum, int64_t) const { return joined(sum.high, sum.low); }

  TCH_XPU_OPS_INLINE float neutral() const { return 0; }
  template <class V> TCH_XPU_OPS_INLINE V lanes(V a, V b) const { return a + b; }
};

/// The exponent is kept apart. Else a run's own product could overflow where that of the line so
/// far does not, and an earlier zero would become NaN.
struct Product {
  using Value = float;
  struct State {
    float high, low;
    int64_t exponent;
  };
  static constexpr int most = 126;

  static TCH_XPU_OPS_INLINE float power_of_two(int exponent) {
    return __builtin_bit_cast(float, (exponent + 127) << 23);
  }
  static TCH_XPU_OPS_INLINE State scaled(float high, float low, int64_t exponent) {
    const int own = (__builtin_bit_cast(int, high) >> 23 & 0xff) - 127;
    // The product of two floats in this range is normal, and so is its rounding error.
    if (own > -40 && own < 40) [[likely]]
      return {high, low, exponent};
    const int moved = own < -most ? -most : own > most ? most : own;
    const float scale = power_of_two(-moved);
    return {high * scale, low * scale, exponent + moved};
  }

  TCH_XPU_OPS_INLINE State identity() const { return {1, 0, 0}; }
  TCH_XPU_OPS_INLINE State lift(float element, int64_t) const { return scaled(element, 0, 0); }
  TCH_XPU_OPS_INLINE State combine(State a, State b) const {
    const float high = a.high * b.high;
    const float low = sycl::fma(a.high, b.high, -high) + a.high * b.low + a.low * b.high;
    return scaled(high, low, a.exponent + b.exponent);
  }
  TCH_XPU_OPS_INLINE float finish(State product, int64_t) const {
    const float scaled = joined(product.high, product.low);
    if (product.exponent == 0)
      return scaled;
    // Processors are slow to underflow, and a long product of probabilities does it at every step.
    if (product.exponent < -200 && scaled - scaled == 0)
      return scaled * 0;
    const int exponent = std::clamp<int64_t>(product.exponent, -2 * most, 2 * most);
    return scaled * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
  }
};

struct Add {
  static constexpr bool tiled = true;
  template <class V> TCH_XPU_OPS_INLINE V operator()(V a, V b) const { return a + b; }
  TCH_XPU_OPS_INLINE int64_t operator()(int64_t a, int64_t b) const { return uint64_t(a) + b; }
};

struct Multiply {
  TCH_XPU_OPS_INLINE int64_t operator()(int64_t a, int64_t b) const { return uint64_t(a) * b; }
};

} // namespace tch_xpu::ops::scans

using namespace tch_xpu::ops;

TCH_XPU_SCAN(cumsum) {
  return is_float(call.plan.result) ? call.scan(scans::Sum{})
                                    : call.scan(Monoid<int64_t, scans::Add>{0});
}

TCH_XPU_SCAN(cumprod) {
  return is_float(call.plan.result) ? call.scan(scans::Product{})
                                    : call.scan(Monoid<int64_t, scans::Multiply>{1});
}
