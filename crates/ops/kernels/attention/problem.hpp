// The arguments of attention over keys and values that lie in order.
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

/// out = softmax(q * kᵀ * scale) * v for each head. Successive query heads share one of k and v.
template <class T> struct Attention {
  Heads<const T> q, k, v;
  Heads<T> out;
  int batch, heads, kv_heads, queries, keys, head_size;
  /// Whether the queries are the last of the keys' positions, and each sees none after its own.
  bool causal;
  float scale;
};

/// For many queries, with no memory but the result.
template <class T> void prefill(Attention<T> p, sycl::queue& queue);

} // namespace tch_xpu::transformer
