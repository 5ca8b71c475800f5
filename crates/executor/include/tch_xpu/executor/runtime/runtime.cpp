// The executor's runtime, which is linked into each CPU image. It is compiled for any x86-64
// processor, so that it can refuse one that lacks what kernels need.

#include <tch_xpu/executor/runtime/barriers.hpp>
#include <tch_xpu/executor/runtime/calls.hpp>
#include <tch_xpu/executor/runtime/emulator.hpp>
#include <tch_xpu/executor/runtime/lockstep.hpp>
#include <tch_xpu/executor/runtime/process.hpp>
#include <tch_xpu/executor/runtime/processor.hpp>

#ifdef TCH_XPU_CHECKED
#include <tch_xpu/executor/runtime/check/hooks.hpp>
#endif

#include <atomic>
#include <stdexcept>

namespace tch_xpu::executor {
namespace {

[[noreturn]] void refuse(const std::string& reason) {
  throw std::runtime_error("CPU executor: " + reason);
}

/// Under `emulate` this fails the command too, whatever the program makes of the exception.
[[noreturn]] void fail_launch(const Launch& launch, const std::string& reason) {
  if (const Emulator* emulator = Emulator::get(); emulator && !launch.is_stoppable)
    throw std::runtime_error(emulator->fail(launch.name, reason));
  refuse(reason);
}

[[noreturn]] void refuse_range(const std::string& reason) {
  throw std::invalid_argument("CPU executor: " + reason);
}

/// Why this image's kernels cannot run in this process, if they cannot.
std::string unfitness() {
  const Emulator* emulator = Emulator::get();
  const char* source = ask_tables([](const Table& it) { return it.emulated_source; });
  const auto is_other = [](const Table& it) {
    return std::strcmp(it.runtime, TCH_XPU_RUNTIME_NAME);
  };
  if (source && !emulator)
    return std::string(source) + " was built under `tch-xpu emulate`, and runs only there";
  if (ask_tables(is_other))
    return "its objects were built partly with --check, or by two releases of tch-xpu; delete "
           "them and build again";
  if (emulator && emulator->is_checked && !checked)
    return "it was built without --check; delete what was built and build again with it";
  return choose_instructions(has_avx512);
}

void refuse_if_stopped(bool is_stoppable) {
  if (is_stoppable && KernelCode::own.is_stopped)
    refuse(KernelCode::interrupted);
}

/// While it lasts, this thread rounds to nearest and keeps subnormal numbers, as a GPU does. A
/// thread starts with the mode of the one that made it.
struct DefaultArithmetic {
  const unsigned earlier = __builtin_ia32_stmxcsr();
  DefaultArithmetic() { __builtin_ia32_ldmxcsr(0x1f80); }
  ~DefaultArithmetic() { __builtin_ia32_ldmxcsr(earlier); }
};

Scheduler& bind_thread(const Launch& launch) {
  Scheduler& scheduler = Process::instance().scheduler();
  Scheduler::current = &scheduler;
  scheduler.bind(launch);
  return scheduler;
}

/// Hands out runs of groups in order, so that a group may wait for an earlier one.
class Sharing {
public:
  Sharing(const Launch& launch, size_t groups, size_t threads)
      : launch(launch), groups(groups),
        run(std::max<size_t>(groups / (32 * threads), launch.grid.has_groups ? 1 : 256)) {}

  bool is_worthwhile() const { return groups > run; }

  void work() noexcept {
    const DefaultArithmetic arithmetic;
    try {
      Scheduler& scheduler = bind_thread(launch);
      for (size_t begin; scheduler.failure.empty() && (begin = next.fetch_add(run)) < groups;)
        scheduler.run_groups(begin, std::min(begin + run, groups));
      trial_writes += scheduler.trial_writes;
      if (!scheduler.failure.empty())
        stop(scheduler.failure);
    } catch (const std::bad_alloc&) {
      stop("out of memory");
    }
  }

  std::string failure;
  std::atomic<size_t> trial_writes{0};

private:
  void stop(const std::string& reason) {
    next = groups;
    if (!failed.exchange(true))
      failure = reason;
  }

