// Checked mode: a tensor or an allocation, and who has last used each of its elements.
#pragma once

#include <tch_xpu/executor/runtime/check/allocations.hpp>
#include <tch_xpu/executor/runtime/check/elements.hpp>
#include <tch_xpu/executor/runtime/check/sites.hpp>
#include <tch_xpu/executor/runtime/process.hpp>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string>

namespace tch_xpu::executor {

/// Numbers, through all of a dispatcher's kernels, each stretch of a work-item in which no barrier
/// or fence lies.
using Tick = uint32_t;

class Shadow : public TensorInfo {
public:
  /// No work-item's tick: marks an element as written, and races with nothing.
  static constexpr Tick by_atomic = 1;

  Shadow(const TensorInfo& info, const Strides* strides, bool is_movable, std::string name = {})
      : TensorInfo(info), shift(__builtin_ctz(element_bytes)), own(info, strides),
        starts_blank(direction == Direction::out || direction == Direction::scratch),
        name(std::move(name)) {
    const size_t elements = direction == Direction::in ? 0 : bytes >> shift;
    const size_t shadow_bytes = 2 * elements * (sizeof(Tick) + sizeof(Site));
    if (is_movable && bytes != 0 && bytes <= Zone::most_bytes)
      move(shadow_bytes);
    if (elements == 0)
      return;
    if (!zone) {
      memory = std::make_unique<Mapping>(shadow_bytes);
      // A kernel may use little of an allocation.
      if (!own.has_gaps() && (direction == Direction::out || element_bytes > 1))
        madvise(memory->start, memory->size, MADV_HUGEPAGE);
    }
    writers = reinterpret_cast<Tick*>((zone ? zone->shadow : *memory).start);
    readers = writers + elements;
    write_sites = reinterpret_cast<Site*>(readers + elements);
    read_sites = write_sites + elements;
    // All of an output's will be read and then written, which on a fresh page costs two faults.
    if (starts_blank || zone)
      own.for_each_run([&](size_t begin, size_t end) {
        std::fill(writers + (begin >> shift), writers + (end >> shift), 0);
        if (starts_blank)
          fill_with_blanks(data, begin, end);
      });
  }

  TCH_XPU_INLINE bool contains(const char* address, size_t count) const {
    return spans(address, count) && (!own.has_gaps() || own.cover(address - data, count));
  }
  TCH_XPU_INLINE bool spans(const char* address, size_t count) const {
    return Allocations::Block{data, bytes}.contains(address, count);
  }

  bool is_moved() const { return zone != nullptr; }
  /// Whether only a pointer into this tensor can have led there.
  bool owns(const char* address) const { return zone && zone->contains(address); }
  bool absorbs(const char* address, size_t count) const {
    return zone && zone->absorbs(address, count);
  }

  /// Gives the tensor what was written to its copy, which is then of no more use.
  void move_back() {
    if (!zone)
      return;
    own.for_each_run([&](size_t at, size_t end) {
      if (direction == Direction::out || direction == Direction::in_out)
        std::memcpy(zone->home + at, data + at, end - at);
      if (was_read)
        std::fill(readers + (at >> shift), readers + (end >> shift), 0);
    });
    Process::instance().spare_zones.keep(std::move(zone));
  }

  /// Whether these bytes are as they began. A host task's writes leave no mark but the data.
  bool is_blank(size_t begin, size_t end) const {
    while (begin < end && data[begin] == blank(begin))
      begin++;
    return begin == end;
  }

  /// The first run of elements that nothing wrote, as offsets in bytes.
  std::optional<std::pair<size_t, size_t>> first_unwritten() const {
    std::optional<std::pair<size_t, size_t>> found;
    if (!is_all_written)
      own.for_each_run(
          [&](size_t begin, size_t end) { found = found ? found : unwritten_in(begin, end); });
    return found;
  }

  int shift;
  Elements own;
  /// For each element, its last write and a read that no later access is known to follow.
  Tick *writers = nullptr, *readers = nullptr;
  Site *write_sites = nullptr, *read_sites = nullptr;
  bool starts_blank, was_read = false, is_all_written = false;
  /// Empty for a tensor.
  std::string name;

private:
  void move(size_t shadow_bytes) try {
    zone = Process::instance().spare_zones.take(data, bytes, shadow_bytes);
    if (!zone) {
      zone = std::make_unique<Zone>(data, bytes, shadow_bytes);
      if (!own.has_gaps())
        Zone::populate(zone->copy, bytes), Zone::populate(zone->shadow.start, shadow_bytes / 3);
    }
    data = zone->copy;
    if (!starts_blank)
      own.for_each_run(
          [&](size_t at, size_t end) { std::memcpy(data + at, zone->home + at, end - at); });
  } catch (const std::bad_alloc&) {
    // The process has a limit on its addresses, so the tensor stays where it is.
  }

  std::optional<std::pair<size_t, size_t>> unwritten_in(size_t low, size_t high) const {
    const Tick *const all = writers, *const end = all + (high >> shift);
    for (const Tick* from = all + (low >> shift); (from = std::find(from, end, 0)) != end;) {
      const Tick* to = std::find_if(from, end, [](Tick tick) { return tick != 0; });
      const size_t first = (from - all) << shift, last = (to - all) << shift;
      for (size_t begin = first; begin < last; begin += element_bytes) {
        size_t stop = begin;
        while (stop < last && data[stop] == blank(stop))
          stop++;
        stop = stop >> shift << shift;
        // Copied data may hold a few blank bytes by chance.
        if (stop - begin >= std::min<size_t>(4, last - first))
          return {{begin, stop}};
        begin = stop;
      }
      from = to;
    }
    return {};
  }

  std::unique_ptr<Mapping> memory;
  std::unique_ptr<Zone> zone;
};

} // namespace tch_xpu::executor
