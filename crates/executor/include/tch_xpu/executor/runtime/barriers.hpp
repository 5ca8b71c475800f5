// Plain, split and named barriers, and the exchanges that are built on them.
#pragma once

#include <tch_xpu/executor/runtime/check/session.hpp>

namespace tch_xpu::executor {
namespace {

/// Counts one arrival. Returns true if that ends the phase, and then wakes those who wait.
bool arrive(Scheduler& s, Barrier& barrier, bool produces, bool consumes, uint32_t producers,
            uint32_t consumers) {
  s.scheduled = true;
  barrier.producers += produces;
  barrier.consumers += consumes;
  if (barrier.producers < producers || barrier.consumers < consumers)
    return false;
  barrier.phase++;
  barrier.producers = barrier.consumers = 0;
  s.ready.take_all(barrier.waiting);
  return true;
}

bool meet(Scheduler& s, Barrier& barrier, uint32_t size) {
  const bool last = arrive(s, barrier, true, true, size, size);
  if (!last)
    s.suspend(barrier.waiting);
  return last;
}

bool signal(Scheduler& s, uint32_t id, bool produces, bool consumes, uint32_t producers,
            uint32_t consumers) {
  Barrier& barrier = s.barriers[id];
  s.used_barriers |= uint64_t{1} << id;
  // One that runs a whole phase ahead is held back, and so counts towards the next.
  while ((produces && barrier.producers >= producers) ||
         (consumes && barrier.consumers >= consumers))
    s.suspend(barrier.waiting);
  s.running->signalled[id] = barrier.phase;
  return arrive(s, barrier, produces, consumes, producers, consumers);
}

void wait(Scheduler& s, uint32_t id) {
  if (s.barriers[id].phase == s.running->signalled[id])
    s.suspend(s.barriers[id].waiting);
}

struct SubGroup {
  explicit SubGroup(const Scheduler& s)
      : id(s.item.linear / s.grid.sub_group_size), first(id * s.grid.sub_group_size),
        size(std::min(s.grid.sub_group_size, s.grid.group_size - first)) {}
  uint32_t id, first, size;
};

TCH_XPU_INLINE void count_barrier() {
  if (checked && Profile::current)
    Profile::current->note_barrier();
}

void check_named(const Scheduler& s, uint32_t id) {
  if (id >= barrier_ids)
    fail("a named barrier's id is above 32");
  if (checked && id > s.item.named_barriers)
    fail("a named barrier is used that named_barrier_init has not set up");
}

} // namespace

bool barrier(Team team, [[maybe_unused]] Fence fence) {
  Scheduler& s = *Scheduler::current;
  if constexpr (checked)
    checker().order.fence(s.item.linear, fence);
  if (team == Team::group) {
    count_barrier();
    if constexpr (checked)
      checker().order.signal_group(s.item.linear);
    s.used_barriers |= 1;
    const bool last = meet(s, s.barriers[0], s.grid.group_size);
    if constexpr (checked)
      checker().order.pass_group(s.item.linear);
    return last;
  }
  const SubGroup own(s);
  Barrier& shared = s.sub_groups[own.id];
  const uint32_t phase = shared.phase;
  const void* const place = __builtin_return_address(0);
  shared.has_diverged |= std::exchange(shared.place, place) != place && shared.producers != 0;
  s.item.absent_lanes = 0;
  if constexpr (checked)
    checker().order.signal_sub_group(s.item.linear, phase);
  const bool last = meet(s, shared, own.size);
  return last;
}

void absent_lane(uint32_t lane, bool is_shuffle) {
  char text[160];
  std::snprintf(text, sizeof text,
                is_shuffle ? "a shuffle reads lane %u, which has returned or taken another branch"
                           : "lanes wait at a barrier that the others never reach, as lane %u of "
                             "their sub-group has returned or taken another branch",
                lane);
  if constexpr (checked) {
    if (is_shuffle)
      return checker().reports.report(FaultKind::undefined, {}, "%s", text);
    checker().reports.report_and_end(FaultKind::barrier, {}, "%s", text);
  }
  fail(text);
}

void barrier_signal() {
  Scheduler& s = *Scheduler::current;
  count_barrier();
  if constexpr (checked)
    checker().order.signal_group(s.item.linear);
  signal(s, 0, true, true, s.grid.group_size, s.grid.group_size);
}

void barrier_wait() {
  Scheduler& s = *Scheduler::current;
  wait(s, 0);
  if constexpr (checked)
    checker().order.pass_group(s.item.linear);
}

void named_signal(uint32_t id, bool produces, bool consumes, uint32_t producers,
                  uint32_t consumers) {
  Scheduler& s = *Scheduler::current;
  check_named(s, id);
  count_barrier();
  signal(s, id, produces, consumes, producers, consumers);
  if constexpr (checked)
    checker().order.release(s.item.linear, id, s.running->signalled[id]);
}

void named_wait(uint32_t id) {
  Scheduler& s = *Scheduler::current;
  check_named(s, id);
  wait(s, id);
  if constexpr (checked)
    checker().order.acquire(s.item.linear, id, s.running->signalled[id]);
}

// Phases alternate between two sets of slots: nobody gets two barriers ahead of a reader.
Slots collective_slots(Team team) {
  Scheduler& s = *Scheduler::current;
  const uint32_t size = s.grid.group_size;
  if (team == Team::group)
    return {&s.slots[s.barriers[0].phase % 2 * size], size, s.item.linear};
  const SubGroup own(s);
  const uint32_t set = 2 + s.sub_groups[own.id].phase % 2;
  return {&s.slots[set * size + own.first], own.size, s.item.linear - own.first};
}

void share_with_pair(void* both, const void* own, uint32_t bytes) {
  constexpr size_t most_bytes = 256;
  Scheduler& s = *Scheduler::current;
  if (s.grid.group_size % 2 != 0)
    fail("dpasw needs an even number of work-items in a group");
  s.pairs.resize(s.grid.group_size / 2);
  s.pair_operands.resize(s.grid.group_size * most_bytes);
  const uint32_t pair = s.item.linear / 2;
  char* shared = &s.pair_operands[(2 * pair + s.pairs[pair].phase % 2) * most_bytes];
  std::memcpy(shared + s.item.linear % 2 * bytes, own, bytes);
  meet(s, s.pairs[pair], 2);
  std::memcpy(both, shared, 2 * bytes);
}

void poll() {
  Scheduler& s = *Scheduler::current;
  if (++s.polls % 256 == 0 && s.grid.group_size > 1)
    s.suspend(s.ready);
}

} // namespace tch_xpu::executor
