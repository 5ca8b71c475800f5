// Checked mode: hands each access of a dispatcher's kernels to its judge.
#pragma once

#include <tch_xpu/executor/runtime/check/global_memory.hpp>
#include <tch_xpu/executor/runtime/check/hardware.hpp>
#include <tch_xpu/executor/runtime/check/local_memory.hpp>
#include <tch_xpu/executor/runtime/check/trial.hpp>
#include <tch_xpu/executor/runtime/profile/profile.hpp>

// `TCH_XPU_ALLOW_HERE` puts its rules there.
extern "C" __attribute__((weak, visibility("hidden"))) const char __start_tch_xpu_allowed[],
    __stop_tch_xpu_allowed[];

namespace tch_xpu::executor {

class Session {
public:
  /// The session that the calling thread's dispatcher is under, if any.
  static inline thread_local std::shared_ptr<Session> open;
  /// The session of the running kernel. One runs at a time: a thread's own variable would cost each
  /// access a call.
  static inline Session* current = nullptr;

  Session() = default;
  Session(std::span<const TensorInfo> tensors, const Strides* strides, CheckOptions options,
          Plan& plan)
      : is_described(true), must_not_wait(plan.must_not_wait) {
    choose(options, plan.choice);
    for (size_t i = 0; TensorInfo info : tensors) {
      if (info.direction == Direction::out && reports.allows(FaultKind::unwritten))
        info.direction = Direction::in_out;
      regions.add_tensor(info, strides ? strides + i : nullptr, plan.movable >> i & 1);
      plan.places[i++] = regions.shadows.back().data;
    }
  }

  /// A kernel with no signature has a session of its own.
  static std::shared_ptr<Session> of_thread() {
    if (open)
      return open;
    const auto own = std::make_shared<Session>();
    if (const Emulator* emulator = Emulator::get(); emulator && emulator->is_checked) {
      own->regions.emulator = emulator;
      own->is_described = true;
      own->choose(emulator->options, emulator->choice);
    }
    return own;
  }

  /// The dispatcher submits a kernel.
  void admit(const Launch& launch) {
    const std::lock_guard lock(of_dispatcher);
    Hardware(launch.device).judge(launch, dispatcher);
  }

  /// The dispatcher waits.
  void note_wait() {
    const std::lock_guard lock(of_dispatcher);
    if (must_not_wait)
      dispatcher.report_outside(
          FaultKind::waits, dispatcher.sites.of_host(), {},
          "its dispatcher waits, which stalls the stream and cannot be captured");
  }

  /// The dispatcher copies or fills, perhaps in memory of the host. Returns how many of the bytes
  /// it may use.
  size_t permitted_of_copy(const char* address, size_t bytes, Access access) {
    const std::lock_guard lock(mutex), also(of_dispatcher);
    const auto report = [&](FaultKind kind, const Place& place, const char* format) {
      dispatcher.report_outside(kind, dispatcher.sites.of_host(), place, format, verb(access),
                                bytes, place.tensor < 0 ? "allocation" : "tensor", place.size);
    };
    const auto clip = [&](const Place& place, bool has_gaps) -> size_t {
      report(is_write(access) ? FaultKind::write_outside : FaultKind::read_outside, place,
             has_gaps ? "the dispatcher's %s of %zu bytes reaches outside the %s's elements"
                      : "the dispatcher's %s of %zu bytes reaches outside the %s's %zu");
      return has_gaps || size_t(place.offset) > place.size ? 0 : place.size - place.offset;
    };
    const auto tensors = regions.tensors();
    auto it = std::ranges::find_if(tensors, [&](auto& it) { return it.contains(address, bytes); });
    const bool fits = it != tensors.end();
    if (!fits)
      it = std::ranges::find_if(tensors,
                                [&](auto& it) { return it.owns(address) || it.spans(address, 1); });
    if (it == tensors.end()) {
      for (const Allocations::Block& block : Allocations::instance().all())
        if (block.contains(address, 1) && !block.contains(address, bytes))
          return clip({address - block.start, bytes, -1, Regions::of_dispatcher, block.bytes},
                      false);
      return bytes;
    }
    const Place place = regions.place_in(*it, address, bytes);
    if (is_write(access) && it->direction == Direction::in)
      return report(FaultKind::write_to_input, place,
                    "the dispatcher's %s of %zu bytes is to an input"),
             0;
    const size_t permitted = fits ? bytes : clip(place, it->own.has_gaps());
    if (is_write(access) && permitted)
      copied.emplace_back(place.tensor, Allocations::Block{address, permitted});
    return permitted;
  }

