// Checked mode: judges accesses to global memory, by their bounds and by the races of work-groups.
#pragma once

#include <tch_xpu/executor/runtime/allocations.hpp>
#include <tch_xpu/executor/runtime/reports.hpp>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

namespace tch_xpu::executor {

/// Numbers the work-groups of all of a dispatcher's kernels, in the order in which they run.
using Tick = uint32_t;

class TensorShadow : public TensorInfo {
public:
  /// No group's tick: marks an element as written, and races with nothing.
  static constexpr Tick by_atomic = 1;

  TensorShadow(const TensorInfo& info, const Elements& own)
      : TensorInfo(info), shift(__builtin_ctz(element_bytes)), own(own) {
    if (direction == Direction::in || bytes == 0)
      return;
    const size_t elements = bytes >> shift;
    memory = std::make_unique<Mapping>(2 * elements * sizeof(Tick));
    // A kernel may use little of an allocation.
    if (!own.has_gaps() && (direction == Direction::out || element_bytes > 1))
      madvise(memory->start, memory->size, MADV_HUGEPAGE);
    writers = reinterpret_cast<Tick*>(memory->start);
    readers = writers + elements;
    if (direction == Direction::out) {
      // All of these will be read and then written, which on a fresh page costs two faults.
      own.for_each_run([&](size_t begin, size_t end) {
        std::fill(writers + (begin >> shift), writers + (end >> shift), 0);
        fill_with_blanks(begin, end);
      });
    }
  }

  bool contains(const char* address, size_t count) const {
    return Allocations::Block{data, bytes}.contains(address, count) &&
           (!own.has_gaps() || own.cover(address - data, count));
  }

  /// The first run of elements that nothing wrote, as offsets in bytes. A dispatcher's own `memset`
  /// or `memcpy` leaves no mark but the data, so a run also has to be blank still.
  std::optional<std::pair<size_t, size_t>> first_unwritten() const {
    std::optional<std::pair<size_t, size_t>> found;
    if (!is_all_written)
      own.for_each_run(
          [&](size_t begin, size_t end) { found = found ? found : unwritten_in(begin, end); });
    return found;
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

  int shift;
  Elements own;
  /// For each element, the last group to write it and this kernel's first to read it.
  Tick *writers = nullptr, *readers = nullptr;
  bool was_read = false, is_all_written = false;

private:
  /// A NaN in half, bfloat16 and float.
  static char blank(size_t offset) { return offset % 2 ? '\x7f' : '\xa5'; }

  void fill_with_blanks(size_t begin, size_t end) {
    char* const to = data + begin;
    const size_t count = end - begin;
    const char pair[] = {blank(begin), blank(begin + 1)};
    for (size_t i = 0; i < count / 2; i++)
      std::memcpy(to + 2 * i, pair, 2);
    to[count - 1] = blank(end - 1);
  }

  std::unique_ptr<Mapping> memory;
};

class GlobalMemory {
public:
  explicit GlobalMemory(Reports& reports) : reports(reports) {
    for (TensorInfo info : reports.tensors) {
      if (info.direction == Direction::out && reports.allows(FaultKind::unwritten))
        info.direction = Direction::in_out;
      tensors.emplace_back(info, reports.elements[tensors.size()]);
    }
  }

  /// Returns false if the groups are too many to tell apart.
  bool begin_kernel(const Scheduler& on, const Launch& launch, size_t groups) {
    if (groups > UINT32_MAX - 2 - tick)
      return false;
    first_tick = tick + 1;
    published.assign(groups + 1, false);
    others = {{__ehdr_start, static_cast<size_t>(_end - __ehdr_start)},
              {static_cast<const char*>(on.functor), launch.functor_bytes},
              {on.slots.front().bytes, on.slots.size() * sizeof(Slot)}};
    device = launch.device;
    for (const Binding& binding : launch.bindings) {
      const size_t bytes = binding.elements() * binding.element_bytes;
      if (!binding.local && reports.emulator)
        adopt(binding.memory, bytes, "an accessor");
      else if (!binding.local)
        others.push_back({binding.memory, bytes});
    }
    if (device < 0 || !reports.emulator)
      Allocations::instance().append_to(others);
    return true;
  }

