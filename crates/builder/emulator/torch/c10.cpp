// Defines what PyTorch's headers in c10/xpu declare: devices, streams and the allocator.

#include "device.hpp"

#include <c10/core/CPUAllocator.h>
#include <c10/xpu/impl/XPUGuardImpl.h>

#include <map>
#include <mutex>

namespace c10::xpu {
namespace {

struct Streams {
  /// PyTorch hands out this many of each priority, round and round.
  static constexpr int pool = 32;

  std::vector<sycl::device> devices = [] {
    auto all = sycl::device::get_devices(sycl::info::device_type::gpu);
    TORCH_CHECK(!all.empty(), "SYCL finds no emulated GPU; does ONEAPI_DEVICE_SELECTOR hide it?");
    return all;
  }();
  sycl::context context = devices[0].get_platform().khr_get_default_context();
  std::mutex mutex;
  /// An external stream's id is its queue's address. The others' are 1 past a multiple of 8.
  std::map<std::pair<DeviceIndex, StreamId>, sycl::queue> queues;
  std::map<std::pair<DeviceIndex, int>, int> handed_out;

  /// Never destroyed: the SYCL runtime may be gone by then.
  static Streams& get() {
    static Streams& it = *new Streams;
    return it;
  }
};

thread_local DeviceIndex current = 0;
thread_local StreamId current_streams[128] = {};

DeviceIndex checked(DeviceIndex device) {
  device = device == -1 ? current : device;
  check_device_index(device);
  return device;
}

XPUStream stream_of(DeviceIndex device, StreamId id) {
  return XPUStream(XPUStream::UNCHECKED, Stream(Stream::UNSAFE, {kXPU, device}, id));
}

bool is_external(StreamId id) { return id != 0 && id % 8 == 0; }

/// Behind a host task, the first wait of the SYCL runtime may return early.
void finish(sycl::queue queue) {
  while (!queue.ext_oneapi_empty() || !queue.ext_oneapi_empty())
    queue.wait();
  queue.throw_asynchronous();
}

std::vector<sycl::queue> queues_of(DeviceIndex device) {
  const std::lock_guard lock(Streams::get().mutex);
  std::vector<sycl::queue> all;
  for (const auto& [key, queue] : Streams::get().queues)
    if (device == -1 || key.first == device)
      all.push_back(queue);
  return all;
}

/// It keeps nothing for later, so each storage is one allocation of SYCL, of exactly its size.
class Allocator final : public XPUCachingAllocator::XPUAllocator {
public:
  DataPtr allocate(size_t bytes) override {
    void* data = raw_alloc(bytes);
    return {data, data, raw_deleter(), {kXPU, current}};
  }

  void* raw_alloc(size_t bytes) override {
    if (bytes == 0)
      return nullptr;
    void* data = sycl::malloc_device(bytes, get_raw_device(current), get_device_context());
    TORCH_CHECK_WITH(OutOfMemoryError, data, "XPU out of memory. Tried to allocate ", bytes,
                     " bytes on the emulated device ", int{current});
    const std::lock_guard lock(mutex);
    blocks[data] = {current, bytes};
    for_each_count(current, bytes, [](auto& count, size_t by) { count.increase(by); });
    return data;
  }

  void raw_delete(void* data) override {
    if (!data)
      return;
    for (sycl::queue& queue : queues_of(-1))
      while (!queue.ext_oneapi_empty())
        queue.wait();
    std::unique_lock lock(mutex);
    const auto block = blocks.extract(data);
    TORCH_CHECK(block, "invalid device pointer: ", data);
    for_each_count(block.mapped().first, block.mapped().second,
                   [](auto& count, size_t by) { count.decrease(by); });
    lock.unlock();
    sycl::free(data, get_device_context());
  }

  DeleterFnPtr raw_deleter() const override { return XPUCachingAllocator::raw_delete; }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    emulator::finish_stream(current);
    default_copy_data(to, from, bytes);
  }

