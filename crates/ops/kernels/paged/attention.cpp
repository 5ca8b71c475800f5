// Causal attention for a batch of sequences of any lengths, over a cache in vLLM's layout.
//
// `decode.hpp` takes the sequences with one query, and the kernel here takes the others.
#include "../decode.hpp"
#include "sources.hpp"

namespace tch_xpu::transformer {

constexpr int group_queries = items * item_queries;

/// Sequence `i` has the groups from `start(i) / group_queries + i` on, which are enough for it.
ESIMD_INLINE int sequence_of(Tables tables, int group) {
  int low = 0, high = tables.sequences;
  while (low < high) {
    const int middle = low + (high - low + 1) / 2;
    if (tables.start(middle) / group_queries + middle <= group)
      low = middle;
    else
      high = middle - 1;
  }
  return low;
}

template <class T, class E, int D> void prefill(Paged<T, E> p, sycl::queue& queue) {
  // The sums of a larger head would take all registers, so its halves each score the keys.
  constexpr int cols = std::min(D, 128), parts = D / cols;
  using Source = std::conditional_t<sizeof(E) == 1, Staged<T, D, cols>, Direct<T, D, cols>>;
  constexpr int step = Source::step_keys;
  const size_t groups = p.tables.tokens / group_queries + p.tables.sequences + 1;
  const sycl::nd_range<2> range(sycl::range<2>(p.heads * parts, groups * items), {1, items});
  launch_large(queue, range, [=](sycl::nd_item<2> item) SYCL_ESIMD_FUNCTION {
    esimd::slm_init<Source::slm_bytes>();
    const int head = item.get_group(0) / parts, left = item.get_group(0) % parts * cols;
    const int me = item.get_local_id(1), group = item.get_group(1);
    Sequence sequence = p.tables[sequence_of(p.tables, group)];
    const int own = group - sequence.first_token / group_queries - sequence.index;
    const int top = own * group_queries + me * item_queries;
    // The queries whose keys this work-item steps through.
    const int from = Source::is_shared ? own * group_queries : top;
    const int count =
        std::min(sequence.queries - from, Source::is_shared ? group_queries : item_queries);
    if (own < 0 || count <= 0 || (sequence.queries == 1 && sequence.index < p.tables.sequences))
      return;

    // The first of them sees keys below `fewest`, and the last below `most`. No page is touched
    // that has none of their keys, since it may have been freed.
    const int fewest = std::max(sequence.keys - sequence.queries + from + 1, 0);
    const int most = sequence.keys = sequence.keys ? fewest + count - 1 : 0;
    int key = std::max(fewest - p.window, 0) & -page_keys;
    const int kv_head = uint32_t(head) / uint32_t(p.sharing);
    Source source({p.tables, sequence, {p.k, kv_head, D}, {p.v, kv_head, D}, left, me});
    if (top >= sequence.queries) {
      for (; Source::is_shared && key < most; key += step)
        source.move_to(key);
      return;
    }
    const auto rows = [&](auto of) SYCL_ESIMD_FUNCTION {
      return Surface<T>{of.row(sequence.first_token + top, head),
                        std::min(sequence.queries - top, item_queries), D, of.token_stride};
    };
    Flash<T, D, cols, Source> state(rows(p.q), source, me, p.scale);
    for (; key < most; key += step) {
      if constexpr (!Source::is_shared)
        for (; key >= most - p.window && key + step <= fewest; key += step)
          state.step(key);
      const simd<int, item_queries> limit(fewest + top - from, 1);
      if (key < most)
        state.masked_step(key, esimd::min(limit, most), p.window);
    }
    state.finish(rows(p.out), left, p.tables.is_wrong(sequence) ? not_a_number : p.out_scale);
  });
}

template <class T, class E>
Status paged_attention(Tokens<const T> q, Cache<E> k, const E* value_cache, const int* block_table,
                       const int* query_starts, const int* lengths, T* out, float* sums,
                       float* softmaxes, int tokens, int heads, int kv_heads, int size,
                       int sequences, int columns, int blocks, int block_size, float scale,
                       int window, float k_scale, float v_scale, sycl::queue& queue) {
  if constexpr (sizeof(E) == 2 && !std::is_same_v<T, E>) {
    return fail("wanted a cache of the queries' dtype, or of f8e4m3fn");
  } else {
    constexpr float unit = sizeof(E) == 1 ? 256 : 1;
    scale = scale == 0 ? 1 / std::sqrt(float(size)) : scale;
    for (const float it : {scale, scale * k_scale, v_scale})
      if (!(it >= 1e-30f && it <= 1e30f))
        return fail("wanted scales from 1e-30 to 1e30");
    const Paged<T, E> p{q,
                        {out, int64_t{heads} * size, size},
                        k,
                        {value_cache, k.block_stride, k.row_stride, k.head_stride},
                        {block_table, query_starts, lengths, sequences, columns, tokens, blocks,
                         block_size, uint32_t(div_up(1U << 31, block_size / page_keys))},
                        heads,
                        heads / kv_heads,
                        size,
                        window ? window : INT32_MAX,
                        scale * k_scale * unit * log2e,
                        v_scale * unit};
    decoding::decode(p, sums, softmaxes, queue);
    (size == 64    ? prefill<T, E, 64>
     : size == 96  ? prefill<T, E, 96>
     : size == 128 ? prefill<T, E, 128>
                   : prefill<T, E, 256>)(p, queue);
    return ok;
  }
}

// clang-format off
#define CACHE(name)                                                                                \
  #name ": In<E, [blocks, block_size, kv_heads, size], align = 64,"                                \
  " strides = [block_stride, row_stride, kv_head_stride, 1]>, "
// Each page is a surface, which may begin 32 bytes before a head.
TCH_XPU_TEMPLATE(paged_attention, "<T: f16 | bf16, E: f16 | bf16 | f8e4m3fn>("
    "q_layout: { query: In<T, [tokens, heads, size], align = 64,"
    " strides = [token_stride, head_stride, 1]>, token_stride: i64, head_stride: i64 }, "
    "k_layout: { " CACHE(key_cache) "block_stride: i64, row_stride: i64, kv_head_stride: i64 }, "
    CACHE(value_cache)
    "block_table: In<i32, [sequences, columns], align = 4>,"
    " query_starts: In<i32, [sequences + 1], align = 4>, lengths: In<i32, [sequences], align = 4>,"
    " out: Out<T, [tokens, heads, size], align = 64>, " TCH_XPU_DECODE_SCRATCH("sequences")
    "tokens: i32, heads: i32, kv_heads: i32, size: i32, sequences: i32, columns: i32, blocks: i32,"
    " block_size: i32, scale: f32 = 0.0, window: i32 = 0, k_scale: f32 = 1.0, v_scale: f32 = 1.0,"
    " queue) where size == 64 || size == 96 || size == 128 || size == 256, kv_heads >= 1,"
    " heads % kv_heads == 0, heads * size <= 4194304, block_size % 16 == 0, block_size >= 16,"
    " blocks >= 1, sequences >= 1, columns >= 1, columns * block_size <= 16777216,"
    " tokens + 128 * sequences <= 1073741824, window >= 0, head_stride % 32 == 0,"
    " token_stride % 32 == 0, token_stride >= size, token_stride <= 4194304,"
    " block_stride % 64 == 0, kv_head_stride % 32 == 0, row_stride % 32 == 0, row_stride >= size,"
    " row_stride <= 4194304, block_size <= 32768, block_size * row_stride <= 2147483647,"
    " kv_head_stride % 64 == 0 || row_stride >= size + 32 || kv_heads == 1")
// clang-format on

} // namespace tch_xpu::transformer