  TCH_XPU_INLINE void begin_tick(size_t linear) {
    tick = first_tick + static_cast<Tick>(linear);
    acquired = false;
  }

  /// The way of nearly all small accesses: true if this one is plainly right, and has been noted.
  /// If not, `permits` decides.
  TCH_XPU_INLINE bool passes_at_once(const char* address, size_t bytes, bool writes, bool settled) {
    for (TensorShadow& t : tensors) {
      if (!t.contains(address, bytes))
        continue;
      if (t.direction == Direction::in)
        return !writes;
      const size_t offset = address - t.data, i = offset >> t.shift;
      if ((offset + bytes - 1) >> t.shift != i || !settled || is_rival(t.writers[i]))
        return false;
      if (!writes) {
        t.was_read = true;
        t.readers[i] = t.readers[i] < first_tick ? tick : t.readers[i];
      } else if (t.was_read && is_rival(t.readers[i])) {
        return false;
      } else {
        t.writers[i] = tick;
      }
      return true;
    }
    return false;
  }

  bool permits(const char* address, size_t bytes, Access access, const char* incoming) {
    for (TensorShadow& tensor : tensors)
      if (tensor.contains(address, bytes))
        return in_tensor(tensor, address, bytes, access, incoming);
    for (const Allocations::Block& block : others)
      if (block.contains(address, bytes)) {
        note_atomic(access);
        return true;
      }
    if (!reports.described || reports.scheduler->is_private(address) || bytes == 0)
      return true;
    if (reports.emulator)
      return in_region(address, bytes, access, incoming);
    const bool writes = is_write(access);
    const TensorInfo* near = reports.nearest(address);
    const bool in_gap =
        near && Allocations::Block{near->data, near->bytes}.contains(address, bytes);
    reports.report(writes ? FaultKind::write_outside : FaultKind::read_outside, address,
                   in_gap ? "a %s of %zu bytes reaches into a gap between the tensor's elements"
                   : near ? "a %s of %zu bytes reaches outside the tensor's %zu"
                          : "a %s of %zu bytes is outside every tensor",
                   writes ? "write" : "read", bytes, near ? near->bytes : 0);
    return false;
  }

  void find_unwritten() {
    Fault& fault = reports.fault;
    for (size_t i = 0; i < tensors.size() && fault.kind == FaultKind::none; i++) {
      const TensorShadow& t = tensors[i];
      if (const auto run = t.direction == Direction::out ? t.first_unwritten() : std::nullopt) {
        fault = {FaultKind::unwritten, static_cast<int32_t>(i), static_cast<int64_t>(run->first)};
        std::snprintf(fault.detail, sizeof fault.detail,
                      "elements %zu to %zu, of %zu, were never written", run->first >> t.shift,
                      (run->second >> t.shift) - 1, t.bytes >> t.shift);
      }
    }
  }

private:
  friend class Trial;

  /// Nothing says what its elements are, so races are followed byte by byte.
  void name(char* start, size_t bytes, const char* name) {
    reports.tensors.push_back({start, bytes, 1, Direction::in_out});
    reports.elements.emplace_back(reports.tensors.back(), nullptr);
    reports.region_names.emplace_back(name);
  }
  void adopt(char* start, size_t bytes, const char* called) {
    name(start, bytes, called);
    tensors.emplace_back(reports.tensors.back(), reports.elements.back());
  }

  /// The kernel's first access to an allocation, or a faulty one.
  bool in_region(const char* address, size_t bytes, Access access, const char* incoming) {
    Region region;
    const bool is_near = reports.emulator->find(address, &region);
    const bool is_inside =
        is_near && Allocations::Block{region.start, region.bytes}.contains(address, bytes);
    const bool is_foreign = is_near && region.device >= 0 && device >= 0 && region.device != device;
    if (is_inside && !region.is_freed && !is_foreign) {
      adopt(region.start, region.bytes, region.name);
      return in_tensor(tensors.back(), address, bytes, access, incoming);
    }
    const auto is_it = [&](const TensorInfo& it) { return it.data == region.start; };
    if (is_near && std::ranges::none_of(reports.tensors, is_it))
      name(region.start, region.bytes, region.name);
    const char* const verb = is_write(access) ? "write" : "read";
    const auto outside = is_write(access) ? FaultKind::write_outside : FaultKind::read_outside;
    if (is_inside && region.is_freed)
      reports.report(FaultKind::use_after_free, address,
                     "a %s of %zu bytes is in an allocation that was freed", verb, bytes);
    else if (is_inside)
      reports.report(outside, address,
                     "a %s of %zu bytes on device %d is in the memory of device %d", verb, bytes,
                     device, region.device);
    else if (const TensorInfo* near = reports.nearest(address))
      reports.report(outside, address, "a %s of %zu bytes reaches outside the allocation's %zu",
                     verb, bytes, near->bytes);
    else
      reports.report(outside, address, "a %s of %zu bytes is outside the device's memory", verb,
                     bytes);
    return false;
  }

