// Writes the keys and values of new tokens to their slots in a cache.
#include "../lanes.hpp"

namespace tch_xpu::transformer {

/// Rounds to the nearest float of the kind e4m3, with ties to even. What is too large gives 448.
template <int N> ESIMD_INLINE simd<uint8_t, N> to_e4m3(simd<float, N> values) {
  simd<float, N> size = esimd::min(esimd::abs(values), 448.0f);
  const simd<uint32_t, N> bits = size.template bit_cast_view<uint32_t>().read();
  simd<uint32_t, N> code = ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3);
  // Below 2^-6 the numbers lie 2^-9 apart.
  code.merge(simd<uint32_t, N>(esimd::rnde<float>(size * 512.0f)), size < 0x1p-6f);
  code.merge(0x7f, values != values);
  return code | (values.template bit_cast_view<uint32_t>().read() >> 24 & 0x80);
}

template <class T, class E>
Status reshape_and_cache_flash(const T* key, const T* value, E* key_cache, E* value_cache,
                               const int64_t* slots, int tokens, int heads, int size, int blocks,
                               int block_size, int64_t k_token_stride, int64_t v_token_stride,
                               int64_t block_stride, int64_t row_stride, int64_t head_stride,
                               float k_scale, float v_scale, sycl::queue& queue) {
  if constexpr (sizeof(E) == 2 && !std::is_same_v<T, E>) {
    return fail("wanted a cache of the keys' dtype, or of f8e4m3fn");
  } else {
    if (sizeof(E) == 2 ? k_scale != 1 || v_scale != 1 : !(k_scale > 0 && v_scale > 0))
      return fail("wanted scales above 0 for a cache of f8e4m3fn, and of 1 for any other");
    // A work-item takes a run of a token, in pieces that lie within a head.
    constexpr int piece = 32, run = Run<T>::size;
    const int cols = heads * size;
    const auto body = [=](sycl::id<3> id) SYCL_ESIMD_KERNEL {
      const int64_t slot = slots[id[0]];
      if (slot < 0 || slot >= int64_t{blocks} * block_size)
        return;
      const bool is_key = id[1] == 0;
      const int first = id[2] * run;
      const T* const from = is_key ? key + id[0] * k_token_stride : value + id[0] * v_token_stride;
      simd<T, run> all = load_raw<run>(from + first, cols - first);
      const uint32_t block = uint32_t(slot) / uint32_t(block_size), row = slot - block * block_size;
      E* const to = (is_key ? key_cache : value_cache) + block * block_stride + row * row_stride;
      for (uint32_t at = 0; at < std::min(run, cols - first); at += piece) {
        const uint32_t head = (first + at) / uint32_t(size), col = first + at - head * size;
        const simd<T, piece> own = all.template select<piece, 1>(at);
        if constexpr (sizeof(E) == 1)
          esimd::block_store(reinterpret_cast<uint8_t*>(to + head * head_stride + col),
                             to_e4m3(simd<float, piece>(own) / (is_key ? k_scale : v_scale)));
        else
          esimd::block_store(to + head * head_stride + col, own);
      }
    };
    queue.parallel_for(sycl::range<3>(tokens, 2, div_up(cols, run)), body);
    return ok;
  }
}

// clang-format off
#define CACHE(name)                                                                                \
  #name ": InOut<E, [blocks, block_size, heads, size],"                                            \
  " strides = [block_stride, row_stride, head_stride, 1]>, "
TCH_XPU_TEMPLATE(reshape_and_cache_flash, "<T: f16 | bf16, E: f16 | bf16 | f8e4m3fn>("
    "key: In<T, [tokens, heads, size], strides = [k_token_stride, size, 1], align = 2>,"
    " value: In<T, [tokens, heads, size], strides = [v_token_stride, size, 1], align = 2>, "
    CACHE(key_cache) CACHE(value_cache) "slot_mapping: In<i64, [tokens], align = 8>, tokens: i32,"
    " heads: i32, size: i32, blocks: i32, block_size: i32, k_token_stride: i64,"
    " v_token_stride: i64, block_stride: i64, row_stride: i64, head_stride: i64,"
    " k_scale: f32 = 1.0, v_scale: f32 = 1.0, queue) where size % 32 == 0,"
    " heads * size <= 4194304, blocks * block_size <= 2147483647, block_stride % 16 == 0,"
    " row_stride % 16 == 0, head_stride % 16 == 0")
// clang-format on

} // namespace tch_xpu::transformer
