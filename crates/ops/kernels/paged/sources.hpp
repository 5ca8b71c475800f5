// Where `Flash` gets the keys and the values of a paged cache. A quarter of a step is a page.
#pragma once

#include "../flash.hpp"
#include "../pages.hpp"

namespace tch_xpu::transformer {

/// One head of a sequence. The keys and the values have the same strides.
template <class E> struct HeadOfSequence {
  static constexpr int step_keys = 4 * page_keys, value_keys = page_keys;
  static constexpr bool evens_first = false;

  Tables tables;
  Sequence& sequence;
  Head<E> k, v;
  /// The first column of the values, and the work-item's place in its group.
  int left, me;
};

/// Each work-item loads 16-bit elements for itself, and prefetches an eighth of the next step.
template <class T, int D, int Cols> struct Direct : HeadOfSequence<T> {
  static constexpr bool splits_cols = false, is_shared = false;
  static constexpr uint32_t slm_bytes = items * slm_per_item;

  LeftTiles<uint16_t, page_keys, 32> k_tiles[4];
  RightTiles<uint16_t, page_keys, 32> v_tiles;
  Ahead<uint16_t, page_keys> ahead;
  uint64_t ahead_first;
  simd<uint64_t, 4> v_starts;
  Ends<4> ends;

  ESIMD_INLINE explicit Direct(HeadOfSequence<T> of)
      : HeadOfSequence<T>(of),
        k_tiles{{of.k.any_page()}, {of.k.any_page()}, {of.k.any_page()}, {of.k.any_page()}},
        v_tiles{of.v.any_page()}, ahead{of.k.any_page()},
        ahead_first(of.k.first + of.me % 2 * (of.v.first - of.k.first)) {}

  ESIMD_INLINE void move_to(int key) {
    simd<uint64_t, 8> offsets =
        this->k.offsets(Pages<8>(this->sequence, key).looked_up(this->tables, this->sequence));
    ahead.move_to_start(ahead_first + offsets[4 + this->me / 2]);
#pragma unroll
    for (int col = 0; col < D; col += 32) {
      ahead.move_to_col(col);
      ahead.prefetch();
    }
    const simd<uint64_t, 4> own = offsets.select<4, 1>(0), k_starts = own + this->k.first;
    v_starts = own + this->v.first;
    ends = {key, this->sequence.keys};
#pragma unroll
    for (int page = 0; page < 4; page++)
      k_tiles[page].move_to_start(k_starts[page]);
  }

  ESIMD_INLINE auto keys(int page, int col) {
    k_tiles[page].move_to_col(col);
    return two_tiles<T>(k_tiles[page].load());
  }

  ESIMD_INLINE auto values(int key, int col) {
    if (col == 0) {
      v_tiles.move_to_start(v_starts[key / page_keys]);
      ends.cut(v_tiles, key / page_keys);
    }
    v_tiles.move_to_col((Cols == D ? 0 : this->left) + col);
    return two_tiles<T>(v_tiles.load());
  }
};

/// Converting 8-bit floats costs more than multiplying them. So each of the group's work-items
/// converts one page of keys or of values, into shared local memory, and all take the same steps.
template <class T, int D, int Cols> struct Staged : HeadOfSequence<f8e4m3fn> {
  static constexpr bool splits_cols = true, is_shared = true;
  static constexpr uint32_t tiles_bytes = 2 * right_tile * sizeof(T);
  static constexpr uint32_t keys_at = items * slm_per_item;
  static constexpr uint32_t values_at = keys_at + step_keys * D * sizeof(T);
  static constexpr uint32_t slm_bytes = values_at + step_keys * Cols * sizeof(T);

  ESIMD_INLINE explicit Staged(HeadOfSequence of) : HeadOfSequence(of) {}

  ESIMD_INLINE void move_to(int key) {
    const int page = me / 2;
    const uint64_t offset = k.offsets(Pages<4>(sequence, key).looked_up(tables, sequence))[page];
    simd<uint8_t, page_keys * D> raw = 0;
    if (me % 2 == 0) {
      Block<uint16_t, 16, page_keys, 2, uint8_t> block(k.any_page());
      block.move_to_start(k.first + offset);
#pragma unroll
      for (int col = 0; col < D; col += 32) {
        block.move_to_col(k.left + col / 2);
        raw.template select<2 * right_tile, 1>(col * page_keys) =
            lsc::lsc_load_2d<uint8_t, 16, page_keys, 2>(block.message);
      }
    } else {
      RightTiles<uint16_t, page_keys, 16> block{v.any_page()};
      block.move_to_start(v.first + offset);
      Ends<1>(key + page * page_keys, sequence.keys).cut(block, 0);
#pragma unroll
      for (int col = 0; col < Cols; col += 32) {
        block.move_to_col(v.left + (left + col) / 2);
        raw.template select<2 * right_tile, 1>(col * page_keys) = apart(block.load());
      }
    }
    // The last step's readers are done.
    esimd::barrier();
    const uint32_t cols = me % 2 ? Cols : D, first = me % 2 ? values_at : keys_at;
#pragma nounroll
    for (uint32_t col = 0; col < cols; col += 32) {
      const simd<uint8_t, 2 * right_tile> bytes =
          raw.template select<2 * right_tile, 1>(col * page_keys);
      esimd::slm_block_store(first + (page * cols + col) / 32 * tiles_bytes,
                             from_half<T>(e4m3_over_256(bytes)));
    }
    esimd::barrier();
  }

  ESIMD_INLINE auto keys(int page, int col) {
    return esimd::slm_block_load<T, 2 * right_tile>(keys_at + (page * D + col) / 32 * tiles_bytes);
  }

  ESIMD_INLINE auto values(int key, int col) {
    const uint32_t index = (key / page_keys * Cols + col) / 32;
    return esimd::slm_block_load<T, 2 * right_tile>(values_at + index * tiles_bytes);
  }
};

} // namespace tch_xpu::transformer
