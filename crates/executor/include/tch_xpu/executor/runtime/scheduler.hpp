// Runs work-groups on one thread, one after another, with a fiber for each work-item that waits.
#pragma once

#include <tch_xpu/executor/launch.hpp>
#include <tch_xpu/executor/runtime/fiber.hpp>
#include <tch_xpu/executor/runtime/item_variables.hpp>
#include <tch_xpu/executor/runtime/kernel_code.hpp>

#include <cstdio>
#include <cstring>
#include <optional>
#include <string>
#include <ucontext.h>
#include <utility>

namespace tch_xpu::executor {

/// Barrier 0 is the work-group's; named barriers follow it.
inline constexpr uint32_t barrier_ids = 33;

struct Fiber {
  explicit Fiber(size_t index) : stack(index) {}
  Stack stack;
  Item item{};
  Fiber* next = nullptr;
  bool is_waiting = false;
  /// For each barrier, the phase that this work-item last signalled.
  uint32_t signalled[barrier_ids] = {};
  /// Its `ESIMD_PRIVATE` variables, while it waits.
  std::string variables;
};

class FiberQueue {
public:
  bool empty() const { return !head; }
  void push(Fiber* fiber) {
    fiber->next = nullptr;
    (head ? tail->next : head) = fiber;
    tail = fiber;
  }
  template <class Visit> void for_each(Visit visit) const {
    for (Fiber* fiber = head; fiber; fiber = fiber->next)
      visit(*fiber);
  }
  Fiber* pop() { return std::exchange(head, head->next); }
  void take_all(FiberQueue& other) {
    if (other.empty())
      return;
    (head ? tail->next : head) = std::exchange(other.head, nullptr);
    tail = other.tail;
  }

private:
  Fiber *head = nullptr, *tail = nullptr;
};

struct Barrier {
  uint32_t phase = 0, producers = 0, consumers = 0;
  FiberQueue waiting;
  /// For a sub-group: where the last lane called from, and whether lanes ever met from two places.
  const void* place = nullptr;
  bool has_diverged = false;
};

/// A failure as a signal handler notes it, without allocating.
struct Trap {
  const char* reason = nullptr;
  std::optional<const void*> address;

  std::string text() const {
    char place[32] = "";
    if (address)
      std::snprintf(place, sizeof place, " (0x%zx)", reinterpret_cast<size_t>(*address));
    return reason + std::string(place);
  }
};

/// All images of a process share a thread's scheduler, so its layout is the same in checked mode.
class Scheduler : public Worker {
public:
  /// Mapped on both sides of the SLM's window, for blocks that start inside it.
  static constexpr size_t slm_margin = 64 << 10;

  Scheduler() : Worker{}, slm_memory((size_t{1} << 32) + 2 * slm_window, PROT_NONE) {
    // ESIMD takes the low 32 bits of a local pointer for its offset.
    const auto first = reinterpret_cast<uintptr_t>(slm_memory.start) + slm_margin;
    slm = reinterpret_cast<char*>((first + UINT32_MAX) >> 32 << 32);
    slm_memory.keep(slm - slm_margin, slm_window + 2 * slm_margin);
  }

  /// Takes on a launch. Accessors get the layout that they have in kernel code.
  void bind(const Launch& launch) {
    grid = launch.grid;
    entry = launch.entry;
    code = &KernelCode::own;
    this->launch = &launch;
    is_stoppable = launch.is_stoppable;
    functor = launch.functor;
    slm_reserved = slm_apart = polls = trial_writes = 0;
    is_shuffled = false;
    arrays.clear();
    if (launch.lockstep && !lockstep_memory)
      lockstep_memory.emplace(size_t{max_group_size} << 16);
    failure.clear();
    variables.clear();
    variables_start = max_slm_bytes;
    slots.resize(std::max<size_t>(slots.size(), 4 * grid.group_size));
    sub_groups.resize((grid.group_size - 1) / grid.sub_group_size + 1);
    reset_barriers();
    item_variables = ItemVariables::own();
    has_item_variables = !item_variables.empty();
    if (!launch.bindings.empty()) {
      const char* original = static_cast<const char*>(launch.functor);
      bound.assign(original, original + launch.functor_bytes);
      functor = bound.data();
    }
    for (const Binding& binding : launch.bindings)
      bind_accessor(binding);
    slm_scratch = launch.scratch_bytes ? reserve_slm(launch.scratch_bytes) : slm_reserved;
  }

