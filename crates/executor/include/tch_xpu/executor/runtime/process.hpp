// What all images of a process share: the threads, their stacks, and the handler that turns a
// kernel's trap into a failure of its launch.
#pragma once

#include <tch_xpu/executor/runtime/check/zone.hpp>
#include <tch_xpu/executor/runtime/pool.hpp>
#include <tch_xpu/executor/runtime/scheduler.hpp>
#include <tch_xpu/executor/runtime/table.hpp>

#include <cerrno>
#include <csignal>
#include <pthread.h>

// The dynamic loader gives a unique symbol one address in the process, even among private
// libraries. The build names it after a digest of these headers, so that layouts never mix.
extern "C" __attribute__((visibility("default"))) std::atomic<void*> TCH_XPU_PROCESS;
#define TCH_XPU_UNIQUE_WORD(name)                                                                  \
  asm(".pushsection .bss.process, \"awG\", @nobits, " TCH_XPU_TEXT(name) ", comdat; .balign 8");   \
  asm(".type " TCH_XPU_TEXT(name) ", @gnu_unique_object");                                         \
  asm(TCH_XPU_TEXT(name) ": .zero 8; .size " TCH_XPU_TEXT(name) ", 8; .popsection")
TCH_XPU_UNIQUE_WORD(TCH_XPU_PROCESS);

namespace tch_xpu::executor {

inline constexpr char division_by_zero[] = "a scalar integer division by zero";
inline constexpr char division_overflow[] =
    "an integer division that overflows, as INT_MIN / -1 does, or one by zero";

class Process {
public:
  /// Never destroyed: a kernel may still be running when the process exits.
  static Process& instance() {
    void* shared = TCH_XPU_PROCESS;
    if (!shared) {
      auto fresh = std::make_unique<Process>();
      if (TCH_XPU_PROCESS.compare_exchange_strong(shared, fresh.get()))
        shared = fresh.release();
    }
    return *static_cast<Process*>(shared);
  }

  Process() {
    if (pthread_key_create(&schedulers, [](void* it) { delete static_cast<Scheduler*>(it); }) != 0)
      throw std::bad_alloc();
  }
  ~Process() { pthread_key_delete(schedulers); }

  /// Its threads start at the first call.
  Pool& pool() {
    std::call_once(has_pool, [&] { threads.emplace(); });
    return *threads;
  }

  /// That of the calling thread.
  Scheduler& scheduler() {
    void* own = pthread_getspecific(schedulers);
    if (!own && pthread_setspecific(schedulers, own = new Scheduler) != 0)
      throw std::bad_alloc();
    return *static_cast<Scheduler*>(own);
  }

  /// Puts our handler in front. Others, such as Python's `faulthandler`, may do the same at any
  /// time, so each launch calls this. A signal handler may too.
  void catch_traps() {
    if (is_installing.test_and_set())
      return;
    for (Signal& signal : signals) {
      struct sigaction found, ours = {};
      if (sigaction(signal.number, nullptr, &found) != 0 || found.sa_sigaction == handler)
        continue;
      signal.displaced = found;
      if (!signal.original)
        signal.original = found;
      ours.sa_sigaction = handler;
      ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
      sigaction(signal.number, &ours, nullptr);
    }
    is_installing.clear();
  }

  SpareZones spare_zones;

private:
  struct Signal {
    int number;
    const char* meaning;
    /// The handlers that ours took the place of, last and first. The last may pass a signal back.
    struct sigaction displaced;
    std::optional<struct sigaction> original;
  };

  static void on_signal(int number, siginfo_t* info, void* context) {
    const int earlier_errno = errno;
    Process& process = instance();
    Signal& signal = *std::ranges::find(process.signals, number, &Signal::number);
    auto* scheduler = static_cast<Scheduler*>(pthread_getspecific(process.schedulers));
    const bool was_sent = info->si_code <= 0;
    if (scheduler && scheduler->is_on_fiber && !was_sent) {
      end_launch(*scheduler, signal, info->si_addr, static_cast<ucontext_t*>(context)->uc_mcontext);
    } else {
      // It is someone else's, whose handler gets it when the instruction is tried again.
      const struct sigaction next = std::exchange(signal.displaced, *signal.original);
      sigaction(number, &next, nullptr);
      if (was_sent)
        raise(number);
    }
    errno = earlier_errno;
  }

  static void end_launch(Scheduler& scheduler, const Signal& signal, const void* address,
                         mcontext_t& registers) {
    const KernelCode& code = *scheduler.code;
    const bool is_fetch = registers.gregs[REG_ERR] & 16;
    if (signal.number == SIGFPE || signal.number == SIGILL)
      scheduler.abandon_from(registers, {signal.meaning});
    else if (reinterpret_cast<uintptr_t>(address) == division_trap)
      scheduler.abandon_from(registers, {division_by_zero});
    else if (reinterpret_cast<uintptr_t>(address) == division_trap + 4)
      scheduler.abandon_from(registers, {division_overflow});
    else if (!is_fetch || !code.contains(address))
      scheduler.abandon_from(registers, {signal.meaning, address});
    else if ((scheduler.is_stoppable && code.is_stopped) || !code.release())
      scheduler.abandon_from(registers, {KernelCode::interrupted});
  }

  static constexpr char stray[] =
      "an access to an address without memory; checked mode finds its line";

  /// That of the image which made this object.
  void (*const handler)(int, siginfo_t*, void*) = on_signal;
  Signal signals[4] = {
      {SIGFPE, division_overflow},
      {SIGILL, "a trap, or code that the compiler took to be unreachable"},
      {SIGSEGV, stray},
      {SIGBUS, stray},
  };
  std::atomic_flag is_installing;
  pthread_key_t schedulers;
  std::once_flag has_pool;
  std::optional<Pool> threads;
};

} // namespace tch_xpu::executor
