// The threads that share a launch with the one that started it.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <sched.h>
#include <thread>

namespace tch_xpu::executor {

class Pool {
public:
  /// Its threads never end, so it must never be destroyed.
  Pool() {
    try {
      for (const size_t wanted = wanted_threads(); helpers + 1 < wanted; helpers++)
        std::thread([this] { help(); }).detach();
    } catch (const std::system_error&) {
      // Kernels run on however many threads the system allowed.
    }
  }

  size_t threads() const { return helpers + 1; }

  /// Calls `work` here, and on each helper that wakes before that call returns. `work` shares its
  /// load out by itself, and does not throw.
  void share(const std::function<void()>& work) {
    std::unique_lock lock(mutex);
    if (job || busy) {
      lock.unlock();
      return work();
    }
    job = &work;
    generation++;
    lock.unlock();
    posted.notify_all();
    work();
    lock.lock();
    job = nullptr;
    // Holding `busy` up keeps the next job out until this one's helpers are counted home.
    busy++;
    linger(lock, [&] { return busy == 1; });
    finished.wait(lock, [&] { return busy == 1; });
    busy--;
  }

private:
  static size_t wanted_threads() {
    if (const char* text = std::getenv("TCH_XPU_THREADS"); text && std::atoi(text) > 0)
      return std::min(std::atoi(text), CPU_SETSIZE);
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0)
      return CPU_COUNT(&cpus);
    return std::thread::hardware_concurrency();
  }

  /// Stays awake for a moment, since to sleep and be woken takes longer than a small kernel.
  template <class Done> static void linger(std::unique_lock<std::mutex>& lock, Done is_done) {
    using Clock = std::chrono::steady_clock;
    lock.unlock();
    for (const auto end = Clock::now() + std::chrono::microseconds(100);
         !is_done() && Clock::now() < end;)
      std::this_thread::yield();
    lock.lock();
  }

  void help() {
    std::unique_lock lock(mutex);
    for (uint64_t seen = 0;;) {
      linger(lock, [&] { return generation != seen; });
      posted.wait(lock, [&] { return generation != seen; });
      seen = generation;
      if (!job)
        continue;
      const auto& work = *job;
      busy++;
      lock.unlock();
      work();
      lock.lock();
      busy--;
      finished.notify_one();
    }
  }

  std::mutex mutex;
  std::condition_variable posted, finished;
  const std::function<void()>* job = nullptr;
  std::atomic<uint64_t> generation = 0, busy = 0;
  size_t helpers = 0;
};

} // namespace tch_xpu::executor
