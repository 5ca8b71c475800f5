// Attention for one new position over a cache of keys and values. Memory sets the pace, so the
// queries that share a head of the cache read it together, and the keys are split among many
// groups.
//
// A group has a work-item for each 32 columns of a head. In a round, each weighs 32 keys for all
// queries, and then adds up its columns of the values of all the round's keys. A second kernel
// merges the splits.
#pragma once

#include "pages.hpp"

// A signature's scratch for `decode`, which has room for its most splits.
// clang-format off
#define TCH_XPU_SPLITS(sequences) sequences " * heads * (65536 / (" sequences " * kv_heads * size + 1) + 1)"
#define TCH_XPU_DECODE_SCRATCH(sequences)                                                          \
  "sums: Scratch<f32, [" TCH_XPU_SPLITS(sequences) ", size]>,"                                     \
  " softmaxes: Scratch<f32, [" TCH_XPU_SPLITS(sequences) ", 2]>, "
// clang-format on

namespace tch_xpu::transformer::decoding {

/// The queries of a group, and the keys and the columns of a work-item.
constexpr int band = 8, run = 32;

using PerQuery = simd<float, band>;
/// Two tiles side by side: a row for each query, and 32 lanes for keys or for columns.
using Pair = simd<float, band * run>;

/// Each query's number in the lanes of its rows of a `Pair`.
ESIMD_INLINE Pair spread(PerQuery each) {
  return each.replicate_vs_w_hs<band, 1, 16, 0>(0).replicate<2>();
}

ESIMD_INLINE simd<float, run> row_of(Pair& pair, int query) {
  return pair.replicate_vs_w<2, sum_tile, 16>(16 * query);
}

/// What the splits leave for each head of the queries.
struct Splits {
  /// [heads, size / 32, most, 32]: the sums of the values, weighted by exp(score - peak).
  float* sums;
  /// [heads, most, 2]: the greatest score, and the sum of the weights.
  float* softmaxes;
  int most;
};

/// How the keys that a sequence's query sees are split. `first` starts the page of the `earliest`.
struct Split {
  int earliest, first, keys, count;

  ESIMD_INLINE Split(const Sequence& of, int window, uint32_t round, uint32_t most)
      : earliest(std::max(of.keys - window, 0)), first(earliest & -page_keys) {
    const uint32_t last = std::max(of.keys - first - 1, 0);
    keys = (last / round / most + 1) * round;
    count = last / uint32_t(keys) + 1;
  }
};

/// A work-item's part of shared local memory. Rounds take turns with two sets of weights, so that
/// they need one barrier each.
struct Layout {
  static constexpr uint32_t tiles_bytes = band * run * sizeof(f16);
  static constexpr uint32_t set_bytes = tiles_bytes + 2 * band * sizeof(float);
  static constexpr uint32_t bytes = tiles_bytes + 2 * set_bytes;

  static constexpr uint32_t queries(int item) { return item * bytes; }
  static constexpr uint32_t weights(int item, int set) {
    return queries(item) + tiles_bytes + set * set_bytes;
  }
  static constexpr uint32_t softmax(int item, int set) { return weights(item, set) + tiles_bytes; }
};

/// The scores of the 32 keys of `pages`.
template <class T, class E, class Slm>
ESIMD_INLINE Pair score(Head<E> head, Pages<2> pages, Ends<2> ends, int size, Slm slm) {
  // Keys of 8 bits take two runs at a time, for as many bytes in flight.
  constexpr int runs = Head<E>::packing, words = run / runs;
  TransposedTile<uint16_t> k[2] = {{head.any_page()}, {head.any_page()}};
  const simd<uint64_t, 2> starts = head.offsets(pages) + head.first;
#pragma unroll
  for (int page = 0; page < 2; page++) {
    k[page].move_to_start(starts[page]);
    ends.cut(k[page], page);
  }
  Pair scores = 0;
  for (int col = 0; col < size; col += runs * run) {
    simd<uint16_t, 2 * right_tile> raw[2];
#pragma unroll
    for (int tile = 0; tile < 4; tile++) {
      k[tile / 2].move_to_col(head.left + col / runs + tile % 2 * 16);
      raw[tile / 2].select<right_tile, 1>(tile % 2 * right_tile) = k[tile / 2].load();
    }
    keep_order();
#pragma unroll
    for (int i = 0; i < runs; i++) {
      // Past the head, the surface gives zeros.
      auto q = esimd::block_load<T, band * run>(
          slm, Layout::queries(std::min(col / run + i, size / run - 1)));
#pragma unroll
      for (int page = 0; page < 2; page++) {
        auto k_tiles = two_tiles<T>(raw[page].select<16 * words, 1>(16 * words * i).read());
        multiply_add(scores, page, q, 0, k_tiles, 0);
        multiply_add(scores, page, q, 1, k_tiles, 1);
      }
    }
  }
  return scores;
}

/// Leaves their weights in SLM, with their own peaks and totals. The lanes `from` to `to` count.
template <class T, class Slm>
ESIMD_INLINE void weigh(Pair scores, int from, int to, float scale, Slm slm, int me, int set) {
  if (from > 0 || to < run) {
#pragma unroll
    for (int row = 0; row < 2 * band; row++) {
      const simd<int, 16> lane(row / band * 16, 1);
      scores.select<16, 1>(16 * row).merge(-infinity, (lane < from) | (lane >= to));
    }
  }
  simd<float, 2 * band> softmax;
#pragma unroll
  for (int query = 0; query < band; query++)
    softmax[query] = std::max(lowest, max_of(row_of(scores, query)));
  // The scale multiplies only differences from the peak, which may overflow to -infinity with no
  // harm.
  const simd<T, band * run> weights =
      esimd::exp2((scores - spread(softmax.select<band, 1>(0))) * scale);
  // They are summed as they were rounded, so that their shares add up to 1.
  scores = weights;
#pragma unroll
  for (int query = 0; query < band; query++)
    softmax[band + query] = sum_of(row_of(scores, query));
  esimd::block_store(slm, Layout::weights(me, set), weights);
  esimd::block_store(slm, Layout::softmax(me, set), softmax);
}

/// A work-item's columns, after the keys so far.
struct Sums {
  PerQuery peak = lowest, total = 0;
  Pair values = 0;

