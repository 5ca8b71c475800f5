// A batch of sequences whose keys and values lie in the blocks of a cache.
//
// The tables are on the device, where no launch can check them. So whatever they hold, these keep
// each access within its tensor, and say that the sequence's result is to be NaN.
#pragma once

#include "tiles.hpp"

namespace tch_xpu::transformer {

/// The keys that are fetched together. A block has a whole number of pages.
inline constexpr int page_keys = 16;

/// [blocks, keys, heads, head size], with any strides but the last.
template <class E> struct Cache {
  const E* first;
  int64_t block_stride, row_stride, head_stride;
};

/// [tokens, heads, head size], likewise.
template <class T> struct Tokens {
  T* first;
  int64_t token_stride, head_stride;

  ESIMD_INLINE T* row(int64_t token, int64_t head) const {
    return first + token * token_stride + head * head_stride;
  }
};

/// Its queries are the last of its keys' positions.
struct Sequence {
  int index, first_token, queries, keys;
  bool has_wrong_length;
  /// The highest numbers among the blocks that were looked up.
  simd<uint32_t, 8> highest = 0;
};

struct Tables {
  /// [sequences, columns]: the blocks of each. If it is null, sequence `i` has the token `i`, and
  /// the `block_keys` keys of block `i`.
  const int* blocks;
  /// [sequences + 1] and [sequences].
  const int *starts, *lengths;
  int sequences, columns, tokens, block_count, block_keys;
  /// 2^31 over the pages of a block, rounded up. A GPU has no division of integers.
  uint32_t reciprocal;

  ESIMD_INLINE bool is_wrong(const Sequence& it) const {
    return it.has_wrong_length || (blocks && (it.highest >= uint32_t(block_count)).any());
  }

  /// The tokens after the last sequence's are padding: one more sequence, with no keys.
  ESIMD_INLINE int start(int index) const {
    return index == 0 ? 0 : index > sequences ? tokens : std::clamp(starts[index], 0, tokens);
  }

  ESIMD_INLINE Sequence operator[](int index) const {
    if (!blocks)
      return {index, index, 1, block_keys, false};
    const int first = start(index), queries = start(index + 1) - first;
    if (index == sequences)
      return {index, first, queries, 0, false};
    const int keys = lengths[index];
    const bool is_wrong = keys < queries || keys > columns * block_keys || starts[0] != 0 ||
                          starts[index + 1] > tokens;
    return {index, first, queries, is_wrong ? 0 : keys, is_wrong};
  }
};

/// `sharing` heads of the queries use one of the cache. `E` is `T`, or `f8e4m3fn`.
template <class T, class E> struct Paged {
  Tokens<const T> q;
  Tokens<T> out;
  Cache<E> k, v;
  Tables tables;
  int heads, sharing, head_size;
  /// The most keys that a query sees, its own included.
  int window;
  /// For the scores, to base 2, and for the result.
  float scale, out_scale;
};

/// Where `N` successive pages of a sequence lie. One past its end repeats the last.
template <int N> struct Pages {
  simd<uint32_t, N> block, row;

  ESIMD_INLINE Pages(const Sequence& of, int first)
      : block(of.index),
        row(esimd::min(simd<int, N>(first, page_keys), (of.keys - 1) & -page_keys)) {}

  /// The product is exact for 2^24 keys, in blocks of up to 2^15.
  ESIMD_INLINE Pages looked_up(Tables tables, Sequence& of) {
    const simd<uint32_t, N> column = simd<uint64_t, N>(row >> 3) * tables.reciprocal >> 32;
    row -= column * tables.block_keys;
    const auto* const own = reinterpret_cast<const uint32_t*>(tables.blocks);
    block = esimd::gather<uint32_t, N>(own + int64_t{of.index} * tables.columns, column * 4u);
    of.highest.select<N, 1>(0) = esimd::max(of.highest.select<N, 1>(0).read(), block);
    block = esimd::min(block, uint32_t(tables.block_count - 1));
    return *this;
  }

  static ESIMD_INLINE Pages of_any(Tables tables, Sequence& of, int first) {
    return tables.blocks ? Pages(of, first).looked_up(tables, of) : Pages(of, first);
  }
};

/// Makes `N` successive pages give zeros from the key `end` on. A weight of 0 would not cancel a
/// NaN that the cache holds there.
template <int N> struct Ends {
  simd<int, N> last_row, top;

  Ends() = default;
  ESIMD_INLINE Ends(int first, int end) {
    const simd<int, N> last = end - 1 - simd<int, N>(first, page_keys);
    last_row = esimd::min(esimd::max(last, 0), page_keys - 1);
    // No surface can be empty, so the block moves off it.
    top = last >> 31 & page_keys;
  }

  template <class B> ESIMD_INLINE void cut(B& block, int page) const {
    block.set_last_row(last_row[page]);
    block.move_to_row(top[page]);
  }
};

/// One head of a cache as surfaces of 16-bit words, each of which is a page.
template <class E> struct Head {
  static constexpr int packing = 2 / sizeof(E);
  /// A surface starts at a multiple of 64 bytes, which may be `left` words before the head.
  int left, cols;
  uint64_t first, block_bytes;
  uint32_t row_bytes;

  ESIMD_INLINE Head(Cache<E> of, int head, int size)
      : left(packing == 1 ? 0 : head * of.head_stride / 2 & 31), cols(left + size / packing),
        first(reinterpret_cast<uint64_t>(of.first + head * of.head_stride) - 2 * left),
        block_bytes(of.block_stride * sizeof(E)), row_bytes(of.row_stride * sizeof(E)) {}

  ESIMD_INLINE Surface<uint16_t> any_page() const {
    return {reinterpret_cast<const uint16_t*>(first), page_keys, cols, row_bytes / 2};
  }

  /// In bytes from `first`. A block has less than 4 GiB.
  template <int N> ESIMD_INLINE simd<uint64_t, N> offsets(Pages<N> pages) const {
    return simd<uint64_t, N>(pages.block) * block_bytes + pages.row * row_bytes;
  }
};

/// The low bytes, and then the high ones.
ESIMD_INLINE simd<uint8_t, 2 * right_tile> apart(simd<uint16_t, right_tile> words) {
  return words.bit_cast_view<uint8_t>().read().replicate_vs_w_hs<2, 1, right_tile, 2>(0);
}

/// 16 by 32 elements as two tiles of `T`. Words of 8-bit floats give a tile of the even columns and
/// one of the odd, whose numbers are divided by 256.
template <class T, int N> ESIMD_INLINE simd<T, 2 * right_tile> two_tiles(simd<uint16_t, N> words) {
  if constexpr (N == 2 * right_tile)
    return words.template bit_cast_view<T>().read();
  else
    return from_half<T>(e4m3_over_256(apart(words)));
}

} // namespace tch_xpu::transformer
