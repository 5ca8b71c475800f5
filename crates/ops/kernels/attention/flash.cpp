// Flash attention: the scores of 16 queries and 64 keys at a time, so that no matrix of all scores
// is ever stored. Sums and the softmax are in f32.
//
// The scores are computed transposed, as k * qᵀ. Each query then has a lane of its own, and its
// maximum and sum need no operation across lanes. Shared local memory turns the weights back.
//
// With heads of 128, sums and scores take 192 of the 256 registers. Larger blocks of k or v spill.
#include "problem.hpp"

namespace tch_xpu::transformer {

constexpr int item_queries = 16, step_keys = 64, items = 8;
/// One instruction takes the lanes of two keys.
constexpr int two_keys = 2 * item_queries;
/// The kind of fence that is no instruction, and only keeps the compiler from moving any across it.
constexpr uint8_t order_of_instructions = 0x80;
constexpr uint32_t slm_per_item = 2 * left_tile * sizeof(f16);

/// A row for each key of a step, with a lane for each query.
using Scores = simd<float, step_keys * item_queries>;
using PerQuery = simd<float, item_queries>;

/// A work-item's queries, and what it knows of them after the keys so far. `D` is the head size.
template <class T, int D> class Flash {
  // The group's work-items read the same keys and values, and each prefetches an eighth.
  static constexpr int shares_across = D / 32, share_rows = step_keys * shares_across / items;

  TransposedTile<T> q;
  // A block for each half of a step, so that both only move sideways.
  LeftTiles<T, 32, 16> k[2];
  RightTiles<T, 32, 16> v[2];
  Ahead<T, share_rows> k_ahead, v_ahead;
  int share_top;
  uint32_t slm;
  float scale;

  /// The greatest score, twice over, and the sum of the weights exp(score - peak), in two parts.
  simd<float, two_keys> peak = lowest, total = 0;
  /// The weighted sum of v. The tile of 8 queries i and 16 columns j is number 2 * j + i.
  simd<float, item_queries * D> sums = 0;

public:
  ESIMD_INLINE Flash(Surface<T> q, Surface<T> k, Surface<T> v, uint32_t me, float scale)
      : q{q}, k{{k}, {k}}, v{{v}, {v}}, k_ahead{k}, v_ahead{v},
        share_top(me / shares_across * share_rows), slm(me * slm_per_item), scale(scale * log2e) {
    k_ahead.move_to_col(me % shares_across * 32);
    v_ahead.move_to_col(me % shares_across * 32);
  }

  /// Takes in the keys from `first` on.
  ESIMD_INLINE void step(int first) {
    Scores scores = score(first);
    raise_peak(scores);
    add_values(first, scores);
  }

  /// The same, where each query sees only the keys below its `limit`.
  ESIMD_INLINE void masked_step(int first, simd<int, item_queries> limit) {
    Scores scores = score(first);
    simd<int, two_keys> left = limit.replicate<2>() - first;
    left.select<item_queries, 1>(item_queries) -= 1;
#pragma unroll
    for (int key = 0; key < step_keys; key += 2)
      scores.select<two_keys, 1>(key * item_queries).merge(-infinity, left <= key);
    raise_peak(scores);
    add_values(first, scores);
  }

  ESIMD_INLINE void finish(Surface<T> out) {
    rescale(esimd::inv(lower(total) + upper(total)));
#pragma unroll
    for (int tile = 0; tile < D / 8; tile++)
      store_tile(out, tile % 2 * 8, tile / 2 * 16,
                 sums.template select<sum_tile, 1>(tile * sum_tile));
  }

private:
  static ESIMD_INLINE PerQuery lower(simd<float, two_keys> both) {
    return both.select<item_queries, 1>(0);
  }
  static ESIMD_INLINE PerQuery upper(simd<float, two_keys> both) {
    return both.select<item_queries, 1>(item_queries);
  }

  /// The queries come from the cache each time: no registers are left to keep them in.
  ESIMD_INLINE Scores score(int first) {
    k_ahead.move_to_row(first + step_keys + share_top);
    k_ahead.prefetch();
    v_ahead.move_to_row(first + step_keys + share_top);
    v_ahead.prefetch();

    k[0].move_to_row(first);
    k[1].move_to_row(first + 32);
    Scores scores = 0;
#pragma unroll
    for (int col = 0; col < D; col += 16) {
      q.move_to_col(col);
      auto q_tile = q.load();
#pragma unroll
      for (int half = 0; half < 2; half++) {
        k[half].move_to_col(col);
        auto k_tiles = k[half].load();
#pragma unroll
        for (int tile = 0; tile < 4; tile++)
          multiply_add(scores, 4 * half + tile, k_tiles, tile, q_tile, 0);
      }
      // Before the scores exist, the compiler sees free registers, and would load too much ahead.
      if (col == 0)
        esimd::fence<order_of_instructions>();
    }
    return scores;
  }

  /// A new maximum shrinks all earlier weights. Most steps of a long sequence bring none.
  ESIMD_INLINE void raise_peak(Scores& scores) {
    simd<float, two_keys> highest = peak;
#pragma unroll
    for (int key = 0; key < step_keys; key += 2)
      highest = esimd::max(highest, scores.select<two_keys, 1>(key * item_queries).read());
    if (!(highest > peak).any())
      return;
    PerQuery next = esimd::max(lower(highest), upper(highest));
    PerQuery shrink = esimd::exp2((lower(peak) - next) * scale);
    peak = next.replicate<2>();
    total *= shrink.replicate<2>();
    rescale(shrink);
  }

  /// Multiplies each query's sums by its factor.
  ESIMD_INLINE void rescale(PerQuery factors) {
#pragma unroll
    for (int query = 0; query < item_queries; query += 2) {
      const simd<float, 32> two_rows = factors.replicate_vs_w_hs<2, 1, 16, 0>(query);
#pragma unroll
      for (int j = 0; j < D / 16; j++)
        sums.template select<32, 1>(2 * j * sum_tile + query * 16) *= two_rows;
    }
  }

  /// exp(score - peak) for 16 keys, as two left tiles: the first 8 queries, and the rest.
  ESIMD_INLINE simd<T, 2 * left_tile> weigh(simd<float, 16 * item_queries> scores) {
    // Each 32 bits of `pairs` hold one query's weights for an even key and the odd one after it.
    simd<T, 2 * left_tile> pairs;
    simd<T, left_tile> odd;
#pragma unroll
    for (int i = 0; i < 16 * item_queries; i += two_keys) {
      const auto weights = esimd::exp2((scores.select<two_keys, 1>(i).read() - peak) * scale);
      total += weights;
      pairs.template select<item_queries, 2>(i) = esimd::convert<T>(lower(weights));
      odd.template select<item_queries, 1>(i / 2) = esimd::convert<T>(upper(weights));
    }
    pairs.template select<left_tile, 2>(1) = odd;

    // A scatter writes each lane's 8 words side by side, and they are a row of a left tile.
    const simd<uint32_t, item_queries> rows(slm, 8 * sizeof(uint32_t));
    esimd::slm_scatter<uint32_t, 8 * item_queries, 8>(
        rows, pairs.template bit_cast_view<uint32_t>().read());
    return esimd::slm_block_load<T, 2 * left_tile>(slm);
  }

  ESIMD_INLINE void add_values(int first, Scores& scores) {
    simd<T, 2 * left_tile> weights[step_keys / 16];
#pragma unroll
    for (int i = 0; i < step_keys / 16; i++)
      weights[i] = weigh(scores.select<16 * item_queries, 1>(i * 16 * item_queries));

    v[0].move_to_row(first);
    v[1].move_to_row(first + 32);
#pragma unroll
    for (int j = 0; j < D / 16; j++)
#pragma unroll
      for (int half = 0; half < 2; half++) {
        v[half].move_to_col(16 * j);
        auto v_tiles = v[half].load();
#pragma unroll
        for (int tile = 0; tile < 2; tile++)
#pragma unroll
          for (int i = 0; i < 2; i++)
            multiply_add(sums, 2 * j + i, weights[2 * half + tile], i, v_tiles, tile);
      }
  }
};

template <class T, int D> void flash(Attention<T> p, sycl::queue& queue) {
  const sycl::range<3> all(p.batch, p.heads, div_up(p.queries, items * item_queries) * items);
  const sycl::nd_range<3> range(all, {1, 1, items});
  queue.parallel_for(range, [=](sycl::nd_item<3> item) SYCL_ESIMD_KERNEL {
    esimd::slm_init<items * slm_per_item>();
    const int batch = item.get_group(0), head = item.get_group(1), kv_head = head / p.sharing;
    const int top = item.get_global_id(2) * item_queries;
    if (top >= p.queries)
      return;
    Flash<T, D> state(p.q.surface(batch, head, p.queries, D).rows_from(top, item_queries),
                      p.k.surface(batch, kv_head, p.keys, D),
                      p.v.surface(batch, kv_head, p.keys, D), item.get_local_id(2), p.scale);

    // How many keys each query sees. Only the last steps need a mask.
    const int fewest = p.causal ? p.keys - p.queries + top + 1 : p.keys;
    const int most = std::min(fewest + item_queries - 1, p.keys);
    int first = 0;
    for (; first + step_keys <= fewest; first += step_keys)
      state.step(first);
    for (; first < most; first += step_keys)
      state.masked_step(first, esimd::min(simd<int, item_queries>(fewest, 1), most));

    state.finish(p.out.surface(batch, head, p.queries, D).rows_from(top, item_queries));
  });
}

template <class T> Status attention(Attention<T> p, sycl::queue& queue) {
  p.head_size == 64 ? flash<T, 64>(p, queue) : flash<T, 128>(p, queue);
  return ok;
}

TCH_XPU_ATTENTION(attention, f16)
TCH_XPU_ATTENTION(attention, bf16)

} // namespace tch_xpu::transformer
