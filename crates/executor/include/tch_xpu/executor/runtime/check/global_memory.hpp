// Checked mode: judges accesses inside a tensor or allocation, by what was written and by races.
#pragma once

#include <tch_xpu/executor/runtime/check/order.hpp>
#include <tch_xpu/executor/runtime/check/regions.hpp>
#include <tch_xpu/executor/runtime/check/schedule.hpp>

namespace tch_xpu::executor {

class GlobalMemory {
public:
  static constexpr char too_long[] =
      "checked mode follows at most 2^32 work-items, or stretches of "
      "them between barriers; try a sample";

  GlobalMemory(Reports& reports, Order& order, Regions& regions, const Schedule& schedule)
      : reports(reports), order(order), regions(regions), schedule(schedule) {}

  /// Returns false if the groups are too many to tell apart.
  bool begin_kernel(const Grid& grid) {
    if (schedule.count > UINT32_MAX - 2 - last_tick)
      return false;
    first_tick = last_tick + 1;
    has_peers = grid.group_size > 1;
    // An ESIMD thread has its loads before it signals a barrier.
    read_needs = grid.is_esimd ? Order::nothing : Order::global;
    published.assign(schedule.count, false);
    group_ticks.clear();
    last_output = {};
    return true;
  }

  TCH_XPU_INLINE void begin_group(size_t position) {
    this->position = position;
    acquired = false;
    if (has_peers)
      begin_peers();
    else
      group_tick = last_tick = first_tick + static_cast<Tick>(position);
  }

  __attribute__((noinline)) void begin_peers() {
    group_ticks.push_back(group_tick = last_tick + 1);
    stretches.clear();
  }

  /// For a kernel that ran on all threads, and gave all its writes the result.
  Tick tick_of_trial() const { return first_tick; }
  void end_trial() { last_tick = first_tick; }
  bool is_first_kernel() const { return first_tick == Shadow::by_atomic + 1; }

  /// The way of nearly all small accesses: true if this one is plainly right, and has been noted.
  /// It knows the tensors that were used last, and makes no call, for which it would save
  /// registers.
  TCH_XPU_INLINE bool passes_again(const char* address, size_t bytes, bool writes) {
    if (!writes &&
        (last_inputs[0].contains(address, bytes) || last_inputs[1].contains(address, bytes)))
      return true;
    const size_t offset = address - last_output.start;
    if (offset >= last_output.bytes || offset % bytes || bytes != last_shadow->element_bytes)
      return false;
    const Tick own = has_peers ? order.note(reports.scheduler->item.linear) : group_tick;
    const Site site = reports.sites.known_here();
    return own && site && reports.is_settled() &&
           note(*last_shadow, offset / bytes, writes, own, site);
  }

  /// The same for any tensor. If it is false, `judge` decides.
  TCH_XPU_INLINE bool passes_at_once(const char* address, size_t bytes, bool writes) {
    for (Shadow& t : regions.shadows) {
      if (!t.contains(address, bytes))
        continue;
      const Allocations::Block dense{t.data, t.own.has_gaps() ? 0 : t.bytes};
      if (t.direction == Direction::in) {
        last_inputs[1] = std::exchange(last_inputs[0], dense);
        return !writes;
      }
      last_output = dense, last_shadow = &t;
      const size_t offset = address - t.data, i = offset >> t.shift;
      return (offset + bytes - 1) >> t.shift == i && reports.is_settled() &&
             note(t, i, writes, tick(), reports.here());
    }
    return false;
  }

  /// Groups may pass data through atomics. One that has used any is taken to have waited for
  /// every earlier group that has written one.
  void note_atomic(Access access) {
    if (!is_atomic(access))
      return;
    acquired = true;
    published[position] = published[position] || is_write(access);
    if (has_peers)
      order.use_atomic(reports.scheduler->item.linear, Order::global, is_write(access));
  }