  /// Returns why the kernel failed, unless that is a fault for `finish` to report.
  /// `on_all_threads` is for a `Trial`.
  template <class Run>
  std::string run(Scheduler& on, const Launch& launch, size_t groups, const Run& on_all_threads) {
    const std::lock_guard lock(mutex);
    if (reports.has_ended)
      return {};
    Listener* const listener = Listener::get();
    // A profile needs the lanes of each thread together.
    schedule = {on.grid, groups, listener && !on.grid.has_groups ? Choice{} : reports.choice};
    hardware = Hardware(launch.device);
    all_groups += groups, groups_run += schedule.count;
    regions.begin_kernel(on, launch);
    if (!global.begin_kernel(on.grid))
      return GlobalMemory::too_long;
    current = this;
    if (listener) {
      Profile profile(*listener, on, regions);
      run_in_order(on);
      profile.finish(launch, Hardware::registers_of(launch), groups, schedule.count);
    } else if (is_described && schedule.count == groups && global.is_first_kernel() &&
               copied.empty() && Trial::passes(regions, global.tick_of_trial(), on_all_threads)) {
      global.end_trial();
    } else {
      run_in_order(on);
    }
    global.is_sampled |= schedule.count < groups;
    if (!is_described || regions.emulator) {
      // A graph may run the kernel again.
      reports.has_ended = false;
      return fail_for_findings(launch, on.failure);
    }
    // After any other failure the dispatcher may go on, as it can where nothing is checked.
    return reports.has_ended ? "" : on.failure;
  }

  /// Once all the dispatcher's work is done.
  std::vector<Finding> finish(Plan& plan) {
    const std::lock_guard lock(mutex);
    mark_copies();
    if (!reports.has_ended && !global.is_sampled)
      global.find_unwritten();
    std::ranges::for_each(regions.tensors(), &Shadow::move_back);
    // A kernel that was left on another queue must not find them gone.
    reports.has_ended = true;
    plan.groups = all_groups, plan.groups_run = groups_run;
    return take_findings();
  }

  void begin_group() {
    if (order.begin_group(reports.scheduler->grid))
      local.forget();
    begin_item(reports.scheduler->group_linear);
  }

  /// Starts a group, or a work-item of a plain range, which is a group of its own.
  TCH_XPU_INLINE void begin_item(size_t linear) {
    reports.begin_group();
    reports.scheduler->group_linear = linear;
    global.begin_group(schedule.is_plain() ? linear : position);
    reports.settle();
  }

  /// Judges an access, and returns whether it may take place. `incoming` is the data of a write,
  /// or null if that is not known yet.
  __attribute__((noinline)) bool permits(const char* address, size_t bytes, Access access,
                                         const void* incoming = nullptr) {
    const Scheduler& s = *reports.scheduler;
    reports.settle();
    const char* data = static_cast<const char*>(incoming);
    if (bytes == 0)
      return true;
    if (s.is_slm(address))
      return local.permits(address, bytes, access, data);
    if (s.is_private(address))
      return !is_write(access) || spares_frames(address, bytes);
    Shadow* const region = regions.find(address, bytes);
    if (!region && is_described && !regions.is_constant(address, bytes))
      return regions.report_stray(address, bytes, access, reports), false;
    global.note_atomic(access);
    return !region || global.judge(*region, address, bytes, access, data);
  }

