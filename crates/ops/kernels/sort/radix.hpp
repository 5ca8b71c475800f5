// Stable sorts of rows of 64-bit pairs by some of their bits.
#pragma once

#include <tch_xpu/ops/ragged.hpp>
#include <tch_xpu/ops/walk.hpp>

namespace tch_xpu::ops::sorts {

/// The first `length` pairs of each row of `from` go to `to`, whose rows have no more.
struct Rows {
  const uint64_t* from;
  uint64_t* to;
  int64_t count, pitch;
  uint32_t length, shift;
};

/// For short rows: each work-item counts the pairs that come before its own, by `bits` bits.
inline void rank(sycl::queue& queue, Rows rows, uint32_t bits) {
  const Divisor length(rows.length);
  const uint32_t mask = ~0u >> (32 - bits);
  const int64_t most = (1 << 30) / rows.length;
  for (int64_t first = 0; first < rows.count; first += most) {
    for_each_index(queue, std::min(most, rows.count - first) * rows.length, [=](uint32_t item) {
      const uint32_t row = length.quotient(item), own = item - row * rows.length;
      const uint64_t* const pairs = rows.from + (first + row) * rows.pitch;
      const auto key = [&](uint32_t i) { return int64_t(pairs[i] >> rows.shift & mask) << 31 | i; };
      const int64_t own_key = key(own);
      int64_t place = 0;
#pragma clang loop interleave(disable)
      for (uint32_t i = 0; i < rows.length; i++)
        place += key(i) < own_key;
      rows.to[(first + row) * rows.length + place] = pairs[own];
    });
  }
}

inline constexpr int digits = 256, lanes = 16;
using Counts = esimd::simd<uint32_t, digits>;
using Words = esimd::simd<uint32_t, lanes>;
using Pairs = esimd::simd<int64_t, lanes>;

/// One pass of a radix sort, by 8 bits. A thread has one chunk of a row, and its counters in
/// registers. With several chunks in a row, `counts` has a table for each, and one of totals.
struct RadixPass {
  Rows rows;
  uint32_t* counts;
  uint32_t chunks, chunk_length;

  void submit(sycl::queue& queue) const {
    const RadixPass pass = *this;
    if (chunks > 1) {
      for_each_part(queue, chunks, [=](uint32_t row, uint32_t chunk) SYCL_ESIMD_FUNCTION {
        pass.count(row, chunk).copy_to(pass.table(row, chunk), esimd::overaligned<16>);
      });
      for_each_part(queue, digits / lanes, [=](uint32_t row, uint32_t part) SYCL_ESIMD_FUNCTION {
        pass.add_up(row, part * lanes);
      });
    }
    for_each_part(queue, chunks,
                  [=](uint32_t row, uint32_t chunk) SYCL_ESIMD_FUNCTION { pass.move(row, chunk); });
  }

private:
  template <class Body> void for_each_part(sycl::queue& queue, uint32_t parts, Body body) const {
    const Divisor per_row(parts);
    const size_t count = rows.count * parts;
    queue.parallel_for(padded_range(count, 8), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
      const auto index = static_cast<uint32_t>(item.get_global_id(0));
      const uint32_t row = per_row.quotient(index);
      if (index < count) [[clang::always_inline]]
        body(row, index - row * per_row.value);
    });
  }

  TCH_XPU_OPS_INLINE uint32_t* table(uint32_t row, uint32_t chunk) const {
    return counts + (int64_t{row} * (chunks + 1) + chunk) * digits;
  }

  /// Calls `body(pairs, their digits, how many there are)` for each tile of a chunk.
  template <class Body>
  TCH_XPU_OPS_INLINE void for_each_tile(uint32_t row, uint32_t chunk, Body body) const {
    const uint32_t end = std::min(rows.length, (chunk + 1) * chunk_length);
    for (uint32_t at = chunk * chunk_length; at < end; at += lanes) {
      const Pairs pairs =
          load_some<int64_t, lanes>(rows.from, Kind::i64, row * rows.pitch + at, end - at, 0);
      Pairs both = pairs;
      auto halves = both.bit_cast_view<uint32_t>();
      const Words half =
          rows.shift < 32 ? halves.select<lanes, 2>(0).read() : halves.select<lanes, 2>(1).read();
      [[clang::always_inline]] body(pairs, Words(half >> rows.shift % 32 & 0xffu), end - at);
    }
  }

  TCH_XPU_OPS_INLINE Counts count(uint32_t row, uint32_t chunk) const {
    Counts seen = 0;
    for_each_tile(row, chunk, [&](Pairs, const Words digit, uint32_t valid) {
#pragma unroll
      for (uint32_t lane = 0; lane < lanes; lane++) {
        const uint32_t before = seen[digit[lane]];
        seen[digit[lane]] = before + (lane < valid);
      }
    });
    return seen;
  }

  /// Turns each chunk's counts of some digits into those of all the chunks before it.
  TCH_XPU_OPS_INLINE void add_up(uint32_t row, uint32_t first_digit) const {
    Words total = 0;
    for (uint32_t chunk = 0; chunk < chunks; chunk++) {
      uint32_t* const own = table(row, chunk) + first_digit;
      const Words seen = esimd::block_load<uint32_t, lanes>(own);
      esimd::block_store(own, total);
      total += seen;
    }
    esimd::block_store(table(row, chunks) + first_digit, total);
  }

  TCH_XPU_OPS_INLINE void move(uint32_t row, uint32_t chunk) const {
    Counts next = chunks > 1 ? Counts(table(row, chunks), esimd::overaligned<16>) : count(row, 0);
    uint32_t lesser = 0;
    for (int first = 0; first < digits; first += lanes) {
      const Words totals = next.select<lanes, 1>(first);
      const Words ends = scan_lanes(totals, std::plus<>()) + lesser;
      Words starts = ends - totals;
      if (chunks > 1)
        starts += esimd::block_load<uint32_t, lanes>(table(row, chunk) + first);
      next.select<lanes, 1>(first) = starts;
      lesser = ends[lanes - 1];
    }
    auto* const to = reinterpret_cast<int64_t*>(rows.to) + int64_t{row} * rows.length;
    for_each_tile(row, chunk, [&](Pairs pairs, const Words digit, uint32_t valid) {
      Words places;
#pragma unroll
      for (uint32_t lane = 0; lane < lanes; lane++) {
        const uint32_t place = next[digit[lane]];
        next[digit[lane]] = place + 1;
        places[lane] = place;
      }
      const esimd::simd<uint64_t, lanes> offsets = esimd::simd<uint64_t, lanes>(places) << 3;
      esimd::scatter<int64_t, lanes>(to, offsets, pairs, Words(0, 1) < valid);
    });
  }
};

} // namespace tch_xpu::ops::sorts
