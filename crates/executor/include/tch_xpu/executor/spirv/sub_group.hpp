// The block loads and matrix products of sub-groups, and inline vISA.
#pragma once

#include <tch_xpu/executor/registers.hpp>
#include <tch_xpu/executor/spirv/ids.hpp>

namespace tch_xpu::executor {

template <Register::Use Use, class V> TCH_XPU_INLINE Register in_register(const V& value) {
  using T = Lane<V>;
  constexpr bool is_real = std::is_floating_point_v<T> || std::is_same_v<T, _Float16>;
  constexpr auto number = is_real               ? Register::real
                          : std::is_signed_v<T> ? Register::integer
                                                : Register::natural;
  if constexpr (Use == Register::constant)
    return {static_cast<uint64_t>(value), 0, 0, number, Use};
  else
    return {reinterpret_cast<uint64_t>(&value), sizeof(T) * (lanes<V> ? lanes<V> : 1), sizeof(T),
            number, Use};
}

/// The build turns each `asm` in vISA into a call of this.
template <class... Operands> TCH_XPU_INLINE void visa(const char* text, const Operands&... given) {
  const Register operands[] = {given..., {}};
  if (sub_group_size() != 0)
    run_visa(text, operands, sizeof...(given));
}

TCH_XPU_INLINE void block_2d(const void* lane, BlockLayout layout, const void* base, int width,
                             int height, int pitch, Vector<int, 2> at, bool stores) {
  const Surface surface{(char*)base, uint32_t(width), uint32_t(height), uint32_t(pitch)};
  if (sub_group_size() != 0)
    move_block_2d(const_cast<void*>(lane), layout, {surface, at[0], at[1]}, stores);
}

} // namespace tch_xpu::executor

// Element `i` of a lane is element `lane` of row `i`.
template <class V, class P> TCH_XPU_INLINE V __spirv_SubgroupBlockReadINTEL(const P* from) {
  using namespace tch_xpu::executor;
  const auto at = [&](int i) {
    return from[i * __spirv_SubgroupMaxSize() + __spirv_SubgroupLocalInvocationId()];
  };
  if constexpr (lanes<V> == 0)
    return at(0);
  else
    return generate<Lane<V>, lanes<V>>(at);
}
template <class V, class P> TCH_XPU_INLINE void __spirv_SubgroupBlockWriteINTEL(P* to, V value) {
  using namespace tch_xpu::executor;
  for (int i = 0; i < (lanes<V> ? lanes<V> : 1); i++)
    to[i * __spirv_SubgroupMaxSize() + __spirv_SubgroupLocalInvocationId()] = lane(value, i);
}

// Their users declare the rest themselves, so none can be a template.
#define TCH_XPU_BLOCK int bytes, int columns, int rows, int blocks
#define TCH_XPU_SURFACE                                                                            \
  const void *base, int width, int height, int pitch, tch_xpu::executor::Vector<int, 2> at
#define TCH_XPU_MOVE(order, stores)                                                                \
  using namespace tch_xpu::executor;                                                               \
  block_2d(lane, {bytes, blocks, columns, rows, BlockOrder::order}, base, width, height, pitch,    \
           at, stores)
#define TCH_XPU_LOAD(name, order)                                                                  \
  TCH_XPU_INLINE void name(TCH_XPU_BLOCK, TCH_XPU_SURFACE, void* lane) {                           \
    TCH_XPU_MOVE(order, false);                                                                    \
  }
TCH_XPU_LOAD(__spirv_Subgroup2DBlockLoadINTEL, plain)
TCH_XPU_LOAD(__spirv_Subgroup2DBlockLoadTransformINTEL, vnni)
TCH_XPU_LOAD(__spirv_Subgroup2DBlockLoadTransposeINTEL, transposed)
TCH_XPU_INLINE void __spirv_Subgroup2DBlockStoreINTEL(TCH_XPU_BLOCK, void* lane, TCH_XPU_SURFACE) {
  TCH_XPU_MOVE(plain, true);
}
TCH_XPU_INLINE void __spirv_Subgroup2DBlockPrefetchINTEL(TCH_XPU_BLOCK, TCH_XPU_SURFACE) {
  using namespace tch_xpu::executor;
  prefetch_2d({{(char*)base, uint32_t(width), uint32_t(height), uint32_t(pitch)}, at[0]}, bytes);
}
#undef TCH_XPU_LOAD
#undef TCH_XPU_MOVE
#undef TCH_XPU_SURFACE
#undef TCH_XPU_BLOCK

