// Flash attention: the scores of 16 queries and one step of keys at a time, so that no matrix of
// all scores is ever stored. Sums and the softmax are in f32.
//
// The scores are computed transposed, as k * qᵀ. Each query then has a lane of its own, and its
// maximum and sum need no operation across lanes. Shared local memory turns the weights back.
//
// A step takes its even keys first, and then its odd ones. `dpas` wants the weights of neighbouring
// keys interleaved, and in that order whole tiles interleave, not single rows.
#include "problem.hpp"

namespace tch_xpu::transformer {

constexpr int item_queries = 16, items = 8;
/// One instruction takes the lanes of two keys.
constexpr int two_keys = 2 * item_queries;
/// The kind of fence that is no instruction, and only keeps the compiler from moving any across it.
constexpr uint8_t order_of_instructions = 0x80;
constexpr uint32_t slm_per_item = 2 * left_tile * sizeof(f16);

using PerQuery = simd<float, item_queries>;

/// A work-item's queries, and what it knows of them after the keys so far. `D` is the head size.
template <class T, int D> class Flash {
public:
  /// Of the 256 registers, the sums take `D` and each key's scores one. Heads of 64 leave room for
  /// a longer step, and to keep the queries.
  static constexpr int step_keys = D == 64 ? 96 : 64;
  static constexpr bool keeps_queries = D == 64;

private:
  /// A row for each even key of a step and then for each odd one, with a lane for each query.
  using Scores = simd<float, step_keys * item_queries>;
  static constexpr int half_step = step_keys / 2, quarter_step = step_keys / 4;
  // The group's work-items read the same keys and values, and each prefetches an eighth.
  static constexpr int shares_across = D / 32, share_rows = step_keys * shares_across / items;

  TransposedTile<T> q;
  /// A block for each quarter of the scores' rows, so that within a step each only moves sideways.
  LeftTiles<T, quarter_step, 32> k[4];
  RightTiles<T, 32, 32> v;
  Ahead<T, share_rows> k_ahead, v_ahead;
  int share_top;
  uint32_t slm;
  float scale;

  /// A right tile for each 16 columns.
  simd<T, item_queries * D> queries;
  /// The greatest score, twice over.
  simd<float, two_keys> peak = lowest;
  /// The sum of the weights exp(score - peak).
  PerQuery total = 0;
  /// The weighted sum of v. The tile of 8 queries i and 16 columns j is number 2 * j + i.
  simd<float, item_queries * D> sums = 0;

public:
  ESIMD_INLINE Flash(Surface<T> q, Surface<T> k, Surface<T> v, uint32_t me, float scale)
      : q{q}, k{{k.even_rows()}, {k.even_rows()}, {k.odd_rows()}, {k.odd_rows()}}, v{v}, k_ahead{k},
        v_ahead{v}, share_top(me / shares_across * share_rows), slm(me * slm_per_item),
        scale(scale * log2e) {
    k_ahead.move_to_col(me % shares_across * 32);
    v_ahead.move_to_col(me % shares_across * 32);
    if (keeps_queries)
      load_queries<D>(0);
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
    // The second of two rows is two keys further on.
    simd<int, two_keys> left = limit.replicate<2>() - first;
    left.select<item_queries, 1>(item_queries) -= 2;
#pragma unroll
    for (int row = 0; row < step_keys; row += 2) {
      const int key = row % half_step * 2 + row / half_step;
      scores.template select<two_keys, 1>(row * item_queries).merge(-infinity, left <= key);
    }
    raise_peak(scores);
    add_values(first, scores);
  }

  ESIMD_INLINE void finish(Surface<T> out) {
    rescale(esimd::inv(total));
#pragma unroll
    for (int tile = 0; tile < D / 8; tile++)
      store_tile(out, tile % 2 * 8, tile / 2 * 16,
                 sums.template select<sum_tile, 1>(tile * sum_tile));
  }

private:
  template <int Cols> ESIMD_INLINE void load_queries(int left) {
#pragma unroll
    for (int col = left; col < left + Cols; col += 16) {
      q.move_to_col(col);
      queries.template select<right_tile, 1>(col * item_queries) = q.load();
    }
  }

  ESIMD_INLINE Scores score(int first) {
    k_ahead.move_to_row(first + step_keys + share_top);
    k_ahead.prefetch();
    v_ahead.move_to_row(first + step_keys + share_top);
    v_ahead.prefetch();

#pragma unroll
    for (int quarter = 0; quarter < 4; quarter++)
      k[quarter].move_to_row(first / 2 + quarter % 2 * quarter_step);
    Scores scores = 0;
#pragma unroll
    for (int col = 0; col < D; col += 32) {
      if (!keeps_queries)
        load_queries<32>(col);
#pragma unroll
      for (int quarter = 0; quarter < 4; quarter++) {
        k[quarter].move_to_col(col);
        auto k_tiles = k[quarter].load();
        constexpr int down = quarter_step / 8;
#pragma unroll
        for (int tile = 0; tile < 2 * down; tile++)
          multiply_add(scores, quarter * down + tile % down, k_tiles, tile, queries,
                       col / 16 + tile / down);
        // Before the scores exist, the compiler sees free registers, and would load too much ahead.
        if (col == 0 && quarter % 2 == 1)
          esimd::fence<order_of_instructions>();
      }
    }
    return scores;
  }

  /// A new maximum shrinks all earlier weights. Most steps of a long sequence bring none.
  ESIMD_INLINE void raise_peak(Scores& scores) {
    simd<float, two_keys> highest = peak;
#pragma unroll
    for (int row = 0; row < step_keys; row += 2)
      highest = esimd::max(highest, scores.template select<two_keys, 1>(row * item_queries).read());
    if (!(highest > peak).any())
      return;
    PerQuery next = esimd::max(highest.select<item_queries, 1>(0).read(),
                               highest.select<item_queries, 1>(item_queries).read());
    const PerQuery shrink = esimd::exp2((peak.select<item_queries, 1>(0).read() - next) * scale);
    peak = next.replicate<2>();
    total *= shrink;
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

  /// exp(score - peak) for the 16 keys from `key` on, as two left tiles of 8 queries.
  ESIMD_INLINE simd<T, 2 * left_tile> weigh(Scores& scores, int key) {
    // A right tile: each 32 bits hold one query's weights for an even key and the next.
    simd<T, right_tile> weights;
#pragma unroll
    for (int odd = 0; odd < 2; odd++) {
      const int row = odd * half_step + key / 2;
      const simd<float, sum_tile> tile = scores.template select<sum_tile, 1>(row * item_queries);
      weights.template select<sum_tile, 2>(odd) =
          esimd::convert<T>(esimd::exp2((tile - peak.replicate<4>()) * scale));
    }
    // A single row of ones sums them as they were rounded, so that their shares add up to 1.
    const simd<T, 16> ones = simd<float, 16>(1);
    total = esimd::xmx::dpas<8, 1, float>(total, weights, ones);

    // A scatter writes each lane's 8 words side by side, and they are a row of a left tile.
    const simd<uint32_t, item_queries> rows(slm, 8 * sizeof(uint32_t));
    esimd::slm_scatter<uint32_t, 8 * item_queries, 8>(
        rows, weights.template bit_cast_view<uint32_t>().read());
    return esimd::slm_block_load<T, 2 * left_tile>(slm);
  }

  ESIMD_INLINE void add_values(int first, Scores& scores) {
    simd<T, 2 * left_tile> weights[step_keys / 16];
#pragma unroll
    for (int i = 0; i < step_keys / 16; i++)
      weights[i] = weigh(scores, 16 * i);
#pragma unroll
    for (int key = 0; key < step_keys; key += 32) {
      v.move_to_row(first + key);
#pragma unroll
      for (int col = 0; col < D; col += 32) {
        v.move_to_col(col);
        auto v_tiles = v.load();
#pragma unroll
        for (int tile = 0; tile < 4; tile++)
#pragma unroll
          for (int i = 0; i < 2; i++)
            multiply_add(sums, 2 * (col / 16 + tile / 2) + i, weights[key / 16 + tile % 2], i,
                         v_tiles, tile);
      }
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
    constexpr int step_keys = Flash<T, D>::step_keys;
    const int unmasked = fewest / step_keys * step_keys;
    for (int first = 0; first < unmasked; first += step_keys)
      state.step(first);
    for (int first = unmasked; first < most; first += step_keys)
      state.masked_step(first, esimd::min(simd<int, item_queries>(fewest, 1), most));

    state.finish(p.out.surface(batch, head, p.queries, D).rows_from(top, item_queries));
  });
}

template <class T> Status attention(Attention<T> p, sycl::queue& queue) {
  p.head_size == 64 ? flash<T, 64>(p, queue) : flash<T, 128>(p, queue);
  return ok;
}

TCH_XPU_ATTENTION(attention)

} // namespace tch_xpu::transformer
