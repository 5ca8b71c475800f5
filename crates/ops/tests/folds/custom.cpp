// A user's instances of the four backbones.
#include <tch_xpu/ops/indexing.hpp>
#include <tch_xpu/ops/reduce.hpp>
#include <tch_xpu/ops/scan.hpp>
#include <tch_xpu/ops/sort.hpp>

namespace mine {

struct Or {
  static constexpr bool tiled = true;
  template <class V> V operator()(V a, V b) const { return a | b; }
};

/// The mean of each element times its index.
struct Moment {
  using Value = int64_t;
  int64_t identity() const { return 0; }
  int64_t lift(int64_t element, int64_t index) const { return element * index; }
  int64_t combine(int64_t a, int64_t b) const { return a + b; }
  float finish(int64_t sum, int64_t count) const { return float(sum) / float(count); }
};

/// Reads the elements as digits of a number that wraps. Their order matters.
struct Digits {
  using Value = int64_t;
  struct State {
    uint64_t number, scale;
  };
  State identity() const { return {0, 1}; }
  State lift(int64_t element, int64_t) const { return {uint64_t(element), 31}; }
  State combine(State a, State b) const {
    return {a.number * b.scale + b.number, a.scale * b.scale};
  }
  int64_t finish(State state, int64_t) const { return state.number; }
};

struct Magnitude {
  uint32_t operator()(float x) const { return tch_xpu::ops::ordered(sycl::fabs(x)); }
};

struct AddTwice {
  float operator()(float old, float incoming) const { return old + 2 * incoming; }
};

} // namespace mine

TCH_XPU_REDUCE(bitwise_or) { return call.reduce(tch_xpu::ops::Monoid<int64_t, mine::Or>{0}); }
TCH_XPU_REDUCE(moment) { return call.reduce(mine::Moment{}); }
TCH_XPU_REDUCE(idle) { return tch_xpu::ok; }
TCH_XPU_SCAN(digits) { return call.scan(mine::Digits{}); }
TCH_XPU_SORT(by_magnitude) { return call.keys<float>(mine::Magnitude{}); }
TCH_XPU_INDEXING(add_twice) { return call.combine<float>(mine::AddTwice{}); }
