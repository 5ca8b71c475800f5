// Follows the kernels that one call of a dispatcher submits. If one is still to run once the queue
// that the dispatcher was given is idle, then it is on another queue.
#pragma once

#include <tch_xpu/executor/state.hpp>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

namespace tch_xpu::executor {

class Call {
public:
  /// What the dispatcher's caller says. The first four come in this order. `will_tell` may come
  /// before them, `stop` at any time and from anywhere, and `resume` after a `stop`.
  enum Step { begins, may_stray, has_returned, queue_is_idle, will_tell, stop, resume };

  static inline thread_local bool is_followed = false;
  /// What the call runs before its first kernel. It comes with `will_tell`.
  static inline thread_local void (*listener)() = nullptr;

  /// The call's queue, which comes with `begins`, until a kernel of the call has to wait in it.
  static inline thread_local const void* direct_queue = nullptr;
  /// Outside a call: whether the next kernel may have an event to wait for.
  static inline thread_local bool has_dependency = false;

  /// Returns whether kernels are still to run.
  static bool step(Step step, const void* queue) {
    is_followed = step == begins;
    direct_queue = is_followed && !checked ? queue : nullptr;
    if (!is_followed)
      listener = nullptr;
    const std::shared_ptr<Call> call = step == queue_is_idle ? std::exchange(open, nullptr) : open;
    if (!call)
      return false;
    std::unique_lock lock(call->mutex);
    const bool is_busy = call->pending > 0;
    call->is_held &= step == may_stray;
    call->changed.notify_all();
    // They must not outlive the tensors. One that only a graph holds never starts.
    const auto is_done = [&] { return call->pending <= 0; };
    while (step == queue_is_idle && !call->changed.wait_for(lock, patience, is_done) &&
           call->running)
      ;
    return is_busy && (checked || step == queue_is_idle);
  }

  /// Counts a queued kernel of this thread's call, if that is followed.
  static std::shared_ptr<Call> add_kernel() {
    if (!is_followed)
      return nullptr;
    direct_queue = nullptr;
    if (!open)
      open = std::make_shared<Call>();
    const std::lock_guard lock(open->mutex);
    open->pending++;
    return open;
  }

  /// Lasts for as long as such a kernel runs.
  class Running {
  public:
    explicit Running(Call* call) : call(call) {
      if (!call)
        return;
      std::unique_lock lock(call->mutex);
      call->running++;
      // A dispatcher that waits for its kernel is held up once.
      call->changed.wait_for(lock, hold, [&] { return !call->is_held; });
      call->is_held = false;
    }
    Running(const Running&) = delete;
    ~Running() {
      if (!call)
        return;
      const std::lock_guard lock(call->mutex);
      call->running--;
      call->pending--;
      call->changed.notify_all();
    }

  private:
    Call* call;
  };

private:
  static constexpr std::chrono::milliseconds hold{20}, patience{1000};
  static inline thread_local std::shared_ptr<Call> open;

  std::mutex mutex;
  std::condition_variable changed;
  /// A graph may run a kernel many times, so `pending` can fall below zero.
  int64_t pending = 0, running = 0;
  /// Checked mode holds kernels back until the dispatcher returns, so that none ends early by luck.
  bool is_held = checked;
};

} // namespace tch_xpu::executor
