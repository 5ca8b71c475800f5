// Checked mode: which accesses of a group's work-items its barriers and fences put in order.
#pragma once

#include <tch_xpu/executor/runtime/check/sites.hpp>

#include <algorithm>
#include <map>
#include <vector>

namespace tch_xpu::executor {

/// When and where a work-item made an access.
struct Stamp {
  /// Stands for an atomic, which races with nothing.
  static constexpr uint16_t nobody = UINT16_MAX;

  /// Its work-item's, which moves on at each barrier, fence and atomic, and from group to group.
  uint32_t clock;
  uint16_t item;
  Site site;
};

class Order {
public:
  /// What must lie between an access and a barrier, for the barrier to order it.
  enum Needs { nothing, local, global };

  /// Returns true if the clocks began again, which makes all earlier stamps meaningless.
  bool begin_group(const Grid& grid) {
    const bool wraps = newest > INT32_MAX;
    oldest = newest = wraps ? 1 : newest + 1;
    lanes = grid.sub_group_size;
    items.assign(grid.group_size, {oldest});
    has_acquired = false;
    known.clear();
    released.clear();
    return wraps;
  }

  Stamp now(uint32_t item, Site site) const { return {items[item].clock, uint16_t(item), site}; }
  bool is_of_this_group(Stamp stamp) const { return stamp.clock >= oldest; }
  /// A note that lasts until the work-item's clock moves on.
  uint32_t& note(uint32_t item) { return items[item].note; }

  /// `memory` is where the access lies.
  TCH_XPU_INLINE bool precedes(Stamp stamp, uint32_t item, Needs needs, Needs memory) const {
    if (stamp.item == item || stamp.clock < oldest || stamp.item == Stamp::nobody)
      return true;
    const Item &own = items[item], &other = items[stamp.item];
    return stamp.clock <= other.to_group.seen(own.passed)[needs] ||
           precedes_otherwise(stamp, item, needs, memory);
  }

  void fence(uint32_t item, Fence memories) {
    Item& it = items[item];
    if (memories & local_fence)
      it.fenced[local] = it.clock;
    if (memories & global_fence)
      it.fenced[global] = it.clock;
    advance(it);
  }

  /// Work-items may hand data over through atomics. One that has used any is taken to have waited
  /// for all that have written one in the same memory.
  void use_atomic(uint32_t item, Needs memory, bool writes) {
    Item& it = items[item];
    it.has_acquired[memory] = true;
    has_acquired |= memory == global;
    if (writes)
      it.handed_over[memory] = it.clock, advance(it);
  }

  void signal_group(uint32_t item) {
    Item& it = items[item];
    it.to_group.add(it.to_group.recent[0].phase + 1, signal(it));
  }
  void pass_group(uint32_t item) {
    items[item].passed = items[item].to_group.recent[0].phase;
    items[item].has_acquired[global] = has_acquired;
  }

  /// A sub-group is one thread of the GPU, whose accesses need no fence. The work-item does nothing
  /// more until it has passed.
  void signal_sub_group(uint32_t item, uint32_t phase) {
    items[item].to_sub_group.add(phase + 1, signal(items[item]));
  }

  /// Named barriers join some work-items and not all, and so need vector clocks.
  void release(uint32_t item, uint32_t barrier, uint32_t phase) {
    const size_t n = items.size();
    known.resize(n * n);
    known[item * n + item] = signal(items[item]);
    Phase& it = released[{barrier, phase % kept_phases}];
    if (it.number != phase || it.of_item.empty())
      it = {phase, std::vector<Clocks>(n)};
    join(it.of_item.data(), &known[item * n]);
  }

  void acquire(uint32_t item, uint32_t barrier, uint32_t phase) {
    if (const auto found = released.find({barrier, phase % kept_phases}); found != released.end())
      join(&known[item * items.size()], found->second.of_item.data());
  }

private:
  /// A consumer that is slower than this learns of a later phase, which can only hide a race.
  static constexpr uint32_t kept_phases = 4;

  /// For each of `Needs`, the last clock that a signal covers.
  using Clocks = std::array<uint32_t, 3>;

  /// A work-item's last signals to one barrier. Nobody gets further ahead of another.
  struct Signals {
    struct {
      uint32_t phase;
      Clocks clocks;
    } recent[3];

    void add(uint32_t phase, Clocks clocks) {
      recent[2] = recent[1], recent[1] = recent[0], recent[0] = {phase, clocks};
    }
    const Clocks& seen(uint32_t passed) const {
      return recent[(recent[0].phase > passed) + (recent[1].phase > passed)].clocks;
    }
  };

  struct Item {
    uint32_t clock, note, passed;
    Clocks fenced, handed_over;
    bool has_acquired[3];
    Signals to_group, to_sub_group;
  };

  struct Phase {
    uint32_t number = 0;
    std::vector<Clocks> of_item;
  };

  bool precedes_otherwise(Stamp stamp, uint32_t item, Needs needs, Needs memory) const {
    const Item &own = items[item], &other = items[stamp.item];
    return (stamp.item / lanes == item / lanes &&
            stamp.clock <= other.to_sub_group.seen(own.to_sub_group.recent[0].phase)[nothing]) ||
           (own.has_acquired[memory] && stamp.clock <= other.handed_over[memory]) ||
           (!known.empty() && stamp.clock <= known[item * items.size() + stamp.item][needs]);
  }

  void advance(Item& it) {
    newest = std::max(newest, ++it.clock);
    it.note = 0;
  }

  Clocks signal(Item& it) {
    it.fenced[nothing] = it.clock;
    advance(it);
    return it.fenced;
  }

  void join(Clocks* into, const Clocks* from) const {
    for (size_t i = 0, n = items.size(); i < n; i++)
      for (size_t j = 0; j < 3; j++)
        into[i][j] = std::max(into[i][j], from[i][j]);
  }

  uint32_t oldest = 0, newest = 0, lanes = 1;
  bool has_acquired = false;
  std::vector<Item> items;
  /// Row `i` holds what is known to precede work-item `i`, of each work-item.
  std::vector<Clocks> known;
  std::map<std::pair<uint32_t, uint32_t>, Phase> released;
};

} // namespace tch_xpu::executor
