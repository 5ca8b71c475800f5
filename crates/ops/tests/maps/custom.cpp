// Each backbone with functors of a user's own.
#include <tch_xpu/ops/arange.hpp>
#include <tch_xpu/ops/concat.hpp>
#include <tch_xpu/ops/elementwise.hpp>
#include <tch_xpu/ops/random.hpp>

namespace mine {

using tch_xpu::ops::Block;

struct Hypot {
  float operator()(float a, float b) const { return sycl::hypot(a, b); }
};

// Its two forms differ, so that a test sees which one ran.
struct Marked {
  static constexpr bool tiled = true;

  int64_t operator()(int64_t a, int64_t b, int64_t c, int64_t d) const { return a * b + c * d; }
  template <class V> V operator()(V a, V b, V c, V d) const { return -(a * b + c * d); }
};

struct Squares {
  int64_t plus;

  int64_t operator()(int64_t index) const { return index * index + plus; }
};

struct Halving {
  float operator()(float value, uint32_t input) const { return sycl::ldexp(value, -int(input)); }
};

struct Words {
  int64_t operator()(const Block& bits, int lane) const { return bits[lane]; }
};

struct Jitter {
  float width;

  bool accepts(float centre) const { return centre >= 0; }
  float operator()(const Block& bits, int lane, float centre) const {
    return sycl::fma(tch_xpu::ops::unit(bits[lane]), width, centre);
  }
};

struct OneBlock {
  Block counter;
  uint64_t key;

  int64_t operator()(int64_t index) const { return tch_xpu::ops::philox(counter, key)[index]; }
};

} // namespace mine

TCH_XPU_ELEMENTWISE(my_hypot) { return call.map<float, 2>(mine::Hypot{}); }

TCH_XPU_ELEMENTWISE(marked) { return call.map<int64_t, 4>(mine::Marked{}); }

TCH_XPU_ARANGE(squares) { return call.generate(mine::Squares{call.parameter<int64_t>(0)}); }

TCH_XPU_CONCAT(halving) { return call.join<float>(mine::Halving{}); }

TCH_XPU_RANDOM(words) { return call.draw<4>(mine::Words{}); }

TCH_XPU_RANDOM(jitter) { return call.draw<4>(mine::Jitter{call.parameter<float>(0)}); }

// A faulty dispatcher, which writes everything one byte too far.
TCH_XPU_ELEMENTWISE(astray) {
  auto shifted = call;
  shifted.output = static_cast<char*>(call.output) + 1;
  return shifted.map<int64_t, 4>(mine::Marked{});
}

TCH_XPU_ARANGE(one_block) {
  const auto word = [&](int k) { return static_cast<uint32_t>(call.parameter<int64_t>(k)); };
  return call.generate(
      mine::OneBlock{{word(0), word(1), word(2), word(3)}, uint64_t{word(5)} << 32 | word(4)});
}
