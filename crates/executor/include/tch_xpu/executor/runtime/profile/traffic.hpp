// Profiling: what the accesses of one kind on one source line add up to.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tch_xpu::executor {

/// The bytes that one lane, or one row of a block, has in an access.
struct Piece {
  uint64_t begin, end;
};

/// A set of addresses, with a bit for each byte of the pages that it touches.
class ByteSet {
public:
  void add(Piece piece) {
    for (uint64_t at = piece.begin; at < piece.end; at = (at | 63) + 1) {
      if (!latest || at / page_bytes != latest_number)
        latest = &pages[latest_number = at / page_bytes];
      const uint64_t count = std::min(piece.end - at, 64 - at % 64);
      (*latest)[at % page_bytes / 64] |= ~uint64_t{0} >> (64 - count) << at % 64;
    }
  }

  void add(const ByteSet& other) {
    for (const auto& [number, page] : other.pages)
      std::ranges::transform(page, pages[number], pages[number].begin(), std::bit_or());
  }

  uint64_t size() const {
    uint64_t count = 0;
    for (const auto& [number, page] : pages)
      for (const uint64_t word : page)
        count += std::popcount(word);
    return count;
  }

private:
  static constexpr uint64_t page_bytes = 1024;
  using Page = std::array<uint64_t, page_bytes / 64>;

  std::unordered_map<uint64_t, Page> pages;
  Page* latest = nullptr;
  uint64_t latest_number = 0;
};

struct Traffic {
  /// A cache line, and also a row of SLM's 16 banks of 4 bytes.
  static constexpr uint64_t line_bytes = 64, banks = 16, bank_bytes = 4;

  /// Counts one access of a GPU's thread. Bytes that several of its lanes share count once.
  void add(std::vector<Piece>& pieces, bool is_slm) {
    std::ranges::sort(pieces, {}, &Piece::begin);
    const uint64_t unit = is_slm ? bank_bytes : line_bytes;
    uint64_t end = 0, own_bytes = 0, own_lines = 0, words[banks] = {};
    for (Piece piece : pieces) {
      if (piece.end <= end)
        continue;
      const uint64_t first = std::max(piece.begin / unit, (end + unit - 1) / unit);
      piece.begin = std::max(piece.begin, std::exchange(end, piece.end));
      own_bytes += piece.end - piece.begin;
      for (uint64_t at = first; at * unit < piece.end; at++)
        is_slm ? words[at % banks]++ : own_lines++;
      if (!is_slm)
        distinct.add(piece);
    }
    accesses++;
    bytes += own_bytes;
    lines += is_slm ? std::ranges::max(words) : own_lines;
    fewest_lines += (own_bytes + line_bytes - 1) / line_bytes;
    pieces.clear();
  }

  /// In SLM, a line is a turn of the banks, in which each gives one word.
  uint64_t accesses = 0, bytes = 0, lines = 0, fewest_lines = 0;
  ByteSet distinct;
};

} // namespace tch_xpu::executor
