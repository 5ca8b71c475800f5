// Rotary position embedding: turns each pair of a head's elements by the angle of its position.
#include "../lanes.hpp"

namespace tch_xpu::transformer {

constexpr int run = 32; // pairs that a work-item turns at a time

/// `x` and `y` are [.., length, heads, 2 * pairs]; `cos` and `sin` are [length, pairs].
template <class T>
void rope(const T* x, const float* cos, const float* sin, T* y, int64_t tokens, int64_t length,
          int64_t heads, int64_t pairs, bool interleaved, sycl::queue& queue) {
  queue.parallel_for(sycl::range<2>(tokens, heads), [=](sycl::id<2> id) SYCL_ESIMD_KERNEL {
    const int64_t head = (id[0] * heads + id[1]) * 2 * pairs;
    const int64_t angles = uint32_t(id[0]) % uint32_t(length) * pairs;

    for (int64_t i = 0; i < pairs; i += run) {
      const int64_t left = pairs - i;
      const auto c = load<run>(cos + angles + i, left), s = load<run>(sin + angles + i, left);
      if (interleaved) {
        auto both = load<2 * run>(x + head + 2 * i, 2 * left);
        const simd<float, run> a = both.template select<run, 2>(0);
        const simd<float, run> b = both.template select<run, 2>(1);
        both.template select<run, 2>(0) = a * c - b * s;
        both.template select<run, 2>(1) = b * c + a * s;
        store<2 * run>(y + head + 2 * i, 2 * left, both);
      } else {
        const auto a = load<run>(x + head + i, left), b = load<run>(x + head + pairs + i, left);
        store<run>(y + head + i, left, a * c - b * s);
        store<run>(y + head + pairs + i, left, b * c + a * s);
      }
    }
  });
}

#define EXPORT(T, BYTES)                                                                           \
  TCH_XPU_KERNEL(rope_##T,                                                                         \
                 "(x: In<" #T ", [..batch, length, heads, 2 * pairs], align = " #BYTES ">,"        \
                 " cos: In<f32, [length, pairs], align = 4>,"                                      \
                 " sin: In<f32, [length, pairs], align = 4>,"                                      \
                 " y: Out<" #T ", [..batch, length, heads, 2 * pairs]>, batch: i64, length: i64,"  \
                 " heads: i64, pairs: i64, interleaved: bool, queue)"                              \
                 " where batch * length * heads <= 2147483647",                                    \
                 const T* x, const float* cos, const float* sin, T* y, int64_t batch,              \
                 int64_t length, int64_t heads, int64_t pairs, bool interleaved,                   \
                 sycl::queue& queue) {                                                             \
    rope(x, cos, sin, y, batch * length, length, heads, pairs, interleaved, queue);                \
    return ok;                                                                                     \
  }
EXPORT(f32, 4)
EXPORT(f16, 2)
EXPORT(bf16, 2)

} // namespace tch_xpu::transformer
