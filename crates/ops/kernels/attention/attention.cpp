// The dispatcher of attention. For one query, each sequence is taken as one block of a paged cache.
#include "../decode.hpp"
#include "problem.hpp"

namespace tch_xpu::transformer {

template <class T>
Status attention(Attention<T> p, float* sums, float* softmaxes, sycl::queue& queue) {
  if (!(p.scale >= 1e-30f && p.scale <= 1e30f))
    return fail("wanted a scale from 1e-30 to 1e30");
  if (p.causal && p.queries > p.keys)
    return fail("wanted no more queries than keys under a causal mask");
  if (p.queries != 1)
    return prefill(p, queue), ok;
  const auto cache = [](Heads<const T> it) {
    return Cache<T>{it.first, it.batch_stride, it.row_stride, it.head_stride};
  };
  const Paged<T, T> paged{{p.q.first, p.q.batch_stride, p.q.head_stride},
                          {p.out.first, p.out.batch_stride, p.out.head_stride},
                          cache(p.k),
                          cache(p.v),
                          {.sequences = p.batch, .columns = 1, .block_keys = p.keys},
                          p.heads,
                          p.heads / p.kv_heads,
                          p.head_size,
                          p.keys,
                          p.scale * log2e,
                          1};
  decoding::decode(paged, sums, softmaxes, queue);
  return ok;
}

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

// Only one query needs scratch, and 2 / (queries + 1) is 0 for more.
TCH_XPU_TEMPLATE(attention, "<T: f16 | bf16>(problem: { "
    TCH_XPU_HEADS(q, "In", "heads", "queries") TCH_XPU_HEADS(k, "In", "kv_heads", "keys")
    TCH_XPU_HEADS(v, "In", "kv_heads", "keys")
    TCH_XPU_HEADS(out, "Out", "heads", "queries")
    "batch: i32, heads: i32, kv_heads: i32, queries: i32, keys: i32, size: i32, causal: bool,"
    " scale: f32 }, " TCH_XPU_DECODE_SCRATCH("2 / (queries + 1) * batch")
    "queue) where size == 64 || size == 128, keys >= 1,"
    " kv_heads >= 1, heads % kv_heads == 0, heads * size <= 8388608"
    TCH_XPU_HEADS_FIT(q, "queries") TCH_XPU_HEADS_FIT(k, "keys") TCH_XPU_HEADS_FIT(v, "keys")
    TCH_XPU_HEADS_FIT(out, "queries"))
// clang-format on

} // namespace tch_xpu::transformer
