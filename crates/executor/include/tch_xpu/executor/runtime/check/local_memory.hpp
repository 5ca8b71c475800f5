// Checked mode: judges accesses to SLM, by their bounds, by what was written and by races.
#pragma once

#include <tch_xpu/executor/runtime/check/order.hpp>
#include <tch_xpu/executor/runtime/check/reports.hpp>

#include <cstring>
#include <optional>

namespace tch_xpu::executor {

class SlmShadow {
public:
  /// Two unordered readers are enough: one of them is not the next writer.
  struct Cell {
    Stamp write, reads[2];
  };

  /// Calls `visit(cell, offset, count)` for each part of these bytes that has been used as one.
  template <class Visit>
  TCH_XPU_INLINE void for_each(uint32_t offset, uint32_t bytes, Visit visit) {
    for (const uint32_t end = offset + bytes; offset < end;) {
      Line& line = lines[offset / line_bytes];
      Cell* const cells = all_cells + offset / line_bytes * line_bytes;
      const uint32_t first = offset % line_bytes,
                     count = std::min(end - offset, line_bytes - first);
      // The line's parts must be no wider than this access allows.
      const uint32_t shift = __builtin_ctz(first | count), old = 4 - line.splits;
      for (uint32_t i = 0; shift < old && i < line_bytes; i += 1 << shift)
        cells[i] = old == 4 ? line.whole : cells[i >> old << old];
      line.splits = std::max(line.splits, 4 - shift);
      const uint32_t width = line_bytes >> line.splits;
      for (uint32_t i = 0; i < count; i += width)
        visit(line.splits ? cells[first + i] : line.whole, offset + i, width);
      offset += count;
    }
  }

  /// After a write, its whole lines have one stamp each.
  void join(uint32_t offset, uint32_t bytes, Stamp write) {
    for (uint32_t i = (offset + line_bytes - 1) / line_bytes; i < (offset + bytes) / line_bytes;
         i++)
      lines[i] = {{write}, 0};
  }

private:
  static constexpr uint32_t line_bytes = 16;

  /// Blocks are tracked a line at a time, until something narrower splits the line in halves.
  struct Line {
    Cell whole;
    uint32_t splits;
  };

  Mapping of_lines{slm_window / line_bytes * sizeof(Line)}, of_cells{slm_window * sizeof(Cell)};
  Line* const lines = reinterpret_cast<Line*>(of_lines.start);
  Cell* const all_cells = reinterpret_cast<Cell*>(of_cells.start);
};

class LocalMemory {
public:
  LocalMemory(Reports& reports, Order& order) : reports(reports), order(order) {}

  void forget() { shadow.reset(); }

  /// In the local array that is nearest.
  Place place_of(const char* address, size_t bytes) {
    const Scheduler& s = *reports.scheduler;
    const int64_t offset = address - s.slm;
    Place place{offset, bytes, -1, "SLM", s.item.slm_top};
    for (int64_t number = s.item.slm_top != 0, end = s.item.slm_top; const auto& it : s.arrays) {
      const bool is_first = ++number == 1;
      if (is_first || offset - end > it.start - offset) {
        std::snprintf(name, sizeof name, "local array %ld", number);
        place = {offset - it.start, bytes, -1, is_first ? "SLM" : name, it.bytes};
      }
      end = it.start + it.bytes;
    }
    return place;
  }

  bool permits(const char* address, size_t bytes, Access access, const char* incoming) {
    const Scheduler& s = *reports.scheduler;
    const int64_t offset = address - s.slm, end = offset + bytes;
    const auto has_it = [&](auto it) { return offset >= it.start && end <= it.start + it.bytes; };
    if (!has_it(Scheduler::Array{0, s.item.slm_top}) && std::ranges::none_of(s.arrays, has_it)) {
      const Place place = place_of(address, bytes);
      reports.report(FaultKind::slm_outside, place,
                     "a %s of %zu bytes reaches outside the %zu of %s", verb(access), bytes,
                     place.size, place.region);
      return false;
    }
    if (!shadow)
      shadow.emplace();
    const uint32_t item = s.item.linear;
    const bool writes = is_write(access), reads = is_read(access), atomic = is_atomic(access);
    const Stamp now = order.now(item, reports.here());
    const auto precedes = [&](Stamp stamp, Order::Needs needs) {
      return order.precedes(stamp, item, needs, Order::local);
    };
    size_t unwritten = 0;
    Race race;
    shadow->for_each(offset, bytes, [&](SlmShadow::Cell& cell, uint32_t at, uint32_t count) {
      if (reads && !order.is_of_this_group(cell.write)) {
        fill_with_blanks(s.slm, at, at + count);
        unwritten += count;
      }
      if (atomic) {
        if (writes && !order.is_of_this_group(cell.write))
          cell.write = {now.clock, Stamp::nobody};
        return;
      }
      // Two writes of one value do not race.
      if (!precedes(cell.write, Order::local) &&
          (!incoming || std::memcmp(s.slm + at, incoming + (at - offset), count) != 0))
        race.add(cell.write, true, at, count, writes && !incoming);
      if (!writes) {
        cell.reads[!precedes(cell.reads[0], Order::nothing)] = now;
        return;
      }
      for (const Stamp read : cell.reads)
        if (!precedes(read, Order::nothing))
          race.add(read, false, at, count, false);
      cell = {now};
    });
    if (access == Access::write)
      shadow->join(offset, bytes, now);
    if (atomic)
      order.use_atomic(item, Order::local, writes);
    if (race.bytes)
      report(race, access);
    if (unwritten == bytes && bytes)
      reports.report(FaultKind::read_unwritten, place_of(address, bytes),
                     "a read of %zu bytes of SLM that nothing has written", bytes);
    return true;
  }

private:
  /// The first that an access meets.
  struct Race {
    Stamp other{};
    bool was_write = false, is_suspect = false;
    uint32_t offset = 0, bytes = 0;

    void add(Stamp with, bool of_write, uint32_t at, uint32_t count, bool may_be_harmless) {
      if (!bytes || (is_suspect && !may_be_harmless))
        *this = {with, of_write, may_be_harmless, at, count};
      else if (is_suspect && at == offset + bytes)
        bytes += count;
    }
  };

  __attribute__((noinline)) void report(const Race& race, Access access) {
    const char* const address = reports.scheduler->slm + race.offset;
    Place place = place_of(address, race.bytes);
    place.other = race.other.site;
    const char* const format = "a %s of SLM races with the %s of local work-item %u: no barrier "
                               "with a fence for SLM lies between them";
    const char* const other = race.was_write ? "write" : "read";
    if (race.is_suspect)
      reports.suspect(address, FaultKind::slm_race, place, format, "write", other, race.other.item);
    else
      reports.report(FaultKind::slm_race, place, format, verb(access), other, race.other.item);
  }

  Reports& reports;
  Order& order;
  std::optional<SlmShadow> shadow;
  char name[40];
};

} // namespace tch_xpu::executor