  const Launch& launch;
  const size_t groups, run;
  std::atomic<size_t> next{0};
  std::atomic<bool> failed{false};
};

} // namespace

void Scheduler::begin_group() {
  if constexpr (checked)
    if (!Trial::current)
      checker().begin_group();
}

void Scheduler::fail_stuck_group() {
  const std::string text = std::to_string(live) + " work-item(s) of group " +
                           std::to_string(group_linear) +
                           " wait at a barrier that the others never reach";
  if constexpr (checked)
    if (!Trial::current) {
      running = std::ranges::find_if(fibers, &Fiber::is_waiting)->get();
      item = running->item;
      checker().reports.report_stuck(text);
    }
  failure = text;
}

bool has_avx512 = false;

bool prepare(Launch& launch) {
  launch.is_stoppable = Call::is_followed;
  static const std::string unfit = unfitness();
  if (!unfit.empty())
    fail_launch(launch, unfit);
  Grid& grid = launch.grid;
  const CommandGroup& group = command_group();
  launch.device = group.device;
  launch.scratch_bytes = group.scratch_bytes;
  launch.constants = group.constants;
  if (group.sub_group_size)
    launch.required_lanes = group.sub_group_size;
  if (launch.required_lanes)
    grid.sub_group_size = launch.required_lanes;
  size_t group_size = 1, items = 1;
  for (int d = 0; d < 3; d++) {
    if (grid.global[d] == 0 && grid.local[d] == 0)
      grid.local[d] = 1;
    if (grid.local[d] == 0 || grid.global[d] % grid.local[d] != 0)
      refuse_range("the global size " + std::to_string(grid.global[d]) +
                   " is no multiple of the work-group size " + std::to_string(grid.local[d]));
    grid.groups[d] = grid.global[d] / grid.local[d];
    if (__builtin_mul_overflow(group_size, grid.local[d], &group_size) ||
        group_size > max_group_size)
      refuse_range("a work-group has more than " + std::to_string(max_group_size) + " work-items");
    if (__builtin_mul_overflow(items, grid.global[d], &items) || items > INT64_MAX)
      refuse_range("the range has more than 2^63 work-items");
  }
  grid.group_size = static_cast<uint32_t>(group_size);
  const Emulator* emulator = Emulator::get();
  if (emulator && !emulator->note_launch(launch.device, grid.is_esimd ? 0 : grid.sub_group_size))
    fail_launch(launch, "the GPU has no sub-groups of " + std::to_string(grid.sub_group_size));
  if constexpr (checked)
    (launch.session = Session::of_thread())->admit(launch);
  else
    choose_lockstep(launch);
  refuse_if_stopped(launch.is_stoppable);
  if (Call::is_followed && Call::listener)
    std::exchange(Call::listener, nullptr)();
  const bool has_dependency = std::exchange(Call::has_dependency, false);
  const bool is_free =
      Call::is_followed ? Call::direct_queue != nullptr : emulator && !has_dependency;
  // A buffer has dependencies of its own.
  if (is_free && group.queue && group.is_idle(group.queue, Call::direct_queue) &&
      std::ranges::all_of(launch.bindings, &Binding::local))
    return true;
  launch.call = Call::add_kernel();
  return false;
}

CommandGroup& command_group() {
  static thread_local CommandGroup group;
  return group;
}

bool is_emulated() { return Emulator::get(); }

uint32_t required_sub_group_size(uint64_t id) {
  return ask_tables([&](const Table& it) { return it.required_sub_group_size(id); });
}

void stop_direct_launches() {
  Call::direct_queue = nullptr;
  Call::has_dependency = true;
}

void run(const Launch& launch) {
  const Call::Running running(launch.call.get());
  const size_t groups = launch.grid.groups[0] * launch.grid.groups[1] * launch.grid.groups[2];
  if (groups == 0)
    return;
  refuse_if_stopped(launch.is_stoppable);
  Process& process = Process::instance();
  process.catch_traps();
  const bool is_serial = !ItemVariables::own().empty();
  std::unique_lock turn(ItemVariables::mutex, std::defer_lock);
  if (is_serial)
    turn.lock();
  if constexpr (checked) {
    // One thread, and groups in one order: the same fault is found every time.
    const DefaultArithmetic arithmetic;
    Scheduler& scheduler = bind_thread(launch);
    const auto on_all_threads = [&]() -> std::optional<size_t> {
      Pool& pool = process.pool();
      Sharing sharing(launch, groups, pool.threads());
      pool.share([&] { sharing.work(); });
      bind_thread(launch);
      return sharing.failure.empty() ? std::optional(sharing.trial_writes.load()) : std::nullopt;
    };
    const auto failure = launch.session->run(scheduler, launch, groups, on_all_threads);
    if (!failure.empty())
      fail_launch(launch, failure);
  } else {
    Pool& pool = process.pool();
    Sharing sharing(launch, groups, pool.threads());
    if (sharing.is_worthwhile() && !is_serial)
      pool.share([&] { sharing.work(); });
    else
      sharing.work();
    if (!sharing.failure.empty())
      fail_launch(launch, sharing.failure);
  }
}

Worker& worker() { return *Scheduler::current; }

uint32_t sub_group_size() { return Scheduler::current->grid.sub_group_size; }

void fail(const char* reason) { Scheduler::current->abandon(reason); }

void* group_variable(const void* key, size_t bytes, size_t alignment) {
  void* const variable = Scheduler::current->variable(key, bytes, alignment);
  if constexpr (checked)
    checked_slm();
  return variable;
}

void reset_item_variables() { ItemVariables::reset(); }

void read_constant(void* to, uint64_t key) {
  const auto& all = Scheduler::current->launch->constants;
  if (const auto found = std::ranges::find(all, key, &Value::key); found != all.end())
    std::ranges::copy(found->bytes, static_cast<char*>(to));
}

uint64_t group_serial() {
  Scheduler::current->scheduled |= Scheduler::current->grid.has_groups;
  return Scheduler::current->serial;
}

uint64_t clock_ticks() { return __builtin_ia32_rdtsc(); }

} // namespace tch_xpu::executor

