// Rotary position embedding: turns each pair of a head's elements by the angle of its position.
#include "../lanes.hpp"

namespace tch_xpu::transformer {

constexpr int run = 32; // pairs that a work-item turns at a time

/// How far apart the batches, the positions and the heads of the input lie.
struct Pitches {
  int64_t batch_pitch, token_pitch, head_pitch;
};

template <class T>
void rope(const T* x, const float* cos, const float* sin, T* y, int64_t batch, int64_t length,
          int64_t heads, int64_t pairs, Pitches of_x, bool interleaved, sycl::queue& queue) {
  queue.parallel_for(sycl::range<2>(batch * length, heads), [=](sycl::id<2> id) SYCL_ESIMD_KERNEL {
    const uint32_t outer = uint32_t(id[0]) / uint32_t(length), position = id[0] - outer * length;
    const T* const input =
        x + outer * of_x.batch_pitch + position * of_x.token_pitch + id[1] * of_x.head_pitch;
    const int64_t head = (id[0] * heads + id[1]) * 2 * pairs, angles = position * pairs;

    for (int64_t i = 0; i < pairs; i += run) {
      const int64_t left = pairs - i;
      const auto c = load<run>(cos + angles + i, left), s = load<run>(sin + angles + i, left);
      if (interleaved) {
        auto both = load<2 * run>(input + 2 * i, 2 * left);
        const simd<float, run> a = both.template select<run, 2>(0);
        const simd<float, run> b = both.template select<run, 2>(1);
        both.template select<run, 2>(0) = a * c - b * s;
        both.template select<run, 2>(1) = b * c + a * s;
        store<2 * run>(y + head + 2 * i, 2 * left, both);
      } else {
        const auto a = load<run>(input + i, left), b = load<run>(input + pairs + i, left);
        store<run>(y + head + i, left, a * c - b * s);
        store<run>(y + head + pairs + i, left, b * c + a * s);
      }
    }
  });
}
TCH_XPU_TEMPLATE(
    rope, "<T: f32 | f16 | bf16>(x: In<T, [..batch, length, heads, 2 * pairs],"
          " strides = [batch_pitch, token_pitch, head_pitch, 1], align = 2>,"
          " cos: In<f32, [length, pairs], align = 4>, sin: In<f32, [length, pairs], align = 4>,"
          " y: Out<T, [..batch, length, heads, 2 * pairs]>, batch: i64, length: i64,"
          " heads: i64, pairs: i64, of_x: { batch_pitch: i64, token_pitch: i64, head_pitch: i64 },"
          " interleaved: bool, queue) where batch * length * heads <= 2147483647")

} // namespace tch_xpu::transformer