  ESIMD_INLINE void add(Pair more, simd<float, 2 * band> softmax, float scale) {
    const PerQuery theirs = softmax.select<band, 1>(0), next = esimd::max(peak, theirs);
    const PerQuery shrink = esimd::exp2((peak - next) * scale);
    const PerQuery share = esimd::exp2((theirs - next) * scale);
    total = total * shrink + softmax.select<band, 1>(band).read() * share;
    values = values * spread(shrink) + more * spread(share);
    peak = next;
  }
};

/// Adds the work-item's columns of the values of a round, which has the keys `first` to `end`.
template <class T, class E, class Slm>
ESIMD_INLINE void add_values(Sums& sums, Paged<T, E> p, Sequence& sequence, Head<E> head, int first,
                             int end, Slm slm, int me, int set) {
  constexpr int runs = Head<E>::packing, words = run / runs;
  RightTiles<uint16_t, page_keys, words> v{head.any_page()};
  v.move_to_col(head.left + me * words);
  for (int key = first; key < end; key += runs * run) {
    const auto starts = head.offsets(Pages<2 * runs>::of_any(p.tables, sequence, key)) + head.first;
    const Ends<2 * runs> ends(key, end);
    simd<uint16_t, page_keys * words> raw[2 * runs];
#pragma unroll
    for (int page = 0; page < 2 * runs; page++) {
      v.move_to_start(starts[page]);
      ends.cut(v, page);
      raw[page] = v.load();
    }
    keep_order();
#pragma unroll
    for (int i = 0; i < runs; i++) {
      if (key + i * run < end) {
        const int item = (key - first) / run + i;
        auto weights = esimd::block_load<T, band * run>(slm, Layout::weights(item, set));
        Pair more = 0;
#pragma unroll
        for (int page = 0; page < 2; page++) {
          auto v_tiles = two_tiles<T>(raw[2 * i + page]);
          multiply_add(more, 0, weights, page, v_tiles, 0);
          multiply_add(more, 1, weights, page, v_tiles, 1);
        }
        sums.add(more, esimd::block_load<float, 2 * band>(slm, Layout::softmax(item, set)),
                 p.scale);
      }
    }
  }
}

/// With 8-bit floats, a `Pair` has the even columns and then the odd.
template <class E, class T> ESIMD_INLINE auto half_of(simd<T, run>& row, int half) {
  constexpr int stride = Head<E>::packing;
  return row.template select<16, stride>(stride == 2 ? half : 16 * half);
}

/// A sequence with no keys gives zeros.
template <class T>
ESIMD_INLINE void finish(T* out, simd<float, run> sums, float total, float scale) {
  esimd::block_store(out, simd<T, run>(sums * scale / (total == 0 ? 1 : total)));
}

template <class T, class E> void attend(Paged<T, E> p, Splits splits, sycl::queue& queue) {
  const size_t items = p.head_size / run;
  const uint32_t bands = div_up(p.sharing, band), kv_heads = p.heads / p.sharing;
  const sycl::range<3> all(p.tables.sequences, kv_heads * bands, splits.most * items);
  queue.submit([&](sycl::handler& handler) {
    const sycl::local_accessor<uint32_t> slm(items * Layout::bytes / 4, handler);
    const auto body = [=](sycl::nd_item<3> item) SYCL_ESIMD_KERNEL {
      const int own = item.get_group(2), me = item.get_local_id(2);
      Sequence sequence = p.tables[item.get_group(0)];
      const Split split(sequence, p.window, p.head_size, splits.most);
      if (sequence.queries != 1 || own >= split.count)
        return;
      const int kv_head = uint32_t(item.get_group(1)) / bands;
      const int earlier = (item.get_group(1) - kv_head * bands) * band;
      const int head = kv_head * p.sharing + earlier, queries = std::min(p.sharing - earlier, band);

      simd<T, band * run> q;
#pragma unroll
      for (int query = 0; query < band; query++) {
        const T* const row = p.q.row(sequence.first_token, head + std::min(query, queries - 1));
        auto part = esimd::block_load<T, run>(row + me * run, block_aligned);
#pragma unroll
        for (int half = 0; half < 2; half++)
          q.template select<16, 1>(half * left_tile + query * 16) = half_of<E>(part, half);
      }
      esimd::block_store(slm, Layout::queries(me), q);
      esimd::barrier();

      const Head<E> k(p.k, kv_head, p.head_size), v(p.v, kv_head, p.head_size);
      const int first = split.first + own * split.keys;
      const int end = first + std::min(split.keys, sequence.keys - first);
      Sums sums;
      for (int round = first, set = 0; round < end; round += p.head_size, set ^= 1) {
        if (const int key = round + me * run; key < end) {
          const Pair scores =
              score<T>(k, Pages<2>::of_any(p.tables, sequence, key), {key, end}, p.head_size, slm);
          weigh<T>(scores, split.earliest - key, end - key, p.scale, slm, me, set);
        }
        esimd::barrier();
        add_values(sums, p, sequence, v, round, std::min(round + p.head_size, end), slm, me, set);
      }
      if (p.tables.is_wrong(sequence))
        sums.values = not_a_number;

      for (int query = 0; query < queries; query++) {
        simd<float, run> row;
#pragma unroll
        for (int half = 0; half < 2; half++)
          half_of<E>(row, half) = sums.values.select<16, 1>(half * sum_tile + query * 16);
        const int64_t index = int64_t{sequence.index} * p.heads + head + query;
        const int64_t block = (index * (p.head_size / run) + me) * splits.most + own;
        if (split.count == 1) {
          T* const out = p.out.row(sequence.first_token, head + query) + me * run;
          finish(out, row, sums.total[query], p.out_scale);
          continue;
        }
        esimd::block_store(splits.sums + block * run, row);
        if (me == 0) {
          simd<float, 2> softmax = float(sums.peak[query]);
          softmax[1] = sums.total[query];
          store<2>(splits.softmaxes + 2 * (index * splits.most + own), 2, softmax);
        }
      }
    };
    handler.parallel_for(sycl::nd_range<3>(all, {1, 1, items}), body);
  });
}

template <class T, class E> void merge(Paged<T, E> p, Splits splits, sycl::queue& queue) {
  const auto body = [=](sycl::nd_item<3> item) SYCL_ESIMD_KERNEL {
    constexpr int step = 16;
    const sycl::id<3> id = item.get_global_id();
    const Sequence sequence = p.tables[id[0]];
    const int count = Split(sequence, p.window, p.head_size, splits.most).count;
    if (sequence.queries != 1 || count == 1)
      return;
    const int64_t index = id[0] * p.heads + id[1], block = index * (p.head_size / run) + id[2];
    float peak = lowest, total = 0;
    simd<float, run> sums = 0;
    for (int first = 0; first < count; first += step) {
      const int left = count - first;
      auto both = load<2 * step>(splits.softmaxes + 2 * (index * splits.most + first), 2 * left);
      auto more = load<step * run>(splits.sums + (block * splits.most + first) * run, left * run);
      simd<float, step> peaks = both.template select<step, 2>(0);
      peaks.merge(-infinity, simd<int, step>(0, 1) >= left);
      const float next = std::max(peak, max_of(peaks));
      const float shrink = esimd::exp2((peak - next) * p.scale);
      const simd<float, step> shares = esimd::exp2((peaks - next) * p.scale);
      total = total * shrink + sum_of<step>(shares * both.template select<step, 2>(1).read());
      sums *= shrink;
#pragma unroll
      for (int i = 0; i < step; i++)
        sums += more.template select<run, 1>(i * run).read() * shares[i];
      peak = next;
    }
    finish(p.out.row(sequence.first_token, id[1]) + id[2] * run, sums, total, p.out_scale);
  };
  const sycl::range<3> all(p.tables.sequences, p.heads, p.head_size / run);
  queue.parallel_for(sycl::nd_range<3>(all, {1, 1, all[2]}), body);
}

/// Gives the result of each sequence that has one query.
template <class T, class E>
void decode(Paged<T, E> p, float* sums, float* softmaxes, sycl::queue& queue) {
  static_assert(wanted_threads * run == 65536);
  const int64_t cols = int64_t{p.tables.sequences} * (p.heads / p.sharing) * p.head_size;
  const int64_t longest =
      std::min<int64_t>(p.tables.columns * p.tables.block_keys, p.window + int64_t{page_keys});
  const int64_t most =
      std::min(wanted_threads * run / (cols + 1) + 1, div_up(longest, p.head_size));
  const Splits splits{sums, softmaxes, std::max(int(most), 1)};
  attend(p, splits, queue);
  if (splits.most > 1)
    merge(p, splits, queue);
}

} // namespace tch_xpu::transformer::decoding