#define TCH_XPU_OF(T, count)                                                                       \
  std::conditional_t<(count) == 1, T, tch_xpu::executor::Vector<T, (count)>>
#define TCH_XPU_PRODUCT(A, a_rows, B, C, rows)                                                     \
  TCH_XPU_INLINE TCH_XPU_OF(C, rows) __spirv_SubgroupMatrixMultiplyAccumulateINTEL(                \
      int depth, TCH_XPU_OF(A, a_rows) a, TCH_XPU_OF(B, 8) b, TCH_XPU_OF(C, rows) c, int flags) {  \
    using namespace tch_xpu::executor;                                                             \
    const Register operands[] = {{(uint64_t)&c, sizeof c, sizeof(C), {}, Register::out},           \
                                 {(uint64_t)&c, sizeof c, sizeof(C)},                              \
                                 {(uint64_t)&b, sizeof b, sizeof(B)},                              \
                                 {(uint64_t)&a, sizeof a, sizeof(A)}};                             \
    if (sub_group_size() != 0)                                                                     \
      multiply_matrices(operands, depth, flags);                                                   \
    return c;                                                                                      \
  }
#define TCH_XPU_PRODUCTS(rows)                                                                     \
  TCH_XPU_PRODUCT(short, rows, int, float, rows)                                                   \
  TCH_XPU_PRODUCT(short, rows, int, int, rows)                                                     \
  TCH_XPU_PRODUCT(short, rows, int, short, rows)                                                   \
  TCH_XPU_PRODUCT(short, rows, int, _Float16, rows)                                                \
  TCH_XPU_PRODUCT(unsigned short, rows, unsigned, int, rows)                                       \
  TCH_XPU_PRODUCT(float, (rows + 1) / 2, float, float, rows)
TCH_XPU_PRODUCTS(1)
TCH_XPU_PRODUCTS(2)
TCH_XPU_PRODUCTS(4)
TCH_XPU_PRODUCTS(8)
#undef TCH_XPU_PRODUCTS
#undef TCH_XPU_PRODUCT
#undef TCH_XPU_OF

extern "C" {
TCH_XPU_INLINE int* __builtin_IB_subgroup_createBlock2DAddressPayload(long base, int width,
                                                                      int height, int pitch, int x,
                                                                      int y, int, int, int) {
  const int words[8] = {int(base), int(base >> 32), width, height, pitch, x, y};
  return tch_xpu::executor::new_payload(words);
}
TCH_XPU_INLINE int* __builtin_IB_subgroup_copyBlock2DAddressPayload(int* payload) {
  return tch_xpu::executor::new_payload(payload);
}
TCH_XPU_INLINE void __builtin_IB_subgroup_setBlock2DAddressPayloadBase(int* payload, long base) {
  tch_xpu::executor::change_payload(payload, 0, int(base), false);
  tch_xpu::executor::change_payload(payload, 1, int(base >> 32), false);
}
#define TCH_XPU_CHANGE(name, index, adds)                                                          \
  TCH_XPU_INLINE void name(int* payload, int value) {                                              \
    tch_xpu::executor::change_payload(payload, index, value, adds);                                \
  }
TCH_XPU_CHANGE(__builtin_IB_subgroup_setBlock2DAddressPayloadWidth, 2, false)
TCH_XPU_CHANGE(__builtin_IB_subgroup_setBlock2DAddressPayloadHeigth, 3, false)
TCH_XPU_CHANGE(__builtin_IB_subgroup_setBlock2DAddressPayloadPitch, 4, false)
TCH_XPU_CHANGE(__builtin_IB_subgroup_setBlock2DAddressPayloadBlockX, 5, false)
TCH_XPU_CHANGE(__builtin_IB_subgroup_setBlock2DAddressPayloadBlockY, 6, false)
TCH_XPU_CHANGE(__builtin_IB_subgroup_addBlock2DAddressPayloadBlockX, 5, true)
TCH_XPU_CHANGE(__builtin_IB_subgroup_addBlock2DAddressPayloadBlockY, 6, true)
#undef TCH_XPU_CHANGE
}