  /// Returns whether the access may take place.
  bool judge(Shadow& t, const char* address, size_t bytes, Access access, const char* incoming) {
    // `t` may be new, and have moved the others.
    last_output = {};
    const bool writes = is_write(access);
    if (t.direction == Direction::in) {
      if (writes)
        reports.report(FaultKind::write_to_input, regions.place_in(t, address, bytes),
                       "a write of %zu bytes to an input", bytes);
      return !writes;
    }
    const size_t offset = address - t.data, first = offset >> t.shift;
    const size_t count = ((offset + bytes - 1) >> t.shift) + 1 - first;
    Tick *const writers = t.writers + first, *const readers = t.readers + first;
    if (t.starts_blank && is_read(access) &&
        std::all_of(writers, writers + count, std::logical_not()))
      read_unwritten(t, offset, bytes);
    if (is_atomic(access)) {
      for (size_t i = 0; writes && i < count; i++)
        writers[i] = std::max(writers[i], Shadow::by_atomic);
      return true;
    }
    const Tick own = tick();
    const bool has_readers = t.was_read && any_other(readers, count, own);
    if (any_other(writers, count, own) || (writes && has_readers))
      find_race(t, first, count, address, bytes, writes, incoming);
    const Site site = reports.here();
    t.was_read |= !writes;
    if (writes || !has_readers) {
      std::fill_n(writes ? writers : readers, count, own);
      std::fill_n((writes ? t.write_sites : t.read_sites) + first, count, site);
      return true;
    }
    Verdict is_kept;
    for (size_t i = 0; i < count; i++)
      if (!is_kept(readers[i],
                   [&](Tick it) { return is_rival(it) || is_unordered(it, read_needs); }))
        readers[i] = own, t.read_sites[first + i] = site;
    return true;
  }

  /// For what the dispatcher copies or fills.
  static void mark_written(Shadow& t, const char* address, size_t bytes) {
    for (size_t i = (address - t.data) >> t.shift; i << t.shift < address + bytes - t.data; i++)
      t.writers[i] = std::max(t.writers[i], Shadow::by_atomic);
  }

  void find_unwritten() {
    for (const Shadow& t : regions.tensors())
      if (const auto run = t.direction == Direction::out ? t.first_unwritten() : std::nullopt)
        reports.report_outside(FaultKind::unwritten, 0,
                               regions.place_in(t, t.data + run->first, run->second - run->first),
                               "elements %zu to %zu, of %zu, were never written",
                               run->first >> t.shift, (run->second >> t.shift) - 1,
                               t.bytes >> t.shift);
  }

  /// Whether groups were left out, which might have written anything.
  bool is_sampled = false;

private:
  /// Remembers one answer, since neighbours mostly have one tick.
  struct Verdict {
    Tick asked = 0;
    bool answer = false;
    TCH_XPU_INLINE bool operator()(Tick tick, const auto& ask) {
      return tick == asked ? answer : answer = ask(asked = tick);
    }
  };

  /// Notes an access to one element, unless another work-item has used that.
  TCH_XPU_INLINE bool note(Shadow& t, size_t i, bool writes, Tick own, Site site) {
    if (is_other(t.writers[i], own) || (t.was_read && is_other(t.readers[i], own)) ||
        (!writes && t.starts_blank && !t.writers[i]))
      return false;
    t.was_read |= !writes;
    (writes ? t.writers : t.readers)[i] = own;
    (writes ? t.write_sites : t.read_sites)[i] = site;
    return true;
  }

  /// That of the running work-item.
  TCH_XPU_INLINE Tick tick() {
    if (!has_peers)
      return group_tick;
    const Tick known = order.note(reports.scheduler->item.linear);
    return known ? known : begin_stretch();
  }

  __attribute__((noinline)) Tick begin_stretch() {
    if (last_tick == UINT32_MAX - 2)
      fail(too_long);
    const uint32_t item = reports.scheduler->item.linear;
    stretches.push_back(order.now(item, 0));
    return order.note(item) = ++last_tick;
  }

  TCH_XPU_INLINE bool is_other(Tick tick, Tick own) const {
    return tick >= first_tick && tick != own;
  }

  bool any_other(const Tick* ticks, size_t count, Tick own) const {
    uint32_t found = 0;
    for (size_t i = 0; i < count; i++)
      found |= (ticks[i] >= first_tick) & (ticks[i] != own);
    return found;
  }

  /// Whether this is an earlier group of this kernel.
  bool is_rival(Tick other) const { return other >= first_tick && other < group_tick; }

