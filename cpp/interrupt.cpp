#include "tch-xpu/cpp/interrupt.h"

#ifdef _WIN32

// Windows has no executor.
namespace tch_xpu {
CtrlC::CtrlC(unsigned) : is_wanted(false) {}
void CtrlC::end() {}
void CtrlC::poll() const {}
void CtrlC::guard(std::size_t) const {}
} // namespace tch_xpu

#else

#include <atomic>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <sys/syscall.h>
#include <unistd.h>
#include <utility>

namespace tch_xpu {
namespace {

// Only the main thread and the handler use these.
std::atomic<int> presses_left;
std::atomic<std::size_t> target;
struct sigaction displaced;
bool is_listening = false;

void on_interrupt(int number, siginfo_t* info, void* context) {
  const int earlier_errno = errno;
  if (displaced.sa_flags & SA_SIGINFO)
    displaced.sa_sigaction(number, info, context);
  else
    displaced.sa_handler(number);
  if (--presses_left <= 0)
    tell(target, Step::stop);
  errno = earlier_errno;
}

// It takes system calls, so it is put off until there is something to wait for.
void listen() {
  if (is_listening || sigaction(SIGINT, nullptr, &displaced) != 0 ||
      displaced.sa_handler == SIG_DFL || displaced.sa_handler == SIG_IGN)
    return;
  struct sigaction ours = displaced;
  ours.sa_sigaction = on_interrupt;
  ours.sa_flags |= SA_SIGINFO;
  is_listening = sigaction(SIGINT, &ours, nullptr) == 0;
}

bool is_main_thread() {
  thread_local const bool is_main = syscall(SYS_gettid) == getpid();
  return is_main;
}

} // namespace

CtrlC::CtrlC(unsigned presses) : is_wanted(presses != 0 && is_main_thread()) {
  if (is_wanted)
    presses_left.store(static_cast<int>(presses), std::memory_order_relaxed);
}

void CtrlC::end() {
  if (!std::exchange(is_wanted, false))
    return;
  if (std::exchange(is_listening, false)) {
    sigaction(SIGINT, &displaced, nullptr);
    tell(target, Step::resume);
  }
  target.store(0, std::memory_order_relaxed);
}

void CtrlC::poll() const {
  if (!is_wanted)
    return;
  listen();
  if (presses_left <= 0)
    throw std::runtime_error("the launch was interrupted");
}

void CtrlC::guard(std::size_t executor) const {
  if (!is_wanted)
    return;
  if (is_listening)
    poll();
  target.store(executor, std::memory_order_relaxed);
  tell(executor, Step::will_tell, reinterpret_cast<std::size_t>(listen));
}

} // namespace tch_xpu

#endif
