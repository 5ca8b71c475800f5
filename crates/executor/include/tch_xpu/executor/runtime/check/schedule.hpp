// Checked mode: which work-groups of a kernel run, and the order of those and of their work-items.
#pragma once

#include <tch_xpu/executor/runtime/fault.hpp>
#include <tch_xpu/executor/state.hpp>

#include <algorithm>
#include <bit>
#include <vector>

namespace tch_xpu::executor {

/// The number in this position of a permutation of those below `count`. It needs no table.
inline uint64_t permuted(uint64_t position, uint64_t count, uint64_t seed) {
  const int bits = std::bit_width(count - 1);
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  do {
    for (uint64_t round = 0, key = seed; round < 4; round++) {
      key = (key ^ key >> 31) * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019;
      position = (position * (key >> 24 | 1) + (key >> 40)) & mask;
      position ^= position >> (bits / 2 + 1);
    }
  } while (position >= count);
  return position;
}

class Schedule {
public:
  Schedule() = default;
  Schedule(const Grid& grid, size_t groups, const Choice& choice)
      : count(groups), seed(choice.seed) {
    const size_t unit = grid.has_groups ? 1 : items_in_a_sampled_group;
    if (choice.sample == 0 || choice.sample >= groups / unit)
      return;
    // The corners have the first and the last group of each dimension.
    for (int corner = 0; corner < 8; corner++) {
      size_t linear = 0;
      for (int d = 2; d >= 0; d--)
        linear = linear * grid.groups[d] + (corner >> d & 1) * (grid.groups[d] - 1);
      chosen.push_back(linear);
    }
    for (size_t i = 0; i < choice.sample * unit; i++)
      chosen.push_back(permuted(i, groups, ~seed));
    std::ranges::sort(chosen);
    chosen.erase(std::ranges::unique(chosen).begin(), chosen.end());
    count = chosen.size();
    is_whole = false;
  }

  /// Whether each group's position is its number.
  bool is_plain() const { return is_whole && seed == 0; }

  size_t group_at(size_t position) const {
    position = seed ? permuted(position, count, seed) : position;
    return is_whole ? position : chosen[position];
  }

  /// The groups that run.
  size_t count = 0;

private:
  /// Each work-item of a plain range is a group of its own.
  static constexpr size_t items_in_a_sampled_group = 256;

  uint64_t seed = 0;
  bool is_whole = true;
  std::vector<size_t> chosen;
};

} // namespace tch_xpu::executor