  /// Runs the groups from `begin` to `end`, or until `failure` has a text.
  void run_groups(size_t begin, size_t end) {
    for (group_linear = begin, group_end = end; group_linear < end && failure.empty();) {
      locate_group<3>(*this);
      next_item = started = live = 0;
      ready = {};
      // Checked mode must see every group begin and end.
      scheduled = checked && grid.has_groups;
      serial++;
      begin_group();
      is_on_fiber = true;
      switch_from(&thread_top);
      is_on_fiber = false;
      if (trap.reason)
        failure = std::exchange(trap, {}).text();
      if (live != 0 && failure.empty())
        fail_stuck_group();
      if (scheduled) {
        reset_barriers();
        group_linear++;
      }
    }
  }

  /// Parks the running work-item in `queue`, until that is moved to `ready`.
  void suspend(FiberQueue& queue) {
    scheduled = true;
    Fiber* self = running;
    self->item = item;
    queue.push(self);
    if (has_item_variables)
      self->variables.assign(item_variables.begin(), item_variables.end());
    self->is_waiting = true;
    switch_from(&self->stack.top);
    self->is_waiting = false;
    if (has_item_variables)
      self->variables.copy(item_variables.data(), item_variables.size());
  }

  /// Leaves the launch. Kernel code owns no resources, so its stacks need no unwinding.
  [[noreturn]] void abandon(std::string reason) {
    failure = std::move(reason);
    void* unused;
    tch_xpu_switch(&unused, thread_top);
    __builtin_unreachable();
  }

  /// The same from a signal handler, whose return then leaves the launch.
  void abandon_from(mcontext_t& interrupted, Trap cause) {
    trap = cause;
    interrupted.gregs[REG_RSP] = reinterpret_cast<greg_t>(thread_top);
    interrupted.gregs[REG_RIP] = reinterpret_cast<greg_t>(tch_xpu_resume);
  }

  void* variable(const void* key, size_t bytes, size_t alignment) {
    for (const auto& [known, offset] : variables)
      if (known == key)
        return slm + offset;
    if (bytes + alignment + item.slm_top + slm_apart > variables_start)
      fail("the work-group asks for more than 128 KiB of shared local memory");
    // From the top down, out of the way of the offsets that `slm_init` hands out.
    const size_t start = checked
                             ? set_apart(bytes, alignment)
                             : variables_start = (variables_start - bytes) / alignment * alignment;
    variables.emplace_back(key, start);
    return slm + start;
  }

  /// The work-item's stack, and its ids.
  TCH_XPU_INLINE bool is_private(const void* address) const {
    const void* ids = static_cast<const Worker*>(this);
    return running->stack.contains(address) ||
           reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(ids) < sizeof(Worker);
  }

  bool is_slm(const char* address) const {
    const int64_t offset = address - slm;
    return offset >= -int64_t{slm_margin} && offset < slm_window;
  }

  /// The scheduler of the calling thread, while it runs kernels.
  static inline thread_local Scheduler* current = nullptr;

  const Launch* launch = nullptr;
  /// Where kernels in lockstep keep their work-items' variables across a barrier. The build keeps
  /// each work-item's below 64 KiB.
  std::optional<Mapping> lockstep_memory;
  Fiber* running = nullptr;
  FiberQueue ready;
  Barrier barriers[barrier_ids];
  /// Bit `id` is set once the group has used that barrier.
  uint64_t used_barriers = 0;
  std::vector<Barrier> sub_groups, pairs;
  std::vector<Slot> slots;
  std::vector<char> pair_operands;
  size_t variables_start = max_slm_bytes;
  /// In checked mode, the local arrays after the first, and the sum of their sizes.
  struct Array {
    uint32_t start, bytes;
  };
  std::vector<Array> arrays;
  uint32_t slm_apart = 0;
  uint32_t polls = 0;
  uint64_t serial = 0;
  std::span<char> item_variables;
  /// The elements that this thread has written in a trial of checked mode.
  size_t trial_writes = 0;
  std::string failure;
  /// For signal handlers: whether the thread is running a work-item, and whose.
  volatile bool is_on_fiber = false;
  bool is_stoppable = false;
  KernelCode* code = nullptr;

private:
  void begin_group();
  void fail_stuck_group();