  /// The same for an access through a pointer, which the kernel makes whatever the verdict.
  __attribute__((noinline)) void judge(const char* address, size_t bytes, Access access) {
    const size_t earlier = reports.count();
    if (permits(address, bytes, access) || access == Access::read)
      return;
    if (reports.scheduler->is_slm(address) ? bytes <= Scheduler::slm_margin
                                           : regions.absorbs(address, bytes))
      return reports.undo(address, bytes);
    if (reports.count() != earlier)
      reports.end();
    fail("a faulty write through a pointer cannot be left out there, even if its kind is allowed");
  }

  void check_alignment(const void* place, size_t alignment) {
    if (reinterpret_cast<uintptr_t>(place) & (alignment - 1))
      reports.report(FaultKind::misaligned, place_of(place),
                     "the access needs an address aligned to %zu bytes", alignment);
  }

  Place place_of(const void* place) {
    const char* const address = static_cast<const char*>(place);
    return reports.scheduler->is_slm(address) ? local.place_of(address, 1)
                                              : regions.place_of(address, 1);
  }

  Reports reports;
  Order order;
  Hardware hardware;
  Schedule schedule;
  Regions regions;
  GlobalMemory global{reports, order, regions, schedule};

private:
  void choose(CheckOptions options, Choice choice) {
    const std::string_view beside(__start_tch_xpu_allowed, __stop_tch_xpu_allowed);
    for (const auto& [word, kind] : {std::pair("read-outside", FaultKind::read_outside),
                                     {"private-outside", FaultKind::private_outside},
                                     {"region", FaultKind::region}})
      choice.tolerated |= uint64_t{beside.find(word) != beside.npos} << static_cast<int>(kind);
    dispatcher.options = reports.options = options;
    reports.choice = choice;
  }

  void run_in_order(Scheduler& on) {
    mark_copies();
    reports.scheduler = &on;
    on.is_shuffled = reports.choice.seed != 0 && on.grid.has_groups;
    if (schedule.is_plain())
      on.run_groups(0, schedule.count);
    for (position = 0; !schedule.is_plain() && position < schedule.count && on.failure.empty();
         position++)
      on.run_groups(schedule.group_at(position), schedule.group_at(position) + 1);
    reports.settle();
  }

  void mark_copies() {
    for (const auto& [tensor, block] : std::exchange(copied, {}))
      GlobalMemory::mark_written(regions.shadows[tensor], block.start, block.bytes);
  }

  bool spares_frames(const char* address, size_t bytes) {
    if (!reports.scheduler->running->stack.hits_a_frame(address, bytes))
      return true;
    const char* const text = "a write leaves a private variable, and would damage the stack";
    reports.report_and_end(FaultKind::private_outside, {}, text);
    fail(text);
  }

  std::vector<Finding> take_findings() {
    const std::lock_guard lock(of_dispatcher);
    std::vector<Finding> all = dispatcher.take();
    std::ranges::copy(reports.take(), std::back_inserter(all));
    return all;
  }

  /// With no caller to ask for them, they are the kernel's exception.
  std::string fail_for_findings(const Launch& launch, const std::string& failure) {
    const std::vector<Finding> all = take_findings();
    const Emulator* const emulator = regions.emulator;
    if (emulator && global.is_sampled)
      emulator->note_sample();
    if (all.empty())
      return failure;
    if (!emulator)
      return all[0].first.detail;
    if (const std::string text = emulator->report(all, launch.name, __ehdr_start); !text.empty())
      throw std::runtime_error(text);
    return failure;
  }

  static inline std::mutex mutex;
  LocalMemory local{reports, order};
  /// Without a description, global memory is taken on trust.
  bool is_described = false, must_not_wait = false;
  /// The running group's, unless the schedule is plain.
  size_t position = 0;
  uint64_t all_groups = 0, groups_run = 0;
  /// What the dispatcher has copied into each tensor since the last kernel.
  std::vector<std::pair<size_t, Allocations::Block>> copied;
  /// The dispatcher's own faults. It may run beside a kernel.
  Reports dispatcher;
  std::mutex of_dispatcher;
};

/// A trial cannot use it, since it follows one thread.
inline Session& checker() {
  if (Trial::current)
    Trial::give_up();
  return *Session::current;
}

} // namespace tch_xpu::executor
