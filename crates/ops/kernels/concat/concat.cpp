// cat: every value goes to its place as it is.
#include <tch_xpu/ops/concat.hpp>

namespace tch_xpu::ops::concat {

struct Same {
  static constexpr bool tiled = true;

  template <class V> TCH_XPU_OPS_INLINE V operator()(V value, uint32_t) const { return value; }
};

} // namespace tch_xpu::ops::concat

TCH_XPU_CONCAT(cat) {
  const tch_xpu::ops::concat::Same same;
  return call.is_float() ? call.join<float>(same) : call.join<int64_t>(same);
}