  /// Places a local array in the rest of the window, with a gap before it that an overrun falls in.
  uint32_t set_apart(size_t bytes, size_t alignment) {
    const size_t end = arrays.empty() ? max_slm_bytes : arrays.back().start + arrays.back().bytes;
    const size_t gap = (slm_window - end - (max_slm_bytes - slm_apart)) / 8;
    const size_t unit = std::max<size_t>(alignment, 64);
    arrays.push_back({uint32_t(std::max(end, (end + gap) / unit * unit)), uint32_t(bytes)});
    slm_apart += bytes;
    return arrays.back().start;
  }

  uint32_t reserve_slm(size_t bytes) {
    const uint32_t start = (slm_reserved + 63) / 64 * 64;
    if (bytes > max_slm_bytes || start + slm_apart + bytes > max_slm_bytes)
      failure = "the work-group asks for more than 128 KiB of shared local memory";
    else if (checked && start != 0)
      return set_apart(bytes, 1);
    else
      slm_reserved = static_cast<uint32_t>(start + bytes);
    return start;
  }

  void bind_accessor(const Binding& binding) {
    const size_t elements = binding.elements();
    size_t first = 0;
    for (int d = 0; d < binding.dimensions; d++)
      first = first * binding.memory_range[d] + binding.offset[d];
    char* memory = binding.memory + first * binding.element_bytes;
    if (binding.local)
      memory = slm + reserve_slm(elements * binding.element_bytes);
    const size_t* global[] = {binding.offset, binding.access_range, binding.memory_range};
    const size_t* local[] = {binding.access_range, binding.memory_range, binding.offset};
    char* field = bound.data() + binding.position;
    for (const size_t* extents : binding.local ? local : global)
      field = static_cast<char*>(mempcpy(field, extents, binding.dimensions * sizeof(size_t)));
    std::memcpy(field, &memory, sizeof memory);
  }

  void reset_barriers() {
    for (; used_barriers; used_barriers &= used_barriers - 1)
      barriers[__builtin_ctzll(used_barriers)] = {};
    std::fill(sub_groups.begin(), sub_groups.end(), Barrier{});
    pairs.clear();
  }

  /// When nothing else can run, the lanes that wait for their sub-group go on without the others,
  /// which have returned or taken another branch. Unless lanes have already met from two places: a
  /// shuffle in a branch would then have been paired with a later one.
  bool release_sub_groups() {
    for (Barrier& barrier : sub_groups) {
      if (barrier.waiting.empty() || barrier.has_diverged)
        continue;
      uint64_t absent = ~uint64_t{0};
      barrier.waiting.for_each(
          [&](Fiber& it) { absent &= ~(uint64_t{1} << it.item.linear % grid.sub_group_size); });
      barrier.waiting.for_each([&](Fiber& it) { it.item.absent_lanes = absent; });
      barrier.phase++;
      barrier.producers = barrier.consumers = 0;
      ready.take_all(barrier.waiting);
    }
    return !ready.empty();
  }

  /// Goes on with a work-item that has not started, else one that is ready, else the thread.
  void switch_from(void** save) {
    if (next_item < grid.group_size) {
      if (started == fibers.size() && !add_fiber())
        return tch_xpu_switch(save, thread_top);
      running = fibers[started++].get();
      running->stack.start_with(fiber_main);
      running->is_waiting = false;
      live++;
    } else if (ready.empty() && (live == 0 || !release_sub_groups())) {
      return tch_xpu_switch(save, thread_top);
    } else {
      running = ready.pop();
      item = running->item;
      if (save == &running->stack.top)
        return;
    }
    running->stack.set_limit();
    tch_xpu_switch(save, running->stack.top);
  }

  /// An exception must not leave a fiber.
  bool add_fiber() {
    try {
      fibers.push_back(std::make_unique<Fiber>(fibers.size()));
      return true;
    } catch (const std::bad_alloc&) {
      failure = "no memory is left for the work-items' stacks";
      return false;
    }
  }

  static void fiber_main() {
    Scheduler& self = *current;
    self.entry();
    self.live--;
    void* unused;
    self.switch_from(&unused);
  }

  Mapping slm_memory;
  void (*entry)() = nullptr;
  std::vector<char> bound;
  std::vector<std::pair<const void*, size_t>> variables;
  /// The first is made now, so that a thread never has to give up on starting it.
  std::vector<std::unique_ptr<Fiber>> fibers = first_fiber();
  uint32_t started = 0, live = 0;
  void* thread_top = nullptr;
  Trap trap;

  static std::vector<std::unique_ptr<Fiber>> first_fiber() {
    std::vector<std::unique_ptr<Fiber>> one;
    one.push_back(std::make_unique<Fiber>(0));
    return one;
  }
};

} // namespace tch_xpu::executor
