// The elementwise operators. Those of one arity share a kernel and choose at run time: the branch
// is the same for every work-item, and costs far less than a tile's memory traffic.
#include <tch_xpu/ops/elementwise.hpp>

namespace tch_xpu::ops::elementwise {

// As `Selector` in src/general/elementwise/op.rs.
enum class Selector : uint32_t { add, mul, div, eq, ne, lt, le, gt, ge, neg, abs, exp, relu };

template <class V> struct Lanes {
  using Element = V;
  template <class T> using Of = T;
};
template <class E, int N> struct Lanes<esimd::simd<E, N>> {
  using Element = E;
  template <class T> using Of = esimd::simd<T, N>;
};

template <class V> constexpr bool is_real = std::is_same_v<typename Lanes<V>::Element, float>;

/// The type in which arithmetic on V may overflow: integers wrap, as in torch.
template <class V>
using Wrapping = typename Lanes<V>::template Of<std::conditional_t<is_real<V>, float, uint64_t>>;

TCH_XPU_OPS_INLINE float quotient(float a, float b) { return a / b; }
template <int N>
TCH_XPU_OPS_INLINE esimd::simd<float, N> quotient(esimd::simd<float, N> a,
                                                  esimd::simd<float, N> b) {
  // Plain division multiplies by a reciprocal here, and then 49 / 49 need not be 1.
  return esimd::div_ieee(a, b);
}

TCH_XPU_OPS_INLINE float magnitude(float x) { return sycl::fabs(x); }
template <int N> TCH_XPU_OPS_INLINE esimd::simd<float, N> magnitude(esimd::simd<float, N> x) {
  return esimd::abs(x);
}

TCH_XPU_OPS_INLINE float exponential(float x) { return sycl::exp(x); }

/// ESIMD's own `exp` rounds x log2(e) first, which costs up to 60 ulp.
template <int N> TCH_XPU_OPS_INLINE esimd::simd<float, N> exponential(esimd::simd<float, N> x) {
  using Reals = esimd::simd<float, N>;
  using Words = esimd::simd<int32_t, N>;
  constexpr float log2_e = 1.44269504f;
  // The first part has few enough bits that its product with n is exact.
  constexpr float ln2_high = 0x1.62ep-1f, ln2_low = 3.19461849e-5f;
  // Beyond these the result is 0 or infinite. A NaN passes both tests.
  x.merge(Reals(-110.f), x < -110.f);
  x.merge(Reals(90.f), x > 90.f);
  const Reals n = esimd::rnde<float, N>(x * log2_e);
  const Reals rest = x - n * ln2_high - n * ln2_low;
  // 2^n in two factors, since it need not be a normal number itself.
  const Words whole = select(x == x, n, Reals(0.f)), half = whole >> 1;
  Words first = (half + 127) << 23, second = (whole - half + 127) << 23;
  return esimd::exp2(rest * log2_e) * Reals(first.template bit_cast_view<float>()) *
         Reals(second.template bit_cast_view<float>());
}

struct Unary {
  static constexpr bool tiled = true;
  Selector selector;

  template <class V> TCH_XPU_OPS_INLINE V operator()(V x) const {
    const V zero(0);
    if (selector == Selector::relu)
      return select(x < zero, zero, x);
    if constexpr (is_real<V>) {
      if (selector == Selector::exp)
        return exponential(x);
      return selector == Selector::abs ? magnitude(x) : V(-x);
    } else {
      const V negated(Wrapping<V>(0) - Wrapping<V>(x));
      return selector == Selector::abs ? select(x < zero, negated, x) : negated;
    }
  }
};

template <class T> struct Binary {
  static constexpr bool tiled = true;
  Selector selector;
  T alpha;

  template <class V> TCH_XPU_OPS_INLINE V operator()(V a, V b) const {
    using W = Wrapping<V>;
    if (selector == Selector::add)
      return V(alpha == 1 ? W(a) + W(b) : W(a) + W(V(alpha)) * W(b));
    if (selector == Selector::mul)
      return V(W(a) * W(b));
    if constexpr (is_real<V>)
      if (selector == Selector::div)
        return quotient(a, b);
    const V yes(1), no(0);
    switch (selector) {
    case Selector::eq:
      return select(a == b, yes, no);
    case Selector::ne:
      return select(a == b, no, yes);
    case Selector::lt:
      return select(a < b, yes, no);
    case Selector::le:
      return select(a <= b, yes, no);
    case Selector::gt:
      return select(a > b, yes, no);
    default:
      return select(a >= b, yes, no);
    }
  }
};

struct Where {
  static constexpr bool tiled = true;

  template <class V> TCH_XPU_OPS_INLINE V operator()(V condition, V a, V b) const {
    return select(condition == V(0), b, a);
  }
};

template <class T> Status submit(const ElementwiseCall& call) {
  const auto selector = static_cast<Selector>(call.plan.selector);
  switch (call.plan.arity) {
  case 1:
    return call.map<T, 1>(Unary{selector});
  case 2:
    return call.map<T, 2>(Binary<T>{selector, call.plan.parameter.as<T>()});
  default:
    return call.map<T, 3>(Where{});
  }
}

struct Copy {};

} // namespace tch_xpu::ops::elementwise

TCH_XPU_ELEMENTWISE(apply) {
  using tch_xpu::ops::elementwise::submit;
  return call.is_float() ? submit<float>(call) : submit<int64_t>(call);
}

TCH_XPU_ELEMENTWISE(copy) { return call.copy<tch_xpu::ops::elementwise::Copy, true>(); }
