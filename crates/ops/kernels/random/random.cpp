// The distributions.
#include <tch_xpu/ops/random.hpp>

#include "normal.hpp"

namespace tch_xpu::ops::random {

// As `Selector` in src/general/random/distribution.rs.
enum class Selector : uint32_t { uniform, normal, bernoulli, bernoulli_each, integers };

struct Uniform {
  /// `most` is the last value below the end in the output's kind, which rounding must not pass.
  float from, width, most;

  TCH_XPU_OPS_INLINE float operator()(const Block& bits, int lane) const {
    const float value = sycl::fma(unit(bits[lane]), width, from);
    return value < most ? value : most;
  }
};

struct Normal {
  float mean, deviation;

  TCH_XPU_OPS_INLINE float operator()(const Block& bits, int lane) const {
    return sycl::fma(standard_normal(bits[lane & 2], bits[lane | 1], lane & 1), deviation, mean);
  }
};

struct Bernoulli {
  /// The probability times 2^32.
  int64_t threshold;

  TCH_XPU_OPS_INLINE float operator()(const Block& bits, int lane) const {
    return bits[lane] < threshold;
  }
};

struct BernoulliEach {
  TCH_XPU_OPS_INLINE bool accepts(float p) const { return p >= 0 && p <= 1; }

  TCH_XPU_OPS_INLINE float operator()(const Block& bits, int lane, float p) const {
    return p >= 1 || (p > 0 && bits[lane] < static_cast<uint32_t>(p * 0x1p32f));
  }
};

/// `from` plus the whole part of `count` times a fraction of 128 / Lanes bits. The fraction has at
/// least 32 bits more than `count`, so no value is likelier than another by more than 2^-32.
template <int Lanes> struct Integers {
  uint64_t from, count;

  TCH_XPU_OPS_INLINE int64_t operator()(const Block& bits, int lane) const {
    const auto wide = [&](int k) { return uint64_t{bits[2 * k + 1]} << 32 | bits[2 * k]; };
    if constexpr (Lanes == 2) {
      return from + sycl::mul_hi(wide(lane), count);
    } else {
      const uint64_t middle = wide(1) * count;
      const bool carry = middle + sycl::mul_hi(wide(0), count) < middle;
      return from + sycl::mul_hi(wide(1), count) + carry;
    }
  }
};

} // namespace tch_xpu::ops::random

TCH_XPU_RANDOM(draw) {
  using namespace tch_xpu::ops::random;
  const auto real = [&](int k) { return call.parameter<float>(k); };
  const int64_t first = call.parameter<int64_t>(0);
  switch (static_cast<Selector>(call.plan.selector)) {
  case Selector::uniform:
    return call.draw<4>(Uniform{real(0), real(1), real(2)});
  case Selector::normal:
    return call.draw<4>(Normal{real(0), real(1)});
  case Selector::bernoulli:
    return call.draw<4>(Bernoulli{first});
  case Selector::bernoulli_each:
    return call.draw<4>(BernoulliEach{});
  default:
    const uint64_t from = first, count = call.parameter<int64_t>(1);
    return count <= uint64_t{1} << 32 ? call.draw<2>(Integers<2>{from, count})
                                      : call.draw<1>(Integers<1>{from, count});
  }
}
