#include <tch_xpu/ops/arange.hpp>

namespace consumer {
struct Cubes {
  int64_t operator()(int64_t index) const { return index * index * index; }
};
} // namespace consumer

TCH_XPU_ARANGE(cubes) { return call.generate(consumer::Cubes{}); }
