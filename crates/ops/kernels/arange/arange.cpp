// start + index * step.
#include <tch_xpu/ops/arange.hpp>

namespace tch_xpu::ops::arange {

struct Integers {
  uint64_t start, step;

  int64_t operator()(int64_t index) const { return start + index * step; }
};

/// torch computes in double, which not every GPU has. So each number is the sum of two floats, and
/// `base` is the element nearest to zero, at `anchor`, which keeps the sum from cancelling.
struct Reals {
  int64_t anchor;
  float base, base_rest, step, step_rest;

  float operator()(int64_t index) const {
    const int64_t steps = index - anchor;
    const auto n = static_cast<float>(steps);
    const float sum = sycl::fma(n, step, base);
    if (steps == 0 || !sycl::isfinite(sum))
      return steps == 0 ? base : sum;
    const auto n_rest = static_cast<float>(steps - static_cast<int64_t>(n));
    // base - sum is `lost` + `error` exactly, by Knuth's two-sum.
    const float lost = base - sum, back = lost - base;
    const float error = (base - (lost - back)) - (sum + back);
    const float small = sycl::fma(n, step_rest, sycl::fma(n_rest, step, base_rest));
    return sum + (sycl::fma(n, step, lost) + error + small);
  }
};

/// The same where floats hold `base`, `step` and each count of steps, so that one rounding gives
/// the element.
struct ExactReals {
  int64_t anchor;
  float base, step;

  float operator()(int64_t index) const {
    const auto steps = static_cast<int32_t>(index - anchor);
    return steps == 0 ? base : sycl::fma(static_cast<float>(steps), step, base);
  }
};

} // namespace tch_xpu::ops::arange

TCH_XPU_ARANGE(sequence) {
  using namespace tch_xpu::ops::arange;
  const auto integer = [&](int k) { return call.parameter<int64_t>(k); };
  const auto real = [&](int k) { return call.parameter<float>(k); };
  const int64_t first = uint64_t(call.plan.first) - integer(0), most = 1 << 24;
  const bool is_exact = call.is_float() && real(2) == 0 && real(4) == 0 && -most <= first &&
                        first <= most - call.plan.count;
  if (is_exact)
    return call.generate(ExactReals{integer(0), real(1), real(3)});
  if (call.is_float())
    return call.generate(Reals{integer(0), real(1), real(2), real(3), real(4)});
  return call.generate(Integers{uint64_t(integer(0)), uint64_t(integer(1))});
}