  void init(DeviceIndex) override {}
  bool initialized() override { return true; }
  void emptyCache(MempoolId_t) override {}
  void recordStream(const DataPtr&, Stream) override {}

  CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex device) override {
    const std::lock_guard lock(mutex);
    return counts[checked(device)];
  }
  void resetAccumulatedStats(DeviceIndex device) override {
    const std::lock_guard lock(mutex);
    for_each_count(checked(device), 0, [](auto& count, size_t) { count.reset_accumulated(); });
  }
  void resetPeakStats(DeviceIndex device) override {
    const std::lock_guard lock(mutex);
    for_each_count(checked(device), 0, [](auto& count, size_t) { count.reset_peak(); });
  }
  std::pair<size_t, size_t> getMemoryInfo(DeviceIndex index) override {
    const sycl::device& device = get_raw_device(checked(index));
    return {device.get_info<sycl::ext::intel::info::device::free_memory>(),
            device.get_info<sycl::info::device::global_mem_size>()};
  }

private:
  template <class Visit> void for_each_count(DeviceIndex device, size_t bytes, Visit visit) {
    auto& it = counts[device];
    for (auto* all : {&it.allocated_bytes, &it.reserved_bytes, &it.active_bytes})
      visit(all->front(), (bytes + 511) / 512 * 512);
    visit(it.requested_bytes.front(), bytes);
    visit(it.allocation.front(), 1);
  }

  std::mutex mutex;
  std::unordered_map<void*, std::pair<DeviceIndex, size_t>> blocks;
  std::map<DeviceIndex, CachingDeviceAllocator::DeviceStats> counts;
};

Allocator* registered_allocator() {
  auto* made = new Allocator;
  SetAllocator(kXPU, made);
  return made;
}

} // namespace

std::atomic<XPUCachingAllocator::XPUAllocator*> XPUCachingAllocator::allocator =
    registered_allocator();

C10_REGISTER_GUARD_IMPL(XPU, impl::XPUGuardImpl);

/// It does not start SYCL, so a process may ask and then fork.
DeviceIndex device_count() {
  static const DeviceIndex count =
      std::ranges::count(std::string_view(std::getenv("TCH_XPU_EMULATE_GPUS")), '\n') + 1;
  return count;
}
DeviceIndex device_count_ensure_non_zero() { return device_count(); }
DeviceIndex current_device() { return current; }
void set_device(DeviceIndex device) { check_device_index(device), current = device; }
DeviceIndex exchange_device(DeviceIndex device) { return std::exchange(current, checked(device)); }
DeviceIndex maybe_exchange_device(DeviceIndex device) { return exchange_device(device); }
sycl::context& get_device_context() { return Streams::get().context; }

sycl::device& get_raw_device(DeviceIndex device) {
  check_device_index(device);
  TORCH_CHECK(size_t(device) < Streams::get().devices.size(),
              "ONEAPI_DEVICE_SELECTOR hides an emulated GPU; choose them with --as alone");
  return Streams::get().devices[device];
}

DeviceIndex get_device_idx_from_pointer(void* pointer) {
  TORCH_CHECK(sycl::get_pointer_type(pointer, get_device_context()) == sycl::usm::alloc::device,
              "ptr is not a device type pointer.");
  const auto& all = Streams::get().devices;
  return std::ranges::find(all, sycl::get_pointer_device(pointer, get_device_context())) -
         all.begin();
}