  /// Groups may pass data through atomics. One that has used any is taken to have waited for
  /// every earlier group that has written one.
  void note_atomic(Access access) {
    acquired |= is_atomic(access);
    if (access == Access::atomic_write)
      published[tick - first_tick] = true;
  }

  bool in_tensor(TensorShadow& t, const char* address, size_t bytes, Access access,
                 const char* incoming) {
    note_atomic(access);
    const bool writes = is_write(access);
    if (t.direction == Direction::in) {
      if (writes)
        reports.report(FaultKind::write_to_input, address, "a write of %zu bytes to an input",
                       bytes);
      return !writes;
    }
    if (bytes == 0)
      return true;
    const size_t offset = address - t.data, first = offset >> t.shift;
    const size_t count = ((offset + bytes - 1) >> t.shift) + 1 - first;
    Tick *const writers = t.writers + first, *const readers = t.readers + first;
    if (is_atomic(access)) {
      for (size_t i = 0; writes && i < count; i++)
        writers[i] = std::max(writers[i], TensorShadow::by_atomic);
      return true;
    }
    if (any_rival(writers, count) || (writes && t.was_read && any_rival(readers, count)))
      find_race(t, first, count, address, bytes, writes, incoming);
    const Tick own = tick, oldest = first_tick;
    if (writes) {
      std::fill_n(writers, count, own);
    } else {
      t.was_read = true;
      for (size_t i = 0; i < count; i++)
        readers[i] = readers[i] < oldest ? own : readers[i];
    }
    return true;
  }

  /// Whether this is an earlier group of this kernel.
  bool is_rival(Tick other) const { return other - first_tick < tick - first_tick; }

  bool any_rival(const Tick* ticks, size_t count) const {
    const Tick oldest = first_tick, earlier = tick - first_tick;
    uint32_t found = 0;
    for (size_t i = 0; i < count; i++)
      found |= ticks[i] - oldest < earlier;
    return found;
  }

  void find_race(const TensorShadow& t, size_t first, size_t count, const char* address,
                 size_t bytes, bool writes, const char* incoming) {
    const auto races = [&](Tick other) {
      return is_rival(other) && !(acquired && published[other - first_tick]);
    };
    const char* const format = "a %s races with the %s of %s %u";
    const char* const rival = reports.scheduler->grid.has_groups ? "work-group" : "work-item";
    for (size_t i = first; i < first + count && !reports.allows(FaultKind::group_race); i++) {
      const char* at = std::max<const char*>(address, t.data + (i << t.shift));
      const size_t size =
          std::min<const char*>(address + bytes, t.data + ((i + 1) << t.shift)) - at;
      if (writes && races(t.readers[i]))
        reports.report(FaultKind::group_race, at, format, "write", "read", rival,
                       t.readers[i] - first_tick);
      if (!races(t.writers[i]) ||
          (incoming && std::memcmp(at, incoming + (at - address), size) == 0))
        continue;
      const Tick other = t.writers[i] - first_tick;
      if (writes && !incoming)
        reports.suspect(
            reports.describe(FaultKind::group_race, at, format, "write", "write", rival, other), at,
            size);
      else
        reports.report(FaultKind::group_race, at, format, writes ? "write" : "read", "write", rival,
                       other);
    }
  }

  Reports& reports;
  std::vector<TensorShadow> tensors;
  /// Memory that is no tensor, and that a kernel may use as it likes.
  std::vector<Allocations::Block> others;
  std::vector<bool> published;
  int device = -1;
  Tick first_tick = 0, tick = TensorShadow::by_atomic;
  bool acquired = false;
};

} // namespace tch_xpu::executor
