// Shares each row of a matrix among the work-items of one group.
//
// A work-item keeps its slice in registers while the group adds up, so a row that fits is read
// once. In a longer one each work-item has several slices, and reads them again.
#pragma once

#include "lanes.hpp"

namespace tch_xpu::transformer {

inline constexpr int most_items = 32;

/// One group for each row, of as few work-items as hold it.
inline sycl::nd_range<1> group_per_row(int64_t rows, int64_t cols, int slice) {
  const size_t items = std::min<int64_t>(div_up(cols, slice), most_items);
  return {rows * items, items};
}

/// A work-item's slices start at the columns `first`, `first + step` and so on.
struct Slices {
  int64_t first, step;

  ESIMD_INLINE Slices(sycl::nd_item<1> item, int slice)
      : first(item.get_local_id(0) * slice), step(item.get_local_range(0) * slice) {}
};

/// One float from each work-item of the group, in shared local memory: `put`, a barrier, `all`.
struct Exchange {
  static constexpr uint32_t bytes = most_items * sizeof(float);
  uint32_t offset;

  ESIMD_INLINE void put(sycl::nd_item<1> item, float value) const {
    esimd::slm_scalar_store<float>(offset + item.get_local_id(0) * sizeof(float), value);
  }

  /// The lanes for which the group has no work-item are `fill`.
  ESIMD_INLINE simd<float, most_items> all(sycl::nd_item<1> item, float fill) const {
    simd<float, most_items> values = esimd::slm_block_load<float, most_items>(offset);
    values.merge(fill, simd<uint32_t, most_items>(0, 1) >= uint32_t(item.get_local_range(0)));
    return values;
  }

  /// The sum over the group.
  ESIMD_INLINE float total(sycl::nd_item<1> item, Piece own) const {
    put(item, sum_of(own));
    esimd::barrier();
    return sum_of(all(item, 0));
  }
};

} // namespace tch_xpu::transformer
