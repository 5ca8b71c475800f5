// The executor's runtime, which is linked into each CPU image. It is compiled for any x86-64
// processor, so that it can refuse one that lacks what kernels need.

#include <tch_xpu/executor/runtime/barriers.hpp>
#include <tch_xpu/executor/runtime/calls.hpp>
#include <tch_xpu/executor/runtime/process.hpp>

#ifdef TCH_XPU_CHECKED
#include <tch_xpu/executor/runtime/check_hooks.hpp>
#endif

#include <atomic>
#include <cpuid.h>
#include <stdexcept>

namespace tch_xpu::executor {
namespace {

/// Kernels are compiled for x86-64-v3.
bool processor_suffices() {
  unsigned a, b, c, d;
  const auto all = [](unsigned have, unsigned need) { return (have & need) == need; };
  if (!__get_cpuid(1, &a, &b, &c, &d) ||
      !all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT))
    return false;
  // The system must save the vector registers, too.
  asm("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return all(a, 6) && __get_cpuid_count(7, 0, &a, &b, &c, &d) &&
         all(b, bit_AVX2 | bit_BMI | bit_BMI2) && __get_cpuid(0x80000001, &a, &b, &c, &d) &&
         all(c, bit_LZCNT);
}

[[noreturn]] void refuse(const std::string& reason) {
  throw std::runtime_error("CPU executor: " + reason);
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
      if (!scheduler.failure.empty())
        stop(scheduler.failure);
    } catch (const std::bad_alloc&) {
      stop("out of memory");
    }
  }

  std::string failure;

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
    checker().begin_group();
}

void prepare(Launch& launch) {
  static const bool suffices = processor_suffices();
  if (!suffices)
    refuse("this processor lacks AVX2, FMA, F16C or BMI2 (x86-64-v3), which kernels are built for");
  Grid& grid = launch.grid;
  size_t group_size = 1, items = 1;
  for (int d = 0; d < 3; d++) {
    if (grid.global[d] == 0 && grid.local[d] == 0)
      grid.local[d] = 1;
    if (grid.local[d] == 0 || grid.global[d] % grid.local[d] != 0)
      refuse("the global size " + std::to_string(grid.global[d]) +
             " is no multiple of the work-group size " + std::to_string(grid.local[d]));
    grid.groups[d] = grid.global[d] / grid.local[d];
    if (__builtin_mul_overflow(group_size, grid.local[d], &group_size) ||
        group_size > max_group_size)
      refuse("a work-group has more than " + std::to_string(max_group_size) + " work-items");
    if (__builtin_mul_overflow(items, grid.global[d], &items) || items > INT64_MAX)
      refuse("the range has more than 2^63 work-items");
  }
  grid.group_size = static_cast<uint32_t>(group_size);
  if constexpr (checked)
    launch.session = Session::of_thread();
  refuse_if_stopped(Call::is_followed);
  launch.call = Call::add_kernel();
}

void run(const Launch& launch) {
  const Call::Running running(launch.call.get());
  const size_t groups = launch.grid.groups[0] * launch.grid.groups[1] * launch.grid.groups[2];
  if (groups == 0)
    return;
  refuse_if_stopped(launch.call != nullptr);
  Process& process = Process::instance();
  process.catch_traps();
  if constexpr (checked) {
    // One thread, and groups in order: the same fault is found every time.
    const DefaultArithmetic arithmetic;
    Scheduler& scheduler = bind_thread(launch);
    if (const auto failure = launch.session->run(scheduler, launch, groups); !failure.empty())
      refuse(failure);
  } else {
    Pool& pool = process.pool();
    Sharing sharing(launch, groups, pool.threads());
    if (sharing.is_worthwhile())
      pool.share([&] { sharing.work(); });
    else
      sharing.work();
    if (!sharing.failure.empty())
      refuse(sharing.failure);
  }
}

Worker& worker() { return *Scheduler::current; }

uint32_t sub_group_size() { return Scheduler::current->grid.sub_group_size; }

void fail(const char* reason) { Scheduler::current->abandon(reason); }

void* group_variable(const void* key, size_t bytes, size_t alignment) {
  return Scheduler::current->variable(key, bytes, alignment);
}

uint64_t clock_ticks() { return __builtin_ia32_rdtsc(); }

} // namespace tch_xpu::executor

// What would end the process on a CPU ends only the launch. The build points kernel code at these.
extern "C" {

[[noreturn]] TCH_XPU_RUNTIME void tch_xpu_division_trap() {
  tch_xpu::executor::fail("a scalar integer division by zero");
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

extern "C" __attribute__((visibility("default"))) bool
tch_xpu_call_v1(int step, void (*listener)()) noexcept {
  using namespace tch_xpu::executor;
  switch (step) {
  case Call::will_tell:
    Call::listener = listener;
    return false;
  case Call::stop:
    if (TCH_XPU_PROCESS)
      Process::instance().catch_traps();
    KernelCode::own.stop();
    return false;
  case Call::resume:
    return KernelCode::own.is_stopped = false;
  default:
    return Call::step(static_cast<Call::Step>(step));
  }
}
