// Checked mode: hands each access of a dispatcher's kernels to its judge, until the first fault.
#pragma once

#include <tch_xpu/executor/runtime/global_memory.hpp>
#include <tch_xpu/executor/runtime/local_memory.hpp>
#include <tch_xpu/executor/runtime/trial.hpp>

namespace tch_xpu::executor {

class Session {
public:
  /// The session that the calling thread's dispatcher is under, if any.
  static inline thread_local std::shared_ptr<Session> open;
  /// The session of the running kernel. One runs at a time: a thread's own variable would cost each
  /// access a call.
  static inline Session* current = nullptr;

  Session() = default;
  Session(const TensorInfo* infos, const Strides* strides, size_t count, CheckOptions options)
      : reports{.tensors{infos, infos + count},
                .elements = elements_of(infos, strides, count),
                .options = options,
                .described = true} {}

  /// A kernel with no signature has a session of its own.
  static std::shared_ptr<Session> of_thread() {
    if (open)
      return open;
    const auto own = std::make_shared<Session>();
    if (const Emulator* emulator = Emulator::get(); emulator && emulator->is_checked) {
      own->reports.emulator = emulator;
      own->reports.options = emulator->options;
      own->reports.described = true;
    }
    return own;
  }

  /// Returns why the kernel failed, unless that is a fault for `finish` to report.
  /// `on_all_threads` is for a `Trial`.
  template <class Run>
  std::string run(Scheduler& on, const Launch& launch, size_t groups, const Run& on_all_threads) {
    const std::lock_guard lock(mutex);
    if (stopped)
      return {};
    if (!global.begin_kernel(on, launch, groups))
      return "checked mode follows at most 2^32 work-groups";
    if (reports.described && Trial::passes(global, on_all_threads)) {
      global.begin_tick(groups - 1);
      return {};
    }
    current = this;
    reports.scheduler = &on;
    on.run_groups(0, groups);
    reports.settle();
    // After any other failure the dispatcher may go on, as it can where nothing is checked.
    stopped = reports.described && reports.fault.kind != FaultKind::none;
    if (const Fault& fault = reports.fault; stopped && reports.emulator) {
      const char* region = fault.tensor < 0 ? "" : reports.region_names[fault.tensor].c_str();
      throw std::runtime_error(reports.emulator->report(fault, launch.name, region, __ehdr_start));
    }
    return stopped ? "" : on.failure;
  }

  /// The fault of the dispatcher, once all its work is done.
  Fault finish() {
    const std::lock_guard lock(mutex);
    if (!stopped)
      global.find_unwritten();
    return reports.fault;
  }

  void begin_group() {
    begin_tick(reports.scheduler->group_linear);
    local.begin_group();
  }

  /// Starts a group, or a work-item of a plain range, which is a group of its own.
  TCH_XPU_INLINE void begin_tick(size_t linear) {
    reports.scheduler->group_linear = linear;
    global.begin_tick(linear);
    if (!reports.suspects.empty())
      reports.settle();
  }

  TCH_XPU_INLINE bool passes_at_once(const char* address, size_t bytes, bool writes) {
    return global.passes_at_once(address, bytes, writes, reports.suspects.empty());
  }

  /// Judges an access, and returns whether it may take place. `incoming` is the data of a write,
  /// or null if that is not known yet.
  __attribute__((noinline)) bool permits(const char* address, size_t bytes, Access access,
                                         const void* incoming = nullptr) {
    Scheduler& s = *reports.scheduler;
    if (!reports.suspects.empty())
      reports.settle();
    if (!s.failure.empty())
      s.abandon(s.failure);
    const char* data = static_cast<const char*>(incoming);
    return s.is_slm(address) ? local.permits(address, bytes, access, data)
                             : global.permits(address, bytes, access, data);
  }

  void check_alignment(const void* address, size_t alignment) {
    if (reinterpret_cast<uintptr_t>(address) & (alignment - 1))
      reports.report(FaultKind::misaligned, address,
                     "the access needs an address aligned to %zu bytes", alignment);
  }

  Reports reports;
  GlobalMemory global{reports};
  LocalMemory local{reports};

private:
  static std::vector<Elements> elements_of(const TensorInfo* infos, const Strides* strides,
                                           size_t count) {
    std::vector<Elements> all;
    for (size_t i = 0; i < count; i++)
      all.emplace_back(infos[i], strides ? strides + i : nullptr);
    return all;
  }

  static inline std::mutex mutex;
  bool stopped = false;
};

/// A trial cannot use it, since it follows one thread.
inline Session& checker() {
  if (Trial::current)
    Trial::give_up();
  return *Session::current;
}

} // namespace tch_xpu::executor
