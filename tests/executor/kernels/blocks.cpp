// 2-D blocks and the systolic product.
#include "cases.hpp"
#include "products.hpp"

// Each work-item takes one corner, so that blocks hang over every edge of the surface. That has 40
// rows of 96 bytes, 128 bytes apart.
constexpr uint32_t width = 96 - 1, height = 40 - 1, pitch = 128 - 1;
template <class T> ESIMD_INLINE int corner_x(uint32_t id) {
  return (int(id % 4) * 40 - 16) / int(sizeof(T));
}
ESIMD_INLINE int corner_y(uint32_t id) { return int(id / 4) * 13 - 3; }

template <class T, int W, int H, int Blocks, bool Transposed, bool Vnni>
ESIMD_INLINE void load_new(const T* in, T* out, uint32_t id) {
  constexpr properties hints{cache_hint_L1<cache_hint::cached>, cache_hint_L2<cache_hint::cached>};
  const int x = corner_x<T>(id), y = corner_y(id);
  prefetch_2d<T, 8, 8>(in, width, height, pitch, x + 4096, y, hints);
  auto v = load_2d<T, W, H, Blocks, Transposed, Vnni>(in, width, height, pitch, x, y);
  v.copy_to(out + id * v.length);
}

template <class T, int W, int H, int Blocks, bool Transposed, bool Vnni>
ESIMD_INLINE void load_old(const T* in, T* out, uint32_t id) {
  lab::config_2d_mem_access<T, W, H, Blocks> at(in, width, height, pitch, 0, 0);
  at.set_x(corner_x<T>(id)).set_y(corner_y(id));
  auto v = lab::lsc_load_2d<T, W, H, Blocks, Transposed, Vnni>(at);
  v.copy_to(out + id * v.length);
}

#define LOAD(name, api, T, ...)                                                                    \
  GRID(name, T, T, 16, 1) { api<T, __VA_ARGS__>(in, out, id); }
LOAD(plain_8, load_new, uint8_t, 32, 8, 2, false, false)
LOAD(plain_16_padded, load_new, uint16_t, 12, 4, 2, false, false)
LOAD(plain_64, load_new, uint64_t, 4, 5, 1, false, false)
LOAD(vnni_8, load_new, uint8_t, 16, 32, 1, false, true)
LOAD(vnni_16, load_new, uint16_t, 16, 16, 2, false, true)
LOAD(transposed_32, load_new, uint32_t, 8, 16, 1, true, false)
LOAD(transposed_32_padded, load_new, uint32_t, 3, 6, 1, true, false)
LOAD(old_plain_16, load_old, uint16_t, 16, 8, 2, false, false)
LOAD(old_vnni_16, load_old, uint16_t, 16, 16, 1, false, true)
LOAD(old_transposed_32, load_old, uint32_t, 8, 8, 1, true, false)

// Each work-item has a surface of its own.
GRID(store_padded, uint16_t, uint16_t, 16, 1) {
  store_2d<uint16_t, 12, 8>(out + id * 40 * 64, width, height, pitch, corner_x<uint16_t>(id),
                            corner_y(id), simd<uint16_t, 96>(in));
}

GRID(old_store, uint16_t, uint16_t, 16, 1) {
  lab::config_2d_mem_access<uint16_t, 16, 8, 1> at(out + id * 40 * 64, width, height, pitch,
                                                   corner_x<uint16_t>(id), corner_y(id));
  lab::lsc_prefetch_2d<uint16_t, 16, 8, 1, false, false, cache_hint::cached, cache_hint::cached>(
      at);
  lab::lsc_store_2d<uint16_t, 16, 8, 1>(at, simd<uint16_t, 128>(in));
}

PRODUCT(dpas_f16, 8, 16, float, half, fp16, 16, fp16, 16)
PRODUCT(dpas_f16_3_rows, 3, 16, float, half, fp16, 16, fp16, 16)
PRODUCT(dpas_f16_f16, 8, 16, half, half, fp16, 16, fp16, 16)
PRODUCT(dpas_bf16, 8, 16, float, bfloat16, bf16, 16, bf16, 16)
PRODUCT(dpas_bf16_bf16, 1, 16, bfloat16, bfloat16, bf16, 16, bf16, 16)
PRODUCT(dpas_tf32, 8, 16, float, lab::tfloat32, tf32, 32, tf32, 32)
PRODUCT(dpas_s8_u8, 8, 16, int, int, s8, 8, u8, 8)
PRODUCT(dpas_u4_s8, 5, 16, int, int, u4, 4, s8, 8)
PRODUCT(dpas_s4_s4, 8, 16, int, int, s4, 4, s4, 4)
PRODUCT(dpas_s2_u8, 8, 16, int, int, s2, 2, u8, 8)
PRODUCT(dpas_u8_s2, 8, 16, int, int, u8, 8, s2, 2)
PRODUCT(dpas_u2_u4, 8, 16, int, int, u2, 2, u4, 4)
