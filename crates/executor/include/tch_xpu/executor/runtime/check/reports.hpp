// Checked mode: describes each distinct fault, and counts its repeats.
#pragma once

#include <tch_xpu/executor/runtime/check/sites.hpp>
#include <tch_xpu/executor/runtime/fault.hpp>
#include <tch_xpu/executor/runtime/scheduler.hpp>

#include <algorithm>
#include <cstdio>
#include <string_view>

namespace tch_xpu::executor {

enum class Access { read, write, atomic_read, atomic_write, atomic_update };

inline bool is_atomic(Access a) { return a >= Access::atomic_read; }
inline bool is_write(Access a) { return a != Access::read && a != Access::atomic_read; }
/// Whether the result depends on what is there.
inline bool is_read(Access a) { return a != Access::write && a != Access::atomic_write; }
inline const char* verb(Access a) { return is_write(a) ? "write" : "read"; }

/// Where a fault lies.
struct Place {
  /// In the memory, if that is known, or else the address.
  int64_t offset = 0;
  size_t bytes = 0;
  int32_t tensor = -1;
  /// The memory's name if it is no tensor, and its size.
  const char* region = "";
  size_t size = 0;
  bool is_guess = false;
  /// For a race.
  Site other = 0;

  bool is_known() const { return tensor >= 0 || *region; }
};

class Reports {
public:
  bool allows(FaultKind kind) const { return options.allowed >> static_cast<int>(kind) & 1; }

  /// Notes a fault of the running work-item, unless its kind is allowed. `values` are integers and
  /// texts.
  template <class... Values>
  void report(FaultKind kind, const Place& place, const char* format, Values... values) {
    if (allows(kind))
      return;
    add(event(kind, place, format, values...));
    // A loop may wait for a value that a faulty read does not give.
    if (++in_group > most_in_group && !tolerates(kind))
      end();
  }

  /// For a fault that the launch cannot survive. It returns if the kind is allowed.
  template <class... Values>
  void report_and_end(FaultKind kind, const Place& place, const char* format, Values... values) {
    if (report(kind, place, format, values...); !allows(kind))
      end();
  }

  /// For one that may damage the work-item's stack, so that only its author can let it go on.
  template <class... Values>
  void report_damage(FaultKind kind, const char* format, Values... values) {
    tolerates(kind) ? report(kind, {}, format, values...)
                    : report_and_end(kind, {}, format, values...);
  }

  /// For the work-item that the scheduler says is running, though it waits.
  void report_stuck(const std::string& text) {
    if (allows(FaultKind::barrier))
      return;
    Event it = event(FaultKind::barrier, {}, "%s", text.c_str());
    it.site = sites.of(scheduler->running->stack.saved_frame());
    add(it).is_last = has_ended = true;
  }

  /// For a fault of no work-item. `site` is in the dispatcher, or 0.
  template <class... Values>
  void report_outside(FaultKind kind, Site site, const Place& place, const char* format,
                      Values... values) {
    if (!allows(kind))
      add({kind, site, place, format, {word(values)...}});
  }

  [[noreturn]] void end() {
    findings[latest].is_last = has_ended = true;
    scheduler->abandon(findings[latest].first.detail);
  }

  /// A store through a pointer is announced without its value. It races only if it changes these
  /// bytes, which `settle` sees afterwards.
  template <class... Values>
  void suspect(const char* at, FaultKind kind, const Place& place, const char* format,
               Values... values) {
    if (!allows(kind))
      suspects.push_back({event(kind, place, format, values...), at, {at, place.bytes}});
  }

  /// Has `settle` take such a store back.
  void undo(const char* at, size_t bytes) { suspects.push_back({{}, at, {at, bytes}}); }

  TCH_XPU_INLINE bool is_settled() const { return suspects.empty(); }

  TCH_XPU_INLINE void settle() {
    if (!is_settled())
      settle_all();
  }

  void begin_group() { in_group = 0; }
  /// The running group's faults.
  size_t count() const { return in_group; }
  std::vector<Finding> take() { return known.clear(), std::exchange(findings, {}); }

  TCH_XPU_INLINE Site here() { return sites.here(); }

  Scheduler* scheduler = nullptr;
  CheckOptions options{};
  Choice choice{};
  Sites sites;
  bool has_ended = false;

private:
  static constexpr size_t most_in_group = 1 << 22;

  /// All that a report may need, and is quick to note.
  struct Event {
    FaultKind kind;
    Site site;
    Place place;
    const char* format;
    uint64_t values[5];
    bool has_item = false;
    size_t group;
    Item item;
  };

  struct Suspect {
    Event if_changed;
    const char* at;
    std::string before;
  };

  bool tolerates(FaultKind kind) const { return choice.tolerated >> static_cast<int>(kind) & 1; }

  static uint64_t word(const char* text) { return reinterpret_cast<uint64_t>(text); }
  static uint64_t word(std::integral auto number) { return number; }

  template <class... Values>
  TCH_XPU_INLINE Event event(FaultKind kind, const Place& place, const char* format,
                             Values... values) {
    return {kind,           here(), place, format, {word(values)...}, true, scheduler->group_linear,
            scheduler->item};
  }

  __attribute__((noinline)) void settle_all() {
    for (const Suspect& it : suspects)
      if (it.if_changed.kind == FaultKind::none)
        it.before.copy(const_cast<char*>(it.at), it.before.size());
      else if (it.before != std::string_view(it.at, it.before.size()))
        add(it.if_changed);
    suspects.clear();
  }

  __attribute__((noinline)) Finding& add(const Event& it) {
    const Place& at = it.place;
    // Of an access that reaches over the end, only that part is at fault.
    const int64_t high = at.offset + at.bytes, size = at.size;
    const int64_t low = at.offset >= 0 && at.offset < size && size < high ? size : at.offset;
    const auto key = std::tuple(it.kind, it.site, at.other, at.tensor, it.format,
                                std::hash<std::string_view>()(at.region));
    const auto [entry, is_new] = known.try_emplace(key, findings.size());
    if (is_new)
      findings.push_back(describe(it, low, high));
    Finding& found = findings[latest = entry->second];
    found.count++;
    found.low = std::min(found.low, low), found.high = std::max(found.high, high);
    return found;
  }

  Finding describe(const Event& it, int64_t low, int64_t high) const {
    Finding found{{it.kind, it.place.tensor, it.place.offset}, 0, low, high};
    Fault& f = found.first;
    const auto& [a, b, c, d, e] = it.values;
    std::snprintf(f.detail, sizeof f.detail, it.format, a, b, c, d, e);
    std::snprintf(found.region, sizeof found.region, "%s", it.place.region);
    found.is_guess = it.place.is_guess;
    std::ranges::copy(sites[it.place.other], found.other_frames);
    std::ranges::copy(sites[it.site], f.frames);
    f.frame_count = std::ranges::find(f.frames, 0) - f.frames;
    if (!it.has_item)
      return found;
    Worker where = *scheduler;
    where.group_linear = it.group;
    locate_group<3>(where);
    const Grid& grid = where.grid;
    f.dimensions = grid.dimensions;
    for (uint32_t d = 0; d < f.dimensions; d++) {
      const int axis = f.dimensions - 1 - d;
      f.group[d] = where.group[axis];
      f.item[d] = grid.offset[axis] + f.group[d] * grid.local[axis] + it.item.local[axis];
    }
    return found;
  }

  std::vector<Finding> findings;
  std::vector<Suspect> suspects;
  std::map<std::tuple<FaultKind, Site, Site, int32_t, const char*, size_t>, size_t> known;
  size_t latest = 0, in_group = 0;
};

} // namespace tch_xpu::executor
