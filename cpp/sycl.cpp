#include "tch-xpu/cpp/sycl.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include <sycl/sycl.hpp>

#ifdef _WIN32
#include <windows.h>
#else
#include <link.h>
#endif

#include "tch-xpu/src/sys/sycl.rs.h"

namespace tch_xpu {
namespace {

// From libsycl 9, a wait for any queue calls the handlers of all.
constexpr bool waits_share_errors = __LIBSYCL_MAJOR_VERSION >= 9;

struct CpuQueueState {
  std::timed_mutex turn;
  // That of the launch whose turn it is.
  std::atomic<std::size_t> executor;
  std::atomic<bool> is_exiting;
  std::mutex failure_lock;
  std::exception_ptr failure;
};

CpuQueueState& cpu_state() {
  static auto& state = *new CpuQueueState;
  return state;
}

thread_local bool has_turn = false, runs_exit = false;

constexpr std::chrono::milliseconds moment{20};

std::exception_ptr exchange_failure(std::exception_ptr next) {
  const std::lock_guard lock(cpu_state().failure_lock);
  return std::exchange(cpu_state().failure, next);
}

// A failure that another thread meets is kept for the launch that caused it.
void on_cpu_errors(const sycl::exception_list& errors) {
  if (errors.size() == 0)
    return;
  if (has_turn || !waits_share_errors)
    std::rethrow_exception(*errors.begin());
  exchange_failure(*errors.begin());
}

// The SYCL runtime would wait for another thread's kernel, however long it takes, and then be torn
// down under that thread.
void end_other_launches() {
  CpuQueueState& state = cpu_state();
  runs_exit = state.is_exiting = true;
  for (int tries = 0; tries < 100 && !has_turn; ++tries) {
    const std::size_t executor = state.executor;
    tell(executor, Step::stop);
    const std::unique_lock turn(state.turn, moment);
    if (turn)
      return static_cast<void>(tell(executor, Step::resume));
  }
}

// Another thread's launch never returns into a process that is exiting.
void leave_turn() {
  CpuQueueState& state = cpu_state();
  state.executor.store(0, std::memory_order_relaxed);
  has_turn = false;
  state.turn.unlock();
  while (state.is_exiting && !runs_exit)
    std::this_thread::sleep_for(std::chrono::hours(1));
}

} // namespace

CpuTurn::CpuTurn(std::size_t executor, const CtrlC& ctrl_c) {
  CpuQueueState& state = cpu_state();
  if (!state.turn.try_lock())
    do
      ctrl_c.poll();
    while (!state.turn.try_lock_for(moment));
  if (state.is_exiting && !runs_exit)
    leave_turn();
  state.executor.store(executor, std::memory_order_relaxed);
  has_turn = true;
}

CpuTurn::~CpuTurn() { leave_turn(); }

std::size_t cpu_queue() {
  static const std::size_t queue = [] {
    // Never destroyed: the SYCL runtime may be gone before a static's destructor runs.
    const auto* made =
        new sycl::queue(sycl::cpu_selector_v, on_cpu_errors, sycl::property::queue::in_order());
    std::atexit(end_other_launches);
    return reinterpret_cast<std::size_t>(made);
  }();
  return queue;
}

void wait(std::size_t queue) {
  auto& waited = *reinterpret_cast<sycl::queue*>(queue);
  const auto finish = [&] {
    // A wait costs a microsecond even for nothing. The first answer can miss a command that another
    // thread is enqueueing.
    if (has_turn && waited.ext_oneapi_empty() && waited.ext_oneapi_empty())
      waited.throw_asynchronous();
    else
      waited.wait_and_throw();
  };
  if (has_turn && !waits_share_errors)
    return finish();
  surviving_async_errors(finish);
  if (const auto failure = has_turn ? exchange_failure({}) : nullptr)
    std::rethrow_exception(failure);
}

bool is_empty(std::size_t queue) {
  return reinterpret_cast<sycl::queue*>(queue)->ext_oneapi_empty();
}

void fill(std::size_t queue, std::size_t address, std::size_t bytes, std::uint8_t value) {
  reinterpret_cast<sycl::queue*>(queue)->memset(reinterpret_cast<void*>(address), value, bytes);
}

void copy(std::size_t queue, std::size_t to, std::size_t from, std::size_t bytes) {
  reinterpret_cast<sycl::queue*>(queue)->memcpy(reinterpret_cast<void*>(to),
                                                reinterpret_cast<void*>(from), bytes);
}

std::unique_ptr<Mark> mark(std::size_t address) {
  auto& queue = *reinterpret_cast<sycl::queue*>(address);
  // PyTorch's queues do not profile, and its timed events are such tags too.
  if (queue.get_device().has(sycl::aspect::ext_oneapi_queue_profiling_tag)) {
    const sycl::event tag = sycl::ext::oneapi::experimental::submit_profiling_tag(queue);
    return std::make_unique<Mark>(
        Mark{[tag] { return tag.get_profiling_info<sycl::info::event_profiling::command_end>(); }});
  }
  wait(address);
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return std::make_unique<Mark>(Mark{[now] { return static_cast<std::uint64_t>(now.count()); }});
}

std::uint64_t nanoseconds(const Mark& start, const Mark& end) {
  const std::uint64_t from = start.nanoseconds(), to = end.nanoseconds();
  return to > from ? to - from : 0;
}

rust::Vec<rust::String> known_kernels() {
  rust::Vec<rust::String> names;
  for (const sycl::kernel_id& id : sycl::get_kernel_ids())
    names.push_back(rust::String::lossy(id.get_name()));
  return names;
}

bool is_recording(std::size_t queue) {
  return reinterpret_cast<sycl::queue*>(queue)->ext_oneapi_get_state() ==
         sycl::ext::oneapi::experimental::queue_state::recording;
}

DeviceFacts describe_device(std::size_t queue) {
  namespace info = sycl::info::device;
  const sycl::device device = reinterpret_cast<sycl::queue*>(queue)->get_device();
  rust::Vec<std::uint32_t> sub_group_sizes;
  for (const std::size_t size : device.get_info<info::sub_group_sizes>())
    sub_group_sizes.push_back(static_cast<std::uint32_t>(size));
  return {
      .name = rust::String::lossy(device.get_info<info::name>()),
      .driver = rust::String::lossy(device.get_info<info::driver_version>()),
      // An emulated one runs no GPU code.
      .is_gpu = device.is_gpu() &&
                device.get_platform().get_info<sycl::info::platform::name>() != "tch-xpu emulate",
      .pci_id = device.has(sycl::aspect::ext_intel_device_id)
                    ? device.get_info<sycl::ext::intel::info::device::device_id>()
                    : 0,
      .compute_units = device.get_info<info::max_compute_units>(),
      .memory = device.get_info<info::global_mem_size>(),
      .has_fp64 = device.has(sycl::aspect::fp64),
      .cache_size = device.get_info<info::global_mem_cache_size>(),
      .max_allocation = device.get_info<info::max_mem_alloc_size>(),
      .local_memory = device.get_info<info::local_mem_size>(),
      .max_work_group_size = device.get_info<info::max_work_group_size>(),
      .sub_group_sizes = sub_group_sizes,
  };
}

rust::Vec<rust::String> loaded_runtimes() {
  rust::Vec<rust::String> paths;
#ifdef _WIN32
  for (int major = 7; major < 32; ++major) {
    wchar_t path[32768];
    if (const HMODULE module = GetModuleHandleA(("sycl" + std::to_string(major) + ".dll").c_str()))
      paths.push_back(rust::String::lossy(reinterpret_cast<const char16_t*>(path),
                                          GetModuleFileNameW(module, path, std::size(path))));
  }
#else
  const auto visit = [](dl_phdr_info* object, std::size_t, void* paths) {
    const std::string_view path = object->dlpi_name;
    if (path.substr(path.rfind('/') + 1).starts_with("libsycl.so."))
      static_cast<rust::Vec<rust::String>*>(paths)->push_back(rust::String::lossy(path.data()));
    return 0;
  };
  dl_iterate_phdr(visit, &paths);
#endif
  return paths;
}

} // namespace tch_xpu
