// The arguments of an attention kernel, and the dispatcher that checks and gathers them.
#pragma once

#include "../tiles.hpp"

namespace tch_xpu::transformer {

/// A tensor [batch, heads, length, head size] with any strides but the last, which is 1.
template <class T> struct Heads {
  T* first;
  int64_t batch_stride, head_stride, row_stride;

  ESIMD_INLINE T* head(int64_t batch, int64_t head) const {
    return first + batch * batch_stride + head * head_stride;
  }

  ESIMD_INLINE Surface<std::remove_const_t<T>> surface(int batch, int index, int rows,
                                                       int size) const {
    return {head(batch, index), rows, size, row_stride};
  }
};

/// out = softmax(q * kᵀ * scale) * v for each head. `sharing` query heads use one head of k and v.
template <class T> struct Attention {
  Heads<const T> q, k, v;
  Heads<T> out;
  int batch, heads, sharing, queries, keys, head_size;
  /// Whether the queries are the last of the keys' positions, and each sees none after its own.
  bool causal;
  float scale;
};

} // namespace tch_xpu::transformer

// A strided tensor comes as the flat run of memory that it spans, and its strides. The conditions
// keep every row inside that run, and make each head a 2-D surface of less than 4 GiB, as are its
// even and its odd rows.
#define TCH_XPU_HEADS(x, T)                                                                        \
  #x ": In<" #T ", [" #x "_span], align = 64>, " #x "_batch_stride: i64, " #x                      \
     "_head_stride: i64, " #x "_row_stride: i64, "
#define TCH_XPU_HEADS_FIT(x, heads, rows)                                                          \
  #x "_batch_stride >= 0, " #x "_batch_stride % 32 == 0, " #x "_head_stride >= 0, " #x             \
     "_head_stride % 32 == 0, " #x "_row_stride >= size, " #x "_row_stride % 32 == 0, " #x         \
     "_row_stride <= 4194304, " rows " <= 16777216, " rows " * " #x                                \
     "_row_stride <= 2147483647, (batch - 1) * " #x "_batch_stride + (" heads " - 1) * " #x        \
     "_head_stride + (" rows " - 1) * " #x "_row_stride + size <= " #x                             \
     "_span || batch * heads * queries == 0, "

/// Exports `name_T`, which calls `name(Attention<T>, queue)`. With `rows_outside`, the output lies
/// in memory as [batch, queries, heads, size].
// clang-format off
#define TCH_XPU_ATTENTION(name, T)                                                                 \
  TCH_XPU_KERNEL(name##_##T,                                                                       \
      "(" TCH_XPU_HEADS(q, T) TCH_XPU_HEADS(k, T) TCH_XPU_HEADS(v, T)                              \
      "out: Out<" #T ", [batch, heads, queries, size], align = 64>, rows_outside: bool,"           \
      " batch: i32, heads: i32, kv_heads: i32, queries: i32, keys: i32, size: i32, causal: bool,"  \
      " scale: f32, queue) where size == 64 || size == 128, kv_heads >= 1, keys >= 1,"             \
      TCH_XPU_HEADS_FIT(q, "heads", "queries")                                                     \
      TCH_XPU_HEADS_FIT(k, "kv_heads", "keys")                                                     \
      TCH_XPU_HEADS_FIT(v, "kv_heads", "keys")                                                     \
      "heads % kv_heads == 0, heads * size <= 8388608",                                            \
      const T* q, int64_t q_batch, int64_t q_head, int64_t q_row,                                  \
      const T* k, int64_t k_batch, int64_t k_head, int64_t k_row,                                  \
      const T* v, int64_t v_batch, int64_t v_head, int64_t v_row,                                  \
      T* out, bool rows_outside, int batch, int heads, int kv_heads, int queries, int keys,        \
      int size, bool causal, float scale, sycl::queue& queue) {                                    \
    const int64_t per_head = int64_t{queries} * size;                                              \
    const Heads<T> result{out, heads * per_head, rows_outside ? size : per_head,                   \
                          rows_outside ? heads * size : size};                                     \
    return name(Attention<T>{{q, q_batch, q_head, q_row}, {k, k_batch, k_head, k_row},             \
                             {v, v_batch, v_head, v_row}, result, batch, heads, heads / kv_heads,  \
                             queries, keys, size, causal, scale}, queue);                          \
  }
// clang-format on
