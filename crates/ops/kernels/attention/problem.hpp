// The arguments of an attention kernel, and their signature.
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

// clang-format off
#define TCH_XPU_HEADS(x, access, heads, rows)                                                      \
  #x "_heads: { " #x ": " access "<T, [batch, " heads ", " rows ", size], align = 64,"             \
  " strides = [" #x "_batch_stride, " #x "_head_stride, " #x "_row_stride, 1]>, "                  \
  #x "_batch_stride: i64, " #x "_head_stride: i64, " #x "_row_stride: i64 }, "

// Each head is a 2-D surface of less than 4 GiB, as are its even and its odd rows.
#define TCH_XPU_HEADS_FIT(x, rows)                                                                 \
  ", " #x "_batch_stride % 32 == 0, " #x "_head_stride % 32 == 0, " #x "_row_stride % 32 == 0, "   \
  #x "_row_stride >= size, " #x "_row_stride <= 4194304, " rows " <= 16777216, "                   \
  rows " * " #x "_row_stride <= 2147483647"

/// Exports the template `name(Attention<T>, queue)`.
#define TCH_XPU_ATTENTION(name)                                                                    \
  TCH_XPU_TEMPLATE(name, "<T: f16 | bf16>(problem: { "                                             \
      TCH_XPU_HEADS(q, "In", "heads", "queries") TCH_XPU_HEADS(k, "In", "kv_heads", "keys")        \
      TCH_XPU_HEADS(v, "In", "kv_heads", "keys")                                                   \
      TCH_XPU_HEADS(out, "Out", "kv_heads * sharing", "queries")                                   \
      "batch: i32, heads: i32, sharing: i32, queries: i32, keys: i32, size: i32, causal: bool,"    \
      " scale: f32 }, queue) where size == 64 || size == 128, keys >= 1,"                          \
      " heads == kv_heads * sharing, heads * size <= 8388608"                                      \
      TCH_XPU_HEADS_FIT(q, "queries") TCH_XPU_HEADS_FIT(k, "keys") TCH_XPU_HEADS_FIT(v, "keys")    \
      TCH_XPU_HEADS_FIT(out, "queries"))
// clang-format on
