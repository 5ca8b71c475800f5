// Where a 2-D block lies on its surface, and in registers.
#pragma once

#include <tch_xpu/executor/state.hpp>

namespace tch_xpu::executor {

enum class BlockOrder : uint8_t { plain, transposed, vnni };

constexpr int next_power_of_two(int n) { return n <= 1 ? 1 : 2 * next_power_of_two((n + 1) / 2); }

/// `blocks` blocks side by side, of `height` rows of `width` elements of `bytes` bytes.
struct BlockLayout {
  int bytes, blocks, width, height;
  BlockOrder order;

  /// The rows that VNNI order packs into each 4 bytes.
  constexpr int pack() const { return order == BlockOrder::vnni ? 4 / bytes : 1; }
  /// Registers pad each row to a power of two, and each block to 64 bytes. These count elements.
  constexpr int pitch() const {
    return next_power_of_two(order == BlockOrder::transposed ? height : width * pack());
  }
  constexpr int rows() const {
    return order == BlockOrder::transposed ? width : (height + pack() - 1) / pack();
  }
  constexpr int block() const { return (rows() * pitch() * bytes + 63) / 64 * 64 / bytes; }

  /// The place in registers of the element in column `x` of all the blocks, and row `y`.
  constexpr int place(int x, int y) const {
    const int start = x / width * block(), column = x % width;
    return order == BlockOrder::transposed
               ? start + column * pitch() + y
               : start + y / pack() * pitch() + column * pack() + y % pack();
  }
};

/// A block's corner on its surface: `x` counts elements, and `y` rows.
struct Corner {
  Surface surface;
  int x, y;
};

/// The hardware takes each extent of a surface less one.
TCH_XPU_INLINE Corner corner_of(uint64_t base, uint32_t width, uint32_t height, uint32_t pitch,
                                int x, int y) {
  return {{reinterpret_cast<char*>(base), width + 1, height + 1, pitch + 1}, x, y};
}

/// It moves nothing here, but its surface must keep the rules.
TCH_XPU_INLINE void prefetch_2d([[maybe_unused]] const Corner& at, [[maybe_unused]] int bytes) {
  if constexpr (checked)
    checked_surface(at.surface, at.x, bytes);
}

/// The part of `count` elements from `first` on that lies in [0, limit), as indices from `first`.
struct Overlap {
  int64_t begin, end;
  TCH_XPU_INLINE Overlap(int64_t first, int64_t count, int64_t limit)
      : begin(first < 0 ? -first : 0), end(limit - first < count ? limit - first : count) {}
};

} // namespace tch_xpu::executor
