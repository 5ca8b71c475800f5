// Attention for many queries, where each head's keys and values are matrices.
#include "../flash.hpp"
#include "problem.hpp"

namespace tch_xpu::transformer {

/// A source for `Flash`.
template <class T, int D> struct Matrices {
  /// Heads of 64 leave room for a longer step.
  static constexpr int step_keys = D == 64 ? 96 : 64, value_keys = 32;
  static constexpr bool evens_first = true, splits_cols = false;
  // The group's work-items read the same keys and values, and each prefetches an eighth.
  static constexpr int shares_across = D / 32, share_rows = step_keys * shares_across / items;

  /// A block for each quarter of the scores' rows, so that within a step each only moves sideways.
  LeftTiles<T, step_keys / 4, 32> k[4];
  RightTiles<T, value_keys, 32> v;
  Ahead<T, share_rows> k_ahead, v_ahead;
  int share_top, first;

  ESIMD_INLINE Matrices(Surface<T> k, Surface<T> v, uint32_t me)
      : k{{k.even_rows()}, {k.even_rows()}, {k.odd_rows()}, {k.odd_rows()}}, v{v}, k_ahead{k},
        v_ahead{v}, share_top(me / shares_across * share_rows) {
    k_ahead.move_to_col(me % shares_across * 32);
    v_ahead.move_to_col(me % shares_across * 32);
  }

  ESIMD_INLINE void move_to(int key) {
    first = key;
    k_ahead.move_to_row(first + step_keys + share_top);
    k_ahead.prefetch();
    v_ahead.move_to_row(first + step_keys + share_top);
    v_ahead.prefetch();
#pragma unroll
    for (int quarter = 0; quarter < 4; quarter++)
      k[quarter].move_to_row(first / 2 + quarter % 2 * (step_keys / 4));
  }

  ESIMD_INLINE auto keys(int quarter, int col) {
    k[quarter].move_to_col(col);
    return k[quarter].load();
  }

  ESIMD_INLINE auto values(int key, int col) {
    if (col == 0)
      v.move_to_row(first + key);
    v.move_to_col(col);
    return v.load();
  }
};

template <class T, int D> void flash(Attention<T> p, sycl::queue& queue) {
  const sycl::range<3> all(p.batch, p.heads, div_up(p.queries, items * item_queries) * items);
  const int sharing = p.heads / p.kv_heads;
  const sycl::nd_range<3> range(all, {1, 1, items});
  launch_large(queue, range, [=](sycl::nd_item<3> item) SYCL_ESIMD_FUNCTION {
    esimd::slm_init<items * slm_per_item>();
    const int batch = item.get_group(0), head = item.get_group(1), kv_head = head / sharing;
    const int top = item.get_global_id(2) * item_queries;
    if (top >= p.queries)
      return;
    const uint32_t me = item.get_local_id(2);
    Matrices<T, D> source(p.k.surface(batch, kv_head, p.keys, D),
                          p.v.surface(batch, kv_head, p.keys, D), me);
    Flash<T, D, D, Matrices<T, D>> state(
        p.q.surface(batch, head, p.queries, D).rows_from(top, item_queries), source, me,
        p.scale * log2e);

    // How many keys each query sees. Only the last steps need a mask.
    const int fewest = p.causal ? p.keys - p.queries + top + 1 : p.keys;
    const int most = std::min(fewest + item_queries - 1, p.keys);
    constexpr int step_keys = Matrices<T, D>::step_keys;
    const int unmasked = fewest / step_keys * step_keys;
    for (int first = 0; first < unmasked; first += step_keys)
      state.step(first);
    for (int first = unmasked; first < most; first += step_keys)
      state.masked_step(first, esimd::min(simd<int, item_queries>(fewest, 1), most), p.keys);

    state.finish(p.out.surface(batch, head, p.queries, D).rows_from(top, item_queries), 0, 1);
  });
}

template <class T> void prefill(Attention<T> p, sycl::queue& queue) {
  p.head_size == 64 ? flash<T, 64>(p, queue) : flash<T, 128>(p, queue);
}
template void prefill(Attention<f16>, sycl::queue&);
template void prefill(Attention<bf16>, sycl::queue&);

} // namespace tch_xpu::transformer