void get_device_properties(DeviceProp* to, DeviceIndex index) {
  const sycl::device& device = get_raw_device(index);
#define STANDARD(name) to->name = device.get_info<sycl::info::device::name>();
#define INTELS(name, aspect_name, ...)                                                             \
  if (device.has(sycl::aspect::ext_intel_##aspect_name))                                           \
    to->name = device.get_info<sycl::ext::intel::info::device::name>();
#define ASPECT(name) to->has_##name = device.has(sycl::aspect::name);
#define EXTENSION(name) to->has_##name = device.has_extension("cl_intel_" #name);
  AT_FORALL_XPU_DEVICE_PROPERTIES(STANDARD)
  AT_FORALL_XPU_EXT_DEVICE_PROPERTIES(INTELS)
  AT_FORALL_XPU_DEVICE_ASPECT(ASPECT)
  AT_FORALL_XPU_EXP_CL_ASPECT(EXTENSION)
  to->platform_name = device.get_platform().get_info<sycl::info::platform::name>();
  to->architecture = device.get_info<sycl::ext::oneapi::experimental::info::device::architecture>();
}

sycl::queue& XPUStream::queue() const {
  if (is_external(id()))
    return *reinterpret_cast<sycl::queue*>(id());
  const sycl::device& device = get_raw_device(device_index());
  const auto rethrow = [](const sycl::exception_list& errors) {
    for (const std::exception_ptr& error : errors)
      std::rethrow_exception(error);
  };
  Streams& all = Streams::get();
  const std::lock_guard lock(all.mutex);
  return all.queues
      .try_emplace({device_index(), id()}, all.context, device, sycl::async_handler(rethrow),
                   sycl::property_list{sycl::property::queue::in_order()})
      .first->second;
}

int XPUStream::priority() const { return id() % 8 ? int(id() / 8 / Streams::pool) - 1 : 0; }

XPUStream getStreamFromPool(int priority, DeviceIndex device) {
  device = checked(device), priority = std::clamp(priority, -1, 1);
  const std::lock_guard lock(Streams::get().mutex);
  const int turn = Streams::get().handed_out[{device, priority}]++ % Streams::pool;
  return stream_of(device, ((priority + 1) * Streams::pool + turn) * 8 + 1);
}

XPUStream getStreamFromPool(bool is_high_priority, DeviceIndex device) {
  return getStreamFromPool(is_high_priority ? -1 : 0, device);
}

XPUStream getStreamFromExternal(sycl::queue* queue, DeviceIndex device) {
  TORCH_CHECK(queue && queue->is_in_order() && queue->get_context() == get_device_context() &&
                  queue->get_device() == get_raw_device(device),
              "an external queue must be in order, and have PyTorch's context and that device");
  return stream_of(device, reinterpret_cast<StreamId>(queue));
}

XPUStream getCurrentXPUStream(DeviceIndex device) {
  return device = checked(device), stream_of(device, current_streams[device]);
}

void setCurrentXPUStream(XPUStream stream) {
  current_streams[checked(stream.device_index())] = stream.id();
}

std::ostream& operator<<(std::ostream& to, const XPUStream& stream) {
  return to << stream.unwrap();
}

void syncStreamsOnDevice(DeviceIndex device) {
  std::ranges::for_each(queues_of(checked(device)), finish);
}

} // namespace c10::xpu

void emulator::finish_stream(c10::DeviceIndex device) {
  c10::xpu::finish(c10::xpu::getCurrentXPUStream(device).queue());
}

extern "C" int32_t aoti_torch_get_current_xpu_stream(int32_t device, void** queue) try {
  return *queue = &c10::xpu::getCurrentXPUStream(device).queue(), 0;
} catch (const std::exception&) {
  return 1;
}

extern "C" int32_t aoti_torch_get_current_xpu_device(int32_t* device) {
  return *device = c10::xpu::current_device(), 0;
}

extern "C" int32_t aoti_torch_set_current_xpu_device(const int32_t& device) try {
  return c10::xpu::set_device(device), 0;
} catch (const std::exception&) {
  return 1;
}

// For the Python side, which has a valid stream or device.
extern "C" void* tch_xpu_emulated_queue(int device, int64_t id) {
  return &c10::xpu::stream_of(device, id).queue();
}
extern "C" int tch_xpu_emulated_priority(int device, int64_t id) {
  return c10::xpu::stream_of(device, id).priority();
}