// What would end the process on a CPU ends only the launch. The build points kernel code at these.
extern "C" {

[[noreturn]] TCH_XPU_RUNTIME void tch_xpu_division_trap() {
  tch_xpu::executor::fail(tch_xpu::executor::division_by_zero);
}

/// A function's prologue calls it, before the stack is aligned.
[[noreturn]] TCH_XPU_RUNTIME __attribute__((force_align_arg_pointer)) void tch_xpu_stack_trap() {
  tch_xpu::executor::fail("a work-item needs more than 1.9 MiB of private memory");
}

[[noreturn]] TCH_XPU_RUNTIME void tch_xpu_abort() { tch_xpu::executor::fail("a call of abort"); }

[[noreturn]] TCH_XPU_RUNTIME void tch_xpu_assert_fail(const char* condition, const char* file,
                                                      unsigned line, const char*) {
  tch_xpu::executor::Scheduler::current->abandon(std::string(file) + ":" + std::to_string(line) +
                                                 ": assertion failed: " + condition);
}

[[noreturn]] TCH_XPU_RUNTIME void tch_xpu_library_assert_fail(const char* file, int line,
                                                              const char*, const char* condition) {
  tch_xpu_assert_fail(condition ? condition : "", file ? file : "", line, nullptr);
}
}

extern "C" __attribute__((visibility("default"))) bool tch_xpu_call_v1(int step,
                                                                       void* argument) noexcept {
  using namespace tch_xpu::executor;
  switch (step) {
  case Call::will_tell:
    Call::listener = reinterpret_cast<void (*)()>(argument);
    return false;
  case Call::stop:
    if (TCH_XPU_PROCESS)
      Process::instance().catch_traps();
    KernelCode::own.stop();
    return false;
  case Call::resume:
    return KernelCode::own.is_stopped = false;
  default:
    return Call::step(static_cast<Call::Step>(step), argument);
  }
}
