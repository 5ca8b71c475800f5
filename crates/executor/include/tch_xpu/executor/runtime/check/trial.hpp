// Checked mode on every core. Many kernels read only their inputs and write each element of their
// outputs once, which is right in any order. A trial sees whether a kernel is of that kind, and
// gives up before any other access. The kernel then runs again on one thread, where a fault
// repeats.
#pragma once

#include <tch_xpu/executor/runtime/check/global_memory.hpp>
#include <tch_xpu/executor/runtime/table.hpp>

#include <numeric>

namespace tch_xpu::executor {

class Trial {
public:
  static inline Trial* current = nullptr;

  /// `run` runs the first kernel of a dispatcher on all threads, and gives the elements written
  /// if it came to its end. If the result is false, the outputs and their shadows are as they were.
  template <class Run> static bool passes(Regions& memory, Tick tick, const Run& run) {
    Trial trial(memory, tick);
    // What prints must run only once.
    if (trial.output_bytes() < least_bytes || !ItemVariables::own().empty() ||
        ask_tables([](const Table& it) { return it.prints; }))
      return false;
    current = &trial;
    const std::optional<size_t> writes = run();
    current = nullptr;
    // Two threads may both have found an element unwritten. Then there are fewer marks than writes.
    std::vector<size_t> marks;
    for (const Shadow* t : trial.outputs) {
      size_t& count = marks.emplace_back();
      for_each_run(*t,
                   [&](Tick* from, Tick* to) { count += writes ? std::count(from, to, tick) : 0; });
    }
    const bool passed = writes == std::reduce(marks.begin(), marks.end());
    for (size_t i = 0; Shadow* t : trial.outputs)
      if (passed)
        t->is_all_written = marks[i++] == t->bytes >> t->shift;
      else
        t->own.for_each_run([&](size_t begin, size_t end) {
          for (size_t at = begin; at < end; at += t->element_bytes)
            if (Tick& writer = t->writers[at >> t->shift]; writer == tick)
              writer = 0, fill_with_blanks(t->data, at, at + t->element_bytes);
        });
    return passed;
  }

  [[noreturn]] static void give_up() { fail("the trial is over"); }

  TCH_XPU_INLINE void read(const char* address, size_t bytes) const {
    for (const Allocations::Block& input : inputs)
      if (input.contains(address, bytes))
        return;
    read_elsewhere(address, bytes);
  }

  TCH_XPU_INLINE void write(const char* address, size_t bytes) const {
    // One element of the first output, with no loop.
    const size_t offset = address - first.data;
    if (bytes != first.element_bytes || offset >= first.bytes || offset % bytes != 0)
      return write_elsewhere(address, bytes);
    if (std::exchange(first.writers[offset / bytes], tick) != 0)
      give_up();
    Scheduler::current->trial_writes++;
  }

private:
  __attribute__((noinline)) void write_elsewhere(const char* address, size_t bytes) const {
    Scheduler& scheduler = *Scheduler::current;
    for (const Shadow* t : outputs) {
      if (!t->contains(address, bytes))
        continue;
      const size_t offset = address - t->data, count = bytes >> t->shift;
      Tick* const writers = t->writers + (offset >> t->shift);
      Tick others = (offset | bytes) & (t->element_bytes - 1);
      for (size_t i = 0; i < count; i++)
        others |= std::exchange(writers[i], tick);
      scheduler.trial_writes += count;
      return others ? give_up() : void();
    }
    if (!scheduler.is_private(address) || scheduler.running->stack.hits_a_frame(address, bytes))
      give_up();
  }

  /// With smaller outputs, one thread is done as soon.
  static constexpr size_t least_bytes = 1 << 18;

  Trial(Regions& memory, Tick tick) : memory(memory), tick(tick) {
    for (Shadow& t : memory.tensors())
      if (t.direction == Direction::in && !t.own.has_gaps())
        inputs.push_back({t.data, t.bytes});
      else if (t.direction == Direction::out && t.writers)
        outputs.push_back(&t);
    if (const Shadow* t = outputs.empty() ? nullptr : outputs[0]; t && !t->own.has_gaps())
      first = {t->data, t->bytes, t->element_bytes, t->writers};
  }

  size_t output_bytes() const {
    size_t bytes = 0;
    for (const Shadow* t : outputs)
      bytes += t->bytes;
    return bytes;
  }

  template <class Visit> static void for_each_run(const Shadow& t, const Visit& visit) {
    t.own.for_each_run([&](size_t begin, size_t end) {
      visit(t.writers + (begin >> t.shift), t.writers + (end >> t.shift));
    });
  }

  __attribute__((noinline)) void read_elsewhere(const char* address, size_t bytes) const {
    if (Scheduler::current->is_private(address))
      return;
    for (const Shadow& t : memory.tensors())
      if (t.contains(address, bytes))
        return t.direction == Direction::in ? void() : give_up();
    const auto has_it = [&](const Allocations::Block& it) { return it.contains(address, bytes); };
    if (!memory.is_constant(address, bytes) && std::ranges::none_of(memory.allocations, has_it))
      give_up();
  }

  Regions& memory;
  const Tick tick;
  struct {
    const char* data;
    size_t bytes, element_bytes;
    Tick* writers;
  } first{};
  std::vector<Allocations::Block> inputs;
  std::vector<Shadow*> outputs;
};

} // namespace tch_xpu::executor
