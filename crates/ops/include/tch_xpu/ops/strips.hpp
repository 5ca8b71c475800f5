// Visits a walk's elements a few at a time, for kernels that do little else than find them.
#pragma once

#include <tch_xpu/ops/ragged.hpp>
#include <tch_xpu/ops/walk.hpp>

#include <algorithm>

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

/// Whether the walk is worth `for_each_stretch`, and its operands have these innermost strides.
template <int M> bool has_stretches(const Walk<M>& walk, std::initializer_list<int64_t> strides) {
  int k = 0;
  return walk.rank <= 3 && walk.count >= 1024 && walk.sizes[0] >= 32 &&
         std::ranges::all_of(strides, [&](int64_t by) { return walk.strides[k++][0] == by; });
}

/// Submits an ESIMD kernel that calls `body(offsets, count)` for each stretch of at most `Most`
/// elements along the innermost dim, with the offsets of its first.
template <int N, uint32_t Most, int M, class Body>
void for_each_stretch(sycl::queue& queue, const Walk<M>& walk, const Body& body) {
  // The GPU's compiler would copy an Indexer's arrays byte by byte.
  struct Operand {
    int64_t origin, inner, middle, outer;
  };
  const uint32_t row = walk.sizes[0];
  const Divisor per_row((row + Most - 1) / Most), per_plane(walk.sizes[1]);
  const uint32_t count = walk.count / row * per_row.value;
  const auto submit = [&](auto... of) {
    queue.parallel_for(padded_range(count, 16), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
      const auto own = static_cast<uint32_t>(item.get_global_id(0));
      const uint32_t rows = per_row.quotient(own), planes = per_plane.quotient(rows);
      const uint32_t first = (own - rows * per_row.value) * Most;
      const uint32_t middle = rows - planes * per_plane.value;
      const int64_t at[] = {of.origin + first * of.inner + middle * of.middle +
                            planes * of.outer...};
      if (own < count) [[clang::always_inline]]
        body(at, std::min(row - first, uint32_t{Most}));
    });
  };
  [&]<size_t... K>(std::index_sequence<K...>) {
    submit(Operand{walk.origins[K], walk.strides[K][0], walk.strides[K][1], walk.strides[K][2]}...);
  }(std::make_index_sequence<N>());
}

} // namespace tch_xpu::ops
