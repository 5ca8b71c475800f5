// Flash attention: the scores of 16 queries and one step of keys at a time, so that no matrix of
// all scores is ever stored. Sums and the softmax are in f32.
//
// The scores are computed transposed, as k * qᵀ. Each query then has a lane of its own, and its
// maximum and sum need no operation across lanes. Shared local memory turns the weights back.
#pragma once

#include "tiles.hpp"

namespace tch_xpu::transformer {

constexpr int item_queries = 16, items = 8;
/// One instruction takes the lanes of two keys.
constexpr int two_keys = 2 * item_queries;
constexpr uint32_t slm_per_item = 2 * left_tile * sizeof(f16);

using PerQuery = simd<float, item_queries>;

/// A work-item's queries, and what it knows of them after the keys so far. `D` is the head size, of
/// which it gives `Cols` columns. Of the 256 registers, the sums take `Cols`, and each key's scores
/// one.
///
/// `Source` has the `step_keys` of a step, which `move_to` starts. For 32 columns, `keys` gives a
/// quarter of the step as left tiles, and `values` gives `value_keys` keys as right tiles.
/// - `evens_first`: a step has its even keys, and then its odd ones. `dpas` wants the weights of
///   neighbouring keys interleaved, and in that order whole tiles interleave, not single rows.
/// - `splits_cols`: the tiles of values have the even columns, and then the odd ones.
template <class T, int D, int Cols, class Source> class Flash {
  static constexpr int step_keys = Source::step_keys;
  static constexpr bool keeps_queries = D == 64;
  /// A row for each key of a step, with a lane for each query.
  using Scores = simd<float, step_keys * item_queries>;
  static constexpr int half_step = step_keys / 2, quarter_step = step_keys / 4;

  TransposedTile<T> q;
  Source& source;
  uint32_t slm;
  float scale;

  /// A right tile for each 16 columns.
  simd<T, item_queries*(keeps_queries ? D : 32)> queries;
  /// The greatest score, twice over.
  simd<float, two_keys> peak = lowest;
  /// The sum of the weights exp(score - peak).
  PerQuery total = 0;
  /// The weighted sum of v. The tile of 8 queries i and 16 columns j is number 2 * j + i.
  simd<float, item_queries * Cols> sums = 0;

public:
  /// `scale` is to base 2.
  ESIMD_INLINE Flash(Surface<T> q, Source& source, uint32_t me, float scale)
      : q{q}, source(source), slm(me * slm_per_item), scale(scale) {
    if (keeps_queries)
      load_queries<D>(0);
  }

  /// Takes in the keys from `first` on.
  ESIMD_INLINE void step(int first) {
    Scores scores = score(first);
    raise_peak(scores);
    add_values(scores);
  }

  /// The same, where each query sees only the `window` keys below its `limit`.
  ESIMD_INLINE void masked_step(int first, simd<int, item_queries> limit, uint32_t window) {
    Scores scores = score(first);
    // How far the step's first key is before the last that is seen. The second row's key is later.
    simd<int, two_keys> before = limit.replicate<2>() - (first + 1);
    before.select<item_queries, 1>(item_queries) -= Source::evens_first ? 2 : 1;
#pragma unroll
    for (int row = 0; row < step_keys; row += 2) {
      const int key = Source::evens_first ? row % half_step * 2 + row / half_step : row;
      scores.template select<two_keys, 1>(row * item_queries)
          .merge(-infinity, simd<uint32_t, two_keys>(before - key) >= window);
    }
    raise_peak(scores);
    add_values(scores);
  }

  /// Stores the result, times `factor`, from the column `left` on. With no keys, it is 0.
  ESIMD_INLINE void finish(Surface<T> out, int left, float factor) {
    total.merge(1.0f, total == 0.0f);
    rescale(esimd::inv(total) * factor);
#pragma unroll
    for (int tile = 0; tile < Cols / 8; tile++) {
      simd<float, sum_tile> own = sums.template select<sum_tile, 1>(tile * sum_tile);
      if constexpr (Source::splits_cols) {
#pragma unroll
        for (int odd = 0; odd < 2; odd++) {
          simd<float, sum_tile> half =
              sums.template select<sum_tile, 1>((tile / 4 * 4 + 2 * odd + tile % 2) * sum_tile);
          own.select<sum_tile / 2, 2>(odd) = half.replicate_vs_w<8, 16, 8>(tile / 2 % 2 * 8);
        }
      }
      store_tile(out, tile % 2 * 8, left + tile / 2 * 16, own);
    }
  }

private:
  template <int Count> ESIMD_INLINE void load_queries(int left) {
#pragma unroll
    for (int col = 0; col < Count; col += 16) {
      q.move_to_col(left + col);
      queries.template select<right_tile, 1>(col * item_queries) = q.load();
    }
  }

  ESIMD_INLINE Scores score(int first) {
    source.move_to(first);
    Scores scores = 0;
#pragma unroll
    for (int col = 0; col < D; col += 32) {
      if (!keeps_queries)
        load_queries<32>(col);
#pragma unroll
      for (int quarter = 0; quarter < 4; quarter++) {
        auto k_tiles = source.keys(quarter, col);
        constexpr int down = quarter_step / 8;
#pragma unroll
        for (int tile = 0; tile < 2 * down; tile++)
          multiply_add(scores, quarter * down + tile % down, k_tiles, tile, queries,
                       (keeps_queries ? col / 16 : 0) + tile / down);
        // Before the scores exist, the compiler sees free registers, and would load too much ahead.
        if (col == 0 && quarter % 2 == 1)
          keep_order();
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
      for (int j = 0; j < Cols / 16; j++)
        sums.template select<32, 1>(2 * j * sum_tile + query * 16) *= two_rows;
    }
  }

  /// exp(score - peak) for the 16 keys from `key` on, as two left tiles of 8 queries.
  ESIMD_INLINE simd<T, 2 * left_tile> weigh(Scores& scores, int key) {
    // A right tile: each 32 bits hold one query's weights for an even key and the next.
    simd<T, right_tile> weights;
    if constexpr (Source::evens_first) {
#pragma unroll
      for (int odd = 0; odd < 2; odd++) {
        const int row = odd * half_step + key / 2;
        const simd<float, sum_tile> tile = scores.template select<sum_tile, 1>(row * item_queries);
        weights.template select<sum_tile, 2>(odd) =
            esimd::convert<T>(esimd::exp2((tile - peak.replicate<4>()) * scale));
      }
    } else {
      simd<T, right_tile + two_keys> pairs;
#pragma unroll
      for (int at = 0; at < right_tile; at += two_keys) {
        const simd<float, two_keys> both =
            scores.template select<two_keys, 1>(key * item_queries + at);
        simd<float, two_keys> exact = esimd::exp2((both - peak) * scale);
        if constexpr (std::is_same_v<T, bf16>) {
#pragma unroll
          for (int odd = 0; odd < 2; odd++)
            pairs.template select<16, 2>(at + odd) =
                esimd::convert<T>(exact.select<16, 1>(16 * odd).read());
        } else {
          // An f16 can be rounded only into an even place. So the second key lands in the next row.
          pairs.template select<two_keys, 2>(at) = esimd::convert<T>(exact);
          auto bits = pairs.template bit_cast_view<uint16_t>();
          bits.template select<16, 2>(at + 1) = bits.template select<16, 2>(at + two_keys).read();
        }
      }
      weights = pairs.template select<right_tile, 1>(0);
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

  ESIMD_INLINE void add_values(Scores& scores) {
    simd<T, 2 * left_tile> weights[step_keys / 16];
#pragma unroll
    for (int i = 0; i < step_keys / 16; i++)
      weights[i] = weigh(scores, 16 * i);
    constexpr int down = Source::value_keys / 16;
#pragma unroll
    for (int key = 0; key < step_keys; key += Source::value_keys) {
#pragma unroll
      for (int col = 0; col < Cols; col += 32) {
        auto v_tiles = source.values(key, col);
#pragma unroll
        for (int tile = 0; tile < 2 * down; tile++)
#pragma unroll
          for (int i = 0; i < 2; i++)
            multiply_add(sums, 2 * (col / 16 + tile / down) + i, weights[key / 16 + tile % down], i,
                         v_tiles, tile);
      }
    }
  }
};

} // namespace tch_xpu::transformer