  /// Whether it is of this group, and nothing puts it before the running work-item.
  bool is_unordered(Tick other, Order::Needs needs) const {
    return has_peers && other >= group_tick &&
           !order.precedes(stretches[other - group_tick], reports.scheduler->item.linear, needs,
                           Order::global);
  }

  size_t position_of(Tick rival) const {
    return has_peers ? std::ranges::upper_bound(group_ticks, rival) - group_ticks.begin() - 1
                     : rival - first_tick;
  }

  __attribute__((noinline)) void read_unwritten(Shadow& t, size_t offset, size_t bytes) {
    if (!t.is_blank(offset, offset + bytes))
      return;
    if (is_sampled)
      std::memset(t.data + offset, 0, bytes);
    else
      reports.report(FaultKind::read_unwritten, regions.place_in(t, t.data + offset, bytes),
                     "a read of %zu bytes that nothing has written", bytes);
  }

  void find_race(const Shadow& t, size_t first, size_t count, const char* address, size_t bytes,
                 bool writes, const char* incoming) {
    // Work-items of a group may share out the bytes of an element.
    const bool is_whole = (((address - t.data) | bytes) & (t.element_bytes - 1)) == 0;
    for (const bool of_write : {false, true}) {
      const Tick* const ticks = of_write ? t.writers : t.readers;
      const auto races = [&](Tick other) {
        return is_rival(other)
                   ? !(acquired && published[position_of(other)])
                   : is_whole && is_unordered(other, of_write ? Order::global : read_needs);
      };
      Verdict verdict;
      for (size_t i = first, end = first + count;
           i < end && (of_write || (writes && t.was_read));) {
        const Tick other = ticks[i];
        const size_t start = i;
        while (i < end && ticks[i] == other)
          i++;
        if (!verdict(other, races))
          continue;
        const char* const at = std::max<const char*>(address, t.data + (start << t.shift));
        const size_t size = std::min<const char*>(address + bytes, t.data + (i << t.shift)) - at;
        // Only a write that changes something races, unless another group has read there.
        const bool must_change = writes && (of_write || !is_rival(other));
        size_t same = 0;
        if (must_change && incoming)
          same = (std::mismatch(at, at + size, incoming + (at - address)).first - at) >>
                 t.shift << t.shift;
        if (must_change && incoming && std::memcmp(at, incoming + (at - address), size) == 0)
          continue;
        Place place = regions.place_in(t, at + same, size - same);
        place.other = (of_write ? t.write_sites : t.read_sites)[(at + same - t.data) >> t.shift];
        const bool is_suspect = must_change && !incoming;
        report_race(is_suspect ? at : nullptr, place, other, writes, of_write);
        if (!is_suspect)
          return;
      }
    }
  }

  void report_race(const char* suspect, const Place& place, Tick other, bool writes,
                   bool of_write) {
    const auto report = [&](FaultKind kind, const char* format, auto... rest) {
      const auto verb = [](bool writes) { return writes ? "write" : "read"; };
      suspect ? reports.suspect(suspect, kind, place, format, verb(writes), verb(of_write), rest...)
              : reports.report(kind, place, format, verb(writes), verb(of_write), rest...);
    };
    if (is_rival(other))
      report(FaultKind::group_race, "a %s races with the %s of %s %zu",
             reports.scheduler->grid.has_groups ? "work-group" : "work-item",
             schedule.group_at(position_of(other)));
    else
      report(FaultKind::item_race,
             "a %s races with the %s of local work-item %u: no barrier with a fence for global "
             "memory lies between them",
             stretches[other - group_tick].item);
  }

  Reports& reports;
  Order& order;
  Regions& regions;
  const Schedule& schedule;
  /// Those with which this kernel and this group began, and the highest so far.
  Tick first_tick = 0, group_tick = 0, last_tick = Shadow::by_atomic;
  /// Unless a group has several work-items, it has just one tick, and these two are not kept.
  bool has_peers = false;
  std::vector<Tick> group_ticks;
  std::vector<Stamp> stretches;
  Order::Needs read_needs = Order::global;
  /// The running group's, in the schedule.
  size_t position = 0;
  std::vector<bool> published;
  bool acquired = false;
  Allocations::Block last_inputs[2] = {}, last_output{};
  Shadow* last_shadow = nullptr;
};

} // namespace tch_xpu::executor
