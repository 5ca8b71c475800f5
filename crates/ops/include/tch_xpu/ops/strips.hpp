// Visits a walk's elements a few at a time, for kernels that do little else than find them.
#pragma once

#include <tch_xpu/ops/walk.hpp>

namespace tch_xpu::ops {

/// Submits a plain SYCL kernel that calls `body(offsets)` for each element, with the offsets of the
/// first N operands. In a large walk a work-item locates one element, and steps on to more along
/// the innermost dim. Its neighbours take those between, so a GPU's lanes stay side by side.
template <int N, int M, class Body>
void for_each_element(sycl::queue& queue, const Walk<M>& walk, const Body& body) {
  if (walk.count == 0)
    return;
  const uint32_t row = walk.sizes[0], steps = walk.count < (1 << 14) ? 1 : 8;
  uint32_t team = 1;
  while (team < 16 && team * steps < row)
    team *= 2;
  const uint32_t strip = team * steps;
  const Divisor per_row(row / strip * team + std::min(row % strip, team));
  const Indexer<N> locate(walk);
  std::array<int64_t, N> by;
  for (int k = 0; k < N; k++)
    by[k] = walk.strides[k][0] * team;

  for_each_index(queue, walk.count / row * per_row.value, [=](uint32_t item) {
    const uint32_t outer = per_row.quotient(item), inner = item - outer * per_row.value;
    const uint32_t member = inner & (team - 1), first = (inner - member) * steps + member;
    auto at = locate(outer * row + first);
#pragma clang loop vectorize(disable) unroll(disable)
    for (uint32_t i = first, end = std::min(first + strip, row); i < end; i += team) {
      [[clang::always_inline]] body(at);
#pragma unroll
      for (int k = 0; k < N; k++)
        at[k] += by[k];
    }
  });
}

} // namespace tch_xpu::ops
