// sum, mean, var, prod, the extremes and their indices, any and all.
#include <tch_xpu/ops/reduce.hpp>

#include <limits>

namespace tch_xpu::ops::reductions {

/// `Reduction` in reductions.rs.
enum class Reduction : uint32_t { sum, mean, prod, max, min, argmax, argmin, any, all, var, std };

template <class T> constexpr T lowest() {
  using Limits = std::numeric_limits<T>;
  return Limits::has_infinity ? -Limits::infinity() : Limits::min();
}

struct Add {
  static constexpr bool tiled = true;
  template <class V> TCH_XPU_OPS_INLINE V operator()(V a, V b) const { return a + b; }
  TCH_XPU_OPS_INLINE int64_t operator()(int64_t a, int64_t b) const { return uint64_t(a) + b; }
};

struct Sum : Monoid<float, Add> {
  bool is_mean;
  TCH_XPU_OPS_INLINE float finish(float sum, int64_t count) const {
    return is_mean ? sum / static_cast<float>(count) : sum;
  }
};

template <bool IsTiled> struct Multiply {
  static constexpr bool tiled = IsTiled;
  template <class V> TCH_XPU_OPS_INLINE V operator()(V a, V b) const { return a * b; }
  TCH_XPU_OPS_INLINE int64_t operator()(int64_t a, int64_t b) const { return uint64_t(a) * b; }
};

/// Reverses the order of values if the least is wanted, so that one instance serves both ends.
template <class T> struct Direction {
  T by;
  explicit Direction(bool greatest) : by(greatest ? T(std::is_same_v<T, float>) : -1) {}
  template <class V> TCH_XPU_OPS_INLINE V operator()(V value) const {
    if constexpr (std::is_same_v<T, float>)
      return value * by;
    else
      return value ^ by;
  }
};

/// A NaN wins.
template <class T> struct Extreme {
  static constexpr bool tiled = true;
  Direction<T> up;
  template <class V> TCH_XPU_OPS_INLINE V operator()(V a, V b) const {
    return select(a != a, a, select(up(a) >= up(b), a, b));
  }
};

/// Keeps an element that settles the matter: one that is not zero for `any`, and a zero for `all`.
struct Witness {
  static constexpr bool tiled = true;
  bool of_all;
  template <class V> TCH_XPU_OPS_INLINE V operator()(V a, V b) const {
    return of_all ? select(a == 0.0f, a, b) : select(a == 0.0f, b, a);
  }
};

struct Truth : Monoid<float, Witness> {
  TCH_XPU_OPS_INLINE int64_t finish(float witness, int64_t) const { return witness != 0; }
};

/// The index of the first NaN, or else of the first extreme.
template <class T> struct Argument {
  using Value = T;
  struct State {
    T value;
    int64_t index;
  };
  static constexpr bool exact = true;
  Direction<T> up;

  TCH_XPU_OPS_INLINE State identity() const { return {lowest<T>(), INT64_MAX}; }
  TCH_XPU_OPS_INLINE State lift(T element, int64_t index) const { return {up(element), index}; }
  TCH_XPU_OPS_INLINE State combine(State a, State b) const {
    if (a.value > b.value) [[likely]]
      return a;
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    const bool tie = a.value == b.value || (a_nan && b_nan);
    return (tie ? a.index < b.index : a_nan) ? a : b;
  }
  TCH_XPU_OPS_INLINE int64_t finish(State state, int64_t) const { return state.index; }

  TCH_XPU_OPS_INLINE T neutral() const { return up(lowest<T>()); }
  template <class V> TCH_XPU_OPS_INLINE auto beats(V later, V earlier) const {
    return earlier == earlier && !(up(later) <= up(earlier));
  }
};

/// Chan's pairwise update. The mean is kept as an offset from one of the elements, so that a spread
/// that is small beside the mean loses nothing in float.
struct Variance {
  using Value = float;
  /// Of the elements times `scale`: a power of two that keeps the square of any gap beside the
  /// largest of them inside a float's range.
  struct State {
    float count, scale, pivot, mean, variance;

    TCH_XPU_OPS_INLINE State scaled_to(float coarser) const {
      const float by = coarser / scale;
      return {count, coarser, pivot * by, mean * by, variance * by * by};
    }
  };
  /// Corrects for the degrees of freedom.
  float factor;
  bool takes_root;

  TCH_XPU_OPS_INLINE State identity() const { return {0, 1}; }
  TCH_XPU_OPS_INLINE State lift(float element, int64_t) const {
    const float zero_or_nan = element - element, size = sycl::fabs(element);
    const float scale = size > 0x1p50f ? 0x1p-70f : size < 0x1p-20f ? 0x1p82f : 1;
    return {1, scale, element * scale, zero_or_nan, zero_or_nan};
  }
  TCH_XPU_OPS_INLINE State combine(State a, State b) const {
    if (a.count == 0 || b.count == 0)
      return a.count == 0 ? b : a;
    if (a.scale < b.scale)
      b = b.scaled_to(a.scale);
    else if (b.scale < a.scale)
      a = a.scaled_to(b.scale);
    const float count = a.count + b.count, each = 1 / count;
    const float of_a = a.count * each, of_b = b.count * each;
    const float gap = (b.pivot - a.pivot) + (b.mean - a.mean);
    return {count, a.scale, a.pivot, a.mean + gap * of_b,
            a.variance * of_a + b.variance * of_b + (gap * of_a) * (gap * of_b)};
  }
  TCH_XPU_OPS_INLINE float finish(State state, int64_t) const {
    const float unit = 1 / state.scale;
    return takes_root ? sycl::sqrt(state.variance) * sycl::sqrt(factor) * unit
                      : state.variance * factor * unit * unit;
  }
};

template <class T> Status extreme(const ReduceCall& call, Reduction which) {
  const Direction<T> up(which == Reduction::max || which == Reduction::argmax);
  if (which == Reduction::argmax || which == Reduction::argmin)
    return call.reduce(Argument<T>{up});
  return call.reduce(Monoid<T, Extreme<T>>{up(lowest<T>()), {up}});
}

Status submit(const ReduceCall& call) {
  const auto which = static_cast<Reduction>(call.plan.selector);
  const bool to_float = is_float(call.plan.result);
  switch (which) {
  case Reduction::sum:
  case Reduction::mean:
    return to_float ? call.reduce(Sum{{0}, which == Reduction::mean})
                    : call.reduce(Monoid<int64_t, Add>{0});
  case Reduction::prod:
    return to_float ? call.reduce(Monoid<float, Multiply<true>>{1})
                    : call.reduce(Monoid<int64_t, Multiply<false>>{1});
  case Reduction::any:
    return call.reduce(Truth{{0, {false}}});
  case Reduction::all:
    return call.reduce(Truth{{1, {true}}});
  case Reduction::var:
  case Reduction::std:
    return call.reduce(Variance{call.plan.parameter, which == Reduction::std});
  default:
    return is_float(call.plan.input) ? extreme<float>(call, which) : extreme<int64_t>(call, which);
  }
}

} // namespace tch_xpu::ops::reductions

TCH_XPU_REDUCE(reduce) { return tch_xpu::ops::reductions::submit(call); }
