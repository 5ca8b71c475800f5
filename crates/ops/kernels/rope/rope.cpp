// Rotary position embedding: turns each pair of a head's elements by the angle of its position.
#include "../lanes.hpp"

namespace tch_xpu::transformer {

/// A work-item turns so many heads of a token, and so many pairs of each at a time: 2 KiB in all.
constexpr int band = 8;
template <class T> constexpr int run = 128 / sizeof(T);

/// Some heads of one token. `to` may be `from`.
template <class T> struct Band {
  const T* from;
  T* to;
  int64_t from_pitch, to_pitch, count;
};

/// Turns the first `pairs` pairs of each head. With no `cos`, they become NaN.
template <class T, class Angle>
ESIMD_INLINE void turn(Band<T> heads, const Angle* cos, const Angle* sin, int64_t pairs,
                       bool interleaved) {
  constexpr int n = run<T>;
  const uint32_t count = std::min<int64_t>(heads.count, band);
  for (int64_t i = 0; i < pairs; i += n) {
    // Each head has two parts of `n` elements, which start here and have so many left.
    const int64_t starts[2] = {interleaved ? 2 * i : i, interleaved ? 2 * i + n : pairs + i};
    const int64_t left[2] = {interleaved ? 2 * (pairs - i) : pairs - i,
                             interleaved ? 2 * (pairs - i) - n : pairs - i};
    auto raw = zeros<T, 2 * n * band>();
    const bool is_whole = count == band && left[1] >= n && is_aligned(heads.from) &&
                          (heads.from_pitch | starts[1]) * sizeof(T) % 4 == 0;
    if (is_whole) {
#pragma unroll
      for (int part = 0; part < 2 * band; part++)
        raw.template select<n, 1>(part * n) = esimd::block_load<T, n>(
            heads.from + part / 2 * heads.from_pitch + starts[part % 2], block_aligned);
    }
    simd<float, n> c = not_a_number, s = 0;
    if (cos)
      c = load<n>(cos + i, pairs - i), s = load<n>(sin + i, pairs - i);
#pragma nounroll
    for (uint32_t head = 0; head < count; head++) {
      simd<float, 2 * n> both = raw.template select<2 * n, 1>(2 * n * head).read();
      if (!is_whole) {
#pragma unroll
        for (int part = 0; part < 2; part++)
          both.template select<n, 1>(part * n) =
              load<n>(heads.from + head * heads.from_pitch + starts[part], left[part]);
      }
      const auto apply = [&](auto first, auto second) SYCL_ESIMD_FUNCTION {
        const simd<float, n> a = first, b = second;
        first = a * c - b * s, second = b * c + a * s;
      };
      if (interleaved)
        apply(both.template select<n, 2>(0), both.template select<n, 2>(1));
      else
        apply(both.template select<n, 1>(0), both.template select<n, 1>(n));
#pragma unroll
      for (int part = 0; part < 2; part++)
        store<n>(heads.to + head * heads.to_pitch + starts[part], left[part],
                 both.template select<n, 1>(part * n).read());
    }
  }
}

/// How far apart the batches, the positions and the heads of the input lie.
struct Pitches {
  int64_t batch_pitch, token_pitch, head_pitch;
};

template <class T>
void rope(const T* x, const float* cos, const float* sin, T* y, int64_t batch, int64_t length,
          int64_t heads, int64_t pairs, Pitches of_x, bool interleaved, sycl::queue& queue) {
  const sycl::range<2> all(batch * length, div_up(heads, band));
  queue.parallel_for(all, [=](sycl::id<2> id) SYCL_ESIMD_KERNEL {
    const uint32_t outer = uint32_t(id[0]) / uint32_t(length), position = id[0] - outer * length;
    const int64_t head = id[1] * band, size = 2 * pairs;
    const T* const input =
        x + outer * of_x.batch_pitch + position * of_x.token_pitch + head * of_x.head_pitch;
    turn<T>({input, y + (id[0] * heads + head) * size, of_x.head_pitch, size, heads - head},
            cos + position * pairs, sin + position * pairs, pairs, interleaved);
  });
}
TCH_XPU_TEMPLATE(
    rope, "<T: f32 | f16 | bf16>(x: In<T, [..batch, length, heads, 2 * pairs],"
          " strides = [batch_pitch, token_pitch, head_pitch, 1], align = 2>,"
          " cos: In<f32, [length, pairs], align = 4>, sin: In<f32, [length, pairs], align = 4>,"
          " y: Out<T, [..batch, length, heads, 2 * pairs]>, batch: i64, length: i64,"
          " heads: i64, pairs: i64, of_x: { batch_pitch: i64, token_pitch: i64, head_pitch: i64 },"
          " interleaved: bool, queue) where batch * length * heads <= 2147483647")

template <class T>
void rotary_embedding(const int64_t* positions, T* query, T* key, const T* cos_sin_cache,
                      bool is_neox, int tokens, int heads, int kv_heads, int64_t size,
                      int64_t pairs, int64_t rows, int64_t query_pitch, int64_t key_pitch,
                      sycl::queue& queue) {
  const int bands = div_up(heads, band);
  const sycl::range<2> all(tokens, bands + div_up(kv_heads, band));
  queue.parallel_for(all, [=](sycl::id<2> id) SYCL_ESIMD_KERNEL {
    const bool is_key = id[1] >= bands;
    const int64_t head = (id[1] - (is_key ? bands : 0)) * band, position = positions[id[0]];
    T* const own = (is_key ? key + id[0] * key_pitch : query + id[0] * query_pitch) + head * size;
    const T* const cos =
        position >= 0 && position < rows ? cos_sin_cache + position * 2 * pairs : nullptr;
    turn<T>({own, own, size, size, (is_key ? kv_heads : heads) - head}, cos,
            cos ? cos + pairs : cos, pairs, !is_neox);
  });
}
TCH_XPU_TEMPLATE(
    rotary_embedding,
    "<T: f32 | f16 | bf16>(positions: In<i64, [tokens], align = 8>,"
    " query: InOut<T, [tokens, heads, size], strides = [query_pitch, size, 1], align = 2>,"
    " key: Option<InOut<T, [tokens, kv_heads, size], strides = [key_pitch, size, 1], align = 2>>,"
    " cos_sin_cache: In<T, [rows, 2 * pairs], align = 2>, is_neox: bool, tokens: i32, heads: i32,"
    " kv_heads: i32, size: i64, pairs: i64, rows: i64, query_pitch: i64, key_pitch: i64, queue)"
    " where 2 * pairs <= size, tokens * (heads + kv_heads) <= 2147483647")

} // namespace tch_xpu::transformer
